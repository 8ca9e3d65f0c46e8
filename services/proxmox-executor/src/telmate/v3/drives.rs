//! Drives, in a list (`disk { slot = "scsi0" }`) or nested (`disks { scsi { scsi0 { disk { … } } } }`).

use underpin_values::{Nesting, Path, Schema, Type};

use crate::model::Omitted::{Clear, Default, Inherit, Keep};
use crate::model::{Field, Kind, Want};
use crate::telmate::argument::Form::{self, Bool, On, Positive, Text};
use crate::telmate::argument::{Argument, Part, once, parts, schema_of};
use crate::telmate::lowering::{Block, Lowering};

/// Each bus, its number of slots, and the options that it lacks.
const BUSES: [(&str, usize, &[&str]); 4] = [
    ("ide", 4, &["iothread", "readonly"]),
    ("sata", 6, &["iothread", "readonly"]),
    ("scsi", 31, &[]),
    ("virtio", 16, &["emulatessd"]),
];

const OPTIONS: &[Part] = &[
    ("asyncio", "aio", Text, Clear),
    ("backup", "backup", Bool, Default("1")),
    ("cache", "cache", Text, Clear),
    ("discard", "discard", On, Clear),
    ("emulatessd", "ssd", Bool, Clear),
    ("iothread", "iothread", Bool, Clear),
    ("readonly", "ro", Bool, Clear),
    ("replicate", "replicate", Bool, Default("0")),
    ("serial", "serial", Text, Clear),
    ("wwn", "wwn", Text, Clear),
    ("mbps_r_concurrent", "mbps_rd", Positive, Clear),
    ("mbps_r_burst", "mbps_rd_max", Positive, Clear),
    ("mbps_wr_concurrent", "mbps_wr", Positive, Clear),
    ("mbps_wr_burst", "mbps_wr_max", Positive, Clear),
    ("iops_r_concurrent", "iops_rd", Positive, Clear),
    ("iops_r_burst", "iops_rd_max", Positive, Clear),
    ("iops_r_burst_length", "iops_rd_max_length", Positive, Clear),
    ("iops_wr_concurrent", "iops_wr", Positive, Clear),
    ("iops_wr_burst", "iops_wr_max", Positive, Clear),
    (
        "iops_wr_burst_length",
        "iops_wr_max_length",
        Positive,
        Clear,
    ),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Disk,
    /// A device of the host, which this argument names.
    HostDisk(&'static str),
    CdRom,
    CloudInit,
    Ignored,
}

const NESTED: [(&str, Content); 4] = [
    ("disk", Content::Disk),
    ("passthrough", Content::HostDisk("file")),
    ("cdrom", Content::CdRom),
    ("cloudinit", Content::CloudInit),
];

impl Content {
    /// Those that map to one field each. `lacking` are the options that the bus does not have.
    fn arguments(self, slot: &str, lacking: &[&str]) -> Vec<Argument> {
        let key = || slot.to_owned();
        let mut arguments = match self {
            Content::Disk => vec![
                Argument::new("storage", Field::Storage(key()), Text, Keep),
                Argument::new("size", Field::Size(key()), Text, Keep),
                Argument::new("format", Field::Format(key()), Text, Default("raw")),
            ],
            Content::HostDisk(name) => parts(slot, &[(name, "file", Text, Keep)]),
            Content::CloudInit => return vec![cloud_init_storage("storage")],
            Content::CdRom | Content::Ignored => return Vec::new(),
        };
        arguments.extend(parts(slot, OPTIONS));
        arguments.retain(|argument| !lacking.contains(&argument.name.as_str()));
        arguments
    }

    fn required(self) -> Vec<&'static str> {
        match self {
            Content::Disk => vec!["storage", "size"],
            Content::HostDisk(name) => vec![name],
            Content::CloudInit => vec!["storage"],
            Content::CdRom | Content::Ignored => Vec::new(),
        }
    }

    fn schema(self, lacking: &[&str]) -> Schema {
        let schema = schema_of(self.arguments("", lacking));
        match self {
            Content::Disk => schema
                .computed("id", Type::Number)
                .computed("linked_disk_id", Type::Number),
            // Without a type here, the blocks around it are tuples. As lists, each VM's value
            // would spell out the type of all 57 slots several times over.
            Content::HostDisk(_) => schema.computed("size", Type::Any),
            Content::CdRom => schema
                .optional("iso", Type::String)
                .optional("passthrough", Type::Bool),
            Content::CloudInit | Content::Ignored => schema,
        }
    }
}

