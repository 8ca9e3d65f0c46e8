//! The transport over NATS: calls on core subjects, and jobs in JetStream work queues.

mod authority;
mod calls;
mod concerns;
mod connection;
mod events;
mod queue;
mod sealing;
mod serving;
mod set_aside;
mod settings;
mod subjects;
mod transfer;
mod users;

pub use connection::{Connection, read_together, unpack};
pub use events::{Events, TriggerMessage, Triggers};
pub use sealing::Identity;
pub use settings::Settings;
pub use subjects::JOURNAL_STREAM;
pub use users::{Permissions, Role, Scope};

use crate::server::Endpoint;
use crate::transport::{JobSource, Transport};
use crate::{CallError, Error, Peer};
use async_trait::async_trait;
use connection::failed_to;
use futures::StreamExt;
use sealing::Keys;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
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
    queues: Arc<Mutex<HashMap<String, queue::Queue>>>,
}

impl Nats {
    pub(crate) async fn connect(settings: Settings, identity: Identity) -> Result<Self, Error> {
        let connection = Connection::open(settings).await?;
        set_aside::count_from_zero();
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
            queues: Arc::default(),
        })
    }

    fn queue(&self, executor: &str) -> queue::Queue {
        let new = || queue::Queue::new(self.connection.clone(), self.keys.clone(), executor);
        let mut queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        queues
            .entry(executor.to_owned())
            .or_insert_with(new)
            .clone()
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
        if *peer == Peer::Planner {
            set_aside::ensure_stream(&self.connection).await?;
        }
        serving::serve(self.clone(), peer.clone(), endpoint).await
    }

    async fn check(&self) -> Result<(), Error> {
        self.connection.round_trip().await
    }

    async fn concerns(&self) -> Vec<pb::Diagnostic> {
        concerns::of(&self.connection).await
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
