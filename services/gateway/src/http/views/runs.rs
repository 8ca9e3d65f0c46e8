//! Runs, and their timelines.

use serde::Serialize;
use underpin_proto::{self as pb, watch_reply::event::Kind};
use utoipa::ToSchema;

use super::{Action, Diagnostic, RunStatus, Time, all, text, time, words};

words!(Operation for pb::Operation: Barrier, Create, Update, Park, Finish, Delete, Read, Provision, Check);
words!(CommandResult for pb::run_report::command::Result: Succeeded, Failed, InDoubt);
words!(EventKind for Kind: StepStarted, StepDone, StepWillRetry, StepFailed, RollingBack, Committed, PickedUp);

#[derive(Serialize, ToSchema)]
pub(crate) struct Run {
    id: String,
    stack: String,
    status: RunStatus,
    started: Time,
    ended: Option<Time>,
    started_by: String,
    approved_by: Option<String>,
    /// Null if the command line started it.
    plan: Option<u64>,
    destroy: bool,
    changes: u32,
    /// Set while the run is halted, and once it has ended. Lists leave it out.
    report: Option<Report>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Runs {
    /// Newest first.
    pub(crate) runs: Vec<Run>,
}

/// What really happened.
#[derive(Serialize, ToSchema)]
struct Report {
    causes: Vec<Diagnostic>,
    committed: Vec<ReportItem>,
    undone: Vec<ReportItem>,
    /// Steps whose effect stands though the run did not commit.
    left: Vec<ReportItem>,
    /// Steps that the next apply will try again.
    owed: Vec<ReportItem>,
    /// The provisioners that were started. No rollback undoes them.
    commands: Vec<Command>,
    warnings: Vec<Diagnostic>,
}

#[derive(Serialize, ToSchema)]
struct Command {
    address: String,
    description: String,
    on_destroy: bool,
    result: CommandResult,
    /// The end of what it printed.
    output: String,
    /// The object that it ran for no longer exists.
    object_removed: bool,
}

#[derive(Serialize, ToSchema)]
struct ReportItem {
    address: String,
    action: Action,
    operation: Operation,
    summary: String,
    problem: Option<Diagnostic>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Timeline {
    run: Run,
    /// For the next request.
    cursor: u64,
    /// By the gateway's clock.
    now: Time,
    /// Only for cursor zero.
    steps: Vec<Step>,
    events: Vec<Event>,
}

#[derive(Serialize, ToSchema)]
struct Step {
    /// Empty for a barrier.
    address: String,
    operation: Operation,
}

#[derive(Serialize, ToSchema)]
struct Event {
    kind: EventKind,
    time: Time,
    /// An index into the steps of the first reply.
    step: Option<u32>,
    undo: bool,
    text: String,
    /// What the step's provisioner printed.
    output: Option<String>,
}

impl Run {
    pub(crate) fn brief(run: &pb::RunSummary) -> Self {
        Self {
            id: run.id.clone(),
            stack: run.stack.clone(),
            status: run.status().into(),
            started: time(run.started_unix_millis),
            ended: (!run.status().is_open()).then(|| time(run.ended_unix_millis)),
            started_by: run.started_by.clone(),
            approved_by: text(&run.approved_by),
            plan: (run.proposal != 0).then_some(run.proposal),
            destroy: run.destroy,
            changes: run.changes,
            report: None,
        }
    }

    pub(crate) fn whole(run: &pb::RunSummary) -> Self {
        let report = run.report.as_ref().map(|report| Report {
            causes: all(&report.causes),
            committed: all(&report.committed),
            undone: all(&report.undone),
            left: all(&report.left),
            owed: all(&report.owed),
            commands: all(&report.commands),
            warnings: all(&report.warnings),
        });
        Self {
            report,
            ..Self::brief(run)
        }
    }
}

impl Timeline {
    /// `None` if there is no such run.
    pub(crate) fn new(news: &pb::WatchReply) -> Option<Self> {
        let step = |step: &pb::watch_reply::StepLabel| Step {
            address: step.address.clone(),
            operation: step.operation().into(),
        };
        Some(Self {
            run: Run::whole(news.run.as_ref()?),
            cursor: news.cursor,
            now: time(crate::now_millis()),
            steps: news.steps.iter().map(step).collect(),
            events: all(&news.events),
        })
    }
}

impl From<&pb::run_report::Item> for ReportItem {
    fn from(item: &pb::run_report::Item) -> Self {
        Self {
            address: item.address.clone(),
            action: item.action().into(),
            operation: item.operation().into(),
            summary: item.summary.clone(),
            problem: item.problem.as_ref().map(Diagnostic::from),
        }
    }
}

impl From<&pb::run_report::Command> for Command {
    fn from(command: &pb::run_report::Command) -> Self {
        Self {
            address: command.address.clone(),
            description: command.description.clone(),
            on_destroy: command.on_destroy,
            result: command.result().into(),
            output: command.output.clone(),
            object_removed: command.object_removed,
        }
    }
}

impl From<&pb::watch_reply::Event> for Event {
    fn from(event: &pb::watch_reply::Event) -> Self {
        let is_of_run = matches!(
            event.kind(),
            Kind::RollingBack | Kind::Committed | Kind::PickedUp
        );
        Self {
            kind: event.kind().into(),
            time: time(event.unix_millis),
            step: (!is_of_run).then_some(event.step),
            undo: event.undo,
            text: event.text.clone(),
            output: text(&event.output),
        }
    }
}
