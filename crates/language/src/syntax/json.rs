//! JSON as HCL reads it: every node keeps its place, and properties their order and their repeats.

use std::collections::HashMap;
use std::sync::Arc;

use underpin_values::{Number, Value};

use super::{Expr, Kind, Name, parse_expression, parse_template};
use crate::diagnostic::{Diagnostic, Outcome};
use crate::limits;
use crate::source::{Source, Span};

/// In a body, a property of this name is a comment.
pub(crate) const COMMENT: &str = "//";

pub(crate) struct Node {
    pub(crate) json: Json,
    pub(crate) span: Span,
}

pub(crate) enum Json {
    Null,
    /// A number or a bool.
    Scalar(Value),
    Text(String),
    Array(Vec<Node>),
    Object(Vec<(Name, Node)>),
}

/// What the strings in a value stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strings {
    Themselves,
    Templates,
    /// Native syntax, as in `"type": "list(string)"`.
    Expressions,
}

pub(crate) fn parse(source: &Arc<Source>) -> Outcome<Node> {
    let mut reader = Reader {
        source,
        position: 0,
    };
    let node = reader.node(0)?;
    if reader.peek().is_empty() {
        Ok(node)
    } else {
        Err(reader.expected("the end of the file"))
    }
}

impl Node {
    pub(crate) fn expression(&self, strings: Strings) -> Outcome<Expr> {
        let kind = match &self.json {
            Json::Null => Kind::Literal(Value::NULL),
            Json::Scalar(value) => Kind::Literal(value.clone()),
            Json::Text(text) => return string(text, &self.span, strings),
            Json::Array(elements) => {
                let elements = elements.iter().map(|it| it.expression(strings));
                Kind::Tuple(elements.collect::<Outcome<_>>()?)
            }
            Json::Object(properties) => {
                refuse_repeats(properties.iter().map(|(name, _)| name))?;
                let entries = properties.iter().map(|it| entry(it, strings));
                Kind::Object(entries.collect::<Outcome<_>>()?)
            }
        };
        Ok(Expr::new(kind, self.span.clone()))
    }
}

pub(crate) fn refuse_repeats<'a>(names: impl Iterator<Item = &'a Name>) -> Outcome<()> {
    let mut seen = HashMap::new();
    for Name { text, span } in names.filter(|name| name.text != COMMENT) {
        if let Some(first) = seen.insert(text, span) {
            // The name may be a key of a secret.
            let error = span.error("this property is set twice");
            return Err(error.detail(format!("It is first set at {first}.")).into());
        }
    }
    Ok(())
}

fn entry((key, value): &(Name, Node), strings: Strings) -> Outcome<(Expr, Expr)> {
    let (in_key, in_value) = match strings {
        // The object may turn out to be a block, and then this is a comment.
        _ if key.text == COMMENT => (Strings::Themselves, Strings::Themselves),
        Strings::Expressions => (Strings::Themselves, strings),
        _ => (strings, strings),
    };
    let key = string(&key.text, &key.span, in_key)?;
    Ok((key, value.expression(in_value)?))
}

fn string(text: &str, span: &Span, strings: Strings) -> Outcome<Expr> {
    let kind = match strings {
        Strings::Expressions => parse_expression(&unescaped(text, span))?.kind,
        Strings::Templates if text.contains("${") || text.contains("%{") => {
            parse_template(&unescaped(text, span))?.kind
        }
        _ => Box::new(Kind::Literal(Value::from(text))),
    };
    Ok(Expr {
        kind,
        span: span.clone(),
    })
}

/// The `text` of the string at `span`, as a source whose places are in the file.
fn unescaped(text: &str, span: &Span) -> Arc<Source> {
    let mut written = span.start + 1;
    let mut anchors = vec![(0, written)];
    for (offset, character) in text.char_indices() {
        let escape = match span.source.text.as_bytes()[written..] {
            [b'\\', b'u', ..] => Some(6 * character.len_utf16()),
            [b'\\', ..] => Some(2),
            _ => None,
        };
        written += escape.unwrap_or(character.len_utf8());
        anchors.extend(escape.map(|_| (offset + character.len_utf8(), written)));
    }
    Source::excerpt(&span.source, text, anchors)
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    position: usize,
}

impl<'a> Reader<'a> {
    /// Skips blanks, and returns the text from the next token on.
    fn peek(&mut self) -> &'a str {
        let text = &self.source.text;
        let rest = text[self.position..].trim_start_matches([' ', '\t', '\n', '\r']);
        self.position = text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek().starts_with(token);
        self.position += if found { token.len() } else { 0 };
        found
    }

    fn error(&self, summary: String) -> Diagnostic {
        let span = self.source.span(self.position, self.position);
        span.error(summary)
    }

    fn expected(&mut self, what: &str) -> Box<Diagnostic> {
        let hint = match self.peek().as_bytes() {
            [b'#' | b'/', ..] => "JSON has no comments",
            [b'\'', ..] => "write strings in double quotes",
            _ => "",
        };
        let error = self.error(format!("this is not valid JSON: expected {what}"));
        error.hint(hint).into()
    }

    fn node(&mut self, depth: usize) -> Outcome<Node> {
        let rest = self.peek();
        let start = self.position;
        let json = if depth > limits::NESTING {
            let summary = format!("nested more than {} levels deep", limits::NESTING);
            return Err(self.error(summary).into());
        } else if self.eat("{") {
            Json::Object(self.list("}", |reader| reader.property(depth + 1))?)
        } else if self.eat("[") {
            Json::Array(self.list("]", |reader| reader.node(depth + 1))?)
        } else if rest.starts_with('"') {
            Json::Text(self.string()?.text)
        } else if self.eat("null") {
            Json::Null
        } else if self.eat("true") || self.eat("false") {
            Json::Scalar(rest.starts_with('t').into())
        } else {
            Json::Scalar(self.number()?.into())
        };
        let span = self.source.span(start, self.position);
        Ok(Node { json, span })
    }

    fn list<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            if self.peek().starts_with(close) {
                let error = self.expected("more after the comma");
                return Err(error.hint("remove the last comma").into());
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn property(&mut self, depth: usize) -> Outcome<(Name, Node)> {
        if !self.peek().starts_with('"') {
            return Err(self.expected("a name in double quotes"));
        }
        let name = self.string()?;
        if !self.eat(":") {
            return Err(self.expected("`:`"));
        }
        Ok((name, self.node(depth)?))
    }

    fn string(&mut self) -> Outcome<Name> {
        let mut strings = serde_json::Deserializer::from_str(self.peek()).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else {
            let error = self.expected("a string that ends on its line, with valid escapes");
            let hint = "write `\\\\` for a backslash, `\\n` for a new line and `\\t` for a tab";
            return Err(error.hint(hint).into());
        };
        let start = self.position;
        self.position += strings.byte_offset();
        let span = self.source.span(start, self.position);
        Ok(Name { text, span })
    }

    fn number(&mut self) -> Outcome<Number> {
        let rest = self.peek();
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "+-.eE".contains(c));
        let written = &rest[..rest.len() - after.len()];
        // Only the grammar is serde's: it would round the digits.
        if serde_json::from_str::<serde::de::IgnoredAny>(written).is_err() {
            return Err(self.expected("a value"));
        }
        let number = written.parse::<Number>();
        let number = number.map_err(|cause| self.error(cause.to_string()))?;
        self.position += written.len();
        Ok(number)
    }
}
