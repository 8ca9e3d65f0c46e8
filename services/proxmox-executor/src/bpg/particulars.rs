//! What the tables cannot say: arguments that stand for no one field, and the provider's quirks.

use std::time::Duration;

use itertools::Itertools;
use jiff::SignedDuration;
use underpin_executor::Problem;
use underpin_values::{Path, Value};

use super::argument::{Block, Form};
use super::lower::{Lowering, is_slot, only, setting};
use super::vm::{AGENT, CARD, CDROM, CLONE, OPTICAL_BUSES, SERIAL, VM};
use crate::model::{Field, Kind, Omitted, Source, Template, Want};

/// They are read once, when the guest first boots.
const FIRST_BOOT: [&str; 5] = [
    "type",
    "user_data_file_id",
    "vendor_data_file_id",
    "network_data_file_id",
    "meta_data_file_id",
];

fn text<'a>(body: &'a Value, name: &str) -> Option<&'a str> {
    body.get(name).as_str().filter(|text| !text.is_empty())
}

fn is_stated(body: &Value, name: &str) -> bool {
    Form::Text.want(body.get(name)).is_some()
}

impl Lowering {
    /// Amends what the tables made of a block and of those inside it.
    pub(super) fn particulars(&mut self, block: &Block, body: &Value, path: &Path, device: &str) {
        match block.name {
            "" => self.vm(body),
            "clone" => self.source(body, path),
            _ if body.is_null() => {}
            "memory" => self.shared_memory(path),
            "vga" if body.get("enabled").as_bool() == Some(false) => self.no_display(),
            "initialization" => self.cloud_init(block, body, path),
            "dns" => self.single_name_server(body, path),
            "disk" => {
                self.disk(body, path, device);
                self.lasting(block, body, path, device, "file_id");
            }
            "cdrom" => self.cdrom(path, device),
            "efi_disk" => self.lasting(block, body, path, device, "type"),
            "tpm_state" => self.lasting(block, body, path, device, "version"),
            "network_device" if body.get("bridge").as_str() == Some("") => {
                self.declare(&Field::part(device, "bridge"), Some(Want::Unset));
            }
            "hostpci" => self.one_of(body, path, "id"),
            "usb" => self.one_of(body, path, "host"),
            _ => {}
        }
    }

    fn declare(&mut self, field: &Field, want: Option<Want>) {
        if let Some(setting) = self.spec.settings.get_mut(field) {
            setting.declared = want;
        }
    }

    /// Declares what a block means although none of its arguments says so.
    fn imply(&mut self, field: Field, argument: Path, text: &str) {
        let implied = setting(argument, Form::Text, &text.into(), Omitted::Inherit);
        self.spec.settings.insert(field, implied);
    }

    fn warn(&mut self, argument: Path, complaint: &str) {
        let warning = Problem::warning(format!("`{argument}` {complaint}"));
        self.problems
            .push(warning.hint("remove it").at_path(argument));
    }

    fn vm(&mut self, body: &Value) {
        let is_on = |name| VM.want(body, name) != Some(Want::Is("0".to_owned()));
        let is_template = body.get("template").as_bool() == Some(true);
        let id = Path::attribute("vm_id");
        let spec = &mut self.spec;
        spec.id = setting(id, Form::Positive, body.get("vm_id"), Omitted::Keep);
        spec.starts = !is_template && body.get("started").as_bool() != Some(false);
        spec.reboots_once = is_on("reboot");
        spec.may_restart = is_on("reboot_after_update");
        spec.bound_to_node = !is_on("migrate");
        spec.shuts_down_on_destroy = !is_on("stop_on_destroy");
        spec.keeps_references = !is_on("purge_on_destroy");
        spec.frees_removed_disks = true;
        if is_template {
            spec.settings.remove(&Field::Power);
        }
        if !body.get(CARD.name).is_null() {
            spec.exhaustive.push(Kind::Nic);
        }
        if !body.get(SERIAL.name).elements().is_empty() {
            spec.exhaustive.push(Kind::Serial);
        }
        self.agent(only(body.get(AGENT.name)));
        if !self.is_clone {
            self.boot_order(body);
            // Left unset, the layout would be the datacenter's.
            let layout = ("keyboard".to_owned(), "en-us".to_owned());
            self.spec.initial.extend([layout]);
        }
        if let Some(other) = self.spec.cloud_init_slot.as_ref()
            && let Some(other) = self.spec.devices.get(other)
        {
            let argument = Path::attribute("initialization").join(0).join("interface");
            let complaint = format!("is the slot of `{other}` too");
            self.refuse(argument, &complaint, "give each its own slot");
        }
    }

