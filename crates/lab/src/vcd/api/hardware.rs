//! A VM's CPU, memory, internal disks and policies.

use std::collections::BTreeSet;

use super::reconfigure::fields;
use crate::vcd::VcdWorld;
use crate::vcd::entity::{Kind, id_in, name_of, referent};
use crate::vcd::error::{Error, Result, require};
use crate::vcd::vm::{IDE, VcdVmDisk, VcdVmSettings, Vm};
use crate::vcd::world::{DEFAULT_POLICY, SizingPolicy};
use crate::vcd::xml::{Element, parse};

pub(super) fn apply_spec(world: &VcdWorld, vm: &mut Vm, spec: &Element) -> Result<()> {
    let settings = &mut vm.settings;
    match (spec.value("NumCpus")?, spec.value("NumCoresPerSocket")?) {
        (Some(cpus), Some(cores)) => (settings.cpus, settings.cores) = (cpus, cores),
        (None, None) => {}
        _ => {
            return Err(Error::bad_request(
                "NumCpus and NumCoresPerSocket must be given together.",
            ));
        }
    }
    settings.memory_mb = spec
        .value("MemoryResourceMb/Configured")?
        .unwrap_or(settings.memory_mb);
    for (name, allocation) in [
        ("CpuResourceMhz", &mut settings.cpu_allocation),
        ("MemoryResourceMb", &mut settings.memory_allocation),
    ] {
        allocation.extend(spec.find(name).map(fields).unwrap_or_default());
        allocation.remove("Configured");
    }
    for (name, value) in [
        ("OsType", &mut settings.os_type),
        ("Firmware", &mut settings.firmware),
        ("HardwareVersion", &mut settings.hardware_version),
    ] {
        if let Some(text) = spec.text_at(name).filter(|text| !text.is_empty()) {
            text.clone_into(value);
        }
    }
    if let Some(section) = spec.find("DiskSection") {
        // Independent disks are listed too, but only detaching removes them.
        let internal = section
            .all("DiskSettings")
            .filter(|given| given.find("Disk").is_none());
        let mut disks = internal
            .map(|given| read_disk(world, vm, given))
            .collect::<Result<Vec<_>>>()?;
        disks.extend(
            vm.settings
                .disks
                .iter()
                .filter(|disk| disk.independent.is_some())
                .cloned(),
        );
        disks.sort_by_key(|disk| disk.id);
        vm.settings.disks = disks;
    }
    Ok(())
}

fn read_disk(world: &VcdWorld, vm: &Vm, given: &Element) -> Result<VcdVmDisk> {
    let overrides = given.flag("overrideVmDefault")?.unwrap_or(false);
    let disk = VcdVmDisk {
        storage_profile: world.storage_profile_in(given)?.filter(|_| overrides),
        iops: given
            .value("IopsAllocation/Reservation")?
            .or(given.value("iops")?)
            .unwrap_or(0),
        ..VcdVmDisk::at(
            given.required("AdapterType")?,
            given.required("BusNumber")?,
            given.required("UnitNumber")?,
            given.required("SizeMb")?,
        )
    };
    let existing = |id: u32| vm.settings.disks.iter().find(|disk| disk.id == id);
    match given.value("DiskId")? {
        Some(id) => {
            let old = existing(id)
                .ok_or_else(|| Error::bad_request(format!("The VM has no disk {id}.")))?;
            check_resize(vm, old.size_mb, disk.size_mb)?;
        }
        None => require(
            existing(disk.id).is_none(),
            "DiskId is required for an existing disk.",
        )?,
    }
    Ok(disk)
}

fn check_resize(vm: &Vm, old_mb: u64, new_mb: u64) -> Result<()> {
    require(new_mb >= old_mb, "The size of a disk cannot be reduced.")?;
    require(
        new_mb == old_mb || !vm.is_linked_clone,
        "A disk of a fast-provisioned VM cannot be resized until the VM is consolidated.",
    )
}

/// Applies the CPU, memory and disk items of an OVF hardware section.
pub(super) fn apply_items(world: &VcdWorld, vm: &mut Vm, section: &Element) -> Result<()> {
    for item in section.all("ovf:Item") {
        match item.required("rasd:ResourceType")? {
            3 => {
                vm.settings.cpus = item.required("rasd:VirtualQuantity")?;
                vm.settings.cores = item
                    .value("vmw:CoresPerSocket")?
                    .unwrap_or(vm.settings.cores);
            }
            4 => vm.settings.memory_mb = item.required("rasd:VirtualQuantity")?,
            17_u32 => apply_disk_item(world, vm, item)?,
            _ => {}
        }
    }
    Ok(())
}

