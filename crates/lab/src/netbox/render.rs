//! Records as the REST API shows them.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::custom;
use super::schema::{Field, Kind};
use super::store::{Cell, Record, Store};

const IDENTITY: &[&str] = &["id", "url", "display"];
const NESTED_TAG: &[&str] = &[
    "id",
    "url",
    "display_url",
    "display",
    "name",
    "slug",
    "color",
];

/// What a primary address shows beyond the brief form.
const PRIMARY_ADDRESS: &[&str] = &["dns_name", "nat_inside", "nat_outside"];

pub(super) struct Renderer<'a> {
    pub store: &'a Store,
    /// Scheme and host, as the client wrote them.
    pub origin: &'a str,
}

impl Renderer<'_> {
    /// The keys of `record` that `wanted` accepts.
    pub(super) fn object(&self, record: &Record, wanted: &dyn Fn(&str) -> bool) -> Value {
        let (origin, endpoint, id) = (self.origin, record.model.endpoint, record.id);
        let time = |time: Timestamp| format!("{time:.6}");
        let mut object: Map<_, _> = [
            ("id", json!(id)),
            ("url", json!(format!("{origin}/api/{endpoint}/{id}/"))),
            ("display_url", json!(format!("{origin}/{endpoint}/{id}/"))),
            ("display", json!(record.display())),
            ("created", json!(record.created.map(time))),
            ("last_updated", json!(time(record.last_updated))),
        ]
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value))
        .collect();
        for field in record.model.fields {
            if let Kind::Generic { .. } = field.kind {
                object.extend(written(record, field));
            }
            if wanted(field.name) {
                object.insert(field.name.to_owned(), self.field(record, field));
            }
        }
        object.retain(|key, _| wanted(key));
        Value::Object(object)
    }

    /// The object that `cell` refers to, or null. Upstream leaves counts out of nested objects.
    pub(super) fn nested(&self, cell: &Cell) -> Value {
        self.nested_with(cell, &[])
    }

    fn nested_with(&self, cell: &Cell, extra: &[&str]) -> Value {
        if let Cell::Links(links) = cell {
            return links
                .iter()
                .map(|&link| self.nested(&Cell::Link(link)))
                .collect();
        }
        self.store.follow(cell).map_or(Value::Null, |record| {
            self.object(record, &|key| {
                extra.contains(&key) || is_brief(record, key) && !key.ends_with("_count")
            })
        })
    }

    fn field(&self, record: &Record, field: &Field) -> Value {
        let cell = record.get(field.name);
        let extra = if field.name.starts_with("primary_ip") {
            PRIMARY_ADDRESS
        } else {
            &[]
        };
        match field.kind {
            Kind::Choice { choices, .. } => choices
                .iter()
                .find(|(value, _)| cell.is_text(value))
                .map_or(
                    Value::Null,
                    |(value, label)| json!({ "value": value, "label": label }),
                ),
            Kind::Reference { .. } | Kind::References(_) | Kind::Generic(_) => {
                self.nested_with(cell, extra)
            }
            Kind::Derived(derive) => self.nested_with(&derive(self.store, record), extra),
            Kind::Tags => {
                let mut tags: Vec<_> = cell
                    .links()
                    .iter()
                    .filter_map(|&tag| self.store.get(tag))
                    .collect();
                tags.sort_by_key(|&tag| (tag.get("weight"), tag.get("name")));
                tags.iter()
                    .map(|tag| self.object(tag, &|key| NESTED_TAG.contains(&key)))
                    .collect()
            }
            Kind::CustomFields => custom::show(self.store, record),
            Kind::Computed(compute) | Kind::Alias(compute) => compute(self.store, record),
            Kind::Count(model) => {
                let referrers = self.store.referrers(record.link());
                json!(referrers.filter(|(other, _)| other.model == model).count())
            }
            Kind::Unsimulated { list: true } => json!([]),
            _ => cell.to_json(),
        }
    }
}

pub(super) fn is_brief(record: &Record, key: &str) -> bool {
    IDENTITY.contains(&key) || record.model.brief.contains(&key)
}

/// The keys and values with which a request would give a field its stored value.
pub(super) fn written(record: &Record, field: &Field) -> Vec<(String, Value)> {
    match (&field.kind, record.cells.get(field.name)) {
        (_, None) => Vec::new(),
        (Kind::Generic { .. }, Some(cell)) => {
            let label = cell.links().first().map(|link| link.model.label);
            field
                .generic_keys()
                .into_iter()
                .zip([json!(label), cell.to_json()])
                .collect()
        }
        (_, Some(cell)) => vec![(field.name.to_owned(), cell.to_json())],
    }
}
