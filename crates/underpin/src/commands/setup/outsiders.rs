//! The NATS users of programs that fire triggers or listen to events.

use std::collections::BTreeMap;

use underpin_bus::Scope;

use super::users::parse_name;

/// `NAME`, `NAME=STACK` or `NAME=STACK/WHICH`.
#[derive(Debug, Clone)]
pub(super) struct Grant {
    user: String,
    scope: Scope,
}

#[derive(Default)]
pub(super) struct Outsider {
    pub(super) fires: Vec<Scope>,
    pub(super) hears: Vec<Scope>,
}

pub(super) fn parse_grant(text: &str) -> Result<Grant, String> {
    let (user, scope) = split(text.trim(), '=');
    let (stack, name) = scope.map(|scope| split(scope, '/')).unzip();
    if let Some(stack) = stack {
        underpin_proto::check_stack_name(stack).map_err(|error| error.to_string())?;
    }
    let name = name.flatten();
    let is_plain = |each: char| each.is_alphanumeric() || "-_.".contains(each);
    if name.is_some_and(|name| name.is_empty() || !name.chars().all(is_plain)) {
        return Err("put one name after the slash, or leave the slash out for all".to_owned());
    }
    Ok(Grant {
        user: parse_name(user)?,
        scope: Scope {
            stack: stack.map(str::to_owned),
            name: name.map(str::to_owned),
        },
    })
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    let parts = text.split_once(separator);
    parts.map_or((text, None), |(first, rest)| (first, Some(rest)))
}

/// A user who is named several times has all those rights.
pub(super) fn by_name(senders: Vec<Grant>, listeners: Vec<Grant>) -> BTreeMap<String, Outsider> {
    let mut outsiders = BTreeMap::<_, Outsider>::new();
    for Grant { user, scope } in senders {
        outsiders.entry(user).or_default().fires.push(scope);
    }
    for Grant { user, scope } in listeners {
        outsiders.entry(user).or_default().hears.push(scope);
    }
    outsiders
}
