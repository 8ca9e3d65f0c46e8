//! An update, and its undo: a second update, to the prior configuration.

use super::{Ended, Step};
use crate::ignore::{Change, arguments};
use crate::snapshot::Snapshot;
use crate::{identity, problems};
use serde::{Deserialize, Serialize};
use underpin_executor::{Failure, Ignored, Object, Outcome, Problem};
use underpin_plugin::{State, departures};
use underpin_values::{Path, Schema, Value};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Progress {
    /// With the object as it may be by now. A read cannot tell, for arguments that are only written.
    Begun(Snapshot),
    Updated(Snapshot),
}

impl Step<'_> {
    pub(super) async fn update(&self) -> Outcome {
        let (kind, task) = (self.kind, self.task);
        let mut prior = kind.state(task.stored()?).await?;
        let saved = task.saved()?;
        let is_repeated = saved.is_some();
        match saved {
            Some(Progress::Updated(state)) => return self.done(&kind.restore(state).await?),
            Some(Progress::Begun(_)) => prior = self.read(&prior).await?.ok_or_else(vanished)?,
            None => {}
        }
        self.validate().await?;
        let change = self
            .plan_in_place(&prior, &task.config, &task.ignored)
            .await?;
        let planned = &change.reply.value;
        // A repeated attempt plans from its own half-done work.
        if !is_repeated {
            self.keep_to_approved(planned)?;
        }
        let expected = State {
            value: filled(&planned.state.value, &prior.value),
            private: prior.private.clone(),
        };
        task.checkpoint(&Progress::Begun(kind.snapshot(&expected)?))
            .await?;
        match self.carry_out(&prior, &change).await? {
            Ended::Well(state) => {
                task.checkpoint(&Progress::Updated(kind.snapshot(&state)?))
                    .await?;
                self.done(&state)
            }
            Ended::Badly(problem, state) => {
                if let Some(state) = state {
                    task.checkpoint(&Progress::Begun(kind.snapshot(&state)?))
                        .await?;
                }
                Err(problem.into())
            }
        }
    }

    pub(super) async fn undo_update(&self) -> Outcome {
        let (kind, task) = (self.kind, self.task);
        let stored = task.stored()?;
        let before = kind.state(stored).await?;
        let Some(Progress::Begun(latest) | Progress::Updated(latest)) = task.saved()? else {
            return self.done(&before);
        };
        let live = match self.read(&kind.restore(latest).await?).await? {
            Some(live) => live,
            // The update was to change what the provider finds it by, and did not.
            None => self.read(&before).await?.ok_or_else(vanished)?,
        };
        if live.value.same_data(&before.value) {
            return self.done(&live);
        }
        if let Some(name) = unread(kind.name, stored, &task.config, &task.ignored) {
            let summary = format!("this cannot be restored: its import found no usable `{name}`");
            let hint = "restore it by hand if need be, and end the run with `underpin run keep`";
            return Err(Problem::error(summary).hint(hint).into());
        }
        let schema = kind.schema.body();
        let declared = match stored.declared.is_null() {
            true => arguments(&schema, &before.value),
            false => stored.declared.clone(),
        };
        let trial = kind.plan_update(&live, &declared, &task.ignored).await;
        let trial = trial.map_err(problems::one)?.reply.value;
        let config = restoring(&schema, &declared, &trial.state.value, &before.value);
        let change = self.plan_in_place(&live, &config, &task.ignored).await?;
        match self.carry_out(&live, &change).await? {
            Ended::Well(state) => self.done(&state),
            Ended::Badly(problem, _) => Err(problem.into()),
        }
    }

    pub(super) async fn plan_in_place(
        &self,
        prior: &State,
        config: &Value,
        ignored: &Ignored,
    ) -> Result<Change, Problem> {
        let change = self.kind.plan_update(prior, config, ignored).await;
        let change = change.map_err(problems::one)?;
        match change.reply.value.replace.first() {
            Some(path) => Err(Problem::error(format!(
                "the provider would replace this to set `{path}`, which the plan did not announce"
            ))
            .hint("plan again once the run has ended")),
            None => Ok(change),
        }
    }

    /// Writes nothing if the object is as planned already.
    pub(super) async fn carry_out(&self, prior: &State, change: &Change) -> Result<Ended, Failure> {
        let planned = &change.reply.value;
        if planned.state.value.same_data(&prior.value) {
            return Ok(Ended::Well(prior.clone()));
        }
        self.task.before_write().await?;
        self.apply(Some(prior), planned, &change.config).await
    }
}

