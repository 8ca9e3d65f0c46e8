//! Commands and flags.

mod habits;
mod state;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, Parser, Subcommand, ValueEnum};
use underpin_proto::{self as pb, variable_argument::Kind};

use crate::commands::{doctor, health, setup, tokens, ui};
use crate::exit::Result;
use crate::session::STACK;
use crate::terminal;
use crate::workspace::Workspace;
pub(crate) use habits::{normalise, refuse_terraform_environment};
pub(crate) use state::{
    Destination, KeyCommand, RunCommand, StackCommand, StateCommand, StoreCommand,
};

/// Runs Terraform files for Proxmox VE, Cloud Director and NetBox as transactions.
#[derive(Debug, Parser)]
#[command(
    name = "underpin",
    version,
    args_override_self = true,
    after_help = "Flags take one dash or two. New here? Try `underpin demo`."
)]
pub(crate) struct Arguments {
    /// Work as if started in this folder
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    pub(crate) chdir: Option<PathBuf>,
    /// The stack of the deployment to work on [default: UNDERPIN_STACK]
    #[arg(long, global = true, value_name = "NAME", display_order = 100, value_parser = stack_name)]
    stack: Option<String>,
    /// Print plain text
    #[arg(long, global = true, display_order = 100)]
    no_color: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Check the files; local modules and native providers need no installing
    Init(Input),
    /// Check the files without contacting any server
    Validate,
    /// Show what an apply would change
    Plan {
        #[command(flatten)]
        planning: Planning,
        /// Plan to remove everything
        #[arg(long)]
        destroy: bool,
        /// Exit with 2 if there are changes
        #[arg(long)]
        detailed_exitcode: bool,
    },
    /// Make the changes, as one transaction
    Apply {
        #[command(flatten)]
        applying: Applying,
        /// Remove everything
        #[arg(long)]
        destroy: bool,
    },
    /// Remove everything that is in state
    Destroy(Applying),
    /// Print the outputs, or one of them
    Output {
        name: Option<String>,
        /// Print JSON, sensitive values included
        #[arg(long)]
        json: bool,
        /// Print a string, number or bool as it is
        #[arg(long, requires = "name", conflicts_with = "json")]
        raw: bool,
    },
    /// Print the state
    Show,
    /// List, show or forget resources
    #[command(subcommand)]
    State(StateCommand),
    /// Open the web console on the local state
    Ui(ui::Arguments),
    /// Look at runs, and settle one that is open
    #[command(subcommand)]
    Run(RunCommand),
    /// List, show, remove, move or push stacks
    #[command(subcommand)]
    Stack(StackCommand),
    /// Make, list or revoke the gateway's tokens
    #[command(subcommand)]
    Token(tokens::Command),
    /// Back up or restore all stacks
    #[command(subcommand)]
    Store(StoreCommand),
    /// Check the bus, the store, the key, the endpoints and the privileges
    Doctor(doctor::Arguments),
    /// Make a deployment's key, certificates and passwords
    Setup(setup::Arguments),
    /// Run one service of a deployment
    Serve { service: Service },
    /// Ask a running service whether it is ready
    Health(health::Arguments),
    /// Make a key, print its public half, or change it
    #[command(subcommand)]
    Key(KeyCommand),
    /// Simulated Proxmox VE, Cloud Director and NetBox servers
    #[command(subcommand)]
    Lab(LabCommand),
    /// Watch an apply and a rollback against simulated servers
    Demo,
}

#[derive(Debug, Subcommand)]
pub(crate) enum LabCommand {
    /// Run the simulators until stopped
    Serve {
        /// What exists at the start
        #[arg(long, value_name = "FILE")]
        world: PathBuf,
        /// Where to write the providers' variables once ready [default: stdout]
        #[arg(long, value_name = "FILE")]
        env_file: Option<PathBuf>,
        /// The address to listen on
        #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
        bind: IpAddr,
        /// The port of the control API. Proxmox VE, NetBox and Cloud Director take the next three [default: any]
        #[arg(long, value_parser = clap::value_parser!(u16).range(1..=65532))]
        port: Option<u16>,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Service {
    Planner,
    StateStore,
    Ipam,
    ProxmoxExecutor,
    VcdExecutor,
    LocalExecutor,
    Gateway,
}

impl fmt::Display for Service {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.to_possible_value().ok_or(fmt::Error)?;
        formatter.write_str(name.get_name())
    }
}

#[derive(Debug, Default, Args)]
pub(crate) struct Input {
    /// With false, never ask anything
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    input: Option<bool>,
}

#[derive(Debug, Default, Args)]
pub(crate) struct Planning {
    #[command(flatten)]
    pub(crate) variables: Variables,
    /// With false, take the state as true instead of reading the live objects
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    refresh: Option<bool>,
    #[command(flatten)]
    input: Input,
    /// Start from nothing although the folder points to Terraform state
    #[arg(long)]
    pub(crate) new_stack: bool,
    /// Append a Markdown report to this file, whatever the outcome
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Option<PathBuf>,
}

impl Planning {
    pub(crate) fn skips_refresh(&self) -> bool {
        self.refresh == Some(false)
    }

