//! Stacks at a glance.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use underpin_proto::{self as pb, Malformed};
use utoipa::ToSchema;

use super::{PlanSummary, Run, Time, literals, text, time};
use crate::source::Checkout;
use crate::{Status, stored};

#[derive(Serialize, ToSchema)]
pub(crate) struct Stack {
    name: String,
    /// How many are in state.
    resources: u32,
    latest_run: Option<Run>,
    /// Those whose fate may still change, oldest first.
    open_plans: Vec<PlanSummary>,
    drift: Option<Drift>,
    /// Those that events have set, and that hold for later plans.
    variables: BTreeMap<String, String>,
    /// Null if the gateway has no files for it.
    source: Option<Source>,
    triggers: Vec<Trigger>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Stacks {
    /// By name.
    pub(crate) stacks: Vec<Stack>,
}

/// What the last drift check found.
#[derive(Serialize, ToSchema)]
struct Drift {
    plan: u64,
    checked: Time,
    changes: u32,
    /// The first of them.
    addresses: Vec<String>,
    /// No plan could be made.
    failed: bool,
}

#[derive(Serialize, ToSchema)]
struct Source {
    kind: SourceKind,
    url: Option<String>,
    branch: Option<String>,
    commit: Option<String>,
    revision: String,
    updated: Time,
    updated_by: String,
    /// Why the branch's newest commit is not taken.
    problem: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SourceKind {
    Pushed,
    Git,
}

#[derive(Serialize, ToSchema)]
struct Trigger {
    name: String,
    source: &'static str,
    policy: &'static str,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Secret {
    #[schema(min_length = 16, max_length = 255)]
    pub(crate) secret: String,
}

impl Stack {
    pub(crate) fn new(
        summary: pb::StackSummary,
        status: Status,
        checkout: Option<&Checkout>,
    ) -> Result<Self, Malformed> {
        let triggers = checkout.into_iter().flat_map(Checkout::triggers);
        let triggers = triggers.map(|trigger| Trigger {
            name: trigger.name.clone(),
            source: trigger.sender.name(),
            policy: trigger.policy_name(),
        });
        Ok(Self {
            resources: summary.resources,
            latest_run: summary.latest_run.as_ref().map(Run::brief),
            open_plans: PlanSummary::each(&summary.name, &status.open)?,
            drift: status.drift.map(|drift| Drift {
                plan: drift.plan,
                checked: time(drift.checked_unix_millis),
                changes: drift.changes,
                addresses: drift.addresses,
                failed: drift.failed,
            }),
            variables: literals(&status.values)?,
            source: checkout.map(|checkout| checkout.record().into()),
            triggers: triggers.collect(),
            name: summary.name,
        })
    }
}

impl From<&stored::Source> for Source {
    fn from(source: &stored::Source) -> Self {
        let git = source.git.as_ref();
        Self {
            kind: git.map_or(SourceKind::Pushed, |_| SourceKind::Git),
            url: git.map(|git| git.url.clone()),
            branch: git.map(|git| git.branch.clone()),
            commit: text(&source.commit),
            revision: source.revision.clone(),
            updated: time(source.updated_unix_millis),
            updated_by: source.pushed_by.clone(),
            problem: text(&source.problem),
        }
    }
}
