//! `serve`: one service of a deployment.

use std::num::{NonZeroU8, NonZeroU16};
use std::str::FromStr;
use std::time::Duration;

use futures::future::{FutureExt, LocalBoxFuture};
use underpin_bus::{Bus, Identity};
use underpin_seal::Key;
use underpin_state_store::{self as store, Backend};

use crate::arguments::Service;
use crate::embedded::{executor_names, serve_executor};
use crate::exit::{Context, Failure, Result};
use crate::signals::Signals;
use crate::workspace::{KEY, NATS_URL, STATE_DIR, Workspace};
use crate::{keys, session, terminal};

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
    let url = workspace.required(
        NATS_URL,
        "set it to the deployment's server, as in nats://host:4222",
    )?;
    let hint = "all services share one key; `underpin key generate` makes it";
    let key = keys::parse(workspace.required(KEY, hint)?)?;
    let bus = session::configure(
        Bus::connect(url, Identity::Service(key.clone())).await?,
        workspace,
    );
    let executor = match service {
        Service::Planner => return start_planner(&bus, key, workspace).await,
        Service::StateStore => return start_store(&bus, key, url, workspace).await,
        Service::Ipam => underpin_ipam::executor(),
        Service::ProxmoxExecutor => underpin_proxmox_executor::executor(),
        Service::VcdExecutor => underpin_vcd_executor::executor(),
        Service::LocalExecutor => underpin_local_executor::executor(),
    };
    Ok(serve_executor(&bus, executor).await?.stop().boxed_local())
}

async fn start_planner(bus: &Bus, key: Key, workspace: &Workspace) -> Result<Stop> {
    let mut options = underpin_planner::Options::deployed(key, executor_names());
    if let Some(seconds) = number::<NonZeroU16>(workspace, "UNDERPIN_LEASE_SECONDS")? {
        options.lease = Duration::from_secs(seconds.get().into());
    }
    Ok(underpin_planner::serve(bus, options)
        .await?
        .stop()
        .boxed_local())
}

async fn start_store(bus: &Bus, key: Key, url: &str, workspace: &Workspace) -> Result<Stop> {
    let replicas =
        number::<NonZeroU8>(workspace, "UNDERPIN_NATS_REPLICAS")?.map_or(1, NonZeroU8::get);
    let (view_folder, scratch) = if workspace.setting(STATE_DIR).is_some() {
        (workspace.state_folder(), None)
    } else {
        let scratch = tempfile::tempdir().context(format!(
            "{STATE_DIR} is not set, and no temporary folder can be made"
        ))?;
        (scratch.path().to_owned(), Some(scratch))
    };
    let backend = Backend::JetStream {
        url: url.to_owned(),
        replicas: replicas.into(),
        view_folder,
    };
    let running = store::serve(bus, store::Options { key, backend }).await?;
    Ok(running.stop().map(|()| drop(scratch)).boxed_local())
}

fn number<N: FromStr<Err: std::fmt::Display>>(
    workspace: &Workspace,
    name: &str,
) -> Result<Option<N>> {
    let parsed = workspace.text(name)?.map(str::parse).transpose();
    parsed.context(format!("{name} must be a small whole number above zero"))
}
