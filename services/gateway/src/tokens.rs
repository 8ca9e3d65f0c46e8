//! Tokens, their roles, and the console sessions that stem from them.
//!
//! Only hashes are stored. Nothing is cached, so a revocation holds on every replica at once.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::records::Write;
use crate::stored::{Token, token};
use crate::{Error, Gateway, Result, now_millis};

pub(crate) const SESSION_SECONDS: i64 = 12 * 60 * 60;
/// A further login ends the oldest.
const SESSIONS_MAX: usize = 50;
const TOKEN_PREFIX: &str = "underpin_";
const SESSION_PREFIX: &str = "session_";
const ID_BYTES: usize = 8;
const CELLS: &str = "tokens/";

/// `approve` includes `read`, and `admin` includes all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Read,
    Trigger,
    Approve,
    Admin,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Trigger => "trigger",
            Self::Approve => "approve",
            Self::Admin => "admin",
        }
    }

    fn includes(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Admin, _) | (Self::Approve, Self::Read)
            )
    }
}

impl From<token::Role> for Role {
    fn from(role: token::Role) -> Self {
        match role {
            token::Role::Read => Self::Read,
            token::Role::Trigger => Self::Trigger,
            token::Role::Approve => Self::Approve,
            token::Role::Admin => Self::Admin,
        }
    }
}

impl From<Role> for token::Role {
    fn from(role: Role) -> Self {
        match role {
            Role::Read => Self::Read,
            Role::Trigger => Self::Trigger,
            Role::Approve => Self::Approve,
            Role::Admin => Self::Admin,
        }
    }
}

/// What a request presents: a token, or a session of one. The secret itself is not kept.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Credential {
    pub(crate) token_id: String,
    pub(crate) is_session: bool,
    pub(crate) hash: [u8; 32],
}

impl Credential {
    /// The secrets are long and random, so a fast hash does, and comparing hashes gives nothing away.
    pub(crate) fn new(secret: &str) -> Self {
        let hash: [u8; 32] = Sha256::digest(secret).into();
        let session_of = (secret.strip_prefix(SESSION_PREFIX))
            .and_then(|rest| rest.split_once('_'))
            .map(|(id, _)| id)
            .filter(|id| is_id(id));
        Self {
            token_id: session_of.map_or_else(|| hex::encode(&hash[..ID_BYTES]), str::to_owned),
            is_session: session_of.is_some(),
            hash,
        }
    }
}

