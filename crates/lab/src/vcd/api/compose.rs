//! Creating vApps and standalone VMs, and changing what a vApp is made of.

use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::{metadata, networks, power, reconfigure, sources};
use crate::vcd::entity::{Entity, referent};
use crate::vcd::error::{Error, Result, require};
use crate::vcd::estate::{Estate, Stage, Vapp};
use crate::vcd::router::Call;
use crate::vcd::switches::Share;
use crate::vcd::task::Job;
use crate::vcd::vm::Vm;
use crate::vcd::xml::{Element, element};

/// The VMs that one request adds to a vApp and deletes from it.
#[derive(Clone)]
struct Composition {
    added: Vec<Uuid>,
    deleted: Vec<Uuid>,
    deploy: bool,
    power_on: bool,
}

impl Composition {
    /// Puts the new VMs into the vApp, where they are unresolved until the task ends.
    fn begin(draft: &mut Estate, vapp: Uuid, params: &Element, vms: Vec<Vm>) -> Result<Self> {
        let switches = &draft.world.switches;
        require(
            switches
                .sourced_items_max
                .is_none_or(|limit| vms.len() <= limit),
            "The request adds more VMs than one operation allows.",
        )?;
        let default = switches.compose_flags_default && !draft.vapp(vapp)?.standalone;
        Ok(Self {
            deploy: params.attribute_flag("deploy")?.unwrap_or(default),
            power_on: params.attribute_flag("powerOn")?.unwrap_or(default),
            deleted: params
                .all("DeleteItem")
                .map(referent)
                .collect::<Result<_>>()?,
            added: vms
                .into_iter()
                .map(|vm| draft.add_vm(vapp, vm))
                .collect::<Result<_>>()?,
        })
    }

    fn complete(&self, estate: &mut Estate) -> Result<()> {
        for &vm in &self.deleted {
            power::delete_vm(estate, vm)?;
        }
        for &vm in &self.added {
            resolve(estate, vm)?;
            if self.power_on {
                estate.power_on(vm)?;
            } else if self.deploy {
                estate.deploy(vm)?;
            }
        }
        Ok(())
    }

    /// Does a share of the work, powers nothing on, and removes the other new VMs.
    fn abandon(&self, estate: &mut Estate, share: Share) {
        for &vm in self.deleted.iter().take(share.of(self.deleted.len())) {
            estate.remove_vm(vm);
        }
        for (position, &vm) in self.added.iter().enumerate() {
            if position >= share.of(self.added.len()) || resolve(estate, vm).is_err() {
                estate.remove_vm(vm);
            }
        }
    }
}

fn resolve(estate: &mut Estate, vm: Uuid) -> Result<()> {
    estate.vm_mut(vm)?.stage = Stage::Ready;
    estate.connect(vm)
}

pub(super) fn compose(estate: &Estate, call: &Call) -> Result<Job> {
    let params = call.body("composeVAppParams", "ComposeVAppParams")?;
    let vms = sources::items(estate, &params)?;
    create(
        "vdcComposeVapp",
        estate,
        named_vapp(estate, &params)?,
        params,
        vms,
    )
}

pub(super) fn instantiate(estate: &Estate, call: &Call) -> Result<Job> {
    let params = call.body(
        "instantiateVAppTemplateParams",
        "InstantiateVAppTemplateParams",
    )?;
    let vms = sources::whole_template(estate, &params)?;
    create(
        "vdcInstantiateVapp",
        estate,
        named_vapp(estate, &params)?,
        params,
        vms,
    )
}

pub(super) fn standalone_from_template(estate: &Estate, call: &Call) -> Result<Job> {
    let params = call.body("instantiateVmTemplateParams", "InstantiateVmTemplateParams")?;
    let item = params
        .find("SourcedVmTemplateItem")
        .ok_or_else(|| Error::bad_request("A source VM is required."))?;
    let item = item.clone().with_all(params.find("ComputePolicy").cloned());
    standalone(estate, params, sources::sourced(estate, &item)?)
}

pub(super) fn standalone_empty(estate: &Estate, call: &Call) -> Result<Job> {
    let params = call.body("createVmParams", "CreateVmParams")?;
    let vm = sources::empty(estate, params.find("CreateVm").unwrap_or(&params))?;
    standalone(estate, params, vm)
}

fn standalone(estate: &Estate, params: Element, mut vm: Vm) -> Result<Job> {
    params.required_attribute("name")?.clone_into(&mut vm.name);
    if vm.settings.description.is_empty() {
        vm.settings.description = estate
            .world
            .switches
            .description(params.text_at("Description"))?;
    }
    let hidden = Vapp::new(&format!("{}-{}", vm.name, Uuid::new_v4()), true);
    create("vdcCreateVm", estate, hidden, params, vec![vm])
}

