//! What NetBox answers, in the shapes of Django REST Framework.

use serde_json::{Map, Value, json};

use super::schema::Model;

pub(super) type Outcome = Result<Reply, Refusal>;

pub(super) struct Reply {
    pub status: u16,
    pub body: Option<Value>,
    pub etag: Option<String>,
}

impl Reply {
    pub(super) const NO_CONTENT: Self = Self {
        status: 204,
        body: None,
        etag: None,
    };

    pub(super) fn new(status: u16, body: impl Into<Value>) -> Self {
        Self {
            status,
            body: Some(body.into()),
            etag: None,
        }
    }

    pub(super) fn with_etag(self, etag: String) -> Self {
        Self {
            etag: Some(etag),
            ..self
        }
    }
}

/// A request that changes nothing.
pub(super) struct Refusal(pub Reply);

impl Refusal {
    pub(super) fn invalid(body: impl Into<Value>) -> Self {
        Self(Reply::new(400, body))
    }

    pub(super) fn detail(status: u16, detail: impl Into<String>) -> Self {
        Self(Reply::new(status, json!({ "detail": detail.into() })))
    }

    pub(super) fn not_found(model: &Model) -> Self {
        Self::detail(404, format!("No {} matches the given query.", model.class))
    }

    pub(super) fn method_not_allowed(method: &str) -> Self {
        Self::detail(405, format!("Method \"{method}\" not allowed."))
    }

    /// Input that upstream does not expect, and answers with a Python exception.
    pub(super) fn crash(exception: &str, error: &str) -> Self {
        let body = json!({
            "error": error,
            "exception": exception,
            "netbox_version": super::VERSION,
            "python_version": super::PYTHON_VERSION,
        });
        Self(Reply::new(500, body))
    }
}

/// Messages by field name, with `__all__` for the object as a whole.
#[derive(Default)]
pub(super) struct FieldErrors(pub Map<String, Value>);

impl FieldErrors {
    pub(super) fn one(field: &str, message: impl Into<String>) -> Self {
        let mut errors = Self::default();
        errors.add(field, message);
        errors
    }

    pub(super) fn whole(message: impl Into<String>) -> Self {
        Self::one("__all__", message)
    }

    pub(super) fn add(&mut self, field: &str, message: impl Into<String>) {
        if let Value::Array(messages) = self.0.entry(field).or_insert(json!([])) {
            messages.push(Value::String(message.into()));
        }
    }

    pub(super) fn into_result(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl From<FieldErrors> for Refusal {
    fn from(errors: FieldErrors) -> Self {
        Self::invalid(errors.0)
    }
}

/// The name of the Python type that a JSON value becomes, for messages that quote it.
pub(super) fn python_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "NoneType",
        Value::Bool(_) => "bool",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "int",
        Value::String(_) => "str",
        Value::Array(_) => "list",
        Value::Object(_) => "dict",
    }
}

/// A value as a message shows it: strings without their quotes.
pub(super) fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
