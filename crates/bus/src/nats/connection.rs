//! A connection to NATS, and what all its users need of JetStream.

use super::authority::trusting_only;
use super::settings::{Login, Settings};
use super::subjects;
use crate::Error;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::CreateStreamErrorKind;
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::{self, RawMessageErrorKind, Stream};
use async_nats::{Client, ConnectOptions, Event, ServerAddr, jetstream};
use bytes::Bytes;
use futures::{StreamExt, future::join_all};
use std::{fmt::Display, time::Duration};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};
use underpin_proto as pb;
use uuid::Uuid;

/// For one exchange with the server. It outlasts a cluster's election.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A server that misses three in a row is left for another.
const PING_EVERY: Duration = Duration::from_secs(3);
/// A new cluster may still be looking for its members.
const CREATE_PATIENCE: Duration = Duration::from_secs(45);
const CREATE_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Connection {
    pub(crate) client: Client,
    pub jetstream: jetstream::Context,
    /// The name of the NATS user, which is part of its private subjects.
    pub(super) user: String,
    pub(super) replicas: usize,
}

/// For `map_err`: says what NATS was asked to do.
pub(super) fn failed_to<E: Display>(action: &'static str) -> impl Fn(E) -> Error {
    move |cause| Error::Nats {
        action,
        cause: cause.to_string(),
    }
}

impl Connection {
    /// Fails at once if no server is there. Later it reconnects without limit.
    pub async fn open(settings: impl Into<Settings>) -> Result<Self, Error> {
        let settings = settings.into();
        let (addresses, login) = settings.servers()?;
        let name = |address: &ServerAddr| format!("{}:{}", address.host(), address.port());
        let server = addresses.iter().map(name).collect::<Vec<_>>().join(", ");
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
        let options = match settings.authority {
            Some(file) => options
                .require_tls(true)
                .tls_client_config(trusting_only(&file)?),
            None => options,
        };
        let client = options
            .name("underpin")
            .custom_inbox_prefix(subjects::inboxes_of(&user))
            .ping_interval(PING_EVERY)
            .connection_timeout(TIMEOUT)
            .request_timeout(Some(TIMEOUT))
            .event_callback(|event| async move {
                match event {
                    Event::Connected | Event::Draining | Event::Closed => info!(%event, "NATS"),
                    // A denied publish shows nowhere else.
                    _ => warn!(%event, "NATS"),
                }
            })
            .connect(addresses)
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
            replicas: settings.replicas,
        })
    }

    /// How much to put in one message. The rest is room for headers, and for base64 in API replies.
    pub(super) fn chunk_bytes(&self) -> usize {
        (self.client.max_payload() / 2).clamp(1, 512 << 10)
    }

    /// Returns once the server has seen all that was sent before, which `flush` does not promise.
    pub(super) async fn round_trip(&self) -> Result<(), Error> {
        let inbox = self.client.new_inbox();
        let echo = async {
            let mut echoes = self.client.subscribe(inbox.clone()).await.ok()?;
            self.client.publish(inbox, Bytes::new()).await.ok()?;
            echoes.next().await
        };
        let echo = timeout(TIMEOUT, echo).await.ok().flatten();
        let echo = echo.ok_or("the connection is down, or this user's permissions are wrong");
        echo.map(drop).map_err(failed_to("answer"))
    }

    /// Creates a stream unless it exists. An operator's changes to it are left alone.
    pub async fn ensure_stream(&self, config: stream::Config) -> Result<Stream, Error> {
        let config = stream::Config {
            num_replicas: self.replicas,
            ..config
        };
        let server = self.client.server_info();
        let lacks_jetstream = !server.jetstream && server.cluster.is_none();
        let started = Instant::now();
        loop {
            // Services that start together race to create it.
            match self.jetstream.get_or_create_stream(config.clone()).await {
                Ok(stream) => return Ok(stream),
                Err(error)
                    if lacks_jetstream
                        || is_lasting(&error.kind())
                        || started.elapsed() > CREATE_PATIENCE =>
                {
                    let action = "create a stream (is JetStream enabled, on as many servers as UNDERPIN_NATS_REPLICAS?)";
                    return Err(failed_to(action)(error));
                }
                Err(_) => sleep(CREATE_PAUSE).await,
            }
        }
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

fn is_lasting(failure: &CreateStreamErrorKind) -> bool {
    matches!(failure, CreateStreamErrorKind::JetStream(error)
        if error.error_code() == ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED)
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

/// Asks for all these messages at once. Returns those before the first that is no longer in the stream.
pub async fn read_together(
    stream: &Stream,
    sequences: impl Iterator<Item = u64>,
) -> Result<Vec<StreamMessage>, Error> {
    let mut messages = Vec::new();
    for reply in join_all(sequences.map(|sequence| stream.get_raw_message(sequence))).await {
        match reply {
            Ok(message) => messages.push(message),
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => break,
            Err(error) => return Err(failed_to("read a stream")(error)),
        }
    }
    Ok(messages)
}
