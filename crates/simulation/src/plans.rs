//! Random plans in the shapes that the planner makes, from what the runs before have left.

use crate::dice::Dice;
use crate::stores::STACK;
use crate::target::Thing;
use crate::world::World;
use underpin_proto::{self as pb, Action, Operation, step::Phase, value};

const RUN_PREFIX: &str = "run";

pub(crate) fn run_name(number: u64) -> String {
    format!("{RUN_PREFIX}{number}")
}

/// Whatever a run sets, it sets to its own number.
pub(crate) fn config_of(run: &str) -> pb::Value {
    let number = run.trim_start_matches(RUN_PREFIX).to_owned();
    pb::Value {
        kind: Some(value::Kind::Number(number)),
        ..Default::default()
    }
}

pub(crate) fn value_of(config: &pb::Value) -> Option<u32> {
    match &config.kind {
        Some(value::Kind::Number(number)) => number.parse().ok(),
        _ => None,
    }
}

pub(crate) fn random(world: &World, run: &str, state: &pb::State) -> pb::RunPlan {
    let dice = &world.dice;
    let mut builder = Builder {
        dice,
        run,
        plan: pb::RunPlan {
            stack: STACK.to_owned(),
            providers: vec![pb::Provider::default()],
            evaluates: dice.chance(25),
            ..Default::default()
        },
        batch_size: dice.one_of([1, 2, 3]),
        density: dice.one_of([0, 25, 60]),
        finished: Vec::new(),
        freed: Vec::new(),
    };
    let (deposed, current): (Vec<_>, _) = builder
        .refresh(world, state)
        .into_iter()
        .partition(pb::Resource::is_deposed);
    for address in (0..dice.within(2..8)).map(|index| format!("thing{index}")) {
        let stored = current.iter().find(|each| each.address() == address);
        builder.vary(&address, stored.cloned());
    }
    for owed in deposed {
        world.count("owed delete planned again");
        let change = builder.change(Action::Delete, "", Some(owed));
        builder.clean_up(change, Operation::Delete);
    }
    builder.plan
}

struct Builder<'a> {
    dice: &'a Dice,
    run: &'a str,
    plan: pb::RunPlan,
    batch_size: u32,
    /// The chance that a step waits for any one of those that it could.
    density: u64,
    /// The last step of each new or updated thing.
    finished: Vec<u32>,
    /// Steps that make way for the next create, at another address.
    freed: Vec<u32>,
}

