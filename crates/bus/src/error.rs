//! How the bus fails.

use crate::MAX_BODY_BYTES;
use std::{fmt, path::PathBuf};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// Nothing was delivered.
    #[error("it is not running, or not connected to the bus")]
    Nobody,
    /// The peer went silent, and may have acted.
    #[error("it stopped answering")]
    Lost,
    /// The handler's own error.
    #[error("{0}")]
    Refused(String),
    #[error(
        "it holds the key {theirs}, but the request was sealed for {ours}; \
         check UNDERPIN_KEY on services and UNDERPIN_PUBLIC_KEY on clients"
    )]
    WrongKey { ours: String, theirs: String },
    #[error(transparent)]
    Bus(#[from] Error),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("a message of {0} bytes is over the limit of {limit} MiB", limit = MAX_BODY_BYTES >> 20)]
    TooLarge(usize),
    #[error("a message cannot be read: {0}")]
    Unreadable(String),
    #[error("a client may only call the planner; this needs the deployment's key")]
    ServicesOnly,
    #[error("the NATS URL is not valid ({0}); write it as nats://user:password@host:4222")]
    InvalidUrl(String),
    #[error("cannot use {}: {cause}; set UNDERPIN_NATS_CA to the deployment's ca.pem", file.display())]
    Authority { file: PathBuf, cause: String },
    #[error("cannot connect to NATS at {server}: {cause}")]
    Connect { server: String, cause: String },
    #[error("the NATS server is version {0}; upgrade it to 2.10.27 or later")]
    ServerTooOld(String),
    #[error("NATS failed to {action}: {cause}")]
    Nats { action: &'static str, cause: String },
}

/// A handler's error, which the caller gets as [`CallError::Refused`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal(pub(crate) String);

impl Refusal {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }
}

impl<E: std::error::Error> From<E> for Refusal {
    fn from(error: E) -> Self {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
            let cause = cause.to_string();
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Self(text)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
