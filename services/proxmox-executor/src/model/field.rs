//! The places in a VM that files can speak of.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::kind::stem;
use super::meaning::{key_lines, words};
use super::{Live, Properties, Volume};
use crate::api::Config;

const SMBIOS_TEXTS: [&str; 6] = [
    "family",
    "manufacturer",
    "product",
    "serial",
    "sku",
    "version",
];
const URL_ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The values of [`Field::Power`].
pub(crate) const RUNNING: &str = "running";
pub(crate) const STOPPED: &str = "stopped";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Field {
    Node,
    Pool,
    Power,
    /// An option of the HA resource.
    Ha(&'static str),
    /// A whole configuration key.
    Key(String),
    /// One option of a key's property string.
    Part(String, &'static str),
    /// Where the disk in a slot lives.
    Storage(String),
    Size(String),
    Format(String),
    /// Where the cloud-init drive lives, in whichever slot it is.
    CloudInitStorage,
}

impl Field {
    pub(crate) fn whole(key: &str) -> Field {
        Field::Key(key.to_owned())
    }

    pub(crate) fn part(key: &str, option: &'static str) -> Field {
        Field::Part(key.to_owned(), option)
    }

    pub(crate) fn key(&self) -> Option<&str> {
        match self {
            Field::Key(key)
            | Field::Part(key, _)
            | Field::Storage(key)
            | Field::Size(key)
            | Field::Format(key) => Some(key),
            _ => None,
        }
    }

    pub(crate) fn is_key(&self, name: &str) -> bool {
        matches!(self, Field::Key(key) if key == name)
    }

    /// The value once pending changes are in effect.
    pub(crate) fn read(&self, live: &Live) -> Option<String> {
        self.read_in(live, &live.vm.next)
    }

    pub(super) fn read_in(&self, live: &Live, config: &Config) -> Option<String> {
        let disk = |slot: &str| Volume::parse(slot, config.get(slot)?).filter(Volume::is_disk);
        match self {
            Field::Node => Some(live.vm.place.node.clone()),
            Field::Pool => live.pool.clone(),
            Field::Power => Some(if live.running? { RUNNING } else { STOPPED }.to_owned()),
            Field::Ha(option) => live.ha.get(*option).cloned(),
            Field::Key(key) if key == "sshkeys" => Some(
                percent_decode_str(config.get(key)?)
                    .decode_utf8_lossy()
                    .into_owned(),
            ),
            Field::Key(key) => config.get(key).cloned(),
            Field::Part(key, option) => read_option(key, config.get(key)?, option),
            Field::Storage(slot) => Some(disk(slot)?.storage().to_owned()),
            Field::Size(slot) => Some(disk(slot)?.size?.to_string()),
            Field::Format(slot) => Some(disk(slot)?.format().to_owned()),
            Field::CloudInitStorage => Some(
                Volume::all(config)
                    .find(Volume::is_cloud_init)?
                    .storage()
                    .to_owned(),
            ),
        }
    }

    /// Sets a key, or an option of one. Other fields are not configuration.
    pub(super) fn write(&self, config: &mut Config, value: Option<&str>) {
        let (key, text) = match self {
            Field::Key(key) => (key, value.map(|value| wire_form(key, value))),
            Field::Part(key, option) => {
                let text = config.get(key).map_or("", |it| it);
                (key, Some(with_option(key, text, option, value)))
            }
            _ => return,
        };
        match text.filter(|text| !text.is_empty()) {
            Some(text) => config.insert(key.clone(), text),
            None => config.remove(key),
        };
    }

    /// Whether it is the option that a property string starts with.
    pub(super) fn is_bare(&self) -> bool {
        matches!(self, Field::Part(key, option) if Properties::parse(key, "").is_bare(option))
    }
}

/// With `base64=1`, every text in `smbios1` is encoded.
fn read_option(key: &str, text: &str, option: &str) -> Option<String> {
    let properties = Properties::parse(key, text);
    let value = properties.get(option)?;
    if properties.get("base64") != Some("1") || option == "uuid" {
        return Some(value.to_owned());
    }
    let decoded = BASE64_STANDARD.decode(value).unwrap_or_default();
    Some(String::from_utf8_lossy(&decoded).into_owned())
}

fn with_option(key: &str, text: &str, option: &str, value: Option<&str>) -> String {
    let mut properties = Properties::parse(key, text);
    properties.set(option, value);
    match (key, option) {
        (_, "file") => ["size", "format"]
            .into_iter()
            .for_each(|it| properties.set(it, None)),
        ("agent", _)
            if properties.get("enabled").is_none() && properties.iter().next().is_some() =>
        {
            properties.set("enabled", Some("0"));
        }
        ("smbios1", _) if option != "uuid" => {
            for name in SMBIOS_TEXTS {
                let plain = if name == option {
                    value.map(str::to_owned)
                } else {
                    read_option(key, text, name)
                };
                properties.set(name, plain.map(|it| BASE64_STANDARD.encode(it)).as_deref());
            }
            properties.set("base64", Some("1"));
        }
        _ => {}
    }
    properties.to_string()
}

fn wire_form(key: &str, value: &str) -> String {
    match stem(key) {
        "sshkeys" => {
            let lines = key_lines(value).map(|line| format!("{line}\n")).join("");
            utf8_percent_encode(&lines, URL_ENCODED).to_string()
        }
        "tags" => words(value).join(";"),
        "ipconfig" | "startup" | "cicustom" => value.split(',').map(str::trim).join(","),
        _ => value.to_owned(),
    }
}
