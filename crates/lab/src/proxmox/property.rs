//! Property strings: comma-separated `name=value` pairs, of which one may go without its name.

use std::collections::BTreeMap;

use super::schema::{self, Kind, Param};

pub(super) type Properties = BTreeMap<String, String>;

const SIZE_UNITS: [(&str, u64); 4] = [
    ("T", 1 << 40),
    ("G", 1 << 30),
    ("M", 1 << 20),
    ("K", 1 << 10),
];

pub(super) fn parse(fields: &[Param], text: &str) -> Result<Properties, String> {
    let mut parsed = Properties::new();
    let mut set = |name: &str, value: &str| match parsed.insert(name.to_owned(), value.to_owned()) {
        Some(_) => Err(format!(
            "duplicate key in comma-separated list property: {name}"
        )),
        None => Ok(()),
    };
    for part in text.split(',').filter(|part| !part.trim().is_empty()) {
        let (name, value) = match part.split_once('=') {
            Some(("", _) | (_, "")) => {
                return Err("missing key in comma-separated list property".into());
            }
            Some(pair) => pair,
            None => {
                let bare = fields.iter().find(|field| field.bare);
                (
                    bare.ok_or("value without key, but schema does not define a default key")?
                        .name
                        .as_str(),
                    part,
                )
            }
        };
        let name = match schema::find(fields, name).map(|field| &field.kind) {
            // `virtio=<address>` gives a network card both its model and its address.
            Some(Kind::Alias("macaddr")) => set("model", name).map(|()| "macaddr")?,
            Some(Kind::Alias(target)) => target,
            _ => name,
        };
        let is_boolean =
            schema::find(fields, name).is_some_and(|field| matches!(field.kind, Kind::Boolean));
        match value.to_ascii_lowercase().as_str() {
            "on" | "yes" | "true" if is_boolean => set(name, "1"),
            "off" | "no" | "false" if is_boolean => set(name, "0"),
            _ => set(name, value),
        }?;
    }
    schema::verify(fields, &parsed).map_err(|faults| {
        faults
            .iter()
            .fold("format error".to_owned(), |all, (name, reason)| {
                format!("{all}\n{name}: {reason}")
            })
    })?;
    Ok(parsed)
}

/// Prints `head`, then the other properties alphabetically.
pub(super) fn print(head: Option<String>, rest: &Properties) -> String {
    let pairs = rest.iter().map(|(name, value)| format!("{name}={value}"));
    head.into_iter().chain(pairs).collect::<Vec<_>>().join(",")
}

/// Reads `32G`, `1.5T` or a count of bytes.
pub(super) fn parse_size(text: &str) -> Option<u64> {
    let (amount, unit) = SIZE_UNITS
        .iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, *unit)))
        .unwrap_or((text, 1));
    Some((amount.parse::<f64>().ok()? * unit as f64) as u64)
}

/// Prints with the largest unit that is exact.
pub(super) fn print_size(bytes: u64) -> String {
    match SIZE_UNITS
        .iter()
        .find(|(_, unit)| bytes.is_multiple_of(*unit))
    {
        Some((suffix, unit)) => format!("{}{suffix}", bytes / unit),
        None => bytes.to_string(),
    }
}
