//! A connection to a planner, wherever it runs.

mod patience;

use std::any::Any;
use std::time::Duration;

use underpin_bus::{Bus, CallError, Identity, Peer, Router, Server};
use underpin_executor::Host;
use underpin_proto as pb;
use underpin_seal::PublicKey;

use crate::embedded::Embedded;
use crate::exit::{Context, Failure, Result};
use crate::remote::Remote;
use crate::workspace::{NATS_URL, URL, Workspace};
use crate::{nats, services, submitter, terminal};
pub(crate) use patience::Patience;

pub(crate) const STACK: &str = "UNDERPIN_STACK";
const PUBLIC_KEY: &str = "UNDERPIN_PUBLIC_KEY";
pub(crate) const EMBEDDED_STACK: &str = "default";
const PLANNER_WAIT: Duration = Duration::from_secs(30);
const PLANNER_WAIT_IN_A_RUN: Duration = Duration::from_secs(300);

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
    pub(crate) patience: Patience,
    bus: Bus,
    callback: pb::Callback,
    _submitter: Server,
    machine: Host,
    embedded: Option<Embedded>,
    /// Who is missing when a call gets no answer.
    far_end: &'static str,
}

impl Session {
    /// For work on the stack that the workspace names.
    pub(crate) async fn open(
        workspace: &Workspace,
        purpose: Purpose,
        patience: Patience,
    ) -> Result<Self> {
        if purpose == Purpose::Validate {
            return Self::connect(workspace, purpose, patience).await;
        }
        let name = stack_name(workspace)?;
        let mut session = Self::connect(workspace, purpose, patience).await?;
        name.unwrap_or(EMBEDDED_STACK)
            .clone_into(&mut session.stack);
        if session.embedded.is_some() {
            check_local_name(name, &session.stacks().await?)?;
        }
        Ok(session)
    }

    /// For work on no stack in particular.
    pub(crate) async fn connect(
        workspace: &Workspace,
        purpose: Purpose,
        patience: Patience,
    ) -> Result<Self> {
        Self::connect_with(workspace, purpose, patience, submitter::router(workspace)).await
    }

    /// The same, with another way to answer the planner's questions.
    pub(crate) async fn connect_with(
        workspace: &Workspace,
        purpose: Purpose,
        mut patience: Patience,
        submitter: Router,
    ) -> Result<Self> {
        let (bus, embedded) = match workspace.text(NATS_URL)? {
            Some(_) if workspace.uses_gateway() => {
                return Err(
                    Failure::new(format!("both a gateway and {NATS_URL} are set"))
                        .hint(format!("unset either {NATS_URL}, or {URL} and its token")),
                );
            }
            None if workspace.uses_gateway() => (
                configure(Remote::new(workspace)?.into_bus(), workspace),
                None,
            ),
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
                let embedded = Embedded::start(&bus, workspace, purpose, &mut patience).await?;
                (bus, Some(embedded))
            }
        };
        let callback = bus.new_callback();
        let machine = services::host(workspace);
        let submitter = bus
            .serve(&Peer::Callback(callback.clone()), machine.route(submitter))
            .await?;
        Ok(Self {
            stack: String::new(),
            patience,
            bus,
            callback,
            _submitter: submitter,
            machine,
            embedded,
            far_end: if workspace.uses_gateway() {
                "gateway"
            } else {
                "planner"
            },
        })
    }

    /// Opens a session for one piece of work. If that fails, nothing is waited for: the services
    /// are dropped, which is as safe as any crash.
    pub(crate) async fn with<T>(
        workspace: &Workspace,
        purpose: Purpose,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut session = Self::open(workspace, purpose, Patience::default()).await?;
        let done = work(&mut session).await?;
        session.close().await;
        Ok(done)
    }

    pub(crate) async fn close(self) {
        if let Some(embedded) = self.embedded {
            embedded.stop().await;
        }
    }

    pub(crate) async fn stacks(&self) -> Result<Vec<pb::StackSummary>> {
        Ok(self.call(&pb::StacksRequest::default()).await?.stacks)
    }

    /// `None` if this stack has never been written.
    pub(crate) async fn summary(&self) -> Result<Option<pb::StackSummary>> {
        let stack = self.stack.clone();
        Ok(self.call(&pb::StacksRequest { stack }).await?.stacks.pop())
    }

    /// Whether another process is changing the local state that this one reads.
    pub(crate) fn is_driven_elsewhere(&self) -> bool {
        self.embedded
            .as_ref()
            .is_some_and(Embedded::is_written_by_another)
    }

    /// For a call that must not wait for an absent planner.
    pub(crate) fn bus(&self) -> &Bus {
        &self.bus
    }

    pub(crate) fn submitter(&self) -> Option<pb::Callback> {
        Some(self.callback.clone())
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.embedded.as_ref().is_some_and(Embedded::is_read_only)
    }

    /// Takes the local state for writing, and makes its folder if this is the first run.
    pub(crate) async fn prepare_to_write(&mut self) -> Result<()> {
        match &mut self.embedded {
            Some(embedded) => embedded.take_store(&mut self.patience).await,
            None => Ok(()),
        }
    }

    /// Every call to the planner is safe to repeat, and is repeated if the planner is lost.
    pub(crate) async fn call<C: pb::Call>(&self, request: &C) -> Result<C::Reply> {
        self.call_within(request, PLANNER_WAIT).await
    }

    /// For a call whose failure may leave a run open.
    pub(crate) async fn call_in_run<C: pb::Call>(
        &self,
        run: &str,
        request: &C,
    ) -> Result<C::Reply> {
        self.call_within(request, PLANNER_WAIT_IN_A_RUN).await.map_err(|failure| {
            let hint = format!("run {run} may still be open: see `underpin run show`, or apply again to pick it up");
            failure.hint(hint).needing_attention()
        })
    }

    async fn call_within<C: pb::Call>(&self, request: &C, patience: Duration) -> Result<C::Reply> {
        if let Some(run) = run_ordered_by(request) {
            self.machine.admit(run);
        }
        let mut reply = self.bus.call(&Peer::Planner, request).await;
        if matches!(reply, Err(CallError::Nobody | CallError::Lost)) {
            terminal::tell(&format!("Waiting for a {} to answer...\n", self.far_end));
            reply = self
                .bus
                .call_patiently(&Peer::Planner, request, patience)
                .await;
        }
        match reply {
            Err(CallError::Refused(reason)) => Err(Failure::new(reason)),
            reply => reply.context(format!("cannot use the {}", self.far_end)),
        }
    }
}

