//! Writes. Each handler reads a request and returns the job that carries it out.

mod compose;
mod disks;
mod hardware;
mod metadata;
mod networks;
mod power;
mod reconfigure;
mod sources;

use uuid::Uuid;

use self::power::Action;
use super::entity::{Entity, Kind};
use super::error::{Error, Result, require};
use super::estate::{Estate, Stage};
use super::router::Call;
use super::task::Job;
use super::{Cloud, VcdWorld};

/// Where under the VDC a standalone VM is made from a template, and where an empty one.
pub(super) fn standalone_paths(world: &VcdWorld) -> [&'static str; 2] {
    if world.switches.opaque_standalone_links {
        ["action/vm-from-template", "action/vm-from-nothing"]
    } else {
        ["action/instantiateVmTemplate", "action/createVm"]
    }
}

pub(super) fn job(cloud: &Cloud, call: &Call, kind: Kind, id: Uuid, below: &str) -> Result<Job> {
    let (estate, method) = (&cloud.estate, call.request.method.as_str());
    match (method, kind) {
        ("POST", Kind::Vdc) if id == cloud.world.vdc_entity().id => {
            return create(estate, call, below);
        }
        ("DELETE", Kind::Network) => return networks::delete(cloud, id),
        _ => {}
    }
    let target = estate.entity(kind, id)?;
    cloud.require_idle(&target)?;
    require(
        method == "DELETE"
            || !estate
                .vapp(id)
                .is_ok_and(|vapp| vapp.stage == Stage::Failed),
        "The vApp could not be created and can only be deleted.",
    )?;
    if let Some(key) = below.strip_prefix("metadata") {
        return metadata::write(estate, call, target, key.strip_prefix('/'));
    }
    match (method, kind, below) {
        ("PUT", Kind::Disk, "") => disks::update(call, target),
        ("DELETE", Kind::Disk, "") => Ok(disks::delete(target)),
        (_, Kind::Disk, _) => Err(Error::not_found()),
        ("DELETE", _, "") => Ok(power::delete(estate, call, target)),
        ("POST", _, "action/deploy") => power::deploy(call, target),
        ("POST", _, "action/undeploy") => power::undeploy(call, target),
        ("POST", _, "power/action/powerOn") => Ok(power::job(target, Action::PowerOn)),
        ("POST", _, "power/action/powerOff" | "power/action/shutdown") => {
            Ok(power::job(target, Action::PowerOff))
        }
        ("POST", _, "power/action/reboot" | "power/action/reset") => {
            Ok(power::job(target, Action::Reboot))
        }
        ("POST", Kind::Vapp, "action/recomposeVApp") => compose::recompose(estate, call, target),
        ("PUT", Kind::Vapp, _) => compose::replace_section(call, target, below),
        ("PUT", _, _) => reconfigure::replace_section(call, target, below),
        ("POST", Kind::Vm, _) => act_on_vm(cloud, call, target, below),
        _ => Err(Error::not_found()),
    }
}

fn create(estate: &Estate, call: &Call, below: &str) -> Result<Job> {
    let [from_template, empty] = standalone_paths(&estate.world);
    match below {
        "action/composeVApp" => compose::compose(estate, call),
        "action/instantiateVAppTemplate" => compose::instantiate(estate, call),
        "disk" => disks::create(estate, call),
        _ if below == from_template => compose::standalone_from_template(estate, call),
        _ if below == empty => compose::standalone_empty(estate, call),
        _ => Err(Error::not_found()),
    }
}

fn act_on_vm(cloud: &Cloud, call: &Call, vm: Entity, action: &str) -> Result<Job> {
    match action {
        "action/reconfigureVm" => reconfigure::reconfigure(call, vm),
        "action/consolidate" => Ok(reconfigure::consolidate(vm)),
        "action/enableNestedHypervisor" => Ok(reconfigure::nest_hypervisor(vm, true)),
        "action/disableNestedHypervisor" => Ok(reconfigure::nest_hypervisor(vm, false)),
        "disk/action/attach" => disks::attach(cloud, call, vm),
        "disk/action/detach" => disks::detach(cloud, call, vm),
        _ => Err(Error::not_found()),
    }
}
