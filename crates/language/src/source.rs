//! Source text, and the places in it that diagnostics point at.

use std::fmt;
use std::sync::Arc;

use underpin_functions::{Answer, Host, Question};

use crate::diagnostic::{Diagnostic, Location, Outcome};
use crate::limits;

pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
    line_starts: Vec<usize>,
    /// The text may hold a secret, so no diagnostic quotes it.
    confidential: bool,
    origin: Option<Origin>,
}

/// Where the text of a JSON string is written.
struct Origin {
    file: Arc<Source>,
    /// Offsets in the text and in the file that correspond: the start, and the end of each escape.
    anchors: Vec<(usize, usize)>,
}

impl Origin {
    fn offset(&self, inner: usize) -> usize {
        let after = self.anchors.partition_point(|anchor| anchor.0 <= inner);
        let (in_text, in_file) = self.anchors[after - 1];
        in_file + inner - in_text
    }
}

impl Source {
    pub(crate) fn new(name: &str, text: String, confidential: bool) -> Arc<Self> {
        let after_newlines = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = std::iter::once(0).chain(after_newlines).collect();
        Arc::new(Self {
            name: name.to_owned(),
            text,
            line_starts,
            confidential,
            origin: None,
        })
    }

    /// Text to parse that is written, with escapes, in `file`. Its spans are spans of that file.
    pub(crate) fn excerpt(file: &Arc<Self>, text: &str, anchors: Vec<(usize, usize)>) -> Arc<Self> {
        Arc::new(Self {
            name: file.name.clone(),
            text: text.to_owned(),
            line_starts: vec![0],
            confidential: file.confidential,
            origin: Some(Origin {
                file: file.clone(),
                anchors,
            }),
        })
    }

    pub(crate) fn is_json(&self) -> bool {
        self.name.ends_with(".json")
    }

    /// Reads a file so that it does not matter which editor saved it. `None` if there is none.
    pub(crate) fn read(
        host: &dyn Host,
        path: &str,
        confidential: bool,
    ) -> Outcome<Option<Arc<Self>>> {
        let unreadable =
            |why: String| Diagnostic::error(format!("cannot read `{path}`")).detail(why);
        let Answer::File(Some(bytes)) = host
            .ask(Question::ReadFile(path.to_owned()))
            .map_err(unreadable)?
        else {
            return Ok(None);
        };
        if bytes.len() > limits::FILE_BYTES {
            let why = format!(
                "It is larger than the limit of {} MiB.",
                limits::FILE_BYTES >> 20
            );
            return Err(unreadable(why).hint("split it into smaller files").into());
        }
        let text = str::from_utf8(&bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()]
                .split(|byte| *byte == b'\n')
                .count();
            unreadable(format!("Line {line} is not UTF-8 text.")).hint("save it as UTF-8")
        })?;
        Ok(Some(Self::new(path, as_saved_plainly(text), confidential)))
    }

    pub(crate) fn span(self: &Arc<Self>, start: usize, end: usize) -> Span {
        if let Some(origin) = &self.origin {
            return origin.file.span(origin.offset(start), origin.offset(end));
        }
        Span {
            source: self.clone(),
            start,
            end,
            confidential: self.confidential,
        }
    }

    fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }
}

/// Without a byte order mark or CRLF.
pub(crate) fn as_saved_plainly(text: &str) -> String {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    text.replace("\r\n", "\n")
}

#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) source: Arc<Source>,
    pub(crate) start: usize,
    pub(crate) end: usize,
    confidential: bool,
}

impl Span {
    pub(crate) fn text(&self) -> &str {
        &self.source.text[self.start..self.end]
    }

    /// This place, in a confidential file, is known to hold no secret.
    pub(crate) fn quotable(self) -> Span {
        Span {
            confidential: false,
            ..self
        }
    }

    pub(crate) fn to(&self, last: &Span) -> Span {
        Span {
            end: last.end,
            ..self.clone()
        }
    }

    pub(crate) fn location(&self) -> Location {
        let Source {
            name,
            text,
            line_starts,
            ..
        } = &*self.source;
        let line = self.source.line_of(self.start);
        let last_line = self
            .source
            .line_of(self.end.saturating_sub(1).max(self.start));
        let from = line_starts[line - 1];
        let to = line_starts
            .get(last_line)
            .map_or(text.len(), |next| next - 1);
        let before = &text[from..self.start];
        // Counting characters for every place on a huge line would take quadratic time.
        let column = match before.len() > limits::QUOTED_BYTES {
            true => before.len() + 1,
            false => before.chars().count() + 1,
        };
        let place = Location {
            file: name.clone(),
            line,
            column,
            source: String::new(),
            start: 0,
            end: 0,
        };
        if self.confidential || to - from > limits::QUOTED_BYTES {
            return place;
        }
        Location {
            source: text[from..to].to_owned(),
            start: self.start - from,
            end: self.end.min(to) - from,
            ..place
        }
    }

    pub(crate) fn error(&self, summary: impl Into<String>) -> Diagnostic {
        Diagnostic::error(summary).at(self)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}",
            self.source.name,
            self.source.line_of(self.start)
        )
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
