//! Reads and writes whole files. Everything here blocks.

use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

/// A file that is overwritten is kept in the journal.
const FILE_BYTES_MAX: u64 = 32 << 20;
const LINKS_MAX: usize = 40;

/// Tells a file from a later one at the same path, even with the same content.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Identity {
    inode: u64,
    modified: (i64, i64),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Access {
    mode: u32,
    user: u32,
    group: u32,
}

pub(super) enum Mode {
    /// Less the umask.
    New(u32),
    Restored(Access),
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Where a write to this absolute path would land: no link in it, though parts may not exist.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    fn follow(resolved: &mut PathBuf, rest: &Path, links: &mut usize) -> io::Result<()> {
        for component in rest.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(resolved.pop()),
                name => resolved.push(name),
            }
            if let Ok(target) = fs::read_link(&resolved) {
                *links += 1;
                if *links > LINKS_MAX {
                    return Err(io::Error::other("its symbolic links form a loop"));
                }
                resolved.pop();
                follow(resolved, &target, links)?;
            }
        }
        Ok(())
    }
    let mut resolved = PathBuf::new();
    follow(&mut resolved, path, &mut 0)?;
    match resolved.to_str() {
        Some(_) => Ok(resolved),
        None => Err(io::Error::other("its full path is not UTF-8")),
    }
}

pub(super) fn identity(path: &Path) -> io::Result<Option<Identity>> {
    Ok(
        unless_missing(fs::metadata(path))?.map(|metadata| Identity {
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }),
    )
}

/// `None` if there is no such file.
pub(super) fn read(path: &Path) -> io::Result<Option<(Vec<u8>, Access)>> {
    let Some(metadata) = unless_missing(fs::metadata(path))? else {
        return Ok(None);
    };
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    let mut bounded = File::open(path)?.take(FILE_BYTES_MAX + 1);
    if bounded.read_to_end(&mut bytes)? as u64 > FILE_BYTES_MAX {
        let limit = FILE_BYTES_MAX >> 20;
        return Err(io::Error::other(format!("it is larger than {limit} MiB")));
    }
    let access = Access {
        mode: metadata.mode() & 0o7777,
        user: metadata.uid(),
        group: metadata.gid(),
    };
    Ok(Some((bytes, access)))
}

pub(super) fn make_folders(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

/// Readers see the old file or the whole new one. `draft` is in the same folder.
pub(super) fn write(path: &Path, draft: &Path, bytes: &[u8], mode: Mode) -> io::Result<()> {
    remove(draft)?;
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(match mode {
        Mode::New(mode) => mode,
        Mode::Restored(_) => 0o600,
    });
    let mut file = options.open(draft)?;
    file.write_all(bytes)?;
    if let Mode::Restored(access) = mode {
        // Only root may give a file away, and the content matters more than its owner.
        let _ = std::os::unix::fs::fchown(&file, Some(access.user), Some(access.group));
        file.set_permissions(Permissions::from_mode(access.mode))?;
    }
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    // A read-only file system refuses to remove even what does not exist.
    if unless_missing(fs::symlink_metadata(path))?.is_some() {
        unless_missing(fs::remove_file(path))?;
    }
    Ok(())
}
