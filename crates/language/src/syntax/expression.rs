//! Expressions, from the loosest operator to the tightest.

use underpin_values::{Number, Value};

use super::cursor::{Newlines, Parser, leading_name};
use super::{Access, AccessKind, Call, Comprehension, Expr, Kind, Loop, Name, Operator};
use crate::diagnostic::Outcome;

/// Spelling, meaning and precedence. A spelling comes before any that is its prefix.
const OPERATORS: [(&str, Operator, u8); 13] = [
    ("||", Operator::Or, 0),
    ("&&", Operator::And, 1),
    ("==", Operator::Equal, 2),
    ("!=", Operator::NotEqual, 2),
    ("<=", Operator::LessOrEqual, 3),
    (">=", Operator::GreaterOrEqual, 3),
    ("<", Operator::Less, 3),
    (">", Operator::Greater, 3),
    ("+", Operator::Add, 4),
    ("-", Operator::Subtract, 4),
    ("*", Operator::Multiply, 5),
    ("/", Operator::Divide, 5),
    ("%", Operator::Remainder, 5),
];

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn number_length(text: &str) -> usize {
    let part = |at: usize, prefixes: &[&str]| {
        let lengths = prefixes.iter().filter_map(|prefix| {
            let digits = leading_digits(text[at..].strip_prefix(prefix)?);
            (digits > 0).then_some(prefix.len() + digits)
        });
        at + lengths.max().unwrap_or(0)
    };
    part(
        part(leading_digits(text), &["."]),
        &["e", "E", "e+", "E+", "e-", "E-"],
    )
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Outcome<Expr> {
        self.nested(|parser| {
            let start = parser.start();
            let condition = parser.operation(0)?;
            if parser.eat("?") {
                parser.arms(start, condition)
            } else {
                Ok(condition)
            }
        })
    }

    fn arms(&mut self, start: usize, condition: Expr) -> Outcome<Expr> {
        let then = self.expression()?;
        self.expect(":")?;
        let otherwise = self.expression()?;
        Ok(Expr::new(
            Kind::Conditional {
                condition,
                then,
                otherwise,
            },
            self.since(start),
        ))
    }

    fn next_operator(&mut self) -> Option<(&'static str, Operator, u8)> {
        let rest = self.peek();
        OPERATORS
            .into_iter()
            .find(|(spelling, ..)| rest.starts_with(spelling) && !rest.starts_with("/*"))
    }

    fn operation(&mut self, loosest: u8) -> Outcome<Expr> {
        let start = self.start();
        let mut left = self.unary()?;
        while let Some((.., level)) = self.next_operator().filter(|(.., level)| *level >= loosest) {
            let mut chain = Vec::new();
            while let Some((spelling, operator, _)) =
                self.next_operator().filter(|next| next.2 == level)
            {
                self.advance(spelling.len());
                chain.push((operator, self.nested(|parser| parser.operation(level + 1))?));
            }
            left = Expr::new(Kind::Operation(left, chain), self.since(start));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Outcome<Expr> {
        let start = self.start();
        let kind = if self.eat("!") {
            Kind::Not
        } else if self.eat("-") {
            Kind::Negate
        } else {
            return self.postfix();
        };
        let operand = self.nested(Self::unary)?;
        Ok(Expr::new(kind(operand), self.since(start)))
    }

    fn postfix(&mut self) -> Outcome<Expr> {
        let start = self.start();
        let mut term = self.term()?;
        let steps = self.steps()?;
        if steps.is_empty() {
            return Ok(term);
        }
        match &mut *term.kind {
            Kind::Reference(_, none) if none.is_empty() => *none = steps,
            _ => return Ok(Expr::new(Kind::Access(term, steps), self.since(start))),
        }
        term.span = self.since(start);
        Ok(term)
    }

    fn steps(&mut self) -> Outcome<Vec<Access>> {
        let mut steps = Vec::new();
        loop {
            let start = self.start();
            let kind = if self.eat("[") {
                match self.with(Newlines::Ignored, Self::subscript)? {
                    Some(index) => AccessKind::Index(index),
                    None => AccessKind::Splat(self.nested(Self::steps)?),
                }
            } else if !self.eat_dot() {
                return Ok(steps);
            } else if self.eat("*") {
                AccessKind::Splat(self.dotted_steps()?)
            } else {
                self.after_dot()?
            };
            steps.push(Access {
                kind,
                span: self.since(start),
            });
        }
    }

    /// What follows `[`: an index, or `None` for a splat.
    fn subscript(&mut self) -> Outcome<Option<Expr>> {
        let index = if self.eat("*") {
            None
        } else {
            Some(self.expression()?)
        };
        self.expect("]")?;
        Ok(index)
    }

    fn eat_dot(&mut self) -> bool {
        !self.peek().starts_with("...") && self.eat(".")
    }

    /// The older splat, `.*`, reaches only as far as the dots go.
    fn dotted_steps(&mut self) -> Outcome<Vec<Access>> {
        let mut steps = Vec::new();
        loop {
            let start = self.start();
            if !self.eat_dot() {
                return Ok(steps);
            }
            steps.push(Access {
                kind: self.after_dot()?,
                span: self.since(start),
            });
        }
    }

    fn after_dot(&mut self) -> Outcome<AccessKind> {
        match leading_digits(self.peek()) {
            0 => Ok(AccessKind::Attribute(self.name("an attribute name")?.text)),
            digits => Ok(AccessKind::Index(self.number(digits)?)),
        }
    }

    fn term(&mut self) -> Outcome<Expr> {
        let start = self.start();
        let rest = self.rest();
        let inside = match rest.as_bytes() {
            [b'"', ..] => return self.quoted(),
            [b'<', b'<', ..] => return self.heredoc(),
            [b'0'..=b'9', ..] => return self.number(number_length(rest)),
            [b'(', ..] => Self::parenthesised,
            [b'[', ..] => Self::tuple,
            [b'{', ..] => Self::object,
            _ => return self.named(),
        };
        self.advance(1);
        let kind = self.with(Newlines::Ignored, inside)?;
        Ok(Expr {
            kind,
            span: self.since(start),
        })
    }

    fn number(&mut self, length: usize) -> Outcome<Expr> {
        let start = self.position;
        let parsed = self.rest()[..length].parse::<Number>();
        self.advance(length);
        let span = self.since(start);
        let number = parsed.map_err(|_| span.error("this number is out of range"))?;
        Ok(Expr::new(Kind::Literal(Value::from(number)), span))
    }

    fn named(&mut self) -> Outcome<Expr> {
        let start = self.position;
        let mut name = self.name("a value")?;
        while self.eat("::") {
            name.text = format!("{}::{}", name.text, self.name("a function name")?.text);
            name.span = self.since(start);
        }
        let kind = if self.eat("(") {
            Kind::Call(self.with(Newlines::Ignored, |parser| parser.call(name))?)
        } else {
            match name.text.as_str() {
                "true" => Kind::Literal(Value::from(true)),
                "false" => Kind::Literal(Value::from(false)),
                "null" => Kind::Literal(Value::NULL),
                _ => Kind::Reference(name.text, Vec::new()),
            }
        };
        Ok(Expr::new(kind, self.since(start)))
    }

    fn call(&mut self, name: Name) -> Outcome<Call> {
        let mut call = Call {
            name,
            arguments: Vec::new(),
            spread: false,
        };
        while !self.eat(")") {
            call.arguments.push(self.expression()?);
            if self.eat("...") {
                call.spread = true;
                self.expect(")")?;
                break;
            }
            self.comma_before(')')?;
        }
        Ok(call)
    }

    fn comma_before(&mut self, closer: char) -> Outcome<()> {
        if self.eat(",") || self.peek().starts_with(closer) {
            Ok(())
        } else {
            Err(self.expected(&format!("`,` or `{closer}`")))
        }
    }

    fn parenthesised(&mut self) -> Outcome<Box<Kind>> {
        let inner = self.expression()?;
        self.expect(")")?;
        Ok(inner.kind)
    }

    fn tuple(&mut self) -> Outcome<Box<Kind>> {
        if self.eat_keyword("for") {
            return self.comprehension("]");
        }
        let mut elements = Vec::new();
        while !self.eat("]") {
            elements.push(self.expression()?);
            self.comma_before(']')?;
        }
        Ok(Box::new(Kind::Tuple(elements)))
    }

    fn object(&mut self) -> Outcome<Box<Kind>> {
        if self.eat_keyword("for") {
            return self.comprehension("}");
        }
        let mut entries = Vec::new();
        while !self.eat("}") {
            entries.push(self.with(Newlines::Separate, Self::entry)?);
        }
        Ok(Box::new(Kind::Object(entries)))
    }

    fn entry(&mut self) -> Outcome<(Expr, Expr)> {
        let mut key = self.expression()?;
        // A bare name stands for itself, even `null`; in parentheses it is evaluated.
        if leading_name(key.span.text()) == key.span.text() {
            *key.kind = Kind::Literal(Value::from(key.span.text()));
        }
        if !self.eat("=") && !self.eat(":") {
            return Err(self.expected("`=`"));
        }
        let value = self.expression()?;
        if !self.eat(",") && !self.peek().starts_with(['\n', '}']) {
            return Err(self.expected("`,`, a new line or `}`"));
        }
        Ok((key, value))
    }

    /// What follows the keyword `for`, up to the end of the collection.
    pub(super) fn loop_head(&mut self) -> Outcome<Loop> {
        let first = self.name("a name for each element")?.text;
        let (key, value) = if self.eat(",") {
            (Some(first), self.name("a name for each value")?.text)
        } else {
            (None, first)
        };
        if !self.eat_keyword("in") {
            return Err(self.expected("`in`"));
        }
        Ok(Loop {
            key,
            value,
            collection: self.expression()?,
        })
    }

    fn comprehension(&mut self, closer: &str) -> Outcome<Box<Kind>> {
        let head = self.loop_head()?;
        self.expect(":")?;
        let mut key = None;
        if closer == "}" {
            key = Some(self.expression()?);
            self.expect("=>")?;
        }
        let value = self.expression()?;
        let grouped = key.is_some() && self.eat("...");
        let condition = if self.eat_keyword("if") {
            Some(self.expression()?)
        } else {
            None
        };
        self.expect(closer)?;
        Ok(Box::new(Kind::For(Comprehension {
            head,
            key,
            value,
            grouped,
            condition,
        })))
    }
}
