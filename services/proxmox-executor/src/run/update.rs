//! Changing a VM in place: what can be undone, and after the commit what cannot.

use itertools::Itertools;
use underpin_executor::{Done, Failure, Impact, Outcome, Problem, Task};

use super::agent::await_addresses;
use super::before::{Before, Cycle, Direction};
use super::goal::{Goal, declared_fingerprint, power_under};
use super::owned::{Operator, Owned, PROTECTION};
use crate::api::Config;
use crate::model::{Baseline, Delta, Effect, Field, Kind, Live, PASSWORD};
use crate::plan::{FinishPlan, UpdatePlan};
use crate::record::Record;

async fn observe(vm: &Owned<'_>, record: &Record, reads_ha: bool) -> Result<Live, Failure> {
    let client = vm.client();
    let resources = client.resources().await?;
    Ok(Live {
        pool: resources.pool_of(vm.place.id, record.pool.as_deref()),
        ha: if reads_ha {
            client.ha_resource(&vm.place).await?
        } else {
            Config::new()
        },
        running: Some(vm.is_running().await?),
        ..Live::of((**vm).clone())
    })
}

fn require_approval(vm: &Owned<'_>, task: &Task) -> Result<(), Problem> {
    if task.approved >= Impact::Restart {
        return Ok(());
    }
    let problem = Problem::error(format!(
        "the change needs a restart of {}, which the plan did not announce",
        vm.place
    ));
    Err(problem.hint("plan again"))
}

pub(super) async fn update(operator: Operator<'_>, task: &Task) -> Outcome {
    let (dialect, stored) = (operator.cluster.dialect, task.stored()?);
    let plan: UpdatePlan = task.detail()?.unwrap_or_default();
    let mut record = Record::of(stored)?;
    let (committed, spec) = record.advance(dialect, stored, &task.config);
    let spec = spec.placed_on(plan.node.as_deref());
    let goal = Goal {
        spec: &spec,
        baseline: Baseline::Committed {
            spec: &committed,
            ignored: &task.ignored,
        },
    };

    let mut vm = operator.own(&record, declared_fingerprint(&spec)).await?;
    let reads_ha = spec.speaks_of_ha() || committed.speaks_of_ha();
    let mut live = observe(&vm, &record, reads_ha).await?;
    let delta = Delta::between(&live, &spec, goal.baseline);
    let mut before = task.saved()?.unwrap_or_else(|| {
        let mut before = Before::of(&live, live.running == Some(true), committed.key(PASSWORD));
        before.decide_power(&live, &delta);
        before.new_fingerprint = declared_fingerprint(&spec);
        before
    });
    before.follow_volumes(&vm, task).await?;
    let may_restart = before.running && before.new_power.is_none() && spec.may_restart;
    if may_restart && delta.has(Effect::AtBoot) {
        require_approval(&vm, task)?;
    }
    before.cover(&live, &delta);
    task.checkpoint(&before).await?;

    if before.new_power == Some(false) {
        before.stop(&mut vm, task, Direction::Forward).await?;
    }
    reconfigure(&mut vm, task, &goal, &mut before, may_restart).await?;
    if let Some(node) = delta.of(&Field::Node).and_then(|change| change.to.text()) {
        let storages = goal.storages_on(&vm, node).await?;
        before.migrate(&mut vm, task, node, &storages).await?;
    }
    if let Some(change) = delta.of(&Field::Pool) {
        vm.change_pool(live.pool.as_deref(), change.to.text())
            .await?;
        live.pool = change.to.text().map(str::to_owned);
    }
    if delta.ha(&live) != live.ha || before.changes_ha {
        live.ha = delta.ha(&live);
        vm.set_ha(&live.ha).await?;
    }
    if before.new_power == Some(true) {
        match power_under(&live.ha) {
            Some(true) => vm.await_power(true).await?,
            _ => vm.start().await?,
        }
    }

    live.vm = vm.clone();
    live.running = Some(before.new_power.unwrap_or(before.running));
    if before.readdresses && spec.agent_patience.is_some() {
        record.addresses = await_addresses(vm.client(), &live, &spec, plan.skips_agent).await?;
    }
    record.rename_volumes(&before.first_ids);
    record.doomed = before.doomed;
    let mut owed = goal.delta(&vm).changes;
    owed.retain(|change| change.effect == Effect::Final);
    let object = record.object(dialect, &task.config, &live, &owed);
    Ok(Done::with(object).summary(vm.place.to_string()))
}

