//! What Proxmox would refuse in a value, found before anything is sent.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::{Ipv4Net, Ipv6Net};
use regex::Regex;
use underpin_executor::Problem;
use uuid::Uuid;

use super::keys::{self, Form};
use super::kind::stem;
use super::meaning::{hotplug_features, key_lines, ranges, words};
use super::property::NIC_MODELS;
use super::spec::DERIVED_MAC;
use super::{Field, Kind, Properties, Size, Spec, Want};

/// The complaint, as the rest of a sentence that starts with the argument's name.
type Verdict = Result<(), String>;

const CPU_FLAGS: &str = "aes amd-no-ssb amd-ssbd hv-evmcs hv-tlbflush ibpb md-clear nested-virt \
                         pcid pdpe1gb spec-ctrl ssbd virt-ssbd";

static MACHINE: Pattern = Pattern::new(|| {
    whole(r"(pc|q35|virt|(pc|pc-i440fx|pc-q35|virt)-\d+(\.\d+)+)(\+pve\d+)?(\.pxe)?")
});
static USB_DEVICE: Pattern = Pattern::new(|| {
    whole(r"(0x)?[[:xdigit:]]{4}:(0x)?[[:xdigit:]]{4}|\d+-\d+(\.\d+)*|(?i-u:spice)")
});
static PCI_DEVICE: Pattern =
    Pattern::new(|| whole(r"([[:xdigit:]]{4,}:)?[[:xdigit:]]{2}:[[:xdigit:]]{2}(\.[[:xdigit:]])?"));
static PCI_ID: Pattern = Pattern::new(|| whole("0x[[:xdigit:]]{4}"));
static WWN: Pattern = Pattern::new(|| whole("0x[[:xdigit:]]{16}"));

type Pattern = LazyLock<Regex>;

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).expect("the patterns above are valid")
}

impl Spec {
    /// Everything that is wrong with the known values, whatever the cluster holds.
    pub(crate) fn problems(&self) -> Vec<Problem> {
        let id = self.id.declared.as_ref().and_then(Want::text);
        let id = (
            &self.id.argument,
            id.map_or(Ok(()), |id| within(id, 100..=999_999_999)),
        );
        let settings = self.settings.iter().filter_map(|(field, setting)| {
            let text = setting.declared.as_ref()?.text()?;
            Some((
                &setting.argument,
                check(field, text).and_then(|()| self.agrees(field, text)),
            ))
        });
        let devices = self.devices.iter().map(|(key, block)| (block, slot(key)));
        let verdicts = settings.chain(devices).chain([id]);
        verdicts
            .filter_map(|(argument, verdict)| {
                let summary = format!("`{argument}` {}", verdict.err()?);
                Some(Problem::error(summary).at_path(argument.clone()))
            })
            .collect()
    }

    /// Rules that tie one value to another.
    fn agrees(&self, field: &Field, text: &str) -> Verdict {
        let number = |text: Option<&str>| text?.parse::<u64>().ok();
        let memory = number(self.text(&Field::Part("memory".to_owned(), "current")));
        let cpus = number(self.key("cores")).zip(number(self.key("sockets")));
        let exceeds = |most: Option<u64>| most.is_some_and(|most| number(Some(text)) > Some(most));
        match field {
            _ if field.is_key("balloon") && exceeds(memory) => {
                Err("must not be larger than the VM's memory".to_owned())
            }
            _ if field.is_key("vcpus") && exceeds(cpus.map(|(a, b)| a.saturating_mul(b))) => {
                Err("must not be larger than cores times sockets".to_owned())
            }
            Field::Ha("group") if !self.speaks_of_ha() => {
                Err("needs an HA state as well".to_owned())
            }
            Field::Part(key, "iothread" | "ro") if text == "1" => require(
                matches!(stem(key), "scsi" | "virtio"),
                "needs a scsi or virtio disk",
            ),
            Field::Part(key, "queues") if Kind::of(key) == Kind::Drive => {
                require(stem(key) == "scsi", "needs a scsi disk")
            }
            Field::Part(key, gateway @ ("gw" | "gw6")) => {
                let address = self.declared(&Field::part(
                    key,
                    if *gateway == "gw" { "ip" } else { "ip6" },
                ));
                let is_static = |it: &Want| it.text().is_none_or(|it| it.contains('/'));
                require(
                    address.is_some_and(is_static),
                    "needs a static address beside it",
                )
            }
            Field::Part(key, "ssd") if text == "1" => {
                require(stem(key) != "virtio", "cannot be set on a virtio disk")
            }
            _ => Ok(()),
        }
    }
}

