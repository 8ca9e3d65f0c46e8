//! The messages that we exchange, with only the fields that we use. Both protocols number them
//! alike, but for [`Attribute`].

use prost::Message;
use std::collections::BTreeMap;

pub(crate) const WARNING: i32 = 2;

/// A value, in one of two encodings that only its type makes sense of.
#[derive(PartialEq, Message)]
pub(crate) struct Encoded {
    #[prost(bytes, tag = "1")]
    pub(crate) msgpack: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub(crate) json: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Diagnostic {
    #[prost(int32, tag = "1")]
    pub(crate) severity: i32,
    #[prost(string, tag = "2")]
    pub(crate) summary: String,
    #[prost(string, tag = "3")]
    pub(crate) detail: String,
    #[prost(message, optional, tag = "4")]
    pub(crate) path: Option<Path>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Path {
    #[prost(message, repeated, tag = "1")]
    pub(crate) steps: Vec<Step>,
}

/// One of the three is set.
#[derive(PartialEq, Message)]
pub(crate) struct Step {
    #[prost(string, optional, tag = "1")]
    pub(crate) attribute: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub(crate) key: Option<String>,
    #[prost(int64, optional, tag = "3")]
    pub(crate) index: Option<i64>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Catalogue {
    #[prost(message, optional, tag = "1")]
    pub(crate) provider: Option<Versioned>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub(crate) resources: BTreeMap<String, Versioned>,
    #[prost(btree_map = "string, message", tag = "3")]
    pub(crate) data_sources: BTreeMap<String, Versioned>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(message, optional, tag = "6")]
    pub(crate) abilities: Option<Abilities>,
    #[prost(btree_map = "string, message", tag = "7")]
    pub(crate) functions: BTreeMap<String, Function>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Abilities {
    #[prost(bool, tag = "1")]
    pub(crate) plans_deletes: bool,
}

#[derive(PartialEq, Message)]
pub(crate) struct Versioned {
    #[prost(uint64, tag = "1")]
    pub(crate) version: u64,
    #[prost(message, optional, tag = "2")]
    pub(crate) body: Option<Body>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Body {
    /// Each an encoded [`Attribute`].
    #[prost(bytes, repeated, tag = "2")]
    pub(crate) attributes: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) blocks: Vec<Block>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Block {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(message, optional, tag = "2")]
    pub(crate) body: Option<Body>,
    #[prost(int32, tag = "3")]
    pub(crate) nesting: i32,
    #[prost(uint64, tag = "4")]
    pub(crate) min: u64,
    #[prost(uint64, tag = "5")]
    pub(crate) max: u64,
}

#[derive(PartialEq, Message)]
pub(crate) struct NestedType {
    /// Each an encoded [`Attribute`].
    #[prost(bytes, repeated, tag = "1")]
    pub(crate) attributes: Vec<Vec<u8>>,
    #[prost(int32, tag = "3")]
    pub(crate) nesting: i32,
}

#[derive(PartialEq, Message)]
pub(crate) struct Function {
    #[prost(message, repeated, tag = "1")]
    pub(crate) parameters: Vec<Parameter>,
    #[prost(message, optional, tag = "2")]
    pub(crate) variadic: Option<Parameter>,
    #[prost(message, optional, tag = "3")]
    pub(crate) result: Option<FunctionResult>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Parameter {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes, tag = "2")]
    pub(crate) type_json: Vec<u8>,
    #[prost(bool, tag = "3")]
    pub(crate) allows_null: bool,
    #[prost(bool, tag = "4")]
    pub(crate) allows_unknown: bool,
}

#[derive(PartialEq, Message)]
pub(crate) struct FunctionResult {
    #[prost(bytes, tag = "1")]
    pub(crate) type_json: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub(crate) struct ValidateProvider {
    #[prost(message, optional, tag = "1")]
    pub(crate) config: Option<Encoded>,
}

#[derive(PartialEq, Message)]
pub(crate) struct ProviderValidated {
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Configure {
    #[prost(string, tag = "1")]
    pub(crate) terraform_version: String,
    #[prost(message, optional, tag = "2")]
    pub(crate) config: Option<Encoded>,
}

/// Asks to validate a body, or to read a data source.
#[derive(PartialEq, Message)]
pub(crate) struct TypedBody {
    #[prost(string, tag = "1")]
    pub(crate) kind: String,
    #[prost(message, optional, tag = "2")]
    pub(crate) config: Option<Encoded>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Verdict {
    #[prost(message, repeated, tag = "1")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Upgrade {
    #[prost(string, tag = "1")]
    pub(crate) kind: String,
    #[prost(uint64, tag = "2")]
    pub(crate) version: u64,
    #[prost(message, optional, tag = "3")]
    pub(crate) stored: Option<Stored>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Stored {
    #[prost(string, tag = "1")]
    pub(crate) json: String,
}

/// Answers an upgrade, or the reading of a data source.
#[derive(PartialEq, Message)]
pub(crate) struct Found {
    #[prost(message, optional, tag = "1")]
    pub(crate) value: Option<Encoded>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Read {
    #[prost(string, tag = "1")]
    pub(crate) kind: String,
    #[prost(message, optional, tag = "2")]
    pub(crate) value: Option<Encoded>,
    #[prost(bytes, tag = "3")]
    pub(crate) private: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Refreshed {
    #[prost(message, optional, tag = "1")]
    pub(crate) value: Option<Encoded>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(bytes, tag = "3")]
    pub(crate) private: Vec<u8>,
}

/// Asks to plan a change, or to apply it.
#[derive(PartialEq, Message)]
pub(crate) struct Change {
    #[prost(string, tag = "1")]
    pub(crate) kind: String,
    #[prost(message, optional, tag = "2")]
    pub(crate) prior: Option<Encoded>,
    #[prost(message, optional, tag = "3")]
    pub(crate) next: Option<Encoded>,
    #[prost(message, optional, tag = "4")]
    pub(crate) config: Option<Encoded>,
    #[prost(bytes, tag = "5")]
    pub(crate) private: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Planned {
    #[prost(message, optional, tag = "1")]
    pub(crate) value: Option<Encoded>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) replace: Vec<Path>,
    #[prost(bytes, tag = "3")]
    pub(crate) private: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(bool, tag = "5")]
    pub(crate) legacy: bool,
}

#[derive(PartialEq, Message)]
pub(crate) struct Applied {
    #[prost(message, optional, tag = "1")]
    pub(crate) value: Option<Encoded>,
    #[prost(bytes, tag = "2")]
    pub(crate) private: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Import {
    #[prost(string, tag = "1")]
    pub(crate) kind: String,
    #[prost(string, tag = "2")]
    pub(crate) id: String,
}

#[derive(PartialEq, Message)]
pub(crate) struct Imported {
    #[prost(message, repeated, tag = "1")]
    pub(crate) stubs: Vec<Stub>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Stub {
    #[prost(string, tag = "1")]
    pub(crate) kind: String,
    #[prost(message, optional, tag = "2")]
    pub(crate) value: Option<Encoded>,
    #[prost(bytes, tag = "3")]
    pub(crate) private: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Call {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(message, repeated, tag = "2")]
    pub(crate) arguments: Vec<Encoded>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Returned {
    #[prost(message, optional, tag = "1")]
    pub(crate) value: Option<Encoded>,
    #[prost(message, optional, tag = "2")]
    pub(crate) error: Option<CallError>,
}

#[derive(PartialEq, Message)]
pub(crate) struct CallError {
    #[prost(string, tag = "1")]
    pub(crate) text: String,
    #[prost(uint64, optional, tag = "2")]
    pub(crate) argument: Option<u64>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Printed {
    #[prost(bytes, tag = "2")]
    pub(crate) text: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Attribute {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes, tag = "2")]
    pub(crate) type_json: Vec<u8>,
    #[prost(bool, tag = "4")]
    pub(crate) required: bool,
    #[prost(bool, tag = "5")]
    pub(crate) optional: bool,
    #[prost(bool, tag = "6")]
    pub(crate) computed: bool,
    #[prost(bool, tag = "7")]
    pub(crate) sensitive: bool,
}

/// The rest of an [`Attribute`] in protocol 5.
#[derive(PartialEq, Message)]
pub(crate) struct AttributeIn5 {
    #[prost(bool, tag = "10")]
    pub(crate) write_only: bool,
}

/// The rest of an [`Attribute`] in protocol 6.
#[derive(PartialEq, Message)]
pub(crate) struct AttributeIn6 {
    #[prost(message, optional, tag = "10")]
    pub(crate) nested: Option<NestedType>,
    #[prost(bool, tag = "11")]
    pub(crate) write_only: bool,
}
