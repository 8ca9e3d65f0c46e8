//! What a VM was like before an update or a parking, and putting that back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use underpin_executor::{Done, Failure, Impact, Outcome, Problem, Task};

use super::owned::{Operator, Owned};
use crate::api::Config;
use crate::model::{Delta, Field, Kind, Live, PASSWORD, Volume};
use crate::record::Record;

/// How far a restart has come. A running VM alone cannot tell before from after.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Cycle {
    #[default]
    NotBegun,
    Stopping,
    Starting,
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Forward,
    Back,
}

/// The checkpoint of an update or a parking.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Before {
    current: Config,
    pub(super) next: Config,
    pub(super) running: bool,
    node: String,
    pool: Option<String>,
    ha: Config,

    /// What the step touches. Nothing else is put back.
    pub(super) keys: BTreeSet<String>,
    migrates: bool,
    changes_pool: bool,
    new_pool: Option<String>,
    changes_ha: bool,
    pub(super) readdresses: bool,

    pub(super) forward: Cycle,
    back: Cycle,
    /// The volumes that the step made, noted by the undo before it detaches them.
    allocated: BTreeSet<String>,
}

impl Before {
    /// `password` is the one that we last set, which the VM shows only as a mask.
    pub(super) fn of(live: &Live, running: bool, password: Option<&str>) -> Before {
        let unmasked = |config: &Config| {
            let mut config = config.clone();
            if let Some((mask, password)) = config.get_mut(PASSWORD).zip(password) {
                password.clone_into(mask);
            }
            config
        };
        Before {
            current: unmasked(if running {
                &live.vm.current
            } else {
                &live.vm.next
            }),
            next: unmasked(&live.vm.next),
            running,
            node: live.vm.place.node.clone(),
            pool: live.pool.clone(),
            ha: live.ha.clone(),
            ..Before::default()
        }
    }

    /// Adds to what earlier attempts have touched.
    pub(super) fn cover(&mut self, live: &Live, delta: &Delta) {
        self.keys.extend(delta.keys(live));
        self.migrates |= delta.of(&Field::Node).is_some();
        self.changes_ha |= delta.ha(live) != live.ha;
        self.readdresses |= delta.readdresses();
        if let Some(change) = delta.of(&Field::Pool) {
            self.changes_pool = true;
            self.new_pool = change.to.text().map(str::to_owned);
        }
    }

    fn cycle(&mut self, direction: Direction) -> &mut Cycle {
        match direction {
            Direction::Forward => &mut self.forward,
            Direction::Back => &mut self.back,
        }
    }

    /// Stops and starts the VM once, however many attempts that takes.
    pub(super) async fn restart(
        &mut self,
        vm: &mut Owned<'_>,
        task: &Task,
        direction: Direction,
    ) -> Result<(), Failure> {
        if *self.cycle(direction) != Cycle::Starting {
            *self.cycle(direction) = Cycle::Stopping;
            task.checkpoint(self).await?;
            vm.shut_down().await?;
            *self.cycle(direction) = Cycle::Starting;
            task.checkpoint(self).await?;
        }
        vm.start().await
    }

    /// The touched keys, and those that change as a side effect.
    fn keys_to_restore(&self) -> BTreeSet<String> {
        let mut keys = self.keys.clone();
        let affects_boot =
            |key: &String| key == "boot" || matches!(Kind::of(key), Kind::Drive | Kind::Nic);
        if keys.iter().any(affects_boot) {
            keys.extend(["boot", "bootdisk"].map(str::to_owned));
        }
        if self.forward != Cycle::NotBegun {
            // Our restart also applied what someone else had left pending.
            let all = self.current.keys().chain(self.next.keys());
            keys.extend(
                all.filter(|key| self.current.get(*key) != self.next.get(*key))
                    .cloned(),
            );
        }
        keys
    }

