//! Starting and stopping a VM, and the two ends of its life: as a template, or destroyed.

use underpin_executor::{Failure, Poll, Problem};

use super::Owned;
use crate::api::{Config, Method, Request};

/// A guest that has not shut down by then is stopped.
const SHUTDOWN_SECONDS: u64 = 120;

impl Owned<'_> {
    pub(in crate::run) async fn is_running(&self) -> Result<bool, Failure> {
        Ok(self.client().is_running(&self.place).await?)
    }

    pub(in crate::run) async fn start(&mut self) -> Result<(), Failure> {
        self.power(self.command("start"), true).await
    }

    pub(in crate::run) async fn shut_down(&mut self) -> Result<(), Failure> {
        let seconds = SHUTDOWN_SECONDS.min(self.client().connection.task_timeout.as_secs() / 2);
        let request = self.command("shutdown").with("timeout", seconds);
        self.power(request.with("forceStop", 1), false).await
    }

    fn command(&self, verb: &str) -> Request {
        self.place.request(Method::POST, &["status", verb])
    }

    async fn power(&mut self, request: Request, running: bool) -> Result<(), Failure> {
        if self.is_running().await? == running {
            return Ok(());
        }
        match self.operator.write(request).await? {
            Err(error) if !error.says("already running") => Err(error.into()),
            _ => self.await_power(running).await,
        }
    }

    /// Under HA a task only files a request, and the VM may come up on another node.
    pub(in crate::run) async fn await_power(&mut self, running: bool) -> Result<(), Failure> {
        let poll = Poll::up_to(self.client().connection.task_timeout);
        loop {
            let arrived = match self.client().is_running(&self.place).await {
                Err(error) if error.is_not_on_node() => false,
                is_running => is_running? == running,
            };
            self.reload().await?;
            if arrived {
                return Ok(());
            }
            if !poll.pause().await {
                let verb = if running { "start" } else { "stop" };
                let problem = Problem::error(format!("{} did not {verb} in time", self.place));
                return Err(problem.into());
            }
        }
    }

    pub(in crate::run) async fn make_template(&mut self) -> Result<(), Failure> {
        if self.get("template") == Some("1") {
            return Ok(());
        }
        self.shut_down().await?;
        self.write(self.place.request(Method::POST, &["template"]))
            .await
    }

    /// Stops and removes the VM with its volumes, and says so for people. `purges` also takes it
    /// out of backup and replication jobs.
    pub(in crate::run) async fn destroy(mut self, purges: bool) -> Result<String, Failure> {
        self.power(self.command("stop"), false).await?;
        let request = self
            .place
            .request(Method::DELETE, &[])
            .with("purge", u8::from(purges));
        let has_warnings = match self.operator.write(request.clone()).await? {
            Err(error) if error.says("used in HA resources") => {
                let resource = self.client().ha_resource(&self.place).await?;
                self.set_ha(&Config::new()).await?;
                let outcome = self.operator.write(request).await?;
                if outcome.as_ref().is_err_and(|error| !error.leaves_doubt()) {
                    self.set_ha(&resource).await?;
                }
                outcome?
            }
            outcome => outcome?,
        };
        Ok(if has_warnings {
            format!(
                "{}; Proxmox warns that volumes may be left, see its task log",
                self.place
            )
        } else {
            self.place.to_string()
        })
    }
}
