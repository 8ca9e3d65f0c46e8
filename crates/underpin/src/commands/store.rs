//! `store backup`, `store restore` and `key rotate`. They open the journal itself, with its key.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{self, Path};

use underpin_seal::Key;
use underpin_state_store::{self as store, Access, Backend, Contents};

use crate::exit::{Context, Failure, Result};
use crate::render::{count, escape};
use crate::session::STACK;
use crate::workspace::{KEY, NATS_URL, Workspace};
use crate::{keys, nats, terminal};

const NEW_KEY: &str = "UNDERPIN_NEW_KEY";
const STANDARD_STREAM: &str = "-";

pub(super) async fn back_up(workspace: &Workspace, file: &Path) -> Result<()> {
    let is_piped = file == Path::new(STANDARD_STREAM);
    if is_piped && io::stdout().is_terminal() {
        return Err(Failure::new("a backup is not text").hint("name a file, or redirect stdout"));
    }
    let options = options(workspace, Access::Read)?;
    let key = options.key.id();
    let (bytes, contents) = store::back_up(options).await?;
    if is_piped {
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(&bytes).and_then(|()| stdout.flush());
        written.context("cannot write the backup to stdout")?;
    } else {
        write_new(file, &bytes).context(format!("cannot create {}", file.display()))?;
    }
    let contents = totals(&contents);
    terminal::tell(&format!(
        "Backed up {contents}. Restoring needs the key {key}.\n"
    ));
    Ok(())
}

/// The file appears whole or not at all, is private, and replaces nothing.
fn write_new(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = path::absolute(file)?;
    let folder = file.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(&file)?;
    File::open(folder)?.sync_all()
}

pub(super) async fn restore(workspace: &Workspace, file: &Path) -> Result<()> {
    let options = options(workspace, Access::Write)?;
    let contents = if file == Path::new(STANDARD_STREAM) {
        store::restore(options, io::stdin(), "on stdin").await?
    } else {
        let name = file.display().to_string();
        let backup = File::open(file).context(format!("cannot read {name}"))?;
        store::restore(options, backup, &name).await?
    };
    terminal::print_result(&format!("Restored {}.\n", totals(&contents)));
    for run in &contents.open_runs {
        terminal::tell(&escape(&format!(
            "Run {} holds the stack {}, and waits for you: see `underpin run show`.",
            run.id, run.stack
        )));
        terminal::tell("\n");
    }
    Ok(())
}

pub(super) async fn rotate_key(workspace: &Workspace) -> Result<()> {
    let hint = "`underpin key generate` makes one; store it safely first";
    let with_file = workspace.clone().with_files_of([NEW_KEY])?;
    let new = Key::parse(with_file.required(NEW_KEY, hint)?);
    let new = new.context(format!("cannot use {NEW_KEY}"))?;
    let options = options(workspace, Access::Write)?;
    if new.id() == options.key.id() {
        return Err(Failure::new(format!("{NEW_KEY} is the key in use")).hint(hint));
    }
    store::rotate_key(options, new.clone()).await?;
    terminal::print_result(&format!(
        "The state is now sealed with the key {}, whose public half is\n{}\n",
        new.id(),
        new.public()
    ));
    terminal::tell(&format!(
        "From now on, give that key as {KEY}. Earlier backups still need the old one, so make a new backup.\n"
    ));
    Ok(())
}

fn options(workspace: &Workspace, access: Access) -> Result<store::Options> {
    workspace.refuse_gateway("unset them; for a deployment, use the state store's settings")?;
    let missing = || {
        keys::missing("this needs the store's key".to_owned()).hint(format!(
            "set {KEY}; for a deployment, use the state store's settings"
        ))
    };
    let key = keys::find(workspace)?.ok_or_else(missing)?;
    let path = workspace.state_folder();
    let backend = if workspace.setting(NATS_URL).is_some() {
        nats::journal(workspace, path)?
    } else if workspace.setting(STACK).is_some() {
        return Err(
            Failure::new(format!("a stack is named, but {NATS_URL} is not set")).hint(format!(
                "this command takes a whole store: set {NATS_URL}, or name no stack"
            )),
        );
    } else {
        Backend::Folder { path, access }
    };
    Ok(store::Options { key, backend })
}

fn totals(contents: &Contents) -> String {
    let stacks = count(contents.stacks, "stack");
    format!("{stacks} with {}", count(contents.resources, "resource"))
}
