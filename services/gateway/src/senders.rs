//! How each sender proves that a request is its own, and what it says in it.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, digest};
use ring::hmac::{self, HMAC_SHA256, HMAC_SHA512, Key};
use serde_json::Value as Json;

use crate::{Error, Result};

/// For a request that proves nothing. It does not tell whether the trigger exists.
pub const UNSIGNED: &str = "the request has neither a token nor a valid signature; check the URL, \
    the secret that `underpin stack secret NAME` prints, and the sender's clock";
pub(crate) const SECRET_PREFIX: &str = "whsec_";
/// How far a signed time may be from ours.
const TOLERANCE_SECONDS: u64 = 300;
/// In the description of a NetBox record while a run is creating it.
const OUR_MARKER: &str = "[underpin:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Http,
    Nats,
    Git,
    GitHub,
    GitLab,
    Gitea,
    NetBox,
    Schedule,
}

pub(crate) struct Request<'a> {
    pub(crate) headers: &'a HeaderMap,
    pub(crate) body: &'a [u8],
}

pub(crate) struct Delivery {
    /// The same for a redelivery.
    pub(crate) id: Option<String>,
    pub(crate) payload: Json,
}

impl Sender {
    pub(crate) const ALL: [Self; 8] = [
        Self::Http,
        Self::Nats,
        Self::Git,
        Self::GitHub,
        Self::GitLab,
        Self::Gitea,
        Self::NetBox,
        Self::Schedule,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Nats => "nats",
            Self::Git => "git",
            Self::GitHub => "github",
            Self::GitLab => "gitlab",
            Self::Gitea => "gitea",
            Self::NetBox => "netbox",
            Self::Schedule => "schedule",
        }
    }

    pub(crate) fn is_forge(self) -> bool {
        matches!(self, Self::GitHub | Self::GitLab | Self::Gitea)
    }

    pub(crate) fn has_secret(self) -> bool {
        !matches!(self, Self::Nats | Self::Git | Self::Schedule)
    }

    /// Every comparison takes constant time.
    pub(crate) fn has_signed(self, request: &Request, secret: &str, now_seconds: i64) -> bool {
        let matches = |algorithm, message: &[u8], tag: Option<&str>| {
            let tag = tag.and_then(|tag| hex::decode(tag).ok());
            let key = Key::new(algorithm, secret.as_bytes());
            tag.is_some_and(|tag| hmac::verify(&key, message, &tag).is_ok())
        };
        let header = |name| request.header(name);
        match self {
            Self::Http => request.is_signed(secret, now_seconds),
            Self::GitHub => {
                let tag = header("x-hub-signature-256").and_then(|it| it.strip_prefix("sha256="));
                matches(HMAC_SHA256, request.body, tag)
            }
            // Unlike GitHub, it signs a form's payload and not the form.
            Self::Gitea => matches(HMAC_SHA256, &request.payload(), header("x-gitea-signature")),
            Self::NetBox => matches(HMAC_SHA512, request.body, header("x-hook-signature")),
            // It sends the secret itself, or signs as we do.
            Self::GitLab => {
                let key = Key::new(HMAC_SHA256, secret.as_bytes());
                let sent = header("x-gitlab-token").map(|it| hmac::sign(&key, it.as_bytes()));
                sent.is_some_and(|sent| {
                    hmac::verify(&key, secret.as_bytes(), sent.as_ref()).is_ok()
                }) || request.is_signed(secret, now_seconds)
            }
            Self::Nats | Self::Git | Self::Schedule => false,
        }
    }

    /// `None` for what starts nothing, such as a ping, a tag, or a record that a run is creating.
    pub(crate) fn read(self, request: &Request) -> Result<Option<Delivery>> {
        let kind = |name, push| request.header(name) == Some(push);
        let (text, is_wanted) = match self {
            Self::GitHub => (request.payload(), kind("x-github-event", "push")),
            Self::Gitea => (request.payload(), kind("x-gitea-event", "push")),
            Self::GitLab => (request.body.into(), kind("x-gitlab-event", "Push Hook")),
            _ => (request.body.into(), true),
        };
        if !is_wanted {
            return Ok(None);
        }
        let payload = parse(&text)?;
        let named = (request.header("webhook-id")).or_else(|| request.header("idempotency-key"));
        // Other ids are not signed, so a copy of the request could come with a new one.
        let hashed = || hex::encode(digest(&SHA256, &text));
        let id = match self {
            Self::Http => named.map(str::to_owned),
            Self::GitLab => Some(named.map_or_else(hashed, str::to_owned)),
            _ => Some(hashed()),
        };
        let is_ours = self == Self::NetBox
            && ["/data/description", "/snapshots/prechange/description"]
                .iter()
                .filter_map(|pointer| payload.pointer(pointer)?.as_str())
                .any(|description| description.contains(OUR_MARKER));
        let delivery = Delivery { id, payload };
        let is_wanted = !is_ours && (!self.is_forge() || delivery.branch().is_some());
        Ok(is_wanted.then_some(delivery))
    }
}

