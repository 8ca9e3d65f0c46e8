//! Bringing a VM to a goal in as few tasks as the server allows.

use underpin_executor::Problem;
use underpin_values::Value;

use super::reconfigure::{self, due, vapp_of};
use super::{FORCE, disks};
use crate::api::{Editor, Request, Result, Writer, vapp_path, vm_path};
use crate::kinds::independent_disk::IndependentDisk;
use crate::kinds::{Kind, metadata, network, power, properties};
use crate::model::{Fields, meets, text};
use crate::xml::Element;

/// Whether a running VM must be stopped for this change.
pub(super) fn needs_stop(
    field: &str,
    wanted: &Value,
    live: &Value,
    forces_customization: bool,
) -> bool {
    let can_add =
        |flag| live.get(flag).as_bool() == Some(true) && wanted.as_i64() > live.get(field).as_i64();
    match field {
        "cpus" => !can_add("cpu_hot_add_enabled"),
        "memory" => !can_add("memory_hot_add_enabled"),
        "power_on" => wanted.as_bool() != Some(true),
        "network" => {
            let removed = live
                .get(field)
                .elements()
                .iter()
                .skip(wanted.elements().len());
            let pairs = live.get(field).elements().iter().zip(wanted.elements());
            let adapter = |nic: &Value| text(nic.get("adapter_type")).map(str::to_lowercase);
            let retyped = |(old, new): (&Value, &Value)| {
                new.get("adapter_type").is_unknown()
                    || adapter(new).is_some_and(|new| Some(new) != adapter(old))
            };
            removed
                .into_iter()
                .any(|nic| nic.get("is_primary").as_bool() == Some(true))
                || pairs.into_iter().any(retyped)
        }
        "cpu_cores"
        | "cpu_hot_add_enabled"
        | "memory_hot_add_enabled"
        | "os_type"
        | "firmware"
        | "hardware_version"
        | "expose_hardware_virtualization"
        | "disk"
        | "sizing_policy_id"
        | "boot_options"
        | "boot_options.efi_secure_boot" => true,
        _ => {
            forces_customization && (field == "computer_name" || field.starts_with("customization"))
        }
    }
}

/// Everything but the final power state. `overrides` are a new VM's `override_template_disk`.
pub(super) async fn configure<'a>(
    writer: Writer<'a>,
    id: &str,
    goal: &Fields,
    overrides: &[Value],
) -> Result<Editor<'a>> {
    let (vdc, path) = (writer.vdc, vm_path(id));
    let mut vm = writer.edit("vm", path.clone()).await?;
    let pending = due(vdc, &vm.document, goal);
    let live = crate::model::conform(
        &super::arguments::IN_VAPP,
        &Value::from_json(&reconfigure::shown(vdc, &vm.document)),
    );
    if pending
        .0
        .iter()
        .any(|(field, wanted)| needs_stop(field, wanted, &live, goal.has(FORCE)))
    {
        power::stop(&mut vm).await?;
    }
    if pending.has("network") {
        connect_standalone(writer, vapp_of(&vm.document), pending.get("network")).await?;
    }

    let resized = |vm: &Element| -> Result<Vec<Element>> {
        let edit = |disk| match overrides.iter().find(|slot| disks::is_at(disk, slot)) {
            Some(wanted) => disks::edited(vdc, disk, &Fields(wanted.entries().clone())),
            None => Ok(Element::clone(disk)),
        };
        disks::all(vm).map(edit).collect()
    };
    let changed_disks =
        |vm: &Element| resized(vm).map(|new| (!disks::all(vm).eq(&new)).then_some(new));
    let together = vm
        .step(|vm, _| reconfigure::everything(vdc, vm, &due(vdc, vm, goal), changed_disks(vm)?))
        .await;
    match together {
        // Not every server changes disks in one request with the rest.
        Err(error) if error.is_rejection() && changed_disks(&vm.document)?.is_some() => {
            vm.step(|vm, _| reconfigure::everything(vdc, vm, &due(vdc, vm, goal), None))
                .await?;
            vm.step(|vm, _| Ok(disks::rewrite(vm, resized(vm)?)))
                .await?;
        }
        outcome => outcome?,
    }
    vm.step(|vm, path| {
        let body = reconfigure::capabilities(vm, &due(vdc, vm, goal));
        Ok(body.map(|body| {
            Request::put(
                format!("{path}/vmCapabilities"),
                "vmCapabilitiesSection",
                body,
            )
        }))
    })
    .await?;
    vm.step(|vm, path| {
        let exposes = due(vdc, vm, goal)
            .get("expose_hardware_virtualization")
            .as_bool();
        let verb = exposes.map(|exposes| if exposes { "enable" } else { "disable" });
        Ok(verb.map(|verb| Request::action(format!("{path}/action/{verb}NestedHypervisor"))))
    })
    .await?;
    if pending.has("disk") {
        attach_exactly(&mut vm, goal.get("disk").elements()).await?;
    }
    properties::converge(writer, &path, goal).await?;
    metadata::converge(writer, &path, goal).await?;
    Ok(vm)
}

