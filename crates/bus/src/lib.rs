//! Calls and job queues, in process or over NATS.
//!
//! A call goes to one replica of a [`Peer`] and waits for its reply. A job waits in a queue until
//! a worker takes it. Both may be delivered more than once, so every handler must be idempotent.
//!
//! Invariant: code that uses a [`Bus`] behaves the same on either transport.

mod bus;
mod error;
mod in_process;
mod jobs;
mod nats;
mod peer;
mod pem;
mod server;
#[cfg(test)]
mod tests;
mod transport;
mod tunnel;

pub use bus::{Bus, MAX_BODY_BYTES};
pub use error::{CallError, Error, Refusal};
pub use jobs::{Delivery, Jobs};
pub use nats::{Events, Identity, Permissions, Role, Scope, Settings, TriggerMessage, Triggers};
pub use peer::Peer;
pub use pem::pem_text;
pub use server::{Router, Server};
pub use tunnel::{FarEnd, Socket, Tunnel};

/// For the state store, which keeps its journal in a stream of its own.
#[doc(hidden)]
pub mod streams {
    pub use crate::nats::{Connection, JOURNAL_STREAM, read_together, unpack};
}
