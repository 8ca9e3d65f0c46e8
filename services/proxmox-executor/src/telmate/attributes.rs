//! From the model back to what references to the resource read.

use underpin_values::{Path, Type, Value};

use super::Telmate;
use super::arguments::{self, Argument, BLOCKS};
use crate::model::{
    Change, Effect, Field, Kind, Live, Omitted, PASSWORD, Setting, Spec, Volume, Want,
};

impl Telmate {
    /// The attributes of a VM once `changes` are made to it. Without `live` it is yet to be created.
    /// `address` is what the guest agent reported, which may be unknown.
    pub(crate) fn attributes(
        self,
        body: &Value,
        spec: &Spec,
        live: Option<&Live>,
        changes: &[Change],
        address: Value,
    ) -> Value {
        let mut attributes = Attributes {
            value: body.clone(),
            spec,
            live,
            changes,
        };
        attributes.settings(arguments::top_level(self));
        for key in spec.devices.keys() {
            attributes.settings(arguments::of_device(Kind::of(key), key));
        }
        attributes.volumes();
        attributes.identity();
        attributes.connection(address);
        attributes.leftovers();
        attributes.value
    }
}

struct Attributes<'a> {
    value: Value,
    spec: &'a Spec,
    live: Option<&'a Live>,
    changes: &'a [Change],
}

