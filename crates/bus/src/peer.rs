//! Who can be called.

use std::fmt;
use underpin_proto as pb;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Peer {
    Planner,
    StateStore,
    Executor(String),
    /// One process, where the others are any replica of a service.
    Callback(pb::Callback),
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Planner => formatter.write_str("the planner"),
            Self::StateStore => formatter.write_str("the state store"),
            Self::Executor(name) => write!(formatter, "the {name} executor"),
            Self::Callback(callback) => write!(formatter, "callback {}", callback.id),
        }
    }
}
