//! Asks OpenTofu about all cases at once.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use super::{Case, ERROR, FILES, Observation, UNKNOWNS, spell, suite};

const SEPARATOR: &str = "\"@@@\"\n";

/// What the command printed: its output, then its diagnostics.
fn tofu(folder: &Path, arguments: &[&str], input: &str) -> (String, String) {
    let program = std::env::var("UNDERPIN_TEST_TOFU").expect("UNDERPIN_TEST_TOFU names tofu");
    write(folder, "input", input);
    let output = Command::new(program)
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .env("HOME", folder)
        .stdin(File::open(folder.join("input")).unwrap())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (text(&output.stdout), text(&output.stderr))
}

fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// Gives the case a file of its own, so that an error names it. Returns how to refer to its value.
fn declare(folder: &Path, number: usize, case: &Case) -> String {
    let name = format!("case{number}");
    let (text, reference) = match case.parts() {
        (expression, None) => (
            format!("locals {{\n{name} = {expression}\n}}\n"),
            format!("local.{name}"),
        ),
        (expression, Some(ty)) => {
            let module =
                format!("variable \"v\" {{\ntype = {ty}\n}}\noutput \"v\" {{\nvalue = var.v\n}}\n");
            write(folder, &format!("{name}/{name}.tf"), module);
            (
                format!("module \"{name}\" {{\nsource = \"./{name}\"\nv = {expression}\n}}\n"),
                format!("module.{name}.v"),
            )
        }
    };
    write(folder, &format!("{name}.tf"), text);
    reference
}

/// The cases that errors point at.
fn blamed(diagnostics: &str) -> BTreeSet<usize> {
    let errors = diagnostics.split("Error: ").skip(1);
    let numbers = errors.filter_map(|error| {
        let after_word = error.split("case").skip(1);
        after_word
            .filter_map(|rest| rest.split_once(".tf")?.0.parse().ok())
            .next()
    });
    numbers.collect()
}

fn observe(cases: &[&mut Case]) -> BTreeMap<usize, Observation> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for (name, content) in FILES {
        write(folder, name, content);
    }
    for (name, ty) in UNKNOWNS {
        let variable = format!("variable \"{name}\" {{\ntype = {ty}\n}}\n");
        write(folder, &format!("{name}.tf"), variable);
    }
    let mut references: BTreeMap<usize, String> = (cases.iter().enumerate())
        .map(|(number, case)| (number, declare(folder, number, case)))
        .collect();
    // An error can hide those of later stages, so cases are removed until none fails.
    for command in ["get", "console"] {
        loop {
            let (_, diagnostics) = tofu(folder, &[command, "-no-color"], "");
            let failed = blamed(&diagnostics);
            if failed.is_empty() {
                assert!(!diagnostics.contains("Error: "), "{diagnostics}");
                break;
            }
            for number in failed {
                references.remove(&number);
                fs::remove_file(folder.join(format!("case{number}.tf"))).unwrap();
            }
        }
    }
    let mut script = String::new();
    for it in references.values() {
        let json = format!("try(nonsensitive(jsonencode({it})), null)");
        // `issensitive` will not tell about an unknown, but its mark passes to the other arm.
        let sensitive = format!("issensitive(true ? null : {it})");
        for line in [it, &format!("type({it})"), &sensitive, &json] {
            writeln!(script, "{SEPARATOR}{line}").unwrap();
        }
    }
    let (output, diagnostics) = tofu(folder, &["console", "-no-color"], &script);
    let answers: Vec<_> = output.split(SEPARATOR).skip(1).map(str::trim_end).collect();
    assert_eq!(answers.len(), references.len() * 4, "{diagnostics}");
    let observations = answers.chunks(4).map(|answer| Observation {
        value: answer[0].to_owned(),
        ty: answer[1].to_owned(),
        sensitive: answer[2] == "true",
        json: answer[3].to_owned(),
    });
    references.into_keys().zip(observations).collect()
}

#[test]
#[ignore = "needs OpenTofu"]
fn the_recordings_are_what_opentofu_answers() {
    let mut suite = suite();
    let mut cases: Vec<_> = suite.iter_mut().flat_map(|(_, cases)| cases).collect();
    let mut outdated = String::new();
    // OpenTofu's time grows faster than the size of a configuration.
    for batch in cases.chunks_mut(400) {
        let observations = observe(batch);
        for (number, case) in batch.iter_mut().enumerate() {
            let live = observations.get(&number);
            let live = live.map_or(ERROR.to_owned(), Observation::line);
            if live != case.recorded {
                writeln!(
                    outdated,
                    "{}\n  was {}\n  now {live}",
                    case.text, case.recorded
                )
                .unwrap();
                case.recorded = live;
            }
        }
    }
    if std::env::var_os("UNDERPIN_RECORD").is_none() {
        return assert!(outdated.is_empty(), "{outdated}");
    }
    for (path, cases) in suite {
        fs::write(path, spell(&cases)).unwrap();
    }
}

#[test]
#[ignore = "needs OpenTofu"]
fn underpin_has_the_functions_that_opentofu_lists() {
    let folder = tempfile::tempdir().unwrap();
    let (output, _) = tofu(folder.path(), &["metadata", "functions", "-json"], "");
    let listing: serde_json::Value = serde_json::from_str(&output).unwrap();
    let listed = listing["function_signatures"].as_object().unwrap().keys();
    let listed: BTreeSet<_> = listed
        .map(|name| name.trim_start_matches("core::"))
        .collect();
    assert_eq!(
        crate::eval::function_names().collect::<BTreeSet<_>>(),
        listed
    );
}