fn cloud_init_storage(name: &str) -> Argument {
    Argument::new(name, Field::CloudInitStorage, Text, Inherit)
}

pub(super) fn with_blocks(schema: Schema) -> Schema {
    let mut disks = Schema::new();
    for (bus, slots, lacking) in BUSES {
        let mut slot = Schema::new().optional("ignore", Type::Bool);
        for (name, content) in NESTED {
            let required = content.required().into_iter();
            let block = required.fold(content.schema(lacking), |schema, name| {
                schema.required(name, Type::String)
            });
            slot = once(slot, name, block);
        }
        let slots = (0..slots).fold(Schema::new(), |schema, number| {
            once(schema, &format!("{bus}{number}"), slot.clone())
        });
        disks = once(disks, bus, slots);
    }
    let mut listed = Content::Disk
        .schema(&[])
        .required("slot", Type::String)
        .optional_computed("type", Type::String)
        .optional("disk_file", Type::String);
    listed
        .attributes
        .extend(Content::CdRom.schema(&[]).attributes);
    once(schema, "disks", disks).block("disk", Nesting::List, listed)
}

pub(super) fn lower(lowering: &mut Lowering, vm: &Block) {
    lowering.at_most_one(vm, &["disks", "disk"]);
    for (_, block) in lowering.list(vm, "disk", Kind::Drive) {
        listed(lowering, &block);
    }
    for (_, disks) in lowering.list(vm, "disks", Kind::Drive) {
        for (bus, slots, lacking) in BUSES {
            for (_, on_bus) in lowering.list(&disks, bus, Kind::Drive) {
                for slot in (0..slots).map(|number| format!("{bus}{number}")) {
                    for (_, block) in lowering.list(&on_bus, &slot, Kind::Drive) {
                        nested(lowering, &slot, lacking, &block);
                    }
                }
            }
        }
    }

    if vm.has("cloudinit_cdrom_storage") {
        lowering.settings(vm, vec![cloud_init_storage("cloudinit_cdrom_storage")]);
        lowering.spec.cloud_init_slot = Some("ide3".to_owned());
    }
    // The drive goes when its block does, unless it may be in a slot that is ignored or unknown.
    let spec = &lowering.spec;
    let is_sure = spec.untouched.is_empty() && spec.unknown_devices.is_empty();
    if is_sure && !spec.settings.contains_key(&Field::CloudInitStorage) {
        let spelling = if vm.has("disk") { "disk" } else { "disks" };
        lowering.settings(&Block::absent(), vec![cloud_init_storage(spelling)]);
    }
    if vm.has("iso") {
        cd_rom(lowering, "ide2", vm, vm.path.join("iso"));
    }
}

fn nested(lowering: &mut Lowering, slot: &str, lacking: &[&str], parent: &Block) {
    lowering.at_most_one(
        parent,
        &["disk", "passthrough", "cdrom", "cloudinit", "ignore"],
    );
    if parent.get("ignore").is_unknown() {
        return lowering.undecided(Kind::Drive, parent.path.clone());
    }
    if parent.is_true("ignore") {
        return drive(lowering, slot, lacking, Content::Ignored, parent);
    }
    for (name, content) in NESTED {
        if let Some((_, block)) = lowering.list(parent, name, Kind::Drive).first() {
            return drive(lowering, slot, lacking, content, block);
        }
    }
}

