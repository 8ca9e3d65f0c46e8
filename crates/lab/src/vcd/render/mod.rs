//! Reads: the document of each entity, with the links that its state allows.

mod inventory;
pub(super) mod records;
mod vapp;
mod vm;

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

pub(super) use self::inventory::{org_list, session, versions};
use super::entity::{Entity, Kind, media_type};
use super::error::{Error, Result};
use super::estate::Disk;
use super::task::{Progress, Task};
use super::vm::{Metadata, SYSTEM_PREFIX, VcdMetadataValue};
use super::xml::{Element, element, leaf, section};
use super::{Cloud, VcdWorld};

const CREATED: &str = "2024-01-01T00:00:00.000Z";
const TASK_RETENTION: jiff::SignedDuration = jiff::SignedDuration::from_hours(90 * 24);

pub(super) fn document(cloud: &Cloud, kind: Kind, id: Uuid, below: &str) -> Result<Element> {
    let estate = &cloud.estate;
    if below == "metadata" {
        let whole = document(cloud, kind, id, "")?;
        let owner = kind.entity(id, whole.attribute("name").unwrap_or_default());
        return Ok(metadata(
            &owner,
            estate.metadata(id).unwrap_or(&Metadata::new()),
        ));
    }
    match (kind, below) {
        (Kind::Vapp, _) => vapp::part(cloud, estate.vapp(id)?, below),
        (Kind::Vm, _) => vm::part(cloud, id, below),
        (Kind::Disk, "") => Ok(disk(cloud, estate.disk(id)?)),
        (Kind::Disk, "attachedVms") => {
            let vms = estate.vms_attached_to(estate.disk(id)?);
            Ok(element("Vms")
                .set("type", media_type("vms"))
                .with_all(vms.map(|vm| vm.entity().tag("VmReference"))))
        }
        (Kind::Task, "") => Ok(task(&cloud.world, cloud.task(id)?)),
        (Kind::Template, "leaseSettingsSection") => Ok(vapp::lease(
            &cloud.world.template(id)?.entity(&cloud.world),
            (0, 0),
        )),
        (_, "") => inventory::document(cloud, kind, id).ok_or_else(Error::forbidden),
        _ => Err(Error::not_found()),
    }
}

pub(super) fn task(world: &VcdWorld, task: &Task) -> Element {
    let entity = task.entity();
    let mut document = entity
        .tag("Task")
        .set("status", task.status())
        .set("operationName", task.operation)
        .set(
            "operation",
            format!("{} {}({})", task.operation, task.owner.name, task.owner.id),
        )
        .set("cancelRequested", task.cancel.is_cancelled())
        .set("startTime", format!("{:.3}", task.started))
        .set(
            "expiryTime",
            format!("{:.3}", task.started + TASK_RETENTION),
        );
    document = match task.ended {
        Some(time) => document.set("endTime", format!("{time:.3}")),
        None => document.with(entity.link_below("task:cancel", "action/cancel", "")),
    };
    let error = match &task.progress {
        Progress::Error(error) => Some(error.to_element()),
        _ => None,
    };
    document
        .with(task.owner.tag("Owner"))
        .with_all(error)
        .with(world.org_entity().tag("Organization"))
}

/// An entity's description, and its tasks unless they succeeded: old failures stay on show.
fn description_and_tasks(
    cloud: &Cloud,
    id: Uuid,
    description: &str,
) -> impl Iterator<Item = Element> {
    let listed = cloud
        .tasks
        .iter()
        .filter(|each| each.owner.id == id && !matches!(each.progress, Progress::Success));
    let tasks = element("Tasks").with_all(listed.map(|each| task(&cloud.world, each)));
    [leaf("Description", description)]
        .into_iter()
        .chain((!tasks.children.is_empty()).then_some(tasks))
}

/// Gives a section the address, type and link by which it is replaced.
fn editable(section: Element, owner: &Entity, path: &str, type_word: &str) -> Element {
    section
        .set("href", format!("{}/{path}", owner.href()))
        .set("type", media_type(type_word))
        .with(owner.link_below("edit", path, type_word))
}

