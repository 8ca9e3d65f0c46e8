//! Resources and outputs.

use std::collections::BTreeMap;

use underpin_proto as pb;
use underpin_values::Value;

use super::plan::literal;
use super::{bold, escape, escape_lines, hang};
use crate::exit::Result;

pub(crate) fn resource(resource: &pb::show_reply::Item) -> Result<String> {
    let mut text = bold(format!("# {}", escape(&resource.address))).to_string();
    if resource.deposed {
        text += " (an old object that awaits deletion)";
    } else if !resource.owed.is_empty() {
        text += &format!(" (owed: {})", escape(&resource.owed));
    }
    text += &format!("\n{} {{\n", escape(&resource.r#type));
    let attributes = resource
        .attributes
        .as_ref()
        .map(Value::try_from)
        .transpose()?
        .unwrap_or_default();
    let attributes = without_nulls(&attributes);
    let set = || attributes.entries().iter();
    let width = set().map(|(name, _)| name.len()).max().unwrap_or(0);
    for (name, value) in set() {
        text += &format!("  {:width$} = {}\n", escape(name), hang(&literal(value), 2));
    }
    Ok(text + "}\n")
}

/// Nested blocks are mostly arguments that were left out.
fn without_nulls(value: &Value) -> Value {
    let pruned = value.map_members(|_, member| without_nulls(member));
    let unset = value
        .entries()
        .iter()
        .filter(|(_, member)| member.is_null() && !member.is_sensitive());
    unset.fold(pruned, |all, (name, _)| all.without(name))
}

pub(crate) fn outputs(outputs: &BTreeMap<String, pb::Value>) -> Result<String> {
    let line = |(name, value): (&String, &pb::Value)| {
        Ok(escape_lines(&format!(
            "{name} = {:#}\n",
            Value::try_from(value)?
        )))
    };
    outputs.iter().map(line).collect()
}

/// In the shape of `terraform output -json`. It is written by hand so that numbers keep every digit.
pub(crate) fn outputs_as_json(outputs: &BTreeMap<String, pb::Value>) -> Result<String> {
    let mut members = Vec::new();
    for (name, value) in outputs {
        let value = Value::try_from(value)?;
        members.push(format!(
            "\n  {}: {{\n    \"sensitive\": {},\n    \"type\": {},\n    \"value\": {}\n  }}",
            serde_json::Value::from(name.as_str()),
            value.contains_sensitive(),
            value.ty().to_json(),
            value.to_json_text()?,
        ));
    }
    Ok(if members.is_empty() {
        "{}\n".to_owned()
    } else {
        format!("{{{}\n}}\n", members.join(","))
    })
}