    fn new_volumes(&self, vm: &Owned<'_>) -> BTreeSet<String> {
        let old = Volume::all(&self.current).chain(Volume::all(&self.next));
        let old: BTreeSet<String> = old.map(|volume| volume.id).collect();
        let ours = Volume::all(&vm.next).filter(|it| it.is_disk() && self.keys.contains(&it.slot));
        ours.map(|volume| volume.id)
            .filter(|id| !old.contains(id))
            .collect()
    }
}

pub(super) async fn undo(operator: Operator<'_>, task: &Task) -> Outcome {
    let stored = task.stored()?;
    let Some(mut before) = task.saved::<Before>()? else {
        return Ok(Done::with(stored.clone()));
    };
    let mut vm = operator.own(&Record::of(stored)?).await?;
    let allocated = before.new_volumes(&vm);
    if !allocated.is_subset(&before.allocated) {
        before.allocated.extend(allocated);
        task.checkpoint(&before).await?;
    }

    if before.changes_ha {
        vm.set_ha(&before.ha).await?;
    }
    if before.changes_pool {
        let pool = vm
            .client()
            .resources()
            .await?
            .pool_of(vm.place.id, before.new_pool.as_deref());
        vm.change_pool(pool.as_deref(), before.pool.as_deref())
            .await?;
    }
    if before.migrates {
        vm.migrate(&before.node).await?;
    }
    let keys = before.keys_to_restore();
    put_back(&mut vm, &before.current, &keys).await?;
    restore_power(&mut vm, task, &mut before, &keys).await?;
    if before.next != before.current {
        put_back(&mut vm, &before.next, &keys).await?;
    }

    let leftovers =
        Volume::all(&vm.next).filter(|it| it.is_unused() && before.allocated.contains(&it.id));
    let leftovers = leftovers.map(|volume| volume.slot).collect();
    vm.configure(&Config::new(), &leftovers).await?;
    Ok(Done::with(stored.clone()).summary(vm.place.to_string()))
}

async fn put_back(
    vm: &mut Owned<'_>,
    config: &Config,
    keys: &BTreeSet<String>,
) -> Result<(), Failure> {
    let mut config = config.clone();
    // A cloud-init drive is freed as it is detached, so it has to be made anew.
    let cloud_init = Volume::all(&config).find(Volume::is_cloud_init);
    if let Some(old) = cloud_init {
        let like_it = |drive: &&String| {
            Volume::parse(&old.slot, drive)
                .is_some_and(|it| it.is_cloud_init() && it.storage() == old.storage())
        };
        let surviving = [&vm.next, &vm.current]
            .into_iter()
            .filter_map(|it| it.get(&old.slot))
            .find(like_it);
        let drive = surviving
            .cloned()
            .unwrap_or(format!("{}:cloudinit", old.storage()));
        config.insert(old.slot, drive);
    }
    vm.configure(&config, keys).await?;
    // Proxmox edits the boot order as drives come and go.
    let boot = keys
        .iter()
        .filter(|key| key.starts_with("boot"))
        .cloned()
        .collect();
    vm.configure(&config, &boot).await
}

async fn restore_power(
    vm: &mut Owned<'_>,
    task: &Task,
    before: &mut Before,
    keys: &BTreeSet<String>,
) -> Result<(), Failure> {
    if !before.running {
        // Only HA can have started it on our behalf.
        return if before.changes_ha {
            vm.shut_down().await
        } else {
            Ok(())
        };
    }
    let runs_the_change =
        before.forward == Cycle::Starting || keys.iter().any(|key| vm.is_pending(key));
    if !runs_the_change && before.back == Cycle::NotBegun {
        return vm.start().await;
    }
    if task.approved < Impact::Restart {
        let problem = Problem::error(format!(
            "{} needs a restart to return to its old settings",
            vm.place
        ));
        return Err(problem
            .hint("stop and start it, then resume the run")
            .into());
    }
    before.restart(vm, task, Direction::Back).await
}
