//! Unpacks an archive within limits, and never writes outside its folder.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use flate2::read::MultiGzDecoder;
use itertools::Itertools;
use tar::EntryType;
use url::Url;

use crate::exit::{Context, Failure, Result};

const MODULE_BYTES_MAX: u64 = 512 << 20;
const ENTRIES_MAX: usize = 100_000;
const LINK_BYTES_MAX: u64 = 4096;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Tar,
    TarGz,
    Zip,
}

const FORMATS: [(&str, Format); 4] = [
    ("tar.gz", Format::TarGz),
    ("tgz", Format::TarGz),
    ("tar", Format::Tar),
    ("zip", Format::Zip),
];

impl Format {
    /// By the ending of the path, or by `archive=`, which is not for the server and is taken out.
    pub(super) fn take_from(url: &mut Url) -> Result<Option<Self>> {
        let query = url.query().unwrap_or_default().to_owned();
        let Some(named) = query.split('&').find_map(|it| it.strip_prefix("archive=")) else {
            let is_ending = |name| url.path().ends_with(&format!(".{name}"));
            return Ok(FORMATS.iter().find(|it| is_ending(it.0)).map(|it| it.1));
        };
        // The rest stays as it is written, since it may be signed.
        let mut rest = query.split('&').filter(|it| !it.starts_with("archive="));
        url.set_query(Some(rest.join("&")).filter(|it| !it.is_empty()).as_deref());
        let format = FORMATS.iter().find(|it| it.0 == named).ok_or_else(|| {
            Failure::new(format!("`{named}` archives are not supported")).hint("use zip or tar.gz")
        })?;
        Ok(Some(format.1))
    }

    /// Creates `target`.
    pub(super) fn unpack(self, bytes: &[u8], target: &Path) -> Result<()> {
        self.unpack_within(bytes, target, MODULE_BYTES_MAX)
    }

    pub(super) fn unpack_within(self, bytes: &[u8], target: &Path, bytes_max: u64) -> Result<()> {
        let mut folder = Folder {
            target,
            bytes_max,
            room: bytes_max,
            entries: 0,
            links: Vec::new(),
        };
        fs::create_dir(target)?;
        let unpacked = match self {
            Format::Tar => folder.tar(bytes),
            Format::TarGz => folder.tar(MultiGzDecoder::new(bytes)),
            Format::Zip => folder.zip(bytes),
        };
        unpacked
            .and_then(|()| folder.make_links())
            .context("cannot unpack the archive")
    }
}

struct Folder<'a> {
    target: &'a Path,
    bytes_max: u64,
    room: u64,
    entries: usize,
    /// Made last, so that nothing is written through one.
    links: Vec<(PathBuf, PathBuf)>,
}

impl Folder<'_> {
    fn tar(&mut self, stream: impl Read) -> io::Result<()> {
        // Long names are read into memory before an entry is seen, so the stream is bounded too.
        let mut archive = tar::Archive::new(stream.take(2 * self.bytes_max));
        for entry in archive.entries()? {
            let mut entry = entry?;
            let place = self.admit(&entry.path()?, entry.size())?;
            match (entry.header().entry_type(), entry.link_name()?) {
                (EntryType::XGlobalHeader, _) => {}
                (EntryType::Directory, _) => fs::create_dir_all(place)?,
                (EntryType::Symlink, Some(to)) => self.links.push((place, to.into_owned())),
                (EntryType::Link, Some(original)) => {
                    let original = self.admit(&original, 0)?;
                    fs::hard_link(original, place)?;
                }
                (EntryType::Regular, _) => {
                    let mode = entry.header().mode()?;
                    write(&place, mode, &mut entry)?;
                }
                _ => return Err(io::Error::other("it holds a device or a pipe")),
            }
        }
        Ok(())
    }

    fn zip(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
        for position in 0..archive.len() {
            let entry = archive.by_index(position)?;
            // Older tools on Windows write backslashes.
            let (name, size) = (entry.name()?.replace('\\', "/"), entry.size());
            let place = self.admit(name.as_ref(), size)?;
            if name.ends_with('/') {
                fs::create_dir_all(place)?;
            } else if entry.is_symlink() {
                let to = io::read_to_string(entry.take(LINK_BYTES_MAX))?;
                self.links.push((place, to.into()));
            } else {
                let mode = entry.unix_mode().unwrap_or_default();
                // One byte more, so that the reader reaches the end and compares the checksum.
                if write(&place, mode, &mut entry.take(size + 1))? != size {
                    return Err(io::Error::other("a file is not of the size that it states"));
                }
            }
        }
        Ok(())
    }

    /// Counts an entry against the limits, and makes the folder that it goes in.
    fn admit(&mut self, name: &Path, size: u64) -> io::Result<PathBuf> {
        self.entries += 1;
        let left = self.room.checked_sub(size);
        self.room = left
            .filter(|_| self.entries <= ENTRIES_MAX)
            .ok_or_else(|| {
                let limit = self.bytes_max >> 20;
                io::Error::other(format!(
                    "it is past the limit of {limit} MiB or {ENTRIES_MAX} files"
                ))
            })?;
        let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !name.components().all(stays) {
            return Err(io::Error::other("a path in it leads out of its folder"));
        }
        let place = self.target.join(name);
        fs::create_dir_all(place.parent().unwrap_or(self.target))?;
        Ok(place)
    }

    fn make_links(&self) -> io::Result<()> {
        let mut links = self.links.iter();
        links.try_for_each(|(place, to)| symlink(to, place))
    }
}

/// Of the `mode`, only whether it can be run is kept.
fn write(place: &Path, mode: u32, content: &mut impl Read) -> io::Result<u64> {
    let mut options = File::options();
    options.write(true).create(true).truncate(true);
    let mode = if mode & 0o100 == 0 { 0o666 } else { 0o777 };
    io::copy(content, &mut options.mode(mode).open(place)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Entries of a name, a stated size and the target of a link. None has any content.
    fn unpack(entries: &[(&str, u64, Option<&str>)]) -> String {
        let mut bytes = Vec::new();
        for (name, size, link) in entries {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(*size);
            header.set_mode(0o644);
            if let Some(to) = link {
                header.set_entry_type(EntryType::Symlink);
                header.set_link_name(to).unwrap();
            }
            header.set_cksum();
            bytes.extend(header.as_bytes());
        }
        let outer = tempfile::tempdir().unwrap();
        let outcome = Format::Tar.unpack(&bytes, &outer.path().join("module"));
        assert_eq!(fs::read_dir(outer.path()).unwrap().count(), 1);
        outcome.map_or_else(|it| it.diagnostics[0].summary.clone(), |()| "ok".into())
    }

    #[test]
    fn nothing_is_written_outside_the_folder_or_past_the_limit() {
        assert_eq!(unpack(&[("./a/b", 0, None), ("c", 0, Some("a/b"))]), "ok");
        assert!(unpack(&[("../stray", 0, None)]).contains("leads out of its folder"));
        assert!(unpack(&[("up", 0, Some("..")), ("up/stray", 0, None)]).contains("exists"));
        assert!(unpack(&[("huge", 1 << 30, None)]).contains("limit of 512 MiB"));
    }
}
