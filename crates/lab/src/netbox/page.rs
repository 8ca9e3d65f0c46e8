//! Ordering and paging of lists.

use std::cmp::Ordering;

use serde_json::{Value, json};
use url::form_urlencoded;

use super::call::Call;
use super::reply::{Outcome, Refusal, Reply};
use super::schema::Model;
use super::store::{Record, Store};

const DEFAULT_SIZE: usize = 50;
const MAX_SIZE: usize = 1000;

pub(super) fn limit(call: &Call) -> usize {
    match call
        .parameter("limit")
        .and_then(|limit| limit.parse::<usize>().ok())
    {
        None => DEFAULT_SIZE,
        Some(0) => MAX_SIZE,
        Some(limit) => limit.min(MAX_SIZE),
    }
}

/// One page of `records`, which come in the order of their ids.
pub(super) fn of(store: &Store, call: &Call, model: &Model, mut records: Vec<&Record>) -> Outcome {
    let limit = limit(call);
    let link = |parameter, position| link(call, model, parameter, position);
    let (count, next, previous, skipped);
    if let Some(start) = cursor(call)? {
        records.retain(|record| record.id.unsigned_abs() >= start);
        let last = records.get(limit - 1);
        next = last.map(|last| link("start", Some((last.id + 1).to_string())));
        (count, previous, skipped) = (None, None, 0);
    } else {
        sort(call, model, &mut records);
        let offset: usize = call
            .parameter("offset")
            .and_then(|offset| offset.parse().ok())
            .unwrap_or(0);
        let end = offset.saturating_add(limit);
        next = (end < records.len()).then(|| link("offset", Some(end.to_string())));
        previous = (offset > 0).then(|| {
            link(
                "offset",
                (offset > limit).then(|| (offset - limit).to_string()),
            )
        });
        (count, skipped) = (Some(records.len()), offset);
    }
    let page = records.iter().skip(skipped).take(limit);
    let results: Value = page.map(|record| call.show(store, record)).collect();
    Ok(Reply::new(
        200,
        json!({ "count": count, "next": next, "previous": previous, "results": results }),
    ))
}

fn cursor(call: &Call) -> Result<Option<u64>, Refusal> {
    let problem = match call.parameter("start").map(str::parse) {
        None => return Ok(None),
        Some(Err(_)) => "Invalid 'start' parameter: must be a non-negative integer.",
        Some(_) if call.query.contains_key("offset") => {
            "'start' and 'offset' are mutually exclusive."
        }
        Some(_) if call.query.contains_key("ordering") => {
            "Ordering cannot be specified in conjunction with cursor-based pagination."
        }
        Some(Ok(start)) => return Ok(Some(start)),
    };
    Err(Refusal::invalid([problem]))
}

fn sort(call: &Call, model: &Model, records: &mut [&Record]) {
    let is_column = |term: &&str| {
        let name = term.trim_start_matches('-');
        name == "id" || model.field(name).is_some()
    };
    let requested = call.parameter("ordering").unwrap_or_default().split(',');
    let requested: Vec<_> = requested.filter(is_column).collect();
    let terms = if requested.is_empty() {
        model.order
    } else {
        &requested
    };
    records.sort_by(|one, other| {
        let mut orders = terms.iter().map(|term| match term.strip_prefix('-') {
            Some(name) => other.column(name).cmp(&one.column(name)),
            None => one.column(term).cmp(&other.column(term)),
        });
        orders
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    });
}

fn link(call: &Call, model: &Model, parameter: &str, position: Option<String>) -> String {
    let mut query = call.query.clone();
    query.insert("limit".to_owned(), vec![limit(call).to_string()]);
    query.insert(parameter.to_owned(), Vec::from_iter(position));
    let pairs = query
        .iter()
        .flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish();
    format!("{}/api/{}/?{query}", call.origin, model.endpoint)
}
