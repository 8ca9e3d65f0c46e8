//! What an operator should know about the servers. Their `sync_interval` is hidden from ordinary users.

use super::connection::Connection;
use super::{set_aside, subjects::JOURNAL_STREAM};
use underpin_proto::Diagnostic;

pub(super) async fn of(connection: &Connection) -> Vec<Diagnostic> {
    let server = connection.client.server_info();
    let stream = |name| async move { connection.jetstream.get_stream(name).await.ok() };
    let mut concerns = Vec::new();
    let mut warn = |summary: &str, hint: &str| {
        concerns.push(Diagnostic::warning(summary).with_hint(hint));
    };
    if !server.tls_required {
        warn(
            "NATS accepts connections without TLS",
            "give it the certificate from `underpin setup`; see docs/nats.md",
        );
    }
    if !server.auth_required {
        warn(
            "NATS accepts connections without a login",
            "give it the users from `underpin setup`; see docs/nats.md",
        );
    }
    if let Some(journal) = stream(JOURNAL_STREAM).await
        && server.cluster.is_some()
        && journal.cached_info().config.num_replicas < 3
    {
        warn(
            "NATS is a cluster, but the journal would not survive the loss of a server",
            "back up, and restore into a deployment with UNDERPIN_NATS_REPLICAS=3",
        );
    }
    if let Some(unreadable) = stream(set_aside::STREAM).await
        && let count @ 1.. = unreadable.cached_info().state.messages
    {
        warn(
            &format!("messages that could not be read have been set aside: {count}"),
            &format!(
                "check that all versions match, and what senders of events send; the stream {} holds them",
                set_aside::STREAM
            ),
        );
    }
    concerns
}
