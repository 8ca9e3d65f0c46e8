//! Query records. Each has every field that may be filtered on; empty ones are not sent.

use super::CREATED;
use crate::vcd::Cloud;
use crate::vcd::entity::{Entity, Kind};
use crate::vcd::vm::Vm;
use crate::vcd::xml::{Element, element};

fn record(entity: &Entity) -> Element {
    element("Record")
        .set("href", entity.href())
        .set("id", entity.urn())
        .set("name", &entity.name)
}

fn record_in_vdc(cloud: &Cloud, entity: &Entity) -> Element {
    let world = &cloud.world;
    record(entity)
        .set("vdc", world.vdc_entity().href())
        .set("vdcName", &world.vdc)
        .set("org", world.org_entity().href())
}

pub(in crate::vcd) fn vdcs(cloud: &Cloud) -> Vec<Element> {
    let world = &cloud.world;
    let record = record(&world.vdc_entity())
        .set("org", world.org_entity().href())
        .set("orgName", &world.org)
        .set("isEnabled", true)
        .set("isFastProvisioned", world.fast_provisioning)
        .set("status", "READY");
    vec![record]
}

pub(in crate::vcd) fn catalogs(cloud: &Cloud) -> Vec<Element> {
    let world = &cloud.world;
    let records = world.catalogs().into_iter().map(|catalog| {
        let templates = world
            .templates
            .iter()
            .filter(|each| each.catalog(world) == catalog);
        record(&catalog.entity())
            .set("org", Kind::Org.fixed(catalog.org).href())
            .set("orgName", catalog.org)
            .set("description", "")
            .set("isShared", catalog.org != world.org)
            .set("isPublished", false)
            .set("isLocal", true)
            .set("ownerName", "system")
            .set("creationDate", CREATED)
            .set("version", 1)
            .set("numberOfVAppTemplates", templates.count())
            .set("numberOfMedia", 0)
    });
    records.collect()
}

pub(in crate::vcd) fn templates(cloud: &Cloud) -> Vec<Element> {
    let world = &cloud.world;
    let records = world.templates.iter().map(|template| {
        let catalog = template.catalog(world);
        record_in_vdc(cloud, &template.entity(world))
            .set("org", Kind::Org.fixed(catalog.org).href())
            .set("catalog", catalog.entity().href())
            .set("catalogName", catalog.name)
            .set("catalogItem", template.item(world).href())
            .set("description", "")
            .set("status", "RESOLVED")
            .set("isBusy", false)
            .set("isExpired", false)
            .set("creationDate", CREATED)
    });
    records.collect()
}

pub(in crate::vcd) fn networks(cloud: &Cloud) -> Vec<Element> {
    let records = cloud.world.networks.iter().map(|network| {
        record_in_vdc(cloud, &network.entity())
            .set("defaultGateway", network.gateway.addr())
            .set("netmask", network.gateway.netmask())
            .set("linkType", 1)
            .set("isShared", false)
            .set("isBusy", false)
    });
    records.collect()
}

pub(in crate::vcd) fn storage_profiles(cloud: &Cloud) -> Vec<Element> {
    let records = cloud.world.storage_profiles.iter().map(|name| {
        record_in_vdc(cloud, &Kind::StorageProfile.fixed(name))
            .set("isEnabled", true)
            .set(
                "isDefaultStorageProfile",
                name == cloud.world.default_storage_profile(),
            )
    });
    records.collect()
}

pub(in crate::vcd) fn vapps(cloud: &Cloud) -> Vec<Element> {
    let records = cloud.estate.vapps.iter().map(|vapp| {
        record_in_vdc(cloud, &vapp.entity())
            .set("description", &vapp.description)
            .set("status", vapp.reported_status().word())
            .set("isDeployed", cloud.estate.is_deployed(vapp))
            .set("isBusy", cloud.blocker(vapp.id).is_some())
            .set("isAutoNature", vapp.standalone)
            .set("isExpired", false)
            .set("numberOfVMs", vapp.vms.len())
            .set("creationDate", CREATED)
    });
    records.collect()
}

/// The VMs of templates are listed too.
pub(in crate::vcd) fn vms(cloud: &Cloud) -> Vec<Element> {
    let (world, mut records) = (&cloud.world, Vec::new());
    for template in &world.templates {
        let container = template.entity(world);
        for each in template.vms(world) {
            let record = vm(cloud, Kind::TemplateVm, &each, &container);
            records.push(record.set("catalogName", template.catalog(world).name));
        }
    }
    for (vapp, each) in cloud
        .estate
        .vms()
        .filter(|(_, vm)| cloud.estate.is_listed(vm))
    {
        records
            .push(vm(cloud, Kind::Vm, each, &vapp.entity()).set("isAutoNature", vapp.standalone));
    }
    records
}

fn vm(cloud: &Cloud, kind: Kind, vm: &Vm, container: &Entity) -> Element {
    let settings = &vm.settings;
    let primary = settings
        .nics
        .iter()
        .find(|nic| nic.index == settings.primary_nic);
    record_in_vdc(cloud, &kind.entity(vm.id, &vm.name))
        .set("container", container.href())
        .set("containerName", &container.name)
        .set("catalogName", "")
        .set("description", &settings.description)
        .set("status", vm.status().word())
        .set("isVAppTemplate", kind == Kind::TemplateVm)
        .set("isAutoNature", false)
        .set("isBusy", cloud.blocker(vm.id).is_some())
        .set("isDeployed", vm.deployed)
        .set("isDeleted", false)
        .set("isExpired", false)
        .set("numberOfCpus", settings.cpus)
        .set("memoryMB", settings.memory_mb)
        .set("networkName", primary.map_or("", |nic| &nic.network))
        .set(
            "ipAddress",
            primary
                .and_then(|nic| nic.ip.as_deref())
                .unwrap_or_default(),
        )
        .set("storageProfileName", &settings.storage_profile)
        .set("vappScopedLocalId", &vm.local_id)
}

pub(in crate::vcd) fn disks(cloud: &Cloud) -> Vec<Element> {
    let records = cloud.estate.disks.iter().map(|disk| {
        let attachments = cloud.estate.vms_attached_to(disk).count();
        record_in_vdc(cloud, &disk.entity())
            .set("description", &disk.description)
            .set("status", disk.status().word())
            .set("sizeMb", disk.size_mb)
            .set("busType", &disk.bus_type)
            .set("busSubType", &disk.bus_sub_type)
            .set("sharingType", &disk.sharing_type)
            .set(
                "storageProfile",
                Kind::StorageProfile.fixed(&disk.storage_profile).href(),
            )
            .set("storageProfileName", &disk.storage_profile)
            .set("isAttached", attachments > 0)
            .set("attachedVmCount", attachments)
    });
    records.collect()
}

pub(in crate::vcd) fn tasks(cloud: &Cloud) -> Vec<Element> {
    let records = cloud.tasks.iter().map(|task| {
        record(&task.entity())
            .set("name", task.operation)
            .set("org", cloud.world.org_entity().href())
            .set("orgName", &cloud.world.org)
            .set("status", task.status())
            .set("object", task.owner.href())
            .set("objectType", task.owner.type_word().to_lowercase())
            .set("objectName", &task.owner.name)
            .set("startDate", format!("{:.3}", task.started))
            .set(
                "endDate",
                task.ended
                    .map(|time| format!("{time:.3}"))
                    .unwrap_or_default(),
            )
    });
    records.collect()
}
