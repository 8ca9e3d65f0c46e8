//! An executor's jobs, in a JetStream work queue of its own.
//!
//! Whoever queues a job creates the queue. A user that may create a stream or a consumer can have
//! any subject copied to it, so executors must do without.

use super::connection::{Connection, failed_to, unpack};
use super::{sealing::Keys, set_aside, subjects};
use crate::Error;
use crate::bus::decode;
use crate::transport::{Claim, JobSource, REDELIVERY_DELAY};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, AckKind, ErrorCode};
use async_trait::async_trait;
use futures::StreamExt;
use prost::Message;
use std::{sync::Arc, time::Duration};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, warn};
use underpin_proto as pb;

const FORMAT: u32 = 1;
pub(super) const CONSUMER: &str = "workers";
/// A job is void long before this, since its planner queues another when the lease runs out.
const JOB_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const ACK_WAIT: Duration = Duration::from_secs(10);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const PULL_WAIT: Duration = Duration::from_secs(5);
const LOOK_FOR_QUEUE_EVERY: Duration = Duration::from_millis(250);
/// A cluster never answers a question about a queue that has no leader yet.
const LOOK_PATIENCE: Duration = Duration::from_secs(2);
/// A stream takes jobs just the same after its consumer has been lost.
const CHECK_QUEUE_EVERY: Duration = Duration::from_secs(30);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

type Taken = (pb::Envelope, Box<dyn Claim>);

#[derive(Clone)]
pub(super) struct Queue {
    connection: Connection,
    keys: Keys,
    stream_name: String,
    subjects: String,
    /// Unset until first needed, and after an error.
    opened: Arc<Mutex<Option<(Stream, PullConsumer)>>>,
    /// When the queue was last known to exist.
    checked: Arc<Mutex<Option<Instant>>>,
}

impl Queue {
    pub(super) fn new(connection: Connection, keys: Keys, executor: &str) -> Self {
        Self {
            connection,
            keys,
            stream_name: subjects::job_stream(executor),
            subjects: subjects::jobs_of(executor),
            opened: Arc::default(),
            checked: Arc::default(),
        }
    }

    fn subject(&self) -> String {
        format!("{}.queue", self.subjects)
    }

    pub(super) async fn push(&self, job: &pb::Envelope) -> Result<(), Error> {
        let key = self.keys.deployment_key()?;
        let whole = key.seal(&self.subjects, &job.encode_to_vec());
        let parcel = pb::Parcel {
            format: FORMAT,
            key_id: key.id(),
            whole,
            ..Default::default()
        };
        self.ensure().await?;
        if self.publish(parcel.clone()).await.is_ok() {
            return Ok(());
        }
        // The stream may have been lost, or have been electing a leader.
        self.checked.lock().await.take();
        self.ensure().await?;
        self.publish(parcel).await
    }

    async fn publish(&self, parcel: pb::Parcel) -> Result<(), Error> {
        let parcel = self
            .connection
            .pack(parcel, &format!("{}.part", self.subjects))
            .await?;
        let sent = self
            .connection
            .jetstream
            .publish(self.subject(), parcel.encode_to_vec().into());
        async { sent.await?.await }
            .await
            .map(drop)
            .map_err(failed_to("queue a job"))
    }

    async fn ensure(&self) -> Result<(), Error> {
        let mut checked = self.checked.lock().await;
        if checked.is_some_and(|time| time.elapsed() < CHECK_QUEUE_EVERY) {
            return Ok(());
        }
        let config = stream::Config {
            name: self.stream_name.clone(),
            subjects: vec![format!("{}.>", self.subjects)],
            retention: RetentionPolicy::WorkQueue,
            discard: DiscardPolicy::New,
            max_age: JOB_LIFETIME,
            ..Default::default()
        };
        let stream = self.connection.ensure_stream(config).await?;
        let config = pull::Config {
            durable_name: Some(CONSUMER.to_owned()),
            filter_subject: self.subject(),
            ack_wait: ACK_WAIT,
            // Otherwise enough jobs that wait for another worker would stall the rest.
            max_ack_pending: -1,
            ..Default::default()
        };
        let consumer = stream.get_or_create_consumer(CONSUMER, config).await;
        consumer.map_err(failed_to("create a job queue"))?;
        *checked = Some(Instant::now());
        Ok(())
    }

    /// `None` until the first job is queued, and while NATS does not answer.
    async fn open(&self) -> Result<Option<(Stream, PullConsumer)>, Error> {
        self.keys.deployment_key()?;
        let mut opened = self.opened.lock().await;
        if opened.is_none() {
            let look = self.connection.jetstream.get_stream(&self.stream_name);
            let stream = match timeout(LOOK_PATIENCE, look).await {
                Err(_) => return Ok(None),
                Ok(Err(error)) if is_absent(&error.kind()) => return Ok(None),
                Ok(stream) => stream.map_err(failed_to("find a job queue"))?,
            };
            if stream.cached_info().state.consumer_count > 0 {
                let Ok(consumer) = timeout(LOOK_PATIENCE, stream.get_consumer(CONSUMER)).await
                else {
                    return Ok(None);
                };
                *opened = Some((stream, consumer.map_err(failed_to("join a job queue"))?));
            }
        }
        Ok(opened.clone())
    }

