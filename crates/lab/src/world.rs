//! The description of what exists when a lab starts.

use serde::Deserialize;

use crate::{Fault, NetboxWorld, ProxmoxWorld, VcdWorld};

/// The contents of a world file. A section left out is an empty system.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct World {
    pub proxmox: ProxmoxWorld,
    pub netbox: NetboxWorld,
    pub vcd: VcdWorld,
    pub faults: Vec<Fault>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorldError {
    #[error("invalid world: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("invalid world: {0}")]
    Inconsistent(String),
}

impl World {
    /// Reads a world file and checks that its parts fit together.
    pub fn from_json(text: &str) -> Result<Self, WorldError> {
        let world: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        world.proxmox.check().map_err(WorldError::Inconsistent)?;
        world.vcd.check().map_err(WorldError::Inconsistent)?;
        Ok(world)
    }
}
