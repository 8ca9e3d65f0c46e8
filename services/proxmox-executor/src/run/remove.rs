//! Taking a VM out of service: parked until the commit, and destroyed after it.

use itertools::Itertools;
use underpin_executor::{Done, Outcome, Problem, Task};

use super::before::{Before, Direction};
use super::owned::{Operator, Proof, keys};
use crate::api::Config;
use crate::model::Live;
use crate::record::Record;

/// Gives up the VM's name and addresses. Shutting down also tells HA to leave it stopped.
pub(super) async fn park(operator: Operator<'_>, task: &Task) -> Outcome {
    let stored = task.stored()?;
    let record = Record::of(stored)?;
    let mut vm = operator.own(&record, None).await?;
    let mut before = match task.saved()? {
        Some(before) => before,
        None => {
            let mut before = Before::of(&Live::of(vm.clone()), vm.is_running().await?, None);
            before.keys = keys(["name", "onboot"]);
            task.checkpoint(&before).await?;
            before
        }
    };
    let name = before.next.get("name").map_or("vm", |name| name);
    let parked = Config::from([("name".to_owned(), format!("{name}-parked"))]);
    vm.configure(&parked, &before.keys).await?;
    before.stop(&mut vm, task, Direction::Forward).await?;
    Ok(Done::with(stored.clone()).summary(vm.place.to_string()))
}

pub(super) async fn delete(operator: Operator<'_>, task: &Task) -> Outcome {
    let stored = task.stored()?;
    let record = Record::of(stored)?;
    let proof = Proof::of(&record, None);
    let Some(mut vm) = operator.find(&record.place, proof).await?.ours() else {
        return Ok(Done::gone().summary(format!("VM {}", record.place.id)));
    };

    // Either may have come about since the plan, and a VM that cannot go is not stopped.
    let (place, id) = (&vm.place, vm.place.id);
    if vm.is_protected() {
        let problem = Problem::error(format!("{place} is protected against removal"));
        let hint = format!("if it really is to go, lift that first: qm set {id} --protection 0");
        return Err(problem.hint(hint).into());
    }
    let foreign = record.foreign_unused(&vm);
    if !foreign.is_empty() {
        let names = foreign.iter().map(|volume| &volume.id).join(", ");
        let problem = Problem::error(format!(
            "destroying {place} would free {names}, which Underpin did not create"
        ));
        return Err(problem
            .hint("delete that or move it to another VM, then apply again")
            .into());
    }

    let spec = record.spec(operator.cluster.dialect, &stored.declared);
    if spec.shuts_down_on_destroy {
        vm.shut_down().await?;
    }
    Ok(Done::gone().summary(vm.destroy(!spec.keeps_references).await?))
}
