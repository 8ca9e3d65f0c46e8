//! Keeps other sites from using an operator's browser against the gateway.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::error::{Error, Result};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A reply that has one of these keeps its own. HSTS is left out: it would bind every port of the host.
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

#[derive(Clone, Copy)]
pub(super) struct Site {
    /// As the browser sees it. Otherwise we listen on loopback.
    pub(super) is_https: bool,
}

impl Site {
    /// The prefix keeps neighbouring hosts from setting it.
    fn cookie_name(self) -> &'static str {
        if self.is_https {
            "__Host-underpin"
        } else {
            "underpin"
        }
    }

    pub(super) fn cookie(self, session: &str, seconds: i64) -> String {
        let name = self.cookie_name();
        let secure = if self.is_https { "; Secure" } else { "" };
        format!("{name}={session}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}")
    }

    pub(super) fn session(self, headers: &HeaderMap) -> Option<&str> {
        let lines = headers.get_all(header::COOKIE).iter();
        (lines.flat_map(|line| line.as_bytes().split(|&each| each == b';')))
            .filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='))
            .find_map(|(name, value)| (name == self.cookie_name()).then_some(value))
    }

    fn check(self, request: &Request) -> Result<()> {
        let text = |name| {
            let value = request.headers().get(name);
            value.map(|value| value.to_str().unwrap_or_default())
        };
        let host = text("host").or(request.uri().authority().map(Authority::as_str));
        let host = host.unwrap_or_default();
        // A page can point its own name at 127.0.0.1, and is then of the same origin.
        if !self.is_https && !is_loopback(host) {
            let refusal = Error::forbidden("without TLS, the gateway answers only as localhost");
            return Err(refusal.hint("behind a proxy, set UNDERPIN_GATEWAY_BEHIND_PROXY"));
        }
        let scheme = if self.is_https { "https" } else { "http" };
        let is_ours = match (text("sec-fetch-site"), text("origin")) {
            (Some(site), _) => matches!(site, "same-origin" | "none"),
            (None, Some(origin)) => origin.eq_ignore_ascii_case(&format!("{scheme}://{host}")),
            (None, None) => true,
        };
        // A link from a chat or a pull request may open the console, which holds no data.
        let opens_console = request.method() == Method::GET && request.uri().path() == "/";
        if is_ours || opens_console {
            return Ok(());
        }
        Err(Error::forbidden("requests from other sites are refused")
            .hint("open the console at the gateway's own address"))
    }
}

pub(super) async fn protect(State(site): State<Site>, request: Request, next: Next) -> Response {
    let mut response = match site.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        let entry = response.headers_mut().entry(name);
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}

fn is_loopback(authority: &str) -> bool {
    authority.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
