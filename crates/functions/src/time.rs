//! Timestamps and durations.

use std::sync::LazyLock;

use bigdecimal::ToPrimitive;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use regex::Regex;
use underpin_values::{Number, Type};

use crate::Function;
use crate::call::{Call, Fault, Outcome};

pub(crate) fn functions() -> Vec<Function> {
    let binary =
        |name, returns, body| Function::new(name, &[Type::String, Type::String], returns, body);
    vec![
        Function::new("timestamp", &[], Type::String, |call| call.impure()),
        Function::new("plantimestamp", &[], Type::String, |call| call.impure()),
        binary("formatdate", Type::String, |call| {
            Ok(Moment::argument(call, 1)?.format(call.text(0))?.into())
        }),
        binary("timeadd", Type::String, timeadd),
        binary("timecmp", Type::Number, timecmp),
    ]
}

/// A time as it was written, which keeps its offset from UTC.
struct Moment {
    local: DateTime,
    offset_minutes: i64,
}

impl Moment {
    fn argument(call: &Call, position: usize) -> Outcome<Moment> {
        Moment::parse(call.text(position)).ok_or_else(|| {
            call.refuse(
                position,
                "an RFC 3339 timestamp such as 2030-01-31T09:00:00Z is required",
            )
        })
    }

    fn parse(text: &str) -> Option<Moment> {
        static RFC_3339: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)^(\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(?:\.\d+)?)(?:Z|([+-])([01]\d|2[0-3]):([0-5]\d))$")
                .expect("the pattern is a constant")
        });
        let parts = RFC_3339.captures(text)?;
        let figure = |group| {
            parts
                .get(group)
                .and_then(|digits| digits.as_str().parse::<i64>().ok())
                .unwrap_or(0)
        };
        let sign = if parts.get(2).is_some_and(|sign| sign.as_str() == "-") {
            -1
        } else {
            1
        };
        Some(Moment {
            // Digits past the nanoseconds are dropped.
            local: format!("{:.29}", &parts[1]).parse().ok()?,
            offset_minutes: sign * (figure(3) * 60 + figure(4)),
        })
    }

    fn format(&self, layout: &str) -> Outcome<String> {
        let mut text = String::new();
        let mut characters = layout.chars().peekable();
        let mut quoted = false;
        while let Some(character) = characters.next() {
            match character {
                '\'' if characters.next_if_eq(&'\'').is_some() => text.push('\''),
                '\'' => quoted = !quoted,
                _ if quoted || !character.is_ascii_alphabetic() => text.push(character),
                _ => {
                    let mut verb = String::from(character);
                    verb.extend(std::iter::from_fn(|| characters.next_if_eq(&character)));
                    text += &self.field(&verb)?;
                }
            }
        }
        if quoted {
            return Err(Fault::at(0, "a quote in the format is not closed"));
        }
        Ok(text)
    }

    fn field(&self, verb: &str) -> Outcome<String> {
        let offset = |separator| {
            let (sign, minutes) = (
                if self.offset_minutes < 0 { '-' } else { '+' },
                self.offset_minutes.abs(),
            );
            Ok(format!(
                "{sign}{:02}{separator}{:02}",
                minutes / 60,
                minutes % 60
            ))
        };
        let directive = match verb {
            "YYYY" => "%Y",
            "YY" => return Ok(format!("{:02}", self.local.year() % 100)),
            "MMMM" => "%B",
            "MMM" => "%b",
            "MM" => "%m",
            "M" => "%-m",
            "DD" => "%d",
            "D" => "%-d",
            "EEEE" => "%A",
            "EEE" => "%a",
            "hh" => "%H",
            "h" => "%-H",
            "HH" => "%I",
            "H" => "%-I",
            "AA" => "%p",
            "aa" => "%P",
            "mm" => "%M",
            "m" => "%-M",
            "ss" => "%S",
            "s" => "%-S",
            "Z" if self.offset_minutes == 0 => "Z",
            "ZZZ" if self.offset_minutes == 0 => "UTC",
            "Z" | "ZZZZZ" => return offset(":"),
            "ZZZ" | "ZZZZ" => return offset(""),
            _ => {
                return Err(Fault::at(
                    0,
                    "there is no such date verb (put literal letters in single quotes)",
                )
                .detail(verb));
            }
        };
        Ok(self.local.strftime(directive).to_string())
    }
}

fn timeadd(call: &Call) -> Outcome {
    let moment = Moment::argument(call, 0)?;
    let duration = duration(call.text(1)).ok_or_else(|| {
        call.refuse(
            1,
            "a duration such as 1h30m is required, in the units h, m, s, ms, us and ns",
        )
    })?;
    let local = moment
        .local
        .checked_add(duration)
        .ok()
        .filter(|local| local.year() >= 0);
    let local = local.ok_or(Fault::new("the result is outside the years 0 to 9999"))?;
    Ok(Moment { local, ..moment }
        .format("YYYY-MM-DD'T'hh:mm:ssZ")?
        .into())
}

fn timecmp(call: &Call) -> Outcome {
    let (left, right) = (Moment::argument(call, 0)?, Moment::argument(call, 1)?);
    let offsets = SignedDuration::from_mins(left.offset_minutes - right.offset_minutes);
    Ok((left.local.duration_since(right.local).cmp(&offsets) as i64).into())
}

fn duration(text: &str) -> Option<SignedDuration> {
    let is_figure = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(SignedDuration::ZERO);
    }
    let mut total: i64 = 0;
    loop {
        let (amount, after) = rest.split_at(rest.find(|c| !is_figure(c))?);
        let (unit, after) = after.split_at(after.find(is_figure).unwrap_or(after.len()));
        let nanoseconds: i64 = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        let amount = amount.parse::<Number>().ok()?;
        total = total.checked_add((amount.as_decimal() * nanoseconds).to_i64()?)?;
        rest = after;
        if rest.is_empty() {
            return Some(SignedDuration::from_nanos(if text.starts_with('-') {
                -total
            } else {
                total
            }));
        }
    }
}