fn named_vapp(estate: &Estate, params: &Element) -> Result<Vapp> {
    let name = params.required_attribute("name")?;
    estate.check_vapp_name(name)?;
    Ok(Vapp {
        description: estate
            .world
            .switches
            .description(params.text_at("Description"))?,
        ..Vapp::new(name, false)
    })
}

fn create(
    operation: &'static str,
    estate: &Estate,
    vapp: Vapp,
    params: Element,
    vms: Vec<Vm>,
) -> Result<Job> {
    let (owner, id, mut draft) = (vapp.entity(), vapp.id, estate.clone());
    draft.vapps.push(vapp);
    apply_sections(&mut draft, id, params.find("InstantiationParams"))?;
    let composition = Composition::begin(&mut draft, id, &params, vms)?;
    let complete = move |estate: &mut Estate| {
        let lag = Duration::from_millis(estate.world.switches.unresolved_ms.into());
        let vapp = estate.vapp_mut(id)?;
        (vapp.stage, vapp.resolves_at) = (Stage::Ready, Instant::now() + lag);
        composition.complete(estate)
    };
    Ok(Job::new(operation, owner, complete)
        .starting_from(draft)
        .on_failure(move |estate| {
            let vapp = estate.vapp_mut(id)?;
            vapp.stage = Stage::Failed;
            for vm in &mut vapp.vms {
                vm.stage = Stage::Failed;
            }
            if !estate.world.switches.failed_compose_leaves_vapp {
                estate.vapps.retain(|vapp| vapp.id != id);
            }
            Ok(())
        }))
}

pub(super) fn recompose(estate: &Estate, call: &Call, vapp: Entity) -> Result<Job> {
    let params = call.body("recomposeVAppParams", "RecomposeVAppParams")?;
    let (id, mut draft) = (vapp.id, estate.clone());
    let composition =
        Composition::begin(&mut draft, id, &params, sources::items(estate, &params)?)?;
    for item in params
        .all("DeleteItem")
        .chain(params.all("ReconfigureItem"))
    {
        require(
            estate.vm(referent(item)?)?.0.id == id,
            "The VM is not part of this vApp.",
        )?;
    }
    let abandoned = composition.clone();
    let complete = move |estate: &mut Estate| {
        if let Some(name) = params.attribute("name").filter(|name| !name.is_empty())
            && name != estate.vapp(id)?.name
        {
            estate.check_vapp_name(name)?;
            name.clone_into(&mut estate.vapp_mut(id)?.name);
        }
        estate.vapp_mut(id)?.description = estate
            .world
            .switches
            .description(params.text_at("Description"))?;
        apply_sections(estate, id, params.find("InstantiationParams"))?;
        for item in params.all("ReconfigureItem") {
            if estate.world.switches.reconfigure_item.applies(&item.name)? {
                reconfigure::apply(estate, referent(item)?, item)?;
            }
        }
        composition.complete(estate)
    };
    Ok(Job::new("vdcRecomposeVapp", vapp, complete)
        .starting_from(draft)
        .on_failure(move |estate| {
            let share = estate.world.switches.failed_recompose_keeps;
            abandoned.abandon(estate, share);
            Ok(())
        }))
}

pub(super) fn replace_section(call: &Call, vapp: Entity, path: &str) -> Result<Job> {
    let (operation, body) = match path {
        "networkConfigSection" => (
            "vdcUpdateVappNetworkSection",
            call.body(path, "NetworkConfigSection")?,
        ),
        "leaseSettingsSection" => ("vdcUpdateVapp", call.body(path, "LeaseSettingsSection")?),
        "productSections" => ("vdcUpdateVapp", call.body(path, "ProductSectionList")?),
        _ => return Err(Error::not_found()),
    };
    let (id, sections) = (vapp.id, element("InstantiationParams").with(body));
    Ok(Job::new(operation, vapp, move |estate| {
        apply_sections(estate, id, Some(&sections))
    }))
}

fn apply_sections(estate: &mut Estate, id: Uuid, sections: Option<&Element>) -> Result<()> {
    let merge = estate.world.switches.product_sections_merge;
    for section in sections.iter().flat_map(|sections| &sections.children) {
        let vapp = estate.vapp_mut(id)?;
        match section.name.as_str() {
            "NetworkConfigSection" => networks::replace_all(estate, id, section)?,
            "LeaseSettingsSection" => {
                vapp.lease = (
                    lease(section, "DeploymentLeaseInSeconds")?,
                    lease(section, "StorageLeaseInSeconds")?,
                )
            }
            "ProductSectionList" | "ovf:ProductSection" => metadata::write_properties(
                section,
                merge,
                &mut vapp.guest_properties,
                &mut vapp.default_properties,
            )?,
            _ => {}
        }
    }
    Ok(())
}

fn lease(section: &Element, name: &str) -> Result<u32> {
    let seconds = section.value(name)?.unwrap_or(0);
    require(
        seconds == 0 || seconds >= 3600,
        "A lease must be at least one hour.",
    )?;
    Ok(seconds)
}
