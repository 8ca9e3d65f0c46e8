//! Which executors there are, and how they and the planner are set up.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use underpin_bus::Bus;
use underpin_executor::Executor;
use underpin_seal::Key;

use crate::exit::Result;
use crate::workspace::Workspace;

/// The targets' own limits bind long before this does.
const EXECUTOR_SLOTS: usize = 64;

pub(crate) fn executors() -> [Arc<dyn Executor>; 4] {
    [
        underpin_proxmox_executor::executor(),
        underpin_vcd_executor::executor(),
        underpin_ipam::executor(),
        underpin_local_executor::executor(),
    ]
}

pub(crate) fn executor_names() -> Vec<String> {
    executors()
        .iter()
        .map(|executor| executor.name().to_owned())
        .collect()
}

pub(crate) async fn embedded_executor(
    bus: &Bus,
    executor: Arc<dyn Executor>,
) -> Result<underpin_executor::Running> {
    let options = underpin_executor::Options {
        slots: EXECUTOR_SLOTS,
    };
    Ok(underpin_executor::serve(bus, executor, options).await?)
}

pub(crate) async fn deployed_executor(
    bus: &Bus,
    executor: Arc<dyn Executor>,
    _workspace: &Workspace,
) -> Result<underpin_executor::Running> {
    embedded_executor(bus, executor).await
}

pub(crate) async fn deployed_planner(
    bus: &Bus,
    key: Key,
    workspace: &Workspace,
) -> Result<underpin_planner::Running> {
    let mut options = underpin_planner::Options::deployed(key, executor_names());
    if let Some(seconds) = workspace.number::<NonZeroU16>("UNDERPIN_LEASE_SECONDS")? {
        options.lease = Duration::from_secs(seconds.get().into());
    }
    Ok(underpin_planner::serve(bus, options).await?)
}
