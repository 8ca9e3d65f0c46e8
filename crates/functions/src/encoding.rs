//! Base64, URL and CSV encodings.

use std::io::Read;

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use underpin_values::{Type, Value};

use crate::call::{Call, Fault, Outcome};
use crate::{Function, gzip, limits};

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
        unary("base64decode", |call| decoded_text(base64_argument(call)?)),
        unary("base64gzip", |call| {
            let packed = gzip::compress(call.text(0).as_bytes());
            Ok(BASE64_STANDARD.encode(packed).into())
        }),
        unary("base64gunzip", base64gunzip),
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

pub(crate) fn decoded_text(bytes: Vec<u8>) -> Outcome {
    String::from_utf8(bytes)
        .map(Value::from)
        .map_err(|_| Fault::at(0, "the decoded bytes are not UTF-8 text"))
}

/// The bytes that the first argument spells.
pub(crate) fn base64_argument(call: &Call) -> Outcome<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        general_purpose::PAD.with_decode_allow_trailing_bits(true),
    );
    let bytes = LENIENT.decode(call.document(0).replace(['\r', '\n'], ""));
    bytes.map_err(|cause| Fault::at(0, "the text is not valid Base64").detail(cause))
}

fn base64gunzip(call: &Call) -> Outcome {
    let (packed, mut bytes) = (base64_argument(call)?, Vec::new());
    flate2::read::MultiGzDecoder::new(&packed[..])
        .take(limits::MAX_TEXT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| Fault::at(0, "the bytes are not valid gzip").detail(cause))?;
    limits::check_text(bytes.len())?;
    decoded_text(bytes)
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
    let mut reader = csv::ReaderBuilder::new()
        .terminator(csv::Terminator::Any(b'\n'))
        .from_reader(text.as_bytes());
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
