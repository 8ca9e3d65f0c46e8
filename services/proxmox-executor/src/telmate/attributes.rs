//! From the model back to what references to the resource read.

use underpin_values::{Path, Type, Value};

use super::argument::{SWITCHES, is_computed, unused_disk};
use super::v3::SMBIOS;
use crate::model::{Field, Kind, Outlook, Volume};

pub(super) fn of(body: &Value, outlook: &Outlook<'_>) -> Value {
    let mut attributes = Attributes {
        value: body.clone(),
        outlook,
    };
    attributes.settings();
    attributes.devices();
    attributes.identity();
    attributes.connection();
    attributes.leftovers();
    attributes.value
}

/// Each release has its own attributes. Setting one that the body lacks does nothing.
struct Attributes<'a> {
    value: Value,
    outlook: &'a Outlook<'a>,
}

impl Attributes<'_> {
    /// `None` is a value that cannot be foreseen.
    fn set(&mut self, path: Path, new: Option<Value>) {
        let Some(ty) = self.value.at(&path).map(Value::ty) else {
            return;
        };
        let new = match new {
            None => Value::unknown(ty),
            Some(new) if new.is_null() => Value::null(ty),
            Some(new) if new.ty() == ty || ty == Type::Any => new,
            Some(_) => return,
        };
        if let Some(value) = self.value.with_at(&path, new) {
            self.value = value;
        }
    }

    /// As [`Self::set`], unless the files say something.
    fn fill(&mut self, path: Path, new: Option<Value>) {
        if self.value.at(&path).is_some_and(Value::is_null) {
            self.set(path, new);
        }
    }

    fn settings(&mut self) {
        for (field, setting) in &self.outlook.spec.settings {
            let is_written = !setting.written.is_null();
            let has_its_own_argument = self
                .value
                .at(&setting.argument)
                .is_some_and(|argument| argument.ty() == setting.written.ty());
            if has_its_own_argument && !(is_written && *field == Field::Power) {
                let value = self
                    .outlook
                    .value(field, setting, is_computed(field, setting.omitted));
                if value != setting.written {
                    self.set(setting.argument.clone(), Some(value));
                }
            }
        }
        for (name, default) in SWITCHES {
            self.fill(Path::attribute(name), Some(default.into()));
        }
    }

    /// The volume in a slot. `None` if that cannot be foreseen.
    fn volume(&self, slot: &str) -> Option<Option<Volume>> {
        let live = self.outlook.live;
        let drive = live
            .filter(|_| !self.outlook.changes_volume(slot))?
            .vm
            .get(slot);
        Some(drive.and_then(|drive| Volume::parse(slot, drive)))
    }

    fn size_of_host_disk(&self, slot: &str) -> Option<Value> {
        let live = self
            .outlook
            .live
            .filter(|_| !self.outlook.changes_volume(slot))?;
        Some(Field::part(slot, "size").read(live).into())
    }

    fn devices(&mut self) {
        let is_version_3 = self.value.entries().contains_key("linked_vmid");
        for (key, block) in &self.outlook.spec.devices {
            let volume = self.volume(key);
            let read = |read: fn(&Volume) -> Value| {
                let volume = volume.as_ref()?;
                Some(volume.as_ref().map(read).unwrap_or_default())
            };
            let is_allocated = self
                .outlook
                .spec
                .declared(&Field::part(key, "file"))
                .is_none();
            match Kind::of(key) {
                Kind::Nic if is_version_3 => self.fill(block.join("id"), Some(number_in(key))),
                Kind::Drive if !is_version_3 => {
                    self.fill(block.join("volume"), read(|it| it.id.as_str().into()));
                    self.fill(block.join("file"), read(|it| it.name().into()));
                    self.fill(block.join("slot"), Some(number_in(key)));
                }
                Kind::Drive if is_allocated => {
                    self.fill(block.join("type"), Some("disk".into()));
                    self.set(block.join("id"), read(|it| disk_number(it.name()).into()));
                    let base = read(|it| base_of(it).and_then(disk_number).unwrap_or(-1).into());
                    self.set(block.join("linked_disk_id"), base);
                }
                Kind::Drive => self.fill(block.join("size"), self.size_of_host_disk(key)),
                _ => {}
            }
        }
    }

    /// The id names the declared node, so that a migration changes nothing that refers to it.
    fn identity(&mut self) {
        let Outlook {
            spec,
            live,
            changes,
            ..
        } = *self.outlook;
        let (id, declared) = (self.outlook.id(), spec.declared(&Field::Node));
        let actual = match (changes.iter().find(|it| it.field == Field::Node), live) {
            (Some(migration), _) => migration.to.text(),
            (None, Some(live)) => Some(live.vm.place.node.as_str()),
            (None, None) => spec.text(&Field::Node),
        };
        let node = declared.map_or(actual, |node| node.text());
        let full_id = node
            .zip(id)
            .map(|(node, id)| format!("{node}/qemu/{id}").into());
        self.set(Path::attribute("id"), full_id);
        self.set(Path::attribute("vmid"), id.map(Value::from));
        self.set(Path::attribute("current_node"), actual.map(Value::from));

        let moves_disks = spec
            .devices
            .keys()
            .any(|slot| self.outlook.changes_volume(slot));
        let template = live.filter(|_| !moves_disks).map(|live| {
            let template = |volume: Volume| base_of(&volume)?.split('-').nth(1)?.parse().ok();
            let id: Option<u32> = Volume::all(&live.vm.next).find_map(template);
            id.unwrap_or(0).into()
        });
        self.set(Path::attribute("linked_vmid"), template);

        let blocks = self.value.get("smbios");
        if blocks.as_elements().is_some_and(<[_]>::is_empty) {
            let block = live.map(|live| {
                Value::object(SMBIOS.iter().map(|(name, option, ..)| {
                    let text = Field::part("smbios1", option).read(live);
                    (*name, text.unwrap_or_default().into())
                }))
            });
            let list = block.map(|block| Value::list(block.ty(), [block]));
            self.set(Path::attribute("smbios"), list);
        }
    }

    fn connection(&mut self) {
        let wants = |skip| self.value.get(skip).as_bool() != Some(true);
        let addresses = self.outlook.addresses;
        let ipv4 = addresses.map(|it| it.ipv4.clone().filter(|_| wants("skip_ipv4")));
        let ipv6 = addresses.map(|_| self.ipv6().filter(|_| wants("skip_ipv6")));
        let is_version_3 = self.value.entries().contains_key("default_ipv6_address");
        let address = ipv4.clone().zip(ipv6.clone());
        let address = address.map(|(ipv4, ipv6)| ipv4.or(ipv6.filter(|_| is_version_3)));

        let forward = self.value.get("ssh_forward_ip").clone();
        let forward = forward.as_str().filter(|host| !host.is_empty());
        let (host, port) = match forward.map(|host| host.split_once(':').unwrap_or((host, "22"))) {
            Some((host, port)) => (Some(host.into()), Some(port.into())),
            None => {
                let port = address.as_ref().map(|it| it.as_ref().map(|_| "22").into());
                (address.map(Value::from), port)
            }
        };
        self.set(
            Path::attribute("default_ipv4_address"),
            ipv4.map(Value::from),
        );
        self.set(
            Path::attribute("default_ipv6_address"),
            ipv6.map(Value::from),
        );
        self.set(Path::attribute("ssh_host"), host);
        self.set(Path::attribute("ssh_port"), port);
    }

    /// Of the first card: the address that the agent reported, or else the static one.
    fn ipv6(&self) -> Option<String> {
        let (live, addresses) = self.outlook.live.zip(self.outlook.addresses)?;
        self.outlook.spec.agent_patience?;
        let mac = Field::part("net0", "macaddr").read(live)?;
        let cards = addresses.interfaces.iter();
        let card = cards.filter(|card| card.mac.eq_ignore_ascii_case(&mac));
        let configured = Field::part("ipconfig0", "ip6").read(live);
        let configured = configured
            .as_deref()
            .and_then(|it| Some(it.split_once('/')?.0));
        let mut reported = card
            .flat_map(|card| card.routable())
            .filter(|it| it.is_ipv6());
        let reported = reported.next().map(|address| address.to_string());
        reported.or(configured.map(str::to_owned))
    }

    fn leftovers(&mut self) {
        let entry = |volume: &Volume| {
            Value::object([
                ("storage", volume.storage().into()),
                ("file", volume.name().into()),
                ("slot", number_in(&volume.slot)),
            ])
        };
        let unused = self.outlook.unused();
        let unused = unused.map(|volumes| Value::list(unused_disk(), volumes.iter().map(entry)));
        self.set(Path::attribute("unused_disk"), unused);
        let is_pending = self.outlook.has_pending();
        self.set(
            Path::attribute("reboot_required"),
            is_pending.map(Value::from),
        );
    }
}

fn number_in(slot: &str) -> Value {
    let number = slot.trim_start_matches(char::is_alphabetic).parse::<u32>();
    number.map_or(Value::null(Type::Number), Value::from)
}

/// 2 for `vm-101-disk-2.qcow2`.
fn disk_number(name: &str) -> Option<i64> {
    name.rsplit_once("-disk-")?
        .1
        .split('.')
        .next()?
        .parse()
        .ok()
}

/// The template's disk behind a linked clone's: `base-9000-disk-0` in `base-9000-disk-0/vm-101-disk-0`.
fn base_of(volume: &Volume) -> Option<&str> {
    let (folders, _) = volume.name().rsplit_once('/')?;
    folders.split('/').find(|part| part.starts_with("base-"))
}
