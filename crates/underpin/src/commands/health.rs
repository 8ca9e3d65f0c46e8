//! `health`.

use crate::exit::{Exit, Failure, Result};
use crate::workspace::Workspace;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {}

pub(super) async fn run(_workspace: &Workspace, _arguments: Arguments) -> Result<Exit> {
    Err(Failure::new("not written yet"))
}
