//! Terraform's habits: those that work here, and those that must be refused by name.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::error::{ContextKind, ErrorKind};

use super::Arguments;
use crate::exit::{Failure, Result};
use crate::workspace::Workspace;

const TERRAFORM_COMMANDS: &str = "fmt force-unlock get graph login logout metadata modules mv \
    providers push query refresh replace-provider taint test untaint";
const TERRAFORM_FLAGS: &str = "backend backend-config backup compact-warnings concise dry-run \
    exclude force-copy from-module generate-config-out get id ignore-remote-version json lock \
    lock-timeout lockfile migrate-state no-tests out plugin-dir reconfigure refresh-only replace \
    show-sensitive state state-out target test-directory upgrade";

/// Rewrites Go's spellings (`-flag`, `-switch=true`) as the parser expects them.
pub(crate) fn normalise(words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut command = Arguments::command();
    command.build();
    let mut words = words.into_iter();
    let mut normal = Vec::from_iter(words.next());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        if text == "--" {
            normal.push(word);
            break;
        }
        let Some(flag) = text.strip_prefix('-').filter(|flag| flag.len() > 1) else {
            normal.push(word);
            continue;
        };
        let flag = flag.strip_prefix('-').unwrap_or(flag);
        let (name, value) = flag
            .split_once('=')
            .map_or((flag, None), |(name, value)| (name, Some(value)));
        let mut long = OsString::from(format!("--{name}"));
        match (values_taken(&command, name), value) {
            (Some((0, 0)), Some("true")) => normal.push(long),
            (Some((0, 0)), Some("false")) => normal.retain(|earlier| *earlier != long),
            // Joined, so that a value that starts with a dash is not taken for a flag.
            (Some((1, _)), None) => {
                long.extend(
                    words
                        .next()
                        .into_iter()
                        .flat_map(|value| ["=".into(), value]),
                );
                normal.push(long);
            }
            _ if text.starts_with("--") => normal.push(word),
            _ => normal.push(OsString::from_iter(["-".into(), word])),
        }
    }
    normal.extend(words);
    normal
}

/// The least and most values that a flag of this name takes, in whichever command has it.
fn values_taken(command: &clap::Command, name: &str) -> Option<(usize, usize)> {
    match command
        .get_arguments()
        .find(|flag| flag.get_long() == Some(name))
    {
        Some(flag) => flag
            .get_num_args()
            .map(|range| (range.min_values(), range.max_values())),
        None => command
            .get_subcommands()
            .find_map(|inner| values_taken(inner, name)),
    }
}

pub(super) fn explain(error: &clap::Error) -> Failure {
    let culprit = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let among = |names: &str, name: &str| names.split_whitespace().any(|each| each == name);
    let text = error.render().to_string();
    match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let name = culprit(ContextKind::InvalidSubcommand);
            if among(TERRAFORM_COMMANDS, &name) {
                return Failure::new(format!("Terraform's `{name}` command is not supported"))
                    .hint("`underpin -help` lists the commands");
            }
        }
        ErrorKind::UnknownArgument => {
            let flag = culprit(ContextKind::InvalidArg);
            if let Some(name) = flag
                .strip_prefix("--")
                .filter(|name| among(TERRAFORM_FLAGS, name))
            {
                return Failure::new(format!(
                    "Terraform's `-{name}` flag is not supported by this command"
                ))
                .hint("leave it out; `-help` lists the flags");
            }
        }
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            return Failure::new("a command is needed").detail(text);
        }
        _ => {}
    }
    let text = text.strip_prefix("error: ").unwrap_or(&text);
    let (summary, rest) = text.split_once('\n').unwrap_or((text, ""));
    let rest: Vec<_> = rest
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    Failure::new(summary).detail(rest.join("\n"))
}

/// These would make Terraform plan something else, so going on without them is not safe.
pub(crate) fn refuse_terraform_environment(workspace: &Workspace, command: &str) -> Result<()> {
    for name in ["TF_CLI_ARGS", &format!("TF_CLI_ARGS_{command}")] {
        if workspace.setting(name).is_some() {
            return Err(Failure::new(format!("{name} is not supported"))
                .hint("unset it, and give its flags on the command line"));
        }
    }
    Ok(())
}
