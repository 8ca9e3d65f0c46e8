//! Serves the dialects that need a user's machine from the submitter's own callback.
//!
//! A submitter cannot take jobs from a queue, or call the planner that drives a run. So that planner
//! calls, in turns: each answers the worker's last report, and returns with its next. The worker
//! itself is the same as a service's, and so are its lease, its checkpoints and its fencing.

use crate::calls::{self, Services};
use crate::cells::NoStore;
use crate::contract::Equipped;
use crate::lease::{Line, PlannerLease};
use crate::service::Service;
use crate::{Cells, Executor, Machine, Problem, with_machine, worker};
use async_trait::async_trait;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::{sync::watch, task::JoinSet, time::timeout};
use tracing::Instrument;
use underpin_bus::{CallError, Refusal, Router};
use underpin_proto as pb;

/// It reads for any plan, but works only for the runs that it [admits](Self::admit).
#[must_use = "its jobs are cut off when it is dropped"]
pub struct Host(Arc<Hosted>);

struct Hosted {
    /// By the executor's name.
    services: BTreeMap<&'static str, Arc<Service>>,
    work: Mutex<Work>,
}

#[derive(Default)]
struct Work {
    runs: BTreeSet<String>,
    workers: BTreeMap<String, PlannersEnd>,
    tasks: JoinSet<()>,
}

/// The sequence of a report, and whether its worker still held the job.
type Verdict = (u64, bool);

#[derive(Clone)]
struct PlannersEnd {
    reports: watch::Receiver<pb::Report>,
    verdicts: watch::Sender<Verdict>,
}

struct WorkersEnd {
    reports: watch::Sender<pb::Report>,
    verdicts: watch::Receiver<Verdict>,
}

impl Host {
    pub fn new(executors: impl IntoIterator<Item = Arc<dyn Executor>>, machine: &Machine) -> Self {
        let service = |executor: Arc<dyn Executor>| {
            let (name, mut dialects) = (executor.name(), executor.dialects());
            dialects.retain(|dialect| dialect.needs_machine);
            let executor = with_machine(Arc::new(Equipped { executor, dialects }), machine.clone());
            (
                name,
                Arc::new(Service::new(executor, Cells(Arc::new(NoStore)))),
            )
        };
        Self(Arc::new(Hosted {
            services: executors.into_iter().map(service).collect(),
            work: Mutex::default(),
        }))
    }

    /// Adds its calls to those of the submitter's callback.
    pub fn route(&self, router: Router) -> Router {
        let (described, working) = (Arc::clone(&self.0), Arc::clone(&self.0));
        calls::route_reads(&self.0, router)
            .on(move |_: pb::MachineRequest| std::future::ready(Ok(described.describe())))
            .on(move |turn| Arc::clone(&working).take_turn(turn))
    }

    /// Lets this run write and run commands here.
    pub fn admit(&self, run: &str) {
        self.0.work().runs.insert(run.to_owned());
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        *self.0.work() = Work::default();
    }
}

impl Services for Hosted {
    fn of(&self, provider: &Option<pb::Provider>) -> Result<&Arc<Service>, Problem> {
        let name = provider.as_ref().map_or("", |provider| &provider.executor);
        let absent = || Problem::error(format!("this command does not host the {name} executor"));
        self.services.get(name).ok_or_else(absent)
    }
}

impl Hosted {
    fn work(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn describe(&self) -> pb::MachineReply {
        let services = self.services.iter();
        let described = services.map(|(&name, service)| (name.into(), calls::description(service)));
        pb::MachineReply {
            executors: described.collect(),
        }
    }

    /// A repeated turn starts no second worker, and gets the same report.
    async fn take_turn(self: Arc<Self>, turn: pb::TurnRequest) -> Result<pb::TurnReply, Refusal> {
        if let Some(job) = turn.job {
            self.start(&turn.worker, job)?;
        }
        let Some(mut line) = self.work().workers.get(&turn.worker).cloned() else {
            return Ok(pb::TurnReply::default());
        };
        line.verdicts.send_modify(|verdict| {
            if verdict.0 < turn.sequence {
                *verdict = (turn.sequence, turn.held);
            }
        });
        let next = line.reports.wait_for(|it| it.sequence > turn.sequence);
        let report = next.await.ok().map(|report| report.clone());
        Ok(pb::TurnReply { report })
    }

    fn start(self: &Arc<Self>, id: &str, job: pb::Job) -> Result<(), Refusal> {
        self.of(&job.provider)?;
        let mut work = self.work();
        if !work.runs.contains(&job.run) {
            return Err(Refusal::new("it has neither started nor steered this run"));
        }
        if work.workers.contains_key(id) {
            return Ok(());
        }
        let (planners_end, workers_end) = line();
        work.workers.insert(id.to_owned(), planners_end);
        let (hosted, id) = (Arc::clone(self), id.to_owned());
        let worker = async move {
            let lease = Arc::new(PlannerLease::new(workers_end, &job));
            if let (Ok(service), Ok(true)) = (hosted.of(&job.provider), lease.renew().await) {
                worker::carry_out(service, &job, &lease).await;
            }
            hosted.work().workers.remove(&id);
        };
        while work.tasks.try_join_next().is_some() {}
        work.tasks.spawn(worker.in_current_span());
        Ok(())
    }
}

fn line() -> (PlannersEnd, WorkersEnd) {
    let (reports, verdicts) = (watch::Sender::default(), watch::Sender::default());
    let (heard, answered) = (reports.subscribe(), verdicts.subscribe());
    let planners_end = PlannersEnd {
        reports: heard,
        verdicts,
    };
    let workers_end = WorkersEnd {
        reports,
        verdicts: answered,
    };
    (planners_end, workers_end)
}

#[async_trait]
impl Line for WorkersEnd {
    async fn send(&self, report: pb::Report, patience: Duration) -> Result<bool, CallError> {
        let (sequence, mut verdicts) = (report.sequence, self.verdicts.clone());
        self.reports.send_replace(report);
        let verdict = verdicts.wait_for(|&(answered, _)| answered == sequence);
        match timeout(patience, verdict).await {
            Ok(Ok(verdict)) => Ok(verdict.1),
            _ => Err(CallError::Lost),
        }
    }
}

#[cfg(test)]
mod tests;
