//! What NetBox does to a virtual machine and its parts without being asked.

use crate::catalog::{DISK, MAC, MACHINE, VM_INTERFACE};
use crate::change::{self, Attempted, Batch};
use crate::compare::Plan;
use crate::preflight::Referenced;
use crate::record::{Fields, Identity, Record};
use crate::resource::Resource;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use underpin_executor::{Operation, Problem};

/// The detail of a first disk's create. NetBox replaces the machine's size with the sum of its
/// disks, and does not bring it back when the last one goes.
#[derive(Serialize, Deserialize)]
struct SizeBeforeDisks {
    machine: Identity,
    megabytes: u64,
}

pub(crate) fn is_written_by(resource: &Resource) -> bool {
    [MACHINE.path, DISK.path].contains(&resource.model.path)
}

/// What goes with a deleted object, as the end of a sentence.
pub(crate) fn contents(resource: &Resource) -> &'static str {
    match resource.model.noun {
        noun if noun == MACHINE.noun => ", with its interfaces, addresses, disks and services",
        noun if noun == VM_INTERFACE.noun => ", with its addresses",
        _ => "",
    }
}

fn has_disks(machine: &Fields) -> bool {
    machine.get("virtual_disk_count").as_u64() > Some(0)
}

/// Leaves to NetBox what it works out itself.
pub(crate) fn adjust(wanted: &mut Fields, live: &Fields) {
    if has_disks(live) {
        wanted.0.remove("disk");
    }
    // The site of the old cluster would be refused for the new one.
    let cluster = wanted.get("cluster");
    if !cluster.is_null() && !live.get("cluster").is_null() && cluster != live.get("cluster") {
        wanted.0.entry("site".to_owned()).or_default();
    }
}

pub(crate) fn check(plan: &mut Plan<'_>, referenced: &Referenced) {
    warn_of_overruled_size(plan);
    let machine = plan.changes.get("virtual_machine").as_u64();
    let machine = machine.and_then(|id| referenced.get(MACHINE.path)?.get(&id));
    let size = machine
        .filter(|machine| plan.resource.model.path == DISK.path && !has_disks(&machine.fields))
        .and_then(|machine| {
            Some(SizeBeforeDisks {
                machine: machine.identity(),
                megabytes: machine.fields.get("disk").as_u64()?,
            })
        });
    let create = (plan.comparison.work.iter_mut()).find(|work| work.operation == Operation::Create);
    if let Some((work, size)) = create.zip(size) {
        *work = work.clone().with_detail(&size);
    }
}

fn warn_of_overruled_size(plan: &mut Plan<'_>) {
    let (Some(config), Some(record)) = (&plan.subject.config, &plan.record) else {
        return;
    };
    for field in plan
        .resource
        .writable()
        .filter(|field| field.name == "disk")
    {
        let size = config.get(field.argument);
        let differs = field.is_set(size)
            && size.is_wholly_known()
            && !field.encode(size).unmet_by(&record.fields).is_empty();
        if differs && has_disks(&record.fields) {
            let warning = Problem::warning(format!(
                "`{}` has no effect on a machine with virtual disks",
                field.argument
            ));
            plan.comparison.problems.push(
                warning
                    .hint("leave it out: NetBox adds the disks up")
                    .at(field.argument),
            );
        }
    }
}

impl Batch<'_> {
    /// Completes the undo of disks' creates.
    pub(crate) async fn restore_disk_sizes(&self) -> Attempted<()> {
        let api = &self.netbox.api;
        for task in &self.job.tasks {
            let Some(size) = task.detail::<SizeBeforeDisks>()? else {
                continue;
            };
            let machine = api
                .by_id(&MACHINE, &[size.machine.id])
                .await?
                .into_values()
                .next();
            if machine.is_some_and(|machine| {
                machine.identity() == size.machine && machine.fields.get("disk").is_null()
            }) {
                let mut fields = Fields::default();
                fields.set("disk", size.megabytes);
                self.job.before_write().await?;
                api.patch(&MACHINE, &[(size.machine.id, fields)]).await?;
            }
        }
        Ok(())
    }

    /// An interface's MAC is a record of its own. Writing another to the interface would leave that
    /// record behind, so it is changed or deleted instead.
    pub(crate) async fn edit_mac_record(
        &self,
        interface: &mut Record,
        wanted: &Fields,
    ) -> Attempted<()> {
        let api = &self.netbox.api;
        let changes = wanted.unmet_by(&interface.fields);
        let (Some(mac), Some(id)) = (
            changes.0.get(MAC.key),
            interface.fields.get("primary_mac_address").as_u64(),
        ) else {
            return Ok(());
        };
        if mac.is_null() {
            if let Some((_, failure)) = change::remove(api, &MAC, &[id], Some(self.job))
                .await?
                .pop_first()
            {
                return Err(failure);
            }
            interface.fields.set("primary_mac_address", Json::Null);
        } else {
            let mut fields = Fields::default();
            fields.set(MAC.key, mac.clone());
            self.job.before_write().await?;
            api.patch(&MAC, &[(id, fields)]).await?;
        }
        interface.fields.set(MAC.key, mac.clone());
        Ok(())
    }
}
