//! A connection to a planner, wherever it runs.

use std::time::Duration;

use underpin_bus::{Bus, CallError, Identity, Peer, Server};
use underpin_proto as pb;
use underpin_seal::PublicKey;
use underpin_state_store::Access;

use crate::embedded::Embedded;
use crate::exit::{Context, Failure, Result};
use crate::workspace::{NATS_URL, Workspace};
use crate::{nats, submitter, terminal};

const STACK: &str = "UNDERPIN_STACK";
const PUBLIC_KEY: &str = "UNDERPIN_PUBLIC_KEY";
const EMBEDDED_STACK: &str = "default";
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_IN_A_RUN: Duration = Duration::from_secs(300);

/// What a command needs of the state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Validate,
    Read,
    /// Changes state that exists, and never makes any.
    Amend,
    Apply,
}

pub(crate) struct Session {
    pub(crate) stack: String,
    bus: Bus,
    callback: pb::Callback,
    _submitter: Server,
    embedded: Option<Embedded>,
}

impl Session {
    async fn open(workspace: &Workspace, purpose: Purpose) -> Result<Self> {
        let stack = stack_name(workspace, purpose)?.to_owned();
        let (bus, embedded) = match workspace.text(NATS_URL)? {
            Some(_) => {
                let hint = "`underpin key public` prints it, given the deployment's key";
                let key = PublicKey::parse(workspace.required(PUBLIC_KEY, hint)?);
                let identity = Identity::Client(key.context(format!("cannot use {PUBLIC_KEY}"))?);
                (
                    configure(nats::connect(workspace, identity).await?, workspace),
                    None,
                )
            }
            None => {
                let bus = configure(Bus::in_process(), workspace);
                let embedded = Embedded::start(&bus, workspace, purpose).await?;
                (bus, Some(embedded))
            }
        };
        let callback = bus.new_callback();
        let submitter = bus
            .serve(
                &Peer::Callback(callback.clone()),
                submitter::router(workspace),
            )
            .await?;
        Ok(Self {
            stack,
            bus,
            callback,
            _submitter: submitter,
            embedded,
        })
    }

    /// Opens a session for one piece of work. If that fails, nothing is waited for: the services
    /// are dropped, which is as safe as any crash.
    pub(crate) async fn with<T>(
        workspace: &Workspace,
        purpose: Purpose,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut session = Self::open(workspace, purpose).await?;
        let done = work(&mut session).await?;
        if let Some(embedded) = session.embedded {
            embedded.stop().await;
        }
        Ok(done)
    }

    pub(crate) fn submitter(&self) -> Option<pb::Callback> {
        Some(self.callback.clone())
    }

    /// Takes the local state for writing, and makes its folder if this is the first run.
    pub(crate) async fn prepare_to_write(&mut self) -> Result<()> {
        match &mut self.embedded {
            Some(embedded) => embedded.open_store(Access::Write).await,
            None => Ok(()),
        }
    }

    /// Every call to the planner is safe to repeat, and is repeated if the planner is lost.
    pub(crate) async fn call<C: pb::Call>(&self, request: &C) -> Result<C::Reply> {
        self.call_within(request, PATIENCE).await
    }

    /// For a call whose failure may leave a run open.
    pub(crate) async fn call_in_run<C: pb::Call>(
        &self,
        run: &str,
        request: &C,
    ) -> Result<C::Reply> {
        self.call_within(request, PATIENCE_IN_A_RUN).await.map_err(|failure| {
            let hint = format!("run {run} may still be open: see `underpin run show`, or apply again to pick it up");
            failure.hint(hint).needing_attention()
        })
    }

    async fn call_within<C: pb::Call>(&self, request: &C, patience: Duration) -> Result<C::Reply> {
        let mut reply = self.bus.call(&Peer::Planner, request).await;
        if matches!(reply, Err(CallError::Nobody | CallError::Lost)) {
            terminal::tell("Waiting for a planner to answer...\n");
            reply = self
                .bus
                .call_patiently(&Peer::Planner, request, patience)
                .await;
        }
        match reply {
            Err(CallError::Refused(reason)) => Err(Failure::new(reason)),
            reply => reply.context("cannot use the planner"),
        }
    }
}

pub(crate) fn configure(bus: Bus, workspace: &Workspace) -> Bus {
    match workspace.setting("UNDERPIN_BUS_DELIVER_TWICE") {
        Some(value) if value == "1" => bus.delivering_twice(),
        _ => bus,
    }
}

fn stack_name(workspace: &Workspace, purpose: Purpose) -> Result<&str> {
    if purpose == Purpose::Validate {
        Ok("")
    } else if workspace.setting(NATS_URL).is_some() {
        workspace.required(
            STACK,
            "name this folder's stack; a deployment keeps one state for each name",
        )
    } else if workspace.setting(STACK).is_some() {
        // Local state would be empty, and an apply would build the stack a second time.
        Err(Failure::new(format!(
            "{STACK} names a stack of a deployment, but {NATS_URL} is not set"
        ))
        .hint(format!(
            "set {NATS_URL}, or unset {STACK} to use local state"
        )))
    } else {
        Ok(EMBEDDED_STACK)
    }
}
