//! The rules and filters of IP ranges.

use std::cmp::Ordering;

use ipnet::IpNet;

use super::filter::{Predicate, numeric, split_lookup};
use super::input::parse_net;
use super::ipam::{any_address, family, net, same_vrf};
use super::models::IP_RANGE;
use super::reply::{FieldErrors, Refusal};
use super::space::{Span, number};
use super::store::{Cell, Record, Store};

fn ends(range: &Record) -> (IpNet, IpNet) {
    match range.get("end_address") {
        Cell::Net(end) => (net(range), *end),
        _ => (net(range), net(range)),
    }
}

pub(super) fn span(range: &Record) -> Span {
    let (start, end) = ends(range);
    number(start.addr())..=number(end.addr())
}

/// `None` for a range larger than upstream allows.
pub(super) fn size(range: &Record) -> Option<u32> {
    let (first, last) = span(range).into_inner();
    u32::try_from(last.checked_sub(first)?).ok()?.checked_add(1)
}

/// Such as `192.0.2.10-20/24`.
pub(super) fn name(range: &Record) -> String {
    let (start, end) = ends(range);
    let (first, last) = (start.addr().to_string(), end.addr().to_string());
    let separator = if family(start) == 4 { "." } else { ":" };
    let groups = first.split(separator).zip(last.split(separator));
    let shared = groups
        .take_while(|(one, other)| one == other && start != end)
        .count();
    let rest: Vec<_> = last.split(separator).skip(shared).collect();
    format!("{first}-{}/{}", rest.join(separator), start.prefix_len())
}

/// The ranges in the address space of `record`.
fn beside<'a>(store: &'a Store, record: &'a Record) -> impl Iterator<Item = &'a Record> {
    store
        .all(&IP_RANGE)
        .filter(|range| same_vrf(record, range) && family(net(range)) == family(net(record)))
}

/// The ranges beside `record` whose addresses count as taken without being recorded.
pub(super) fn populated<'a>(
    store: &'a Store,
    record: &'a Record,
) -> impl Iterator<Item = &'a Record> {
    beside(store, record).filter(|range| range.get("mark_populated").is_true())
}

pub(super) fn check_vacant(store: &Store, address: &Record) -> Result<(), FieldErrors> {
    let own = net(address);
    match populated(store, address).find(|range| span(range).contains(&number(own.addr()))) {
        Some(range) if store.get(address.link()).is_none() => Err(FieldErrors::one(
            "address",
            format!(
                "Cannot create IP address {own} inside range {}.",
                name(range)
            ),
        )),
        _ => Ok(()),
    }
}

pub(super) fn check(store: &Store, range: &Record) -> Result<(), FieldErrors> {
    let (start, end) = ends(range);
    let bad_end = |message: &str| Err(FieldErrors::one("end_address", message));
    if family(start) != family(end) {
        return bad_end("Starting and ending IP address versions must match");
    }
    if start.prefix_len() != end.prefix_len() {
        return bad_end("Starting and ending IP address masks must match");
    }
    if end.addr() < start.addr() {
        return bad_end(&format!(
            "Ending address must be greater than or equal to the starting address ({start})"
        ));
    }
    let overlaps = |other: &&Record| {
        let (first, last) = ends(other);
        other.id != range.id && first.addr() <= end.addr() && start.addr() <= last.addr()
    };
    if let Some(other) = beside(store, range)
        .filter(overlaps)
        .min_by_key(|other| net(other))
    {
        let vrf = store
            .follow(range.get("vrf"))
            .map_or_else(|| "None".to_owned(), Record::display);
        return Err(FieldErrors::whole(format!(
            "Defined addresses overlap with range {} in VRF {vrf}",
            name(other)
        )));
    }
    size(range).map(drop).ok_or_else(|| {
        FieldErrors::whole(format!(
            "Defined range exceeds maximum supported size ({})",
            u32::MAX
        ))
    })
}

pub(super) fn filter<'a>(
    _: &'a Store,
    parameter: &str,
    values: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    let nets: Vec<_> = values.iter().copied().filter_map(parse_net).collect();
    match split_lookup(parameter) {
        ("start_address", "") => Ok(Some(any_address("start_address", values))),
        ("end_address", "") => Ok(Some(any_address("end_address", values))),
        ("family", "") => numeric(parameter, values, |range| Some(family(net(range)))),
        ("size", _) => numeric(parameter, values, |range| size(range).map(i64::from)),
        ("contains", "") => Ok(Some(Box::new(move |range| {
            let (start, end) = ends(range);
            nets.last().is_some_and(|&wanted| {
                inet_order(start, wanted).is_le() && inet_order(end, wanted).is_ge()
            })
        }))),
        ("parent", "") => Ok(Some(Box::new(move |range| {
            let (start, end) = ends(range);
            nets.iter()
                .any(|parent| parent.contains(&start.addr()) && parent.contains(&end.addr()))
        }))),
        _ => Ok(None),
    }
}

/// PostgreSQL's order, in which the mask outranks the host: `.5/32` is above `.9/24`.
fn inet_order(one: IpNet, other: IpNet) -> Ordering {
    let shared = one.prefix_len().min(other.prefix_len());
    let key = |net: IpNet| {
        let network = IpNet::new(net.addr(), shared).unwrap_or(net).network();
        (network, net.prefix_len(), net.addr())
    };
    key(one).cmp(&key(other))
}
