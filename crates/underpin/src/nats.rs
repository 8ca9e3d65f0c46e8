//! How a process reaches a deployment's NATS servers.

use std::num::NonZeroU8;
use std::path::PathBuf;

use underpin_bus::{Bus, Identity, Settings};
use underpin_state_store::Backend;

use crate::exit::Result;
use crate::workspace::{NATS_LOGIN, NATS_URL, Workspace};

const AUTHORITY: &str = "UNDERPIN_NATS_CA";

pub(crate) async fn connect(workspace: &Workspace, identity: Identity) -> Result<Bus> {
    Ok(Bus::connect(settings(workspace)?, identity).await?)
}

pub(crate) fn journal(workspace: &Workspace, view_folder: PathBuf) -> Result<Backend> {
    Ok(Backend::JetStream {
        nats: settings(workspace)?,
        view_folder,
    })
}

pub(crate) fn settings(workspace: &Workspace) -> Result<Settings> {
    let hint = "set it to the deployment's servers, as in tls://host:4222";
    let replicas = workspace.number("UNDERPIN_NATS_REPLICAS")?;
    let authority = workspace.setting(AUTHORITY);
    Ok(Settings {
        url: workspace.required(NATS_URL, hint)?.to_owned(),
        login: workspace.text(NATS_LOGIN)?.map(str::to_owned),
        authority: authority.map(|file| workspace.root.join(file)),
        replicas: replicas.map_or(1, NonZeroU8::get).into(),
    })
}
