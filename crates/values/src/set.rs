//! The order of a set's elements, which shows in every list made from a set.

use std::fmt::Write;

use crate::console::quoted;
use crate::{Number, Value, View};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Bool(bool),
    Number(Number),
    Text(String),
    Unknown,
    Null,
}

/// Sorts, and drops repeats. Two unknowns may turn out to differ, so both stay.
pub(crate) fn arrange(items: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut items: Vec<Value> = items.collect();
    items.sort_by_cached_key(rank);
    items.dedup_by(|a, b| a.equals(b).as_bool() == Some(true));
    items
}

fn rank(value: &Value) -> Rank {
    match value.view() {
        View::Null => Rank::Null,
        View::Unknown => Rank::Unknown,
        View::Bool(flag) => Rank::Bool(flag),
        View::Number(number) => Rank::Number(number.clone()),
        View::String(text) => Rank::Text(text.to_owned()),
        _ => {
            let mut text = String::new();
            let _ = spell(value, &mut text);
            Rank::Text(text)
        }
    }
}

/// Terraform orders compound elements by this spelling, so `{n = 10}` precedes `{n = 2}`.
fn spell(value: &Value, out: &mut String) -> std::fmt::Result {
    let (open, close) = match value.view() {
        View::Null => return out.write_char('~'),
        View::Unknown => return out.write_char('?'),
        View::Bool(flag) => return out.write_char(if flag { 'T' } else { 'F' }),
        View::Number(number) => return write!(out, "{number}"),
        View::String(text) => return out.write_str(&quoted(text)),
        View::List(_) | View::Set(_) => ('[', ']'),
        View::Tuple(_) | View::Object(_) => ('<', '>'),
        View::Map(_) => ('{', '}'),
    };
    out.push(open);
    for (step, member) in value.steps() {
        if let crate::Step::Key(key) = step {
            write!(out, "{}:", quoted(&key))?;
        }
        spell(member, out)?;
        out.push(';');
    }
    out.write_char(close)
}
