//! The HA manager: decides where each resource belongs, and brings about its requested state.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::api::{migrate_as_root, start_as_root, stop_as_root};
use super::cluster::Cluster;
use super::error::Result;
use super::format;
use super::guest::Vmid;

/// Version 9 shows a group as a rule of node affinity.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    /// Such as `pve1:2,pve2`. A higher priority wins, and the default is 0.
    pub(super) nodes: String,
    #[serde(default)]
    pub(super) restricted: bool,
    #[serde(default)]
    pub(super) nofailback: bool,
}

impl Group {
    pub(super) fn priorities(&self) -> BTreeMap<&str, u32> {
        let entries =
            format::split_list(&self.nodes).map(|it| it.split_once(':').unwrap_or((it, "")));
        entries
            .map(|(node, priority)| (node, priority.parse().unwrap_or(0)))
            .collect()
    }
}

impl Cluster {
    pub(super) fn ha_state(&self, vmid: Vmid) -> Option<&str> {
        let resource = self.ha_resources.get(&vmid)?;
        Some(resource.get("state").map_or("started", String::as_str))
    }

    pub(super) fn is_ha_managed(&self, vmid: Vmid) -> bool {
        self.ha_state(vmid).is_some_and(|state| state != "ignored")
    }

    /// Takes the next step towards the guest's requested state, in a task of the cluster's own.
    pub(super) fn enforce_ha(&mut self, vmid: Vmid) -> Result<()> {
        let Some(guest) = self.guests.get(&vmid).filter(|it| self.is_online(&it.node)) else {
            return Ok(());
        };
        let node = guest.node.clone();
        match (self.ha_state(vmid), guest.is_running()) {
            (Some("started" | "enabled"), is_running) => match self.home_of(vmid, &node) {
                Some(home) if home != node => migrate_as_root(self, &node, vmid, &home),
                _ if is_running => Ok(()),
                _ => start_as_root(self, &node, vmid),
            },
            (Some("stopped" | "disabled"), true) => stop_as_root(self, &node, vmid),
            _ => Ok(()),
        }
    }

    /// Fences the nodes that are offline, which ends their guests, and recovers their resources.
    pub(super) fn recover_ha(&mut self) -> Result<()> {
        let stranded = self.guests.values().filter(|it| !self.is_online(&it.node));
        let stranded: Vec<_> = stranded.map(|it| (it.vmid, it.node.clone())).collect();
        for (vmid, node) in stranded {
            let is_recovered = self.is_ha_managed(vmid) && self.ha_state(vmid) != Some("disabled");
            let home = self.home_of(vmid, &node).filter(|_| is_recovered);
            let guest = self.guest_mut(&node, vmid)?;
            guest.process = None;
            guest.node = home.unwrap_or(node);
            self.enforce_ha(vmid)?;
        }
        Ok(())
    }

    /// The current node if it will do, or else the best one with the fewest resources.
    fn home_of(&self, vmid: Vmid, current: &str) -> Option<String> {
        let resource = self.ha_resources.get(&vmid)?;
        let group = resource.get("group").and_then(|it| self.ha_groups.get(it));
        let priorities = group.map(Group::priorities).unwrap_or_default();
        let priority = |node: &str| priorities.get(node).copied();
        let is_allowed = |node: &str| {
            self.is_online(node)
                && (priority(node).is_some() || !group.is_some_and(|it| it.restricted))
        };
        let allowed = || self.nodes.keys().filter(|node| is_allowed(node));
        let best = allowed().map(|node| priority(node)).max()?;
        let fails_back = !group.is_some_and(|it| it.nofailback)
            && resource.get("failback").is_none_or(|it| it == "1");
        if is_allowed(current) && (!fails_back || priority(current) == best) {
            return Some(current.to_owned());
        }
        let load = |node: &&String| {
            let here = self.guests.values().filter(|guest| guest.node == **node);
            here.filter(|guest| self.is_ha_managed(guest.vmid)).count()
        };
        allowed()
            .filter(|node| priority(node) == best)
            .min_by_key(load)
            .cloned()
    }
}
