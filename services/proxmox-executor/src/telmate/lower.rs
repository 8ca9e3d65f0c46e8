//! From a resource's body to the model.

use std::collections::BTreeMap;
use std::time::Duration;

use underpin_executor::Problem;
use underpin_values::{Path, Value, View};

use super::Telmate;
use super::arguments::{self, Argument, BLOCKS, Form, UNSUPPORTED};
use crate::model::{Field, Kind, Omitted, Setting, Source, Spec, Want};

const DEFAULT_AGENT_PATIENCE_SECONDS: u64 = 100;

impl Telmate {
    /// The model of a body, and what is wrong with the body.
    pub(crate) fn lower(self, body: &Value) -> (Spec, Vec<Problem>) {
        let flag = |name| body.get(name).as_bool().unwrap_or(true);
        let patience = body.get("guest_agent_ready_timeout").as_u64();
        let patience = Duration::from_secs(patience.unwrap_or(DEFAULT_AGENT_PATIENCE_SECONDS));
        let may_have_agent =
            body.get("agent").is_unknown() || body.get("agent").as_u64() == Some(1);
        let mut lowering = Lowering {
            spec: Spec {
                id: Setting {
                    argument: Path::attribute("vmid"),
                    declared: want(body.get("vmid"), Form::Positive),
                    omitted: Omitted::Keep,
                    written: body.get("vmid").clone(),
                },
                source: source(body),
                origin: origin(body),
                settings: BTreeMap::new(),
                devices: BTreeMap::new(),
                unknown_devices: Vec::new(),
                starts: flag("oncreate"),
                may_restart: flag("automatic_reboot"),
                agent_patience: (may_have_agent && flag("define_connection_info"))
                    .then_some(patience),
            },
            problems: Vec::new(),
        };
        lowering.settings(body, &Path::new(), arguments::top_level(self));
        for (name, kind) in BLOCKS {
            lowering.devices(body.get(name), Path::attribute(name), kind);
        }
        lowering.refuse_what_cannot_be_honoured(body);
        let Lowering { spec, mut problems } = lowering;
        problems.extend(spec.problems());
        (spec, problems)
    }

    /// The model of a body that was checked before.
    pub(crate) fn spec(self, body: &Value) -> Spec {
        self.lower(body).0
    }

    /// What to say if a VM must be made and nothing says how.
    pub(crate) fn no_source(self) -> Problem {
        Problem::error("nothing says how to make this VM")
            .hint("set `clone` to a template's name, `iso` to an image, or `pxe = true`")
    }
}

/// `None` if the value is as good as left out.
fn want(value: &Value, form: Form) -> Option<Want> {
    let text = match value.view() {
        View::Unknown => return Some(Want::Unknown),
        View::Bool(flag) => u8::from(flag).to_string(),
        View::Number(number) => number.to_string(),
        View::String(text) => text.to_owned(),
        _ => return None,
    };
    Some(Want::Is(match (form, text.trim()) {
        (_, "") | (Form::Positive, "0" | "-1") => return None,
        (Form::Switch, "true") => "1".to_owned(),
        (Form::Switch, "false") => "0".to_owned(),
        _ => text,
    }))
}

/// The provider's quirks, without which the same files would give another VM.
fn interpret(field: &Field, written: &Value, want: Want) -> Option<Want> {
    Some(match (field, want.text()) {
        (Field::Part(_, "bridge"), Some("nat")) => Want::Unset,
        // A zero is never sent for these, so backups and replication stay on.
        (Field::Part(_, "backup"), _) if written.as_str() == Some("0") => return None,
        (Field::Part(_, "replicate"), Some("0")) => return None,
        (Field::Size(_), Some(size)) => Want::Is(with_unit(size)),
        _ => want,
    })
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

fn text<'a>(body: &'a Value, name: &str) -> Option<&'a str> {
    body.get(name).as_str().filter(|text| !text.is_empty())
}

fn source(body: &Value) -> Source {
    if ["clone", "full_clone", "iso", "pxe"]
        .iter()
        .any(|name| body.get(name).is_unknown())
    {
        Source::Unknown
    } else if let Some(name) = text(body, "clone") {
        Source::Clone {
            name: name.to_owned(),
            full: body.get("full_clone").as_bool().unwrap_or(true),
            argument: Path::attribute("clone"),
        }
    } else if let Some(iso) = text(body, "iso") {
        Source::Blank {
            iso: Some((iso.to_owned(), Path::attribute("iso"))),
        }
    } else if body.get("pxe").as_bool() == Some(true) {
        Source::Blank { iso: None }
    } else {
        Source::Unstated
    }
}

/// Every way of saying the default is null here, so that spelling it out replaces nothing.
fn origin(body: &Value) -> BTreeMap<String, Value> {
    let names = [
        "clone",
        "full_clone",
        "iso",
        "pxe",
        "cicustom",
        "force_recreate_on_change_of",
    ];
    let entry = |name: &str| {
        let value = body.get(name);
        let is_default =
            value.as_str() == Some("") || value.as_bool() == Some(name == "full_clone");
        (
            name.to_owned(),
            if is_default {
                Value::NULL
            } else {
                value.clone()
            },
        )
    };
    names.map(entry).into()
}

