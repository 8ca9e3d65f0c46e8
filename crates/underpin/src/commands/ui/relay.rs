//! Stands in for the planner towards the console's gateway.
//!
//! It adds the folder's files to each call, and reads the state without its lock. Only a run that
//! the console starts or steers takes the lock, in a session of its own that ends with the run.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tokio::{sync::Mutex, time::sleep};
use underpin_bus::{Peer, Refusal, Router};
use underpin_proto as pb;

use super::Arguments;
use crate::exit::{Failure, Result};
use crate::session::{Patience, Purpose, Session};
use crate::workspace::Workspace;

const RELEASE_POLL: Duration = Duration::from_millis(100);

pub(super) struct Relay {
    workspace: Workspace,
    arguments: Arguments,
    reader: Session,
    writer: Mutex<Option<Session>>,
}

impl Relay {
    pub(super) async fn open(workspace: &Workspace, arguments: Arguments) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            workspace: workspace.clone(),
            arguments,
            reader: Session::open(workspace, Purpose::Read, Patience::default()).await?,
            writer: Mutex::default(),
        }))
    }

    pub(super) fn router(self: &Arc<Self>) -> Router {
        let router = Router::new();
        let router = self.route(router, Self::read::<pb::HistoryRequest>);
        let router = self.route(router, Self::read::<pb::ShowRequest>);
        let router = self.route(router, Self::stacks);
        let router = self.route(router, Self::watch);
        let router = self.route(router, Self::plan);
        let router = self.route(router, Self::apply);
        self.route(router, Self::steer)
    }

    fn route<C, F>(self: &Arc<Self>, router: Router, handle: fn(Arc<Self>, C) -> F) -> Router
    where
        C: pb::Call,
        F: Future<Output = Result<C::Reply>> + Send + 'static,
    {
        let relay = Arc::clone(self);
        router.on(move |request| {
            let reply = handle(Arc::clone(&relay), request);
            async { reply.await.map_err(refusal) }
        })
    }

    async fn read<C: pb::Call>(self: Arc<Self>, request: C) -> Result<C::Reply> {
        self.reader.call(&request).await
    }

    /// The folder's stack alone, also before its first run.
    async fn stacks(self: Arc<Self>, request: pb::StacksRequest) -> Result<pb::StacksReply> {
        let name = self.reader.stack.clone();
        if !request.stack.is_empty() && request.stack != name {
            return Ok(pb::StacksReply::default());
        }
        let stack = self.reader.summary().await?.unwrap_or(pb::StackSummary {
            name,
            ..Default::default()
        });
        Ok(pb::StacksReply {
            stacks: vec![stack],
        })
    }

    async fn watch(self: Arc<Self>, mut request: pb::WatchRequest) -> Result<pb::WatchReply> {
        request.driven_elsewhere = self.reader.is_driven_elsewhere();
        self.reader.call(&request).await
    }

    async fn plan(self: Arc<Self>, mut request: pb::PlanRequest) -> Result<pb::PlanReply> {
        let stack = self.reader.stack.clone();
        // Under another name, the same files would be built a second time.
        if request.stack != stack {
            return Err(Failure::new(format!("this folder's stack is `{stack}`")));
        }
        let summary = self.reader.summary().await?;
        if request.for_apply && summary.is_some_and(|it| it.tombstones > 0) {
            let swept = self.write(|_| pb::SweepStackRequest { stack }).await?;
            if swept.diagnostics.iter().any(pb::Diagnostic::is_error) {
                return Err(Failure::of(swept.diagnostics));
            }
        }
        request.submitter = self.reader.submitter();
        request.variables.clone_from(&self.arguments.variables.0);
        request.new_stack = self.arguments.new_stack;
        self.reader.call(&request).await
    }

    async fn apply(self: Arc<Self>, request: pb::ApplyRequest) -> Result<pb::Verdict> {
        let from_here = |submitter| pb::ApplyRequest {
            submitter,
            ..request
        };
        self.write(from_here).await
    }

    async fn steer(self: Arc<Self>, request: pb::SteerRequest) -> Result<pb::Verdict> {
        let from_here = |submitter| pb::SteerRequest {
            submitter,
            ..request
        };
        self.write(from_here).await
    }

    async fn write<C: pb::Call>(
        self: &Arc<Self>,
        request: impl FnOnce(Option<pb::Callback>) -> C,
    ) -> Result<C::Reply> {
        let mut writer = self.writer.lock().await;
        let session = match writer.take() {
            Some(session) => session,
            None => {
                let opening = Session::open(&self.workspace, Purpose::Apply, Patience::default());
                let mut session = opening.await?;
                session.prepare_to_write().await?;
                session
            }
        };
        let reply = session.call(&request(session.submitter())).await;
        *writer = Some(session);
        let relay = Arc::clone(self);
        tokio::spawn(async move { relay.release().await });
        reply
    }

    /// Gives the lock back as soon as no run needs it.
    pub(super) async fn release(&self) {
        while !self.try_release().await {
            sleep(RELEASE_POLL).await;
        }
    }

    /// False if a run still needs the lock.
    pub(super) async fn try_release(&self) -> bool {
        let mut writer = self.writer.lock().await;
        match writer.take() {
            Some(session) if drives_a_run(&session).await => *writer = Some(session),
            Some(session) => session.close().await,
            None => {}
        }
        writer.is_none()
    }
}

async fn drives_a_run(session: &Session) -> bool {
    let stack = session.summary().await.ok().flatten();
    let run = stack.and_then(|stack| stack.latest_run);
    let going = run.filter(|run| run.report.is_none());
    let Some(driver) = going.and_then(|run| run.planner).map(Peer::Callback) else {
        return false;
    };
    let ping = session.bus().call(&driver, &pb::PingRequest {}).await;
    ping.is_ok()
}

fn refusal(failure: Failure) -> Refusal {
    let summaries = failure.diagnostics.iter().map(|each| &each.summary);
    Refusal::new(summaries.format("; ").to_string())
}
