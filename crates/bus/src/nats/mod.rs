//! The transport over NATS: calls on core subjects, and jobs in JetStream work queues.

mod calls;
mod connection;
mod queue;
mod sealing;
mod serving;
mod subjects;
mod transfer;

pub use connection::{Connection, unpack};
pub use sealing::Identity;

use crate::server::Endpoint;
use crate::transport::{JobSource, Transport};
use crate::{CallError, Error, Peer};
use async_trait::async_trait;
use connection::failed_to;
use futures::StreamExt;
use sealing::Keys;
use std::sync::Arc;
use tokio_util::task::AbortOnDropHandle;
use underpin_proto as pb;
use uuid::Uuid;

#[derive(Clone)]
pub(crate) struct Nats {
    connection: Connection,
    keys: Keys,
    /// Has a subscriber for as long as this process is connected.
    presence: String,
    _subscriber: Arc<AbortOnDropHandle<()>>,
}

impl Nats {
    pub(crate) async fn connect(url: &str, identity: Identity) -> Result<Self, Error> {
        let connection = Connection::open(url).await?;
        let presence = connection.client.new_inbox();
        let probes = connection.client.subscribe(presence.clone()).await;
        let ignoring = probes
            .map_err(failed_to("subscribe"))?
            .for_each(|_| async {});
        let subscriber = Arc::new(AbortOnDropHandle::new(tokio::spawn(ignoring)));
        Ok(Self {
            connection,
            keys: identity.into(),
            presence,
            _subscriber: subscriber,
        })
    }

    fn queue(&self, executor: &str) -> queue::Queue {
        queue::Queue::new(self.connection.clone(), self.keys.clone(), executor)
    }
}

#[async_trait]
impl Transport for Nats {
    async fn call(&self, peer: &Peer, request: pb::Envelope) -> Result<pb::Envelope, CallError> {
        calls::call(self, peer, request).await
    }

    async fn serve(&self, peer: &Peer, endpoint: Arc<Endpoint>) -> Result<(), Error> {
        if !matches!(peer, Peer::Callback(_)) {
            self.keys.deployment_key()?;
        }
        serving::serve(self.clone(), peer.clone(), endpoint).await
    }

    fn new_callback(&self) -> pb::Callback {
        let id = format!("{}.{}", self.connection.user, Uuid::new_v4().simple());
        pb::Callback {
            id,
            public_key: self.keys.callback_key(),
        }
    }

    /// Even a callback's process may only be reconnecting.
    fn may_return(&self, _: &Peer) -> bool {
        true
    }

    async fn enqueue(&self, executor: &str, job: pb::Envelope) -> Result<(), Error> {
        self.queue(executor).push(&job).await
    }

    fn jobs(&self, executor: &str) -> Box<dyn JobSource> {
        Box::new(self.queue(executor))
    }
}
