//! Settings in the units in which they change.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};
use underpin_values::{Nesting, Path, Step, Type, Value, View};

use super::argument::{Argument, Role, Shape};
use super::plain;
use crate::kinds::metadata;

/// A field is an argument (`memory`, `network`), a member of a block that appears once
/// (`lease.storage_lease_in_sec`) or an entry of a map (`guest_properties.hostname`).
///
/// As a goal it leaves alone what it does not name, and null means "not there".
#[derive(Clone, Default)]
pub(crate) struct Fields(pub(crate) BTreeMap<String, Value>);

impl Fields {
    /// The settings that a configuration, or an object's attributes, give a value.
    pub(crate) fn of(arguments: &[Argument], body: &Value) -> Fields {
        let body = body.deeply_unmarked();
        let mut fields = Fields::default();
        for argument in arguments.iter().filter(|it| is_changeable(it)) {
            let (name, value) = (argument.name, body.get(argument.name));
            match &argument.shape {
                _ if value.is_unknown() => fields.set(name, value),
                _ if metadata::is_argument(name) => fields.0.extend(metadata::fields(value)),
                Shape::One(members) => {
                    let blocks = value.elements().iter();
                    for (member, value) in blocks.flat_map(|block| Fields::of(members, block).0) {
                        fields.set(&format!("{name}.{member}"), value);
                    }
                }
                Shape::Plain(Type::Map(_)) => {
                    for (key, value) in value.entries().iter().filter(|(_, it)| !it.is_null()) {
                        fields.set(&format!("{name}.{key}"), value);
                    }
                }
                _ if argument.is_set(value) => fields.set(name, argument.normal(value)),
                _ => {}
            }
        }
        fields
    }

    /// What a new object gets.
    pub(crate) fn with_defaults(mut self, arguments: &[Argument]) -> Fields {
        for argument in arguments
            .iter()
            .filter(|it| is_changeable(it) && !it.default.is_null())
        {
            self.0
                .entry(argument.name.to_owned())
                .or_insert_with(|| argument.default.clone());
        }
        self
    }

    /// Adds what becomes of each field that was declared and no longer is.
    pub(crate) fn with_removals(mut self, arguments: &[Argument], declared: &Fields) -> Fields {
        for field in declared.0.keys() {
            let Some(argument) = argument_of(arguments, field) else {
                continue;
            };
            let remainder = match &argument.shape {
                _ if self.get(argument.name).is_unknown() => continue,
                Shape::Plain(Type::Map(_)) => Value::NULL,
                _ if metadata::is_argument(argument.name) => Value::NULL,
                Shape::Many(..) => Value::tuple([]),
                _ if argument.default.is_null() => continue,
                _ => argument.default.clone(),
            };
            self.0.entry(field.clone()).or_insert(remainder);
        }
        self
    }

    pub(crate) fn get(&self, field: &str) -> &Value {
        static ABSENT: Value = Value::NULL;
        self.0.get(field).unwrap_or(&ABSENT)
    }

    pub(crate) fn has(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    pub(crate) fn text(&self, field: &str) -> Option<String> {
        self.0.get(field).map(plain)
    }

    pub(crate) fn set(&mut self, field: &str, value: impl Into<Value>) {
        self.0.insert(field.to_owned(), value.into());
    }

    pub(crate) fn with(mut self, field: &str, value: impl Into<Value>) -> Fields {
        self.set(field, value);
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The members of a block, or the entries of a map.
    pub(crate) fn within(&self, argument: &str) -> Fields {
        let inner = |(field, value): (&String, &Value)| {
            let member = field.strip_prefix(argument)?.strip_prefix('.')?;
            Some((member.to_owned(), value.clone()))
        };
        Fields(self.0.iter().filter_map(inner).collect())
    }

    pub(crate) fn only(&self, keep: impl Fn(&str, &Value) -> bool) -> Fields {
        let mut kept = self.clone();
        kept.0.retain(|field, value| keep(field, value));
        kept
    }

    /// The part of this goal that `live` falls short of.
    pub(crate) fn unmet_by(&self, live: &Fields) -> Fields {
        self.only(|field, wanted| !meets(live.get(field), wanted))
    }
}

impl Argument {
    /// The form in which two values that mean the same are alike.
    pub(crate) fn normal(&self, value: &Value) -> Value {
        let value = if self.is_set(value) {
            value
        } else {
            &self.default
        };
        match (&self.shape, value.as_str()) {
            (Shape::Many(nesting, members), _) if !value.is_unknown() => {
                let normal = |body: &Value| {
                    let given = members.iter().filter(|it| it.role != Role::Result);
                    Value::object(given.map(|it| (it.name, it.normal(body.get(it.name)))))
                };
                let mut bodies = value.elements().iter().map(normal).collect_vec();
                if *nesting == Nesting::Set {
                    let keys = members.iter().filter(|it| it.required);
                    bodies.sort_by_cached_key(|body| {
                        keys.clone()
                            .map(|it| plain(body.get(it.name)))
                            .collect_vec()
                    });
                }
                Value::tuple(bodies)
            }
            (_, Some(text)) if self.ignores_case => text.to_lowercase().into(),
            _ => value.deeply_unmarked(),
        }
    }

    /// The role of one of this argument's fields.
    pub(crate) fn role_of(&self, field: &str) -> Role {
        let member = field.split_once('.').map(|(_, member)| member);
        let member = self.members().iter().find(|it| Some(it.name) == member);
        member
            .filter(|_| matches!(self.shape, Shape::One(_)))
            .map_or(self.role, |it| it.role)
    }
}

fn is_changeable(argument: &Argument) -> bool {
    matches!(argument.role, Role::Setting | Role::Unread | Role::Growing)
}

pub(crate) fn argument_of<'a>(arguments: &'a [Argument], field: &str) -> Option<&'a Argument> {
    let name = field.split_once('.').map_or(field, |(name, _)| name);
    arguments.iter().find(|argument| argument.name == name)
}

/// A field as the files spell it.
pub(crate) fn spelling(arguments: &[Argument], field: &str) -> Path {
    match (
        field.split_once('.'),
        argument_of(arguments, field).map(|it| &it.shape),
    ) {
        (None, _) => Path::attribute(field),
        (Some((block, member)), Some(Shape::One(_))) => Path::attribute(block).join(0).join(member),
        (Some((map, key)), _) => Path::attribute(map).join(Step::Key(key.to_owned())),
    }
}

/// Within a block, a member that is not given is met by anything.
pub(crate) fn meets(live: &Value, wanted: &Value) -> bool {
    match wanted.view() {
        View::Unknown => false,
        View::List(items) | View::Set(items) | View::Tuple(items) => {
            let live = live.elements();
            live.len() == items.len()
                && live.iter().zip(items).all(|(live, item)| meets(live, item))
        }
        View::Map(members) | View::Object(members) => {
            let met = |(name, member): (&String, &Value)| {
                member.is_null() || meets(live.get(name), member)
            };
            !live.is_null() && members.iter().all(met)
        }
        View::Bool(flag) => live.as_bool().unwrap_or(false) == flag,
        _ => live.members().next().is_none() && plain(live) == plain(wanted),
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = Value::object(self.0.clone()).to_json();
        json.map_err(|_| S::Error::custom("a goal holds an unknown value"))?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = serde_json::Value::deserialize(deserializer)?;
        Ok(Fields(Value::from_json(&json).entries().clone()))
    }
}
