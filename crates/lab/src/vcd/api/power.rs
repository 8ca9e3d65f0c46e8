//! Powering, deploying and deleting. An action on a vApp is one on each of its VMs.

use uuid::Uuid;

use crate::vcd::entity::{Entity, Kind};
use crate::vcd::error::{Result, require};
use crate::vcd::estate::{Estate, Stage};
use crate::vcd::router::Call;
use crate::vcd::switches::Share;
use crate::vcd::task::Job;
use crate::vcd::vm::Vm;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Deploy,
    PowerOn,
    /// Powers on with guest customization, which takes an undeployed VM.
    Recustomize,
    PowerOff,
    Reboot,
    Undeploy,
}

impl Action {
    fn applies_to(self, vm: &Vm) -> bool {
        vm.stage == Stage::Ready
            && match self {
                Self::Deploy | Self::Recustomize => !vm.deployed,
                Self::PowerOn => !vm.powered_on,
                Self::PowerOff | Self::Reboot => vm.powered_on,
                Self::Undeploy => vm.deployed,
            }
    }

    fn perform(self, estate: &mut Estate, id: Uuid) -> Result<()> {
        let vm = estate.vm_mut(id)?;
        match self {
            Self::Deploy => estate.deploy(id)?,
            Self::PowerOn | Self::Recustomize => estate.power_on(id)?,
            Self::PowerOff => vm.powered_on = false,
            Self::Reboot => vm.boots += 1,
            Self::Undeploy => (vm.powered_on, vm.deployed) = (false, false),
        }
        Ok(())
    }
}

pub(super) fn deploy(call: &Call, target: Entity) -> Result<Job> {
    let params = call.body("deployVAppParams", "DeployVAppParams")?;
    let action = match (
        params.attribute_flag("powerOn")?,
        params.attribute_flag("forceCustomization")?,
    ) {
        (Some(false), _) => Action::Deploy,
        (_, Some(true)) => Action::Recustomize,
        _ => Action::PowerOn,
    };
    Ok(job(target, action))
}

pub(super) fn undeploy(call: &Call, target: Entity) -> Result<Job> {
    let params = call.body("undeployVAppParams", "UndeployVAppParams")?;
    let action = params.text_at("UndeployPowerAction").unwrap_or("default");
    require(
        matches!(
            action,
            "powerOff" | "shutdown" | "suspend" | "force" | "default"
        ),
        format!("Invalid undeploy power action \"{action}\"."),
    )?;
    Ok(job(target, Action::Undeploy))
}

pub(super) fn job(target: Entity, action: Action) -> Job {
    let operation = match action {
        Action::Deploy | Action::PowerOn | Action::Recustomize => "vappDeploy",
        Action::PowerOff => "vappPowerOff",
        Action::Reboot => "vappReset",
        Action::Undeploy => "vappUndeployPowerOff",
    };
    let (whole, part) = (target.clone(), target.clone());
    Job::new(operation, target, move |estate| {
        act(estate, &whole, action, Share::All)
    })
    .on_failure(move |estate| {
        let share = estate.world.switches.failed_update_keeps();
        act(estate, &part, action, share)
    })
}

fn act(estate: &mut Estate, target: &Entity, action: Action, share: Share) -> Result<()> {
    let affected: Vec<_> = estate
        .vms()
        .filter(|(vapp, vm)| [vapp.id, vm.id].contains(&target.id) && action.applies_to(vm))
        .map(|(_, vm)| vm.id)
        .collect();
    let stops_vapp = action == Action::Undeploy
        && estate
            .vapp(target.id)
            .is_ok_and(|vapp| estate.is_deployed(vapp));
    let state = match action {
        Action::PowerOff | Action::Reboot | Action::Undeploy => "is not running",
        _ => "has nothing to start",
    };
    estate.world.switches.require_power_state(
        stops_vapp || !affected.is_empty(),
        format!(
            "The requested operation could not be executed since \"{}\" {state}.",
            target.name
        ),
    )?;
    for &vm in affected.iter().take(share.of(affected.len())) {
        action.perform(estate, vm)?;
    }
    if stops_vapp && share == Share::All {
        estate.vapp_mut(target.id)?.was_deployed = false;
    }
    Ok(())
}

pub(super) fn delete(estate: &Estate, call: &Call, target: Entity) -> Job {
    let id = target.id;
    if target.kind == Kind::Vm {
        return Job::new("vappDeleteVm", target, move |estate| delete_vm(estate, id));
    }
    let is_forced = call.parameter("force") == Some("true") && estate.world.switches.force_delete;
    Job::new("vdcDeleteVapp", target, move |estate| {
        let vapp = estate.vapp(id)?;
        estate.world.switches.require_power_state(
            is_forced || !estate.is_deployed(vapp),
            format!("The requested operation could not be executed on vApp \"{}\". Stop the vApp and try again.", vapp.name),
        )?;
        vapp.vms.iter().try_for_each(require_detached)?;
        estate.vapps.retain(|vapp| vapp.id != id);
        Ok(())
    })
}

pub(super) fn delete_vm(estate: &mut Estate, id: Uuid) -> Result<()> {
    let (_, vm) = estate.vm(id)?;
    estate.world.switches.require_power_state(
        !vm.deployed,
        format!("The requested operation could not be executed on VM \"{}\". Stop the VM and try again.", vm.name),
    )?;
    require_detached(vm)?;
    estate.remove_vm(id);
    Ok(())
}

fn require_detached(vm: &Vm) -> Result<()> {
    require(
        vm.settings
            .disks
            .iter()
            .all(|disk| disk.independent.is_none()),
        format!(
            "VM \"{}\" has independent disks attached. Detach them and try again.",
            vm.name
        ),
    )
}
