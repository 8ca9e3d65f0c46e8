//! Putting a VM back as it was before an update or a parking.

use std::collections::{BTreeMap, BTreeSet};

use underpin_executor::{Done, Failure, Impact, Outcome, Problem, Task};

use super::before::{Before, Cycle, Direction};
use super::owned::{Operator, Owned, PROTECTION, cloud_init_drive};
use crate::api::Config;
use crate::model::{Kind, Volume};
use crate::record::Record;

pub(super) async fn undo(operator: Operator<'_>, task: &Task) -> Outcome {
    match task.saved()? {
        Some(before) => restore(operator, task, before).await,
        None => Ok(Done::with(task.stored()?.clone())),
    }
}

pub(super) async fn restore(operator: Operator<'_>, task: &Task, mut before: Before) -> Outcome {
    let stored = task.stored()?;
    let mut vm = operator
        .own(&Record::of(stored)?, before.new_fingerprint.clone())
        .await?;
    before.follow_volumes(&vm, task).await?;
    note_what_must_go(&vm, task, &mut before).await?;

    restore_membership(&mut vm, task, &mut before).await?;
    restore_settings(&mut vm, task, &mut before).await?;
    let protection = before
        .next
        .get(PROTECTION)
        .filter(|_| before.keys.contains(PROTECTION));
    vm.free(&before.allocated, protection.map(String::as_str))
        .await?;
    // Starting and stopping change the state that HA is asked for, so it comes last.
    if before.changes_ha {
        vm.set_ha(&before.ha).await?;
    }

    let mut summary = vm.place.to_string();
    for key in overtaken_keys(&before)
        .iter()
        .filter(|key| !vm.is_pending(key))
    {
        summary += &format!("; the change to `{key}` that was pending is now in effect");
    }
    Ok(Done::with(stored.clone()).summary(summary))
}

/// Once a new disk is detached, nothing else tells it from someone's unused one.
async fn note_what_must_go(
    vm: &Owned<'_>,
    task: &Task,
    before: &mut Before,
) -> Result<(), Failure> {
    let noted = (before.allocated.len(), before.keys.len());
    let disks = before.new_disks(vm);
    before
        .allocated
        .extend(disks.into_iter().map(|disk| disk.id));
    let is_new_drive =
        |key: &String| Kind::of(key).holds_volume() && !before.current.contains_key(key);
    let removes_drives = !before.allocated.is_empty() || before.keys.iter().any(is_new_drive);
    if removes_drives && before.next.get(PROTECTION).is_some_and(|it| it == "1") {
        before.keys.insert(PROTECTION.to_owned());
    }
    if noted != (before.allocated.len(), before.keys.len()) {
        task.checkpoint(before).await?;
    }
    Ok(())
}

async fn restore_membership(
    vm: &mut Owned<'_>,
    task: &Task,
    before: &mut Before,
) -> Result<(), Failure> {
    if before.changes_ha {
        // The group may keep the VM from its node. The state stays for now, lest HA act on it.
        let actual = vm.client().ha_resource(&vm.place).await?;
        if let Some(state) = actual.get("state") {
            let mut interim = before.ha.clone();
            interim
                .entry("state".to_owned())
                .and_modify(|it| it.clone_from(state));
            vm.set_ha(&interim).await?;
        }
    }
    if before.changes_pool {
        let resources = vm.client().resources().await?;
        let pool = resources.pool_of(vm.place.id, before.new_pool.as_deref());
        vm.change_pool(pool.as_deref(), before.pool.as_deref())
            .await?;
    }
    if before.migrates {
        let storage = |id: &String| id.split(':').next().unwrap_or_default().to_owned();
        let storages: BTreeMap<_, _> = (before.first_ids.iter())
            .map(|(now, first)| (storage(now), storage(first)))
            .filter(|(now, first)| now != first)
            .collect();
        let node = before.node.clone();
        before.migrate(vm, task, &node, &storages).await?;
    }
    Ok(())
}

