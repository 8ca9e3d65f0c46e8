//! From the model back to what references to the resource read, in the provider's shapes.

use std::collections::BTreeMap;
use std::net::IpAddr;

use underpin_values::{Path, Type, Value};

use super::argument::{Absent, Argument, Block, Form, To};
use super::vm::{CARD, VM};
use crate::api::Interface;
use crate::model::{Field, Kind, Live, Outlook, Setting, Volume};

pub(super) fn attributes(body: &Value, outlook: &Outlook<'_>) -> Value {
    let settings = outlook.spec.settings.iter();
    let reader = Reader {
        outlook,
        settings: settings.map(|it| (&it.1.argument, it)).collect(),
    };
    let id = outlook.id();
    let text_id = id.map_or(Value::unknown(Type::String), |id| id.to_string().into());
    let mut value = reader
        .block(&VM, body, &Path::new())
        .with("id", text_id)
        .with(
            "vm_id",
            id.map_or(Value::unknown(Type::Number), Value::from),
        );
    if body.get(CARD.name).is_null() {
        value = value.with(CARD.name, reader.undeclared_cards());
    }
    reader.with_addresses(&value)
}

struct Reader<'a> {
    outlook: &'a Outlook<'a>,
    settings: BTreeMap<&'a Path, (&'a Field, &'a Setting)>,
}

impl Reader<'_> {
    fn block(&self, block: &Block, body: &Value, path: &Path) -> Value {
        if body.as_entries().is_none() {
            return body.clone();
        }
        let mut value = body.clone();
        for argument @ Argument(name, ..) in block.arguments {
            let new = match *name {
                "path_in_datastore" => self.volume_name(body.get(name), path),
                _ => self.argument(argument, body.get(name), &path.join(*name)),
            };
            value = value.with(*name, new);
        }
        for inner in block.blocks {
            let path = path.join(inner.name);
            let bodies = body.get(inner.name);
            let bodies = bodies.map_members(|step, body| self.block(inner, body, &path.join(step)));
            value = value.with(inner.name, bodies);
        }
        value
    }

    /// One that is left out reads as the provider's default, since null would be a change to it.
    fn argument(&self, argument: &Argument, written: &Value, path: &Path) -> Value {
        let &Argument(_, form, to, absent) = argument;
        let is_declared = form.want(written).is_some();
        let is_computed = absent == Absent::Computed || matches!(to, To::Size | To::Storage);
        let setting = self
            .settings
            .get(path)
            .filter(|_| is_declared || is_computed);
        let Some((field, setting)) = setting.filter(|_| to != To::Special) else {
            return if written.is_null() {
                form.read(absent.default())
            } else {
                written.clone()
            };
        };
        let value = self.outlook.value(field, setting, true);
        if is_declared && value == setting.written {
            written.clone()
        } else if value.is_unknown() || (to == To::Size && self.outlook.live.is_none()) {
            Value::unknown(form.ty())
        } else if form.is_shown_as_text() || value.is_null() {
            form.read(value.as_str()).marked_if(value.is_sensitive())
        } else {
            value
        }
    }

    fn volume_name(&self, written: &Value, disk: &Path) -> Value {
        if Form::Text.want(written).is_some() {
            return written.clone();
        }
        let mut devices = self.outlook.spec.devices.iter();
        let slot = devices.find_map(|(slot, block)| (block == disk).then_some(slot));
        match slot.zip(self.outlook.live) {
            Some((slot, live)) if !self.outlook.changes_volume(slot) => {
                let drive = live.vm.get(slot);
                let volume = drive.and_then(|drive| Volume::parse(slot, drive));
                Form::Text.read(volume.as_ref().map(Volume::name))
            }
            _ => Value::unknown(Type::String),
        }
    }

    /// The keys of the cards up to the last one, or `None` if they cannot be foreseen.
    fn cards(&self) -> Option<(&Live, Vec<String>)> {
        let live = self.outlook.live?;
        let is_card = |key: &str| Kind::of(key) == Kind::Nic;
        let replaces_card = |field: &Field| match field {
            Field::Key(key) | Field::Part(key, "model" | "macaddr") => is_card(key),
            _ => false,
        };
        let mut undecided = self.outlook.spec.unknown_devices.iter();
        let mut changes = self.outlook.changes.iter();
        if changes.any(|it| replaces_card(&it.field)) || undecided.any(|it| it.0 == Kind::Nic) {
            return None;
        }
        let keys = live.vm.next.keys();
        let numbers = keys.filter_map(|key| key.strip_prefix("net")?.parse::<u8>().ok());
        let numbers = numbers.max().into_iter().flat_map(|last| 0..=last);
        Some((live, numbers.map(|number| format!("net{number}")).collect()))
    }

    fn undeclared_cards(&self) -> Value {
        let ty = CARD.schema().implied_type();
        let Some((live, keys)) = self.cards() else {
            return Value::unknown(Type::list(ty));
        };
        let card = |key: &String| {
            Value::object(CARD.arguments.iter().map(|Argument(name, form, to, _)| {
                let value = match to.field(key) {
                    Some(field) => form.read(field.read(live).as_deref()),
                    None => live.vm.get(key).is_some().into(),
                };
                (*name, value)
            }))
        };
        Value::list(ty, keys.iter().map(card))
    }

    /// Each list has an entry for each of the guest's interfaces. Without an agent's report, the
    /// MACs are those of the cards.
    fn with_addresses(&self, value: &Value) -> Value {
        let interfaces = self.outlook.addresses.map(|it| &it.interfaces);
        let each = |ty: Type, entry: fn(&Interface) -> Value| match interfaces {
            Some(interfaces) => Value::list(ty, interfaces.iter().map(entry)),
            None => Value::unknown(Type::list(ty)),
        };
        let texts = || Type::list(Type::String);
        let macs = match self.cards() {
            _ if interfaces.is_none_or(|it| !it.is_empty()) => {
                each(Type::String, |it| it.mac.to_uppercase().into())
            }
            Some((live, keys)) => Value::string_list(keys.iter().map(|key| {
                let mac = Field::part(key, "macaddr").read(live);
                mac.unwrap_or_default()
            })),
            None => Value::unknown(texts()),
        };
        let names = each(Type::String, |it| it.name.as_str().into());
        let ipv4 = each(texts(), |it| family(it, IpAddr::is_ipv4));
        let ipv6 = each(texts(), |it| family(it, IpAddr::is_ipv6));
        value
            .with("mac_addresses", macs)
            .with("network_interface_names", names)
            .with("ipv4_addresses", ipv4)
            .with("ipv6_addresses", ipv6)
    }
}

fn family(interface: &Interface, belongs: fn(&IpAddr) -> bool) -> Value {
    let addresses = interface.addresses.iter().filter(|it| belongs(it));
    Value::string_list(addresses.map(IpAddr::to_string))
}
