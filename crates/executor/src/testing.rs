//! Drives an executor without a planner or a bus, for its own tests.
//!
//! Everything goes through the same rules as when it is served. Mistakes in a test panic.

use crate::cells::CellStore;
use crate::service::{Planning, Provider, Service};
use crate::task::{Lease, lease_lost};
use crate::{
    Action, Cell, Cells, Comparison, Executor, Failure, Impact, Job, Marker, Object, Operation,
    Outcome, Problem, Query, Subject, Task, Tombstone,
};
use async_trait::async_trait;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use underpin_proto as pb;
use underpin_values::{Nesting, Schema, Value};

/// One executor with one provider configuration.
pub struct Harness {
    service: Service,
    provider: Provider,
    cells: Cells,
    store: Arc<MemoryCells>,
    next_cut: Mutex<Option<usize>>,
    was_cut: AtomicBool,
}

/// What the journal would know of one step.
#[derive(Clone, Debug)]
pub struct Step {
    pub operation: Operation,
    pub marker: Marker,
    pub config: Value,
    /// What the step works on; after a create, what it made.
    pub object: Option<Object>,
    pub approved: Impact,
    pub replan: bool,
    /// Whether any attempt noted an unanswered write.
    pub unanswered: bool,
    /// What the last attempt printed.
    pub output: String,
    subject: Subject,
    attempt: u32,
    detail: Vec<u8>,
    checkpoint: Vec<u8>,
}

impl Step {
    /// The work that `comparison` offers for `operation`.
    pub fn new(operation: Operation, subject: &Subject, comparison: &Comparison) -> Self {
        let work = comparison
            .work
            .iter()
            .find(|work| work.operation == operation);
        let work = work.unwrap_or_else(|| panic!("{operation:?} is not offered: {comparison:?}"));
        let has_config = !matches!(operation, Operation::Park | Operation::Delete);
        let config = subject
            .config
            .clone()
            .filter(|_| has_config)
            .unwrap_or_default();
        let object = comparison.live.clone().or_else(|| subject.stored.clone());
        Self {
            operation,
            marker: Marker::new(&uuid::Uuid::new_v4().simple().to_string()),
            replan: !config.is_wholly_known(),
            config,
            object: object.filter(|_| operation != Operation::Create),
            approved: comparison.impact,
            unanswered: false,
            output: String::new(),
            subject: subject.clone(),
            attempt: 0,
            detail: work.detail.clone(),
            checkpoint: Vec::new(),
        }
    }

    fn next_attempt(&mut self, step: u32, lease: Arc<dyn Lease>) -> Task {
        self.attempt += 1;
        Task {
            address: self.subject.address.clone(),
            type_name: self.subject.type_name.clone(),
            attempt: self.attempt,
            marker: self.marker.clone(),
            config: self.config.clone(),
            ignored: self.subject.ignored.clone(),
            referenced: self.subject.referenced.clone(),
            object: self.object.clone(),
            approved: self.approved,
            step,
            replan: self.replan,
            detail: self.detail.clone(),
            checkpoint: self.checkpoint.clone().into(),
            unanswered: false.into(),
            output: Mutex::default(),
            lease,
        }
    }
}

impl Harness {
    pub fn new(
        executor: Arc<dyn Executor>,
        dialect: &str,
        settings: Json,
        environment: BTreeMap<String, String>,
    ) -> Self {
        let store = Arc::new(MemoryCells::default());
        let cells = Cells(store.clone());
        let service = Service::new(executor, cells.clone());
        let provider = Provider {
            dialect: dialect.to_owned(),
            settings: decode(&service.dialect(dialect).unwrap().settings, &settings),
            environment,
            ..Provider::default()
        };
        Self {
            service,
            provider,
            cells,
            store,
            next_cut: Mutex::default(),
            was_cut: false.into(),
        }
    }

    /// Supplies the file that a file setting names.
    pub fn with_file(mut self, setting: &str, contents: &str) -> Self {
        self.provider
            .files
            .insert(setting.to_owned(), contents.into());
        self
    }

