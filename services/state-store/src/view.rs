//! The rows that the journal adds up to: sealed in sled, or in memory for a reader.

use crate::error::{OpenError, Result, failed_to};
use crate::keys::{RowKey, Table};
use prost::Message;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::{fmt::Display, os::unix::fs::DirBuilderExt, path::Path};
use underpin_proto::{self as pb, row::Kind};
use underpin_seal::Key;

const PURPOSE: &str = "view row";
const CACHE_BYTES: u64 = 64 << 20;

/// Rows to set, and to remove.
pub(crate) type Changes = BTreeMap<RowKey, Option<pb::Row>>;

pub(crate) enum View {
    Memory(BTreeMap<RowKey, pb::Row>),
    Sled { db: sled::Db, key: Key },
}

fn failed(error: impl Display) -> OpenError {
    OpenError::View(error.to_string())
}

impl View {
    /// An empty view in a folder. What an earlier process left there is not trusted: sled does not
    /// promise that it survives a power cut.
    pub(crate) fn create(folder: &Path, key: Key) -> Result<Self> {
        if folder.exists() {
            fs::remove_dir_all(folder).map_err(failed_to("remove", folder))?;
        }
        DirBuilder::new()
            .mode(0o700)
            .create(folder)
            .map_err(failed_to("create", folder))?;
        let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES);
        Ok(Self::Sled {
            db: config.flush_every_ms(None).open().map_err(failed)?,
            key,
        })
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
            Self::Sled { db, key } => Box::new(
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

    pub(crate) fn apply(&mut self, changes: Changes) -> Result<()> {
        for (at, row) in changes {
            match (&mut *self, row) {
                (Self::Memory(rows), Some(row)) => drop(rows.insert(at, row)),
                (Self::Memory(rows), None) => drop(rows.remove(&at)),
                (Self::Sled { db, key }, Some(row)) => {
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

/// Looking up single rows, in the view or in a draft over it.
pub(crate) trait Rows {
    fn get(&self, at: &RowKey) -> Result<Option<Kind>>;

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
            Self::Sled { db, key } => {
                let sealed = db.get(at.as_bytes()).map_err(failed)?;
                sealed.map(|sealed| open(key, &sealed)).transpose()?
            }
        };
        Ok(row.and_then(|row| row.kind))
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
}
