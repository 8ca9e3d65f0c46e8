//! Proves to a server who we are.

use crate::connection::Client;
use crate::{Agent, Error, Server};
use russh::client::{Handle, KeyboardInteractiveAuthResponse as Dialogue};
use russh::keys::agent::{AgentIdentity, client::AgentClient};
use russh::keys::{self, Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use std::path::Path;
use std::sync::Arc;

const DIALOGUE_ROUNDS_MAX: usize = 5;

pub(crate) struct Login<'a> {
    server: &'a Server,
    key: Option<Arc<PrivateKey>>,
    certificate: Option<Certificate>,
}

impl<'a> Login<'a> {
    pub(crate) fn of(server: &'a Server) -> Result<Self, Error> {
        let invalid = |what, why| Error::Invalid(format!("the {what} for {} {why}", server.name()));
        let key = |text: &str| {
            keys::decode_secret_key(&tidied(text), None).map_err(|error| match error {
                keys::Error::KeyIsEncrypted => {
                    invalid("private key", "has a passphrase; load it into an agent")
                }
                _ => invalid("private key", "is not one; give its text, not its path"),
            })
        };
        let certificate = |text: &str| match server.private_key {
            Some(_) => Certificate::from_openssh(&tidied(text))
                .map_err(|_| invalid("certificate", "is not an OpenSSH certificate")),
            None => Err(invalid("certificate", "comes without its private key")),
        };
        Ok(Self {
            server,
            key: server
                .private_key
                .as_deref()
                .map(key)
                .transpose()?
                .map(Arc::new),
            certificate: server.certificate.as_deref().map(certificate).transpose()?,
        })
    }

    pub(crate) async fn perform(&self, session: &mut Handle<Client>) -> Result<(), Error> {
        let user = &self.server.user;
        if session.authenticate_none(user).await?.success() {
            return Ok(());
        }
        let rsa_hash = session.best_supported_rsa_hash().await?;
        let rsa_hash = rsa_hash.unwrap_or(Some(HashAlg::Sha256));
        let mut tried = Vec::new();
        if let Some(key) = &self.key {
            let key = PrivateKeyWithHashAlg::new(key.clone(), rsa_hash);
            let answer = match self.certificate.clone() {
                Some(proof) => session.authenticate_openssh_cert(user, key, proof).await,
                None => session.authenticate_publickey(user, key).await,
            };
            if answer?.success() {
                return Ok(());
            }
            tried.push("the private key".to_owned());
        }
        if let Some(password) = &self.server.password {
            if with_password(session, user, password).await? {
                return Ok(());
            }
            tried.push("the password".to_owned());
        }
        if let Some(agent) = &self.server.agent {
            match with_agent(session, user, agent, rsa_hash).await {
                Ok(true) => return Ok(()),
                Ok(false) => tried.push("the agent's keys".to_owned()),
                Err(cause) => tried.push(format!("the agent, which failed ({cause})")),
            }
        }
        Err(Error::NotStarted(match tried.is_empty() {
            true => format!("`{user}` cannot log in without a key, a password or an agent"),
            false => format!("`{user}` cannot log in with {}", tried.join(" or ")),
        }))
    }
}

/// Without a byte order mark, carriage returns or indentation.
fn tidied(text: &str) -> String {
    let lines = text.trim_start_matches('\u{feff}').trim().lines();
    lines.map(str::trim).collect::<Vec<_>>().join("\n")
}

/// Some servers take a password only as the answer to a question.
async fn with_password(
    session: &mut Handle<Client>,
    user: &str,
    password: &str,
) -> Result<bool, Error> {
    if session
        .authenticate_password(user, password)
        .await?
        .success()
    {
        return Ok(true);
    }
    let mut turn = session
        .authenticate_keyboard_interactive_start(user, None)
        .await?;
    for _ in 0..DIALOGUE_ROUNDS_MAX {
        let Dialogue::InfoRequest { prompts, .. } = turn else {
            break;
        };
        let answers = vec![password.to_owned(); prompts.len()];
        turn = session
            .authenticate_keyboard_interactive_respond(answers)
            .await?;
    }
    Ok(matches!(turn, Dialogue::Success))
}

async fn with_agent(
    session: &mut Handle<Client>,
    user: &str,
    agent: &Agent,
    rsa_hash: Option<HashAlg>,
) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
    let mut client = AgentClient::connect_uds(&agent.socket).await?;
    let mut identities = client.request_identities().await?;
    // A server hangs up after a few keys that it does not know.
    if let Some(path) = &agent.preferred {
        let key = public_key_at(path).await;
        identities.sort_by_key(|identity| {
            let is_same = |key: &PublicKey| key.key_data() == identity.public_key().key_data();
            let is_namesake = Path::new(identity.comment()).file_name() == path.file_name();
            (!key.as_ref().is_some_and(is_same), !is_namesake)
        });
    }
    for identity in identities {
        let hash = rsa_hash.filter(|_| identity.public_key().algorithm().is_rsa());
        let answer = match identity {
            AgentIdentity::PublicKey { key, .. } => {
                let login = session.authenticate_publickey_with(user, key, hash, &mut client);
                login.await?
            }
            AgentIdentity::Certificate { certificate, .. } => {
                let login =
                    session.authenticate_certificate_with(user, certificate, hash, &mut client);
                login.await?
            }
        };
        if answer.success() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// From either file of a pair.
async fn public_key_at(path: &Path) -> Option<PublicKey> {
    let text =
        async |path: &Path| tidied(&tokio::fs::read_to_string(path).await.unwrap_or_default());
    let (own, beside) = (
        text(path).await,
        text(&path.with_added_extension("pub")).await,
    );
    let private = || {
        Some(
            keys::decode_secret_key(&own, None)
                .ok()?
                .public_key()
                .clone(),
        )
    };
    let public = PublicKey::from_openssh(&own).or_else(|_| PublicKey::from_openssh(&beside));
    public.ok().or_else(private)
}
