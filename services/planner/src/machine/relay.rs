//! Takes jobs to the submitter's machine, and brings its workers' reports back.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;
use underpin_bus::{Bus, CallError, Peer};
use underpin_proto as pb;

/// The submitters that have started or steered a run, oldest first. One works until it is gone.
#[derive(Clone, Default)]
pub(crate) struct Machines(Arc<Mutex<VecDeque<pb::Callback>>>);

impl Machines {
    pub(crate) fn add(&self, submitter: Option<&pb::Callback>) {
        let mut machines = self.lock();
        let new = submitter.filter(|it| !machines.contains(it));
        machines.extend(new.cloned());
    }

    /// Does what a queue and its worker do for other jobs. `hear` gives a report to the run's driver.
    ///
    /// After an error, the job must be withdrawn: its worker may yet come back.
    pub(crate) async fn carry_out(
        &self,
        bus: &Bus,
        job: &pb::Job,
        hear: impl Fn(pb::Report) -> oneshot::Receiver<pb::ReportReply>,
    ) -> Result<(), pb::Diagnostic> {
        let mut cause = CallError::Nobody;
        while let Some(machine) = self.first() {
            match relay(bus, &Peer::Callback(machine.clone()), job, &hear).await {
                Ok(()) => return Ok(()),
                Err(Lost::DuringJob(error)) => return Err(unattended(&error)),
                Err(Lost::BeforeJob(error)) => cause = error,
            }
            self.lock().retain(|other| *other != machine);
        }
        Err(unattended(&cause))
    }

    fn first(&self) -> Option<pb::Callback> {
        self.lock().front().cloned()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<pb::Callback>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

enum Lost {
    /// Its worker was never told that it holds the job, so another machine may take it.
    BeforeJob(CallError),
    DuringJob(CallError),
}

async fn relay(
    bus: &Bus,
    machine: &Peer,
    job: &pb::Job,
    hear: &impl Fn(pb::Report) -> oneshot::Receiver<pb::ReportReply>,
) -> Result<(), Lost> {
    let patience = Duration::from_millis(job.lease_millis) / 2;
    let mut turn = pb::TurnRequest {
        worker: uuid::Uuid::new_v4().to_string(),
        job: Some(job.clone()),
        ..Default::default()
    };
    loop {
        let reply = bus.call_patiently(machine, &turn, patience).await;
        let reply = reply.map_err(match turn.job.take() {
            Some(_) => Lost::BeforeJob,
            None => Lost::DuringJob,
        })?;
        let Some(report) = reply.report else {
            return Ok(());
        };
        turn.sequence = report.sequence;
        turn.held = hear(report).await.is_ok_and(|reply| reply.held);
    }
}

fn unattended(cause: &CallError) -> pb::Diagnostic {
    pb::Diagnostic::error("no `underpin` command was there to do this step")
        .with_detail(format!(
            "It needs a user's machine, whose command cannot be used: {cause}."
        ))
        .with_hint("`underpin run resume` or `rollback`, in the folder of the files, takes over")
}
