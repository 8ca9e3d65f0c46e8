//! An argument, and where in a VM it goes. Schemas are made from tables of these, so an argument
//! cannot be accepted without being given a meaning.

use underpin_values::{Nesting, Schema, Type, Value, View};

use crate::model::Omitted::{self, Clear, Default, Keep};
use crate::model::{Field, Want};
use Form::{Bool, Natural, Number, On, Positive, Switch, Text};

/// How the files spell a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `""` is as good as left out.
    Text,
    Number,
    /// -1 is as good as left out.
    Natural,
    /// 0 and -1 are as good as left out.
    Positive,
    Bool,
    /// A bool for what Proxmox calls `on` and `ignore`.
    On,
    /// A number in some releases and a bool in others.
    Switch,
}

impl Form {
    pub(super) fn ty(self) -> Type {
        match self {
            Text | Switch => Type::String,
            Number | Natural | Positive => Type::Number,
            Bool | On => Type::Bool,
        }
    }

    /// `None` if the value is as good as left out.
    pub(super) fn want(self, value: &Value) -> Option<Want> {
        let text = match value.view() {
            View::Unknown => return Some(Want::Unknown),
            View::Bool(flag) => u8::from(flag).to_string(),
            View::Number(number) => number.to_string(),
            View::String(text) => text.to_owned(),
            _ => return None,
        };
        Some(Want::Is(match (self, text.trim()) {
            (_, "") | (Positive, "0" | "-1") | (Natural, "-1") => return None,
            (Switch, "true") => "1".to_owned(),
            (Switch, "false") => "0".to_owned(),
            (On, "1") => "on".to_owned(),
            (On, _) => "ignore".to_owned(),
            _ => text,
        }))
    }
}

/// Several may share a field, as spellings of different releases. The first gives the default.
pub(super) struct Argument {
    pub(super) name: String,
    pub(super) field: Field,
    pub(super) form: Form,
    pub(super) omitted: Omitted,
}

impl Argument {
    pub(super) fn new(name: &str, field: Field, form: Form, omitted: Omitted) -> Self {
        Argument {
            name: name.to_owned(),
            field,
            form,
            omitted,
        }
    }

    /// One that has the name of its key.
    pub(super) fn plain(name: &str, form: Form, omitted: Omitted) -> Self {
        Argument::new(name, Field::whole(name), form, omitted)
    }

    /// What the files ask for, with the provider's quirks, without which the same files would give
    /// another VM.
    pub(super) fn want(&self, written: &Value) -> Option<Want> {
        let want = self.form.want(written)?;
        let is_switch = self.form == Switch;
        Some(match (&self.field, want.text()) {
            (Field::Part(_, "bridge"), Some("nat")) => Want::Unset,
            // Version 2 never sends a zero for these, so backups and replication stay on.
            (Field::Part(_, "backup"), _) if written.as_str() == Some("0") => return None,
            (Field::Part(_, "replicate"), Some("0")) if is_switch => return None,
            // It starts a new VM, and leaves its power alone from then on.
            (Field::Power, Some("started")) => return None,
            (Field::Size(_), Some(size)) => Want::Is(with_unit(size)),
            (Field::Part(_, option), Some(id)) if option.ends_with("-id") => {
                Want::Is(format!("0x{}", id.trim_start_matches("0x")))
            }
            _ => want,
        })
    }
}

/// A bare number is gibibytes, and `32GB` or `32g` is `32G`.
fn with_unit(size: &str) -> String {
    let upper = size.to_uppercase();
    match upper.strip_suffix('B') {
        Some(short) if short.ends_with(['K', 'M', 'G', 'T']) => short.to_owned(),
        _ if size.ends_with(|c: char| c.is_ascii_digit()) => format!("{size}G"),
        _ => upper,
    }
}

/// An argument's name, the option of a property string that it sets, and the rest of [`Argument`].
pub(super) type Part = (&'static str, &'static str, Form, Omitted);

pub(super) fn parts(key: &str, table: &[Part]) -> Vec<Argument> {
    let argument = |&(name, option, form, omitted): &Part| {
        Argument::new(name, Field::part(key, option), form, omitted)
    };
    table.iter().map(argument).collect()
}

