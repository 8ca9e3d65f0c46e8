//! Typed compare-and-set records, in the state store's cells.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use prost::Message;
use underpin_bus::{Bus, Peer};
use underpin_proto as pb;

use crate::{Error, PATIENCE, Result, new_id};

const PREFIX: &str = "gateway/";
const RACES_MAX: u64 = 60;

/// The key of a record that belongs to a stack. The store drops it, and those below it, when the
/// stack is removed or moves away. With an empty `stack` it is the prefix of every stack's.
pub(crate) fn stack_key(kind: &str, stack: &str) -> String {
    format!("stacks/{kind}/{stack}")
}

pub(crate) enum Records {
    Store(Bus),
    Memory(Mutex<Memory>),
}

/// A record as it was read.
#[derive(Debug, Clone)]
pub(crate) struct Stored<T> {
    pub(crate) key: String,
    pub(crate) value: Option<T>,
    /// Zero if there is no such record.
    pub(crate) version: u64,
}

/// A change that holds only if its record is still as it was read.
#[derive(Clone)]
pub(crate) struct Write(pb::Cell);

impl<T: Message> Stored<T> {
    pub(crate) fn put(&self, value: &T) -> Write {
        Write::new(&self.key, self.version, Some(value.encode_to_vec()))
    }

    pub(crate) fn delete(&self) -> Write {
        Write::new(&self.key, self.version, None)
    }
}

impl Write {
    /// Holds only if there is no such record.
    pub(crate) fn create(key: impl AsRef<str>, value: &impl Message) -> Self {
        Self::new(key.as_ref(), 0, Some(value.encode_to_vec()))
    }

    fn new(key: &str, version: u64, value: Option<Vec<u8>>) -> Self {
        Self(pb::Cell {
            key: format!("{PREFIX}{key}"),
            value,
            version,
        })
    }
}

impl Records {
    pub(crate) async fn get<T: Message + Default>(&self, key: &str) -> Result<Stored<T>> {
        let found = self.each(vec![key.to_owned()]).await?.pop();
        found.ok_or_else(|| Error::Unavailable("the state store's reply is incomplete".into()))
    }

    /// One for each key, in order. `()` reads a record of any type, for its version.
    pub(crate) async fn each<T: Message + Default>(
        &self,
        keys: Vec<String>,
    ) -> Result<Vec<Stored<T>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let request = pb::GetCellsRequest {
            keys: keys.iter().map(|key| format!("{PREFIX}{key}")).collect(),
            ..Default::default()
        };
        self.read(request).await
    }

    /// Every record whose key starts with `prefix`, in key order.
    pub(crate) async fn under<T: Message + Default>(&self, prefix: &str) -> Result<Vec<Stored<T>>> {
        self.first_under(prefix, u32::MAX).await
    }

    pub(crate) async fn first_under<T: Message + Default>(
        &self,
        prefix: &str,
        limit: u32,
    ) -> Result<Vec<Stored<T>>> {
        let request = pb::GetCellsRequest {
            keys: Vec::new(),
            prefix: Some(format!("{PREFIX}{prefix}")),
            limit,
        };
        self.read(request).await
    }

    /// Makes all these changes or none. False if one of the records has changed.
    pub(crate) async fn swap(&self, writes: Vec<Write>) -> Result<bool> {
        let cells = writes.into_iter().map(|write| write.0).collect();
        match self {
            Self::Store(bus) => {
                let id = new_id();
                let request = Some(pb::SwapCellsRequest { id, cells });
                let request = pb::SwapGatewayCellsRequest { request };
                Ok(call(bus, &request).await?.accepted)
            }
            Self::Memory(memory) => {
                let mut memory = memory.lock().unwrap_or_else(PoisonError::into_inner);
                Ok(memory.swap(cells))
            }
        }
    }

    /// Changes one record. `change` is called again if someone else changed it first.
    pub(crate) async fn update<T: Message + Default + Clone + PartialEq, R>(
        &self,
        key: &str,
        mut change: impl FnMut(&mut Option<T>) -> Result<R>,
    ) -> Result<R> {
        let mut races = Races::default();
        loop {
            let stored = self.get::<T>(key).await?;
            let mut value = stored.value.clone();
            let result = change(&mut value)?;
            let write = match &value {
                _ if value == stored.value => return Ok(result),
                Some(value) => stored.put(value),
                None => stored.delete(),
            };
            if self.swap(vec![write]).await? {
                return Ok(result);
            }
            races.lost().await?;
        }
    }

    async fn read<T: Message + Default>(
        &self,
        request: pb::GetCellsRequest,
    ) -> Result<Vec<Stored<T>>> {
        let cells = match self {
            Self::Store(bus) => {
                let request = Some(request);
                let request = pb::GetGatewayCellsRequest { request };
                call(bus, &request).await?.cells
            }
            Self::Memory(memory) => {
                let memory = memory.lock().unwrap_or_else(PoisonError::into_inner);
                memory.read(request)
            }
        };
        cells.into_iter().map(decode).collect()
    }
}

fn decode<T: Message + Default>(cell: pb::Cell) -> Result<Stored<T>> {
    let value = cell.value.as_deref().map(T::decode).transpose();
    let unreadable = |_| Error::Unavailable(format!("the record `{}` cannot be read", cell.key));
    Ok(Stored {
        value: value.map_err(unreadable)?,
        key: cell.key.strip_prefix(PREFIX).unwrap_or_default().to_owned(),
        version: cell.version,
    })
}

async fn call<C: pb::Call>(bus: &Bus, request: &C) -> Result<C::Reply> {
    let reply = bus.call_patiently(&Peer::StateStore, request, PATIENCE);
    let unavailable = |error| Error::Unavailable(format!("the state store failed: {error}"));
    reply.await.map_err(unavailable)
}

/// Bounds a compare-and-set loop, and keeps its contenders out of step.
#[derive(Default)]
pub(crate) struct Races(u64);

impl Races {
    pub(crate) async fn lost(&mut self) -> Result<()> {
        self.0 += 1;
        if self.0 > RACES_MAX {
            let text = "others keep changing the same record; try again";
            return Err(Error::Unavailable(text.into()));
        }
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..5 * self.0))).await;
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Memory {
    cells: BTreeMap<String, pb::Cell>,
    version: u64,
}

impl Memory {
    fn read(&self, request: pb::GetCellsRequest) -> Vec<pb::Cell> {
        let mut cells: Vec<_> = request.keys.iter().map(|key| self.cell(key)).collect();
        if let Some(prefix) = request.prefix {
            let from = self.cells.range(prefix.clone()..).map(|(_, cell)| cell);
            let under = from.take_while(|cell| cell.key.starts_with(&prefix));
            cells.extend(under.take(request.limit as usize).cloned());
        }
        cells
    }

    fn cell(&self, key: &str) -> pb::Cell {
        self.cells.get(key).cloned().unwrap_or_else(|| pb::Cell {
            key: key.to_owned(),
            ..Default::default()
        })
    }

    fn swap(&mut self, cells: Vec<pb::Cell>) -> bool {
        let version_of = |key| self.cells.get(key).map_or(0, |cell| cell.version);
        if (cells.iter()).any(|cell| version_of(&cell.key) != cell.version) {
            return false;
        }
        self.version += 1;
        for mut cell in cells {
            cell.version = self.version;
            match cell.value {
                Some(_) => self.cells.insert(cell.key.clone(), cell),
                None => self.cells.remove(&cell.key),
            };
        }
        true
    }
}