fn listed(lowering: &mut Lowering, block: &Block) {
    let deciding = ["slot", "type", "passthrough"];
    if deciding.iter().any(|name| block.get(name).is_unknown()) {
        return lowering.undecided(Kind::Drive, block.path.clone());
    }
    let content = match block.text("type").unwrap_or("disk") {
        "disk" if block.is_true("passthrough") => Content::HostDisk("disk_file"),
        "disk" => Content::Disk,
        "cdrom" => Content::CdRom,
        "cloudinit" => Content::CloudInit,
        "ignore" => Content::Ignored,
        _ => {
            let hint = "since version 3 of the provider the bus is in `slot`, as in \"scsi0\"";
            let complaint = "must be disk, cdrom, cloudinit or ignore";
            return lowering.refuse(block.path.join("type"), complaint, hint);
        }
    };
    let slot = block.text("slot").unwrap_or_default();
    let has_slot = |(bus, slots, _): &(&str, usize, _)| {
        (0..*slots).any(|number| format!("{bus}{number}") == slot)
    };
    let Some((_, _, lacking)) = BUSES.into_iter().find(has_slot) else {
        let hint = "choose from ide0 to ide3, sata0 to sata5, scsi0 to scsi30, virtio0 to virtio15";
        return lowering.refuse(block.path.join("slot"), "names no slot", hint);
    };

    let used = content.schema(lacking).attributes;
    let is_used =
        |name: &str| deciding.contains(&name) || used.get(name).is_some_and(|it| it.optional);
    for name in block.body.entries().keys() {
        let says_something = block.has(name) && name != "backup" && !block.get(name).is_unknown();
        if says_something && !is_used(name) {
            let reason = format!("what is in {slot} has no such setting");
            lowering.without_effect(block.path.join(name.as_str()), &reason, "");
        }
    }
    drive(lowering, slot, lacking, content, block);
}

fn drive(lowering: &mut Lowering, slot: &str, lacking: &[&str], content: Content, block: &Block) {
    let spec = &lowering.spec;
    if spec.devices.contains_key(slot)
        || spec.untouched.contains(slot)
        || spec.cloud_init_slot.as_deref() == Some(slot)
    {
        let complaint = format!("is a second drive in {slot}");
        return lowering.refuse(block.path.clone(), &complaint, "give each its own slot");
    }
    lowering.require(block, &content.required());
    let arguments = content.arguments(slot, lacking);
    match content {
        Content::CdRom | Content::CloudInit if slot.starts_with("virtio") => {
            let hint = "use an ide, sata or scsi slot";
            lowering.refuse(block.path.clone(), "cannot be on the virtio bus", hint);
        }
        Content::Disk | Content::HostDisk(_) => lowering.device(slot, block, arguments),
        Content::CdRom => cd_rom(lowering, slot, block, block.path.clone()),
        Content::CloudInit => {
            lowering.settings(block, arguments);
            lowering.spec.cloud_init_slot = Some(slot.to_owned());
        }
        Content::Ignored => drop(lowering.spec.untouched.insert(slot.to_owned())),
    }
}

fn cd_rom(lowering: &mut Lowering, slot: &str, block: &Block, device: Path) {
    lowering.at_most_one(block, &["iso", "passthrough"]);
    let text = |text: &str| Some(Want::Is(text.to_owned()));
    let file = Field::part(slot, "file");
    match Form::Bool.want(block.get("passthrough")) {
        Some(Want::Unknown) => lowering.imply(file, device.clone(), Some(Want::Unknown)),
        _ if block.is_true("passthrough") => lowering.imply(file, device.clone(), text("cdrom")),
        _ if block.has("iso") => {
            lowering.settings(block, parts(slot, &[("iso", "file", Text, Keep)]))
        }
        _ => lowering.imply(file, device.clone(), text("none")),
    }
    lowering.imply(Field::part(slot, "media"), device.clone(), text("cdrom"));
    lowering.spec.devices.insert(slot.to_owned(), device);
}
