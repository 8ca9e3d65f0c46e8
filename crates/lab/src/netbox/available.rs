//! `available-ips` and `available-prefixes`: previewing and allocating inside a prefix or range.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::auth::Action;
use super::call::Call;
use super::input::{self, Extent};
use super::ipam::{self, family, net};
use super::models::{IP_ADDRESS, PREFIX};
use super::reply::{FieldErrors, Outcome, Refusal, Reply, python_type};
use super::schema::Model;
use super::store::{Link, Record, Store};
use super::{page, ranges, space};

/// Upstream answers an empty list only after walking the whole prefix. Beyond this it never does.
const WALKABLE_HOST_BITS: u8 = 32;

pub(super) fn addresses(store: &mut Store, call: &Call, link: Link) -> Outcome {
    let parent = parent(store, call, link, &IP_ADDRESS)?;
    let mask = net(&parent).prefix_len();
    let free = free_hosts(store, &parent);
    if call.is_read() {
        let hosts = free
            .take(page::limit(call))
            .map(|host| format!("{host}/{mask}"));
        return Ok(preview(store, call, &parent, "address", hosts));
    }

    let body = call.body()?;
    let masks = by_position(
        items(&body)
            .iter()
            .map(|item| address_mask(item, net(&parent))),
    )?;
    if masks.is_empty()
        && *parent.model == PREFIX
        && net(&parent).max_prefix_len() - mask > WALKABLE_HOST_BITS
    {
        return Err(Refusal::detail(
            504,
            "A real NetBox would never finish this request, and would block all allocation meanwhile.",
        ));
    }
    let chosen: Vec<_> = masks
        .iter()
        .zip(free)
        .map(|(mask, host)| format!("{host}/{mask}"))
        .collect();
    allocate(
        store,
        call,
        &parent,
        &body,
        (&IP_ADDRESS, "address"),
        chosen,
    )
}

pub(super) fn prefixes(store: &mut Store, call: &Call, id: i64) -> Outcome {
    let parent = parent(store, call, Link { model: &PREFIX, id }, &PREFIX)?;
    let taken: Vec<_> = ipam::children(store, &parent).map(net).collect();
    let mut free = space::free_blocks(net(&parent), &taken);
    if call.is_read() {
        return Ok(preview(
            store,
            call,
            &parent,
            "prefix",
            free.iter().map(IpNet::to_string),
        ));
    }

    let body = call.body()?;
    if let Some(item) = items(&body).iter().find(|item| !item.is_object()) {
        let error = format!("'{}' object has no attribute 'get'", python_type(item));
        return Err(Refusal::crash("AttributeError", &error));
    }
    let lengths = by_position(
        items(&body)
            .iter()
            .map(|item| prefix_length(item, net(&parent))),
    )?;
    let chosen = lengths
        .into_iter()
        .map_while(|length| space::carve(&mut free, length.try_into().ok()?))
        .map(|block| block.to_string())
        .collect();
    allocate(store, call, &parent, &body, (&PREFIX, "prefix"), chosen)
}

/// A parent that the token may not view is reported as missing.
fn parent(store: &Store, call: &Call, link: Link, child: &Model) -> Result<Record, Refusal> {
    call.token.authorize(call.method, child)?;
    if !call.is_read() && call.method != "POST" {
        return Err(Refusal::method_not_allowed(call.method));
    }
    let visible = store
        .get(link)
        .filter(|_| call.token.may(Action::View, link.model));
    visible
        .cloned()
        .ok_or_else(|| Refusal::not_found(link.model))
}

fn free_hosts(store: &Store, parent: &Record) -> impl Iterator<Item = IpAddr> + use<> {
    let span = if *parent.model == PREFIX {
        space::usable(net(parent), parent.get("is_pool").is_true())
    } else {
        ranges::span(parent)
    };
    let spans_vrfs = parent.lacks("vrf") && parent.get("status").is_text("container");
    let addresses = store
        .all(&IP_ADDRESS)
        .filter(|address| spans_vrfs || ipam::same_vrf(parent, address))
        .filter(|address| family(net(address)) == family(net(parent)))
        .map(|address| space::number(net(address).addr()))
        .map(|host| host..=host);
    let populated = ranges::populated(store, parent).map(ranges::span);
    space::free_hosts(
        &span,
        addresses.chain(populated).collect(),
        family(net(parent)) == 4,
    )
}