fn metadata(owner: &Entity, entries: &Metadata) -> Element {
    element("Metadata")
        .set("href", format!("{}/metadata", owner.href()))
        .set("type", media_type("metadata"))
        .with(owner.link_below("add", "metadata", "metadata"))
        .with_all(
            entries
                .iter()
                .map(|(key, value)| metadata_entry(key, value)),
        )
}

pub(super) fn metadata_entry(key: &str, entry: &VcdMetadataValue) -> Element {
    let system_key = key.strip_prefix(SYSTEM_PREFIX);
    element("MetadataEntry")
        .with_all(system_key.map(|_| leaf("Domain", "SYSTEM").set("visibility", &entry.visibility)))
        .with(leaf("Key", system_key.unwrap_or(key)))
        .with(
            element("TypedValue")
                .set("xsi:type", &entry.kind)
                .with(leaf("Value", &entry.value)),
        )
}

fn product_section(
    values: &BTreeMap<String, String>,
    defaults: &BTreeSet<String>,
) -> Option<Element> {
    let property = |(key, value): (&String, &String)| {
        let is_default = defaults.contains(key);
        element("ovf:Property")
            .set("ovf:key", key)
            .set("ovf:type", "string")
            .set("ovf:userConfigurable", true)
            .set("ovf:value", if is_default { value } else { "" })
            .with(leaf("ovf:Label", key))
            .with_all((!is_default).then(|| element("ovf:Value").set("ovf:value", value)))
    };
    (!values.is_empty()).then(|| {
        section("ovf:ProductSection", "Custom properties").with_all(values.iter().map(property))
    })
}

fn product_sections(owner: &Entity, section: Option<Element>) -> Element {
    editable(
        element("ProductSectionList"),
        owner,
        "productSections",
        "productSections",
    )
    .with_all(section)
}

/// The links that vApps and VMs share.
fn common_links(
    owner: &Entity,
    deployed: bool,
    can_start: bool,
    can_stop: bool,
) -> impl Iterator<Item = Element> {
    [
        (can_start, "power:powerOn", "power/action/powerOn", ""),
        (can_start, "deploy", "action/deploy", "deployVAppParams"),
        (can_stop, "power:powerOff", "power/action/powerOff", ""),
        (can_stop, "power:shutdown", "power/action/shutdown", ""),
        (can_stop, "power:reboot", "power/action/reboot", ""),
        (can_stop, "power:reset", "power/action/reset", ""),
        (
            deployed,
            "undeploy",
            "action/undeploy",
            "undeployVAppParams",
        ),
        (!deployed, "remove", "", ""),
        (true, "down", "metadata", "metadata"),
        (true, "down", "productSections", "productSections"),
    ]
    .into_iter()
    .filter(|(is_offered, ..)| *is_offered)
    .map(|(_, rel, path, type_word)| owner.link_below(rel, path, type_word))
}

fn disk(cloud: &Cloud, disk: &Disk) -> Element {
    let entity = disk.entity();
    entity
        .tag("Disk")
        .set("status", disk.status() as i32)
        .set("sizeMb", disk.size_mb)
        .set("busType", &disk.bus_type)
        .set("busSubType", &disk.bus_sub_type)
        .set("sharingType", &disk.sharing_type)
        .set("shareable", disk.sharing_type != "None")
        .set("iops", 0)
        .set("encrypted", false)
        .set("uuid", disk.id)
        .with(cloud.world.vdc_entity().link("up"))
        .with(entity.link_below("edit", "", "disk"))
        .with(entity.link_below("remove", "", ""))
        .with(entity.link_below("down", "attachedVms", "vms"))
        .with(entity.link_below("down", "metadata", "metadata"))
        .with_all(description_and_tasks(cloud, disk.id, &disk.description))
        .with(
            Kind::StorageProfile
                .fixed(&disk.storage_profile)
                .tag("StorageProfile"),
        )
}
