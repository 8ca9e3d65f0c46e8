//! The two traits that an executor implements.

use crate::{
    Cells, Comparison, Dialect, Inherited, Job, LoadError, Machine, Marker, Object, Outcome,
    Plugin, Problem, Program, Recognition, Session, Settings, Subject,
};
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use underpin_values::Value;

#[async_trait]
pub trait Executor: Send + Sync + 'static {
    /// Its name on the bus.
    fn name(&self) -> &'static str;

    fn dialects(&self) -> Vec<Dialect>;

    /// Checks wholly known settings and makes a client. The kit keeps it for equal settings.
    ///
    /// Send nothing yet: the kit has still to check that the endpoint is the plan's.
    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn Target>, Problem>;

    /// Plans a create while the provider's settings are not known yet.
    fn plan_unconnected(&self, dialect: &str, subject: &Subject) -> Comparison;

    /// Finds and starts a provider binary, which then gets every request that names it.
    async fn load(
        &self,
        _machine: &Machine,
        plugin: &Plugin,
    ) -> Result<Arc<dyn Program>, LoadError> {
        let (name, source) = (self.name(), &plugin.source);
        Err(Problem::error(format!("the {name} executor cannot run `{source}`")).into())
    }
}

/// An executor whose dialects were given credentials or a machine.
pub(crate) struct Equipped {
    pub(crate) executor: Arc<dyn Executor>,
    pub(crate) dialects: Vec<Dialect>,
}

#[async_trait]
impl Executor for Equipped {
    fn name(&self) -> &'static str {
        self.executor.name()
    }

    fn dialects(&self) -> Vec<Dialect> {
        self.dialects.clone()
    }

    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn Target>, Problem> {
        self.executor.connect(settings).await
    }

    fn plan_unconnected(&self, dialect: &str, subject: &Subject) -> Comparison {
        self.executor.plan_unconnected(dialect, subject)
    }

    async fn load(
        &self,
        machine: &Machine,
        plugin: &Plugin,
    ) -> Result<Arc<dyn Program>, LoadError> {
        self.executor.load(machine, plugin).await
    }
}

/// One system, reached with one set of settings, in one dialect.
///
/// Every method may be called twice with the same arguments, and dropped at any `await`.
#[async_trait]
pub trait Target: Send + Sync + 'static {
    /// Names the system, in a normal form and without credentials.
    fn endpoint(&self) -> String;

    /// What to say once in each plan, such as [`crate::http::Client::warning`].
    fn warnings(&self) -> Vec<Problem> {
        Vec::new()
    }

    /// Called once, before any request: for a login that keeps something in the store.
    fn use_cells(&self, _cells: &Cells) {}

    /// Logs in, and reports what the login may not do. Never writes.
    ///
    /// `types` are the resource types that the files manage here, or `None` if there are no files.
    async fn check(&self, _types: Option<&[String]>) -> Result<Vec<Problem>, Problem> {
        Ok(Vec::new())
    }

    /// One comparison for each subject, in order. Never writes.
    async fn compare(
        &self,
        session: &Session,
        subjects: &[Subject],
    ) -> Result<Vec<Comparison>, Problem>;

    /// The attributes of each data source, in order. Never writes.
    async fn read_data(
        &self,
        _session: &Session,
        queries: &[Query],
    ) -> Vec<Result<Value, Problem>> {
        let refuse = |query: &Query| {
            Err(Problem::error(format!(
                "`{}` cannot be read",
                query.type_name
            )))
        };
        queries.iter().map(refuse).collect()
    }

    /// Adopts the object with this id. `config` is null if the files do not declare it. Never writes.
    async fn import(&self, type_name: &str, id: &str, config: &Value) -> Result<Object, Problem>;

    /// Finds the object that Terraform's state describes. Never writes.
    ///
    /// By default its attributes are stored without private data, for `compare` to check.
    async fn inherit(&self, inherited: &Inherited) -> Result<Recognition, Problem> {
        Ok(inherited.as_it_is())
    }

    /// Restates an object that a `moved` block gives another type or dialect. Never writes.
    async fn convert(&self, moved: &Moved) -> Result<Object, Problem> {
        Err(moved.refusal())
    }

    /// Does or undoes a job, with one outcome for each task, in order.
    async fn run(&self, job: &Job) -> Vec<Outcome>;

    /// Removes whatever carries the marker, except `keep`, and names what it removed.
    async fn sweep(&self, tombstone: &Tombstone) -> Result<Vec<String>, Problem>;
}

/// A data source to read.
#[derive(Clone, Debug)]
pub struct Query {
    pub address: String,
    pub type_name: String,
    /// Wholly known.
    pub config: Value,
}

/// A stored object on its way to a type of this dialect.
#[derive(Clone, Debug)]
pub struct Moved {
    pub from_dialect: String,
    pub from_type: String,
    pub to_type: String,
    pub stored: Object,
}

impl Moved {
    pub fn refusal(&self) -> Problem {
        let (from, to) = (&self.from_type, &self.to_type);
        let summary = if from == to {
            format!("a `{from}` cannot be moved to another provider")
        } else {
            format!("a `{from}` cannot be moved to a `{to}`")
        };
        Problem::error(summary)
            .hint("forget it with a `removed` block, and adopt it with an `import` block")
    }
}

/// A create whose request may still land, though its run has ended.
#[derive(Clone, Debug)]
pub struct Tombstone {
    pub marker: Marker,
    pub address: String,
    pub type_name: String,
    /// The one object of that create that is in state.
    pub keep: Option<Object>,
    pub(crate) checkpoint: Vec<u8>,
}

impl Tombstone {
    /// The create's last checkpoint, if it made one.
    pub fn saved<T: DeserializeOwned>(&self) -> Result<Option<T>, Problem> {
        crate::object::decode(&self.checkpoint, "checkpoint")
    }
}
