//! Custom fields. The files hold each as text, and NetBox insists on the field's own type.

use crate::api::{self, Api};
use crate::catalog;
use crate::compare::Plan;
use crate::preflight::unless_hidden;
use crate::record::{CUSTOM_FIELD, Fields, Record, as_text, same};
use serde_json::Value as Json;
use std::collections::BTreeMap;
use underpin_executor::Problem;

/// A value that NetBox returned, as it is written: a reference as its id, a choice as its value.
pub(crate) fn as_written(json: &Json) -> Json {
    match json {
        Json::Array(items) => items.iter().map(as_written).collect(),
        Json::Object(object) if object.contains_key("url") && object.contains_key("id") => {
            json["id"].clone()
        }
        Json::Object(object)
            if object.keys().all(|key| key == "label" || key == "value") && object.len() == 2 =>
        {
            json["value"].clone()
        }
        other => other.clone(),
    }
}

pub(crate) fn agree(live: &Json, wanted: &Json) -> bool {
    let parsed = wanted.as_str().and_then(|text| text.parse().ok());
    as_text(live) == as_text(wanted) || parsed.is_some_and(|parsed| same(live, &parsed))
}

fn entries(fields: &Fields) -> impl Iterator<Item = (&str, &Json)> {
    (fields.0.iter()).filter_map(|(name, value)| Some((name.strip_prefix(CUSTOM_FIELD)?, value)))
}

/// The definitions of the custom fields that the items name. `None` if the token may not view them.
async fn definitions(
    api: &Api,
    items: &[&Fields],
) -> Result<Option<BTreeMap<String, Record>>, api::Error> {
    let names = items
        .iter()
        .flat_map(|item| entries(item))
        .map(|(name, _)| name.to_owned());
    let records = unless_hidden(
        api.any_of(&catalog::CUSTOM_FIELD, "name", names.collect())
            .await,
    )?;
    let named = |record: Record| (record.fields.text("name").to_owned(), record);
    Ok(records.map(|records| records.into_iter().map(named).collect()))
}

/// The text as a value of the field's type, or what it should have been.
fn typed(definition: &Record, text: &str) -> Result<Json, &'static str> {
    let (suits, expected): (fn(&Json) -> bool, _) = match definition.fields.text("type") {
        "integer" | "object" => (Json::is_i64, "a whole number"),
        "decimal" => (Json::is_number, "a number"),
        "boolean" => (Json::is_boolean, "true or false"),
        "multiselect" | "multiobject" => (Json::is_array, "a JSON list"),
        "json" if !text.is_empty() => return Ok(text.parse().unwrap_or_else(|_| text.into())),
        _ => return Ok(Some(text).filter(|text| !text.is_empty()).into()),
    };
    match text {
        "" => Ok(Json::Null),
        _ => text.parse().ok().filter(suits).ok_or(expected),
    }
}

/// The bodies of a request, with each custom field in its type.
pub(crate) async fn bodies(api: &Api, items: &[&Fields]) -> Result<Vec<Json>, api::Error> {
    let definitions = definitions(api, items).await?.unwrap_or_default();
    let body = |item: &&Fields| {
        let mut body = item.body();
        for (name, value) in entries(item) {
            if let Some(Ok(value)) = definitions
                .get(name)
                .zip(value.as_str())
                .map(|(field, text)| typed(field, text))
            {
                body["custom_fields"][name] = value;
            }
        }
        body
    };
    Ok(items.iter().map(body).collect())
}

pub(crate) async fn check(api: &Api, plans: &mut [Plan<'_>]) -> Result<(), Problem> {
    let changes: Vec<_> = plans.iter().map(|plan| &plan.changes).collect();
    let Some(definitions) = definitions(api, &changes).await? else {
        return Ok(());
    };
    for plan in plans {
        let model = plan.resource.model;
        let applies = |definition: &&Record| {
            let types = definition.fields.get("object_types").as_array();
            types.is_none_or(|types| types.iter().any(|label| label == model.label))
        };
        for (name, value) in entries(&plan.changes) {
            let problem = match definitions
                .get(name)
                .filter(applies)
                .map(|field| typed(field, &as_text(value)))
            {
                Some(Ok(_)) => continue,
                Some(Err(expected)) => {
                    Problem::error(format!("the custom field `{name}` must be {expected}"))
                }
                None => Problem::error(format!(
                    "NetBox has no custom field `{name}` for this {}",
                    model.noun
                ))
                .hint("create it in NetBox, and assign it to this type of object"),
            };
            plan.comparison.problems.push(problem.at("custom_fields"));
        }
    }
    Ok(())
}
