//! Base64, URL and CSV encodings.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use underpin_values::{Type, Value};

use crate::call::{Call, Fault, Outcome};
use crate::{Function, limits};

const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b' ');

pub(crate) fn functions() -> Vec<Function> {
    let unary = |name, body| Function::new(name, &[Type::String], Type::String, body);
    vec![
        unary("base64encode", |call| {
            Ok(BASE64_STANDARD.encode(call.text(0)).into())
        }),
        unary("base64decode", base64decode),
        unary("urlencode", |call| {
            Ok(utf8_percent_encode(call.text(0), ESCAPED_IN_QUERY)
                .to_string()
                .replace(' ', "+")
                .into())
        }),
        unary("urldecode", urldecode),
        Function::new("csvdecode", &[Type::String], Type::Any, csvdecode),
    ]
}

fn decoded_text(bytes: Vec<u8>) -> Outcome {
    String::from_utf8(bytes)
        .map(Value::from)
        .map_err(|_| Fault::at(0, "the decoded bytes are not UTF-8 text"))
}

fn base64decode(call: &Call) -> Outcome {
    let bytes = BASE64_STANDARD.decode(call.document(0).replace(['\r', '\n'], ""));
    decoded_text(bytes.map_err(|cause| Fault::at(0, "the text is not valid Base64").detail(cause))?)
}

fn urldecode(call: &Call) -> Outcome {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !call.text(0).split('%').skip(1).all(is_escape) {
        return Err(call.refuse(0, "each % must be followed by two hexadecimal digits"));
    }
    decoded_text(percent_decode_str(&call.text(0).replace('+', " ")).collect())
}

fn csvdecode(call: &Call) -> Outcome {
    let invalid = |cause| Fault::at(0, "the text is not valid CSV").detail(cause);
    let text = call.document(0).replace("\r\n", "\n");
    // The reader would take the rest of the text as the field that the stray quote opens.
    if !text.matches('"').count().is_multiple_of(2) {
        return Err(Fault::at(
            0,
            "the text is not valid CSV: a quote is not closed",
        ));
    }
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let columns = reader.headers().map_err(invalid)?.clone();
    if columns.is_empty() {
        return Err(Fault::at(0, "the text has no header line"));
    }
    if let Some(repeated) = columns.iter().duplicates().next() {
        return Err(Fault::at(0, "a column name appears twice").detail(Value::from(repeated)));
    }
    let mut rows = Vec::new();
    for record in reader.records() {
        rows.push(Value::object(
            columns
                .iter()
                .zip(record.map_err(invalid)?.iter().map(Value::from)),
        ));
        limits::check_elements(rows.len() * columns.len())?;
    }
    Ok(Value::list(
        Type::object(columns.iter().map(|name| (name, Type::String))),
        rows,
    ))
}