    /// Another replica, with the store of `other`.
    pub fn sharing_cells(self, other: &Harness) -> Self {
        self.with_cells(other.cells.clone())
    }

    /// As in an embedded plan, whose store refuses every swap.
    pub fn with_read_only_cells(self) -> Self {
        let cells = Cells(Arc::new(ReadOnlyCells(self.cells.clone())));
        self.with_cells(cells)
    }

    fn with_cells(mut self, cells: Cells) -> Self {
        self.service = Service::new(self.service.executor.clone(), cells.clone());
        self.cells = cells;
        self
    }

    /// A resource's body as the language would decode it. A nested block is an object or a list of them.
    pub fn config(&self, type_name: &str, body: Json) -> Value {
        let dialect = self.service.dialect(&self.provider.dialect).unwrap();
        decode(&dialect.resources[type_name], &body)
    }

    /// `address` is `type.name`.
    pub fn subject(&self, address: &str, stored: Option<&Object>, body: Option<Json>) -> Subject {
        let (type_name, _) = address.split_once('.').expect("an address is `type.name`");
        Subject {
            address: address.to_owned(),
            type_name: type_name.to_owned(),
            stored: stored.cloned(),
            config: body.map(|body| self.config(type_name, body)),
            ..Subject::default()
        }
    }

    /// Compares for an apply, in a session of its own.
    pub async fn compare(&self, subjects: &[Subject]) -> Result<Vec<Comparison>, Problem> {
        let planning = Planning {
            for_apply: true,
            ..Planning::default()
        };
        Ok(self
            .service
            .compare(&self.provider, planning, subjects)
            .await?
            .comparisons)
    }

    /// Compares one subject. A problem with the whole batch becomes its own.
    pub async fn plan(&self, subject: &Subject) -> Comparison {
        let compared = self.compare(std::slice::from_ref(subject)).await;
        compared.map_or_else(Comparison::refused, |mut all| all.remove(0))
    }

    /// Plans and makes a whole change, with one attempt at each step. Returns what state would hold.
    pub async fn apply(&self, subject: &Subject) -> Result<Option<Object>, Problem> {
        use Operation::{Create, Delete, Finish, Park, Update};
        let comparison = self.plan(subject).await;
        let clash = comparison.clashes.first().map(|(_, problem)| problem);
        if let Some(problem) = comparison.first_error().or(clash) {
            return Err(problem.clone());
        }
        let offers = |operation| {
            comparison
                .work
                .iter()
                .any(|work| work.operation == operation)
        };
        let blocks = |claim: &crate::Claim| {
            !claim.freed_by_parking
                && comparison
                    .wanted
                    .iter()
                    .any(|wanted| wanted.key == claim.key)
        };
        let order = match comparison.action {
            Action::Replace if comparison.held.iter().any(blocks) => vec![Delete, Create, Finish],
            Action::Replace => vec![Park, Create, Delete, Finish],
            Action::Delete => vec![Delete],
            _ => vec![Create, Update, Finish],
        };
        let (mut existing, mut created) = (comparison.live.clone(), None);
        for operation in order.into_iter().filter(|operation| offers(*operation)) {
            let mut step = Step::new(operation, subject, &comparison);
            if operation == Create {
                created = self.run(&mut step).await?.object;
            } else if operation == Finish && created.is_some() {
                step.object = created.take();
                created = self.run(&mut step).await?.object;
            } else {
                step.object = existing.or(step.object);
                existing = self.run(&mut step).await?.object;
            }
        }
        Ok(created.or(existing))
    }

    pub async fn run(&self, step: &mut Step) -> Outcome {
        self.run_batch(std::slice::from_mut(step)).await.remove(0)
    }

    pub async fn undo(&self, step: &mut Step) -> Outcome {
        self.undo_batch(std::slice::from_mut(step)).await.remove(0)
    }

    pub async fn run_batch(&self, steps: &mut [Step]) -> Vec<Outcome> {
        self.attempt(steps, false).await
    }

