//! A VM and its sections.

use uuid::Uuid;

use super::{
    CREATED, common_links, description_and_tasks, editable, product_section, product_sections,
};
use crate::vcd::entity::{Entity, Kind, id_in};
use crate::vcd::error::{Error, Result};
use crate::vcd::estate::{Estate, Vapp};
use crate::vcd::vm::{BUSES, Fields, VcdNic, VcdVmDisk, VcdVmSettings, Vm};
use crate::vcd::xml::{Element, element, leaf, section};
use crate::vcd::{Cloud, schema};

const CPU_MHZ: u64 = 1000;

pub(super) fn part(cloud: &Cloud, id: Uuid, path: &str) -> Result<Element> {
    let (vapp, vm) = cloud.estate.vm(id)?;
    let (entity, settings) = (vm.entity(), &vm.settings);
    let alone = |item| Element {
        name: "Item".to_owned(),
        ..editable(item, &entity, path, "rasdItem")
    };
    Ok(match path {
        "" => whole(cloud, vapp, vm, true),
        "networkConnectionSection" => connections(&entity, settings),
        "guestCustomizationSection" => customization(&entity, settings),
        "productSections" => product_sections(&entity, properties(vm)),
        "vmCapabilities" => capabilities(&entity, settings),
        "virtualHardwareSection" => hardware(settings),
        "virtualHardwareSection/cpu" => alone(cpu_item(settings)),
        "virtualHardwareSection/memory" => alone(memory_item(settings)),
        _ => return Err(Error::not_found()),
    })
}

pub(super) fn whole(cloud: &Cloud, vapp: &Vapp, vm: &Vm, with_spec: bool) -> Element {
    let (entity, settings) = (vm.entity(), &vm.settings);
    let policy = |tag, name: &Option<String>| {
        name.as_ref().map(|name| {
            Kind::Policy
                .fixed(name)
                .tag(tag)
                .set("type", "application/json")
        })
    };
    entity
        .tag("Vm")
        .set("status", vm.status() as i32)
        .set("deployed", vm.deployed)
        .set("nestedHypervisorEnabled", settings.nested_hypervisor)
        .with_all(common_links(
            &entity,
            vm.deployed,
            !vm.powered_on,
            vm.powered_on,
        ))
        .with(entity.link_below("reconfigureVm", "action/reconfigureVm", "vm"))
        .with(entity.link_below(
            "disk:attach",
            "disk/action/attach",
            "diskAttachOrDetachParams",
        ))
        .with(entity.link_below(
            "disk:detach",
            "disk/action/detach",
            "diskAttachOrDetachParams",
        ))
        .with_all(
            (!vm.powered_on).then(|| entity.link_below("consolidate", "action/consolidate", "")),
        )
        .with(vapp.entity().link("up"))
        .with_all(description_and_tasks(cloud, vm.id, &settings.description))
        .with_all(with_spec.then(|| spec(&cloud.estate, settings)))
        .with_all(sections(&entity, vm))
        .with(leaf("DateCreated", CREATED))
        .with(leaf("VAppScopedLocalId", &vm.local_id))
        .with(capabilities(&entity, settings))
        .with(
            Kind::StorageProfile
                .fixed(&settings.storage_profile)
                .tag("StorageProfile"),
        )
        .with(
            element("ComputePolicy")
                .with_all(policy("VmPlacementPolicy", &settings.placement_policy))
                .with_all(policy("VmSizingPolicy", &settings.sizing_policy)),
        )
        .with(element("BootOptions").with_all(in_order("BootOptions", &settings.boot_options)))
}

pub(super) fn in_template(cloud: &Cloud, vm: &Vm, tag: &str) -> Element {
    let entity = Kind::TemplateVm.entity(vm.id, &vm.name);
    entity
        .tag(tag)
        .set("status", vm.status() as i32)
        .with(leaf("Description", ""))
        .with(spec(&cloud.estate, &vm.settings))
        .with_all(sections(&entity, vm))
        .with(leaf("VAppScopedLocalId", vm.id))
        .with(leaf("DateCreated", CREATED))
}

