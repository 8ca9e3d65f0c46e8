//! The flags of the commands that make a plan.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, ValueEnum};
use underpin_proto::{self as pb, plan_options::Import, variable_argument::Kind};

use super::rolling::Batches;
use crate::exit::{Failure, Result};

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
    /// Plan only this instance, resource or module, and what it needs
    #[arg(long, value_name = "ADDRESS")]
    target: Vec<String>,
    /// Replace this instance although nothing calls for it
    #[arg(long, value_name = "ADDRESS")]
    replace: Vec<String>,
    /// Change no object: only bring the state up to date
    #[arg(long, conflicts_with = "replace")]
    refresh_only: bool,
    #[command(flatten)]
    batches: Batches,
    #[arg(skip)]
    import: Option<Import>,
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

    pub(crate) fn options(&self, destroy: bool) -> Result<pb::PlanOptions> {
        let rolling = self.batches.options();
        let clash = if destroy && self.refresh_only {
            "`-refresh-only` cannot destroy"
        } else if destroy && !self.replace.is_empty() {
            "`-replace` has no use when everything is destroyed"
        } else if self.refresh_only && self.skips_refresh() {
            "`-refresh-only` with `-refresh=false` would do nothing"
        } else if rolling.is_some() && destroy {
            "`-rolling` has no use when everything is destroyed"
        } else if rolling.is_some() && self.refresh_only {
            "`-rolling` has no use with `-refresh-only`"
        } else {
            return Ok(pb::PlanOptions {
                rolling,
                targets: self.target.clone(),
                replace: self.replace.clone(),
                refresh_only: self.refresh_only,
                imports: self.import.iter().cloned().collect(),
            });
        };
        Err(Failure::new(clash).hint("choose one of the two"))
    }

    /// The first flag that has a say in what is planned.
    pub(crate) fn decisive_flag(&self) -> Option<&'static str> {
        let flags = [
            ("`-var` or `-var-file`", !self.variables.0.is_empty()),
            ("`-refresh`", self.refresh.is_some()),
            ("`-target`", !self.target.is_empty()),
            ("`-replace`", !self.replace.is_empty()),
            ("`-refresh-only`", self.refresh_only),
            ("`-rolling`", self.batches.options().is_some()),
        ];
        (flags.into_iter()).find_map(|(flag, is_given)| is_given.then_some(flag))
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
}

#[derive(Debug, Args)]
pub(crate) struct Importing {
    /// The instance in the files that the object is to be
    address: String,
    /// The object's id, as its type spells it
    id: String,
    #[command(flatten)]
    variables: Variables,
    #[command(flatten)]
    input: Input,
    /// Start from nothing although the folder points to Terraform state
    #[arg(long)]
    new_stack: bool,
    /// Wait this long, such as 5m, for a stack that someone else holds
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = duration)]
    lock_timeout: Duration,
}

/// An import is a run that changes only state, so it needs no approval.
impl From<Importing> for Applying {
    fn from(importing: Importing) -> Self {
        let (address, id) = (importing.address, importing.id);
        Self {
            planning: Planning {
                variables: importing.variables,
                import: Some(Import { address, id }),
                input: importing.input,
                new_stack: importing.new_stack,
                ..Planning::default()
            },
            auto_approve: true,
            lock_timeout: importing.lock_timeout,
            ..Self::default()
        }
    }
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

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse::<jiff::SignedDuration>().ok();
    let duration = signed.and_then(|signed| signed.try_into().ok());
    duration.ok_or("write it as 30s, 5m or 1h30m")
}
