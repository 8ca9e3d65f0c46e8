//! The checksums of the lock file: `h1:` is of a package's files, and `zh:` is its archive's SHA-256.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{Context, SHA256};

use super::Error;

/// In hexadecimal.
pub fn sha256(mut content: impl Read) -> io::Result<String> {
    let (mut sum, mut buffer) = (Context::new(&SHA256), vec![0; 1 << 16]);
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(hex::encode(sum.finish())),
            length => sum.update(&buffer[..length]),
        }
    }
}

/// The `h1:` checksum: the SHA-256 of what `sha256sum` prints for all files, in byte order of path.
pub fn folder_checksum(folder: &Path) -> Result<String, Error> {
    let mut files = Vec::new();
    list(folder, Path::new(""), &mut files).map_err(Error::reading(folder))?;
    files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    let mut listing = Context::new(&SHA256);
    for file in files {
        let path = folder.join(&file);
        let sum = File::open(&path).and_then(sha256);
        let sum = sum.map_err(Error::reading(&path))?;
        listing.update(&[sum.as_bytes(), b"  ", file.as_os_str().as_bytes(), b"\n"].concat());
    }
    Ok(format!("h1:{}", BASE64_STANDARD.encode(listing.finish())))
}

fn list(top: &Path, inside: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(top.join(inside))? {
        let entry = entry?;
        let path = inside.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            list(top, &path, files)?;
        } else if entry.path().is_file() && !entry.file_name().as_bytes().contains(&b'\n') {
            files.push(path);
        } else {
            // A device has no end, and a line break would let two packages share a listing.
            return Err(io::Error::other(format!("{path:?} is not a plain file")));
        }
    }
    Ok(())
}
