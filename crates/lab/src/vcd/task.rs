//! Background tasks, and the entities that they keep busy.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Cloud;
use super::entity::{Entity, Kind};
use super::error::{Error, Result};
use super::estate::Estate;
use super::switches::Ending;
use crate::gateway::lock;
use crate::simulator::{INJECTED_FAILURE, TaskFate};

type Change = Box<dyn Fn(&mut Estate) -> Result<()> + Send>;

/// What an accepted request is going to do.
pub(super) struct Job {
    operation: &'static str,
    owner: Entity,
    also_holds: Option<Uuid>,
    at_once: Option<Estate>,
    on_success: Change,
    on_failure: Change,
}

impl Job {
    /// `change` also runs on a copy when the request arrives, to see whether it is acceptable.
    pub(super) fn new(
        operation: &'static str,
        owner: Entity,
        change: impl Fn(&mut Estate) -> Result<()> + Send + 'static,
    ) -> Self {
        Self {
            operation,
            owner,
            also_holds: None,
            at_once: None,
            on_success: Box::new(change),
            on_failure: Box::new(|_| Ok(())),
        }
    }

    /// What exists from the moment the request is accepted.
    pub(super) fn starting_from(self, estate: Estate) -> Self {
        Self {
            at_once: Some(estate),
            ..self
        }
    }

    pub(super) fn also_holding(self, id: Uuid) -> Self {
        Self {
            also_holds: Some(id),
            ..self
        }
    }

    /// What a failed or cancelled task leaves behind.
    pub(super) fn on_failure(
        self,
        change: impl Fn(&mut Estate) -> Result<()> + Send + 'static,
    ) -> Self {
        Self {
            on_failure: Box::new(change),
            ..self
        }
    }
}

#[derive(Clone)]
pub(super) enum Progress {
    Queued,
    Running,
    Success,
    Error(Error),
    Aborted,
    Canceled,
}

#[derive(Clone)]
pub(super) struct Task {
    pub(super) id: Uuid,
    /// Such as `vdcComposeVapp`.
    pub(super) operation: &'static str,
    pub(super) owner: Entity,
    pub(super) progress: Progress,
    pub(super) started: Timestamp,
    pub(super) ended: Option<Timestamp>,
    pub(super) cancel: CancellationToken,
    also_holds: Option<Uuid>,
    /// The owner's vApp, if the owner is a VM.
    parent: Option<Uuid>,
}

impl Task {
    pub(super) fn entity(&self) -> Entity {
        Kind::Task.entity(self.id, "task")
    }

    pub(super) fn is_running(&self) -> bool {
        self.ended.is_none()
    }

    pub(super) fn status(&self) -> &'static str {
        match self.progress {
            Progress::Queued => "queued",
            Progress::Running => "running",
            Progress::Success => "success",
            Progress::Error(_) => "error",
            Progress::Aborted => "aborted",
            Progress::Canceled => "canceled",
        }
    }

    /// The operation as errors spell it, such as `VDC_COMPOSE_VAPP`.
    fn operation_constant(&self) -> String {
        let mut constant = String::new();
        for letter in self.operation.chars() {
            constant.extend(letter.is_uppercase().then_some('_'));
            constant.push(letter.to_ascii_uppercase());
        }
        constant
    }
}

impl Cloud {
    pub(super) fn task(&self, id: Uuid) -> Result<&Task> {
        self.tasks
            .iter()
            .find(|task| task.id == id)
            .ok_or_else(Error::forbidden)
    }

    /// The running task that keeps a vApp, VM or disk busy.
    pub(super) fn blocker(&self, id: Uuid) -> Option<&Task> {
        let mut running = self
            .tasks
            .iter()
            .filter(|task| task.is_running())
            .peekable();
        running.peek()?;
        let vapp = self.estate.vm(id).ok().map(|(vapp, _)| vapp.id);
        let blocks_siblings = !self.world.switches.parallel_vm_updates;
        running.find(|task| {
            [Some(task.owner.id), task.also_holds, task.parent].contains(&Some(id))
                || vapp.is_some_and(|vapp| {
                    task.owner.id == vapp || (blocks_siblings && task.parent == Some(vapp))
                })
        })
    }

    pub(super) fn require_idle(&self, entity: &Entity) -> Result<()> {
        let Some(task) = self.blocker(entity.id) else {
            return Ok(());
        };
        let mut message = format!("The entity {} is busy completing an operation", entity.name);
        if self.world.switches.busy_names_task {
            let operation = task.operation_constant();
            message += &format!(
                " {operation}. {operation}(com.vmware.vcloud.entity.task:{})",
                task.id
            );
        }
        Err(Error::bad_request(message).coded("BUSY_ENTITY"))
    }

    /// Queues the job, unless it is plain already that it cannot be done.
    pub(super) fn start(&mut self, mut job: Job, fate: Option<TaskFate>) -> Result<Task> {
        let mut trial = job.at_once.as_ref().unwrap_or(&self.estate).clone();
        if let Err(error) = (job.on_success)(&mut trial)
            && !error.is_late
        {
            return Err(error);
        }
        if let Some(estate) = job.at_once.take() {
            self.estate = estate;
        }
        let task = Task {
            id: Uuid::new_v4(),
            operation: job.operation,
            owner: job.owner.clone(),
            progress: Progress::Queued,
            started: Timestamp::now(),
            ended: None,
            cancel: CancellationToken::new(),
            also_holds: job.also_holds,
            parent: self.estate.vm(job.owner.id).ok().map(|(vapp, _)| vapp.id),
        };
        let (cloud, index, cancel) = (self.this.clone(), self.tasks.len(), task.cancel.clone());
        let usual = Duration::from_millis(self.world.task_ms.into());
        self.tasks.push(task.clone());

        tokio::spawn(async move {
            sleep(usual / 8).await;
            lock(&*cloud.upgrade()?).tasks.get_mut(index)?.progress = Progress::Running;
            let work = async {
                match &fate {
                    Some(TaskFate::Takes(duration)) => sleep(*duration).await,
                    Some(TaskFate::WaitsFor(release)) => release.cancelled().await,
                    Some(TaskFate::Fails) | None => sleep(usual).await,
                }
            };
            cancel.run_until_cancelled(work).await;
            lock(&*cloud.upgrade()?).finish(index, &job, matches!(fate, Some(TaskFate::Fails)))
        });
        Ok(task)
    }

    fn finish(&mut self, index: usize, job: &Job, is_doomed: bool) -> Option<()> {
        let switches = &self.world.switches;
        let progress = if self.tasks.get(index)?.cancel.is_cancelled() {
            Progress::Aborted
        } else if is_doomed {
            match switches.failed_task_status {
                Ending::Error => Progress::Error(
                    Error::with_status(500, INJECTED_FAILURE).coded(&switches.internal_error_code),
                ),
                Ending::Aborted => Progress::Aborted,
                Ending::Canceled => Progress::Canceled,
            }
        } else {
            self.commit(&job.on_success)
                .map_or_else(Progress::Error, |()| Progress::Success)
        };
        if !matches!(progress, Progress::Success) {
            // A part that could not have been done is not left behind either.
            let _ = self.commit(&job.on_failure);
        }
        let task = self.tasks.get_mut(index)?;
        (task.progress, task.ended) = (progress, Some(Timestamp::now()));
        Some(())
    }

    fn commit(&mut self, change: &Change) -> Result<()> {
        let mut draft = self.estate.clone();
        change(&mut draft)?;
        self.estate = draft;
        Ok(())
    }
}
