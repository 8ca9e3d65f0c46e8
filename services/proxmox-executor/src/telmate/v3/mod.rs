//! Version 3 of the provider, in which a clone keeps only the devices that the files declare.
//!
//! All its releases are candidates, and they rename things as they go. Every spelling is accepted
//! in all of them, except `cpu`, which cannot be a string and a block at once.

mod cpu;
mod devices;
mod drives;

use std::collections::BTreeSet;

use underpin_executor::Problem;
use underpin_values::{Schema, Type, Value};

use super::argument::Form::{self, Bool, Natural, Number, Positive, Text};
use super::argument::{Argument, Part, once, parts, schema_of, vm_schema};
use super::lowering::{Block, Lowering};
use crate::model::Omitted::{Clear, Default, Inherit, Keep};
use crate::model::{Field, Kind, RUNNING, STOPPED, Source, Spec, Want};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Release {
    Early,
    /// It has the defaults of the late ones, and no `cpu` block yet.
    Middle,
    Late,
}

fn top_level(release: Release) -> Vec<Argument> {
    let (description, balloon, upgrade) = match release {
        Release::Early => (Clear, (Positive, Inherit), Inherit),
        Release::Middle | Release::Late => (
            Default("Managed by Terraform."),
            (Number, Default("0")),
            Default("0"),
        ),
    };
    let same_name = [
        ("name", Text, Keep),
        ("description", Text, description),
        ("tags", Text, Clear),
        ("balloon", balloon.0, balloon.1),
        ("kvm", Bool, Default("1")),
        ("bios", Text, Default("seabios")),
        ("machine", Text, Keep),
        ("scsihw", Text, Default("lsi")),
        ("boot", Text, Inherit),
        ("bootdisk", Text, Inherit),
        ("onboot", Bool, Default("0")),
        ("protection", Bool, Default("0")),
        ("tablet", Bool, Default("1")),
        ("hotplug", Text, Default("network,disk,usb")),
        ("args", Text, Inherit),
        ("ciuser", Text, Clear),
        ("cipassword", Text, Clear),
        ("cicustom", Text, Clear),
        ("ciupgrade", Bool, upgrade),
        ("searchdomain", Text, Clear),
        ("nameserver", Text, Clear),
        ("sshkeys", Text, Clear),
    ];
    let (key, part, plain) = (Field::whole, Field::part, Argument::plain);
    let mut arguments =
        Vec::from(same_name.map(|(name, form, omitted)| plain(name, form, omitted)));
    arguments.extend((0..16).map(|card| plain(&format!("ipconfig{card}"), Text, Clear)));
    arguments.extend([
        Argument::new("target_node", Field::Node, Text, Inherit),
        Argument::new("pool", Field::Pool, Text, Clear),
        Argument::new("hastate", Field::Ha("state"), Text, Clear),
        Argument::new("hagroup", Field::Ha("group"), Text, Clear),
        Argument::new("vm_state", Field::Power, Text, Default(RUNNING)),
        Argument::new("power_state", Field::Power, Text, Default(RUNNING)),
        Argument::new("desc", key("description"), Text, description),
        Argument::new("start_at_node_boot", key("onboot"), Bool, Default("0")),
        Argument::new("qemu_os", key("ostype"), Text, Keep),
        Argument::new("memory", part("memory", "current"), Number, Default("512")),
        Argument::new("agent", part("agent", "enabled"), Number, Default("0")),
    ]);
    arguments
}

const STARTUP: &[Part] = &[
    ("order", "order", Natural, Clear),
    ("startup_delay", "up", Natural, Clear),
    ("shutdown_timeout", "down", Natural, Clear),
];

pub(super) const SMBIOS: &[Part] = &[
    ("family", "family", Text, Inherit),
    ("manufacturer", "manufacturer", Text, Inherit),
    ("product", "product", Text, Inherit),
    ("serial", "serial", Text, Inherit),
    ("sku", "sku", Text, Inherit),
    ("version", "version", Text, Inherit),
    ("uuid", "uuid", Text, Keep),
];

const UNSENT: &[(&str, Form)] = &[
    ("clone_id", Positive),
    ("agent_timeout", Number),
    ("skip_ipv4", Bool),
    ("skip_ipv6", Bool),
    ("automatic_reboot_severity", Text),
];