    fn source(&mut self, body: &Value, path: &Path) {
        let full = body.get("full").as_bool().unwrap_or(true);
        let id = body.get("vm_id");
        let argument = path.join("vm_id");
        let number = id.as_u64().and_then(|id| id.try_into().ok());
        let names = ["vm_id", "full", "datastore_id"];
        self.spec.source = match number.filter(|id| (100..=999_999_999).contains(id)) {
            _ if body.is_null() => Source::Blank { iso: None },
            _ if names.iter().any(|name| body.get(name).is_unknown()) => Source::Unknown,
            Some(id) => Source::Clone {
                template: Template::Id(id),
                full,
                argument,
            },
            None => {
                self.refuse(
                    argument,
                    "is not a VM's id",
                    "ids run from 100 to 999999999",
                );
                Source::Unknown
            }
        };
        match text(body, "datastore_id") {
            Some(_) if !full => {
                self.warn(path.join("datastore_id"), "has no effect on a linked clone")
            }
            storage => self.spec.clone_storage = storage.map(str::to_owned),
        }
        // Every way of saying the default is null, so that spelling it out replaces nothing.
        for name in names {
            let is_default = CLONE.want(body, name) == CLONE.want(&Value::NULL, name);
            let value = if is_default {
                Value::NULL
            } else {
                body.get(name).clone()
            };
            self.spec.origin.insert(path.join(name), value);
        }
    }

    fn agent(&mut self, body: &Value) {
        let timeout = AGENT.want(body, "timeout");
        let timeout = timeout.as_ref().and_then(Want::text).unwrap_or("15m");
        let patience = timeout.parse::<SignedDuration>().ok();
        let patience = patience.and_then(|patience| Duration::try_from(patience).ok());
        if patience.is_none() {
            let argument = Path::attribute(AGENT.name).join(0).join("timeout");
            self.refuse(
                argument,
                "is not a duration",
                "write it like \"15m\" or \"1m30s\"",
            );
        }
        let enabled = body.get("enabled");
        let is_inherited = body.is_null() && self.is_clone;
        let may_answer = is_inherited || enabled.is_unknown() || enabled.as_bool() == Some(true);
        let asks = |name| only(body.get("wait_for_ip")).get(name).as_bool() == Some(true);
        self.spec.agent_patience = patience.filter(|_| may_answer && !asks("disabled"));
        self.spec.awaits_ipv4 = asks("ipv4");
        self.spec.awaits_ipv6 = asks("ipv6");
    }

    /// A VM that is not cloned tries its CD-ROM, the first disk of each bus, and the first card.
    fn boot_order(&mut self, body: &Value) {
        let cdrom = body.get(CDROM.name).elements().first();
        let cdrom = cdrom.and_then(|body| CDROM.want(body, "interface"));
        let slots = cdrom.as_ref().and_then(Want::text).into_iter();
        let slots = slots.chain(["ide0", "sata0", "scsi0", "virtio0", "net0"]);
        let mut slots = slots
            .filter(|slot| self.spec.devices.contains_key(*slot))
            .unique();
        let order = slots.join(";");
        if !order.is_empty() {
            let boot = format!("order={order}");
            self.spec.initial.insert("boot".to_owned(), boot);
        }
    }

    /// As a device, it goes whole when its size does.
    fn shared_memory(&mut self, path: &Path) {
        let size = Field::part("ivshmem", "size");
        if self.spec.declared(&size).is_some() {
            let argument = path.join("shared");
            self.spec.devices.insert("ivshmem".to_owned(), argument);
        }
    }

    fn no_display(&mut self) {
        let argument = Path::attribute("vga").join(0).join("enabled");
        self.imply(Field::part("vga", "type"), argument, "none");
        self.spec.settings.remove(&Field::part("vga", "memory"));
    }

    fn cloud_init(&mut self, block: &Block, body: &Value, path: &Path) {
        // The block itself asks for the drive, also where it is added to a VM that exists.
        if let Some(Want::Is(storage)) = block.want(body, "datastore_id")
            && !is_stated(body, "datastore_id")
        {
            self.imply(Field::CloudInitStorage, path.join("datastore_id"), &storage);
        }
        match text(body, "interface") {
            Some(slot) if !is_slot(slot, OPTICAL_BUSES) => {
                self.refuse_slot(path.join("interface"), OPTICAL_BUSES);
            }
            slot => self.spec.cloud_init_slot = slot.map(str::to_owned),
        }
        self.spec.cloud_init_format = text(body, "file_format").map(str::to_owned);
        for name in FIRST_BOOT.into_iter().filter(|name| is_stated(body, name)) {
            let value = body.get(name).clone();
            self.spec.origin.insert(path.join(name), value);
        }
    }

