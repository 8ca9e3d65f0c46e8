//! A resource's `lifecycle`, with the paths of `ignore_changes` resolved against its schema.

use underpin_values::{Path, Schema, Step, Type};

use crate::config::Resource;
use crate::diagnostic::{Outcome, Report};
use crate::syntax::{Access, Expr, Kind};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lifecycle {
    pub ignore_changes: Ignore,
    pub create_before_destroy: bool,
    pub prevent_destroy: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ignore {
    All,
    /// A step into a map is a `Step::Key`, however it was written.
    Paths(Vec<Path>),
}

impl Default for Ignore {
    fn default() -> Self {
        Ignore::Paths(Vec::new())
    }
}

impl Lifecycle {
    pub(crate) fn of(resource: &Resource, schema: &Schema, report: &mut Report) -> Self {
        let ignore_changes = resource
            .ignore_changes
            .as_ref()
            .map(|written| ignored(written, schema, report))
            .unwrap_or_default();
        Self {
            ignore_changes,
            create_before_destroy: resource.create_before_destroy,
            prevent_destroy: resource.prevent_destroy,
        }
    }
}

fn ignored(written: &Expr, schema: &Schema, report: &mut Report) -> Ignore {
    if written.keyword() == Some("all") {
        return Ignore::All;
    }
    let Kind::Tuple(entries) = &*written.kind else {
        report.push(
            written
                .span
                .error("`ignore_changes` must be `all` or a list of arguments"),
        );
        return Ignore::default();
    };
    let ty = schema.implied_type();
    Ignore::Paths(
        entries
            .iter()
            .filter_map(|entry| report.ok(path(entry, &ty)))
            .collect(),
    )
}

fn path(entry: &Expr, resource: &Type) -> Outcome<Path> {
    let malformed = || {
        entry
            .span
            .error("expected an argument, such as `tags`, `disk[0].size` or `metadata[\"owner\"]`")
    };
    let Kind::Reference(root, steps) = *entry.as_reference().ok_or_else(malformed)?.kind else {
        return Err(malformed().into());
    };
    let mut path = Path::new();
    let mut ty = resource.clone();
    for step in std::iter::once(Some(Step::Attribute(root))).chain(steps.iter().map(as_written)) {
        let step = step.ok_or_else(malformed)?;
        // Terraform accepts `block["name"]` and then ignores nothing. The author meant `block[0].name`.
        if let (Step::Key(_), Type::List(element)) = (&step, &ty)
            && matches!(**element, Type::Object(_))
        {
            path.push(Step::Index(0));
            ty = Type::clone(element);
        }
        let (step, inner) = match (step, &ty) {
            (step, Type::Any) => (step, Type::Any),
            (Step::Attribute(name) | Step::Key(name), Type::Object(object)) => {
                match object.attributes.get(&name) {
                    Some(inner) => (Step::Attribute(name), inner.clone()),
                    None => {
                        return Err(entry
                            .span
                            .error(format!("there is no argument `{name}` to ignore"))
                            .suggest(&name, object.attributes.keys())
                            .into());
                    }
                }
            }
            // Terraform accepts `map.key` and then ignores nothing. The author meant the key.
            (Step::Attribute(key) | Step::Key(key), Type::Map(element)) => {
                (Step::Key(key), Type::clone(element))
            }
            (step @ Step::Index(_), Type::List(element)) => (step, Type::clone(element)),
            (_, Type::List(_)) => {
                return Err(entry
                    .span
                    .error(format!("`{path}` is a list"))
                    .hint(format!("choose an element, as in `{path}[0]`"))
                    .into());
            }
            _ => {
                let error = entry.span.error(format!(
                    "`{path}` is {}, and no such part of it can be ignored",
                    ty.described()
                ));
                return Err(error.hint(format!("ignore all of `{path}`")).into());
            }
        };
        path.push(step);
        ty = inner;
    }
    Ok(path)
}

fn as_written(step: &Access) -> Option<Step> {
    if let Some(name) = step.attribute() {
        return Some(Step::Attribute(name.to_owned()));
    }
    let index = step.literal_index()?;
    index
        .as_str()
        .map(|key| Step::Key(key.to_owned()))
        .or_else(|| usize::try_from(index.as_u64()?).ok().map(Step::Index))
}
