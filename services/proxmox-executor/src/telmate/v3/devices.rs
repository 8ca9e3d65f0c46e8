//! The blocks of devices other than drives.

use underpin_values::{Nesting, Schema, Type, Value};

use crate::model::Omitted::{Clear, Default, Keep};
use crate::model::{Field, Kind, Want};
use crate::telmate::argument::Form::{Bool, Number, Positive, Text};
use crate::telmate::argument::{Argument, HOSTPCI, NETWORK, Part, once, parts, schema_of};
use crate::telmate::lowering::{Block, Lowering};

const SERIAL: &[Part] = &[("type", "type", Text, Default("socket"))];

const RNG: &[Part] = &[
    ("source", "source", Text, Default("/dev/urandom")),
    ("limit", "max_bytes", Number, Default("1024")),
    ("period", "period", Positive, Clear),
];

/// A host's device, in a list (`usb { id = 0, port_id = … }`) or nested (`usbs { usb0 { port { … } } }`).
struct HostDevice {
    /// The list's name, and the stem of the nested blocks' names.
    name: &'static str,
    stem: &'static str,
    slots: usize,
    /// The ways to say which device it is, each with its nested block.
    selectors: &'static [(&'static str, Part)],
    options: &'static [Part],
}

const MAPPING: (&str, Part) = ("mapping", ("mapping_id", "mapping", Text, Clear));

const PCI: HostDevice = HostDevice {
    name: "pci",
    stem: "hostpci",
    slots: 16,
    selectors: &[MAPPING, ("raw", ("raw_id", "host", Text, Clear))],
    options: &[
        ("pcie", "pcie", Bool, Default("0")),
        ("rombar", "rombar", Bool, Default("1")),
        ("primary_gpu", "x-vga", Bool, Default("0")),
        ("mdev", "mdev", Text, Clear),
        ("vendor_id", "vendor-id", Text, Clear),
        ("device_id", "device-id", Text, Clear),
        ("sub_vendor_id", "sub-vendor-id", Text, Clear),
        ("sub_device_id", "sub-device-id", Text, Clear),
    ],
};

const USB: HostDevice = HostDevice {
    name: "usb",
    stem: "usb",
    slots: 5,
    selectors: &[
        MAPPING,
        ("device", ("device_id", "host", Text, Clear)),
        ("port", ("port_id", "host", Text, Clear)),
    ],
    options: &[("usb3", "usb3", Bool, Default("0"))],
};

/// The selector of the first candidates' `usb` block.
const USB_HOST: Part = ("host", "host", Text, Clear);
/// A USB port that names no device is the SPICE client's.
const SPICE: &str = "spice";

impl HostDevice {
    fn is_usb(&self) -> bool {
        self.name == USB.name
    }

    fn listed_selectors(&self) -> Vec<Part> {
        let selectors = self.selectors.iter().map(|(_, selector)| *selector);
        selectors.chain(self.is_usb().then_some(USB_HOST)).collect()
    }

    fn arguments(&self, key: &str, selectors: &[Part]) -> Vec<Argument> {
        parts(key, &[selectors, self.options].concat())
    }

    fn with_blocks(&self, schema: Schema) -> Schema {
        let mut slot = Schema::new();
        for (name, selector) in self.selectors {
            let block = schema_of(self.arguments("", &[*selector]));
            slot = once(slot, name, block.required(selector.0, Type::String));
        }
        if self.is_usb() {
            slot = once(slot, SPICE, schema_of(self.arguments("", &[])));
        }
        let nested = (0..self.slots).fold(Schema::new(), |schema, number| {
            once(schema, &format!("{}{number}", self.name), slot.clone())
        });
        let listed = schema_of(self.arguments("", &self.listed_selectors()));
        once(schema, &format!("{}s", self.name), nested).block(
            self.name,
            Nesting::List,
            listed.optional("id", Type::Number),
        )
    }

    fn lower(&self, lowering: &mut Lowering, vm: &Block) {
        let (kind, plural) = (Kind::of(self.stem), format!("{}s", self.name));
        lowering.at_most_one(vm, &[self.name, &plural]);
        for (position, block) in lowering.list(vm, self.name, kind) {
            if let Some(key) = lowering.numbered(self.stem, position, &block) {
                self.device(lowering, &key, &block);
            }
        }
        let ways = self.selectors.iter().map(|(name, _)| *name);
        let ways: Vec<_> = ways.chain([SPICE]).collect();
        for (_, nested) in lowering.list(vm, &plural, kind) {
            for number in 0..self.slots {
                for (_, slot) in lowering.list(&nested, &format!("{}{number}", self.name), kind) {
                    for way in &ways {
                        for (_, block) in lowering.list(&slot, way, kind) {
                            self.device(lowering, &format!("{}{number}", self.stem), &block);
                        }
                    }
                }
            }
        }
    }

