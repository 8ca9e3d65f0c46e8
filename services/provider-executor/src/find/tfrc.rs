//! Reads the CLI configuration file. It is written in the first version of HCL, which unlike the
//! language allows quoted names and has no expressions, or in JSON.
//!
//! The file may hold tokens, so an error names a line and quotes nothing.

use std::io;
use std::iter::Peekable;
use std::sync::LazyLock;

use regex::{Match, Regex};

const DEPTH_MAX: usize = 32;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"#.*|//.*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*"|[\w.-]+|[^\s,\x{feff}]"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) enum Node {
    Text(String),
    List(Vec<Node>),
    /// A label is a block within the block.
    Block(Vec<(String, Node)>),
}

impl Node {
    pub(super) fn parse(text: &str) -> io::Result<Self> {
        let is_comment = |it: &Match| ["#", "//", "/*"].iter().any(|s| it.as_str().starts_with(s));
        let tokens = TOKEN.find_iter(text).filter(|token| !is_comment(token));
        let mut parser = Parser {
            tokens: tokens.peekable(),
            offset: 0,
        };
        let end = parser.take("{").then_some("}");
        let file = parser.block(end, 0).filter(|_| parser.next().is_none());
        file.ok_or_else(|| {
            let line = text[..parser.offset].split('\n').count();
            io::Error::other(format!("line {line} is not valid"))
        })
    }

    /// JSON writes a block as a list of objects.
    pub(super) fn entries(&self) -> Vec<(&str, &Node)> {
        match self {
            Self::Text(_) => Vec::new(),
            Self::List(items) => items.iter().flat_map(Self::entries).collect(),
            Self::Block(entries) => entries.iter().map(|(key, node)| (&**key, node)).collect(),
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Node> {
        let mut entries = self.entries().into_iter();
        entries.find_map(|(key, node)| (key == name).then_some(node))
    }

    /// The text, or each text of the list, that the argument is set to.
    pub(super) fn texts(&self, name: &str) -> Vec<&str> {
        match self.get(name) {
            Some(Self::List(items)) => items.iter().filter_map(Self::text).collect(),
            other => other.and_then(Self::text).into_iter().collect(),
        }
    }

    fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

struct Parser<Tokens: Iterator> {
    tokens: Peekable<Tokens>,
    /// Of the last token taken.
    offset: usize,
}

impl<'a, Tokens: Iterator<Item = Match<'a>>> Parser<Tokens> {
    fn block(&mut self, end: Option<&str>, depth: usize) -> Option<Node> {
        let mut entries = Vec::new();
        while self.peek() != end {
            entries.push(self.entry(depth)?);
        }
        self.next();
        Some(Node::Block(entries))
    }

    fn entry(&mut self, depth: usize) -> Option<(String, Node)> {
        let key = self.word().filter(|_| depth < DEPTH_MAX)?;
        if self.take("=") || self.take(":") || self.peek() == Some("{") {
            return Some((key, self.value(depth + 1)?));
        }
        Some((key, Node::Block(vec![self.entry(depth + 1)?])))
    }

    fn value(&mut self, depth: usize) -> Option<Node> {
        if self.take("{") {
            return self.block(Some("}"), depth);
        }
        if depth < DEPTH_MAX && self.take("[") {
            let mut items = Vec::new();
            while !self.take("]") {
                items.push(self.value(depth + 1)?);
            }
            return Some(Node::List(items));
        }
        self.word().map(Node::Text)
    }

    fn word(&mut self) -> Option<String> {
        match self.next()? {
            bare if bare.starts_with(|it: char| it.is_alphanumeric() || "_-".contains(it)) => {
                Some(bare.to_owned())
            }
            quoted => serde_json::from_str(quoted).ok(),
        }
    }

    fn take(&mut self, wanted: &str) -> bool {
        self.peek() == Some(wanted) && self.next().is_some()
    }

    fn peek(&mut self) -> Option<&'a str> {
        self.tokens.peek().map(Match::as_str)
    }

    fn next(&mut self) -> Option<&'a str> {
        let token = self.tokens.next()?;
        self.offset = token.start();
        Some(token.as_str())
    }
}
