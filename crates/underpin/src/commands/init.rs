//! `init`: installs the remote modules and the providers. If no provider is needed, it then
//! validates the files.

mod archive;
mod fetch;
mod git;
mod installer;
mod providers;
mod registry;
mod releases;
mod shelf;
mod web;

use std::path::PathBuf;

use clap::Args;
use tokio::runtime::Handle;
use underpin_language::{self as language, Configuration, Entry, Host};
use underpin_proto::{Diagnostic, Location, answer::Kind as Answer, question::Kind as Question};

use super::plan::validate;
use crate::exit::{Failure, Result};
use crate::workspace::Workspace;
use crate::{submitter, terminal};
use installer::Installer;

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Take the newest version allowed of every remote module and provider
    #[arg(long)]
    upgrade: bool,
    /// With false, fetch no modules
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    get: Option<bool>,
    /// With false, never ask anything
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    input: Option<bool>,
    /// With readonly, refuse to install a provider that .terraform.lock.hcl does not vouch for
    #[arg(long, value_name = "MODE", value_parser = ["readonly"])]
    lockfile: Option<String>,
    /// Take providers only from this folder; can be repeated
    #[arg(long, value_name = "FOLDER")]
    plugin_dir: Vec<PathBuf>,
    #[command(flatten)]
    needless: Needless,
}

impl Arguments {
    fn is_lock_file_readonly(&self) -> bool {
        self.lockfile.is_some()
    }
}

/// What pipelines pass to Terraform for its backend. Underpin has none.
#[derive(Debug, Args)]
struct Needless {
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "true")]
    backend: Option<bool>,
    #[arg(long, hide = true)]
    backend_config: Vec<String>,
    #[arg(long, hide = true)]
    reconfigure: bool,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "true")]
    lock: Option<bool>,
    #[arg(long, hide = true)]
    lock_timeout: Option<String>,
}

pub(super) async fn run(workspace: &Workspace, arguments: Arguments) -> Result<()> {
    if !arguments.needless.backend_config.is_empty() {
        let why = "The state is Underpin's own, and the backend's is not read.";
        let note = Diagnostic::note("-backend-config has no effect");
        terminal::check(vec![note.with_detail(why)])?;
    }
    let gets_modules = arguments.get != Some(false);
    let (folder, runtime) = (workspace.clone(), Handle::current());
    let install = move || -> Result<_> {
        let modules = gets_modules && install_modules(&folder, &arguments, runtime.clone())?;
        Ok((modules, providers::install(&folder, &arguments, runtime)?))
    };
    let (has_remote_modules, has_providers) = tokio::task::spawn_blocking(install).await??;
    if (has_remote_modules || has_providers) && workspace.setting("TF_DATA_DIR").is_some() {
        let warning = Diagnostic::warning("TF_DATA_DIR has no effect");
        terminal::check(vec![warning.with_detail("Everything goes in .terraform.")])?;
    }
    if has_providers {
        // Validating would run programs that the user has had no chance to look at.
        return terminal::print(
            "The providers are installed. `underpin validate` checks the files.\n",
        );
    }
    validate(workspace).await?;
    terminal::print(match (has_remote_modules, gets_modules) {
        (true, _) => "The modules are installed, and the providers are built in.\n",
        (_, true) => {
            "Nothing needs installing: the modules are local, and the providers are built in.\n"
        }
        _ => "",
    })
}

/// Goes on after a failure, so that all are reported. False if no module is remote.
fn install_modules(workspace: &Workspace, arguments: &Arguments, runtime: Handle) -> Result<bool> {
    let (mut installer, mut errors) = (None, Vec::new());
    Configuration::install_modules(&Disk(workspace), |call| {
        let open = || Installer::open(workspace, arguments, runtime.clone());
        let installed = installer
            .get_or_insert_with(open)
            .as_mut()
            .ok()?
            .install(call);
        installed.map_err(|error| errors.push(*error)).ok()
    });
    let has_remote_modules = installer.transpose()?.is_some();
    if !errors.is_empty() {
        return Err(Failure::of(errors));
    }
    Ok(has_remote_modules)
}

/// Says what failed, and where the files ask for it.
fn blame(attempt: &str, at: &language::Location, failure: Failure) -> Diagnostic {
    let mut error = failure.diagnostics.into_iter().next().unwrap_or_default();
    let narrow = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
    error.summary = format!("{attempt}: {}", error.summary);
    error.location = Some(Location {
        file: at.file.clone(),
        line: narrow(at.line),
        column: narrow(at.column),
        source: at.source.clone(),
        start: narrow(at.start),
        end: narrow(at.end),
    });
    error
}

/// Loading reads files and lists folders, and asks nothing else.
struct Disk<'a>(&'a Workspace);

impl Host for Disk<'_> {
    fn ask(&self, question: language::Question) -> Result<language::Answer, String> {
        use language::{Answer as Told, Question as Asked};
        let (question, missing) = match question {
            Asked::ReadFile(path) => (Question::ReadFile(path), Told::File(None)),
            Asked::ListDirectory(path) => (Question::ListDirectory(path), Told::Directory(None)),
            _ => return Err("Only the planner evaluates the files.".to_owned()),
        };
        let entry = |is_directory| move |name| Entry { name, is_directory };
        match submitter::answer(self.0, Some(question)) {
            Answer::File(bytes) => Ok(Told::File(Some(bytes.into()))),
            Answer::Directory(listing) => {
                let folders = listing.directories.into_iter().map(entry(true));
                let files = listing.files.into_iter().map(entry(false));
                Ok(Told::Directory(Some(folders.chain(files).collect())))
            }
            Answer::Error(problem) => Err(problem),
            _ => Ok(missing),
        }
    }
}
