//! Every write to an existing VM. They are methods of [`Owned`], which only a proof yields.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::time::Duration;

use serde_json::Value as Json;
use underpin_executor::{Failure, Marker, Poll, Problem, Task};

use crate::Cluster;
use crate::api::{Client, Config, Error, Method, Place, Request, Upid, Vm};
use crate::locate::{Occupant, locate};
use crate::model::{Kind, PASSWORD};
use crate::record::{Record, fingerprint, require_fingerprint};

/// How long a lock may outlast the tasks that we can see. Those of other users may be hidden.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// A guest that has not shut down by then is stopped.
const SHUTDOWN_SECONDS: u64 = 120;

#[derive(Clone)]
pub(super) enum Proof {
    Marker(Marker),
    Fingerprint(String),
}

impl Proof {
    fn holds_for(&self, vm: &Vm) -> bool {
        match self {
            Proof::Marker(marker) => vm.get("description").is_some_and(|text| marker.is_on(text)),
            Proof::Fingerprint(ours) => fingerprint(vm).as_ref() == Some(ours),
        }
    }
}

pub(super) enum Found<'a> {
    Ours(Box<Owned<'a>>),
    Foreign,
    Absent,
}

impl<'a> Found<'a> {
    pub(super) fn ours(self) -> Option<Owned<'a>> {
        match self {
            Found::Ours(vm) => Some(*vm),
            Found::Foreign | Found::Absent => None,
        }
    }
}

/// Writes on behalf of a step, or of a sweep, which has no lease to lose.
#[derive(Clone, Copy)]
pub(super) struct Operator<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) task: Option<&'a Task>,
}

impl<'a> Operator<'a> {
    pub(super) fn client(self) -> &'a Client {
        &self.cluster.client
    }

    /// Sends a write and waits for its task. The outer error is a lost lease, the inner one is
    /// Proxmox's. Success says whether there were warnings.
    pub(super) async fn write(self, request: Request) -> Result<Result<bool, Error>, Failure> {
        if let Some(task) = self.task {
            task.before_write().await?;
        }
        Ok(
            match self
                .client()
                .send::<Json>(&request)
                .await
                .map(|reply| Upid::of(&reply))
            {
                Ok(Some(task)) => self.client().await_task(&task).await,
                Ok(None) => Ok(false),
                Err(error) => Err(error),
            },
        )
    }

    /// What has the id, once nothing is working on it any more.
    pub(super) async fn find(self, place: &Place, proof: Proof) -> Result<Found<'a>, Failure> {
        let (mut place, mut settled) = (place.clone(), false);
        let mut locked_since = None;
        loop {
            let vm = match locate(self.client(), &place).await? {
                Occupant::Vm(vm) => vm,
                Occupant::Container => return Ok(Found::Foreign),
                Occupant::Nobody => return Ok(Found::Absent),
            };
            // While a VM is being made or destroyed, a placeholder hides whose it is.
            let is_placeholder = vm.get("lock").is_some() && fingerprint(&vm).is_none();
            if !proof.holds_for(&vm) && !is_placeholder {
                return Ok(Found::Foreign);
            }
            if settled && vm.place == place {
                let Some(lock) = vm.get("lock") else {
                    return Ok(Found::Ours(Box::new(Owned {
                        operator: self,
                        proof,
                        vm,
                    })));
                };
                let patience = LOCK_PATIENCE.min(self.client().connection.task_timeout);
                if !locked_since
                    .get_or_insert_with(|| Poll::up_to(patience))
                    .pause()
                    .await
                {
                    let id = place.id;
                    return Err(Problem::error(format!("{place} stays locked ({lock})"))
                        .hint(format!("wait for that to end; if nothing is running, run `qm unlock {id}` on its node"))
                        .into());
                }
            }
            self.client().settle(&vm.place).await?;
            (place, settled) = (vm.place, true);
        }
    }

    /// The VM of a stored object, which has to be there.
    pub(super) async fn own(self, record: &Record) -> Result<Owned<'a>, Failure> {
        let proof = Proof::Fingerprint(record.fingerprint.clone());
        self.find(&record.place, proof)
            .await?
            .ours()
            .ok_or_else(|| vanished(&record.place))
    }
}