/// What the first candidates still had of version 2.
const INHERITED: &[(&str, Form)] = &[
    ("iso", Text),
    ("cloudinit_cdrom_storage", Text),
    ("oncreate", Bool),
    ("guest_agent_ready_timeout", Number),
    ("preprovision", Bool),
];

pub(super) fn schema(release: Release) -> Schema {
    let unsent = match release {
        Release::Early => [UNSENT, INHERITED].concat(),
        Release::Middle | Release::Late => UNSENT.to_vec(),
    };
    let mut arguments = top_level(release);
    arguments.push(Argument::plain("startup", Text, Clear));
    arguments.extend(cpu::top_level(release));
    let schema = vm_schema(arguments, &unsent)
        .optional("target_nodes", Type::set(Type::String))
        .computed("current_node", Type::String)
        .computed("default_ipv6_address", Type::String)
        .computed("linked_vmid", Type::Number);
    let schema = once(schema, "startup_shutdown", schema_of(parts("", STARTUP)));
    let schema = once(schema, "smbios", schema_of(parts("", SMBIOS)));
    drives::with_blocks(devices::with_blocks(cpu::with_block(schema, release)))
}

pub(super) fn lower(release: Release, body: &Value) -> (Spec, Vec<Problem>) {
    let vm = Block::root(body);
    let patience = if vm.has("guest_agent_ready_timeout") {
        "guest_agent_ready_timeout"
    } else {
        "agent_timeout"
    };
    let mut lowering = Lowering::begin(&vm, (patience, 90));
    lowering.settings(&vm, top_level(release));
    lowering.at_most_one(&vm, &["skip_ipv4", "skip_ipv6"]);
    nodes(&mut lowering, &vm);
    startup(&mut lowering, &vm);
    lowering.settings(&vm.only("smbios"), parts("smbios1", SMBIOS));
    cpu::lower(&mut lowering, &vm, release);
    drives::lower(&mut lowering, &vm);
    devices::lower(&mut lowering, &vm);

    let spec = &mut lowering.spec;
    spec.starts = spec.text(&Field::Power) != Some(STOPPED);
    let is_given = |family: &str| spec.key("ipconfig0").is_some_and(|it| it.contains(family));
    let (has_ipv4, has_ipv6) = (is_given("ip=") || !is_given("ip6="), is_given("ip6="));
    spec.awaits_ipv4 = has_ipv4 && !vm.is_true("skip_ipv4");
    spec.awaits_ipv6 = vm.is_true("skip_ipv4") || has_ipv6 && !vm.is_true("skip_ipv6");
    if let Source::Unstated = spec.source {
        spec.source = Source::Blank { iso: None };
    }
    spec.exhaustive = match release {
        Release::Early => vec![Kind::Drive],
        Release::Middle | Release::Late => {
            vec![Kind::Drive, Kind::Nic, Kind::Serial, Kind::Usb, Kind::Pci]
        }
    };
    lowering.finish()
}

fn nodes(lowering: &mut Lowering, vm: &Block) {
    let (nodes, argument) = (vm.get("target_nodes"), vm.path.join("target_nodes"));
    lowering.at_most_one(vm, &["target_node", "target_nodes"]);
    if vm.has("target_node") {
        return;
    }
    if !nodes.is_wholly_known() {
        return lowering.imply(Field::Node, argument, Some(Want::Unknown));
    }
    let names = nodes.elements().iter().filter_map(Value::as_str);
    let names: BTreeSet<_> = names.map(str::to_owned).collect();
    if names.is_empty() {
        let hint = "set it, or list several nodes in `target_nodes`";
        return lowering.refuse(vm.path.join("target_node"), "must not be empty", hint);
    }
    lowering.spec.settings.remove(&Field::Node);
    lowering.spec.allowed_nodes = Some((names, argument));
}

/// Both spellings set the whole key, so that going from one to the other changes nothing.
fn startup(lowering: &mut Lowering, vm: &Block) {
    lowering.settings(vm, vec![Argument::plain("startup", Text, Clear)]);
    let block = vm.only("startup_shutdown");
    let options = STARTUP.iter().filter_map(|(name, option, form, _)| {
        Some(format!("{option}={}", form.want(block.get(name))?.text()?))
    });
    let want = match options.collect::<Vec<_>>().join(",") {
        _ if !block.body.is_wholly_known() => Want::Unknown,
        options if options.is_empty() => return,
        options => Want::Is(options),
    };
    lowering.imply(Field::whole("startup"), block.path, Some(want));
}
