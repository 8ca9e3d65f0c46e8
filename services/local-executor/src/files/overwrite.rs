//! Writing a file so that it can be taken back. Everything here blocks.

use super::content;
use super::disk::{self, Access, Mode};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use underpin_executor::Marker;

/// The checkpoint of a create.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Overwrite {
    pub(super) path: PathBuf,
    /// Named after the step, so that a later attempt finds what a crash left.
    draft: PathBuf,
    /// Of every content that an attempt set out to write. A `source` may change in between.
    ids: Vec<String>,
    previous: Option<Previous>,
    /// Innermost first.
    new_folders: Vec<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Previous {
    base64: String,
    access: Access,
}

/// The folders that this process set out to make. All files in one count it as theirs, so that it
/// goes with whichever is undone last.
#[derive(Default)]
pub(super) struct NewFolders(Mutex<HashSet<PathBuf>>);

impl NewFolders {
    fn above(&self, file: &Path) -> Vec<PathBuf> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let folders = file.ancestors().skip(1).map(Path::to_owned);
        let new = folders.take_while(|folder| known.contains(folder) || !folder.exists());
        let new: Vec<_> = new.collect();
        known.extend(new.iter().cloned());
        new
    }
}

impl Overwrite {
    /// Notes what is there. Writes nothing.
    pub(super) fn prepare(path: &Path, marker: &Marker, folders: &NewFolders) -> io::Result<Self> {
        let path = disk::resolve(path)?;
        let step = content::id(marker.to_string().as_bytes());
        Ok(Self {
            draft: path.with_file_name(format!(".underpin-{step}")),
            ids: Vec::new(),
            previous: disk::read(&path)?.map(|(bytes, access)| Previous {
                base64: STANDARD.encode(bytes),
                access,
            }),
            new_folders: folders.above(&path),
            path,
        })
    }

    pub(super) fn expect(&mut self, bytes: &[u8]) {
        self.ids.push(content::id(bytes));
    }

    pub(super) fn write(&self, bytes: &[u8], file_mode: u32, folder_mode: u32) -> io::Result<()> {
        disk::make_folders(self.path.parent().unwrap_or(&self.path), folder_mode)?;
        disk::write(&self.path, &self.draft, bytes, Mode::New(file_mode))
    }

    /// Harmless if repeated, or if the write never happened.
    pub(super) fn undo(&self) -> io::Result<()> {
        disk::remove(&self.draft)?;
        let previous = match &self.previous {
            Some(it) => Some((
                STANDARD.decode(&it.base64).map_err(io::Error::other)?,
                it.access,
            )),
            None => None,
        };
        let current = disk::read(&self.path)?;
        if current != previous {
            let is_foreign = |(bytes, _): &(Vec<u8>, _)| {
                !self.ids.contains(&content::id(bytes))
                    && previous.as_ref().is_none_or(|(old, _)| old != bytes)
            };
            if current.as_ref().is_some_and(is_foreign) {
                return Err(io::Error::other(
                    "it was edited after this run wrote it; move it away, then roll back again",
                ));
            }
            match previous {
                Some((bytes, access)) => {
                    disk::write(&self.path, &self.draft, &bytes, Mode::Restored(access))?;
                }
                None => disk::remove(&self.path)?,
            }
        }
        for folder in &self.new_folders {
            // One that holds anything else stays.
            let _ = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}
