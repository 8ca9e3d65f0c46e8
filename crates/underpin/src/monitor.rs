//! What a service shows to those who watch over it: `/metrics` and `/ready`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::{Router, extract::State, routing::get};
use tokio::{net::TcpListener, sync::watch, time};
use underpin_telemetry::NOTICE;
use underpin_telemetry::metrics::{self, Gauge};

use crate::exit::{Context, Failure, Result};
use crate::workspace::Workspace;

pub(crate) const ADDRESS: &str = "UNDERPIN_MONITOR_ADDRESS";
pub(crate) const ADDRESS_HINT: &str = "give an IP address and a port, as in 127.0.0.1:9464";
pub(crate) const READY_PATH: &str = "/ready";

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

static READY: Gauge<0> = Gauge::new("ready", "1 if the service can do its work", []);

/// Anyone who reaches the port reads these words, so the particulars go only to the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    Starting,
    Ready,
    NoBus,
    NoJournal,
    NoStore,
    Draining,
}

impl Readiness {
    fn text(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::NoBus => "cut off from NATS",
            Self::NoJournal => "cannot use the journal",
            Self::NoStore => "no state store answers",
            Self::Draining => "draining",
        }
    }
}

/// Something that a service needs and does not have.
pub(crate) struct Lack {
    readiness: Readiness,
    cause: String,
}

/// A check that fails, or does not end in time, means `otherwise`.
pub(crate) async fn require<T, E: ToString>(
    check: impl Future<Output = Result<T, E>>,
    otherwise: Readiness,
) -> Result<(), Lack> {
    let cause = match time::timeout(CHECK_TIMEOUT, check).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer within {CHECK_TIMEOUT:?}"),
    };
    Err(Lack {
        readiness: otherwise,
        cause,
    })
}

pub(crate) fn address(workspace: &Workspace) -> Result<Option<SocketAddr>> {
    let invalid = |_| Failure::new(format!("{ADDRESS} is not an address")).hint(ADDRESS_HINT);
    let text = workspace.text(ADDRESS)?;
    text.map(|text| text.trim().parse().map_err(invalid))
        .transpose()
}

pub(crate) struct Monitor {
    /// Has a receiver only if there is an address to listen on.
    readiness: watch::Sender<Readiness>,
}

impl Monitor {
    /// Listens for as long as the process lives.
    pub(crate) async fn start(workspace: &Workspace) -> Result<Self> {
        let (readiness, shown) = watch::channel(Readiness::Starting);
        READY.set([], 0);
        if let Some(address) = address(workspace)? {
            let listener = TcpListener::bind(address)
                .await
                .context(format!("cannot listen on {address}, as {ADDRESS} asks"))?;
            let address = listener.local_addr()?;
            let routes = Router::new()
                .route("/metrics", get(show_metrics))
                .route(READY_PATH, get(show_readiness))
                .with_state(shown);
            tokio::spawn(axum::serve(listener, routes).into_future());
            tracing::info!(target: NOTICE, "metrics and readiness are at http://{address}");
        }
        Ok(Self { readiness })
    }

    /// Checks on a timer, so that no number of requests can put load on NATS or the journal.
    pub(crate) async fn keep_checking(
        &self,
        check: impl AsyncFn() -> Result<(), Lack>,
    ) -> Infallible {
        while !self.readiness.is_closed() {
            match check().await {
                Ok(()) => {
                    let before = self.show(Readiness::Ready);
                    if !matches!(before, Readiness::Starting | Readiness::Ready) {
                        tracing::info!("ready again");
                    }
                }
                Err(Lack { readiness, cause }) => {
                    if self.show(readiness) != readiness {
                        tracing::warn!(cause, "not ready: {}", readiness.text());
                    }
                }
            }
            time::sleep(CHECK_INTERVAL).await;
        }
        std::future::pending().await
    }

    /// Returns what was shown before.
    pub(crate) fn show(&self, readiness: Readiness) -> Readiness {
        READY.set([], (readiness == Readiness::Ready).into());
        self.readiness.send_replace(readiness)
    }
}

async fn show_metrics() -> ([(header::HeaderName, &'static str); 1], String) {
    let content_type = (header::CONTENT_TYPE, metrics::CONTENT_TYPE);
    ([content_type], metrics::render())
}

async fn show_readiness(State(shown): State<watch::Receiver<Readiness>>) -> (StatusCode, String) {
    let readiness = *shown.borrow();
    let status = match readiness {
        Readiness::Ready => StatusCode::OK,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, format!("{}\n", readiness.text()))
}