pub(super) async fn set_power(vm: &mut Editor<'_>, goal: &Fields) -> Result<()> {
    match goal.get("power_on").as_bool() {
        Some(true) if goal.has(FORCE) && !vm.document.is("deployed") => {
            vm.step(|_, path| {
                let body = Element::new("DeployVAppParams")
                    .having("powerOn", true)
                    .having("forceCustomization", true);
                Ok(Some(Request::post(
                    format!("{path}/action/deploy"),
                    "deployVAppParams",
                    body,
                )))
            })
            .await
        }
        Some(true) => power::start(vm).await,
        Some(false) if power::is_on(&vm.document) => power::stop(vm).await,
        _ => Ok(()),
    }
}

/// A standalone VM's hidden vApp has no resource that could attach its networks.
async fn connect_standalone(writer: Writer<'_>, vapp: &str, nics: &Value) -> Result<()> {
    let mut vapp = writer.edit("vApp", vapp_path(vapp)).await?;
    if !vapp.document.flag_at("autoNature") {
        return require_networks(&vapp.document, nics);
    }
    for name in nics
        .elements()
        .iter()
        .filter_map(|nic| text(nic.get("name")))
    {
        network::attach(&mut vapp, name, &Fields::default()).await?;
    }
    Ok(())
}

pub(super) fn require_networks(vapp: &Element, nics: &Value) -> Result<()> {
    let mut names = nics
        .elements()
        .iter()
        .filter_map(|nic| text(nic.get("name")));
    match names.find(|name| network::named(vapp, name).is_none()) {
        None => Ok(()),
        Some(name) => Err(Problem::error(format!(
            "the vApp {:?} has no network {name:?}",
            vapp.attribute("name")
        ))
        .hint("add a `vcd_vapp_org_network` or `vcd_vapp_network`, and make the VM depend on it")
        .at("network")
        .into()),
    }
}

pub(super) async fn attach_exactly(vm: &mut Editor<'_>, wanted: &[Value]) -> Result<()> {
    let is =
        |disk: &Element, wanted: &Value| meets(&Value::from_json(&disks::attachment(disk)), wanted);
    let unwanted =
        disks::attached(&vm.document).filter(|disk| !wanted.iter().any(|it| is(disk, it)));
    let unwanted: Vec<_> = unwanted
        .map(|disk| disk.at("Disk").attribute("href").to_owned())
        .collect();
    for href in unwanted {
        disks::plug(vm, &href, None).await?;
    }
    for slot in wanted {
        if !disks::attached(&vm.document).any(|disk| is(disk, slot)) {
            let vdc = vm.writer.vdc;
            let disk = vdc
                .client
                .get(&format!(
                    "disk/{}",
                    IndependentDisk.the_one(vdc, slot).await?.id
                ))
                .await?;
            disks::plug(vm, disk.attribute("href"), Some(slot)).await?;
        }
    }
    Ok(())
}

/// Deletes a VM. Its independent disks outlive it.
pub(super) async fn remove(writer: Writer<'_>, id: &str) -> Result<()> {
    let Some(mut vm) = writer.open("vm", vm_path(id)).await? else {
        return Ok(());
    };
    power::stop(&mut vm).await?;
    attach_exactly(&mut vm, &[]).await?;
    vm.delete().await
}
