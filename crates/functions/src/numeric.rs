//! Numbers.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use underpin_values::{Number, Type, Value};

use crate::Function;
use crate::call::{Call, Fault, Outcome};

const MAX_RANGE_LENGTH: usize = 1024;

pub(crate) fn functions() -> Vec<Function> {
    let unary = |name, body| Function::new(name, &[Type::Number], Type::Number, body);
    let binary =
        |name, body| Function::new(name, &[Type::Number, Type::Number], Type::Number, body);
    vec![
        unary("abs", |call| Ok(call.number(0)?.abs().into())),
        unary("ceil", |call| Ok(call.number(0)?.ceil().into())),
        unary("floor", |call| Ok(call.number(0)?.floor().into())),
        unary("signum", |call| Ok(call.integer(0)?.signum().into())),
        unary("max", |call| Ok(numbers(call).max().cloned().into())).variadic(Type::Number),
        unary("min", |call| Ok(numbers(call).min().cloned().into())).variadic(Type::Number),
        binary("log", |call| {
            in_floats(call, |number, base| number.ln() / base.ln())
        }),
        binary("pow", |call| in_floats(call, f64::powf)),
        Function::new(
            "parseint",
            &[Type::Any, Type::Number],
            Type::Number,
            parseint,
        ),
        Function::new("sum", &[Type::list(Type::Number)], Type::Number, sum),
        Function::new("range", &[Type::Number], Type::list(Type::Number), range)
            .variadic(Type::Number),
    ]
}

fn numbers<'a>(call: &'a Call) -> impl Iterator<Item = &'a Number> {
    call.arguments.iter().filter_map(Value::as_number)
}

/// Terraform computes these in 64-bit floats, and the rounding shows in its results.
fn in_floats(call: &Call, operation: fn(f64, f64) -> f64) -> Outcome {
    let float = operation(call.number(0)?.to_f64(), call.number(1)?.to_f64());
    // With all of its digits, so that pow(2, 64) - 1 is right.
    let result = match BigDecimal::try_from(float) {
        Ok(exact) if exact.is_integer() => Number::from_decimal(exact),
        _ => Number::from_f64(float),
    };
    result
        .map(Value::from)
        .map_err(|_| Fault::new("the result is not a number"))
}

fn parseint(call: &Call) -> Outcome {
    let text = call
        .value(0)
        .as_str()
        .ok_or_else(|| call.wrong_type(0, "a string is required"))?;
    let base = call.integer(1)?;
    if !(2..=62).contains(&base) {
        return Err(call.refuse(1, "the base must be between 2 and 62"));
    }
    let malformed = || call.refuse(0, "the string is not a whole number in that base");
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if digits.is_empty() {
        return Err(malformed());
    }
    let mut size = BigInt::ZERO;
    for character in digits.chars() {
        // Past base 36, capitals are digits of their own, after the small letters.
        let capital = if base > 36 && character.is_ascii_uppercase() {
            26
        } else {
            0
        };
        let digit = character
            .to_digit(36)
            .map(|digit| i64::from(digit) + capital);
        size = size * base + digit.filter(|digit| *digit < base).ok_or_else(malformed)?;
        if size.bits() > 512 {
            return Err(Fault::at(0, "the number exceeds the limit of 512 bits"));
        }
    }
    Ok(Number::from_decimal(if text.starts_with('-') { -size } else { size }.into())?.into())
}

fn sum(call: &Call) -> Outcome {
    let terms = call.elements(0)?;
    if terms.is_empty() {
        return Err(Fault::at(0, "an empty list has no sum"));
    }
    let mut total = Number::default();
    for term in terms {
        total = total.checked_add(
            term.as_number()
                .ok_or(Fault::at(0, "the list must not hold null"))?,
        )?;
    }
    Ok(total.into())
}

fn range(call: &Call) -> Outcome {
    let zero = Number::default();
    let (start, end, step) = match numbers(call).collect::<Vec<_>>()[..] {
        [end] => (&zero, end, None),
        [start, end] => (start, end, None),
        [start, end, step] => (start, end, Some(step.clone())),
        _ => return Err(Fault::at(3, "range takes at most 3 arguments")),
    };
    let step = step.unwrap_or_else(|| if end < start { -1 } else { 1 }.into());
    if start != end && (step.is_zero() || step.is_negative() != (end < start)) {
        return Err(Fault::at(
            2,
            "the step must lead from the start towards the end",
        ));
    }
    let (mut items, mut next) = (Vec::new(), start.clone());
    while if step.is_negative() {
        next > *end
    } else {
        next < *end
    } {
        if items.len() == MAX_RANGE_LENGTH {
            return Err(Fault::new(
                "the range would exceed the limit of 1,024 numbers",
            ));
        }
        items.push(next.clone().into());
        next = next.checked_add(&step)?;
    }
    Ok(Value::list(Type::Number, items))
}