    fn single_name_server(&mut self, body: &Value, path: &Path) {
        let field = Field::whole("nameserver");
        let argument = path.join("server");
        match (is_stated(body, "server"), self.spec.declared(&field)) {
            (false, _) => {}
            (true, Some(_)) => self.warn(argument, "has no effect beside `servers`"),
            (true, None) => {
                let server = setting(argument, Form::Text, body.get("server"), Omitted::Inherit);
                self.spec.settings.insert(field, server);
            }
        }
    }

    fn disk(&mut self, body: &Value, path: &Path, slot: &str) {
        let is_on = |buses: &[&str]| is_slot(slot, buses);
        let unfit = [
            ("iothread", is_on(&["ide", "sata"])),
            ("ssd", is_on(&["virtio"])),
        ];
        for (option, _) in unfit.into_iter().filter(|(_, is_unfit)| *is_unfit) {
            self.spec.settings.remove(&Field::part(slot, option));
            if body.get(option).as_bool() == Some(true) {
                self.warn(path.join(option), &format!("has no effect on {slot}"));
            }
        }
        if !is_on(&["scsi"]) && self.spec.text(&Field::part(slot, "queues")).is_some() {
            self.refuse(path.join("queues"), "needs a scsi disk", "remove it");
        }

        let mut images = ["file_id", "import_from"]
            .into_iter()
            .filter_map(|name| Some((Form::Text.want(body.get(name))?, path.join(name))))
            .collect_vec();
        if let [(Want::Is(_), _), (Want::Is(_), second)] = &images[..] {
            let hint = "keep only one of `file_id` and `import_from`";
            self.refuse(second.clone(), "is a second image for the disk", hint);
        }
        if let Some(image) = images.pop() {
            self.spec.images.insert(slot.to_owned(), image);
        }

        let storage = Field::Storage(slot.to_owned());
        let names_no_storage = body.get("datastore_id").as_str() == Some("");
        if let Some(setting) = self.spec.settings.get_mut(&storage)
            && names_no_storage
        {
            setting.omitted = Omitted::Fallback("local-lvm");
        }
        if is_stated(body, "path_in_datastore") {
            self.existing_volume(body, path, slot);
        }
    }

    /// The volume says where the disk is, and in which format.
    fn existing_volume(&mut self, body: &Value, path: &Path, slot: &str) {
        let (storage, name) = (body.get("datastore_id"), body.get("path_in_datastore"));
        let volume: Value = match (storage.as_str().unwrap_or("local-lvm"), name.as_str()) {
            (_, None) => name.clone(),
            _ if storage.is_unknown() => storage.clone(),
            ("", Some(host_path)) => host_path.into(),
            (storage, Some(name)) => format!("{storage}:{name}").into(),
        };
        let settings = &mut self.spec.settings;
        settings.remove(&Field::Storage(slot.to_owned()));
        settings.remove(&Field::Format(slot.to_owned()));
        let size = Field::Size(slot.to_owned());
        if volume.as_str().is_some_and(|it| it.starts_with('/')) {
            settings.remove(&size);
        } else if let Some(size) = settings.get_mut(&size) {
            size.omitted = Omitted::Keep;
        }
        let argument = path.join("path_in_datastore");
        let volume = setting(argument, Form::Text, &volume, Omitted::Keep);
        settings.insert(Field::part(slot, "file"), volume);
    }

    /// Without a file, it is the node's own drive.
    fn cdrom(&mut self, path: &Path, slot: &str) {
        let file = Field::part(slot, "file");
        if self.spec.declared(&file).is_none() {
            self.imply(file, path.join("file_id"), "cdrom");
        }
        self.imply(Field::part(slot, "media"), path.clone(), "cdrom");
    }

    /// An argument that a device keeps for life, so that changing it replaces the VM.
    fn lasting(&mut self, block: &Block, body: &Value, path: &Path, device: &str, name: &str) {
        let value = match block.want(body, name) {
            _ if is_stated(body, name) => body.get(name).clone(),
            Some(Want::Is(default)) if !self.is_clone => default.into(),
            _ => return,
        };
        let argument = (path.join(name), value);
        self.spec.lasting.insert(device.to_owned(), argument);
    }

    fn one_of(&mut self, body: &Value, path: &Path, address: &str) {
        let is_known = body.get(address).is_wholly_known() && body.get("mapping").is_wholly_known();
        if is_known && is_stated(body, address) == is_stated(body, "mapping") {
            let complaint = format!("needs either `{address}` or `mapping`");
            self.refuse(path.clone(), &complaint, "");
        }
    }
}
