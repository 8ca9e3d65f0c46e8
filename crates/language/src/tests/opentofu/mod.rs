//! Expressions, and what OpenTofu makes of them.
//!
//! A file in this folder holds cases: an expression, then `=> ` and the answer recorded from
//! `tofu console`. `EXPRESSION as TYPE` passes the value to a variable of that type. A deliberate
//! difference has a further line, `!= TOPIC => ` and Underpin's answer, where the topic is a row of
//! docs/compatibility.md. `var.s` and the others in [`UNKNOWNS`] have no value yet.
//!
//! To add a case, write the expression and a bare `=>`, then run the `real_` test of this module
//! with `UNDERPIN_RECORD=1`.

mod ours;
mod real_tofu;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

/// The variables that the cases may read, and their types.
const UNKNOWNS: [(&str, &str); 10] = [
    ("any", "any"),
    ("b", "bool"),
    ("l", "list(string)"),
    ("m", "map(string)"),
    ("n", "number"),
    ("o", "object({ a = string, b = number })"),
    ("objects", "list(object({ a = string }))"),
    ("s", "string"),
    ("set", "set(string)"),
    ("t", "tuple([string, number])"),
];

/// The files that the cases may read.
const FILES: [(&str, &[u8]); 9] = [
    ("conf/.hidden", b""),
    ("conf/a.txt", "héllo\n".as_bytes()),
    ("conf/b.bin", b"\xff\x00"),
    ("conf/key.pem", include_bytes!("test-key.pem")),
    ("conf/sub/c.txt", b"c"),
    ("conf/sub/deep/d.yml", b"d"),
    ("t/crlf.tpl", b"a\r\n${x}\r\n"),
    (
        "t/hosts.tpl",
        b"%{ for h in x ~}\n- ${upper(h)}\n%{ endfor ~}\n",
    ),
    ("t/value.tpl", b"${x}"),
];

const ERROR: &str = "error";

struct Case {
    /// The comments and blank lines above it.
    heading: String,
    text: String,
    recorded: String,
    /// The topic, and Underpin's answer.
    difference: Option<(String, String)>,
}

impl Case {
    /// The expression, and the type to convert it to.
    fn parts(&self) -> (&str, Option<&str>) {
        match self.text.rsplit_once(" as ") {
            Some((expression, ty)) => (expression, Some(ty)),
            None => (&self.text, None),
        }
    }
}

/// All that the console can tell about a value, as it prints it.
struct Observation {
    value: String,
    ty: String,
    sensitive: bool,
    /// The value as JSON with its secrets revealed, if it is known.
    json: String,
}

impl Observation {
    fn line(&self) -> String {
        let squeezed = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        // In a heredoc the layout is part of the value.
        let mut line = if self.value.contains("EOT") {
            self.value.replace('\n', "⏎").replace('\r', "␍")
        } else {
            squeezed(&self.value)
        };
        write!(line, " :: {}", squeezed(&self.ty)).unwrap();
        if self.value.contains("(sensitive value)") {
            write!(line, " :: {}", self.json).unwrap();
        } else if self.sensitive {
            line += " :: sensitive";
        }
        line
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/opentofu")
}

fn suite() -> Vec<(PathBuf, Vec<Case>)> {
    let paths = fs::read_dir(folder()).unwrap();
    let paths: BTreeSet<_> = paths.map(|entry| entry.unwrap().path()).collect();
    paths
        .into_iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "txt"))
        .map(|path| {
            let cases = parse(&fs::read_to_string(&path).unwrap());
            (path, cases)
        })
        .collect()
}

fn cases() -> impl Iterator<Item = Case> {
    suite().into_iter().flat_map(|(_, cases)| cases)
}

fn parse(file: &str) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    let (mut heading, mut text) = (String::new(), Vec::new());
    for line in file.lines() {
        if let Some(recorded) = line.strip_prefix("=>") {
            cases.push(Case {
                heading: std::mem::take(&mut heading),
                text: std::mem::take(&mut text).join("\n"),
                recorded: recorded.trim_start().to_owned(),
                difference: None,
            });
        } else if let Some(difference) = line.strip_prefix("!= ") {
            let (topic, ours) = difference.split_once(" => ").unwrap();
            cases.last_mut().unwrap().difference = Some((topic.to_owned(), ours.to_owned()));
        } else if text.is_empty() && (line.is_empty() || line.starts_with('#')) {
            writeln!(heading, "{line}").unwrap();
        } else {
            text.push(line);
        }
    }
    assert!(text.is_empty(), "the last case has no answer: {text:?}");
    cases
}

fn spell(cases: &[Case]) -> String {
    let mut file = String::new();
    for case in cases {
        writeln!(file, "{}{}\n=> {}", case.heading, case.text, case.recorded).unwrap();
        if let Some((topic, ours)) = &case.difference {
            writeln!(file, "!= {topic} => {ours}").unwrap();
        }
    }
    file
}

#[test]
fn expressions_give_the_recorded_answers() {
    let mut failures = String::new();
    for case in cases() {
        let expected = case.difference.as_ref();
        let expected = expected.map_or(&case.recorded, |(_, ours)| ours);
        let found = ours::answer(&case);
        if found != *expected {
            writeln!(failures, "{}\n  want {expected}\n  have {found}", case.text).unwrap();
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn each_deliberate_difference_is_one_and_is_listed() {
    let page = include_str!("../../../../../docs/compatibility.md");
    let section = page
        .split("\n## ")
        .find(|part| part.starts_with("Expressions"));
    let rows = section
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("| "));
    let listed: BTreeSet<_> = (rows.skip(1))
        .map(|row| row.split('|').nth(1).unwrap().trim().to_owned())
        .collect();
    let mut shown = BTreeSet::new();
    for case in cases() {
        if let Some((topic, ours)) = case.difference {
            assert_ne!(ours, case.recorded, "{} no longer differs", case.text);
            shown.insert(topic);
        }
    }
    assert_eq!(shown, listed);
}

#[test]
fn no_case_is_there_twice() {
    let mut seen = BTreeSet::new();
    for case in cases() {
        assert!(seen.insert(case.text.clone()), "{}", case.text);
    }
}

#[test]
fn every_function_has_a_case_that_succeeds() {
    let good: Vec<_> = cases().filter(|case| case.recorded != ERROR).collect();
    let words = good.iter().flat_map(|case| {
        let before_brackets = case
            .text
            .split_inclusive('(')
            .filter_map(|part| part.strip_suffix('('));
        before_brackets.filter_map(|part| part.rsplit(|c: char| !c.is_alphanumeric()).next())
    });
    let called: BTreeSet<_> = words.collect();
    let missing: Vec<_> = crate::eval::function_names()
        .filter(|name| !called.contains(name))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn only_a_whole_line_asks_for_a_type() {
    let query = crate::eval::type_query;
    assert_eq!(query(" type( [1, 2] )").as_deref(), Some("[1, 2]"));
    for line in ["[type(1)]", "type(1) == type(2)", "type(1, 2)", "type("] {
        assert_eq!(query(line), None, "{line}");
    }
}
