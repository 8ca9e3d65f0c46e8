//! `format` and `formatlist`.

use std::num::NonZeroU64;
use std::sync::LazyLock;

use bigdecimal::{BigDecimal, RoundingMode};
use regex::{Captures, Regex};
use underpin_values::{Number, Type, Value, View};
use unicode_segmentation::UnicodeSegmentation;

use crate::call::{Call, Fault, Outcome};
use crate::sequence::is_unsettled;
use crate::{Function, json, limits};

const MAX_WIDTH: usize = 10_000;

pub(crate) fn functions() -> Vec<Function> {
    let function = |name, returns, body| {
        Function::new(name, &[Type::String], returns, body)
            .variadic(Type::Any)
            .nullable_from(1)
    };
    vec![
        function("format", Type::String, |call| {
            Ok(render(call.text(0), &call.arguments[1..])?.into())
        })
        .forecast(|call| Ok(foreseen(call.text(0)))),
        function("formatlist", Type::list(Type::String), formatlist).forecast(formatlist),
    ]
}

fn foreseen(template: &str) -> Value {
    let before_verbs = template.split('%').next().unwrap_or_default();
    Value::unknown(Type::String).starting_with(before_verbs)
}

fn formatlist(call: &Call) -> Outcome {
    let values = &call.arguments[1..];
    let hides_length =
        |value: &Value| is_unsettled(value) || (value.is_unknown() && !value.ty().is_primitive());
    if call.value(0).is_unknown() || values.iter().any(hides_length) {
        return Ok(Value::unknown(Type::list(Type::String)).never_null());
    }
    let length = values
        .iter()
        .find_map(Value::as_elements)
        .map_or(1, <[Value]>::len);
    if let Some(odd) = values.iter().position(|value| {
        value
            .as_elements()
            .is_some_and(|items| items.len() != length)
    }) {
        return Err(Fault::at(odd + 1, "all lists must have the same length"));
    }
    let (mut lines, mut bytes) = (Vec::new(), 0);
    for index in 0..length {
        let row: Vec<Value> = values
            .iter()
            .map(|value| value.elements().get(index).unwrap_or(value).clone())
            .collect();
        if !row.iter().all(Value::is_wholly_known) {
            lines.push(Value::unknown(Type::String).never_null());
            continue;
        }
        let line = render(call.text(0), &row)?;
        bytes += line.len();
        limits::check_text(bytes)?;
        lines.push(line.into());
    }
    Ok(Value::list(Type::String, lines))
}

fn render(template: &str, values: &[Value]) -> Outcome<String> {
    static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"%%|%(?<flags>[-+# 0]*)(?<width>[0-9]+)?(?:\.(?<precision>[0-9]*))?(?:\[(?<index>[1-9][0-9]*)\])?(?<verb>.?)")
            .expect("the pattern is a constant")
    });
    let (mut text, mut done, mut position, mut highest) = (String::new(), 0, 0, 0);
    for parts in DIRECTIVE.captures_iter(template) {
        let Some(whole) = parts.get(0) else { continue };
        text += &template[done..whole.start()];
        done = whole.end();
        if whole.as_str() == "%%" {
            text.push('%');
            continue;
        }
        position = figure(&parts, "index")?.unwrap_or(position + 1);
        highest = highest.max(position);
        let directive = Directive::parse(&parts, position)?;
        let value = values.get(position - 1);
        text += &directive.apply(value.ok_or_else(|| {
            Fault::at(0, "no argument is left for this verb").detail(whole.as_str())
        })?)?;
        limits::check_text(text.len())?;
    }
    if highest < values.len() {
        return Err(Fault::at(
            highest + 1,
            "the format string has no verb for this argument",
        ));
    }
    Ok(text + &template[done..])
}

fn figure(parts: &Captures, name: &str) -> Outcome<Option<usize>> {
    let parse = |digits: regex::Match| {
        let figure = format!("0{}", digits.as_str())
            .parse()
            .ok()
            .filter(|figure| *figure <= MAX_WIDTH);
        figure.ok_or(Fault::at(
            0,
            "a width, precision or index must be at most 10,000",
        ))
    };
    parts.name(name).map(parse).transpose()
}

struct Directive<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    verb: char,
    /// The position of its value among the call's arguments.
    argument: usize,
}

