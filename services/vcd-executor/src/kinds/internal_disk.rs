//! `vcd_vm_internal_disk`: an entry in a VM's list of disks.

use std::sync::LazyLock;

use serde_json::Value as Json;
use underpin_executor::{Impact, Problem, Session, async_trait};
use underpin_values::Value;

use super::vm::{self, Vm, disks};
use super::{Candidate, Change, Handle, Holding, Kind, Order, Removal, common_arguments, power};
use crate::api::{Error, Result, Vdc, Writer, vm_path};
use crate::model::{Argument, Fields, Role, plain};
use crate::xml::Element;

const SLOT: [&str; 5] = [
    "vapp_name",
    "vm_name",
    "bus_type",
    "bus_number",
    "unit_number",
];

static ARGUMENTS: LazyLock<Vec<Argument>> = LazyLock::new(|| {
    let own = [
        Argument::text("vapp_name").identity().required(),
        Argument::text("vm_name").identity().required(),
        Argument::choice("bus_type", disks::BUS_TYPES)
            .identity()
            .required(),
        Argument::number("bus_number").identity().required(),
        Argument::number("unit_number").identity().required(),
        Argument::number("size_in_mb")
            .at_least(1)
            .role(Role::Growing)
            .required(),
        Argument::number("iops").computed(),
        Argument::text("storage_profile").computed(),
        Argument::flag("allow_vm_reboot")
            .role(Role::Local)
            .or(false),
        Argument::flag("thin_provisioned").result(),
    ];
    itertools::chain!(common_arguments(), own).collect()
});

pub(super) struct InternalDisk;

#[async_trait]
impl Kind for InternalDisk {
    fn type_name(&self) -> &'static str {
        "vcd_vm_internal_disk"
    }

    fn noun(&self) -> &'static str {
        "internal disk"
    }

    fn arguments(&self) -> &'static [Argument] {
        &ARGUMENTS
    }

    fn import_path(&self) -> &'static [&'static str] {
        &["vapp_name", "vm_name", "disk_id"]
    }

    fn takes_marker(&self) -> bool {
        false
    }

    fn is_part_of_parent(&self) -> bool {
        true
    }

    fn unique_id(&self, handle: &Handle) -> String {
        format!("{}/{}", handle.parent, handle.id)
    }

    fn describe(&self, names: &Value) -> String {
        let [_, vm, bus_type, bus, unit] = SLOT.map(|name| plain(names.get(name)));
        match names.get("disk_id").as_str() {
            Some(id) => format!("the disk {id} of the VM {vm:?}"),
            None => format!("the {bus_type} disk {bus}:{unit} of the VM {vm:?}"),
        }
    }

    fn holdings(&self, body: &Value) -> Vec<Holding> {
        vec![Holding::new(
            "slot",
            &SLOT.map(|name| body.get(name)),
            format!("the place of {}", self.describe(body)),
        )]
    }

    async fn preflight_creation(
        &self,
        _vdc: &Vdc,
        _session: &Session,
        config: &Value,
    ) -> Result<Vec<Problem>> {
        Ok(Vec::from_iter(restart_warning(config)))
    }

    async fn foresee_removal(&self, _vdc: &Vdc, _handle: &Handle, live: &Value) -> Result<Removal> {
        Ok(Removal {
            warning: restart_warning(live),
            ..Removal::default()
        })
    }

    fn impact(
        &self,
        _field: &str,
        _wanted: &Value,
        live: &Value,
        _config: &Value,
    ) -> std::result::Result<Impact, Problem> {
        Ok(if restarts(live) {
            Impact::Restart
        } else {
            Impact::Live
        })
    }

    async fn parent(&self, vdc: &Vdc, names: &Value) -> Result<String> {
        Ok(Vm::InVapp.the_one(vdc, &vm_names(names)).await?.id)
    }

    async fn lookup(&self, vdc: &Vdc, names: &Value) -> Result<Vec<Handle>> {
        let mut found = Vec::new();
        for Handle { id, .. } in Vm::InVapp.lookup(vdc, &vm_names(names)).await? {
            found.extend(matching(&vdc.client.get(&vm_path(&id)).await?, &id, names));
        }
        Ok(found)
    }

    async fn read(&self, vdc: &Vdc, handle: &Handle) -> Result<Option<Json>> {
        let vm = vdc
            .entity("vm", &vm_path(&handle.parent))
            .await?
            .unwrap_or_default();
        let Some(mut attributes) = with_id(&vm, &handle.id).map(disks::shown) else {
            return Ok(None);
        };
        attributes["id"] = handle.id.as_str().into();
        attributes["vm_name"] = vm.attribute("name").into();
        attributes["vapp_name"] = vm::vapp_name(vdc, &vm).await?.into();
        Ok(Some(attributes))
    }

    async fn launch(&self, writer: Writer<'_>, parent: &str, orders: &[Order]) -> Result<()> {
        for order in orders {
            let disk = disks::edited(writer.vdc, &disks::blank(&order.config), &order.goal)?;
            let add = |vm: &Element| Ok(disks::all(vm).cloned().chain([disk.clone()]).collect());
            rewrite(writer, parent, restarts(&order.config), add).await?;
        }
        Ok(())
    }

    async fn candidates(
        &self,
        writer: Writer<'_>,
        parent: &str,
        names: &Value,
    ) -> Result<Vec<Candidate>> {
        let vm = writer
            .settled("vm", &vm_path(parent))
            .await?
            .unwrap_or_default();
        if vm.exists() {
            // An attempt that was cut short may have left the VM stopped.
            rewrite(writer, parent, false, |vm| {
                Ok(disks::all(vm).cloned().collect())
            })
            .await?;
        }
        let candidate = |handle| Candidate {
            handle,
            description: String::new(),
            is_sound: true,
        };
        Ok(matching(&vm, parent, names)
            .into_iter()
            .map(candidate)
            .collect())
    }

    async fn brace(
        &self,
        vdc: &Vdc,
        handle: &Handle,
        live: &Value,
        _config: &Value,
        change: &mut Change,
    ) -> Result<()> {
        change.preserve("allow_vm_reboot", restarts(live).into());
        if change.goal.has("storage_profile") {
            let vm = vdc.client.get(&vm_path(&handle.parent)).await?;
            let overrides =
                with_id(&vm, &handle.id).is_some_and(|disk| disk.flag_at("overrideVmDefault"));
            change.before.set(disks::OVERRIDES, overrides);
        }
        Ok(())
    }

    async fn converge(&self, writer: Writer<'_>, handle: &Handle, goal: &Fields) -> Result<()> {
        let edit = |vm: &Element| {
            let ours = with_id(vm, &handle.id).ok_or_else(Error::vanished)?;
            let edit = |disk| {
                if disk == ours {
                    disks::edited(writer.vdc, disk, goal)
                } else {
                    Ok(Element::clone(disk))
                }
            };
            disks::all(vm).map(edit).collect()
        };
        rewrite(
            writer,
            &handle.parent,
            goal.get("allow_vm_reboot").as_bool() == Some(true),
            edit,
        )
        .await
    }

    async fn remove(&self, writer: Writer<'_>, handle: &Handle, attributes: &Value) -> Result<()> {
        if writer
            .vdc
            .entity("vm", &vm_path(&handle.parent))
            .await?
            .is_none()
        {
            return Ok(());
        }
        let others = |vm: &Element| {
            Ok(disks::all(vm)
                .filter(|disk| Some(*disk) != with_id(vm, &handle.id))
                .cloned()
                .collect())
        };
        rewrite(writer, &handle.parent, restarts(attributes), others).await
    }
}

