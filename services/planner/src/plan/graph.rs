//! Orders the work of a plan into steps. No I/O; time and edges are linear in the subjects.
//!
//! A step only ever waits for steps that are already listed, so the graph cannot have a cycle.
//! An old object gives way just before the first new one that needs it to, and no sooner than
//! that one could start. What cannot be undone also waits for all work that can do without it.

use std::collections::{HashMap, HashSet};

use underpin_proto as pb;
use underpin_proto::step::Phase;
use underpin_proto::{Action, Operation};

use super::claims::Resolution;
use super::subject::Subject;

/// Up to this many edges cost no more than a barrier would.
const DIRECT_EDGES_MAX: usize = 3;

/// `subjects` come after all instances that they depend on. Those with an action are the plan's
/// changes, in the same order.
pub(super) fn steps(subjects: &[Subject], resolution: &Resolution) -> Vec<pb::Step> {
    let mut builder = Builder::new(subjects, resolution);
    builder.apply();
    builder.clean_up();
    without_idle_barriers(builder.steps)
}

/// A point in the order of deletes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Removal<'a> {
    Object(usize),
    /// All that depended on this resource and goes is gone.
    DependentsOf(&'a str),
}

struct Builder<'a> {
    subjects: &'a [Subject],
    resolution: &'a Resolution,
    change_indexes: Vec<u32>,
    /// For each resource, the stored objects that depended on it.
    dependents: HashMap<&'a str, Vec<usize>>,
    /// The old objects that are deleted before the commit.
    early: HashSet<usize>,
    phase: Phase,
    steps: Vec<pb::Step>,
    /// The last steps of each resource's instances.
    finished: HashMap<&'a str, Vec<u32>>,
    prerequisites: HashMap<&'a [String], Vec<u32>>,
    opened_gates: HashMap<usize, Option<u32>>,
    parked: HashMap<usize, u32>,
    removed: HashMap<Removal<'a>, Option<u32>>,
}

impl<'a> Builder<'a> {
    fn new(subjects: &'a [Subject], resolution: &'a Resolution) -> Self {
        let mut dependents: HashMap<&str, Vec<usize>> = HashMap::new();
        let mut change_indexes = Vec::new();
        let mut changes = 0;
        for (index, subject) in subjects.iter().enumerate() {
            change_indexes.push(changes);
            changes += u32::from(subject.action != Action::None);
            for resource in &subject.depended_on {
                dependents.entry(resource).or_default().push(index);
            }
        }
        let mut builder = Self {
            subjects,
            resolution,
            change_indexes,
            dependents,
            early: HashSet::new(),
            phase: Phase::Apply,
            steps: Vec::new(),
            finished: HashMap::new(),
            prerequisites: HashMap::new(),
            opened_gates: HashMap::new(),
            parked: HashMap::new(),
            removed: HashMap::new(),
        };
        builder.early = builder.early_deletes();
        builder
    }

    /// Those that must be deleted first, with all that must be deleted before them.
    fn early_deletes(&self) -> HashSet<usize> {
        let mut open: Vec<_> = self
            .resolution
            .deleted_first
            .iter()
            .copied()
            .map(Removal::Object)
            .collect();
        let mut seen = HashSet::new();
        let mut early = HashSet::new();
        while let Some(removal) = open.pop() {
            if seen.insert(removal) {
                open.extend(self.comes_after(removal));
                if let Removal::Object(index) = removal {
                    early.insert(index);
                }
            }
        }
        early
    }

    /// Subjects by how many steps without an undo lie on the way to them.
    fn tiers(&self) -> Vec<Vec<usize>> {
        let deletes =
            |holders: &Vec<usize>| holders.iter().any(|holder| self.early.contains(holder));
        let final_gates: Vec<bool> = self.resolution.gates.iter().map(deletes).collect();
        let mut depths: HashMap<&str, usize> = HashMap::new();
        let mut tiers: Vec<Vec<usize>> = Vec::new();
        for (index, subject) in self.subjects.iter().enumerate() {
            let inherited = subject
                .depends_on
                .iter()
                .filter_map(|each| depths.get(each.as_str()))
                .max();
            let is_final = self.resolution.needs[index]
                .iter()
                .any(|gate| final_gates[*gate])
                || work_before_commit(subject).any(has_no_undo);
            let depth = inherited.copied().unwrap_or(0) + usize::from(is_final);
            let deepest = depths.entry(&subject.resource).or_default();
            *deepest = depth.max(*deepest);
            tiers.resize_with(tiers.len().max(depth + 1), Vec::new);
            tiers[depth].push(index);
        }
        tiers
    }

