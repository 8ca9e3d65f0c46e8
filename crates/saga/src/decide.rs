//! What the run does about each thing that happens to it.

use crate::{
    Saga,
    history::Course,
    step::{Direction, Status},
};
use underpin_proto::{
    self as pb, RunStatus,
    outcome::Kind,
    record::{self, steered},
    steer_request::Order,
};

/// How often a target may set one step back before it counts as failed.
const ATTEMPTS_MAX: u32 = 5;
/// A lost worker says nothing about the step, so far more of those are borne.
const SILENCES_MAX: u32 = 30;

/// News from an attempt that is no longer the step's latest is ignored.
#[derive(Debug)]
pub enum Event {
    Taken(record::Taken),
    Asked(record::Asked),
    Evaluated(Box<record::Evaluated>),
    /// The files are evaluated to the end.
    Outputs(pb::Outputs),
    /// Something outside any step went wrong.
    Failed(Vec<pb::Diagnostic>),
    Checkpoint {
        step: u32,
        attempt: u32,
        checkpoint: Vec<u8>,
    },
    Outcome {
        step: u32,
        attempt: u32,
        outcome: Box<pb::Outcome>,
    },
    /// The worker's lease ran out.
    Silence {
        step: u32,
        attempt: u32,
    },
    /// The wait that [`Command::Rest`] asked for is over.
    Rested {
        step: u32,
    },
}

#[derive(Debug)]
pub enum Command {
    /// Queue this job, once its planner and lease are filled in.
    Dispatch(Box<pb::Job>),
    /// Wait, longer for more setbacks, then send [`Event::Rested`].
    Rest { step: u32, setbacks: u32 },
    /// References to this instance can now be evaluated.
    Supply {
        address: String,
        attributes: pb::Value,
    },
}

#[derive(Debug, Default)]
pub struct Decision {
    pub records: Vec<pb::Record>,
    pub commands: Vec<Command>,
}

/// Why an order cannot be carried out.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it has ended")]
    Ended,
    #[error("it has committed, and only its clean-up is left")]
    Committed,
    #[error("it is already committing what succeeded")]
    Keeping,
}

impl Saga {
    pub fn handle(&mut self, event: Event) {
        if self.has_ended() {
            return;
        }
        match event {
            Event::Taken(taken) => self.record(record::Event::Taken(taken)),
            Event::Asked(asked) => self.record(record::Event::Asked(asked)),
            Event::Evaluated(evaluated) => {
                let change = evaluated.change as usize;
                if change < self.plan.changes.len() && !self.is_evaluated(change) {
                    self.record(record::Event::Evaluated(*evaluated));
                }
            }
            Event::Outputs(outputs) => self.outputs = Some(outputs),
            Event::Failed(causes) if self.is_going_forward() => self.fail(causes),
            Event::Failed(_) => {}
            Event::Checkpoint {
                step,
                attempt,
                checkpoint,
            } => {
                if self.running(step, attempt).is_some() {
                    self.record(record::Event::Checkpointed(record::Checkpointed {
                        step,
                        checkpoint,
                    }));
                }
            }
            Event::Outcome {
                step,
                attempt,
                outcome,
            } => {
                if let Some(direction) = self.running(step, attempt) {
                    let setbacks = self.traffic.setbacks.entry(step as usize).or_default();
                    setbacks.reported += 1;
                    let retry = matches!(outcome.kind(), Kind::Unknown | Kind::Transient)
                        && setbacks.reported < ATTEMPTS_MAX;
                    self.settle(step as usize, direction, *outcome, retry);
                }
            }
            Event::Silence { step, attempt } => {
                if let Some(direction) = self.running(step, attempt) {
                    let setbacks = self.traffic.setbacks.entry(step as usize).or_default();
                    setbacks.silences += 1;
                    let retry = setbacks.silences < SILENCES_MAX;
                    self.settle(step as usize, direction, silence(), retry);
                }
            }
            Event::Rested { step } => {
                if let (true, Some(agenda)) = (
                    self.traffic.resting.remove(&(step as usize)),
                    &mut self.agenda,
                ) {
                    agenda.ready.insert(step as usize);
                }
            }
        }
    }

