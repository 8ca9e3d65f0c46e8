//! What tenants create: vApps, their VMs and independent disks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;
use uuid::Uuid;

use super::VcdWorld;
use super::entity::{Entity, Kind};
use super::error::{Error, Result, require};
use super::network::VappNetwork;
use super::vm::{BUSES, Metadata, Vm};

const NAME_CHARS_MAX: usize = 128;

/// Changes are made to a copy, so that one that is refused halfway leaves no trace.
#[derive(Clone)]
pub(super) struct Estate {
    pub(super) world: Arc<VcdWorld>,
    pub(super) vapps: Vec<Vapp>,
    pub(super) disks: Vec<Disk>,
    pub(super) macs_issued: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Creating,
    Failed,
    Ready,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    FailedCreation = -1,
    Unresolved = 0,
    Resolved = 1,
    PoweredOn = 4,
    PoweredOff = 8,
    Mixed = 10,
}

impl Status {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::FailedCreation => "FAILED_CREATION",
            Self::Unresolved => "UNRESOLVED",
            Self::Resolved => "RESOLVED",
            Self::PoweredOn => "POWERED_ON",
            Self::PoweredOff => "POWERED_OFF",
            Self::Mixed => "MIXED",
        }
    }
}

#[derive(Clone)]
pub(super) struct Vapp {
    pub(super) id: Uuid,
    pub(super) name: String,
    pub(super) description: String,
    /// Whether this is the hidden vApp of a standalone VM.
    pub(super) standalone: bool,
    pub(super) stage: Stage,
    pub(super) resolves_at: Instant,
    /// Whether it was deployed and has not itself been undeployed since.
    pub(super) was_deployed: bool,
    /// Runtime and storage, in seconds. Zero never expires.
    pub(super) lease: (u32, u32),
    pub(super) networks: Vec<VappNetwork>,
    pub(super) metadata: Metadata,
    pub(super) guest_properties: BTreeMap<String, String>,
    pub(super) default_properties: BTreeSet<String>,
    pub(super) vms: Vec<Vm>,
}

#[derive(Clone)]
pub(super) struct Disk {
    pub(super) id: Uuid,
    pub(super) name: String,
    pub(super) description: String,
    pub(super) stage: Stage,
    pub(super) size_mb: u64,
    pub(super) bus_type: String,
    pub(super) bus_sub_type: String,
    pub(super) sharing_type: String,
    pub(super) storage_profile: String,
    pub(super) metadata: Metadata,
}

impl Estate {
    pub(super) fn new(world: Arc<VcdWorld>) -> Self {
        Self {
            world,
            vapps: Vec::new(),
            disks: Vec::new(),
            macs_issued: 0,
        }
    }

    pub(super) fn vapp(&self, id: Uuid) -> Result<&Vapp> {
        self.vapps
            .iter()
            .find(|vapp| vapp.id == id)
            .ok_or_else(Error::forbidden)
    }

    pub(super) fn vapp_mut(&mut self, id: Uuid) -> Result<&mut Vapp> {
        self.vapps
            .iter_mut()
            .find(|vapp| vapp.id == id)
            .ok_or_else(Error::forbidden)
    }

    pub(super) fn vms(&self) -> impl Iterator<Item = (&Vapp, &Vm)> {
        self.vapps
            .iter()
            .flat_map(|vapp| vapp.vms.iter().map(move |vm| (vapp, vm)))
    }

    pub(super) fn vm(&self, id: Uuid) -> Result<(&Vapp, &Vm)> {
        self.vms()
            .find(|(_, vm)| vm.id == id)
            .ok_or_else(Error::forbidden)
    }

    pub(super) fn vm_mut(&mut self, id: Uuid) -> Result<&mut Vm> {
        let mut vms = self.vapps.iter_mut().flat_map(|vapp| &mut vapp.vms);
        vms.find(|vm| vm.id == id).ok_or_else(Error::forbidden)
    }

    pub(super) fn is_listed(&self, vm: &Vm) -> bool {
        vm.stage != Stage::Creating || self.world.switches.new_vms_listed_at_once
    }

    pub(super) fn disk(&self, id: Uuid) -> Result<&Disk> {
        self.disks
            .iter()
            .find(|disk| disk.id == id)
            .ok_or_else(Error::forbidden)
    }

    pub(super) fn disk_mut(&mut self, id: Uuid) -> Result<&mut Disk> {
        self.disks
            .iter_mut()
            .find(|disk| disk.id == id)
            .ok_or_else(Error::forbidden)
    }

    pub(super) fn vms_attached_to(&self, disk: &Disk) -> impl Iterator<Item = &Vm> {
        let urn = Some(disk.entity().urn());
        let vms = self.vms().map(|(_, vm)| vm);
        vms.filter(move |vm| vm.settings.disks.iter().any(|slot| slot.independent == urn))
    }

    pub(super) fn entity(&self, kind: Kind, id: Uuid) -> Result<Entity> {
        match kind {
            Kind::Vapp => Ok(self.vapp(id)?.entity()),
            Kind::Vm => Ok(self.vm(id)?.1.entity()),
            Kind::Disk => Ok(self.disk(id)?.entity()),
            _ => Err(Error::forbidden()),
        }
    }

    pub(super) fn metadata(&self, id: Uuid) -> Option<&Metadata> {
        let of_vapp = self.vapp(id).map(|vapp| &vapp.metadata);
        let of_vm = |_| self.vm(id).map(|(_, vm)| &vm.settings.metadata);
        let of_disk = |_| self.disk(id).map(|disk| &disk.metadata);
        of_vapp.or_else(of_vm).or_else(of_disk).ok()
    }