    fn device(&self, lowering: &mut Lowering, key: &str, block: &Block) {
        let selectors = self.listed_selectors();
        let names: Vec<_> = selectors.iter().map(|(name, ..)| *name).collect();
        lowering.device(key, block, self.arguments(key, &selectors));
        if names.iter().any(|name| block.has(name)) {
            // Two names for the host's device clash by themselves, as one field's spellings.
            for name in &names[1..] {
                lowering.at_most_one(block, &[names[0], name]);
            }
        } else if self.is_usb() {
            let spice = Some(Want::Is(SPICE.to_owned()));
            lowering.imply(Field::part(key, "host"), block.path.clone(), spice);
        } else {
            let hint = "set `raw_id` or `mapping_id`";
            lowering.refuse(block.path.clone(), "names no device", hint);
        }
    }
}

fn efi_disk() -> Vec<Argument> {
    let (slot, key) = ("efidisk0", || "efidisk0".to_owned());
    let options = [
        ("efitype", "efitype", Text, Default("4m")),
        ("pre_enrolled_keys", "pre-enrolled-keys", Bool, Default("0")),
    ];
    let mut arguments = parts(slot, &options);
    arguments.push(Argument::new("storage", Field::Storage(key()), Text, Keep));
    arguments.push(Argument::new("format", Field::Format(key()), Text, Keep));
    arguments
}

fn tpm_state() -> Vec<Argument> {
    let storage = Field::Storage("tpmstate0".to_owned());
    let mut arguments = parts(
        "tpmstate0",
        &[("version", "version", Text, Default("v2.0"))],
    );
    arguments.push(Argument::new("storage", storage, Text, Keep));
    arguments
}

pub(super) fn with_blocks(schema: Schema) -> Schema {
    let of = |table| schema_of(parts("", table));
    let network = of(NETWORK).required("model", Type::String);
    let schema = schema
        .block(
            "network",
            Nesting::List,
            network.optional_computed("id", Type::Number),
        )
        .block(
            "serial",
            Nesting::List,
            of(SERIAL).required("id", Type::Number),
        )
        .block(
            "hostpci",
            Nesting::List,
            of(HOSTPCI).required("host", Type::String),
        );
    let stored = |arguments| schema_of(arguments).required("storage", Type::String);
    let schema = once(schema, "efidisk", stored(efi_disk()));
    let schema = once(schema, "tpm_state", stored(tpm_state()));
    USB.with_blocks(PCI.with_blocks(once(schema, "rng", of(RNG))))
}

pub(super) fn lower(lowering: &mut Lowering, vm: &Block) {
    let lists: [(_, _, _, &[&str]); 3] = [
        ("network", "net", NETWORK, &["model"]),
        ("serial", "serial", SERIAL, &[]),
        ("hostpci", "hostpci", HOSTPCI, &["host"]),
    ];
    for (name, stem, table, required) in lists {
        for (position, block) in lowering.list(vm, name, Kind::of(stem)) {
            lowering.require(&block, required);
            if let Some(key) = lowering.numbered(stem, position, &block) {
                let mut arguments = parts(&key, table);
                if block.has("mtu") && block.text("model").is_some_and(|it| it != "virtio") {
                    lowering.without_effect(block.path.join("mtu"), "the card is not virtio", "");
                    arguments.retain(|argument| argument.name != "mtu");
                }
                lowering.device(&key, &block, arguments);
            }
        }
    }
    PCI.lower(lowering, vm);
    USB.lower(lowering, vm);

    let rng = vm.only("rng");
    if rng.is_written() {
        lowering.device("rng0", &rng, parts("rng0", RNG));
    } else {
        lowering.imply(Field::whole("rng0"), vm.path.join("rng"), None);
    }
    firmware(lowering, vm, "efidisk", "efidisk0", efi_disk());
    firmware(lowering, vm, "tpm_state", "tpmstate0", tpm_state());
}

/// A VM keeps its EFI variables and its TPM's keys when their block leaves the files.
fn firmware(lowering: &mut Lowering, vm: &Block, name: &str, slot: &str, arguments: Vec<Argument>) {
    match lowering.list(vm, name, Kind::Firmware).first() {
        Some((_, block)) => {
            lowering.require(block, &["storage"]);
            // The options are fixed when the volume is made.
            let fixed = arguments
                .iter()
                .filter_map(|argument| match argument.omitted {
                    Default(default) => Some(match argument.want(block.get(&argument.name)) {
                        Some(Want::Unknown) => Value::UNKNOWN,
                        want => want.as_ref().and_then(Want::text).unwrap_or(default).into(),
                    }),
                    _ => None,
                });
            let lasting = (block.path.clone(), Value::tuple(fixed));
            lowering.spec.lasting.insert(slot.to_owned(), lasting);
            lowering.device(slot, block, arguments);
        }
        None => drop(lowering.spec.untouched.insert(slot.to_owned())),
    }
}
