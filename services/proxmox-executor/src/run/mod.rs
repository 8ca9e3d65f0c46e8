//! Making and undoing changes.
//!
//! Every operation journals what it needs to be undone before its first write, and decides each
//! write from what it has just read. So any attempt can take over from any other.

mod create;
mod ids;
mod owned;
mod restore;
mod update;

pub(crate) use create::sweep;

use underpin_executor::{Done, Job, Operation, Outcome, Problem, Task};

use crate::Cluster;
use crate::record::Record;
use owned::{Operator, Proof};

pub(crate) async fn perform(cluster: &Cluster, job: &Job, task: &Task) -> Outcome {
    let operator = Operator {
        cluster,
        task: Some(task),
    };
    match (job.operation, job.undo) {
        (Operation::Create, false) => create::create(operator, task, job.cells()).await,
        (Operation::Create, true) => create::undo(operator, task).await,
        (Operation::Update, false) => update::update(operator, task).await,
        (Operation::Park, false) => update::park(operator, task).await,
        (Operation::Update | Operation::Park, true) => restore::undo(operator, task).await,
        (Operation::Finish, false) => update::finish(operator, task).await,
        (Operation::Delete, false) => delete(operator, task).await,
        (operation, undo) => {
            let verb = if undo { "undo" } else { "perform" };
            Err(Problem::error(format!("cannot {verb} {operation:?} on a VM")).into())
        }
    }
}

async fn delete(operator: Operator<'_>, task: &Task) -> Outcome {
    let Record {
        place, fingerprint, ..
    } = Record::of(task.stored()?)?;
    let summary = match operator
        .find(&place, Proof::Fingerprint(fingerprint))
        .await?
        .ours()
    {
        Some(vm) => vm.destroy().await?,
        None => format!("VM {}", place.id),
    };
    Ok(Done::gone().summary(summary))
}
