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

    /// A path in a shared folder that no living process uses. That of a dead one is used again.
    pub(crate) fn take_slot(folder: &Path) -> Result<(Self, PathBuf)> {
        fs::create_dir_all(folder).map_err(failed_to("create", folder))?;
        let mut slot = 0;
        loop {
            if let Some(lock) = Self::take(&folder.join(format!("view-{slot}.lock")))? {
                return Ok((lock, folder.join(format!("view-{slot}"))));
            }
            slot += 1;
        }
    }

    /// Leaves word of who holds it.
    pub(crate) fn sign(&self) -> io::Result<()> {
        let holder = format!("process {}\n", std::process::id());
        self.0.write_all_at(holder.as_bytes(), 0)?;
        self.0.set_len(holder.len() as u64)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the descriptor.
        let _released_on_close = self.0.unlock();
    }
}
