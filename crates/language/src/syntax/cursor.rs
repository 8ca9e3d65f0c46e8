//! The parser's place in the text, and the tokens that every part of the grammar shares.

use std::sync::Arc;

use super::Name;
use crate::diagnostic::{Diagnostic, Outcome};
use crate::limits;
use crate::source::{Source, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Newlines {
    /// In a body or an object, a newline ends the item.
    Separate,
    Ignored,
}

pub(super) struct Parser<'a> {
    source: &'a Arc<Source>,
    pub(super) position: usize,
    /// Where the last token ended, which blanks skipped since do not move.
    token_end: usize,
    newlines: Newlines,
    depth: usize,
}

fn continues_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

/// The identifier that `text` begins with, or nothing.
pub(super) fn leading_name(text: &str) -> &str {
    if !text.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        return "";
    }
    &text[..text
        .find(|character| !continues_name(character))
        .unwrap_or(text.len())]
}

impl<'a> Parser<'a> {
    pub(super) fn new(source: &'a Arc<Source>, newlines: Newlines) -> Self {
        Self {
            source,
            position: 0,
            token_end: 0,
            newlines,
            depth: 0,
        }
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.source.text[self.position..]
    }

    pub(super) fn advance(&mut self, bytes: usize) {
        self.position += bytes;
        self.token_end = self.position;
    }

    /// Skips blanks and comments, and returns the text from the next token on.
    pub(super) fn peek(&mut self) -> &'a str {
        loop {
            let rest = self.rest();
            self.position += match rest.as_bytes() {
                [b' ' | b'\t', ..] => 1,
                [b'\n', ..] if self.newlines == Newlines::Ignored => 1,
                [b'#', ..] | [b'/', b'/', ..] => rest.find('\n').unwrap_or(rest.len()),
                [b'/', b'*', ..] => match rest[2..].find("*/") {
                    Some(length) => length + 4,
                    None => return rest,
                },
                _ => return rest,
            };
        }
    }

    /// Where the next token starts.
    pub(super) fn start(&mut self) -> usize {
        self.peek();
        self.position
    }

    pub(super) fn skip_newlines(&mut self) {
        while self.peek().starts_with('\n') {
            self.position += 1;
        }
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.peek().starts_with(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    pub(super) fn eat_keyword(&mut self, keyword: &str) -> bool {
        leading_name(self.peek()) == keyword && self.eat(keyword)
    }

    pub(super) fn expect(&mut self, token: &str) -> Outcome<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{token}`")))
        }
    }

    pub(super) fn name(&mut self, what: &str) -> Outcome<Name> {
        let start = self.start();
        let text = leading_name(self.rest());
        if text.is_empty() {
            return Err(self.expected(what));
        }
        self.advance(text.len());
        Ok(Name {
            text: text.to_owned(),
            span: self.since(start),
        })
    }

    pub(super) fn since(&self, start: usize) -> Span {
        self.source.span(start, self.token_end.max(start))
    }

    /// An error about the character at `offset`.
    pub(super) fn error_at(&self, offset: usize, summary: impl Into<String>) -> Diagnostic {
        let width = self.source.text[offset..]
            .chars()
            .next()
            .map_or(0, char::len_utf8);
        self.source.span(offset, offset + width).error(summary)
    }

    pub(super) fn expected(&mut self, what: &str) -> Box<Diagnostic> {
        let rest = self.peek();
        let error = |summary: String| self.error_at(self.position, summary);
        Box::new(match rest.chars().next() {
            None => self.error_at(
                self.token_end,
                format!("expected {what}, but the text ends here"),
            ),
            Some('\n') => error(format!("expected {what}, but the line ends here")),
            Some('\'' | '“' | '”' | '‘' | '’' | '`') => {
                error(format!("expected {what}")).hint("write strings in straight double quotes")
            }
            Some(_) if rest.starts_with("/*") => {
                error("this comment is never closed".into()).hint("end it with `*/`")
            }
            Some(other) if other.is_whitespace() || other.is_control() || other == '\u{feff}' => {
                error(format!(
                    "expected {what}, but found the invisible character U+{:04X}",
                    u32::from(other)
                ))
                .hint("delete it")
            }
            Some(_) => error(format!("expected {what}")),
        })
    }

    /// Runs `parse` one level further in.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth >= limits::NESTING {
            return Err(self.too_deep(self.position));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    /// Counts levels that the parser tracks without recursing.
    pub(super) fn deeper_by<T>(
        &mut self,
        levels: usize,
        parse: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        self.depth += levels;
        let result = if self.depth > limits::NESTING {
            Err(self.too_deep(self.position))
        } else {
            parse(self)
        };
        self.depth -= levels;
        result
    }

    fn too_deep(&self, offset: usize) -> Box<Diagnostic> {
        let summary = format!("nested more than {} levels deep", limits::NESTING);
        self.error_at(offset, summary)
            .hint("move the inner parts to local values")
            .into()
    }

    pub(super) fn with<T>(&mut self, newlines: Newlines, parse: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.newlines, newlines);
        let result = parse(self);
        self.newlines = outer;
        result
    }
}
