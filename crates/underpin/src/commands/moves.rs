//! `stack move` and `stack reclaim`. The stores enforce the order of a move's phases, so this
//! process may die at any point: running it again goes on from there.

use underpin_bus::Peer;
use underpin_proto::{self as pb, r#move::Phase};

use super::follow::new_id;
use super::stacks::existing;
use crate::arguments::Destination;
use crate::exit::{Failure, Result};
use crate::render::escape;
use crate::session::{EMBEDDED_STACK, Patience, Purpose, STACK, Session};
use crate::terminal;
use crate::workspace::{NATS_URL, Workspace};

/// A store that takes part in a move.
struct Side {
    session: Session,
    /// How the other side refers to this one.
    place: String,
    is_local: bool,
}

impl Side {
    async fn deployed(workspace: &Workspace) -> Result<Self> {
        workspace.refuse_gateway("a move needs a client's NATS login in their place")?;
        let url = workspace.required(NATS_URL, "a move needs the deployment's settings")?;
        // Whatever precedes an `@` may be a login.
        let server = url.rsplit('@').next().unwrap_or_default();
        let session = Session::open(workspace, Purpose::Read, Patience::default()).await?;
        Ok(Self {
            place: format!(
                "the stack `{}` of the deployment at {server}",
                session.stack
            ),
            session,
            is_local: false,
        })
    }

    async fn local(workspace: &Workspace, purpose: Purpose, deployed_name: &str) -> Result<Self> {
        let mut workspace = workspace.clone();
        workspace
            .environment
            .retain(|name, _| name != NATS_URL && name != STACK);
        let mut session = Session::connect(&workspace, purpose, Patience::default()).await?;
        // A folder that a deployment's backup was restored into has that deployment's names.
        let is_named = (session.stacks().await?.iter()).any(|stack| stack.name == deployed_name);
        session.stack = if is_named {
            deployed_name.to_owned()
        } else {
            pb::stack_of(EMBEDDED_STACK, pb::workspace_of(deployed_name))
        };
        Ok(Self {
            session,
            place: format!("the folder {}", workspace.state_folder().display()),
            is_local: true,
        })
    }

    async fn send(&self, request: &pb::MoveRequest) -> Result<pb::MoveReply> {
        if self.is_local {
            Ok(self.session.bus().call(&Peer::StateStore, request).await?)
        } else {
            self.session.call(request).await
        }
    }
}

struct Mover<'a> {
    id: String,
    user: String,
    source: &'a Side,
    destination: &'a Side,
}

impl Mover<'_> {
    async fn enter(
        &self,
        phase: Phase,
        luggage: Option<pb::Luggage>,
    ) -> Result<Option<pb::Luggage>> {
        let (side, other) = match phase {
            Phase::Expected | Phase::Arrived | Phase::Declined => (self.destination, self.source),
            Phase::Leaving | Phase::Left | Phase::Stayed => (self.source, self.destination),
        };
        let request = pb::MoveRequest {
            stack: side.session.stack.clone(),
            step: Some(pb::Move {
                id: self.id.clone(),
                phase: phase.into(),
                other_place: other.place.clone(),
                unix_millis: jiff::Timestamp::now().as_millisecond(),
                moved_by: self.user.clone(),
            }),
            luggage,
            with_credentials: side.is_local,
        };
        let reply = side.send(&request).await;
        let place = format!("This is the answer of {}.", side.place);
        Ok(reply.map_err(|failure| failure.detail(place))?.luggage)
    }

    async fn carry(&self) -> Result<()> {
        let luggage = self.enter(Phase::Leaving, None).await?;
        let luggage = luggage.ok_or_else(|| Failure::new("someone else has ended this move"))?;
        self.enter(Phase::Arrived, Some(luggage)).await.map(drop)
    }

    /// The source is thawed only once the destination has sworn that the stack never arrives.
    async fn call_off(&self) -> Result<()> {
        self.enter(Phase::Declined, None).await?;
        let source = existing(&self.source.session).await?;
        if departure(&source).is_some_and(|step| step.id == self.id) {
            self.enter(Phase::Stayed, None).await?;
        }
        Ok(())
    }
}

pub(super) async fn move_stack(workspace: &Workspace, to: Destination) -> Result<()> {
    let deployed = Side::deployed(workspace).await?;
    let name = deployed.session.stack.clone();
    let (source, found, destination) = match to {
        Destination::Deployment => {
            let local = Side::local(workspace, Purpose::Amend, &name).await?;
            let found = movable(&local).await?;
            (local, found, deployed)
        }
        Destination::Folder => {
            let found = movable(&deployed).await?;
            let mut local = Side::local(workspace, Purpose::Apply, &name).await?;
            local.session.prepare_to_write().await?;
            (deployed, found, local)
        }
    };
    let begun = departure(&found);
    let mover = Mover {
        id: begun.map_or_else(new_id, |step| step.id.clone()),
        user: workspace.user(),
        source: &source,
        destination: &destination,
    };
    if begun.is_none() {
        mover.enter(Phase::Expected, None).await?;
    }
    let unfinished = |failure: Failure| {
        let place = begun.map_or(&destination.place, |step| &step.other_place);
        let hint =
            format!("the move to {place} is unfinished: run it again, with the same settings");
        failure.hint(hint).needing_attention()
    };
    if let Err(failure) = mover.carry().await {
        return Err(match mover.call_off().await {
            Ok(()) => failure.hint(format!("the stack stays in {}", source.place)),
            Err(_) => unfinished(failure),
        });
    }
    mover.enter(Phase::Left, None).await.map_err(unfinished)?;
    let (from, to) = (escape(&source.place), escape(&destination.place));
    terminal::print_result(&format!("Moved the stack from {from} to {to}.\n"));
    source.session.close().await;
    destination.session.close().await;
    Ok(())
}

async fn movable(source: &Side) -> Result<pb::StackSummary> {
    let refuse =
        |why| Failure::new(format!("there is nothing to move in {}", source.place)).detail(why);
    let found = source.session.summary().await?;
    let found = found.ok_or_else(|| refuse("It has never been applied.".to_owned()))?;
    match found.latest_move.as_ref().and_then(pb::Move::absence) {
        Some(why) if departure(&found).is_none() => {
            Err(refuse(format!("The stack is not here: {why}.")))
        }
        _ => Ok(found),
    }
}

/// The move that has frozen this stack.
fn departure(stack: &pb::StackSummary) -> Option<&pb::Move> {
    (stack.latest_move.as_ref()).filter(|step| step.phase() == Phase::Leaving)
}

pub(super) async fn reclaim(workspace: &Workspace, force: bool) -> Result<()> {
    Session::with(workspace, Purpose::Amend, async |session| {
        let stack = existing(session).await?;
        let frozen = || Failure::new(format!("the stack `{}` is not moving out", stack.name));
        let mut step = departure(&stack).ok_or_else(frozen)?.clone();
        let question = format!(
            "The stack may have arrived in {}. If that still exists, both could apply it.\n\
             Take it back? Only `yes` approves: ",
            escape(&step.other_place)
        );
        if !force && terminal::ask(&question).await?.as_deref() != Some("yes") {
            return Err(Failure::new("the stack was not taken back")
                .hint("running the same `underpin stack move` again is always safe"));
        }
        step.set_phase(Phase::Stayed);
        step.moved_by = workspace.user();
        let request = pb::MoveRequest {
            stack: stack.name.clone(),
            step: Some(step),
            ..Default::default()
        };
        session.call(&request).await?;
        terminal::print_result("The stack can be used here again.\n");
        Ok(())
    })
    .await
}