    /// Runs as its own task, so that a job that arrives after the worker has left goes straight back.
    async fn take_one(self, worker: oneshot::Sender<Taken>) {
        while !worker.is_closed() {
            match self.pull(&worker).await {
                Ok(Some(taken)) => return drop(worker.send(taken)),
                Ok(None) => {}
                Err(error) => {
                    warn!(%error, queue = self.stream_name, "cannot take a job");
                    self.opened.lock().await.take();
                    sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    async fn pull(&self, worker: &oneshot::Sender<Taken>) -> Result<Option<Taken>, Error> {
        let Some((stream, consumer)) = self.open().await? else {
            sleep(LOOK_FOR_QUEUE_EVERY).await;
            return Ok(None);
        };
        let batch = consumer
            .batch()
            .max_messages(1)
            .expires(PULL_WAIT)
            .messages()
            .await;
        let Some(message) = batch.map_err(failed_to("ask for a job"))?.next().await else {
            // A pull from a consumer that has been lost can look just like one from an empty queue.
            self.opened.lock().await.take();
            return Ok(None);
        };
        let message = message.map_err(failed_to("deliver a job"))?;
        if worker.is_closed() {
            tell(&message, AckKind::Nak(None)).await;
            return Ok(None);
        }
        let parcel = decode::<pb::Parcel>(&message.payload).unwrap_or_default();
        let ours = self.keys.deployment_key()?.id();
        if parcel.format == FORMAT && parcel.key_id != ours {
            warn!(
                theirs = parcel.key_id,
                ours, "leaving a job that is sealed with another key; check UNDERPIN_KEY"
            );
            tell(&message, AckKind::Nak(Some(PULL_WAIT))).await;
            return Ok(None);
        }
        let claim = Held::new(
            &self.connection,
            message,
            stream.clone(),
            parcel.parts.clone(),
        );
        let sealed = unpack(&stream, &parcel).await?.unwrap_or_default();
        match self.keys.open(&self.subjects, false, &sealed) {
            Ok(job) => Ok(Some((job, Box::new(claim)))),
            Err(error) => {
                claim.set_aside(&error).await;
                Ok(None)
            }
        }
    }
}

fn is_absent(failure: &GetStreamErrorKind) -> bool {
    matches!(failure, GetStreamErrorKind::JetStream(error)
        if error.error_code() == ErrorCode::STREAM_NOT_FOUND)
}

#[async_trait]
impl JobSource for Queue {
    async fn next(&mut self) -> Taken {
        loop {
            let (worker, taken) = oneshot::channel();
            tokio::spawn(self.clone().take_one(worker));
            match taken.await {
                Ok(taken) => return taken,
                Err(_) => sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }
}

/// Keeps a job from other workers, through a task that ends when this is dropped.
struct Held {
    acks: mpsc::UnboundedSender<Ack>,
    connection: Connection,
    original: async_nats::Message,
}

struct Ack {
    done: oneshot::Sender<()>,
}

impl Held {
    fn new(
        connection: &Connection,
        message: jetstream::Message,
        stream: Stream,
        parts: Vec<u64>,
    ) -> Self {
        let original = message.message.clone();
        let (acks, mut heard) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let ack = loop {
                match timeout(PROGRESS_EVERY, heard.recv()).await {
                    Ok(ack) => break ack,
                    Err(_) => tell(&message, AckKind::Progress).await,
                }
            };
            match ack {
                Some(Ack { done }) => {
                    if let Err(error) = remove(&message, &stream, &parts).await {
                        debug!(%error, "a job may be delivered again");
                    }
                    drop(done);
                }
                None => tell(&message, AckKind::Nak(Some(REDELIVERY_DELAY))).await,
            }
        });
        Self {
            acks,
            connection: connection.clone(),
            original,
        }
    }
}

#[async_trait]
impl Claim for Held {
    async fn ack(&self) {
        let (done, finished) = oneshot::channel();
        if self.acks.send(Ack { done }).is_ok() {
            let _dropped_when_done = finished.await;
        }
    }

    async fn set_aside(&self, why: &Error) {
        set_aside::keep(
            &self.connection,
            set_aside::JOB,
            &self.original,
            &why.to_string(),
        )
        .await;
        self.ack().await;
    }
}

async fn remove(
    message: &jetstream::Message,
    stream: &Stream,
    parts: &[u64],
) -> Result<(), async_nats::Error> {
    timeout(ACK_WAIT, message.double_ack()).await??;
    for &part in parts {
        stream.delete_message(part).await?;
    }
    Ok(())
}

/// If the server does not hear this, it delivers the job again when its own timer runs out.
async fn tell(message: &jetstream::Message, news: AckKind) {
    if let Err(error) = message.ack_with(news).await {
        debug!(%error, "a job may be delivered again");
    }
}
