//! The rows that the journal adds up to: sealed in sled, or in memory for a reader.

use crate::error::{OpenError, Result, failed_to};
use crate::keys::{RowKey, Table};
use crate::lock::Lock;
use crate::{Backend, journal};
use prost::Message;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::{
    fmt::Display,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};
use underpin_proto::{self as pb, row::Kind};
use underpin_seal::Key;
use uuid::Uuid;

const PURPOSE: &str = "view row";
const CACHE_BYTES: u64 = 64 << 20;

/// Rows to set, and to remove.
pub(crate) type Changes = BTreeMap<RowKey, Option<pb::Row>>;

pub(crate) enum View {
    Memory(BTreeMap<RowKey, pb::Row>),
    Sled {
        // Before the lock, so that it is closed first.
        db: sled::Db,
        key: Key,
        path: PathBuf,
        _lock: Option<Lock>,
    },
}

/// Where a writer keeps its view.
pub(crate) struct Home {
    folder: PathBuf,
    /// Other replicas keep theirs here too. Otherwise the journal's lock guards the folder.
    is_shared: bool,
    key: Key,
}

impl Home {
    pub(crate) fn of(backend: &Backend, key: Key) -> Self {
        let (folder, is_shared) = match backend {
            Backend::Folder { path, .. } => (path.join(journal::VIEW_FOLDER), false),
            Backend::JetStream { view_folder, .. } => (view_folder.clone(), true),
        };
        Self {
            folder,
            is_shared,
            key,
        }
    }

    /// Removes the views that no process uses. sled does not promise that they survive a power
    /// cut, and they may be sealed with an earlier key.
    pub(crate) fn clear(&self) -> Result<()> {
        if !self.is_shared {
            return remove(&self.folder);
        }
        let abandoned = Lock::take_abandoned_slots(&self.folder)?;
        abandoned.iter().try_for_each(|(_lock, path)| remove(path))
    }

    pub(crate) fn empty_view(&self) -> Result<View> {
        self.clear()?;
        let (lock, folder) = if self.is_shared {
            Lock::take_slot(&self.folder).map(|(lock, slot)| (Some(lock), slot))?
        } else {
            (None, self.folder.clone())
        };
        // A name of its own, in case the locks are deleted and another replica takes this slot.
        let path = folder.join(Uuid::new_v4().simple().to_string());
        let made = DirBuilder::new().mode(0o700).recursive(true).create(&path);
        made.map_err(failed)?;
        let config = sled::Config::new().path(&path).cache_capacity(CACHE_BYTES);
        Ok(View::Sled {
            db: config.flush_every_ms(None).open().map_err(failed)?,
            key: self.key.clone(),
            path,
            _lock: lock,
        })
    }
}

fn remove(folder: &Path) -> Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    fs::remove_dir_all(folder).map_err(failed_to("remove", folder))
}

fn failed(error: impl Display) -> OpenError {
    OpenError::View(error.to_string())
}

impl View {
    pub(crate) fn is_deleted(&self) -> bool {
        matches!(self, Self::Sled { path, .. } if !path.exists())
    }

    /// The rows under a prefix, in key order, from a key on.
    pub(crate) fn scan_from<'a>(
        &'a self,
        prefix: &'a RowKey,
        first: &RowKey,
    ) -> Box<dyn Iterator<Item = Result<pb::Row>> + 'a> {
        let prefix = prefix.as_bytes();
        match self {
            Self::Memory(rows) => Box::new(
                rows.range(first.clone()..)
                    .take_while(move |(key, _)| key.as_bytes().starts_with(prefix))
                    .map(|(_, row)| Ok(row.clone())),
            ),
            Self::Sled { db, key, .. } => Box::new(
                db.range(first.as_bytes().to_vec()..)
                    .take_while(move |item| {
                        item.as_ref().map_or(true, |(at, _)| at.starts_with(prefix))
                    })
                    .map(|item| open(key, &item.map_err(failed)?.1)),
            ),
        }
    }

    pub(crate) fn scan<'a>(&'a self, prefix: &'a RowKey) -> impl Iterator<Item = Result<pb::Row>> {
        self.scan_from(prefix, prefix)
    }

    /// How many rows are under a prefix. It opens none of them.
    pub(crate) fn count(&self, prefix: &RowKey) -> usize {
        let bytes = prefix.as_bytes();
        match self {
            Self::Memory(rows) => (rows.range(prefix.clone()..))
                .take_while(|(key, _)| key.as_bytes().starts_with(bytes))
                .count(),
            Self::Sled { db, .. } => db.scan_prefix(bytes).keys().map_while(Result::ok).count(),
        }
    }

    pub(crate) fn apply(&mut self, changes: Changes) -> Result<()> {
        for (at, row) in changes {
            match (&mut *self, row) {
                (Self::Memory(rows), Some(row)) => drop(rows.insert(at, row)),
                (Self::Memory(rows), None) => drop(rows.remove(&at)),
                (Self::Sled { db, key, .. }, Some(row)) => {
                    let sealed = key.seal(PURPOSE, &row.encode_to_vec());
                    db.insert(at.as_bytes(), sealed).map_err(failed)?;
                }
                (Self::Sled { db, .. }, None) => drop(db.remove(at.as_bytes()).map_err(failed)?),
            }
        }
        Ok(())
    }

    pub(crate) fn replace(&mut self, rows: Vec<pb::Row>) -> Result<()> {
        match self {
            Self::Memory(rows) => rows.clear(),
            Self::Sled { db, .. } => db.clear().map_err(failed)?,
        }
        let changes = rows
            .into_iter()
            .map(|row| Some((RowKey::of(&row)?, Some(row))));
        self.apply(
            changes
                .collect::<Option<_>>()
                .ok_or_else(|| failed("a row has no key"))?,
        )
    }
}

