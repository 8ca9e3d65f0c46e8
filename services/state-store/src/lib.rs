//! Keeps the journal, and the view of it that answers questions.
//!
//! The journal is the truth. A request is decided against the view, written to the journal, and
//! only then shown in the view and answered. Replay runs the same fold as a live request.
//! `docs/storage.md` describes the format.

mod error;
mod fold;
mod journal;
mod keys;
mod lock;
mod queries;
mod service;
mod store;
#[cfg(test)]
mod tests;
mod view;

pub use error::OpenError;
pub use service::Running;

use journal::{FolderJournal, StreamJournal};
use lock::Lock;
use std::path::PathBuf;
use store::Store;
use underpin_bus::Bus;
use underpin_seal::Key;

pub struct Options {
    pub key: Key,
    pub backend: Backend,
}

/// Where the journal is kept. It has no debug output, since a URL may hold a password.
#[derive(Clone)]
pub enum Backend {
    Folder {
        path: PathBuf,
        access: Access,
    },
    JetStream {
        url: String,
        /// How many servers hold a copy of the stream, if it has to be created.
        replicas: usize,
        /// Scratch space for the view. Replicas of the store may share it.
        view_folder: PathBuf,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// One process at a time.
    Write,
    /// Follows the writer, takes no lock and creates nothing. A missing folder is an empty store.
    Read,
}

/// Replays the journal, then answers the state store's calls.
pub async fn serve(bus: &Bus, options: Options) -> Result<Running, OpenError> {
    let Options { key, backend } = options;
    let store = match backend {
        Backend::Folder {
            path,
            access: Access::Read,
        } => Store::replay(FolderJournal::reader(path, key)).await?,
        Backend::Folder {
            path,
            access: Access::Write,
        } => {
            let view = path.join(journal::VIEW_FOLDER);
            let store = Store::replay(FolderJournal::writer(path, key.clone())?).await?;
            store.with_view_in(&view, None, key)?
        }
        Backend::JetStream {
            url,
            replicas,
            view_folder,
        } => {
            let mut store =
                Store::replay(StreamJournal::open(&url, replicas, key.clone()).await?).await?;
            store.begin().await?;
            let (lock, view) = Lock::take_slot(&view_folder)?;
            store.with_view_in(&view, Some(lock), key)?
        }
    };
    service::start(bus, store).await
}
