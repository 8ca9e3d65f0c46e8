//! The description that a new vApp is still owed.
//!
//! Taking the marker off a vApp costs a task, unless the recompose that adds its VMs does it. That
//! is another step, which may run elsewhere and must never remove a marker that is still the only
//! proof of ownership. So the create leaves a note in the store once the vApp's id is journalled.

use serde::{Deserialize, Serialize};
use underpin_executor::{Cell, Failure, Problem};

use crate::api::{Result, Vdc};

#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) marked: String,
    pub(crate) declared: String,
}

/// What the vApp's description is to become, if it still is the marked one.
pub(crate) async fn owed(vdc: &Vdc, vapp: &str, live: &str) -> Result<Option<String>> {
    let cell = vdc.client.cells()?.get(&key(vapp)).await?;
    let note = cell.value.as_deref().map(serde_json::from_slice::<Note>);
    let note = note.transpose().map_err(unreadable)?;
    Ok(note
        .filter(|note| note.marked == live)
        .map(|note| note.declared))
}

pub(crate) async fn leave(vdc: &Vdc, vapp: &str, note: &Note) -> Result<()> {
    let value = serde_json::to_vec(note).map_err(unreadable)?;
    set(vdc, vapp, Some(value)).await
}

pub(crate) async fn clear(vdc: &Vdc, vapp: &str) -> Result<()> {
    set(vdc, vapp, None).await
}

async fn set(vdc: &Vdc, vapp: &str, value: Option<Vec<u8>>) -> Result<()> {
    let cells = vdc.client.cells()?;
    let cell = cells.get(&key(vapp)).await?;
    if cell.value == value || cells.swap(vec![Cell { value, ..cell }]).await? {
        return Ok(());
    }
    Err(Failure::unknown(Problem::error("another worker is changing the vApp")).into())
}

/// A vApp's id is a uuid, so it needs no endpoint to be unique.
fn key(vapp: &str) -> String {
    format!("vcd/relabel/{vapp}")
}

fn unreadable(error: serde_json::Error) -> Problem {
    Problem::error("the note of a new vApp's description is damaged").detail(error.to_string())
}
