//! An executor's jobs, in a JetStream work queue of its own.

use super::connection::{Connection, failed_to, unpack};
use super::{sealing::Keys, subjects};
use crate::Error;
use crate::bus::decode;
use crate::transport::{Claim, JobSource, REDELIVERY_DELAY};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, AckKind};
use async_trait::async_trait;
use futures::StreamExt;
use prost::Message;
use std::{sync::Arc, time::Duration};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};
use underpin_proto as pb;

const FORMAT: u32 = 1;
const CONSUMER: &str = "workers";
/// A job is void long before this, since its planner queues another when the lease runs out.
const JOB_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const ACK_WAIT: Duration = Duration::from_secs(30);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
const PULL_WAIT: Duration = Duration::from_secs(5);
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
}

impl Queue {
    pub(super) fn new(connection: Connection, keys: Keys, executor: &str) -> Self {
        let stream_name = format!("UNDERPIN_JOBS_{}", subjects::token(executor));
        Self {
            connection,
            keys,
            stream_name,
            subjects: subjects::jobs_of(executor),
            opened: Arc::default(),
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
        if self.publish(parcel.clone()).await.is_ok() {
            return Ok(());
        }
        // Nobody may have made the queue yet.
        self.ensure_stream().await?;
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

    async fn ensure_stream(&self) -> Result<Stream, Error> {
        let config = stream::Config {
            name: self.stream_name.clone(),
            subjects: vec![format!("{}.>", self.subjects)],
            retention: RetentionPolicy::WorkQueue,
            discard: DiscardPolicy::New,
            max_age: JOB_LIFETIME,
            ..Default::default()
        };
        self.connection.ensure_stream(config).await
    }

    async fn open(&self) -> Result<(Stream, PullConsumer), Error> {
        self.keys.deployment_key()?;
        let mut opened = self.opened.lock().await;
        if let Some(opened) = &*opened {
            return Ok(opened.clone());
        }
        let stream = self.ensure_stream().await?;
        let config = pull::Config {
            durable_name: Some(CONSUMER.to_owned()),
            filter_subject: self.subject(),
            ack_wait: ACK_WAIT,
            // Otherwise enough jobs that wait for another worker would stall the rest.
            max_ack_pending: -1,
            ..Default::default()
        };
        let consumer = stream.get_or_create_consumer(CONSUMER, config).await;
        Ok(opened
            .insert((stream, consumer.map_err(failed_to("join a job queue"))?))
            .clone())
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
        let (stream, consumer) = self.open().await?;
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
        let claim = Held::new(message, stream.clone(), parcel.parts.clone());
        let sealed = unpack(&stream, &parcel).await?.unwrap_or_default();
        match self.keys.open(&self.subjects, false, &sealed) {
            Ok(job) => Ok(Some((job, Box::new(claim)))),
            Err(error) => {
                warn!(%error, "discarding a job");
                claim.ack().await;
                Ok(None)
            }
        }
    }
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
struct Held(mpsc::UnboundedSender<Ack>);

struct Ack {
    done: oneshot::Sender<()>,
}

impl Held {
    fn new(message: jetstream::Message, stream: Stream, parts: Vec<u64>) -> Self {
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
        Self(acks)
    }
}

#[async_trait]
impl Claim for Held {
    async fn ack(&self) {
        let (done, finished) = oneshot::channel();
        if self.0.send(Ack { done }).is_ok() {
            let _dropped_when_done = finished.await;
        }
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
