//! Finds the key that seals local state.

use std::path::PathBuf;

use underpin_seal::Key;

use crate::exit::{Context, Failure, Result};
use crate::workspace::{KEY, Workspace};

pub(crate) fn parse(text: &str) -> Result<Key> {
    Key::parse(text).context(format!("cannot use {KEY}"))
}

pub(crate) fn find(workspace: &Workspace) -> Result<Option<Key>> {
    match (workspace.text(KEY)?, file()) {
        (Some(text), _) => parse(text).map(Some),
        (None, Some(file)) => Ok(Key::load(&file)?),
        (None, None) => Ok(None),
    }
}

pub(crate) fn create() -> Result<Key> {
    let hint = format!("set {KEY} instead; `underpin key generate` makes one");
    let homeless = || Failure::new("there is no configuration directory to keep a key in");
    let file = file().ok_or_else(|| homeless().hint(&hint))?;
    Key::load_or_create(&file).map_err(|error| Failure::from(error).hint(hint))
}

pub(crate) fn missing(summary: String) -> Failure {
    let places = match file() {
        Some(file) => format!("{KEY} is not set, and there is no {}.", file.display()),
        None => format!("{KEY} is not set."),
    };
    Failure::new(summary).detail(places)
}

fn file() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("underpin").join("key"))
}
