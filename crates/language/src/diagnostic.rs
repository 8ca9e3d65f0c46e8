//! What is wrong, where, and what to do about it.

use std::collections::HashSet;
use std::fmt;

use crate::limits;
use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// A message for the author of a configuration. It never holds a sensitive value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub summary: String,
    /// Empty if the summary says it all.
    pub detail: String,
    /// The next move; empty if there is none to offer.
    pub hint: String,
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// Relative to the root module's folder.
    pub file: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// The whole lines that the place covers. Empty if they may hold a secret.
    pub source: String,
    /// With `end`, the place as a byte range of `source`.
    pub start: usize,
    pub end: usize,
}

impl Location {
    pub(crate) fn without_source(self) -> Self {
        Self {
            source: String::new(),
            start: 0,
            end: 0,
            ..self
        }
    }
}

impl Diagnostic {
    pub(crate) fn error(summary: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            summary: summary.into(),
            detail: String::new(),
            hint: String::new(),
            location: None,
        }
    }

    pub(crate) fn warning(summary: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(summary)
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn at(self, span: &Span) -> Self {
        Self {
            location: Some(span.location()),
            ..self
        }
    }

    pub(crate) fn detail(self, detail: impl Into<String>) -> Self {
        Self {
            detail: detail.into(),
            ..self
        }
    }

    /// Adds a sentence to the detail.
    pub(crate) fn also(self, sentence: &str) -> Self {
        let detail = format!("{} {sentence}", self.detail);
        self.detail(detail.trim_start())
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: hint.into(),
            ..self
        }
    }

    /// Replaces the hint with the candidate that `written` most likely misspells, if any.
    pub(crate) fn suggest(
        self,
        written: &str,
        candidates: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let tolerance = (written.len() / 3).clamp(1, 3);
        let nearest = candidates
            .into_iter()
            .filter(|name| name.as_ref().len().abs_diff(written.len()) <= tolerance)
            .map(|name| (strsim::osa_distance(written, name.as_ref()), name))
            .min_by_key(|(distance, _)| *distance);
        match nearest {
            Some((distance, name)) if distance <= tolerance => {
                self.hint(format!("did you mean `{}`?", name.as_ref()))
            }
            _ => self,
        }
    }

    pub(crate) fn suggests(&self, name: &str) -> bool {
        self.hint.contains(&format!("`{name}`"))
    }

    /// Keeps file and line but not the text there, if that text is a `secret`.
    pub(crate) fn conceal_if(self, secret: bool) -> Self {
        if secret {
            Self {
                location: self.location.map(Location::without_source),
                ..self
            }
        } else {
            self
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        };
        write!(f, "{severity}: {}", self.summary)?;
        if let Some(Location {
            file,
            line,
            column,
            source,
            ..
        }) = &self.location
        {
            write!(f, " ({file}:{line}:{column})")?;
            source
                .lines()
                .try_for_each(|line| write!(f, "\n  | {line}"))?;
        }
        if !self.detail.is_empty() {
            write!(f, "\n  {}", self.detail)?;
        }
        if !self.hint.is_empty() {
            write!(f, "\n  hint: {}", self.hint)?;
        }
        Ok(())
    }
}

/// A file, a line and a column.
type Place = (String, usize, usize);

/// Collects diagnostics. A mistake that many instances share is kept once.
#[derive(Default)]
pub(crate) struct Report {
    diagnostics: Vec<Diagnostic>,
    seen: HashSet<(String, Option<Place>)>,
    errors: usize,
    warnings: usize,
}

impl Report {
    pub(crate) fn push(&mut self, diagnostic: Diagnostic) {
        let count = if diagnostic.is_error() {
            &mut self.errors
        } else {
            &mut self.warnings
        };
        *count += 1;
        let place = diagnostic
            .location
            .as_ref()
            .map(|at| (at.file.clone(), at.line, at.column));
        // The first error is always kept, or a failure could go unexplained.
        let has_room = self.seen.len() < limits::DIAGNOSTICS || *count == 1;
        if has_room && self.seen.insert((diagnostic.summary.clone(), place)) {
            self.diagnostics.push(diagnostic);
        }
    }

    /// The value, or `None` with the error noted.
    pub(crate) fn ok<T>(&mut self, result: Result<T, impl Into<Box<Diagnostic>>>) -> Option<T> {
        result.map_err(|error| self.push(*error.into())).ok()
    }

    /// Whether looking for more errors would be wasted work.
    pub(crate) fn is_full(&self) -> bool {
        self.errors > 0 && self.seen.len() >= limits::DIAGNOSTICS
    }

    /// How many errors were pushed, repeats included.
    pub(crate) fn errors(&self) -> usize {
        self.errors
    }

    /// What has gathered since the last call, in the order of the files.
    pub(crate) fn take(&mut self) -> Vec<Diagnostic> {
        let mut diagnostics = std::mem::take(&mut self.diagnostics);
        diagnostics.sort_by_cached_key(|each| {
            each.location
                .as_ref()
                .map(|at| (at.file.clone(), at.line, at.column))
        });
        diagnostics
    }
}

/// Diagnostics are large and the parser and evaluator recurse, so errors travel boxed.
pub(crate) type Outcome<T> = Result<T, Box<Diagnostic>>;