impl<'a> Directive<'a> {
    fn parse(parts: &Captures<'a>, argument: usize) -> Outcome<Self> {
        let verb = parts["verb"]
            .chars()
            .next()
            .filter(|verb| "vtbdoxXeEfgGsq".contains(*verb));
        Ok(Directive {
            flags: parts.name("flags").map_or("", |flags| flags.as_str()),
            width: figure(parts, "width")?.unwrap_or(0),
            precision: figure(parts, "precision")?,
            verb: verb.ok_or_else(|| {
                Fault::at(0, "there is no such verb (write %% for a percent sign)")
                    .detail(&parts[0])
            })?,
            argument,
        })
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn apply(&self, value: &Value) -> Outcome<String> {
        if self.verb == 'v' {
            return Ok(self.pad_text(match value.view() {
                View::String(text) if !self.has('#') => text.to_owned(),
                View::Number(number) if !self.has('#') && !number.is_finite() => number.to_string(),
                View::Number(number) if !self.has('#') => {
                    let sign = if number.is_negative() { "-" } else { "" };
                    sign.to_owned() + &general(number.abs().as_decimal(), None)
                }
                _ => json::encode(value)?,
            }));
        }
        let ty = match self.verb {
            't' => Type::Bool,
            's' | 'q' => Type::String,
            _ => Type::Number,
        };
        let misfit = |cause: &dyn std::fmt::Display| {
            Fault::at(self.argument, "the value does not fit its verb")
                .detail(format!("%{}: {cause}", self.verb))
        };
        match value.convert(&ty).map_err(|cause| misfit(&cause))?.view() {
            View::Bool(flag) => Ok(flag.to_string()),
            View::String(text) => {
                let limit = self
                    .precision
                    .filter(|limit| *limit > 0)
                    .unwrap_or(usize::MAX);
                let text: String = text.graphemes(true).take(limit).collect();
                Ok(self.pad_text(if self.verb == 'q' {
                    json::encode(&text.into())?
                } else {
                    text
                }))
            }
            View::Number(number) if "eEfgG".contains(self.verb) => Ok(self.fraction(number)),
            View::Number(number) if number.is_integer() => Ok(self.integer(number)),
            View::Number(_) => Err(misfit(&"a whole number is required")),
            _ => Err(misfit(&"only %v accepts null")),
        }
    }

    fn integer(&self, number: &Number) -> String {
        if number.is_zero() && self.precision == Some(0) {
            return String::new();
        }
        let (radix, prefix) = match self.verb {
            'b' => (2, "0b"),
            'o' => (8, "0"),
            'd' => (10, ""),
            _ => (16, "0x"),
        };
        let (integer, _) = number
            .abs()
            .to_exact_decimal()
            .with_scale(0)
            .into_bigint_and_exponent();
        let digits = format!(
            "{:0>1$}",
            integer.to_str_radix(radix),
            self.precision.unwrap_or(0)
        );
        self.pad_number(
            number,
            if self.has('#') { prefix } else { "" },
            &digits,
            self.precision.is_none(),
        )
    }

    fn fraction(&self, number: &Number) -> String {
        if !number.is_finite() {
            return self.pad_text(number.to_string());
        }
        let size = number.abs().to_exact_decimal();
        let digits = match self.verb {
            'g' | 'G' if self.precision.is_none() => general(number.abs().as_decimal(), None),
            'f' => size
                .with_scale_round(self.precision.unwrap_or(6) as i64, RoundingMode::HalfEven)
                .to_plain_string(),
            'e' | 'E' => scientific(&size, self.precision.unwrap_or(6) + 1),
            _ => general(&size, self.precision),
        };
        self.pad_number(number, "", &digits, true)
    }

    fn pad_number(
        &self,
        number: &Number,
        prefix: &str,
        digits: &str,
        may_pad_with_zeros: bool,
    ) -> String {
        let sign = if number.is_negative() {
            Some('-')
        } else {
            ['+', ' '].into_iter().find(|flag| self.has(*flag))
        };
        let lead: String = sign.into_iter().chain(prefix.chars()).collect();
        let width = self.width;
        let text = if self.has('-') {
            format!("{:<width$}", lead + digits)
        } else if self.has('0') && may_pad_with_zeros {
            format!("{lead}{digits:0>0$}", width.saturating_sub(lead.len()))
        } else {
            format!("{:>width$}", lead + digits)
        };
        if self.verb.is_ascii_uppercase() {
            text.to_ascii_uppercase()
        } else {
            text
        }
    }

    /// Unlike C, Terraform lets the zero flag pad text, and on either side.
    fn pad_text(&self, text: String) -> String {
        let missing = self.width - text.graphemes(true).take(self.width).count();
        let padding = if self.has('0') { "0" } else { " " }.repeat(missing);
        if self.has('-') {
            text + &padding
        } else {
            padding + &text
        }
    }
}

fn to_significant(size: &BigDecimal, digits: usize) -> BigDecimal {
    let digits = NonZeroU64::new(digits as u64).unwrap_or(NonZeroU64::MIN);
    size.with_precision_round(digits, RoundingMode::HalfEven)
        .normalized()
}

fn exponent(size: &BigDecimal) -> i64 {
    size.digits() as i64 - 1 - size.fractional_digit_count()
}

fn scientific(size: &BigDecimal, significant: usize) -> String {
    let rounded = to_significant(size, significant);
    let mut digits = format!(
        "{:0<significant$}",
        rounded.as_bigint_and_exponent().0.to_string()
    );
    if significant > 1 {
        digits.insert(1, '.');
    }
    format!("{digits}e{:+03}", exponent(&rounded))
}

/// `%g`: plain for everyday sizes, scientific for the rest.
fn general(size: &BigDecimal, precision: Option<usize>) -> String {
    let rounded =
        precision.map_or_else(|| size.normalized(), |digits| to_significant(size, digits));
    if (-4..precision.unwrap_or(6).max(1) as i64).contains(&exponent(&rounded)) {
        rounded.to_plain_string()
    } else {
        scientific(&rounded, rounded.digits() as usize)
    }
}
