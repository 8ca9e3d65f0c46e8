//! HCL's native syntax: the tree, and a parser that keeps every node's place.
//!
//! Invariant: no tree is deeper than `limits::NESTING` allows, so code may recurse over one freely.
//! Chains of operators and of steps are lists for that reason.

mod cursor;
mod expression;
pub(crate) mod json;
mod structure;
mod template;

use underpin_values::Value;

use crate::source::{Source, Span};

pub(crate) use structure::{parse_expression, parse_file};
pub(crate) use template::parse_template;

#[derive(Clone)]
pub(crate) struct Name {
    pub(crate) text: String,
    pub(crate) span: Span,
}

#[derive(Clone, Default)]
pub(crate) struct Body {
    pub(crate) arguments: Vec<Argument>,
    pub(crate) blocks: Vec<Block>,
}

#[derive(Clone)]
pub(crate) struct Argument {
    pub(crate) name: Name,
    pub(crate) value: Expr,
}

#[derive(Clone)]
pub(crate) struct Block {
    pub(crate) kind: Name,
    pub(crate) labels: Vec<Name>,
    pub(crate) body: Body,
}

#[derive(Clone)]
pub(crate) struct Expr {
    pub(crate) kind: Box<Kind>,
    pub(crate) span: Span,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Literal(Value),
    Template(Vec<Part>),
    Tuple(Vec<Expr>),
    Object(Vec<(Expr, Expr)>),
    /// A name and the steps after it, such as `var.nodes[0]`.
    Reference(String, Vec<Access>),
    /// Steps after anything but a name.
    Access(Expr, Vec<Access>),
    Call(Call),
    Not(Expr),
    Negate(Expr),
    /// Operators of equal precedence, applied from left to right.
    Operation(Expr, Vec<(Operator, Expr)>),
    Conditional {
        condition: Expr,
        then: Expr,
        otherwise: Expr,
    },
    For(Comprehension),
}

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) name: Name,
    pub(crate) arguments: Vec<Expr>,
    /// The last argument is followed by `...`.
    pub(crate) spread: bool,
}

#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) kind: AccessKind,
    pub(crate) span: Span,
}

#[derive(Clone)]
pub(crate) enum AccessKind {
    Attribute(String),
    Index(Expr),
    /// The steps to take within each element.
    Splat(Vec<Access>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    LessOrEqual,
    GreaterOrEqual,
    Less,
    Greater,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// `for key, value in collection`.
#[derive(Clone)]
pub(crate) struct Loop {
    pub(crate) key: Option<String>,
    pub(crate) value: String,
    pub(crate) collection: Expr,
}

#[derive(Clone)]
pub(crate) struct Comprehension {
    pub(crate) head: Loop,
    /// Present if the result is an object.
    pub(crate) key: Option<Expr>,
    pub(crate) value: Expr,
    /// The value is followed by `...`.
    pub(crate) grouped: bool,
    pub(crate) condition: Option<Expr>,
}

#[derive(Clone)]
pub(crate) enum Part {
    Text(String),
    Interpolation(Expr),
    If {
        condition: Expr,
        then: Vec<Part>,
        otherwise: Vec<Part>,
    },
    For(Loop, Vec<Part>),
}

impl Body {
    pub(crate) fn argument(&self, name: &str) -> Option<&Argument> {
        self.arguments
            .iter()
            .find(|argument| argument.name.text == name)
    }

    pub(crate) fn take(&mut self, name: &str) -> Option<Expr> {
        let position = self
            .arguments
            .iter()
            .position(|argument| argument.name.text == name)?;
        Some(self.arguments.remove(position).value)
    }

    pub(crate) fn take_blocks(&mut self, kind: &str) -> Vec<Block> {
        self.blocks
            .extract_if(.., |block| block.kind.text == kind)
            .collect()
    }
}

impl Argument {
    pub(crate) fn span(&self) -> Span {
        self.name.span.to(&self.value.span)
    }
}

impl Block {
    /// The kind and the labels.
    pub(crate) fn header(&self) -> Span {
        self.kind
            .span
            .to(&self.labels.last().unwrap_or(&self.kind).span)
    }

    pub(crate) fn is_dynamic(&self) -> bool {
        self.kind.text == "dynamic"
    }

    /// The kind of block that this one is or, if it is `dynamic`, generates.
    pub(crate) fn produces(&self) -> &Name {
        self.labels
            .first()
            .filter(|_| self.is_dynamic())
            .unwrap_or(&self.kind)
    }

    /// The name by which a `dynamic` block's content refers to the current element.
    pub(crate) fn iterator(&self) -> &str {
        let chosen = self
            .body
            .argument("iterator")
            .and_then(|argument| argument.value.keyword());
        chosen.unwrap_or(&self.produces().text)
    }
}

impl Expr {
    pub(crate) fn new(kind: Kind, span: Span) -> Self {
        Self {
            kind: Box::new(kind),
            span,
        }
    }

    /// A bare name.
    pub(crate) fn keyword(&self) -> Option<&str> {
        match &*self.kind {
            Kind::Reference(name, steps) if steps.is_empty() => Some(name),
            _ => None,
        }
    }

    /// This as a reference. Before Terraform 0.12 references were quoted, and that is still accepted.
    pub(crate) fn as_reference(&self) -> Option<Expr> {
        let kind = match self.literal().and_then(Value::as_str) {
            Some(text) => {
                parse_expression(&Source::new("", text.to_owned(), true))
                    .ok()?
                    .kind
            }
            None => self.kind.clone(),
        };
        // `null` is also the name of a provider.
        let kind = match *kind {
            Kind::Literal(value) if value.is_null() => Kind::Reference("null".into(), Vec::new()),
            Kind::Access(base, steps) if base.literal().is_some_and(Value::is_null) => {
                Kind::Reference("null".into(), steps)
            }
            reference @ Kind::Reference(..) => reference,
            _ => return None,
        };
        Some(Expr::new(kind, self.span.clone()))
    }

    pub(crate) fn is_reference(&self) -> bool {
        matches!(*self.kind, Kind::Reference(..))
    }

    pub(crate) fn literal(&self) -> Option<&Value> {
        match &*self.kind {
            Kind::Literal(value) => Some(value),
            _ => None,
        }
    }
}

impl Access {
    /// Whether the step goes the same way wherever it is taken.
    pub(crate) fn is_fixed(&self) -> bool {
        match &self.kind {
            AccessKind::Attribute(_) => true,
            AccessKind::Index(index) => index.literal().is_some(),
            AccessKind::Splat(inner) => inner.iter().all(Access::is_fixed),
        }
    }

    pub(crate) fn attribute(&self) -> Option<&str> {
        match &self.kind {
            AccessKind::Attribute(name) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn literal_index(&self) -> Option<&Value> {
        match &self.kind {
            AccessKind::Index(index) => index.literal(),
            _ => None,
        }
    }
}