fn sections(entity: &Entity, vm: &Vm) -> impl Iterator<Item = Element> {
    let settings = &vm.settings;
    [
        hardware(settings),
        connections(entity, settings),
        customization(entity, settings),
    ]
    .into_iter()
    .chain(properties(vm))
}

fn properties(vm: &Vm) -> Option<Element> {
    product_section(&vm.settings.guest_properties, &vm.default_properties)
}

fn in_order(parent: &str, fields: &Fields) -> impl Iterator<Item = Element> {
    schema::child_names(parent).filter_map(|name| Some(leaf(name, fields.get(name)?)))
}

fn spec(estate: &Estate, settings: &VcdVmSettings) -> Element {
    let resource = |name, amount: u64, allocation| {
        element(name)
            .with(leaf("Configured", amount))
            .with_all(in_order(name, allocation))
    };
    let disks = settings
        .disks
        .iter()
        .map(|disk| disk_settings(estate, settings, disk));
    section("VmSpecSection", "Virtual Machine specification")
        .set("Modified", false)
        .with(leaf("OsType", &settings.os_type))
        .with(leaf("Firmware", &settings.firmware))
        .with(leaf("NumCpus", settings.cpus))
        .with(leaf("NumCoresPerSocket", settings.cores))
        .with(resource(
            "CpuResourceMhz",
            u64::from(settings.cpus) * CPU_MHZ,
            &settings.cpu_allocation,
        ))
        .with(resource(
            "MemoryResourceMb",
            settings.memory_mb,
            &settings.memory_allocation,
        ))
        .with(element("DiskSection").with_all(disks))
        .with(leaf("HardwareVersion", &settings.hardware_version))
        .with(leaf("VirtualCpuType", "VM64"))
        .with(leaf("TimeSyncWithHost", false))
}

fn storage_profile(settings: &VcdVmSettings, disk: &VcdVmDisk) -> Entity {
    Kind::StorageProfile.fixed(
        disk.storage_profile
            .as_ref()
            .unwrap_or(&settings.storage_profile),
    )
}

fn disk_settings(estate: &Estate, settings: &VcdVmSettings, disk: &VcdVmDisk) -> Element {
    let independent = disk
        .independent
        .as_deref()
        .and_then(id_in)
        .and_then(|id| estate.disk(id).ok());
    element("DiskSettings")
        .with(leaf("DiskId", disk.id))
        .with(leaf("SizeMb", disk.size_mb))
        .with(leaf("UnitNumber", disk.unit))
        .with(leaf("BusNumber", disk.bus))
        .with(leaf("AdapterType", disk.adapter))
        .with(leaf("ThinProvisioned", true))
        .with_all(independent.map(|disk| disk.entity().tag("Disk")))
        .with(storage_profile(settings, disk).tag("StorageProfile"))
        .with(leaf("overrideVmDefault", disk.storage_profile.is_some()))
        .with(element("IopsAllocation").with(leaf("Reservation", disk.iops)))
}

