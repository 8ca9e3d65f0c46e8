//! Resources, module calls and outputs, with the arguments that the language itself reads taken out.

use std::sync::Arc;

use underpin_values::Type;

use super::conditions::Condition;
use super::providers::ProviderName;
use super::provisioners::Provisioning;
use crate::address::{Mode, Piece};
use crate::diagnostic::{Outcome, Report};
use crate::eval::{Target, constant, require};
use crate::source::Span;
use crate::syntax::{Argument, Block, Body, Expr, Kind, Name};

/// Valid in Terraform, and refused here by name instead of as a mistake.
const UNSUPPORTED: [&str; 3] = ["action_trigger", "ephemeral", "deprecated"];

const LIFECYCLE: [&str; 7] = [
    "ignore_changes",
    "create_before_destroy",
    "prevent_destroy",
    "replace_triggered_by",
    "precondition",
    "postcondition",
    "enabled",
];

pub(crate) enum Repetition {
    Once,
    Count(Expr),
    ForEach(Expr),
    /// One instance without a key, or none.
    Enabled(Expr),
}

/// What resources and module calls have in common.
pub(crate) struct Meta {
    pub(crate) repetition: Repetition,
    pub(crate) depends_on: Vec<Expr>,
}

pub(crate) struct Resource {
    pub(crate) mode: Mode,
    pub(crate) type_name: Name,
    pub(crate) name: String,
    pub(crate) header: Span,
    pub(crate) meta: Meta,
    pub(crate) provider: ProviderName,
    pub(crate) ignore_changes: Option<Expr>,
    pub(crate) create_before_destroy: bool,
    pub(crate) prevent_destroy: bool,
    /// The entries of `replace_triggered_by`.
    pub(crate) triggers: Vec<Expr>,
    pub(crate) preconditions: Vec<Condition>,
    pub(crate) postconditions: Vec<Condition>,
    pub(crate) provisioning: Provisioning,
    /// The `check` block that holds this data source.
    pub(crate) check: Option<String>,
    /// What is left for the resource type's schema.
    pub(crate) body: Arc<Body>,
}

pub(crate) struct ModuleCall {
    pub(crate) name: String,
    pub(crate) header: Span,
    pub(crate) source: Name,
    pub(crate) version: Option<Name>,
    pub(crate) meta: Meta,
    /// The name within the module, and the caller's configuration that it stands for.
    pub(crate) providers: Vec<(ProviderName, ProviderName)>,
    pub(crate) arguments: Vec<Argument>,
}

pub(crate) struct OutputBlock {
    pub(crate) name: String,
    pub(crate) header: Span,
    pub(crate) value: Expr,
    pub(crate) sensitive: bool,
    pub(crate) preconditions: Vec<Condition>,
    pub(crate) depends_on: Vec<Expr>,
}

impl Repetition {
    pub(crate) fn expression(&self) -> Option<&Expr> {
        match self {
            Repetition::Once => None,
            Repetition::Count(expression)
            | Repetition::ForEach(expression)
            | Repetition::Enabled(expression) => Some(expression),
        }
    }
}

impl Meta {
    fn take(body: &mut Body, lifecycle: &mut Body) -> Outcome<Self> {
        let repetition = match (
            body.take("count"),
            body.take("for_each"),
            lifecycle.take("enabled"),
        ) {
            (None, None, None) => Repetition::Once,
            (Some(count), None, None) => Repetition::Count(count),
            (None, Some(collection), None) => Repetition::ForEach(collection),
            (None, None, Some(enabled)) => Repetition::Enabled(enabled),
            (Some(count), Some(_), _) => {
                let summary = "a block cannot have both `count` and `for_each`";
                return Err(count.span.error(summary).into());
            }
            (_, _, Some(enabled)) => {
                let summary = "a block with `count` or `for_each` cannot have `enabled`";
                return Err(enabled.span.error(summary).into());
            }
        };
        Ok(Self {
            repetition,
            depends_on: take_references(body, "depends_on")?,
        })
    }
}