pub(super) fn vanished(place: &Place) -> Failure {
    let problem = Problem::error(format!(
        "{place} was removed by someone else during the run"
    ));
    problem.hint("plan again").into()
}

/// A VM that has been shown to be ours, as it was last read.
pub(super) struct Owned<'a> {
    operator: Operator<'a>,
    proof: Proof,
    vm: Vm,
}

impl Deref for Owned<'_> {
    type Target = Vm;

    fn deref(&self) -> &Vm {
        &self.vm
    }
}

impl Owned<'_> {
    pub(super) fn client(&self) -> &Client {
        self.operator.client()
    }

    /// From now on the fingerprint is the proof, so that the marker can come off.
    pub(super) fn switch_to_fingerprint(&mut self) -> Result<String, Problem> {
        let fingerprint = require_fingerprint(&self.vm)?;
        self.proof = Proof::Fingerprint(fingerprint.clone());
        Ok(fingerprint)
    }

    async fn reload(&mut self) -> Result<(), Failure> {
        match locate(self.client(), &self.place).await? {
            Occupant::Vm(vm) if self.proof.holds_for(&vm) => self.vm = vm,
            _ => return Err(vanished(&self.place)),
        }
        Ok(())
    }

    async fn write(&mut self, request: Request) -> Result<(), Failure> {
        self.operator.write(request).await??;
        self.reload().await
    }

    /// A request that Proxmox refuses if the configuration has changed since it was read.
    fn guarded(&self, method: Method, action: &str) -> Request {
        self.place
            .request(method, &[action])
            .with_some("digest", self.digest.as_ref())
    }

    /// Brings `keys` to what `wanted` has for them, sending only those that differ.
    pub(super) async fn configure(
        &mut self,
        wanted: &Config,
        keys: &BTreeSet<String>,
    ) -> Result<(), Failure> {
        let differing = keys
            .iter()
            .filter(|key| wanted.get(*key) != self.next.get(*key));
        let (mut set, mut delete, mut revert) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut touches_storage = false;
        for key in differing {
            touches_storage |= Kind::of(key) == Kind::Drive || key.starts_with("unused");
            match wanted.get(key) {
                value if value == self.current.get(key) && key != PASSWORD => {
                    revert.push(key.as_str())
                }
                Some(value) => drop(set.insert(key.clone(), value.clone())),
                None => delete.push(key.as_str()),
            }
        }
        for (name, keys) in [("delete", delete), ("revert", revert)] {
            if !keys.is_empty() {
                set.insert(name.to_owned(), keys.join(","));
            }
        }
        if set.is_empty() {
            return Ok(());
        }
        // POST makes a task of it. PUT saves the polling, but storage can outlast its time limit.
        let method = if touches_storage {
            Method::POST
        } else {
            Method::PUT
        };
        self.write(self.guarded(method, "config").with_all(set))
            .await
    }

    pub(super) async fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), Failure> {
        let wanted = Config::from_iter(value.map(|value| (key.to_owned(), value.to_owned())));
        self.configure(&wanted, &BTreeSet::from([key.to_owned()]))
            .await
    }

    pub(super) async fn grow(&mut self, slot: &str, size: &str) -> Result<(), Failure> {
        self.write(
            self.guarded(Method::PUT, "resize")
                .with("disk", slot)
                .with("size", size),
        )
        .await
    }

    pub(super) async fn move_disk(
        &mut self,
        slot: &str,
        storage: &str,
        format: Option<&str>,
    ) -> Result<(), Failure> {
        let request = self
            .guarded(Method::POST, "move_disk")
            .with("disk", slot)
            .with("storage", storage);
        self.write(request.with_some("format", format).with("delete", 1))
            .await
    }

    pub(super) async fn is_running(&self) -> Result<bool, Failure> {
        Ok(self.client().is_running(&self.place).await?)
    }

    pub(super) async fn start(&mut self) -> Result<(), Failure> {
        self.power(self.place.request(Method::POST, &["status", "start"]), true)
            .await
    }

    pub(super) async fn shut_down(&mut self) -> Result<(), Failure> {
        let seconds = SHUTDOWN_SECONDS.min(self.client().connection.task_timeout.as_secs() / 2);
        let request = self.place.request(Method::POST, &["status", "shutdown"]);
        self.power(request.with("timeout", seconds).with("forceStop", 1), false)
            .await
    }

    async fn power(&mut self, request: Request, running: bool) -> Result<(), Failure> {
        if self.is_running().await? == running {
            return Ok(());
        }
        match self.operator.write(request).await? {
            Err(error) if !error.says("already running") => return Err(error.into()),
            _ => {}
        }
        // Under HA the task only files a request, and the VM may come up on another node.
        let poll = Poll::up_to(self.client().connection.task_timeout);
        loop {
            let arrived = self.is_running().await? == running;
            self.reload().await?;
            if arrived {
                return Ok(());
            }
            if !poll.pause().await {
                let verb = if running { "start" } else { "stop" };
                return Err(
                    Problem::error(format!("{} did not {verb} in time", self.place)).into(),
                );
            }
        }
    }

    pub(super) async fn migrate(&mut self, node: &str) -> Result<(), Failure> {
        if self.place.node == node {
            return Ok(());
        }
        let online = self.is_running().await?.then_some(1);
        let request = self
            .place
            .request(Method::POST, &["migrate"])
            .with("target", node);
        self.write(
            request
                .with_some("online", online)
                .with_some("with-local-disks", online),
        )
        .await?;
        let poll = Poll::up_to(self.client().connection.task_timeout);
        while self.place.node != node || self.get("lock").is_some() {
            if !poll.pause().await {
                return Err(
                    Problem::error(format!("{} did not reach {node} in time", self.place)).into(),
                );
            }
            self.reload().await?;
        }
        Ok(())
    }

    pub(super) async fn change_pool(
        &self,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Result<(), Failure> {
        let edit = |pool: &str| {
            // Only the newer route takes nested names, and only the older one is in every release.
            let request = if pool.contains('/') {
                Request::new(Method::PUT, &["pools"]).with("poolid", pool)
            } else {
                Request::new(Method::PUT, &["pools", pool])
            };
            request.with("vms", self.place.id)
        };
        let requests = match (from, to) {
            _ if from == to => Vec::new(),
            // In one step, or an identity that is confined to pools loses the VM halfway.
            (Some(_), Some(to)) if self.client().is_at_least([8, 1]).await? => {
                vec![edit(to).with("allow-move", 1)]
            }
            _ => from
                .map(|from| edit(from).with("delete", 1))
                .into_iter()
                .chain(to.map(edit))
                .collect(),
        };
        for request in requests {
            match self.operator.write(request).await? {
                Err(error) if !error.says("a pool member") => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) async fn set_ha(&self, wanted: &Config) -> Result<(), Failure> {
        let actual = self.client().ha_resource(&self.place).await?;
        let request = if actual == *wanted {
            return Ok(());
        } else if wanted.is_empty() {
            self.place.ha_request(Method::DELETE)
        } else if actual.is_empty() {
            Request::new(Method::POST, &["cluster", "ha", "resources"])
                .with("sid", format!("vm:{}", self.place.id))
        } else {
            let ungrouped = actual.contains_key("group") && !wanted.contains_key("group");
            self.place
                .ha_request(Method::PUT)
                .with_some("delete", ungrouped.then_some("group"))
        };
        self.operator
            .write(request.with_all(wanted.clone()))
            .await??;
        Ok(())
    }

    /// Stops and removes the VM with its volumes, and says so for people.
    pub(super) async fn destroy(mut self) -> Result<String, Failure> {
        self.power(self.place.request(Method::POST, &["status", "stop"]), false)
            .await?;
        let request = self.place.request(Method::DELETE, &[]).with("purge", 1);
        Ok(if self.operator.write(request).await?? {
            format!(
                "{}; Proxmox warns that volumes may be left, see its task log",
                self.place
            )
        } else {
            self.place.to_string()
        })
    }
}