pub(super) const NETWORK: &[Part] = &[
    ("model", "model", Text, Keep),
    ("macaddr", "macaddr", Text, Keep),
    ("bridge", "bridge", Text, Clear),
    ("tag", "tag", Positive, Clear),
    ("firewall", "firewall", Bool, Default("0")),
    ("link_down", "link_down", Bool, Default("0")),
    ("rate", "rate", Positive, Clear),
    ("queues", "queues", Positive, Clear),
    ("mtu", "mtu", Positive, Clear),
];

pub(super) const HOSTPCI: &[Part] = &[
    ("host", "host", Text, Keep),
    ("pcie", "pcie", Number, Clear),
    ("rombar", "rombar", Number, Clear),
];

pub(super) const VGA: &[Part] = &[
    ("type", "type", Text, Default("std")),
    ("memory", "memory", Positive, Clear),
];

/// Whether an argument that is left out reads as whatever the VM has.
pub(super) fn is_computed(field: &Field, omitted: Omitted) -> bool {
    let keys = ["boot", "bootdisk", "scsihw", "nameserver", "searchdomain"];
    matches!(omitted, Keep | Default(_)) || keys.iter().any(|key| field.is_key(key))
}

pub(super) fn schema_of(arguments: Vec<Argument>) -> Schema {
    arguments.iter().fold(Schema::new(), |schema, argument| {
        if is_computed(&argument.field, argument.omitted) {
            schema.optional_computed(&argument.name, argument.form.ty())
        } else {
            schema.optional(&argument.name, argument.form.ty())
        }
    })
}

/// Adds a block that can be written once. The provider keeps it in a list all the same.
pub(super) fn once(schema: Schema, name: &str, block: Schema) -> Schema {
    schema.bounded_block(name, Nesting::List, 0, Some(1), block)
}

/// They say how the VM is made, or how the work is done, and set nothing in Proxmox.
const UNSENT: [(&str, Form); 11] = [
    ("clone", Text),
    ("pxe", Bool),
    ("force_recreate_on_change_of", Text),
    ("clone_wait", Number),
    ("additional_wait", Number),
    ("ci_wait", Number),
    ("os_type", Text),
    ("os_network_config", Text),
    ("ssh_forward_ip", Text),
    ("ssh_user", Text),
    ("ssh_private_key", Text),
];

/// More of those, with their defaults. The provider takes a null for false when it reads a state,
/// and would replace a VM over `full_clone`.
pub(super) const SWITCHES: [(&str, bool); 4] = [
    ("full_clone", true),
    ("automatic_reboot", true),
    ("define_connection_info", true),
    ("force_create", false),
];

pub(super) fn unused_disk() -> Type {
    Type::object([
        ("storage", Type::String),
        ("file", Type::String),
        ("slot", Type::Number),
    ])
}

/// A VM's schema, from a release's own arguments and what all releases have.
pub(super) fn vm_schema(arguments: Vec<Argument>, unsent: &[(&str, Form)]) -> Schema {
    let mut schema = schema_of(arguments);
    for (name, form) in UNSENT.iter().chain(unsent) {
        schema = schema.optional(name, form.ty());
    }
    for (name, _) in SWITCHES {
        schema = schema.optional_computed(name, Type::Bool);
    }
    let timeouts = ["create", "read", "update", "delete", "default"]
        .into_iter()
        .fold(Schema::new(), |schema, name| {
            schema.optional(name, Type::String)
        });
    once(schema, "vga", schema_of(parts("", VGA)))
        .optional_computed("vmid", Type::Number)
        .computed("id", Type::String)
        .computed("default_ipv4_address", Type::String)
        .computed("ssh_host", Type::String)
        .computed("ssh_port", Type::String)
        .computed("reboot_required", Type::Bool)
        .computed("unused_disk", Type::list(unused_disk()))
        .sensitive("cipassword")
        .sensitive("ssh_private_key")
        .block("timeouts", Nesting::Single, timeouts)
}
