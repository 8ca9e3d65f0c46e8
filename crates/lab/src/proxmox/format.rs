//! The named string formats of the Proxmox API.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};

#[derive(Clone, Copy)]
pub(super) struct Format {
    pub(super) accepts: fn(&str) -> bool,
    /// `{}` stands for the value.
    pub(super) complaint: &'static str,
}

impl Format {
    pub(super) fn check(self, value: &str) -> Result<(), String> {
        if (self.accepts)(value) {
            Ok(())
        } else {
            Err(self.complaint.replace("{}", value))
        }
    }
}

/// A format whose values match a regular expression in full.
macro_rules! pattern {
    ($regex:literal) => {
        pattern!(@ $regex, "value does not match the regex pattern")
    };
    ($regex:literal, $complaint:literal) => {
        pattern!(@ $regex, concat!("invalid format - ", $complaint, "\n"))
    };
    (@ $regex:literal, $complaint:expr) => {
        $crate::proxmox::format::Format {
            accepts: |value| {
                static REGEX: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| {
                    regex::bytes::Regex::new(concat!("(?-u)^(?:", $regex, ")$")).expect("a valid literal")
                });
                REGEX.is_match(value.as_bytes())
            },
            complaint: $complaint,
        }
    };
}
pub(super) use pattern;

pub(super) const DNS_NAME: Format = pattern!(
    r"([[:alnum:]]([[:alnum:]-]*[[:alnum:]])?\.)*[[:alnum:]]([[:alnum:]-]*[[:alnum:]])?",
    "value does not look like a valid DNS name"
);
pub(super) const NODE: Format = pattern!(
    r"[[:alnum:]]([[:alnum:]-]*[[:alnum:]])?",
    "value does not look like a valid node name"
);
pub(super) const STORAGE_ID: Format = pattern!(
    r"[[:alpha:]][\w.-]*[[:alnum:]]",
    "storage ID '{}' contains illegal characters"
);
pub(super) const POOL_ID: Format = pattern!(
    r"[\w.-]+(/[\w.-]+){0,2}",
    "pool name '{}' contains invalid characters"
);
pub(super) const CONFIG_ID: Format =
    pattern!(r"[[:alpha:]][\w-]+", "invalid configuration ID '{}'");
pub(super) const BRIDGE: Format = pattern!(r"[\w.-]+", "invalid bridge id '{}'");
pub(super) const TAG: Format = pattern!(r"\w[\w+.-]*", "invalid characters in tag");
pub(super) const VMID: Format = pattern!(r"[1-9]\d{2,8}", "value does not look like a valid VM ID");
pub(super) const HA_RESOURCE: Format =
    pattern!(r"(vm:)?[1-9]\d{2,8}", "unable to parse service id '{}'");
pub(super) const URL_ENCODED: Format = pattern!(r"[\w%.!~*'()-]*", "invalid urlencoded string: {}");
pub(super) const DISK_SIZE: Format = pattern!(
    r"\d+(\.\d+)?[KMGT]?",
    "value does not look like a valid disk size: {}"
);
pub(super) const VOLUME_ID: Format = pattern!(
    r"[[:alpha:]][\w.-]*[[:alnum:]]:.+",
    "unable to parse volume ID '{}'"
);
pub(super) const VOLUME_OR_PATH: Format = pattern!(
    r"none|cdrom|/.+|[[:alpha:]][\w.-]*[[:alnum:]]:.+",
    "unable to parse volume ID '{}'"
);
pub(super) const MAC: Format = pattern!(
    r"(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){5}",
    "value does not look like a valid unicast MAC address"
);
pub(super) const UUID: Format = pattern!(r"[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}");
pub(super) const ID_RANGES: Format = pattern!(r"\d+(-\d+)?(;\d+(-\d+)?)*");

pub(super) const ADDRESS: Format = Format {
    accepts: |value| value.parse::<IpAddr>().is_ok() || (DNS_NAME.accepts)(value),
    complaint: "invalid format - value does not look like a valid address: {}\n",
};
pub(super) const CIDR: Format = Format {
    accepts: |value| value.parse::<IpNet>().is_ok(),
    complaint: "invalid format - value does not look like a valid CIDR network\n",
};
pub(super) const IPV4: Format = Format {
    accepts: |value| value.parse::<Ipv4Addr>().is_ok(),
    complaint: "invalid format - value does not look like a valid IPv4 address\n",
};
pub(super) const IPV6: Format = Format {
    accepts: |value| value.parse::<Ipv6Addr>().is_ok(),
    complaint: "invalid format - value does not look like a valid IPv6 address\n",
};
pub(super) const IPV4_CONFIG: Format = Format {
    accepts: |value| matches!(value, "dhcp" | "manual") || value.parse::<Ipv4Net>().is_ok(),
    complaint: "invalid format - value does not look like a valid ipv4 network configuration\n",
};
pub(super) const IPV6_CONFIG: Format = Format {
    accepts: |value| {
        matches!(value, "auto" | "dhcp" | "manual") || value.parse::<Ipv6Net>().is_ok()
    },
    complaint: "invalid format - value does not look like a valid ipv6 network configuration\n",
};

pub(super) fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| matches!(c, ',' | ';' | '\0') || c.is_whitespace())
        .filter(|item| !item.is_empty())
}

/// Stands in for `ssh-keygen -l`: some word names a key type, and the next is a whole key of it.
pub(super) fn is_ssh_public_key(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    words.iter().zip(words.iter().skip(1)).any(|(kind, blob)| {
        let blob = BASE64_STANDARD.decode(blob).unwrap_or_default();
        matches!(ssh_fields(&blob).as_deref(), Some([first, _, ..]) if *first == kind.as_bytes())
    })
}

fn ssh_fields(mut blob: &[u8]) -> Option<Vec<&[u8]>> {
    let mut fields = Vec::new();
    while !blob.is_empty() {
        let (length, rest) = blob.split_first_chunk()?;
        let (field, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        fields.push(field);
        blob = rest;
    }
    Some(fields)
}
