//! `stack list`, `show` and `rm`.

use underpin_proto as pb;

use crate::exit::{Failure, Result};
use crate::session::{Patience, Purpose, Session};
use crate::workspace::Workspace;
use crate::{render, terminal};

pub(super) async fn list(workspace: &Workspace) -> Result<()> {
    let session = Session::connect(workspace, Purpose::Read, Patience::default()).await?;
    let stacks = session.stacks().await?;
    session.close().await;
    if stacks.is_empty() {
        terminal::tell("There is no stack yet. The first apply makes one.\n");
        return Ok(());
    }
    terminal::print(&render::stacks(&stacks))
}

pub(super) async fn show(workspace: &Workspace) -> Result<()> {
    let stack = Session::with(workspace, Purpose::Read, async |session| {
        existing(session).await
    });
    terminal::print(&render::stack(&stack.await?))
}

pub(super) async fn remove(workspace: &Workspace) -> Result<()> {
    Session::with(workspace, Purpose::Amend, async |session| {
        let found = existing(session).await?;
        let (stack, is_full) = (found.name, found.resources > 0);
        let request = pb::RemoveStackRequest { stack };
        session.call(&request).await.map_err(|failure| {
            if is_full {
                failure.hint(
                    "`underpin destroy` removes its objects; `underpin state rm` forgets them",
                )
            } else {
                failure
            }
        })?;
        terminal::print_result(&format!("Removed the stack {}.\n", request.stack));
        Ok(())
    })
    .await
}

pub(super) async fn existing(session: &Session) -> Result<pb::StackSummary> {
    session.summary().await?.ok_or_else(|| {
        Failure::new(format!("there is no stack `{}`", session.stack))
            .hint("`underpin stack list` shows the stacks")
    })
}