/// An argument that the first update of an imported object sets, and that the import may have been
/// unable to read. To unset it again could wipe what the object had, as with a release's values.
pub(crate) fn unread<'a>(
    kind: &str,
    stored: &Object,
    config: &'a Value,
    ignored: &Ignored,
) -> Option<&'a str> {
    let is_unread = |(name, value): &(&String, &Value)| {
        // An absent block is an empty collection.
        let is_set = !value.is_null() && value.as_elements().is_none_or(|it| !it.is_empty());
        // Providers keep this block for themselves.
        let matters = *name != "timeouts" && !ignored.covers(&Path::attribute(*name));
        let is_lost = stored.attributes.get(name).is_null() || identity::is_misread(kind, name);
        is_set && matters && is_lost
    };
    let (name, _) = config.entries().iter().find(is_unread)?;
    stored.declared.is_null().then_some(name)
}

fn vanished() -> Problem {
    Problem::error("this has disappeared since the plan").hint("plan again once the run has ended")
}

/// The planned attributes, with the prior ones in place of unknowns.
fn filled(planned: &Value, prior: &Value) -> Value {
    if planned.is_unknown() {
        return prior.clone();
    }
    planned.map_members(|step, member| filled(member, prior.at(&[step]).unwrap_or(&Value::NULL)))
}

/// The prior configuration, corrected where its `trial` plan would not give the object as it was
/// `before`: after drift, or where leaving an argument out keeps its new value.
///
/// The configuration is preferred, since state may hold only the hash of an argument. And it stands
/// where state has nothing.
fn restoring(schema: &Schema, declared: &Value, trial: &Value, before: &Value) -> Value {
    let (trial, before) = (arguments(schema, trial), arguments(schema, before));
    let is_missed = |(name, was): &(&String, &Value)| {
        !was.is_null() && !departures(trial.get(name), was).is_empty()
    };
    let missed = before.entries().iter().filter(is_missed);
    missed.fold(declared.clone(), |config, (name, was)| {
        config.with(name, was)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use underpin_values::Type;

    #[test]
    fn only_an_import_leaves_arguments_unread() {
        let config = Value::from_json(&json!({"chart": "web", "rule": [], "values": ["a: 1"]}));
        let mut stored = Object::new(Value::from_json(&json!({"chart": "web", "values": null})));
        assert_eq!(
            unread("a_b", &stored, &config, &Ignored::default()),
            Some("values")
        );
        let release = unread("helm_release", &stored, &config, &Ignored::default());
        assert_eq!(release, Some("chart"));
        stored.declared = config.without("values");
        assert_eq!(unread("a_b", &stored, &config, &Ignored::default()), None);
    }

    #[test]
    fn the_prior_configuration_is_corrected_only_where_it_would_miss() {
        let schema = Schema::new()
            .optional("drifted", Type::String)
            .optional("hashed", Type::String)
            .optional("unread", Type::String)
            .optional_computed("sticky", Type::String)
            .computed("revision", Type::String);
        let [declared, trial, before, wanted] = [
            json!({"drifted": "files", "hashed": "text", "unread": "files"}),
            json!({"drifted": "files", "hashed": "9f", "unread": "files", "sticky": "new", "revision": "2"}),
            json!({"drifted": "by hand", "hashed": "9f", "unread": null, "sticky": "old", "revision": "1"}),
            json!({"drifted": "by hand", "hashed": "text", "unread": "files", "sticky": "old"}),
        ]
        .map(|json| Value::from_json(&json));
        assert_eq!(restoring(&schema, &declared, &trial, &before), wanted);
    }
}
