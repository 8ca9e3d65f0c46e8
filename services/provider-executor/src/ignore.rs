//! `ignore_changes`, as Terraform applies it around a provider's plan.

use crate::snapshot::Kind;
use underpin_executor::Ignored;
use underpin_plugin::{Error, Planned, Reply, State};
use underpin_values::{Path, Schema, Type, Value};

/// A planned update, and the configuration that its apply must be given.
pub(crate) struct Change {
    pub(crate) config: Value,
    pub(crate) reply: Reply<Planned>,
}

impl Kind<'_> {
    pub(crate) async fn plan_update(
        self,
        prior: &State,
        config: &Value,
        ignored: &Ignored,
    ) -> Result<Change, Error> {
        let config = match ignored.all {
            true => arguments(&self.schema.body(), &prior.value),
            false => overlay(&ignored.paths, config, &prior.value),
        };
        let mut reply = self.provider.plan(self.name, Some(prior), &config).await?;
        let planned = &mut reply.value;
        // The old SDK plans defaults and normal forms even for arguments that it was given.
        if planned.legacy {
            planned.state.value = match ignored.all {
                true => prior.value.clone(),
                false => overlay(&ignored.paths, &planned.state.value, &prior.value),
            };
            planned.replace.retain(|path| !ignored.covers(path));
        }
        Ok(Change { config, reply })
    }
}

/// `new`, with what `prior` has at the paths. Only a map gains or loses an entry.
fn overlay(paths: &[Path], new: &Value, prior: &Value) -> Value {
    paths.iter().fold(new.clone(), |new, path| {
        let parent = path.split_last().and_then(|(_, parent)| new.at(parent));
        let is_in_map = parent.is_some_and(|parent| matches!(parent.ty(), Type::Map(_)));
        match prior.at(path) {
            Some(kept) if is_in_map || new.at(path).is_some() => {
                new.with_at(path, kept.clone()).unwrap_or(new)
            }
            None if is_in_map && prior.at(&path[..path.len() - 1]).is_some() => {
                new.without_at(path)
            }
            _ => new,
        }
    })
}

/// An object's attributes, less those that no configuration may set.
pub(crate) fn arguments(schema: &Schema, body: &Value) -> Value {
    body.map_members(|step, member| {
        let name = step.name().unwrap_or_default();
        match (schema.attributes.get(name), schema.blocks.get(name)) {
            (Some(it), _) if !it.optional && !it.required => Value::null(it.ty.without_optional()),
            (_, Some(it)) if it.nesting.is_one() => arguments(&it.schema, member),
            (_, Some(it)) => member.map_members(|_, body| arguments(&it.schema, body)),
            _ => member.clone(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(entries: &[(&str, &str)]) -> Value {
        let entries = entries.iter().map(|&(key, text)| (key, text.into()));
        Value::object([("labels", Value::map(Type::String, entries))])
    }

    #[test]
    fn an_ignored_key_is_kept_added_or_dropped_as_the_object_has_it() {
        let paths = ["kept", "added", "dropped"].map(|key| Path::attribute("labels").join(key));
        let files = labels(&[("kept", "new"), ("dropped", "new"), ("other", "new")]);
        let prior = labels(&[("kept", "old"), ("added", "old"), ("other", "old")]);
        let wanted = labels(&[("kept", "old"), ("added", "old"), ("other", "new")]);
        assert_eq!(overlay(&paths, &files, &prior), wanted);
    }

    #[test]
    fn a_path_into_a_block_that_the_object_lacks_ignores_nothing() {
        let files = Value::object([("rule", Value::tuple([labels(&[("a", "new")])]))]);
        let prior = Value::object([("rule", Value::tuple([]))]);
        let whole = Path::attribute("rule").join(0).join("labels");
        assert_eq!(overlay(&[whole.join("a"), whole], &files, &prior), files);
    }
}
