//! A service account's refresh token dies when it is used, so the one live token is kept in a
//! cell of the state store, with the access token that all processes share.
//!
//! Whoever renews it first claims the cell. That keeps other replicas off, and proves that the
//! store takes writes before the token is spent.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use underpin_executor::{Cell, Cells, Failure, Poll, Problem};

use super::Result;
use super::login::Login;

/// Longer than an exchange and a save can take. A claim that stays this long is a dead one's.
const CLAIM_LASTS: Duration = Duration::from_secs(120);

#[derive(Default, Serialize, Deserialize)]
struct Tokens {
    refresh: String,
    access: Option<String>,
    claimed: bool,
}

/// An access token other than `expired`. `first` is the token in the user's file.
pub(super) async fn token(
    login: Arc<Login>,
    first: String,
    expired: Option<String>,
) -> Result<String> {
    let cells = login.cells.get().ok_or_else(read_only)?;
    // A spent token is no secret any more, and must not fetch its successor to another server.
    let key = format!(
        "vcd/service-account/{}/{}",
        login.url.origin().ascii_serialization(),
        hex::encode(Sha256::digest(&first))
    );
    let mut cell = cells.get(&key).await?;
    let mut poll = Poll::up_to(CLAIM_LASTS);
    loop {
        let stored = cell
            .value
            .as_ref()
            .and_then(|bytes| serde_json::from_slice(bytes).ok());
        let mut tokens = stored.unwrap_or_else(|| Tokens {
            refresh: first.clone(),
            ..Tokens::default()
        });
        if let Some(access) = tokens
            .access
            .take_if(|access| Some(&*access) != expired.as_ref())
        {
            return Ok(access);
        }
        let is_waiting = tokens.claimed && poll.pause().await;
        if !is_waiting {
            tokens.claimed = true;
            let claimed = save(cells, &cell, &tokens).await;
            if claimed.map_err(|failure| read_only().detail(failure.to_string()))? {
                return renew(&login, cells, &key, tokens).await;
            }
        }
        let latest = cells.get(&key).await?;
        if latest.version != cell.version {
            poll = Poll::up_to(CLAIM_LASTS);
        } else if !is_waiting {
            return Err(read_only().into());
        }
        cell = latest;
    }
}

async fn renew(login: &Login, cells: &Cells, key: &str, mut tokens: Tokens) -> Result<String> {
    let granted = login.exchange(&tokens.refresh).await;
    tokens.claimed = false;
    if let Ok(grant) = &granted {
        tokens.access = Some(grant.access_token.clone());
        tokens.refresh = grant.refresh_token.clone().unwrap_or(tokens.refresh);
    }
    let poll = Poll::up_to(CLAIM_LASTS);
    loop {
        let saving = async { save(cells, &cells.get(key).await?, &tokens).await };
        if saving.await == Ok(true) {
            break;
        }
        if !poll.pause().await {
            return Err(
                Problem::error("the service account's new token could not be saved")
                    .hint(GRANT_AGAIN)
                    .into(),
            );
        }
    }
    granted
        .map(|grant| grant.access_token)
        .map_err(|error| login.refused(error, GRANT_AGAIN))
}

const GRANT_AGAIN: &str = "a service account's token works once, and only in one state store: \
                           grant the account access again, and put the new token in its file";

async fn save(cells: &Cells, cell: &Cell, tokens: &Tokens) -> std::result::Result<bool, Failure> {
    let value = serde_json::to_vec(tokens).ok();
    cells
        .swap(vec![Cell {
            value,
            ..cell.clone()
        }])
        .await
}

fn read_only() -> Problem {
    Problem::error("the service account must log in, but this command cannot save its next token")
        .hint(
            "the token is unspent: run `underpin apply`, which logs in even if you decline its plan (in a new stack, \
             make the state folder first: `mkdir .underpin`), or use an API token",
        )
}
