//! Tags and custom fields.

use serde_json::json;

use super::fields::{
    COMMENTS, DESCRIPTION, NAME, NAMED, OWNER, SLUG, WEIGHT, boolean, choice, computed, formatted,
    integer, json, reference, text, unique, unsimulated, unsimulated_list,
};
use crate::netbox::custom;
use crate::netbox::schema::OnDelete::Protect;
use crate::netbox::schema::{Choices, Field, Format, Kind, Model};

pub(in crate::netbox) static TAG: Model = Model {
    label: "extras.tag",
    class: "Tag",
    endpoint: "extras/tags",
    collection: "tags",
    fields: &[
        NAME,
        SLUG,
        formatted("color", 6, Format::Color, Some("9e9e9e")),
        DESCRIPTION,
        WEIGHT,
        unsimulated_list("object_types"),
        Field::new(
            "tagged_items",
            Kind::Computed(|store, tag| json!(store.referrers(tag.link()).count())),
        ),
    ],
    brief: &["name", "slug", "color", "description"],
    order: &["weight", "name"],
    unique: &[
        unique(&["name"], "name", "tag with this name already exists."),
        unique(&["slug"], "slug", "tag with this slug already exists."),
    ],
    ..NAMED
};

pub(in crate::netbox) static CHOICE_SET: Model = Model {
    label: "extras.customfieldchoiceset",
    class: "CustomFieldChoiceSet",
    endpoint: "extras/custom-field-choice-sets",
    collection: "choice_sets",
    fields: &[
        NAME,
        DESCRIPTION,
        OWNER,
        json("extra_choices", custom::read_choices, None).required(),
        boolean("order_alphabetically", false),
        unsimulated("base_choices"),
        computed("choices_count", |_, set| json!(custom::choices(set).len())),
    ],
    natural_key: Some("name"),
    search: &["name", "description"],
    brief: &["name", "description", "choices_count"],
    unique: &[unique(
        &["name"],
        "name",
        "custom field choice set with this name already exists.",
    )],
    ..NAMED
};

pub(in crate::netbox) static CUSTOM_FIELD: Model = Model {
    label: "extras.customfield",
    class: "CustomField",
    endpoint: "extras/custom-fields",
    collection: "custom_fields",
    fields: &[
        text("name", 50).required(),
        text("label", 50),
        text("group_name", 50),
        DESCRIPTION,
        COMMENTS,
        OWNER,
        json("object_types", custom::read_object_types, None).required(),
        choice("type", FIELD_TYPES, None).required(),
        boolean("required", false),
        boolean("unique", false),
        json("default", |value| Ok(value.clone()), None),
        integer("weight", 0, 32767, Some(100)),
        choice(
            "filter_logic",
            &[
                ("disabled", "Disabled"),
                ("loose", "Loose"),
                ("exact", "Exact"),
            ],
            Some("loose"),
        ),
        reference("choice_set", &CHOICE_SET, Protect),
        text("validation_regex", 500),
        computed(
            "status",
            |_, _| json!({ "value": "active", "label": "Active" }),
        ),
        unsimulated("related_object_type"),
        unsimulated("related_object_filter"),
        unsimulated("validation_minimum"),
        unsimulated("validation_maximum"),
        unsimulated("validation_schema"),
    ],
    brief: &["name", "description"],
    display: custom::title,
    natural_key: Some("name"),
    order: &["group_name", "weight", "name"],
    search: &["name", "label", "group_name", "description"],
    unique: &[unique(
        &["name"],
        "name",
        "custom field with this name already exists.",
    )],
    check: custom::check_definition,
    filter: custom::definition_filter,
    saved: custom::migrate,
    deleted: custom::forget,
    ..NAMED
};

const FIELD_TYPES: Choices = &[
    ("text", "Text"),
    ("longtext", "Text (long)"),
    ("integer", "Integer"),
    ("decimal", "Decimal"),
    ("boolean", "Boolean (true/false)"),
    ("date", "Date"),
    ("url", "URL"),
    ("json", "JSON"),
    ("select", "Selection"),
    ("multiselect", "Multiple selection"),
];
