//! Random bytes in their spellings: `random_id`, `random_bytes` and the UUIDs.

use super::{keepers, kind, length, wrong_id};
use crate::generated::Generator;
use crate::kind::Kind;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bigdecimal::num_bigint::BigUint;
use underpin_executor::Problem;
use underpin_values::{Schema, Type, Value};
use uuid::Uuid;

pub(super) const ID: Generator = Generator {
    kind: Kind {
        check: |config| length(config, "byte_length", 0).map(drop),
        ..kind("random_id", || {
            let schema = keepers()
                .required("byte_length", Type::Number)
                .optional("prefix", Type::String);
            let spellings = ["id", "b64_url", "b64_std", "hex", "dec"].into_iter();
            spellings.fold(schema, |schema, name| schema.computed(name, Type::String))
        })
    },
    draw: |config| {
        let prefix = config.get("prefix").as_str().unwrap_or_default();
        Ok(id(prefix, &draw(config, "byte_length")?))
    },
    import: |text| {
        let (prefix, encoded) = text.rsplit_once(',').unwrap_or(("", text));
        let bytes = URL_SAFE_NO_PAD
            .decode(encoded)
            .map_err(|_| wrong_id("the `b64_url` spelling, with a comma after any prefix"))?;
        let attributes = id(prefix, &bytes).with("byte_length", bytes.len());
        Ok(match prefix {
            "" => attributes,
            prefix => attributes.with("prefix", prefix),
        })
    },
};

pub(super) const BYTES: Generator = Generator {
    kind: Kind {
        check: |config| length(config, "length", 1).map(drop),
        ..kind("random_bytes", || {
            keepers()
                .required("length", Type::Number)
                .computed("base64", Type::String)
                .sensitive("base64")
                .computed("hex", Type::String)
                .sensitive("hex")
        })
    },
    draw: |config| Ok(secret(&draw(config, "length")?)),
    import: |text| {
        let bytes = STANDARD.decode(text);
        Ok(secret(&bytes.map_err(|_| wrong_id("the bytes in base64"))?))
    },
};

/// As in the provider, all 128 bits are random: it has no version.
pub(super) const UUID: Generator = Generator {
    kind: kind("random_uuid", uuid_schema),
    draw: |_| Ok(uuid(Uuid::from_bytes(rand::random()))),
    import: import_uuid,
};

pub(super) const UUID4: Generator = Generator {
    kind: kind("random_uuid4", uuid_schema),
    draw: |_| Ok(uuid(Uuid::new_v4())),
    import: import_uuid,
};

pub(super) const UUID7: Generator = Generator {
    kind: kind("random_uuid7", uuid_schema),
    draw: |_| {
        let now = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let builder = uuid::Builder::from_unix_timestamp_millis(now, &rand::random());
        Ok(uuid(builder.into_uuid()))
    },
    import: import_uuid,
};

fn draw(config: &Value, argument: &str) -> Result<Vec<u8>, Problem> {
    let mut bytes = vec![0; length(config, argument, 0)?.unwrap_or_default()];
    rand::fill(&mut bytes[..]);
    Ok(bytes)
}

fn id(prefix: &str, bytes: &[u8]) -> Value {
    let id = URL_SAFE_NO_PAD.encode(bytes);
    let spellings = [
        ("b64_url", id.clone()),
        ("b64_std", STANDARD.encode(bytes)),
        ("hex", hex::encode(bytes)),
        ("dec", BigUint::from_bytes_be(bytes).to_string()),
    ];
    Value::object(spellings.map(|(name, text)| (name, format!("{prefix}{text}").into())))
        .with("id", id)
}

fn secret(bytes: &[u8]) -> Value {
    Value::empty_object()
        .with("length", bytes.len())
        .with("base64", STANDARD.encode(bytes))
        .with("hex", hex::encode(bytes))
}

fn uuid_schema() -> Schema {
    keepers()
        .computed("id", Type::String)
        .computed("result", Type::String)
}

fn uuid(uuid: Uuid) -> Value {
    Value::object(["id", "result"].map(|name| (name, uuid.to_string().into())))
}

fn import_uuid(text: &str) -> Result<Value, Problem> {
    Ok(uuid(Uuid::try_parse(text).map_err(|_| wrong_id("a UUID"))?))
}
