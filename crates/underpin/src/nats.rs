//! How a process reaches a deployment's NATS servers.

use std::num::NonZeroU8;
use std::path::PathBuf;

use underpin_bus::{Bus, Identity};
use underpin_state_store::Backend;

use crate::exit::Result;
use crate::workspace::{NATS_URL, Workspace};

pub(crate) async fn connect(workspace: &Workspace, identity: Identity) -> Result<Bus> {
    Ok(Bus::connect(url(workspace)?, identity).await?)
}

pub(crate) fn journal(workspace: &Workspace, view_folder: PathBuf) -> Result<Backend> {
    let replicas = workspace.number("UNDERPIN_NATS_REPLICAS")?;
    Ok(Backend::JetStream {
        url: url(workspace)?.to_owned(),
        replicas: replicas.map_or(1, NonZeroU8::get).into(),
        view_folder,
    })
}

fn url(workspace: &Workspace) -> Result<&str> {
    let hint = "set it to the deployment's server, as in nats://host:4222";
    workspace.required(NATS_URL, hint)
}
