//! `netbox_primary_ip`, which is one field of a virtual machine. Every step writes that field, and
//! is undone by writing back what it held.

use crate::catalog::ADDRESS;
use crate::change::{Attempted, Batch};
use crate::compare::Plan;
use crate::preflight::Referenced;
use crate::record::{Fields, Identity, Record, as_text, host};
use serde::{Deserialize, Serialize};
use underpin_executor::{Done, Operation, Outcome, Problem, Task};
use underpin_values::{Type, Value};

const ADDRESS_ID: &str = "ip_address_id";

/// The checkpoint of any step.
#[derive(Serialize, Deserialize)]
struct Earlier {
    machine: Identity,
    fields: Fields,
}

fn version(arguments: &Value) -> u64 {
    arguments.get("ip_address_version").as_u64().unwrap_or(4)
}

fn field(arguments: &Value) -> String {
    format!("primary_ip{}", version(arguments))
}

/// A machine's primary IP as if it were a record, with the machine's identity. `None` if it has none.
pub(crate) fn view(arguments: &Value, machine: &Record) -> Option<Record> {
    let name = field(arguments);
    let mut fields = Fields::default();
    fields.set("address", machine.fields.get(&name).as_u64()?);
    fields.set("virtual_machine", machine.id);
    fields.set("version", version(arguments));
    fields.set("created", machine.fields.text("created"));
    fields.set(
        "display",
        format!(
            "{} of {}",
            as_text(&machine.raw[&name]["address"]),
            machine.fields.text("name")
        ),
    );
    Some(Record {
        fields,
        ..machine.clone()
    })
}

pub(crate) fn check(plan: &mut Plan<'_>, referenced: &Referenced) {
    let address = plan.changes.get("address").as_u64();
    let address = address.and_then(|id| referenced.get(ADDRESS.path)?.get(&id));
    let (Some(address), Some(config)) = (address, &plan.subject.config) else {
        return;
    };
    let is_v6 = host(address.fields.text(ADDRESS.key)).is_some_and(|host| host.is_ipv6());
    let (actual, wanted) = (if is_v6 { 6 } else { 4 }, version(config));
    if actual != wanted && !plan.is_open("version") {
        let problem = Problem::error(format!("{} is not IPv{wanted}", address.title(&ADDRESS)));
        plan.comparison.problems.push(
            problem
                .hint(format!("set `ip_address_version = {actual}`"))
                .at(ADDRESS_ID),
        );
    }
}

impl Batch<'_> {
    pub(crate) async fn set_primary(&self) -> Attempted<Vec<Outcome>> {
        let (tasks, machines) = (&self.job.tasks, self.machines().await?);
        let (mut edits, mut checkpoints) = (Vec::new(), Vec::new());
        for (task, machine) in tasks.iter().zip(&machines) {
            let Some(machine) = machine else {
                edits.push(Err(self.vanished()));
                continue;
            };
            let wanted = self.wanted_primary(task, machine)?;
            let earlier = Earlier {
                machine: machine.identity(),
                fields: machine.fields.named_by(&wanted),
            };
            checkpoints.push((task, task.saved()?.unwrap_or(earlier)));
            edits.push(Ok((machine.clone(), wanted)));
        }
        self.job.checkpoint(&checkpoints).await?;
        let outcome = |((task, before), after): ((&Task, Option<Record>), Attempted<Record>)| {
            if matches!(self.job.operation, Operation::Create | Operation::Update) {
                let arguments = task
                    .object
                    .as_ref()
                    .map_or(&task.config, |object| &object.attributes);
                let record = view(arguments, &after?).ok_or_else(|| self.vanished())?;
                let object = self.resource.object(self.intent(task), &record);
                return Ok(Done::with(object).summary(record.title(self.resource.model)));
            }
            before.map(|_| after).transpose()?;
            if self.job.operation == Operation::Delete {
                return Ok(Done::gone());
            }
            // Its successor may set the very same address, which the delete must then leave alone.
            let mut parked = task.stored()?.clone();
            parked.attributes = parked
                .attributes
                .with(ADDRESS_ID, Value::null(Type::Number));
            Ok(Done::with(parked))
        };
        let edited = self.edit(edits).await?;
        Ok(tasks
            .iter()
            .zip(machines)
            .zip(edited)
            .map(outcome)
            .collect())
    }

    pub(crate) async fn restore_primary(&self) -> Attempted<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for task in &self.job.tasks {
            outcomes.push(self.restore_one_primary(task).await);
        }
        Ok(outcomes)
    }

    async fn restore_one_primary(&self, task: &Task) -> Outcome {
        let mut object = task
            .object
            .clone()
            .filter(|_| self.job.operation != Operation::Create);
        if let Some(Earlier { machine, fields }) = task.saved()? {
            if let (Some(object), Some(address)) =
                (&mut object, fields.0.values().find_map(|id| id.as_u64()))
            {
                object.attributes = object.attributes.with(ADDRESS_ID, address);
            }
            let found = self
                .netbox
                .api
                .by_id(self.resource.model, &[machine.id])
                .await?;
            let edits = found
                .into_values()
                .filter(|record| record.identity() == machine);
            for edited in self
                .edit(edits.map(|record| Ok((record, fields.clone()))).collect())
                .await?
            {
                edited?;
            }
        }
        Ok(object.map_or_else(Done::gone, Done::with))
    }

    /// Each task's machine, if it exists.
    async fn machines(&self) -> Attempted<Vec<Option<Record>>> {
        if self.job.operation != Operation::Create {
            return self.owned().await;
        }
        let id = |task: &Task| task.config.get("virtual_machine_id").as_u64();
        let ids: Vec<_> = self.job.tasks.iter().filter_map(id).collect();
        let machines = self.netbox.api.by_id(self.resource.model, &ids).await?;
        Ok((self.job.tasks.iter())
            .map(|task| machines.get(&id(task)?).cloned())
            .collect())
    }

    fn wanted_primary(&self, task: &Task, machine: &Record) -> Attempted<Fields> {
        let mut wanted = Fields::default();
        if self.job.operation == Operation::Create {
            wanted.set(&field(&task.config), task.config.get(ADDRESS_ID).as_u64());
            return Ok(wanted);
        }
        let stored = &task.stored()?.attributes;
        let name = field(stored);
        if self.job.operation == Operation::Update {
            wanted.set(
                &name,
                task.ignored
                    .overlay(&task.config, stored)
                    .get(ADDRESS_ID)
                    .as_u64(),
            );
        } else if machine.fields.get(&name).as_u64() == stored.get(ADDRESS_ID).as_u64() {
            wanted.set(&name, None::<u64>);
        }
        Ok(wanted)
    }
}