impl Attributes<'_> {
    fn set(&mut self, path: &Path, new: impl Into<Value>) {
        if let Some(value) = self.value.with_at(path, new.into()) {
            self.value = value;
        }
    }

    fn settings(&mut self, arguments: Vec<Argument>) {
        for argument in arguments {
            if let Some(setting) = self.spec.settings.get(&argument.field) {
                let value = self.setting(&argument, setting);
                self.set(&setting.argument, value);
            }
        }
    }

    /// A declared value keeps its spelling for as long as the VM agrees with it.
    fn setting(&self, argument: &Argument, setting: &Setting) -> Value {
        let field = &argument.field;
        let change = self.changes.iter().find(|change| change.field == *field);
        let unforeseen = || Value::unknown(argument.form.ty());
        let actual = self.live.map(|live| field.read(live));
        let present = |actual: Option<&str>| setting.present(actual.or(field.server_default()));
        let is_comparable = *field != Field::Node
            && !field.is_key(PASSWORD)
            && !(field.is_key("bootdisk") && self.spec.has_boot_order());
        match (&setting.declared, change, actual) {
            (Some(_), _, _) if !is_comparable => setting.written.clone(),
            (Some(want), None, Some(actual))
                if !field.satisfies(actual.as_deref(), want.text()) =>
            {
                present(actual.as_deref())
            }
            (Some(_), _, _) => setting.written.clone(),
            (None, _, _) if !argument.is_computed() => setting.written.clone(),
            (None, Some(change), _) => present(change.to.text()),
            (None, None, Some(_)) if self.is_unsettled(field, setting) => unforeseen(),
            (None, None, Some(actual)) => present(actual.as_deref()),
            (None, None, None) => match setting.omitted {
                Omitted::Default(text) => setting.present(Some(text)),
                _ => unforeseen(),
            },
        }
    }

    /// Whether the server will choose the value anew, as a side effect of the changes.
    fn is_unsettled(&self, field: &Field, setting: &Setting) -> bool {
        match field {
            Field::Format(slot) => self.changes_volume(slot),
            Field::Key(key) if key.starts_with("boot") => self.changes.iter().any(|change| {
                change.field.is_key("boot")
                    || change.field == Field::CloudInitStorage
                    || matches!(&change.field, Field::Key(key) if is_device(key))
            }),
            _ => {
                let is_new = |key| self.live.is_some_and(|live| live.vm.get(key).is_none());
                setting.omitted == Omitted::Keep
                    && field.key().is_some_and(is_new)
                    && !self.changes.is_empty()
            }
        }
    }

    fn changes_volume(&self, slot: &str) -> bool {
        self.changes.iter().any(|change| match &change.field {
            Field::Key(key) | Field::Storage(key) | Field::Format(key) => key == slot,
            _ => false,
        })
    }

    fn volumes(&mut self) {
        for (slot, block) in &self.spec.devices {
            if Kind::of(slot) != Kind::Drive {
                continue;
            }
            let (id, file) = match self.live.filter(|_| !self.changes_volume(slot)) {
                Some(live) => {
                    let volume = live
                        .vm
                        .get(slot)
                        .and_then(|drive| Volume::parse(slot, drive));
                    let volume = volume.as_ref();
                    (
                        volume.map(|it| &it.id).into(),
                        volume.map(Volume::name).into(),
                    )
                }
                None => (Value::unknown(Type::String), Value::unknown(Type::String)),
            };
            self.set(&block.join("volume"), id);
            self.set(&block.join("file"), file);
            if self
                .value
                .at(&block.join("slot"))
                .is_none_or(Value::is_null)
            {
                self.set(&block.join("slot"), number_in(slot));
            }
        }
    }

    /// The id names the declared node, so that a migration changes nothing that refers to it.
    fn identity(&mut self) {
        let id = self
            .live
            .map(|live| live.vm.place.id)
            .or(self.spec.pinned_id());
        let node = match self.spec.declared(&Field::Node) {
            Some(node) => node.text(),
            None => self.live.map(|live| live.vm.place.node.as_str()),
        };
        let full_id = node
            .zip(id)
            .map(|(node, id)| format!("{node}/qemu/{id}").into());
        self.set(
            &Path::attribute("id"),
            full_id.unwrap_or(Value::unknown(Type::String)),
        );
        self.set(
            &Path::attribute("vmid"),
            id.map_or(Value::unknown(Type::Number), Value::from),
        );
    }

    fn connection(&mut self, address: Value) {
        let forward = self.value.get("ssh_forward_ip").clone();
        let forward = forward.as_str().filter(|host| !host.is_empty());
        let (host, port) = match forward.map(|host| host.split_once(':').unwrap_or((host, "22"))) {
            Some((host, port)) => (host.into(), port.into()),
            None if address.is_null() || address.is_unknown() => (address.clone(), address.clone()),
            None => (address.clone(), "22".into()),
        };
        self.set(&Path::attribute("default_ipv4_address"), address);
        self.set(&Path::attribute("ssh_host"), host);
        self.set(&Path::attribute("ssh_port"), port);
    }

    fn leftovers(&mut self) {
        let detaches = self.changes.iter().any(|change| {
            matches!(&change.field, Field::Key(key) if Kind::of(key) == Kind::Drive)
                && change.to == Want::Unset
        });
        let unused = match self.live.filter(|_| !detaches) {
            None => Value::unknown(Type::list(arguments::unused_disk())),
            Some(live) => {
                let volumes = Volume::all(&live.vm.next).filter(Volume::is_unused);
                Value::list(
                    arguments::unused_disk(),
                    volumes.map(|volume| {
                        Value::object([
                            ("storage", volume.storage().into()),
                            ("file", volume.name().into()),
                            ("slot", number_in(&volume.slot)),
                        ])
                    }),
                )
            }
        };
        self.set(&Path::attribute("unused_disk"), unused);

        let is_pending = self
            .live
            .is_some_and(|live| live.vm.current != live.vm.next);
        let may_change = if is_pending {
            !self.changes.is_empty()
        } else {
            !self.spec.may_restart && self.changes.iter().any(|it| it.effect == Effect::AtBoot)
        };
        let required = if may_change {
            Value::unknown(Type::Bool)
        } else {
            is_pending.into()
        };
        self.set(&Path::attribute("reboot_required"), required);
    }
}

fn is_device(key: &str) -> bool {
    BLOCKS.iter().any(|(_, kind)| *kind == Kind::of(key))
}

fn number_in(slot: &str) -> Value {
    slot.trim_start_matches(char::is_alphabetic)
        .parse::<u32>()
        .ok()
        .into()
}
