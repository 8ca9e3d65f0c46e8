//! Custom fields: their definitions, their values on other objects, and the `cf_` filters.
//!
//! A record stores only the values that are set, so clearing one leaves no trace in a snapshot.

use jiff::civil::Date;
use regex::Regex;
use serde_json::{Value, json};

use super::filter::{Predicate, flag, negated_if, numeric, split_lookup, textual};
use super::input::{Extent, list};
use super::models::{CUSTOM_FIELD, MODELS};
use super::reply::{FieldErrors, Refusal, plain};
use super::schema::{Body, Change, Model};
use super::store::{Cell, Record, Store};

const VALUES: &str = "custom_fields";

fn applies(definition: &Record, label: &str) -> bool {
    let labels = definition.get("object_types").to_json();
    labels
        .as_array()
        .is_some_and(|labels| labels.iter().any(|own| own == label))
}

/// The fields of `model`, by name.
fn definitions<'a>(
    store: &'a Store,
    model: &'static Model,
) -> impl Iterator<Item = (String, &'a Record)> {
    let own = store
        .all(&CUSTOM_FIELD)
        .filter(move |definition| applies(definition, model.label));
    own.map(|definition| (definition.get("name").to_string(), definition))
}

fn values(record: &Record) -> Body {
    serde_json::from_value(record.get(VALUES).to_json()).unwrap_or_default()
}

fn stored(mut values: Body) -> Cell {
    values.retain(|_, value| !value.is_null());
    Cell::json(&Value::Object(values))
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == "" || *value == json!([])
}

pub(super) fn check_names(
    store: &Store,
    model: &'static Model,
    body: &Body,
) -> Result<(), FieldErrors> {
    let given = body.get(VALUES).and_then(Value::as_object);
    let unknown: Body = given
        .into_iter()
        .flat_map(Body::keys)
        .filter(|name| definitions(store, model).all(|(known, _)| known != **name))
        .map(|name| {
            (
                name.clone(),
                json!(format!(
                    "Custom field '{name}' does not exist for this object type."
                )),
            )
        })
        .collect();
    if !unknown.is_empty() {
        return Err(FieldErrors(Body::from_iter([(
            VALUES.to_owned(),
            unknown.into(),
        )])));
    }
    Ok(())
}

/// Merges the body's values into the record's, and validates the result.
pub(super) fn write(
    store: &Store,
    record: &mut Record,
    body: &Body,
    extent: Extent,
) -> Result<(), FieldErrors> {
    if record.model.field(VALUES).is_none() {
        return Ok(());
    }
    let given = body.get(VALUES).and_then(Value::as_object);
    let mut merged = values(record);
    merged.extend(given.cloned().unwrap_or_default());
    for (name, definition) in definitions(store, record.model) {
        let default = definition.get("default").to_json();
        let is_new = record.created.is_none();
        // Defaults stand in for a required value only when the body gives no values at all.
        if !merged.contains_key(&name)
            && definition.get("required").is_true()
            && (given.is_some() || !is_new)
        {
            return Err(FieldErrors::whole(format!(
                "Missing required custom field '{name}'."
            )));
        }
        let value = merged
            .entry(&name)
            .or_insert(if is_new { default } else { Value::Null });
        validate(store, definition, value).map_err(|error| {
            FieldErrors::whole(format!("Invalid value for custom field '{name}': {error}"))
        })?;
        let is_twin = |other: &Record| {
            other.id != record.id
                && values(other).get(&name) == Some(&*value)
                && !(extent == Extent::Allocated && store.is_new_in_transaction(other))
        };
        if definition.get("unique").is_true()
            && !is_empty(value)
            && store.all(record.model).any(is_twin)
        {
            return Err(FieldErrors::whole(format!(
                "Custom field '{name}' must have a unique value."
            )));
        }
    }
    record.cells.insert(VALUES, stored(merged));
    Ok(())
}

