//! Does the work of `local-exec`, `remote-exec` and `file`.
//!
//! Invariant: a task makes its checkpoint just before the first thing that has an effect. Without
//! one it can simply be tried again; with one, it never is.

mod connection;
mod local;
mod remote;
mod transcript;

use crate::kind::unsupported;
use std::sync::Arc;
use transcript::Transcript;
use underpin_executor::{
    Comparison, Dialect, Done, Failure, FailureKind, Job, Machine, Object, Outcome, Problem,
    Session, Subject, Target, Task, Tombstone, async_trait,
};
use underpin_values::{Schema, Value};

const LOCAL_EXEC: &str = "provisioner.local-exec";
const REMOTE_EXEC: &str = "provisioner.remote-exec";
const FILE: &str = "provisioner.file";

/// The language checks the arguments, so the schemas are empty.
pub(crate) fn dialect() -> Dialect {
    let dialect = Dialect::new("provisioners").needs_machine();
    let add = |dialect: Dialect, name| dialect.resource(name, Schema::new());
    [LOCAL_EXEC, REMOTE_EXEC, FILE]
        .into_iter()
        .fold(dialect, add)
}

pub(crate) struct Provisioners(pub(crate) Arc<Machine>);

impl Provisioners {
    async fn provision(&self, task: &Task, transcript: &mut Transcript) -> Result<(), Failure> {
        if task.saved::<serde::de::IgnoredAny>()?.is_some() {
            return Err(in_doubt(
                "an earlier attempt started this, and its end is unknown",
            ));
        }
        match task.type_name.as_str() {
            LOCAL_EXEC => local::execute(&self.0, task, transcript).await,
            REMOTE_EXEC => remote::execute(&self.0, task, transcript).await,
            FILE => remote::upload(&self.0, task, transcript).await,
            other => Err(unsupported(other).into()),
        }
    }
}

#[async_trait]
impl Target for Provisioners {
    fn endpoint(&self) -> String {
        "provisioners".to_owned()
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        if job.undo {
            return vec![Ok(Done::gone()); job.tasks.len()];
        }
        let mut outcomes = Vec::new();
        for task in &job.tasks {
            let mut transcript = Transcript::default();
            let result = self.provision(task, &mut transcript).await;
            // A command can print part of a secret, or encode it, so no search would find it.
            if !task.config.without("connection").contains_sensitive() {
                task.set_output(transcript.text());
            }
            outcomes.push(result.map(|()| Done::gone()));
        }
        outcomes
    }

    async fn compare(&self, _: &Session, _: &[Subject]) -> Result<Vec<Comparison>, Problem> {
        Err(Problem::error("a provisioner is no resource"))
    }

    async fn import(&self, _: &str, _: &str, _: &Value) -> Result<Object, Problem> {
        Err(Problem::error("a provisioner is no resource"))
    }

    async fn sweep(&self, _: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }
}

async fn begin(task: &Task) -> Result<(), Failure> {
    task.checkpoint(&"started").await?;
    task.before_write().await
}

fn in_doubt(summary: impl Into<String>) -> Failure {
    Failure::new(FailureKind::InDoubt, Problem::error(summary))
}

/// As in Terraform, an empty text is one that is not set.
fn text<'a>(block: &'a Value, name: &str) -> Option<&'a str> {
    block.get(name).as_str().filter(|text| !text.is_empty())
}
