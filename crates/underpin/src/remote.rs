//! How a command reaches a deployment's gateway: its HTTP API, and its tunnel to the planner.

use std::error::Error;
use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use itertools::Itertools;
use reqwest::header::{self, HeaderValue};
use reqwest::{Certificate, Client, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Message, Role, WebSocketConfig};
use underpin_bus::{Bus, CallError, MAX_BODY_BYTES, Socket};
use underpin_proto as pb;
use url::{Host, Url};

use crate::exit::{Context, Failure, Result};
use crate::submitter;
use crate::workspace::{TOKEN, URL, Workspace};

const AUTHORITY: &str = "UNDERPIN_CA";
const CONNECTION_WAIT: Duration = Duration::from_secs(10);
const REPLY_WAIT: Duration = Duration::from_secs(180);
const TUNNEL_WAIT: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub(crate) struct Remote {
    url: Url,
    authorization: HeaderValue,
    client: Client,
}

impl Remote {
    pub(crate) fn new(workspace: &Workspace) -> Result<Self> {
        let hint = "set it to the gateway's address, as in https://underpin.example.com";
        let url = address(workspace.required(URL, hint)?).map_err(|it| it.hint(hint))?;
        let hint = "an admin makes one with `underpin token create`";
        let token = workspace.required(TOKEN, hint)?.trim();
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))
            .context(format!("cannot use {TOKEN}"))?;
        authorization.set_sensitive(true);
        let mut client = Client::builder()
            .http1_only()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECTION_WAIT)
            .timeout(REPLY_WAIT);
        if url.scheme() == "http" {
            // A proxy would see the token.
            client = client.no_proxy().tls_certs_only([]);
        } else if let Some(authorities) = authorities(workspace)? {
            client = client.tls_certs_only(authorities);
        }
        let client = client.build().map_err(|error| causes(&error));
        Ok(Self {
            url,
            authorization,
            client: client.context("cannot set up HTTPS")?,
        })
    }

    /// A request to the route with these segments below `/v1`.
    pub(crate) fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("v1").extend(segments);
        }
        let request = self.client.request(method, url);
        request.header(header::AUTHORIZATION, self.authorization.clone())
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|it| self.unreachable(&it))?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.refusal(response).await)
        }
    }

    pub(crate) async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let reply = self.send(request).await?.json().await;
        reply.context(format!("cannot read the reply of {}", self.url))
    }

    /// A bus whose planner is behind the gateway.
    pub(crate) fn into_bus(self) -> Bus {
        let was_open = Arc::new(AtomicBool::new(false));
        Bus::through(move || {
            let (remote, was_open) = (self.clone(), Arc::clone(&was_open));
            async move {
                let socket = remote.open_tunnel().await;
                // A gateway that has answered once is waited for. A wrong address is not.
                let is_known = was_open.fetch_or(socket.is_ok(), Ordering::Relaxed);
                socket.map_err(|(failure, may_pass)| match is_known && may_pass {
                    true => CallError::Nobody,
                    false => CallError::Refused(in_one_line(&failure)),
                })
            }
        })
    }

    /// A failure comes with whether it may pass.
    async fn open_tunnel(&self) -> Result<Socket, (Failure, bool)> {
        let request = self
            .request(Method::GET, &["tunnel"])
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key())
            .timeout(TUNNEL_WAIT);
        let unreachable = |error| (self.unreachable(&error), true);
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if status != StatusCode::SWITCHING_PROTOCOLS {
            let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            return Err((self.refusal(response).await, may_pass));
        }
        let connection = response.upgrade().await.map_err(unreachable)?;
        let limits = WebSocketConfig::default()
            .max_message_size(Some(MAX_BODY_BYTES))
            .max_frame_size(Some(MAX_BODY_BYTES));
        let socket = WebSocketStream::from_raw_socket(connection, Role::Client, Some(limits)).await;
        Ok(Socket::new(socket, |message| match message {
            Message::Binary(bytes) => Some(bytes),
            _ => None,
        }))
    }

    fn unreachable(&self, error: &reqwest::Error) -> Failure {
        let cause = error.source().map_or(error.to_string(), causes);
        Failure::new(format!("cannot reach the gateway at {}: {cause}", self.url)).hint(format!(
            "check {URL}, and for a certificate of your own authority, {AUTHORITY}"
        ))
    }

    async fn refusal(&self, response: Response) -> Failure {
        let status = response.status();
        let Ok(Refusal { error }) = response.json().await else {
            return Failure::new(format!(
                "{} answered {status}, and not as a gateway does",
                self.url
            ))
            .hint(format!(
                "check {URL}, and that any proxy in between passes WebSockets on"
            ));
        };
        if !error.diagnostics.is_empty() {
            return Failure::of(error.diagnostics.into_iter().map(Into::into).collect());
        }
        let failure = Failure::new(error.message);
        match status {
            StatusCode::UNAUTHORIZED => failure.hint(format!("check {TOKEN}")),
            _ => failure.hint(error.hint.unwrap_or_default()),
        }
    }
}

