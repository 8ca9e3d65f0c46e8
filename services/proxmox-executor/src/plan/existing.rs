//! Planning for a VM that is in state.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use underpin_executor::{
    Action, Comparison, Difference, Impact, Object, Operation, Presence, Problem, Subject, Work,
};
use underpin_values::{Path, Type, Value};

use super::privileges::Needs;
use super::survey::Survey;
use super::{claims, creation, preflight};
use crate::api::Config;
use crate::locate::{Occupant, locate};
use crate::model::{
    Baseline, Change, Delta, Effect, Field, Kind, Live, PASSWORD, Spec, Volume, Want,
};
use crate::record::{Origin, Record, fingerprint};

/// What the plan found out, for the step that finishes an update.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FinishPlan {
    /// The VM cannot be asked whether this is still to be done.
    pub(crate) sets_password: bool,
}

pub(super) async fn compare(survey: &Survey<'_>, subject: &Subject, stored: &Object) -> Comparison {
    let record = match Record::of(stored) {
        Ok(record) => record,
        Err(problem) => return Comparison::refused(problem),
    };
    let (dialect, place) = (survey.cluster.dialect, record.place.clone());
    let committed = dialect.spec(&stored.declared).for_id(Some(place.id));
    let lowered = subject
        .config
        .as_ref()
        .map(|body| (body, dialect.lower(body)));
    let reads_ha =
        committed.speaks_of_ha() || lowered.iter().any(|(_, (spec, _))| spec.speaks_of_ha());
    let live = match refresh(survey, &record, reads_ha).await {
        Ok(Ok(live)) => live,
        Ok(Err(presence)) => return lost(survey, subject, &record, presence).await,
        Err(cause) => {
            let problem = Problem::error(format!("cannot read {place}"));
            return Comparison::unreachable(problem.detail(cause.summary).hint(cause.hint));
        }
    };

    let mut existing = Existing {
        survey,
        subject,
        committed,
        record,
        live,
    };
    let planned = match lowered {
        None => existing.removal().await,
        Some((_, (_, problems))) if problems.iter().any(Problem::is_error) => Ok(Comparison {
            problems,
            ..Comparison::default()
        }),
        Some((body, (spec, warnings))) => {
            existing.record.origin = existing.record.origin.take().or_else(|| Origin::of(&spec));
            existing
                .change(body, &spec.for_id(Some(place.id)), warnings)
                .await
        }
    };
    let mut comparison = planned.unwrap_or_else(Comparison::refused);
    let Existing { record, live, .. } = &existing;
    // Arguments that touch nothing in Proxmox take their new values without a change.
    let settled = subject.config.as_ref().filter(|body| {
        comparison.action == Action::None
            && comparison.first_error().is_none()
            && body.is_wholly_known()
    });
    comparison.live = Some(record.object(dialect, settled.unwrap_or(&stored.declared), live, &[]));
    comparison.presence = if survey.session.skip_refresh {
        Presence::Unchecked
    } else {
        Presence::Present
    };
    comparison.held = claims::of_config(survey.cluster, &live.vm.next);
    comparison
        .held
        .push(claims::id(survey.cluster, Some(place.id)));
    comparison
}

/// The VM as it is now, or how it is no longer ours.
async fn refresh(
    survey: &Survey<'_>,
    record: &Record,
    reads_ha: bool,
) -> Result<Result<Live, Presence>, Problem> {
    if survey.session.skip_refresh {
        return Ok(Ok(record.last_seen()));
    }
    let (client, id) = (&survey.cluster.client, record.place.id);
    let resources = survey.resources().await?;
    let listed = resources
        .guests
        .get(&id)
        .filter(|guest| !guest.is_container());
    let place = listed
        .and_then(|vm| vm.place())
        .unwrap_or(record.place.clone());
    let vm = match locate(client, &place).await? {
        Occupant::Vm(vm) if fingerprint(&vm).as_ref() == Some(&record.fingerprint) => vm,
        Occupant::Vm(_) | Occupant::Container => return Ok(Err(Presence::Foreign)),
        Occupant::Nobody => return Ok(Err(Presence::Absent)),
    };
    let ha = if reads_ha {
        client.ha_resource(&vm.place).await?
    } else {
        Config::new()
    };
    Ok(Ok(Live {
        vm,
        pool: resources.pool_of(id, record.pool.as_deref()),
        ha,
    }))
}

