//! How a command ends.

use std::fmt::Display;

use underpin_proto::{Diagnostic, RunReport, RunStatus};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    /// Nothing has changed, or everything was rolled back.
    Error = 1,
    Changes = 2,
    /// Something stands that an operator has to look at.
    Attention = 3,
}

impl Exit {
    pub(crate) fn after_apply(report: &RunReport) -> Self {
        match report.status() {
            RunStatus::Committed => Self::Success,
            RunStatus::Kept if report.left.is_empty() => Self::Success,
            RunStatus::RolledBack => Self::Error,
            _ => Self::Attention,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) diagnostics: Vec<Diagnostic>,
    pub(crate) exit: Exit,
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub(crate) fn new(summary: impl Into<String>) -> Self {
        Self::of(vec![Diagnostic::error(summary)])
    }

    pub(crate) fn of(diagnostics: Vec<Diagnostic>) -> Self {
        Self {
            diagnostics,
            exit: Exit::Error,
        }
    }

    pub(crate) fn detail(mut self, detail: impl Into<String>) -> Self {
        if let Some(last) = self.diagnostics.last_mut() {
            last.detail = detail.into();
        }
        self
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        if let Some(last) = self.diagnostics.last_mut() {
            last.hint = hint.into();
        }
        self
    }

    pub(crate) fn needing_attention(self) -> Self {
        Self {
            exit: Exit::Attention,
            ..self
        }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}

pub(crate) trait Context<T> {
    /// Says what could not be done, ahead of the cause.
    fn context(self, attempt: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, attempt: impl Display) -> Result<T> {
        self.map_err(|cause| Failure::new(format!("{attempt}: {cause}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_run_needs_attention_if_it_leaves_something_outside_state() {
        let mut report = RunReport {
            status: RunStatus::Kept.into(),
            ..RunReport::default()
        };
        assert_eq!(Exit::after_apply(&report), Exit::Success);
        report.left.push(Default::default());
        assert_eq!(Exit::after_apply(&report), Exit::Attention);
    }
}
