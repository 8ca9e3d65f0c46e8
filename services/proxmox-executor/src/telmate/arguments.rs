//! Every argument of `proxmox_vm_qemu`, and where it goes. The schema is made from these tables,
//! so an argument cannot be accepted without being given a meaning.

use underpin_values::{Nesting, Schema, Type};

use super::Telmate;
use crate::model::Omitted::{self, Clear, Default, Inherit, Keep};
use crate::model::{Field, Kind};
use Form::{Bool, Number, Positive, Switch, Text};

/// How the files spell a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `""` is as good as left out.
    Text,
    Number,
    /// 0 and -1 are as good as left out.
    Positive,
    Bool,
    /// A number in some releases and a bool in others.
    Switch,
}

impl Form {
    pub(super) fn ty(self) -> Type {
        match self {
            Text | Switch => Type::String,
            Number | Positive => Type::Number,
            Bool => Type::Bool,
        }
    }
}

pub(super) struct Argument {
    pub(super) name: String,
    pub(super) field: Field,
    pub(super) form: Form,
    pub(super) omitted: Omitted,
}

impl Argument {
    fn new(name: &str, field: Field, form: Form, omitted: Omitted) -> Self {
        Argument {
            name: name.to_owned(),
            field,
            form,
            omitted,
        }
    }

    /// Left out, it reads as whatever the VM has.
    pub(super) fn is_computed(&self) -> bool {
        let computed = ["boot", "bootdisk", "scsihw", "nameserver", "searchdomain"];
        matches!(self.omitted, Keep | Default(_)) || computed.contains(&self.name.as_str())
    }
}

pub(super) fn top_level(release: Telmate) -> Vec<Argument> {
    let (boot, controller) = match release {
        Telmate::Early => (Default("c"), Inherit),
        Telmate::Late => (Inherit, Default("lsi")),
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
    let key = |key: &str| Field::Key(key.to_owned());
    let part = |key: &str, option| Field::Part(key.to_owned(), option);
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
    let plain = |name: &str, form, omitted| Argument::new(name, key(name), form, omitted);
    arguments.extend(same_name.map(|(name, form, omitted)| plain(name, form, omitted)));
    arguments.extend((0..16).map(|card| plain(&format!("ipconfig{card}"), Text, Inherit)));
    arguments
}

pub(super) const BLOCKS: [(&str, Kind); 6] = [
    ("disk", Kind::Drive),
    ("network", Kind::Nic),
    ("serial", Kind::Serial),
    ("vga", Kind::Vga),
    ("usb", Kind::Usb),
    ("hostpci", Kind::Pci),
];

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

/// The arguments of the block that declares the device `key`.
pub(super) fn of_device(kind: Kind, key: &str) -> Vec<Argument> {
    let options: &[(&str, Form, Omitted)] = match kind {
        Kind::Drive => &[
            ("cache", Text, Default("none")),
            ("discard", Text, Clear),
            ("aio", Text, Clear),
            ("backup", Switch, Clear),
            ("replicate", Switch, Clear),
            ("iothread", Switch, Clear),
            ("ssd", Switch, Clear),
        ],
        Kind::Nic => &[
            ("model", Text, Keep),
            ("macaddr", Text, Keep),
            ("bridge", Text, Clear),
            ("tag", Positive, Clear),
            ("firewall", Bool, Default("0")),
            ("link_down", Bool, Default("0")),
            ("rate", Positive, Clear),
            ("queues", Positive, Clear),
            ("mtu", Positive, Clear),
        ],
        Kind::Serial => &[("type", Text, Keep)],
        Kind::Vga => &[("type", Text, Default("std")), ("memory", Positive, Clear)],
        Kind::Usb => &[("host", Text, Keep), ("usb3", Bool, Clear)],
        Kind::Pci => &[
            ("host", Text, Keep),
            ("pcie", Number, Clear),
            ("rombar", Number, Clear),
        ],
        Kind::CloudInit | Kind::Other => &[],
    };
    let key = || key.to_owned();
    let option =
        |(name, form, omitted)| Argument::new(name, Field::Part(key(), name), form, omitted);
    let mut arguments: Vec<Argument> = options.iter().copied().map(option).collect();
    if kind == Kind::Drive {
        arguments.extend(THROTTLES.map(|name| option((name, Positive, Clear))));
        arguments.extend([
            Argument::new("storage", Field::Storage(key()), Text, Keep),
            Argument::new("size", Field::Size(key()), Text, Keep),
            Argument::new("format", Field::Format(key()), Text, Keep),
        ]);
    }
    arguments
}

/// What a block cannot do without.
pub(super) fn required(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Drive => &["type", "storage", "size"],
        Kind::Nic => &["model"],
        Kind::Serial => &["id", "type"],
        Kind::Usb | Kind::Pci => &["host"],
        Kind::Vga | Kind::CloudInit | Kind::Other => &[],
    }
}