    pub async fn undo_batch(&self, steps: &mut [Step]) -> Vec<Outcome> {
        self.attempt(steps, true).await
    }

    /// The next attempt loses its lease after this many writes: nothing that it says later is heard.
    pub fn cut_after(&self, writes: usize) {
        *self.next_cut.lock().unwrap() = Some(writes);
    }

    /// Whether the last attempt was cut short. If not, it made fewer writes than that.
    pub fn was_cut(&self) -> bool {
        self.was_cut.load(Relaxed)
    }

    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    /// What has been asked of the cells since the last call.
    pub fn take_cell_traffic(&self) -> CellTraffic {
        std::mem::take(&mut self.store.traffic.lock().unwrap())
    }

    /// The next swap goes unanswered, and stays on its way until [`Self::land_delayed_swap`].
    pub fn delay_next_swap(&self) {
        self.store.delays_next.store(true, Relaxed);
    }

    /// Whether the store accepts it.
    pub async fn land_delayed_swap(&self) -> bool {
        let delayed = self.store.delayed.lock().unwrap().take();
        let cells = delayed.expect("no swap was delayed");
        self.store.swap(cells).await.unwrap()
    }

    async fn attempt(&self, steps: &mut [Step], undo: bool) -> Vec<Outcome> {
        let lease = Arc::new(MemoryLease {
            writes_left: Mutex::new(self.next_cut.lock().unwrap().take()),
        });
        let tasks = steps
            .iter_mut()
            .zip(0..)
            .map(|(step, index)| step.next_attempt(index, lease.clone()));
        let job = Job {
            tasks: tasks.collect(),
            operation: steps[0].operation,
            undo,
            lease: lease.clone(),
            cells: self.cells.clone(),
        };
        let connection = self.service.connect(&self.provider).await.unwrap();
        let mut results = connection.run(job).await;
        results.sort_by_key(|(task, _)| task.step);
        self.was_cut.store(lease.check().is_err(), Relaxed);
        let record = |((task, outcome), step): ((Task, Outcome), &mut Step)| {
            step.checkpoint = task.checkpoint_bytes();
            step.unanswered |= task.unanswered.load(Relaxed);
            lease.check()?;
            step.output.clone_from(&task.output());
            if let (Ok(done), Operation::Create, false) = (&outcome, step.operation, undo) {
                step.object.clone_from(&done.object);
            }
            outcome
        };
        results.into_iter().zip(steps).map(record).collect()
    }

    pub async fn sweep(&self, step: &Step, keep: Option<&Object>) -> Result<Vec<String>, Problem> {
        let tombstone = Tombstone {
            marker: step.marker.clone(),
            address: step.subject.address.clone(),
            type_name: step.subject.type_name.clone(),
            keep: keep.cloned(),
            checkpoint: step.checkpoint.clone(),
        };
        self.service
            .connect(&self.provider)
            .await?
            .sweep(&tombstone)
            .await
    }

    pub async fn import(&self, type_name: &str, id: &str, body: Json) -> Result<Object, Problem> {
        let config = self.config(type_name, body);
        self.service
            .connect(&self.provider)
            .await?
            .import(type_name, id, &config)
            .await
    }

    pub async fn convert(&self, moved: &crate::Moved) -> Result<Object, Problem> {
        let connection = self.service.connect(&self.provider).await?;
        connection.convert(moved).await
    }

    /// Reads a data source.
    pub async fn read(&self, type_name: &str, body: Json) -> Result<Value, Problem> {
        let dialect = self.service.dialect(&self.provider.dialect)?;
        let query = Query {
            address: format!("data.{type_name}.this"),
            type_name: type_name.to_owned(),
            config: decode(&dialect.data_sources[type_name], &body),
        };
        let connection = self.service.connect(&self.provider).await?;
        let session = connection.session(Planning::default());
        connection.read_data(&session, &[query]).await.remove(0)
    }
}

