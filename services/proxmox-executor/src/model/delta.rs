//! The three-way comparison: what the files said, what they say now, and what is live.

use std::collections::BTreeSet;

use itertools::Itertools;
use underpin_executor::Ignored;
use underpin_values::Path;

use super::field::hotplug_features;
use super::kind::stem;
use super::{Field, Kind, Live, Omitted, PASSWORD, Properties, Setting, Size, Spec, Volume, Want};
use crate::api::Config;

/// What to compare against, besides the live VM.
#[derive(Clone, Copy)]
pub(crate) enum Baseline<'a> {
    /// The VM is being made, so the dialect's defaults apply and nothing is ignored.
    Creation,
    Committed {
        spec: &'a Spec,
        ignored: &'a Ignored,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Immediate,
    /// A running guest notices only after a stop and a start.
    AtBoot,
    /// It has no undo.
    Final,
}

pub(crate) struct Change {
    pub(crate) field: Field,
    pub(crate) argument: Path,
    pub(crate) from: Option<String>,
    pub(crate) to: Want,
    pub(crate) drift: bool,
    pub(crate) effect: Effect,
}

impl Change {
    pub(crate) fn shrinks(&self) -> bool {
        let size = |text: Option<&str>| text.and_then(Size::parse);
        let sizes = size(self.from.as_deref()).zip(size(self.to.text()));
        matches!(self.field, Field::Size(_)) && sizes.is_some_and(|(from, to)| to < from)
    }
}

pub(crate) struct Delta {
    pub(crate) changes: Vec<Change>,
    /// The configuration with every change made, except those that have no undo.
    pub(crate) config: Config,
}

impl Delta {
    pub(crate) fn between(live: &Live, spec: &Spec, baseline: Baseline<'_>) -> Delta {
        let mut comparer = Comparer {
            live,
            spec,
            baseline,
            config: live.vm.next.clone(),
            changes: Vec::new(),
        };
        comparer.rehome_disks();
        comparer.remove_devices();
        comparer.compare_settings()
    }

    pub(crate) fn of(&self, field: &Field) -> Option<&Change> {
        self.changes.iter().find(|change| change.field == *field)
    }

    pub(crate) fn has(&self, effect: Effect) -> bool {
        self.changes.iter().any(|change| change.effect == effect)
    }

    /// Whether the guest may come up with another address on its first card.
    pub(crate) fn readdresses(&self) -> bool {
        let mut keys = self.changes.iter().filter_map(|change| change.field.key());
        keys.any(|key| ["net0", "ipconfig0", "agent"].contains(&key))
    }

    /// The HA resource with every change made, empty if there is to be none.
    pub(crate) fn ha(&self, live: &Live) -> Config {
        let wanted = |option| match self.of(&Field::Ha(option)) {
            Some(change) => change.to.text().map(str::to_owned),
            None => live.ha.get(option).cloned(),
        };
        let options = ["state", "group"].into_iter();
        options
            .map_while(|option| Some((option.to_owned(), wanted(option)?)))
            .collect()
    }

    /// The keys to write, and those whose pending value has to take effect.
    pub(crate) fn keys(&self, live: &Live) -> BTreeSet<String> {
        let all = self.config.keys().chain(live.vm.next.keys());
        let edited = all.filter(|key| self.config.get(*key) != live.vm.next.get(*key));
        let reversible = self
            .changes
            .iter()
            .filter(|change| change.effect != Effect::Final);
        let named = reversible.filter_map(|change| change.field.key());
        edited
            .map(String::as_str)
            .chain(named)
            .map(str::to_owned)
            .collect()
    }
}

struct Comparer<'a> {
    live: &'a Live,
    spec: &'a Spec,
    baseline: Baseline<'a>,
    config: Config,
    changes: Vec<Change>,
}

