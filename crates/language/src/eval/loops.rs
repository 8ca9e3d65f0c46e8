//! `for`, in expressions and in templates.

use std::collections::BTreeMap;

use underpin_values::{Type, Value, View};

use super::{Evaluator, Shape};
use crate::diagnostic::Outcome;
use crate::source::Span;
use crate::syntax::{Comprehension, Loop};

/// The key and value of each member of a collection, or `None` if they are not known yet.
pub(crate) fn members(collection: &Value, span: &Span) -> Outcome<Option<Vec<(Value, Value)>>> {
    let pair =
        |key: Value, value: &Value| (key.marked_if(collection.is_sensitive()), value.clone());
    Ok(Some(match collection.view() {
        View::List(elements) | View::Tuple(elements) => elements
            .iter()
            .enumerate()
            .map(|(index, value)| pair(index.into(), value))
            .collect(),
        // Unknown elements may turn out equal, so even their number is open.
        View::Set(elements) if elements.len() > 1 && !collection.is_wholly_known() => {
            return Ok(None);
        }
        View::Set(elements) => elements
            .iter()
            .map(|value| pair(value.clone(), value))
            .collect(),
        View::Map(entries) | View::Object(entries) => entries
            .iter()
            .map(|(key, value)| pair(key.into(), value))
            .collect(),
        View::Unknown if !collection.ty().is_primitive() => return Ok(None),
        View::Null => return Err(span.error("cannot loop over a null value").into()),
        _ => {
            return Err(span
                .error(format!("cannot loop over {}", collection.ty().described()))
                .into());
        }
    }))
}

impl Evaluator<'_> {
    /// Runs `round` for each member, with the loop's names bound.
    pub(super) fn repeat(
        &mut self,
        head: &Loop,
        shape: &mut Shape,
        round: &mut dyn FnMut(&mut Self, &mut Shape) -> Outcome<()>,
    ) -> Outcome<()> {
        let collection = self.evaluate(&head.collection)?;
        shape.depends_on(&collection);
        let Some(members) = members(&collection.unmarked(), &head.collection.span)? else {
            shape.unknown = true;
            return Ok(());
        };
        self.count_iterations(members.len(), &head.collection.span)?;
        for (key, value) in members {
            let mut run = |this: &mut Self, key: Value, value: Value| {
                this.scoped(|this| {
                    if let Some(name) = &head.key {
                        this.bind(name, key);
                    }
                    this.bind(&head.value, value);
                    round(this, shape)
                })
            };
            match run(self, key.clone(), value.clone()) {
                // The mark goes on the whole result, so that `nonsensitive` can take it off. But
                // then an error may quote a member: so the round is run again, marked, for its error.
                Err(_) if collection.is_sensitive() => {
                    let span = &head.collection.span;
                    if !self.exhausted {
                        self.count_iterations(1, span)?;
                        run(self, key.marked(), value.marked())?;
                    }
                    let error = span
                        .error("the loop over this sensitive value failed or went past a limit");
                    return Err(error.into());
                }
                result => result?,
            }
        }
        Ok(())
    }

    pub(super) fn comprehension(&mut self, comprehension: &Comprehension) -> Outcome<Value> {
        let Comprehension {
            head,
            key,
            value,
            condition,
            ..
        } = comprehension;
        let mut shape = Shape::default();
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        self.repeat(head, &mut shape, &mut |this, shape| {
            if let Some(condition) = condition {
                let wanted = this.evaluate_as(condition, &Type::Bool, "this condition")?;
                shape.depends_on(&wanted);
                if wanted.as_bool() != Some(true) {
                    return Ok(());
                }
            }
            if let Some(key) = key {
                let key = this.evaluate_as(key, &Type::String, "this key")?;
                shape.depends_on(&key);
                keys.push(key);
            }
            values.push(this.evaluate(value)?);
            Ok(())
        })?;
        let result = match key {
            Some(key) if !shape.unknown => keyed(
                keys,
                values,
                comprehension.grouped,
                shape.sensitive,
                &key.span,
            )?,
            _ => Value::tuple(values),
        };
        Ok(shape.apply(result))
    }
}

fn keyed(
    keys: Vec<Value>,
    values: Vec<Value>,
    grouped: bool,
    secret: bool,
    span: &Span,
) -> Outcome<Value> {
    let mut groups: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (key, value) in keys.iter().zip(values) {
        let group = groups.entry(key.as_str().unwrap_or_default()).or_default();
        if !grouped && !group.is_empty() {
            let error = span.error(format!(
                "two elements have the key {}",
                key.clone().marked_if(secret)
            ));
            return Err(error
                .hint("to group the values by key, write `...` after the value")
                .into());
        }
        group.push(value);
    }
    let collapse = |mut group: Vec<Value>| {
        if grouped {
            Value::tuple(group)
        } else {
            group.pop().unwrap_or_default()
        }
    };
    Ok(Value::object(
        groups
            .into_iter()
            .map(|(key, group)| (key, collapse(group))),
    ))
}
