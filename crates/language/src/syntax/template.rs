//! Quoted strings, heredocs and template files.
//!
//! A template is first read as a flat list of pieces, with text cut at each line's end, because `~`
//! and `<<-` work on lines and take no notice of directives. Then the directives are paired up.

use std::sync::Arc;

use underpin_values::Value;

use super::cursor::{Newlines, Parser, leading_name};
use super::{Expr, Kind, Loop, Part};
use crate::diagnostic::Outcome;
use crate::source::{Source, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
enum End<'a> {
    Quote,
    Marker(&'a str),
    OfText,
}

enum Piece {
    Text(String),
    Interpolation(Expr),
    Directive(Directive, Span),
}

enum Directive {
    If(Expr),
    Else,
    EndIf,
    For(Loop),
    EndFor,
}

/// Parses text that is a template from its first character to its last.
pub(crate) fn parse_template(source: &Arc<Source>) -> Outcome<Expr> {
    let mut parser = Parser::new(source, Newlines::Ignored);
    let pieces = parser.pieces(0, End::OfText)?;
    assemble(pieces, parser.since(0))
}

impl Parser<'_> {
    pub(super) fn quoted(&mut self) -> Outcome<Expr> {
        let start = self.position;
        self.advance(1);
        let pieces = self.pieces(start, End::Quote)?;
        assemble(pieces, self.since(start))
    }

    pub(super) fn heredoc(&mut self) -> Outcome<Expr> {
        let start = self.position;
        let indented = self.rest().starts_with("<<-");
        self.advance(if indented { 3 } else { 2 });
        let marker = leading_name(self.rest());
        if marker.is_empty() || !self.rest()[marker.len()..].starts_with('\n') {
            let error = self.error_at(start, "a heredoc starts with a marker that ends the line");
            return Err(error
                .hint("write `<<EOT` or `<<-EOT` with nothing after it, not even a space")
                .into());
        }
        self.advance(marker.len() + 1);
        let mut pieces = self.pieces(start, End::Marker(marker))?;
        if indented {
            remove_indent(&mut pieces);
        }
        assemble(pieces, self.since(start))
    }

    fn pieces(&mut self, start: usize, end: End) -> Outcome<Vec<Piece>> {
        let mut pieces = Vec::new();
        let mut open_directives = 0;
        let mut at_line_start = true;
        let mut strip_next = false;
        while !self.eat_end(start, end, at_line_start)? {
            if matches!(self.rest().as_bytes(), [b'$' | b'%', b'{', ..]) {
                if let (Some(b'~'), Some(Piece::Text(before))) =
                    (self.rest().as_bytes().get(2), pieces.last_mut())
                {
                    before.truncate(before.trim_end().len());
                }
                let piece;
                (piece, strip_next) = self.deeper_by(open_directives, |parser| {
                    parser.with(Newlines::Ignored, Self::sequence)
                })?;
                match piece {
                    Piece::Directive(Directive::If(_) | Directive::For(_), _) => {
                        open_directives += 1
                    }
                    Piece::Directive(Directive::EndIf | Directive::EndFor, _) => {
                        open_directives = open_directives.saturating_sub(1)
                    }
                    _ => {}
                }
                at_line_start = false;
                pieces.push(piece);
            } else {
                let text = self.text(end == End::Quote)?;
                at_line_start = text.ends_with('\n');
                let strip = std::mem::take(&mut strip_next);
                pieces.push(Piece::Text(if strip {
                    text.trim_start().to_owned()
                } else {
                    text
                }));
            }
        }
        Ok(pieces)
    }

    fn eat_end(&mut self, start: usize, end: End, at_line_start: bool) -> Outcome<bool> {
        let rest = self.rest();
        let length = match end {
            End::OfText => rest.is_empty().then_some(0),
            End::Quote if rest.is_empty() || rest.starts_with('\n') => {
                let error = self.error_at(start, "this string is never closed");
                return Err(error
                    .hint("add the missing `\"`; for text of several lines use a heredoc")
                    .into());
            }
            End::Quote => rest.starts_with('"').then_some(1),
            End::Marker(marker) if rest.is_empty() => {
                let error = self.error_at(start, "this heredoc is never closed");
                return Err(error
                    .hint(format!("end it with `{marker}` on a line of its own"))
                    .into());
            }
            End::Marker(_) if !at_line_start => None,
            End::Marker(marker) => rest
                .lines()
                .next()
                .filter(|line| line.trim() == marker)
                .map(str::len),
        };
        self.advance(length.unwrap_or(0));
        Ok(length.is_some())
    }

    /// Literal text up to a sequence, a closing quote or the end of the line.
    fn text(&mut self, quoted: bool) -> Outcome<String> {
        let mut text = String::new();
        while let Some(character) = self.rest().chars().next() {
            match self.rest().as_bytes() {
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => {
                    text.extend([character, '{']);
                    self.advance(3);
                }
                [b'$' | b'%', b'{', ..] => break,
                [b'"' | b'\n', ..] if quoted => break,
                [b'\\', ..] if quoted => text.push(self.escape()?),
                _ => {
                    text.push(character);
                    self.advance(character.len_utf8());
                    if character == '\n' {
                        break;
                    }
                }
            }
        }
        Ok(text)
    }

    fn escape(&mut self) -> Outcome<char> {
        let rest = self.rest();
        let code_point = |length: usize| {
            let digits = rest
                .get(2..length)
                .filter(|digits| !digits.starts_with('+'))?;
            Some((
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)?,
                length,
            ))
        };
        let escape = match rest.as_bytes().get(1) {
            Some(b'n') => Some(('\n', 2)),
            Some(b'r') => Some(('\r', 2)),
            Some(b't') => Some(('\t', 2)),
            Some(b'"') => Some(('"', 2)),
            Some(b'\\') => Some(('\\', 2)),
            Some(b'u') => code_point(6),
            Some(b'U') => code_point(10),
            _ => None,
        };
        let (character, length) = escape.ok_or_else(|| {
            self.error_at(self.position, "this is not an escape sequence")
                .hint("write `\\\\` for a backslash")
        })?;
        self.advance(length);
        Ok(character)
    }

    /// `${ … }` or `%{ … }`, and whether it strips the blanks after it.
    fn sequence(&mut self) -> Outcome<(Piece, bool)> {
        let start = self.position;
        let interpolation = self.rest().starts_with('$');
        self.advance(if self.rest()[2..].starts_with('~') {
            3
        } else {
            2
        });
        let piece = if interpolation {
            Piece::Interpolation(self.expression()?)
        } else {
            Piece::Directive(self.directive()?, self.since(start))
        };
        let strip = self.eat("~}");
        if !strip && !self.eat("}") {
            return Err(self
                .expected("`}`")
                .hint("to keep `${` or `%{` as text, write `$${` or `%%{`")
                .into());
        }
        Ok((piece, strip))
    }

    fn directive(&mut self) -> Outcome<Directive> {
        let Ok(keyword) = self.name("a directive") else {
            return Err(self
                .expected("`if` or `for`")
                .hint("to keep `%{` as text, write `%%{`")
                .into());
        };
        Ok(match keyword.text.as_str() {
            "if" => Directive::If(self.expression()?),
            "else" => Directive::Else,
            "endif" => Directive::EndIf,
            "for" => Directive::For(self.loop_head()?),
            "endfor" => Directive::EndFor,
            _ => {
                let error = keyword
                    .span
                    .error("expected `if`, `else`, `endif`, `for` or `endfor`");
                return Err(error.hint("to keep `%{` as text, write `%%{`").into());
            }
        })
    }
}

