//! Manages virtual machines on Proxmox VE.
//!
//! A dialect (`telmate`) lowers a resource to the one `model` of a VM. `plan` compares that with
//! the cluster and never writes. `run` makes and undoes the changes, and can write to a VM only
//! through the proof that it is ours.

mod api;
mod checkup;
mod import;
mod locate;
mod model;
mod plan;
mod record;
mod run;
mod telmate;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::join_all;
use underpin_executor::{
    Comparison, Dialect, Executor, Job, Object, Outcome, Problem, Session, Settings, Subject,
    Target, Tombstone, async_trait,
};
use underpin_values::Value;

use api::{Client, VmId};
use telmate::Telmate;

/// The executor named `proxmox`.
pub fn executor() -> Arc<dyn Executor> {
    Arc::new(Proxmox)
}

struct Proxmox;

#[async_trait]
impl Executor for Proxmox {
    fn name(&self) -> &'static str {
        "proxmox"
    }

    fn dialects(&self) -> Vec<Dialect> {
        Telmate::ALL.map(Telmate::dialect).into()
    }

    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn Target>, Problem> {
        let namesakes = settings.variable(telmate::NAMESAKES).unwrap_or_default();
        Ok(Arc::new(Cluster {
            client: Client::new(telmate::connection(settings)?)?,
            dialect: Telmate::named(settings.dialect()),
            pinned_ids: Mutex::default(),
            namesakes: namesakes
                .split(',')
                .map(|name| name.trim().to_owned())
                .collect(),
        }))
    }

    fn plan_unconnected(&self, dialect: &str, subject: &Subject) -> Comparison {
        plan::unconnected(Telmate::named(dialect), subject)
    }
}

/// One cluster, as one provider configuration sees it.
struct Cluster {
    client: Client,
    dialect: Telmate,
    /// The names that the user allows more than one guest to have.
    namesakes: BTreeSet<String>,
    pinned_ids: Mutex<BTreeSet<VmId>>,
}

impl Cluster {
    /// Notes ids that files pin, so that no other VM is given one first. Returns all so far.
    fn spare_ids(&self, ids: impl IntoIterator<Item = VmId>) -> BTreeSet<VmId> {
        let mut pinned = self
            .pinned_ids
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        pinned.extend(ids);
        pinned.clone()
    }

    /// Names a claim, a limit or a cell of this cluster.
    fn key(&self, name: &str) -> String {
        format!("proxmox/{}/{name}", self.client.target())
    }
}

#[async_trait]
impl Target for Cluster {
    fn endpoint(&self) -> String {
        self.client.target()
    }

    fn warnings(&self) -> Vec<Problem> {
        self.client.warning().into_iter().collect()
    }

    async fn check(&self, types: Option<&[String]>) -> Result<Vec<Problem>, Problem> {
        checkup::check(&self.client, types.is_none_or(|types| !types.is_empty())).await
    }

    async fn compare(
        &self,
        session: &Session,
        subjects: &[Subject],
    ) -> Result<Vec<Comparison>, Problem> {
        plan::compare(self, session, subjects).await
    }

    async fn import(&self, _type_name: &str, id: &str, config: &Value) -> Result<Object, Problem> {
        import::import(self, id, config).await
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        join_all(job.tasks.iter().map(|task| run::perform(self, job, task))).await
    }

    async fn sweep(&self, tombstone: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(run::sweep(self, tombstone).await?)
    }
}
