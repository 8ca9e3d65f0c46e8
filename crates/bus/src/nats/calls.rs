//! The caller's side of a call.
//!
//! A handler may take any time, so its server sends keep-alives. When they are overdue the caller
//! probes: if NATS says that nobody listens, the peer is lost at once. A peer that hangs, or is cut
//! off without NATS knowing, is lost after a silence. Callers repeat what was lost, so a false alarm
//! costs only time.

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
use uuid::Uuid;

pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(1);
const OVERDUE: Duration = Duration::from_secs(2);
/// Counted rather than timed, so that a stall of the caller itself counts only once.
const PROBES_UNTIL_LOST: u32 = 5;
/// For a request that no replica has acknowledged. Another replica would hide that its taker is gone.
const PROBES_UNTIL_UNHEARD: u32 = 2;

pub(super) async fn call(
    nats: &Nats,
    peer: &Peer,
    request: pb::Envelope,
) -> Result<pb::Envelope, CallError> {
    let (connection, client) = (&nats.connection, &nats.connection.client);
    let subject = subjects::call(peer, &request.call);
    let (request, reply_seal) = nats.keys.seal_request(peer, request)?;
    let ours = request.key_id.clone();
    let (first, _rest) = transfer::offer(connection, request).await?;

    // Two subjects, to tell whether it was the request or a probe that found nobody.
    // Random, since the client's own names follow one from another.
    let inboxes = subjects::inboxes_of(&connection.user);
    let inbox = format!("{inboxes}.{}", Uuid::new_v4().simple());
    let (for_request, for_probes) = (format!("{inbox}.request"), format!("{inbox}.probe"));
    let mut replies = client
        .subscribe(format!("{inbox}.*"))
        .await
        .map_err(failed_to("subscribe"))?;
    let send = |subject: &str, inbox: &str, payload| {
        client.publish_with_reply(subject.to_owned(), inbox.to_owned(), payload)
    };
    let mut probe_at = subject;
    send(&probe_at, &for_request, transfer::packet(first))
        .await
        .map_err(failed_to("publish"))?;

    let mut probes = 0;
    let mut most_probes = match peer {
        Peer::Callback(_) => PROBES_UNTIL_LOST,
        _ => PROBES_UNTIL_UNHEARD,
    };
    while probes < most_probes {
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
        (probes, most_probes) = (0, PROBES_UNTIL_LOST);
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
