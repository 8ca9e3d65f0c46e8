//! JSON has no unknown and no sensitive value, so the formats flag those in trees of the same shape.

use underpin_values::Value;

/// What is unknown is left out of an object, and is null elsewhere.
pub(super) fn known(value: &Value) -> Value {
    let member = |(name, member): (&String, &Value)| {
        (!member.is_unknown()).then(|| (name.clone(), known(member)))
    };
    match (value.as_elements(), value.as_entries()) {
        (Some(elements), _) => Value::tuple(elements.iter().map(known)),
        (_, Some(entries)) => Value::object(entries.iter().filter_map(member)),
        _ if value.is_unknown() => Value::NULL,
        _ => value.clone(),
    }
}

pub(super) fn unknown(value: &Value) -> Value {
    flags(value, Value::is_unknown)
}

pub(super) fn sensitive(value: &Value) -> Value {
    flags(value, Value::is_sensitive)
}

fn flags(value: &Value, test: fn(&Value) -> bool) -> Value {
    let member = |(name, member): (&String, &Value)| {
        let flags = flags(member, test);
        (flags.as_bool() != Some(false)).then(|| (name.clone(), flags))
    };
    match (value.as_elements(), value.as_entries()) {
        _ if test(value) => true.into(),
        (Some(elements), _) => Value::tuple(elements.iter().map(|each| flags(each, test))),
        (_, Some(entries)) => Value::object(entries.iter().filter_map(member)),
        _ => false.into(),
    }
}
