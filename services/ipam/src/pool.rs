//! Address pools that live in the state store, and so need no NetBox.
//!
//! `layout` is the arithmetic and `ledger` the records. `plan` and `run` work from both.

mod layout;
mod ledger;
mod plan;
mod run;
mod schema;

#[cfg(test)]
mod tests;

use std::sync::Arc;
use underpin_executor::{
    Cells, Comparison, Dialect, Executor, Inherited, Job, Object, Outcome, Problem, Query,
    Recognition, Session, Settings, Subject, Target, Tombstone, async_trait,
};
use underpin_values::Value;

const DIALECT: &str = "pools";

/// An executor, with pools as one more dialect.
pub(crate) struct WithPools<E>(pub(crate) E);

#[async_trait]
impl<E: Executor> Executor for WithPools<E> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn dialects(&self) -> Vec<Dialect> {
        let mut dialects = self.0.dialects();
        dialects.push(schema::describe(Dialect::new(DIALECT)));
        dialects
    }

    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn Target>, Problem> {
        match settings.dialect() {
            DIALECT => Ok(Arc::new(Pools(settings.cells().clone()))),
            _ => self.0.connect(settings).await,
        }
    }

    /// Pools have no settings that could be unknown.
    fn plan_unconnected(&self, dialect: &str, subject: &Subject) -> Comparison {
        self.0.plan_unconnected(dialect, subject)
    }
}

struct Pools(Cells);

#[async_trait]
impl Target for Pools {
    fn endpoint(&self) -> String {
        "the state store".to_owned()
    }

    async fn compare(
        &self,
        session: &Session,
        subjects: &[Subject],
    ) -> Result<Vec<Comparison>, Problem> {
        let mut comparisons = Vec::new();
        for subject in subjects {
            comparisons.push(plan::compare(session, subject).await);
        }
        Ok(comparisons)
    }

    async fn read_data(&self, _: &Session, queries: &[Query]) -> Vec<Result<Value, Problem>> {
        let mut answers = Vec::new();
        for query in queries {
            answers.push(plan::look_up(&self.0, &query.config).await);
        }
        answers
    }

    async fn import(&self, type_name: &str, id: &str, _: &Value) -> Result<Object, Problem> {
        match type_name {
            schema::POOL => plan::import_pool(&self.0, id).await,
            _ => plan::import_address(&self.0, id).await,
        }
    }

    /// Only the ledger knows what a pool holds.
    async fn inherit(&self, inherited: &Inherited) -> Result<Recognition, Problem> {
        let (type_name, id) = (&inherited.type_name, inherited.id());
        let imported = self.import(type_name, id, &inherited.declared);
        imported.await.map(Recognition::Found)
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        run::job(job).await
    }

    async fn sweep(&self, tombstone: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(run::sweep(&self.0, tombstone).await?)
    }
}