/// Writes the configuration, and restarts the VM if it has to and `may_restart`.
///
/// The VM is stopped only once Proxmox has accepted the change, so a bad value costs no downtime.
async fn reconfigure(
    vm: &mut Owned<'_>,
    task: &Task,
    goal: &Goal<'_>,
    before: &mut Before,
    may_restart: bool,
) -> Result<(), Failure> {
    let delta = goal.delta(vm);
    let refusal = vm
        .stage(&delta.config, &delta.keys(&Live::of(vm.clone())))
        .await?;
    let refusal = goal.follow_up(vm).await?.or(refusal);
    if let Some(refusal) = refusal.filter(|_| !delta.has(Effect::AtBoot)) {
        return Err(refusal.into());
    }

    // Cloud-init settings are never pending, yet the guest reads them only as it boots.
    let awaits_boot = |key: &String| vm.is_pending(key) || Kind::of(key) == Kind::CloudInit;
    let restarts =
        may_restart && (before.forward != Cycle::NotBegun || before.keys.iter().any(awaits_boot));
    if restarts {
        require_approval(vm, task)?;
        before.stop(vm, task, Direction::Forward).await?;
        goal.follow_up(vm).await?;
    }
    if let Some(change) = goal.delta(vm).of(&Field::CloudInitStorage) {
        let problem = Problem::error(format!(
            "the cloud-init drive of {} cannot change its slot while the VM runs",
            vm.place
        ));
        let problem = problem.hint("allow a restart, or stop the VM first");
        return Err(problem.at_path(change.argument.clone()).into());
    }
    // A copy of an image starts out at the image's size. Its undo is to free it, grown or not.
    let mut new_slots = before
        .new_disks(vm)
        .into_iter()
        .map(|it| it.slot)
        .collect_vec();
    new_slots.retain(|slot| !vm.is_pending(slot));
    goal.reshape_disks(vm, |slot| new_slots.iter().any(|it| it == slot))
        .await?;
    if restarts {
        before.start_again(vm, task, Direction::Forward).await?;
    }
    Ok(())
}

pub(super) async fn finish(operator: Operator<'_>, task: &Task) -> Outcome {
    let dialect = operator.cluster.dialect;
    let plan: FinishPlan = task.detail()?.unwrap_or_default();
    let mut record = Record::of(task.stored()?)?;
    let spec = record.spec(dialect, &task.config);
    let goal = Goal {
        spec: &spec,
        baseline: Baseline::Committed {
            spec: &spec,
            ignored: &task.ignored,
        },
    };
    let mut vm = operator.own(&record, None).await?;
    goal.reshape_disks(&mut vm, |_| true).await?;
    if plan.sets_password {
        vm.set(PASSWORD, spec.key(PASSWORD)).await?;
    }
    let mut summary = vm.place.to_string();
    let doomed = std::mem::take(&mut record.doomed);
    if !doomed.is_empty() {
        let protection = spec.key(PROTECTION).filter(|it| *it == "1");
        let kept = vm.free(&doomed, protection).await?;
        if !kept.is_empty() {
            summary += &format!("; kept {}, which it still uses", kept.join(", "));
        }
    }
    goal.convert(&mut vm).await?;
    let live = Live {
        vm: vm.clone(),
        ..record.last_seen()
    };
    Ok(Done::with(record.object(dialect, &task.config, &live, &[])).summary(summary))
}
