mod drawing;
mod plans;
mod processes;
mod real_providers;
mod values;

use underpin_values::Value;

/// Untyped, as a literal in a file would be.
macro_rules! value {
    ($($json:tt)+) => { underpin_values::Value::from_json(&serde_json::json!($($json)+)) };
}
use value;

fn paths(paths: &[underpin_values::Path]) -> Vec<String> {
    paths.iter().map(ToString::to_string).collect()
}

#[track_caller]
fn assert_same(actual: &Value, expected: &Value) {
    assert!(actual.same_data(expected), "{actual}\nis not\n{expected}");
}