fn hardware(settings: &VcdVmSettings) -> Element {
    let controller_id = |disk: &VcdVmDisk| 100 + disk.adapter * 10 + disk.bus;
    let mut controllers: Vec<_> = settings.disks.iter().collect();
    controllers.dedup_by_key(|disk| controller_id(disk));
    let controllers = controllers.into_iter().map(|disk| {
        let (bus_type, sub_type) = bus_of(disk.adapter);
        element("ovf:Item")
            .with(leaf("rasd:Address", disk.bus))
            .with(leaf("rasd:ElementName", format!("Controller {}", disk.bus)))
            .with(leaf("rasd:InstanceID", controller_id(disk)))
            .with(leaf("rasd:ResourceSubType", sub_type))
            .with(leaf("rasd:ResourceType", bus_type))
    });
    let disks = settings.disks.iter().zip(1..).map(|(disk, number)| {
        let (bus_type, sub_type) = bus_of(disk.adapter);
        let host = element("rasd:HostResource")
            .set("vcloud:capacity", disk.size_mb)
            .set("vcloud:busType", bus_type)
            .set("vcloud:busSubType", sub_type)
            .set(
                "vcloud:storageProfileHref",
                storage_profile(settings, disk).href(),
            )
            .set(
                "vcloud:storageProfileOverrideVmDefault",
                disk.storage_profile.is_some(),
            );
        element("ovf:Item")
            .with(leaf("rasd:AddressOnParent", disk.unit))
            .with(leaf("rasd:Description", "Hard disk"))
            .with(leaf("rasd:ElementName", format!("Hard disk {number}")))
            .with(host)
            .with(leaf("rasd:InstanceID", disk.id))
            .with(leaf("rasd:Parent", controller_id(disk)))
            .with(leaf("rasd:ResourceType", 17))
    });
    section(
        "ovf:VirtualHardwareSection",
        "Virtual hardware requirements",
    )
    .with_all(controllers)
    .with_all(disks)
    .with(cpu_item(settings))
    .with(memory_item(settings))
}

fn bus_of(adapter: u32) -> (&'static str, &'static str) {
    let bus = BUSES.iter().find(|(each, ..)| *each == adapter);
    bus.map_or(("", ""), |&(_, bus_type, sub_type)| (bus_type, sub_type))
}

fn cpu_item(settings: &VcdVmSettings) -> Element {
    quantity_item(3, "hertz * 10^6", "virtual CPU(s)", settings.cpus.into())
        .with(leaf("vmw:CoresPerSocket", settings.cores))
}

fn memory_item(settings: &VcdVmSettings) -> Element {
    quantity_item(4, "byte * 2^20", "MB of memory", settings.memory_mb)
}

fn quantity_item(resource_type: u32, units: &str, noun: &str, quantity: u64) -> Element {
    element("ovf:Item")
        .with(leaf("rasd:AllocationUnits", units))
        .with(leaf("rasd:ElementName", format!("{quantity} {noun}")))
        .with(leaf("rasd:InstanceID", resource_type))
        .with(leaf("rasd:ResourceType", resource_type))
        .with(leaf("rasd:VirtualQuantity", quantity))
}

fn connections(vm: &Entity, settings: &VcdVmSettings) -> Element {
    let connection = |nic: &VcdNic| {
        element("NetworkConnection")
            .set("network", &nic.network)
            .with(leaf("NetworkConnectionIndex", nic.index))
            .with_all(nic.ip.as_ref().map(|ip| leaf("IpAddress", ip)))
            .with(leaf("IsConnected", nic.connected))
            .with(leaf("MACAddress", &nic.mac))
            .with(leaf("IpAddressAllocationMode", &nic.mode))
            .with(leaf("NetworkAdapterType", &nic.adapter))
    };
    let section = section(
        "NetworkConnectionSection",
        "Specifies the available VM network connections",
    )
    .with_all(
        (!settings.nics.is_empty())
            .then(|| leaf("PrimaryNetworkConnectionIndex", settings.primary_nic)),
    )
    // Backwards, because upstream promises no order.
    .with_all(settings.nics.iter().rev().map(connection));
    editable(
        section,
        vm,
        "networkConnectionSection",
        "networkConnectionSection",
    )
}

fn customization(vm: &Entity, settings: &VcdVmSettings) -> Element {
    let name = "GuestCustomizationSection";
    let section = section(name, "Specifies Guest OS Customization Settings")
        .with_all(in_order(name, &settings.customization));
    editable(
        section,
        vm,
        "guestCustomizationSection",
        "guestCustomizationSection",
    )
}

fn capabilities(vm: &Entity, settings: &VcdVmSettings) -> Element {
    editable(
        element("VmCapabilities"),
        vm,
        "vmCapabilities",
        "vmCapabilitiesSection",
    )
    .with(leaf("MemoryHotAddEnabled", settings.memory_hot_add))
    .with(leaf("CpuHotAddEnabled", settings.cpu_hot_add))
}