fn check(field: &Field, text: &str) -> Verdict {
    match field {
        Field::Node | Field::Pool | Field::Storage(_) | Field::CloudInitStorage => identifier(text),
        Field::Ha("state") => one_of(text, "started stopped enabled disabled ignored"),
        Field::Power => one_of(text, "running stopped"),
        Field::Ha(_) => identifier(text),
        Field::Format(_) => one_of(text, "raw qcow2 vmdk"),
        Field::Size(_) => Size::parse(text).map(drop).ok_or_else(|| {
            format!("is {text:?}, which is no size; write one such as \"32G\" or \"512M\"")
        }),
        Field::Key(key) => check_key(key, text),
        Field::Part(key, option) => check_option(key, option, text),
    }
}

fn check_key(key: &str, text: &str) -> Verdict {
    if key != "description" && key != "sshkeys" && text.contains(['\n', '\r']) {
        return Err("holds a line break; remove it, for instance with trimspace()".to_owned());
    }
    match stem(key) {
        "name" => dns_name(text),
        "description" => require(
            text.chars().count() <= 8192,
            "is longer than 8192 characters",
        ),
        "cpu" => options(
            key,
            text,
            "cputype flags hidden hv-vendor-id phys-bits guest-phys-bits level reported-model",
        ),
        "machine" => options(key, text, "type viommu aw-bits enable-s3 enable-s4"),
        "hookscript" => snippet(text),
        "hotplug" => hotplug_features(text)
            .try_for_each(|feature| one_of(feature, "network disk cpu memory usb cloudinit")),
        "tags" => words(text).try_for_each(tag),
        "boot" => options(key, text, "order legacy"),
        "bootdisk" => require(
            Kind::of(text) == Kind::Drive && slot(text).is_ok(),
            "must name a drive, such as \"scsi0\"",
        ),
        "startup" => options(key, text, "order up down"),
        "cicustom" => options(key, text, "user network meta vendor"),
        "nameserver" => words(text).try_for_each(|server| match server.parse::<IpAddr>() {
            Ok(_) => Ok(()),
            Err(_) => dns_name(server),
        }),
        "ipconfig" => ip_config(key, text),
        "sshkeys" => key_lines(text).zip(1..).try_for_each(|(line, number)| {
            let complaint = format!("is not a list of OpenSSH public keys: look at key {number}");
            require(is_public_key(line), &complaint)
        }),
        _ => of_form(keys::of_key(key).0, text),
    }
}

fn check_option(key: &str, option: &str, text: &str) -> Verdict {
    match (stem(key), option) {
        ("smbios", "uuid") => require(
            text.len() == 36 && Uuid::try_parse(text).is_ok(),
            "must be a UUID with its dashes",
        ),
        // These are sent encoded, so any text will do.
        ("smbios", _) => Ok(()),
        _ if text.contains([',', '=', '\n', '\r']) => {
            Err("must not hold `,`, `=` or a line break".to_owned())
        }
        ("net", "model") => one_of(text, &NIC_MODELS.join(" ")),
        ("net", "macaddr") if text == DERIVED_MAC => Ok(()),
        ("net", "macaddr") => mac(text),
        ("serial", _) => require(
            text == "socket" || text.starts_with("/dev/"),
            "must be \"socket\" or a device under /dev",
        ),
        ("ipconfig", _) => address(option, text),
        ("boot", _) => boot(option, text),
        ("cicustom", _) => snippet(text),
        ("cpu", "flags") => text.split(';').try_for_each(|flag| {
            let name = flag.strip_prefix(['+', '-']);
            one_of(
                name.ok_or(format!("holds {flag:?}; start a flag with + or -"))?,
                CPU_FLAGS,
            )
        }),
        ("machine", "type") => like(&MACHINE, text, "pc, q35 or pc-q35-9.0"),
        ("usb", "host") => like(&USB_DEVICE, text, "046d:c52b, 1-2.3 or spice"),
        ("hostpci", "host") => text
            .split(';')
            .try_for_each(|id| like(&PCI_DEVICE, id, "0000:01:00.0")),
        ("hostpci", _) if option.ends_with("-id") => like(&PCI_ID, text, "0x10de"),
        (_, "wwn") => like(&WWN, text, "0x5000c50015ea71ac"),
        (_, "serial") => require(text.len() <= 60, "is longer than 60 characters"),
        (_, "file") => require(
            matches!(text, "none" | "cdrom") || text.starts_with('/') || text.contains(':'),
            "must name a volume, as in \"local:iso/debian.iso\", or a path on the node",
        ),
        _ => of_form(keys::of_option(key, option).0, text),
    }
}

