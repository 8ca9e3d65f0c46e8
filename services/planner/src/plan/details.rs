//! All that a plan found, secrets included, for a saved plan to be shown in Terraform's format.

use underpin_language::Mode;
use underpin_proto as pb;
use underpin_proto::{Action, Impact};

use super::finding::Finding;
use super::scope::{Purpose, Scope};
use super::subject::Subject;
use super::summary::headline;
use super::survey::Surveyed;
use crate::store::now_millis;

pub(super) fn of(surveyed: &Surveyed, outputs: &pb::Outputs, scope: &Scope) -> pb::PlanDetails {
    let mut all: Vec<_> = surveyed.findings.iter().zip(&surveyed.subjects).collect();
    all.sort_by_key(|(finding, _)| &finding.instance);
    let variables = surveyed.variables.iter();
    pb::PlanDetails {
        items: all.into_iter().map(item).collect(),
        variables: (variables.map(|(name, value)| (name.clone(), value.into()))).collect(),
        outputs_before: outputs.values.clone(),
        outputs_after: surveyed.outputs.values.clone(),
        unix_millis: now_millis(),
        refresh_only: scope.purpose == Purpose::Refresh,
    }
}

fn item((finding, subject): (&Finding, &Subject)) -> pb::plan_details::Item {
    let (change, stored) = (&finding.change, finding.stored.as_ref());
    let resource = change.resource().or(stored.map(|it| &it.resource));
    let resource = resource.cloned().unwrap_or_default();
    let stored = stored.and_then(|stored| stored.attributes().cloned());
    let remains = change.after.is_some() && !finding.vanished;
    let after = remains.then(|| (&finding.attributes).into());
    let before = match finding.instance.mode() {
        Mode::Data if change.action() == Action::None => after.clone(),
        _ if finding.forgotten => stored.clone(),
        _ => finding.live().and_then(|live| live.attributes.clone()),
    };
    let forcing = (finding.differences.iter()).filter(|each| each.impact() == Impact::Replace);
    pb::plan_details::Item {
        entry: Some(headline(finding, subject)),
        provider: resource.provider,
        deposed: resource.key.unwrap_or_default().deposed,
        stored,
        before,
        after,
        replaced_for: forcing.map(|each| each.argument.clone()).collect(),
        depends_on: resource.depends_on,
    }
}
