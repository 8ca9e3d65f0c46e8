//! Text in other encodings than UTF-8, by their IANA names.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use underpin_values::{Type, Value};

use crate::Function;
use crate::call::{Call, Fault, Outcome};
use crate::encoding::base64_argument;

pub(crate) fn functions() -> Vec<Function> {
    let binary =
        |name, body| Function::new(name, &[Type::String, Type::String], Type::String, body);
    vec![
        binary("textencodebase64", |call| {
            let bytes = Charset::named(call)?.encode(call.text(0));
            let bytes = bytes.ok_or(Fault::at(0, "the encoding lacks a character of the text"))?;
            Ok(BASE64_STANDARD.encode(bytes).into())
        }),
        binary("textdecodebase64", |call| {
            let text = Charset::named(call)?.decode(&base64_argument(call)?);
            text.map(Value::from)
                .ok_or(Fault::at(0, "the bytes are not text in that encoding"))
        }),
    ]
}

enum Charset {
    /// Each byte is the character of that number, up to this one.
    Direct(u8),
    /// UTF-16 that begins with a byte order mark.
    Marked,
    Web(&'static Encoding),
}

impl Charset {
    fn named(call: &Call) -> Outcome<Charset> {
        let name = call.text(1).trim().to_ascii_lowercase();
        Ok(match name.as_str() {
            "us-ascii" => Charset::Direct(0x7f),
            "iso-8859-1" | "iso_8859-1" | "latin1" | "l1" => Charset::Direct(0xff),
            "utf-16" => Charset::Marked,
            // Browsers take many more names to mean an encoding that is only similar.
            _ => Encoding::for_label_no_replacement(name.as_bytes())
                .filter(|encoding| encoding.name().eq_ignore_ascii_case(&name))
                .map(Charset::Web)
                .ok_or_else(|| {
                    call.refuse(
                        1,
                        "there is no such encoding; use a name such as UTF-16LE or ISO-8859-1",
                    )
                })?,
        })
    }

    fn encode(&self, text: &str) -> Option<Vec<u8>> {
        let in_units = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        match *self {
            Charset::Direct(last) => (text.chars())
                .map(|character| u8::try_from(character).ok().filter(|byte| *byte <= last))
                .collect(),
            Charset::Marked => Charset::Web(UTF_16BE).encode(&format!("\u{feff}{text}")),
            Charset::Web(encoding) if encoding == UTF_16BE => Some(in_units(u16::to_be_bytes)),
            Charset::Web(encoding) if encoding == UTF_16LE => Some(in_units(u16::to_le_bytes)),
            Charset::Web(encoding) => {
                let (bytes, _, lacking) = encoding.encode(text);
                (!lacking).then(|| bytes.into_owned())
            }
        }
    }

    fn decode(&self, bytes: &[u8]) -> Option<String> {
        match *self {
            Charset::Direct(last) => (bytes.iter())
                .map(|byte| (*byte <= last).then_some(char::from(*byte)))
                .collect(),
            Charset::Marked => match bytes {
                [0xff, 0xfe, rest @ ..] => Charset::Web(UTF_16LE).decode(rest),
                [0xfe, 0xff, rest @ ..] | rest => Charset::Web(UTF_16BE).decode(rest),
            },
            Charset::Web(encoding) => encoding
                .decode_without_bom_handling_and_without_replacement(bytes)
                .map(String::from),
        }
    }
}