impl Resource {
    pub(crate) fn target(&self) -> Target<'_> {
        Target::Resource {
            mode: self.mode,
            type_name: &self.type_name.text,
            name: &self.name,
        }
    }

    pub(crate) fn piece(&self) -> Piece {
        Piece::Resource(self.mode, self.type_name.text.clone(), self.name.clone())
    }

    pub(super) fn decode(mode: Mode, mut block: Block, report: &mut Report) -> Outcome<Self> {
        let (header, type_name) = (block.header(), block.labels[0].clone());
        let body = &mut block.body;
        let mut lifecycle = take_lifecycle(body)?;
        let meta = Meta::take(body, &mut lifecycle)?;
        let preconditions = Condition::take_all(&mut lifecycle, "precondition", report);
        let postconditions = Condition::take_all(&mut lifecycle, "postcondition", report);
        let provisioning = match mode {
            Mode::Managed => Provisioning::take(body, report),
            Mode::Data => {
                let (rest, known) = (
                    std::mem::take(&mut lifecycle),
                    ["precondition", "postcondition", "enabled"],
                );
                refuse_leftovers(&rest, "the `lifecycle` of a data source", &known, report);
                Provisioning::default()
            }
        };
        let ignore_changes = lifecycle.take("ignore_changes");
        let create_before_destroy =
            take_flag(&mut lifecycle, "create_before_destroy")?.unwrap_or(false);
        let prevent_destroy = take_flag(&mut lifecycle, "prevent_destroy")?.unwrap_or(false);
        let triggers = take_references(&mut lifecycle, "replace_triggered_by")?;
        refuse_leftovers(&lifecycle, "`lifecycle`", &LIFECYCLE, report);

        let provider = match body.take("provider") {
            Some(chosen) => ProviderName::decode(&chosen)?,
            None => {
                let prefix = type_name.text.split('_').next().unwrap_or_default();
                ProviderName {
                    local: prefix.to_owned(),
                    alias: None,
                    span: header.clone(),
                }
            }
        };
        let name = block.labels[1].text.clone();
        Ok(Self {
            mode,
            type_name,
            name,
            header,
            meta,
            provider,
            ignore_changes,
            create_before_destroy,
            prevent_destroy,
            triggers,
            preconditions,
            postconditions,
            provisioning,
            check: None,
            body: Arc::new(block.body),
        })
    }
}

impl ModuleCall {
    pub(crate) fn argument(&self, name: &str) -> Option<&Expr> {
        self.arguments
            .iter()
            .find(|argument| argument.name.text == name)
            .map(|argument| &argument.value)
    }

    pub(super) fn decode(mut block: Block, report: &mut Report) -> Outcome<Self> {
        let header = block.header();
        let body = &mut block.body;
        let source = take_text(body, "source")?
            .ok_or_else(|| header.error("this module call has no `source`"))?;
        let version = take_text(body, "version")?;
        let mut providers = Vec::new();
        if let Some(map) = body.take("providers") {
            let Kind::Object(entries) = &*map.kind else {
                return Err(map
                    .span
                    .error("`providers` must be written as a map")
                    .hint("such as `{ proxmox = proxmox.east }`")
                    .into());
            };
            for (inner, outer) in entries {
                let inner = ProviderName::decode(inner)?;
                if providers.iter().any(|(earlier, _)| inner.is(earlier)) {
                    return Err(inner
                        .span
                        .error(format!("`{inner}` is passed twice"))
                        .into());
                }
                providers.push((inner, ProviderName::decode(outer)?));
            }
        }
        let mut lifecycle = take_lifecycle(body)?;
        let meta = Meta::take(body, &mut lifecycle)?;
        refuse_leftovers(
            &lifecycle,
            "the `lifecycle` of a module call",
            &["enabled"],
            report,
        );
        let arguments = std::mem::take(&mut body.arguments);
        refuse_leftovers(body, "a module call", &[], report);
        Ok(Self {
            name: block.labels[0].text.clone(),
            header,
            source,
            version,
            meta,
            providers,
            arguments,
        })
    }
}

