//! How the store fails.

use std::io;
use std::path::{Path, PathBuf};

/// Why a store cannot be opened, or can no longer be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    #[error(
        "the state in {} is in use by {holder}; wait for it to finish (the lock ends with the process)",
        path.display()
    )]
    Locked { path: PathBuf, holder: String },
    #[error(
        "{place} is sealed with the key {needed}, but the key in use is {given}; \
         set UNDERPIN_KEY to the key that it was made with, or was last changed to"
    )]
    WrongKey {
        place: String,
        needed: String,
        given: String,
    },
    #[error("{place} is damaged: {problem}; restore it from a backup")]
    Damaged { place: String, problem: String },
    #[error(
        "{place} has format {format}, which is newer than this release can read; upgrade Underpin"
    )]
    NewerFormat { place: String, format: u32 },
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("the view of the state failed: {0}; the next start builds it again from the journal")]
    View(String),
    /// It may work later.
    #[error("the journal cannot be reached: {0}")]
    Unavailable(String),
    #[error("the stack `{stack}` cannot be used here: {why}")]
    Elsewhere { stack: String, why: String },
    #[error("{place} is damaged: {problem}; nothing was restored, so use another copy")]
    BadBackup { place: String, problem: String },
    #[error("{0} holds no state; check that this is the right folder or deployment")]
    Empty(String),
    #[error("{0} is not empty, so nothing was restored; restore into a new folder or deployment")]
    NotEmpty(String),
    #[error("this state was opened for reading only")]
    ReadOnly,
    #[error(transparent)]
    Bus(#[from] underpin_bus::Error),
}

pub(crate) type Result<T, E = OpenError> = std::result::Result<T, E>;

/// For `map_err`: says what was being done, and to which file.
pub(crate) fn failed_to(action: &'static str, path: &Path) -> impl Fn(io::Error) -> OpenError {
    move |cause| OpenError::Io {
        action,
        path: path.to_owned(),
        cause,
    }
}
