//! A client for unmodified Terraform provider binaries, over plugin protocols 5 and 6.
//!
//! A [`Provider`] is one process with one configuration. It ends when it is dropped, and when this
//! process does, however that comes about.
//!
//! The protocol has no sensitive marks, so every result gets back those of the call's input and
//! those of the schema. What a provider writes in diagnostics is passed on as it is.
//!
//! Invariant: nothing here knows of runs, plans or the bus.

mod changes;
mod error;
mod functions;
mod json;
mod messages;
mod msgpack;
mod output;
mod process;
mod proposal;
mod provider;
mod resources;
mod rpc;
mod schemas;
mod shape;
#[cfg(test)]
mod tests;

pub use changes::departures;
pub use error::{Answer, Diagnostic, Error, Reply};
pub use functions::{Parameter, Signature};
pub use provider::Provider;
pub use resources::{Applied, Planned, State};
pub use schemas::{Schemas, TypeSchema};
