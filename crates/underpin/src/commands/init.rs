//! `init`: installs the remote modules, and then validates the files.

mod archive;
mod fetch;
mod git;
mod installer;
mod registry;
mod web;

use clap::Args;
use tokio::runtime::Handle;
use underpin_language::{self as language, Configuration, Entry, Host};
use underpin_proto::{Diagnostic, answer::Kind as Answer, question::Kind as Question};

use super::plan::validate;
use crate::exit::{Failure, Result};
use crate::workspace::Workspace;
use crate::{submitter, terminal};
use installer::Installer;

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Fetch every remote module again, at the newest version allowed
    #[arg(long)]
    upgrade: bool,
    /// With false, fetch nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    get: Option<bool>,
    /// With false, never ask anything
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    input: Option<bool>,
    #[command(flatten)]
    needless: Needless,
}

/// What pipelines pass to Terraform for its backend and its providers. Underpin sets up neither.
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
    #[arg(long, hide = true, value_parser = ["readonly"])]
    lockfile: Option<String>,
    #[arg(long, hide = true)]
    plugin_dir: Vec<String>,
}

pub(super) async fn run(workspace: &Workspace, arguments: Arguments) -> Result<()> {
    let Needless {
        backend_config,
        plugin_dir,
        ..
    } = &arguments.needless;
    let mut notes = Vec::new();
    if !backend_config.is_empty() {
        let why = "The state is Underpin's own, and the backend's is not read.";
        notes.push(Diagnostic::note("-backend-config has no effect").with_detail(why));
    }
    if !plugin_dir.is_empty() {
        let why = "The providers are built in.";
        notes.push(Diagnostic::note("-plugin-dir has no effect").with_detail(why));
    }
    terminal::check(notes)?;
    if arguments.get == Some(false) {
        return validate(workspace).await;
    }
    let (folder, runtime) = (workspace.clone(), Handle::current());
    let install = move || install(&folder, &arguments, runtime);
    let has_remote_modules = tokio::task::spawn_blocking(install).await??;
    validate(workspace).await?;
    terminal::print(if has_remote_modules {
        "The modules are installed, and the providers are built in.\n"
    } else {
        "Nothing needs installing: the modules are local, and the providers are built in.\n"
    })
}

/// Goes on after a failure, so that all are reported. False if no module is remote.
fn install(workspace: &Workspace, arguments: &Arguments, runtime: Handle) -> Result<bool> {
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
