//! Applies one plan after another, steers at whim, and sweeps as every apply does.

use crate::planner::{self, Letter};
use crate::scheduler::Millis;
use crate::target::{Thing, Write};
use crate::worker::Checkpoint;
use crate::world::World;
use crate::{Sabotage, plans};
use prost::Message;
use std::rc::Rc;
use underpin_proto::{self as pb, record, steer_request::Order};

const GLANCE_INTERVAL: Millis = 200;

pub(crate) async fn apply_several_plans(world: Rc<World>) {
    for number in 1..world.dice.within(3..6) {
        let run = plans::run_name(number);
        world.awaited_run.replace(Some(run.clone()));
        sweep(&world);
        apply(&world, run).await;
    }
    world.awaited_run.replace(None);
}

async fn apply(world: &Rc<World>, run: String) {
    let (dice, state) = (&world.dice, world.stores.state());
    let on_failure = dice.one_of([pb::OnFailure::Rollback, pb::OnFailure::Pause]);
    let started = pb::Record {
        run: run.clone(),
        event: Some(record::Event::Started(record::Started {
            plan: Some(plans::random(world, &run, &state)),
            on_failure: on_failure.into(),
            parallelism: dice.one_of([0, 0, 1, 2]),
            ..Default::default()
        })),
        ..Default::default()
    };
    loop {
        match world.stores.summary(&run) {
            None => planner::start(world, started.clone(), state.revision),
            Some(summary) if !summary.status().is_open() => return,
            Some(summary) if summary.report.is_some() => {
                let order = dice.one_of([Order::Resume, Order::RollBack, Order::Keep]);
                planner::take_over(world, &run, Some(order));
            }
            Some(summary) if dice.chance(world.weather.get().meddling) => {
                let order = dice.one_of([Order::Interrupt, Order::RollBack, Order::Keep]);
                let letter = move |reply| Letter::Order(order, reply);
                if planner::call(world, summary.planner.as_ref(), letter)
                    .await
                    .is_none()
                {
                    planner::take_over(world, &run, Some(order));
                }
            }
            Some(_) => {}
        }
        world.sleep(GLANCE_INTERVAL).await;
    }
}

/// Removes what carries a tombstone's marker, but for the one thing that it says to keep.
pub(crate) fn sweep(world: &World) {
    let mut target = world.target.borrow_mut();
    for tombstone in world.stores.state().tombstones {
        let saved = Checkpoint::decode(&*tombstone.checkpoint).unwrap_or_default();
        let keep = Thing::of(tombstone.keep.as_ref()).map(|keep| keep.serial);
        let is_leftover = |thing: &Thing| {
            let is_ours = thing.marker == tombstone.marker;
            (is_ours || world.suffers(Sabotage::NoOwnershipCheck)) && Some(thing.serial) != keep
        };
        for id in saved.ids {
            if let Some(leftover) = target.things.get(&id).cloned().filter(is_leftover) {
                world.count("sweep removed a leftover");
                _ = target.write(world, Write::Remove(leftover));
            }
        }
    }
}
