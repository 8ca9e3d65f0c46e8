//! What a rolling run asks of an object before it goes on to the next batch.

use crate::Problem;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use underpin_proto::{self as pb, health_check::Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HealthCheck {
    pub probe: Probe,
    /// How long the object has to pass.
    pub limit: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Probe {
    Running,
    /// The agent inside it answers.
    Agent,
    /// Its own address accepts a connection on this TCP port.
    Port(u16),
}

impl TryFrom<&pb::HealthCheck> for HealthCheck {
    type Error = Problem;

    fn try_from(message: &pb::HealthCheck) -> Result<Self, Self::Error> {
        let probe = match (Kind::try_from(message.kind), u16::try_from(message.port)) {
            (Ok(Kind::Running), _) => Probe::Running,
            (Ok(Kind::Agent), _) => Probe::Agent,
            (Ok(Kind::Tcp), Ok(port @ 1..)) => Probe::Port(port),
            _ => return Err(Problem::error("the health check is not a valid one")),
        };
        let limit = Duration::from_millis(message.limit_millis);
        Ok(Self { probe, limit })
    }
}
