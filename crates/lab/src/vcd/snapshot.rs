//! What exists in the simulated Cloud Director, for tests to compare.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::estate::{Disk, Estate, Vapp};
use super::network::VappNetwork;
use super::vm::{VcdMetadataValue, VcdVmSettings, Vm};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VcdSnapshot {
    /// By name, with the hidden vApps of standalone VMs.
    pub vapps: BTreeMap<String, VcdVappSnapshot>,
    /// Independent disks, oldest first. Their names may repeat.
    pub disks: Vec<VcdDiskSnapshot>,
    /// The addresses in use, by org network.
    pub addresses: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VcdVappSnapshot {
    pub id: String,
    pub description: String,
    pub standalone: bool,
    pub status: i32,
    pub deployed: bool,
    /// Runtime and storage, in seconds.
    pub lease: (u32, u32),
    pub networks: BTreeMap<String, VcdNetworkSnapshot>,
    pub metadata: BTreeMap<String, VcdMetadataValue>,
    pub guest_properties: BTreeMap<String, String>,
    pub vms: BTreeMap<String, VcdVmSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VcdNetworkSnapshot {
    pub id: String,
    pub description: String,
    pub parent: Option<String>,
    pub fence_mode: String,
    pub retain_addresses: bool,
    /// With its prefix length. `None` if the network has its parent's addresses.
    pub gateway: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VcdVmSnapshot {
    pub id: String,
    pub powered_on: bool,
    pub deployed: bool,
    pub boots: u32,
    pub settings: VcdVmSettings,
    /// The settings at the moment of the first power-on.
    pub first_boot: Option<VcdVmSettings>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VcdDiskSnapshot {
    pub id: String,
    pub name: String,
    pub description: String,
    pub size_mb: u64,
    pub bus_type: String,
    pub bus_sub_type: String,
    pub sharing_type: String,
    pub storage_profile: String,
    pub metadata: BTreeMap<String, VcdMetadataValue>,
}

impl VcdSnapshot {
    pub(super) fn of(estate: &Estate) -> Self {
        let addresses = estate.world.networks.iter().map(|network| {
            let used = estate.used_addresses(network.entity().id);
            (
                network.name.clone(),
                used.iter().map(ToString::to_string).collect(),
            )
        });
        Self {
            vapps: estate
                .vapps
                .iter()
                .map(|each| (each.name.clone(), vapp(estate, each)))
                .collect(),
            disks: estate.disks.iter().map(disk).collect(),
            addresses: addresses.collect(),
        }
    }

    /// Every VM with its name, standalone ones included.
    pub fn vms(&self) -> impl Iterator<Item = (&str, &VcdVmSnapshot)> {
        let vms = self.vapps.values().flat_map(|vapp| &vapp.vms);
        vms.map(|(name, vm)| (name.as_str(), vm))
    }

    /// The first VM of this name in any vApp.
    pub fn vm(&self, name: &str) -> Option<&VcdVmSnapshot> {
        self.vapps.values().find_map(|vapp| vapp.vms.get(name))
    }
}

fn vapp(estate: &Estate, vapp: &Vapp) -> VcdVappSnapshot {
    VcdVappSnapshot {
        id: vapp.entity().urn(),
        description: vapp.description.clone(),
        standalone: vapp.standalone,
        status: vapp.status() as i32,
        deployed: estate.is_deployed(vapp),
        lease: vapp.lease,
        networks: vapp
            .networks
            .iter()
            .map(|each| (each.name.clone(), network(each)))
            .collect(),
        metadata: vapp.metadata.clone(),
        guest_properties: vapp.guest_properties.clone(),
        vms: vapp
            .vms
            .iter()
            .map(|each| (each.name.clone(), vm(each)))
            .collect(),
    }
}

fn network(network: &VappNetwork) -> VcdNetworkSnapshot {
    VcdNetworkSnapshot {
        id: network.entity().urn(),
        description: network.description.clone(),
        parent: network.parent.clone(),
        fence_mode: network.fence_mode.clone(),
        retain_addresses: network.retain_addresses,
        gateway: network
            .scope
            .as_ref()
            .map(|scope| scope.gateway.to_string()),
    }
}

fn vm(vm: &Vm) -> VcdVmSnapshot {
    VcdVmSnapshot {
        id: vm.entity().urn(),
        powered_on: vm.powered_on,
        deployed: vm.deployed,
        boots: vm.boots,
        settings: vm.settings.clone(),
        first_boot: vm.first_boot.clone(),
    }
}

fn disk(disk: &Disk) -> VcdDiskSnapshot {
    VcdDiskSnapshot {
        id: disk.entity().urn(),
        name: disk.name.clone(),
        description: disk.description.clone(),
        size_mb: disk.size_mb,
        bus_type: disk.bus_type.clone(),
        bus_sub_type: disk.bus_sub_type.clone(),
        sharing_type: disk.sharing_type.clone(),
        storage_profile: disk.storage_profile.clone(),
        metadata: disk.metadata.clone(),
    }
}
