//! The rules and filters of machines' interfaces and of MAC addresses.

use serde_json::Value;

use super::auth::Action;
use super::call::Call;
use super::filter::{Predicate, through};
use super::models::{CLUSTER, INTERFACE, MAC_ADDRESS, VIRTUAL_MACHINE};
use super::reply::{FieldErrors, Refusal, plain};
use super::schema::{Body, Change, Model};
use super::store::{Cell, Link, Record, Store};

/// Reads the usual spellings, and gives upper case with colons.
pub(super) fn parse_mac(text: &str) -> Option<String> {
    let bytes = hex::decode(text.trim().replace([':', '-', '.'], "")).ok()?;
    let pairs: Vec<_> = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
    (pairs.len() == 6).then(|| pairs.join(":"))
}

pub(super) fn mac_address(store: &Store, interface: &Record) -> Value {
    store
        .reach(interface, &["primary_mac_address", "mac_address"])
        .to_json()
}

pub(super) fn mac_addresses(store: &Store, interface: &Record) -> Cell {
    let mut macs: Vec<_> = store
        .having(&MAC_ADDRESS, "assigned_object", interface.link())
        .collect();
    macs.sort_by_key(|&mac| mac.get("mac_address"));
    Cell::Links(macs.into_iter().map(Record::link).collect())
}

fn find_mac(store: &Store, interface: Link, wanted: &str) -> Option<Link> {
    let mut macs = store.having(&MAC_ADDRESS, "assigned_object", interface);
    macs.find(|mac| mac.get("mac_address").is_text(wanted))
        .map(Record::link)
}

pub(super) fn is_primary(store: &Store, mac: &Record) -> bool {
    store
        .reach(mac, &["assigned_object", "primary_mac_address"])
        .links()
        == [mac.link()]
}

/// Writing `mac_address` on an interface that does not have it yet creates an object.
pub(super) fn authorize_new_macs(
    store: &Store,
    call: &Call,
    model: &'static Model,
    id: Option<i64>,
    body: &Value,
) -> Result<(), Refusal> {
    if *model != INTERFACE || call.method == "DELETE" || call.token.may(Action::Add, &MAC_ADDRESS) {
        return Ok(());
    }
    let creates = |item: &Value| {
        let id = id.or(item["id"].as_i64()).unwrap_or_default();
        let mac = item["mac_address"].as_str().and_then(parse_mac);
        mac.is_some_and(|mac| find_mac(store, Link { model, id }, &mac).is_none())
    };
    if body
        .as_array()
        .map_or_else(|| creates(body), |items| items.iter().any(creates))
    {
        return Err(Refusal::detail(
            403,
            "You do not have permission to create MAC addresses.",
        ));
    }
    Ok(())
}

pub(super) fn prepare(
    store: &Store,
    interface: &mut Record,
    body: &Body,
) -> Result<(), FieldErrors> {
    if let Some(given) = body.get("mac_address") {
        let mac = parse_mac(&plain(given));
        if mac.is_none() && !given.is_null() {
            return Err(FieldErrors::one(
                "mac_address",
                "Enter a valid MAC address (e.g. 00:11:22:33:44:55).",
            ));
        }
        if body.contains_key("primary_mac_address")
            && mac_address(store, interface).as_str() != mac.as_deref()
        {
            return Err(FieldErrors::whole(
                "The provided 'mac_address' and 'primary_mac_address' values conflict.",
            ));
        }
    }
    let site = store.reach(interface, &["virtual_machine", "site"]);
    let foreign = |field| {
        let mut vlans = interface
            .get(field)
            .links()
            .iter()
            .filter_map(|&vlan| store.get(vlan));
        vlans
            .find(|vlan| !vlan.lacks("site") && vlan.get("site") != site)
            .map(Record::display)
    };
    let rule = "must belong to the same site as the interface's parent virtual machine, or it must be global.";
    let names_tagged = body.contains_key("tagged_vlans");
    if let Some(vlan) = foreign("tagged_vlans").filter(|_| names_tagged) {
        return Err(FieldErrors::one(
            "tagged_vlans",
            format!("VLAN {vlan} {rule}"),
        ));
    }
    if let Some(vlan) = foreign("untagged_vlan") {
        return Err(FieldErrors::one(
            "untagged_vlan",
            format!("The untagged VLAN ({vlan}) {rule}"),
        ));
    }
    if interface.lacks("mode") {
        interface.cells.insert("untagged_vlan", Cell::Null);
    }
    if !names_tagged && !interface.get("mode").is_text("tagged") {
        interface
            .cells
            .insert("tagged_vlans", Cell::Links(Vec::new()));
    }
    Ok(())
}