impl Token {
    pub(crate) fn granting(name: &str, roles: &[Role], created_by: &str) -> Self {
        let stored = |&role| i32::from(token::Role::from(role));
        Self {
            name: name.to_owned(),
            roles: roles.iter().map(stored).collect(),
            created_unix_millis: now_millis(),
            created_by: created_by.to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn has(&self, role: Role) -> bool {
        self.roles().any(|held| Role::from(held).includes(role))
    }

    pub(crate) fn covers(&self, stack: &str) -> bool {
        self.stacks.is_empty() || self.stacks.iter().any(|each| each == stack)
    }

    fn admits(&self, credential: &Credential, now: i64) -> bool {
        let is_known = if credential.is_session {
            let mut sessions = self.sessions.iter();
            sessions.any(|each| each.hash == credential.hash && now < each.expires_unix_millis)
        } else {
            self.hash == credential.hash
        };
        is_known && self.expires_unix_millis.is_none_or(|end| now < end)
    }
}

/// A secret for a new token, with 256 random bits.
pub fn new_token() -> String {
    format!("{TOKEN_PREFIX}{}", random_text())
}

/// Makes a token that can log in to the console once, and then read and approve.
pub async fn one_time_token(gateway: &Gateway, user: &str) -> Result<String> {
    let token = Token {
        once: true,
        ..Token::granting(user, &[Role::Approve], user)
    };
    Ok(create(gateway, token).await?.1)
}

/// Returns the stored token and its secret.
pub(crate) async fn create(gateway: &Gateway, token: Token) -> Result<(Token, String)> {
    loop {
        let secret = new_token();
        if let Some(stored) = insert(gateway, &Credential::new(&secret), token.clone()).await? {
            return Ok((stored, secret));
        }
    }
}

/// Stores the token that `underpin setup` made, unless it is there or was revoked.
pub(crate) async fn admit_first(gateway: &Gateway, first: &Credential) -> Result<()> {
    let token = Token::granting("setup", &[Role::Admin], "underpin setup");
    insert(gateway, first, token).await.map(drop)
}

async fn insert(gateway: &Gateway, credential: &Credential, token: Token) -> Result<Option<Token>> {
    let token = Token {
        id: credential.token_id.clone(),
        hash: credential.hash.to_vec(),
        ..token
    };
    let write = Write::create(key(&token.id), &token);
    Ok(gateway.records().swap(vec![write]).await?.then_some(token))
}

/// `None` if the credential is unknown, expired or revoked.
pub(crate) async fn find(gateway: &Gateway, credential: &Credential) -> Result<Option<Token>> {
    let key = key(&credential.token_id);
    let stored = gateway.records().get::<Token>(&key).await?.value;
    Ok(stored.filter(|token| token.admits(credential, now_millis())))
}

/// Oldest first.
pub(crate) async fn list(gateway: &Gateway) -> Result<Vec<Token>> {
    let stored = gateway.records().under::<Token>(CELLS).await?;
    let tokens = stored.into_iter().filter_map(|each| each.value);
    let mut tokens: Vec<_> = tokens.filter(|token| !token.hash.is_empty()).collect();
    tokens.sort_by_key(|token| token.created_unix_millis);
    Ok(tokens)
}

/// The record stays, so that the first token does not come back from the settings.
pub(crate) async fn revoke(gateway: &Gateway, id: &str) -> Result<()> {
    amend(gateway, id, |token| {
        token.hash.clear();
        token.sessions.clear();
        Ok(())
    })
    .await
}

/// Returns the session's secret.
pub(crate) async fn log_in(gateway: &Gateway, credential: &Credential) -> Result<String> {
    let secret = format!("{SESSION_PREFIX}{}_{}", credential.token_id, random_text());
    let hash = Credential::new(&secret).hash;
    amend(gateway, &credential.token_id, |token| {
        let now = now_millis();
        if !token.admits(credential, now) {
            return Err(Error::Conflict("the token was just used up".to_owned()));
        }
        let surplus = (token.sessions.len() + 1).saturating_sub(SESSIONS_MAX);
        token.sessions.drain(..surplus);
        token.sessions.push(token::Session {
            hash: hash.to_vec(),
            expires_unix_millis: now + SESSION_SECONDS * 1000,
        });
        if token.once {
            token.hash.clear();
        }
        Ok(())
    })
    .await?;
    Ok(secret)
}

pub(crate) async fn log_out(gateway: &Gateway, credential: &Credential) -> Result<()> {
    amend(gateway, &credential.token_id, |token| {
        token.sessions.retain(|each| each.hash != credential.hash);
        Ok(())
    })
    .await
}

async fn amend(
    gateway: &Gateway,
    id: &str,
    change: impl Fn(&mut Token) -> Result<()> + Send + Sync,
) -> Result<()> {
    let unknown = || Error::NotFound("there is no token with this id".to_owned());
    if !is_id(id) {
        return Err(unknown());
    }
    let change = |slot: &mut Option<Token>| change(slot.as_mut().ok_or_else(unknown)?);
    gateway.records().update(&key(id), change).await
}

fn key(id: &str) -> String {
    format!("{CELLS}{id}")
}

fn is_id(text: &str) -> bool {
    text.len() == 2 * ID_BYTES && text.bytes().all(|each| each.is_ascii_hexdigit())
}

fn random_text() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_with_its_time_or_with_its_token() {
        let own = Credential::new(&new_token());
        let session = Credential::new(&format!("{SESSION_PREFIX}{}_secret", own.token_id));
        let token = |token_end, session_end| Token {
            hash: own.hash.to_vec(),
            expires_unix_millis: token_end,
            sessions: vec![token::Session {
                hash: session.hash.to_vec(),
                expires_unix_millis: session_end,
            }],
            ..Token::default()
        };
        let admitted = |token: Token| [&own, &session].map(|each| token.admits(each, 10));
        assert_eq!(admitted(token(None, 11)), [true, true]);
        assert_eq!(admitted(token(Some(11), 10)), [true, false]);
        assert_eq!(admitted(token(Some(10), 11)), [false, false]);
    }
}
