//! The server's side of a call.

use super::calls::KEEP_ALIVE;
use super::connection::failed_to;
use super::{Nats, subjects, transfer};
use crate::bus::decode;
use crate::server::Endpoint;
use crate::{CallError, Error, Peer};
use async_nats::{Subject, Subscriber};
use futures::StreamExt;
use std::{convert::Infallible, sync::Arc, time::Duration};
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
    let requests = nats
        .connection
        .client
        .queue_subscribe(subjects::calls_to(&peer), REPLICAS.to_owned());
    let requests = requests.await.map_err(failed_to("subscribe"))?;
    nats.connection.round_trip().await;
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
            self.nats.connection.round_trip().await;
        })
        .await;
    }

    fn accept(self: &Arc<Self>, request: async_nats::Message) {
        let is_probe = request.payload.is_empty();
        if let Some(inbox) = request
            .reply
            .filter(|inbox| !is_probe && subjects::is_inbox(inbox))
        {
            let replica = self.clone();
            self.endpoint.tasks.spawn(async move {
                if let Err(error) = replica.respond(&request.payload, inbox).await {
                    warn!(%error, peer = %replica.peer, "cannot reply to a call");
                }
            });
        }
    }

    async fn respond(&self, request: &[u8], inbox: Subject) -> Result<(), Error> {
        let (reply, rest) = tokio::select! {
            reply = self.reply_to(request) => reply.unwrap_or_else(|refusal| (refusal, None)),
            never = self.keep_alive(&inbox) => match never {},
        };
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
        request: &[u8],
    ) -> Result<(Kind, Option<AbortOnDropHandle<()>>), Kind> {
        let Nats {
            connection, keys, ..
        } = &self.nats;
        let Ok(pb::Packet {
            kind: Some(Kind::Sealed(first)),
        }) = decode(request)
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
        let reply = self
            .endpoint
            .answer(request)
            .await
            .ok_or(Kind::Abandoned(true))?;
        let offer = transfer::offer(connection, keys.seal_reply(&seal, &reply));
        offer.await.map_err(|_| Kind::Abandoned(true))
    }

    async fn keep_alive(&self, inbox: &Subject) -> Infallible {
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
