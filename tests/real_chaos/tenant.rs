//! A stack whose owner applies one change after another, and never helps a run along.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinHandle;
use underpin_bus::{Bus, Peer};
use underpin_proto::{self as pb, RunStatus};

use super::cluster::{as_tenant, ask};
use crate::support::{Process, RUNTIME, Scene};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// What an apply asks for. From one to the next, VMs are created, updated, replaced and deleted.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Goal {
    pub(super) web: u32,
    pub(super) workers: u32,
    pub(super) memory: u32,
    image: &'static str,
    round: u32,
    doomed: bool,
}

impl Goal {
    pub(super) fn flags(&self) -> String {
        let Self {
            web,
            workers,
            memory,
            image,
            round,
            doomed,
        } = self;
        format!(
            "-var web={web} -var workers={workers} -var memory={memory} -var image={image} \
             -var round={round} -var doomed={doomed}"
        )
    }
}

enum Activity {
    Idle,
    Applying(Process),
    /// The client has gone. The journal says how its run ends, if it started one.
    Waiting(JoinHandle<Option<pb::RunSummary>>, Option<i32>),
}

pub(super) struct Tenant {
    pub(super) name: String,
    /// That of the last run that committed.
    pub(super) reached: Option<Goal>,
    pub(super) runs: Vec<pb::RunSummary>,
    /// Applies that failed before they had started a run.
    pub(super) false_starts: usize,
    wanted: Goal,
    activity: Activity,
    random: StdRng,
}

impl Tenant {
    pub(super) fn new(number: u32, seed: u64) -> Self {
        Self {
            name: format!("t{number}"),
            reached: None,
            runs: Vec::new(),
            false_starts: 0,
            // So that the tenants are not all doomed at once.
            wanted: Goal {
                round: number,
                ..Goal::default()
            },
            activity: Activity::Idle,
            random: StdRng::seed_from_u64(seed ^ (u64::from(number + 1) << 32)),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        matches!(self.activity, Activity::Idle)
    }

    /// As far as its client knows.
    pub(super) fn is_in_a_run(&self) -> bool {
        matches!(&self.activity, Activity::Applying(apply) if apply.log().read().contains("\nRun "))
    }

    pub(super) fn apply_next(&mut self, scene: &mut Scene) {
        let (random, round) = (&mut self.random, self.wanted.round + 1);
        self.wanted = Goal {
            web: random.random_range(0..=3),
            workers: random.random_range(0..=2),
            memory: *[1024, 1024, 2048].choose(random).unwrap(),
            image: ["bookworm", "bookworm", "trixie"].choose(random).unwrap(),
            round,
            doomed: round.is_multiple_of(3),
        };
        scene.environment.insert("USER".into(), self.user());
        let apply = as_tenant(scene, &self.name).start_apply(&self.wanted.flags());
        self.activity = Activity::Applying(apply);
    }

    pub(super) fn poll(&mut self, bus: &Bus) {
        self.activity = match std::mem::replace(&mut self.activity, Activity::Idle) {
            Activity::Applying(mut apply) => match apply.has_ended() {
                false => Activity::Applying(apply),
                true => {
                    let output = apply.finish().never_says("Picking up run");
                    if !output.contains("\nRun ") {
                        eprintln!("an apply did not start its run\n{output}");
                    }
                    let run = run_at_rest(bus.clone(), self.name.clone(), self.user());
                    Activity::Waiting(RUNTIME.spawn(run), output.code)
                }
            },
            Activity::Waiting(run, code) if run.is_finished() => {
                self.judge(RUNTIME.block_on(run).unwrap(), code);
                Activity::Idle
            }
            unchanged => unchanged,
        };
    }

    /// A run may fail, but then all of it is undone, and the exit code says which it was.
    fn judge(&mut self, run: Option<pb::RunSummary>, code: Option<i32>) {
        let Some(run) = run else {
            assert_eq!(code, Some(1), "{} started no run", self.user());
            self.false_starts += 1;
            return;
        };
        match (run.status(), code) {
            (RunStatus::Committed, Some(0)) if !self.wanted.doomed => {
                self.reached = Some(self.wanted);
            }
            (RunStatus::RolledBack, Some(1)) if self.wanted.doomed => {}
            (RunStatus::RolledBack, Some(1)) => {
                let causes = run.report.as_ref().map(|report| &report.causes);
                eprintln!("faults made {} roll back: {causes:?}", self.user());
            }
            _ => panic!("{:?} gave exit code {code:?} and {run:#?}", self.wanted),
        }
        self.runs.push(run);
    }

    /// Tells this apply's run from all others in the journal.
    fn user(&self) -> String {
        format!("{}-round-{}", self.name, self.wanted.round)
    }
}

async fn run_at_rest(bus: Bus, stack: String, user: String) -> Option<pb::RunSummary> {
    let request = pb::RunsRequest {
        stack,
        open_only: false,
    };
    loop {
        let runs = ask(&bus, Peer::StateStore, &request).await.runs;
        let run = runs.into_iter().find(|run| run.started_by == user)?;
        if run.report.is_some() {
            return Some(run);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
