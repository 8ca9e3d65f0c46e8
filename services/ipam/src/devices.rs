//! The data source `netbox_devices`, which finds any number of objects.

use crate::api::{Api, Query};
use crate::catalog::DEVICE;
use crate::field::Kind::{self, Derived};
use crate::field::{Field, number};
use crate::record::{Record, as_text, host};
use regex::Regex;
use serde_json::Value as Json;
use underpin_executor::Problem;
use underpin_values::{Nesting, Schema, Type, Value};

pub(crate) const NAME: &str = "netbox_devices";

const FILTERS: &[&str] = &[
    "asset_tag",
    "cluster_id",
    "device_type_id",
    "location_id",
    "name",
    "rack_id",
    "region",
    "role_id",
    "site_id",
    "status",
    "tags",
    "tenant_id",
];

const fn text(argument: &'static str) -> Field {
    Field::new(argument, Kind::Text(usize::MAX))
}

const fn id(argument: &'static str, name: &'static str) -> Field {
    Field::new(argument, Kind::Integer(u64::MAX)).stored_as(name)
}

const fn derived_text(argument: &'static str, derive: fn(&Json) -> Value) -> Field {
    Field::new(argument, Derived(|| Type::String, derive))
}

const fn derived_number(argument: &'static str, derive: fn(&Json) -> Value) -> Field {
    Field::new(argument, Derived(|| Type::Number, derive))
}

const FIELDS: &[Field] = &[
    text("name"),
    text("asset_tag"),
    text("comments"),
    text("config_context"),
    text("description"),
    text("local_context_data"),
    text("serial"),
    text("status"),
    text("rack_face").stored_as("face"),
    id("device_id", "id"),
    id("cluster_id", "cluster"),
    id("device_type_id", "device_type"),
    id("location_id", "location"),
    id("platform_id", "platform"),
    id("rack_id", "rack"),
    id("role_id", "role"),
    id("site_id", "site"),
    id("tenant_id", "tenant"),
    Field::new("tags", Kind::Tags),
    Field::new("custom_fields", Kind::CustomFields),
    derived_text("model", |device| {
        as_text(&device["device_type"]["model"]).into()
    }),
    derived_text("oob_ip", |device| bare(&device["oob_ip"])),
    derived_text("primary_ipv4", |device| bare(&device["primary_ip4"])),
    derived_text("primary_ipv6", |device| bare(&device["primary_ip6"])),
    derived_number("manufacturer_id", |device| {
        device["device_type"]["manufacturer"]["id"].as_u64().into()
    }),
    derived_number("rack_position", |device| {
        number(device["position"].as_f64())
    }),
];

/// A nested address without its mask.
fn bare(address: &Json) -> Value {
    let host = address["address"].as_str().and_then(host);
    host.map(|host| host.to_string()).unwrap_or_default().into()
}

fn device_type() -> Type {
    Type::object(FIELDS.iter().map(|field| (field.argument, field.ty())))
}

pub(crate) fn schema() -> Schema {
    let filter = Schema::new()
        .required("name", Type::String)
        .required("value", Type::String);
    Schema::new()
        .block("filter", Nesting::Set, filter)
        .optional("limit", Type::Number)
        .optional("name_regex", Type::String)
        .computed("id", Type::String)
        .computed("devices", Type::list(device_type()))
}

fn query(config: &Value) -> Result<Query, Problem> {
    let mut query = Query::new();
    for filter in config.get("filter").elements() {
        let [name, value] =
            ["name", "value"].map(|key| filter.get(key).as_str().unwrap_or_default());
        if !FILTERS.contains(&name) {
            return Err(Problem::error(format!("devices have no filter `{name}`"))
                .hint(format!("use one of {}", FILTERS.join(", ")))
                .at("filter"));
        }
        // NetBox would ignore it, and list every device.
        if value.trim().is_empty() {
            return Err(Problem::error(format!("the filter `{name}` has no value")).at("filter"));
        }
        match name {
            "tags" => query.extend(
                value
                    .split(',')
                    .map(|tag| ("tag".to_owned(), tag.to_owned())),
            ),
            _ => query.push((name.to_owned(), value.to_owned())),
        }
    }
    Ok(query)
}

pub(crate) async fn read(api: &Api, config: &Value) -> Result<Value, Problem> {
    let pattern =
        Regex::new(config.get("name_regex").as_str().unwrap_or_default()).map_err(|error| {
            Problem::error("`name_regex` is not a regular expression")
                .detail(error.to_string())
                .at("name_regex")
        })?;
    let limit = match config.get("limit") {
        limit if limit.is_null() || limit.as_u64() == Some(0) => usize::MAX,
        limit => (limit.as_u64().and_then(|limit| limit.try_into().ok()))
            .ok_or_else(|| Problem::error("`limit` must be a whole number from 0").at("limit"))?,
    };
    let mut devices = api.list(&DEVICE, &query(config)?).await?;
    devices.retain(|device| pattern.is_match(device.fields.text("name")));
    devices.sort_by(|one, other| one.fields.text("name").cmp(other.fields.text("name")));
    let attributes = |device: &Record| {
        Value::object(
            FIELDS
                .iter()
                .map(|field| (field.argument, field.read(device))),
        )
    };
    let devices = Value::list(device_type(), devices.iter().take(limit).map(attributes));
    Ok(config.with("id", "devices").with("devices", devices))
}
