//! YAML into values, with Terraform's blend of YAML 1.1 and 1.2 for plain scalars.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use regex::Regex;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use underpin_values::{Number, NumberError, Type, Value};

use crate::call::{Fault, Outcome};
use crate::limits;

const MAX_DEPTH: usize = 128;

pub(super) fn document(text: &str) -> Outcome {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        line: 1,
        open_end: (text.lines().enumerate().last())
            .filter(|(_, line)| !text.ends_with('\n') && !line.trim().is_empty())
            .map(|(index, line)| (index + 1, line.chars().count())),
        nodes: 0,
        deepest: 0,
    };
    let mut document = None;
    loop {
        match reader.next()? {
            Event::StreamEnd => {
                return document.ok_or(Fault::at(0, "the text holds no YAML document"));
            }
            Event::DocumentStart(_) if document.is_some() => {
                return Err(reader.fault("only one YAML document is allowed"));
            }
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => document = Some(reader.node(event, 0)?),
        }
    }
}

/// An alias counts towards the limits as a copy of what it names.
#[derive(Clone)]
struct Anchored {
    value: Value,
    nodes: usize,
    height: usize,
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    line: usize,
    /// The line and column where the text ends, if no line break ends it.
    open_end: Option<(usize, usize)>,
    nodes: usize,
    /// The greatest depth reached within the node being read.
    deepest: usize,
}

impl<'a> Reader<'a> {
    fn fault(&self, message: &'static str) -> Fault {
        Fault::at(0, message).detail(format!("see line {}", self.line))
    }

    fn next(&mut self) -> Outcome<Event<'a>> {
        let next = self
            .parser
            .next_event()
            .ok_or_else(|| self.fault("the YAML text ends too early"))?;
        let (mut event, span) =
            next.map_err(|cause| Fault::at(0, "the text is not valid YAML").detail(cause))?;
        self.line = span.start.line();
        // The parser gives a block of text the final line break that the document lacks.
        if let Event::Scalar(text, ScalarStyle::Literal | ScalarStyle::Folded, ..) = &mut event
            && self.open_end == Some((span.end.line(), span.end.col()))
            && text.ends_with('\n')
        {
            text.to_mut().pop();
        }
        Ok(event)
    }

    fn count(&mut self, nodes: usize, depth: usize) -> Outcome<()> {
        self.nodes += nodes;
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return Err(self.fault("the YAML text exceeds the limit of 128 levels of nesting"));
        }
        limits::check_elements(self.nodes)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Outcome {
        let (nodes_before, deepest_before) = (self.nodes, std::mem::take(&mut self.deepest));
        self.count(1, depth)?;
        let (anchor, value) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (anchor, self.scalar(&text, style, tag.as_deref())?)
            }
            Event::SequenceStart(anchor, _) => (anchor, self.sequence(depth + 1)?),
            Event::MappingStart(anchor, _) => (anchor, self.mapping(depth + 1)?),
            Event::Alias(anchor) => {
                let named = self
                    .anchors
                    .get(&anchor)
                    .cloned()
                    .ok_or_else(|| self.fault("an alias is inside the value that it names"))?;
                self.count(named.nodes, depth + named.height)?;
                (0, named.value)
            }
            _ => return Err(self.fault("a YAML value is missing")),
        };
        if anchor != 0 {
            let named = Anchored {
                value: value.clone(),
                nodes: self.nodes - nodes_before,
                height: self.deepest - depth,
            };
            self.anchors.insert(anchor, named);
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Outcome {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Value::tuple(items)),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Outcome {
        let mut entries = BTreeMap::new();
        loop {
            let event = self.next()?;
            if event == Event::MappingEnd {
                return Ok(Value::object(entries));
            }
            let merges =
                matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let key = self
                .node(event, depth)?
                .convert(&Type::String)
                .unwrap_or_default();
            let key = key
                .as_str()
                .ok_or_else(|| self.fault("a YAML key must be a string, a number or a bool"))?;
            let event = self.next()?;
            let value = self.node(event, depth)?;
            if merges {
                // As in Terraform, merged entries replace those written above them.
                entries.extend(
                    value
                        .as_entries()
                        .ok_or_else(|| self.fault("only a mapping can be merged with <<"))?
                        .clone(),
                );
            } else {
                entries.insert(key.to_owned(), value);
            }
        }
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Outcome {
        let Some(tag) = tag else {
            return if style == ScalarStyle::Plain {
                plain(text)
            } else {
                Ok(text.into())
            };
        };
        let (value, ty) = match Some(tag.suffix.as_str()).filter(|_| tag.is_yaml_core_schema()) {
            Some("str") => return Ok(text.into()),
            Some("binary") => return Ok(text.split_whitespace().collect::<String>().into()),
            Some("int" | "float") => (plain(text)?, Type::Number),
            Some("bool") => (plain(text)?, Type::Bool),
            Some("null") => (plain(text)?, Type::Any),
            Some("timestamp") => (
                timestamp(text).map_or(Value::NULL, Value::from),
                Type::String,
            ),
            _ => return Err(self.fault("only YAML's standard tags are supported")),
        };
        if value.ty() == ty {
            Ok(value)
        } else {
            Err(self.fault("a YAML value does not fit its tag"))
        }
    }
}

fn plain(text: &str) -> Outcome {
    let in_radix = |prefix, radix| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::NULL,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Number::infinity().into(),
        "-.inf" | "-.Inf" | "-.INF" => (-Number::infinity()).into(),
        ".nan" | ".NaN" | ".NAN" => return Err(Fault::at(0, "the YAML text holds a NaN")),
        _ if !text.contains(|c: char| c.is_ascii_digit()) => text.into(),
        _ => match text.parse::<Number>() {
            Err(NumberError::Malformed) => match in_radix("0x", 16).or_else(|| in_radix("0o", 8)) {
                Some(number) => number.into(),
                None => timestamp(text).map_or_else(|| text.into(), Value::from),
            },
            number => number?.into(),
        },
    })
}

/// A YAML date or time, in RFC 3339.
fn timestamp(text: &str) -> Option<String> {
    static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^(\d{4})-(\d\d?)-(\d\d?)(?:([Tt ])(\d\d?):(\d\d?):(\d\d?)(?:\.\d+)?(Z|[+-]\d\d:\d\d)?)?$")
            .expect("the pattern is a constant")
    });
    let parts = TIMESTAMP.captures(text)?;
    let part = |group| parts.get(group).map(|part| part.as_str());
    // A zone belongs with a T, and only there.
    if matches!(part(4), Some("T" | "t")) != part(8).is_some() {
        return None;
    }
    let figure = |group| {
        part(group)
            .and_then(|digits| digits.parse().ok())
            .unwrap_or(0)
    };
    let date = Date::new(part(1)?.parse().ok()?, figure(2), figure(3)).ok()?;
    let time = Time::new(figure(5), figure(6), figure(7), 0).ok()?;
    let zone = part(8)
        .filter(|zone| !zone.ends_with("00:00"))
        .unwrap_or("Z");
    Some(format!("{date}T{time}{zone}"))
}