impl Delivery {
    /// The branch that a push has moved, and not deleted.
    pub(crate) fn branch(&self) -> Option<&str> {
        let branch = self.payload["ref"].as_str()?.strip_prefix("refs/heads/")?;
        let commit = self.payload["after"].as_str()?;
        commit.contains(|digit| digit != '0').then_some(branch)
    }

    pub(crate) fn default_branch(&self) -> Option<&str> {
        let named = |owner: &str| self.payload[owner]["default_branch"].as_str();
        named("repository").or_else(|| named("project"))
    }
}

impl<'a> Request<'a> {
    fn header(&self, name: &str) -> Option<&'a str> {
        let text = str::from_utf8(self.headers.get(name)?.as_bytes()).ok();
        text.filter(|text| !text.is_empty())
    }

    /// The body, or its field `payload` if it is a form. The content type is not signed.
    fn payload(&self) -> Cow<'a, [u8]> {
        match url::form_urlencoded::parse(self.body).next() {
            Some((name, text)) if name == "payload" => text.into_owned().into_bytes().into(),
            _ => self.body.into(),
        }
    }

    fn is_signed(&self, secret: &str, now_seconds: i64) -> bool {
        let check = || {
            let id = self.header("webhook-id")?;
            let seconds: i64 = self.header("webhook-timestamp")?.parse().ok()?;
            let (key, message) = (standard_key(secret), signed_text(id, seconds, self.body));
            let tags = self.header("webhook-signature")?.split(' ').take(8);
            let mut tags =
                tags.filter_map(|it| BASE64_STANDARD.decode(it.strip_prefix("v1,")?).ok());
            let is_fresh = seconds.abs_diff(now_seconds) <= TOLERANCE_SECONDS;
            Some(is_fresh && tags.any(|tag| hmac::verify(&key, &message, &tag).is_ok()))
        };
        check() == Some(true)
    }
}

/// The `webhook-signature` header of Standard Webhooks.
pub fn sign(secret: &str, id: &str, unix_seconds: i64, body: &[u8]) -> String {
    let tag = hmac::sign(&standard_key(secret), &signed_text(id, unix_seconds, body));
    format!("v1,{}", BASE64_STANDARD.encode(tag))
}

fn standard_key(secret: &str) -> Key {
    let encoded = secret.strip_prefix(SECRET_PREFIX);
    let decoded = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    Key::new(HMAC_SHA256, decoded.as_deref().unwrap_or(secret.as_bytes()))
}

fn signed_text(id: &str, unix_seconds: i64, body: &[u8]) -> Vec<u8> {
    [format!("{id}.{unix_seconds}.").as_bytes(), body].concat()
}

fn parse(text: &[u8]) -> Result<Json> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    if text.trim_ascii().is_empty() {
        return Ok(Json::Object(Default::default()));
    }
    serde_json::from_slice(text)
        .map_err(|error| Error::invalid(format!("the event is not valid JSON: {error}")))
}
