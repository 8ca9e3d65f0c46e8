//! Decides what goes wrong, and stops in the end so that progress can be demanded.

use crate::dice::Dice;
use crate::scheduler::{Millis, Process};
use crate::world::World;
use std::rc::Rc;

const STORM_MILLIS: Millis = 20_000;

/// Chances in percent. Each seed has its own mix, since one kind of fault can hide another.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weather {
    pub(crate) loss: u64,
    pub(crate) duplication: u64,
    pub(crate) lateness: u64,
    /// Of a write that the target refuses for now.
    pub(crate) busy: u64,
    /// Of a write that it refuses for good.
    pub(crate) refusal: u64,
    /// Of an order to a run that has not asked for one.
    pub(crate) meddling: u64,
    crashes: u64,
    stalls: u64,
    outsiders: u64,
}

impl Weather {
    pub(crate) fn random(dice: &Dice) -> Self {
        Self {
            loss: dice.one_of([0, 2, 8]),
            duplication: dice.one_of([0, 5, 20]),
            lateness: dice.one_of([0, 2, 8]),
            busy: dice.one_of([0, 0, 10, 60]),
            refusal: dice.one_of([0, 3, 10, 25]),
            meddling: dice.one_of([0, 0, 2, 10]),
            crashes: dice.one_of([0, 5, 20]),
            stalls: dice.one_of([0, 5, 20]),
            outsiders: dice.one_of([0, 5, 30]),
        }
    }
}

pub(crate) async fn rage(world: Rc<World>) {
    let (dice, weather) = (&world.dice, world.weather.get());
    world.note(|| format!("{weather:?}"));
    while world.awaited_run.borrow().is_some() && world.scheduler.now() < STORM_MILLIS {
        world.sleep(dice.within(1..150)).await;
        if dice.chance(weather.crashes) {
            crash(&world);
        }
        if dice.chance(weather.stalls) {
            stall(&world);
        }
        if dice.chance(weather.outsiders) {
            world.target.borrow_mut().admit_outsider(&world);
        }
        if dice.chance(1) {
            world.stores.snapshot(&world);
        }
    }
    world.note(|| "the faults stop".to_owned());
    world.weather.set(Weather::default());
}

fn crash(world: &World) {
    let (roster, situation) = match world.dice.within(0..4) {
        0 => return world.stores.crash(world),
        1 => (&world.planners, "planner crashed"),
        _ => (&world.workers, "worker crashed"),
    };
    if let Some(process) = victim(world, &roster.borrow(), situation) {
        process.gone.set(true);
    }
}

fn stall(world: &World) {
    let until = world.scheduler.now() + world.dice.within(50..3_000);
    let (roster, situation) = match world.dice.within(0..4) {
        0 => return world.stores.stall(world, until),
        1 => (&world.planners, "planner stalled"),
        _ => (&world.workers, "worker stalled"),
    };
    if let Some(process) = victim(world, &roster.borrow(), situation) {
        process.stalled_until.set(until);
    }
}

fn victim(world: &World, roster: &[Rc<Process>], situation: &'static str) -> Option<Rc<Process>> {
    let living: Vec<_> = roster.iter().filter(|each| !each.gone.get()).collect();
    let process = *world.dice.pick(&living)?;
    world.note(|| format!("the nemesis picks {}", process.name));
    world.count(situation);
    Some(process.clone())
}
