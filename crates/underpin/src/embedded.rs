//! Every service in this process, with state in a folder.

use std::path::PathBuf;

use underpin_bus::{Bus, Peer};
use underpin_proto as pb;
use underpin_seal::Key;
use underpin_state_store::{self as store, Access, Backend, OpenError};

use crate::exit::{Failure, Result};
use crate::services::{embedded_executor, executor_names, executors};
use crate::session::{Patience, Purpose};
use crate::workspace::{KEY, NATS_URL, STATE_DIR, URL, Workspace};
use crate::{keys, render};

pub(crate) struct Embedded {
    bus: Bus,
    key: Key,
    folder: PathBuf,
    store: Option<(store::Running, Access)>,
    planner: underpin_planner::Running,
    executors: Vec<underpin_executor::Running>,
}

impl Embedded {
    pub(crate) async fn start(
        bus: &Bus,
        workspace: &Workspace,
        purpose: Purpose,
        patience: &mut Patience,
    ) -> Result<Self> {
        if purpose == Purpose::Apply {
            refuse_throwaway_state(workspace)?;
        }
        let key = choose_key(workspace, purpose).await?;
        let options = underpin_planner::Options::embedded(key.clone(), executor_names());
        let mut embedded = Self {
            bus: bus.clone(),
            key,
            folder: workspace.state_folder(),
            store: None,
            planner: underpin_planner::serve(bus, options).await?,
            executors: Vec::new(),
        };
        match purpose {
            Purpose::Validate => {}
            Purpose::Amend | Purpose::Apply if embedded.folder.exists() => {
                embedded.take_store(patience).await?;
            }
            // The folder is made only once a plan has been approved.
            _ => embedded.open_store(Access::Read).await?,
        }
        for executor in executors(workspace) {
            embedded
                .executors
                .push(embedded_executor(bus, executor).await?);
        }
        Ok(embedded)
    }

    /// Opens the state for writing, which one process at a time can.
    pub(crate) async fn take_store(&mut self, patience: &mut Patience) -> Result<()> {
        loop {
            let (path, holder) = match self.open_store(Access::Write).await {
                Err(OpenError::Locked { path, holder }) => (path, holder),
                opened => return Ok(opened?),
            };
            let busy = Failure::new(format!(
                "the state in {} is in use by {holder}",
                path.display()
            ))
            .detail(self.describe_open_run().await?)
            .hint(
                "try again once it has ended; an apply can wait for that with `-lock-timeout=5m`",
            );
            patience.wait(busy).await?;
        }
    }

    async fn describe_open_run(&mut self) -> Result<String> {
        self.open_store(Access::Read).await?;
        let open = pb::RunsRequest {
            open_only: true,
            ..Default::default()
        };
        let open = self.bus.call(&Peer::StateStore, &open).await?;
        Ok(match open.runs.first() {
            Some(run) => format!("Run {}, {}, holds the stack.", run.id, render::origin(run)),
            None => "No run is open, so it may be planning or waiting for approval.".to_owned(),
        })
    }

    pub(crate) fn is_read_only(&self) -> bool {
        matches!(self.store, Some((_, Access::Read)))
    }

    pub(crate) fn is_written_by_another(&self) -> bool {
        self.is_read_only() && store::is_being_written(&self.folder)
    }

    async fn open_store(&mut self, access: Access) -> Result<(), OpenError> {
        if let Some((store, _)) = self.store.take_if(|(_, current)| *current != access) {
            store.stop().await;
        }
        if self.store.is_none() {
            let backend = Backend::Folder {
                path: self.folder.clone(),
                access,
            };
            let options = store::Options {
                key: self.key.clone(),
                backend,
            };
            self.store = Some((store::serve(&self.bus, options).await?, access));
        }
        Ok(())
    }

    pub(crate) async fn stop(self) {
        self.planner.stop().await;
        for executor in self.executors {
            executor.stop().await;
        }
        if let Some((store, _)) = self.store {
            store.stop().await;
        }
    }
}

pub(crate) async fn choose_key(workspace: &Workspace, purpose: Purpose) -> Result<Key> {
    if purpose == Purpose::Validate {
        return Ok(Key::generate());
    }
    if let Some(key) = keys::find(workspace)? {
        return Ok(key);
    }
    // Any key opens a folder that holds no state, and a new key opens no other.
    let (key, path) = (Key::generate(), workspace.state_folder());
    let backend = Backend::Folder {
        path: path.clone(),
        access: Access::Read,
    };
    match store::serve(
        &Bus::in_process(),
        store::Options {
            key: key.clone(),
            backend,
        },
    )
    .await
    {
        Ok(empty) => empty.stop().await,
        Err(OpenError::WrongKey { needed, .. }) => {
            let summary = format!(
                "the state in {} is sealed with the key {needed}, which is missing",
                path.display()
            );
            let hint = format!(
                "set {KEY} to that key, or copy the key file from where the state was made"
            );
            return Err(keys::missing(summary).hint(hint));
        }
        Err(error) => return Err(error.into()),
    }
    if purpose == Purpose::Apply {
        keys::create()
    } else {
        Ok(key)
    }
}

fn refuse_throwaway_state(workspace: &Workspace) -> Result<()> {
    let is_set = |name| workspace.setting(name).is_some();
    if !is_set("CI") || (is_set(STATE_DIR) && is_set(KEY)) {
        return Ok(());
    }
    Err(Failure::new("CI is set, so the state and its key may not outlive this job")
        .detail("A later job without them would build everything a second time.")
        .hint(format!(
            "use a deployment ({URL} or {NATS_URL}), or set both {STATE_DIR}, to a folder that is kept, and {KEY}"
        )))
}
