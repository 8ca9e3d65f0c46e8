//! A target, and the rules that hold whatever its executor does.

use crate::secrets::Secrets;
use crate::service::{Planning, Recent};
use crate::session::Memory;
use crate::{
    Action, Cells, Comparison, Dialect, Done, Failure, Impact, Inherited, Job, Moved, Object,
    Operation, Outcome, Presence, Problem, Query, Recognition, Session, Settings, Subject, Target,
    Task, Tombstone,
};
use futures::FutureExt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use underpin_values::Value;

pub(crate) struct Connection {
    pub(crate) endpoint: String,
    /// The credentials are the executor's own.
    pub(crate) is_lent: bool,
    ignored_settings: Vec<Problem>,
    target: Arc<dyn Target>,
    dialect: Arc<Dialect>,
    secrets: Secrets,
    cells: Cells,
    sessions: Recent<String, Arc<Memory>>,
}

impl Connection {
    pub(crate) fn new(
        target: Arc<dyn Target>,
        dialect: Arc<Dialect>,
        secrets: Secrets,
        settings: &Settings,
    ) -> Self {
        let cells = settings.cells().clone();
        target.use_cells(&cells);
        Self {
            endpoint: target.endpoint(),
            is_lent: settings.is_lent,
            ignored_settings: settings.warnings.clone(),
            target,
            dialect,
            secrets,
            cells,
            sessions: Recent::default(),
        }
    }

    pub(crate) fn check_endpoint(&self, planned: &str) -> Result<(), Problem> {
        if planned.is_empty() || planned == self.endpoint {
            return Ok(());
        }
        let now = &self.endpoint;
        Err(Problem::error(format!(
            "the plan was made for {planned}, but the provider now leads to {now}"
        ))
        .hint("restore the provider's settings and environment variables"))
    }

    pub(crate) fn session(&self, planning: Planning<'_>) -> Session {
        Session {
            skip_refresh: planning.skip_refresh,
            for_apply: planning.for_apply,
            health: planning.health,
            forthcoming: planning.forthcoming.to_vec(),
            approved: Default::default(),
            remarks: Default::default(),
            memory: match planning.session {
                "" => Arc::default(),
                id => self.sessions.get_or_insert(id.to_owned(), Arc::default()),
            },
            cells: self.cells.clone(),
        }
    }

    /// Those of this request, and in the first request of a session also those of the target.
    pub(crate) fn warnings(&self, session: &Session) -> Vec<Problem> {
        #[derive(Default)]
        struct Warned(AtomicBool);
        let remarks = session.take_remarks().into_iter();
        let mut warnings: Vec<_> = remarks.map(|it| self.secrets.scrubbed(it)).collect();
        if !session.shared::<Warned>("").0.swap(true, Ordering::Relaxed) {
            warnings.extend(self.all_warnings());
        }
        warnings
    }

    fn all_warnings(&self) -> Vec<Problem> {
        [self.target.warnings(), self.ignored_settings.clone()].concat()
    }

    pub(crate) async fn check(&self, types: Option<&[String]>) -> Vec<Problem> {
        let checked = self.target.check(types).await;
        let problems = checked.unwrap_or_else(|problem| vec![problem]).into_iter();
        let problems = problems.map(|problem| self.secrets.scrubbed(problem));
        problems.chain(self.all_warnings()).collect()
    }

    pub(crate) async fn compare(
        &self,
        session: &Session,
        subjects: &[Subject],
    ) -> Result<Vec<Comparison>, Problem> {
        for subject in subjects {
            self.dialect
                .admit(&subject.type_name, subject.stored.as_ref())?;
        }
        let compared = self.target.compare(session, subjects).await;
        let mut comparisons = compared.map_err(|problem| {
            let configs = subjects
                .iter()
                .filter_map(|subject| subject.config.as_ref());
            self.secrets
                .and(&Value::tuple(configs.cloned()))
                .scrubbed(problem)
        })?;
        if comparisons.len() != subjects.len() {
            return Err(bug("left a resource unplanned"));
        }
        for (comparison, subject) in comparisons.iter_mut().zip(subjects) {
            if let Some(stored) = &subject.stored {
                self.check_origin(stored, comparison);
            }
            comparison.complete(subject, &self.dialect, &self.secrets);
            if let Some(live) = &mut comparison.live {
                live.target.clone_from(&self.endpoint);
            }
        }
        Ok(comparisons)
    }

