//! The file that `plan -out` writes. All that is secret in it was sealed by the planner.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use prost::Message;
use underpin_proto as pb;

use crate::exit::{Context, Failure, Result};
use crate::session::Session;
use crate::workspace::Workspace;

const HEADER: &[u8] = b"underpin plan 1\n";
const BYTES_MAX: u64 = 1 << 30;

#[derive(Message)]
pub(super) struct SavedPlan {
    #[prost(string, tag = "1")]
    stack: String,
    /// The stack's latest run before the plan. It tells apart states that share a name and a key.
    #[prost(string, optional, tag = "2")]
    latest_run: Option<String>,
    #[prost(message, required, tag = "3")]
    pub(super) plan: pb::Plan,
}

impl SavedPlan {
    pub(super) fn new(session: &Session, latest_run: Option<String>, plan: pb::Plan) -> Self {
        Self {
            stack: session.stack.clone(),
            latest_run,
            plan,
        }
    }

    pub(super) fn write(&self, workspace: &Workspace, path: &Path) -> Result<()> {
        if !self.plan.open_run.is_empty() {
            let run = &self.plan.open_run;
            return Err(
                Failure::new(format!("the plan is not saved, since run {run} is open"))
                    .hint("plan again once it has ended"),
            );
        }
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        let file = options.open(workspace.root.join(path));
        file.and_then(|mut file| file.write_all(&[HEADER, &self.encode_to_vec()].concat()))
            .context(format!("cannot save the plan to {}", path.display()))
    }

    pub(super) fn read(workspace: &Workspace, path: &Path) -> Result<Self> {
        let unreadable = format!("cannot read the plan {}", path.display());
        let refuse = |flaw: &str| {
            Failure::new(format!("{unreadable}: {flaw}"))
                .hint("`underpin plan -out=FILE` saves one")
        };
        let file = File::open(workspace.root.join(path)).context(&unreadable)?;
        let mut bytes = Vec::new();
        let header = (&file).take(HEADER.len() as u64).read_to_end(&mut bytes);
        header.context(&unreadable)?;
        if bytes != HEADER {
            return Err(refuse("it is not a plan that Underpin saved"));
        }
        let rest = file.take(BYTES_MAX).read_to_end(&mut bytes);
        rest.context(&unreadable)?;
        let saved = Self::decode(&bytes[HEADER.len()..]).ok();
        saved
            .filter(|saved| !saved.plan.ticket.is_empty() && !saved.plan.details.is_empty())
            .ok_or_else(|| refuse("it is damaged"))
    }

    pub(super) fn check_stack(&self, session: &Session) -> Result<()> {
        let (ours, theirs) = (&session.stack, &self.stack);
        if ours == theirs {
            return Ok(());
        }
        Err(Failure::new(format!(
            "the plan was made for the stack `{theirs}`, not for `{ours}`"
        ))
        .hint("choose that stack or workspace, or make a new plan"))
    }

    /// Whether it is stale is the planner's to say.
    pub(super) async fn check_origin(&self, session: &Session) -> Result<()> {
        self.check_stack(session)?;
        let Some(latest) = &self.latest_run else {
            return Ok(());
        };
        let stack = self.stack.clone();
        let history = session.call(&pb::HistoryRequest { stack }).await?;
        if history.runs.iter().any(|run| run.id == *latest) {
            return Ok(());
        }
        Err(Failure::new("the plan was made from another state")
            .detail(format!(
                "That one had the run {latest}, and this one has not."
            ))
            .hint("apply it where it was made, or make a new plan"))
    }
}
