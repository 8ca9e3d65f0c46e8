//! Changing a VM in place, and parking one.

use std::collections::BTreeSet;

use itertools::Itertools;
use underpin_executor::{Done, Failure, Impact, Outcome, Poll, Problem, Task};

use super::owned::{Operator, Owned};
use super::restore::{Before, Cycle, Direction};
use crate::api::Config;
use crate::model::{Baseline, Delta, Effect, Field, Kind, Live, PASSWORD, Size, Spec};
use crate::plan::FinishPlan;
use crate::record::Record;

async fn observe(vm: &Owned<'_>, record: &Record, reads_ha: bool) -> Result<Live, Failure> {
    let client = vm.client();
    Ok(Live {
        pool: client
            .resources()
            .await?
            .pool_of(vm.place.id, record.pool.as_deref()),
        ha: if reads_ha {
            client.ha_resource(&vm.place).await?
        } else {
            Config::new()
        },
        vm: (**vm).clone(),
    })
}

fn unapproved_restart(vm: &Owned<'_>) -> Failure {
    Problem::error(format!(
        "the change needs a restart of {}, which the plan did not announce",
        vm.place
    ))
    .hint("plan again")
    .into()
}

pub(super) async fn update(operator: Operator<'_>, task: &Task) -> Outcome {
    let (dialect, stored) = (operator.cluster.dialect, task.stored()?);
    let mut record = Record::of(stored)?;
    let id = Some(record.place.id);
    let committed = dialect.spec(&stored.declared).for_id(id);
    let spec = dialect.spec(&task.config).for_id(id);
    let baseline = Baseline::Committed {
        spec: &committed,
        ignored: &task.ignored,
    };

    let mut vm = operator.own(&record).await?;
    let mut live = observe(
        &vm,
        &record,
        spec.speaks_of_ha() || committed.speaks_of_ha(),
    )
    .await?;
    let delta = Delta::between(&live, &spec, baseline);
    let mut before = match task.saved()? {
        Some(before) => before,
        None => Before::of(&live, vm.is_running().await?, committed.key(PASSWORD)),
    };
    let restarts = before.running && spec.may_restart;
    if restarts && delta.has(Effect::AtBoot) && task.approved < Impact::Restart {
        return Err(unapproved_restart(&vm));
    }
    before.cover(&live, &delta);
    task.checkpoint(&before).await?;

    configure(&mut vm, &live, &spec, baseline).await?;
    // Cloud-init settings are never pending, yet the guest reads them only as it boots.
    let awaits_boot = |key: &String| vm.is_pending(key) || Kind::of(key) == Kind::CloudInit;
    if restarts && (before.forward != Cycle::NotBegun || before.keys.iter().any(awaits_boot)) {
        if task.approved < Impact::Restart {
            return Err(unapproved_restart(&vm));
        }
        before.restart(&mut vm, task, Direction::Forward).await?;
    }
    if let Some(node) = delta.of(&Field::Node).and_then(|change| change.to.text()) {
        vm.migrate(node).await?;
    }
    if let Some(change) = delta.of(&Field::Pool) {
        vm.change_pool(live.pool.as_deref(), change.to.text())
            .await?;
        live.pool = change.to.text().map(str::to_owned);
    }
    if delta.ha(&live) != live.ha {
        live.ha = delta.ha(&live);
        vm.set_ha(&live.ha).await?;
    }

    live.vm = vm.clone();
    if before.readdresses && spec.agent_patience.is_some() {
        record.address = await_address(&vm, &live, &spec).await?;
    }
    let mut owed = delta.changes;
    owed.retain(|change| change.effect == Effect::Final);
    let object = record.object(dialect, &task.config, &live, &owed);
    Ok(Done::with(object).summary(vm.place.to_string()))
}

/// Writes every change to the configuration that can be undone.
pub(super) async fn configure(
    vm: &mut Owned<'_>,
    live: &Live,
    spec: &Spec,
    baseline: Baseline<'_>,
) -> Result<(), Failure> {
    let mut live = live.clone();
    let delta = Delta::between(&live, spec, baseline);
    vm.configure(&delta.config, &delta.keys(&live)).await?;

    // Proxmox edits the boot order as drives come and go.
    live.vm = vm.clone();
    let delta = Delta::between(&live, spec, baseline);
    vm.configure(
        &delta.config,
        &["boot", "bootdisk"].map(str::to_owned).into(),
    )
    .await
}

