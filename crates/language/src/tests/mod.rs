//! Text in, text out. A fixture is `main.tf`, followed by other files that each start with `#- PATH`.

mod api;
mod bounds;
mod harness;
mod opentofu;

use harness::{Files, run};

/// Runs each `=== TITLE` case of a file, and compares with what follows its `---` line.
fn check_cases(cases: &str) {
    let mut failures = String::new();
    for case in cases.split("=== ").skip(1) {
        let (title, rest) = case.split_once('\n').unwrap();
        let (fixture, expected) = rest.split_once("\n---\n").unwrap();
        let as_saved_on_windows = Files::new(fixture)
            .map(|text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")));
        let actual = run(Files::new(fixture));
        if actual != expected.trim_end() {
            failures += &format!("=== {title}\n{actual}\n");
        }
        assert_eq!(run(as_saved_on_windows), actual, "{title}");
        assert!(
            !actual.contains("hunter2"),
            "{title} shows a secret:\n{actual}"
        );
    }
    assert!(
        failures.is_empty(),
        "these cases now give:\n{failures}=== end"
    );
}

#[test]
fn syntax() {
    check_cases(include_str!("cases/syntax.txt"));
}

#[test]
fn variables() {
    check_cases(include_str!("cases/variables.txt"));
}

#[test]
fn resources() {
    check_cases(include_str!("cases/resources.txt"));
}

#[test]
fn blocks() {
    check_cases(include_str!("cases/blocks.txt"));
}

#[test]
fn conditions() {
    check_cases(include_str!("cases/conditions.txt"));
}

#[test]
fn refactoring() {
    check_cases(include_str!("cases/refactoring.txt"));
}

#[test]
fn provisioners() {
    check_cases(include_str!("cases/provisioners.txt"));
}

#[test]
fn targets() {
    check_cases(include_str!("cases/targets.txt"));
}

#[test]
fn evaluation() {
    check_cases(include_str!("cases/evaluation.txt"));
}

#[test]
fn modules() {
    check_cases(include_str!("cases/modules.txt"));
}
