//! Calls in both directions over one socket, between a client and the gateway.
//!
//! Each message is an envelope: a request if it names a call, a reply if it has only the id of
//! one, and otherwise a sign of life. Nothing is sealed here, so the socket must be private.

use crate::bus::{decode, reply_of, request_of};
use crate::server::Endpoint;
use crate::transport::{Claim, JobSource, Transport};
use crate::{CallError, Error, Peer, Router, Server};
use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{BoxFuture, ready};
use futures::stream::{BoxStream, FuturesUnordered};
use futures::{Sink, SinkExt, Stream, StreamExt};
use prost::Message;
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use underpin_proto::{self as pb, Call};
use uuid::Uuid;

const HEARTBEAT: Duration = Duration::from_secs(10);
/// The longest wait for a whole message, and so also for a large one on a slow line.
const SILENCE_MAX: Duration = Duration::from_secs(60);
/// An end that has more calls under way, or leaves more messages unread, is cut off.
const BACKLOG_MAX: usize = 32;

/// A connection that carries whole messages, such as a WebSocket.
pub struct Socket {
    incoming: BoxStream<'static, Bytes>,
    outgoing: Pin<Box<dyn Sink<Bytes, Error = ()> + Send>>,
}

impl Socket {
    /// `data` picks the messages that are ours from those of the connection itself.
    pub fn new<S, M, E>(duplex: S, data: fn(M) -> Option<Bytes>) -> Self
    where
        S: Stream<Item = Result<M, E>> + Sink<M> + Send + 'static,
        M: From<Bytes> + Send + 'static,
        E: Send + 'static,
    {
        let (sink, stream) = duplex.split();
        let incoming = stream
            .take_while(|message| ready(message.is_ok()))
            .filter_map(move |message| ready(message.ok().and_then(data)));
        let outgoing = sink
            .sink_map_err(drop)
            .with(|bytes: Bytes| ready(Ok(M::from(bytes))));
        Self {
            incoming: incoming.boxed(),
            outgoing: Box::pin(outgoing),
        }
    }
}

type Asked = (pb::Envelope, oneshot::Sender<pb::Envelope>);

/// Calls whoever is at the other end of a [`Tunnel`].
#[derive(Clone)]
pub struct FarEnd(mpsc::UnboundedSender<Asked>);

impl FarEnd {
    pub async fn call<C: Call>(&self, request: &C) -> Result<C::Reply, CallError> {
        reply_of::<C>(self.send(request_of(request)?).await?)
    }

    async fn send(&self, request: pb::Envelope) -> Result<pb::Envelope, CallError> {
        let (sender, reply) = oneshot::channel();
        let sent = self.0.send((request, sender));
        sent.map_err(|_| CallError::Nobody)?;
        reply.await.map_err(|_| CallError::Lost)
    }
}

/// One end of a tunnel.
pub struct Tunnel(mpsc::UnboundedReceiver<Asked>);

impl Tunnel {
    pub fn new() -> (Self, FarEnd) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(receiver), FarEnd(sender))
    }

    /// Carries calls both ways until the far end leaves, falls silent or misbehaves.
    pub async fn serve(self, socket: Socket, router: Router) {
        let server = Server::new(router);
        self.carry(socket, server.endpoint()).await;
    }

    async fn carry(self, socket: Socket, endpoint: Arc<Endpoint>) {
        let Socket {
            incoming,
            mut outgoing,
        } = socket;
        let (outbox, mut unsent) = mpsc::channel::<pb::Envelope>(BACKLOG_MAX);
        // Reading goes on during a write, or two large messages that cross would block each other.
        let write = async {
            loop {
                let next = timeout(HEARTBEAT, unsent.recv()).await;
                let bytes = next.ok().flatten().unwrap_or_default().encode_to_vec();
                if outgoing.send(bytes.into()).await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            () = write => {}
            _ = self.exchange(incoming, &outbox, &endpoint) => {}
        }
    }

    /// Ends, with `None`, when the tunnel should.
    async fn exchange(
        mut self,
        mut incoming: BoxStream<'static, Bytes>,
        outbox: &mpsc::Sender<pb::Envelope>,
        endpoint: &Endpoint,
    ) -> Option<()> {
        let mut waiting = HashMap::<String, oneshot::Sender<pb::Envelope>>::new();
        let mut answering = FuturesUnordered::new();
        let mut heard = Instant::now();
        while answering.len() <= BACKLOG_MAX {
            tokio::select! {
                biased;
                Some(Some(reply)) = answering.next() => outbox.try_send(reply).ok()?,
                Some((request, sender)) = self.0.recv() => {
                    let id = Uuid::new_v4().simple().to_string();
                    waiting.insert(id.clone(), sender);
                    outbox.try_send(pb::Envelope { id, ..request }).ok()?;
                }
                bytes = incoming.next() => {
                    heard = Instant::now();
                    let envelope: pb::Envelope = decode(&bytes?).ok()?;
                    if !envelope.call.is_empty() {
                        answering.push(answer(endpoint, envelope));
                    } else if let Some(sender) = waiting.remove(&envelope.id) {
                        let _caller_has_left = sender.send(envelope);
                    }
                }
                () = sleep_until(heard + SILENCE_MAX) => break,
            }
        }
        None
    }
}