    pub(super) fn metadata_mut(&mut self, owner: &Entity) -> Result<&mut Metadata> {
        Ok(match owner.kind {
            Kind::Vapp => &mut self.vapp_mut(owner.id)?.metadata,
            Kind::Vm => &mut self.vm_mut(owner.id)?.settings.metadata,
            _ => &mut self.disk_mut(owner.id)?.metadata,
        })
    }

    pub(super) fn check_vapp_name(&self, name: &str) -> Result<()> {
        check_name(name)?;
        let mut taken = self
            .vapps
            .iter()
            .map(|vapp| &vapp.name)
            .chain(&self.world.switches.vapp_names_elsewhere);
        require(
            !taken.any(|other| other == name),
            format!("The VCD entity {name} already exists."),
        )
        .map_err(|error| error.coded("DUPLICATE_NAME"))
    }

    pub(super) fn check_vm_name(&self, vapp: Uuid, name: &str) -> Result<()> {
        check_name(name)?;
        require(
            self.vapp(vapp)?.vms.iter().all(|vm| vm.name != name),
            format!("There is already a VM named \"{name}\"."),
        )
        .map_err(|error| error.coded(&self.world.switches.duplicate_vm_code))
    }

    pub(super) fn add_vm(&mut self, vapp: Uuid, vm: Vm) -> Result<Uuid> {
        self.check_vm_name(vapp, &vm.name)?;
        let id = vm.id;
        self.vapp_mut(vapp)?.vms.push(vm);
        Ok(id)
    }

    /// A hidden vApp goes with its VM.
    pub(super) fn remove_vm(&mut self, id: Uuid) {
        self.vapps.retain_mut(|vapp| {
            let count = vapp.vms.len();
            vapp.vms.retain(|vm| vm.id != id);
            vapp.was_deployed &= !vapp.vms.is_empty();
            !vapp.standalone || vapp.vms.len() == count
        });
    }

    pub(super) fn deploy(&mut self, vm: Uuid) -> Result<()> {
        let vapp = self.vm(vm)?.0.id;
        self.vapp_mut(vapp)?.was_deployed = true;
        self.vm_mut(vm)?.deployed = true;
        Ok(())
    }

    pub(super) fn power_on(&mut self, id: Uuid) -> Result<()> {
        self.deploy(id)?;
        let vm = self.vm_mut(id)?;
        if !vm.powered_on {
            vm.powered_on = true;
            vm.boots += 1;
            vm.first_boot.get_or_insert_with(|| vm.settings.clone());
        }
        Ok(())
    }

    pub(super) fn is_deployed(&self, vapp: &Vapp) -> bool {
        let lingers = self.world.switches.vapp_stays_deployed && !vapp.standalone;
        (lingers && vapp.was_deployed) || vapp.vms.iter().any(|vm| vm.deployed)
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    require(
        (1..=NAME_CHARS_MAX).contains(&name.chars().count()),
        format!("validation error on field 'name': length must be between 1 and {NAME_CHARS_MAX}"),
    )
}

impl Vapp {
    pub(super) fn new(name: &str, standalone: bool) -> Self {
        Self {
            id: Uuid::new_v4(),
            name: name.to_owned(),
            description: String::new(),
            standalone,
            stage: Stage::Creating,
            resolves_at: Instant::now(),
            was_deployed: false,
            lease: (0, 0),
            networks: Vec::new(),
            metadata: Metadata::new(),
            guest_properties: BTreeMap::new(),
            default_properties: BTreeSet::new(),
            vms: Vec::new(),
        }
    }

    pub(super) fn entity(&self) -> Entity {
        Kind::Vapp.entity(self.id, &self.name)
    }

    /// The status that clients see, which may lag behind.
    pub(super) fn reported_status(&self) -> Status {
        match self.status() {
            Status::Resolved if Instant::now() < self.resolves_at => Status::Unresolved,
            status => status,
        }
    }

    pub(super) fn status(&self) -> Status {
        let running = self.vms.iter().filter(|vm| vm.powered_on).count();
        match self.stage {
            Stage::Creating => Status::Unresolved,
            Stage::Failed => Status::FailedCreation,
            Stage::Ready if self.vms.is_empty() => Status::Resolved,
            Stage::Ready if running == 0 => Status::PoweredOff,
            Stage::Ready if running == self.vms.len() => Status::PoweredOn,
            Stage::Ready => Status::Mixed,
        }
    }
}

impl Disk {
    pub(super) fn new(name: &str, size_mb: u64, storage_profile: &str) -> Self {
        Self {
            id: Uuid::new_v4(),
            name: name.to_owned(),
            description: String::new(),
            stage: Stage::Ready,
            size_mb,
            bus_type: "6".to_owned(),
            bus_sub_type: "VirtualSCSI".to_owned(),
            sharing_type: "None".to_owned(),
            storage_profile: storage_profile.to_owned(),
            metadata: Metadata::new(),
        }
    }

    pub(super) fn entity(&self) -> Entity {
        Kind::Disk.entity(self.id, &self.name)
    }

    pub(super) fn status(&self) -> Status {
        match self.stage {
            Stage::Creating => Status::Unresolved,
            Stage::Failed => Status::FailedCreation,
            Stage::Ready => Status::Resolved,
        }
    }

    /// The `AdapterType` of the controller that it needs, if there is such a bus.
    pub(super) fn adapter(&self) -> Option<u32> {
        let given = (self.bus_type.as_str(), self.bus_sub_type.as_str());
        let bus = BUSES
            .iter()
            .find(|&&(_, bus_type, sub_type)| (bus_type, sub_type) == given);
        bus.map(|&(adapter, ..)| adapter)
    }
}
