//! HTTP and HTTPS listeners that turn the wire into plain requests and responses.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::simulator::{Request, Response, decode_form};

const BODY_BYTES_MAX: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Scheme {
    Http,
    Https,
}

/// A listener that stops when dropped.
pub(crate) struct Server {
    scheme: Scheme,
    address: SocketAddr,
    handle: Handle<SocketAddr>,
}

impl Server {
    /// Serves `answer`, which returns `None` to close the connection without a reply.
    pub(crate) fn start<F, A>(scheme: Scheme, address: SocketAddr, answer: F) -> io::Result<Self>
    where
        F: Fn(Request) -> A + Clone + Send + Sync + 'static,
        A: Future<Output = Option<Response>> + Send + 'static,
    {
        let listener = TcpListener::bind(address).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        })?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let handle = Handle::new();
        let service = tower::make::Shared::new(tower::service_fn(move |request| {
            exchange(request, answer.clone())
        }));
        let server = axum_server::from_tcp(listener)?
            .http1_only()
            .handle(handle.clone());
        match scheme {
            Scheme::Http => tokio::spawn(server.acceptor(NoDelayAcceptor).serve(service)),
            Scheme::Https => {
                let tls = RustlsAcceptor::new(self_signed(address.ip())?).acceptor(NoDelayAcceptor);
                tokio::spawn(server.acceptor(tls).serve(service))
            }
        };
        Ok(Self {
            scheme,
            address,
            handle,
        })
    }

    pub(crate) fn url(&self) -> String {
        match self.scheme {
            Scheme::Http => format!("http://{}", self.address),
            Scheme::Https => format!("https://{}", self.address),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.handle.shutdown();
    }
}

async fn exchange<F, A>(
    request: hyper::Request<Incoming>,
    answer: F,
) -> io::Result<hyper::Response<Body>>
where
    F: Fn(Request) -> A,
    A: Future<Output = Option<Response>> + Send + 'static,
{
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(Body::new(body), BODY_BYTES_MAX).await else {
        return encode(Response::empty(413));
    };
    let request = Request {
        method: head.method,
        path: head.uri.path().to_owned(),
        query: decode_form(head.uri.query().unwrap_or_default().as_bytes()),
        headers: head.headers,
        body,
    };
    // Spawned, because a request that has arrived outlives its sender's connection.
    encode(
        tokio::spawn(answer(request))
            .await?
            .ok_or(io::ErrorKind::ConnectionAborted)?,
    )
}

fn encode(response: Response) -> io::Result<hyper::Response<Body>> {
    let mut head = hyper::Response::builder()
        .status(response.status)
        .header("x-underpin-lab", "simulated");
    for (name, value) in response.headers {
        head = head.header(name, value);
    }
    if let Some(reason) = response
        .reason
        .and_then(|text| ReasonPhrase::try_from(text).ok())
    {
        head = head.extension(reason);
    }
    head.body(response.body.into()).map_err(io::Error::other)
}

fn self_signed(address: IpAddr) -> io::Result<RustlsConfig> {
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned(), address.to_string()])
        .map_err(io::Error::other)?;
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .and_then(|builder| {
        builder
            .with_no_client_auth()
            .with_single_cert(vec![issued.cert.der().clone()], key.into())
    })
    .map_err(io::Error::other)?;
    Ok(RustlsConfig::from_config(Arc::new(config)))
}
