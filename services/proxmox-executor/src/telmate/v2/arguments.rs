//! Every argument of `proxmox_vm_qemu` before version 3.

use underpin_values::{Nesting, Schema, Type};

use super::Release;
use crate::model::Field;
use crate::model::Omitted::{Clear, Default, Inherit, Keep};
use crate::telmate::argument::Form::{self, Bool, Number, Positive, Switch, Text};
use crate::telmate::argument::{Argument, HOSTPCI, NETWORK, Part, parts, schema_of, vm_schema};

pub(super) fn top_level(release: Release) -> Vec<Argument> {
    let (boot, controller) = match release {
        Release::Early => (Default("c"), Inherit),
        Release::Late => (Inherit, Default("lsi")),
    };
    let same_name = [
        ("name", Text, Inherit),
        ("tags", Text, Inherit),
        ("balloon", Positive, Inherit),
        ("cores", Number, Default("1")),
        ("sockets", Number, Default("1")),
        ("vcpus", Positive, Inherit),
        ("cpu", Text, Default("host")),
        ("numa", Bool, Default("0")),
        ("kvm", Bool, Default("1")),
        ("bios", Text, Default("seabios")),
        ("machine", Text, Inherit),
        ("scsihw", Text, controller),
        ("boot", Text, boot),
        ("bootdisk", Text, Inherit),
        ("onboot", Bool, Default("0")),
        ("startup", Text, Inherit),
        ("tablet", Bool, Default("1")),
        ("hotplug", Text, Default("network,disk,usb")),
        ("args", Text, Inherit),
        ("ciuser", Text, Inherit),
        ("cipassword", Text, Inherit),
        ("cicustom", Text, Inherit),
        ("searchdomain", Text, Inherit),
        ("nameserver", Text, Inherit),
        ("sshkeys", Text, Inherit),
    ];
    let (key, part, plain) = (Field::whole, Field::part, Argument::plain);
    let mut arguments = vec![
        Argument::new("target_node", Field::Node, Text, Keep),
        Argument::new("pool", Field::Pool, Text, Clear),
        Argument::new("hastate", Field::Ha("state"), Text, Clear),
        Argument::new("hagroup", Field::Ha("group"), Text, Clear),
        Argument::new("desc", key("description"), Text, Clear),
        Argument::new("qemu_os", key("ostype"), Text, Inherit),
        Argument::new("memory", part("memory", "current"), Number, Default("512")),
        Argument::new("agent", part("agent", "enabled"), Number, Inherit),
        Argument::new(
            "cloudinit_cdrom_storage",
            Field::CloudInitStorage,
            Text,
            Inherit,
        ),
    ];
    arguments.extend(same_name.map(|(name, form, omitted)| plain(name, form, omitted)));
    arguments.extend((0..16).map(|card| plain(&format!("ipconfig{card}"), Text, Inherit)));
    arguments
}

const THROTTLES: [&str; 14] = [
    "mbps",
    "mbps_rd",
    "mbps_rd_max",
    "mbps_wr",
    "mbps_wr_max",
    "iops",
    "iops_max",
    "iops_max_length",
    "iops_rd",
    "iops_rd_max",
    "iops_rd_max_length",
    "iops_wr",
    "iops_wr_max",
    "iops_wr_max_length",
];

const DISK: &[Part] = &[
    ("cache", "cache", Text, Default("none")),
    ("discard", "discard", Text, Clear),
    ("aio", "aio", Text, Clear),
    ("backup", "backup", Switch, Clear),
    ("replicate", "replicate", Switch, Clear),
    ("iothread", "iothread", Switch, Clear),
    ("ssd", "ssd", Switch, Clear),
];

pub(super) fn disk_options(slot: &str) -> Vec<Argument> {
    let throttles = THROTTLES.map(|name| (name, name, Positive, Clear));
    parts(slot, &[DISK, &throttles].concat())
}

pub(super) fn new_volume(slot: &str) -> Vec<Argument> {
    vec![
        Argument::new("storage", Field::Storage(slot.to_owned()), Text, Keep),
        Argument::new("size", Field::Size(slot.to_owned()), Text, Keep),
        Argument::new("format", Field::Format(slot.to_owned()), Text, Keep),
    ]
}

pub(super) const EXISTING_VOLUME: &[Part] = &[
    ("volume", "file", Text, Keep),
    ("media", "media", Text, Keep),
];

/// Each block of a simple device, the stem of its keys, and its arguments. The first is required.
pub(super) const DEVICES: [(&str, &str, &[Part]); 4] = [
    ("network", "net", NETWORK),
    ("serial", "serial", &[("type", "type", Text, Keep)]),
    (
        "usb",
        "usb",
        &[("host", "host", Text, Keep), ("usb3", "usb3", Bool, Clear)],
    ),
    ("hostpci", "hostpci", HOSTPCI),
];

/// The only card, from before there were blocks.
pub(super) const SINGLE_CARD: &[Part] = &[
    ("nic", "model", Text, Keep),
    ("bridge", "bridge", Text, Clear),
    ("mac", "macaddr", Text, Keep),
    ("vlan", "tag", Positive, Clear),
];

/// The only disk, likewise. Its bus is `storage_type`.
pub(super) fn single_disk(slot: &str) -> Vec<Argument> {
    vec![
        Argument::new("storage", Field::Storage(slot.to_owned()), Text, Keep),
        Argument::new("disk_gb", Field::Size(slot.to_owned()), Positive, Keep),
    ]
}

const UNSENT: &[(&str, Form)] = &[
    ("iso", Text),
    ("storage_type", Text),
    ("oncreate", Bool),
    ("guest_agent_ready_timeout", Number),
    ("preprovision", Bool),
];

pub(in crate::telmate) fn schema(release: Release) -> Schema {
    let mut arguments = top_level(release);
    arguments.extend(parts("", SINGLE_CARD));
    arguments.extend(single_disk(""));
    let mut schema = vm_schema(arguments, UNSENT)
        .required("target_node", Type::String)
        .block("disk", Nesting::List, disk_schema());
    for (name, _, table) in DEVICES {
        let device = schema_of(parts("", table)).required(table[0].0, Type::String);
        let device = match name {
            "network" => device.optional("id", Type::Number),
            "serial" => device.required("id", Type::Number),
            _ => device,
        };
        schema = schema.block(name, Nesting::List, device);
    }
    schema
}

fn disk_schema() -> Schema {
    let mut arguments = disk_options("");
    arguments.extend(new_volume(""));
    arguments.extend(parts("", EXISTING_VOLUME));
    schema_of(arguments)
        .required("type", Type::String)
        .required("storage", Type::String)
        .required("size", Type::String)
        .optional_computed("file", Type::String)
        .optional_computed("slot", Type::Number)
        .optional("storage_type", Type::String)
        .optional("id", Type::Number)
}