    /// A server may have several addresses, but only finding the object shows that it is the same.
    fn check_origin(&self, stored: &Object, comparison: &mut Comparison) {
        let (origin, here) = (&stored.target, &self.endpoint);
        let found = comparison.presence == Presence::Present;
        if origin.is_empty() || origin == here || found || comparison.first_error().is_some() {
            return;
        }
        *comparison = Comparison::unreachable(
            Problem::error(format!(
                "this was made in {origin}, and was not found in {here}"
            ))
            .hint("point the provider back, or forget the object with `underpin state rm`"),
        );
    }

    pub(crate) async fn read_data(
        &self,
        session: &Session,
        queries: &[Query],
    ) -> Vec<Result<Value, Problem>> {
        let mut answers = self.target.read_data(session, queries).await.into_iter();
        let finish = |query: &Query| {
            let secrets = self.secrets.and(&query.config);
            let answer = answers
                .next()
                .unwrap_or_else(|| Err(bug("left a data source unread")));
            let attributes = secrets.mark(&answer.map_err(|problem| secrets.scrubbed(problem))?);
            Ok(match self.dialect.data_sources.get(&query.type_name) {
                Some(schema) => schema.mark_sensitive(&attributes),
                None => attributes,
            })
        };
        queries.iter().map(finish).collect()
    }

    pub(crate) async fn import(
        &self,
        type_name: &str,
        id: &str,
        config: &Value,
    ) -> Result<Object, Problem> {
        self.dialect.admit(type_name, None)?;
        let imported = self.target.import(type_name, id, config).await;
        let mut object = imported.map_err(|problem| self.secrets.and(config).scrubbed(problem))?;
        self.stamp(&mut object, type_name, config);
        // An undo would take the files for its prior configuration, though they were never applied.
        if self.dialect.is_plugin {
            object.declared = Value::NULL;
        }
        Ok(object)
    }

    /// `dialect` is the one that has the object's type.
    pub(crate) async fn inherit(
        &self,
        dialect: &Dialect,
        inherited: &Inherited,
    ) -> Result<Recognition, Problem> {
        let secrets = self.secrets.and(&inherited.config).and(&inherited.raw);
        let recognised = self.target.inherit(inherited).await;
        let mut recognition = recognised.map_err(|problem| secrets.scrubbed(problem))?;
        match &mut recognition {
            Recognition::Found(object) => {
                let marks = inherited.raw.sensitive_paths();
                object.attributes = object.attributes.clone().marked_at(&marks);
                dialect.stamp(object, &inherited.type_name, &inherited.declared);
                object.target.clone_from(&self.endpoint);
            }
            Recognition::Foreign(evidence) => secrets.scrub(evidence),
            Recognition::Absent => {}
        }
        Ok(recognition)
    }

    pub(crate) async fn convert(&self, moved: &Moved) -> Result<Object, Problem> {
        let secrets = self.secrets.and(&moved.stored.attributes);
        let converted = self.target.convert(moved).await;
        let mut object = converted.map_err(|problem| secrets.scrubbed(problem))?;
        let declared = object.declared.clone();
        self.dialect.stamp(&mut object, &moved.to_type, &declared);
        object.target.clone_from(&moved.stored.target);
        Ok(object)
    }

    pub(crate) async fn sweep(&self, tombstone: &Tombstone) -> Result<Vec<String>, Problem> {
        let swept = self.target.sweep(tombstone).await;
        swept.map_err(|problem| self.secrets.scrubbed(problem))
    }

    fn stamp(&self, object: &mut Object, type_name: &str, declared: &Value) {
        self.dialect.stamp(object, type_name, declared);
        object.target.clone_from(&self.endpoint);
    }

    /// Every task with its outcome, in any order.
    pub(crate) async fn run(&self, mut job: Job) -> Vec<(Task, Outcome)> {
        let mut refused = Vec::new();
        let attempt = AssertUnwindSafe(self.attempt(&mut job, &mut refused));
        let mut outcomes = attempt.catch_unwind().await.unwrap_or_default().into_iter();
        let (operation, undo) = (job.operation, job.undo);
        // Nobody knows how far a task without an outcome got.
        let mut next = || {
            outcomes
                .next()
                .unwrap_or_else(|| Err(Failure::unknown(bug("stopped short"))))
        };
        let mut results: Vec<_> = job.tasks.into_iter().map(|task| (task, next())).collect();
        results.append(&mut refused);
        for (task, outcome) in &mut results {
            self.finish(operation, undo, task, outcome);
        }
        results
    }

