//! Plans changes and drives runs.
