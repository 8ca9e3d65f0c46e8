//! Reads the journal as it grows, and checks order and limits. It shares no code with the saga.

use crate::target::Thing;
use crate::world::World;
use crate::{Invariant, reckoning};
use std::collections::{BTreeMap, BTreeSet};
use underpin_proto::record::{self, Event, steered::Course};
use underpin_proto::{self as pb, Operation, RunStatus, outcome::Kind, step::Phase};

#[derive(Clone, Default)]
pub(crate) struct StepAccount {
    running: Option<u32>,
    pub(crate) tried: bool,
    pub(crate) done: bool,
    pub(crate) undo_tried: bool,
    undone: bool,
    pub(crate) made: Option<Thing>,
}

#[derive(Default)]
pub(crate) struct RunAccount {
    pub(crate) id: String,
    pub(crate) plan: pb::RunPlan,
    pub(crate) stored_before: Vec<pb::Resource>,
    pub(crate) steps: Vec<StepAccount>,
    parallelism: usize,
    taken: bool,
    failed: bool,
    committed: bool,
    /// The steps and attempts of each job.
    jobs: Vec<Vec<(usize, u32)>>,
}

#[derive(Default)]
pub(crate) struct Audit {
    open: Option<RunAccount>,
    /// The serials of things of which some report has said that their fate is unsure.
    pub(crate) in_doubt: BTreeSet<u32>,
}

impl Audit {
    pub(crate) fn is_open(&self, run: &str) -> bool {
        self.open.as_ref().is_some_and(|open| open.id == run)
    }

    pub(crate) fn follow(&mut self, world: &World, append: &pb::AppendRequest) {
        for record in &append.records {
            let Some(event) = &record.event else { continue };
            if let Event::Started(started) = event {
                self.open = Some(RunAccount::new(world, &record.run, started));
            }
            let Some(run) = &mut self.open else { continue };
            world.note(|| format!("journal {}: {}", append.id, run.describe(event)));
            run.follow(world, event);
            if let Event::Ended(report) = event {
                reckoning::after_run(world, run, report, &mut self.in_doubt);
                self.open = None;
            }
        }
    }

    pub(crate) fn admit(&mut self, world: &World, job: &pb::Job) {
        if let Some(run) = self.open.as_mut().filter(|run| run.id == job.run) {
            run.admit(world, job);
        }
    }
}

impl RunAccount {
    fn new(world: &World, id: &str, started: &record::Started) -> Self {
        let plan = started.plan.clone().unwrap_or_default();
        Self {
            id: id.to_owned(),
            steps: vec![StepAccount::default(); plan.steps.len()],
            plan,
            stored_before: world.stores.state().resources,
            parallelism: started.parallelism as usize,
            ..Self::default()
        }
    }

    fn follow(&mut self, world: &World, event: &Event) {
        match event {
            Event::Taken(_) => {
                if std::mem::replace(&mut self.taken, true) {
                    world.count("run taken over");
                }
                self.steps.iter_mut().for_each(|step| step.running = None);
            }
            Event::Attempted(attempted) => {
                let index = attempted.step as usize;
                let fault = match attempted.undo {
                    true => self.objection_to_undo(index),
                    false => self.objection_to_start(index),
                };
                if let Some(fault) = fault {
                    let detail = format!("{} {fault}", self.name(index));
                    world.violate(Invariant::StepsInOrder, detail);
                }
                let step = &mut self.steps[index];
                step.running = Some(attempted.attempt);
                step.tried = true;
                step.undo_tried |= attempted.undo;
            }
            Event::Settled(settled) => self.settle(world, settled),
            Event::Evaluated(_) => world.count("deferred change evaluated"),
            Event::Failed(_) => self.failed = true,
            Event::Steered(steered) => {
                self.failed = steered.course() != Course::Forward;
                if !self.failed {
                    world.count("paused run resumed");
                }
                if self.steps.iter().any(|step| step.running.is_some()) {
                    world.count("run turned while steps ran");
                }
            }
            Event::Committed(_) => self.committed = true,
            Event::Halted(report) | Event::Ended(report) => world.count(ending(report.status())),
            _ => {}
        }
    }

    fn settle(&mut self, world: &World, settled: &record::Settled) {
        let index = settled.step as usize;
        let outcome = settled.outcome.clone().unwrap_or_default();
        let step = &mut self.steps[index];
        step.running = None;
        match (outcome.kind(), settled.undo) {
            (Kind::Done, false) => {
                step.done = true;
                step.made = Thing::of(outcome.object.as_ref());
            }
            (Kind::Done, true) => {
                step.undone = true;
                world.count(match self.plan.steps[index].operation() {
                    Operation::Create => "create undone",
                    Operation::Park => "parking undone",
                    _ => "update undone",
                });
            }
            (Kind::Transient | Kind::Unknown, _) if !settled.retry => {
                world.count("step ran out of attempts");
            }
            _ => {}
        }
    }

    fn objection_to_start(&self, index: usize) -> Option<String> {
        if self.failed || self.steps[index].done {
            return Some("starts after a failure, or after its own success".to_owned());
        }
        if self.committed != (self.plan.steps[index].phase() == Phase::CleanUp) {
            return Some("starts on the wrong side of the commit".to_owned());
        }
        let is_due =
            |&step: &usize| self.plan.steps[step].change.is_some() && !self.steps[step].done;
        let due = self.ancestors(index, true).into_iter().find(is_due)?;
        Some(format!("starts before {}", self.name(due)))
    }