fn apply_disk_item(world: &VcdWorld, vm: &mut Vm, item: &Element) -> Result<()> {
    let id: u32 = item.required("rasd:InstanceID")?;
    let unknown = || Error::bad_request(format!("The VM has no disk {id}."));
    let host = item.find("rasd:HostResource").ok_or_else(unknown)?;
    let size_mb = parse(host.required_attribute("vcloud:capacity")?, "capacity")?;
    let old = vm
        .settings
        .disks
        .iter()
        .find(|disk| disk.id == id)
        .ok_or_else(unknown)?;
    check_resize(vm, old.size_mb, size_mb)?;
    let overrides = host.attribute_flag("vcloud:storageProfileOverrideVmDefault")? == Some(true);
    let profile = host
        .attribute("vcloud:storageProfileHref")
        .and_then(id_in)
        .filter(|_| overrides);
    for disk in vm.settings.disks.iter_mut().filter(|disk| disk.id == id) {
        disk.size_mb = size_mb;
        disk.storage_profile = profile
            .map(|id| name_of(Kind::StorageProfile, id, &world.storage_profiles))
            .transpose()?;
    }
    Ok(())
}

/// Applies the storage profile and compute policies among `parent`'s children.
pub(super) fn place(
    world: &VcdWorld,
    settings: &mut VcdVmSettings,
    parent: &Element,
) -> Result<()> {
    if let Some(profile) = world.storage_profile_in(parent)? {
        settings.storage_profile = profile;
    }
    let Some(policies) = parent.find("ComputePolicy") else {
        let current = world
            .sizing_policies()
            .find(|policy| Some(&policy.name) == settings.sizing_policy.as_ref());
        if current.is_some_and(|policy| {
            sized(settings, &policy) != (settings.cpus, settings.cores, settings.memory_mb)
        }) {
            settings.sizing_policy = Some(DEFAULT_POLICY.to_owned());
        }
        return Ok(());
    };
    let id_of = |name| policies.find(name).map(referent).transpose();
    settings.placement_policy = id_of("VmPlacementPolicy")?
        .map(|id| name_of(Kind::Policy, id, &world.placement_policies))
        .transpose()?;
    settings.sizing_policy = None;
    if let Some(id) = id_of("VmSizingPolicy")? {
        let policy = world
            .sizing_policies()
            .find(|policy| Kind::Policy.fixed(&policy.name).id == id);
        let policy = policy.ok_or_else(Error::forbidden)?;
        (settings.cpus, settings.cores, settings.memory_mb) = sized(settings, &policy);
        settings.sizing_policy = Some(policy.name);
    }
    Ok(())
}

/// CPUs, cores and memory, where the policy's values win.
fn sized(settings: &VcdVmSettings, policy: &SizingPolicy) -> (u32, u32, u64) {
    (
        policy.cpus.unwrap_or(settings.cpus),
        policy.cores.unwrap_or(settings.cores),
        policy.memory_mb.unwrap_or(settings.memory_mb),
    )
}

pub(super) fn check(settings: &VcdVmSettings) -> Result<()> {
    require(
        settings.cpus > 0 && settings.cpus.is_multiple_of(settings.cores),
        "The number of CPUs must be a multiple of the cores per socket.",
    )?;
    require(
        settings.memory_mb > 0 && settings.memory_mb.is_multiple_of(4),
        "Memory must be a multiple of 4 MB.",
    )?;
    require(
        matches!(settings.firmware.as_str(), "bios" | "efi"),
        "Firmware must be bios or efi.",
    )?;
    let mut slots = BTreeSet::new();
    for disk in &settings.disks {
        let VcdVmDisk { bus, unit, .. } = disk;
        require(disk.size_mb > 0, "A disk cannot be empty.")?;
        require(
            disk.is_valid_slot() && slots.insert(disk.id),
            format!("Bus {bus}, unit {unit} is not a free slot for a disk."),
        )?;
    }
    Ok(())
}

pub(super) fn can_change_live(old: &VcdVmSettings, new: &VcdVmSettings) -> bool {
    let cold = |settings: &VcdVmSettings| {
        let ide: Vec<_> = settings
            .disks
            .iter()
            .filter(|disk| disk.adapter == IDE)
            .cloned()
            .collect();
        let secure_boot = settings
            .boot_options
            .get("EfiSecureBootEnabled")
            .is_some_and(|flag| flag == "true");
        let flags = [
            settings.cpu_hot_add,
            settings.memory_hot_add,
            settings.nested_hypervisor,
            secure_boot,
        ];
        let platform = [
            &settings.os_type,
            &settings.firmware,
            &settings.hardware_version,
        ]
        .map(String::clone);
        (settings.cores, flags, platform, ide)
    };
    let has_primary =
        |settings: &VcdVmSettings| settings.nics.iter().any(|nic| nic.index == old.primary_nic);
    cold(old) == cold(new)
        && (new.cpus == old.cpus || (old.cpu_hot_add && new.cpus > old.cpus))
        && (new.memory_mb == old.memory_mb || (old.memory_hot_add && new.memory_mb > old.memory_mb))
        && (has_primary(new) || !has_primary(old))
}
