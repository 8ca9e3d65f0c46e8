//! The folder and the environment that a command works in.
//!
//! Commands take both from here and never from the process, so that the demo can have its own.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use crate::exit::{Context, Failure, Result};

pub(crate) const NATS_URL: &str = "UNDERPIN_NATS_URL";
pub(crate) const STATE_DIR: &str = "UNDERPIN_STATE_DIR";
pub(crate) const KEY: &str = "UNDERPIN_KEY";

#[derive(Clone)]
pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) environment: BTreeMap<String, OsString>,
}

impl Workspace {
    pub(crate) fn of_process() -> Result<Self> {
        let named = |(name, value): (OsString, _)| Some((name.into_string().ok()?, value));
        Ok(Self {
            root: env::current_dir().context("cannot find the current folder")?,
            environment: env::vars_os().filter_map(named).collect(),
        })
    }

    /// An empty variable counts as unset: that is how CI systems pass a secret that is missing.
    pub(crate) fn setting(&self, name: &str) -> Option<&OsStr> {
        let value = self.environment.get(name)?;
        (!value.is_empty()).then_some(value)
    }

    pub(crate) fn text(&self, name: &str) -> Result<Option<&str>> {
        let not_text = || Failure::new(format!("{name} is not valid UTF-8"));
        self.setting(name)
            .map(|value| value.to_str().ok_or_else(not_text))
            .transpose()
    }

    pub(crate) fn required(&self, name: &str, hint: &str) -> Result<&str> {
        self.text(name)?
            .ok_or_else(|| Failure::new(format!("{name} is not set")).hint(hint))
    }

    pub(crate) fn number<N: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<N>> {
        let parsed = self.text(name)?.map(str::parse).transpose();
        parsed.context(format!("{name} must be a small whole number above zero"))
    }

    pub(crate) fn state_folder(&self) -> PathBuf {
        self.root
            .join(self.setting(STATE_DIR).unwrap_or(".underpin".as_ref()))
    }

    pub(crate) fn user(&self) -> String {
        let name = self.setting("USER").or_else(|| self.setting("LOGNAME"));
        name.map_or("unknown".into(), OsStr::to_string_lossy)
            .into_owned()
    }
}
