//! Moves a sealed envelope of any size.
//!
//! The first packet holds what fits. The receiver fetches the rest a chunk at a time, so a slow one
//! is never flooded, and dropped by the server for it.

use super::connection::{Connection, failed_to};
use super::{sealing::Sealed, subjects};
use crate::{CallError, Error, MAX_BODY_BYTES};
use async_nats::Subscriber;
use bytes::Bytes;
use futures::StreamExt;
use prost::Message;
use std::time::Duration;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use underpin_proto::{self as pb, packet::Kind};

const MAX_SEALED_BYTES: usize = MAX_BODY_BYTES + (64 << 10);
/// How long the rest waits for a receiver that has stopped asking.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn packet(kind: Kind) -> Bytes {
    pb::Packet { kind: Some(kind) }.encode_to_vec().into()
}

/// The first packet, and the task that hands out the rest if there is any.
pub(super) async fn offer(
    connection: &Connection,
    sealed: Sealed,
) -> Result<(Kind, Option<AbortOnDropHandle<()>>), Error> {
    let Sealed {
        key_id,
        public,
        bytes,
    } = sealed;
    let mut first = pb::packet::Sealed {
        key_id,
        public,
        length: bytes.len() as u64,
        start: bytes[..bytes.len().min(connection.chunk_bytes())].to_vec(),
        rest_at: String::new(),
    };
    let mut rest = None;
    if first.start.len() < bytes.len() {
        first.rest_at = connection.client.new_inbox();
        let requests = connection.client.subscribe(first.rest_at.clone()).await;
        let task = hand_out(
            connection.clone(),
            requests.map_err(failed_to("subscribe"))?,
            bytes.into(),
        );
        rest = Some(AbortOnDropHandle::new(tokio::spawn(task)));
    }
    Ok((Kind::Sealed(first), rest))
}

async fn hand_out(connection: Connection, mut requests: Subscriber, bytes: Bytes) {
    while let Ok(Some(request)) = timeout(PATIENCE, requests.next()).await {
        let offset = u64::decode(request.payload)
            .ok()
            .and_then(|offset| usize::try_from(offset).ok());
        let offset = offset.filter(|&offset| offset < bytes.len());
        let inbox = request.reply.filter(|inbox| subjects::is_inbox(inbox));
        let (Some(start), Some(inbox)) = (offset, inbox) else {
            continue;
        };
        let end = bytes.len().min(start + connection.chunk_bytes());
        let sent = connection
            .client
            .publish(inbox, bytes.slice(start..end))
            .await;
        if sent.is_err() || end == bytes.len() {
            return;
        }
    }
}

pub(super) async fn fetch(
    connection: &Connection,
    first: pb::packet::Sealed,
) -> Result<Sealed, CallError> {
    let length = usize::try_from(first.length).unwrap_or(usize::MAX);
    if length > MAX_SEALED_BYTES {
        return Err(Error::TooLarge(length).into());
    }
    let mut bytes = first.start;
    if bytes.len() < length && !subjects::is_inbox(&first.rest_at) {
        return Err(Error::Unreadable("it is cut short".to_owned()).into());
    }
    while bytes.len() < length {
        let offset = (bytes.len() as u64).encode_to_vec();
        match connection
            .client
            .request(first.rest_at.clone(), offset.into())
            .await
        {
            Ok(chunk) if !chunk.payload.is_empty() => bytes.extend_from_slice(&chunk.payload),
            _ => return Err(CallError::Lost),
        }
    }
    Ok(Sealed {
        key_id: first.key_id,
        public: first.public,
        bytes,
    })
}
