//! Proxmox does its slow work in tasks, which outlive the client that started them.

use std::fmt;

use serde::Deserialize;
use underpin_executor::Poll;

use super::{Client, Error, Place, Request};

/// A task's id: `UPID:node:pid:pstart:start:type:id:user:`.
#[derive(Deserialize)]
pub(crate) struct Upid(String);

impl Upid {
    pub(crate) fn of(reply: &serde_json::Value) -> Option<Upid> {
        let text = reply.as_str().filter(|text| text.starts_with("UPID:"))?;
        Some(Upid(text.to_owned()))
    }

    fn field(&self, position: usize) -> &str {
        self.0.split(':').nth(position).unwrap_or_default()
    }

    fn node(&self) -> &str {
        self.field(1)
    }

    /// Consoles are tasks too, and last for as long as someone looks.
    fn changes_a_vm(&self) -> bool {
        let kind = self.field(5);
        kind.starts_with("qm") || kind.starts_with("ha") || kind == "resize"
    }
}

impl fmt::Display for Upid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} on {}", self.field(5), self.field(6), self.node())
    }
}

impl Client {
    /// Waits for a task to succeed. Returns whether it had warnings.
    pub(crate) async fn await_task(&self, task: &Upid) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct Status {
            exitstatus: Option<String>,
        }

        let request = Request::get(&["nodes", task.node(), "tasks", &task.0, "status"]);
        let poll = Poll::up_to(self.connection.task_timeout);
        while poll.pause().await {
            match self.read::<Status>(request.clone()).await?.exitstatus {
                None => {}
                Some(exit) if exit == "OK" => return Ok(false),
                Some(exit) if exit.starts_with("WARNINGS") => return Ok(true),
                Some(message) => {
                    let task = task.to_string();
                    return Err(Error::TaskFailed { task, message });
                }
            }
        }
        Err(Error::TaskOverdue {
            task: task.to_string(),
            seconds: self.connection.task_timeout.as_secs(),
        })
    }

    /// Waits for a task to end, well or badly.
    async fn outlast(&self, task: &Upid) -> Result<(), Error> {
        match self.await_task(task).await {
            Ok(_) | Err(Error::TaskFailed { .. }) => Ok(()),
            Err(error) if error.says("no such task") => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Waits for the tasks that are now working on a VM.
    pub(crate) async fn settle(&self, place: &Place) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Entry {
            upid: Upid,
            endtime: Option<u64>,
        }

        let request = Request::get(&["nodes", &place.node, "tasks"])
            .with("source", "active")
            .with("vmid", place.id)
            .with("limit", 1000);
        let mut running: Vec<Entry> = self.read(request).await?;
        running.retain(|entry| entry.endtime.is_none() && entry.upid.changes_a_vm());
        for entry in &running {
            self.outlast(&entry.upid).await?;
        }
        Ok(())
    }
}
