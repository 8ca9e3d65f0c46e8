use crate::{Coverage, Invariant, Sabotage, Scenario, Story};

const SEEDS: u64 = 300;

/// A campaign that never got into one of these would prove too little.
const SITUATIONS: &[&str] = &[
    "append repeated",
    "create adopted what it had made",
    "create undone",
    "deferred change evaluated",
    "job offered again",
    "journal compacted",
    "lease ran out",
    "limit shared to the full",
    "message duplicated",
    "message late",
    "message lost",
    "outsider recycled the id of a thing of ours",
    "owed delete planned again",
    "parking undone",
    "paused run resumed",
    "planner crashed",
    "planner stalled",
    "run committed",
    "run committed with owed work",
    "run kept",
    "run needed attention",
    "run partly rolled back",
    "run paused",
    "run rolled back",
    "run taken over",
    "run turned while steps ran",
    "second delivery refused",
    "stale worker refused",
    "step ran out of attempts",
    "steps batched",
    "store crashed",
    "store stalled",
    "superseded planner fenced",
    "sweep removed a leftover",
    "update undone",
    "worker crashed",
    "worker found an outsider at its id",
    "worker stalled",
    "write landed after its run had ended",
    "write met a conflict",
];

fn play(seed: u64, sabotage: Option<Sabotage>, traced: bool) -> Story {
    let scenario = Scenario {
        seed,
        sabotage,
        traced,
    };
    scenario.play()
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    let number = text.parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

/// Prints the seed's whole story, and fails if it breaks an invariant.
fn tell(seed: u64) {
    let story = play(seed, None, true);
    println!("{}", story.trace.join("\n"));
    if let Some(violation) = story.violation {
        panic!(
            "seed {seed} breaks {violation}\nreplay it with: \
             UNDERPIN_SIMULATION_SEED={seed} cargo test -p underpin-simulation every_seed"
        );
    }
}

#[test]
fn every_seed_keeps_every_invariant() {
    if let Some(seed) = setting("UNDERPIN_SIMULATION_SEED") {
        return tell(seed);
    }
    let seeds = setting("UNDERPIN_SIMULATION_SEEDS").unwrap_or(SEEDS);
    let mut coverage = Coverage::new();
    for seed in 0..seeds {
        let story = play(seed, None, false);
        if let Some(violation) = story.violation {
            tell(seed);
            panic!("seed {seed} broke {violation}, but not when it was played again");
        }
        for (situation, times) in story.coverage {
            *coverage.entry(situation).or_default() += times;
        }
    }
    println!("{seeds} seeds: {coverage:#?}");
    if seeds >= SEEDS {
        assert_eq!(Vec::from_iter(coverage.into_keys()), SITUATIONS);
    }
}

#[test]
fn a_seed_plays_out_the_same_every_time() {
    for seed in 0..10 {
        let story = play(seed, None, true);
        assert_eq!(story, play(seed, None, true));
        assert_eq!(story.coverage, play(seed, None, false).coverage);
        assert_ne!(story.trace, play(seed + 1, None, true).trace);
    }
}

/// Some seed must break the invariant, again on replay, and only because of the sabotage.
fn assert_caught(sabotage: Sabotage, invariant: Invariant) {
    let (seed, violation) = (0..SEEDS)
        .filter_map(|seed| Some((seed, play(seed, Some(sabotage), false).violation?)))
        .find(|(_, violation)| violation.invariant == invariant)
        .unwrap_or_else(|| panic!("{sabotage:?} never broke {invariant:?}"));
    println!("{sabotage:?}: seed {seed} breaks {violation}");
    assert_eq!(play(seed, Some(sabotage), true).violation, Some(violation));
    assert_eq!(play(seed, None, false).violation, None);
}

#[test]
fn without_the_journal_write_before_a_create_there_are_orphans_and_duplicates() {
    assert_caught(Sabotage::NoCheckpoint, Invariant::NoOrphan);
    assert_caught(Sabotage::NoCheckpoint, Invariant::NoDuplicate);
}

#[test]
fn without_the_ownership_check_foreign_things_are_touched() {
    assert_caught(Sabotage::NoOwnershipCheck, Invariant::NothingForeignTouched);
}

#[test]
fn without_fencing_a_superseded_planner_spoils_the_journal() {
    assert_caught(Sabotage::NoFencing, Invariant::ReplayEqualsLive);
}
