//! Runs the target that `UNDERPIN_FUZZ_TARGET` names under libFuzzer. Start it through `run.sh`.
#![no_main]

use std::sync::LazyLock;

use underpin_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("UNDERPIN_FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("there is no fuzz target {name:?}"))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| (TARGET.run)(input));