/// Takes the smallest indent off every line that is not blank.
fn remove_indent(pieces: &mut [Piece]) {
    let mut lines = Vec::new();
    let mut at_line_start = true;
    for piece in pieces {
        match piece {
            Piece::Text(text) => {
                let ends_line = text.ends_with('\n');
                if at_line_start && !(ends_line && text.trim().is_empty()) {
                    lines.push(text);
                }
                at_line_start = ends_line;
            }
            _ if at_line_start => return,
            _ => {}
        }
    }
    let indents = lines.iter().map(|line| {
        line.chars()
            .take_while(|character| character.is_whitespace())
            .count()
    });
    let indent = indents.min().unwrap_or(0);
    for line in lines {
        *line = line.chars().skip(indent).collect();
    }
}

fn assemble(pieces: Vec<Piece>, span: Span) -> Outcome<Expr> {
    // `"${x}"` is x itself, of whatever type. A heredoc never is: it ends in a newline.
    let pieces = match <[Piece; 1]>::try_from(pieces) {
        Ok([Piece::Interpolation(only)]) => {
            return Ok(Expr {
                kind: only.kind,
                span,
            });
        }
        Ok(one) => Vec::from(one),
        Err(many) => many,
    };
    let (parts, stray) = parts(&mut pieces.into_iter())?;
    if let Some((_, span)) = stray {
        return Err(span
            .error("this directive has no `if` or `for` to belong to")
            .into());
    }
    let kind = match parts.as_slice() {
        [] => Kind::Literal(Value::from("")),
        [Part::Text(text)] => Kind::Literal(Value::from(text.as_str())),
        _ => Kind::Template(parts),
    };
    Ok(Expr::new(kind, span))
}

type Closer = Option<(Directive, Span)>;

/// The parts up to the first directive that closes something opened earlier, and that directive.
fn parts(pieces: &mut impl Iterator<Item = Piece>) -> Outcome<(Vec<Part>, Closer)> {
    let mut all = Vec::new();
    while let Some(piece) = pieces.next() {
        match piece {
            Piece::Text(text) => match all.last_mut() {
                Some(Part::Text(before)) => before.push_str(&text),
                _ => all.push(Part::Text(text)),
            },
            Piece::Interpolation(value) => all.push(Part::Interpolation(value)),
            Piece::Directive(Directive::If(condition), span) => {
                let (then, closer) = parts(pieces)?;
                let (otherwise, closer) = match closer {
                    Some((Directive::Else, _)) => parts(pieces)?,
                    closer => (Vec::new(), closer),
                };
                if !matches!(closer, Some((Directive::EndIf, _))) {
                    return Err(span.error("this `if` has no `%{ endif }`").into());
                }
                all.push(Part::If {
                    condition,
                    then,
                    otherwise,
                });
            }
            Piece::Directive(Directive::For(head), span) => {
                let (body, Some((Directive::EndFor, _))) = parts(pieces)? else {
                    return Err(span.error("this `for` has no `%{ endfor }`").into());
                };
                all.push(Part::For(head, body));
            }
            Piece::Directive(closer, span) => return Ok((all, Some((closer, span)))),
        }
    }
    Ok((all, None))
}
