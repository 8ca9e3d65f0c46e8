//! Which of Terraform's workspaces a folder works in. Each is a stack of its own.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use underpin_proto::{self as pb, DEFAULT_WORKSPACE};

use crate::exit::{Context, Failure, Result};
use crate::session::{EMBEDDED_STACK, STACK};
use crate::workspace::Workspace;

pub(crate) const OVERRIDE: &str = "TF_WORKSPACE";

/// Not Terraform's own file: a choice made for its state must not lead to an empty stack here.
const FILE: &str = ".terraform/underpin-workspaces";

/// What the folder remembers.
pub(crate) struct Selection {
    pub(crate) chosen: String,
    /// A workspace has no stack until its first apply, so the folder lists those made in it.
    pub(crate) made: BTreeSet<String>,
    file: PathBuf,
}

impl Selection {
    pub(crate) fn read(workspace: &Workspace) -> Result<Self> {
        let file = workspace.root.join(FILE);
        let unusable = format!("cannot use {FILE}");
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => DEFAULT_WORKSPACE.to_owned(),
            text => text.context(&unusable)?,
        };
        let names = text.trim_start_matches('\u{feff}').split_whitespace();
        let names = names.map(name).collect::<Result<Vec<_>, _>>();
        let names = names.context(&unusable)?;
        Ok(Self {
            chosen: (names.first().cloned().ok_or("it is empty")).context(&unusable)?,
            made: names.into_iter().collect(),
            file,
        })
    }

    /// One name a line, the chosen one first.
    pub(crate) fn write(&self) -> Result<()> {
        let others = self.made.iter().filter(|name| **name != self.chosen);
        let names = [&self.chosen].into_iter().chain(others);
        let text: String = names.map(|name| format!("{name}\n")).collect();
        let folder = self.file.parent().map_or(Ok(()), fs::create_dir_all);
        (folder.and_then(|()| fs::write(&self.file, text))).context(format!("cannot write {FILE}"))
    }
}

pub(crate) fn name(text: &str) -> Result<String, &'static str> {
    let checked = pb::check_stack_name(&pb::stack_of(EMBEDDED_STACK, text));
    checked.map(|()| text.to_owned()).or(Err(
        "a workspace's name has up to 63 letters, digits, dots, dashes and underscores, \
         and starts with a letter or digit",
    ))
}

/// The workspace that the stack's name or the environment names, in place of the folder's choice.
pub(crate) fn imposed(workspace: &Workspace) -> Result<Option<String>> {
    let variable = workspace.text(OVERRIDE)?.map(name).transpose();
    let variable = variable.context(format!("cannot use {OVERRIDE}"))?;
    let in_stack = workspace.text(STACK)?.map(pb::workspace_of);
    match (in_stack.filter(|it| *it != DEFAULT_WORKSPACE), variable) {
        (Some(named), Some(other)) if named != other => Err(Failure::new(format!(
            "the stack's name says workspace `{named}`, but {OVERRIDE} says `{other}`"
        ))
        .hint(format!("unset {OVERRIDE}"))),
        (named, variable) => Ok(named.map(str::to_owned).or(variable)),
    }
}

pub(crate) fn current(workspace: &Workspace) -> Result<String> {
    imposed(workspace)?.map_or_else(|| Ok(Selection::read(workspace)?.chosen), Ok)
}

/// Names the stack of that workspace, as `-stack` would.
pub(crate) fn enter(workspace: &Workspace, name: &str) -> Result<Workspace> {
    let mut entered = workspace.clone();
    let local = (!workspace.is_deployed() && name != DEFAULT_WORKSPACE).then_some(EMBEDDED_STACK);
    if let Some(stack) = workspace.text(STACK)?.or(local) {
        pb::check_stack_name(stack)?;
        let stack = pb::stack_of(pb::base_of(stack), name);
        entered.environment.insert(STACK.to_owned(), stack.into());
    }
    Ok(entered)
}
