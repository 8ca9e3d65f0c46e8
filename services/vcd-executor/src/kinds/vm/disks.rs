//! The disks in a VM's `VmSpecSection`: its own, and independent ones that are attached.

use serde_json::{Value as Json, json};
use underpin_values::Value;

use super::reconfigure;
use crate::api::{Editor, Request, Result, Vdc, id_of};
use crate::model::{Fields, plain, translate};
use crate::xml::Element;

pub(crate) const BUS_TYPES: &str = "ide parallel sas paravirtual sata nvme";
const ADAPTERS: [(&str, &str); 6] = [
    ("ide", "1"),
    ("parallel", "3"),
    ("sas", "4"),
    ("paravirtual", "5"),
    ("sata", "6"),
    ("nvme", "7"),
];
const ORDER: &str = "DiskId SizeMb UnitNumber BusNumber AdapterType ThinProvisioned Disk \
                     StorageProfile overrideVmDefault IopsAllocation";

pub(crate) fn all(vm: &Element) -> impl Iterator<Item = &Element> {
    vm.all("VmSpecSection/DiskSection/DiskSettings")
}

pub(crate) fn internal(vm: &Element) -> impl Iterator<Item = &Element> {
    all(vm).filter(|disk| !disk.at("Disk").exists())
}

pub(crate) fn attached(vm: &Element) -> impl Iterator<Item = &Element> {
    all(vm).filter(|disk| disk.at("Disk").exists())
}

/// Whether a disk is where a block's `bus_type`, `bus_number` and `unit_number` say.
pub(crate) fn is_at(disk: &Element, slot: &Value) -> bool {
    disk.text_at("AdapterType") == translate(&ADAPTERS, &plain(slot.get("bus_type")))
        && disk.number_at("BusNumber") == slot.get("bus_number").as_i64()
        && disk.number_at("UnitNumber") == slot.get("unit_number").as_i64()
}

pub(crate) fn shown(disk: &Element) -> Json {
    json!({
        "disk_id": disk.text_at("DiskId"),
        "bus_type": translate(&ADAPTERS, disk.text_at("AdapterType")),
        "bus_number": disk.number_at("BusNumber"),
        "unit_number": disk.number_at("UnitNumber"),
        "size_in_mb": disk.number_at("SizeMb"),
        "thin_provisioned": disk.flag_at("ThinProvisioned"),
        "iops": disk.number_at("IopsAllocation/Reservation").or(disk.number_at("iops")).unwrap_or(0),
        "storage_profile": disk.at("StorageProfile").attribute("name"),
    })
}

pub(crate) fn blank(slot: &Value) -> Element {
    Element::new("DiskSettings")
        .with_leaf("UnitNumber", plain(slot.get("unit_number")))
        .with_leaf("BusNumber", plain(slot.get("bus_number")))
        .with_leaf(
            "AdapterType",
            translate(&ADAPTERS, &plain(slot.get("bus_type"))),
        )
        .with_leaf("ThinProvisioned", true)
}

/// A disk with the `size_in_mb`, `iops` and `storage_profile` of a goal.
pub(crate) fn edited(vdc: &Vdc, disk: &Element, goal: &Fields) -> Result<Element> {
    let live = Fields(Value::from_json(&shown(disk)).entries().clone());
    let due = goal
        .only(|_, wanted| !plain(wanted).is_empty())
        .unmet_by(&live);
    let mut disk = disk.clone();
    if let Some(size) = due.text("size_in_mb") {
        disk.put(ORDER, Element::leaf("SizeMb", size));
        // It repeats the size in bytes.
        disk.remove("VirtualQuantity");
        disk.remove("VirtualQuantityUnit");
    }
    if let Some(name) = due.text("storage_profile") {
        disk.put(ORDER, vdc.storage_reference(&name)?);
        disk.put(ORDER, Element::leaf("overrideVmDefault", true));
    }
    if let Some(overrides) = goal.get(OVERRIDES).as_bool() {
        disk.put(ORDER, Element::leaf("overrideVmDefault", overrides));
    }
    match due.text("iops") {
        Some(iops) if disk.at("iops").exists() => disk.put(ORDER, Element::leaf("iops", iops)),
        Some(iops) => disk.put(
            ORDER,
            Element::new("IopsAllocation")
                .with_leaf("Reservation", iops)
                .with_leaf("SharesLevel", "NORMAL"),
        ),
        None => {}
    }
    Ok(disk)
}

/// In the way back from a change of profile: whether the disk had one of its own.
pub(crate) const OVERRIDES: &str = "overrides_profile";

/// Gives the VM exactly these disks. A list that changes nothing would be refused.
pub(crate) fn rewrite(vm: &Element, disks: Vec<Element>) -> Option<Request> {
    let differs = !all(vm).eq(&disks);
    differs.then(|| {
        reconfigure::request(
            vm,
            &Fields::default(),
            vec![reconfigure::spec(vm, &Fields::default(), Some(disks))],
        )
    })
}

/// Attaches the independent disk at `href` at a slot, or with no slot detaches it.
pub(crate) async fn plug(vm: &mut Editor<'_>, href: &str, slot: Option<&Value>) -> Result<()> {
    let disk = Element::reference("Disk", href);
    vm.step(|vm, path| {
        let is_attached = attached(vm).any(|it| id_of(it.at("Disk")) == id_of(&disk));
        let mut body = Element::new("DiskAttachOrDetachParams").with(disk.clone());
        if let Some(slot) = slot {
            body = body
                .with_leaf("BusNumber", plain(slot.get("bus_number")))
                .with_leaf("UnitNumber", plain(slot.get("unit_number")));
        }
        let action = if slot.is_some() { "attach" } else { "detach" };
        let request = Request::post(
            format!("{path}/disk/action/{action}"),
            "diskAttachOrDetachParams",
            body,
        );
        Ok((is_attached != slot.is_some()).then_some(request))
    })
    .await
}

pub(super) fn attachment(disk: &Element) -> Json {
    json!({
        "name": disk.at("Disk").attribute("name"),
        "bus_number": disk.text_at("BusNumber"),
        "unit_number": disk.text_at("UnitNumber"),
        "size_in_mb": disk.number_at("SizeMb"),
    })
}
