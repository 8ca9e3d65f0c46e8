//! Plans and state in the JSON formats of `terraform show -json`, secrets included.
//!
//! The documents are built as values of the language, whose numbers keep every digit.

mod changes;
mod flags;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use underpin_bus::Refusal;
use underpin_proto as pb;
use underpin_values::Value;

use self::changes::Change;
use self::snapshot::{Instance, Outputs};
use crate::{Planner, ticket};

/// Readers of these formats choose what to expect by it.
const TERRAFORM_VERSION: &str = "1.11.0";

pub(crate) async fn show_plan(
    planner: Arc<Planner>,
    request: pb::ShowPlanRequest,
) -> Result<pb::ShowPlanReply, Refusal> {
    let mut reply = pb::ShowPlanReply::default();
    let document = if request.details.is_empty() {
        stored(planner.load(&request.stack).await?)?
    } else {
        match ticket::open_details(&planner.options.key, &request.stack, &request.details) {
            Ok(details) => plan(&details)?,
            Err(problem) => {
                reply.diagnostics.push(problem);
                return Ok(reply);
            }
        }
    };
    reply.json = document.to_json_text()?;
    Ok(reply)
}

fn stored(stored: pb::State) -> Result<Value, Refusal> {
    let mut objects = Vec::new();
    for resource in &stored.resources {
        let deposed = resource.key.as_ref().map_or("", |key| &key.deposed);
        let instance = Instance::new(resource.address(), &resource.provider, deposed)?;
        let attributes = (resource.object.as_ref()).and_then(|object| object.attributes.as_ref());
        let mut object = instance.holding(&decode(attributes)?, &resource.depends_on);
        if resource.tainted {
            object.json = object.json.with("tainted", true);
        }
        objects.push(object);
    }
    let outputs = decode_all(&stored.outputs.unwrap_or_default().values)?;
    Ok(state(objects, &outputs))
}

fn state(objects: Vec<snapshot::Object>, outputs: &Outputs) -> Value {
    let document = Value::object([("format_version", "1.0".into())]);
    if objects.is_empty() && outputs.is_empty() {
        return document;
    }
    document
        .with("terraform_version", TERRAFORM_VERSION)
        .with("values", snapshot::values(objects, outputs))
}

fn plan(details: &pb::PlanDetails) -> Result<Value, Refusal> {
    let changes = details.items.iter().map(Change::new);
    let mut changes = changes.collect::<Result<Vec<_>, _>>()?;
    changes.sort_by(|a, b| a.instance.cmp(&b.instance));
    let before = decode_all(&details.outputs_before)?;
    let after = decode_all(&details.outputs_after)?;
    let variables = decode_all(&details.variables)?.into_iter();
    let variables = variables.map(|(name, value)| (name, Value::object([("value", value)])));
    let time = jiff::Timestamp::from_second(details.unix_millis / 1000)?;

    let prior = changes.iter().filter_map(Change::prior).collect();
    let acting = || changes.iter().filter(|_| !details.refresh_only);
    let planned = acting().filter_map(Change::planned).collect();
    let members = [
        ("format_version", "1.2".into()),
        ("terraform_version", TERRAFORM_VERSION.into()),
        ("timestamp", time.to_string().into()),
        ("errored", false.into()),
        ("variables", Value::object(variables)),
        ("prior_state", state(prior, &before)),
        ("planned_values", snapshot::values(planned, &after)),
        (
            "resource_drift",
            Value::tuple(changes.iter().filter_map(Change::drift)),
        ),
        (
            "resource_changes",
            Value::tuple(acting().filter_map(Change::json)),
        ),
        ("output_changes", changes::of_outputs(&before, &after)),
    ];
    Ok(without_empty(members))
}

/// An object of those members that say something.
fn without_empty(members: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    let is_empty = |value: &Value| {
        let is_container = value.as_elements().is_some() || value.as_entries().is_some();
        value.is_null()
            || value.as_str() == Some("")
            || is_container && value.members().count() == 0
    };
    Value::object(members.into_iter().filter(|(_, value)| !is_empty(value)))
}

fn decode(value: Option<&pb::Value>) -> Result<Value, pb::Malformed> {
    value.map_or(Ok(Value::NULL), Value::try_from)
}

fn decode_all(values: &BTreeMap<String, pb::Value>) -> Result<Outputs, pb::Malformed> {
    let decoded = |(name, value): (&String, _)| Ok((name.clone(), Value::try_from(value)?));
    values.iter().map(decoded).collect()
}
