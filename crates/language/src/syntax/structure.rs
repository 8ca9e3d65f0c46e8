//! Files, blocks and arguments.

use std::collections::HashMap;
use std::sync::Arc;

use super::cursor::{Newlines, Parser};
use super::{Argument, Block, Body, Expr, Name};
use crate::diagnostic::{Outcome, Report};
use crate::limits;
use crate::source::{Source, Span};

/// After a syntax error, a line that starts like this is a safe place to go on from.
const LANDMARKS: [&str; 12] = [
    "resource \"",
    "data \"",
    "variable \"",
    "output \"",
    "module \"",
    "provider \"",
    "check \"",
    "locals {",
    "terraform {",
    "moved {",
    "removed {",
    "import {",
];

/// Parses a file. If that reports an error, the body is incomplete.
pub(crate) fn parse_file(source: &Arc<Source>, report: &mut Report) -> Body {
    let mut parser = Parser::new(source, Newlines::Separate);
    let mut body = Body::default();
    // If such a file began with a comment, all of it would be one, and its resources be destroyed.
    let first_line = source.text.lines().next().unwrap_or_default();
    if let Some(end) = first_line.trim_end().find('\r') {
        let error = parser.error_at(end, "this line ends in a carriage return alone");
        report.push(error.hint("save the file with LF or CRLF").conceal_if(true));
        return body;
    }
    for _ in 0..limits::DIAGNOSTICS {
        let Err(error) = parser.file(&mut body) else {
            break;
        };
        report.push(*error);
        let rest = parser.rest();
        let mut line_starts = rest.match_indices('\n').map(|(offset, _)| offset + 1);
        match line_starts.find(|start| {
            LANDMARKS
                .iter()
                .any(|landmark| rest[*start..].starts_with(landmark))
        }) {
            Some(start) => parser.advance(start),
            None => break,
        }
    }
    body
}

/// Parses text that is one expression and nothing else.
pub(crate) fn parse_expression(source: &Arc<Source>) -> Outcome<Expr> {
    let mut parser = Parser::new(source, Newlines::Ignored);
    let expression = parser.expression()?;
    if parser.peek().is_empty() {
        Ok(expression)
    } else {
        Err(parser.expected("the end of the expression"))
    }
}

impl Parser<'_> {
    fn file(&mut self, body: &mut Body) -> Outcome<()> {
        self.items(body)?;
        if self.peek().is_empty() {
            Ok(())
        } else {
            Err(self
                .error_at(self.position, "this `}` closes nothing")
                .into())
        }
    }

    /// Parses arguments and blocks up to a closing brace or the end of the text.
    fn items(&mut self, body: &mut Body) -> Outcome<()> {
        let mut set: HashMap<String, Span> = HashMap::new();
        loop {
            self.skip_newlines();
            if matches!(self.peek().as_bytes(), [] | [b'}', ..]) {
                return Ok(());
            }
            let name = self.name("an argument or a block")?;
            if self.eat("=") {
                if let Some(first) = set.insert(name.text.clone(), name.span.clone()) {
                    let error = name.span.error(format!("`{}` is set twice", name.text));
                    return Err(error.detail(format!("It is first set at {first}.")).into());
                }
                body.arguments.push(Argument {
                    name,
                    value: self.expression()?,
                });
            } else {
                body.blocks.push(self.nested(|parser| parser.block(name))?);
            }
            if !matches!(self.peek().as_bytes(), [] | [b'\n' | b'}', ..]) {
                return Err(self.expected("a new line"));
            }
        }
    }

    fn block(&mut self, kind: Name) -> Outcome<Block> {
        let mut labels = Vec::new();
        while !self.eat("{") {
            let what = if labels.is_empty() {
                "`=` or `{`"
            } else {
                "`{`"
            };
            labels.push(if self.peek().starts_with('"') {
                self.quoted_label()?
            } else {
                self.name(what)?
            });
        }
        let mut block = Block {
            kind,
            labels,
            body: Body::default(),
        };
        self.items(&mut block.body)?;
        if !self.eat("}") {
            return Err(block
                .header()
                .error("this block is never closed")
                .hint("add the missing `}`")
                .into());
        }
        Ok(block)
    }

    fn quoted_label(&mut self) -> Outcome<Name> {
        let label = self.quoted()?;
        match label.literal().and_then(|value| value.as_str()) {
            Some(text) => Ok(Name {
                text: text.to_owned(),
                span: label.span.clone(),
            }),
            None => Err(label
                .span
                .error("a block's label must be plain text")
                .into()),
        }
    }
}