/// No part of a bad address is shown, since it may hold a password.
fn address(text: &str) -> Result<Url> {
    let url = Url::parse(text).context(format!("{URL} is not a URL"))?;
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback) {
        return Err(Failure::new(format!(
            "{URL} must start with https://, or with http:// for this machine itself"
        )));
    }
    if url.authority().contains('@') || url.query().is_some() {
        return Err(Failure::new(format!(
            "{URL} cannot hold a login or a query"
        )));
    }
    Ok(url)
}

fn authorities(workspace: &Workspace) -> Result<Option<Vec<Certificate>>> {
    let Some(file) = workspace.setting(AUTHORITY) else {
        return Ok(None);
    };
    let unusable = format!("cannot use {AUTHORITY}, {}", file.display());
    let pem = submitter::read_file(&workspace.root.join(file)).context(&unusable)?;
    let pem = underpin_bus::pem_text(pem);
    match Certificate::from_pem_bundle(pem.as_bytes()) {
        Ok(certificates) if !certificates.is_empty() => Ok(Some(certificates)),
        _ => Err(Failure::new(format!(
            "{unusable}: it holds no PEM certificate"
        ))),
    }
}

fn causes(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).join(": ")
}

fn in_one_line(failure: &Failure) -> String {
    let parts = (failure.diagnostics.iter()).flat_map(|each| [&each.summary, &each.hint]);
    parts.filter(|part| !part.is_empty()).join("; ")
}

#[derive(Deserialize)]
struct Refusal {
    error: Explanation,
}

#[derive(Deserialize)]
struct Explanation {
    message: String,
    hint: Option<String>,
    #[serde(default)]
    diagnostics: Vec<Diagnostic>,
}

#[derive(Deserialize)]
struct Diagnostic {
    severity: String,
    summary: String,
    detail: Option<String>,
    hint: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

impl From<Diagnostic> for pb::Diagnostic {
    fn from(sent: Diagnostic) -> Self {
        let severity = pb::diagnostic::Severity::from_str_name(&sent.severity.to_uppercase());
        let place = sent.file.zip(sent.line);
        Self {
            severity: severity.unwrap_or_default().into(),
            summary: sent.summary,
            detail: sent.detail.unwrap_or_default(),
            hint: sent.hint.unwrap_or_default(),
            location: place.map(|(file, line)| pb::Location {
                file,
                line,
                ..Default::default()
            }),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_travels_in_the_clear_only_within_this_machine() {
        for good in [
            "https://a.example/underpin",
            "http://127.0.0.1:1",
            "http://[::1]",
            "http://localhost",
        ] {
            assert!(address(good).is_ok(), "{good}");
        }
        for bad in [
            "http://a.example",
            "http://localhost.a.example",
            "http://127.0.0.1@a.example",
            "https://me:secret@a.example",
            "ws://localhost",
            "a.example:443",
        ] {
            assert!(address(bad).is_err(), "{bad}");
        }
    }
}
