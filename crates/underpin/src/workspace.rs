//! The folder and the environment that a command works in.
//!
//! Commands take both from here and never from the process, so that the demo can have its own.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::exit::{Context, Failure, Result};

pub(crate) const URL: &str = "UNDERPIN_URL";
pub(crate) const TOKEN: &str = "UNDERPIN_TOKEN";
pub(crate) const NATS_URL: &str = "UNDERPIN_NATS_URL";
pub(crate) const NATS_LOGIN: &str = "UNDERPIN_NATS_LOGIN";
pub(crate) const STATE_DIR: &str = "UNDERPIN_STATE_DIR";
pub(crate) const KEY: &str = "UNDERPIN_KEY";

/// Each of these can be given as `NAME_FILE` too.
const SECRETS: [&str; 5] = [TOKEN, KEY, "UNDERPIN_PUBLIC_KEY", NATS_URL, NATS_LOGIN];
const LARGEST_SECRET_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) environment: BTreeMap<String, OsString>,
}

impl Workspace {
    pub(crate) fn of_process() -> Result<Self> {
        let named = |(name, value): (OsString, _)| Some((name.into_string().ok()?, value));
        let workspace = Self {
            root: env::current_dir().context("cannot find the current folder")?,
            environment: env::vars_os().filter_map(named).collect(),
        };
        workspace.with_files_of(SECRETS)
    }

    /// Sets each of these variables to the text of the file that `NAME_FILE` names, if it names one.
    pub(crate) fn with_files_of(
        mut self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        for name in names {
            let (name, indirect) = (name.as_ref(), format!("{}_FILE", name.as_ref()));
            let Some(file) = self.setting(&indirect).map(|file| self.root.join(file)) else {
                continue;
            };
            if self.setting(name).is_some() {
                let both = Failure::new(format!("both {name} and {indirect} are set"));
                return Err(both.hint("unset one of them"));
            }
            // The path is not shown: it may be the secret itself, put in the wrong variable.
            let unusable = format!("cannot use the file that {indirect} names");
            let secret = read_secret(&file).context(unusable)?;
            self.environment.remove(&indirect);
            self.environment.insert(name.to_owned(), secret.into());
        }
        Ok(self)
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

    /// Whether commands are clients of a deployment. A token counts too, so that one whose URL
    /// is forgotten never builds the stack again from local state.
    pub(crate) fn is_deployed(&self) -> bool {
        self.uses_gateway() || self.setting(NATS_URL).is_some()
    }

    pub(crate) fn uses_gateway(&self) -> bool {
        self.setting(URL).or(self.setting(TOKEN)).is_some()
    }

    /// For what only a folder or NATS can do.
    pub(crate) fn refuse_gateway(&self, hint: &str) -> Result<()> {
        if self.uses_gateway() {
            let refusal =
                format!("this does not work through a gateway, but {URL} or {TOKEN} is set");
            return Err(Failure::new(refusal).hint(hint));
        }
        Ok(())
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

/// Without what an editor adds. An empty file is an error, or a lost URL would mean local state.
pub(crate) fn read_secret(file: &Path) -> io::Result<String> {
    let mut text = String::new();
    let mut start = File::open(file)?.take(LARGEST_SECRET_BYTES + 1);
    if start.read_to_string(&mut text)? as u64 > LARGEST_SECRET_BYTES {
        return Err(io::Error::other("it is larger than 64 KiB"));
    }
    match text
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n'])
    {
        "" => Err(io::Error::other("it is empty")),
        secret => Ok(secret.to_owned()),
    }
}
