//! What a provider offers.

use crate::messages::{Catalogue, Encoded, Versioned};
use crate::rpc::Protocol;
use crate::shape::Shape;
use crate::{Error, Signature, json, msgpack};
use std::collections::BTreeMap;
use std::sync::OnceLock;
use underpin_values::{Schema, Type, Value};

#[derive(Debug)]
pub struct Schemas {
    pub provider: TypeSchema,
    pub resources: BTreeMap<String, TypeSchema>,
    pub data_sources: BTreeMap<String, TypeSchema>,
    pub functions: BTreeMap<String, Signature>,
}

/// The schema of a resource type, of a data source or of the provider's own block.
#[derive(Debug)]
pub struct TypeSchema {
    version: u64,
    pub(crate) shape: Shape,
    /// Most of a provider's types are never used.
    ty: OnceLock<Type>,
}

impl Schemas {
    pub(crate) fn new(catalogue: Catalogue, protocol: Protocol) -> Result<Self, Error> {
        let schema = |message| TypeSchema::new(message, protocol);
        let provider = schema(catalogue.provider.unwrap_or_default());
        Ok(Self {
            provider: provider.ok_or_else(|| malformed("provider"))?,
            resources: each(catalogue.resources, schema)?,
            data_sources: each(catalogue.data_sources, schema)?,
            functions: each(catalogue.functions, Signature::new)?,
        })
    }

    pub(crate) fn resource(&self, kind: &str) -> Result<&TypeSchema, Error> {
        (self.resources.get(kind)).ok_or_else(|| lacks("resource type", kind))
    }

    pub(crate) fn data_source(&self, kind: &str) -> Result<&TypeSchema, Error> {
        (self.data_sources.get(kind)).ok_or_else(|| lacks("data source", kind))
    }

    pub(crate) fn function(&self, name: &str) -> Result<&Signature, Error> {
        (self.functions.get(name)).ok_or_else(|| lacks("function", name))
    }
}

fn each<M, T>(
    messages: BTreeMap<String, M>,
    read: impl Fn(M) -> Option<T>,
) -> Result<BTreeMap<String, T>, Error> {
    let entries = messages.into_iter().map(|(name, message)| {
        let entry = read(message).ok_or_else(|| malformed(&name))?;
        Ok((name, entry))
    });
    entries.collect()
}

fn malformed(name: &str) -> Error {
    Error::Broken(format!("its schema of `{name}` is malformed"))
}

fn lacks(what: &str, name: &str) -> Error {
    Error::Unfit(format!("the provider has no {what} `{name}`"))
}

impl TypeSchema {
    fn new(message: Versioned, protocol: Protocol) -> Option<Self> {
        Some(Self {
            version: message.version,
            shape: Shape::of_body(message.body.unwrap_or_default(), protocol)?,
            ty: OnceLock::new(),
        })
    }

    /// To be stored with every object, for a later release of the provider to upgrade it from.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// What the language decodes a body by.
    pub fn body(&self) -> Schema {
        self.shape.schema()
    }

    pub fn ty(&self) -> &Type {
        self.ty.get_or_init(|| self.body().implied_type())
    }

    /// Unlike [`Schema::mark_sensitive`], this also marks the members of nested attributes.
    pub fn mark_sensitive(&self, body: &Value) -> Value {
        body.marked_at(&self.shape.find(body, |flags| flags.sensitive))
    }

    /// The attributes as a state file holds them, with secrets in the clear.
    pub fn state_json(&self, attributes: &Value) -> Result<String, Error> {
        let typed = json::with_types(attributes, self.ty());
        (typed.to_json_text()).map_err(|cause| Error::Unfit(cause.to_string()))
    }

    pub(crate) fn encode(&self, body: &Value) -> Result<Option<Encoded>, Error> {
        msgpack::encode(body, self.ty()).map(Some)
    }

    pub(crate) fn decode(&self, encoded: Option<Encoded>) -> Result<Value, Error> {
        let body = msgpack::decode(encoded, self.ty())?;
        Ok(self.shape.with_empty_blocks(&body))
    }

    /// `body` as the provider will see it: complete, exactly typed and without marks.
    pub(crate) fn typed(&self, body: &Value) -> Result<Value, Error> {
        self.decode(self.encode(body)?)
    }

    /// `result` with the schema's marks, and with those that the call's `input` had.
    pub(crate) fn marked_like(&self, result: &Value, input: &Value) -> Value {
        self.mark_sensitive(&result.marked_at(&input.sensitive_paths()))
    }
}
