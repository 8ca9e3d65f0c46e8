//! The attributes of files: schemas, rules, and what follows from the bytes.

use crate::kind::{Kind, unsupported, with_default};
use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::Digest;
use std::str::Utf8Chunk;
use underpin_executor::{Dialect, Problem};
use underpin_values::{Schema, Type, Value};

const ORIGINS: [&str; 4] = ["content", "content_base64", "sensitive_content", "source"];
const PERMISSIONS: [&str; 2] = ["file_permission", "directory_permission"];

static FILE: Kind = Kind {
    complete: |config| with_permissions(config, "0777"),
    check,
    ..Kind::new("local_file", || {
        resource_schema()
            .optional("sensitive_content", Type::String)
            .sensitive("sensitive_content")
            .deprecated("sensitive_content", "use a `local_sensitive_file`")
    })
};

static SENSITIVE_FILE: Kind = Kind {
    complete: |config| with_permissions(config, "0700"),
    check,
    ..Kind::new("local_sensitive_file", || sensitive(resource_schema()))
};

pub(crate) fn dialect() -> Dialect {
    let data = common_schema()
        .computed("content", Type::String)
        .computed("content_base64", Type::String);
    Dialect::new("local")
        .source("hashicorp/local")
        .needs_machine()
        .resource(FILE.name, (FILE.schema)())
        .resource(SENSITIVE_FILE.name, (SENSITIVE_FILE.schema)())
        .data_source(FILE.name, data.clone())
        .data_source(SENSITIVE_FILE.name, sensitive(data))
}

pub(super) fn kind(type_name: &str) -> Result<&'static Kind, Problem> {
    let mut kinds = [&FILE, &SENSITIVE_FILE].into_iter();
    let found = kinds.find(|kind| kind.name == type_name);
    found.ok_or_else(|| unsupported(type_name))
}

fn common_schema() -> Schema {
    let schema = Schema::new().required("filename", Type::String);
    let computed = |schema: Schema, name: &String| schema.computed(name, Type::String);
    checksums(b"").entries().keys().fold(schema, computed)
}

fn resource_schema() -> Schema {
    common_schema()
        .optional("content", Type::String)
        .optional("content_base64", Type::String)
        .optional("source", Type::String)
        .optional_computed("file_permission", Type::String)
        .optional_computed("directory_permission", Type::String)
}

fn sensitive(schema: Schema) -> Schema {
    schema.sensitive("content").sensitive("content_base64")
}

fn with_permissions(config: &Value, default: &str) -> Value {
    let fill = |config, name| with_default(&config, name, default);
    PERMISSIONS.into_iter().fold(config.clone(), fill)
}

fn check(config: &Value) -> Result<(), Problem> {
    let origins = ORIGINS.map(|name| config.get(name));
    let known = origins.iter().filter(|it| it.as_str().is_some()).count();
    if known > 1 || origins.iter().all(|origin| origin.is_null()) {
        return Err(Problem::error(
            "a file needs exactly one of `content`, `content_base64` and `source`",
        ));
    }
    if let Some(name) = config.get("filename").as_str()
        && matches!(name.rsplit('/').next(), Some("" | "." | ".."))
    {
        return Err(Problem::error("`filename` does not end in a file's name").at("filename"));
    }
    for name in PERMISSIONS {
        if !config.get(name).is_unknown() {
            permission(config, name)?;
        }
    }
    inline(config).map(drop)
}

pub(super) fn permission(config: &Value, name: &str) -> Result<u32, Problem> {
    let text = config.get(name).as_str().unwrap_or_default();
    let mode = u32::from_str_radix(text, 8).ok();
    mode.filter(|mode| (3..=4).contains(&text.len()) && *mode <= 0o777)
        .ok_or_else(|| {
            Problem::error(format!("`{name}` is not a permission"))
                .hint("write three or four octal digits up to \"0777\", such as \"0644\"")
                .at(name)
        })
}

/// The bytes, if the configuration itself holds them.
pub(super) fn inline(config: &Value) -> Result<Option<Vec<u8>>, Problem> {
    let text = |name| config.get(name).as_str();
    let Some(encoded) = text("content_base64") else {
        return Ok(text("content").or(text("sensitive_content")).map(Vec::from));
    };
    let decoded = STANDARD.decode(encoded.replace(['\r', '\n'], ""));
    decoded
        .map(Some)
        .map_err(|_| Problem::error("`content_base64` is not base64").at("content_base64"))
}

pub(super) fn id(bytes: &[u8]) -> String {
    hex::encode(sha1::Sha1::digest(bytes))
}

pub(super) fn checksums(bytes: &[u8]) -> Value {
    let (sha256, sha512) = (sha2::Sha256::digest(bytes), sha2::Sha512::digest(bytes));
    let id = id(bytes);
    Value::empty_object()
        .with("id", &id)
        .with("content_sha1", id)
        .with("content_md5", hex::encode(md5::Md5::digest(bytes)))
        .with("content_sha256", hex::encode(sha256))
        .with("content_base64sha256", STANDARD.encode(sha256))
        .with("content_sha512", hex::encode(sha512))
        .with("content_base64sha512", STANDARD.encode(sha512))
}

/// The attributes of a data source.
pub(super) fn as_read(filename: &Value, bytes: &[u8]) -> Value {
    // As in the provider, every stray byte becomes a replacement character of its own.
    let text =
        |chunk: Utf8Chunk| chunk.valid().to_owned() + &"\u{fffd}".repeat(chunk.invalid().len());
    checksums(bytes)
        .with("filename", filename)
        .with("content", bytes.utf8_chunks().map(text).collect::<String>())
        .with("content_base64", STANDARD.encode(bytes))
}
