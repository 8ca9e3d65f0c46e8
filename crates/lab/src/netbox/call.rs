//! An authenticated request, as the endpoints see it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::auth::Token;
use super::input::{self, Extent};
use super::render::{Renderer, is_brief};
use super::reply::{FieldErrors, Refusal};
use super::store::{Record, Store};

pub(super) struct Call<'a> {
    pub token: &'a Token,
    pub method: &'a str,
    pub origin: String,
    pub query: BTreeMap<String, Vec<String>>,
    pub if_match: Option<&'a str>,
    pub content_type: &'a str,
    pub bytes: &'a [u8],
}

impl Call<'_> {
    pub(super) fn is_read(&self) -> bool {
        matches!(self.method, "GET" | "HEAD")
    }

    /// The last value of a query parameter.
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name)?.last().map(String::as_str)
    }

    pub(super) fn body(&self) -> Result<Value, Refusal> {
        if self.bytes.is_empty() {
            return Ok(json!({}));
        }
        if !self.content_type.starts_with("application/json") {
            let detail = format!(
                "Unsupported media type \"{}\" in request.",
                self.content_type
            );
            return Err(Refusal::detail(415, detail));
        }
        serde_json::from_slice(self.bytes)
            .map_err(|error| Refusal::detail(400, format!("JSON parse error - {error}")))
    }

    pub(super) fn renderer<'a>(&'a self, store: &'a Store) -> Renderer<'a> {
        Renderer {
            store,
            origin: &self.origin,
        }
    }

    /// The record, with the fields that the request asks for.
    pub(super) fn show(&self, store: &Store, record: &Record) -> Value {
        self.renderer(store)
            .object(record, &|key| self.selects(record, key))
    }

    /// Saves `body` over `record`. Upstream reads and writes through one serializer,
    /// so a field that `?fields=` leaves out of the reply is silently not written either.
    pub(super) fn save(
        &self,
        store: &mut Store,
        record: Record,
        body: &Value,
    ) -> Result<Record, FieldErrors> {
        let mut body = input::as_object(body)?.clone();
        body.retain(|key, _| self.selects(&record, key));
        let extent = if self.method == "PATCH" {
            Extent::Partial
        } else {
            Extent::Whole
        };
        input::save(store, self.token, record, &Value::Object(body), extent)
    }

    fn selects(&self, record: &Record, key: &str) -> bool {
        let given = |name| self.parameter(name).filter(|value| !value.is_empty());
        let lists = |names: &str| names.split(',').any(|name| name == key);
        match (given("fields"), given("omit"), given("brief")) {
            (Some(fields), _, _) => lists(fields),
            (None, Some(omitted), _) => !lists(omitted),
            (None, None, Some(_)) if self.is_read() => is_brief(record, key),
            _ => true,
        }
    }
}
