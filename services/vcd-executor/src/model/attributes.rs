//! What references to a resource read: before an apply, and after it.

use underpin_values::{Nesting, Type, Value};

use super::argument::{Argument, Role, Shape};

/// An object with exactly these arguments, each of its type.
pub(crate) fn conform(arguments: &[Argument], loose: &Value) -> Value {
    each(arguments, loose, |argument, value| match &argument.shape {
        Shape::Plain(ty) => value
            .convert(ty)
            .unwrap_or_else(|_| Value::null(ty.clone())),
        _ => blocks(argument, value, conform),
    })
}

/// The attributes that `config` will lead to, unknown where the server chooses.
pub(crate) fn foresee(arguments: &[Argument], config: &Value) -> Value {
    each(arguments, config, |argument, value| match &argument.shape {
        _ if value.is_unknown() => Value::unknown(argument.ty()),
        Shape::Plain(_) if argument.is_set(value) => value.clone(),
        _ if argument.is_set(value) => blocks(argument, value, foresee),
        _ if !argument.default.is_null() => argument.default.clone(),
        _ if argument.computed => Value::unknown(argument.ty()),
        Shape::Plain(ty) => Value::null(ty.clone()),
        _ => blocks(argument, value, foresee),
    })
}

/// `live`, with what the server does not show taken from `memory`.
pub(crate) fn remember(arguments: &[Argument], live: &Value, memory: &Value) -> Value {
    each(arguments, live, |argument, value| {
        let kept = memory.get(argument.name);
        let is_hidden = match argument.role {
            Role::Origin | Role::Local => true,
            Role::Unread => !argument.is_set(value),
            _ => false,
        };
        match &argument.shape {
            _ if is_hidden && argument.is_set(kept) => kept.clone(),
            _ if is_hidden => argument.default.clone(),
            Shape::One(members) => {
                let kept = kept.elements().first().cloned().unwrap_or_default();
                Value::tuple(
                    value
                        .elements()
                        .iter()
                        .map(|block| remember(members, block, &kept)),
                )
            }
            _ => value.clone(),
        }
    })
}

fn each(arguments: &[Argument], body: &Value, make: impl Fn(&Argument, &Value) -> Value) -> Value {
    Value::object(
        arguments
            .iter()
            .map(|it| (it.name, make(it, body.get(it.name)))),
    )
}

fn blocks(argument: &Argument, value: &Value, make: fn(&[Argument], &Value) -> Value) -> Value {
    let bodies = value
        .elements()
        .iter()
        .map(|body| make(argument.members(), body));
    let element = argument.ty().element().cloned().unwrap_or(Type::Any);
    match argument.shape {
        Shape::Many(Nesting::Set, _) => Value::set(element, bodies),
        _ => Value::list(element, bodies),
    }
}
