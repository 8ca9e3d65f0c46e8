//! Reading proposals, and deciding on them. Nothing that leaves here holds a sensitive value.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use underpin_proto as pb;
use underpin_values::Value;

use crate::inbox::{CLOSED, PLAN, proposal_key};
use crate::stored::proposal::Fate;
use crate::stored::{Drift, Inbox, Proposal};
use crate::{Error, Gateway, PATIENCE, Result, Values, new_id, now_millis};

const POLL: Duration = Duration::from_millis(50);

/// What the gateway knows of a stack.
#[derive(Debug, Clone, Default)]
pub struct Status {
    /// The sticky values.
    pub values: Values,
    pub awaiting: Option<Proposal>,
    /// Those whose fate may still change, oldest first.
    pub open: Vec<Proposal>,
    pub drift: Option<Drift>,
}

impl From<Inbox> for Status {
    fn from(inbox: Inbox) -> Self {
        Self {
            values: redacted(&inbox.values),
            awaiting: inbox.change(Fate::AwaitingApproval).cloned().map(shown),
            open: inbox.open.into_iter().map(shown).collect(),
            drift: inbox.drift,
        }
    }
}

impl Gateway {
    pub async fn status(&self, stack: &str) -> Result<Status> {
        Ok(self.inbox(stack).await?.into())
    }

    /// Of every stack that has had an event.
    pub async fn statuses(&self) -> Result<BTreeMap<String, Status>> {
        let inboxes = self.inboxes().await?.into_iter();
        Ok(inboxes.map(|(name, inbox)| (name, inbox.into())).collect())
    }

    /// Newest first.
    pub async fn proposals(&self, stack: &str) -> Result<Vec<Proposal>> {
        let inbox = self.inbox(stack).await?;
        let keys = (inbox.history.iter()).map(|&id| proposal_key(CLOSED, stack, id));
        let closed = self.records().each::<Proposal>(keys.collect()).await?;
        let closed = closed.into_iter().filter_map(|each| each.value);
        let mut all: Vec<_> = closed.chain(inbox.open).map(shown).collect();
        all.sort_by_key(|proposal| Reverse(proposal.id));
        Ok(all)
    }

    /// With the planner's reply, which has no ticket, and is empty until there is one.
    pub async fn proposal(&self, stack: &str, id: u64) -> Result<(Proposal, pb::PlanReply)> {
        let proposal = self.find_proposal(stack, id).await?;
        let reply = self.records().get(&proposal_key(PLAN, stack, id)).await?;
        Ok((proposal, reply.value.unwrap_or_default()))
    }

    /// Returns once the run has started. The approval stands even if this is cut short.
    pub async fn approve(&self, stack: &str, id: u64, hash: &str, by: &str) -> Result<Proposal> {
        self.find_proposal(stack, id).await?;
        let run = new_id();
        self.edit_inbox(stack, |inbox| {
            let approved = inbox.approve(id, hash, by, run.clone())?;
            approved.worker = Some(self.0.callback.clone());
            Ok(())
        })
        .await?;
        self.wake(stack);
        let deadline = Instant::now() + PATIENCE;
        loop {
            sleep(POLL).await;
            let proposal = self.find_proposal(stack, id).await?;
            match proposal.fate() {
                Fate::Starting if Instant::now() < deadline => {}
                Fate::Superseded => {
                    return Err(Error::Conflict(format!(
                        "plan {id} was not applied: {}; plan {} takes its place",
                        proposal.reasons.join("; "),
                        proposal.successor
                    )));
                }
                _ => return Ok(proposal),
            }
        }
    }

    pub async fn reject(&self, stack: &str, id: u64, by: &str) -> Result<Proposal> {
        self.find_proposal(stack, id).await?;
        self.edit_inbox(stack, |inbox| inbox.reject(id, by)).await?;
        self.find_proposal(stack, id).await
    }

    /// Drops the sticky values, so that the next plan uses those of the files.
    pub async fn forget_values(&self, stack: &str) -> Result<()> {
        self.edit_inbox(stack, |inbox| {
            inbox.forget_values(now_millis());
            Ok(())
        })
        .await?;
        self.wake(stack);
        Ok(())
    }

    async fn find_proposal(&self, stack: &str, id: u64) -> Result<Proposal> {
        let found = match self.inbox(stack).await?.find(id) {
            Some(open) => Some(open.clone()),
            None => {
                let key = proposal_key(CLOSED, stack, id);
                self.records().get(&key).await?.value
            }
        };
        let unknown = || Error::NotFound(format!("the stack `{stack}` has no plan {id}"));
        found.map(shown).ok_or_else(unknown)
    }
}

fn shown(proposal: Proposal) -> Proposal {
    Proposal {
        values: redacted(&proposal.values),
        ..proposal
    }
}

fn redacted(values: &Values) -> Values {
    let redact = |value| Some(pb::Value::redacted(&Value::try_from(value).ok()?));
    let values = values.iter();
    (values.filter_map(|(name, value)| Some((name.clone(), redact(value)?)))).collect()
}
