//! Works out who must make way for whom, from what objects hold and want. No I/O.

use std::collections::{BTreeMap, HashMap, HashSet};

use underpin_proto as pb;
use underpin_proto::{Action, Operation};

use super::subject::Subject;

/// Subjects are named by their index throughout.
#[derive(Default)]
pub(super) struct Resolution {
    /// Groups of old objects that must give way. All who want one claim share its gate, which
    /// keeps the graph linear when many claims are not known yet.
    pub(super) gates: Vec<Vec<usize>>,
    /// For each subject, the gates that its new object waits for.
    pub(super) needs: Vec<Vec<usize>>,
    /// The old objects for which parking is not enough.
    pub(super) deleted_first: HashSet<usize>,
    /// For each subject, the removed objects that its delete would take with it.
    pub(super) takes_along: Vec<Vec<usize>>,
    /// Wanted claims that are taken by something that the plan does not remove.
    pub(super) clashes: Vec<(usize, pb::Diagnostic)>,
    pub(super) diagnostics: Vec<(usize, pb::Diagnostic)>,
}

type Holders<'a> = BTreeMap<&'a str, Vec<(usize, &'a pb::Claim)>>;

struct Resolver<'a> {
    subjects: &'a [Subject],
    /// The claims of objects that the plan removes, and of those that it keeps.
    released: Holders<'a>,
    kept: Holders<'a>,
    /// Who wants each claim that is known.
    wanters: HashMap<&'a str, usize>,
    resolution: Resolution,
}

pub(super) fn resolve(subjects: &[Subject]) -> Resolution {
    let mut resolver = Resolver {
        subjects,
        released: Holders::new(),
        kept: Holders::new(),
        wanters: HashMap::new(),
        resolution: Resolution {
            needs: vec![Vec::new(); subjects.len()],
            takes_along: vec![Vec::new(); subjects.len()],
            ..Resolution::default()
        },
    };
    for (index, subject) in subjects.iter().enumerate() {
        let holders = if subject.is_removed() {
            &mut resolver.released
        } else {
            &mut resolver.kept
        };
        for claim in &subject.held {
            holders.entry(&claim.key).or_default().push((index, claim));
        }
    }
    let mut shared_gates = HashMap::new();
    for (index, subject) in subjects.iter().enumerate() {
        resolver.replace(index);
        for claim in subject.newly_wanted() {
            let gate = if claim.partial {
                *shared_gates
                    .entry(&claim.key)
                    .or_insert_with(|| resolver.possibly_shared(claim))
            } else {
                resolver.shared(index, claim)
            };
            resolver.resolution.needs[index].extend(gate);
        }
        resolver.check_clashes(index);
    }
    for index in (0..subjects.len()).filter(|index| subjects[*index].is_removed()) {
        resolver.cascade(index);
    }
    resolver.resolution
}

impl<'a> Resolver<'a> {
    /// An old object gives way to its successor even if they share nothing that we know of.
    fn replace(&mut self, index: usize) {
        let subject = &self.subjects[index];
        if !subject.is_removed() {
            return;
        }
        let cannot_wait = subject
            .work(Operation::Delete)
            .is_some_and(|work| work.before_commit);
        if cannot_wait {
            self.resolution.deleted_first.insert(index);
        }
        if subject.action == Action::Replace
            && !subject.create_before_destroy
            && (cannot_wait || subject.can_park())
        {
            let gate = self.gate(vec![index]);
            self.resolution.needs[index].extend(gate);
        }
    }