async fn answer(endpoint: &Endpoint, request: pb::Envelope) -> Option<pb::Envelope> {
    let id = request.id.clone();
    let reply = endpoint.answer(request).await?;
    Some(pb::Envelope { id, ..reply })
}

type Dial = Box<dyn Fn() -> BoxFuture<'static, Result<Socket, CallError>> + Send + Sync>;

/// A client's transport. It opens a tunnel whenever it has a call and none is open.
pub(crate) struct Dialling {
    dial: Dial,
    gateway: Mutex<Option<FarEnd>>,
    callback: OnceLock<Weak<Endpoint>>,
}

impl Dialling {
    pub(crate) fn new(dial: Dial) -> Self {
        Self {
            dial,
            gateway: Mutex::default(),
            callback: OnceLock::new(),
        }
    }

    async fn gateway(&self) -> Result<FarEnd, CallError> {
        let mut gateway = self.gateway.lock().await;
        if let Some(open) = gateway.as_ref().filter(|end| !end.0.is_closed()) {
            return Ok(open.clone());
        }
        let endpoint = self.callback.get().and_then(Weak::upgrade);
        let endpoint = endpoint.ok_or(CallError::Nobody)?;
        let socket = (self.dial)().await?;
        let (tunnel, far_end) = Tunnel::new();
        tokio::spawn(tunnel.carry(socket, endpoint));
        Ok(gateway.insert(far_end).clone())
    }
}

#[async_trait]
impl Transport for Dialling {
    async fn call(&self, peer: &Peer, request: pb::Envelope) -> Result<pb::Envelope, CallError> {
        match peer {
            Peer::Planner => self.gateway().await?.send(request).await,
            _ => Err(Error::ServicesOnly.into()),
        }
    }

    async fn serve(&self, peer: &Peer, endpoint: Arc<Endpoint>) -> Result<(), Error> {
        match peer {
            Peer::Callback(_) if self.callback.set(Arc::downgrade(&endpoint)).is_ok() => Ok(()),
            _ => Err(Error::ServicesOnly),
        }
    }

    /// The gateway puts its own in place of this.
    fn new_callback(&self) -> pb::Callback {
        pb::Callback::default()
    }

    fn may_return(&self, _: &Peer) -> bool {
        true
    }

    async fn enqueue(&self, _: &str, _: pb::Envelope) -> Result<(), Error> {
        Err(Error::ServicesOnly)
    }

    fn jobs(&self, _: &str) -> Box<dyn JobSource> {
        Box::new(NoJobs)
    }
}

struct NoJobs;

#[async_trait]
impl JobSource for NoJobs {
    async fn next(&mut self) -> (pb::Envelope, Box<dyn Claim>) {
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::channel::mpsc::unbounded;

    fn sockets() -> [Socket; 2] {
        let ((to_left, left), (to_right, right)) = (unbounded(), unbounded());
        [(left, to_right), (right, to_left)].map(|(incoming, outgoing)| Socket {
            incoming: incoming.boxed(),
            outgoing: Box::pin(outgoing.sink_map_err(drop)),
        })
    }

    fn slow_pings() -> Router {
        Router::new().on(|_: pb::PingRequest| async {
            tokio::time::sleep(SILENCE_MAX * 10).await;
            Ok(pb::PingReply {})
        })
    }

    fn open(socket: Socket) -> FarEnd {
        let (tunnel, far_end) = Tunnel::new();
        tokio::spawn(tunnel.serve(socket, slow_pings()));
        far_end
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_answer_is_awaited_in_both_directions() {
        let [left, right] = sockets().map(open);
        let ping = pb::PingRequest {};
        let replies = tokio::join!(left.call(&ping), right.call(&ping));
        assert_eq!(replies, (Ok(pb::PingReply {}), Ok(pb::PingReply {})));
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_end_is_lost_and_then_absent() {
        let [socket, _silent] = sockets();
        let (far_end, ping) = (open(socket), pb::PingRequest {});
        assert_eq!(far_end.call(&ping).await, Err(CallError::Lost));
        assert_eq!(far_end.call(&ping).await, Err(CallError::Nobody));
    }

    #[tokio::test(start_paused = true)]
    async fn an_end_with_too_many_calls_is_cut_off() {
        let [greedy, _other] = sockets().map(open);
        let calls = (0..=BACKLOG_MAX as u64).map(async |turn| {
            tokio::time::sleep(Duration::from_millis(turn)).await;
            greedy.call(&pb::PingRequest {}).await
        });
        let replies = futures::future::join_all(calls).await;
        assert!(replies.iter().all(|reply| *reply == Err(CallError::Lost)));
    }
}
