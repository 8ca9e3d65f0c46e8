//! Manages vApps, their networks, VMs and disks on VMware Cloud Director.
//!
//! Each of the `kinds` can find and read its objects, and bring one to a goal. `plan` and `run`
//! know no more than that: a create, an update, a park and their undos differ only in the goal.

mod api;
mod checkup;
mod data;
mod import;
mod kinds;
mod model;
mod plan;
mod provider;
mod record;
mod relabel;
mod run;
#[cfg(test)]
mod tests;
mod xml;

use std::sync::Arc;

use futures::future::join_all;
use underpin_executor::{
    Cells, Comparison, Dialect, Executor, Inherited, Job, Object, Outcome, Problem, Query,
    Recognition, Session, Settings, Subject, Target, Tombstone, async_trait,
};
use underpin_values::Value;

use api::{Client, Place};

/// The executor named `vcd`.
pub fn executor() -> Arc<dyn Executor> {
    Arc::new(CloudDirector)
}

struct CloudDirector;

#[async_trait]
impl Executor for CloudDirector {
    fn name(&self) -> &'static str {
        "vcd"
    }

    fn dialects(&self) -> Vec<Dialect> {
        let mut dialect = provider::with_settings(Dialect::new("vcd-3")).source("vmware/vcd");
        for kind in kinds::ALL {
            dialect = dialect.resource(kind.type_name(), model::schema(kind.arguments()));
        }
        vec![data::with_sources(dialect)]
    }

    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn Target>, Problem> {
        Ok(Arc::new(provider::cloud(settings)?))
    }

    fn plan_unconnected(&self, _dialect: &str, subject: &Subject) -> Comparison {
        plan::unconnected(subject)
    }
}

/// One Cloud Director, as one provider configuration sees it.
struct Cloud {
    client: Arc<Client>,
    default_org: String,
    default_vdc: Option<String>,
    import_separator: String,
}

impl Cloud {
    fn org(&self, config: &Value) -> String {
        let org = model::text(config.get("org"));
        org.unwrap_or(&self.default_org).to_owned()
    }

    /// Where a block's `org` and `vdc` lead, once they are known.
    fn place(&self, config: &Value) -> Result<Place, Problem> {
        let vdc = model::text(config.get("vdc")).or(self.default_vdc.as_deref());
        let vdc = vdc.ok_or_else(|| {
            Problem::error("no VDC is named")
                .hint("set `vdc` here or in the provider block, or export VCD_VDC")
        })?;
        Ok(Place {
            org: self.org(config),
            vdc: vdc.to_owned(),
        })
    }
}

#[async_trait]
impl Target for Cloud {
    fn endpoint(&self) -> String {
        self.client.endpoint()
    }

    fn warnings(&self) -> Vec<Problem> {
        self.client.warning().into_iter().collect()
    }

    fn use_cells(&self, cells: &Cells) {
        self.client.use_cells(cells);
    }

    async fn check(&self, types: Option<&[String]>) -> Result<Vec<Problem>, Problem> {
        checkup::check(self, types.is_none_or(|types| !types.is_empty())).await
    }

    async fn compare(
        &self,
        session: &Session,
        subjects: &[Subject],
    ) -> Result<Vec<Comparison>, Problem> {
        plan::compare(self, session, subjects).await
    }

    async fn read_data(&self, session: &Session, queries: &[Query]) -> Vec<Result<Value, Problem>> {
        let read = |query| async move { Ok(data::read(self, session, query).await?) };
        join_all(queries.iter().map(read)).await
    }

    async fn import(&self, type_name: &str, id: &str, config: &Value) -> Result<Object, Problem> {
        Ok(import::import(self, kinds::named(type_name)?, id, config).await?)
    }

    async fn inherit(&self, inherited: &Inherited) -> Result<Recognition, Problem> {
        import::inherit(self, inherited).map(Recognition::Found)
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        run::perform(self, job).await
    }

    async fn sweep(&self, tombstone: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(run::sweep(self, tombstone).await?)
    }
}
