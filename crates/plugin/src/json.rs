//! Types and values in the JSON of schemas and state files.

use serde_json::Value as Json;
use underpin_values::{ConversionError, ObjectType, Type, Value};

pub(crate) fn parse_type(text: &[u8]) -> Option<Type> {
    type_of(&serde_json::from_slice(text).ok()?)
}

fn type_of(json: &Json) -> Option<Type> {
    let kind = json.get(0).unwrap_or(json).as_str()?;
    let detail = &json[1];
    Some(match kind {
        "dynamic" => Type::Any,
        "bool" => Type::Bool,
        "number" => Type::Number,
        "string" => Type::String,
        "list" => Type::list(type_of(detail)?),
        "set" => Type::set(type_of(detail)?),
        "map" => Type::map(type_of(detail)?),
        "tuple" => Type::Tuple((detail.as_array()?.iter().map(type_of)).collect::<Option<_>>()?),
        "object" => {
            let attributes = detail.as_object()?.iter();
            let attributes = attributes.map(|(name, ty)| Some((name.clone(), type_of(ty)?)));
            let optional = json[2].as_array().into_iter().flatten();
            let optional = optional.map(|name| Some((name.as_str()?.to_owned(), Value::NULL)));
            Type::from(ObjectType {
                attributes: attributes.collect::<Option<_>>()?,
                optional: optional.collect::<Option<_>>()?,
            })
        }
        _ => return None,
    })
}

/// `value` with `{type, value}` wherever `ty` leaves the type open. What `ty` does not describe
/// stays as it is, since the value may be from an older schema.
pub(crate) fn with_types(value: &Value, ty: &Type) -> Value {
    if *ty == Type::Any && value.ty() != Type::Any {
        let own = value.ty();
        let spelt = Value::from_json(&own.to_json());
        return Value::object([("type", spelt), ("value", with_types(value, &own))]);
    }
    if !ty.contains_any() {
        return value.clone();
    }
    let members = value.steps().enumerate().map(|(index, (step, member))| {
        member_type(ty, index, step.name()).map_or(member.clone(), |ty| with_types(member, ty))
    });
    match (value.as_elements(), value.as_entries()) {
        (Some(_), _) => Value::tuple(members),
        (_, Some(entries)) => Value::object(entries.keys().zip(members)),
        _ => value.clone(),
    }
}

/// The reverse of [`with_types`].
pub(crate) fn read(json: &Json, ty: &Type) -> Result<Value, ConversionError> {
    if *ty == Type::Any
        && let Some(own) = type_of(&json["type"])
    {
        return read(&json["value"], &own);
    }
    let member = |json, index, name| read(json, member_type(ty, index, name).unwrap_or(&Type::Any));
    let value = match json {
        Json::Array(items) => {
            let items = items.iter().enumerate();
            let items = items.map(|(index, item)| member(item, index, None));
            Value::tuple(items.collect::<Result<Vec<_>, _>>()?)
        }
        Json::Object(entries) => {
            let entries = entries.iter();
            let entries = entries.map(|(key, json)| Ok((key, member(json, 0, Some(key))?)));
            Value::object(entries.collect::<Result<Vec<_>, _>>()?)
        }
        _ => Value::from_json(json),
    };
    value.convert(ty)
}

fn member_type<'a>(ty: &'a Type, index: usize, name: Option<&str>) -> Option<&'a Type> {
    match ty {
        Type::Tuple(types) => types.get(index),
        Type::Object(_) => ty.attribute(name?),
        _ => ty.element(),
    }
}