/// Gives a VM the disks that `wanted` lists, stopping it for that if `stops`.
async fn rewrite(
    writer: Writer<'_>,
    vm: &str,
    stops: bool,
    wanted: impl Fn(&Element) -> Result<Vec<Element>> + Sync,
) -> Result<()> {
    let mut editor = writer.edit("vm", vm_path(vm)).await?;
    if stops
        && power::is_on(&editor.document)
        && disks::rewrite(&editor.document, wanted(&editor.document)?).is_some()
    {
        writer.note_stopped(&[vm.to_owned()]).await?;
        power::stop(&mut editor).await?;
    }
    let outcome = editor
        .step(|vm, _| Ok(disks::rewrite(vm, wanted(vm)?)))
        .await;
    if writer.recall_stopped()?.is_some() {
        return outcome.and(power::start(&mut editor).await);
    }
    outcome
}

/// IDE disks cannot be changed while their VM runs.
fn restarts(body: &Value) -> bool {
    body.get("bus_type").as_str() == Some("ide")
        && body.get("allow_vm_reboot").as_bool() == Some(true)
}

fn restart_warning(body: &Value) -> Option<Problem> {
    let summary = format!(
        "the VM {} is restarted for this IDE disk, if it is running",
        body.get("vm_name")
    );
    restarts(body).then(|| Problem::warning(summary).at("allow_vm_reboot"))
}

fn vm_names(names: &Value) -> Value {
    names.with("name", names.get("vm_name"))
}

fn with_id<'a>(vm: &'a Element, id: &str) -> Option<&'a Element> {
    disks::internal(vm).find(|disk| disk.text_at("DiskId") == id)
}

fn matching(vm: &Element, vm_id: &str, names: &Value) -> Vec<Handle> {
    let is_it = |disk: &&Element| {
        disks::is_at(disk, names) || names.get("disk_id").as_str() == Some(disk.text_at("DiskId"))
    };
    disks::internal(vm)
        .filter(is_it)
        .map(|disk| Handle::new(disk.text_at("DiskId"), vm_id))
        .collect()
}
