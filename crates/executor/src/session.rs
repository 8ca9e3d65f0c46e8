use crate::{Cells, HealthCheck, Problem};
use serde::de::DeserializeOwned;
use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use tokio::sync::OnceCell;

/// One plan's view of one target. Its requests share what they have read.
pub struct Session {
    /// Take the stored objects as live.
    pub skip_refresh: bool,
    /// The plan will be applied, so a missing write privilege is an error instead of a warning.
    pub for_apply: bool,
    /// Set in a rolling plan. Offer [`crate::Operation::Check`] for what is restarted or replaced.
    pub health: Option<HealthCheck>,
    pub(crate) forthcoming: Vec<String>,
    /// In a run: the details of the steps that are compared again, by address.
    pub(crate) approved: HashMap<String, Vec<u8>>,
    pub(crate) remarks: Mutex<Vec<Problem>>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) cells: Cells,
}

pub(crate) type Memory = Mutex<HashMap<(TypeId, String), Arc<dyn Any + Send + Sync>>>;

impl Session {
    /// The result of `read`, which runs only if this plan has no `T` under `key` yet.
    /// Errors are not kept.
    pub fn once<T, E>(
        &self,
        key: &str,
        read: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<Arc<T>, E>>
    where
        T: Send + Sync + 'static,
    {
        let cell = self.shared::<OnceCell<Arc<T>>>(key);
        // Unboxed, each layer below holds a copy of it, and nested reads overflow the stack.
        let read = Box::pin(read);
        let read = || async { read.await.map(Arc::new) };
        async move { cell.get_or_try_init(read).await.cloned() }
    }

    /// This plan's one `T` under `key`, such as a tally. Requests can come twice, so count by address.
    pub fn shared<T: Default + Send + Sync + 'static>(&self, key: &str) -> Arc<T> {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = memory.entry((TypeId::of::<T>(), key.to_owned()));
        let shared = entry.or_insert_with(|| Arc::new(T::default()));
        Arc::clone(shared).downcast().unwrap_or_default()
    }

    /// The keys of the claims that this plan's earlier creates want, whichever replica compared
    /// them. Those that parking would free are left out.
    pub fn forthcoming(&self) -> impl Iterator<Item = &str> {
        self.forthcoming.iter().map(String::as_str)
    }

    /// Whether a run is comparing again what its plan saw with unknown arguments.
    pub fn is_in_run(&self) -> bool {
        !self.approved.is_empty()
    }

    /// In a run: what the approved plan gave [`crate::Work::with_detail`], so that its choices stand.
    pub fn approved_detail<T: DeserializeOwned>(
        &self,
        address: &str,
    ) -> Result<Option<T>, Problem> {
        let detail = self.approved.get(address);
        detail.map_or(Ok(None), |bytes| crate::object::decode(bytes, "plan"))
    }

    /// Adds a warning to the plan, where an answer has no place for one.
    pub fn remark(&self, warning: Problem) {
        let remarks = self.remarks.lock();
        remarks
            .unwrap_or_else(PoisonError::into_inner)
            .push(warning);
    }

    pub(crate) fn take_remarks(&self) -> Vec<Problem> {
        std::mem::take(&mut self.remarks.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// For reading: a plan changes nothing.
    pub fn cells(&self) -> &Cells {
        &self.cells
    }
}
