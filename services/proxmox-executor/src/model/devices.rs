//! The part of the comparison that adds, removes and moves whole devices.

use itertools::Itertools;
use underpin_values::Path;

use super::comparer::Comparer;
use super::kind::stem;
use super::{Change, Effect, Field, Kind, Properties, Size, Spec, Volume, Want};

const CLOUD_INIT_SLOTS: [&str; 5] = ["ide2", "ide3", "ide1", "ide0", "sata5"];

impl Comparer<'_> {
    fn disk(&self, slot: &str) -> Option<Volume> {
        Volume::parse(slot, self.config.get(slot)?).filter(Volume::is_disk)
    }

    /// Whether the VM has the declared device, and not nothing or something else in its place.
    pub(super) fn has(&self, key: &str) -> bool {
        let Some(text) = self.config.get(key) else {
            return Kind::of(key) == Kind::Vga;
        };
        if !Kind::of(key).holds_volume() {
            return true;
        }
        if !self.spec.names_file_of(key) {
            return self.disk(key).is_some();
        }
        let is_cdrom = Properties::parse(key, text).get("media") == Some("cdrom");
        is_cdrom == (self.spec.text(&Field::part(key, "media")) == Some("cdrom"))
            && !Volume::parse(key, text).is_some_and(|it| it.is_cloud_init())
    }

    /// A disk declared on another bus than it is on keeps its volume. Allocating an empty one
    /// instead would leave a VM that cannot boot.
    pub(super) fn rehome_disks(&mut self) {
        for (slot, block) in &self.spec.devices {
            let ignored = self.ignores(&block.join("type"));
            let is_disk = Kind::of(slot) == Kind::Drive && self.spec.allocates(slot);
            if !is_disk || self.config.contains_key(slot) || ignored {
                continue;
            }
            let number = slot.trim_start_matches(stem(slot));
            let candidates = ["scsi", "virtio", "sata", "ide"].map(|bus| format!("{bus}{number}"));
            let Some(old) = candidates.into_iter().find(|old| {
                self.disk(old).is_some()
                    && !self.spec.devices.contains_key(old)
                    && self
                        .committed()
                        .is_none_or(|spec| spec.devices.contains_key(old))
            }) else {
                continue;
            };
            // Options differ from bus to bus, so only the volume goes along.
            let volume = self.disk(&old).map(|disk| match disk.size {
                Some(size) => format!("{},size={size}", disk.id),
                None => disk.id,
            });
            self.config.remove(&old);
            self.config
                .extend(volume.map(|volume| (slot.clone(), volume)));
            self.rename_boot_device(&old, slot);
            self.changes.push(Change {
                field: Field::Key(slot.clone()),
                argument: block.join("type"),
                from: Some(stem(&old).to_owned()),
                to: Want::Is(stem(slot).to_owned()),
                drift: false,
                effect: Effect::AtBoot,
            });
        }
    }

    fn rename_boot_device(&mut self, old: &str, new: &str) {
        for field in [Field::whole("bootdisk"), Field::part("boot", "order")] {
            let devices = field.read_in(self.live, &self.config).unwrap_or_default();
            if devices.split(';').contains(&old) {
                let mut renamed = devices
                    .split(';')
                    .map(|it| if it == old { new } else { it });
                field.write(&mut self.config, Some(&renamed.join(";")));
            }
        }
    }

    /// Removes what has left the files, or from a new VM what they do not declare.
    pub(super) fn remove_devices(&mut self) {
        let spec = self.spec;
        let candidates = match self.committed() {
            Some(committed) => committed.devices.clone(),
            None => {
                let keeps_cloud_init = spec.declared(&Field::CloudInitStorage).is_some();
                let kept = self
                    .cloud_init()
                    .filter(|_| keeps_cloud_init)
                    .map(|it| it.slot);
                let inherited = self.config.keys().filter(|key| {
                    spec.exhaustive.contains(&Kind::of(key)) && kept.as_ref() != Some(key)
                });
                inherited
                    .map(|key| (key.clone(), Path::attribute(key)))
                    .collect()
            }
        };
        for (key, block) in candidates {
            let undecided = spec.unknown_devices.iter().any(|it| it.0 == Kind::of(&key));
            let stays = spec.devices.contains_key(&key) || spec.untouched.contains(&key);
            if stays || undecided || self.ignores_device(&block) {
                continue;
            }
            if let Some(from) = self.config.remove(&key) {
                self.changes.push(Change {
                    effect: self.hotplug().plugging(&key),
                    field: Field::Key(key),
                    argument: block,
                    from: Some(from),
                    to: Want::Unset,
                    drift: false,
                });
            }
        }
    }

    /// Whether a block is to be ignored, or an edit that puts it on another bus.
    pub(super) fn ignores_device(&self, block: &Path) -> bool {
        let has_block = |spec: &Spec| spec.devices.values().contains(block);
        self.ignores(block)
            || self.ignores(&block.join("type"))
                && has_block(self.spec)
                && self.committed().is_some_and(has_block)
    }

    /// Asks for a new volume in the slot.
    pub(super) fn allocate(&mut self, slot: &str) {
        let text = |field: fn(String) -> Field| {
            let field = field(slot.to_owned());
            self.changes.iter().find(|it| it.field == field)?.to.text()
        };
        let image = self.spec.images.get(slot).map(|(image, _)| image);
        let gibibytes = match (Kind::of(slot), image) {
            (Kind::Firmware, _) => Some(1.0),
            (_, Some(_)) => Some(0.0),
            (_, None) => text(Field::Size).and_then(Size::parse).map(Size::gibibytes),
        };
        let Some((storage, gibibytes)) = text(Field::Storage).zip(gibibytes) else {
            return;
        };
        let mut drive = Properties::parse(slot, self.config.get(slot).map_or("", |it| it));
        drive.set("file", Some(&format!("{storage}:{gibibytes}")));
        drive.set("format", text(Field::Format));
        drive.set("import-from", image.and_then(Want::text));
        self.config.insert(slot.to_owned(), drive.to_string());
    }

    fn cloud_init(&self) -> Option<Volume> {
        Volume::all(&self.config).find(Volume::is_cloud_init)
    }

    /// The drive cannot be moved, so another storage or slot means a new one.
    pub(super) fn place_cloud_init(&mut self) {
        let field = Field::CloudInitStorage;
        let existing = self.cloud_init();
        let wanted_slot = self.spec.cloud_init_slot.as_ref();
        let argument = self.spec.argument(&field);
        let storage = match (self.changes.iter().find(|it| it.field == field), &existing) {
            (Some(change), _) if change.to == Want::Unknown => return,
            (Some(change), _) => change.to.text().map(str::to_owned),
            (None, Some(drive))
                if wanted_slot.is_some_and(|it| *it != drive.slot) && !self.ignores(&argument) =>
            {
                let is_unedited = |spec: &Spec| spec.cloud_init_slot.as_ref() == wanted_slot;
                self.changes.push(Change {
                    field: Field::Key(drive.slot.clone()),
                    argument,
                    from: Some(drive.slot.clone()),
                    to: wanted_slot.cloned().map_or(Want::Unset, Want::Is),
                    drift: self.committed().is_some_and(is_unedited),
                    effect: Effect::AtBoot,
                });
                Some(drive.storage().to_owned())
            }
            (None, _) => return,
        };
        let old_slot = existing.map(|drive| drive.slot);
        if let Some(slot) = &old_slot {
            self.config.remove(slot);
        }
        let is_free = |slot: &&str| {
            !self.spec.devices.contains_key(*slot)
                && self
                    .config
                    .get(*slot)
                    .is_none_or(|it| it.starts_with("none"))
        };
        let free = CLOUD_INIT_SLOTS
            .into_iter()
            .find(is_free)
            .map(str::to_owned);
        if let Some((slot, storage)) = wanted_slot.cloned().or(old_slot).or(free).zip(storage) {
            let mut drive = Properties::parse(&slot, &format!("{storage}:cloudinit"));
            drive.set("format", self.spec.cloud_init_format.as_deref());
            self.config.insert(slot, drive.to_string());
        }
    }
}
