//! Hashes of strings and files, and UUIDs.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use underpin_values::{Type, Value};
use uuid::Uuid;

use crate::call::{Call, Outcome};
use crate::{Function, file};

pub(crate) fn functions() -> Vec<Function> {
    let unary = |name, body| Function::new(name, &[Type::String], Type::String, body);
    vec![
        unary("md5", |call| in_hex::<Md5>(call.text(0).as_bytes())),
        unary("sha1", |call| in_hex::<Sha1>(call.text(0).as_bytes())),
        unary("sha256", |call| in_hex::<Sha256>(call.text(0).as_bytes())),
        unary("sha512", |call| in_hex::<Sha512>(call.text(0).as_bytes())),
        unary("base64sha256", |call| {
            in_base64::<Sha256>(call.text(0).as_bytes())
        }),
        unary("base64sha512", |call| {
            in_base64::<Sha512>(call.text(0).as_bytes())
        }),
        unary("filemd5", |call| file::read(call, in_hex::<Md5>)),
        unary("filesha1", |call| file::read(call, in_hex::<Sha1>)),
        unary("filesha256", |call| file::read(call, in_hex::<Sha256>)),
        unary("filesha512", |call| file::read(call, in_hex::<Sha512>)),
        unary("filebase64sha256", |call| {
            file::read(call, in_base64::<Sha256>)
        }),
        unary("filebase64sha512", |call| {
            file::read(call, in_base64::<Sha512>)
        }),
        Function::new("uuid", &[], Type::String, |call| call.impure()),
        Function::new(
            "uuidv5",
            &[Type::String, Type::String],
            Type::String,
            uuidv5,
        ),
    ]
}

fn in_hex<D: Digest>(bytes: &[u8]) -> Outcome {
    Ok(hex::encode(D::digest(bytes)).into())
}

fn in_base64<D: Digest>(bytes: &[u8]) -> Outcome {
    Ok(BASE64_STANDARD.encode(D::digest(bytes)).into())
}

fn uuidv5(call: &Call) -> Outcome {
    let namespace = match call.text(0) {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => other
            .parse()
            .map_err(|_| call.refuse(0, "the namespace must be dns, url, oid, x500 or a UUID"))?,
    };
    Ok(Value::string(
        Uuid::new_v5(&namespace, call.text(1).as_bytes()).to_string(),
    ))
}
