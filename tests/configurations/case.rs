//! The format of the cases.
//!
//! | A line that starts with | Is |
//! |---|---|
//! | `=== ` | The name of a new case, which starts in an empty folder. |
//! | `--- ` | The path of a file, whose text follows. |
//! | `$ ` | A command: see [`Tool`](super::tool::Tool). If it is to fail, ` ?? ` and words of the complaint follow. |
//! | `> ` | OpenTofu's answer. Never write one by hand. |
//! | `! ` | Underpin's whole answer, or `nothing`, where it differs on purpose. List it in `docs/compatibility.md`. |

use std::fmt;

pub(super) struct Case {
    pub(super) name: String,
    pub(super) steps: Vec<Step>,
}

pub(super) enum Step {
    Write { path: String, text: String },
    Run(Command),
}

#[derive(Default)]
pub(super) struct Command {
    pub(super) line: String,
    pub(super) recorded: Vec<String>,
    pub(super) ours: Vec<String>,
}

pub(super) fn parse(text: &str) -> Vec<Case> {
    let mut cases = Vec::new();
    for line in text.lines() {
        let (mark, rest) = line.split_once(' ').unwrap_or((line, ""));
        let rest = rest.to_owned();
        if mark == "===" {
            cases.push(Case {
                name: rest,
                steps: Vec::new(),
            });
            continue;
        }
        let steps = &mut cases.last_mut().expect("a file starts with a case").steps;
        match (mark, steps.last_mut()) {
            ("---", _) => steps.push(Step::Write {
                path: rest,
                text: String::new(),
            }),
            ("$", _) => steps.push(Step::Run(Command {
                line: rest,
                ..Command::default()
            })),
            (_, Some(Step::Write { text, .. })) => text.extend([line, "\n"]),
            (">", Some(Step::Run(command))) => command.recorded.push(rest),
            ("!", Some(Step::Run(command))) => command.ours.push(rest),
            _ => assert!(line.is_empty(), "a stray line: {line}"),
        }
    }
    cases
}

impl Case {
    pub(super) fn commands(&self) -> impl Iterator<Item = &Command> {
        self.steps.iter().filter_map(|step| match step {
            Step::Run(command) => Some(command),
            Step::Write { .. } => None,
        })
    }

    pub(super) fn commands_mut(&mut self) -> impl Iterator<Item = &mut Command> {
        self.steps.iter_mut().filter_map(|step| match step {
            Step::Run(command) => Some(command),
            Step::Write { .. } => None,
        })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "=== {}", self.name)?;
        for step in &self.steps {
            match step {
                Step::Write { path, text } => write!(f, "--- {path}\n{text}")?,
                Step::Run(command) => {
                    writeln!(f, "$ {}", command.line)?;
                    for (mark, lines) in [('>', &command.recorded), ('!', &command.ours)] {
                        for line in lines {
                            writeln!(f, "{mark} {line}")?;
                        }
                    }
                }
            }
        }
        writeln!(f)
    }
}
