use std::collections::BTreeMap;
use std::sync::Arc;

use underpin_values::Value;

/// Everything outside the configuration's text. Evaluation does no I/O of its own, so the files
/// may be on another machine, and recorded answers reproduce a run.
pub trait Host: Send + Sync {
    /// Blocks until the answer is there. An error is a sentence for the user.
    fn ask(&self, question: Question) -> Result<Answer, String>;

    /// Calls a function of the provider with this source. The arguments may be unknown.
    fn call_provider(
        &self,
        _source: &str,
        _function: &str,
        _arguments: &[Value],
    ) -> Result<Value, ProviderFailure> {
        Err(ProviderFailure::Unavailable {
            cause: "no provider runs here".to_owned(),
            hint: String::new(),
        })
    }
}

/// Why a provider's function gave no value.
#[derive(Clone, Debug)]
pub enum ProviderFailure {
    /// The function's own error.
    Refused(String),
    /// With the names of those that the provider has.
    NoSuchFunction(Vec<String>),
    Unavailable {
        cause: String,
        hint: String,
    },
}

/// Paths are as written: relative to the root folder, or absolute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Question {
    /// Answered by [`Answer::File`].
    ReadFile(String),
    /// Whether a file is there, whatever its size. Answered by [`Answer::Found`].
    FindFile(String),
    /// Answered by [`Answer::Directory`].
    ListDirectory(String),
    /// The `TF_VAR_*` environment variables, answered by [`Answer::Variables`].
    Variables,
    /// Answered by [`Answer::Text`].
    HomeDirectory,
    /// The absolute path of the root folder, answered by [`Answer::Text`].
    WorkingDirectory,
    /// The result of `timestamp`, `plantimestamp` or `uuid`: [`Answer::Text`] or [`Answer::Unknown`].
    /// `call_site` is unique and stable for one call in one instance.
    Impure { function: String, call_site: String },
}

#[derive(Clone, PartialEq, Eq)]
pub enum Answer {
    /// `None` if there is no such file.
    File(Option<Arc<[u8]>>),
    Found(bool),
    /// `None` if there is no such directory.
    Directory(Option<Vec<Entry>>),
    Variables(BTreeMap<String, String>),
    Text(String),
    Unknown,
}

/// Only the kind: files and variables hold secrets.
impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Answer::File(_) => "File(..)",
            Answer::Found(_) => "Found(..)",
            Answer::Directory(_) => "Directory(..)",
            Answer::Variables(_) => "Variables(..)",
            Answer::Text(_) => "Text(..)",
            Answer::Unknown => "Unknown",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: String,
    pub is_directory: bool,
}

/// The circumstances of one call.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub host: &'a dyn Host,
    pub call_site: &'a str,
}
