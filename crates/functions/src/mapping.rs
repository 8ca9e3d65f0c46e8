//! Maps and objects.

use std::collections::BTreeMap;

use itertools::Itertools;
use underpin_values::{Type, Value, View};

use crate::Function;
use crate::call::{Call, Fault, Outcome};
use crate::forecast::{by_trial, map_of_second};

pub(crate) fn functions() -> Vec<Function> {
    use Type::{Any, String};
    let lists = || Type::map(Type::list(String));
    vec![
        Function::new("keys", &[Any], Any, keys)
            .shallow()
            .forecast(foreseen_keys),
        Function::new("values", &[Any], Any, values)
            .shallow()
            .forecast(|call| by_trial(call, values)),
        Function::new("lookup", &[Any, String], Any, lookup)
            .optional(Any)
            .nullable_from(2)
            .manual(),
        Function::new("merge", &[], Any, merge)
            .variadic(Any)
            .nullable_from(0)
            .shallow()
            .forecast(|call| by_trial(call, merge)),
        Function::new("transpose", &[lists()], lists(), transpose),
        Function::new("zipmap", &[Type::list(String), Any], Any, zipmap)
            .shallow()
            .forecast(map_of_second),
    ]
}

fn keys(call: &Call) -> Outcome {
    let keys = call.entries(0)?.keys();
    Ok(match call.value(0).view() {
        View::Map(_) => Value::string_list(keys),
        _ => Value::tuple(keys.map(Value::from)),
    })
}

fn foreseen_keys(call: &Call) -> Outcome {
    match call.value(0).ty() {
        Type::Object(object) => Ok(Value::tuple(object.attributes.keys().map(Value::from))),
        _ => by_trial(call, keys),
    }
}

fn values(call: &Call) -> Outcome {
    let values = call.entries(0)?.values().cloned();
    Ok(match call.value(0).ty().element() {
        Some(element) => Value::list(element.clone(), values),
        None => Value::tuple(values),
    })
}

fn lookup(call: &Call) -> Outcome {
    let (mapping, key) = (call.value(0), call.value(1));
    // The type of a known object takes as long to work out as the object is large.
    let ty = match mapping.view() {
        View::Object(_) => Type::Any,
        _ => mapping.ty(),
    };
    let element = ty.element().unwrap_or(&Type::Any);
    let default = call
        .arguments
        .get(2)
        .map(|default| default.convert(element));
    let default = default.transpose().map_err(|cause| {
        Fault::at(2, "the default must have the type of the map's elements").detail(cause)
    })?;
    let found = match (&ty, key.as_str()) {
        (Type::Object(object), Some(name)) => {
            let found = object.attributes.get(name).cloned();
            Value::unknown(
                found
                    .or(default.as_ref().map(Value::ty))
                    .unwrap_or(Type::Any),
            )
        }
        (_, Some(name)) if !mapping.is_unknown() => {
            let found = call.entries(0)?.get(name).cloned().or(default);
            found.ok_or_else(|| call.refuse(1, "there is no such key, and no default"))?
        }
        _ => Value::unknown(element.clone()),
    };
    Ok(found.marked_if(mapping.is_sensitive() || key.is_sensitive()))
}

fn merge(call: &Call) -> Outcome {
    let mut merged = BTreeMap::new();
    for (position, argument) in call.arguments.iter().enumerate() {
        let is_absent = argument.is_null() && !argument.ty().is_primitive();
        if !is_absent {
            merged.extend(call.entries(position)?);
        }
    }
    let merged = merged.into_iter().map(|(key, value)| (key, value.clone()));
    Ok(
        match call.arguments.iter().map(Value::ty).all_equal_value() {
            Ok(Type::Map(element)) => Value::map(Type::clone(&element), merged),
            _ => Value::object(merged),
        },
    )
}

fn transpose(call: &Call) -> Outcome {
    let null = || Fault::at(0, "the map must not hold null");
    let mut transposed: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (key, list) in call.entries(0)? {
        for item in list.as_elements().ok_or_else(null)? {
            transposed
                .entry(item.as_str().ok_or_else(null)?)
                .or_default()
                .push(key);
        }
    }
    let entries = transposed
        .into_iter()
        .map(|(key, items)| (key, Value::string_list(items)));
    Ok(Value::map(Type::list(Type::String), entries))
}

fn zipmap(call: &Call) -> Outcome {
    let (View::List(values) | View::Tuple(values)) = call.value(1).view() else {
        return Err(call.wrong_type(1, "a list or a tuple is required"));
    };
    if call.elements(0)?.len() != values.len() {
        return Err(Fault::at(1, "there must be as many values as keys"));
    }
    let keys = call.value(0);
    if !keys.is_wholly_known() {
        return Ok(Value::UNKNOWN.marked_if(keys.contains_sensitive()));
    }
    let entries = call.texts(0)?.into_iter().zip(values.iter().cloned());
    let zipped = match call.value(1).ty().element() {
        Some(element) => Value::map(element.clone(), entries),
        None => Value::object(entries),
    };
    Ok(zipped.marked_if(keys.contains_sensitive()))
}
