//! Addresses with evaluated keys: `import` and `replace_triggered_by`. And those that `moved` vacates.

use std::collections::btree_map::Entry;

use underpin_values::{Path, Step, Type, Value, View};

use super::instance::{Import, Trigger};
use super::repetition::{Member, too_many};
use super::tasks::At;
use super::{Progress, Setting};
use crate::address::{InstanceAddress, InstanceKey, Mode, Pattern, Piece, ResourceAddress};
use crate::config::{ImportBlock, Repetition, address};
use crate::diagnostic::{Diagnostic, Outcome};
use crate::eval::{Evaluator, Reference, Scope, Target, members};
use crate::limits;
use crate::source::Span;
use crate::syntax::{AccessKind, Expr, Kind};

impl Progress {
    pub(super) fn import(&mut self, at: At, block: &ImportBlock) -> Option<Value> {
        let validating = at.setting.validating;
        let found = self.evaluate(at, at.module, |evaluator| {
            imports(evaluator, block, validating)
        })?;
        for (address, id) in found {
            match self.imports.entry(address) {
                Entry::Vacant(entry) => {
                    let location = block.header.location();
                    entry.insert(Import { id, location });
                }
                Entry::Occupied(entry) => {
                    let first = &entry.get().location;
                    let error = block
                        .to
                        .span
                        .error(format!("`{}` is imported twice", entry.key()));
                    let detail = format!("It is first imported at {}:{}.", first.file, first.line);
                    self.report.push(error.detail(detail));
                    return None;
                }
            }
        }
        Some(Value::NULL)
    }

    /// At the end of a walk, reports the imports that no instance took.
    pub(super) fn refuse_stray_imports(&mut self, setting: Setting) {
        for (address, import) in std::mem::take(&mut self.imports) {
            if self.is_targeted(setting, &address) {
                self.report.push(Diagnostic {
                    location: Some(import.location),
                    ..Diagnostic::error(format!("there is no instance `{address}` to import into"))
                        .hint("check the keys against `count` and `for_each`")
                });
            }
        }
    }

    /// Refuses a block, or an instance of it, that a `moved` block says has gone elsewhere.
    pub(super) fn check_not_moved(
        &mut self,
        at: At,
        block: Piece,
        members: &[Member],
        header: &Span,
    ) -> Option<()> {
        if at.item.vacated_by.is_empty() || at.setting.validating {
            return Some(());
        }
        let errors_before = self.report.errors();
        let block = Pattern::from(at.path).then(&[block]);
        for statement in at
            .item
            .vacated_by
            .iter()
            .filter(|each| each.from.overlaps(&block))
        {
            let declared = match statement.from.0.get(block.len()) {
                Some(Piece::Key(key)) => members.iter().any(|member| member.key == *key),
                _ => true,
            };
            if declared {
                let (from, to) = (&statement.from, &statement.to);
                let summary =
                    format!("`{from}` has moved to `{to}`, but is still declared at {header}");
                let hint = "rename the declaration, or delete this block";
                self.report.push(statement.header.error(summary).hint(hint));
            }
        }
        (self.report.errors() == errors_before).then_some(())
    }
}

/// When `validating`, whatever is unknown passes and nothing is returned.
fn imports(
    evaluator: &mut Evaluator,
    block: &ImportBlock,
    validating: bool,
) -> Outcome<Vec<(InstanceAddress, String)>> {
    let mut rounds = vec![None];
    if let Some(expression) = block.repetition.expression() {
        let collection = evaluator.evaluate(expression)?;
        plain(&collection, "`for_each`", &expression.span, validating)?;
        let pairs = match members(&collection, &expression.span)? {
            Some(pairs) if pairs.len() > limits::INSTANCES => {
                return Err(too_many(&expression.span).into());
            }
            Some(pairs) => pairs,
            None if validating => vec![(Value::UNKNOWN, Value::UNKNOWN)],
            None => return Err(not_known("`for_each`", &expression.span)),
        };
        let each = |(key, value)| Some(Value::object([("key", key), ("value", value)]));
        rounds = pairs.into_iter().map(each).collect();
    }
    let mut found = Vec::new();
    for each in rounds {
        found.extend(evaluator.scoped(|evaluator| {
            each.into_iter()
                .for_each(|each| evaluator.bind("each", each));
            import(evaluator, block, validating)
        })?);
    }
    Ok(found)
}

