//! The processor: a `cpu` block, or the arguments that came before it.

use itertools::Itertools;
use underpin_values::{Schema, Type};

use super::Release;
use crate::model::Omitted::{Clear, Default, Inherit};
use crate::model::{Field, Want};
use crate::telmate::argument::Form::{Bool, Positive, Text};
use crate::telmate::argument::{Argument, once, schema_of};
use crate::telmate::lowering::{Block, Lowering};

/// Each argument of the `flags` block, and Proxmox's name for it.
const FLAGS: [(&str, &str); 12] = [
    ("aes", "aes"),
    ("amd_no_ssb", "amd-no-ssb"),
    ("amd_ssbd", "amd-ssbd"),
    ("hv_evmcs", "hv-evmcs"),
    ("hv_tlbflush", "hv-tlbflush"),
    ("ibpb", "ibpb"),
    ("md_clear", "md-clear"),
    ("pbpe1gb", "pdpe1gb"),
    ("pcid", "pcid"),
    ("spec_ctrl", "spec-ctrl"),
    ("ssbd", "ssbd"),
    ("virt_ssbd", "virt-ssbd"),
];

fn topology(vcpus: &str) -> Vec<Argument> {
    vec![
        Argument::plain("cores", Positive, Default("1")),
        Argument::plain("sockets", Positive, Default("1")),
        Argument::plain("numa", Bool, Default("0")),
        Argument::new(vcpus, Field::whole("vcpus"), Positive, Clear),
    ]
}

fn model(name: &str) -> Argument {
    Argument::new(name, Field::part("cpu", "cputype"), Text, Default("host"))
}

pub(super) fn top_level(release: Release) -> Vec<Argument> {
    let whole = |name| Argument::new(name, Field::whole("cpu"), Text, Default("host"));
    let mut arguments = topology("vcpus");
    match release {
        Release::Early | Release::Middle => arguments.extend([whole("cpu"), whole("cpu_type")]),
        Release::Late => arguments.push(model("cpu_type")),
    }
    arguments
}

fn in_block() -> Vec<Argument> {
    let mut arguments = topology("vcores");
    arguments.extend([
        model("type"),
        Argument::new("limit", Field::whole("cpulimit"), Positive, Clear),
        Argument::new("units", Field::whole("cpuunits"), Positive, Clear),
        Argument::plain("affinity", Text, Clear),
    ]);
    arguments
}

pub(super) fn with_block(schema: Schema, release: Release) -> Schema {
    if release != Release::Late {
        return schema;
    }
    let flags = FLAGS.iter().fold(Schema::new(), |schema, (name, _)| {
        schema.optional(name, Type::String)
    });
    once(schema, "cpu", once(schema_of(in_block()), "flags", flags))
}

pub(super) fn lower(lowering: &mut Lowering, vm: &Block, release: Release) {
    if release != Release::Late {
        return lowering.settings(vm, top_level(release));
    }
    let cpu = vm.only("cpu");
    flags(lowering, &cpu.only("flags"));
    if cpu.is_written() {
        lowering.settings(&cpu, in_block());
        return lowering.settings(vm, top_level(release));
    }
    lowering.settings(vm, top_level(release));
    lowering.settings(&cpu, in_block());
    // Without the block, a clone keeps what only the block can set.
    for setting in lowering.spec.settings.values_mut() {
        if setting.argument.is_within(&cpu.path) {
            setting.omitted = Inherit;
        }
    }
}

fn flags(lowering: &mut Lowering, block: &Block) {
    let mut flags = Vec::new();
    for (name, flag) in FLAGS {
        match block.text(name).map(str::to_lowercase).as_deref() {
            None => {}
            Some("on") => flags.push(format!("+{flag}")),
            Some("off") => flags.push(format!("-{flag}")),
            Some(_) => lowering.refuse(block.path.join(name), "must be \"on\" or \"off\"", ""),
        }
    }
    let want = if block.body.is_wholly_known() {
        (!flags.is_empty()).then(|| Want::Is(flags.iter().join(";")))
    } else {
        Some(Want::Unknown)
    };
    lowering.imply(Field::part("cpu", "flags"), block.path.clone(), want);
}
