//! What each key and option of a VM's configuration holds, and what Proxmox assumes without it.

use super::Kind;
use super::kind::stem;
use Form::{Choice, Decimal, Flag, Identifier, Ranges, Text, Whole};

#[derive(Clone, Copy)]
pub(super) enum Form {
    Flag,
    Whole(u64, u64),
    /// From zero up to this.
    Decimal(u64),
    /// Separated by spaces.
    Choice(&'static str),
    /// The name of something in the cluster.
    Identifier,
    /// Numbers and ranges of them, such as `0-3;8`, with this between them.
    Ranges(char),
    Text,
}

pub(super) const DEFAULT_HOTPLUG: &str = "network,disk,usb";
const LARGEST: u64 = i32::MAX as u64;
const CONTROLLERS: &str = "lsi lsi53c810 virtio-scsi-pci virtio-scsi-single megasas pvscsi";
const SYSTEMS: &str = "other wxp w2k w2k3 w2k8 wvista win7 win8 win10 win11 l24 l26 solaris";
const DISPLAYS: &str = "std cirrus qxl qxl2 qxl3 qxl4 none serial0 serial1 serial2 serial3 \
                        virtio virtio-gl vmware";
const KEYBOARDS: &str = "da de de-ch en-gb en-us es fi fr fr-be fr-ca fr-ch hu is it ja lt mk \
                         nl no pl pt pt-br sl sv tr";

/// The form of a value, and its default.
pub(super) type Rule = (Form, Option<&'static str>);

const ON: Rule = (Flag, Some("1"));
const OFF: Rule = (Flag, Some("0"));

/// One of these, by default the first.
fn first_of(choices: &'static str) -> Rule {
    (Choice(choices), choices.split(' ').next())
}

pub(super) fn of_key(key: &str) -> Rule {
    match key {
        "acpi" | "kvm" | "tablet" | "ciupgrade" => ON,
        "onboot" | "numa" | "protection" | "template" | "keephugepages" => OFF,
        "cores" | "sockets" => (Whole(1, 8192), Some("1")),
        "vcpus" => (Whole(1, 8192), None),
        "cpulimit" => (Decimal(128), Some("0")),
        "cpuunits" => (Whole(1, 262_144), Some("100")),
        "affinity" => (Ranges(','), None),
        "balloon" => (Whole(0, LARGEST), None),
        "hugepages" => (Choice("any 2 1024"), None),
        "arch" => first_of("x86_64 aarch64"),
        "bios" => first_of("seabios ovmf"),
        "scsihw" => first_of(CONTROLLERS),
        "ostype" => first_of(SYSTEMS),
        "keyboard" => (Choice(KEYBOARDS), Some("en-us")),
        "citype" => (Choice("nocloud configdrive2 opennebula"), None),
        "cpu" => (Text, Some("kvm64")),
        "machine" => (Text, Some("pc")),
        "hotplug" => (Text, Some(DEFAULT_HOTPLUG)),
        _ => (Text, None),
    }
}

pub(super) fn of_option(key: &str, option: &str) -> Rule {
    let owner = match Kind::of(key) {
        Kind::Drive => "drive",
        _ => stem(key),
    };
    match (owner, option) {
        ("drive", "backup" | "replicate") | ("hostpci", "rombar") | ("amd-sev", "allow-smt") => ON,
        ("drive", "iothread" | "ssd" | "ro" | "shared")
        | ("net", "firewall" | "link_down")
        | ("agent", "enabled" | "fstrim_cloned_disks")
        | ("efidisk", "pre-enrolled-keys")
        | ("hostpci", "pcie" | "x-vga")
        | ("usb", "usb3")
        | ("cpu", "hidden")
        | ("virtiofs", "direct-io" | "expose-acl" | "expose-xattr")
        | ("amd-sev", "kernel-hashes" | "no-debug" | "no-key-sharing") => OFF,

        ("drive", "media") => first_of("disk cdrom"),
        ("drive", "cache") => first_of("none writethrough writeback unsafe directsync"),
        ("drive", "discard") => first_of("ignore on"),
        ("drive", "aio") => first_of("io_uring native threads"),
        ("drive", "queues") => (Whole(2, LARGEST), None),
        ("drive", _) if option.starts_with("mbps") => (Decimal(LARGEST), None),
        ("drive", _) if option.starts_with("iops") => (Whole(0, LARGEST), None),
        ("efidisk", "efitype") => first_of("2m 4m"),
        ("tpmstate", "version") => first_of("v1.2 v2.0"),

        ("net", "bridge") | ("hostpci" | "usb", "mapping") | ("virtiofs", "dirid") => {
            (Identifier, None)
        }
        ("net", "tag") => (Whole(1, 4094), None),
        ("net", "mtu") => (Whole(1, 65520), None),
        ("net", "queues") => (Whole(0, 64), None),
        ("net", "rate") => (Decimal(LARGEST), None),
        ("net", "trunks") | ("numa", "cpus" | "hostnodes") => (Ranges(';'), None),

        ("cpu", "cputype") => (Identifier, Some("kvm64")),
        ("memory", "current") => (Whole(16, LARGEST), Some("512")),
        ("numa", "memory") => (Decimal(LARGEST), None),
        ("numa", "policy") => (Choice("preferred bind interleave"), None),
        ("ivshmem", "size") => (Whole(1, LARGEST), None),
        ("machine", "type") => (Text, Some("pc")),
        ("agent", "type") => first_of("virtio isa"),
        ("startup", _) => (Whole(0, LARGEST), None),
        ("vga", "type") => first_of(DISPLAYS),
        ("vga", "memory") => (Whole(4, 512), Some("16")),
        ("vga", "clipboard") => (Choice("vnc"), None),
        ("rng", "source") => (Choice("/dev/urandom /dev/random /dev/hwrng"), None),
        ("rng", "max_bytes") => (Whole(0, LARGEST), Some("1024")),
        ("rng", "period") => (Whole(0, LARGEST), Some("1000")),
        ("audio", "device") => (Choice("ich9-intel-hda intel-hda AC97"), None),
        ("audio", "driver") => first_of("spice none"),
        ("watchdog", "model") => first_of("i6300esb ib700"),
        ("watchdog", "action") => (Choice("reset shutdown poweroff pause debug none"), None),
        ("virtiofs", "cache") => first_of("auto always metadata never"),
        ("amd-sev", "type") => (Choice("std es snp"), None),
        _ => (Text, None),
    }
}