    pub(crate) fn may_ask(&self) -> bool {
        self.input.input != Some(false)
    }
}

#[derive(Debug, Default, Args)]
pub(crate) struct Applying {
    #[command(flatten)]
    pub(crate) planning: Planning,
    /// Do not ask for approval
    #[arg(long)]
    pub(crate) auto_approve: bool,
    /// At most this many jobs at once [default: what the targets allow]
    #[arg(long, value_name = "N")]
    pub(crate) parallelism: Option<NonZeroU32>,
    /// What to do when a step fails
    #[arg(long, value_name = "WHAT", default_value = "rollback")]
    pub(crate) on_failure: OnFailure,
    /// Wait this long, such as 5m, for a stack that someone else holds
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = duration)]
    pub(crate) lock_timeout: Duration,
    #[arg(hide = true)]
    pub(crate) saved_plan: Option<OsString>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub(crate) enum OnFailure {
    #[default]
    Rollback,
    Pause,
}

impl From<OnFailure> for pb::OnFailure {
    fn from(choice: OnFailure) -> Self {
        match choice {
            OnFailure::Rollback => Self::Rollback,
            OnFailure::Pause => Self::Pause,
        }
    }
}

/// Every `-var` and `-var-file` in the order given, which decides who wins.
#[derive(Debug, Default)]
pub(crate) struct Variables(pub(crate) Vec<pb::VariableArgument>);

impl Args for Variables {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |name| Arg::new(name).long(name).action(ArgAction::Append);
        command
            .arg(flag("var").value_name("NAME=VALUE").help("Set a variable"))
            .arg(
                flag("var-file")
                    .value_name("FILE")
                    .help("Set variables from a file"),
            )
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Variables {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |name, kind: fn(String) -> Kind| {
            let positions = matches.indices_of(name).into_iter().flatten();
            let values = matches.get_many::<String>(name).into_iter().flatten();
            positions.zip(values.cloned().map(kind))
        };
        let mut all: Vec<_> = given("var", Kind::Assignment)
            .chain(given("var-file", Kind::File))
            .collect();
        all.sort_by_key(|(position, _)| *position);
        let argument = |(_, kind)| pb::VariableArgument { kind: Some(kind) };
        Ok(Self(all.into_iter().map(argument).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn stack_name(text: &str) -> Result<String, pb::BadStackName> {
    pb::check_stack_name(text).map(|()| text.to_owned())
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse::<jiff::SignedDuration>().ok();
    let duration = signed.and_then(|signed| signed.try_into().ok());
    duration.ok_or("write it as 30s, 5m or 1h30m")
}

impl Arguments {
    /// That of the process, with the stack that the command line names.
    pub(crate) fn workspace(&self) -> Result<Workspace> {
        let named = match &self.command {
            Command::Stack(StackCommand::Show { name }) => name.as_ref(),
            Command::Stack(StackCommand::Rm { name }) => Some(name),
            _ => None,
        };
        let mut workspace = Workspace::of_process()?;
        if let Some(name) = named.or(self.stack.as_ref()) {
            workspace.environment.insert(STACK.to_owned(), name.into());
        }
        Ok(workspace)
    }

    /// `None` if help or the version was asked for, and has been printed.
    pub(crate) fn read(words: Vec<OsString>) -> Result<Option<Self>> {
        match Self::try_parse_from(words) {
            Ok(arguments) => Ok(Some(arguments)),
            Err(error) if error.use_stderr() => Err(habits::explain(&error)),
            Err(help) => terminal::print(&help.render().ansi().to_string()).map(|()| None),
        }
    }
}
