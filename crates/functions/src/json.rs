//! JSON.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value as Json;
use underpin_values::{Number, Type, Value};

use crate::call::{Call, Fault, Outcome};
use crate::{Function, limits};

pub(crate) fn functions() -> Vec<Function> {
    vec![
        Function::new("jsondecode", &[Type::String], Type::Any, decode),
        Function::new("jsonencode", &[Type::Any], Type::String, |call| {
            Ok(encode(call.value(0))?.into())
        })
        .nullable_from(0)
        .forecast(foreseen),
    ]
}

/// JSON that is safe inside HTML, byte for byte as Terraform writes it.
pub(crate) fn encode(value: &Value) -> Outcome<String> {
    limits::check_spelled(value)?;
    if !is_finite(value) {
        return Err(Fault::new("JSON has no way to write infinity"));
    }
    let mut text = value
        .to_json_text()
        .map_err(|_| Fault::new("the value is not known yet"))?;
    for character in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        text = text.replace(character, &format!("\\u{:04x}", u32::from(character)));
    }
    Ok(text)
}

fn foreseen(call: &Call) -> Outcome {
    let opening = match call.value(0).ty() {
        _ if !call.value(0).is_never_null() => "",
        Type::String => "\"",
        ty if ty.is_mapping() => "{",
        ty if ty.is_sequence() => "[",
        _ => "",
    };
    Ok(Value::unknown(Type::String).starting_with(opening))
}

fn is_finite(value: &Value) -> bool {
    value.as_number().is_none_or(Number::is_finite) && value.members().all(is_finite)
}

fn decode(call: &Call) -> Outcome {
    static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("the pattern is a constant")
    });
    let parse = |text: &str| {
        serde_json::from_str::<Json>(text)
            .map_err(|cause| Fault::at(0, "the text is not valid JSON").detail(cause))
    };
    let text = call.document(0);
    parse(text)?;
    // The parser rounds numbers to 64 bits, so each is swapped for its place in a list.
    let mut numbers = Vec::new();
    let numbered = STRING_OR_NUMBER.replace_all(text, |token: &Captures| {
        if token[0].starts_with('"') {
            return token[0].to_owned();
        }
        numbers.push(token[0].to_owned());
        (numbers.len() - 1).to_string()
    });
    with_numbers(&parse(&numbered)?, &numbers)
}

fn with_numbers(json: &Json, numbers: &[String]) -> Outcome {
    match json {
        Json::Number(place) => {
            let text = place.as_u64().and_then(|place| numbers.get(place as usize));
            Ok(text.map_or("", String::as_str).parse::<Number>()?.into())
        }
        Json::Array(items) => items
            .iter()
            .map(|item| with_numbers(item, numbers))
            .collect::<Outcome<Vec<_>>>()
            .map(Value::tuple),
        Json::Object(entries) => {
            let entries = entries
                .iter()
                .map(|(key, item)| Ok((key, with_numbers(item, numbers)?)));
            entries.collect::<Outcome<Vec<_>>>().map(Value::object)
        }
        _ => Ok(Value::from_json(json)),
    }
}
