//! The checkpoint of an update or a parking: what the VM was like, and how far the step has come.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use underpin_executor::{Failure, Task};

use super::goal::power_under;
use super::owned::Owned;
use crate::api::{Config, Vm};
use crate::model::{Delta, Field, Live, PASSWORD, RUNNING, Volume};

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

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Before {
    pub(super) current: Config,
    pub(super) next: Config,
    pub(super) running: bool,
    pub(super) node: String,
    pub(super) pool: Option<String>,
    pub(super) ha: Config,

    /// What the step touches. Nothing else is put back.
    pub(super) keys: BTreeSet<String>,
    pub(super) migrates: bool,
    pub(super) changes_pool: bool,
    pub(super) new_pool: Option<String>,
    pub(super) changes_ha: bool,
    pub(super) readdresses: bool,
    /// Whether the step is to leave the VM running, if it changes that.
    pub(super) new_power: Option<bool>,
    pub(super) new_fingerprint: Option<String>,
    /// The volumes that the step detaches and that are freed after the commit.
    #[serde(default)]
    pub(super) doomed: BTreeSet<String>,
    /// The volumes that the step attaches by name, and so does not make.
    #[serde(default)]
    named: BTreeSet<String>,

    pub(super) forward: Cycle,
    pub(super) back: Cycle,
    /// The volumes that the step made, noted by the undo before it detaches them.
    pub(super) allocated: BTreeSet<String>,
    /// The volume in each slot as a migration began. One may give local volumes other ids.
    departed_with: Option<BTreeMap<String, String>>,
    /// For each volume that has another id by now, the id that it had when the step began.
    #[serde(default)]
    pub(super) first_ids: BTreeMap<String, String>,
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
        let vm = &live.vm;
        Before {
            current: unmasked(if running { &vm.current } else { &vm.next }),
            next: unmasked(&vm.next),
            running,
            node: vm.place.node.clone(),
            pool: live.pool.clone(),
            ha: live.ha.clone(),
            ..Before::default()
        }
    }

    /// Only a first attempt can tell: a later one may find the VM in the middle of a restart.
    pub(super) fn decide_power(&mut self, live: &Live, delta: &Delta) {
        let declared = delta.of(&Field::Power).and_then(|change| change.to.text());
        let by_ha = delta
            .of(&Field::Ha("state"))
            .and(power_under(&delta.ha(live)));
        let wanted = declared.map(|to| to == RUNNING).or(by_ha);
        self.new_power = wanted.filter(|running| *running != self.running);
    }

    /// Adds to what earlier attempts have touched.
    pub(super) fn cover(&mut self, live: &Live, delta: &Delta) {
        let keys = delta.keys(live);
        let written = |it: &Volume| keys.contains(&it.slot) && !has(&live.vm.next, it);
        self.named
            .extend(Volume::all(&delta.config).filter(written).map(|it| it.id));
        self.keys.extend(keys);
        self.doomed.extend(delta.deleted.iter().cloned());
        self.migrates |= delta.of(&Field::Node).is_some();
        self.changes_ha |= delta.ha(live) != live.ha;
        self.readdresses |= delta.readdresses();
        if let Some(change) = delta.of(&Field::Pool) {
            self.changes_pool = true;
            self.new_pool = change.to.text().map(str::to_owned);
        }
    }

    /// The disks that the step has made.
    pub(super) fn new_disks(&self, vm: &Vm) -> Vec<Volume> {
        let existed = |disk: &Volume| {
            has(&self.current, disk) || has(&self.next, disk) || self.named.contains(&disk.id)
        };
        Volume::all(&vm.next)
            .filter(|it| it.is_disk() && !it.is_unused() && self.keys.contains(&it.slot))
            .filter(|disk| !existed(disk))
            .collect()
    }

    fn cycle(&mut self, direction: Direction) -> &mut Cycle {
        match direction {
            Direction::Forward => &mut self.forward,
            Direction::Back => &mut self.back,
        }
    }

    /// Shuts the VM down, unless an earlier attempt has gone on to start it again.
    pub(super) async fn stop(
        &mut self,
        vm: &mut Owned<'_>,
        task: &Task,
        direction: Direction,
    ) -> Result<(), Failure> {
        if *self.cycle(direction) == Cycle::Starting {
            return Ok(());
        }
        *self.cycle(direction) = Cycle::Stopping;
        task.checkpoint(self).await?;
        vm.shut_down().await
    }

    /// Ends a restart that [`Before::stop`] began.
    pub(super) async fn start_again(
        &mut self,
        vm: &mut Owned<'_>,
        task: &Task,
        direction: Direction,
    ) -> Result<(), Failure> {
        *self.cycle(direction) = Cycle::Starting;
        task.checkpoint(self).await?;
        vm.start().await
    }

    pub(super) async fn migrate(
        &mut self,
        vm: &mut Owned<'_>,
        task: &Task,
        node: &str,
        storages: &BTreeMap<String, String>,
    ) -> Result<(), Failure> {
        if vm.place.node == node {
            return Ok(());
        }
        self.departed_with = Some(Volume::all(&vm.next).map(|it| (it.slot, it.id)).collect());
        task.checkpoint(self).await?;
        vm.migrate(node, storages).await?;
        self.follow_volumes(vm, task).await
    }

    /// Takes on the ids that a migration has given. Each attempt does this before all else.
    pub(super) async fn follow_volumes(&mut self, vm: &Vm, task: &Task) -> Result<(), Failure> {
        let Some(mut departed) = self.departed_with.take() else {
            return Ok(());
        };
        let new_ids: BTreeMap<String, String> = Volume::all(&vm.next)
            .filter_map(|it| Some((departed.remove(&it.slot)?, it.id)))
            .filter(|(old, new)| old != new)
            .collect();
        for config in [&mut self.current, &mut self.next] {
            for volume in Volume::all(config).collect::<Vec<_>>() {
                if let Some((drive, new)) =
                    config.get_mut(&volume.slot).zip(new_ids.get(&volume.id))
                {
                    *drive = drive.replacen(&volume.id, new, 1);
                }
            }
        }
        for ids in [&mut self.allocated, &mut self.doomed, &mut self.named] {
            *ids = ids
                .iter()
                .map(|id| new_ids.get(id).unwrap_or(id))
                .cloned()
                .collect();
        }
        let mut earlier = std::mem::take(&mut self.first_ids);
        for (old, new) in new_ids {
            self.first_ids
                .insert(new, earlier.remove(&old).unwrap_or(old));
        }
        self.first_ids.extend(earlier);
        task.checkpoint(self).await
    }
}

fn has(config: &Config, volume: &Volume) -> bool {
    Volume::all(config).any(|it| it.is_same_image(volume))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_of_the_first_release_is_read() {
        let stored = r#"{"current":{"cores":"1"},"next":{"cores":"1"},"running":true,"node":"pve1",
            "pool":null,"ha":{},"keys":["cores"],"migrates":false,"changes_pool":false,
            "new_pool":null,"changes_ha":false,"readdresses":false,"forward":"Starting",
            "back":"NotBegun","allocated":["ceph:vm-101-disk-1"]}"#;
        let before: Before = serde_json::from_str(stored).unwrap();
        assert!(before.running && before.forward == Cycle::Starting);
        assert!(before.new_power.is_none() && before.doomed.is_empty());
        assert!(before.allocated.contains("ceph:vm-101-disk-1"));
    }
}
