//! Turns state into a file that Terraform and OpenTofu accept.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use underpin_language::{InstanceAddress, InstanceKey, Mode};
use underpin_proto as pb;
use underpin_values::Value;

use super::{VERSION, bridged, read, values, without_keys};
use crate::diagnostics::{decode, malformed};

/// The last release that both tools descend from.
const TERRAFORM_VERSION: &str = "1.5.7";

type Outcome<T> = Result<T, pb::Diagnostic>;

/// The id of the `first_run` makes the lineage of a stack that was never imported.
pub(super) fn write(state: &pb::State, first_run: &str) -> Outcome<String> {
    let mut document = match &state.heritage {
        Some(heritage) => kept(&heritage.json)?,
        None => json!({
            "version": VERSION,
            "terraform_version": TERRAFORM_VERSION,
            "lineage": lineage(first_run),
        }),
    };
    let serial = state.heritage.as_ref().map_or(0, |it| it.serial);
    document["serial"] = serial.saturating_add(state.state_revision).into();
    document["outputs"] = outputs(state, &document["outputs"])?;

    let mut entries = BTreeMap::new();
    for entry in document["resources"].as_array().into_iter().flatten() {
        if let Some(address) = read::address(entry, &entry["instances"][0]) {
            entries.insert((address, String::new()), entry.clone());
        }
    }
    for resource in &state.resources {
        let key = resource.key.clone().unwrap_or_default();
        let address: InstanceAddress =
            (key.address.parse()).map_err(|_| malformed("an address in state", &key.address))?;
        let entry = entry(resource, &address, &key.deposed)?;
        entries.insert((address, key.deposed), entry);
    }
    document["resources"] = grouped(entries);
    Ok(format!("{document:#}\n"))
}

fn kept(text: &str) -> Outcome<Json> {
    let members = serde_json::from_str(text).map(Json::Object);
    members.map_err(|_| malformed("what state keeps of Terraform's", "It is not JSON."))
}

fn lineage(first_run: &str) -> String {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&Sha256::digest(first_run)[..16]);
    let uuid = uuid::Builder::from_random_bytes(bytes).into_uuid();
    uuid.to_string()
}

fn outputs(state: &pb::State, imported: &Json) -> Outcome<Json> {
    let output = |(name, value): (&String, &pb::Value)| {
        let (value, old) = (decode(Some(value))?, &imported[name]);
        let is_same = values::read_typed(old).is_some_and(|old| old.same_data(&value));
        if is_same && (old["sensitive"] == true) == value.contains_sensitive() {
            return Ok((name.clone(), old.clone()));
        }
        let mut output = values::write_typed(&value);
        if value.contains_sensitive() {
            output["sensitive"] = true.into();
        }
        Ok((name.clone(), output))
    };
    let all = state.outputs.iter().flat_map(|outputs| &outputs.values);
    all.map(output).collect::<Outcome<_>>().map(Json::Object)
}

/// Joins the entries of each resource's instances.
fn grouped(entries: BTreeMap<(InstanceAddress, String), Json>) -> Json {
    let mut resources: BTreeMap<_, Json> = BTreeMap::new();
    for ((address, _), mut entry) in entries {
        let resource = address.resource();
        // Terraform's own order, so that the two files can be compared line by line.
        let place = (
            resource.module().clone(),
            resource.mode() == Mode::Managed,
            resource.type_name().to_owned(),
            resource.name().to_owned(),
        );
        let siblings = resources.get_mut(&place);
        match siblings.and_then(|first| first["instances"].as_array_mut()) {
            Some(instances) => instances.push(entry["instances"][0].take()),
            None => drop(resources.insert(place, entry)),
        }
    }
    resources.into_values().collect()
}

/// An entry of `resources`, with just this instance.
fn entry(resource: &pb::Resource, address: &InstanceAddress, deposed: &str) -> Outcome<Json> {
    let inherited = resource.inherited.as_ref();
    let mut entry = match inherited {
        Some(inherited) => kept(&inherited.json)?,
        None => json!({ "instances": [{}] }),
    };
    let (whole, module) = (address.resource(), address.resource().module());
    set(
        &mut entry,
        "module",
        (!module.is_root()).then(|| module.to_string()),
    );
    let is_data = address.mode() == Mode::Data;
    entry["mode"] = if is_data { "data" } else { "managed" }.into();
    entry["type"] = resource.r#type.as_str().into();
    entry["name"] = whole.name().into();
    if inherited.is_none_or(|inherited| inherited.provider != resource.provider) {
        entry["provider"] = resource.provider.as_str().into();
    }

    let instance = &mut entry["instances"][0];
    let key = address.key().map(|key| match key {
        InstanceKey::Index(index) => json!(index),
        InstanceKey::Name(name) => json!(name),
    });
    set(instance, "index_key", key);
    set(instance, "status", resource.tainted.then_some("tainted"));
    if !deposed.is_empty() && instance["deposed"] != deposed {
        // Terraform insists on eight characters.
        instance["deposed"] = hex::encode(&Sha256::digest(deposed)[..4]).into();
    }
    match inherited.map(|inherited| inherited.first_seen.as_ref()) {
        Some(None) => {}
        Some(Some(first_seen)) => restate(instance, resource, &decode(Some(first_seen))?)?,
        None => restate(instance, resource, &Value::NULL)?,
    }
    Ok(entry)
}

