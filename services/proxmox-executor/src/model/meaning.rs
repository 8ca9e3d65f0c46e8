//! Whether two values are the same to Proxmox, however each is spelled.

use itertools::Itertools;

use super::keys::{self, DEFAULT_HOTPLUG, Form, Rule};
use super::kind::stem;
use super::property::image;
use super::{Field, Properties, Size};

impl Field {
    /// What Proxmox assumes where nothing is set.
    pub(crate) fn server_default(&self) -> Option<&'static str> {
        match self {
            Field::Key(key) => keys::of_key(key).1,
            Field::Part(key, option) => keys::of_option(key, option).1,
            _ => None,
        }
    }

    /// Whether `live` is what `wanted` asks for.
    pub(crate) fn satisfies(&self, live: Option<&str>, wanted: Option<&str>) -> bool {
        if let Field::Size(_) = self {
            let sizes = live.and_then(Size::parse).zip(wanted.and_then(Size::parse));
            return sizes.is_some_and(|(live, wanted)| live.satisfies(wanted));
        }
        let (live, wanted) = (self.meaning(live), self.meaning(wanted));
        live == wanted || self.key() == Some("machine") && pins(&live, &wanted)
    }

    pub(super) fn meaning(&self, text: Option<&str>) -> String {
        match (self, text.or(self.server_default())) {
            (_, None) => String::new(),
            (Field::Ha("state"), Some("enabled")) => "started".to_owned(),
            (Field::Key(key), Some(text)) => of_key(key, text),
            (Field::Part(key, option), Some(text)) => of_option(key, option, text),
            (_, Some(text)) => text.to_owned(),
        }
    }
}

/// Proxmox writes the current version into the machine type of a Windows guest.
fn pins(live: &str, wanted: &str) -> bool {
    match wanted {
        "q35" => live.starts_with("pc-q35-"),
        "pc" => live.starts_with("pc-i440fx-"),
        _ => false,
    }
}

fn of_key(key: &str, text: &str) -> String {
    match stem(key) {
        "description" => text.trim().replace("\r\n", "\n"),
        "sshkeys" => key_lines(text)
            .map(|line| line.split_whitespace().join(" "))
            .join("\n"),
        "tags" => words(&text.to_lowercase()).sorted().dedup().join(";"),
        "hotplug" => hotplug_features(text).sorted().dedup().join(","),
        "nameserver" | "searchdomain" => words(text).join(" "),
        "ipconfig" | "boot" | "cpu" | "startup" | "cicustom" | "machine" | "agent" | "vga" => {
            let mut properties = Properties::parse(key, "");
            for (option, text) in Properties::parse(key, text).iter() {
                properties.set(option, Some(&of_option(key, option, text)));
            }
            properties.to_string()
        }
        _ => of_form(keys::of_key(key), text),
    }
}

fn of_option(key: &str, option: &str, text: &str) -> String {
    match (stem(key), option) {
        (_, "macaddr" | "uuid" | "wwn") => text.to_lowercase(),
        (_, "file") => image(text),
        ("ipconfig", _) => {
            let (address, prefix) = text.split_once('/').unwrap_or((text, ""));
            match address.parse::<std::net::IpAddr>() {
                Ok(address) => format!("{address}/{prefix}"),
                Err(_) => text.to_lowercase(),
            }
        }
        ("cpu", "flags") => words(text).sorted().dedup().join(";"),
        ("boot", "order") => words(text).join(";"),
        ("usb", "host")
        | ("hostpci", "vendor-id" | "device-id" | "sub-vendor-id" | "sub-device-id") => {
            text.to_lowercase().replace("0x", "")
        }
        ("hostpci", "host") => {
            let in_domain = |id: &str| match id.matches(':').count() {
                1 => format!("0000:{id}"),
                _ => id.to_owned(),
            };
            words(&text.to_lowercase()).map(in_domain).join(";")
        }
        _ => of_form(keys::of_option(key, option), text),
    }
}

fn of_form((form, _): Rule, text: &str) -> String {
    let normal = match (form, text) {
        (Form::Flag, "on" | "yes" | "true") => Some("1".to_owned()),
        (Form::Flag, "off" | "no" | "false") => Some("0".to_owned()),
        (Form::Whole(..) | Form::Decimal(_), _) => {
            text.parse::<f64>().ok().map(|it| it.to_string())
        }
        (Form::Ranges(_), _) => ranges(text).map(|ranges| {
            let numbers = ranges.into_iter().flat_map(|(first, last)| first..=last);
            numbers.sorted().dedup().join(";")
        }),
        _ => None,
    };
    normal.unwrap_or_else(|| text.to_owned())
}

/// The first and last number of each range in a text such as `0-3;8`.
pub(super) fn ranges(text: &str) -> Option<Vec<(u16, u16)>> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let range = (first.parse().ok()?, last.parse().ok()?);
        (range.0 <= range.1).then_some(range)
    };
    words(text).map(range).collect()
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
    fn keys_compare_by_meaning() {
        let same = |key: &str, live, wanted| Field::whole(key).satisfies(live, Some(wanted));
        assert!(same("tags", Some("a;b"), "B, a"));
        assert!(same("hotplug", None, "usb,disk,network"));
        assert!(same(
            "ipconfig1",
            Some("gw=192.0.2.1,ip=dhcp"),
            "ip=dhcp,gw=192.0.2.1"
        ));
        assert!(same(
            "ipconfig0",
            Some("ip6=2001:db8::5/64"),
            "ip6=2001:DB8:0::5/64"
        ));
        assert!(same("sshkeys", Some("one\ntwo\n\n"), "\u{feff}one\r\ntwo"));
        assert!(same("description", Some("a\nb\n"), "a\r\nb"));
        assert!(same("boot", Some("legacy=c"), "c"));
        assert!(same(
            "cpu",
            Some("cputype=host,flags=+aes;-pcid"),
            "host,flags=-pcid;+aes"
        ));
        assert!(same("affinity", Some("0-2"), "2,0,1"));
        assert!(same("cpulimit", Some("1.50"), "1.5"));
        assert!(same("machine", Some("pc-q35-9.2+pve1"), "q35"));
        assert!(!same("machine", Some("q35"), "pc-q35-9.2"));
        assert!(!same("boot", Some("order=net0;scsi0"), "order=scsi0;net0"));
        assert!(!same("cpu", None, "host"));
        assert!(!same("balloon", None, "0"));
    }

    #[test]
    fn options_compare_by_meaning() {
        let same =
            |key, option, live, wanted| Field::part(key, option).satisfies(live, Some(wanted));
        assert!(same("scsi0", "aio", None, "io_uring"));
        assert!(same(
            "scsi0",
            "file",
            Some("s:base-9-disk-0/vm-1-disk-0"),
            "s:vm-1-disk-0"
        ));
        assert!(same("virtiofs0", "cache", None, "auto"));
        assert!(same("hostpci0", "host", Some("0000:0A:00"), "0a:00"));
        assert!(!same("scsi0", "serial", Some("007"), "7"));
        assert!(!same("tpmstate0", "version", None, "v2.0"));
    }
}
