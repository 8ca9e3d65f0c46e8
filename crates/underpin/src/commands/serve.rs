//! `serve`: one service of a deployment.

mod gateway;

use tempfile::TempDir;
use underpin_bus::{Bus, Identity, Peer};
use underpin_proto as pb;
use underpin_seal::Key;
use underpin_state_store as store;
use underpin_telemetry::NOTICE;

use crate::arguments::Service;
use crate::exit::{Context, Failure, Result};
use crate::monitor::{Lack, Monitor, Readiness, require};
use crate::signals::Signals;
use crate::workspace::{KEY, STATE_DIR, Workspace};
use crate::{keys, nats, services, session};

enum Running {
    Planner(underpin_planner::Running),
    /// With the folder of its view, if that is a temporary one.
    Store(store::Running, Option<TempDir>),
    Executor(underpin_executor::Running),
    Gateway(Box<gateway::Running>),
}

pub(super) async fn serve(workspace: &Workspace, service: Service) -> Result<()> {
    let mut signals = Signals::catch()?;
    let monitor = Monitor::start(workspace).await?;
    let (bus, running) = tokio::select! {
        started = start(workspace, service) => started?,
        () = signals.next() => return Ok(()),
    };
    tracing::info!(target: NOTICE, "{service} is ready");
    tokio::select! {
        never = monitor.keep_checking(async || running.check(&bus).await) => match never {},
        () = signals.next() => {}
    }
    monitor.show(Readiness::Draining);
    tracing::info!(target: NOTICE, "{service} is finishing its work");
    tokio::select! {
        () = running.stop() => Ok(()),
        () = signals.next() => Err(Failure::new(format!("{service} was stopped before it had finished its work"))),
    }
}

impl Running {
    async fn check(&self, bus: &Bus) -> Result<(), Lack> {
        require(bus.check(), Readiness::NoBus).await?;
        match self {
            Self::Planner(_) => {
                let nothing = pb::GetCellsRequest::default();
                require(bus.call(&Peer::StateStore, &nothing), Readiness::NoStore).await
            }
            Self::Store(store, _) => require(store.check(), Readiness::NoJournal).await,
            Self::Executor(_) => Ok(()),
            Self::Gateway(gateway) => gateway.check().await,
        }
    }

    async fn stop(self) {
        match self {
            Self::Planner(planner) => planner.stop().await,
            Self::Store(store, _scratch) => store.stop().await,
            Self::Executor(executor) => executor.stop().await,
            Self::Gateway(gateway) => gateway.stop().await,
        }
    }
}

async fn start(workspace: &Workspace, service: Service) -> Result<(Bus, Running)> {
    let hint = "all services share one key; `underpin key generate` makes it";
    let key = keys::parse(workspace.required(KEY, hint)?)?;
    let bus = session::configure(
        nats::connect(workspace, Identity::Service(key.clone())).await?,
        workspace,
    );
    let executor = match service {
        Service::Planner => {
            let planner = services::deployed_planner(&bus, key, workspace).await?;
            return Ok((bus, Running::Planner(planner)));
        }
        Service::StateStore => {
            let store = start_store(&bus, key, workspace).await?;
            return Ok((bus, store));
        }
        Service::Gateway => {
            let gateway = gateway::start(&bus, workspace).await?;
            return Ok((bus, Running::Gateway(Box::new(gateway))));
        }
        Service::Ipam => underpin_ipam::executor(),
        Service::ProxmoxExecutor => underpin_proxmox_executor::executor(),
        Service::VcdExecutor => underpin_vcd_executor::executor(),
        Service::LocalExecutor => underpin_local_executor::executor(),
        Service::ProviderExecutor => services::provider_executor(workspace)?,
    };
    let executor = services::deployed_executor(&bus, executor, workspace).await?;
    Ok((bus, Running::Executor(executor)))
}

async fn start_store(bus: &Bus, key: Key, workspace: &Workspace) -> Result<Running> {
    let (view_folder, scratch) = if workspace.setting(STATE_DIR).is_some() {
        (workspace.state_folder(), None)
    } else {
        let scratch = tempfile::tempdir().context(format!(
            "{STATE_DIR} is not set, and no temporary folder can be made"
        ))?;
        (scratch.path().to_owned(), Some(scratch))
    };
    let backend = nats::journal(workspace, view_folder)?;
    let running = store::serve(bus, store::Options { key, backend }).await?;
    Ok(Running::Store(running, scratch))
}
