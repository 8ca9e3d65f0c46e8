//! Every bound on a configuration. `docs/language.md` lists the same numbers.

pub(crate) const FILE_BYTES: usize = 4 << 20;
/// Blocks, brackets, conditionals and directives within one another. Bounds the parser's stack.
pub(crate) const NESTING: usize = 64;
/// Bounds the evaluator's stack, which grows further when a template renders another.
pub(crate) const EVALUATION_DEPTH: usize = 160;
/// Rounds of `for` and `dynamic`, and templates rendered, for one instance or named value.
pub(crate) const ITERATIONS: usize = 1_000_000;
pub(crate) const STRING_BYTES: usize = 16 << 20;
pub(crate) const VALUE_DEPTH: usize = 100;
pub(crate) const VALUE_ELEMENTS: usize = 20_000_000;
pub(crate) const MODULE_DEPTH: usize = 32;
pub(crate) const MODULE_CALLS: usize = 5_000;
/// Resource instances and module instances together.
pub(crate) const INSTANCES: usize = 200_000;
/// Variables, locals, outputs and the like, counted in every module instance.
pub(crate) const NODES: usize = 5_000_000;
/// Longer lines are left out of a diagnostic, or a file of one line would be repeated in each.
pub(crate) const QUOTED_BYTES: usize = 16 << 10;
/// Past this many, more diagnostics help nobody.
pub(crate) const DIAGNOSTICS: usize = 100;
