//! A key kept in a file.

use crate::{Key, ParseError};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyFileError {
    #[error("cannot read the key file {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot create the key file {}: {cause}", path.display())]
    Create { path: PathBuf, cause: io::Error },
    #[error("cannot use the key file {}: {cause}; restore it from a backup", path.display())]
    Invalid { path: PathBuf, cause: ParseError },
}

impl Key {
    /// Reads the key in a file, if there is such a file.
    pub fn load(path: &Path) -> Result<Option<Self>, KeyFileError> {
        let path = path.to_owned();
        match fs::read_to_string(&path) {
            Ok(text) => Self::parse(&text)
                .map(Some)
                .map_err(|cause| KeyFileError::Invalid { path, cause }),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(KeyFileError::Read { path, cause }),
        }
    }

    /// Reads the key in a file, or makes one that only this user can read.
    ///
    /// An existing file is never replaced, and processes that race all get the same key.
    pub fn load_or_create(path: &Path) -> Result<Self, KeyFileError> {
        if let Some(key) = Self::load(path)? {
            return Ok(key);
        }
        let key = Self::generate();
        let failed = |cause| KeyFileError::Create {
            path: path.to_owned(),
            cause,
        };
        match key.write_new(path) {
            Ok(()) => Ok(key),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                Self::load(path)?.ok_or_else(|| failed(cause))
            }
            Err(cause) => Err(failed(cause)),
        }
    }

    fn write_new(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        // Temporary files are private from the start.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(draft, "{}", self.expose())?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(&path)?;
        // State sealed with this key must not outlive it in a power cut.
        File::open(folder)?.sync_all()
    }
}
