//! A change in the words of the files, and what else the user should know about it.

use itertools::Itertools;
use underpin_executor::{Difference, Impact, Problem};
use underpin_values::{Path, Value};

use super::update::Update;
use crate::api::Config;
use crate::model::{Change, Delta, Effect, Field, Kind, PASSWORD, Spec, Volume};

impl Update<'_> {
    pub(super) fn declared_at(&self, argument: &Path) -> Value {
        let declared = self.stored.declared.at(argument);
        declared.cloned().unwrap_or_default()
    }

    pub(super) fn reasons_to_replace(&self, delta: &Delta) -> Vec<Difference> {
        let (spec, id) = (self.spec, self.record.place.id);
        let origin = self.record.origin.as_ref();
        let remade = spec.origin.iter();
        let remade =
            remade.filter(|(argument, value)| origin.is_some_and(|it| !it.has(argument, value)));
        let remade = remade.map(|(argument, _)| {
            let after = self.body.at(argument).cloned().unwrap_or_default();
            (argument, self.declared_at(argument), after)
        });
        let refitted = spec
            .lasting
            .iter()
            .filter_map(|(device, (argument, after))| {
                let (_, before) = self.committed.lasting.get(device)?;
                let differs =
                    after.is_unknown() || before.to_json_text().ok() != after.to_json_text().ok();
                differs.then(|| (argument, before.clone(), after.clone()))
            });
        let renumbered = spec.id.declared.is_some() && spec.pinned_id() != Some(id);
        let renumbered =
            renumbered.then(|| (&spec.id.argument, id.into(), spec.id.written.clone()));
        let reasons = remade.chain(refitted).chain(renumbered);
        let reasons = reasons.filter(|(argument, ..)| !self.subject.ignored.covers(argument));
        let reasons = reasons.map(|(argument, before, after)| Difference {
            argument: argument.to_string(),
            before,
            after,
            impact: Impact::Replace,
            drift: false,
        });

        let cannot_be_made = |change: &&Change| match &change.field {
            Field::Node => spec.bound_to_node,
            field => {
                field.is_key("template") && change.from.as_deref() == Some("1") && !change.drift
            }
        };
        let impossible = delta
            .changes
            .iter()
            .filter(cannot_be_made)
            .map(|change| Difference {
                impact: Impact::Replace,
                ..self.difference(change, Impact::Replace)
            });
        reasons.chain(impossible).collect()
    }

    pub(super) fn difference(&self, change: &Change, at_boot: Impact) -> Difference {
        let field = &change.field;
        let (before, after) = match self.spec.settings.get(field) {
            Some(setting) => {
                let present = |text: Option<&str>| setting.present(text.or(field.server_default()));
                let after = match setting.declared {
                    Some(_) => setting.written.clone(),
                    None => present(change.to.text()),
                };
                (present(change.from.as_deref()), after)
            }
            None => (change.from.as_ref().into(), change.to.text().into()),
        };
        let is_secret =
            field.is_key(PASSWORD) || self.declared_at(&change.argument).contains_sensitive();
        Difference {
            argument: change.argument.to_string(),
            before: before.marked_if(is_secret),
            after,
            impact: if change.effect == Effect::AtBoot {
                at_boot
            } else {
                Impact::Live
            },
            drift: change.drift,
        }
    }

    /// What is worth knowing whether or not anything changes.
    pub(super) fn notes(&self, delta: &Delta, restarts: bool) -> Vec<Problem> {
        let (spec, vm) = (self.spec, &self.live.vm);
        let (id, node) = (vm.place.id, &vm.place.node);
        let (declared, argument) = match (&spec.allowed_nodes, spec.text(&Field::Node)) {
            (Some((nodes, argument)), _) => {
                (nodes.iter().map(String::as_str).collect(), argument.clone())
            }
            (None, declared) => (Vec::from_iter(declared), spec.argument(&Field::Node)),
        };
        let has_moved = !declared.is_empty()
            && !declared.contains(&node.as_str())
            && delta.of(&Field::Node).is_none();
        let moved = has_moved.then(|| {
            let from = declared.join(" or ");
            Problem::note(format!(
                "VM {id} has moved from {from} to {node}, and stays there"
            ))
            .at_path(argument)
        });

        let touched = delta.keys(self.live);
        let keys = vm.current.keys().merge(vm.next.keys()).dedup();
        let pending = keys.filter(|key| vm.is_pending(key) && !touched.contains(*key));
        let pending = pending.map(|key| self.pending(key)).join(", ");
        let pending = (!pending.is_empty()).then(|| {
            let when = if restarts {
                "with this plan's restart"
            } else {
                "when the VM is next stopped and started"
            };
            Problem::note(format!("VM {id} has pending changes: {pending}"))
                .detail(format!("they take effect {when}"))
        });
        moved.into_iter().chain(pending).collect()
    }

    fn pending(&self, key: &str) -> String {
        let vm = &self.live.vm;
        let is_secret = |spec: &Spec| {
            let mut settings = spec.settings.iter();
            settings.any(|(field, it)| field.key() == Some(key) && it.written.is_sensitive())
        };
        if key == "args" || is_secret(self.spec) || is_secret(self.committed) {
            return key.to_owned();
        }
        let [from, to] =
            [&vm.current, &vm.next].map(|it| it.get(key).map_or("unset", String::as_str));
        format!("{key} ({from} -> {to})")
    }

    /// What could stand in the way of the changes, or outlive them.
    pub(super) fn cautions(&self, delta: &Delta) -> Vec<Problem> {
        let (vm, place) = (&self.live.vm, &self.live.vm.place);
        let detached = delta.detached(self.live);
        let protected = detached.first().filter(|_| {
            let is_protected =
                |config: &Config| config.get("protection").is_some_and(|it| it == "1");
            is_protected(&vm.next) && is_protected(&delta.config)
        });
        let protected = protected.map(|volume| {
            Problem::error(format!(
                "{place} is protected, so {} cannot be taken from it",
                volume.id
            ))
            .hint("turn the protection off, at least for this change")
        });
        let kept = detached
            .iter()
            .filter(|it| !delta.deleted.contains(&it.id))
            .map(|volume| {
                Problem::warning(format!("{} is detached from {place}", volume.id))
                    .detail("it keeps its data as an unused disk, until the VM is destroyed")
            });
        let templated = delta
            .of(&Field::whole("template"))
            .filter(|it| it.from.as_deref() == Some("1"));
        let templated = templated.map(|change| {
            Problem::error(format!(
                "{place} was made a template, and cannot become a VM again"
            ))
            .hint("declare it as a template, or plan with -replace")
            .at_path(change.argument.clone())
        });
        let locked = vm.get("lock").map(|lock| {
            Problem::warning(format!(
                "{place} is locked ({lock}), and cannot be changed until that ends"
            ))
        });
        protected
            .into_iter()
            .chain(templated)
            .chain(kept)
            .chain(locked)
            .collect()
    }

    /// What a change that has no undo costs.
    pub(super) fn loss(&self, change: &Change) -> String {
        let slot = change.field.key().unwrap_or_default();
        let drive = self.live.vm.get(slot);
        let volume = drive.and_then(|drive| Volume::parse(slot, drive));
        let volume = volume.map_or(slot.to_owned(), |volume| volume.id);
        let to = change.to.text().unwrap_or("a value that is not known yet");
        match change.field {
            Field::Size(_) => format!("{volume} grows to {to} and cannot shrink again"),
            Field::Storage(_) | Field::Format(_) => {
                format!("{volume} is copied to {to} and then freed")
            }
            _ if Kind::of(slot) == Kind::CloudInit => {
                "the old cloud-init password is overwritten".to_owned()
            }
            _ => format!("VM {} becomes a template for good", self.live.vm.place.id),
        }
    }
}
