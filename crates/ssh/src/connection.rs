//! Reaches a server, directly or through a bastion.

use crate::host_key::Trust;
use crate::login::Login;
use crate::{Error, Server, Shell};
use russh::Channel;
use russh::client::{self, ChannelOpenHandle, Config, Handle, Msg, Session};
use russh::keys::PublicKeyOrCertificate;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::net::UnixStream;

/// A host that is booting may swallow a connection, so one attempt does not get all the patience.
const ATTEMPT_MAX: Duration = Duration::from_secs(30);
const ATTEMPT_MIN: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_MAX: Duration = Duration::from_secs(5);
/// Together, two minutes of silence end a connection.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEP_ALIVES_UNANSWERED_MAX: usize = 24;

/// Logged in. Dropping it hangs up.
pub struct Connection {
    pub(crate) session: Handle<Client>,
    pub(crate) shell: Shell,
    pub(crate) forwards_agent: bool,
    _bastion: Option<Handle<Client>>,
}

impl Connection {
    /// Tries again and again for `patience`, also after a refused login: a new machine often gets
    /// its keys only after its server has started. A wrong host key ends it at once.
    pub async fn open(
        server: &Server,
        bastion: Option<&Server>,
        patience: Duration,
    ) -> Result<Self, Error> {
        let (target, bastion) = (Hop::to(server)?, bastion.map(Hop::to).transpose()?);
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        let left = || patience.saturating_sub(began.elapsed());
        loop {
            let limit = left().clamp(ATTEMPT_MIN, ATTEMPT_MAX);
            match Self::attempt(&target, bastion.as_ref(), limit).await {
                Err(Error::NotStarted(_)) if !left().is_zero() => {}
                result => return result,
            }
            tokio::time::sleep(pause.min(left())).await;
            pause = PAUSE_MAX.min(pause * 2);
        }
    }

    async fn attempt(
        target: &Hop<'_>,
        bastion: Option<&Hop<'_>>,
        limit: Duration,
    ) -> Result<Self, Error> {
        let bastion = match bastion {
            Some(bastion) => Some(bastion.enter(None, limit).await?),
            None => None,
        };
        Ok(Self {
            session: target.enter(bastion.as_ref(), limit).await?,
            shell: target.server.shell,
            forwards_agent: target.client.forwarded_agent.is_some(),
            _bastion: bastion,
        })
    }
}

struct Hop<'a> {
    server: &'a Server,
    login: Login<'a>,
    client: Client,
}

impl<'a> Hop<'a> {
    fn to(server: &'a Server) -> Result<Self, Error> {
        let forwarded = server.agent.as_ref().filter(|agent| agent.forward);
        Ok(Self {
            server,
            login: Login::of(server)?,
            client: Client {
                trust: Trust::of(server)?,
                forwarded_agent: forwarded.map(|agent| agent.socket.clone()),
            },
        })
    }

    async fn enter(
        &self,
        through: Option<&Handle<Client>>,
        limit: Duration,
    ) -> Result<Handle<Client>, Error> {
        let cause = match tokio::time::timeout(limit, self.log_in(through)).await {
            Ok(Err(Error::NotStarted(cause))) => cause,
            Ok(result) => return result,
            Err(_) => "it does not answer".to_owned(),
        };
        let server = self.server.name();
        Err(Error::NotStarted(format!("{server}: {cause}")))
    }

    async fn log_in(&self, through: Option<&Handle<Client>>) -> Result<Handle<Client>, Error> {
        let mut config = Config::default();
        config.preferred = self.client.trust.preferences();
        config.keepalive_interval = Some(KEEP_ALIVE_INTERVAL);
        config.keepalive_max = KEEP_ALIVES_UNANSWERED_MAX;
        config.nodelay = true;
        let config = Arc::new(config);
        let (host, port) = (self.server.bare_host(), self.server.port);
        let mut session = match through {
            None => client::connect(config, (host, port), self.client.clone()).await?,
            Some(bastion) => {
                let tunnel = bastion.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0);
                let stream = tunnel.await?.into_stream();
                client::connect_stream(config, stream, self.client.clone()).await?
            }
        };
        self.login.perform(&mut session).await?;
        Ok(session)
    }
}

/// Answers what the server asks of us.
#[derive(Clone)]
pub(crate) struct Client {
    trust: Trust,
    forwarded_agent: Option<PathBuf>,
}

impl client::Handler for Client {
    type Error = Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Error> {
        self.trust.verify(shown).map(|()| true)
    }

    /// A request that is dropped is refused.
    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        request: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        if let Some(socket) = &self.forwarded_agent
            && let Ok(mut agent) = UnixStream::connect(socket).await
        {
            request.accept().await;
            let mut server = channel.into_stream();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut server, &mut agent).await },
            );
        }
        Ok(())
    }
}
