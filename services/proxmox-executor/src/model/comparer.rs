//! The three-way comparison: what the files said, what they say now, and what is live.

use std::collections::BTreeSet;

use underpin_values::Path;

use super::hotplug::Hotplug;
use super::{
    Baseline, Change, Delta, Effect, Field, Kind, Live, Omitted, PASSWORD, Setting, Spec, Volume,
    Want,
};
use crate::api::Config;

/// How Proxmox shows a password, and so how Terraform's state may have it.
const MASK: &str = "**********";

pub(super) struct Comparer<'a> {
    pub(super) live: &'a Live,
    pub(super) spec: &'a Spec,
    baseline: Baseline<'a>,
    pub(super) config: Config,
    pub(super) changes: Vec<Change>,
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
        if spec.disks_by_position {
            comparer.rehome_disks();
        }
        comparer.remove_devices();
        comparer.compare_settings();
        comparer.place_cloud_init();

        let frees = spec.frees_removed_disks;
        let declared = |it: &Volume| {
            comparer
                .committed()
                .is_some_and(|spec| spec.allocates(&it.slot))
        };
        let owned = Volume::owned_by(live.vm.place.id, &live.vm.next);
        let freeable: BTreeSet<String> = owned
            .filter(|it| frees && declared(it))
            .map(|it| it.id)
            .collect();
        let mut delta = Delta {
            changes: comparer.changes,
            config: comparer.config,
            deleted: BTreeSet::new(),
        };
        let detached = delta.detached(live).into_iter().map(|it| it.id);
        delta.deleted = detached.filter(|id| freeable.contains(id)).collect();
        delta
    }
}

impl<'a> Comparer<'a> {
    pub(super) fn committed(&self) -> Option<&'a Spec> {
        match self.baseline {
            Baseline::Creation => None,
            Baseline::Committed { spec, .. } => Some(spec),
        }
    }

    pub(super) fn ignores(&self, argument: &Path) -> bool {
        matches!(self.baseline, Baseline::Committed { ignored, .. } if ignored.covers(argument))
    }

    pub(super) fn hotplug(&self) -> Hotplug<'a> {
        let was_declared = self
            .committed()
            .is_some_and(|it| it.key("hotplug").is_some());
        let future = match self.spec.declared(&Field::whole("hotplug")) {
            Some(want) => want.text(),
            None => self
                .live
                .vm
                .get("hotplug")
                .filter(|_| !was_declared)
                .or(Some("1")),
        };
        Hotplug {
            current: &self.live.vm.current,
            future,
        }
    }

    fn compare_settings(&mut self) {
        let missing = self.spec.devices.iter().filter(|(key, _)| !self.has(key));
        let (unwanted, added): (Vec<_>, Vec<_>) =
            missing.partition(|(_, block)| self.ignores_device(block));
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
        for (slot, _) in added {
            if self.spec.allocates(slot) {
                self.allocate(slot);
            }
        }
    }

    /// What the field is to be, or `None` if whatever it is will do.
    fn want(&self, field: &Field, setting: &Setting, is_added: bool) -> Option<Want> {
        let is_moot = match field {
            Field::Power => {
                self.committed().is_none() || self.live.running.is_none() || self.spec.is_template()
            }
            _ => field.is_key("bootdisk") && self.spec.has_boot_order(),
        };
        let is_volume = matches!(field, Field::Storage(_) | Field::Size(_) | Field::Format(_));
        // A default may move the disk of a clone, but never reshapes it.
        let reshapes = match field {
            Field::Size(slot) => !self.spec.images.contains_key(slot),
            _ => matches!(field, Field::Format(_)),
        };
        let is_new = is_added || self.committed().is_none() && !reshapes;
        let is_removed = !is_volume
            && self
                .committed()
                .is_some_and(|it| it.declared(field).is_some());
        match (&setting.declared, setting.omitted) {
            _ if is_moot => None,
            (Some(want), _) => Some(want.clone()),
            (None, Omitted::Inherit) if is_removed => Some(Want::Unset),
            (None, Omitted::Clear) if is_removed || is_new => Some(Want::Unset),
            (None, Omitted::Default(text)) if is_removed || is_new => {
                Some(Want::Is(text.to_owned()))
            }
            (None, Omitted::Fallback(text)) if is_removed || is_added => {
                Some(Want::Is(text.to_owned()))
            }
            (None, _) => None,
        }
    }

    fn compare(
        &self,
        field: &Field,
        setting: &Setting,
        config: &Config,
        is_added: bool,
    ) -> Option<Change> {
        let to = self.want(field, setting, is_added)?;
        let earlier = self.committed().and_then(|spec| spec.declared(field));
        let is_password = field.is_key(PASSWORD);
        let unedited =
            earlier == Some(&to) || is_password && earlier.and_then(Want::text) == Some(MASK);
        let met = |value: Option<&str>| match &to {
            Want::Unknown => false,
            Want::Is(_) if is_password => unedited && value.is_some(),
            // Even its default has to be written, or there would be no device.
            Want::Is(_) if is_added && field.is_bare() => false,
            // Dropping a version from the files unpins the machine.
            _ if field.key() == Some("machine") && earlier.is_some() && !unedited => {
                field.meaning(value) == field.meaning(to.text())
            }
            _ => field.satisfies(value, to.text()),
        };
        let next = field.read_in(self.live, config);
        let current = field.read_in(self.live, &self.live.vm.current);
        let is_pending = current != field.read(self.live);
        let is_in_effect = met(current.as_deref());
        let from = match (met(next.as_deref()), is_pending && !is_in_effect) {
            // Where a VM runs is the cluster's business until the files say otherwise.
            _ if *field == Field::Node && unedited => return None,
            (false, _) => next,
            (true, true) if self.spec.may_restart => current.clone(),
            (true, _) => return None,
        };
        let effect = match field.key() {
            // Another kind of drive in a slot that is in use cannot be plugged.
            Some(key)
                if is_added
                    && Kind::of(key) == Kind::Drive
                    && self.live.vm.current.contains_key(key) =>
            {
                Effect::AtBoot
            }
            Some(key) if is_added => self.hotplug().plugging(key),
            _ if is_pending && is_in_effect => Effect::Immediate,
            // A password that we did not set cannot be read, and so cannot be put back.
            _ if is_password
                && self.committed().is_some()
                && earlier.is_none()
                && from.is_some() =>
            {
                Effect::Final
            }
            _ => self.hotplug().changing(field, current.as_deref(), &to),
        };
        let change = Change {
            field: field.clone(),
            argument: setting.argument.clone(),
            drift: unedited && to != Want::Unknown,
            from,
            to,
            effect,
        };
        // An image that is larger than the default size keeps its own.
        (setting.declared.is_some() || !change.shrinks()).then_some(change)
    }
}