fn of_form(form: Form, text: &str) -> Verdict {
    match form {
        Form::Flag => one_of(text, "0 1"),
        Form::Whole(least, most) => within(text, least..=most),
        Form::Decimal(most) => require(
            text.parse()
                .is_ok_and(|it| (0.0..=most as f64).contains(&it)),
            &format!("holds {text}, but must be a number from 0 to {most}"),
        ),
        Form::Choice(choices) => one_of(text, choices),
        Form::Identifier => identifier(text),
        Form::Ranges(separator) => require(
            ranges(text).is_some()
                && text
                    .chars()
                    .all(|c| c.is_ascii_digit() || c == '-' || c == separator),
            &format!("holds {text:?}, but must be numbers and ranges, as in \"1-3{separator}8\""),
        ),
        Form::Text => Ok(()),
    }
}

fn like(pattern: &Regex, text: &str, example: &str) -> Verdict {
    require(
        pattern.is_match(text),
        &format!("holds {text:?}, but must be like {example}"),
    )
}

fn snippet(volume: &str) -> Verdict {
    require(
        volume.contains(":snippets/"),
        "must name snippets, as in \"local:snippets/user.yml\"",
    )
}

fn require(condition: bool, complaint: &str) -> Verdict {
    if condition {
        Ok(())
    } else {
        Err(complaint.to_owned())
    }
}

fn one_of(text: &str, choices: &str) -> Verdict {
    let complaint = format!("holds {text:?}; choose from {}", choices.replace(' ', ", "));
    require(choices.split(' ').any(|choice| choice == text), &complaint)
}

fn within(text: &str, range: RangeInclusive<u64>) -> Verdict {
    let (least, most) = (range.start(), range.end());
    let complaint = format!("holds {text}, but must be a whole number from {least} to {most}");
    require(
        text.parse().is_ok_and(|number| range.contains(&number)),
        &complaint,
    )
}

fn slot(key: &str) -> Verdict {
    let bus = stem(key);
    let last = match bus {
        "ide" | "serial" => 3,
        "sata" => 5,
        "usb" => 13,
        "virtio" | "hostpci" => 15,
        "scsi" => 30,
        "net" => 31,
        "numa" => 7,
        "virtiofs" => 9,
        _ => return Ok(()),
    };
    let fits = key
        .trim_start_matches(bus)
        .parse::<u8>()
        .is_ok_and(|number| number <= last);
    require(
        fits,
        &format!("would be {key}, but Proxmox has only {bus}0 to {bus}{last}"),
    )
}

fn describe(character: char) -> String {
    match character {
        '_' => "an underscore (`_`)".to_owned(),
        ' ' => "a space".to_owned(),
        other => format!("the character {other:?}"),
    }
}

/// Complains of the first character that is no ASCII letter or digit and not among `others`.
fn only(text: &str, others: &str, rule: &str) -> Verdict {
    match text
        .chars()
        .find(|c| !c.is_ascii_alphanumeric() && !others.contains(*c))
    {
        Some(bad) => Err(format!("holds {} in {text:?}; {rule}", describe(bad))),
        None => Ok(()),
    }
}

fn dns_name(name: &str) -> Verdict {
    only(
        name,
        "-.",
        "Proxmox wants a DNS name, of letters, digits, `-` and `.`",
    )?;
    let is_label = |part: &str| !part.is_empty() && part.trim_matches('-') == part;
    let complaint =
        format!("is {name:?}; each part of a DNS name starts and ends with a letter or digit");
    require(name.split('.').all(is_label), &complaint)
}

