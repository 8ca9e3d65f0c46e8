//! The caller's side of a call.
//!
//! A handler may take any time, so its server sends keep-alives. When they are overdue the caller
//! probes: if NATS says that nobody listens, the peer is lost at once. A peer that hangs, or is cut
//! off without NATS knowing, is lost after a long silence.

use super::connection::failed_to;
use super::{Nats, subjects, transfer};
use crate::bus::decode;
use crate::{CallError, Error, Peer};
use async_nats::StatusCode;
use bytes::Bytes;
use futures::StreamExt;
use std::time::Duration;
use tokio::time::timeout;
use underpin_proto::{self as pb, packet::Kind};

pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(1);
const OVERDUE: Duration = Duration::from_secs(2);
/// Counted rather than timed, so that a stall of the caller itself counts only once.
const PROBES_UNTIL_LOST: u32 = 20;

pub(super) async fn call(
    nats: &Nats,
    peer: &Peer,
    request: pb::Envelope,
) -> Result<pb::Envelope, CallError> {
    let (connection, client) = (&nats.connection, &nats.connection.client);
    let (request, reply_seal) = nats.keys.seal_request(peer, request)?;
    let ours = request.key_id.clone();
    let (first, _rest) = transfer::offer(connection, request).await?;

    // Two subjects, to tell whether it was the request or a probe that found nobody.
    let inbox = client.new_inbox();
    let (for_request, for_probes) = (format!("{inbox}.request"), format!("{inbox}.probe"));
    let mut replies = client
        .subscribe(format!("{inbox}.*"))
        .await
        .map_err(failed_to("subscribe"))?;
    let send = |subject: &str, inbox: &str, payload| {
        client.publish_with_reply(subject.to_owned(), inbox.to_owned(), payload)
    };
    let mut probe_at = subjects::calls_to(peer);
    send(&probe_at, &for_request, transfer::packet(first))
        .await
        .map_err(failed_to("publish"))?;

    let mut probes = 0;
    while probes < PROBES_UNTIL_LOST {
        let Ok(message) = timeout(OVERDUE, replies.next()).await else {
            probes += 1;
            let probe = send(&probe_at, &for_probes, Bytes::new());
            // Sending blocks while the connection is down and its buffer is full.
            let _counted_anyway = timeout(OVERDUE, probe).await;
            continue;
        };
        let message = message.ok_or(CallError::Lost)?;
        if message.status == Some(StatusCode::NO_RESPONDERS) {
            let undelivered = message.subject.as_str() == for_request;
            return Err(if undelivered {
                CallError::Nobody
            } else {
                CallError::Lost
            });
        }
        probes = 0;
        match decode::<pb::Packet>(&message.payload)?.kind {
            Some(Kind::Sealed(first)) => {
                let reply = transfer::fetch(connection, first).await?;
                return Ok(nats.keys.open_reply(&reply_seal, &reply)?);
            }
            Some(Kind::Alive(presence)) if subjects::is_inbox(&presence) => probe_at = presence,
            Some(Kind::Abandoned(_)) => break,
            Some(Kind::WrongKey(theirs)) => return Err(CallError::WrongKey { ours, theirs }),
            Some(Kind::Rejected(why)) => return Err(CallError::Refused(why)),
            _ => return Err(Error::Unreadable("it is not a reply".to_owned()).into()),
        }
    }
    Err(CallError::Lost)
}
