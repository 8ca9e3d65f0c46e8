//! Metadata and guest properties.

use std::collections::{BTreeMap, BTreeSet};

use crate::vcd::entity::Entity;
use crate::vcd::error::{Error, Result, require};
use crate::vcd::estate::Estate;
use crate::vcd::router::Call;
use crate::vcd::session::Role;
use crate::vcd::task::Job;
use crate::vcd::vm::{SYSTEM_PREFIX, VcdMetadataValue};
use crate::vcd::xml::{Element, parse};

const KEY_CHARS_MAX: usize = 256;

pub(super) fn write(estate: &Estate, call: &Call, owner: Entity, key: Option<&str>) -> Result<Job> {
    let key = key.map(|key| key.strip_prefix("GENERAL/").unwrap_or(key));
    let entries = match (call.request.method.as_str(), key) {
        ("POST", None) => {
            let body = call.body("metadata", "Metadata")?;
            let entry =
                |entry: &Element| read_entry(call, entry.text_at("Key").unwrap_or_default(), entry);
            body.all("MetadataEntry")
                .map(entry)
                .collect::<Result<_>>()?
        }
        ("PUT", Some(key)) => {
            let body = call.body("metadata.value", "MetadataValue")?;
            vec![read_entry(
                call,
                key.strip_prefix(SYSTEM_PREFIX).unwrap_or(key),
                &body,
            )?]
        }
        ("DELETE", Some(key)) => return delete(call, owner, key.to_owned()),
        _ => return Err(Error::not_found()),
    };
    let kept = estate
        .world
        .switches
        .failed_update_keeps()
        .of(entries.len());
    let merge = |count: usize| {
        let (owner, entries) = (owner.clone(), entries.clone());
        move |estate: &mut Estate| {
            estate
                .metadata_mut(&owner)?
                .extend(entries.iter().take(count).cloned());
            Ok(())
        }
    };
    Ok(Job::new("metadataUpdate", owner.clone(), merge(entries.len())).on_failure(merge(kept)))
}

fn delete(call: &Call, owner: Entity, key: String) -> Result<Job> {
    authorize(call, &key)?;
    Ok(Job::new("metadataDelete", owner.clone(), move |estate| {
        estate
            .metadata_mut(&owner)?
            .remove(&key)
            .map(drop)
            .ok_or_else(Error::forbidden)
    }))
}

fn authorize(call: &Call, key: &str) -> Result<()> {
    if key.starts_with(SYSTEM_PREFIX) && call.role != Role::SystemAdministrator {
        return Err(Error::forbidden());
    }
    Ok(())
}

fn read_entry(call: &Call, key: &str, entry: &Element) -> Result<(String, VcdMetadataValue)> {
    require(
        (1..=KEY_CHARS_MAX).contains(&key.chars().count()),
        "A metadata key has 1 to 256 characters.",
    )?;
    let visibility = entry.find("Domain").map_or(Ok("READWRITE"), |domain| {
        domain.required_attribute("visibility")
    })?;
    let key = match (entry.text_at("Domain").unwrap_or("GENERAL"), visibility) {
        ("GENERAL", "READWRITE") => key.to_owned(),
        ("SYSTEM", "READONLY" | "PRIVATE") => format!("{SYSTEM_PREFIX}{key}"),
        (domain, _) => {
            return Err(Error::bad_request(format!(
                "Visibility {visibility} is not valid in domain {domain}."
            )));
        }
    };
    authorize(call, &key)?;
    let kind = entry
        .find("TypedValue")
        .unwrap_or(entry)
        .required_attribute("xsi:type")?;
    let kind = kind.rsplit(':').next().unwrap_or(kind);
    let text = entry.text_at("TypedValue/Value").unwrap_or_default();
    let value = match kind {
        "MetadataStringValue" => text.to_owned(),
        "MetadataNumberValue" => parse::<i64>(text, "Value")?.to_string(),
        "MetadataBooleanValue" => (entry.flag("TypedValue/Value")? == Some(true)).to_string(),
        "MetadataDateTimeValue" => format!("{:.3}", parse::<jiff::Timestamp>(text, "Value")?),
        _ => {
            return Err(Error::bad_request(format!(
                "cvc-elt.4.2: Cannot resolve '{kind}' to a type definition."
            )));
        }
    };
    Ok((
        key,
        VcdMetadataValue {
            value,
            kind: kind.to_owned(),
            visibility: visibility.to_owned(),
        },
    ))
}

/// Applies a `ProductSectionList`, or a single section, which only ever adds.
pub(super) fn write_properties(
    given: &Element,
    merge: bool,
    values: &mut BTreeMap<String, String>,
    defaults: &mut BTreeSet<String>,
) -> Result<()> {
    if given.name == "ProductSectionList" && !merge {
        values.clear();
        defaults.clear();
    }
    let sections = given.all("ovf:ProductSection").chain([given]);
    for property in sections.flat_map(|section| section.all("ovf:Property")) {
        let key = property.required_attribute("ovf:key")?;
        property.required_attribute("ovf:type")?;
        let value = if let Some(child) = property.find("ovf:Value") {
            defaults.remove(key);
            child.required_attribute("ovf:value")?
        } else {
            defaults.insert(key.to_owned());
            property.attribute("ovf:value").unwrap_or_default()
        };
        values.insert(key.to_owned(), value.to_owned());
    }
    Ok(())
}
