//! Services, whose ports are stored as `tcp/80` and also read and written as `protocol` and `ports`.

use serde_json::{Value, json};

use super::filter::{Predicate, through};
use super::input::{bounded, integer, list};
use super::models::VIRTUAL_MACHINE;
use super::reply::{FieldErrors, Refusal, plain};
use super::schema::Body;
use super::store::{Cell, Record, Store};

const PROTOCOLS: &[&str] = &["tcp", "udp", "sctp"];
const NO_PORTS: &str = "At least one port mapping is required.";

pub(super) fn read_mappings(value: &Value) -> Result<Value, String> {
    let mut mappings = Vec::new();
    for text in list(value)?.iter().map(plain) {
        let (protocol, port) = text
            .split_once('/')
            .filter(|(_, port)| !port.is_empty())
            .ok_or_else(|| {
                format!(
                    "Invalid port mapping '{text}'. Expected format protocol/port (e.g. tcp/80)."
                )
            })?;
        if !PROTOCOLS.contains(&protocol.to_lowercase().as_str()) {
            return Err(format!("Invalid protocol: {protocol}"));
        }
        let port: i64 = port
            .parse()
            .map_err(|_| format!("Invalid port number: {port}"))?;
        if !(1..=65535).contains(&port) {
            return Err(format!(
                "Port {port} is not within the permitted range (1-65535)."
            ));
        }
        let mapping = format!("{}/{port}", protocol.to_lowercase());
        if mappings.contains(&mapping) {
            return Err(format!("Duplicate port mapping: {text}"));
        }
        mappings.push(mapping);
    }
    Ok(json!(mappings))
}

fn mappings(service: &Record) -> Vec<(String, i64)> {
    let stored = service.get("port_mappings").to_json();
    let parse = |mapping: &Value| {
        let (protocol, port) = mapping.as_str()?.split_once('/')?;
        Some((protocol.to_owned(), port.parse().ok()?))
    };
    stored
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(parse)
        .collect()
}

/// The protocol and sorted ports of a service that has just one protocol.
fn single(service: &Record) -> Option<(String, Vec<i64>)> {
    let (protocols, mut ports): (Vec<_>, Vec<_>) = mappings(service).into_iter().unzip();
    ports.sort_unstable();
    let first = protocols.first()?;
    protocols
        .iter()
        .all(|other| other == first)
        .then(|| (first.clone(), ports))
}

pub(super) fn protocol(_: &Store, service: &Record) -> Value {
    single(service).map_or(
        Value::Null,
        |(protocol, _)| json!({ "value": protocol, "label": protocol.to_uppercase() }),
    )
}

pub(super) fn ports(_: &Store, service: &Record) -> Value {
    json!(single(service).map(|(_, ports)| ports))
}

pub(super) fn prepare(_: &Store, service: &mut Record, body: &Body) -> Result<(), FieldErrors> {
    let given = |key| body.get(key).filter(|value| !value.is_null());
    let protocol = given("protocol").map(plain);
    if let Some(unknown) = protocol.as_deref().filter(|name| !PROTOCOLS.contains(name)) {
        return Err(FieldErrors::one(
            "protocol",
            format!("{unknown} is not a valid choice."),
        ));
    }
    let bad_ports = |message| FieldErrors::one("ports", message);
    let ports = given("ports")
        .map(read_ports)
        .transpose()
        .map_err(bad_ports)?;
    let (own_protocol, own_ports) = single(service).unzip();
    if body.contains_key("port_mappings") {
        let sorted = ports.map(|mut ports| {
            ports.sort_unstable();
            ports
        });
        if protocol.is_some() && protocol != own_protocol || sorted.is_some() && sorted != own_ports
        {
            return Err(FieldErrors::whole(
                "Specify either 'port_mappings' or the deprecated 'protocol'/'ports' fields, not both.",
            ));
        }
    } else if protocol.is_some() || ports.is_some() {
        let (protocol, ports) = protocol.or(own_protocol).zip(ports.or(own_ports)).ok_or_else(|| FieldErrors::whole("Both 'protocol' and 'ports' are required when writing via the deprecated legacy format; use port_mappings instead."))?;
        let written = ports
            .iter()
            .map(|port| format!("{protocol}/{port}"))
            .collect();
        let mappings = read_mappings(&written).map_err(bad_ports)?;
        service.cells.insert("port_mappings", Cell::json(&mappings));
    }
    if mappings(service).is_empty() {
        return Err(FieldErrors::one("port_mappings", NO_PORTS));
    }
    Ok(())
}

fn read_ports(value: &Value) -> Result<Vec<i64>, String> {
    match list(value)? {
        [] => Err(NO_PORTS.to_owned()),
        ports => ports
            .iter()
            .map(|port| bounded(integer(port)?, 1, 65535))
            .collect(),
    }
}

pub(super) fn filter<'a>(
    store: &'a Store,
    parameter: &str,
    values: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    let part: fn((String, i64)) -> String = match parameter {
        "protocol" => |(protocol, _)| protocol,
        "port" => |(_, port)| port.to_string(),
        _ => {
            return through(
                store,
                (parameter, values),
                ("virtual_machine", &VIRTUAL_MACHINE),
                &["parent"],
            );
        }
    };
    let wanted: Vec<_> = values.iter().map(ToString::to_string).collect();
    Ok(Some(Box::new(move |service| {
        mappings(service)
            .into_iter()
            .any(|mapping| wanted.contains(&part(mapping)))
    })))
}
