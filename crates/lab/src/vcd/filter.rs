//! The query service's filter language: `;` is and, `,` is or, and a backslash escapes.

use std::cmp::Ordering;

use percent_encoding::percent_decode_str;
use regex::RegexBuilder;

use super::entity::id_in;
use super::error::{Error, Result};
use super::vm::{Metadata, SYSTEM_PREFIX};
use super::xml::{Element, URL_ATTRIBUTES};

const DEPTH_MAX: usize = 32;
const SEARCHABLE_CHARS_MAX: usize = 1000;
const OPERATORS: [(&str, &[Ordering]); 6] = [
    ("==", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("=gt=", &[Ordering::Greater]),
    ("=ge=", &[Ordering::Greater, Ordering::Equal]),
    ("=lt=", &[Ordering::Less]),
    ("=le=", &[Ordering::Less, Ordering::Equal]),
];

pub(super) enum Filter {
    Any(Vec<Filter>),
    All(Vec<Filter>),
    Test {
        field: String,
        accepts: &'static [Ordering],
        value: String,
    },
}

impl Filter {
    pub(super) fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::All(Vec::new()));
        }
        let mut rest = text;
        let filter = alternatives(&mut rest, 0).filter(|_| rest.is_empty());
        filter.ok_or_else(|| {
            Error::bad_request(format!("Bad request: cannot parse the filter \"{text}\"."))
        })
    }

    /// Percent-decodes the values once more.
    pub(super) fn decoded(self) -> Self {
        let each = |parts: Vec<Self>| parts.into_iter().map(Self::decoded).collect();
        match self {
            Self::Any(parts) => Self::Any(each(parts)),
            Self::All(parts) => Self::All(each(parts)),
            Self::Test {
                field,
                accepts,
                value,
            } => Self::Test {
                field,
                accepts,
                value: percent_decode_str(&value).decode_utf8_lossy().into(),
            },
        }
    }

    pub(super) fn selects(&self, record: &Element, metadata: Option<&Metadata>) -> Result<bool> {
        let verdicts = |parts: &[Self]| -> Result<Vec<bool>> {
            parts
                .iter()
                .map(|part| part.selects(record, metadata))
                .collect()
        };
        let (field, accepts, value) = match self {
            Self::Any(parts) => return Ok(verdicts(parts)?.contains(&true)),
            Self::All(parts) => return Ok(!verdicts(parts)?.contains(&false)),
            Self::Test {
                field,
                accepts,
                value,
            } => (field.as_str(), accepts, value),
        };
        if let Some(key) = metadata_key(field) {
            let (kind, value) = value.split_once(':').ok_or_else(|| {
                Error::bad_request("A metadata filter needs a type, as in STRING:value.")
            })?;
            return Ok(metadata.and_then(|all| all.get(&key)).is_some_and(|entry| {
                entry
                    .kind
                    .eq_ignore_ascii_case(&format!("Metadata{kind}Value"))
                    && entry.value.chars().count() <= SEARCHABLE_CHARS_MAX
                    && accepts.contains(&compare(&entry.value, value))
            }));
        }
        let actual = record.attribute(field).ok_or_else(|| {
            Error::bad_request(format!("Bad request: unknown field name \"{field}\"."))
        })?;
        let is_reference = field == "id" || URL_ATTRIBUTES.contains(&field);
        Ok(accepts.contains(&if is_reference {
            id_in(actual).cmp(&id_in(value))
        } else {
            compare(actual, value)
        }))
    }
}

/// The key that a field such as `metadata:owner` stands for.
pub(super) fn metadata_key(field: &str) -> Option<String> {
    let system = field
        .strip_prefix("metadata@SYSTEM:")
        .map(|key| format!("{SYSTEM_PREFIX}{key}"));
    system.or_else(|| field.strip_prefix("metadata:").map(str::to_owned))
}

/// Numbers compare as numbers. Text ignores case, and `*` in `wanted` is a wildcard.
fn compare(actual: &str, wanted: &str) -> Ordering {
    if let (Ok(actual), Ok(wanted)) = (actual.parse::<i64>(), wanted.parse()) {
        return actual.cmp(&wanted);
    }
    let fits_pattern = wanted.contains('*') && {
        let pattern = format!("^{}$", regex::escape(wanted).replace(r"\*", ".*"));
        let pattern = RegexBuilder::new(&pattern)
            .case_insensitive(true)
            .dot_matches_new_line(true)
            .build();
        pattern.is_ok_and(|pattern| pattern.is_match(actual))
    };
    if fits_pattern {
        Ordering::Equal
    } else {
        actual.to_lowercase().cmp(&wanted.to_lowercase())
    }
}

fn alternatives(rest: &mut &str, depth: usize) -> Option<Filter> {
    let conjunction =
        |rest: &mut &str| separated(rest, ";", |rest| term(rest, depth)).map(Filter::All);
    separated(rest, ",", conjunction).map(Filter::Any)
}

fn separated(
    rest: &mut &str,
    separator: &str,
    part: impl Fn(&mut &str) -> Option<Filter>,
) -> Option<Vec<Filter>> {
    let mut parts = vec![part(rest)?];
    while eat(rest, separator) {
        parts.push(part(rest)?);
    }
    Some(parts)
}

fn term(rest: &mut &str, depth: usize) -> Option<Filter> {
    if eat(rest, "(") {
        return (depth < DEPTH_MAX)
            .then(|| alternatives(rest, depth + 1))?
            .filter(|_| eat(rest, ")"));
    }
    let field = word(rest, "=!(),;")?;
    let (_, accepts) = OPERATORS
        .into_iter()
        .find(|(operator, _)| eat(rest, operator))?;
    Some(Filter::Test {
        field,
        accepts,
        value: word(rest, "(),;")?,
    })
}

fn word(rest: &mut &str, stops: &str) -> Option<String> {
    let mut word = String::new();
    loop {
        let mut letters = rest.chars();
        match letters.next() {
            Some('\\') => word.push(letters.next()?),
            Some(letter) if !stops.contains(letter) => word.push(letter),
            _ => return Some(word),
        }
        *rest = letters.as_str();
    }
}

fn eat(rest: &mut &str, token: &str) -> bool {
    rest.strip_prefix(token)
        .map(|after| *rest = after)
        .is_some()
}