    fn objection_to_undo(&self, index: usize) -> Option<String> {
        use Operation::{Create, Delete, Park, Update};
        let planned = &self.plan.steps[index];
        (0..self.steps.len()).find_map(|other| {
            let (step, account) = (&self.plan.steps[other], &self.steps[other]);
            let fault = match step.operation() {
                Delete if step.change == planned.change && account.done => {
                    (planned.operation() == Create && self.steps[index].done)
                        .then_some("is undone though it leaves nothing, after")
                }
                Create | Update | Park if account.tried && !account.undone => {
                    (self.ancestors(other, false).contains(&index)).then_some("is undone before")
                }
                _ => None,
            };
            Some(format!("{} {}", fault?, self.name(other)))
        })
    }

    /// All that a step waits for; without delays, all that it rests on.
    fn ancestors(&self, index: usize, with_delays: bool) -> BTreeSet<usize> {
        let (mut found, mut open) = (BTreeSet::new(), vec![index]);
        while let Some(step) = open.pop().map(|step| &self.plan.steps[step]) {
            if with_delays || !step.only_delays {
                let earlier = step.after.iter().map(|&earlier| earlier as usize);
                open.extend(earlier.filter(|&earlier| found.insert(earlier)));
            }
        }
        found
    }

    fn admit(&mut self, world: &World, job: &pb::Job) {
        let attempts = job
            .tasks
            .iter()
            .map(|task| (task.step as usize, task.attempt));
        self.jobs.push(attempts.collect());
        let is_running =
            |&(step, attempt): &(usize, u32)| self.steps[step].running == Some(attempt);
        self.jobs.retain(|job| job.iter().any(is_running));

        let check = |what: &str, used: usize, room: usize| {
            let detail = || format!("{what} is at {used}, with room for {room}");
            world.require(used <= room, Invariant::LimitsHold, detail);
        };
        let work = |step: usize| self.plan.steps[step].work.iter();
        let mut users = BTreeMap::<_, usize>::new();
        for job in &self.jobs {
            let limits = job
                .iter()
                .flat_map(|&(step, _)| work(step))
                .flat_map(|work| &work.limits);
            for limit in BTreeSet::from_iter(limits.map(|limit| (&limit.key, limit.capacity))) {
                *users.entry(limit).or_default() += 1;
            }
        }
        for ((key, capacity), used) in users {
            check(key, used, capacity as usize);
            if used > 1 {
                world.count("limit shared to the full");
            }
        }
        if self.parallelism > 0 {
            check("parallelism", self.jobs.len(), self.parallelism);
        }
        for work in job.tasks.iter().flat_map(|task| work(task.step as usize)) {
            let room = if work.batch_key.is_empty() {
                1
            } else {
                work.batch_size
            };
            check("a batch", job.tasks.len(), room as usize);
        }
        if job.tasks.len() > 1 {
            world.count("steps batched");
        }
    }

    pub(crate) fn address(&self, step: usize) -> &str {
        let change = self.plan.steps[step].change;
        change.map_or("", |change| self.plan.changes[change as usize].address())
    }

    fn name(&self, step: usize) -> String {
        let operation = self.plan.steps[step].operation();
        format!("step {step} ({operation:?} {})", self.address(step))
    }

    fn describe(&self, event: &Event) -> String {
        let name = |step: u32, undo: bool| {
            let prefix = if undo { "undo of " } else { "" };
            format!("{prefix}{}", self.name(step as usize))
        };
        match event {
            Event::Started(_) => {
                let steps = self.plan.steps.iter().enumerate().map(|(index, step)| {
                    let (name, phase) = (self.name(index), step.phase());
                    format!("\n{:16}{name}, {phase:?}, after {:?}", "", step.after)
                });
                format!("{} starts{}", self.id, String::from_iter(steps))
            }
            Event::Taken(_) => "taken".to_owned(),
            Event::Evaluated(it) => format!("change {} is evaluated", it.change),
            Event::Attempted(it) => format!("{}, attempt {}", name(it.step, it.undo), it.attempt),
            Event::Checkpointed(it) => format!("{} saves a checkpoint", name(it.step, false)),
            Event::Settled(it) => {
                let kind = it
                    .outcome
                    .as_ref()
                    .map(pb::Outcome::kind)
                    .unwrap_or_default();
                format!("{} is {kind:?}", name(it.step, it.undo))
            }
            Event::Failed(_) => "the run has failed".to_owned(),
            Event::Steered(it) => format!("the run turns: {:?}", it.course()),
            Event::Halted(it) | Event::Ended(it) => {
                let [left, owed] = [&it.left, &it.owed]
                    .map(|items| Vec::from_iter(items.iter().map(|item| &item.address)));
                format!("{:?}, left {left:?}, owed {owed:?}", it.status())
            }
            other => format!("{other:?}"),
        }
    }
}

fn ending(status: RunStatus) -> &'static str {
    match status {
        RunStatus::Paused => "run paused",
        RunStatus::NeedsAttention => "run needed attention",
        RunStatus::Committed => "run committed",
        RunStatus::CommittedWithOwedWork => "run committed with owed work",
        RunStatus::RolledBack => "run rolled back",
        RunStatus::PartlyRolledBack => "run partly rolled back",
        RunStatus::Kept => "run kept",
        going => unreachable!("a run came to rest as {going:?}"),
    }
}
