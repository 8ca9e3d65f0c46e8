//! The steps of a run. Each is planned again first, as the protocol demands.

mod create;
mod update;

pub(crate) use update::unread;

use crate::problems::{self, Secrets};
use crate::snapshot::Kind;
use base64::{Engine, prelude::BASE64_STANDARD};
use prost::Message;
use serde::{Deserialize, Serialize};
use underpin_executor::{Done, Failure, Operation, Outcome, Problem, Task};
use underpin_plugin::{Applied, Diagnostic, Error, Planned, State, departures};
use underpin_proto as pb;
use underpin_values::Value;

/// The attributes that the plan showed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Approved {
    /// A `Value` message in base64, since JSON has no unknowns.
    planned: String,
}

impl Approved {
    pub(crate) fn new(planned: &Value) -> Self {
        let planned = BASE64_STANDARD.encode(pb::Value::from(planned).encode_to_vec());
        Self { planned }
    }

    fn planned(self) -> Option<Value> {
        let bytes = BASE64_STANDARD.decode(self.planned).ok()?;
        Value::try_from(&pb::Value::decode(bytes.as_slice()).ok()?).ok()
    }
}

/// The checkpoint of a delete.
#[derive(Serialize, Deserialize)]
struct Deleting {}

/// The undo of a step that wrote nothing.
pub(crate) fn untouched(operation: Operation, task: &Task) -> Done {
    let kept = task
        .object
        .clone()
        .filter(|_| operation != Operation::Create);
    kept.map_or_else(Done::gone, Done::with)
}

pub(crate) struct Step<'a> {
    pub(crate) kind: Kind<'a>,
    pub(crate) task: &'a Task,
    pub(crate) secrets: &'a Secrets,
}

impl Step<'_> {
    pub(crate) async fn run(&self, operation: Operation, undo: bool) -> Outcome {
        match (operation, undo) {
            (Operation::Create, false) => self.create().await,
            (Operation::Create, true) => self.undo_create().await,
            (Operation::Update, false) => self.update().await,
            (Operation::Update, true) => self.undo_update().await,
            (Operation::Delete, false) => self.delete().await,
            _ => Err(Problem::error("a provider has no call for this step").into()),
        }
    }

    async fn delete(&self) -> Outcome {
        let state = self.kind.state(self.task.stored()?).await?;
        if self.task.saved::<Deleting>()?.is_some() {
            self.remove_if_there(&state).await?;
        } else {
            self.task.checkpoint(&Deleting {}).await?;
            self.remove(&state).await?;
        }
        Ok(Done::gone())
    }

    /// Not every provider takes it well when it is asked to delete what is gone.
    async fn remove_if_there(&self, state: &State) -> Result<(), Failure> {
        match self.read(state).await? {
            Some(live) => self.remove(&live).await,
            None => Ok(()),
        }
    }

    async fn remove(&self, state: &State) -> Result<(), Failure> {
        self.task.before_write().await?;
        let applied = self.kind.provider.delete(self.kind.name, state).await;
        let applied = applied.map_err(problems::failure)?;
        if applied.failed() {
            return Err(problems::one(Error::Refused(applied.diagnostics)).into());
        }
        self.note(applied.diagnostics);
        Ok(())
    }

    async fn read(&self, state: &State) -> Result<Option<State>, Failure> {
        self.kind.read(state).await.map_err(Failure::transient)
    }

    async fn validate(&self) -> Result<(), Problem> {
        let Kind { name, provider, .. } = self.kind;
        let answer = provider.validate_resource(name, &self.task.config).await;
        answer.map(drop).map_err(problems::one)
    }

    /// Refuses a plan that contradicts the approved one. The old SDK's plans cannot be held to that.
    fn keep_to_approved(&self, planned: &Planned) -> Result<(), Problem> {
        let approved = self.task.detail()?.and_then(Approved::planned);
        let approved = approved.ok_or_else(|| Problem::error("the step's plan is damaged"))?;
        match departures(&approved, &planned.state.value).first() {
            Some(path) if !planned.legacy => Err(Problem::error(format!(
                "the provider now plans another `{path}` than was approved"
            ))
            .hint("plan again")),
            _ => Ok(()),
        }
    }

    async fn apply(
        &self,
        prior: Option<&State>,
        planned: &Planned,
        config: &Value,
    ) -> Result<Ended, Failure> {
        let Kind { name, provider, .. } = self.kind;
        let applied = provider.apply(name, prior, &planned.state, config).await;
        let applied = match applied {
            Ok(applied) => applied,
            Err(error) if error.is_in_doubt() => return Err(problems::failure(error)),
            Err(error) => return Ok(Ended::Badly(problems::one(error), None)),
        };
        let has_failed = applied.failed();
        let Applied { state, diagnostics } = applied;
        if has_failed {
            return Ok(Ended::Badly(
                problems::one(Error::Refused(diagnostics)),
                state,
            ));
        }
        self.note(diagnostics);
        let Some(state) = state else {
            return Ok(Ended::Badly(providers_bug("returned no object"), None));
        };
        Ok(
            match departures(&planned.state.value, &state.value).first() {
                Some(path) if !planned.legacy => {
                    let problem = providers_bug(&format!("made another `{path}` than it planned"));
                    Ended::Badly(problem, Some(state))
                }
                _ => Ended::Well(state),
            },
        )
    }

    /// Keeps the provider's warnings with the step.
    fn note(&self, warnings: Vec<Diagnostic>) {
        let warnings = problems::each(warnings).into_iter();
        let lines: Vec<_> = warnings
            .map(|it| self.secrets.scrub(it).to_string())
            .collect();
        self.task.set_output(lines.join("\n"));
    }

    fn done(&self, state: &State) -> Outcome {
        Ok(Done::with(self.kind.object(state)?))
    }
}

/// An apply that the provider answered.
enum Ended {
    Well(State),
    /// With the object as far as it got.
    Badly(Problem, Option<State>),
}

fn providers_bug(what: &str) -> Problem {
    Problem::error(format!("the provider {what}"))
        .hint("this is a bug in the provider; report it to its makers")
}