    fn apply(&mut self) {
        let mut earlier_tiers = None;
        for tier in self.tiers() {
            let first = self.next_step();
            for index in tier {
                self.make(index, earlier_tiers);
            }
            earlier_tiers = self.delay(
                earlier_tiers
                    .into_iter()
                    .chain(first..self.next_step())
                    .collect(),
            );
        }
        for index in 0..self.subjects.len() {
            if self.early.contains(&index) {
                self.delete(index, earlier_tiers.as_slice());
            }
        }
    }

    fn make(&mut self, index: usize, earlier_tiers: Option<u32>) {
        let (subjects, resolution) = (self.subjects, self.resolution);
        let subject = &subjects[index];
        let prerequisites = self.prerequisites(&subject.depends_on);
        // With no step of its own, an instance passes on what it waits for.
        let mut last = prerequisites.clone();
        for gate in &resolution.needs[index] {
            last.extend(self.open_gate(*gate, &prerequisites, earlier_tiers));
        }
        for work in work_before_commit(subject) {
            last.extend(earlier_tiers.filter(|_| has_no_undo(work)));
            last = vec![self.push(Some(index), work.clone(), last)];
        }
        self.finished
            .entry(&subject.resource)
            .or_default()
            .extend(last);
    }

    fn prerequisites(&mut self, resources: &'a [String]) -> Vec<u32> {
        if let Some(known) = self.prerequisites.get(resources) {
            return known.clone();
        }
        let mut steps = Vec::new();
        for resource in resources {
            let last = self.finished.remove(resource.as_str()).unwrap_or_default();
            let joined = self.join(last);
            self.finished.insert(resource, joined.into_iter().collect());
            steps.extend(joined);
        }
        if steps.len() > DIRECT_EDGES_MAX {
            steps = self.join(steps).into_iter().collect();
        }
        self.prerequisites.insert(resources, steps.clone());
        steps
    }

    fn open_gate(
        &mut self,
        gate: usize,
        prerequisites: &[u32],
        earlier_tiers: Option<u32>,
    ) -> Option<u32> {
        if let Some(opened) = self.opened_gates.get(&gate) {
            return *opened;
        }
        let late: Vec<u32> = prerequisites.iter().copied().chain(earlier_tiers).collect();
        let mut steps = Vec::new();
        for &holder in &self.resolution.gates[gate] {
            steps.extend(if self.early.contains(&holder) {
                self.delete(holder, &late)
            } else {
                self.park(holder, prerequisites)
            });
        }
        let opened = self.join(steps);
        self.opened_gates.insert(gate, opened);
        opened
    }

    fn park(&mut self, index: usize, after: &[u32]) -> Option<u32> {
        if !self.parked.contains_key(&index) {
            let work = self.subjects[index].work(Operation::Park)?.clone();
            let step = self.push(Some(index), work, after.to_vec());
            self.parked.insert(index, step);
        }
        self.parked.get(&index).copied()
    }

    fn clean_up(&mut self) {
        self.phase = Phase::CleanUp;
        self.removed.clear();
        for (index, subject) in self.subjects.iter().enumerate() {
            if subject.is_removed() {
                self.delete(index, &[]);
            } else if subject.action == Action::Update
                && let Some(work) = subject
                    .work(Operation::Finish)
                    .filter(|work| !work.before_commit)
            {
                self.push(Some(index), work.clone(), Vec::new());
            }
        }
    }

    /// Lists the delete of an old object, after those that must precede it. Stored dependencies
    /// come from several commits and may form a cycle; the edge that would close it is dropped.
    fn delete(&mut self, index: usize, after: &[u32]) -> Option<u32> {
        enum Visit<'a> {
            Enter(Removal<'a>),
            Leave(Removal<'a>, Vec<Removal<'a>>),
        }
        let mut stack = vec![Visit::Enter(Removal::Object(index))];
        while let Some(visit) = stack.pop() {
            match visit {
                Visit::Enter(removal) if self.removed.contains_key(&removal) => {}
                Visit::Enter(removal) => {
                    self.removed.insert(removal, None);
                    let earlier = self.comes_after(removal);
                    stack.push(Visit::Leave(removal, earlier.clone()));
                    stack.extend(earlier.into_iter().rev().map(Visit::Enter));
                }
                Visit::Leave(removal, earlier) => {
                    let earlier = earlier
                        .iter()
                        .filter_map(|each| *self.removed.get(each)?)
                        .collect();
                    let step = self.list_removal(removal, earlier, after);
                    self.removed.insert(removal, step);
                }
            }
        }
        *self.removed.get(&Removal::Object(index))?
    }