fn identifier(text: &str) -> Verdict {
    only(text, "-._/", "no such name exists in Proxmox")
}

fn tag(tag: &str) -> Verdict {
    only(tag, "_-+.", "a tag has only letters, digits and `_-+.`")?;
    let complaint = format!("holds {tag:?}; a tag starts with a letter, a digit or `_`");
    require(!tag.starts_with(['-', '+', '.']), &complaint)
}

fn mac(text: &str) -> Verdict {
    let is_octet = |part: &str| part.len() == 2 && part.chars().all(|c| c.is_ascii_hexdigit());
    let well_formed = text.split(':').count() == 6 && text.split(':').all(is_octet);
    require(
        well_formed,
        "must be a MAC address, such as \"BC:24:11:00:00:01\"",
    )?;
    let first = text
        .get(..2)
        .and_then(|octet| u8::from_str_radix(octet, 16).ok());
    require(
        first.is_some_and(|octet| octet & 1 == 0),
        "is a multicast address; make its first byte even",
    )
}

fn options(key: &str, text: &str, names: &str) -> Verdict {
    let properties = Properties::parse(key, text);
    let parts = text
        .split(',')
        .filter(|part| !part.trim().is_empty())
        .count();
    require(properties.iter().count() == parts, "sets one option twice")?;
    properties.iter().try_for_each(|(name, value)| {
        let complaint = format!(
            "must be a list of name=value, with names from {}",
            names.replace(' ', ", ")
        );
        require(names.split(' ').any(|known| known == name), &complaint)?;
        check_option(key, name, value)
    })
}

fn boot(option: &str, text: &str) -> Verdict {
    let is_device = |key: &str| Kind::of(key).is_bootable() && slot(key).is_ok();
    let valid = match option {
        "order" => text.split(';').filter(|key| !key.is_empty()).all(is_device),
        _ => text.len() <= 4 && text.chars().all(|letter| "acdn".contains(letter)),
    };
    require(
        valid,
        "must be like \"order=scsi0;net0\", or up to four of the letters a, c, d, n",
    )
}

fn address(option: &str, text: &str) -> Verdict {
    let (valid, expected) = match option {
        "ip" => (
            matches!(text, "dhcp" | "manual") || text.parse::<Ipv4Net>().is_ok(),
            "dhcp or an address with its prefix length, such as 192.0.2.5/24",
        ),
        "ip6" => (
            matches!(text, "dhcp" | "auto" | "manual") || text.parse::<Ipv6Net>().is_ok(),
            "dhcp, auto or an address with its prefix length, such as 2001:db8::5/64",
        ),
        "gw" => (
            text.parse::<Ipv4Addr>().is_ok(),
            "an IPv4 address without a prefix length",
        ),
        _ => (
            text.parse::<Ipv6Addr>().is_ok(),
            "an IPv6 address without a prefix length",
        ),
    };
    require(
        valid,
        &format!("has {option}={text}, but `{option}` must be {expected}"),
    )
}

fn ip_config(key: &str, text: &str) -> Verdict {
    options(key, text, "ip gw ip6 gw6")?;
    let config = Properties::parse(key, text);
    [("gw", "ip"), ("gw6", "ip6")]
        .into_iter()
        .try_for_each(|(gateway, address)| {
            let is_static = config
                .get(address)
                .is_some_and(|address| address.contains('/'));
            let complaint = format!("has `{gateway}`, which needs a static `{address}` beside it");
            require(config.get(gateway).is_none() || is_static, &complaint)
        })
}

/// Whether the line holds a key type followed by a whole key of that type.
fn is_public_key(line: &str) -> bool {
    let words = line.split_whitespace();
    words.clone().zip(words.skip(1)).any(|(kind, key)| {
        let blob = BASE64_STANDARD.decode(key).unwrap_or_default();
        match first_field(&blob) {
            Some((inner, rest)) if inner == kind.as_bytes() => {
                kind.contains("-cert-") || ends_with_a_field(rest)
            }
            _ => false,
        }
    })
}

fn first_field(blob: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = blob.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

fn ends_with_a_field(mut blob: &[u8]) -> bool {
    while let Some((_, rest)) = first_field(blob) {
        if rest.is_empty() {
            return true;
        }
        blob = rest;
    }
    false
}
