//! Runs commands and writes files over SSH.
//!
//! Invariants: nothing is taken from this process's environment or from `~/.ssh`, and no error
//! holds a password or a private key.

mod command;
mod connection;
mod exchange;
mod host_key;
mod login;
mod upload;

use std::path::PathBuf;

pub use command::{Exit, Shell};
pub use connection::Connection;
pub use exchange::Output;
pub use upload::Upload;

/// A server, and how to log in to it: by key, then by password, then through the agent.
#[derive(Clone, Default)]
pub struct Server {
    /// A name or an address. An IPv6 address may be in brackets.
    pub host: String,
    pub port: u16,
    pub user: String,
    /// Public keys, one on each line: the server's own, or those of its certificate authority.
    /// Without any, the server is not verified.
    pub host_key: Option<String>,
    pub private_key: Option<String>,
    /// For the private key.
    pub certificate: Option<String>,
    pub password: Option<String>,
    pub agent: Option<Agent>,
    pub shell: Shell,
}

#[derive(Clone)]
pub struct Agent {
    pub socket: PathBuf,
    /// The file of the key to offer first.
    pub preferred: Option<PathBuf>,
    /// Lets commands on the server use the agent too.
    pub forward: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something that was given cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error("{server} has another host key than the expected one: {fingerprint}")]
    HostKey { server: String, fingerprint: String },
    /// The server was not reached, or refused. Nothing ran.
    #[error("{0}")]
    NotStarted(String),
    /// An upload stopped part of the way, for a known reason.
    #[error("{0}")]
    Upload(String),
    /// A command may have run, and may still be running.
    #[error("the connection ended before the command's exit status arrived")]
    Lost,
}

impl From<russh::Error> for Error {
    fn from(error: russh::Error) -> Self {
        Self::NotStarted(error.to_string())
    }
}

impl Server {
    fn bare_host(&self) -> &str {
        self.host.trim_start_matches('[').trim_end_matches(']')
    }

    fn name(&self) -> String {
        match self.bare_host() {
            host if host.contains(':') => format!("[{host}]:{}", self.port),
            host => format!("{host}:{}", self.port),
        }
    }
}
