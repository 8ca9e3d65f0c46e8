//! A folder of unpacked providers: `.terraform/providers`, or the plugin cache.
//!
//! A package is made ready beside its place and then renamed, so it is there whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use semver::Version;
use underpin_provider_executor::find::{Name, Package, platform};

use super::archive::Format;
use super::installer::remove;
use crate::exit::{Context, Result};

const UNPACKED_BYTES_MAX: u64 = 2 << 30;
/// No host's name starts with a dot.
const STAGING: &str = ".incoming";

pub(super) struct Shelf {
    pub(super) folder: PathBuf,
    _lock: File,
}

/// A package that is not yet in its place. Dropping it removes it.
pub(super) struct Staged<'a>(&'a Shelf);

impl Shelf {
    /// Waits for any other `init` that has it open, and clears what an interrupted one left.
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let open = || {
            fs::create_dir_all(folder)?;
            let (_lock, folder) = (File::open(folder)?, folder.canonicalize()?);
            _lock.lock()?;
            remove(&folder.join(STAGING))?;
            io::Result::Ok(Self { folder, _lock })
        };
        open().context(format!("cannot write to {}", folder.display()))
    }

    pub(super) fn unpack(&self, archive: &[u8], name: &Name) -> Result<Staged<'_>> {
        let staged = self.stage()?;
        Format::Zip.unpack_within(archive, &staged.path(), UNPACKED_BYTES_MAX)?;
        // An archive that was made on Windows does not say which files can be run.
        let program = Package::program_in(&staged.path(), name)?;
        if !program.is_symlink() {
            let mode = program.metadata()?.permissions().mode();
            fs::set_permissions(
                program,
                PermissionsExt::from_mode(mode | (mode & 0o444) >> 2),
            )?;
        }
        Ok(staged)
    }

    pub(super) fn link(&self, package: &Path, host: &str, name: &Name, at: &Version) -> Result<()> {
        let package = package.canonicalize()?;
        if package != self.place(host, name, at) {
            let staged = self.stage()?;
            symlink(package, staged.path())?;
            staged.put(host, name, at)?;
        }
        Ok(())
    }

    fn stage(&self) -> io::Result<Staged<'_>> {
        fs::create_dir(self.folder.join(STAGING)).map(|()| Staged(self))
    }

    fn place(&self, host: &str, name: &Name, version: &Version) -> PathBuf {
        let inside = format!("{host}/{}/{version}/{}", name.path(), platform());
        self.folder.join(inside)
    }
}

impl Staged<'_> {
    pub(super) fn path(&self) -> PathBuf {
        self.0.folder.join(STAGING).join("new")
    }

    /// Returns its place.
    pub(super) fn put(self, host: &str, name: &Name, version: &Version) -> io::Result<PathBuf> {
        let place = self.0.place(host, name, version);
        fs::create_dir_all(place.with_file_name(""))?;
        match fs::rename(&place, self.path().with_file_name("old")) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => fs::rename(self.path(), &place).map(|()| place),
        }
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        let _cleared_when_next_opened = remove(&self.0.folder.join(STAGING));
    }
}