pub(super) fn check(store: &Store, interface: &Record) -> Result<(), FieldErrors> {
    if let Some(mac) = store.follow(interface.get("primary_mac_address")) {
        match store.follow(mac.get("assigned_object")) {
            None if interface.created.is_some() => {
                return Err(FieldErrors::whole(
                    "Only a MAC address assigned to this interface can be its primary MAC address.",
                ));
            }
            Some(owner) if owner.id != interface.id => {
                return Err(FieldErrors::whole(format!(
                    "MAC address {} is assigned to a different interface ({}).",
                    mac.display(),
                    owner.display()
                )));
            }
            _ => {}
        }
    }
    match store.follow(interface.get("bridge")) {
        Some(bridge) if bridge.id == interface.id => Err(FieldErrors::one(
            "bridge",
            "An interface cannot be bridged to itself.",
        )),
        Some(bridge) if bridge.get("virtual_machine") != interface.get("virtual_machine") => {
            let machine = store.reach(bridge, &["virtual_machine", "name"]);
            Err(FieldErrors::one(
                "bridge",
                format!(
                    "The selected bridge interface ({}) belongs to a different virtual machine ({machine}).",
                    bridge.display()
                ),
            ))
        }
        _ => Ok(()),
    }
}

/// Makes the body's `mac_address` the primary one. The previous one stays on the interface.
pub(super) fn adopt_mac(store: &mut Store, change: &Change) {
    let interface = change.after.link();
    for &primary in change.after.get("primary_mac_address").links() {
        store.amend(primary, "assigned_object", Cell::Link(interface));
    }
    let Some(given) = change.body.get("mac_address") else {
        return;
    };
    let primary = parse_mac(&plain(given)).map(|text| {
        find_mac(store, interface, &text).unwrap_or_else(|| {
            let mut mac = Record::new(&MAC_ADDRESS);
            mac.cells.insert("mac_address", Cell::Text(text));
            mac.cells.insert("assigned_object", Cell::Link(interface));
            store.save(mac).link()
        })
    });
    store.amend(
        interface,
        "primary_mac_address",
        primary.map_or(Cell::Null, Cell::Link),
    );
}

pub(super) fn check_mac(store: &Store, mac: &Record) -> Result<(), FieldErrors> {
    match store.get(mac.link()) {
        Some(old) if is_primary(store, old) && !is_primary(store, mac) => {
            let verb = if mac.lacks("assigned_object") {
                "unassign"
            } else {
                "reassign"
            };
            Err(FieldErrors::whole(format!(
                "Cannot {verb} MAC Address while it is designated as the primary MAC for an object"
            )))
        }
        _ => Ok(()),
    }
}

pub(super) fn filter<'a>(
    store: &'a Store,
    parameter: &str,
    values: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    if parameter != "mac_address" {
        return through(
            store,
            (parameter, values),
            ("cluster", &CLUSTER),
            &["virtual_machine", "cluster"],
        );
    }
    let wanted: Vec<_> = values.iter().copied().filter_map(parse_mac).collect();
    Ok(Some(Box::new(move |interface| {
        wanted
            .iter()
            .any(|mac| find_mac(store, interface.link(), mac).is_some())
    })))
}

pub(super) fn mac_filter<'a>(
    store: &'a Store,
    parameter: &str,
    values: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    through(
        store,
        (parameter, values),
        ("virtual_machine", &VIRTUAL_MACHINE),
        &["assigned_object", "virtual_machine"],
    )
}
