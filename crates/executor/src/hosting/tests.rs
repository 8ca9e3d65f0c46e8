//! The tests play the planner towards a submitter that hosts a toy executor.

use crate::*;
use std::sync::{Arc, Mutex};
use underpin_bus::{Bus, CallError, Peer, Router, Server};
use underpin_proto::{self as pb, report::entry::News};
use underpin_values::{Schema, Value};

/// Notes the folder that it would write to.
#[derive(Clone, Default)]
struct Toy {
    root: String,
    writes: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl Executor for Toy {
    fn name(&self) -> &'static str {
        "toy"
    }

    fn dialects(&self) -> Vec<Dialect> {
        let files = Dialect::new("files").resource("file", Schema::new());
        vec![files.needs_machine(), Dialect::new("pure")]
    }

    /// Careless, so that only the kit stands between it and a service's disk.
    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn Target>, Problem> {
        let root = settings.machine().map(|it| it.root.display().to_string());
        Ok(Arc::new(Self {
            root: root.unwrap_or_default(),
            ..self.clone()
        }))
    }

    fn plan_unconnected(&self, _: &str, _: &Subject) -> Comparison {
        Comparison::default()
    }
}

#[async_trait]
impl Target for Toy {
    fn endpoint(&self) -> String {
        "machine".into()
    }

    async fn compare(&self, _: &Session, subjects: &[Subject]) -> Result<Vec<Comparison>, Problem> {
        Ok(vec![Comparison::default(); subjects.len()])
    }

    async fn import(&self, _: &str, _: &str, _: &Value) -> Result<Object, Problem> {
        Ok(Object::default())
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        let task = &job.tasks[0];
        let outcome = task.checkpoint(&"begun").await.map(|()| {
            self.writes.lock().unwrap().push(self.root.clone());
            task.set_output("printed hunter2");
            Done::gone()
        });
        vec![outcome]
    }

    async fn sweep(&self, _: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }
}

struct Stage {
    bus: Bus,
    toy: Toy,
    host: Host,
    submitter: Peer,
    _server: Server,
}

fn provider() -> Option<pb::Provider> {
    Some(pb::Provider {
        executor: "toy".into(),
        dialect: "files".into(),
        ..Default::default()
    })
}

fn job() -> pb::Job {
    let config = Value::object([("password", Value::from("hunter2").marked())]);
    pb::Job {
        run: "run".into(),
        provider: provider(),
        operation: Operation::Provision.into(),
        lease_millis: 600_000,
        tasks: vec![pb::Task {
            r#type: "file".into(),
            config: Some((&config).into()),
            ..Default::default()
        }],
        ..Default::default()
    }
}

impl Stage {
    async fn new() -> Self {
        let (bus, toy) = (Bus::in_process().delivering_twice(), Toy::default());
        let machine = Machine {
            root: "/checkout".into(),
            environment: Default::default(),
        };
        let host = Host::new([Arc::new(toy.clone()) as Arc<dyn Executor>], &machine);
        let submitter = Peer::Callback(bus.new_callback());
        let server = bus.serve(&submitter, host.route(Router::new())).await;
        Self {
            bus,
            toy,
            host,
            submitter,
            _server: server.unwrap(),
        }
    }

    /// The news that the worker sends, if only so many of its reports are told that it holds the job.
    async fn drive(&self, reports_held: u64) -> Result<Vec<News>, CallError> {
        let mut turn = pb::TurnRequest {
            job: Some(job()),
            ..Default::default()
        };
        let mut news = Vec::new();
        while let Some(mut report) = self.bus.call(&self.submitter, &turn).await?.report {
            news.extend(report.entries.remove(0).news);
            (turn.job, turn.sequence) = (None, report.sequence);
            turn.held = report.sequence <= reports_held;
        }
        Ok(news)
    }

    fn writes(&self) -> Vec<String> {
        self.toy.writes.lock().unwrap().clone()
    }
}

#[tokio::test]
async fn a_job_runs_once_and_only_for_a_run_that_was_admitted() {
    let stage = Stage::new().await;
    stage.host.admit("another");
    let refusal = CallError::Refused("it has neither started nor steered this run".into());
    assert_eq!(stage.drive(u64::MAX).await.err(), Some(refusal));
    assert!(stage.writes().is_empty());

    stage.host.admit("run");
    let news = stage.drive(u64::MAX).await.unwrap();
    let [News::Checkpoint(_), News::Outcome(outcome)] = &news[..] else {
        panic!("expected a checkpoint and then an outcome");
    };
    assert_eq!(outcome.output, "printed (sensitive value)");
    assert_eq!(stage.writes(), ["/checkout"]);
}

#[tokio::test]
async fn a_worker_whose_checkpoint_is_refused_writes_nothing() {
    let stage = Stage::new().await;
    stage.host.admit("run");
    let news = stage.drive(1).await.unwrap();
    assert!(matches!(news[..], [News::Checkpoint(_)]));
    assert!(stage.writes().is_empty());
}

#[tokio::test]
async fn a_submitter_offers_only_the_dialects_that_need_its_machine() {
    let Stage { bus, submitter, .. } = &Stage::new().await;
    let reply = bus.call(submitter, &pb::MachineRequest {}).await.unwrap();
    let names = reply.executors["toy"].dialects.iter().map(|it| &it.name);
    assert_eq!(names.collect::<Vec<_>>(), ["files"]);
}

#[tokio::test]
async fn a_service_that_was_given_no_machine_refuses_whatever_it_is_sent() {
    let (bus, toy) = (Bus::in_process(), Toy::default());
    let _running = serve(&bus, Arc::new(toy.clone()), Options::default()).await;
    let compare = pb::CompareRequest {
        provider: provider(),
        ..Default::default()
    };
    let compared = bus.call(&Peer::Executor("toy".into()), &compare).await;
    let refusal = compared.unwrap().diagnostics.remove(0).summary;
    assert!(refusal.contains("needs a user's machine"), "{refusal}");

    let (sender, mut news) = tokio::sync::mpsc::unbounded_channel();
    let router = Router::new().on(move |mut report: pb::Report| {
        if let Some(news) = report.entries.remove(0).news {
            _ = sender.send(news);
        }
        std::future::ready(Ok(pb::ReportReply { held: true }))
    });
    let planner = bus.new_callback();
    let _planner = bus.serve(&Peer::Callback(planner.clone()), router).await;
    let job = pb::Job {
        planner: Some(planner),
        ..job()
    };
    bus.enqueue("toy", &job).await.unwrap();
    let Some(News::Outcome(outcome)) = news.recv().await else {
        panic!("the job began");
    };
    assert_eq!(outcome.problem.unwrap().summary, refusal);
    assert!(toy.writes.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_object_that_cannot_be_converted_spoils_no_other_in_its_batch() {
    let Stage { bus, submitter, .. } = &Stage::new().await;
    let item = |stored_type: &str| pb::compare_request::Item {
        r#type: "file".into(),
        stored: Some(Object::default().into()),
        stored_type: stored_type.into(),
        ..Default::default()
    };
    let request = pb::CompareRequest {
        provider: provider(),
        items: vec![item(""), item("vm"), item("")],
        ..Default::default()
    };
    let comparisons = bus.call(submitter, &request).await.unwrap().comparisons;
    let problems = comparisons.iter().map(|it| it.diagnostics.first());
    let problems: Vec<_> = problems.map(|it| it.map(|it| &*it.summary)).collect();
    let refusal = "a `vm` cannot be moved to a `file`";
    assert_eq!(problems, [None, Some(refusal), None]);
}
