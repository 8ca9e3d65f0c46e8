//! `serve`: one service of a deployment.

use futures::future::{FutureExt, LocalBoxFuture};
use underpin_bus::{Bus, Identity};
use underpin_seal::Key;
use underpin_state_store as store;

use crate::arguments::Service;
use crate::exit::{Context, Failure, Result};
use crate::signals::Signals;
use crate::workspace::{KEY, STATE_DIR, Workspace};
use crate::{keys, nats, services, session, terminal};

/// Stops a service when it is awaited.
type Stop = LocalBoxFuture<'static, ()>;

pub(super) async fn serve(workspace: &Workspace, service: Service) -> Result<()> {
    let mut signals = Signals::catch()?;
    let stop = tokio::select! {
        started = start(workspace, service) => started?,
        () = signals.next() => return Ok(()),
    };
    terminal::tell(&format!("{service} is ready\n"));
    signals.next().await;
    terminal::tell(&format!("{service} is finishing its work\n"));
    tokio::select! {
        () = stop => Ok(()),
        () = signals.next() => Err(Failure::new(format!("{service} was stopped before it had finished its work"))),
    }
}

async fn start(workspace: &Workspace, service: Service) -> Result<Stop> {
    let hint = "all services share one key; `underpin key generate` makes it";
    let key = keys::parse(workspace.required(KEY, hint)?)?;
    let bus = session::configure(
        nats::connect(workspace, Identity::Service(key.clone())).await?,
        workspace,
    );
    let executor = match service {
        Service::Planner => {
            let planner = services::deployed_planner(&bus, key, workspace).await?;
            return Ok(planner.stop().boxed_local());
        }
        Service::StateStore => return start_store(&bus, key, workspace).await,
        Service::Ipam => underpin_ipam::executor(),
        Service::ProxmoxExecutor => underpin_proxmox_executor::executor(),
        Service::VcdExecutor => underpin_vcd_executor::executor(),
        Service::LocalExecutor => underpin_local_executor::executor(),
    };
    let executor = services::deployed_executor(&bus, executor, workspace).await?;
    Ok(executor.stop().boxed_local())
}

async fn start_store(bus: &Bus, key: Key, workspace: &Workspace) -> Result<Stop> {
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
    Ok(running.stop().map(|()| drop(scratch)).boxed_local())
}
