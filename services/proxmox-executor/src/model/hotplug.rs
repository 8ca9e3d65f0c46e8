//! Which changes a running VM takes at once. Proxmox VE 8 and 9 agree on all of these.

use super::kind::stem;
use super::meaning::hotplug_features;
use super::{Field, Kind, Properties, Want};
use crate::api::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Immediate,
    /// A running guest notices only after a stop and a start.
    AtBoot,
    /// It has no undo.
    Final,
}

impl Effect {
    fn immediate_if(condition: bool) -> Effect {
        if condition {
            Effect::Immediate
        } else {
            Effect::AtBoot
        }
    }
}

/// What a guest boots with, in MiB. Memory beyond it comes in modules.
const STATIC_MEMORY: u64 = 1024;
const SMALLEST_MODULE: u64 = 512;

pub(super) struct Hotplug<'a> {
    /// The configuration that is in effect.
    pub(super) current: &'a Config,
    /// The `hotplug` key after the change, or `None` if that is not known yet.
    pub(super) future: Option<&'a str>,
}

impl Hotplug<'_> {
    pub(super) fn changing(&self, field: &Field, from: Option<&str>, to: &Want) -> Effect {
        Effect::immediate_if(match field {
            Field::Storage(_) | Field::Size(_) | Field::Format(_) => return Effect::Final,
            Field::Key(key) if key == "template" => return Effect::Final,
            Field::Ha("state") => !matches!(to.text(), Some("stopped" | "disabled")),
            Field::Node | Field::Pool | Field::Power | Field::Ha(_) => true,
            Field::CloudInitStorage => false,
            Field::Key(key) => self.takes_key(key, from, to),
            Field::Part(key, option) => self.takes_option(key, option, from, to),
        })
    }

    fn takes_key(&self, key: &str, from: Option<&str>, to: &Want) -> bool {
        match key {
            "name" | "description" | "tags" | "onboot" | "startup" | "protection"
            | "hookscript" | "cpulimit" | "cpuunits" => true,
            "balloon" => from != Some("0") && to.text() != Some("0") && *to != Want::Unknown,
            "tablet" => self.allows("usb"),
            "vcpus" => {
                let number = |key| self.get(key).and_then(|it| it.parse().ok()).unwrap_or(1u64);
                let fits = |vcpus| vcpus <= number("cores") * number("sockets");
                self.allows("cpu") && (*to == Want::Unset || whole(to).is_some_and(fits))
            }
            "hotplug" => {
                let is_fixed = |it: &str| matches!(it, "cpu" | "memory");
                let is_free = |features: &str| !hotplug_features(features).any(is_fixed);
                from.is_none_or(is_free) && self.future.is_some_and(is_free)
            }
            _ => false,
        }
    }

    fn takes_option(&self, key: &str, option: &str, from: Option<&str>, to: &Want) -> bool {
        match (Kind::of(key), option) {
            (Kind::Nic, "tag" | "trunks" | "firewall" | "rate" | "link_down") => true,
            (Kind::Nic, "bridge") if from.is_some() && to.text().is_some() => true,
            (Kind::Nic, _) => self.allows("network"),
            (Kind::Drive, "backup" | "replicate") => true,
            (Kind::Drive, "file") => self.is_cdrom(key) || self.takes_device(key),
            (Kind::Drive, _) => option.starts_with("mbps") || option.starts_with("iops"),
            (Kind::Usb, _) => self.takes_device(key),
            (_, "fstrim_cloned_disks") => self.get(key).is_some(),
            (_, "current") => {
                let fits =
                    |memory: u64| memory >= STATIC_MEMORY && memory.is_multiple_of(SMALLEST_MODULE);
                self.allows("memory") && whole(to).is_some_and(fits)
            }
            _ => key == "startup",
        }
    }

    /// The effect of adding or removing a device.
    pub(super) fn plugging(&self, key: &str) -> Effect {
        Effect::immediate_if(self.takes_device(key))
    }

    fn takes_device(&self, key: &str) -> bool {
        match stem(key) {
            "net" => self.allows("network"),
            "scsi" | "virtio" => {
                self.allows("disk") && !self.is_cdrom(key) && !self.boots_from(key)
            }
            "usb" => {
                let has_xhci =
                    matches!(self.get("ostype"), Some("l26" | "win8" | "win10" | "win11"));
                self.allows("usb") && has_xhci
            }
            _ => false,
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.current.get(key).map(String::as_str)
    }

    fn is_cdrom(&self, slot: &str) -> bool {
        Properties::parse(slot, self.get(slot).unwrap_or_default()).get("media") == Some("cdrom")
    }

    fn boots_from(&self, slot: &str) -> bool {
        let boot = Properties::parse("boot", self.get("boot").unwrap_or_default());
        let order = boot.get("order").or(self.get("bootdisk"));
        self.get(slot).is_some() && order.is_some_and(|it| it.split(';').any(|it| it == slot))
    }

    /// Whether a feature is hot-pluggable both before and after the change.
    fn allows(&self, feature: &str) -> bool {
        let has = |features: &str| hotplug_features(features).any(|it| it == feature);
        has(self.get("hotplug").unwrap_or("1")) && self.future.is_some_and(has)
    }
}

fn whole(want: &Want) -> Option<u64> {
    want.text()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_guest_takes_only_what_proxmox_can_plug() {
        let current = [
            ("hotplug", "disk,memory,cpu"),
            ("cores", "4"),
            ("boot", "order=scsi0"),
            ("scsi0", "s:vm-1-disk-0"),
            ("scsi1", "s:vm-1-disk-1"),
            ("ide2", "none,media=cdrom"),
        ];
        let current = current
            .map(|(key, text)| (key.to_owned(), text.to_owned()))
            .into();
        let rules = Hotplug {
            current: &current,
            future: Some("disk,memory,cpu"),
        };
        let is_live = |field, to: &str| {
            rules.changing(&field, None, &Want::Is(to.to_owned())) == Effect::Immediate
        };
        assert!(is_live(Field::part("memory", "current"), "1536"));
        assert!(!is_live(Field::part("memory", "current"), "1500"));
        assert!(is_live(Field::whole("vcpus"), "4"));
        assert!(!is_live(Field::whole("vcpus"), "5"));
        assert!(is_live(Field::part("ide2", "file"), "s:iso/a.iso"));
        assert!(!is_live(Field::part("net0", "mtu"), "1400"));
        assert_eq!(rules.plugging("scsi1"), Effect::Immediate);
        assert_eq!(rules.plugging("scsi0"), Effect::AtBoot);
    }
}