fn import(
    evaluator: &mut Evaluator,
    block: &ImportBlock,
    validating: bool,
) -> Outcome<Option<(InstanceAddress, String)>> {
    let mut to = address(&block.to, |index| key(evaluator, index, validating))?;
    if !to.ends_in_key() {
        to.0.push(Piece::Key(None));
    }
    let id = evaluator.evaluate_as(&block.id, &Type::String, "`id`")?;
    plain(&id, "`id`", &block.id.span, validating)?;
    if id.as_str() == Some("") {
        return Err(block.id.span.error("`id` is empty").into());
    }
    let id = id.as_str().filter(|_| !validating).map(str::to_owned);
    Ok(to.to_instance().zip(id))
}

/// Refuses a value that a plan could not show.
fn plain(value: &Value, what: &str, span: &Span, validating: bool) -> Outcome<()> {
    if value.is_sensitive() {
        let summary = format!("{what} cannot be sensitive, because the plan shows it");
        Err(span
            .error(summary)
            .hint("if it is no secret, use `nonsensitive()`")
            .into())
    } else if value.is_unknown() && !validating {
        Err(not_known(what, span))
    } else {
        Ok(())
    }
}

fn not_known(what: &str, span: &Span) -> Box<Diagnostic> {
    let error = span.error(format!("{what} is not known until apply"));
    error
        .hint("base it on variables, not on what a resource computes")
        .into()
}

fn key(evaluator: &mut Evaluator, index: &Expr, validating: bool) -> Outcome<InstanceKey> {
    let value = evaluator.evaluate(index)?;
    plain(&value, "this key", &index.span, validating)?;
    let stand_in = value.is_unknown().then_some(InstanceKey::Index(0));
    let summary = "this key must be a whole number or a string";
    let key = InstanceKey::of(&value).or(stand_in);
    key.ok_or_else(|| index.span.error(summary).into())
}

/// One entry of `replace_triggered_by`, which the graph has found to name a resource.
pub(super) fn trigger(
    evaluator: &mut Evaluator,
    scope: &dyn Scope,
    at: At,
    written: &Expr,
) -> Outcome<Option<Trigger>> {
    let span = &written.span;
    let Kind::Reference(root, steps) = &*written.kind else {
        return Ok(None);
    };
    let Reference { target, steps } = Reference::parse(root, steps, span)?;
    let Target::Resource {
        type_name, name, ..
    } = target
    else {
        return Ok(None);
    };
    let mut path = Path::new();
    for step in steps {
        path.push(match &step.kind {
            AccessKind::Index(index) => match key(evaluator, index, at.setting.validating)? {
                InstanceKey::Index(index) => Step::Index(index),
                InstanceKey::Name(name) => Step::Key(name),
            },
            _ => Step::Attribute(step.attribute().unwrap_or_default().to_owned()),
        });
    }
    let resource = ResourceAddress::new(at.path.clone(), Mode::Managed, type_name, name);
    let declared = at.setting.configuration.resource(&resource);
    let is_repeated = declared.is_some_and(|(_, block)| {
        matches!(
            block.meta.repetition,
            Repetition::Count(_) | Repetition::ForEach(_)
        )
    });
    let mut key = None;
    if is_repeated && !path.is_empty() && !at.setting.validating {
        let instances = scope.value(target).map_err(|why| span.error(why))?;
        key = match (path.remove(0), instances.view()) {
            (Step::Index(index), View::Tuple(all)) if index < all.len() => {
                Some(InstanceKey::Index(index))
            }
            (Step::Key(name), View::Object(all)) if all.contains_key(&name) => {
                Some(InstanceKey::Name(name))
            }
            _ => {
                return Err(span
                    .error(format!("`{target}` has no such instance"))
                    .into());
            }
        };
    }
    Ok(Some(Trigger {
        resource,
        key,
        path,
        location: span.location(),
    }))
}
