//! Whether a plan may be applied with nobody looking. No I/O and no clock.

use underpin_language::InstanceAddress;
use underpin_proto::{self as pb, Action, plan::Entry};

use crate::stored::{Inbox, Proposal, Rules, Streak, Totals};

/// NetBox events that come this soon after a run may be its own doing.
const ECHO_MILLIS: i64 = 10 * 60 * 1000;
const REPEATS_MAX: u32 = 2;
const STREAK_MAX: u32 = 20;
const WRITTEN_MAX: usize = 200;

impl Rules {
    pub const APPROVE: Self = Self {
        needs_approval: true,
        max_changes: None,
    };

    pub(crate) fn strictest(self, other: Self) -> Self {
        let limits = self.max_changes.into_iter().chain(other.max_changes);
        Self {
            needs_approval: self.needs_approval || other.needs_approval,
            max_changes: limits.min(),
        }
    }
}

impl Totals {
    pub(crate) fn of(plan: &pb::Plan) -> Self {
        let count = |is_one: fn(&Entry) -> bool| count(plan, is_one);
        Self {
            create: count(|it| it.action() == Action::Create),
            update: count(|it| it.action() == Action::Update),
            replace: count(|it| it.action() == Action::Replace),
            delete: count(|it| it.action() == Action::Delete),
            moved: count(|it| !it.moved_from.is_empty()),
            imported: count(|it| !it.imported.is_empty()),
            forgotten: count(|it| it.forgotten),
            unchanged: plan.unchanged,
        }
    }
}

/// Reading a data source changes nothing.
pub(crate) fn changes(plan: &pb::Plan) -> impl Iterator<Item = &Entry> {
    let entries = plan.entries.iter();
    entries.filter(|entry| entry.action() != Action::Read)
}

fn count(plan: &pb::Plan, is_one: impl Fn(&Entry) -> bool) -> u32 {
    changes(plan).filter(|entry| is_one(entry)).count() as u32
}

/// Empty if the change may start at once. `latest` is the stack's latest run.
pub(crate) fn reasons_to_wait(
    inbox: &Inbox,
    change: &Proposal,
    plan: &pb::Plan,
    latest: Option<&pb::RunSummary>,
) -> Vec<String> {
    let rules = change.rules.unwrap_or(Rules::APPROVE);
    let mut reasons = Vec::new();
    if rules.needs_approval {
        reasons.push("its policy asks for approval".to_owned());
    } else if inbox.held_revisions.contains(&change.revision) {
        reasons.push("its files have not been approved".to_owned());
    }
    let totals = Totals::of(plan);
    // A delete that is owed was committed by an earlier run.
    let destroyed = count(plan, |it| it.action() == Action::Delete && !it.owed);
    let weighty = [
        ("destroy", destroyed),
        ("replace", totals.replace),
        ("import", totals.imported),
        ("forget", totals.forgotten),
    ];
    for (verb, count) in weighty {
        match count {
            0 => {}
            1 => reasons.push(format!("it would {verb} 1 resource")),
            count => reasons.push(format!("it would {verb} {count} resources")),
        }
    }
    let count = changes(plan).count();
    if let Some(limit) = rules.max_changes.filter(|&limit| count > limit as usize) {
        reasons.push(format!("max_changes is {limit}, and it has {count}"));
    }
    if latest.is_some_and(|run| run.destroy && took_effect(run.status())) {
        reasons.push("the stack's latest run destroyed it".to_owned());
    }
    if change.streak.as_ref().is_some_and(Streak::is_a_loop) {
        reasons.push("the stack's own writes to NetBox seem to keep triggering it".to_owned());
    }
    reasons
}

pub(crate) fn took_effect(status: pb::RunStatus) -> bool {
    use pb::RunStatus::{Committed, CommittedWithOwedWork, Kept};
    matches!(status, Committed | CommittedWithOwedWork | Kept)
}

impl Streak {
    /// An event does not tell a run's write from a person's, since both may use one NetBox
    /// account. So a loop is known by its shape.
    pub(crate) fn after(before: Option<&Self>, change: &Proposal, plan: &pb::Plan) -> Self {
        let writes = changes(plan).filter(|entry| entry.action() != Action::None);
        let addresses = writes.map(|entry| &entry.address);
        let written = addresses.filter(|address| is_in_netbox(address));
        let mut streak = Self {
            written: written.take(WRITTEN_MAX).cloned().collect(),
            ..Self::default()
        };
        let may_be_its_echo = |before: &&Self| {
            change.only_echoes
                && !before.written.is_empty()
                && change.created_unix_millis < before.ended_unix_millis + ECHO_MILLIS
        };
        if let Some(before) = before.filter(may_be_its_echo) {
            streak.runs = before.runs + 1;
            if streak.written.iter().any(|it| before.written.contains(it)) {
                streak.repeats = before.repeats + 1;
            }
        }
        streak
    }

    fn is_a_loop(&self) -> bool {
        !self.written.is_empty() && (self.repeats > REPEATS_MAX || self.runs >= STREAK_MAX)
    }
}

fn is_in_netbox(address: &str) -> bool {
    let address = address.parse::<InstanceAddress>();
    address.is_ok_and(|address| address.resource().type_name().starts_with("netbox_"))
}