/// Only a run that this command starts or steers may write or run anything on this machine.
fn run_ordered_by(request: &dyn Any) -> Option<&str> {
    let started = request.downcast_ref().map(|it: &pb::ApplyRequest| &*it.run);
    started.or(request.downcast_ref().map(|it: &pb::SteerRequest| &*it.run))
}

pub(crate) fn configure(bus: Bus, workspace: &Workspace) -> Bus {
    match workspace.setting("UNDERPIN_BUS_DELIVER_TWICE") {
        Some(value) if value == "1" => bus.delivering_twice(),
        _ => bus,
    }
}

pub(crate) fn stack_name(workspace: &Workspace) -> Result<Option<&str>> {
    let Some(name) = workspace.text(STACK)? else {
        return match workspace.is_deployed() {
            true => Err(Failure::new(format!("{STACK} is not set"))
                .hint("name this folder's stack there or with `-stack`; `underpin stack list` shows those in use")),
            false => Ok(None),
        };
    };
    pb::check_stack_name(name)?;
    if !workspace.is_deployed() && !workspace.state_folder().exists() && !is_local_workspace(name) {
        return Err(not_local(name));
    }
    Ok(Some(name))
}

/// Local state has names only if it was restored from a deployment. Under any other name it would
/// be empty, and an apply would build the stack a second time.
fn check_local_name(name: Option<&str>, stacks: &[pb::StackSummary]) -> Result<()> {
    let has = |name| {
        stacks
            .iter()
            .any(|stack| pb::base_of(&stack.name) == pb::base_of(name))
    };
    match name.filter(|name| !is_local_workspace(name)) {
        Some(name) if !has(name) => Err(not_local(name)),
        None if !stacks.is_empty() && !has(EMBEDDED_STACK) => Err(Failure::new(
            "the local state holds the stacks of a deployment",
        )
        .hint("choose one with `-stack`; `underpin stack list` shows them")),
        _ => Ok(()),
    }
}

/// A workspace of local state needs no restore to exist.
fn is_local_workspace(name: &str) -> bool {
    name != EMBEDDED_STACK && pb::base_of(name) == EMBEDDED_STACK
}

fn not_local(name: &str) -> Failure {
    Failure::new(format!(
        "the local state has no stack `{name}`, and {NATS_URL} is not set"
    ))
    .hint(format!(
        "set {URL} or {NATS_URL}, or give neither `-stack` nor {STACK} to use local state"
    ))
}