    async fn attempt(&self, job: &mut Job, refused: &mut Vec<(Task, Outcome)>) -> Vec<Outcome> {
        if job.operation == Operation::Read {
            return self.read_late(job).await;
        }
        let mut verdicts = self.replan(job).await.into_iter();
        for task in std::mem::take(&mut job.tasks) {
            let admitted = self.dialect.admit(&task.type_name, task.object.as_ref());
            match verdicts
                .next()
                .flatten()
                .or(admitted.err().map(Failure::from))
            {
                Some(failure) => refused.push((task, Err(failure))),
                None => job.tasks.push(task),
            }
        }
        if job.tasks.is_empty() {
            return Vec::new();
        }
        self.target.run(job).await
    }

    async fn read_late(&self, job: &Job) -> Vec<Outcome> {
        if job.undo {
            return vec![Ok(Done::gone()); job.tasks.len()];
        }
        let query = |task: &Task| Query {
            address: task.address.clone(),
            type_name: task.type_name.clone(),
            config: task.config.clone(),
        };
        let queries: Vec<Query> = job.tasks.iter().map(query).collect();
        let answers = self
            .read_data(&self.session(Planning::default()), &queries)
            .await;
        answers
            .into_iter()
            .map(|answer| Ok(Done::with(Object::new(answer?))))
            .collect()
    }

    /// Compares again what was planned with unknown arguments. For each task, why it must not start.
    async fn replan(&self, job: &mut Job) -> Vec<Option<Failure>> {
        let operation = job.operation;
        let plannable = !job.undo
            && !self.dialect.is_plugin
            && matches!(operation, Operation::Create | Operation::Update);
        // After a checkpoint, a comparison would see the task's own half-done work.
        let is_due = |task: &Task| plannable && task.replan && task.checkpoint_bytes().is_empty();
        let subject = |task: &Task| Subject {
            address: task.address.clone(),
            type_name: task.type_name.clone(),
            stored: task
                .object
                .clone()
                .filter(|_| operation == Operation::Update),
            config: Some(task.config.clone()),
            ignored: task.ignored.clone(),
            force_replace: false,
            referenced: task.referenced.clone(),
        };
        let subjects: Vec<_> = job
            .tasks
            .iter()
            .filter(|task| is_due(task))
            .map(subject)
            .collect();
        if subjects.is_empty() {
            return Vec::new();
        }
        let mut session = self.session(Planning {
            for_apply: true,
            ..Planning::default()
        });
        let detail = |task: &Task| (task.address.clone(), task.detail.clone());
        session.approved = job.tasks.iter().map(detail).collect();
        let compared = self.compare(&session, &subjects).await;
        let failed = |problem| vec![Comparison::unreachable(problem); subjects.len()];
        let mut comparisons = compared.unwrap_or_else(failed).into_iter();
        let verdict = |task: &mut Task| {
            let comparison = is_due(task).then(|| comparisons.next())??;
            adopt_plan(operation, task, comparison).err()
        };
        job.tasks.iter_mut().map(verdict).collect()
    }

    fn finish(&self, operation: Operation, undo: bool, task: &Task, outcome: &mut Outcome) {
        let before = task
            .object
            .as_ref()
            .map_or(Value::NULL, |object| object.declared.clone());
        let secrets = self.secrets.and(&task.config).and(&before);
        secrets.scrub(&mut task.output());
        match outcome {
            Err(failure) => secrets.scrub_problem(&mut failure.problem),
            Ok(done) => {
                secrets.scrub(&mut done.summary);
                if let Some(object) = done
                    .object
                    .as_mut()
                    .filter(|_| operation != Operation::Read)
                {
                    let unchanged = undo || task.config.is_null();
                    self.stamp(
                        object,
                        &task.type_name,
                        if unchanged { &before } else { &task.config },
                    );
                }
            }
        }
    }
}

fn adopt_plan(
    operation: Operation,
    task: &mut Task,
    comparison: Comparison,
) -> Result<(), Failure> {
    if let Some(problem) = comparison.first_error().cloned() {
        return Err(match comparison.presence {
            Presence::Unreachable => Failure::transient(problem),
            _ => problem.into(),
        });
    }
    let surprise = match comparison.action {
        _ if operation == Operation::Create => None,
        Action::Create => Some("this has disappeared since the plan"),
        _ if comparison.impact <= task.approved => None,
        _ if comparison.impact == Impact::Restart => {
            Some("this now needs a restart, which the plan did not announce")
        }
        _ => Some("this now needs to be replaced, which the plan did not announce"),
    };
    if let Some(surprise) = surprise {
        return Err(Problem::error(surprise).hint("plan again").into());
    }
    if let Some(work) = comparison
        .work
        .into_iter()
        .find(|work| work.operation == operation)
    {
        task.detail = work.detail;
    }
    Ok(())
}

fn bug(what: &str) -> Problem {
    Problem::error(format!("the executor {what}"))
        .hint("this is a bug in Underpin; please report it")
}
