//! How a state file spells types, typed values and the paths of secrets.

use serde_json::{Value as Json, json};
use underpin_values::{Path, Step, Type, Value, View};

fn read_type(json: &Json) -> Option<Type> {
    if let Some(name) = json.as_str() {
        return match name {
            "dynamic" => Some(Type::Any),
            "bool" => Some(Type::Bool),
            "number" => Some(Type::Number),
            "string" => Some(Type::String),
            _ => None,
        };
    }
    let detail = json.get(1)?;
    match json.get(0)?.as_str()? {
        "list" => read_type(detail).map(Type::list),
        "set" => read_type(detail).map(Type::set),
        "map" => read_type(detail).map(Type::map),
        "tuple" => (detail.as_array()?.iter().map(read_type))
            .collect::<Option<Vec<_>>>()
            .map(Type::tuple),
        "object" => (detail.as_object()?.iter())
            .map(|(name, ty)| Some((name, read_type(ty)?)))
            .collect::<Option<Vec<_>>>()
            .map(Type::object),
        _ => None,
    }
}

/// An output, or an attribute that may have any type.
pub(super) fn read_typed(json: &Json) -> Option<Value> {
    let ty = read_type(json.get("type")?)?;
    Value::from_json(json.get("value")?).convert(&ty).ok()
}

pub(super) fn write_typed(value: &Value) -> Json {
    json!({ "value": plain(value), "type": value.ty().to_json() })
}

/// State holds nothing unknown.
pub(super) fn plain(value: &Value) -> Json {
    value.to_json().unwrap_or_default()
}

/// An instance's attributes, with its secrets marked.
pub(super) fn read_attributes(instance: &Json) -> Option<Value> {
    let attribute = |json: &Json| {
        let is_wrapped = json.as_object().is_some_and(|members| members.len() == 2);
        let typed = is_wrapped.then(|| read_typed(json)).flatten();
        typed.unwrap_or_else(|| Value::from_json(json))
    };
    let members = instance["attributes"].as_object()?.iter();
    let attributes = Value::object(members.map(|(name, json)| (name, attribute(json))));
    let paths = instance["sensitive_attributes"].as_array().into_iter();
    let paths: Vec<_> = paths.flatten().filter_map(read_path).collect();
    Some(attributes.marked_at(&paths))
}

/// It ends before a step that cannot be followed, so that more is hidden and never less.
fn read_path(steps: &Json) -> Option<Path> {
    let step = |step: &Json| match (step["type"].as_str()?, &step["value"]) {
        ("get_attr", Json::String(name)) => Some(Step::Attribute(name.clone())),
        ("index", key) => match &key["value"] {
            Json::String(name) => Some(Step::Key(name.clone())),
            index => Some(Step::Index(index.as_u64()?.try_into().ok()?)),
        },
        _ => None,
    };
    let steps = steps.as_array()?.iter().map_while(step);
    Some(steps.fold(Path::new(), |path, step| path.join(step)))
}

/// The members of a set have no path, so a set that holds a secret is one.
pub(super) fn write_sensitive_paths(attributes: &Value) -> Vec<Json> {
    fn collect(value: &Value, path: &mut Vec<Json>, found: &mut Vec<Json>) {
        let is_set = matches!(value.view(), View::Set(_));
        if !path.is_empty() && (value.is_sensitive() || is_set && value.contains_sensitive()) {
            return found.push(path.clone().into());
        }
        for (step, member) in value.steps() {
            path.push(match step {
                Step::Attribute(name) => json!({ "type": "get_attr", "value": name }),
                Step::Key(key) => json!({ "type": "index", "value": write_typed(&key.into()) }),
                Step::Index(at) => json!({ "type": "index", "value": write_typed(&at.into()) }),
            });
            collect(member, path, found);
            path.pop();
        }
    }
    let mut found = Vec::new();
    collect(attributes, &mut Vec::new(), &mut found);
    found
}
