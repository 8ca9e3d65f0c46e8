//! File locks, which the operating system releases when their process ends.

use crate::error::{Result, failed_to};
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(crate) struct Lock(File);

impl Lock {
    /// `None` if it is held.
    pub(crate) fn take(path: &Path) -> Result<Option<Self>> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path);
        let file = file.map_err(failed_to("open", path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(failed_to("lock", path)(cause)),
        }
    }

    pub(crate) fn is_held(path: &Path) -> bool {
        let Ok(file) = File::open(path) else {
            return false;
        };
        let probe = Self(file);
        matches!(probe.0.try_lock_shared(), Err(TryLockError::WouldBlock))
    }

    /// A path in a shared folder that no living process uses. That of a dead one is used again.
    pub(crate) fn take_slot(folder: &Path) -> Result<(Self, PathBuf)> {
        fs::create_dir_all(folder).map_err(failed_to("create", folder))?;
        let mut slot = 0;
        loop {
            if let Some(lock) = Self::take(&slot_path(folder, slot).with_extension("lock"))? {
                return Ok((lock, slot_path(folder, slot)));
            }
            slot += 1;
        }
    }

    /// The paths that dead processes have left in a shared folder.
    pub(crate) fn take_abandoned_slots(folder: &Path) -> Result<Vec<(Self, PathBuf)>> {
        let slots = (0..).map(|slot| slot_path(folder, slot));
        let mut abandoned = Vec::new();
        for path in slots.take_while(|path| path.with_extension("lock").exists()) {
            abandoned.extend(Self::take(&path.with_extension("lock"))?.map(|lock| (lock, path)));
        }
        Ok(abandoned)
    }

    /// Leaves word of who holds it.
    pub(crate) fn sign(&self) -> io::Result<()> {
        let holder = format!("process {}\n", std::process::id());
        self.0.write_all_at(holder.as_bytes(), 0)?;
        self.0.set_len(holder.len() as u64)
    }
}

fn slot_path(folder: &Path, slot: u32) -> PathBuf {
    folder.join(format!("view-{slot}"))
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the descriptor.
        let _released_on_close = self.0.unlock();
    }
}