impl OutputBlock {
    pub(super) fn decode(mut block: Block, report: &mut Report) -> Outcome<Self> {
        let header = block.header();
        let body = &mut block.body;
        take_text(body, "description")?;
        let (value, sensitive, depends_on) = (
            body.take("value"),
            take_flag(body, "sensitive")?,
            take_references(body, "depends_on")?,
        );
        let preconditions = Condition::take_all(body, "precondition", report);
        refuse_leftovers(
            body,
            "an output",
            &[
                "value",
                "description",
                "sensitive",
                "depends_on",
                "precondition",
            ],
            report,
        );
        let value = value.ok_or_else(|| header.error("this output has no `value`"))?;
        Ok(Self {
            name: block.labels[0].text.clone(),
            header,
            value,
            sensitive: sensitive.unwrap_or(false),
            preconditions,
            depends_on,
        })
    }
}

pub(crate) fn check_labels(block: &Block, labels: &[&str]) -> Outcome<()> {
    if block.labels.len() == labels.len() {
        return Ok(());
    }
    let form: String = labels.iter().map(|label| format!(" \"{label}\"")).collect();
    let error = block.header().error(format!(
        "this `{}` block has the wrong number of labels",
        block.kind.text
    ));
    Err(error
        .hint(format!("write `{}{form} {{`", block.kind.text))
        .into())
}

/// Reports everything in a body from which all that is `known` was taken.
pub(crate) fn refuse_leftovers(body: &Body, place: &str, known: &[&str], report: &mut Report) {
    let arguments = body
        .arguments
        .iter()
        .map(|argument| (&argument.name, "argument"));
    for (Name { text, span }, what) in
        arguments.chain(body.blocks.iter().map(|block| (block.produces(), "block")))
    {
        report.push(if UNSUPPORTED.contains(&text.as_str()) {
            span.error(format!("`{text}` is not supported"))
        } else if known.contains(&text.as_str()) {
            span.error(format!(
                "`{text}` cannot be written as {}",
                if what == "block" {
                    "a block"
                } else {
                    "an argument"
                }
            ))
        } else {
            span.error(format!("{place} has no {what} `{text}`"))
                .suggest(text, known)
        });
    }
}

pub(super) fn take_flag(body: &mut Body, name: &str) -> Outcome<Option<bool>> {
    let Some(expression) = body.take(name) else {
        return Ok(None);
    };
    Ok(require(
        &constant(&expression)?,
        &Type::Bool,
        &format!("`{name}`"),
        &expression.span,
    )?
    .as_bool())
}

pub(super) fn take_text(body: &mut Body, name: &str) -> Outcome<Option<Name>> {
    body.take(name)
        .map(|expression| text(&expression, name))
        .transpose()
}

pub(super) fn text(expression: &Expr, name: &str) -> Outcome<Name> {
    let value = require(
        &constant(expression)?,
        &Type::String,
        &format!("`{name}`"),
        &expression.span,
    )?;
    Ok(Name {
        text: value.as_str().unwrap_or_default().to_owned(),
        span: expression.span.clone(),
    })
}

/// A block without labels, of which there can be only one.
pub(super) fn take_single(body: &mut Body, kind: &str) -> Outcome<Option<Block>> {
    let mut blocks = body.take_blocks(kind);
    if let Some(second) = blocks.get(1) {
        let summary = format!("there can be only one `{kind}` block here");
        return Err(second.header().error(summary).into());
    }
    blocks
        .iter()
        .try_for_each(|block| check_labels(block, &[]))?;
    Ok(blocks.pop())
}

pub(super) fn take_lifecycle(body: &mut Body) -> Outcome<Body> {
    let block = take_single(body, "lifecycle")?;
    Ok(block.map(|block| block.body).unwrap_or_default())
}

fn take_references(body: &mut Body, name: &str) -> Outcome<Vec<Expr>> {
    let Some(list) = body.take(name) else {
        return Ok(Vec::new());
    };
    let refuse = |span: &Span| {
        span.error(format!("`{name}` must be a list of references"))
            .hint("such as `[netbox_prefix.lan]`")
    };
    let Kind::Tuple(elements) = *list.kind else {
        return Err(refuse(&list.span).into());
    };
    elements
        .iter()
        .map(|element| {
            element
                .as_reference()
                .ok_or_else(|| refuse(&element.span).into())
        })
        .collect()
}