    fn shared(&mut self, wanter: usize, claim: &'a pb::Claim) -> Option<usize> {
        let key = claim.key.as_str();
        let rival = *self.wanters.entry(key).or_insert(wanter);
        if rival != wanter {
            let summary = format!("{} is wanted twice", claim.description);
            let detail = format!(
                "Both `{}` and `{}` would have it.",
                self.address(rival),
                self.address(wanter)
            );
            let problem = pb::Diagnostic::error(summary)
                .with_detail(detail)
                .with_hint("give each a value of its own");
            self.resolution.diagnostics.push((wanter, problem));
            return None;
        }
        if let Some((holder, _)) = self.kept.get(key).and_then(|holders| holders.first()) {
            let problem = pb::Diagnostic::error(format!(
                "{} is held by `{}`",
                claim.description,
                self.address(*holder)
            ))
            .with_hint("choose another value, or apply a change that gives it up first");
            self.resolution.clashes.push((wanter, problem));
            return None;
        }
        let mut giving_way = Vec::new();
        for (holder, held) in self.released.get(key).cloned().unwrap_or_default() {
            let subject = &self.subjects[holder];
            let parking_frees = held.freed_by_parking && subject.can_park();
            if !(holder == wanter && subject.outlives_creation()) {
                giving_way.push(holder);
                if !parking_frees {
                    self.resolution.deleted_first.insert(holder);
                }
            } else if !parking_frees {
                let problem = pb::Diagnostic::error("`create_before_destroy` cannot be honoured")
                    .with_detail(format!(
                        "The old object and the new one would both hold {}.",
                        claim.description
                    ))
                    .with_hint("give the new one another value, or remove `create_before_destroy`");
                self.resolution.diagnostics.push((wanter, problem));
            }
        }
        self.gate(giving_way)
    }

    fn possibly_shared(&mut self, claim: &pb::Claim) -> Option<usize> {
        let matching = self
            .released
            .range(claim.key.as_str()..)
            .take_while(|(key, _)| key.starts_with(&claim.key));
        let mut giving_way = Vec::new();
        for (holder, held) in matching.flat_map(|(_, holders)| holders) {
            let subject = &self.subjects[*holder];
            if held.presumed && subject.create_before_destroy {
                continue;
            }
            if held.freed_by_parking && subject.can_park() {
                giving_way.extend((!subject.outlives_creation()).then_some(*holder));
                continue;
            }
            giving_way.push(*holder);
            if self.resolution.deleted_first.insert(*holder) && subject.outlives_creation() {
                let warning = pb::Diagnostic::warning(
                    "the old object is deleted first, despite `create_before_destroy`",
                )
                .with_detail(
                    "A new object may need what it holds, and that is not known before the run.",
                );
                self.resolution.diagnostics.push((*holder, warning));
            }
        }
        self.gate(giving_way)
    }

    fn check_clashes(&mut self, index: usize) {
        for clash in &self.subjects[index].clashes {
            let key = clash.claim_key.as_str();
            // One that we keep has been reported, with its address.
            if !self.released.contains_key(key) && !self.is_reported(index, key) {
                let problem = clash.diagnostic.clone();
                let problem =
                    problem.unwrap_or_else(|| pb::Diagnostic::error(format!("`{key}` is taken")));
                self.resolution.clashes.push((index, problem));
            }
        }
    }

    fn is_reported(&self, index: usize, key: &str) -> bool {
        self.kept.contains_key(key)
            && self.subjects[index]
                .newly_wanted()
                .any(|claim| claim.key == key)
    }

    fn cascade(&mut self, index: usize) {
        for key in &self.subjects[index].cascades_to {
            for (holder, _) in self.kept.get(key.as_str()).into_iter().flatten() {
                let summary = format!(
                    "deleting `{}` would also delete `{}`",
                    self.subjects[index].address, self.subjects[*holder].address
                );
                let problem = pb::Diagnostic::error(summary).with_hint("keep both, or remove both");
                self.resolution.diagnostics.push((index, problem));
            }
            let removed = self
                .released
                .get(key.as_str())
                .into_iter()
                .flatten()
                .map(|(holder, _)| *holder);
            self.resolution.takes_along[index].extend(removed.filter(|holder| *holder != index));
            // After the commit, the delete would take the new holder with it.
            if let Some(&wanter) = self.wanters.get(key.as_str()) {
                self.resolution.deleted_first.insert(index);
                let gate = self.gate(vec![index]);
                self.resolution.needs[wanter].extend(gate);
            }
        }
    }

    fn gate(&mut self, holders: Vec<usize>) -> Option<usize> {
        if holders.is_empty() {
            return None;
        }
        self.resolution.gates.push(holders);
        Some(self.resolution.gates.len() - 1)
    }

    fn address(&self, index: usize) -> &'a str {
        &self.subjects[index].address
    }
}
