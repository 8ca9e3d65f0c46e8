//! The pieces that the models share.

use serde_json::{Map, Value};

use crate::netbox::ipam::family_choice;
use crate::netbox::schema::{Choices, Field, Format, Kind, Model, OnDelete, Unique};
use crate::netbox::store::{Record, Store};

/// What a model has unless it says otherwise.
pub(super) const NAMED: Model = Model {
    label: "",
    class: "",
    endpoint: "",
    collection: "",
    fields: &[],
    brief: &["name", "slug", "description"],
    display: |record| record.get("name").to_string(),
    natural_key: Some("slug"),
    order: &["name"],
    search: &["name", "slug", "description"],
    unique: &[],
    check: |_, _| Ok(()),
    filter: |_, _, _| Ok(None),
    prepare: |_, _, _| Ok(()),
    saved: |_, _| {},
    deleted: |_, _| {},
};

pub(super) const ACTIVE: (&str, &str) = ("active", "Active");
pub(super) const RESERVED: (&str, &str) = ("reserved", "Reserved");
pub(super) const DEPRECATED: (&str, &str) = ("deprecated", "Deprecated");
pub(super) const PLANNED: (&str, &str) = ("planned", "Planned");
pub(super) const STAGED: (&str, &str) = ("staged", "Staged");
pub(super) const OFFLINE: (&str, &str) = ("offline", "Offline");
pub(super) const FAILED: (&str, &str) = ("failed", "Failed");
pub(super) const DECOMMISSIONING: (&str, &str) = ("decommissioning", "Decommissioning");

pub(super) const NAME: Field = text("name", 100).required();
pub(super) const SLUG: Field = formatted("slug", 100, Format::Slug, Some("")).required();
pub(super) const DESCRIPTION: Field = text("description", 200);
pub(super) const COMMENTS: Field = text("comments", usize::MAX).unfiltered();
pub(super) const WEIGHT: Field = integer("weight", 0, 32767, Some(1000));
pub(super) const OWNER: Field = unsimulated("owner");
pub(super) const TAGS: Field = Field::new("tags", Kind::Tags);
pub(super) const CUSTOM_FIELDS: Field = Field::new("custom_fields", Kind::CustomFields);
pub(super) const LOCAL_CONTEXT: Field = json("local_context_data", |value| Ok(value.clone()), None);
/// The lab has no shared contexts to merge into the local one.
pub(super) const CONFIG_CONTEXT: Field = computed("config_context", |_, record| {
    match record.get("local_context_data").to_json() {
        Value::Null => Value::Object(Map::new()),
        local => local,
    }
});
pub(super) const FAMILY: Field = Field::new("family", Kind::Computed(family_choice));

pub(super) const fn text(name: &'static str, max_chars: usize) -> Field {
    formatted(name, max_chars, Format::Any, Some(""))
}

pub(super) const fn formatted(
    name: &'static str,
    max_chars: usize,
    format: Format,
    default: Option<&'static str>,
) -> Field {
    Field::new(
        name,
        Kind::Text {
            max_chars,
            format,
            default,
        },
    )
}

pub(super) const fn integer(name: &'static str, min: i64, max: i64, default: Option<i64>) -> Field {
    Field::new(name, Kind::Integer { min, max, default })
}

pub(super) const fn boolean(name: &'static str, default: bool) -> Field {
    Field::new(name, Kind::Boolean { default })
}

pub(super) const fn status(choices: Choices) -> Field {
    Field::new(
        "status",
        Kind::Choice {
            choices,
            default: Some("active"),
        },
    )
}

pub(super) const fn choice(
    name: &'static str,
    choices: Choices,
    default: Option<&'static str>,
) -> Field {
    Field::new(name, Kind::Choice { choices, default })
}

pub(super) const fn json(
    name: &'static str,
    read: fn(&Value) -> Result<Value, String>,
    default: Option<&'static str>,
) -> Field {
    Field::new(name, Kind::Json { read, default })
}

pub(super) const fn computed(name: &'static str, compute: fn(&Store, &Record) -> Value) -> Field {
    Field::new(name, Kind::Computed(compute))
}

pub(super) const fn reference(
    name: &'static str,
    target: &'static Model,
    on_delete: OnDelete,
) -> Field {
    Field::new(name, Kind::Reference { target, on_delete })
}

pub(super) const fn count(name: &'static str, model: &'static Model) -> Field {
    Field::new(name, Kind::Count(model))
}

/// The count of a model that the lab does not have.
pub(super) const fn zero(name: &'static str) -> Field {
    Field::new(name, Kind::Computed(|_, _| Value::from(0)))
}

pub(super) const fn unsimulated(name: &'static str) -> Field {
    Field::new(name, Kind::Unsimulated { list: false })
}

pub(super) const fn unsimulated_list(name: &'static str) -> Field {
    Field::new(name, Kind::Unsimulated { list: true })
}

pub(super) const fn unique(
    fields: &'static [&'static str],
    reported_on: &'static str,
    message: &'static str,
) -> Unique {
    Unique {
        fields,
        reported_on,
        message,
        null_counts_in: &[],
        only_without: None,
    }
}

pub(super) fn name_with(record: &Record, detail: &str) -> String {
    match record.get(detail).to_string().as_str() {
        "" => record.get("name").to_string(),
        detail => format!("{} ({detail})", record.get("name")),
    }
}
