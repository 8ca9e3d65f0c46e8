//! What a transport must do: move envelopes, whatever they hold.

use crate::server::Endpoint;
use crate::{CallError, Error, Peer};
use async_trait::async_trait;
use std::{sync::Arc, time::Duration};
use underpin_proto as pb;

/// How long a job that was dropped without an acknowledgement stays out of its queue.
pub(crate) const REDELIVERY_DELAY: Duration = Duration::from_millis(500);

#[async_trait]
pub(crate) trait Transport: Send + Sync {
    async fn call(&self, peer: &Peer, request: pb::Envelope) -> Result<pb::Envelope, CallError>;

    /// Hands calls to the endpoint until it closes. The peer can be called once this returns.
    async fn serve(&self, peer: &Peer, endpoint: Arc<Endpoint>) -> Result<(), Error>;

    async fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn concerns(&self) -> Vec<pb::Diagnostic> {
        Vec::new()
    }

    fn new_callback(&self) -> pb::Callback;

    /// Whether a peer that is absent now could be there later.
    fn may_return(&self, peer: &Peer) -> bool;

    async fn enqueue(&self, executor: &str, job: pb::Envelope) -> Result<(), Error>;

    fn jobs(&self, executor: &str) -> Box<dyn JobSource>;
}

#[async_trait]
pub(crate) trait JobSource: Send + Sync {
    /// Cancel-safe.
    async fn next(&mut self) -> (pb::Envelope, Box<dyn Claim>);
}

/// A worker's hold on a queued job. Dropped without an acknowledgement, it gives the job back.
#[async_trait]
pub(crate) trait Claim: Send + Sync {
    async fn ack(&self);

    /// Removes a job that cannot be read.
    async fn set_aside(&self, why: &Error) {
        tracing::warn!(%why, "discarding a job");
        self.ack().await;
    }
}