fn validate(store: &Store, definition: &Record, value: &Value) -> Result<(), String> {
    let require =
        |holds: bool, message: &str| holds.then_some(()).ok_or_else(|| message.to_owned());
    if value.is_null() || value == "" {
        return require(
            !definition.get("required").is_true(),
            "Required field cannot be empty.",
        );
    }
    let text = plain(value);
    let is_choice = |value: &Value| label(store, definition, value).is_some();
    let set = store.reach(definition, &["choice_set", "name"]);
    match definition.get("type").to_string().as_str() {
        "text" | "longtext" | "url" => {
            require(value.is_string(), "Value must be a string.")?;
            let pattern = definition.get("validation_regex");
            let matches =
                Regex::new(&format!("^(?:{pattern})")).is_ok_and(|regex| regex.is_match(&text));
            require(matches, &format!("Value must match regex '{pattern}'"))
        }
        "integer" => require(value.is_i64(), "Value must be an integer."),
        "decimal" => require(text.parse::<f64>().is_ok(), "Value must be a decimal."),
        "boolean" => require(
            value.is_boolean() || matches!(value.as_i64(), Some(0 | 1)),
            "Value must be true or false.",
        ),
        "date" => require(
            text.parse::<Date>().is_ok(),
            "Date values must be in ISO 8601 format (YYYY-MM-DD).",
        ),
        "select" => require(
            is_choice(value),
            &format!("Invalid choice ({text}) for choice set {set}."),
        ),
        "multiselect" => require(
            value
                .as_array()
                .is_some_and(|items| items.iter().all(is_choice)),
            &format!("Invalid choice(s) ({text}) for choice set {set}."),
        ),
        _ => Ok(()),
    }
}

/// Every field of the record's model, set or not.
pub(super) fn show(store: &Store, record: &Record) -> Value {
    let mut own = values(record);
    let shown = definitions(store, record.model).map(|(name, definition)| {
        let labelled = |value: Value| json!({ "label": label(store, definition, &value).unwrap_or_else(|| plain(&value)), "value": value });
        let value = match own.remove(&name) {
            None => Value::Null,
            Some(value) if definition.lacks("choice_set") => value,
            Some(Value::Array(items)) => items.into_iter().map(labelled).collect(),
            Some(value) => labelled(value),
        };
        (name, value)
    });
    Value::Object(shown.collect())
}

pub(super) fn filter<'a>(
    store: &'a Store,
    model: &'static Model,
    parameter: &str,
    wanted: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    let (key, lookup) = split_lookup(parameter);
    let found = definitions(store, model).find(|(name, definition)| {
        key.strip_prefix("cf_") == Some(name) && !definition.get("filter_logic").is_text("disabled")
    });
    let Some((name, definition)) = found else {
        return Ok(None);
    };
    let value = move |record: &Record| values(record).remove(&name);
    let is_loose = definition.get("filter_logic").is_text("loose");
    match (definition.get("type").to_string().as_str(), lookup) {
        ("json", _) => Ok(None),
        ("integer", lookup) if lookup != "empty" => {
            numeric(parameter, wanted, move |record| value(record)?.as_i64())
        }
        ("boolean", "") => Ok(flag(wanted)
            .map(|wanted| negated_if(false, move |record| value(record) == Some(json!(wanted))))),
        ("multiselect", "") => {
            let wanted: Vec<_> = wanted.iter().map(|choice| json!(choice)).collect();
            Ok(Some(Box::new(
                move |record| matches!(value(record), Some(Value::Array(own)) if own.iter().any(|choice| wanted.contains(choice))),
            )))
        }
        (kind, lookup) => {
            let is_text = matches!(kind, "text" | "longtext" | "url");
            let lookup = if is_text && is_loose && lookup.is_empty() {
                "ic"
            } else {
                lookup
            };
            textual(lookup, wanted, move |record| {
                value(record).as_ref().map(plain).unwrap_or_default()
            })
        }
    }
}

pub(super) fn title(definition: &Record) -> String {
    let label = definition.get("label").to_string();
    if !label.is_empty() {
        return label;
    }
    let mut words = definition
        .get("name")
        .to_string()
        .replace('_', " ")
        .to_lowercase();
    if let Some(first) = words.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    words
}

