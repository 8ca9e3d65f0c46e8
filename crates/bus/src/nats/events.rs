//! The subjects that programs outside Underpin use. Their messages are plain protobuf, not sealed.

use super::connection::{Connection, failed_to};
use super::subjects::{self, EVENTS, TRIGGERS};
use super::{Settings, set_aside};
use crate::Error;
use crate::bus::decode;
use async_nats::{HeaderMap, Message, Subscriber, header::NATS_MESSAGE_ID};
use futures::StreamExt;
use prost::Message as _;
use tracing::warn;
use underpin_proto::{self as pb, trigger_reply::Outcome};

const GATEWAYS: &str = "gateways";

/// A connection of its own, so that a flood of triggers delays no call.
#[derive(Clone)]
pub struct Events(Connection);

impl Events {
    pub async fn connect(settings: Settings) -> Result<Self, Error> {
        Connection::open(settings).await.map(Self)
    }

    /// Returns once the server has the event.
    pub async fn publish(&self, kind: &str, event: &pb::StackEvent) -> Result<(), Error> {
        let stack = subjects::public_token(&event.stack);
        let mut headers = HeaderMap::new();
        headers.insert(NATS_MESSAGE_ID, event.id.as_str());
        let published = self.0.client.publish_with_headers(
            format!("{EVENTS}.{stack}.{kind}"),
            headers,
            event.encode_to_vec().into(),
        );
        published.await.map_err(failed_to("publish"))?;
        self.0.round_trip().await
    }

    /// Takes a share of the triggers that are sent from now on.
    pub async fn triggers(&self) -> Result<Triggers, Error> {
        let client = &self.0.client;
        let messages = client.queue_subscribe(format!("{TRIGGERS}.>"), GATEWAYS.to_owned());
        let messages = messages.await.map_err(failed_to("subscribe"))?;
        self.check().await?;
        Ok(Triggers {
            connection: self.0.clone(),
            messages,
        })
    }

    /// Succeeds once the server has seen all that was sent before.
    pub async fn check(&self) -> Result<(), Error> {
        self.0.round_trip().await
    }
}

pub struct Triggers {
    connection: Connection,
    messages: Subscriber,
}

impl Triggers {
    /// Cancel-safe. After [`Self::close`], ends with the last one that had arrived.
    pub async fn next(&mut self) -> Option<TriggerMessage> {
        let message = self.messages.next().await?;
        Some(TriggerMessage {
            connection: self.connection.clone(),
            message,
        })
    }

    pub async fn close(&mut self) {
        let _already_closed = self.messages.unsubscribe().await;
    }
}

pub struct TriggerMessage {
    connection: Connection,
    message: Message,
}

impl TriggerMessage {
    /// Replies with what `handle` makes of the stack's name, the trigger's, and the request.
    pub async fn answer<F>(self, handle: impl FnOnce(String, String, pb::TriggerRequest) -> F)
    where
        F: Future<Output = pb::TriggerReply>,
    {
        let reply = match self.read() {
            Ok((stack, trigger, request)) => handle(stack, trigger, request).await,
            Err(reason) => {
                set_aside::keep(&self.connection, set_aside::TRIGGER, &self.message, &reason).await;
                pb::TriggerReply {
                    outcome: Outcome::Refused.into(),
                    reason,
                }
            }
        };
        let inbox = self.message.reply;
        if let Some(inbox) = inbox.filter(|inbox| subjects::is_public_inbox(inbox)) {
            let client = &self.connection.client;
            if let Err(error) = client.publish(inbox, reply.encode_to_vec().into()).await {
                warn!(%error, "cannot reply to a trigger");
            }
        }
    }

    fn read(&self) -> Result<(String, String, pb::TriggerRequest), String> {
        let (stack, trigger) = subjects::trigger_named_by(&self.message.subject).ok_or(format!(
            "send it to {TRIGGERS}.STACK.TRIGGER, with %2E for a dot in a name"
        ))?;
        let request = decode(&self.message.payload)
            .map_err(|error| format!("{error}; send a TriggerRequest of events.proto"))?;
        Ok((stack, trigger, request))
    }
}
