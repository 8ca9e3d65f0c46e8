//! What a client sends to give a stack its source.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message;
use serde::{Deserialize, Serialize};
use underpin_proto::{self as pb, answer, question, variable_argument};
use utoipa::ToSchema;

use super::BYTES_MAX;
use crate::stored::{Snapshot, source::Git};
use crate::{Error, Result, git};

const PATH_BYTES_MAX: usize = 1024;

/// A stack's files, or the branch that holds them. Paths start at the root module.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Push {
    /// The contents of each file, in base64.
    pub files: BTreeMap<String, String>,
    pub git: Option<Branch>,
    /// Later ones win.
    pub variables: Vec<Argument>,
    /// The environment variables `TF_VAR_*`, without that prefix.
    pub tf_var: BTreeMap<String, String>,
    /// The names in each folder, where those of folders end in `/`. With none, `files` is all there is.
    pub listings: BTreeMap<String, Vec<String>>,
    /// Whether there is a file, at paths that were only looked for.
    pub exists: BTreeMap<String, bool>,
    pub working_directory: Option<String>,
    pub home_directory: Option<String>,
    /// Go ahead although the files point to Terraform state.
    pub new_stack: bool,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    /// `name=value`, as for `-var`.
    Var(String),
    VarFile(String),
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Branch {
    pub url: String,
    pub branch: String,
    /// Where the root module is. Empty for the top of the repository.
    #[serde(default)]
    pub folder: String,
    /// `TOKEN` or `USER:TOKEN`.
    pub token: Option<String>,
    /// 60 unless given.
    pub poll_seconds: Option<u32>,
}

impl Push {
    /// From what a plan asked and was told. The environment, which holds credentials, is left out.
    pub fn recorded(inputs: pb::Inputs, new_stack: bool) -> Self {
        let arguments = inputs.variables.into_iter().filter_map(|each| each.kind);
        let variables = arguments.map(|kind| match kind {
            variable_argument::Kind::Assignment(text) => Argument::Var(text),
            variable_argument::Kind::File(path) => Argument::VarFile(path),
        });
        let mut push = Self {
            variables: variables.collect(),
            new_stack,
            ..Self::default()
        };
        let exchanges = inputs.bundle.into_iter();
        for exchange in exchanges.filter_map(|it| Some((it.question?.kind?, it.answer?.kind?))) {
            push.record(exchange);
        }
        push
    }

    fn record(&mut self, exchange: (question::Kind, answer::Kind)) {
        use {answer::Kind as Told, question::Kind as Asked};
        match exchange {
            (Asked::ReadFile(path), Told::File(bytes)) => {
                self.files.insert(path, BASE64_STANDARD.encode(bytes));
            }
            (Asked::ListDirectory(path), Told::Directory(listing)) => {
                let folders = listing.directories.into_iter().map(|name| name + "/");
                self.listings
                    .insert(path, folders.chain(listing.files).collect());
            }
            (Asked::ListDirectory(path), Told::Missing(_)) => {
                self.listings.entry(path).or_default();
            }
            (Asked::ReadFile(path) | Asked::FindFile(path), Told::Missing(_)) => {
                self.exists.insert(path, false);
            }
            (Asked::FindFile(path), Told::Found(_)) => {
                self.exists.insert(path, true);
            }
            (Asked::Variables(_), Told::Variables(variables)) => self.tf_var = variables.values,
            (Asked::WorkingDirectory(_), Told::Text(path)) => self.working_directory = Some(path),
            (Asked::HomeDirectory(_), Told::Text(path)) => self.home_directory = Some(path),
            _ => {}
        }
    }

    pub(super) fn into_parts(self) -> Result<(Snapshot, Option<Git>)> {
        if self.git.is_some() != self.files.is_empty() {
            return Err(Error::invalid("give either `files` or `git`"));
        }
        let paths = (self.files.keys().chain(self.listings.keys()))
            .chain(self.exists.keys())
            .chain(&self.working_directory);
        if paths.map(String::len).max() > Some(PATH_BYTES_MAX) {
            let problem = format!("a path is longer than {PATH_BYTES_MAX} bytes");
            return Err(Error::invalid(problem));
        }
        let variables = self.variables.into_iter().map(Argument::into_message);
        let mut snapshot = Snapshot {
            working_directory: self.working_directory,
            home_directory: self.home_directory,
            tf_var: self.tf_var,
            variables: variables.collect::<Result<_>>()?,
            new_stack: self.new_stack,
            ..Snapshot::default()
        };
        for (path, text) in self.files {
            let bytes = BASE64_STANDARD.decode(text);
            let bytes = bytes.map_err(|_| Error::invalid(format!("`{path}` is not in base64")))?;
            let path = snapshot.locate(&path);
            if self.listings.is_empty() {
                snapshot.list(&path, false);
            }
            snapshot.files.insert(path, bytes);
        }
        for (path, names) in self.listings {
            let listing = snapshot.listings.entry(snapshot.locate(&path)).or_default();
            for name in names {
                match name.strip_suffix('/') {
                    Some(folder) => listing.directories.push(folder.to_owned()),
                    None => listing.files.push(name),
                }
            }
        }
        for (path, exists) in self.exists {
            snapshot.exists.insert(snapshot.locate(&path), exists);
        }
        snapshot.tidy();
        if snapshot.encoded_len() > BYTES_MAX {
            let limit = BYTES_MAX >> 20;
            let problem = format!("the files are larger than the limit of {limit} MiB in all");
            return Err(Error::invalid(problem));
        }
        Ok((snapshot, self.git.map(git::checked).transpose()?))
    }
}

impl Argument {
    fn into_message(self) -> Result<pb::VariableArgument> {
        let kind = match self {
            Self::Var(text) if text.contains('=') => variable_argument::Kind::Assignment(text),
            Self::Var(_) => return Err(Error::invalid("write each variable as `name=value`")),
            Self::VarFile(path) => variable_argument::Kind::File(path),
        };
        Ok(pb::VariableArgument { kind: Some(kind) })
    }
}
