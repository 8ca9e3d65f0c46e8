//! What a call comes back with.

use crate::messages;
use std::fmt;
use underpin_values::{Path, Step};

pub type Answer<T> = Result<Reply<T>, Error>;

#[derive(Clone, Debug)]
pub struct Reply<T> {
    pub value: T,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub is_error: bool,
    pub summary: String,
    pub detail: String,
    /// The argument that it is about. Empty for the body as a whole.
    pub path: Path,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the provider cannot be started: {0}")]
    Start(String),
    /// It answered with at least one error. Its warnings are in the list too.
    #[error("{}", errors_in(.0))]
    Refused(Vec<Diagnostic>),
    #[error("the provider ended unexpectedly ({status}){}", last_output(.output))]
    Crashed { status: String, output: String },
    #[error("the provider gave no usable answer: {0}")]
    Broken(String),
    /// The request does not fit the provider's schema, and was not sent.
    #[error("{0}")]
    Unfit(String),
}

impl Error {
    /// Whether the provider may have done some of what it was asked, without saying so.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self, Error::Crashed { .. } | Error::Broken(_))
    }
}

fn errors_in(diagnostics: &[Diagnostic]) -> String {
    let errors = diagnostics.iter().filter(|it| it.is_error);
    let errors: Vec<_> = errors.map(Diagnostic::to_string).collect();
    errors.join("\n")
}

pub(crate) fn last_output(output: &str) -> String {
    match output {
        "" => String::new(),
        _ => format!("; its last output was:\n{output}"),
    }
}

impl Reply<()> {
    pub(crate) fn unless_refused(diagnostics: Vec<messages::Diagnostic>) -> Answer<()> {
        let diagnostics: Vec<_> = diagnostics.into_iter().map(Diagnostic::from).collect();
        if diagnostics.iter().any(|it| it.is_error) {
            return Err(Error::Refused(diagnostics));
        }
        Ok(Reply {
            value: (),
            warnings: diagnostics,
        })
    }

    pub(crate) fn with<T>(self, value: T) -> Reply<T> {
        let warnings = self.warnings;
        Reply { value, warnings }
    }
}

impl<T> Reply<T> {
    /// This reply, with the warnings of an earlier call in front of its own.
    pub(crate) fn after(mut self, earlier: Reply<()>) -> Self {
        self.warnings.splice(..0, earlier.warnings);
        self
    }
}

impl Diagnostic {
    pub(crate) fn error(summary: impl Into<String>, detail: impl Into<String>, path: Path) -> Self {
        Self {
            is_error: true,
            summary: summary.into(),
            detail: detail.into(),
            path,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail.as_str() {
            "" => f.write_str(&self.summary),
            detail => write!(f, "{}: {detail}", self.summary),
        }
    }
}

impl From<messages::Diagnostic> for Diagnostic {
    fn from(message: messages::Diagnostic) -> Self {
        Self {
            is_error: message.severity != messages::WARNING,
            summary: message.summary.trim().to_owned(),
            detail: message.detail.trim().to_owned(),
            path: message.path.map(Path::from).unwrap_or_default(),
        }
    }
}

/// A step that cannot be spelt, such as one into a set, ends the path.
impl From<messages::Path> for Path {
    fn from(message: messages::Path) -> Self {
        let steps = message.steps.into_iter().map_while(|step| {
            let index = || usize::try_from(step.index?).ok().map(Step::Index);
            (step.attribute.map(Step::Attribute))
                .or(step.key.map(Step::Key))
                .or_else(index)
        });
        steps.collect()
    }
}
