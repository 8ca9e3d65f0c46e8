//! What a VM will be like once a plan's changes are made, for dialects to put in their own words.

use underpin_values::Value;

use super::{
    Addresses, Change, Effect, Field, Kind, Live, Omitted, PASSWORD, Setting, Spec, Volume, Want,
};
use crate::api::VmId;

#[derive(Clone, Copy)]
pub(crate) struct Outlook<'a> {
    pub(crate) spec: &'a Spec,
    /// `None` for a VM that is yet to be created.
    pub(crate) live: Option<&'a Live>,
    pub(crate) changes: &'a [Change],
    /// `None` if the guest has yet to report them.
    pub(crate) addresses: Option<&'a Addresses>,
}

impl Outlook<'_> {
    pub(crate) fn id(&self) -> Option<VmId> {
        let live = self.live.map(|live| live.vm.place.id);
        live.or(self.spec.pinned_id())
    }

    /// What a setting's argument reads as. A declared value keeps its spelling for as long as the
    /// VM agrees with it. One that is left out reads as the VM's value if it `is_computed`.
    pub(crate) fn value(&self, field: &Field, setting: &Setting, is_computed: bool) -> Value {
        let change = self.changes.iter().find(|change| change.field == *field);
        let unforeseen = || Value::unknown(setting.written.ty());
        let actual = self.live.map(|live| field.read(live));
        let present = |actual: Option<&str>| setting.present(actual.or(field.server_default()));
        let is_incomparable = matches!(field, Field::Node | Field::Power)
            || field.is_key(PASSWORD)
            || field.is_key("bootdisk") && self.spec.has_boot_order();
        match (&setting.declared, change, actual) {
            (Some(_), _, _) if is_incomparable => setting.written.clone(),
            (Some(want), None, Some(actual))
                if !field.satisfies(actual.as_deref(), want.text()) =>
            {
                present(actual.as_deref())
            }
            (Some(_), _, _) => setting.written.clone(),
            (None, _, _) if !is_computed => setting.written.clone(),
            (None, Some(change), _) => present(change.to.text()),
            (None, None, Some(_)) if self.is_unsettled(field, setting) => unforeseen(),
            (None, None, Some(actual)) if *field != Field::Power => present(actual.as_deref()),
            (None, None, _) => match setting.omitted {
                Omitted::Default(text) => setting.present(Some(text)),
                _ if self.live.is_some() => setting.written.clone(),
                _ => unforeseen(),
            },
        }
    }

    /// Whether the server will choose the value anew, as a side effect of the changes.
    fn is_unsettled(&self, field: &Field, setting: &Setting) -> bool {
        let is_new = |key: &str| self.live.is_some_and(|live| live.vm.get(key).is_none());
        match field {
            Field::Format(slot) => self.changes_volume(slot),
            Field::Key(key) | Field::Part(key, _) if key.starts_with("boot") => {
                self.changes.iter().any(|change| match &change.field {
                    Field::CloudInitStorage | Field::Part(_, "media") => true,
                    Field::Key(key) => Kind::of(key).is_bootable() || key == "boot",
                    field => field.key() == Some("boot"),
                })
            }
            _ => {
                setting.omitted == Omitted::Keep
                    && field.key().is_some_and(is_new)
                    && !self.changes.is_empty()
            }
        }
    }

    /// Whether the slot will hold another volume.
    pub(crate) fn changes_volume(&self, slot: &str) -> bool {
        self.changes.iter().any(|change| match &change.field {
            Field::Key(key) | Field::Storage(key) | Field::Format(key) => key == slot,
            Field::Part(key, "file") => key == slot,
            _ => false,
        })
    }

    /// The `unusedN` entries, or `None` if they cannot be foreseen.
    pub(crate) fn unused(&self) -> Option<Vec<Volume>> {
        let displaces = |change: &Change| match &change.field {
            Field::Key(key) => Kind::of(key).holds_volume() && change.to == Want::Unset,
            field => matches!(field, Field::Part(_, "file")),
        };
        let live = self.live.filter(|_| !self.changes.iter().any(displaces))?;
        let volumes = Volume::all(&live.vm.next);
        Some(volumes.filter(Volume::is_unused).collect())
    }

    /// Whether changes will be waiting for a restart, or `None` if that cannot be foreseen.
    pub(crate) fn has_pending(&self) -> Option<bool> {
        let is_pending = self
            .live
            .is_some_and(|live| live.vm.current != live.vm.next);
        let may_change = if is_pending {
            !self.changes.is_empty()
        } else {
            !self.spec.may_restart && self.changes.iter().any(|it| it.effect == Effect::AtBoot)
        };
        (!may_change).then_some(is_pending)
    }
}
