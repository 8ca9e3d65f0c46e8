//! A connection to NATS, and what all its users need of JetStream.

use super::subjects;
use crate::Error;
use async_nats::jetstream::stream::{self, RawMessageErrorKind, Stream};
use async_nats::{Client, ConnectOptions, Event, ServerAddr, jetstream};
use bytes::Bytes;
use futures::StreamExt;
use percent_encoding::percent_decode_str;
use std::{fmt::Display, time::Duration};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use underpin_proto as pb;
use uuid::Uuid;

/// For one exchange with the server. Generous, since a busy machine is not a dead one.
const TIMEOUT: Duration = Duration::from_secs(20);
const CREATE_TRIES: u32 = 5;
const CREATE_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Connection {
    pub(crate) client: Client,
    pub jetstream: jetstream::Context,
    /// The name of the NATS user, which is part of its private subjects.
    pub(super) user: String,
}

/// For `map_err`: says what NATS was asked to do.
pub(super) fn failed_to<E: Display>(action: &'static str) -> impl Fn(E) -> Error {
    move |cause| Error::Nats {
        action,
        cause: cause.to_string(),
    }
}

impl Connection {
    /// Fails at once if the server is not there. Later it reconnects without limit.
    pub async fn open(url: &str) -> Result<Self, Error> {
        let (address, login) = split_login(url)?;
        let server = format!("{}:{}", address.host(), address.port());
        let (options, user) = match login {
            Login::None => (ConnectOptions::new(), subjects::NO_USER.to_owned()),
            Login::Token(token) => (
                ConnectOptions::with_token(token),
                subjects::NO_USER.to_owned(),
            ),
            Login::User { name, password } => {
                let user = name.clone();
                (ConnectOptions::with_user_and_password(name, password), user)
            }
        };
        let client = options
            .name("underpin")
            .custom_inbox_prefix(subjects::inboxes_of(&user))
            .connection_timeout(TIMEOUT)
            .request_timeout(Some(TIMEOUT))
            .event_callback(|event| async move {
                match event {
                    Event::Connected | Event::Draining | Event::Closed => info!(%event, "NATS"),
                    // A denied publish shows nowhere else.
                    _ => warn!(%event, "NATS"),
                }
            })
            .connect(address)
            .await
            .map_err(|cause| Error::Connect {
                server,
                cause: cause.to_string(),
            })?;
        if !client.is_server_compatible(2, 10, 27) {
            return Err(Error::ServerTooOld(client.server_info().version));
        }
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(TIMEOUT);
        Ok(Self {
            client,
            jetstream,
            user,
        })
    }

    /// How much to put in one message. The rest is room for headers, and for base64 in API replies.
    pub(super) fn chunk_bytes(&self) -> usize {
        (self.client.max_payload() / 2).clamp(1, 512 << 10)
    }

    /// Returns once the server has seen all that was sent before, which `flush` does not promise.
    pub(super) async fn round_trip(&self) {
        let inbox = self.client.new_inbox();
        let echo = async {
            let mut echoes = self.client.subscribe(inbox.clone()).await.ok()?;
            self.client.publish(inbox, Bytes::new()).await.ok()?;
            echoes.next().await
        };
        let _disconnected = timeout(TIMEOUT, echo).await;
    }

    /// Creates a stream unless it exists. An operator's changes to it are left alone.
    pub async fn ensure_stream(&self, config: stream::Config) -> Result<Stream, Error> {
        // Replicas that start together race to create it.
        for _ in 1..CREATE_TRIES {
            if let Ok(stream) = self.jetstream.get_or_create_stream(config.clone()).await {
                return Ok(stream);
            }
            sleep(CREATE_PAUSE).await;
        }
        let stream = self.jetstream.get_or_create_stream(config).await;
        stream.map_err(failed_to(
            "create a stream (is JetStream enabled, on enough servers?)",
        ))
    }

    /// Makes a parcel fit in one message, storing its parts below a subject if it has to.
    pub async fn pack(
        &self,
        mut parcel: pb::Parcel,
        parts_below: &str,
    ) -> Result<pb::Parcel, Error> {
        if parcel.whole.len() > self.chunk_bytes() {
            parcel.id = Uuid::new_v4().simple().to_string();
            for part in std::mem::take(&mut parcel.whole).chunks(self.chunk_bytes()) {
                let subject = format!("{parts_below}.{}", parcel.id);
                let stored = async {
                    self.jetstream
                        .publish(subject, part.to_vec().into())
                        .await?
                        .await
                };
                parcel.parts.push(
                    stored
                        .await
                        .map_err(failed_to("store a large message"))?
                        .sequence,
                );
            }
        }
        Ok(parcel)
    }
}

/// A parcel's bytes, unless a part of them is no longer in the stream.
pub async fn unpack(stream: &Stream, parcel: &pb::Parcel) -> Result<Option<Vec<u8>>, Error> {
    let mut bytes = parcel.whole.clone();
    for &sequence in &parcel.parts {
        match stream.get_raw_message(sequence).await {
            Ok(part) => bytes.extend_from_slice(&part.payload),
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => return Ok(None),
            Err(error) => return Err(failed_to("read a large message")(error)),
        }
    }
    Ok(Some(bytes))
}

enum Login {
    None,
    Token(String),
    User { name: String, password: String },
}

/// The address that is left holds no secret, so no error or log can show one.
fn split_login(url: &str) -> Result<(ServerAddr, Login), Error> {
    let invalid = |why: &str| Error::InvalidUrl(why.to_owned());
    let url = url.trim();
    let (scheme, rest) = url.split_once("://").unwrap_or(("nats", url));
    if !matches!(scheme, "nats" | "tls") {
        return Err(invalid("it must start with nats:// or tls://"));
    }
    if rest.contains("://") {
        return Err(invalid(
            "it must name one server; the others are discovered",
        ));
    }
    // A URL parser would take the start of a password with a `/` or `#` in it for the host.
    let (login, host) = rest.rsplit_once('@').unwrap_or(("", rest));
    let address = format!("{scheme}://{host}").parse::<ServerAddr>().ok();
    let address = address.filter(|address| address.clone().into_inner().has_host());
    let address = address.ok_or_else(|| invalid("its host or port cannot be read"))?;
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = match login.split_once(':') {
        Some((name, password)) => Login::User {
            name: decode(name),
            password: decode(password),
        },
        None if login.is_empty() => Login::None,
        None => Login::Token(decode(login)),
    };
    Ok((address, login))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_password_is_taken_out_of_the_address() {
        for (written, meant) in [
            ("s3cret", "s3cret"),
            ("12/a#b?c@d:e", "12/a#b?c@d:e"),
            ("a%40b", "a@b"),
        ] {
            let (address, login) =
                split_login(&format!("tls://ci:{written}@localhost:4\r\n")).unwrap();
            assert_eq!(address.as_url_str(), "tls://localhost:4");
            assert!(
                matches!(login, Login::User { name, password } if name == "ci" && password == meant)
            );
        }
    }

    #[test]
    fn an_invalid_url_is_not_quoted() {
        for url in [
            "http://ci:s3cret@localhost",
            "ci:s3cret",
            "nats://ci:s3cret@",
            "nats://s3cret@a,nats://b",
            "",
        ] {
            let error = split_login(url).err().unwrap().to_string();
            assert!(
                error.contains("not valid") && !error.contains("s3cret"),
                "{error}"
            );
        }
    }
}
