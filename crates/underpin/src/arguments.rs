//! Commands and flags.

mod habits;
mod planning;
mod rolling;
mod state;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use underpin_proto as pb;

use crate::commands::{doctor, health, setup, tokens, ui, workspaces};
use crate::exit::Result;
use crate::session::STACK;
use crate::workspace::Workspace;
use crate::{selection, terminal};
pub(crate) use habits::{normalise, refuse_terraform_environment};
pub(crate) use planning::{Applying, Importing, Planning, Variables};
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
    /// Install remote modules, and check the files
    Init(crate::commands::init::Arguments),
    /// Check the files without contacting any server
    Validate {
        /// Print the verdict and the diagnostics as JSON
        #[arg(long)]
        json: bool,
    },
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
        /// Save the plan, for `apply FILE` and `show FILE`
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Make the changes, as one transaction
    Apply {
        #[command(flatten)]
        applying: Applying,
        /// Remove everything
        #[arg(long, conflicts_with = "file")]
        destroy: bool,
        /// Apply this saved plan, without asking
        file: Option<PathBuf>,
    },
    /// Remove everything that is in state
    Destroy(Applying),
    /// Take an existing object into state
    Import(Importing),
    /// Evaluate expressions against the files and the state
    Console(Variables),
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
    /// Print the state, or a saved plan
    Show {
        file: Option<PathBuf>,
        /// Print Terraform's JSON format, sensitive values included
        #[arg(long)]
        json: bool,
    },
    /// Keep several states for the same files
    #[command(subcommand)]
    Workspace(workspaces::Command),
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
    ProviderExecutor,
    Gateway,
}

impl fmt::Display for Service {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.to_possible_value().ok_or(fmt::Error)?;
        formatter.write_str(name.get_name())
    }
}

fn stack_name(text: &str) -> Result<String, pb::BadStackName> {
    pb::check_stack_name(text).map(|()| text.to_owned())
}

impl Command {
    /// Whether it works on the stack of the selected workspace.
    fn heeds_the_selection(&self) -> bool {
        !matches!(
            self,
            Self::Init(_)
                | Self::Validate { .. }
                | Self::Workspace(_)
                | Self::Stack(StackCommand::List)
                | Self::Token(_)
                | Self::Store(_)
                | Self::Setup(_)
                | Self::Serve { .. }
                | Self::Health(_)
                | Self::Key(_)
                | Self::Lab(_)
                | Self::Demo
        )
    }
}

impl Arguments {
    /// That of the process, with the stack that the command is to work on.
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
        if named.is_some() || !self.command.heeds_the_selection() {
            return Ok(workspace);
        }
        selection::enter(&workspace, &selection::current(&workspace)?)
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