/// They say how the VM is made, or when it is made anew.
const CREATION: [(&str, Form); 5] = [
    ("clone", Text),
    ("full_clone", Bool),
    ("iso", Text),
    ("pxe", Bool),
    ("force_recreate_on_change_of", Text),
];

/// They steer how the work is done, and touch nothing in Proxmox.
const PROVIDER_LOCAL: [(&str, Form); 14] = [
    ("oncreate", Bool),
    ("automatic_reboot", Bool),
    ("define_connection_info", Bool),
    ("guest_agent_ready_timeout", Number),
    ("force_create", Bool),
    ("clone_wait", Number),
    ("additional_wait", Number),
    ("ci_wait", Number),
    ("preprovision", Bool),
    ("os_type", Text),
    ("os_network_config", Text),
    ("ssh_forward_ip", Text),
    ("ssh_user", Text),
    ("ssh_private_key", Text),
];

/// The spellings from before there were blocks, each with what took its place.
pub(super) const UNSUPPORTED: [(&str, Form, &str); 7] = [
    ("disk_gb", Positive, "`size` in a `disk` block"),
    ("storage", Text, "`storage` in a `disk` block"),
    ("storage_type", Text, "`type` in a `disk` block"),
    ("nic", Text, "`model` in a `network` block"),
    ("bridge", Text, "`bridge` in a `network` block"),
    ("mac", Text, "`macaddr` in a `network` block"),
    ("vlan", Positive, "`tag` in a `network` block"),
];

pub(super) fn unused_disk() -> Type {
    Type::object([
        ("storage", Type::String),
        ("file", Type::String),
        ("slot", Type::Number),
    ])
}

pub(super) fn schema(release: Telmate) -> Schema {
    let timeouts = ["create", "read", "update", "delete", "default"]
        .into_iter()
        .fold(Schema::new(), |schema, name| {
            schema.optional(name, Type::String)
        });
    let others = CREATION.into_iter().chain(PROVIDER_LOCAL);
    let others = others.chain(UNSUPPORTED.map(|(name, form, _)| (name, form)));
    let schema = others
        .fold(schema_of(top_level(release)), |schema, (name, form)| {
            schema.optional(name, form.ty())
        })
        .required("target_node", Type::String)
        .optional_computed("vmid", Type::Number)
        .computed("id", Type::String)
        .computed("default_ipv4_address", Type::String)
        .computed("ssh_host", Type::String)
        .computed("ssh_port", Type::String)
        .computed("reboot_required", Type::Bool)
        .computed("unused_disk", Type::list(unused_disk()))
        .sensitive("cipassword")
        .sensitive("ssh_private_key")
        .block("timeouts", Nesting::Single, timeouts);
    BLOCKS.into_iter().fold(schema, |schema, (name, kind)| {
        let most = (kind == Kind::Vga).then_some(1);
        schema.bounded_block(name, Nesting::List, 0, most, device_schema(kind))
    })
}

fn device_schema(kind: Kind) -> Schema {
    let schema = schema_of(of_device(kind, ""));
    let schema = match kind {
        Kind::Drive => ["file", "volume", "media"]
            .into_iter()
            .fold(schema, |schema, name| {
                schema.optional_computed(name, Type::String)
            })
            .optional_computed("slot", Type::Number)
            .optional("storage_type", Type::String)
            .optional("id", Type::Number),
        Kind::Nic => schema.optional("id", Type::Number),
        _ => schema,
    };
    required(kind).iter().fold(schema, |schema, name| {
        schema.required(
            name,
            if *name == "id" {
                Type::Number
            } else {
                Type::String
            },
        )
    })
}

fn schema_of(arguments: Vec<Argument>) -> Schema {
    arguments.iter().fold(Schema::new(), |schema, argument| {
        if argument.is_computed() {
            schema.optional_computed(&argument.name, argument.form.ty())
        } else {
            schema.optional(&argument.name, argument.form.ty())
        }
    })
}
