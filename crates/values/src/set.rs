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
            // The spelling rounds numbers, and equal elements must still end up side by side.
            Rank::Text(format!("{text}\0{value}"))
        }
    }
}

/// As C's `%.10g` writes it.
fn in_ten_digits(number: &Number) -> String {
    let scientific = format!("{:.9e}", number.to_f64());
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>().unwrap_or_default() {
        -4..10 => scientific.parse::<f64>().unwrap_or_default().to_string(),
        exponent => {
            let digits = digits.trim_end_matches('0').trim_end_matches('.');
            format!("{digits}e{exponent:+03}")
        }
    }
}

/// Terraform orders compound elements by this spelling, so `{n = 10}` precedes `{n = 2}`.
fn spell(value: &Value, out: &mut String) -> std::fmt::Result {
    let (open, close) = match value.view() {
        View::Null => return out.write_char('~'),
        View::Unknown => return out.write_char('?'),
        View::Bool(flag) => return out.write_char(if flag { 'T' } else { 'F' }),
        View::Number(number) => return out.write_str(&in_ten_digits(number)),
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
