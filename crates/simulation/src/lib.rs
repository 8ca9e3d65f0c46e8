//! Runs the real saga, leases and state store through a disaster that one seed decides.
//!
//! Invariant: one thread, a virtual clock and one source of chance, so a seed always plays out the
//! same. `docs/simulation.md` says what is real here and what is a model.

mod audit;
mod dice;
mod nemesis;
mod network;
mod operator;
mod planner;
mod plans;
mod reckoning;
mod scheduler;
mod stores;
mod target;
#[cfg(test)]
mod tests;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use world::World;

/// Far more virtual time than any run needs once the faults have stopped.
const DEADLINE_MILLIS: u64 = 600_000;

/// A safeguard to leave out, to show that the simulation would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// Workers do not journal the id that they chose before they create.
    NoCheckpoint,
    /// Workers take whatever has the id for their own.
    NoOwnershipCheck,
    /// The store takes every append as if it had named the current revision.
    NoFencing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    NoOrphan,
    NoDuplicate,
    NothingForeignTouched,
    AllOrNothing,
    StateEqualsWorld,
    StepsInOrder,
    ReplayEqualsLive,
    LimitsHold,
    EveryRunEnds,
    NoPanic,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.invariant, self.detail)
    }
}

/// How often each situation of interest came about.
pub type Coverage = BTreeMap<&'static str, u64>;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Story {
    /// The first one, which ends the story.
    pub violation: Option<Violation>,
    pub coverage: Coverage,
    /// Empty unless the scenario asked for it.
    pub trace: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub sabotage: Option<Sabotage>,
    pub traced: bool,
}

impl Scenario {
    pub fn play(self) -> Story {
        let world = Rc::new(World::new(self));
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| unfold(&world))) {
            let message = panic.downcast_ref::<String>().cloned();
            world.violate(Invariant::NoPanic, message.unwrap_or_default());
        }
        world.scheduler.clear();
        world.story.take()
    }
}

fn unfold(world: &Rc<World>) {
    world.spawn(operator::apply_several_plans(world.clone()));
    world.spawn(planner::adopt_abandoned_runs(world.clone()));
    world.spawn(nemesis::rage(world.clone()));
    // It goes on until the last zombie has woken and the last late request has landed.
    while world.scheduler.step() {
        if world.scheduler.now() > DEADLINE_MILLIS {
            world.violate(Invariant::EveryRunEnds, "it still goes on".to_owned());
        }
        if world.story.borrow().violation.is_some() {
            return;
        }
    }
    operator::sweep(world);
    reckoning::at_the_end(world);
}
