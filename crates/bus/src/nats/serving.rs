//! The server's side of a call.

use super::calls::KEEP_ALIVE;
use super::connection::failed_to;
use super::set_aside::{self, CALL};
use super::{Nats, subjects, transfer};
use crate::bus::decode;
use crate::server::Endpoint;
use crate::{CallError, Error, Peer};
use async_nats::{Message, Subject, Subscriber};
use futures::StreamExt;
use std::{sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;
use underpin_proto::{self as pb, packet::Kind};

const REPLICAS: &str = "replicas";
/// Most calls are answered sooner, and need no keep-alive.
const FIRST_KEEP_ALIVE: Duration = Duration::from_millis(100);
/// How long a drain waits for a connection that is down.
const FAREWELL: Duration = Duration::from_secs(5);

struct Replica {
    nats: Nats,
    peer: Peer,
    endpoint: Arc<Endpoint>,
}

pub(super) async fn serve(nats: Nats, peer: Peer, endpoint: Arc<Endpoint>) -> Result<(), Error> {
    let requests = nats.connection.client.queue_subscribe(
        format!("{}.*", subjects::calls_to(&peer)),
        REPLICAS.to_owned(),
    );
    let requests = requests.await.map_err(failed_to("subscribe"))?;
    let _subscribed_on_reconnecting = nats.connection.round_trip().await;
    let tasks = endpoint.tasks.clone();
    tasks.spawn(
        Arc::new(Replica {
            nats,
            peer,
            endpoint,
        })
        .listen(requests),
    );
    Ok(())
}

impl Replica {
    async fn listen(self: Arc<Self>, mut requests: Subscriber) {
        while let Some(Some(request)) = self
            .endpoint
            .closed
            .run_until_cancelled(requests.next())
            .await
        {
            self.accept(request);
        }
        let _disconnected = timeout(FAREWELL, async {
            let _already_closed = requests.unsubscribe().await;
            while let Some(request) = requests.next().await {
                self.accept(request);
            }
            self.nats.connection.round_trip().await
        })
        .await;
    }

    fn accept(self: &Arc<Self>, request: Message) {
        let is_probe = request.payload.is_empty();
        if is_probe {
            return;
        }
        let replica = self.clone();
        self.endpoint.tasks.spawn(async move {
            let inbox = request.reply.clone();
            let Some(inbox) = inbox.filter(|inbox| subjects::is_inbox(inbox)) else {
                let why = "it names no inbox to reply to";
                return set_aside::keep(&replica.nats.connection, CALL, &request, why).await;
            };
            if let Err(error) = replica.respond(&request, inbox).await {
                warn!(%error, peer = %replica.peer, "cannot reply to a call");
            }
        });
    }

    async fn respond(self: &Arc<Self>, request: &Message, inbox: Subject) -> Result<(), Error> {
        // A task of its own, so that a handler that computes for long is not taken for dead.
        let keep_alive =
            AbortOnDropHandle::new(tokio::spawn(self.clone().keep_alive(inbox.clone())));
        tokio::task::yield_now().await;
        let reply = self.reply_to(request).await;
        let (reply, rest) = reply.unwrap_or_else(|refusal| (refusal, None));
        if let Kind::Rejected(why) = &reply {
            set_aside::keep(&self.nats.connection, CALL, request, why).await;
        }
        drop(keep_alive);
        let client = &self.nats.connection.client;
        client
            .publish(inbox, transfer::packet(reply))
            .await
            .map_err(failed_to("publish"))?;
        if let Some(rest) = rest {
            let _handed_out = rest.await;
        }
        // The process may exit as soon as a drain has seen this task end.
        let _disconnected = timeout(FAREWELL, client.flush()).await;
        Ok(())
    }

    async fn reply_to(
        &self,
        message: &Message,
    ) -> Result<(Kind, Option<AbortOnDropHandle<()>>), Kind> {
        let Nats {
            connection, keys, ..
        } = &self.nats;
        let Ok(pb::Packet {
            kind: Some(Kind::Sealed(first)),
        }) = decode(&message.payload)
        else {
            return Err(Kind::Rejected("this is not a request".to_owned()));
        };
        let sealed = transfer::fetch(connection, first)
            .await
            .map_err(|error| match error {
                CallError::Lost => Kind::Abandoned(true),
                error => Kind::Rejected(error.to_string()),
            })?;
        let (request, seal) = keys.open_request(&self.peer, &sealed)?;
        // NATS has checked only the subject against the caller's permissions.
        if *message.subject != subjects::call(&self.peer, &request.call) {
            return Err(Kind::Rejected(
                "it came on another call's subject".to_owned(),
            ));
        }
        let reply = self
            .endpoint
            .answer(request)
            .await
            .ok_or(Kind::Abandoned(true))?;
        let offer = transfer::offer(connection, keys.seal_reply(&seal, &reply));
        offer.await.map_err(|_| Kind::Abandoned(true))
    }

    async fn keep_alive(self: Arc<Self>, inbox: Subject) {
        sleep(FIRST_KEEP_ALIVE).await;
        loop {
            let alive = transfer::packet(Kind::Alive(self.nats.presence.clone()));
            let _the_caller_will_notice = self
                .nats
                .connection
                .client
                .publish(inbox.clone(), alive)
                .await;
            sleep(KEEP_ALIVE).await;
        }
    }
}