/// Moves and grows disks, neither of which can be undone.
pub(super) async fn reshape_disks(
    vm: &mut Owned<'_>,
    spec: &Spec,
    delta: &Delta,
) -> Result<(), Failure> {
    let changes = delta
        .changes
        .iter()
        .filter(|change| change.effect == Effect::Final);
    if let Some(change) = changes.clone().find(|change| change.shrinks()) {
        let problem = Problem::error(format!(
            "`{}` is smaller than the disk, which cannot shrink",
            change.argument
        ));
        return Err(problem.at_path(change.argument.clone()).into());
    }
    for slot in changes
        .filter_map(|change| change.field.key())
        .unique()
        .collect_vec()
    {
        let wanted = |field: fn(String) -> Field| delta.of(&field(slot.to_owned()))?.to.text();
        if wanted(Field::Storage).or(wanted(Field::Format)).is_some() {
            let actual = Live {
                vm: vm.clone(),
                pool: None,
                ha: Config::new(),
            };
            let actual = Field::Storage(slot.to_owned())
                .read(&actual)
                .unwrap_or_default();
            let format = spec.text(&Field::Format(slot.to_owned()));
            vm.move_disk(slot, wanted(Field::Storage).unwrap_or(&actual), format)
                .await?;
        }
        if let Some(size) = wanted(Field::Size).and_then(Size::parse) {
            vm.grow(slot, &size.to_string()).await?;
        }
    }
    Ok(())
}

pub(super) async fn finish(operator: Operator<'_>, task: &Task) -> Outcome {
    let dialect = operator.cluster.dialect;
    let record = Record::of(task.stored()?)?;
    let spec = dialect.spec(&task.config).for_id(Some(record.place.id));
    let mut vm = operator.own(&record).await?;
    let mut live = Live {
        vm: vm.clone(),
        ..record.last_seen()
    };
    let delta = Delta::between(
        &live,
        &spec,
        Baseline::Committed {
            spec: &spec,
            ignored: &task.ignored,
        },
    );
    reshape_disks(&mut vm, &spec, &delta).await?;
    if task
        .detail::<FinishPlan>()?
        .is_some_and(|plan| plan.sets_password)
    {
        vm.set(PASSWORD, spec.key(PASSWORD)).await?;
    }
    live.vm = vm.clone();
    Ok(Done::with(record.object(dialect, &task.config, &live, &[])).summary(vm.place.to_string()))
}

/// Gives up the VM's name and addresses. Shutting down also tells HA to leave it stopped.
pub(super) async fn park(operator: Operator<'_>, task: &Task) -> Outcome {
    let stored = task.stored()?;
    let record = Record::of(stored)?;
    let mut vm = operator.own(&record).await?;
    let keys = BTreeSet::from(["name", "onboot"].map(str::to_owned));
    let before = match task.saved()? {
        Some(before) => before,
        None => {
            let live = Live {
                vm: vm.clone(),
                ..record.last_seen()
            };
            let mut before = Before::of(&live, vm.is_running().await?, None);
            before.keys.clone_from(&keys);
            task.checkpoint(&before).await?;
            before
        }
    };
    let name = before.next.get("name").map_or("vm", |name| name);
    vm.configure(
        &Config::from([("name".to_owned(), format!("{name}-parked"))]),
        &keys,
    )
    .await?;
    vm.shut_down().await?;
    Ok(Done::with(stored.clone()).summary(vm.place.to_string()))
}

/// The address to reach the guest at, if the files want one: the agent's, or else the static one.
pub(super) async fn await_address(
    vm: &Owned<'_>,
    live: &Live,
    spec: &Spec,
) -> Result<Option<String>, Failure> {
    let Some(patience) = spec.agent_patience else {
        return Ok(None);
    };
    let Some(mac) = Field::Part("net0".to_owned(), "macaddr").read(live) else {
        return Ok(None);
    };
    let poll = Poll::up_to(patience);
    loop {
        match vm.client().agent_ipv4(&vm.place, &mac).await {
            Ok(Some(address)) => return Ok(Some(address.to_string())),
            Ok(None) => {}
            Err(error) if error.says("guest agent is not running") || error.says("timeout") => {}
            Err(error) if error.leaves_doubt() || error.is_transient() => {
                return Err(Failure::transient(error.into()));
            }
            // The VM is stopped, or we may not ask. Waiting would change neither.
            Err(_) => break,
        }
        if !poll.pause().await {
            break;
        }
    }
    Ok(live.static_ipv4())
}
