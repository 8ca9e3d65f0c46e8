//! Delivers the backlogs, each in a task of its own, so that a slow receiver delays only itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, StatusCode, header::CONTENT_TYPE, redirect, retry};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::warn;
use underpin_proto::StackEvent;
use underpin_telemetry::metrics::{Counter, Gauge};

use super::backlog::Attempt;
use super::{POLL, WEBHOOKS, checkout, message};
use crate::records::stack_key;
use crate::source::Checkout;
use crate::stored::Backlog;
use crate::{Gateway, Result, now_millis, senders};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Outlasts the timeout.
const CLAIM_MILLIS: i64 = 15_000;

static DELIVERIES: Counter<1> = Counter::new(
    "webhook_deliveries",
    "Requests to webhooks, and events that were given up.",
    ["outcome"],
);
static WAITING: Gauge<0> = Gauge::new("webhook_backlog", "Events that wait for a webhook.", []);

pub(super) struct Couriers {
    news: Arc<Notify>,
    stopping: CancellationToken,
    dispatcher: AbortOnDropHandle<()>,
}

impl Couriers {
    pub(super) fn start(gateway: Gateway) -> Self {
        for outcome in ["delivered", "failed", "dropped"] {
            DELIVERIES.add([outcome], 0);
        }
        let (news, stopping) = (Arc::<Notify>::default(), CancellationToken::new());
        let dispatcher = tokio::spawn(dispatch(gateway, news.clone(), stopping.clone()));
        Self {
            news,
            stopping,
            dispatcher: AbortOnDropHandle::new(dispatcher),
        }
    }

    /// To be notified when a backlog has grown.
    pub(super) fn news(&self) -> Arc<Notify> {
        self.news.clone()
    }

    pub(super) async fn stop(self) {
        self.stopping.cancel();
        let _repeated_later = timeout(2 * TIMEOUT, self.dispatcher).await;
    }
}

async fn dispatch(gateway: Gateway, news: Arc<Notify>, stopping: CancellationToken) {
    let mut couriers = HashMap::<String, AbortOnDropHandle<()>>::new();
    let prefix = stack_key(WEBHOOKS, "");
    while !stopping.is_cancelled() {
        let backlogs = gateway.records().under::<Backlog>(&prefix).await;
        let backlogs =
            backlogs.inspect_err(|error| warn!(%error, "cannot read the webhooks' backlogs"));
        couriers.retain(|_, courier| !courier.is_finished());
        let mut waiting = 0;
        for stored in backlogs.unwrap_or_default() {
            let backlog = stored.value.unwrap_or_default();
            waiting += backlog.events.len();
            if backlog.is_due(now_millis()) {
                couriers.entry(stored.key).or_insert_with_key(|key| {
                    let courier = deliver(gateway.clone(), key.clone(), stopping.clone());
                    AbortOnDropHandle::new(tokio::spawn(courier))
                });
            }
        }
        WAITING.set([], waiting);
        stopping
            .run_until_cancelled(timeout(POLL, news.notified()))
            .await;
    }
    futures::future::join_all(couriers.into_values()).await;
}

async fn deliver(gateway: Gateway, key: String, stopping: CancellationToken) {
    while !stopping.is_cancelled() {
        match deliver_first(&gateway, &key).await {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return warn!(%error, "cannot deliver to a webhook yet"),
        }
    }
}

/// False if nothing is due.
async fn deliver_first(gateway: &Gateway, key: &str) -> Result<bool> {
    let records = gateway.records();
    let stored = records.get::<Backlog>(key).await?;
    let mut backlog = stored.value.clone().unwrap_or_default();
    let now = now_millis();
    let Some(event) = backlog.claim(now, now + CLAIM_MILLIS) else {
        return Ok(false);
    };
    let (stack, name) = (&backlog.stack, &backlog.webhook);
    // Today's URL and secret, so that mending either one frees the backlog.
    let checkout = checkout(gateway, stack).await?;
    let mut webhooks = checkout.iter().flat_map(Checkout::webhooks);
    let Some(url) = webhooks
        .find(|it| it.name == *name)
        .map(|it| it.url.clone())
    else {
        records.swap(vec![stored.delete()]).await?;
        return Ok(false);
    };
    let secret = gateway.secret(stack, name).await?;
    if !records.swap(vec![stored.put(&backlog)]).await? {
        return Ok(true);
    }

    let (attempt, answer) = match post(&url, &secret, &event).await {
        Ok(status) => (judge(status), status.to_string()),
        Err(error) => (Attempt::Failed, root_cause(error)),
    };
    if attempt == Attempt::Taken {
        DELIVERIES.add(["delivered"], 1);
    } else {
        DELIVERIES.add(["failed"], 1);
        warn!(
            stack,
            webhook = name,
            answer,
            "a webhook did not take an event"
        );
    }
    let settled = records.update(key, |slot: &mut Option<Backlog>| {
        let settle = |backlog: &mut Backlog| backlog.settle(&event, attempt, now_millis());
        let is_given_up = slot.as_mut().is_some_and(settle);
        slot.take_if(|backlog| backlog.events.is_empty());
        Ok(is_given_up)
    });
    if settled.await? {
        report_dropped(name, &event, "it was tried too often");
    }
    Ok(true)
}

pub(super) fn report_dropped(webhook: &str, event: &StackEvent, why: &str) {
    DELIVERIES.add(["dropped"], 1);
    warn!(
        stack = event.stack,
        webhook,
        event = event.id,
        why,
        "a webhook will not get an event"
    );
}

/// The reply's body is never read.
async fn post(url: &str, secret: &str, event: &StackEvent) -> reqwest::Result<StatusCode> {
    let mut client = Client::builder()
        .user_agent(concat!("underpin/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .timeout(TIMEOUT);
    if url.starts_with("http:") {
        // Plain HTTP must work on a machine that has no certificates.
        client = client.tls_certs_only([]);
    }
    let (body, seconds) = (message::json(event), now_millis() / 1000);
    let signature = senders::sign(secret, &event.id, seconds, body.as_bytes());
    let request = (client.build()?.post(url))
        .header(CONTENT_TYPE, "application/json")
        .header("webhook-id", &event.id)
        .header("webhook-timestamp", seconds)
        .header("webhook-signature", signature);
    Ok(request.body(body).send().await?.status())
}

fn judge(status: StatusCode) -> Attempt {
    match status.as_u16() {
        200..300 => Attempt::Taken,
        408 | 429 => Attempt::Failed,
        300..500 => Attempt::Refused,
        _ => Attempt::Failed,
    }
}

/// Without the URL, which is often the receiver's password.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn std::error::Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}
