//! The provider before version 3, which leaves alone the devices that the files do not declare.

mod arguments;

pub(super) use arguments::schema;

use underpin_executor::Problem;
use underpin_values::Value;

use super::argument::parts;
use super::lowering::{Block, Lowering};
use crate::model::{Kind, Spec};
use arguments::{DEVICES, EXISTING_VOLUME, SINGLE_CARD};

const BUSES: [&str; 4] = ["ide", "sata", "scsi", "virtio"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Release {
    Early,
    Late,
}

pub(super) fn lower(release: Release, body: &Value) -> (Spec, Vec<Problem>) {
    let vm = Block::root(body);
    let mut lowering = Lowering::begin(&vm, ("guest_agent_ready_timeout", 100));
    lowering.require(&vm, &["target_node"]);
    lowering.settings(&vm, arguments::top_level(release));
    for (position, block) in lowering.list(&vm, "disk", Kind::Drive) {
        disk(&mut lowering, position, &block);
    }
    for (name, stem, table) in DEVICES {
        for (position, block) in lowering.list(&vm, name, Kind::of(stem)) {
            lowering.require(&block, &[table[0].0]);
            if let Some(key) = lowering.numbered(stem, position, &block) {
                lowering.device(&key, &block, parts(&key, table));
            }
        }
    }
    single_card(&mut lowering, &vm);
    single_disk(&mut lowering, &vm);

    let spec = &mut lowering.spec;
    spec.starts = vm.get("oncreate").as_bool().unwrap_or(true);
    // Before 2.6, a disk's `id` chose its number.
    let mut disks = vm.get("disk").elements().iter().zip(0..);
    spec.disks_by_position =
        disks.all(|(disk, position)| disk.get("id").as_u64().is_none_or(|id| id == position));
    spec.clone_storage = spec.first_storage().map(str::to_owned);
    lowering.finish()
}

fn disk(lowering: &mut Lowering, position: usize, block: &Block) {
    lowering.require(block, &["storage", "size"]);
    let bus = match block.get("type").as_str() {
        Some(bus) if BUSES.contains(&bus) => bus,
        Some(_) => {
            let hint = "choose from ide, sata, scsi, virtio; if the files are for version 3 of \
                        the provider, name that in `required_providers`";
            return lowering.refuse(block.path.join("type"), "names no bus", hint);
        }
        None => return lowering.undecided(Kind::Drive, block.path.clone()),
    };
    let Some(slot) = lowering.numbered(bus, position, block) else {
        return;
    };
    let stated = block.get("slot").as_u64();
    if stated.is_some_and(|number| format!("{bus}{number}") != slot) {
        let hint = "a disk's number is its block's position";
        lowering.without_effect(block.path.join("slot"), &format!("this is {slot}"), hint);
    }
    let mut arguments = arguments::disk_options(&slot);
    if block.has("volume") {
        arguments.extend(parts(&slot, EXISTING_VOLUME));
    } else {
        arguments.extend(arguments::new_volume(&slot));
        let hint = "name an existing volume or image in `volume`";
        if block.has("file") {
            lowering.without_effect(block.path.join("file"), "Proxmox names new disks", hint);
        }
        if block.text("media").is_some_and(|media| media != "disk") {
            lowering.refuse(
                block.path.join("media"),
                "must be \"disk\" for a new disk",
                hint,
            );
        }
    }
    lowering.device(&slot, block, arguments);
}

fn single_card(lowering: &mut Lowering, vm: &Block) {
    if !SINGLE_CARD.iter().any(|(name, ..)| vm.has(name)) {
        return;
    }
    if vm.has("network") {
        for (name, ..) in SINGLE_CARD {
            lowering.at_most_one(vm, &["network", name]);
        }
        return;
    }
    lowering.require(vm, &["nic"]);
    lowering.settings(vm, parts("net0", SINGLE_CARD));
    lowering
        .spec
        .devices
        .insert("net0".to_owned(), vm.path.join("nic"));
}

fn single_disk(lowering: &mut Lowering, vm: &Block) {
    let names = ["storage", "disk_gb", "storage_type"];
    if !names.iter().any(|name| vm.has(name)) {
        return;
    }
    if vm.has("disk") {
        for name in names {
            lowering.at_most_one(vm, &["disk", name]);
        }
        return;
    }
    if vm.get("storage_type").is_unknown() {
        return lowering.undecided(Kind::Drive, vm.path.join("storage"));
    }
    let settings = lowering.spec.settings.iter();
    let mut declared = settings.filter_map(|(field, it)| it.declared.as_ref().and(field.key()));
    let has_cloud_init = declared.any(|key| Kind::of(key) == Kind::CloudInit);
    let usual = if has_cloud_init { "scsi" } else { "virtio" };
    let bus = vm.text("storage_type").unwrap_or(usual);
    if !BUSES.contains(&bus) {
        let hint = "choose from ide, sata, scsi, virtio";
        return lowering.refuse(vm.path.join("storage_type"), "names no bus", hint);
    }
    let slot = format!("{bus}0");
    lowering.require(vm, &["storage", "disk_gb"]);
    lowering.settings(vm, arguments::single_disk(&slot));
    lowering.spec.devices.insert(slot, vm.path.join("storage"));
}
