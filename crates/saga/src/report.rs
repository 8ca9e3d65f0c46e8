//! The account that a run gives of itself.

use crate::{Saga, history::Course, step::Status};
use underpin_proto::{self as pb, Operation, RunStatus, run_report::Item, step::Phase};

impl Saga {
    pub(crate) fn write_report(&self, status: RunStatus) -> pb::RunReport {
        let steps = || 0..self.progress.len();
        let mut report = pb::RunReport {
            status: status.into(),
            causes: self.causes.clone(),
            undone: steps()
                .rev()
                .filter(|&step| self.progress[step].status == Status::Undone)
                .filter_map(|step| self.item(step))
                .collect(),
            ..pb::RunReport::default()
        };
        let is_stored = matches!(self.course, Course::CleanUp | Course::Keep);
        let left = self
            .steps_left_standing()
            .filter(|&step| !(is_stored && self.is_accounted_for(step)));
        report.left = left.filter_map(|step| self.item(step)).collect();
        if is_stored {
            let changes = 0..self.plan.changes.len();
            let headlines = changes.filter_map(|change| self.headline_step(change));
            report.committed = headlines.filter_map(|step| self.item(step)).collect();
        }
        if !status.is_open() {
            let owed = steps().filter(|&step| self.is_owed(step));
            report.owed = owed.filter_map(|step| self.item(step)).collect();
        }
        report
    }

    /// Steps before the commit that changed something, or may have, and were not undone.
    pub(crate) fn steps_left_standing(&self) -> impl Iterator<Item = usize> {
        (0..self.progress.len()).filter(|&step| {
            let progress = &self.progress[step];
            self.plan.steps[step].phase() == Phase::Apply
                && match self.operation(step) {
                    Operation::Barrier | Operation::Read => false,
                    // A plain refusal of these left the object as it was.
                    Operation::Delete | Operation::Finish => {
                        progress.stands()
                            || progress.may_land_late
                            || !progress.checkpoint.is_empty()
                    }
                    _ => progress.left_a_trace(),
                }
        })
    }

    /// Whether a state that takes in all that stands tells the whole truth about this step.
    fn is_accounted_for(&self, step: usize) -> bool {
        let progress = &self.progress[step];
        let is_whole_change = !matches!(self.operation(step), Operation::Park | Operation::Finish);
        progress.stands() && !progress.undo_began && (is_whole_change || self.reaches_state(step))
    }

    /// The step that stands for the change as a whole, if the change has happened.
    fn headline_step(&self, change: usize) -> Option<usize> {
        [Operation::Create, Operation::Update, Operation::Delete]
            .into_iter()
            .filter_map(|operation| self.step_for(change, operation))
            .find(|&step| self.progress[step].stands())
    }

    fn is_owed(&self, step: usize) -> bool {
        self.plan.steps[step].phase() == Phase::CleanUp
            && !self.progress[step].stands()
            && self.reaches_state(step)
    }

    /// Whether state has, or will have, the result of the change that the step is part of.
    fn reaches_state(&self, step: usize) -> bool {
        let committed = self.course == Course::CleanUp;
        self.change_of(step)
            .is_some_and(|change| self.is_superseded(change, committed))
    }

    fn item(&self, step: usize) -> Option<Item> {
        let change = &self.plan.changes[self.change_of(step)?];
        let progress = &self.progress[step];
        let summary = match &progress.success {
            Some(success) if progress.undo_summary.is_empty() => &success.summary,
            _ => &progress.undo_summary,
        };
        Some(Item {
            address: change.address().to_owned(),
            action: change.action,
            operation: self.operation(step).into(),
            summary: summary.clone(),
            problem: progress.problem.clone(),
        })
    }
}
