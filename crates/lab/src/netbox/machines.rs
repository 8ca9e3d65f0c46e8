//! The rules and filters of virtual machines, with their disks and primary addresses.

use serde_json::{Value, json};

use super::filter::{Predicate, flag, negated_if, through};
use super::ipam::{family, net};
use super::models::{CLUSTER_GROUP, CLUSTER_TYPE, VIRTUAL_DISK, VIRTUAL_MACHINE};
use super::reply::{FieldErrors, Refusal, plain};
use super::schema::Body;
use super::store::{Cell, Link, Record, Store};

const PRIMARY_FIELDS: [(&str, i64); 2] = [("primary_ip4", 4), ("primary_ip6", 6)];
const MACHINE_OF_ADDRESS: &[&str] = &["assigned_object", "virtual_machine"];

pub(super) fn read_vcpus(value: &Value) -> Result<Value, String> {
    let text = plain(value);
    let decimals = text
        .trim()
        .split_once('.')
        .map_or(0, |(_, digits)| digits.len());
    let problem = match text
        .trim()
        .parse()
        .ok()
        .filter(|count: &f64| count.is_finite())
    {
        None => "A valid number is required.",
        Some(_) if decimals > 2 => "Ensure that there are no more than 2 decimal places.",
        Some(10_000.0..) => "Ensure that there are no more than 4 digits before the decimal point.",
        Some(..0.01) => "Ensure this value is greater than or equal to 0.01.",
        Some(count) => return Ok(json!(count)),
    };
    Err(problem.to_owned())
}

pub(super) fn primary_ip(_: &Store, machine: &Record) -> Cell {
    let preferred = if machine.lacks("primary_ip6") {
        "primary_ip4"
    } else {
        "primary_ip6"
    };
    machine.get(preferred).clone()
}

pub(super) fn prepare(store: &Store, machine: &mut Record, _: &Body) -> Result<(), FieldErrors> {
    if ["site", "cluster", "device"]
        .iter()
        .all(|field| machine.lacks(field))
    {
        return Err(FieldErrors::whole(
            "A virtual machine must be assigned to a site, cluster, or device.",
        ));
    }
    for path in [["cluster", "scope"], ["device", "site"]] {
        if machine.lacks("site") {
            let site = store.reach(machine, &path).clone();
            machine.cells.insert("site", site);
        }
    }
    Ok(())
}

pub(super) fn check(store: &Store, machine: &Record) -> Result<(), FieldErrors> {
    check_placement(store, machine)?;
    if let (Cell::Integer(size), Some(total @ 1..)) =
        (machine.get("disk"), disk_total(store, machine.link()))
        && *size != total
    {
        return Err(FieldErrors::one(
            "disk",
            format!(
                "The specified disk size ({size}) must match the aggregate size of assigned virtual disks ({total})."
            ),
        ));
    }
    for (field, wanted) in PRIMARY_FIELDS {
        let Some(address) = store.follow(machine.get(field)) else {
            continue;
        };
        let own = net(address);
        if family(own) != wanted {
            return Err(FieldErrors::one(
                field,
                format!(
                    "Must be an IPv{wanted} address. ({own} is an IPv{} address.)",
                    family(own)
                ),
            ));
        }
        if store.reach(address, MACHINE_OF_ADDRESS).links() != [machine.link()] {
            return Err(FieldErrors::one(
                field,
                format!("The specified IP address ({own}) is not assigned to this VM."),
            ));
        }
    }
    Ok(())
}

fn check_placement(store: &Store, machine: &Record) -> Result<(), FieldErrors> {
    let name = |cell| store.follow(cell).map(Record::display).unwrap_or_default();
    let [site, cluster, device] =
        ["site", "cluster", "device"].map(|field| name(machine.get(field)));
    let is_elsewhere =
        |path| ![&Cell::Null, machine.get("site")].contains(&store.reach(machine, path));
    let hosts_cluster = store.reach(machine, &["device", "cluster"]);
    let (field, message) = if is_elsewhere(&["cluster", "scope"]) {
        (
            "cluster",
            format!("The selected cluster ({cluster}) is not assigned to this site ({site})."),
        )
    } else if is_elsewhere(&["device", "site"]) {
        (
            "site",
            format!("The selected device ({device}) is not assigned to this site ({site})."),
        )
    } else if machine.lacks("device") || hosts_cluster == machine.get("cluster") {
        return Ok(());
    } else if machine.lacks("cluster") {
        let cluster = name(hosts_cluster);
        (
            "cluster",
            format!(
                "Must specify the assigned device's cluster ({cluster}) when assigning host device {device}."
            ),
        )
    } else {
        (
            "device",
            format!("The selected device ({device}) is not assigned to this cluster ({cluster})."),
        )
    };
    Err(FieldErrors::one(field, message))
}

/// A primary address may move between the interfaces of its machine, but no further.
pub(super) fn check_primary_stays(store: &Store, address: &Record) -> Result<(), FieldErrors> {
    let owner = store.reach(address, MACHINE_OF_ADDRESS).links();
    let mut machines = PRIMARY_FIELDS
        .iter()
        .flat_map(|(field, _)| store.having(&VIRTUAL_MACHINE, field, address.link()));
    if machines.any(|machine| owner != [machine.link()]) {
        return Err(FieldErrors::whole(
            "Cannot reassign IP address while it is designated as the primary IP for the parent object",
        ));
    }
    Ok(())
}

fn disk_total(store: &Store, machine: Link) -> Option<i64> {
    let disks = store.having(&VIRTUAL_DISK, "virtual_machine", machine);
    disks
        .filter_map(|disk| disk.get("size").to_json().as_i64())
        .reduce(|sum, size| sum + size)
}

pub(super) fn add_up_disks(store: &mut Store, disk: &Record) {
    for &machine in disk.get("virtual_machine").links() {
        let total = disk_total(store, machine).map_or(Cell::Null, Cell::Integer);
        store.amend(machine, "disk", total);
    }
}

pub(super) fn filter<'a>(
    store: &'a Store,
    parameter: &str,
    values: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    let query = (parameter, values);
    match parameter {
        "has_primary_ip" => Ok(flag(values)
            .map(|wanted| negated_if(wanted, |machine| primary_ip(store, machine) == Cell::Null))),
        _ if parameter.starts_with("cluster_type") => through(
            store,
            query,
            ("cluster_type", &CLUSTER_TYPE),
            &["cluster", "type"],
        ),
        _ => through(
            store,
            query,
            ("cluster_group", &CLUSTER_GROUP),
            &["cluster", "group"],
        ),
    }
}
