//! Taking a VM out of service: parked until the commit, and destroyed after it.

use itertools::Itertools;
use underpin_executor::{Done, FailureKind, Outcome, Problem, Task};

use super::before::{Before, Cycle, Direction};
use super::owned::{Operator, Proof, keys};
use super::restore::restore;
use crate::api::{Config, Vm};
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
    spare_foreign_disks(&record, &vm)?;

    let spec = record.spec(operator.cluster.dialect, &stored.declared);
    // Not a checkpoint, which would tell the planner that the VM may be gone.
    let mut before = Before::of(&Live::of(vm.clone()), vm.is_running().await?, None);
    before.forward = Cycle::Stopping;
    let destruction = async {
        if spec.shuts_down_on_destroy {
            vm.shut_down().await?;
        }
        vm.destroy(!spec.keeps_references).await
    };
    match destruction.await {
        // A delete has no undo, so a VM that turns out to stay is given its power back here.
        Err(mut failure) if failure.kind == FailureKind::Failed => {
            if let Err(cause) = restore(operator, task, before).await {
                failure.problem.detail = format!("it could not be started again either: {cause}");
            }
            Err(failure)
        }
        outcome => Ok(Done::gone().summary(outcome?)),
    }
}

/// Proxmox frees a VM's unused disks along with it.
pub(super) fn spare_foreign_disks(record: &Record, vm: &Vm) -> Result<(), Problem> {
    let foreign = record.foreign_unused(vm);
    if foreign.is_empty() {
        return Ok(());
    }
    let names = foreign.iter().map(|volume| &volume.id).join(", ");
    let problem = Problem::error(format!(
        "destroying {} would free {names}, which Underpin did not create",
        vm.place
    ));
    Err(problem.hint("delete that or move it to another VM, then try again"))
}
