//! From a resource's body to the model: the walk over the tables.

use underpin_executor::Problem;
use underpin_values::{Path, Type, Value};

use super::argument::{Absent, Argument, Block, Device, Form, To};
use super::vm::{IP_CONFIG, VM};
use crate::model::{Kind, Omitted, Setting, Spec, Want};

/// The model of a body, and what is wrong with the body.
pub(super) fn lower(body: &Value) -> (Spec, Vec<Problem>) {
    let clone = body.get("clone");
    let mut lowering = Lowering {
        spec: Spec::default(),
        problems: Vec::new(),
        is_clone: clone.is_unknown() || !clone.elements().is_empty(),
    };
    lowering.block(&VM, body, &Path::new(), "");
    let Lowering {
        spec, mut problems, ..
    } = lowering;
    problems.extend(spec.problems());
    (spec, problems)
}

/// The body of a block that can be given once. It is null if the block is left out.
pub(super) fn only(blocks: &Value) -> &Value {
    static NULL: Value = Value::NULL;
    let none = if blocks.is_unknown() { blocks } else { &NULL };
    blocks.elements().first().unwrap_or(none)
}

pub(super) fn setting(argument: Path, form: Form, value: &Value, omitted: Omitted) -> Setting {
    let declared = form.want(value);
    let written = match &declared {
        _ if !form.is_shown_as_text() && !value.is_null() => value.clone(),
        _ if !form.is_shown_as_text() => Value::null(form.ty()),
        Some(Want::Is(text)) => Value::from(text).marked_if(value.contains_sensitive()),
        Some(_) => Value::unknown(Type::String),
        None => Value::null(Type::String),
    };
    Setting {
        argument,
        declared,
        omitted,
        written,
    }
}

pub(super) struct Lowering {
    pub(super) spec: Spec,
    pub(super) problems: Vec<Problem>,
    pub(super) is_clone: bool,
}

impl Lowering {
    pub(super) fn refuse(&mut self, argument: Path, complaint: &str, hint: &str) {
        let problem = Problem::error(format!("`{argument}` {complaint}"));
        self.problems.push(problem.hint(hint).at_path(argument));
    }

    /// `body` is null for a block that is left out, whose arguments may have been declared before.
    fn block(&mut self, block: &Block, body: &Value, path: &Path, device: &str) {
        for &Argument(name, form, to, absent) in block.arguments {
            let argument = path.join(name);
            if absent == Absent::Refused && !body.is_null() && form.want(body.get(name)).is_none() {
                self.refuse(argument.clone(), "must not be empty", "");
            }
            if let Some(field) = to.field(device) {
                let is_there = !body.is_null() || matches!(to, To::Own(_));
                let omitted = self.omitted(absent, block.device, is_there);
                let setting = setting(argument, form, body.get(name), omitted);
                self.spec.settings.insert(field, setting);
            }
        }
        for inner in block.blocks {
            let (bodies, path) = (body.get(inner.name), path.join(inner.name));
            match inner.device {
                Device::Always | Device::None => {
                    self.block(inner, only(bodies), &path.join(0), device);
                }
                _ => self.devices(inner, bodies, &path),
            }
        }
        self.particulars(block, body, path, device);
    }

    fn omitted(&self, absent: Absent, device: Device, is_there: bool) -> Omitted {
        let is_sent = is_there || (device == Device::Always && !self.is_clone);
        match absent {
            Absent::Refused | Absent::Computed => Omitted::Keep,
            Absent::Dropped if is_sent => Omitted::Clear,
            Absent::Sent(text) if is_sent => Omitted::Default(text),
            Absent::SentIfNew(text) if !self.is_clone => Omitted::Default(text),
            Absent::SentIfNew(text) => Omitted::Fallback(text),
            Absent::Sent(text) if device == Device::Always => Omitted::Fallback(text),
            Absent::Sent(_) | Absent::Dropped | Absent::Unsent => Omitted::Inherit,
        }
    }

    fn devices(&mut self, block: &Block, bodies: &Value, path: &Path) {
        let kind = match block.device {
            Device::Key(stem) | Device::Numbered(stem, _) | Device::NamedBy(_, &[stem, ..]) => {
                Kind::of(stem)
            }
            _ => Kind::Other,
        };
        if bodies.is_unknown() {
            self.spec.unknown_devices.push((kind, path.clone()));
        }
        for (position, body) in bodies.elements().iter().enumerate() {
            let path = path.join(position);
            match self.key(block, body, &path, position) {
                Want::Unset => {}
                Want::Unknown => self.spec.unknown_devices.push((kind, path)),
                Want::Is(key) => match self.spec.devices.get(&key) {
                    Some(other) => {
                        let complaint = format!("is {key}, and so is `{other}`");
                        self.refuse(path, &complaint, "give each its own slot");
                    }
                    None => {
                        self.spec.devices.insert(key.clone(), path.clone());
                        self.block(block, body, &path, &key);
                    }
                },
            }
        }
    }

    /// The key of the device that a block declares, if it declares one.
    fn key(&mut self, block: &Block, body: &Value, path: &Path, position: usize) -> Want {
        match is_enabled(block, body) {
            None => return Want::Unknown,
            Some(false) => return Want::Unset,
            Some(true) => {}
        }
        let (name, stems) = match block.device {
            Device::Always | Device::None => return Want::Unset,
            Device::Key(key) => return Want::Is(key.to_owned()),
            Device::Numbered(stem, _) => return Want::Is(format!("{stem}{position}")),
            Device::NamedBy(name, stems) => (name, stems),
        };
        match block.want(body, name) {
            Some(Want::Unknown) => Want::Unknown,
            Some(Want::Is(key)) if is_slot(&key, stems) => Want::Is(key),
            _ => {
                self.refuse_slot(path.join(name), stems);
                Want::Unset
            }
        }
    }

    pub(super) fn refuse_slot(&mut self, argument: Path, stems: &[&str]) {
        let hint = format!("write {} with a number after it", stems.join(" or "));
        self.refuse(argument, "names no slot", &hint);
    }
}

pub(super) fn is_slot(key: &str, stems: &[&str]) -> bool {
    let numbers = stems.iter().filter_map(|stem| key.strip_prefix(stem));
    numbers
        .into_iter()
        .any(|text| text.parse::<u8>().is_ok_and(|it| it.to_string() == text))
}

/// Whether a block stands for a device at all, or `None` if that is not known yet.
fn is_enabled(block: &Block, body: &Value) -> Option<bool> {
    match block.name {
        _ if body.is_unknown() => None,
        // It only holds the place of a card that is given no address.
        "ip_config" => Some(IP_CONFIG.blocks.iter().any(|family| {
            let body = only(body.get(family.name));
            let mut arguments = family.arguments.iter();
            arguments.any(|argument| family.want(body, argument.0).is_some())
        })),
        // `enabled` has lost its meaning, but whoever wrote only this wants no drive.
        "cdrom" => Some(
            body.get("enabled").as_bool() != Some(false) || block.want(body, "file_id").is_some(),
        ),
        "vga" => Some(true),
        _ => match block.want(body, "enabled") {
            Some(enabled) => Some(enabled.text()? == "1"),
            None => Some(true),
        },
    }
}
