//! The terms in which `vm` describes an argument, and the schema that follows from them.

use itertools::Itertools;
use underpin_values::{Nesting, Number, Schema, Type, Value, View};

use crate::model::{Field, RUNNING, STOPPED, Size, Want};

/// How the files spell a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `""` is as good as left out.
    Text,
    Bool,
    /// A negative one is as good as left out.
    Natural,
    /// So is zero.
    Positive,
    Gibibytes,
    /// A bool for running or stopped.
    Power,
    /// Texts, which Proxmox keeps with this between them. None is as good as left out.
    List(&'static str),
}

impl Form {
    pub(super) fn ty(self) -> Type {
        match self {
            Form::Text => Type::String,
            Form::Bool | Form::Power => Type::Bool,
            Form::Natural | Form::Positive | Form::Gibibytes => Type::Number,
            Form::List(_) => Type::list(Type::String),
        }
    }

    /// The value in Proxmox's words, or `None` if it is as good as left out.
    pub(super) fn want(self, value: &Value) -> Option<Want> {
        if !value.is_wholly_known() {
            return Some(Want::Unknown);
        }
        let text = match (self, value.view()) {
            (Form::List(separator), _) => {
                let items = value.elements().iter().filter_map(Value::as_str);
                let mut items = items.map(str::trim).filter(|item| !item.is_empty());
                items.join(separator)
            }
            (Form::Power, View::Bool(runs)) => if runs { RUNNING } else { STOPPED }.to_owned(),
            (_, View::Bool(flag)) => u8::from(flag).to_string(),
            (_, View::Number(number)) => match (self, number.to_string()) {
                (Form::Gibibytes, size) => format!("{size}G"),
                (Form::Positive, zero) if zero == "0" => return None,
                (_, negative) if negative == "-1" => return None,
                (_, number) => number,
            },
            (_, View::String(text)) => text.to_owned(),
            _ => return None,
        };
        (!text.trim().is_empty()).then_some(Want::Is(text))
    }

    /// Proxmox's words as the argument would hold them. The provider has a zero value for nothing.
    pub(super) fn read(self, text: Option<&str>) -> Value {
        let text = text.unwrap_or_default();
        let number = |none: i64| text.parse::<Number>().map_or(none.into(), Value::from);
        match self {
            Form::Text => text.into(),
            Form::Bool => matches!(text, "1" | "on" | "yes" | "true").into(),
            Form::Power => (text == RUNNING).into(),
            Form::Natural => number(-1),
            Form::Positive => number(0),
            Form::Gibibytes => Size::parse(text)
                .map_or(0, |size| size.gibibytes() as i64)
                .into(),
            Form::List(separator) => {
                let items = text.split(separator).map(str::trim);
                Value::string_list(items.filter(|item| !item.is_empty()))
            }
        }
    }

    /// Whether a plan shows it in Proxmox's words, because those of the files cannot say as much.
    pub(super) fn is_shown_as_text(self) -> bool {
        matches!(self, Form::Gibibytes | Form::Power | Form::List(_))
    }
}

/// What an argument stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum To {
    Node,
    Pool,
    Power,
    CloudInitStorage,
    Key(&'static str),
    Part(&'static str, &'static str),
    /// An option of the device that the block declares.
    Own(&'static str),
    Storage,
    Size,
    Format,
    /// No one field: `lower` reads it by name.
    Special,
    /// It steers only the provider, and is never a change.
    Nothing,
}

impl To {
    /// `device` is the key of the enclosing block's device.
    pub(super) fn field(self, device: &str) -> Option<Field> {
        Some(match self {
            To::Node => Field::Node,
            To::Pool => Field::Pool,
            To::Power => Field::Power,
            To::CloudInitStorage => Field::CloudInitStorage,
            To::Key(key) => Field::whole(key),
            To::Part(key, option) => Field::part(key, option),
            To::Own(option) => Field::part(device, option),
            To::Storage => Field::Storage(device.to_owned()),
            To::Size => Field::Size(device.to_owned()),
            To::Format => Field::Format(device.to_owned()),
            To::Special | To::Nothing => return None,
        })
    }
}

/// What the provider makes of an argument that is left out of a block that is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Absent {
    Refused,
    /// It sends nothing, and reads what the VM has.
    Computed,
    /// It sends nothing, so a clone keeps its source's value.
    Unsent,
    /// It writes the rest of the key without it.
    Dropped,
    /// It sends this, in Proxmox's words.
    Sent(&'static str),
    /// The same, except to a clone that has a value already.
    SentIfNew(&'static str),
}

#[derive(Clone, Copy)]
pub(super) struct Argument(
    pub(super) &'static str,
    pub(super) Form,
    pub(super) To,
    pub(super) Absent,
);

impl Absent {
    pub(super) fn default(self) -> Option<&'static str> {
        match self {
            Absent::Sent(text) | Absent::SentIfNew(text) => Some(text),
            _ => None,
        }
    }
}

/// Which device a block declares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Device {
    /// None of its own. A VM that is not cloned gets its defaults even without the block.
    Always,
    /// None of its own, and without the block nothing is sent.
    None,
    Key(&'static str),
    /// This stem and the block's position, for at most so many blocks.
    Numbered(&'static str, usize),
    /// The key that an argument names, with one of these stems.
    NamedBy(&'static str, &'static [&'static str]),
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) name: &'static str,
    pub(super) device: Device,
    pub(super) arguments: &'static [Argument],
    pub(super) blocks: &'static [Block],
}

impl Block {
    pub(super) const fn new(
        name: &'static str,
        device: Device,
        arguments: &'static [Argument],
    ) -> Block {
        Block {
            name,
            device,
            arguments,
            blocks: &[],
        }
    }

    pub(super) const fn holding(self, blocks: &'static [Block]) -> Block {
        Block { blocks, ..self }
    }

    /// An argument of one such block, with its default if it is left out.
    pub(super) fn want(&self, body: &Value, name: &str) -> Option<Want> {
        let Argument(_, form, _, absent) = self.arguments.iter().find(|it| it.0 == name)?;
        let default = || Some(Want::Is(absent.default()?.to_owned()));
        form.want(body.get(name)).or_else(default)
    }

    fn most(&self) -> Option<usize> {
        match self.device {
            Device::Numbered(_, most) => Some(most),
            Device::NamedBy(name, _) if self.want(&Value::NULL, name).is_none() => None,
            _ => Some(1),
        }
    }

    pub(super) fn schema(&self) -> Schema {
        let mut schema = Schema::new();
        for Argument(name, form, _, absent) in self.arguments {
            schema = match absent {
                Absent::Refused => schema.required(name, form.ty()),
                _ => schema.optional_computed(name, form.ty()),
            };
            if *name == "password" {
                schema = schema.sensitive(name);
            }
        }
        self.blocks.iter().fold(schema, |schema, block| {
            schema.bounded_block(block.name, Nesting::List, 0, block.most(), block.schema())
        })
    }
}