struct Lowering {
    spec: Spec,
    problems: Vec<Problem>,
}

impl Lowering {
    fn refuse(&mut self, argument: Path, complaint: &str, hint: &str) {
        let problem = Problem::error(format!("`{argument}` {complaint}"));
        self.problems.push(problem.hint(hint).at_path(argument));
    }

    fn settings(&mut self, body: &Value, block: &Path, arguments: Vec<Argument>) {
        for Argument {
            name,
            field,
            form,
            omitted,
        } in arguments
        {
            let written = body.get(&name);
            let setting = Setting {
                argument: block.join(name.as_str()),
                declared: want(written, form).and_then(|want| interpret(&field, written, want)),
                omitted,
                written: if written.is_null() {
                    Value::null(form.ty())
                } else {
                    written.clone()
                },
            };
            self.spec.settings.insert(field, setting);
        }
    }

    fn devices(&mut self, blocks: &Value, path: Path, kind: Kind) {
        let key_of = |position: usize, body: &Value| match kind {
            Kind::Drive => Some(format!("{}{position}", body.get("type").as_str()?)),
            Kind::Serial => Some(format!("serial{}", body.get("id").as_number()?)),
            Kind::Nic => Some(format!("net{position}")),
            Kind::Usb => Some(format!("usb{position}")),
            Kind::Pci => Some(format!("hostpci{position}")),
            _ => Some("vga".to_owned()),
        };
        if blocks.is_unknown() {
            self.spec.unknown_devices.push((kind, path.clone()));
        }
        for (position, body) in blocks.elements().iter().enumerate() {
            let block = path.join(position);
            for name in arguments::required(kind) {
                if want(body.get(name), Form::Text).is_none() {
                    self.refuse(block.join(*name), "must not be empty", "");
                }
            }
            match key_of(position, body) {
                None => self.spec.unknown_devices.push((kind, block)),
                Some(key) if Kind::of(&key) != kind && kind == Kind::Drive => {
                    let hint = "choose from ide, sata, scsi, virtio";
                    self.refuse(block.join("type"), "names no bus", hint);
                }
                Some(key) if Kind::of(&key) != kind || self.spec.devices.contains_key(&key) => {
                    let hint = "give each port its own number from 0 to 3";
                    self.refuse(block.join("id"), "is taken or out of range", hint);
                }
                Some(key) => {
                    self.check_device(body, &block, kind, position);
                    self.settings(body, &block, arguments::of_device(kind, &key));
                    self.spec.devices.insert(key, block);
                }
            }
        }
    }

    fn check_device(&mut self, body: &Value, block: &Path, kind: Kind, position: usize) {
        let is_elsewhere = |name| {
            body.get(name)
                .as_u64()
                .is_some_and(|n| n != position as u64)
        };
        if kind != Kind::Serial && is_elsewhere("id") {
            let complaint =
                format!("is not supported unless it is {position}, the block's position");
            self.refuse(
                block.join("id"),
                &complaint,
                "write the blocks in the order of their ids",
            );
        }
        if is_elsewhere("slot") {
            let summary = format!("`{block}.slot` has no effect: this is disk number {position}");
            let warning = Problem::warning(summary).hint("a disk's number is its block's position");
            self.problems.push(warning.at_path(block.join("slot")));
        }
        for name in ["file", "volume"] {
            if want(body.get(name), Form::Text).is_some() {
                let hint = "leave it out; attaching a volume that exists already is not possible";
                self.refuse(block.join(name), "is not supported", hint);
            }
        }
        if text(body, "media").is_some_and(|media| media != "disk") {
            let hint = "use `iso` or `cloudinit_cdrom_storage` for a CD-ROM";
            self.refuse(
                block.join("media"),
                "is not supported unless it is \"disk\"",
                hint,
            );
        }
    }

    fn refuse_what_cannot_be_honoured(&mut self, body: &Value) {
        for (name, form, successor) in UNSUPPORTED {
            if want(body.get(name), form).is_some() {
                self.refuse(
                    Path::attribute(name),
                    "is not supported",
                    &format!("use {successor}"),
                );
            }
        }
        if text(body, "target_node").is_none() && !body.get("target_node").is_unknown() {
            self.refuse(Path::attribute("target_node"), "must not be empty", "");
        }
        let pxe = body.get("pxe").as_bool() == Some(true);
        let sources = [
            ("clone", text(body, "clone").is_some()),
            ("iso", text(body, "iso").is_some()),
            ("pxe", pxe),
        ];
        for (name, _) in sources.into_iter().filter(|(_, is_set)| *is_set).skip(1) {
            let hint = "keep only one of `clone`, `iso` and `pxe`";
            self.refuse(
                Path::attribute(name),
                "is a second way to make the VM",
                hint,
            );
        }
        let boots_from_network = text(body, "boot").is_some_and(|boot| boot.contains('n'));
        if pxe && !boots_from_network && !body.get("boot").is_unknown() {
            let hint = "set `boot` to something like \"order=scsi0;net0\"";
            self.refuse(
                Path::attribute("pxe"),
                "needs a network card in the boot order",
                hint,
            );
        }
    }
}
