//! Which steps the run's course calls for, and which of them may start now.

use crate::{
    Saga,
    history::Course,
    ready::Ready,
    step::{Direction, Status},
};
use underpin_proto::{Operation, step::Phase};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    /// Nothing to do here: whatever waits for it may go on.
    Pass,
    Work,
    /// It failed for good, and holds up whatever waits for it.
    Block,
}

pub(crate) struct Agenda {
    pub(crate) direction: Direction,
    pub(crate) ready: Ready,
    duties: Vec<Duty>,
    waits_for: Vec<usize>,
    followers: Vec<Vec<usize>>,
    outstanding: usize,
}

impl Agenda {
    fn new(saga: &Saga, direction: Direction, duties: Vec<Duty>) -> Self {
        let mut agenda = Self {
            direction,
            ready: Ready::for_plan(&saga.plan),
            waits_for: vec![0; duties.len()],
            followers: vec![Vec::new(); duties.len()],
            outstanding: duties.iter().filter(|&&duty| duty != Duty::Pass).count(),
            duties,
        };
        for (later, step) in saga.plan.steps.iter().enumerate() {
            for &earlier in &step.after {
                let (first, then) = match direction {
                    Direction::Do => (earlier as usize, later),
                    Direction::Undo => (later, earlier as usize),
                };
                agenda.followers[first].push(then);
                agenda.waits_for[then] += 1;
            }
        }
        let free = (0..agenda.duties.len()).filter(|&step| agenda.waits_for[step] == 0);
        agenda.admit(free.collect());
        agenda
    }

    pub(crate) fn complete(&mut self, step: usize) {
        self.outstanding -= 1;
        self.duties[step] = Duty::Pass;
        self.admit(vec![step]);
    }

    pub(crate) fn followers(&self, step: usize) -> &[usize] {
        &self.followers[step]
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.outstanding == 0
    }

    fn admit(&mut self, mut free: Vec<usize>) {
        while let Some(step) = free.pop() {
            match self.duties[step] {
                Duty::Block => {}
                Duty::Work => self.ready.insert(step),
                Duty::Pass => {
                    for &follower in &self.followers[step] {
                        self.waits_for[follower] -= 1;
                        if self.waits_for[follower] == 0 {
                            free.push(follower);
                        }
                    }
                }
            }
        }
    }
}

impl Saga {
    /// Call it while no job is running: what to undo depends on how those end.
    pub(crate) fn draw_up_agenda(&self) -> Agenda {
        let steps = 0..self.progress.len();
        let forward = |phase| {
            let duties = steps.clone().map(|step| self.forward_duty(step, phase));
            Agenda::new(self, Direction::Do, duties.collect())
        };
        match self.course {
            Course::Forward => forward(Phase::Apply),
            Course::CleanUp => forward(Phase::CleanUp),
            Course::RollBack | Course::Keep => {
                let kept = self.kept_steps();
                let duties = steps.map(|step| match kept[step] {
                    true => Duty::Pass,
                    false => self.undo_duty(step),
                });
                Agenda::new(self, Direction::Undo, duties.collect())
            }
        }
    }

    fn forward_duty(&self, step: usize, phase: Phase) -> Duty {
        if self.plan.steps[step].phase() != phase || self.operation(step) == Operation::Barrier {
            return Duty::Pass;
        }
        match self.progress[step].status {
            Status::Done => Duty::Pass,
            Status::Failed => Duty::Block,
            _ => Duty::Work,
        }
    }

    fn undo_duty(&self, step: usize) -> Duty {
        let progress = &self.progress[step];
        let has_undo = matches!(
            self.operation(step),
            Operation::Create | Operation::Update | Operation::Park
        );
        if !has_undo || !progress.left_a_trace() {
            Duty::Pass
        } else if progress.status == Status::UndoFailed {
            Duty::Block
        } else {
            Duty::Work
        }
    }

    /// The steps that stay though the run does not commit, and all that they rest on.
    fn kept_steps(&self) -> Vec<bool> {
        let mut kept = vec![false; self.progress.len()];
        let follows_a_loss = self.steps_that_follow_a_loss();
        for step in (0..kept.len()).rev() {
            kept[step] |= self.progress[step].stands()
                && match (self.course, self.operation(step)) {
                    (Course::Keep, Operation::Create | Operation::Update) => true,
                    // Removing it would leave neither the old object nor the new one.
                    (_, Operation::Create) => follows_a_loss[step] || self.old_one_is_gone(step),
                    _ => false,
                };
            if kept[step] && !self.plan.steps[step].only_delays {
                for &earlier in &self.plan.steps[step].after {
                    kept[earlier as usize] = true;
                }
            }
        }
        kept
    }

    /// Whether the object that the step's change started from has been deleted.
    pub(crate) fn old_one_is_gone(&self, step: usize) -> bool {
        self.change_of(step)
            .and_then(|change| self.step_for(change, Operation::Delete))
            .is_some_and(|delete| self.progress[delete].stands())
    }

    /// For each step, whether an object has been deleted to make way for it.
    fn steps_that_follow_a_loss(&self) -> Vec<bool> {
        let mut follows = Vec::with_capacity(self.progress.len());
        for step in &self.plan.steps {
            let is_loss = |&earlier: &u32| {
                let earlier = earlier as usize;
                match self.operation(earlier) {
                    Operation::Delete => self.progress[earlier].stands(),
                    Operation::Barrier => follows[earlier],
                    _ => false,
                }
            };
            let after_a_loss = !step.only_delays && step.after.iter().any(is_loss);
            follows.push(after_a_loss);
        }
        follows
    }
}
