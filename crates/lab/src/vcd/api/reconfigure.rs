//! Changing a VM, by `reconfigureVm` or section by section.

use std::sync::Arc;

use uuid::Uuid;

use super::{hardware, metadata, networks};
use crate::vcd::VcdWorld;
use crate::vcd::entity::Entity;
use crate::vcd::error::{Error, Result, require};
use crate::vcd::estate::Estate;
use crate::vcd::router::Call;
use crate::vcd::task::Job;
use crate::vcd::vm::{Fields, Vm};
use crate::vcd::xml::{Element, element};

const COMPUTER_NAME_CHARS_MAX: usize = 63;

pub(super) fn reconfigure(call: &Call, vm: Entity) -> Result<Job> {
    let (body, id) = (call.body("vm", "Vm")?, vm.id);
    body.required_attribute("name")?;
    let first_half = compute_only(&body);
    Ok(
        Job::new("vappUpdateVm", vm, move |estate| apply(estate, id, &body)).on_failure(
            move |estate| {
                if estate.world.switches.failed_update_half_applies {
                    apply(estate, id, &first_half)
                } else {
                    Ok(())
                }
            },
        ),
    )
}

/// The request without its disks and its other sections.
fn compute_only(body: &Element) -> Element {
    let mut part = body.clone();
    part.children.retain(|child| {
        matches!(
            child.name.as_str(),
            "Description" | "VmSpecSection" | "ComputePolicy"
        )
    });
    for child in &mut part.children {
        child.children.retain(|child| child.name != "DiskSection");
    }
    part
}

/// Applies a `Vm` or `ReconfigureItem` element. Sections that it leaves out stay as they are.
pub(super) fn apply(estate: &mut Estate, id: Uuid, body: &Element) -> Result<()> {
    let (vapp, vm) = estate.vm(id)?;
    let name = body.required_attribute("name")?;
    if name != vm.name {
        estate.check_vm_name(vapp.id, name)?;
    }
    edit(estate, id, |world, vm| {
        let (switches, before) = (&world.switches, vm.settings.clone());
        name.clone_into(&mut vm.name);
        vm.settings.description = switches.description(body.text_at("Description"))?;
        let mut sends_disks = false;
        for section in &body.children {
            if section.name != "VmSpecSection" || section.attribute_flag("Modified")? == Some(true)
            {
                sends_disks |= section.find("DiskSection").is_some();
                apply_section(world, vm, section)?;
            }
        }
        let after = &vm.settings;
        let changes_disks = after.disks != before.disks;
        let changes_compute = (after.cpus, after.cores, after.memory_mb)
            != (before.cpus, before.cores, before.memory_mb);
        require(
            switches.combined_reconfigure || !(changes_disks && changes_compute),
            "Disks cannot be changed together with CPU or memory.",
        )?;
        require(
            !switches.unchanged_disk_section_fails || changes_disks || !sends_disks,
            "The disk section does not change any disk.",
        )
        .map_err(Error::late)?;
        hardware::place(world, &mut vm.settings, body)
    })
}

pub(super) fn replace_section(call: &Call, vm: Entity, path: &str) -> Result<Job> {
    let section = match path {
        "networkConnectionSection" => call.body(path, "NetworkConnectionSection")?,
        "guestCustomizationSection" => call.body(path, "GuestCustomizationSection")?,
        "productSections" => call.body(path, "ProductSectionList")?,
        "vmCapabilities" => call.body("vmCapabilitiesSection", "VmCapabilities")?,
        "virtualHardwareSection/cpu" | "virtualHardwareSection/memory" => {
            let item = Element {
                name: "ovf:Item".to_owned(),
                ..call.body("rasdItem", "Item")?
            };
            element("ovf:VirtualHardwareSection").with(item)
        }
        _ => return Err(Error::not_found()),
    };
    Ok(update(vm, move |world, vm| {
        apply_section(world, vm, &section)
    }))
}

pub(super) fn consolidate(vm: Entity) -> Job {
    update(vm, |world, vm| {
        vm.is_linked_clone = false;
        world
            .switches
            .require_power_state(!vm.powered_on, "The VM must be powered off.")
    })
}

pub(super) fn nest_hypervisor(vm: Entity, is_enabled: bool) -> Job {
    update(vm, move |_, vm| {
        vm.settings.nested_hypervisor = is_enabled;
        Ok(())
    })
}

fn update(vm: Entity, change: impl Fn(&VcdWorld, &mut Vm) -> Result<()> + Send + 'static) -> Job {
    let id = vm.id;
    Job::new("vappUpdateVm", vm, move |estate| edit(estate, id, &change))
}

/// Makes a change, and checks that the result is valid and the VM's power state allows it.
fn edit(
    estate: &mut Estate,
    id: Uuid,
    change: impl FnOnce(&VcdWorld, &mut Vm) -> Result<()>,
) -> Result<()> {
    let world = Arc::clone(&estate.world);
    let vm = estate.vm_mut(id)?;
    let before = vm.settings.clone();
    change(&world, vm)?;
    hardware::check(&vm.settings)?;
    world.switches.require_power_state(
        !vm.powered_on || hardware::can_change_live(&before, &vm.settings),
        format!(
            "The VM \"{}\" must be powered off for this change.",
            vm.name
        ),
    )?;
    estate.connect(id)
}

/// Elements that are not sections are passed over.
pub(super) fn apply_section(world: &VcdWorld, vm: &mut Vm, section: &Element) -> Result<()> {
    let settings = &mut vm.settings;
    match section.name.as_str() {
        "VmSpecSection" => hardware::apply_spec(world, vm, section)?,
        "ovf:VirtualHardwareSection" => hardware::apply_items(world, vm, section)?,
        "NetworkConnectionSection" => networks::replace_nics(settings, section)?,
        "GuestCustomizationSection" => customize(&mut settings.customization, section)?,
        "BootOptions" => settings.boot_options = fields(section),
        "VmCapabilities" => {
            settings.cpu_hot_add = section.flag("CpuHotAddEnabled")?.unwrap_or(false);
            settings.memory_hot_add = section.flag("MemoryHotAddEnabled")?.unwrap_or(false);
        }
        "ProductSectionList" | "ovf:ProductSection" => metadata::write_properties(
            section,
            world.switches.product_sections_merge,
            &mut settings.guest_properties,
            &mut vm.default_properties,
        )?,
        _ => {}
    }
    Ok(())
}

fn customize(customization: &mut Fields, section: &Element) -> Result<()> {
    let mut given = fields(section);
    given.remove("VirtualMachineId");
    if let Some(name) = given.get("ComputerName") {
        require(
            name.len() <= COMPUTER_NAME_CHARS_MAX
                && name
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || "-.".contains(letter))
                && !name.chars().all(|letter| letter.is_ascii_digit()),
            format!("Invalid computer name \"{name}\"."),
        )?;
    }
    // Values that are left out are reset, but a VM always has these two.
    customization.retain(|name, _| name == "ComputerName");
    customization.insert("Enabled".to_owned(), "false".to_owned());
    customization.extend(given);
    Ok(())
}

pub(super) fn fields(parent: &Element) -> Fields {
    let values = parent
        .children
        .iter()
        .filter(|child| child.name != "ovf:Info" && !child.text.is_empty());
    values
        .map(|child| (child.name.clone(), child.text.clone()))
        .collect()
}
