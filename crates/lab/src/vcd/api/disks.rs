//! Independent disks.

use uuid::Uuid;

use super::hardware;
use crate::vcd::Cloud;
use crate::vcd::entity::{Entity, Kind, referent};
use crate::vcd::error::{Error, Result, require};
use crate::vcd::estate::{Disk, Estate, Stage, check_name};
use crate::vcd::router::Call;
use crate::vcd::task::Job;
use crate::vcd::vm::{IDE, VcdVmDisk};
use crate::vcd::xml::{Element, parse};

pub(super) fn create(estate: &Estate, call: &Call) -> Result<Job> {
    let params = call.body("diskCreateParams", "DiskCreateParams")?;
    let given = params.find("Disk").unwrap_or(&params);
    let mut disk = Disk::new("", 0, estate.world.default_storage_profile());
    for (name, value) in [
        ("busType", &mut disk.bus_type),
        ("busSubType", &mut disk.bus_sub_type),
        ("sharingType", &mut disk.sharing_type),
    ] {
        if let Some(text) = given.attribute(name) {
            text.clone_into(value);
        }
    }
    require(
        disk.adapter().is_some(),
        "Invalid combination of bus type and bus sub type.",
    )?;
    require(
        matches!(
            disk.sharing_type.as_str(),
            "None" | "DiskSharing" | "ControllerSharing"
        ),
        "Invalid sharing type.",
    )?;
    disk.stage = Stage::Creating;

    let (id, mut draft) = (disk.id, estate.clone());
    draft.disks.push(disk);
    edit(&mut draft, id, given)?;
    let complete =
        move |estate: &mut Estate| estate.disk_mut(id).map(|disk| disk.stage = Stage::Ready);
    Ok(
        Job::new("vdcCreateDisk", draft.disk(id)?.entity(), complete)
            .starting_from(draft)
            .on_failure(move |estate| {
                estate.disk_mut(id)?.stage = Stage::Failed;
                if !estate.world.switches.failed_compose_leaves_vapp {
                    estate.disks.retain(|disk| disk.id != id);
                }
                Ok(())
            }),
    )
}

pub(super) fn update(call: &Call, disk: Entity) -> Result<Job> {
    let (given, id) = (call.body("disk", "Disk")?, disk.id);
    Ok(Job::new("vdcUpdateDisk", disk, move |estate| {
        edit(estate, id, &given)
    }))
}

fn edit(estate: &mut Estate, id: Uuid, given: &Element) -> Result<()> {
    let (world, mut disk) = (&estate.world, estate.disk(id)?.clone());
    let size_mb = parse(given.required_attribute("sizeMb")?, "sizeMb")?;
    require(
        size_mb >= disk.size_mb.max(1),
        "The size of a disk cannot be zero or be reduced.",
    )?;
    let profile = world
        .storage_profile_in(given)?
        .unwrap_or_else(|| disk.storage_profile.clone());
    if (size_mb, &profile) != (disk.size_mb, &disk.storage_profile) {
        require_unattached(estate, &disk)?;
    }
    (disk.size_mb, disk.storage_profile) = (size_mb, profile);
    given.required_attribute("name")?.clone_into(&mut disk.name);
    check_name(&disk.name)?;
    disk.description = world.switches.description(given.text_at("Description"))?;
    *estate.disk_mut(id)? = disk;
    Ok(())
}

pub(super) fn delete(disk: Entity) -> Job {
    let id = disk.id;
    Job::new("vdcDeleteDisk", disk, move |estate| {
        require_unattached(estate, estate.disk(id)?)?;
        estate.disks.retain(|disk| disk.id != id);
        Ok(())
    })
}

fn require_unattached(estate: &Estate, disk: &Disk) -> Result<()> {
    require(
        estate.vms_attached_to(disk).next().is_none(),
        format!("Disk \"{}\" is attached to a VM.", disk.name),
    )
}

pub(super) fn attach(cloud: &Cloud, call: &Call, vm: Entity) -> Result<Job> {
    let (params, disk_id) = read_params(cloud, call)?;
    let (bus, unit) = (
        params.value("BusNumber")?.unwrap_or(0),
        params.value::<u32>("UnitNumber")?,
    );
    let id = vm.id;
    let job = Job::new("vappAttachDisk", vm, move |estate| {
        let disk = estate.disk(disk_id)?.clone();
        let adapter = disk.adapter().filter(|_| disk.stage == Stage::Ready);
        let adapter = adapter.ok_or_else(|| Error::bad_request("The disk is not ready."))?;
        require(
            estate
                .vms_attached_to(&disk)
                .all(|other| other.id != id && disk.sharing_type != "None"),
            format!("Disk \"{}\" is already attached.", disk.name),
        )?;
        let is_off = !estate.vm(id)?.1.powered_on;
        estate.world.switches.require_power_state(
            is_off || adapter != IDE,
            "The VM must be powered off to attach an IDE disk.",
        )?;

        let settings = &mut estate.vm_mut(id)?.settings;
        let at = |unit| VcdVmDisk::at(adapter, bus, unit, disk.size_mb);
        let is_free = |slot: &VcdVmDisk| {
            slot.is_valid_slot() && settings.disks.iter().all(|other| other.id != slot.id)
        };
        let slot = unit.map(at).or_else(|| (0..30).map(at).find(is_free));
        settings.disks.push(VcdVmDisk {
            independent: Some(disk.entity().urn()),
            storage_profile: Some(disk.storage_profile.clone()),
            ..slot.ok_or_else(|| Error::bad_request("The bus has no free unit."))?
        });
        settings.disks.sort_by_key(|disk| disk.id);
        hardware::check(settings)
    });
    Ok(job.also_holding(disk_id))
}

pub(super) fn detach(cloud: &Cloud, call: &Call, vm: Entity) -> Result<Job> {
    let ((_, disk_id), id) = (read_params(cloud, call)?, vm.id);
    let job = Job::new("vappDetachDisk", vm, move |estate| {
        let urn = Some(estate.disk(disk_id)?.entity().urn());
        let disks = &mut estate.vm_mut(id)?.settings.disks;
        require(
            disks.iter().any(|disk| disk.independent == urn),
            "The disk is not attached to this VM.",
        )?;
        disks.retain(|disk| disk.independent != urn);
        Ok(())
    });
    Ok(job.also_holding(disk_id))
}

/// The request and the disk that it names, which must be idle.
fn read_params(cloud: &Cloud, call: &Call) -> Result<(Element, Uuid)> {
    let params = call.body("diskAttachOrDetachParams", "DiskAttachOrDetachParams")?;
    let id = referent(params.find("Disk").unwrap_or(&params))?;
    cloud.require_idle(&cloud.estate.entity(Kind::Disk, id)?)?;
    Ok((params, id))
}
