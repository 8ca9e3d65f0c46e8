//! The endpoints that every model has: its list, with bulk writes, and one object.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::call::Call;
use super::reply::{FieldErrors, Outcome, Refusal, Reply, python_type};
use super::schema::Model;
use super::store::{Link, Protected, Record, Store};
use super::{filter, input, interfaces, page};

pub(super) fn list(store: &mut Store, call: &Call, model: &'static Model) -> Outcome {
    call.token.authorize(call.method, model)?;
    if call.is_read() {
        let selected = filter::from_query(store, model, call)?;
        let records = store.all(model).filter(|record| selected(record)).collect();
        return page::of(store, call, model, records);
    }
    let body = call.body()?;
    interfaces::authorize_new_macs(store, call, model, None, &body)?;
    match (call.method, body) {
        ("POST", Value::Array(items)) => create_many(store, call, model, &items),
        ("POST", body) => {
            let record = call.save(store, Record::new(model), &body)?;
            Ok(Reply::new(201, call.show(store, &record)).with_etag(record.etag()))
        }
        ("DELETE", body) => delete_many(store, model, &body),
        (_, body) => update_many(store, call, model, &body),
    }
}

pub(super) fn one(store: &mut Store, call: &Call, model: &'static Model, id: &str) -> Outcome {
    call.token.authorize(call.method, model)?;
    if call.method == "POST" {
        return Err(Refusal::method_not_allowed(call.method));
    }
    let record = find(store, call, model, id)?;
    if call.is_read() {
        return Ok(Reply::new(200, call.show(store, &record)).with_etag(record.etag()));
    }
    if let Some(tags) = call.if_match.filter(|tags| !["", "*"].contains(tags))
        && !tags.split(',').any(|tag| tag.trim() == record.etag())
    {
        let Refusal(reply) = Refusal::detail(412, "Precondition failed.");
        return Err(Refusal(reply.with_etag(record.etag())));
    }
    if call.method == "DELETE" {
        store.delete(record.link()).map_err(|Protected(others)| {
            let (count, names) = (others.len(), others.join(", "));
            Refusal::detail(
                409,
                format!("Unable to delete object. {count} dependent objects were found: {names}"),
            )
        })?;
        return Ok(Reply::NO_CONTENT);
    }
    let body = call.body()?;
    if body.is_array() {
        let error = "Serializers with many=True do not support multiple update by default";
        return Err(Refusal::crash("NotImplementedError", error));
    }
    interfaces::authorize_new_macs(store, call, model, Some(record.id), &body)?;
    let record = call.save(store, record, &body)?;
    Ok(Reply::new(200, call.show(store, &record)).with_etag(record.etag()))
}

/// Filters apply to a single object too, whatever the method.
fn find(store: &Store, call: &Call, model: &'static Model, id: &str) -> Result<Record, Refusal> {
    let selected = filter::from_query(store, model, call)?;
    let id = id.parse().map_err(|_| Refusal::detail(404, "Not found."))?;
    let record = store
        .get(Link { model, id })
        .filter(|record| selected(record));
    record.cloned().ok_or_else(|| Refusal::not_found(model))
}

fn create_many(store: &mut Store, call: &Call, model: &'static Model, items: &[Value]) -> Outcome {
    let saved = (0..)
        .zip(items)
        .map(|(index, item)| (index, call.save(store, Record::new(model), item)));
    let records = all_of(saved, "index", 400, "could not be created")?;
    Ok(show_all(store, call, 201, &records))
}

fn update_many(store: &mut Store, call: &Call, model: &'static Model, body: &Value) -> Outcome {
    let targets = targets(store, model, body)?.into_iter();
    let saved = targets.map(|(record, item)| (record.id, call.save(store, record, item)));
    let records = all_of(saved, "id", 400, "could not be updated")?;
    Ok(show_all(store, call, 200, &records))
}

fn delete_many(store: &mut Store, model: &'static Model, body: &Value) -> Outcome {
    let deleted = targets(store, model, body)?.into_iter().map(|(record, _)| {
        let outcome = store.delete(record.link()).map_err(|Protected(others)| {
            let count = others.len();
            FieldErrors::one(
                "__all__",
                format!("Unable to delete: {count} dependent object(s) prevent deletion."),
            )
        });
        (record.id, outcome)
    });
    all_of(deleted, "id", 409, "could not be deleted")?;
    Ok(Reply::NO_CONTENT)
}

/// The records that a bulk request names, each with its item. Query filters play no part.
fn targets<'a>(
    store: &Store,
    model: &'static Model,
    body: &'a Value,
) -> Result<Vec<(Record, &'a Value)>, Refusal> {
    let items = body.as_array().ok_or_else(|| {
        let found = match body {
            _ if *body == json!({}) => "no data was submitted".to_owned(),
            _ => format!("got {}", python_type(body)),
        };
        Refusal::detail(400, format!("Expected a list of objects, but {found}."))
    })?;
    let ids = all_of(
        (0..).zip(items.iter().map(item_id)),
        "index",
        400,
        "failed validation",
    )?;

    let mut mentions = BTreeMap::new();
    for &id in &ids {
        *mentions.entry(id).or_insert(0) += 1;
    }
    let repeats: Vec<_> = mentions
        .into_iter()
        .filter(|(_, times)| *times > 1)
        .map(|(id, times)| {
            let message =
                format!("Each object may be specified only once; ID {id} is listed {times} times");
            json!({ "id": id, "errors": { "id": [message] } })
        })
        .collect();
    if !repeats.is_empty() {
        return Err(bulk_refusal(
            400,
            &repeats,
            ids.len(),
            "are listed more than once",
        ));
    }

    let found = ids.into_iter().zip(items).map(|(id, item)| {
        let missing = || FieldErrors::one("id", format!("Object with ID {id} does not exist"));
        let record = store.get(Link { model, id }).ok_or_else(missing);
        (id, record.map(|record| (record.clone(), item)))
    });
    all_of(found, "id", 400, "could not be found")
}

fn item_id(item: &Value) -> Result<i64, FieldErrors> {
    let id = input::as_object(item)?.get("id");
    id.map_or_else(|| Err("This field is required.".to_owned()), input::integer)
        .map_err(|message| FieldErrors::one("id", message))
}

/// Every item's result, or one refusal that names each failed item under `key`.
fn all_of<T>(
    results: impl Iterator<Item = (i64, Result<T, FieldErrors>)>,
    key: &str,
    status: u16,
    verdict: &str,
) -> Result<Vec<T>, Refusal> {
    let (mut values, mut failures) = (Vec::new(), Vec::new());
    for (name, result) in results {
        match result {
            Ok(value) => values.push(value),
            Err(errors) => failures.push(json!({ key: name, "errors": errors.0 })),
        }
    }
    if failures.is_empty() {
        return Ok(values);
    }
    Err(bulk_refusal(
        status,
        &failures,
        values.len() + failures.len(),
        verdict,
    ))
}

fn bulk_refusal(status: u16, failures: &[Value], total: usize, verdict: &str) -> Refusal {
    let detail = format!("{} of {total} objects {verdict}.", failures.len());
    Refusal(Reply::new(
        status,
        json!({ "detail": detail, "errors": failures }),
    ))
}

fn show_all(store: &Store, call: &Call, status: u16, records: &[Record]) -> Reply {
    Reply::new(
        status,
        records
            .iter()
            .map(|record| call.show(store, record))
            .collect::<Value>(),
    )
}
