//! The commands that look after state, runs, stacks and keys.

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};

use super::{Variables, stack_name};
use crate::commands::sources;

#[derive(Debug, Subcommand)]
pub(crate) enum StateCommand {
    /// Print the addresses in state, or those under the given ones
    List { addresses: Vec<String> },
    /// Print one resource
    Show { address: String },
    /// Forget resources, and leave their objects alone
    Rm {
        #[arg(required = true)]
        addresses: Vec<String>,
    },
    /// Take over Terraform's state from a file, or with `-` from stdin
    Import {
        file: PathBuf,
        #[command(flatten)]
        variables: Variables,
    },
    /// Print the state in Terraform's format, with its secrets
    Pull,
}

#[derive(Debug, Subcommand)]
pub(crate) enum RunCommand {
    /// List the runs, newest first
    List,
    /// Tell what became of a run, by default the latest
    Show {
        id: Option<String>,
        /// Watch it until it ends or halts, and exit as its apply does
        #[arg(long)]
        follow: bool,
        /// Print a report for a pull request or a CI job's summary
        #[arg(long, conflicts_with = "follow")]
        markdown: bool,
    },
    /// Go on with the open run, trying again what failed
    Resume {
        id: Option<String>,
        /// Run the commands again whose outcome is unknown
        #[arg(long)]
        rerun: bool,
    },
    /// Undo the open run
    Rollback { id: Option<String> },
    /// Commit what the open run has done so far
    Keep { id: Option<String> },
}

#[derive(Debug, Subcommand)]
pub(crate) enum KeyCommand {
    /// Print a new key, for UNDERPIN_KEY
    Generate,
    /// Print the public half of the key in use, for UNDERPIN_PUBLIC_KEY
    Public,
    /// Seal the state with UNDERPIN_NEW_KEY in place of the key in use
    Rotate,
}

#[derive(Debug, Subcommand)]
pub(crate) enum StackCommand {
    /// List the stacks, and who holds them
    List,
    /// Describe a stack, by default the one in use
    Show {
        #[arg(value_parser = stack_name)]
        name: Option<String>,
    },
    /// Remove a stack that is empty and free, with its history
    Rm {
        #[arg(value_parser = stack_name)]
        name: String,
    },
    #[command(flatten)]
    Source(sources::Command),
    /// Move the stack between the state folder and the deployment
    Move {
        /// Where it goes
        #[arg(long, value_name = "PLACE")]
        to: Destination,
    },
    /// Take back a stack that was moving to a place which is lost for good
    Reclaim {
        /// Do not ask
        #[arg(long)]
        force: bool,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Destination {
    Deployment,
    Folder,
}

#[derive(Debug, Subcommand)]
pub(crate) enum StoreCommand {
    /// Write all stacks to a new sealed file, or with `-` to stdout
    Backup { file: PathBuf },
    /// Fill an empty store from a backup, or with `-` from stdin
    Restore { file: PathBuf },
}
