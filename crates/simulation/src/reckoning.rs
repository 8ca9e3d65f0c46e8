//! Holds the reports and the stored state against what the target really has.

use crate::audit::RunAccount;
use crate::target::Thing;
use crate::world::World;
use crate::{Invariant, plans};
use std::collections::BTreeSet;
use underpin_proto::{self as pb, Operation, RunStatus, run_report::Item};

pub(crate) fn after_run(
    world: &World,
    run: &RunAccount,
    report: &pb::RunReport,
    in_doubt: &mut BTreeSet<u32>,
) {
    let state = world.stores.state();
    in_doubt.extend(announced_doubts(run, report));
    match report.status() {
        RunStatus::Committed | RunStatus::CommittedWithOwedWork => {
            all_happened(world, run, report, &state);
        }
        _ => nothing_unannounced_happened(world, run, report, &state),
    }
    for owed in &report.owed {
        let stored = at(&state.resources, &owed.address);
        let is_noted = stored.iter().any(|each| !each.owed.is_empty());
        world.require(is_noted, Invariant::AllOrNothing, || {
            format!("no later run will know what {} is owed", owed.address)
        });
    }
    state_equals_world(world, &state, in_doubt);
    // Until the sweep, a tombstone is enough to keep track of a thing.
    let awaits_sweep = |thing: &Thing| {
        let mut tombstones = state.tombstones.iter();
        tombstones.any(|tombstone| tombstone.marker == thing.marker)
    };
    nothing_strays(world, &state, awaits_sweep);
}

/// Once every request has landed and one sweep has run.
pub(crate) fn at_the_end(world: &World) {
    let state = world.stores.state();
    let is_over = world.awaited_run.borrow().is_none() && state.open_run.is_empty();
    world.require(is_over, Invariant::EveryRunEnds, || {
        format!("nothing moves {} any more", state.open_run)
    });
    state_equals_world(world, &state, &world.audit.borrow().in_doubt);
    nothing_strays(world, &state, |_| false);
}

/// The things whose steps the report lists as left or owed, and which did not plainly succeed.
fn announced_doubts(run: &RunAccount, report: &pb::RunReport) -> Vec<u32> {
    let mut serials = Vec::new();
    for (index, (step, account)) in run.plan.steps.iter().zip(&run.steps).enumerate() {
        let is_this = |item: &Item| {
            item.address == run.address(index) && item.operation() == step.operation()
        };
        // Without the rest of their change these are not stored, and the next refresh finds them.
        let is_part = matches!(step.operation(), Operation::Park | Operation::Finish);
        let is_plain = !account.tried || (account.done && !account.undo_tried && !is_part);
        if let Some(change) = step.change
            && !is_plain
            && report.left.iter().chain(&report.owed).any(is_this)
        {
            let thing = match step.operation() {
                Operation::Create => account.made.clone(),
                _ => run.plan.changes[change as usize]
                    .before
                    .as_ref()
                    .map(Thing::stored),
            };
            serials.extend(thing.map(|thing| thing.serial));
        }
    }
    serials
}

fn all_happened(world: &World, run: &RunAccount, report: &pb::RunReport, state: &pb::State) {
    let wanted = plans::value_of(&plans::config_of(&run.id));
    for (index, step) in run.plan.steps.iter().enumerate() {
        let Some(change) = step.change.map(|change| &run.plan.changes[change as usize]) else {
            continue;
        };
        let (address, operation) = (change.address(), step.operation());
        let is_owed = |resource: &pb::Resource| {
            report.status() == RunStatus::CommittedWithOwedWork
                && lists(&report.owed, address)
                && !resource.owed.is_empty()
        };
        let mut stored = at(&state.resources, address).into_iter();
        let happened = match operation {
            Operation::Create | Operation::Update => {
                stored.any(|new| !new.is_deposed() && Some(Thing::stored(new).value) == wanted)
            }
            Operation::Finish => stored.any(|new| {
                !new.is_deposed() && (Some(Thing::stored(new).size) == wanted || is_owed(new))
            }),
            Operation::Delete => {
                let old = change.before.as_ref().map(|old| Thing::stored(old).serial);
                stored.all(|each| Some(Thing::stored(each).serial) != old || is_owed(each))
            }
            _ => run.steps[index].done,
        };
        world.require(happened, Invariant::AllOrNothing, || {
            format!("{} committed without {operation:?} of {address}", run.id)
        });
    }
}

fn nothing_unannounced_happened(
    world: &World,
    run: &RunAccount,
    report: &pb::RunReport,
    state: &pb::State,
) {
    for (index, account) in run.steps.iter().enumerate() {
        let address = run.address(index);
        let announcements = [&report.left, &report.committed, &report.owed];
        if report.status() != RunStatus::RolledBack
            && announcements.iter().any(|items| lists(items, address))
        {
            continue;
        }
        let is_create = run.plan.steps[index].operation() == Operation::Create;
        let made = account.made.as_ref().filter(|_| is_create);
        let is_as_before = at(&state.resources, address) == at(&run.stored_before, address)
            && made.is_none_or(|made| world.target.borrow().find(made).is_none());
        world.require(is_as_before, Invariant::AllOrNothing, || {
            format!("{} changed {address} and does not say so", run.id)
        });
    }
}

fn state_equals_world(world: &World, state: &pb::State, in_doubt: &BTreeSet<u32>) {
    let target = world.target.borrow();
    for resource in &state.resources {
        let stored = Thing::stored(resource);
        let live = target.find(&stored);
        let agrees = live.map(Thing::settings) == Some(stored.settings());
        let is_excused =
            in_doubt.contains(&stored.serial) || target.stolen.contains(&stored.serial);
        world.require(agrees || is_excused, Invariant::StateEqualsWorld, || {
            format!(
                "{} is stored as {stored:?}, and is {live:?}",
                resource.address()
            )
        });
    }
}

fn nothing_strays(world: &World, state: &pb::State, is_excused: impl Fn(&Thing) -> bool) {
    let stored: Vec<_> = state.resources.iter().map(Thing::stored).collect();
    for thing in world.target.borrow().things.values() {
        let is_stored = stored.iter().any(|each| each.serial == thing.serial);
        if thing.is_foreign() || is_stored || is_excused(thing) {
            continue;
        }
        let invariant = match stored.iter().any(|each| each.marker == thing.marker) {
            true => Invariant::NoDuplicate,
            false => Invariant::NoOrphan,
        };
        world.violate(invariant, format!("state does not know {thing:?}"));
    }
}

fn at<'a>(resources: &'a [pb::Resource], address: &str) -> Vec<&'a pb::Resource> {
    let there = resources.iter().filter(|each| each.address() == address);
    there.collect()
}

fn lists(items: &[Item], address: &str) -> bool {
    items.iter().any(|item| item.address == address)
}
