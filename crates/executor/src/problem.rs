use crate::secrets::Secrets;
use std::fmt;
use underpin_values::{Path, Value};

pub use underpin_proto::diagnostic::Severity;

/// What is wrong, and what to do about it. The kit adds the address and removes secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
    pub hint: String,
    /// Empty if it concerns the whole block.
    pub argument: Path,
}

impl Problem {
    pub fn error(summary: impl Into<String>) -> Self {
        Self::new(Severity::Error, summary.into())
    }

    pub fn warning(summary: impl Into<String>) -> Self {
        Self::new(Severity::Warning, summary.into())
    }

    pub fn note(summary: impl Into<String>) -> Self {
        Self::new(Severity::Note, summary.into())
    }

    fn new(severity: Severity, summary: String) -> Self {
        Self {
            severity,
            summary,
            detail: String::new(),
            hint: String::new(),
            argument: Path::new(),
        }
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.detail = detail.into();
        self
    }

    /// The next move.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = hint.into();
        self
    }

    /// Points at a top-level argument.
    pub fn at(self, argument: &str) -> Self {
        self.at_path(Path::attribute(argument))
    }

    pub fn at_path(mut self, argument: Path) -> Self {
        self.argument = argument;
        self
    }

    /// Removes the sensitive texts in `value`, for secrets that the kit cannot know of.
    pub fn without_secrets_of(self, value: &Value) -> Self {
        Secrets::default().and(value).scrubbed(self)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        if !self.detail.is_empty() {
            write!(f, ": {}", self.detail)?;
        }
        Ok(())
    }
}

impl std::error::Error for Problem {}

/// Why a task did not finish. A bare [`Problem`] converts to one that is not retried.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Failure {
    pub kind: FailureKind,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// Trying again would not help.
    Failed,
    /// It did not take effect, and may work later.
    Transient,
    /// It may have taken effect. The next attempt looks, then adopts or tries again.
    Unknown,
    /// It may have taken effect, and there is no way to find out. Never retried.
    InDoubt,
}

impl Failure {
    pub fn new(kind: FailureKind, problem: Problem) -> Self {
        Self { kind, problem }
    }

    pub fn transient(problem: Problem) -> Self {
        Self::new(FailureKind::Transient, problem)
    }

    pub fn unknown(problem: Problem) -> Self {
        Self::new(FailureKind::Unknown, problem)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::new(FailureKind::Failed, problem)
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        failure.problem
    }
}