fn open(key: &Key, sealed: &[u8]) -> Result<pb::Row> {
    pb::Row::decode(&*key.open(PURPOSE, sealed).map_err(failed)?).map_err(failed)
}

/// Looking up rows, in the view or in a draft over it.
pub(crate) trait Rows {
    fn get(&self, at: &RowKey) -> Result<Option<Kind>>;

    /// The rows under a prefix, in key order.
    fn under(&self, prefix: &RowKey) -> Result<Vec<pb::Row>>;

    fn entries(&self) -> Result<u64> {
        Ok(match self.get(&Table::Totals.all())? {
            Some(Kind::Totals(totals)) => totals.entries,
            _ => 0,
        })
    }

    fn head(&self, stack: &str) -> Result<pb::row::Stack> {
        Ok(match self.get(&Table::Head.of(stack))? {
            Some(Kind::Head(head)) => head,
            _ => pb::row::Stack {
                name: stack.to_owned(),
                ..Default::default()
            },
        })
    }

    fn run(&self, stack: &str, id: &str) -> Result<Option<pb::row::Run>> {
        Ok(match self.get(&Table::Run.of(stack).text(id))? {
            Some(Kind::Run(run)) => Some(run),
            _ => None,
        })
    }

    fn cell(&self, key: &str) -> Result<pb::Cell> {
        Ok(match self.get(&RowKey::cell(key))? {
            Some(Kind::Cell(cell)) => cell,
            _ => pb::Cell {
                key: key.to_owned(),
                ..Default::default()
            },
        })
    }

    fn receipt(&self, stack: &str, id: &str) -> Result<Option<pb::row::Receipt>> {
        Ok(match self.get(&Table::Receipt.of(stack).text(id))? {
            Some(Kind::Receipt(receipt)) => Some(receipt),
            _ => None,
        })
    }
}

impl Rows for View {
    fn get(&self, at: &RowKey) -> Result<Option<Kind>> {
        let row = match self {
            Self::Memory(rows) => rows.get(at).cloned(),
            Self::Sled { db, key, .. } => {
                let sealed = db.get(at.as_bytes()).map_err(failed)?;
                sealed.map(|sealed| open(key, &sealed)).transpose()?
            }
        };
        Ok(row.and_then(|row| row.kind))
    }

    fn under(&self, prefix: &RowKey) -> Result<Vec<pb::Row>> {
        self.scan(prefix).collect()
    }
}

/// Changes that are not in the journal yet, seen over the rows that they would change.
pub(crate) struct Draft<'a> {
    base: &'a dyn Rows,
    pub(crate) changes: Changes,
}

impl<'a> Draft<'a> {
    pub(crate) fn over(base: &'a dyn Rows) -> Self {
        Self {
            base,
            changes: Changes::new(),
        }
    }
}

impl Rows for Draft<'_> {
    fn get(&self, at: &RowKey) -> Result<Option<Kind>> {
        match self.changes.get(at) {
            Some(row) => Ok(row.as_ref().and_then(|row| row.kind.clone())),
            None => self.base.get(at),
        }
    }

    fn under(&self, prefix: &RowKey) -> Result<Vec<pb::Row>> {
        let base = self.base.under(prefix)?.into_iter();
        let mut rows: Changes = base
            .filter_map(|row| Some((RowKey::of(&row)?, Some(row))))
            .collect();
        let changes = self.changes.range(prefix.clone()..);
        let changes = changes.take_while(|(at, _)| at.as_bytes().starts_with(prefix.as_bytes()));
        rows.extend(changes.map(|(at, row)| (at.clone(), row.clone())));
        Ok(rows.into_values().flatten().collect())
    }
}