pub(super) fn read_object_types(value: &Value) -> Result<Value, String> {
    let is_known = |label: &&Value| {
        MODELS
            .iter()
            .any(|model| *label == model.label && model.field(VALUES).is_some())
    };
    match list(value)?.iter().find(|label| !is_known(label)) {
        Some(label) => Err(format!("Invalid content type: {}", plain(label))),
        None => Ok(value.clone()),
    }
}

pub(super) fn read_choices(value: &Value) -> Result<Value, String> {
    serde_json::from_value::<Vec<(String, String)>>(value.clone())
        .map(|_| value.clone())
        .map_err(|_| "Each choice must be a list of a value and a label.".to_owned())
}

pub(super) fn choices(set: &Record) -> Vec<(String, String)> {
    serde_json::from_value(set.get("extra_choices").to_json()).unwrap_or_default()
}

fn label(store: &Store, definition: &Record, value: &Value) -> Option<String> {
    let mut offered = choices(store.follow(definition.get("choice_set"))?).into_iter();
    offered
        .find(|(choice, _)| value == choice)
        .map(|(_, label)| label)
}

pub(super) fn check_definition(store: &Store, definition: &Record) -> Result<(), FieldErrors> {
    let (name, kind) = (definition.get("name").to_string(), definition.get("type"));
    let selects = kind.is_text("select") || kind.is_text("multiselect");
    let (field, message) = if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        (
            "name",
            "Only alphanumeric characters and underscores are allowed.",
        )
    } else if name.contains("__") {
        (
            "name",
            "Double underscores are not permitted in custom field names.",
        )
    } else if store
        .get(definition.link())
        .is_some_and(|old| old.get("type") != kind)
    {
        (
            "type",
            "Changing the type of custom fields is not supported.",
        )
    } else if kind.is_text("boolean") && definition.get("unique").is_true() {
        ("unique", "Uniqueness cannot be enforced for boolean fields")
    } else if selects && definition.lacks("choice_set") {
        (
            "choice_set",
            "Selection fields must specify a set of choices.",
        )
    } else if !selects && !definition.lacks("choice_set") {
        ("choice_set", "Choices may be set only on selection fields.")
    } else if definition.lacks("default") {
        return Ok(());
    } else {
        let default = definition.get("default");
        return validate(store, definition, &default.to_json()).map_err(|error| {
            FieldErrors::one(
                "default",
                format!("Invalid default value \"{default}\": {error}"),
            )
        });
    };
    Err(FieldErrors::one(field, message))
}

pub(super) fn definition_filter<'a>(
    _: &'a Store,
    parameter: &str,
    values: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    let labels: Vec<_> = values.iter().map(ToString::to_string).collect();
    let selects = move |definition: &Record| labels.iter().any(|label| applies(definition, label));
    Ok((parameter == "object_type").then(|| negated_if(false, selects)))
}

pub(super) fn migrate(store: &mut Store, change: &Change) {
    rewrite(store, change.before, Some(change.after));
}

pub(super) fn forget(store: &mut Store, definition: &Record) {
    rewrite(store, Some(definition), None);
}

/// Values follow a renamed field, go with a removed one, and start as a new one's default.
fn rewrite(store: &mut Store, before: Option<&Record>, after: Option<&Record>) {
    for &model in MODELS {
        let [before, after] =
            [before, after].map(|field| field.filter(|field| applies(field, model.label)));
        if before.or(after).is_none() {
            continue;
        }
        let records: Vec<_> = store
            .all(model)
            .map(|record| (record.link(), values(record)))
            .collect();
        for (link, mut own) in records {
            let kept =
                before.map(|old| own.remove(&old.get("name").to_string()).unwrap_or_default());
            if let Some(new) = after {
                own.insert(
                    new.get("name").to_string(),
                    kept.unwrap_or_else(|| new.get("default").to_json()),
                );
            }
            store.amend(link, VALUES, stored(own));
        }
    }
}
