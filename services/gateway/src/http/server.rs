//! Listening, with TLS and with limits on slow clients.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request};
use axum::{Router, middleware::Next, response::Response};
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Handle, accept::NoDelayAcceptor};
use hyper_util::rt::TokioTimer;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tracing::{Instrument, field::Empty};
use underpin_telemetry::metrics::Histogram;

use crate::Gateway;

/// For a handshake, for a request's head, and for an idle connection.
const PATIENCE: Duration = Duration::from_secs(30);
const HEAD_BYTES_MAX: usize = 64 << 10;
/// How long requests that are under way may hold up a stop.
const GRACE: Duration = Duration::from_secs(5);
const FIRST_TOKEN_BYTES_MIN: usize = 32;

static REQUESTS: Histogram<1> = Histogram::new(
    "gateway_request_seconds",
    "Time to answer an HTTP request",
    ["outcome"],
);

pub struct Settings {
    pub address: SocketAddr,
    pub tls: Option<Tls>,
    /// A proxy in front terminates TLS, and sets `X-Forwarded-For`.
    pub behind_proxy: bool,
    /// An admin's token that holds until it is revoked.
    pub first_token: Option<String>,
    /// For each token.
    pub requests_per_minute: Option<NonZeroU32>,
}

pub struct Tls {
    /// The server's certificate, and then its chain.
    pub certificate_pem: String,
    pub private_key_pem: String,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error(
        "tokens would reach {0} in the clear; set UNDERPIN_GATEWAY_CERTIFICATE and \
         UNDERPIN_GATEWAY_PRIVATE_KEY, or UNDERPIN_GATEWAY_BEHIND_PROXY if a proxy terminates TLS"
    )]
    InTheClear(SocketAddr),
    #[error("UNDERPIN_GATEWAY_CERTIFICATE must name a file of certificates in PEM")]
    Certificate,
    #[error("UNDERPIN_GATEWAY_PRIVATE_KEY must name a file with an unencrypted key in PEM")]
    PrivateKey,
    #[error("the gateway's certificate and private key cannot be used together: {0}")]
    Tls(rustls::Error),
    #[error(
        "the first admin token must be at least {FIRST_TOKEN_BYTES_MIN} visible ASCII characters; \
         `underpin setup` makes one"
    )]
    FirstToken,
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<RustlsConfig>,
    router: Router,
}

impl Settings {
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            tls: None,
            behind_proxy: false,
            first_token: None,
            requests_per_minute: None,
        }
    }
}

impl Tls {
    fn config(&self) -> Result<RustlsConfig, StartError> {
        let [chain, key] =
            [&self.certificate_pem, &self.private_key_pem].map(underpin_bus::pem_text);
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or(StartError::Certificate)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).or(Err(StartError::PrivateKey))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let config = config.map_err(StartError::Tls)?;
        Ok(RustlsConfig::from_config(Arc::new(config)))
    }
}

impl Server {
    pub fn bind(gateway: Gateway, settings: Settings) -> Result<Self, StartError> {
        let wanted = settings.address;
        if settings.tls.is_none() && !settings.behind_proxy && !wanted.ip().is_loopback() {
            return Err(StartError::InTheClear(wanted));
        }
        if let Some(token) = settings.first_token.as_deref().map(str::trim)
            && (token.len() < FIRST_TOKEN_BYTES_MIN
                || !token.bytes().all(|each| each.is_ascii_graphic()))
        {
            return Err(StartError::FirstToken);
        }
        let tls = settings.tls.as_ref().map(Tls::config).transpose()?;
        let listen = || {
            let listener = TcpListener::bind(wanted)?;
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, listener))
        };
        let (address, listener) = listen().map_err(|error| StartError::Listen(wanted, error))?;
        Ok(Self {
            listener,
            address,
            tls,
            router: super::router(gateway, &settings),
        })
    }

    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// Answers until `stop` is ready, and then finishes the requests that are under way.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let handle = Handle::new();
        let mut server = axum_server::from_tcp(self.listener)?
            .handle(handle.clone())
            .first_request_timeout(PATIENCE);
        (server.http_builder().http1())
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_buf_size(HEAD_BYTES_MAX);
        let service = (self.router).into_make_service_with_connect_info::<SocketAddr>();
        let serving = async {
            match self.tls {
                Some(tls) => {
                    let tls = RustlsAcceptor::new(tls).handshake_timeout(PATIENCE);
                    let server = server.acceptor(tls.acceptor(NoDelayAcceptor));
                    server.serve(service).await
                }
                None => server.acceptor(NoDelayAcceptor).serve(service).await,
            }
        };
        tokio::pin!(serving);
        tokio::select! {
            ended = &mut serving => return ended,
            () = stop => handle.graceful_shutdown(Some(GRACE)),
        }
        serving.await
    }
}

/// Records the route and not the URL, into which a careless client may have put a token.
pub(super) async fn observe(request: Request, next: Next) -> Response {
    let route = request.extensions().get().map_or("", MatchedPath::as_str);
    let method = request.method();
    let span = tracing::info_span!("request", %method, route, caller = Empty, status = Empty);
    let started = Instant::now();
    let response = next.run(request).instrument(span.clone()).await;
    let status = response.status().as_u16();
    span.record("status", status);
    span.in_scope(|| tracing::debug!("answered"));
    let outcome = match status {
        ..=399 => "ok",
        401 | 403 => "denied",
        408 | 413 | 429 => "limited",
        500.. => "failed",
        _ => "refused",
    };
    REQUESTS.observe([outcome], started.elapsed());
    response
}