/// The settings in effect, then the power, then what was pending.
async fn restore_settings(
    vm: &mut Owned<'_>,
    task: &Task,
    before: &mut Before,
) -> Result<(), Failure> {
    if !before.running {
        if before.new_power.is_some() || before.changes_ha {
            vm.shut_down().await?;
        }
        return put_back(vm, &before.current, before).await;
    }

    // A stopped VM takes any change, so one that has booted with ours is stopped first.
    let mut restarts = before.forward == Cycle::Starting || before.back != Cycle::NotBegun;
    if !restarts {
        put_back(vm, &before.current, before).await?;
        restarts = touched_keys(before).iter().any(|key| vm.is_pending(key));
    }
    if !restarts {
        vm.start().await?;
    } else if task.approved < Impact::Restart && before.back == Cycle::NotBegun {
        let problem = Problem::error(format!(
            "{} needs a restart to return to its old settings",
            vm.place
        ));
        return Err(problem
            .hint("stop and start it, then resume the run")
            .into());
    } else {
        before.stop(vm, task, Direction::Back).await?;
        put_back(vm, &before.current, before).await?;
        before.start_again(vm, task, Direction::Back).await?;
    }
    if before.next != before.current {
        put_back(vm, &before.next, before).await?;
    }
    Ok(())
}

/// With those that change as a side effect.
fn touched_keys(before: &Before) -> BTreeSet<String> {
    let mut keys = before.keys.clone();
    if keys
        .iter()
        .any(|key| key == "boot" || Kind::of(key).is_bootable())
    {
        keys.extend(["boot", "bootdisk"].map(str::to_owned));
    }
    keys
}

/// What someone had left pending, if we have stopped the VM and so applied it.
fn overtaken_keys(before: &Before) -> BTreeSet<String> {
    let was_stopped = before.forward != Cycle::NotBegun || before.back != Cycle::NotBegun;
    let was_pending = |key: &&String| before.current.get(*key) != before.next.get(*key);
    let all = before.current.keys().chain(before.next.keys());
    all.filter(|key| was_stopped && was_pending(key))
        .cloned()
        .collect()
}

/// Someone's change that we may not write stays applied, which beats leaving the VM stopped.
async fn put_back(vm: &mut Owned<'_>, config: &Config, before: &Before) -> Result<(), Failure> {
    let touched = touched_keys(before);
    let all = &touched | &overtaken_keys(before);
    let is_forbidden = |failure: &Failure| {
        let text = failure.to_string();
        text.contains("only root can") || text.contains("Permission check failed")
    };
    match write(vm, config, &all).await {
        Err(failure) if all != touched && is_forbidden(&failure) => {
            write(vm, config, &touched).await
        }
        outcome => outcome,
    }
}

/// What the running guest refuses stays pending, where the caller sees it.
async fn write(
    vm: &mut Owned<'_>,
    config: &Config,
    keys: &BTreeSet<String>,
) -> Result<(), Failure> {
    // Proxmox edits the boot order as drives come and go, so that takes a second pass.
    let mut second: BTreeSet<_> = keys
        .iter()
        .filter(|key| key.starts_with("boot"))
        .cloned()
        .collect();
    second.extend(
        cloud_init_drive(config)
            .map(|it| it.slot)
            .filter(|slot| keys.contains(slot)),
    );
    for keys in [keys, &second] {
        vm.stage(&with_cloud_init_drive(vm, config), keys).await?;
    }
    Ok(())
}

/// A cloud-init drive is freed as it is detached. Then it has to be made before it can be named.
fn with_cloud_init_drive(vm: &Owned<'_>, config: &Config) -> Config {
    let mut config = config.clone();
    let Some(old) = cloud_init_drive(&config) else {
        return config;
    };
    let like_it = |it: &Volume| it.slot == old.slot && it.storage() == old.storage();
    let surviving = [&vm.next, &vm.current].into_iter().find_map(|config| {
        let drive = cloud_init_drive(config).filter(like_it)?;
        Some((drive.id, config.get(&old.slot)?.clone()))
    });
    let drive = match surviving {
        Some((id, _)) if id == old.id => return config,
        Some((_, drive)) => drive,
        None if old.format() == "raw" && !old.id.ends_with(".raw") => {
            format!("{}:cloudinit", old.storage())
        }
        None => format!("{}:cloudinit,format={}", old.storage(), old.format()),
    };
    config.insert(old.slot, drive);
    config
}
