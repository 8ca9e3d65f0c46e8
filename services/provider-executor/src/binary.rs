//! One version of a provider, and the processes that run it.

use crate::configured::Configured;
use crate::problems::{self, Secrets};
use crate::{DIALECT, find};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::sync::Mutex;
use underpin_executor::{
    Comparison, Dialect, Executor, Failure, LoadError, Machine, Plugin, Problem, Program, Query,
    Settings, Subject, Target, async_trait,
};
use underpin_plugin::{Provider, Schemas, TypeSchema};
use underpin_proto::PROVIDER_EXECUTOR;
use underpin_values::Value;

pub(crate) struct Binary {
    pub(crate) source: String,
    pub(crate) secrets: Secrets,
    version: String,
    path: PathBuf,
    machine: Machine,
    /// The process that gave the schemas. It goes on to serve the first configuration.
    first: Arc<Provider>,
    is_first_taken: AtomicBool,
    /// For calls that need no settings: the first process, for as long as it lives.
    any: Mutex<Arc<Provider>>,
}

impl Binary {
    pub(crate) fn schemas(&self) -> &Schemas {
        self.first.schemas()
    }

    pub(crate) fn resource(&self, kind: &str) -> Result<&TypeSchema, Problem> {
        let (source, version) = (&self.source, &self.version);
        let lacking = || Problem::error(format!("{source} {version} has no type `{kind}`"));
        self.schemas().resources.get(kind).ok_or_else(lacking)
    }

    /// A process that no configuration has had.
    pub(crate) async fn unconfigured(&self) -> Result<Arc<Provider>, Problem> {
        if !self.is_first_taken.swap(true, Ordering::Relaxed) && !self.first.has_exited() {
            return Ok(Arc::clone(&self.first));
        }
        start(&self.path, &self.machine).await
    }

    async fn any(&self) -> Result<Arc<Provider>, Problem> {
        let mut any = self.any.lock().await;
        if any.has_exited() {
            *any = start(&self.path, &self.machine).await?;
        }
        Ok(Arc::clone(&any))
    }
}

async fn start(path: &std::path::Path, machine: &Machine) -> Result<Arc<Provider>, Problem> {
    let started = Provider::start(path, &machine.root, &machine.environment).await;
    let refusal = |error| Secrets::of_machine(machine).scrub(problems::one(error));
    started.map(Arc::new).map_err(refusal)
}

async fn locate(machine: &Machine, plugin: &Plugin) -> Result<find::Found, LoadError> {
    let locked = (!plugin.version.is_empty()).then(|| plugin.version.parse());
    let unreadable = |_| Problem::error(format!("`{}` is not a version", plugin.version));
    let wanted = find::Wanted {
        source: plugin.source.clone(),
        constraints: plugin.constraints.clone(),
        locked: locked.transpose().map_err(unreadable)?,
        hashes: plugin.hashes.clone(),
    };
    let machine = machine.clone();
    // Checksums take a while, and must not hold up the threads that renew leases.
    let found = tokio::task::spawn_blocking(move || find::find(&machine, &wanted)).await;
    let cut_short = |error| Problem::error(format!("cannot look for the provider: {error}"));
    found.map_err(cut_short)?.map_err(|error| {
        let problem = Problem::error(error.to_string()).hint(error.hint().unwrap_or_default());
        match error.is_missing() {
            true => LoadError::NotInstalled(problem),
            false => LoadError::Unusable(problem),
        }
    })
}

pub(crate) struct Loaded(Arc<Binary>);

impl Loaded {
    pub(crate) async fn new(machine: &Machine, plugin: &Plugin) -> Result<Self, LoadError> {
        let found = locate(machine, plugin).await?;
        let first = start(&found.binary, machine).await?;
        Ok(Self(Arc::new(Binary {
            source: plugin.source.clone(),
            secrets: Secrets::of_machine(machine),
            version: found.version.to_string(),
            path: found.binary,
            machine: machine.clone(),
            any: Mutex::new(Arc::clone(&first)),
            is_first_taken: AtomicBool::new(false),
            first,
        })))
    }
}

#[async_trait]
impl Executor for Loaded {
    fn name(&self) -> &'static str {
        PROVIDER_EXECUTOR
    }

    fn dialects(&self) -> Vec<Dialect> {
        let schemas = self.0.schemas();
        let mut dialect = Dialect::new(DIALECT)
            .source(&self.0.source)
            .settings(schemas.provider.body())
            .needs_machine();
        for (name, schema) in &schemas.resources {
            dialect = dialect
                .resource(name, schema.body())
                .schema_version(name, schema.version());
        }
        for (name, schema) in &schemas.data_sources {
            dialect = dialect.data_source(name, schema.body());
        }
        vec![dialect]
    }

    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn Target>, Problem> {
        let binary = Arc::clone(&self.0);
        Ok(Arc::new(Configured::new(binary, settings.values())))
    }

    fn plan_unconnected(&self, _: &str, _: &Subject) -> Comparison {
        Comparison::refused(Problem::error("a provider must be configured to plan"))
    }
}

#[async_trait]
impl Program for Loaded {
    fn version(&self) -> String {
        self.0.version.clone()
    }

    fn function_names(&self) -> Vec<String> {
        self.0.schemas().functions.keys().cloned().collect()
    }

    async fn call_function(&self, name: &str, arguments: &[Value]) -> Result<Value, Failure> {
        let provider = self.0.any().await.map_err(Failure::transient)?;
        let result = provider.call_function(name, arguments).await;
        result.map_err(|error| self.0.secrets.scrub_failure(problems::failure(error)))
    }

    async fn validate(&self, block: &Query, is_data: bool) -> Vec<Problem> {
        let provider = match self.0.any().await {
            Ok(provider) => provider,
            Err(problem) => return vec![problem],
        };
        let (kind, config, schemas) = (&block.type_name, &block.config, self.0.schemas());
        let (schemas, answer) = match is_data {
            true => (
                &schemas.data_sources,
                provider.validate_data(kind, config).await,
            ),
            false => (
                &schemas.resources,
                provider.validate_resource(kind, config).await,
            ),
        };
        let secrets = self.0.secrets.and(schemas.get(kind), [config]);
        let problems = answer.map_or_else(problems::all, |reply| problems::each(reply.warnings));
        problems.into_iter().map(|it| secrets.scrub(it)).collect()
    }
}
