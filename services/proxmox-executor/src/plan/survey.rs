//! What one plan knows about the cluster. Each thing is read once, and only if it is needed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::try_join_all;
use underpin_executor::{Operation, Problem, Session, Work};

use crate::Cluster;
use crate::api::{Error, Listed, Place, Resources, Storage, Vm, VmId};

pub(super) struct Survey<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) session: &'a Session,
}

type Shared<T> = Result<Arc<T>, Error>;

impl Survey<'_> {
    pub(super) async fn resources(&self) -> Shared<Resources> {
        self.session
            .once("resources", self.cluster.client.resources())
            .await
    }

    /// Every guest, with its name as its own node has it: the cluster's list lags.
    pub(super) async fn guests(&self) -> Shared<Vec<Listed>> {
        let read = async {
            let resources = self.resources().await?;
            let is_online = |node: &String| resources.nodes.get(node) == Some(&true);
            let online = resources.nodes.keys().filter(|node| is_online(node));
            let vms = try_join_all(online.map(|node| self.cluster.client.vms_on(node))).await?;
            let others = resources.guests.values();
            let others = others.filter(|guest| guest.is_container() || !is_online(&guest.node));
            Ok(vms.into_iter().flatten().chain(others.cloned()).collect())
        };
        self.session.once("guests", read).await
    }

    pub(super) async fn template(&self, place: &Place) -> Shared<Vm> {
        self.session
            .once(&place.to_string(), self.cluster.client.vm(place))
            .await
    }

    pub(super) async fn storages(&self, node: &str) -> Shared<Vec<Storage>> {
        self.session
            .once(node, self.cluster.client.storages(node))
            .await
    }

    pub(super) async fn storage(&self, node: &str, name: &str) -> Result<Option<Storage>, Error> {
        let storages = self.storages(node).await?;
        Ok(storages
            .iter()
            .find(|storage| storage.name == name)
            .cloned())
    }

    pub(super) async fn bridges(&self, node: &str) -> Shared<BTreeMap<String, bool>> {
        self.session
            .once(node, self.cluster.client.bridges(node))
            .await
    }

    pub(super) async fn privileges(&self, path: &str) -> Shared<BTreeSet<String>> {
        self.session
            .once(path, self.cluster.client.privileges(path))
            .await
    }

    pub(super) async fn next_id(&self) -> Result<VmId, Error> {
        Ok(*self
            .session
            .once("next id", self.cluster.client.next_id())
            .await?)
    }

    /// Since release 8, using a bridge takes a privilege.
    pub(super) async fn guards_bridges(&self) -> Result<bool, Error> {
        Ok(*self
            .session
            .once("release 8", self.cluster.client.is_at_least([8, 0]))
            .await?)
    }

    /// Whether something that is planned before this makes a pool or a file, by its claim's name.
    pub(super) fn will_make(&self, name: &str) -> bool {
        let key = self.cluster.key(name);
        self.session.forthcoming().any(|it| it == key)
    }

    pub(super) fn work(&self, operation: Operation) -> Work {
        Work::new(operation).limited(
            self.cluster.key("steps"),
            self.cluster.client.connection.parallel,
        )
    }

    /// Something that would stop an apply, but should not stop a read-only identity's plan.
    pub(super) fn obstacle(&self, summary: String) -> Problem {
        if self.session.for_apply {
            Problem::error(summary)
        } else {
            Problem::warning(summary)
        }
    }
}

/// One figure for each of the plan's VMs. It goes by address, because a request can come twice.
pub(super) struct Tally<T>(Mutex<BTreeMap<String, T>>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Tally(Mutex::default())
    }
}

impl<T: Clone> Tally<T> {
    fn entries(&self) -> MutexGuard<'_, BTreeMap<String, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, address: &str) -> Option<T> {
        self.entries().get(address).cloned()
    }

    pub(super) fn set(&self, address: &str, figure: T) {
        self.entries().insert(address.to_owned(), figure);
    }

    pub(super) fn visit_others(&self, address: &str, mut visit: impl FnMut(&T)) {
        let entries = self.entries();
        let others = entries.iter().filter(|(other, _)| *other != address);
        others.for_each(|(_, figure)| visit(figure));
    }
}
