//! A plan as people see it, which holds no secret, and the hash that their approval binds to.

use std::collections::BTreeSet;

use prost::Message;
use sha2::{Digest, Sha256};
use underpin_language::InstanceAddress;
use underpin_proto as pb;
use underpin_proto::step::Phase;
use underpin_proto::{Action, Operation};
use underpin_values::{Path, Value, View};

use super::finding::Finding;
use super::graph::has_no_undo;
use super::subject::Subject;
use super::survey::Surveyed;
use crate::diagnostics::decode;

pub(super) fn summarise(
    surveyed: &Surveyed,
    steps: &[pb::Step],
    stored_outputs: &pb::Outputs,
) -> Result<pb::Plan, pb::Diagnostic> {
    let all = || surveyed.findings.iter().zip(&surveyed.subjects);
    // Steps name their changes by position, so those come first.
    let changed = all().filter(|(each, _)| each.change.action() != Action::None);
    let restated = all().filter(|(each, _)| each.changes_only_state());
    let mut entries: Vec<_> = (changed.chain(restated))
        .map(|(finding, subject)| entry(finding, subject, &surveyed.providers))
        .collect::<Result<_, _>>()?;
    for step in steps {
        if let (Some(change), Some(work)) = (step.change, &step.work) {
            note_work(&mut entries[change as usize], work, step.phase());
        }
    }
    entries.sort_by_cached_key(|entry| entry.address.parse::<InstanceAddress>().ok());
    let addresses = |test: fn(&Finding) -> bool| {
        let found = surveyed.findings.iter().filter(|each| test(each));
        let found: BTreeSet<_> = found.map(|each| &each.instance).collect();
        found.into_iter().map(ToString::to_string).collect()
    };
    Ok(pb::Plan {
        entries,
        unchecked: addresses(|each| each.is_frozen),
        unreachable: addresses(|each| each.is_unreachable),
        outputs: output_differences(stored_outputs, &surveyed.outputs)?,
        unchanged: all().filter(|(each, _)| each.is_unchanged()).count() as u32,
        ..Default::default()
    })
}

/// It covers the redacted plan: a hash that is shown must not let anyone test guesses at a secret.
pub(super) fn hash(
    stack: &str,
    state_revision: u64,
    providers: &[pb::Provider],
    plan: &pb::Plan,
) -> String {
    let mut hasher = Sha256::new();
    hasher.update(state_revision.to_be_bytes());
    for name in providers
        .iter()
        .map(|provider| provider.target.as_str())
        .chain([stack])
    {
        hasher.update((name.len() as u64).to_be_bytes());
        hasher.update(name);
    }
    hasher.update(plan.encode_to_vec());
    hex::encode(hasher.finalize())
}

fn entry(
    finding: &Finding,
    subject: &Subject,
    providers: &[pb::Provider],
) -> Result<pb::plan::Entry, pb::Diagnostic> {
    let mut differences = finding.differences.clone();
    if finding.change.action() == Action::Create && differences.is_empty() {
        let is_bridged = (finding.change.after.as_ref()).is_some_and(pb::Resource::is_bridged);
        for (step, argument) in finding.arguments.steps() {
            // Only the provider knows of secrets inside an attribute, and marks them in its plan.
            let planned = finding.attributes.get(step.name().unwrap_or_default());
            let hides_more = is_bridged && !argument.is_null() && planned.contains_sensitive();
            let argument = if hides_more { planned } else { argument };
            spell_out(&Path::new().join(step), argument, &mut differences);
        }
    }
    Ok(pb::plan::Entry {
        differences: differences
            .into_iter()
            .map(redacted)
            .collect::<Result<_, _>>()?,
        on_submitter: is_on_submitter(&finding.change, providers),
        bridged: bridged(&finding.change, providers).unwrap_or_default(),
        imported: discreet_id(finding),
        ..headline(finding, subject)
    })
}

/// An entry without its differences.
pub(super) fn headline(finding: &Finding, subject: &Subject) -> pb::plan::Entry {
    let change = &finding.change;
    let kinds = change.provisioners.iter().map(|each| each.kind.clone());
    pb::plan::Entry {
        address: finding.address.clone(),
        action: change.action,
        impact: change.impact,
        owed: is_owed(change),
        moved_from: (finding.moved_from().map(ToString::to_string)).unwrap_or_default(),
        imported: finding.imported.clone().unwrap_or_default(),
        forgotten: finding.forgotten,
        vanished: finding.vanished,
        reason: finding.reason.into(),
        provisioners: kinds.collect(),
        create_before_destroy: subject.outlives_creation(),
        batch: subject.batch.map_or(0, |number| number as u32 + 1),
        ..Default::default()
    }
}