fn decode(schema: &Schema, body: &Json) -> Value {
    let mut value = schema.empty_value();
    for (name, json) in body.as_object().expect("a body is an object") {
        let member = match (schema.attributes.get(name), schema.blocks.get(name)) {
            (Some(attribute), _) => Value::from_json(json).convert(&attribute.ty).unwrap(),
            (_, Some(block)) => {
                let bodies = json
                    .as_array()
                    .map_or(std::slice::from_ref(json), Vec::as_slice);
                assert!(
                    block.nesting != Nesting::Single || bodies.len() <= 1,
                    "`{name}` is repeated"
                );
                block.value_of(bodies.iter().map(|body| decode(&block.schema, body)))
            }
            _ => panic!("the schema has no `{name}`"),
        };
        value = value.with(name, member);
    }
    schema.mark_sensitive(&value)
}

struct MemoryLease {
    writes_left: Mutex<Option<usize>>,
}

impl MemoryLease {
    fn check(&self) -> Result<(), Failure> {
        match *self.writes_left.lock().unwrap() {
            Some(0) => Err(lease_lost()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Lease for MemoryLease {
    async fn before_write(&self) -> Result<(), Failure> {
        self.check()?;
        if let Some(left) = self.writes_left.lock().unwrap().as_mut() {
            *left = left.saturating_sub(1);
        }
        Ok(())
    }

    async fn checkpoint(&self, _: Vec<(u32, Vec<u8>)>) -> Result<(), Failure> {
        self.check()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CellTraffic {
    pub requests: usize,
    pub cells_read: usize,
    pub cells_written: usize,
}

#[derive(Default)]
struct MemoryCells {
    /// Deleted cells stay, so that no version is used twice.
    cells: Mutex<BTreeMap<String, Cell>>,
    traffic: Mutex<CellTraffic>,
    delays_next: AtomicBool,
    delayed: Mutex<Option<Vec<Cell>>>,
}

#[async_trait]
impl CellStore for MemoryCells {
    async fn get(&self, request: pb::GetCellsRequest) -> Result<Vec<Cell>, Failure> {
        let cells = self.cells.lock().unwrap();
        let exists = |cell: &&Cell| cell.value.is_some();
        let by_key = |key: String| match cells.get(&key).filter(exists) {
            Some(cell) => cell.clone(),
            None => Cell {
                key,
                ..Cell::default()
            },
        };
        let mut found: Vec<_> = request.keys.into_iter().map(by_key).collect();
        if let Some(prefix) = &request.prefix {
            let under = cells.values().filter(|cell| cell.key.starts_with(prefix));
            found.extend(under.filter(exists).take(request.limit as usize).cloned());
        }
        let mut traffic = self.traffic.lock().unwrap();
        traffic.requests += 1;
        traffic.cells_read += found.len();
        Ok(found)
    }

    async fn swap(&self, new: Vec<Cell>) -> Result<bool, Failure> {
        if self.delays_next.swap(false, Relaxed) {
            *self.delayed.lock().unwrap() = Some(new);
            let problem = Problem::error("the state store did not answer");
            return Err(Failure::transient(problem));
        }
        let mut cells = self.cells.lock().unwrap();
        let mut traffic = self.traffic.lock().unwrap();
        traffic.requests += 1;
        traffic.cells_written += new.len();
        let is_current = |cell: &Cell| {
            let old = cells.get(&cell.key).filter(|old| old.value.is_some());
            old.map_or(0, |old| old.version) == cell.version
        };
        if !new.iter().all(is_current) {
            return Ok(false);
        }
        for cell in new {
            let version = cells.get(&cell.key).map_or(0, |old| old.version) + 1;
            cells.insert(cell.key.clone(), Cell { version, ..cell });
        }
        Ok(true)
    }
}

struct ReadOnlyCells(Cells);

#[async_trait]
impl CellStore for ReadOnlyCells {
    async fn get(&self, request: pb::GetCellsRequest) -> Result<Vec<Cell>, Failure> {
        self.0.0.get(request).await
    }

    async fn swap(&self, _: Vec<Cell>) -> Result<bool, Failure> {
        Ok(false)
    }
}
