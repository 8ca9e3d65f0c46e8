//! Whole configurations, judged by what OpenTofu makes of them.
//!
//! The cases in `configurations/cases` hold OpenTofu's answers. With `UNDERPIN_RECORD=1`,
//! the real test writes them there instead of checking them.

mod answer;
mod case;
mod real_bridged;
mod tool;

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use case::Case;
use tool::Tool;

#[test]
fn underpin_answers_as_opentofu_did() {
    check_each_file(|_, cases| disagreements(&cases, &Tool::Underpin));
}

#[test]
#[ignore = "needs OpenTofu and its providers"]
fn real_opentofu_answers_as_recorded() {
    let opentofu = Tool::opentofu();
    check_each_file(|file, mut cases| {
        if env::var_os("UNDERPIN_RECORD").is_none() {
            return disagreements(&cases, &opentofu);
        }
        for case in &mut cases {
            let answers = opentofu.play(case);
            for (command, answer) in case.commands_mut().zip(answers) {
                command.recorded = answer.lines;
            }
        }
        fs::write(file, cases.iter().map(Case::to_string).collect::<String>()).unwrap();
        Vec::new()
    });
}

fn check_each_file(check: impl Fn(&Path, Vec<Case>) -> Vec<String> + Sync) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/configurations/cases");
    let files = fs::read_dir(folder).unwrap();
    let files: Vec<PathBuf> = files.map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    let check = &|file: &Path| check(file, case::parse(&fs::read_to_string(file).unwrap()));
    let problems: Vec<_> = thread::scope(|scope| {
        let threads = files.iter().map(|file| scope.spawn(move || check(file)));
        let threads: Vec<_> = threads.collect();
        let results = threads.into_iter().map(|thread| thread.join().unwrap());
        results.flatten().collect()
    });
    let count = problems.len();
    assert!(count == 0, "{}\n{count} cases fail", problems.join("\n"));
}

/// The first of each case, since its later commands build on that one.
fn disagreements(cases: &[Case], tool: &Tool) -> Vec<String> {
    let first = |case: &Case| {
        let mut played = case.commands().zip(tool.play(case)).enumerate();
        played.find_map(|(index, (command, answer))| {
            let is_deliberate = matches!(tool, Tool::Underpin) && !command.ours.is_empty();
            let expected = match is_deliberate {
                true if command.ours == ["nothing"] => &Vec::new(),
                true => &command.ours,
                false => &command.recorded,
            };
            let problem = if is_deliberate && *expected == command.recorded {
                "this is no longer a difference\n".to_owned()
            } else if answer.lines != *expected {
                difference(expected, &answer.lines)
            } else if answer.is_unforeseen {
                "it does not end as the case says\n".to_owned()
            } else {
                return None;
            };
            let (name, number, line) = (&case.name, index + 1, &command.line);
            let said = answer.complaints;
            Some(format!(
                "=== {name}, command {number}\n$ {line}\n{problem}{said}"
            ))
        })
    };
    cases.iter().filter_map(first).collect()
}

fn difference(expected: &[String], found: &[String]) -> String {
    let only = |label, these: &[String], those: &[String]| -> String {
        let lines = these.iter().filter(|line| !those.contains(line));
        lines.map(|line| format!("{label} {line}\n")).collect()
    };
    only("expected:", expected, found) + &only("found:   ", found, expected)
}
