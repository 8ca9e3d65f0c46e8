//! Files that only their owner can read, and that are never seen half written.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::exit::{Context, Result};
use crate::workspace::read_secret;

pub(super) fn read(file: &Path) -> Result<Option<String>> {
    match read_secret(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text
            .map(Some)
            .context(format!("cannot use {}", file.display())),
    }
}

/// Leaves a file alone that already holds the text.
pub(super) fn write(file: &Path, text: &str) -> Result<()> {
    let text = text.trim_end();
    if read_secret(file).is_ok_and(|held| held == text) {
        return Ok(());
    }
    replace(file, text).context(format!("cannot write {}", file.display()))
}

fn replace(file: &Path, text: &str) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    writeln!(draft, "{text}")?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    File::open(folder)?.sync_all()
}
