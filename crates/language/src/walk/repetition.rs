//! `count` and `for_each`.

use underpin_values::{Type, Value, View};

use crate::address::InstanceKey;
use crate::config::Repetition;
use crate::diagnostic::{Diagnostic, Outcome};
use crate::eval::Evaluator;
use crate::limits;
use crate::source::Span;

/// One instance of a block.
#[derive(Clone)]
pub(super) struct Member {
    pub(super) key: Option<InstanceKey>,
    /// `count` or `each`, and what that name stands for.
    symbol: Option<(&'static str, Value)>,
}

impl Member {
    fn counted(key: Option<InstanceKey>, index: Value) -> Self {
        Self {
            key,
            symbol: Some(("count", Value::object([("index", index)]))),
        }
    }

    fn keyed(key: Value, value: Value) -> Self {
        let name = key.as_str().map(|name| InstanceKey::Name(name.to_owned()));
        Self {
            key: name,
            symbol: Some(("each", Value::object([("key", key), ("value", value)]))),
        }
    }

    /// An instance of which only the key is left.
    pub(super) fn stored(key: Option<&InstanceKey>) -> Self {
        match key {
            Some(InstanceKey::Index(index)) => Self::counted(key.cloned(), (*index).into()),
            Some(InstanceKey::Name(name)) => Self::keyed(name.into(), Value::UNKNOWN),
            None => Self::any(&Repetition::Once),
        }
    }

    /// Stands for every instance at once.
    pub(super) fn any(repetition: &Repetition) -> Self {
        match repetition {
            Repetition::Once | Repetition::Enabled(_) => Self {
                key: None,
                symbol: None,
            },
            Repetition::Count(_) => Self::counted(None, Value::unknown(Type::Number)),
            Repetition::ForEach(_) => Self::keyed(Value::unknown(Type::String), Value::UNKNOWN),
        }
    }

    pub(super) fn bind(&self, evaluator: &mut Evaluator) {
        if let Some((name, value)) = &self.symbol {
            evaluator.bind(name, value.clone());
        }
    }
}

/// The instances of a block, at most `room` of them, or `None` if they are not known yet.
pub(super) fn members(
    evaluator: &mut Evaluator,
    repetition: &Repetition,
    room: usize,
) -> Outcome<Option<Vec<Member>>> {
    match repetition {
        Repetition::Once => Ok(Some(vec![Member::any(repetition)])),
        Repetition::Enabled(expression) => {
            let enabled = evaluator.evaluate_as(expression, &Type::Bool, "`enabled`")?;
            if enabled.is_sensitive() {
                let summary = "`enabled` cannot be sensitive, because the plan shows its effect";
                return Err(expression.span.error(summary).into());
            }
            let members = |enabled: bool| Vec::from_iter(enabled.then(|| Member::any(repetition)));
            Ok(enabled.as_bool().map(members))
        }
        Repetition::Count(expression) => {
            let count = evaluator.evaluate_as(expression, &Type::Number, "`count`")?;
            let Some(number) = count.as_number() else {
                return Ok(None);
            };
            if number.is_negative() || !number.is_integer() {
                return Err(expression
                    .span
                    .error("`count` must be a whole number, zero or more")
                    .detail(format!("It is {count}."))
                    .into());
            }
            let count = number
                .to_u64()
                .and_then(|count| usize::try_from(count).ok())
                .filter(|count| *count <= room);
            let indexes = 0..count.ok_or_else(|| too_many(&expression.span))?;
            Ok(Some(
                indexes
                    .map(|index| Member::counted(Some(InstanceKey::Index(index)), index.into()))
                    .collect(),
            ))
        }
        Repetition::ForEach(expression) => {
            let collection = evaluator.evaluate(expression)?;
            if collection.elements().len() + collection.entries().len() > room {
                return Err(too_many(&expression.span).into());
            }
            each(&collection, &expression.span)
        }
    }
}

fn each(collection: &Value, span: &Span) -> Outcome<Option<Vec<Member>>> {
    let unsuitable = |found: &str| {
        span.error(format!(
            "`for_each` needs a map or a set of strings, not {found}"
        ))
    };
    Ok(Some(match collection.view() {
        View::Null => return Err(unsuitable("null").into()),
        View::Unknown
            if matches!(
                collection.ty(),
                Type::Any | Type::Map(_) | Type::Object(_) | Type::Set(_)
            ) =>
        {
            return Ok(None);
        }
        _ if collection.is_sensitive() => {
            let error = span
                .error("`for_each` cannot be sensitive, because its keys are shown in addresses");
            return Err(error
                .hint("if the keys are no secret, use `toset(nonsensitive(keys(...)))`")
                .into());
        }
        View::Map(entries) | View::Object(entries) => entries
            .iter()
            .map(|(key, value)| Member::keyed(key.into(), value.clone()))
            .collect(),
        View::Set(_) if !collection.is_wholly_known() => return Ok(None),
        View::Set(elements) => match elements.iter().find(|element| element.as_str().is_none()) {
            Some(element) if element.is_null() => {
                return Err(unsuitable("a set that holds null").into());
            }
            Some(element) => {
                return Err(unsuitable(&format!("a set of {}s", element.ty().name())).into());
            }
            None => elements
                .iter()
                .map(|element| Member::keyed(element.clone(), element.clone()))
                .collect(),
        },
        _ if collection.ty().is_sequence() => {
            return Err(unsuitable("a list")
                .hint("wrap it in `toset()`, or make a map of it with `for`")
                .into());
        }
        _ => return Err(unsuitable(&collection.ty().described()).into()),
    }))
}

pub(super) fn too_many(span: &Span) -> Diagnostic {
    span.error(format!(
        "this makes more than {} instances in all",
        limits::INSTANCES
    ))
    .hint("split the configuration into several")
}

/// What a reference to a repeated block yields, given the value of each instance.
pub(super) fn combine(
    repetition: &Repetition,
    instances: Vec<(Option<InstanceKey>, Value)>,
) -> Value {
    let mut instances = instances.into_iter();
    match repetition {
        Repetition::Once | Repetition::Enabled(_) => {
            instances.next().map(|(_, value)| value).unwrap_or_default()
        }
        Repetition::Count(_) => Value::tuple(instances.map(|(_, value)| value)),
        Repetition::ForEach(_) => Value::object(instances.filter_map(|(key, value)| match key {
            Some(InstanceKey::Name(name)) => Some((name, value)),
            _ => None,
        })),
    }
}

/// The same, when all that is known is the type of an instance.
pub(super) fn combine_unknown(repetition: &Repetition, instance: Type) -> Value {
    Value::unknown(match repetition {
        Repetition::Once | Repetition::Enabled(_) => instance,
        Repetition::Count(_) => Type::list(instance),
        Repetition::ForEach(_) => Type::map(instance),
    })
}
