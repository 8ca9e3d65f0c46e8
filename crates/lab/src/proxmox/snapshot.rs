//! What exists in the cluster, in a form that tests can compare.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cluster::Cluster;
use super::guest::{Change, Guest, GuestStatus};
use super::options;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProxmoxSnapshot {
    pub guests: BTreeMap<u32, GuestSnapshot>,
    pub volumes: BTreeSet<VolumeSnapshot>,
    pub pools: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pool_comments: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GuestSnapshot {
    pub node: String,
    pub status: GuestStatus,
    /// The values in effect, typed as the API returns them.
    pub config: BTreeMap<String, Value>,
    /// Changes that wait for a restart. `null` is a deletion.
    pub pending: BTreeMap<String, Value>,
    pub pool: Option<String>,
    pub ha_state: Option<String>,
    /// The other settings of its HA resource.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ha_settings: BTreeMap<String, String>,
    /// How often it was started in this lab.
    pub boots: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VolumeSnapshot {
    pub id: String,
    /// `None` on shared storage.
    pub node: Option<String>,
    pub bytes: u64,
}

impl ProxmoxSnapshot {
    pub(super) fn of(cluster: &Cluster) -> Self {
        let volumes = cluster.storages.volumes.iter().cloned();
        Self {
            guests: cluster
                .guests
                .iter()
                .map(|(vmid, guest)| (*vmid, GuestSnapshot::of(cluster, guest)))
                .collect(),
            volumes: volumes
                .map(|volume| VolumeSnapshot {
                    id: volume.id,
                    node: volume.node,
                    bytes: volume.bytes,
                })
                .collect(),
            pools: cluster.pools.keys().cloned().collect(),
            pool_comments: (cluster.pools.iter())
                .filter_map(|(pool, comment)| {
                    Some((pool.clone(), comment.clone().filter(|it| !it.is_empty())?))
                })
                .collect(),
        }
    }
}

impl GuestSnapshot {
    fn of(cluster: &Cluster, guest: &Guest) -> Self {
        let pending = guest.pending.iter().map(|(key, change)| match change {
            Change::Set(value) => (key.clone(), options::to_json(key, value)),
            Change::Delete { .. } => (key.clone(), Value::Null),
        });
        Self {
            node: guest.node.clone(),
            status: guest.status(),
            config: guest
                .config
                .iter()
                .map(|(key, value)| (key.clone(), options::to_json(key, value)))
                .collect(),
            pending: pending.collect(),
            pool: guest.pool.clone(),
            ha_state: cluster.ha_state(guest.vmid).map(str::to_owned),
            ha_settings: (cluster
                .ha_resources
                .get(&guest.vmid)
                .cloned()
                .into_iter()
                .flatten())
            .filter(|(name, _)| name != "state")
            .collect(),
            boots: guest.boots,
        }
    }
}
