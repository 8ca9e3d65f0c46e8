//! New VMs, as a creating request describes them.

use super::{hardware, reconfigure};
use crate::vcd::entity::referent;
use crate::vcd::error::{Error, Result};
use crate::vcd::estate::Estate;
use crate::vcd::switches::Support;
use crate::vcd::vm::{VcdVmSettings, Vm};
use crate::vcd::xml::{Element, element};

/// The VMs of a compose or recompose request.
pub(super) fn items(estate: &Estate, params: &Element) -> Result<Vec<Vm>> {
    let mut vms = Vec::new();
    for item in params.all("SourcedItem") {
        match estate.world.template(source_of(item)?) {
            Ok(template) => vms.extend(
                template
                    .vms(&estate.world)
                    .iter()
                    .map(|vm| copy(estate, vm)),
            ),
            Err(_) => vms.push(sourced(estate, item)?),
        }
    }
    for item in params.all("CreateItem") {
        vms.push(empty(estate, item)?);
    }
    Ok(vms)
}

/// Every VM of a template, changed by the `SourcedItem` that names it, if any.
pub(super) fn whole_template(estate: &Estate, params: &Element) -> Result<Vec<Vm>> {
    let originals = estate
        .world
        .template(source_of(params)?)?
        .vms(&estate.world);
    let instance = |original: &Vm| {
        let item = params
            .all("SourcedItem")
            .find(|item| source_of(item).is_ok_and(|id| id == original.id));
        item.map_or_else(|| Ok(copy(estate, original)), |item| sourced(estate, item))
    };
    originals.iter().map(instance).collect()
}

pub(super) fn sourced(estate: &Estate, item: &Element) -> Result<Vm> {
    let (world, source) = (&*estate.world, source_of(item)?);
    let switches = &world.switches;
    let mut vm = match world.template_vm(source) {
        Some(original) => copy(estate, &original),
        None => copy(estate, estate.vm(source)?.1),
    };
    let name = item
        .text_at("VmGeneralParams/Name")
        .or_else(|| item.find("Source")?.attribute("name"));
    if let Some(name) = name {
        name.clone_into(&mut vm.name);
    }
    if let Some(description) = item.text_at("VmGeneralParams/Description") {
        vm.settings.description = switches.description(Some(description))?;
    }
    if let Some(id) = item
        .text_at("VAppScopedLocalId")
        .filter(|_| switches.keeps_local_id)
    {
        id.clone_into(&mut vm.local_id);
    }
    let sections = item
        .find("InstantiationParams")
        .or(item.find("VmTemplateInstantiationParams"));
    for section in sections.iter().flat_map(|sections| &sections.children) {
        let support = match section.name.as_str() {
            "VmSpecSection" => switches.vm_spec_at_creation,
            "ovf:ProductSection" => switches.product_section_at_creation,
            "ovf:VirtualHardwareSection" => switches.hardware_at_creation,
            _ => Support::Applied,
        };
        if support.applies(&section.name)? {
            reconfigure::apply_section(world, &mut vm, section)?;
        }
    }
    for assignment in item.all("NetworkAssignment") {
        let inner = assignment.required_attribute("innerNetwork")?;
        for nic in vm
            .settings
            .nics
            .iter_mut()
            .filter(|nic| nic.network == inner)
        {
            assignment
                .required_attribute("containerNetwork")?
                .clone_into(&mut nic.network);
        }
    }
    // Upstream accepts chosen MAC addresses and `VmCapabilities` here, and ignores both.
    for nic in &mut vm.settings.nics {
        nic.mac.clear();
    }
    hardware::place(world, &mut vm.settings, item)?;
    hardware::check(&vm.settings)?;
    Ok(vm)
}

pub(super) fn empty(estate: &Estate, item: &Element) -> Result<Vm> {
    let (world, name) = (&*estate.world, item.required_attribute("name")?);
    if item.find("VmSpecSection").is_none() {
        return Err(Error::bad_request(
            "A VM without a source needs a VmSpecSection.",
        ));
    }
    let mut vm = Vm::new(
        name,
        VcdVmSettings::blank(name, world.default_storage_profile()),
    );
    vm.settings.description = world.switches.description(item.text_at("Description"))?;
    for section in &item.children {
        reconfigure::apply_section(world, &mut vm, section)?;
    }
    hardware::place(world, &mut vm.settings, item)?;
    hardware::check(&vm.settings)?;
    Ok(vm)
}

fn source_of(item: &Element) -> Result<uuid::Uuid> {
    referent(item.find("Source").unwrap_or(&element("Source")))
}

fn copy(estate: &Estate, original: &Vm) -> Vm {
    let mut settings = original.settings.clone();
    settings.disks.retain(|disk| disk.independent.is_none());
    for nic in &mut settings.nics {
        nic.mac.clear();
        nic.ip.take_if(|_| nic.mode != "MANUAL");
    }
    Vm {
        is_linked_clone: estate.world.fast_provisioning,
        default_properties: original.default_properties.clone(),
        ..Vm::new(&original.name, settings)
    }
}
