//! Taking jobs from a queue.

use crate::bus::decode;
use crate::transport::{Claim, JobSource};
use tracing::{Span, info_span};
use underpin_proto as pb;

/// One worker's place at a queue. It takes a job only when asked for one.
pub struct Jobs {
    source: Box<dyn JobSource>,
}

impl Jobs {
    pub(crate) fn new(source: Box<dyn JobSource>) -> Self {
        Self { source }
    }

    /// Waits for a job, through any outage of the bus. Cancel-safe.
    pub async fn next(&mut self) -> Delivery {
        loop {
            let (envelope, claim) = self.source.next().await;
            match decode::<pb::Job>(&envelope.body) {
                Ok(job) => {
                    let span =
                        info_span!(parent: None, "job", run = job.run, otel.kind = "consumer");
                    underpin_telemetry::extract(&envelope.trace, &span);
                    return Delivery { job, span, claim };
                }
                Err(error) => claim.set_aside(&error).await,
            }
        }
    }
}

/// A job in a worker's hands. Unless it is acknowledged, it is delivered again.
pub struct Delivery {
    pub job: pb::Job,
    /// Continues the trace of whoever queued the job.
    pub span: Span,
    claim: Box<dyn Claim>,
}

impl Delivery {
    /// Removes the job from its queue. Should that fail, it is merely delivered again.
    pub async fn ack(&self) {
        self.claim.ack().await;
    }
}