fn is_on_submitter(change: &pb::Change, providers: &[pb::Provider]) -> bool {
    let runners = change.provisioners.iter().map(|each| each.provider);
    let mut involved = runners.chain([change.provider]);
    change.action() != Action::None && involved.any(|index| providers[index as usize].on_submitter)
}

/// Some objects are imported by their very secret, as a `random_password` is.
fn discreet_id(finding: &Finding) -> String {
    let Some(id) = &finding.imported else {
        return String::new();
    };
    let is_that_secret = |value: &Value| value.is_sensitive() && value.as_str() == Some(id);
    match finding
        .live_attributes()
        .entries()
        .values()
        .any(is_that_secret)
    {
        true => "(sensitive value)".to_owned(),
        false => id.clone(),
    }
}

fn bridged(change: &pb::Change, providers: &[pb::Provider]) -> Option<String> {
    let provider = providers.get(change.provider as usize);
    let plugin = provider
        .filter(|_| change.action() != Action::None)?
        .plugin
        .as_ref()?;
    Some(plugin.source.clone())
}

/// An object that is owed the end of an update is still in use, so nobody has agreed to its going.
fn is_owed(change: &pb::Change) -> bool {
    let is_update = change.action() == Action::Update;
    (change.before.as_ref())
        .is_some_and(|before| before.is_deposed() || is_update && !before.owed.is_empty())
}

/// Lists what a new object is given, with nested blocks as `disk[0].size`.
fn spell_out(path: &Path, value: &Value, differences: &mut Vec<pb::Difference>) {
    let is_block = |value: &Value| matches!(value.view(), View::Object(_));
    let holds_blocks = value
        .as_elements()
        .is_some_and(|all| all.iter().all(is_block));
    if !value.is_sensitive() && (is_block(value) || holds_blocks) {
        for (step, member) in value.steps() {
            spell_out(&path.join(step), member, differences);
        }
    } else if !value.is_null() {
        differences.push(pb::Difference {
            argument: path.to_string(),
            after: Some(value.into()),
            ..Default::default()
        });
    }
}

fn note_work(entry: &mut pb::plan::Entry, work: &pb::Work, phase: Phase) {
    entry.parks |= work.operation() == Operation::Park;
    entry
        .notes
        .extend(Some(work.note.clone()).filter(|note| !note.is_empty()));
    let loss = Some(work.irreversible.clone()).filter(|loss| !loss.is_empty());
    match phase {
        Phase::CleanUp => entry.after_commit.extend(loss),
        Phase::Apply if has_no_undo(work) => {
            let unnamed = match work.operation() {
                Operation::Delete => "the old object is deleted before the commit",
                _ => "part of the change is final before the commit",
            };
            entry
                .cannot_be_undone
                .push(loss.unwrap_or_else(|| unnamed.to_owned()));
        }
        Phase::Apply => {}
    }
}

fn output_differences(
    stored: &pb::Outputs,
    planned: &pb::Outputs,
) -> Result<Vec<pb::Difference>, pb::Diagnostic> {
    let names: BTreeSet<&String> = stored.values.keys().chain(planned.values.keys()).collect();
    let mut differences = Vec::new();
    for name in names {
        let (before, after) = (stored.values.get(name), planned.values.get(name));
        let (old, new) = (decode(before)?, decode(after)?);
        if !old.same_data(&new) || old.sensitive_paths() != new.sensitive_paths() {
            let difference = pb::Difference {
                argument: name.clone(),
                before: before.cloned(),
                after: after.cloned(),
                ..Default::default()
            };
            differences.push(redacted(difference)?);
        }
    }
    Ok(differences)
}

/// What is secret on one side is hidden on both: the other is often the same secret, or its like.
fn redacted(difference: pb::Difference) -> Result<pb::Difference, pb::Diagnostic> {
    let (before, after) = (
        decode(difference.before.as_ref())?,
        decode(difference.after.as_ref())?,
    );
    let secrets = [before.sensitive_paths(), after.sensitive_paths()].concat();
    let hide = |value: Value| {
        let value = if value.is_null() {
            value
        } else {
            value.marked_at(&secrets)
        };
        pb::Value::redacted(&value)
    };
    Ok(pb::Difference {
        before: difference.before.map(|_| hide(before)),
        after: difference.after.map(|_| hide(after)),
        ..difference
    })
}
