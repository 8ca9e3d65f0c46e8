//! Just enough of the language to write tests in: literals, calls, and the word `unknown`.

use underpin_values::{Number, Value};

use crate::CallError;

pub(super) fn evaluate(mut text: &str) -> Result<Value, CallError> {
    let value = expression(&mut text)?;
    assert_eq!(text, "");
    Ok(value)
}

fn expression(text: &mut &str) -> Result<Value, CallError> {
    if eat(text, '[') {
        return sequence(text, ']').map(Value::tuple);
    }
    if eat(text, '{') {
        let mut entries = Vec::new();
        while !eat(text, '}') {
            let key = if text.starts_with('"') {
                string(text)
            } else {
                word(text)
            };
            assert!(eat(text, '='));
            entries.push((key, expression(text)?));
        }
        return Ok(Value::object(entries));
    }
    if text.starts_with('"') {
        return Ok(string(text).into());
    }
    Ok(match word(text).as_str() {
        name if eat(text, '(') => super::call(name, &sequence(text, ')')?)?,
        "null" => Value::NULL,
        "unknown" => Value::UNKNOWN,
        "true" => true.into(),
        "false" => false.into(),
        number => number.parse::<Number>().expect(number).into(),
    })
}

fn sequence(text: &mut &str, close: char) -> Result<Vec<Value>, CallError> {
    std::iter::from_fn(|| (!eat(text, close)).then(|| expression(text))).collect()
}

fn eat(text: &mut &str, token: char) -> bool {
    *text = text.trim_start_matches([' ', ',']);
    text.strip_prefix(token).map(|rest| *text = rest).is_some()
}

fn word(text: &mut &str) -> String {
    let (word, rest) = text.split_at(
        text.find([' ', ',', '(', ')', ']', '}'])
            .unwrap_or(text.len()),
    );
    *text = rest;
    word.to_owned()
}

fn string(text: &mut &str) -> String {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter();
    let string = strings.next().unwrap().unwrap();
    *text = &text[strings.byte_offset()..];
    string
}
