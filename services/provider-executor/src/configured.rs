//! One provider configuration, and its process.

use crate::binary::Binary;
use crate::problems::{self, Secrets};
use crate::snapshot::Kind;
use crate::{compare, run};
use futures::future::join_all;
use std::sync::{Arc, OnceLock};
use tokio::sync::{Mutex, Semaphore};
use underpin_executor::{
    Comparison, Inherited, Job, Object, Outcome, Problem, Query, Recognition, Session, Subject,
    Target, Task, Tombstone, async_trait,
};
use underpin_plugin::{Error, Provider};
use underpin_values::{Path, Value};

/// Terraform's default, which providers and their APIs are used to.
const READS_AT_ONCE: usize = 10;

pub(crate) struct Configured {
    binary: Arc<Binary>,
    settings: Value,
    secrets: Secrets,
    process: Mutex<Option<Arc<Provider>>>,
    warnings: OnceLock<Vec<Problem>>,
    reads: Semaphore,
}

impl Configured {
    pub(crate) fn new(binary: Arc<Binary>, settings: &Value) -> Self {
        Self {
            secrets: (binary.secrets).and(Some(&binary.schemas().provider), [settings]),
            binary,
            settings: settings.clone(),
            process: Mutex::default(),
            warnings: OnceLock::new(),
            reads: Semaphore::new(READS_AT_ONCE),
        }
    }

    /// The configured process. There is a new one only after a crash or a refusal of the settings.
    async fn provider(&self) -> Result<Arc<Provider>, Problem> {
        let mut process = self.process.lock().await;
        if let Some(provider) = process.as_ref().filter(|it| !it.has_exited()) {
            return Ok(Arc::clone(provider));
        }
        let provider = self.binary.unconfigured().await?;
        // A path leads into the provider's block, and the planner would look for it in a resource's.
        let explain = |problem: Problem| {
            self.secrets.scrub(Problem {
                summary: format!("{}: {}", self.binary.source, problem.summary),
                argument: Path::new(),
                ..problem
            })
        };
        let reply = provider.configure(&self.settings).await;
        let reply = reply.map_err(|error| explain(problems::one(error)))?;
        let warnings = problems::each(reply.warnings).into_iter().map(explain);
        self.warnings.get_or_init(|| warnings.collect());
        Ok(Arc::clone(process.insert(provider)))
    }

    fn kind<'a>(&'a self, provider: &'a Provider, name: &'a str) -> Result<Kind<'a>, Problem> {
        Ok(Kind {
            name,
            schema: self.binary.resource(name)?,
            provider,
        })
    }

    fn secrets_of<'a>(
        &self,
        kind: &str,
        config: Option<&'a Value>,
        objects: impl IntoIterator<Item = &'a Object>,
    ) -> Secrets {
        let stored = (objects.into_iter()).flat_map(|it| [&it.attributes, &it.declared]);
        let schema = self.binary.schemas().resources.get(kind);
        self.secrets.and(schema, stored.chain(config))
    }

    async fn compare_one(
        &self,
        kind: Kind<'_>,
        session: &Session,
        subject: &Subject,
    ) -> Comparison {
        let _turn = self.reads.acquire().await;
        let sight = match self.settings.is_wholly_known() {
            false => compare::Sight::UnknownSettings,
            true if session.skip_refresh => compare::Sight::Stored,
            true => compare::Sight::Live,
        };
        let mut comparison = compare::compare(kind, &self.binary.source, subject, sight).await;
        let objects = subject.stored.iter().chain(&comparison.live);
        let secrets = self.secrets_of(kind.name, subject.config.as_ref(), objects);
        let problems = std::mem::take(&mut comparison.problems).into_iter();
        comparison.problems = problems.map(|it| secrets.scrub(it)).collect();
        comparison
    }

    async fn read_one(
        &self,
        provider: &Provider,
        session: &Session,
        query: &Query,
    ) -> Result<Value, Problem> {
        let _turn = self.reads.acquire().await;
        let (kind, config) = (&query.type_name, &query.config);
        let schema = self.binary.schemas().data_sources.get(kind);
        let secrets = self.secrets.and(schema, [config]);
        let refusal = |error: Error| secrets.scrub(problems::one(error));
        let checked = provider
            .validate_data(kind, config)
            .await
            .map_err(refusal)?;
        let read = provider.read_data(kind, config).await.map_err(refusal)?;
        for warning in problems::each([checked.warnings, read.warnings].concat()) {
            let warning = Problem::warning(format!("{}: {}", query.address, warning.summary))
                .detail(warning.detail);
            session.remark(secrets.scrub(warning));
        }
        Ok(read.value)
    }

    async fn run_one(&self, job: &Job, task: &Task) -> Outcome {
        // A step that made no checkpoint wrote nothing, and needs no provider to be undone.
        if job.undo && task.saved::<serde::de::IgnoredAny>()?.is_none() {
            return Ok(run::untouched(job.operation, task));
        }
        let provider = self.provider().await?;
        let kind = self.kind(&provider, &task.type_name)?;
        let secrets = self.secrets_of(kind.name, Some(&task.config), &task.object);
        let step = run::Step {
            kind,
            task,
            secrets: &secrets,
        };
        let outcome = step.run(job.operation, job.undo).await;
        outcome.map_err(|failure| secrets.scrub_failure(failure))
    }
}

#[async_trait]
impl Target for Configured {
    /// The protocol does not tell which system the settings lead to.
    fn endpoint(&self) -> String {
        self.binary.source.clone()
    }

    fn warnings(&self) -> Vec<Problem> {
        self.warnings.get().cloned().unwrap_or_default()
    }

    async fn compare(
        &self,
        session: &Session,
        subjects: &[Subject],
    ) -> Result<Vec<Comparison>, Problem> {
        let provider = self.provider().await?;
        let mut comparisons = Vec::new();
        for subject in subjects {
            let kind = self.kind(&provider, &subject.type_name)?;
            comparisons.push(self.compare_one(kind, session, subject));
        }
        Ok(join_all(comparisons).await)
    }

    async fn read_data(&self, session: &Session, queries: &[Query]) -> Vec<Result<Value, Problem>> {
        let provider = match self.provider().await {
            Ok(provider) => provider,
            Err(problem) => return vec![Err(problem); queries.len()],
        };
        join_all((queries.iter()).map(|query| self.read_one(&provider, session, query))).await
    }

    async fn import(&self, type_name: &str, id: &str, config: &Value) -> Result<Object, Problem> {
        let provider = self.provider().await?;
        let kind = self.kind(&provider, type_name)?;
        let secrets = self.secrets_of(type_name, Some(config), None);
        let imported = provider.import(type_name, id).await;
        let imported = imported.map_err(|error| secrets.scrub(problems::one(error)))?;
        let missing = || {
            Problem::error(format!("there is no `{type_name}` with the id `{id}`"))
                .hint("the provider's documentation of the type gives the form of its ids")
        };
        kind.object(&imported.value.ok_or_else(missing)?)
    }

    async fn inherit(&self, inherited: &Inherited) -> Result<Recognition, Problem> {
        let provider = self.provider().await?;
        let kind = self.kind(&provider, &inherited.type_name)?;
        let written = inherited.as_written();
        let secrets = self.secrets_of(kind.name, None, [&written]);
        let state = kind.state(&written).await.map_err(|it| secrets.scrub(it))?;
        Ok(Recognition::Found(kind.object(&state)?))
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        join_all(job.tasks.iter().map(|task| self.run_one(job, task))).await
    }

    /// Nothing of a provider's carries a marker.
    async fn sweep(&self, _: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }
}
