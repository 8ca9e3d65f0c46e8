//! Messages that cannot be read. They leave their queue, and wait in a stream for an operator.

use super::connection::Connection;
use super::subjects;
use crate::Error;
use async_nats::jetstream::stream;
use async_nats::{HeaderMap, Message};
use std::time::Duration;
use tracing::warn;
use underpin_telemetry::metrics::Counter;

pub(super) const STREAM: &str = "UNDERPIN_SET_ASIDE";
const MESSAGES_OF_EACH_USER: i64 = 100;
const BYTES_OF_EACH_MESSAGE: usize = 64 << 10;
const LIFETIME: Duration = Duration::from_secs(14 * 24 * 60 * 60);

pub(super) const CALL: &str = "call";
pub(super) const JOB: &str = "job";
pub(super) const TRIGGER: &str = "trigger";
static SET_ASIDE: Counter<1> = Counter::new(
    "messages_set_aside",
    "Messages that could not be read.",
    ["kind"],
);

pub(super) fn count_from_zero() {
    for kind in [CALL, JOB, TRIGGER] {
        SET_ASIDE.add([kind], 0);
    }
}

pub(super) async fn ensure_stream(connection: &Connection) -> Result<(), Error> {
    let config = stream::Config {
        name: STREAM.to_owned(),
        subjects: vec![format!("{}.*", subjects::SET_ASIDE)],
        max_messages_per_subject: MESSAGES_OF_EACH_USER,
        max_age: LIFETIME,
        ..Default::default()
    };
    connection.ensure_stream(config).await.map(drop)
}

/// Waits for no acknowledgement: a copy that cannot be kept must not hold up the messages behind it.
pub(super) async fn keep(
    connection: &Connection,
    kind: &'static str,
    message: &Message,
    why: &str,
) {
    SET_ASIDE.add([kind], 1);
    warn!(subject = %message.subject, why, "setting aside a message that cannot be read");
    let one_line = |text: &str| text.escape_debug().take(256).collect::<String>();
    let mut headers = HeaderMap::new();
    headers.insert("Underpin-Subject", one_line(&message.subject));
    headers.insert("Underpin-Reason", one_line(why));
    let length = message.payload.len().min(connection.chunk_bytes());
    let start = message.payload.slice(..length.min(BYTES_OF_EACH_MESSAGE));
    let subject = format!(
        "{}.{}",
        subjects::SET_ASIDE,
        subjects::token(&connection.user)
    );
    let client = &connection.client;
    if let Err(error) = client.publish_with_headers(subject, headers, start).await {
        warn!(%error, "no copy of the message is kept");
    }
}
