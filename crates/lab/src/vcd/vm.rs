//! A virtual machine.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::entity::{Entity, Kind};
use super::estate::{Stage, Status};
use super::world::DEFAULT_POLICY;

pub(super) const IDE: u32 = 1;
const PARAVIRTUAL: u32 = 5;
const SATA: u32 = 6;
const NVME: u32 = 7;

/// Each `AdapterType` with its OVF bus type and sub type.
pub(super) const BUSES: [(u32, &str, &str); 7] = [
    (IDE, "5", "ide"),
    (2, "6", "buslogic"),
    (3, "6", "lsilogic"),
    (4, "6", "lsilogicsas"),
    (PARAVIRTUAL, "6", "VirtualSCSI"),
    (SATA, "20", "vmware.sata.ahci"),
    (NVME, "20", "vmware.nvme.controller"),
];

pub(super) const SYSTEM_PREFIX: &str = "SYSTEM/";

/// By key. Keys of the system domain start with `SYSTEM/`.
pub(super) type Metadata = BTreeMap<String, VcdMetadataValue>;

/// The texts of an element's children, by name.
pub(super) type Fields = BTreeMap<String, String>;

#[derive(Clone)]
pub(super) struct Vm {
    pub(super) id: Uuid,
    pub(super) name: String,
    pub(super) local_id: String,
    pub(super) stage: Stage,
    pub(super) powered_on: bool,
    pub(super) deployed: bool,
    pub(super) is_linked_clone: bool,
    pub(super) boots: u32,
    pub(super) settings: VcdVmSettings,
    pub(super) first_boot: Option<VcdVmSettings>,
    /// Guest properties whose value is in the `ovf:value` attribute, not in a child.
    pub(super) default_properties: BTreeSet<String>,
}

/// Everything about a Cloud Director VM that a client configures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VcdVmSettings {
    pub description: String,
    pub cpus: u32,
    pub cores: u32,
    pub memory_mb: u64,
    pub cpu_hot_add: bool,
    pub memory_hot_add: bool,
    pub os_type: String,
    pub firmware: String,
    pub hardware_version: String,
    pub storage_profile: String,
    pub sizing_policy: Option<String>,
    pub placement_policy: Option<String>,
    pub nested_hypervisor: bool,
    pub nics: Vec<VcdNic>,
    pub primary_nic: u32,
    pub disks: Vec<VcdVmDisk>,
    /// Keys of the system domain start with `SYSTEM/`.
    pub metadata: BTreeMap<String, VcdMetadataValue>,
    pub guest_properties: BTreeMap<String, String>,
    /// By element name, such as `ComputerName`. So are the three below.
    pub customization: BTreeMap<String, String>,
    pub boot_options: BTreeMap<String, String>,
    pub cpu_allocation: BTreeMap<String, String>,
    pub memory_allocation: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VcdNic {
    pub index: u32,
    pub network: String,
    pub mode: String,
    pub ip: Option<String>,
    pub mac: String,
    pub connected: bool,
    pub adapter: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VcdVmDisk {
    pub id: u32,
    /// The API's `AdapterType`: 5 is paravirtual.
    pub adapter: u32,
    pub bus: u32,
    pub unit: u32,
    pub size_mb: u64,
    /// `None` follows the VM's.
    pub storage_profile: Option<String>,
    pub iops: u64,
    /// The URN of the independent disk, if this is one.
    pub independent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VcdMetadataValue {
    pub value: String,
    /// Such as `MetadataStringValue`.
    pub kind: String,
    pub visibility: String,
}

impl Vm {
    pub(super) fn new(name: &str, settings: VcdVmSettings) -> Self {
        Self {
            id: Uuid::new_v4(),
            name: name.to_owned(),
            local_id: Uuid::new_v4().to_string(),
            stage: Stage::Creating,
            powered_on: false,
            deployed: false,
            is_linked_clone: false,
            boots: 0,
            settings,
            first_boot: None,
            default_properties: BTreeSet::new(),
        }
    }

    pub(super) fn entity(&self) -> Entity {
        Kind::Vm.entity(self.id, &self.name)
    }

    pub(super) fn status(&self) -> Status {
        match self.stage {
            Stage::Creating => Status::Unresolved,
            Stage::Failed => Status::FailedCreation,
            Stage::Ready if self.powered_on => Status::PoweredOn,
            Stage::Ready => Status::PoweredOff,
        }
    }
}

impl VcdVmSettings {
    pub(super) fn blank(name: &str, storage_profile: &str) -> Self {
        let fields = |pairs: &[(&str, &str)]| -> Fields {
            pairs
                .iter()
                .map(|&(name, text)| (name.to_owned(), text.to_owned()))
                .collect()
        };
        let allocation = fields(&[
            ("Reservation", "0"),
            ("Limit", "-1"),
            ("SharesLevel", "NORMAL"),
        ]);
        Self {
            cpus: 1,
            cores: 1,
            memory_mb: 1024,
            os_type: "ubuntu64Guest".to_owned(),
            firmware: "bios".to_owned(),
            hardware_version: "vmx-19".to_owned(),
            storage_profile: storage_profile.to_owned(),
            sizing_policy: Some(DEFAULT_POLICY.to_owned()),
            customization: fields(&[
                ("Enabled", "false"),
                ("ComputerName", &name.replace('.', "-")),
            ]),
            boot_options: fields(&[("BootDelay", "0"), ("EnterBIOSSetup", "false")]),
            cpu_allocation: allocation.clone(),
            memory_allocation: allocation,
            ..Self::default()
        }
    }

    pub(super) fn with_boot_disk(mut self, size_mb: u64) -> Self {
        self.disks.push(VcdVmDisk::at(PARAVIRTUAL, 0, 0, size_mb));
        self
    }
}

impl VcdNic {
    pub(super) fn new(index: u32, network: &str, mode: &str) -> Self {
        Self {
            index,
            network: network.to_owned(),
            mode: mode.to_owned(),
            ip: None,
            mac: String::new(),
            connected: mode != "NONE",
            adapter: "VMXNET3".to_owned(),
        }
    }
}

impl VcdVmDisk {
    /// The id is vSphere's device key, so it names the slot and is reused with it.
    pub(super) fn at(adapter: u32, bus: u32, unit: u32, size_mb: u64) -> Self {
        let (first_key, units) = match adapter {
            IDE => (3000, 2),
            SATA => (16000, 30),
            NVME => (32000, 15),
            _ => (2000, 16),
        };
        let id = bus
            .saturating_mul(units)
            .saturating_add(unit)
            .saturating_add(first_key);
        Self {
            id,
            adapter,
            bus,
            unit,
            size_mb,
            ..Self::default()
        }
    }

    pub(super) fn is_valid_slot(&self) -> bool {
        match self.adapter {
            IDE => self.bus < 2 && self.unit < 2,
            // A SCSI controller is its own unit 7.
            2..=PARAVIRTUAL => self.bus < 4 && self.unit < 16 && self.unit != 7,
            SATA => self.bus < 4 && self.unit < 30,
            NVME => self.bus < 4 && self.unit < 15,
            _ => false,
        }
    }
}

impl VcdMetadataValue {
    pub(super) fn text(value: &str) -> Self {
        Self {
            value: value.to_owned(),
            kind: "MetadataStringValue".to_owned(),
            visibility: "READWRITE".to_owned(),
        }
    }
}