async fn lost(
    survey: &Survey<'_>,
    subject: &Subject,
    record: &Record,
    presence: Presence,
) -> Comparison {
    let mut comparison = match &subject.config {
        Some(body) => creation::plan(survey, body, None).await,
        None => Comparison::default(),
    };
    let id = record.place.id;
    comparison.presence = presence;
    comparison.problems.push(match presence {
        Presence::Foreign => Problem::warning(format!("VM id {id} now belongs to another guest"))
            .detail("ours is gone, and the other one is left alone"),
        _ => Problem::note(format!("VM {id} was removed outside of Underpin")),
    });
    comparison
}

struct Existing<'a> {
    survey: &'a Survey<'a>,
    subject: &'a Subject,
    /// What the files said at the last commit.
    committed: Spec,
    record: Record,
    live: Live,
}

impl Existing<'_> {
    async fn removal(&self) -> Result<Comparison, Problem> {
        let (vm, survey) = (&self.live.vm, self.survey);
        let (place, id) = (&vm.place, vm.place.id);
        if vm.get("protection") == Some("1") {
            return Err(
                Problem::error(format!("{place} is protected against removal")).hint(format!(
                    "if it really is to go, lift that first: qm set {id} --protection 0"
                )),
            );
        }
        let mut needs = Needs::on_existing_vm(id);
        needs.on_this_vm("VM.Allocate", &Path::new());
        needs.on_this_vm("VM.PowerMgmt", &Path::new());

        let disks = Volume::all(&vm.next).filter(Volume::is_disk).collect_vec();
        let names = disks.iter().map(|disk| match disk.size {
            Some(size) => format!("{} ({size})", disk.id),
            None => disk.id.clone(),
        });
        let loss = match names.format(", ").to_string() {
            names if names.is_empty() => format!("VM {id} is destroyed"),
            names => format!("VM {id} is destroyed with {names}"),
        };
        let storages = disks.iter().map(|disk| disk.storage().to_owned()).collect();
        let delete = survey.work(Operation::Delete).irreversible(loss);
        let delete =
            preflight::limit_storages(survey, delete, Some(&place.node), storages, false).await?;
        Ok(Comparison {
            action: Action::Delete,
            work: vec![delete, survey.work(Operation::Park)],
            problems: needs.unmet(survey).await?,
            ..Comparison::default()
        })
    }

    async fn change(
        &self,
        body: &Value,
        spec: &Spec,
        warnings: Vec<Problem>,
    ) -> Result<Comparison, Problem> {
        let (survey, live) = (self.survey, &self.live);
        let (ignored, place) = (&self.subject.ignored, &live.vm.place);
        let delta = Delta::between(
            live,
            spec,
            Baseline::Committed {
                spec: &self.committed,
                ignored,
            },
        );
        let undecided = spec
            .unknown_devices
            .iter()
            .filter(|(_, block)| !ignored.covers(block));
        let undecided = undecided.collect_vec();
        let disturbs = delta.has(Effect::AtBoot) || !undecided.is_empty();
        let would_restart = disturbs
            && (survey.session.skip_refresh || survey.cluster.client.is_running(place).await?);
        let at_boot = if would_restart && spec.may_restart {
            Impact::Restart
        } else {
            Impact::Live
        };

        let mut differences = self.reasons_to_replace(spec);
        let replaces = !differences.is_empty() || self.subject.force_replace;
        differences.extend(
            delta
                .changes
                .iter()
                .map(|change| self.difference(spec, change, at_boot)),
        );
        differences.extend(undecided.iter().map(|(_, block)| Difference {
            argument: block.to_string(),
            before: self.declared_at(block),
            after: Value::UNKNOWN,
            impact: at_boot,
            drift: false,
        }));
        let differences = differences
            .into_iter()
            .unique_by(|it| it.argument.clone())
            .collect_vec();
        if replaces {
            return Ok(Comparison {
                differences,
                ..self.replacement(body).await?
            });
        }

        let mut comparison = Comparison {
            problems: warnings,
            differences,
            ..Comparison::default()
        };
        comparison.wanted = claims::of_config(survey.cluster, &delta.config);
        comparison
            .wanted
            .push(claims::id(survey.cluster, Some(place.id)));
        if let Some(declared) = spec.text(&Field::Node)
            && declared != place.node
            && delta.of(&Field::Node).is_none()
        {
            let note = format!(
                "VM {} has moved from {declared} to {}, and stays there",
                place.id, place.node
            );
            comparison
                .problems
                .push(Problem::note(note).at_path(spec.argument(&Field::Node)));
        }
        if comparison.differences.is_empty() {
            return Ok(comparison);
        }

        let mut needs = Needs::on_existing_vm(place.id);
        if at_boot == Impact::Restart {
            needs.on_this_vm("VM.PowerMgmt", &Path::new());
        } else if would_restart {
            let warning = format!("some changes to {place} take effect only when you restart it");
            comparison
                .problems
                .push(Problem::warning(warning).detail("the files forbid an automatic restart"));
        }
        comparison.problems.extend(self.cautions(&delta));
        comparison
            .problems
            .extend(preflight::changes(survey, spec, live, &delta, &mut needs).await?);
        comparison.problems.extend(needs.unmet(survey).await?);
        if delta
            .changes
            .iter()
            .any(|change| change.field.is_key("name"))
        {
            comparison
                .clashes
                .extend(claims::name_clash(survey, spec, Some(place.id)).await?);
        }

        let address = match &self.record.address {
            _ if spec.agent_patience.is_some()
                && (delta.readdresses() || !undecided.is_empty()) =>
            {
                Value::unknown(Type::String)
            }
            address => address.as_ref().into(),
        };
        let disks_undecided = undecided.iter().any(|(kind, _)| *kind == Kind::Drive);
        comparison.action = Action::Update;
        comparison.planned =
            survey
                .cluster
                .dialect
                .attributes(body, spec, Some(live), &delta.changes, address);
        comparison.work = self.update_work(spec, &delta, disks_undecided).await?;
        Ok(comparison)
    }

    async fn replacement(&self, body: &Value) -> Result<Comparison, Problem> {
        let removal = self.removal().await?;
        let mut comparison = creation::plan(self.survey, body, Some(self.record.place.id)).await;
        comparison.action = Action::Replace;
        comparison.work.extend(removal.work);
        comparison.problems.extend(removal.problems);
        Ok(comparison)
    }

    fn declared_at(&self, argument: &Path) -> Value {
        let declared = self
            .subject
            .stored
            .as_ref()
            .and_then(|stored| stored.declared.at(argument));
        declared.cloned().unwrap_or_default()
    }

    fn reasons_to_replace(&self, spec: &Spec) -> Vec<Difference> {
        let id = self.record.place.id;
        let renumbered = spec.id.declared.is_some() && spec.pinned_id() != Some(id);
        let renumbered =
            renumbered.then(|| (spec.id.argument.clone(), id.into(), spec.id.written.clone()));
        let is_met = |name, value| {
            self.record
                .origin
                .as_ref()
                .is_none_or(|origin| origin.has(name, value))
        };
        let remade = spec
            .origin
            .iter()
            .filter(|(name, value)| !is_met(name, value))
            .map(|(name, _)| {
                let argument = Path::attribute(name);
                let after = self
                    .subject
                    .config
                    .as_ref()
                    .map(|body| body.get(name).clone());
                (
                    argument.clone(),
                    self.declared_at(&argument),
                    after.unwrap_or_default(),
                )
            });
        remade
            .chain(renumbered)
            .filter(|(argument, ..)| !self.subject.ignored.covers(argument))
            .map(|(argument, before, after)| Difference {
                argument: argument.to_string(),
                before,
                after,
                impact: Impact::Replace,
                drift: false,
            })
            .collect()
    }

    fn difference(&self, spec: &Spec, change: &Change, at_boot: Impact) -> Difference {
        let field = &change.field;
        let (before, after) = match spec.settings.get(field) {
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

    fn cautions(&self, delta: &Delta) -> Vec<Problem> {
        let vm = &self.live.vm;
        let removed = delta
            .changes
            .iter()
            .filter(|change| change.to == Want::Unset);
        let detached = removed.filter_map(|change| match &change.field {
            Field::Key(slot) => Volume::parse(slot, vm.get(slot)?),
            _ => None,
        });
        let detached = detached.map(|volume| {
            Problem::warning(format!("{} is detached from {}", volume.id, vm.place))
                .detail("it keeps its data as an unused disk, until the VM is destroyed")
        });
        let locked = vm.get("lock").map(|lock| {
            Problem::warning(format!(
                "{} is locked ({lock}), and cannot be changed until that ends",
                vm.place
            ))
        });
        detached.chain(locked).collect()
    }

    async fn update_work(
        &self,
        spec: &Spec,
        delta: &Delta,
        disks_undecided: bool,
    ) -> Result<Vec<Work>, Problem> {
        let survey = self.survey;
        let node = Some(self.live.vm.place.node.as_str());
        let storages = |is_final: bool| -> BTreeSet<String> {
            let changes = delta
                .changes
                .iter()
                .filter(|it| (it.effect == Effect::Final) == is_final);
            let storages = changes.filter_map(|change| match &change.field {
                Field::Storage(slot) | Field::Size(slot) | Field::Format(slot) => {
                    spec.text(&Field::Storage(slot.clone()))
                }
                _ => None,
            });
            storages.map(str::to_owned).collect()
        };
        let update = survey.work(Operation::Update);
        let mut work =
            vec![preflight::limit_storages(survey, update, node, storages(false), false).await?];

        let last = delta
            .changes
            .iter()
            .filter(|change| change.effect == Effect::Final)
            .collect_vec();
        let unforeseen = disks_undecided.then(|| "disks may grow or move".to_owned());
        let losses = last
            .iter()
            .map(|change| self.loss(change))
            .chain(unforeseen)
            .join("; ");
        if !losses.is_empty() {
            let sets_password = last.iter().any(|change| change.field.is_key(PASSWORD));
            let copies = last
                .iter()
                .any(|it| matches!(it.field, Field::Storage(_) | Field::Format(_)));
            let finish = survey.work(Operation::Finish).irreversible(losses);
            let finish = finish.with_detail(&FinishPlan { sets_password });
            work.push(
                preflight::limit_storages(survey, finish, node, storages(true), copies).await?,
            );
        }
        Ok(work)
    }

    fn loss(&self, change: &Change) -> String {
        let slot = change.field.key().unwrap_or_default();
        let volume = self
            .live
            .vm
            .get(slot)
            .and_then(|drive| Volume::parse(slot, drive));
        let volume = volume.map_or(slot.to_owned(), |volume| volume.id);
        let to = change.to.text().unwrap_or("a value that is not known yet");
        match change.field {
            Field::Size(_) => format!("{volume} grows to {to} and cannot shrink again"),
            Field::Storage(_) | Field::Format(_) => {
                format!("{volume} is copied to {to} and then freed")
            }
            _ => "the old cloud-init password is overwritten".to_owned(),
        }
    }
}
