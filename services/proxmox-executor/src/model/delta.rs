//! What separates a live VM from the files.

use std::collections::BTreeSet;

use underpin_executor::{Ignored, Problem};
use underpin_values::Path;

use super::kind::stem;
use super::{Effect, Field, Live, Size, Spec, Volume, Want};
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
    /// The volumes that this detaches and that are freed after the commit.
    pub(crate) deleted: BTreeSet<String>,
}

impl Delta {
    pub(crate) fn of(&self, field: &Field) -> Option<&Change> {
        self.changes.iter().find(|change| change.field == *field)
    }

    pub(crate) fn has(&self, effect: Effect) -> bool {
        self.changes.iter().any(|change| change.effect == effect)
    }

    /// Whether the guest may come up with other addresses.
    pub(crate) fn readdresses(&self) -> bool {
        let mut keys = self.changes.iter().filter_map(|change| change.field.key());
        keys.any(|key| ["net", "ipconfig", "agent"].contains(&stem(key)))
            || self.of(&Field::Power).is_some()
    }

    /// The disks that the VM has attached now, and will not have.
    pub(crate) fn detached(&self, live: &Live) -> Vec<Volume> {
        let is_attached = |volume: &Volume| volume.is_disk() && !volume.is_unused();
        let stays = |old: &Volume| {
            Volume::all(&self.config)
                .filter(is_attached)
                .any(|it| it.is_same_image(old))
        };
        let attached = Volume::all(&live.vm.next).filter(is_attached);
        attached.filter(|old| !stays(old)).collect()
    }

    /// Changes to what is fixed once a volume has been written.
    pub(crate) fn refusals(&self, live: &Live) -> impl Iterator<Item = Problem> {
        self.changes.iter().filter_map(|change| {
            let Field::Part(slot, "efitype" | "version") = &change.field else {
                return None;
            };
            let volume = Volume::parse(slot, live.vm.get(slot)?)?;
            let has = change.from.as_deref().or(change.field.server_default())?;
            let summary = format!(
                "`{}` cannot change: {} was made as {has}",
                change.argument, volume.id
            );
            let problem = Problem::error(summary).hint(format!("declare {has:?}"));
            change
                .to
                .text()
                .map(|_| problem.at_path(change.argument.clone()))
        })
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