impl Builder<'_> {
    /// The stored resources that still exist, as they are now.
    fn refresh(&mut self, world: &World, state: &pb::State) -> Vec<pb::Resource> {
        let (target, mut live) = (world.target.borrow(), Vec::new());
        let refresh = self.plan.refresh.get_or_insert_default();
        for resource in &state.resources {
            match target.find(&Thing::stored(resource)) {
                None => refresh.remove.extend(resource.key.clone()),
                Some(thing) => live.push(pb::Resource {
                    object: Some(thing.to_object()),
                    ..resource.clone()
                }),
            }
        }
        live
    }

    fn vary(&mut self, address: &str, stored: Option<pb::Resource>) {
        use Action::{Create, Delete, Replace, Update};
        let action = match &stored {
            None => Create,
            Some(stored) if !stored.owed.is_empty() => Update,
            Some(_) if self.dice.chance(15) => return,
            Some(_) => self.dice.one_of([Update, Update, Replace, Replace, Delete]),
        };
        let change = self.change(action, address, stored);
        let mut after = self.prerequisites();
        if matches!(action, Replace | Delete) {
            let gave_way = self.retire(change, &after);
            if action == Delete {
                return self.freed.extend(gave_way);
            }
            after.extend(gave_way);
        }
        let last = if action == Update {
            self.update(change, after)
        } else {
            after.append(&mut self.freed);
            let after = self.join(after);
            self.step(change, Operation::Create, Phase::Apply, after)
        };
        self.finished.push(last);
    }

    fn update(&mut self, change: u32, after: Vec<u32>) -> u32 {
        let update = self.step(change, Operation::Update, Phase::Apply, after);
        match self.dice.within(0..6) {
            0 => {
                let after = vec![update, self.delay()];
                return self.step(change, Operation::Finish, Phase::Apply, after);
            }
            1 | 2 => self.clean_up(change, Operation::Finish),
            _ => {}
        }
        update
    }

    /// Plans the end of an old thing. Returns the step, if any, by which it gives way first.
    fn retire(&mut self, change: u32, after: &[u32]) -> Option<u32> {
        let mut after = after.to_vec();
        if self.dice.chance(25) {
            after.push(self.delay());
            return Some(self.step(change, Operation::Delete, Phase::Apply, after));
        }
        self.clean_up(change, Operation::Delete);
        let parks = self.dice.chance(60);
        parks.then(|| self.step(change, Operation::Park, Phase::Apply, after))
    }

    fn change(&mut self, action: Action, address: &str, before: Option<pb::Resource>) -> u32 {
        let stays = action != Action::Delete;
        let deferred = stays && self.plan.evaluates && self.dice.chance(40);
        let after = pb::Resource {
            key: Some(pb::ResourceKey {
                address: address.to_owned(),
                deposed: String::new(),
            }),
            ..Default::default()
        };
        self.plan.changes.push(pb::Change {
            action: action.into(),
            before,
            after: stays.then_some(after),
            config: (stays && !deferred).then(|| config_of(self.run)),
            deferred,
            ..Default::default()
        });
        self.plan.changes.len() as u32 - 1
    }

    fn prerequisites(&mut self) -> Vec<u32> {
        let some = self.finished.iter().copied();
        let some = some.filter(|_| self.dice.chance(self.density)).collect();
        self.join(some)
    }

    fn join(&mut self, steps: Vec<u32>) -> Vec<u32> {
        if steps.len() < 2 || self.dice.chance(50) {
            return steps;
        }
        vec![self.push(pb::Step {
            after: steps,
            ..Default::default()
        })]
    }

    /// What cannot be undone waits for all that is planned so far.
    fn delay(&mut self) -> u32 {
        self.push(pb::Step {
            after: self.steps_in(Phase::Apply).collect(),
            only_delays: true,
            ..Default::default()
        })
    }

    fn clean_up(&mut self, change: u32, operation: Operation) {
        let earlier = self.steps_in(Phase::CleanUp);
        let after = earlier.filter(|_| self.dice.chance(self.density)).collect();
        self.step(change, operation, Phase::CleanUp, after);
    }

    fn steps_in(&self, phase: Phase) -> impl Iterator<Item = u32> {
        let steps = self.plan.steps.iter().zip(0..);
        steps.filter_map(move |(step, index)| (step.phase() == phase).then_some(index))
    }

    fn step(&mut self, change: u32, operation: Operation, phase: Phase, after: Vec<u32>) -> u32 {
        let limits = [("lock", 1), ("storage", 2)].into_iter();
        let limits = limits.filter(|_| self.dice.chance(35));
        let limits = limits.map(|(key, capacity)| pb::Limit {
            key: key.to_owned(),
            capacity,
        });
        let work = pb::Work {
            operation: operation.into(),
            limits: limits.collect(),
            batch_key: self.dice.one_of(["", "batch", "batch"]).to_owned(),
            batch_size: self.batch_size,
            irreversible: match operation {
                Operation::Finish => "growing it".to_owned(),
                _ => String::new(),
            },
            ..Default::default()
        };
        self.push(pb::Step {
            change: Some(change),
            work: Some(work),
            phase: phase.into(),
            after,
            ..Default::default()
        })
    }

    fn push(&mut self, step: pb::Step) -> u32 {
        self.plan.steps.push(step);
        self.plan.steps.len() as u32 - 1
    }
}
