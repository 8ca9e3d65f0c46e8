//! Holds each batch of a rolling change back until the one before it has passed its checks.

use underpin_proto::Operation;
use underpin_proto::step::Phase;

use super::{Builder, Subject};

#[derive(Default)]
pub(super) struct Batch {
    /// Its members whose steps are not all listed yet.
    unfinished: usize,
    last_steps: Vec<u32>,
    /// The step that is done once all its members are.
    passed: Option<u32>,
}

pub(super) fn of(subjects: &[Subject]) -> Vec<Batch> {
    let mut batches: Vec<Batch> = Vec::new();
    for number in subjects.iter().filter_map(|subject| subject.batch) {
        batches.resize_with(batches.len().max(number + 1), Batch::default);
        batches[number].unfinished += 1;
    }
    batches
}

impl Builder<'_> {
    /// Lists a batch member's check. Returns what its dependents must wait for.
    pub(super) fn check(&mut self, index: usize, mut last: Vec<u32>) -> Vec<u32> {
        let subject = &self.subjects[index];
        let Some(number) = subject.batch else {
            return last;
        };
        if let Some(work) = subject.work(Operation::Check) {
            last = vec![self.push(Some(index), work.clone(), last)];
        }
        let batch = &mut self.batches[number];
        batch.last_steps.extend(&last);
        batch.unfinished -= 1;
        if batch.unfinished == 0 {
            let steps = std::mem::take(&mut batch.last_steps);
            self.batches[number].passed = self.delay(steps);
        }
        last
    }

    /// What a subject's step waits for because of its batch.
    pub(super) fn turn(&mut self, index: usize, operation: Operation) -> Option<u32> {
        let number = self.subjects[index].batch;
        let previous = number
            .filter(|_| self.phase == Phase::Apply)?
            .checked_sub(1)?;
        let passed = self.batches[previous].passed;
        // A command may have to precede the removal of something else, and takes nothing down.
        if passed.is_none() && operation != Operation::Provision {
            self.out_of_turn.get_or_insert(index);
        }
        passed
    }
}