    pub fn obey(&mut self, order: Order) -> Result<(), Refusal> {
        let halted = self.is_at_rest();
        match (order, self.course) {
            _ if self.has_ended() => return Err(Refusal::Ended),
            (Order::Interrupt, _) if self.is_going_forward() => {
                self.fail(vec![pb::Diagnostic::error("the run was interrupted")]);
            }
            (Order::Resume, Course::Forward) if halted => self.turn(steered::Course::Forward),
            (Order::Resume | Order::RollBack, Course::RollBack) if halted => {
                self.turn(steered::Course::RollBack);
            }
            (Order::RollBack, Course::Forward) => self.turn(steered::Course::RollBack),
            (Order::Keep, Course::Forward | Course::RollBack) => self.turn(steered::Course::Keep),
            (Order::RollBack | Order::Keep, Course::CleanUp) => return Err(Refusal::Committed),
            (Order::RollBack, Course::Keep) => return Err(Refusal::Keeping),
            // It is doing that already.
            (Order::Interrupt | Order::Resume | Order::RollBack | Order::Keep, _) => {}
        }
        Ok(())
    }

    /// Starts all that can start, and hands over what was decided since the last call.
    pub fn decide(&mut self, unix_millis: i64) -> Decision {
        while !self.is_at_rest() && self.advance(unix_millis) {}
        let mut decision = std::mem::take(&mut self.decision);
        for record in &mut decision.records {
            record.unix_millis = unix_millis;
        }
        decision
    }

    /// Whether only [`Event::Evaluated`] or [`Event::Outputs`] can move the run on.
    pub fn awaits_evaluation(&self) -> bool {
        self.is_going_forward() && self.is_idle()
    }

    fn is_idle(&self) -> bool {
        !self.traffic.has_jobs() && self.traffic.resting.is_empty()
    }

    /// Returns whether the course changed, so that there may be more to do.
    fn advance(&mut self, unix_millis: i64) -> bool {
        let has_failed = self.course == Course::Forward && !self.causes.is_empty();
        if (has_failed || self.agenda.is_none()) && self.traffic.has_jobs() {
            return false;
        }
        if has_failed {
            match self.on_failure {
                pb::OnFailure::Rollback => self.turn(steered::Course::RollBack),
                pb::OnFailure::Pause => self.halt(RunStatus::Paused),
            }
            return true;
        }
        if self.agenda.is_none() {
            self.agenda = Some(self.draw_up_agenda());
        }
        self.dispatch();
        if !self.is_idle() {
            return false;
        }
        let complete = self
            .agenda
            .as_ref()
            .is_some_and(|agenda| agenda.is_complete());
        match self.course {
            Course::Forward if !complete || self.wants_evaluation() => return false,
            Course::Forward => {
                let change = self.commit_change(unix_millis);
                self.record_with(record::Event::Committed(record::Committed {}), Some(change));
            }
            Course::CleanUp if complete => self.end(RunStatus::Committed, None),
            Course::CleanUp => self.end(RunStatus::CommittedWithOwedWork, None),
            Course::RollBack if !complete => self.halt(RunStatus::NeedsAttention),
            Course::RollBack | Course::Keep => {
                let status = match self.course {
                    Course::Keep => RunStatus::Kept,
                    _ if self.steps_left_standing().next().is_some() => RunStatus::PartlyRolledBack,
                    _ => RunStatus::RolledBack,
                };
                self.end(status, Some(self.remainder_change(unix_millis)));
            }
        }
        true
    }

    fn running(&self, step: u32, attempt: u32) -> Option<Direction> {
        let progress = self.progress.get(step as usize)?;
        match progress.status {
            Status::Running(direction) if progress.attempt == attempt => Some(direction),
            _ => None,
        }
    }