impl<'a> Comparer<'a> {
    fn committed(&self) -> Option<&'a Spec> {
        match self.baseline {
            Baseline::Creation => None,
            Baseline::Committed { spec, .. } => Some(spec),
        }
    }

    fn ignores(&self, argument: &Path) -> bool {
        matches!(self.baseline, Baseline::Committed { ignored, .. } if ignored.covers(argument))
    }

    fn disk(&self, slot: &str) -> Option<Volume> {
        Volume::parse(slot, self.config.get(slot)?).filter(Volume::is_disk)
    }

    /// A disk declared on another bus than it is on keeps its volume. Allocating an empty one
    /// instead would leave a VM that cannot boot.
    fn rehome_disks(&mut self) {
        for (slot, block) in &self.spec.devices {
            let ignored = self.ignores(&block.join("type"));
            if Kind::of(slot) != Kind::Drive || self.config.contains_key(slot) || ignored {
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
        for field in [
            Field::Key("bootdisk".to_owned()),
            Field::Part("boot".to_owned(), "order"),
        ] {
            let devices = field.read_in(self.live, &self.config).unwrap_or_default();
            if devices.split(';').contains(&old) {
                let mut renamed = devices
                    .split(';')
                    .map(|it| if it == old { new } else { it });
                field.write(&mut self.config, Some(&renamed.join(";")));
            }
        }
    }

    fn remove_devices(&mut self) {
        for (key, block) in self.committed().into_iter().flat_map(|spec| &spec.devices) {
            let undecided = self
                .spec
                .unknown_devices
                .iter()
                .any(|(it, _)| *it == Kind::of(key));
            let ignored = self.ignores(block) || self.ignores_bus_of(block);
            if self.spec.devices.contains_key(key) || undecided || ignored {
                continue;
            }
            if let Some(from) = self.config.remove(key) {
                self.changes.push(Change {
                    field: Field::Key(key.clone()),
                    argument: block.clone(),
                    from: Some(from),
                    to: Want::Unset,
                    drift: false,
                    effect: self.plugging(key),
                });
            }
        }
    }

    /// Whether the same block is declared on another bus now, and that edit is to be ignored.
    fn ignores_bus_of(&self, block: &Path) -> bool {
        let has_block = |spec: &Spec| spec.devices.values().contains(block);
        self.ignores(&block.join("type"))
            && has_block(self.spec)
            && self.committed().is_some_and(has_block)
    }

    fn compare_settings(mut self) -> Delta {
        let devices = self.spec.devices.iter();
        let missing = devices.filter(|(key, _)| match Kind::of(key) {
            Kind::Drive => self.disk(key).is_none(),
            Kind::Vga => false,
            _ => !self.config.contains_key(*key),
        });
        let (unwanted, added): (Vec<_>, Vec<_>) =
            missing.partition(|(_, block)| self.ignores(block) || self.ignores_bus_of(block));
        for (key, _) in &added {
            self.config.remove(*key);
        }

        let before = self.config.clone();
        for (field, setting) in &self.spec.settings {
            let is_among = |devices: &[(&String, &Path)]| {
                devices
                    .iter()
                    .any(|(key, _)| Some(key.as_str()) == field.key())
            };
            let is_added = is_among(&added);
            if is_among(&unwanted) || (self.ignores(&setting.argument) && !is_added) {
                continue;
            }
            if let Some(change) = self.compare(field, setting, &before, is_added) {
                if change.to != Want::Unknown && change.effect != Effect::Final {
                    field.write(&mut self.config, change.to.text());
                }
                self.changes.push(change);
            }
        }
        for (slot, _) in added.iter().filter(|(key, _)| Kind::of(key) == Kind::Drive) {
            self.allocate(slot);
        }
        self.place_cloud_init();
        Delta {
            changes: self.changes,
            config: self.config,
        }
    }

    fn compare(
        &self,
        field: &Field,
        setting: &Setting,
        config: &Config,
        is_added: bool,
    ) -> Option<Change> {
        if field.is_key("bootdisk") && self.spec.has_boot_order() {
            return None;
        }
        let earlier = self.committed().and_then(|spec| spec.declared(field));
        let is_new = is_added || self.committed().is_none();
        let to = match (&setting.declared, setting.omitted) {
            (Some(want), _) => want.clone(),
            (None, Omitted::Inherit) if earlier.is_some() => Want::Unset,
            (None, Omitted::Clear) if earlier.is_some() || is_new => Want::Unset,
            (None, Omitted::Default(text)) if earlier.is_some() || is_new => {
                Want::Is(text.to_owned())
            }
            (None, _) => return None,
        };
        let unedited = earlier == Some(&to);
        let met = |value: &Option<String>| match &to {
            Want::Unknown => false,
            Want::Is(_) if field.is_key(PASSWORD) => unedited && value.is_some(),
            _ => field.satisfies(value.as_deref(), to.text()),
        };
        let next = field.read_in(self.live, config);
        let current = field.read_in(self.live, &self.live.vm.current);
        let is_pending = current != field.read(self.live);
        let from = match (met(&next), is_pending && !met(&current)) {
            // Where a VM runs is the cluster's business until the files say otherwise.
            _ if *field == Field::Node && unedited => return None,
            (false, _) => next,
            (true, true) if self.spec.may_restart => current.clone(),
            (true, _) => return None,
        };
        let effect = match field.key() {
            Some(key) if is_added => self.plugging(key),
            _ if is_pending && met(&current) => Effect::Immediate,
            // A password that we did not set cannot be read, and so cannot be put back.
            _ if field.is_key(PASSWORD) && !is_new && earlier.is_none() && from.is_some() => {
                Effect::Final
            }
            _ => self.effect(field, current.as_deref(), &to),
        };
        Some(Change {
            field: field.clone(),
            argument: setting.argument.clone(),
            drift: unedited && to != Want::Unknown,
            from,
            to,
            effect,
        })
    }

    fn effect(&self, field: &Field, from: Option<&str>, to: &Want) -> Effect {
        let immediate = match field {
            Field::Storage(_) | Field::Size(_) | Field::Format(_) => return Effect::Final,
            Field::Ha("state") => !matches!(to.text(), Some("stopped" | "disabled")),
            Field::Node | Field::Pool | Field::Ha(_) => true,
            Field::CloudInitStorage => false,
            Field::Key(key) => match key.as_str() {
                "name" | "description" | "tags" | "onboot" | "startup" => true,
                "balloon" => from != Some("0") && !matches!(to.text(), Some("0")),
                "vcpus" => self.hotplugs("cpu"),
                "tablet" => self.hotplugs("usb"),
                _ => false,
            },
            Field::Part(key, option) => match (Kind::of(key), *option) {
                (Kind::Nic, "tag" | "firewall" | "rate" | "link_down") => true,
                (Kind::Nic, "bridge") if from.is_some() && to.text().is_some() => true,
                (Kind::Nic, _) => self.hotplugs("network"),
                (Kind::Drive, "backup" | "replicate") => true,
                (Kind::Drive, _) => option.starts_with("mbps") || option.starts_with("iops"),
                _ => key == "memory" && self.hotplugs("memory"),
            },
        };
        if immediate {
            Effect::Immediate
        } else {
            Effect::AtBoot
        }
    }

    /// The effect of adding or removing a device.
    fn plugging(&self, key: &str) -> Effect {
        match stem(key) {
            "net" if self.hotplugs("network") => Effect::Immediate,
            "scsi" | "virtio" if self.hotplugs("disk") => Effect::Immediate,
            _ => Effect::AtBoot,
        }
    }

    /// Whether a feature is hot-pluggable both before and after the change.
    fn hotplugs(&self, feature: &str) -> bool {
        let has = |features: &str| hotplug_features(features).contains(&feature);
        has(self
            .live
            .vm
            .current
            .get("hotplug")
            .map_or("1", |features| features))
            && match self.spec.declared(&Field::Key("hotplug".to_owned())) {
                Some(want) => want.text().is_some_and(has),
                None => {
                    has("1")
                        || self
                            .committed()
                            .is_none_or(|it| it.key("hotplug").is_none())
                }
            }
    }

    fn allocate(&mut self, slot: &str) {
        let text = |field: fn(String) -> Field| self.spec.text(&field(slot.to_owned()));
        let size = text(Field::Size).and_then(Size::parse);
        let Some((storage, size)) = text(Field::Storage).zip(size) else {
            return;
        };
        let mut drive = Properties::parse(slot, self.config.get(slot).map_or("", |it| it));
        drive.set("file", Some(&format!("{storage}:{}", size.gibibytes())));
        drive.set("format", text(Field::Format));
        self.config.insert(slot.to_owned(), drive.to_string());
    }

    fn place_cloud_init(&mut self) {
        let Some(change) = self
            .changes
            .iter()
            .find(|it| it.field == Field::CloudInitStorage)
        else {
            return;
        };
        let existing = Volume::all(&self.config).find(Volume::is_cloud_init);
        let is_free = |slot: &&str| {
            self.config
                .get(*slot)
                .is_none_or(|drive| drive.starts_with("none"))
        };
        let free = ["ide2", "ide3", "ide1", "ide0", "sata5"]
            .into_iter()
            .find(is_free);
        if let Some(slot) = existing.map(|drive| drive.slot).or(free.map(str::to_owned)) {
            let drive = change
                .to
                .text()
                .map(|storage| format!("{storage}:cloudinit"));
            Field::Key(slot).write(&mut self.config, drive.as_deref());
        }
    }
}