fn preview(
    store: &Store,
    call: &Call,
    parent: &Record,
    key: &str,
    free: impl Iterator<Item = String>,
) -> Reply {
    let vrf = call.renderer(store).nested(parent.get("vrf"));
    let entry = |value| json!({ "family": family(net(parent)), key: value, "vrf": vrf });
    Reply::new(200, free.map(entry).collect::<Value>())
}

/// Creates one record for each item of `body`, with the `chosen` values under `key`.
fn allocate(
    store: &mut Store,
    call: &Call,
    parent: &Record,
    body: &Value,
    (model, key): (&'static Model, &str),
    chosen: Vec<String>,
) -> Outcome {
    if chosen.len() < items(body).len() {
        return Err(Refusal::detail(
            409,
            "Insufficient resources are available to satisfy the request",
        ));
    }
    let mut saved = items(body).iter().zip(chosen).map(|(item, value)| {
        let mut item = item.clone();
        item[key] = json!(value);
        item["vrf"] = parent.get("vrf").to_json();
        input::save(
            store,
            call.token,
            Record::new(model),
            &item,
            Extent::Allocated,
        )
    });
    let show = |store: &Store, record: &Record| call.renderer(store).object(record, &|_| true);
    if !body.is_array()
        && let Some(record) = saved.next().transpose()?
    {
        return Ok(Reply::new(201, show(store, &record)));
    }
    let records = by_position(saved)?;
    Ok(Reply::new(
        201,
        records
            .iter()
            .map(|record| show(store, record))
            .collect::<Value>(),
    ))
}

fn items(body: &Value) -> &[Value] {
    body.as_array()
        .map_or(std::slice::from_ref(body), Vec::as_slice)
}

/// All the results, or a list that has each item's errors at its position.
fn by_position<T>(
    results: impl Iterator<Item = Result<T, FieldErrors>>,
) -> Result<Vec<T>, Refusal> {
    let (mut values, mut errors) = (Vec::new(), Vec::new());
    for result in results {
        errors.push(
            result
                .map(|value| values.push(value))
                .err()
                .unwrap_or_default()
                .0,
        );
    }
    if values.len() == errors.len() {
        Ok(values)
    } else {
        Err(Refusal::invalid(errors))
    }
}

fn address_mask(item: &Value, parent: IpNet) -> Result<i64, FieldErrors> {
    let least = i64::from(parent.prefix_len());
    let Some(length) = input::as_object(item)?.get("prefix_length") else {
        return Ok(least);
    };
    match input::integer(length).map_err(|message| FieldErrors::one("prefix_length", message))? {
        length if length < least => Err(bad_length(format!(
            "Prefix length must be greater than or equal to the parent mask length ({least})"
        ))),
        length if length > parent.max_prefix_len().into() => {
            // Upstream names the wrong family here.
            let other = if family(parent) == 4 { 6 } else { 4 };
            Err(bad_length(format!(
                "Invalid prefix length ({length}) for IPv{other}"
            )))
        }
        length => Ok(length),
    }
}

fn prefix_length(item: &Value, parent: IpNet) -> Result<i64, FieldErrors> {
    let value = &item["prefix_length"];
    match value.as_i64() {
        None if value.is_null() => Err(bad_length("this field can not be missing")),
        None => Err(bad_length("this field must be int type")),
        Some(length) if length > parent.max_prefix_len().into() => Err(bad_length(format!(
            "Invalid prefix length ({length}) for IPv{}",
            family(parent)
        ))),
        Some(length) => Ok(length),
    }
}

/// Unlike other messages, these are not wrapped in a list.
fn bad_length(message: impl Into<Value>) -> FieldErrors {
    FieldErrors(Map::from_iter([(
        "prefix_length".to_owned(),
        message.into(),
    )]))
}
