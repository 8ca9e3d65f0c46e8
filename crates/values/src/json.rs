//! JSON in and out. Writing reveals sensitive values: the caller decides where the text may go.

use serde_json::Value as Json;

use crate::{Number, Type, Value, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a value that is not known yet cannot be written as JSON")]
pub struct UnknownInJson;

impl Value {
    /// Arrays become tuples and objects become objects; [`convert`](Value::convert) does the rest.
    pub fn from_json(json: &Json) -> Value {
        match json {
            Json::Null => Value::NULL,
            Json::Bool(flag) => (*flag).into(),
            // Every 64-bit integer and float is within a Number's range.
            Json::Number(number) => number.to_string().parse::<Number>().ok().into(),
            Json::String(text) => text.into(),
            Json::Array(items) => Value::tuple(items.iter().map(Value::from_json)),
            Json::Object(entries) => Value::object(
                entries
                    .iter()
                    .map(|(key, json)| (key, Value::from_json(json))),
            ),
        }
    }

    /// A number that is no 64-bit integer becomes the nearest float, or a string if none is near.
    pub fn to_json(&self) -> Result<Json, UnknownInJson> {
        Ok(match self.view() {
            View::Unknown => return Err(UnknownInJson),
            View::Null => Json::Null,
            View::Bool(flag) => flag.into(),
            View::Number(number) => (number.to_i64().map(serde_json::Number::from))
                .or_else(|| number.to_u64().map(Into::into))
                .or_else(|| serde_json::Number::from_f64(number.to_f64()))
                .map_or_else(|| number.to_string().into(), Json::Number),
            View::String(text) => text.into(),
            View::List(items) | View::Set(items) | View::Tuple(items) => {
                items.iter().map(Value::to_json).collect::<Result<_, _>>()?
            }
            View::Map(entries) | View::Object(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, value)| Ok((key.clone(), value.to_json()?)));
                Json::Object(entries.collect::<Result<_, _>>()?)
            }
        })
    }

    /// Compact JSON with sorted keys and every digit of every number.
    pub fn to_json_text(&self) -> Result<String, UnknownInJson> {
        let members = || {
            let members = self.steps().map(|(step, member)| {
                let text = member.to_json_text()?;
                Ok(match step.name() {
                    Some(key) => format!("{}:{text}", Json::from(key)),
                    None => text,
                })
            });
            members
                .collect::<Result<Vec<_>, _>>()
                .map(|members| members.join(","))
        };
        Ok(match self.view() {
            View::Number(number) if number.is_finite() => number.to_string(),
            View::List(_) | View::Set(_) | View::Tuple(_) => format!("[{}]", members()?),
            View::Map(_) | View::Object(_) => format!("{{{}}}", members()?),
            _ => self.to_json()?.to_string(),
        })
    }
}

impl Type {
    /// The type as Terraform's JSON output spells it, such as `["list","string"]`.
    pub fn to_json(&self) -> Json {
        let detail = match self {
            Type::Any => return "dynamic".into(),
            Type::Bool | Type::Number | Type::String => return self.name().into(),
            Type::List(element) | Type::Set(element) | Type::Map(element) => element.to_json(),
            Type::Tuple(elements) => elements.iter().map(Type::to_json).collect(),
            Type::Object(object) => object
                .attributes
                .iter()
                .map(|(name, ty)| (name.clone(), ty.to_json()))
                .collect(),
        };
        Json::Array(vec![self.name().into(), detail])
    }
}
