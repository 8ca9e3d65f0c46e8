//! Keeps `.terraform/modules` and its manifest in step.
//!
//! A package is fetched beside its place, so a failure leaves the installed one as it was. While
//! the two are swapped the manifest names neither, so a crash there only calls for another `init`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use semver::Version;
use tokio::runtime::Handle;
use underpin_language::{Manifest, Package, RemoteCall};
use underpin_proto::Diagnostic;

use super::fetch::Fetcher;
use super::{Arguments, Disk, blame};
use crate::exit::{Context, Failure, Result};
use crate::render::escape;
use crate::terminal;
use crate::workspace::Workspace;

/// No module's name starts with a dot.
const STAGING: &str = ".incoming";

pub(super) struct Installer<'a> {
    root: &'a Path,
    upgrade: bool,
    fetcher: Fetcher<'a>,
    manifest: Manifest,
    /// So that a package is fetched once, however many calls name it.
    fetched: Vec<Fetched>,
    _lock: File,
}

#[derive(Clone)]
struct Fetched {
    package: Package,
    version: Option<Version>,
    place: PathBuf,
    /// Where the package begins in what was downloaded.
    top: String,
}

impl<'a> Installer<'a> {
    pub(super) fn open(
        workspace: &'a Workspace,
        arguments: &Arguments,
        runtime: Handle,
    ) -> Result<Self> {
        let folder = workspace.root.join(Manifest::PATH).with_file_name("");
        let lock = fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        Ok(Self {
            _lock: lock.context("cannot write to .terraform/modules")?,
            root: &workspace.root,
            upgrade: arguments.upgrade,
            fetcher: Fetcher::new(workspace, arguments.input != Some(false), runtime),
            // A damaged one is made again.
            manifest: Manifest::read(&Disk(workspace)).unwrap_or_default(),
            fetched: Vec::new(),
        })
    }

    /// Returns the module's folder.
    pub(super) fn install(&mut self, call: &RemoteCall) -> Result<String, Box<Diagnostic>> {
        let installed = self.manifest.folder_of(call).ok();
        if let Some(folder) = installed.filter(|it| !self.upgrade && self.root.join(it).is_dir()) {
            return Ok(folder);
        }
        let staging = self.root.join(Manifest::PATH).with_file_name(STAGING);
        let outcome = self.replace(call, &staging);
        let _cleared_before_the_next_use = remove(&staging);
        let attempt = format!("cannot install the module `{}`", call.key);
        outcome.map_err(|failure| blame(&attempt, &call.location, failure).into())
    }

    fn replace(&mut self, call: &RemoteCall, staging: &Path) -> Result<String> {
        let package = &call.source.package;
        let version = self.fetcher.choose_version(package, &call.versions)?;
        let shown = version.iter().map(|version| format!(" {version}")).join("");
        let progress = format!("Installing module {}: {package}{shown}", call.key);
        terminal::tell(&(escape(&progress) + "\n"));

        remove(staging)?;
        let mut earlier = self.fetched.iter();
        let top = match earlier.find(|it| it.package == *package && it.version == version) {
            Some(same) => copy(&same.place, staging).map(|()| same.top.clone())?,
            None => self.fetcher.fetch(package, version.as_ref(), staging)?,
        };
        let inside = find_folder(staging, &format!("{top}/{}", call.source.folder))?;
        let place = self.root.join(call.package_folder());
        let folder = call.package_folder() + &inside;

        self.manifest.forget(call);
        self.save()?;
        remove(&place)?;
        fs::rename(staging, &place)?;
        self.manifest.record(call, version.as_ref(), &folder);
        self.save()?;
        self.fetched.push(Fetched {
            package: package.clone(),
            version,
            place,
            top,
        });
        Ok(folder)
    }

    fn save(&self) -> Result<()> {
        let path = self.root.join(Manifest::PATH);
        let draft = path.with_file_name(".manifest");
        fs::write(&draft, self.manifest.to_json())
            .and_then(|()| fs::rename(&draft, &path))
            .context(format!("cannot write {}", Manifest::PATH))
    }
}

/// The path as `/a/b`, with each `*` replaced by the only folder that is there.
fn find_folder(package: &Path, wanted: &str) -> Result<String> {
    let (mut place, mut found) = (package.to_owned(), String::new());
    for name in wanted.split('/').filter(|name| !name.is_empty()) {
        let name = if name == "*" {
            let entries = fs::read_dir(&place)?.flatten();
            let folders = entries.filter(|entry| entry.path().is_dir());
            let only = folders.exactly_one().ok().map(|entry| entry.file_name());
            only.and_then(|name| name.into_string().ok())
                .ok_or_else(|| Failure::new("`*` must stand for exactly one folder"))?
        } else {
            name.to_owned()
        };
        place.push(&name);
        found += &format!("/{name}");
        if !place.is_dir() {
            let missing = format!("the package has no folder `{}`", &found[1..]);
            return Err(Failure::new(missing).hint("correct what follows `//` in `source`"));
        }
    }
    Ok(found)
}

/// Of a link, only the link.
pub(super) fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    }
    if !from.is_dir() {
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        copy(&entry.path(), &to.join(entry.file_name()))?;
    }
    Ok(())
}
