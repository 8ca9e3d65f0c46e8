//! The rules and filters that are particular to prefixes and IP addresses.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::filter::{Predicate, flag, negated_if, numeric, split_lookup, through};
use super::input::parse_net;
use super::models::{IP_ADDRESS, PREFIX, VIRTUAL_MACHINE};
use super::reply::{FieldErrors, Refusal};
use super::store::{Cell, Record, Store};
use super::{machines, ranges};

/// Several records may hold one address if each has one of these roles.
const SHARED_ROLES: &[&str] = &["anycast", "vip", "vrrp", "hsrp", "glbp", "carp"];

/// The network of a prefix, or the host and mask of an address or of a range's start.
pub(super) fn net(record: &Record) -> IpNet {
    let fields = ["address", "prefix", "start_address"];
    match fields.iter().find_map(|field| record.cells.get(field)) {
        Some(Cell::Net(net)) => *net,
        _ => IpNet::default(),
    }
}

pub(super) fn family(net: IpNet) -> i64 {
    if net.addr().is_ipv4() { 4 } else { 6 }
}

pub(super) fn family_choice(_: &Store, record: &Record) -> Value {
    let family = family(net(record));
    json!({ "value": family, "label": format!("IPv{family}") })
}

pub(super) fn same_vrf(one: &Record, other: &Record) -> bool {
    one.get("vrf") == other.get("vrf")
}

/// The prefixes inside `parent`, at any depth.
pub(super) fn children<'a>(
    store: &'a Store,
    parent: &'a Record,
) -> impl Iterator<Item = &'a Record> {
    let outer = net(parent);
    store
        .all(&PREFIX)
        .filter(move |other| encloses(outer, net(other)) && same_vrf(parent, other))
}

pub(super) fn depth(store: &Store, prefix: &Record) -> usize {
    let inner = net(prefix);
    let parents = store
        .all(&PREFIX)
        .filter(|other| encloses(net(other), inner) && same_vrf(prefix, other));
    parents.map(net).collect::<BTreeSet<_>>().len()
}

fn encloses(outer: IpNet, inner: IpNet) -> bool {
    outer.prefix_len() < inner.prefix_len() && outer.contains(&inner)
}

pub(super) fn check_prefix(store: &Store, prefix: &Record) -> Result<(), FieldErrors> {
    let own = net(prefix);
    if own.prefix_len() == 0 {
        return Err(FieldErrors::one(
            "prefix",
            "Cannot create prefix with /0 mask.",
        ));
    }
    let is_twin =
        |other: &Record| net(other) == own && other.id != prefix.id && same_vrf(prefix, other);
    match unique_space(store, prefix) {
        Some(space) if store.all(&PREFIX).any(is_twin) => Err(FieldErrors::one(
            "prefix",
            format!("Duplicate prefix found in {space}: {own}"),
        )),
        _ => Ok(()),
    }
}

pub(super) fn check_address(store: &Store, address: &Record) -> Result<(), FieldErrors> {
    let own = net(address);
    if own.prefix_len() == 0 {
        return Err(FieldErrors::one(
            "address",
            "Cannot create IP address with /0 mask.",
        ));
    }
    check_assignable(address)?;
    let is_shared = |record: &Record| {
        SHARED_ROLES
            .iter()
            .any(|role| record.get("role").is_text(role))
    };
    let clashes = |other: &&Record| {
        net(other).addr() == own.addr()
            && other.id != address.id
            && same_vrf(address, other)
            && !(is_shared(address) && is_shared(other))
    };
    if let Some(space) = unique_space(store, address)
        && let Some(other) = store.all(&IP_ADDRESS).find(clashes)
    {
        let message = format!("Duplicate IP address found in {space}: {}", net(other));
        return Err(FieldErrors::one("address", message));
    }
    ranges::check_vacant(store, address)?;
    machines::check_primary_stays(store, address)?;
    if address.get("status").is_text("slaac") && family(own) != 6 {
        return Err(FieldErrors::one(
            "status",
            "Only IPv6 addresses can be assigned SLAAC status",
        ));
    }
    Ok(())
}