    fn settle(&mut self, step: usize, direction: Direction, outcome: pb::Outcome, retry: bool) {
        let outcome = self.vetted(step, direction, outcome);
        let done = outcome.kind() == Kind::Done;
        let cause = outcome.problem.clone();
        let cleaned_up =
            (done && self.course == Course::CleanUp).then(|| self.clean_up_change(step, &outcome));
        let settled = record::Settled {
            step: step as u32,
            outcome: Some(outcome),
            undo: direction == Direction::Undo,
            retry,
        };
        self.record_with(record::Event::Settled(settled), cleaned_up);
        self.traffic.leave(step);

        // With no agenda the run has turned, and the next agenda will take this step as it stands.
        let Some(agenda) = &mut self.agenda else {
            return;
        };
        if done {
            agenda.complete(step);
            self.supply(step);
        } else if retry {
            self.traffic.resting.insert(step);
            let setbacks = self
                .traffic
                .setbacks
                .get(&step)
                .map_or(0, |so_far| so_far.reported);
            let step = step as u32;
            self.decision
                .commands
                .push(Command::Rest { step, setbacks });
        } else if self.course == Course::Forward {
            self.fail(cause.into_iter().collect());
        }
    }

    /// Makes sure that a success has its object, and that a setback says where and why.
    fn vetted(&self, step: usize, direction: Direction, mut outcome: pb::Outcome) -> pb::Outcome {
        use pb::Operation::*;
        let makes_object = matches!(self.operation(step), Create | Update | Finish | Read);
        if outcome.kind() == Kind::Done {
            if direction == Direction::Undo || !makes_object || outcome.object.is_some() {
                return outcome;
            }
            outcome.set_kind(Kind::Failed);
        }
        let problem = outcome.problem.get_or_insert_with(|| {
            pb::Diagnostic::error("the executor gave neither a result nor a reason")
        });
        if let Some(change) = self
            .change_of(step)
            .map(|change| &self.plan.changes[change])
        {
            change.address().clone_into(&mut problem.address);
            problem.location.clone_from(&change.location);
        }
        outcome
    }

    fn supply(&mut self, step: usize) {
        if self.wants_evaluation()
            && let Some((address, attributes)) = self.result_of(step)
        {
            let (address, attributes) = (address.to_owned(), attributes.clone());
            self.decision.commands.push(Command::Supply {
                address,
                attributes,
            });
        }
    }

    fn fail(&mut self, causes: Vec<pb::Diagnostic>) {
        self.record(record::Event::Failed(record::Failed { causes }));
    }

    fn turn(&mut self, course: steered::Course) {
        self.record(record::Event::Steered(record::Steered {
            course: course.into(),
        }));
    }

    fn halt(&mut self, status: RunStatus) {
        self.record(record::Event::Halted(self.write_report(status)));
    }

    fn end(&mut self, status: RunStatus, change: Option<pb::StateChange>) {
        self.record_with(record::Event::Ended(self.write_report(status)), change);
    }

    pub(crate) fn record(&mut self, event: record::Event) {
        self.record_with(event, None);
    }

    fn record_with(&mut self, event: record::Event, state_change: Option<pb::StateChange>) {
        // Checked here as on replay, so that a bug cannot journal what recovery would refuse.
        if let Err(broken) = self.apply(&event) {
            panic!("the saga decided something that it forbids: {broken}");
        }
        self.decision.records.push(pb::Record {
            run: self.run.clone(),
            unix_millis: 0,
            state_change,
            event: Some(event),
        });
    }
}

fn silence() -> pb::Outcome {
    let problem = pb::Diagnostic::error("the executor went silent")
        .with_hint("look in its log for why it stops or cannot reach the bus");
    pb::Outcome {
        kind: Kind::Unknown.into(),
        problem: Some(problem),
        ..pb::Outcome::default()
    }
}
