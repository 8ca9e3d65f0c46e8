//! What a call gives while an argument is unknown, for functions that can tell more than their
//! signature does. A type lets mistakes show before apply, and a length lets `count` be planned.

use underpin_values::{Type, Value};

use crate::call::{Call, Outcome};

fn some(ty: Type) -> Outcome {
    Ok(Value::unknown(ty).never_null())
}

pub(crate) fn like_first(call: &Call) -> Outcome {
    some(call.value(0).ty())
}

pub(crate) fn chunks_of_first(call: &Call) -> Outcome {
    some(Type::list(call.value(0).ty()))
}

pub(crate) fn element_of_first(call: &Call) -> Outcome {
    let element = call.value(0).ty().element().cloned();
    Ok(Value::unknown(element.unwrap_or(Type::Any)))
}

pub(crate) fn map_of_second(call: &Call) -> Outcome {
    let element = call.value(1).ty().element().cloned();
    some(element.map_or(Type::Any, Type::map))
}

/// Runs the function on stand-ins of the right types, and keeps only the type of the result.
pub(crate) fn by_trial(call: &Call, body: fn(&Call) -> Outcome) -> Outcome {
    let unknown_types = call
        .arguments
        .iter()
        .filter(|argument| argument.is_unknown());
    let unknown_types: Vec<Type> = unknown_types.map(Value::ty).collect();
    // There is no stand-in for a value of any type, or for an index.
    if unknown_types
        .iter()
        .any(|ty| matches!(ty, Type::Any | Type::Number))
    {
        return Ok(Value::UNKNOWN);
    }
    let arguments = call.arguments.iter().map(stand_in).collect();
    let ty = body(&Call { arguments, ..*call })?.ty();
    // The members of a tuple or an object would depend on those that a stand-in lacks.
    let lacks_members = unknown_types.iter().any(|ty| ty.element().is_some());
    some(if lacks_members && ty.element().is_none() {
        Type::Any
    } else {
        ty
    })
}

/// An empty collection, or a tuple or an object of unknowns.
fn stand_in(value: &Value) -> Value {
    if !value.is_unknown() {
        return value.clone();
    }
    match value.ty() {
        Type::List(element) => Value::list(Type::clone(&element), []),
        Type::Set(element) => Value::set(Type::clone(&element), []),
        Type::Map(element) => Value::map::<&str>(Type::clone(&element), []),
        Type::Tuple(types) => Value::tuple(types.iter().cloned().map(Value::unknown)),
        Type::Object(object) => {
            let attributes = object.attributes.iter();
            Value::object(attributes.map(|(name, ty)| (name, Value::unknown(ty.clone()))))
        }
        _ => value.clone(),
    }
}