    fn list_removal(
        &mut self,
        removal: Removal<'a>,
        mut earlier: Vec<u32>,
        after: &[u32],
    ) -> Option<u32> {
        let before_commit = self.phase == Phase::Apply;
        match removal {
            Removal::Object(index) if self.early.contains(&index) == before_commit => {
                let work = pb::Work {
                    before_commit,
                    ..self.subjects[index].work(Operation::Delete)?.clone()
                };
                earlier.extend(after);
                Some(self.push(Some(index), work, earlier))
            }
            _ => self.join(earlier),
        }
    }

    fn comes_after(&self, removal: Removal<'a>) -> Vec<Removal<'a>> {
        let subjects = self.subjects;
        match removal {
            Removal::Object(index) => {
                let taken_along = self.resolution.takes_along[index]
                    .iter()
                    .copied()
                    .map(Removal::Object);
                taken_along
                    .chain([Removal::DependentsOf(&subjects[index].resource)])
                    .collect()
            }
            Removal::DependentsOf(resource) => {
                let dependents = self.dependents.get(resource).into_iter().flatten();
                let removal = |&index: &usize| {
                    if subjects[index].is_removed() {
                        return Some(Removal::Object(index));
                    }
                    // Order passes through a kept object, but that never costs a delete its undo.
                    (self.phase == Phase::CleanUp)
                        .then(|| Removal::DependentsOf(&subjects[index].resource))
                };
                dependents.filter_map(removal).collect()
            }
        }
    }

    /// One step that is done when all of these are.
    fn join(&mut self, mut steps: Vec<u32>) -> Option<u32> {
        steps.sort_unstable();
        steps.dedup();
        match steps[..] {
            [] => None,
            [only] => Some(only),
            _ => Some(self.push(None, pb::Work::default(), steps)),
        }
    }

    /// Like a join, but a step that is kept after a failure does not keep these with it.
    fn delay(&mut self, steps: Vec<u32>) -> Option<u32> {
        if steps.is_empty() {
            return None;
        }
        let barrier = self.push(None, pb::Work::default(), steps);
        self.steps[barrier as usize].only_delays = true;
        Some(barrier)
    }

    fn push(&mut self, subject: Option<usize>, work: pb::Work, mut after: Vec<u32>) -> u32 {
        after.sort_unstable();
        after.dedup();
        let step = self.next_step();
        self.steps.push(pb::Step {
            change: subject.map(|index| self.change_indexes[index]),
            work: Some(work),
            phase: self.phase.into(),
            after,
            only_delays: false,
        });
        step
    }

    fn next_step(&self) -> u32 {
        self.steps.len() as u32
    }
}

/// The work that gives a subject its new form, as far as it precedes the commit.
fn work_before_commit(subject: &Subject) -> impl Iterator<Item = &pb::Work> {
    let main = subject
        .main_operation()
        .and_then(|operation| subject.work(operation));
    let finish = subject
        .work(Operation::Finish)
        .filter(|work| work.before_commit && subject.action == Action::Update);
    main.into_iter().chain(finish)
}

pub(super) fn has_no_undo(work: &pb::Work) -> bool {
    !work.irreversible.is_empty()
        || matches!(work.operation(), Operation::Finish | Operation::Delete)
}

fn without_idle_barriers(steps: Vec<pb::Step>) -> Vec<pb::Step> {
    let mut needed: Vec<bool> = steps.iter().map(|step| step.change.is_some()).collect();
    for (index, step) in steps.iter().enumerate().rev() {
        if needed[index] {
            step.after
                .iter()
                .for_each(|earlier| needed[*earlier as usize] = true);
        }
    }
    let mut kept = Vec::new();
    let mut renumbered = Vec::new();
    for (mut step, needed) in steps.into_iter().zip(needed) {
        renumbered.push(kept.len() as u32);
        if needed {
            step.after
                .iter_mut()
                .for_each(|earlier| *earlier = renumbered[*earlier as usize]);
            kept.push(step);
        }
    }
    kept
}