fn check_assignable(address: &Record) -> Result<(), FieldErrors> {
    let own = net(address);
    let host = own.addr();
    let what = match host {
        _ if address.lacks("assigned_object") || own.max_prefix_len() - own.prefix_len() <= 1 => {
            return Ok(());
        }
        _ if host == own.network() => "network ID",
        _ if host == own.broadcast() && host.is_ipv4() => "broadcast address",
        _ => return Ok(()),
    };
    Err(FieldErrors::whole(format!(
        "{host} is a {what}, which may not be assigned to an interface."
    )))
}

/// The name of the record's address space, unless that space allows duplicates.
fn unique_space(store: &Store, record: &Record) -> Option<String> {
    match store.follow(record.get("vrf")) {
        None => Some("global table".to_owned()),
        Some(vrf) => (*vrf.get("enforce_unique") == Cell::Boolean(true))
            .then(|| format!("VRF {}", vrf.display())),
    }
}

pub(super) fn prefix_filter<'a>(
    store: &'a Store,
    parameter: &str,
    values: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    let last = &values[values.len().saturating_sub(1)..];
    let has_mask = last.iter().any(|value| value.contains('/'));
    match split_lookup(parameter) {
        ("prefix", "") => Ok(Some(any_net(values, |own, wanted| own == wanted.trunc()))),
        ("within", "") => Ok(Some(any_net(last, |own, wanted| encloses(wanted, own)))),
        ("within_include", "") => Ok(Some(any_net(last, |own, wanted| wanted.contains(&own)))),
        ("contains", "") if has_mask => {
            Ok(Some(any_net(last, |own, wanted| own.contains(&wanted))))
        }
        ("contains", "") => Ok(Some(any_net(last, encloses))),
        ("depth", _) => numeric(parameter, values, |prefix| {
            depth(store, prefix).try_into().ok()
        }),
        ("children", _) => numeric(parameter, values, |prefix| {
            children(store, prefix).count().try_into().ok()
        }),
        ("vlan_vid", _) => numeric(parameter, last, |prefix| {
            store
                .follow(prefix.get("vlan"))?
                .get("vid")
                .to_json()
                .as_i64()
        }),
        _ => net_filter(parameter, values),
    }
}

pub(super) fn address_filter<'a>(
    store: &'a Store,
    parameter: &str,
    values: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    match parameter {
        "parent" if values.iter().any(|value| parse_net(value).is_none()) => {
            Ok(Some(Box::new(|_| false)))
        }
        "parent" => Ok(Some(any_net(values, |own, wanted| {
            wanted.contains(&own.addr())
        }))),
        "address" => Ok(Some(any_address("address", values))),
        "assigned" | "assigned_to_interface" => Ok(flag(values)
            .map(|wanted| negated_if(wanted, |address| address.lacks("assigned_object")))),
        "virtual_machine" | "virtual_machine_id" => through(
            store,
            (parameter, values),
            ("virtual_machine", &VIRTUAL_MACHINE),
            &["assigned_object", "virtual_machine"],
        ),
        _ => net_filter(parameter, values),
    }
}

/// A value with a mask must match whole; one without matches the host.
pub(super) fn any_address<'a>(field: &'static str, values: &[&str]) -> Predicate<'a> {
    let parse = |value: &&str| Some((parse_net(value)?, value.contains('/')));
    let wanted: Vec<_> = values.iter().filter_map(parse).collect();
    Box::new(move |record| {
        wanted.iter().any(|&(wanted, has_mask)| {
            matches!(record.get(field), Cell::Net(own) if *own == wanted || !has_mask && own.addr() == wanted.addr())
        })
    })
}

fn net_filter<'a>(parameter: &str, values: &[&str]) -> Result<Option<Predicate<'a>>, Refusal> {
    match parameter {
        "family" => numeric(parameter, values, |record| Some(family(net(record)))),
        "mask_length" | "mask_length__gte" | "mask_length__lte" => {
            numeric(parameter, values, |record| {
                Some(net(record).prefix_len().into())
            })
        }
        _ => Ok(None),
    }
}

/// A malformed value is no error; it just matches nothing.
fn any_net<'a>(values: &[&str], holds: fn(IpNet, IpNet) -> bool) -> Predicate<'a> {
    let wanted: Vec<_> = values.iter().copied().filter_map(parse_net).collect();
    Box::new(move |record| wanted.iter().any(|&wanted| holds(net(record), wanted)))
}
