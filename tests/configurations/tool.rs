//! Plays a case with either tool.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

use super::answer;
use super::case::{Case, Step};
use crate::support::process::{self, Output};
use crate::support::{Process, setting};

/// | Command | Answer |
/// |---|---|
/// | `plan FLAGS` | The saved plan, from `show -json`. |
/// | `apply FLAGS` | That, and the state once the plan is applied. |
/// | `show` | The state. |
/// | `console FLAGS <<< TEXT`, `workspace list`, `workspace show` | What it prints. |
/// | `run ARGUMENTS`, `validate`, `import`, other `workspace` commands | Only whether it fails. |
/// | `cat FILE` | The file's text. |
/// | `edit OLD => NEW` in `main.tf`, `rm FILE`, `link FILE TARGET`, `windows FILE` | None. |
///
/// Environment variables may precede a command, as in a shell.
pub(super) enum Tool {
    Underpin,
    OpenTofu { binary: String, providers: String },
}

pub(super) struct Answer {
    pub(super) lines: Vec<String>,
    /// It failed although the case expects no complaint, or the reverse, or about something else.
    pub(super) is_unforeseen: bool,
    pub(super) complaints: String,
}

pub(super) struct Folder<'a> {
    tool: &'a Tool,
    root: TempDir,
    pub(super) environment: Vec<(String, String)>,
    is_initialised: bool,
}

impl Tool {
    pub(super) fn opentofu() -> Self {
        Self::OpenTofu {
            binary: setting("UNDERPIN_TEST_TOFU"),
            providers: setting("UNDERPIN_TEST_PROVIDERS"),
        }
    }

    pub(super) fn empty_folder(&self) -> Folder<'_> {
        Folder {
            tool: self,
            root: TempDir::new().unwrap(),
            environment: Vec::new(),
            is_initialised: false,
        }
    }

    /// One answer for each command.
    pub(super) fn play(&self, case: &Case) -> Vec<Answer> {
        let mut folder = self.empty_folder();
        let mut answers = Vec::new();
        for step in &case.steps {
            match step {
                Step::Write { path, text } => folder.write(path, text),
                Step::Run(command) => answers.push(folder.answer(command)),
            }
        }
        answers
    }
}

impl Folder<'_> {
    pub(super) fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join("files").join(relative)
    }

    pub(super) fn write(&mut self, path: &str, text: &str) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self.is_initialised = false;
    }

    fn answer(&mut self, command: &super::case::Command) -> Answer {
        let line = command.line.as_str();
        let (line, foreseen) = (line.split_once(" ?? "))
            .map_or((line, None), |(line, complaint)| (line, Some(complaint)));
        let mut words = line.split(' ').peekable();
        let variables = words.peeking_take_while(|word| word.contains('='));
        let variables = variables.filter_map(|word| word.split_once('='));
        self.environment = variables.map(|(a, b)| (a.into(), b.into())).collect();

        let mut lines = Vec::new();
        let (verb, rest) = (words.next().unwrap(), words.join(" "));
        let complaints = self.perform(verb, &rest, &mut lines).err();
        lines.extend(complaints.is_some().then(|| "error".to_owned()));
        let is_unforeseen = match (foreseen, &complaints) {
            (Some(foreseen), Some(said)) => !said.split_whitespace().join(" ").contains(foreseen),
            // Where the tools differ on purpose, only one of them may fail.
            (Some(_), None) => command.ours.is_empty(),
            (None, said) => said.is_some(),
        };
        Answer {
            lines,
            is_unforeseen,
            complaints: complaints.unwrap_or_default(),
        }
    }

    fn perform(&mut self, verb: &str, rest: &str, lines: &mut Vec<String>) -> Result<(), String> {
        match verb {
            "edit" => {
                let (old, new) = rest.split_once(" =>").unwrap();
                let text = fs::read_to_string(self.path("main.tf")).unwrap();
                assert!(text.contains(old), "there is no `{old}` to edit");
                self.write("main.tf", &text.replace(old, new.trim_start()));
            }
            "rm" => fs::remove_file(self.path(rest)).map_err(|error| error.to_string())?,
            "link" => {
                let (file, target) = rest.split_once(' ').unwrap();
                std::os::unix::fs::symlink(target, self.path(file)).unwrap();
            }
            "windows" => {
                let text = fs::read_to_string(self.path(rest)).unwrap();
                let text = text.trim_end().replace('\n', "\r\n").replace("  ", "\t");
                self.write(rest, &format!("\u{feff}{text}"));
            }
            "cat" => lines.push(match fs::read_to_string(self.path(rest)) {
                Ok(text) => format!("{text:?}"),
                Err(_) => "no such file".to_owned(),
            }),
            "plan" | "apply" => {
                self.run(&format!("plan -input=false -out=saved {rest}"), "")?;
                lines.extend(answer::plan(&self.json("show -json saved")?));
                if verb == "apply" {
                    self.run("apply saved", "")?;
                    self.perform("show", "", lines)?;
                }
            }
            "show" => lines.extend(answer::state(&self.json("show -json")?)),
            "console" => {
                let (flags, input) = rest.split_once("<<< ").unwrap();
                lines.extend(printed(&self.run(&format!("console {flags}"), input)?));
            }
            "workspace" if ["list", "show"].contains(&rest) => {
                lines.extend(printed(&self.run(&format!("workspace {rest}"), "")?));
            }
            "run" => drop(self.run(rest, "")?),
            "validate" | "import" | "workspace" => drop(self.run(&format!("{verb} {rest}"), "")?),
            _ => panic!("there is no command `{verb}`"),
        }
        Ok(())
    }

    pub(super) fn json(&mut self, arguments: &str) -> Result<Value, String> {
        let output = self.run(arguments, "")?;
        serde_json::from_str(&output.stdout).map_err(|error| format!("{error}\n{output}"))
    }

    pub(super) fn run(&mut self, arguments: &str, input: &str) -> Result<Output, String> {
        let mut command = match self.tool {
            Tool::Underpin => process::underpin(),
            Tool::OpenTofu { binary, providers } => {
                if !std::mem::replace(&mut self.is_initialised, true) {
                    let init = self.run(&format!("init -plugin-dir={providers}"), "");
                    init.inspect_err(|_| self.is_initialised = false)?;
                }
                let mut command = Command::new(binary);
                command.env_clear();
                if !arguments.starts_with("workspace") {
                    command.env("TF_CLI_ARGS", "-no-color");
                }
                command
            }
        };
        command
            .args(arguments.split_whitespace())
            .current_dir(self.path(""))
            .env("HOME", self.root.path())
            .env("PATH", "/usr/bin:/bin")
            .envs(self.environment.clone());
        let mut process = Process::spawn(&mut command, self.root.path());
        if !input.is_empty() {
            process.type_line(input);
        }
        match process.finish() {
            output if output.code == Some(0) => Ok(output),
            output => {
                assert_eq!(output.code, Some(1), "{output}");
                Err(output.stderr)
            }
        }
    }
}

fn printed(output: &Output) -> impl Iterator<Item = String> {
    let lines = output.stdout.lines().filter(|line| !line.is_empty());
    lines.map(str::to_owned)
}
