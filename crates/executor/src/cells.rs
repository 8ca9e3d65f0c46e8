//! Compare-and-set records that all stacks of a store share.

use crate::Failure;
use async_trait::async_trait;
use std::{num::NonZeroU32, sync::Arc};
use underpin_proto as pb;

/// `value` is `None` and `version` zero if there is no such cell.
pub use pb::Cell;

#[derive(Clone)]
pub struct Cells(pub(crate) Arc<dyn CellStore>);

impl PartialEq for Cells {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Cells {}

impl Cells {
    pub async fn get(&self, key: &str) -> Result<Cell, Failure> {
        let request = pb::GetCellsRequest {
            keys: vec![key.to_owned()],
            ..Default::default()
        };
        let absent = || Cell {
            key: key.to_owned(),
            ..Cell::default()
        };
        Ok(self.0.get(request).await?.pop().unwrap_or_else(absent))
    }

    /// One cell for each key, in order.
    pub async fn each(&self, keys: Vec<String>) -> Result<Vec<Cell>, Failure> {
        let request = pb::GetCellsRequest {
            keys,
            ..Default::default()
        };
        self.0.get(request).await
    }

    /// Every cell whose key starts with `prefix`, in key order.
    pub async fn under(&self, prefix: &str) -> Result<Vec<Cell>, Failure> {
        self.first_under(prefix, NonZeroU32::MAX).await
    }

    /// The first `limit` of those.
    pub async fn first_under(&self, prefix: &str, limit: NonZeroU32) -> Result<Vec<Cell>, Failure> {
        let request = pb::GetCellsRequest {
            prefix: Some(prefix.to_owned()),
            limit: limit.get(),
            ..Default::default()
        };
        self.0.get(request).await
    }

    /// Sets or deletes all cells if each is still at its `version`. False if one is not.
    pub async fn swap(&self, cells: Vec<Cell>) -> Result<bool, Failure> {
        self.0.swap(cells).await
    }
}

#[async_trait]
pub(crate) trait CellStore: Send + Sync {
    async fn get(&self, request: pb::GetCellsRequest) -> Result<Vec<Cell>, Failure>;
    async fn swap(&self, cells: Vec<Cell>) -> Result<bool, Failure>;
}

/// For settings that are only checked, and for a submitter, which cannot reach the store.
pub(crate) struct NoStore;

#[async_trait]
impl CellStore for NoStore {
    async fn get(&self, _: pb::GetCellsRequest) -> Result<Vec<Cell>, Failure> {
        Ok(Vec::new())
    }

    async fn swap(&self, _: Vec<Cell>) -> Result<bool, Failure> {
        Ok(false)
    }
}