/// Writes what we know of the object over what the file said, if there was one.
fn restate(instance: &mut Json, resource: &pb::Resource, first_seen: &Value) -> Outcome<()> {
    let object = resource.object.clone().unwrap_or_default();
    let attributes = decode(object.attributes.as_ref())?;
    if resource.is_bridged() {
        bridged::restate(instance, &object)?;
    } else {
        if instance["schema_version"].is_null() {
            instance["schema_version"] = object.schema_version.into();
        }
        merge_attributes(instance, resource, &attributes, first_seen);
    }

    let mut secrets = list(&instance["sensitive_attributes"]);
    // Terraform does not mark this copy of the input, and would plan to take a mark off.
    let marked = match resource.r#type.as_str() {
        "terraform_data" => attributes.without("output"),
        _ => attributes,
    };
    for path in values::write_sensitive_paths(&marked) {
        if !secrets.contains(&path) {
            secrets.push(path);
        }
    }
    instance["sensitive_attributes"] = secrets.into();

    let named = resource.depends_on.iter().map(|name| without_keys(name));
    let named: BTreeSet<String> = named.collect();
    // Terraform's list has the indirect ones too, but may be outdated once ours has any other.
    let listed = list(&instance["dependencies"]);
    if named.iter().any(|name| !listed.contains(&json!(name))) {
        instance["dependencies"] = json!(named);
    }
    Ok(())
}

fn merge_attributes(instance: &mut Json, resource: &pb::Resource, now: &Value, first_seen: &Value) {
    let (now, then) = (spelt(resource, now), spelt(resource, first_seen));
    let imported = instance["attributes"].take();
    instance["attributes"] = if resource.r#type == "terraform_data" {
        now.clone()
    } else {
        merged(&imported, &then, &now)
    };
    if now["id"] == then["id"] && !imported["id"].is_null() {
        instance["attributes"]["id"] = imported["id"].clone();
    }
}

/// Only Terraform's own type has attributes of any type, and those are written with theirs.
fn spelt(resource: &pb::Resource, attributes: &Value) -> Json {
    let attribute = |(name, value): (&String, &Value)| {
        let is_dynamic = resource.r#type == "terraform_data" && name != "id" && !value.is_null();
        let write = if is_dynamic {
            values::write_typed
        } else {
            values::plain
        };
        (name.clone(), write(value))
    };
    Json::Object(attributes.entries().iter().map(attribute).collect())
}

/// Our value `now`, with all that the `imported` one had and we never knew.
fn merged(imported: &Json, then: &Json, now: &Json) -> Json {
    match (imported, now) {
        (Json::Object(old), Json::Object(new)) => {
            let mut members = old.clone();
            members.retain(|name, _| new.contains_key(name) || then.get(name).is_none());
            for (name, value) in new {
                if old.contains_key(name) || *value != then[name] {
                    members.insert(name.clone(), merged(&imported[name], &then[name], value));
                }
            }
            Json::Object(members)
        }
        (Json::Array(old), Json::Array(new)) if old.len() == new.len() => (0..new.len())
            .map(|index| merged(&old[index], &then[index], &new[index]))
            .collect(),
        // We leave it out, or spell it in another way than the provider did.
        _ if now == then && (is_blank(now) || !is_alike(imported, now)) => imported.clone(),
        _ => now.clone(),
    }
}

fn is_blank(json: &Json) -> bool {
    json.is_null() || json.as_array().is_some_and(Vec::is_empty)
}

fn is_alike(a: &Json, b: &Json) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

fn list(json: &Json) -> Vec<Json> {
    json.as_array().cloned().unwrap_or_default()
}

pub(super) fn set(object: &mut Json, name: &str, value: Option<impl Into<Json>>) {
    match (value, object.as_object_mut()) {
        (Some(value), Some(members)) => drop(members.insert(name.to_owned(), value.into())),
        (None, Some(members)) => drop(members.remove(name)),
        (_, None) => {}
    }
}
