//! What the row that heads a stack says about its whereabouts.

use crate::error::{OpenError, Result};
use underpin_proto::{self as pb, r#move::Phase};

pub(crate) trait Head {
    fn exists(&self) -> bool;

    fn phase(&self) -> Option<Phase>;

    /// Refuses a stack that is kept elsewhere or is on its way, which must never pass for empty.
    fn check_present(&self) -> Result<()>;
}

impl Head for pb::row::Stack {
    fn exists(&self) -> bool {
        self.revision > 0 && !self.removed
    }

    fn phase(&self) -> Option<Phase> {
        self.latest_move.as_ref().map(pb::Move::phase)
    }

    fn check_present(&self) -> Result<()> {
        match self.latest_move.as_ref().and_then(pb::Move::absence) {
            Some(why) if !self.removed => Err(OpenError::Elsewhere {
                stack: self.name.clone(),
                why,
            }),
            _ => Ok(()),
        }
    }
}
