//! The places in a VM that files can speak of, and what their values mean.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::kind::stem;
use super::{Kind, PASSWORD, Properties, Size, Volume};
use crate::api::{Config, Vm};

const DEFAULT_HOTPLUG: &str = "network,disk,usb";
const URL_ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A VM with what the cluster knows about it besides its configuration.
#[derive(Clone)]
pub(crate) struct Live {
    pub(crate) vm: Vm,
    pub(crate) pool: Option<String>,
    /// Empty unless HA manages it. Read only where the files speak of it.
    pub(crate) ha: Config,
}

impl Live {
    /// The address that cloud-init gives the first card.
    pub(crate) fn static_ipv4(&self) -> Option<String> {
        let network = Field::Part("ipconfig0".to_owned(), "ip").read(self)?;
        Some(network.split_once('/')?.0.to_owned())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Field {
    Node,
    Pool,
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
    pub(crate) fn key(&self) -> Option<&str> {
        match self {
            Field::Key(key)
            | Field::Part(key, _)
            | Field::Storage(key)
            | Field::Size(key)
            | Field::Format(key) => Some(key),
            Field::Node | Field::Pool | Field::Ha(_) | Field::CloudInitStorage => None,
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
            Field::Ha(option) => live.ha.get(*option).cloned(),
            Field::Key(key) if key == "sshkeys" => Some(
                percent_decode_str(config.get(key)?)
                    .decode_utf8_lossy()
                    .into_owned(),
            ),
            Field::Key(key) => config.get(key).cloned(),
            Field::Part(key, option) => Properties::parse(key, config.get(key)?)
                .get(option)
                .map(str::to_owned),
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
                let mut properties = Properties::parse(key, config.get(key).map_or("", |v| v));
                properties.set(option, value);
                (key, Some(properties.to_string()))
            }
            _ => return,
        };
        match text.filter(|text| !text.is_empty()) {
            Some(text) => config.insert(key.clone(), text),
            None => config.remove(key),
        };
    }

    /// What Proxmox assumes where nothing is set.
    pub(crate) fn server_default(&self) -> Option<&'static str> {
        let name = match self {
            Field::Key(key) => key.as_str(),
            Field::Part(_, option) => option,
            _ => return None,
        };
        Some(match name {
            "cores" | "sockets" | "kvm" | "tablet" | "backup" | "replicate" | "rombar" => "1",
            "onboot" | "numa" | "enabled" | "firewall" | "link_down" | "iothread" | "ssd"
            | "usb3" | "pcie" => "0",
            "current" => "512",
            "cpu" => "kvm64",
            "bios" => "seabios",
            "scsihw" => "lsi",
            "ostype" => "other",
            "hotplug" => DEFAULT_HOTPLUG,
            "cache" => "none",
            "discard" => "ignore",
            "type" if self.key() == Some("vga") => "std",
            _ => return None,
        })
    }

    /// Whether `live` is what `wanted` asks for, however each is spelled.
    pub(crate) fn satisfies(&self, live: Option<&str>, wanted: Option<&str>) -> bool {
        if let Field::Size(_) = self {
            let sizes = live.and_then(Size::parse).zip(wanted.and_then(Size::parse));
            return sizes.is_some_and(|(live, wanted)| live.satisfies(wanted));
        }
        let meaning = |text: Option<&str>| {
            text.or(self.server_default())
                .map(|text| self.meaning(text))
                .unwrap_or_default()
        };
        meaning(live) == meaning(wanted)
    }

    fn meaning(&self, text: &str) -> String {
        match self {
            Field::Ha("state") if text == "enabled" => "started".to_owned(),
            Field::Part(_, "macaddr") => text.to_uppercase(),
            Field::Part(..) => match text {
                "on" | "yes" | "true" => "1".to_owned(),
                "off" | "no" | "false" => "0".to_owned(),
                _ => text
                    .parse::<f64>()
                    .map_or_else(|_| text.to_owned(), |n| n.to_string()),
            },
            Field::Key(key) => match stem(key) {
                "description" => text.trim().replace("\r\n", "\n"),
                "sshkeys" => key_lines(text).join("\n"),
                "tags" => words(&text.to_lowercase()).sorted().dedup().join(";"),
                "hotplug" => hotplug_features(text).sorted().dedup().join(","),
                "nameserver" | "searchdomain" => words(text).join(" "),
                "ipconfig" => Properties::parse(key, &text.to_lowercase()).to_string(),
                "boot" | "cpu" | "startup" | "cicustom" => Properties::parse(key, text).to_string(),
                _ => text.to_owned(),
            },
            _ => text.to_owned(),
        }
    }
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

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c == ';' || c.is_whitespace())
        .filter(|word| !word.is_empty())
}

pub(super) fn key_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text
        .lines()
        .map(|line| line.trim_start_matches('\u{feff}').trim());
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

pub(super) fn hotplug_features(text: &str) -> impl Iterator<Item = &str> {
    words(match text {
        "1" => DEFAULT_HOTPLUG,
        "0" => "",
        features => features,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_compare_by_meaning() {
        let same =
            |key: &str, live, wanted| Field::Key(key.to_owned()).satisfies(live, Some(wanted));
        assert!(same("tags", Some("a;b"), "B, a"));
        assert!(same("hotplug", None, "usb,disk,network"));
        assert!(same(
            "ipconfig1",
            Some("gw=192.0.2.1,ip=dhcp"),
            "ip=dhcp,gw=192.0.2.1"
        ));
        assert!(same("sshkeys", Some("one\ntwo\n\n"), "\u{feff}one\r\ntwo"));
        assert!(same("description", Some("a\nb\n"), "a\r\nb"));
        assert!(same("boot", Some("legacy=c"), "c"));
        assert!(!same("boot", Some("order=net0;scsi0"), "order=scsi0;net0"));
        assert!(!same("cpu", None, "host"));
    }
}
