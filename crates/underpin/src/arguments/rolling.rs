//! The flags of a rolling change.

use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use clap::Args;
use underpin_proto::{self as pb, health_check::Kind};

use super::planning::duration;

const DEFAULT_LIMIT: Duration = Duration::from_secs(300);
const LONGEST_LIMIT: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Default, Args)]
pub(super) struct Batches {
    /// Restart and replace in batches of this many, each once the last is healthy
    #[arg(long, value_name = "N")]
    rolling: Option<NonZeroU32>,
    /// What healthy means: running, agent or tcp:PORT [default: running]
    #[arg(long, value_name = "CHECK", requires = "rolling", value_parser = check)]
    health: Option<pb::HealthCheck>,
    /// How long each object has to become healthy [default: 5m]
    #[arg(long, value_name = "TIME", requires = "rolling", value_parser = limit)]
    health_timeout: Option<Duration>,
}

impl Batches {
    pub(super) fn options(&self) -> Option<pb::Rolling> {
        Some(pb::Rolling {
            batch_size: self.rolling?.get(),
            health: Some(pb::HealthCheck {
                limit_millis: self.health_timeout.unwrap_or(DEFAULT_LIMIT).as_millis() as u64,
                ..self.health.unwrap_or_default()
            }),
        })
    }
}

fn check(text: &str) -> Result<pb::HealthCheck, &'static str> {
    let port = text.strip_prefix("tcp:").map(str::parse::<NonZeroU16>);
    let (kind, port) = match (text, port) {
        ("running", _) => (Kind::Running, 0),
        ("agent", _) => (Kind::Agent, 0),
        (_, Some(Ok(port))) => (Kind::Tcp, port.get()),
        _ => return Err("write running, agent, or tcp: and a port, as in tcp:22"),
    };
    Ok(pb::HealthCheck {
        kind: kind.into(),
        port: port.into(),
        ..Default::default()
    })
}

fn limit(text: &str) -> Result<Duration, &'static str> {
    let limit = Some(duration(text)?).filter(|limit| *limit <= LONGEST_LIMIT);
    limit.ok_or("the longest is 24h")
}
