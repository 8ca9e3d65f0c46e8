//! ISO images, container templates, importable disks and snippets: volumes that are plain files.
//!
//! A storage that has a folder keeps them there, so that other programs can add to them.

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::error::{Error, Result};
use super::storage::{Storages, Volume, split};

/// Where each type of content is kept.
const FOLDERS: [(&str, &str); 4] = [
    ("import", "import"),
    ("iso", "template/iso"),
    ("snippets", "snippets"),
    ("vztmpl", "template/cache"),
];

#[derive(Clone, Default)]
pub(super) enum Contents {
    #[default]
    NotSimulated,
    InMemory(Bytes),
    InFolder,
}

impl Storages {
    /// Without a folder, a path that not even root can write to.
    pub(super) fn root(&self, storage: &str) -> PathBuf {
        let folder = self.defined.get(storage).and_then(|it| it.folder.clone());
        folder.unwrap_or_else(|| Path::new("/dev/null").join(storage))
    }

    pub(super) fn path_of(&self, id: &str) -> PathBuf {
        let (storage, name) = split(id);
        let in_folder = |(content, folder): &(&str, &str)| {
            Some(Path::new(folder).join(name.strip_prefix(content)?.strip_prefix('/')?))
        };
        let relative = FOLDERS.iter().find_map(in_folder);
        self.root(storage)
            .join(relative.unwrap_or_else(|| Path::new("images").join(name)))
    }

    /// The volume that `source` names by its id or by its path.
    pub(super) fn source(&self, node: &str, source: &str) -> Result<&Volume> {
        if !source.starts_with('/') {
            return self.volume(node, source);
        }
        let mut volumes = self.volumes.iter();
        volumes
            .find(|it| it.is_visible_from(node) && self.path_of(&it.id) == Path::new(source))
            .ok_or_else(|| Error::failed(format!("can't find file '{source}'")))
    }

    /// Catches up with the folders.
    pub(super) fn rescan(&mut self) {
        self.volumes
            .retain(|volume| !matches!(volume.contents, Contents::InFolder));
        for (id, storage) in &self.defined {
            let Some(root) = &storage.folder else {
                continue;
            };
            let places: Vec<_> = match storage.shared {
                true => vec![None],
                false => storage.nodes.iter().cloned().map(Some).collect(),
            };
            for (content, folder) in FOLDERS {
                for (name, bytes) in files_in(&root.join(folder)) {
                    self.volumes.extend(places.iter().map(|node| Volume {
                        id: format!("{id}:{content}/{name}"),
                        node: node.clone(),
                        bytes,
                        contents: Contents::InFolder,
                    }));
                }
            }
        }
    }

    pub(super) fn read_file(&self, volume: &Volume) -> Option<Bytes> {
        match &volume.contents {
            Contents::NotSimulated => None,
            Contents::InMemory(data) => Some(data.clone()),
            Contents::InFolder => fs::read(self.path_of(&volume.id)).ok().map(Bytes::from),
        }
    }

    /// Replaces any file of that id.
    pub(super) fn write_file(&mut self, node: &str, id: &str, data: Bytes) -> Result<()> {
        let (name, bytes) = (split(id).0, data.len() as u64);
        let storage = self.get(node, name)?;
        if self.used_bytes(node, name).saturating_add(bytes) > storage.capacity_bytes {
            return Err(Error::failed("No space left on device"));
        }
        let (has_folder, shared) = (storage.folder.is_some(), storage.shared);
        self.free(node, id);
        if has_folder {
            let path = self.path_of(id);
            (path.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| fs::write(&path, data))
                .map_err(|cause| Error::failed(cause.to_string()))?;
            self.rescan();
        } else {
            self.volumes.push(Volume {
                id: id.to_owned(),
                node: (!shared).then(|| node.to_owned()),
                bytes,
                contents: Contents::InMemory(data),
            });
        }
        Ok(())
    }

    /// Removes a volume of any type. Only a file that was listed is ever unlinked.
    pub(super) fn remove(&mut self, node: &str, id: &str) -> Result<()> {
        if matches!(self.volume(node, id)?.contents, Contents::InFolder) {
            let path = self.path_of(id);
            fs::remove_file(&path).map_err(|cause| {
                Error::failed(format!("unlink '{}' failed - {cause}", path.display()))
            })?;
        }
        self.free(node, id);
        self.rescan();
        Ok(())
    }
}

/// Names and sizes. Like upstream's glob, it passes over hidden files.
fn files_in(folder: &Path) -> Vec<(String, u64)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        (!name.starts_with('.')).then_some((name, file.len()))
    });
    files.collect()
}
