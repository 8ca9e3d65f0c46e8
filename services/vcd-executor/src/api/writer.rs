//! Changing things: each write is a task, and an entity runs one task at a time.

use std::time::Duration;

use serde_json::{Map, Value as Json};
use underpin_executor::http::Method;
use underpin_executor::{Failure, FailureKind, Poll, Problem, Task};

use super::{Error, Result, Vdc, id_of};
use crate::xml::Element;

const BUSY_PATIENCE: Duration = Duration::from_secs(30 * 60);
const TASK_PATIENCE: Duration = Duration::from_secs(2 * 60 * 60);

pub(crate) struct Request {
    method: Method,
    path: String,
    body: Option<(&'static str, Element)>,
}

/// `media` is the middle of a type such as `application/vnd.vmware.vcloud.vm+xml`.
impl Request {
    pub(crate) fn post(path: String, media: &'static str, body: Element) -> Self {
        Self {
            method: Method::POST,
            path,
            body: Some((media, body)),
        }
    }

    pub(crate) fn put(path: String, media: &'static str, body: Element) -> Self {
        Self {
            method: Method::PUT,
            path,
            body: Some((media, body)),
        }
    }

    pub(crate) fn action(path: String) -> Self {
        Self {
            method: Method::POST,
            path,
            body: None,
        }
    }

    pub(crate) fn delete(path: String) -> Self {
        Self {
            method: Method::DELETE,
            path,
            body: None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub(crate) vdc: &'a Vdc,
    /// `None` in a sweep, which holds no lease.
    pub(crate) task: Option<&'a Task>,
}

/// A part of a checkpoint, beside whatever the operation itself keeps there.
const STOPPED: &str = "stopped_vms";

impl<'a> Writer<'a> {
    /// Sends a request as soon as its entity takes it, and waits for its task.
    pub(crate) async fn perform(self, request: &Request) -> Result<()> {
        let poll = Poll::up_to(BUSY_PATIENCE);
        loop {
            match self.attempt(request).await {
                Err(error) if error.is_busy() && poll.pause().await => {}
                done => return done,
            }
        }
    }

    async fn attempt(self, request: &Request) -> Result<()> {
        if let Some(task) = self.task {
            task.before_write().await?;
        }
        let body = request.body.as_ref().map(|(media, body)| (*media, body));
        let reply = self
            .vdc
            .client
            .send(request.method.clone(), &request.path, body)
            .await?;
        let answer = Element::parse(&reply.body).unwrap_or_default();
        // A request that makes an entity answers with that, and the task inside it.
        let task = if answer.name == "Task" {
            &answer
        } else {
            answer.at("Tasks/Task")
        };
        if task.exists() {
            self.finish(task.clone()).await?;
        }
        Ok(())
    }

    async fn finish(self, mut task: Element) -> Result<()> {
        let path = format!("task/{}", id_of(&task));
        let poll = Poll::up_to(TASK_PATIENCE);
        while is_running(&task) {
            if !poll.pause().await {
                return Err(overdue(&task));
            }
            let lost = |error: Error| {
                error
                    .explained("lost sight of a task", "")
                    .with_kind(FailureKind::Unknown)
            };
            task = self.vdc.client.get(&path).await.map_err(lost)?;
        }
        let ending = match task.attribute("status") {
            "success" => return Ok(()),
            "canceled" => "was cancelled",
            "aborted" => "was aborted",
            _ => "failed",
        };
        let problem = Problem::error(format!(
            "the task {} {ending}",
            task.attribute("operationName")
        ));
        Err(problem.detail(task.at("Error").attribute("message")).into())
    }

    /// Journals which VMs are about to be stopped, to be started again.
    pub(crate) async fn note_stopped(self, ids: &[String]) -> Result<()> {
        if let Some(task) = self.task {
            let mut notes: Map<String, Json> = task.saved()?.unwrap_or_default();
            notes.insert(STOPPED.to_owned(), ids.into());
            task.checkpoint(&notes).await?;
        }
        Ok(())
    }

    pub(crate) fn recall_stopped(self) -> Result<Option<Vec<String>>> {
        let notes = self.task.map(Task::saved::<Json>).transpose()?.flatten();
        Ok(notes.and_then(|notes| serde_json::from_value(notes[STOPPED].clone()).ok()))
    }

    /// An entity once no task is running on it, or `None` if it is gone.
    pub(crate) async fn settled(self, record_type: &str, path: &str) -> Result<Option<Element>> {
        let poll = Poll::up_to(TASK_PATIENCE);
        loop {
            let Some(entity) = self.vdc.entity(record_type, path).await? else {
                return Ok(None);
            };
            let Some(task) = entity.all("Tasks/Task").find(|task| is_running(task)) else {
                return Ok(Some(entity));
            };
            if !poll.pause().await {
                return Err(overdue(task));
            }
        }
    }

    /// Starts on an entity, or gives `None` if it is gone.
    pub(crate) async fn open(
        self,
        record_type: &'static str,
        path: String,
    ) -> Result<Option<Editor<'a>>> {
        let document = self.settled(record_type, &path).await?;
        Ok(document.map(|document| Editor {
            writer: self,
            record_type,
            path,
            document,
        }))
    }

    /// Starts on an entity that must exist.
    pub(crate) async fn edit(self, record_type: &'static str, path: String) -> Result<Editor<'a>> {
        self.open(record_type, path)
            .await?
            .ok_or_else(Error::vanished)
    }
}

/// An entity, as it was after the last write.
pub(crate) struct Editor<'a> {
    pub(crate) writer: Writer<'a>,
    pub(crate) document: Element,
    record_type: &'static str,
    path: String,
}

impl Editor<'_> {
    /// Sends the request, if any, that `decide` makes of the entity and its path.
    ///
    /// Many requests replace a whole list, so after a wait for someone else's task the decision
    /// is made anew.
    pub(crate) async fn step(
        &mut self,
        decide: impl Fn(&Element, &str) -> Result<Option<Request>>,
    ) -> Result<()> {
        let poll = Poll::up_to(BUSY_PATIENCE);
        while let Some(request) = decide(&self.document, &self.path)? {
            match self.writer.attempt(&request).await {
                Ok(()) => return self.refresh().await,
                Err(error) if error.is_busy() && poll.pause().await => self.refresh().await?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(crate) async fn refresh(&mut self) -> Result<()> {
        let document = self.writer.settled(self.record_type, &self.path).await?;
        self.document = document.ok_or_else(Error::vanished)?;
        Ok(())
    }

    pub(crate) async fn delete(self) -> Result<()> {
        self.writer.perform(&Request::delete(self.path)).await
    }
}

impl Error {
    pub(crate) fn vanished() -> Error {
        Problem::error("this has disappeared since the plan")
            .hint("plan again")
            .into()
    }
}

fn is_running(task: &Element) -> bool {
    matches!(
        task.attribute("status"),
        "queued" | "preRunning" | "running" | "postRunning"
    )
}

fn overdue(task: &Element) -> Error {
    let summary = format!(
        "the task {} has not ended in two hours",
        task.attribute("operationName")
    );
    Failure::unknown(
        Problem::error(summary).hint("look at it in Cloud Director, and cancel it if it is stuck"),
    )
    .into()
}
