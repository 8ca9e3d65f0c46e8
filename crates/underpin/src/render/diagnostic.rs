//! Errors, warnings and notes.

use std::ops::Range;

use codespan_reporting::diagnostic::{Diagnostic, Label, Severity};
use codespan_reporting::files::{self, Files, SimpleFile};
use codespan_reporting::term::{self, Config, termcolor::Ansi};
use underpin_proto as pb;

use super::{bold, escape, escape_lines, hang};

pub(crate) fn diagnostics(diagnostics: &[pb::Diagnostic]) -> String {
    diagnostics
        .iter()
        .map(diagnostic)
        .collect::<Vec<_>>()
        .join("\n")
}

fn diagnostic(diagnostic: &pb::Diagnostic) -> String {
    let (severity, word) = match diagnostic.severity() {
        pb::diagnostic::Severity::Error => (Severity::Error, bold("error").red()),
        pb::diagnostic::Severity::Warning => (Severity::Warning, bold("warning").yellow()),
        pb::diagnostic::Severity::Note => (Severity::Note, bold("note").green()),
    };
    let summary = escape(&diagnostic.summary);
    let location = diagnostic.location.as_ref();
    let mut text = location
        .and_then(|location| quote(location, severity, &summary))
        .unwrap_or_else(|| {
            let place = location.map(place);
            format!(
                "{word}{}\n{}",
                bold(format!(": {summary}")),
                place.unwrap_or_default()
            )
        });
    if !diagnostic.address.is_empty() {
        text += &format!("  with {}\n", escape(&diagnostic.address));
    }
    for line in escape_lines(&diagnostic.detail).lines() {
        text += format!("  {line}").trim_end();
        text += "\n";
    }
    if !diagnostic.hint.is_empty() {
        text += &format!(
            "  {} {}\n",
            bold("hint:").cyan(),
            hang(&escape_lines(&diagnostic.hint), 8)
        );
    }
    text
}

/// JSON may be all on one line.
fn place(at: &pb::Location) -> String {
    let (file, line) = (escape(&at.file), at.line);
    match file.ends_with(".json") {
        true => format!("  at {file}:{line}:{}\n", at.column),
        false => format!("  at {file}:{line}\n"),
    }
}

/// The heading and the source text. `None` if the location comes without any.
fn quote(location: &pb::Location, severity: Severity, summary: &str) -> Option<String> {
    let source = location.source.trim_end_matches(['\r', '\n']);
    if source.is_empty() {
        return None;
    }
    // Escaping moves the offsets.
    let offset = |at: u32| escape_lines(&source[..source.floor_char_boundary(at as usize)]).len();
    let range = offset(location.start)..offset(location.end.max(location.start));
    let excerpt = Excerpt {
        lines: SimpleFile::new(escape(&location.file), escape_lines(source)),
        first_line: location.line as usize,
    };
    let diagnostic = Diagnostic::new(severity)
        .with_message(summary)
        .with_label(Label::primary((), range));
    let mut styled = Ansi::new(Vec::new());
    term::emit_to_write_style(&mut styled, &Config::default(), &excerpt, &diagnostic).ok()?;
    let text = String::from_utf8(styled.into_inner()).ok()?;
    Some(format!("{}\n", text.trim_end()))
}

/// Some lines of a file, numbered as in the whole.
struct Excerpt {
    lines: SimpleFile<String, String>,
    first_line: usize,
}

impl<'a> Files<'a> for Excerpt {
    type FileId = ();
    type Name = &'a str;
    type Source = &'a str;

    fn name(&'a self, (): ()) -> Result<&'a str, files::Error> {
        Ok(self.lines.name())
    }

    fn source(&'a self, (): ()) -> Result<&'a str, files::Error> {
        Ok(self.lines.source())
    }

    fn line_index(&'a self, (): (), byte: usize) -> Result<usize, files::Error> {
        self.lines.line_index((), byte)
    }

    fn line_number(&'a self, (): (), index: usize) -> Result<usize, files::Error> {
        Ok(self.first_line + index)
    }

    fn line_range(&'a self, (): (), index: usize) -> Result<Range<usize>, files::Error> {
        self.lines.line_range((), index)
    }
}
