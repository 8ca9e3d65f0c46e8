//! NetBox's objects, in the form in which they are written.

use crate::custom;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

pub(crate) const CUSTOM_FIELD: &str = "custom_fields.";

pub(crate) type Tags = BTreeSet<String>;

/// One of NetBox's tables.
#[derive(Debug)]
pub(crate) struct Model {
    /// Under `/api/`.
    pub(crate) path: &'static str,
    pub(crate) noun: &'static str,
    /// The field that people know an object by.
    pub(crate) key: &'static str,
    /// What custom fields call it. Empty if we write none of its custom fields.
    pub(crate) label: &'static str,
}

/// Fields that NetBox validates together, and so must get together.
const COMPANIONS: &[&[&str]] = &[
    &["protocol", "ports"],
    &["parent_object_type", "parent_object_id"],
    &["assigned_object_type", "assigned_object_id"],
    &["scope_type", "scope_id"],
];

/// Field values: a reference is an id, a choice its value, tags are sorted names, and each custom
/// field is an entry of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fields(pub(crate) BTreeMap<String, Json>);

impl Fields {
    pub(crate) fn get(&self, name: &str) -> &Json {
        self.0.get(name).unwrap_or(&Json::Null)
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        self.get(name).as_str().unwrap_or_default()
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<Json>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub(crate) fn tags(&self) -> Tags {
        Tags::deserialize(self.get("tags")).unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These fields with `changes` made.
    pub(crate) fn and(&self, changes: &Fields) -> Fields {
        Fields(
            self.0
                .clone()
                .into_iter()
                .chain(changes.0.clone())
                .collect(),
        )
    }

    /// Those of these fields that `live` does not meet.
    pub(crate) fn unmet_by(&self, live: &Fields) -> Fields {
        let is_unmet = |(name, wanted): &(String, Json)| match live.get(name) {
            live if name.starts_with(CUSTOM_FIELD) => !custom::agree(live, wanted),
            Json::String(text) if text.is_empty() && wanted.is_null() => false,
            live => !same(live, wanted),
        };
        Fields(self.0.clone().into_iter().filter(is_unmet).collect())
    }

    /// The values here of the fields that `other` names.
    pub(crate) fn named_by(&self, other: &Fields) -> Fields {
        Fields(
            other
                .0
                .keys()
                .map(|name| (name.clone(), self.get(name).clone()))
                .collect(),
        )
    }

    /// These changes, with the live values of whatever must be sent along.
    pub(crate) fn accompanied(mut self, live: &Fields) -> Fields {
        for group in COMPANIONS {
            if group.iter().any(|name| self.0.contains_key(*name)) {
                for name in *group {
                    self.0
                        .entry((*name).to_owned())
                        .or_insert_with(|| live.get(name).clone());
                }
            }
        }
        self
    }

    /// The body of a request.
    pub(crate) fn body(&self) -> Json {
        let mut body = json!({});
        for (name, value) in &self.0 {
            match name.strip_prefix(CUSTOM_FIELD) {
                Some(custom) => body["custom_fields"][custom] = value.clone(),
                None if name == "tags" => {
                    body[name] = self.tags().iter().map(|tag| json!({"name": tag})).collect();
                }
                // NetBox returns null for no mode, but does not accept it.
                None if name == "mode" => body[name] = as_text(value).into(),
                None => body[name] = value.clone(),
            }
        }
        body
    }
}

/// Equal, where 2 and 2.0 are the same number.
pub(crate) fn same(left: &Json, right: &Json) -> bool {
    left == right || ((left.is_f64() || right.is_f64()) && left.as_f64() == right.as_f64())
}

/// Empty for null.
pub(crate) fn as_text(json: &Json) -> String {
    match json {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Proves that a record is the one that we made: a restored database can use an id again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) id: u64,
    /// In UTC, whatever time zone NetBox is set to.
    created: Option<String>,
}

/// An object as NetBox returned it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Map<String, Json>")]
pub(crate) struct Record {
    pub(crate) id: u64,
    pub(crate) fields: Fields,
    pub(crate) raw: Json,
}

impl Record {
    pub(crate) fn identity(&self) -> Identity {
        Identity {
            id: self.id,
            created: self
                .fields
                .text("created")
                .parse()
                .ok()
                .as_ref()
                .map(jiff::Timestamp::to_string),
        }
    }

    /// Such as `prefix 192.0.2.0/24`.
    pub(crate) fn title(&self, model: &Model) -> String {
        format!("{} {}", model.noun, self.fields.text(model.key))
    }
}

impl TryFrom<Map<String, Json>> for Record {
    type Error = &'static str;

    fn try_from(object: Map<String, Json>) -> Result<Self, Self::Error> {
        let plain = |json: &Json| json.get("value").or(json.get("id")).unwrap_or(json).clone();
        let mut fields = Fields::default();
        for (name, json) in &object {
            match (name.as_str(), json) {
                ("tags", Json::Array(tags)) => {
                    let names: BTreeSet<_> =
                        tags.iter().filter_map(|tag| tag["name"].as_str()).collect();
                    fields.set(name, json!(names));
                }
                ("custom_fields", Json::Object(custom)) => {
                    for (name, json) in custom {
                        fields.set(&format!("{CUSTOM_FIELD}{name}"), custom::as_written(json));
                    }
                }
                ("tagged_vlans" | "ports" | "asns", Json::Array(items)) => {
                    let numbers: BTreeSet<_> = items
                        .iter()
                        .filter_map(|item| plain(item).as_u64())
                        .collect();
                    fields.set(name, json!(numbers));
                }
                ("local_context_data" | "config_context", _) => fields.set(name, json.clone()),
                _ => fields.set(name, plain(json)),
            }
        }
        Ok(Self {
            id: fields.get("id").as_u64().ok_or("an object has no id")?,
            fields,
            raw: object.into(),
        })
    }
}

/// The address in `192.0.2.1/24`.
pub(crate) fn host(cidr: &str) -> Option<IpAddr> {
    Some(cidr.parse::<ipnet::IpNet>().ok()?.addr())
}
