//! Lists and tuples.

use itertools::Itertools;
use underpin_values::{Number, Type, Value, View};
use unicode_segmentation::UnicodeSegmentation;

use crate::call::{Call, Fault, Outcome};
use crate::forecast::{by_trial, chunks_of_first, element_of_first, like_first};
use crate::{Function, limits};

pub(crate) fn functions() -> Vec<Function> {
    use Type::{Any, Bool, Number};
    let (list, strings) = (|| Type::list(Any), || Type::list(Type::String));
    vec![
        Function::new("alltrue", &[Type::list(Bool)], Bool, |call| {
            decide(call.elements(0)?, false)
        })
        .shallow(),
        Function::new("anytrue", &[Type::list(Bool)], Bool, |call| {
            decide(call.elements(0)?, true)
        })
        .shallow(),
        Function::new(
            "chunklist",
            &[list(), Number],
            Type::list(list()),
            chunklist,
        )
        .shallow()
        .forecast(chunks_of_first),
        Function::new("coalesce", &[Any], Any, coalesce)
            .variadic(Any)
            .nullable_from(0)
            .manual(),
        Function::new("coalescelist", &[Any], Any, coalescelist)
            .variadic(Any)
            .nullable_from(0)
            .manual(),
        Function::new("compact", &[strings()], strings(), compact),
        Function::new("concat", &[Any], Any, concat)
            .variadic(Any)
            .shallow()
            .forecast(|call| by_trial(call, concat)),
        Function::new("contains", &[Any, Any], Bool, contains).shallow(),
        Function::new("distinct", &[list()], list(), distinct).forecast(like_first),
        Function::new("element", &[Any, Number], Any, element)
            .shallow()
            .forecast(element_of_first),
        Function::new("flatten", &[Any], Any, flatten).shallow(),
        Function::new("index", &[Any, Any], Number, index).forecast(index),
        Function::new("length", &[Any], Number, length).manual(),
        Function::new("matchkeys", &[list(), list(), list()], list(), matchkeys)
            .forecast(like_first),
        Function::new("one", &[Any], Any, one)
            .shallow()
            .forecast(element_of_first),
        Function::new("reverse", &[Any], Any, reverse)
            .shallow()
            .forecast(|call| by_trial(call, reverse)),
        Function::new("slice", &[Any, Number, Number], Any, slice)
            .shallow()
            .forecast(foreseen_slice),
        Function::new("sort", &[strings()], strings(), |call| {
            Ok(Value::string_list(call.texts(0)?.into_iter().sorted()))
        })
        .forecast(foreseen_sort),
    ]
}

/// A list of `items` if `model` has one element type, else a tuple.
fn like(model: &Value, items: impl IntoIterator<Item = Value>) -> Value {
    match model.ty().element() {
        Some(element) => Value::list(element.clone(), items),
        None => Value::tuple(items),
    }
}

/// Whether this is a set whose unknown elements leave its length and order open.
pub(crate) fn is_unsettled(value: &Value) -> bool {
    matches!(value.view(), View::Set(items) if items.len() > 1 && !value.is_wholly_known())
}

/// The elements of an argument whose order matters, which rules out a set.
fn ordered<'a>(call: &'a Call, position: usize) -> Outcome<&'a [Value]> {
    match call.value(position).view() {
        View::List(items) | View::Tuple(items) => Ok(items),
        View::Set(_) => Err(Fault::at(
            position,
            "a set has no order; convert it with tolist() first",
        )),
        _ => Err(call.wrong_type(position, "a list or a tuple is required")),
    }
}

/// One flag equal to `decisive` settles the answer, whatever the unknown ones turn out to be.
fn decide(flags: &[Value], decisive: bool) -> Outcome {
    let answer = if flags
        .iter()
        .any(|flag| !flag.is_unknown() && flag.as_bool().unwrap_or(false) == decisive)
    {
        decisive.into()
    } else if flags.iter().any(Value::is_unknown) {
        Value::unknown(Type::Bool).never_null()
    } else {
        (!decisive).into()
    };
    Ok(answer.marked_if(flags.iter().any(Value::is_sensitive)))
}

fn contains(call: &Call) -> Outcome {
    decide(
        &call
            .elements(0)?
            .iter()
            .map(|item| item.equals(call.value(1)))
            .collect_vec(),
        true,
    )
}

fn chunklist(call: &Call) -> Outcome {
    let size = Some(call.natural(1)?)
        .filter(|size| *size > 0)
        .unwrap_or(usize::MAX);
    let list = call.value(0);
    Ok(Value::list(
        list.ty(),
        list.elements()
            .chunks(size)
            .map(|chunk| like(list, chunk.to_vec())),
    ))
}

fn coalesce(call: &Call) -> Outcome {
    let candidates = Value::tuple(call.arguments.clone()).convert(&Type::list(Type::Any));
    let candidates = candidates.map_err(|_| Fault::new("all arguments must have the same type"))?;
    let first = candidates
        .elements()
        .iter()
        .find(|value| !value.is_null() && value.as_str() != Some(""));
    let first = first.ok_or(Fault::new("every argument is null or an empty string"))?;
    Ok(first
        .clone()
        .never_null()
        .marked_if(candidates.contains_sensitive()))
}

fn coalescelist(call: &Call) -> Outcome {
    let sensitive = call.arguments.iter().any(Value::contains_sensitive);
    for (position, candidate) in call.arguments.iter().enumerate() {
        if !candidate.is_unknown() && !matches!(candidate.ty(), Type::List(_) | Type::Tuple(_)) {
            ordered(call, position)?;
        }
    }
    for (position, candidate) in call.arguments.iter().enumerate() {
        if candidate.is_unknown() {
            return Ok(Value::UNKNOWN.marked_if(sensitive));
        }
        if !candidate.is_null() && !ordered(call, position)?.is_empty() {
            return Ok(candidate.clone().marked_if(sensitive));
        }
    }
    Err(Fault::new("every argument is null or empty"))
}

fn compact(call: &Call) -> Outcome {
    Ok(Value::string_list(
        call.elements(0)?
            .iter()
            .filter_map(Value::as_str)
            .filter(|text| !text.is_empty()),
    ))
}

fn concat(call: &Call) -> Outcome {
    let parts: Vec<&[Value]> = (0..call.arguments.len())
        .map(|position| ordered(call, position))
        .try_collect()?;
    limits::check_elements(parts.iter().map(|part| part.len()).sum())?;
    let tuple = Value::tuple(parts.concat());
    if !call
        .arguments
        .iter()
        .all(|argument| matches!(argument.view(), View::List(_)))
    {
        return Ok(tuple);
    }
    let list_type = Type::unify(&call.arguments.iter().map(Value::ty).collect_vec());
    Ok(list_type
        .and_then(|ty| tuple.convert(&ty).ok())
        .unwrap_or(tuple))
}

fn distinct(call: &Call) -> Outcome {
    // Known, unmarked values of one type are equal exactly when they print alike.
    Ok(like(
        call.value(0),
        call.elements(0)?
            .iter()
            .unique_by(|item| item.to_string())
            .cloned(),
    ))
}

fn element(call: &Call) -> Outcome {
    let items = ordered(call, 0)?;
    let index = call.integer(1)?.checked_rem_euclid(items.len() as i64);
    index
        .map(|index| items[index as usize].clone())
        .ok_or(Fault::at(0, "the list is empty"))
}

fn flatten(call: &Call) -> Outcome {
    call.elements(0)?;
    let mut pending = vec![call.value(0)];
    let (mut flat, mut visited, mut known, mut sensitive) = (Vec::new(), 0, true, false);
    while let Some(value) = pending.pop() {
        limits::check_elements(visited)?;
        visited += 1;
        let may_be_sequence =
            value.is_unknown() && (value.ty() == Type::Any || value.ty().is_sequence());
        if !may_be_sequence && value.as_elements().is_none() {
            flat.push(value.clone());
            continue;
        }
        known &= !may_be_sequence && !is_unsettled(value);
        sensitive |= value.is_sensitive();
        pending.extend(value.elements().iter().rev());
    }
    Ok(if known {
        Value::tuple(flat)
    } else {
        Value::UNKNOWN
    }
    .marked_if(sensitive))
}

fn index(call: &Call) -> Outcome {
    let unknown = Value::unknown(Type::Number).never_null();
    if call.value(0).is_unknown() {
        return Ok(unknown);
    }
    for (position, item) in ordered(call, 0)?.iter().enumerate() {
        match item.equals(call.value(1)).as_bool() {
            Some(true) => return Ok(position.into()),
            Some(false) => {}
            None => return Ok(unknown),
        }
    }
    Err(call.refuse(1, "the list does not hold this value"))
}

fn length(call: &Call) -> Outcome {
    let value = call.value(0);
    let characters = Number::from(value.prefix().graphemes(true).count());
    let (least, most) = match value.view() {
        View::String(_) => (characters.clone(), characters),
        _ if value.members().next().is_none()
            && matches!(value.ty(), Type::Bool | Type::Number) =>
        {
            return Err(call.wrong_type(0, "a string or a collection is required"));
        }
        _ => value.bounds().unwrap_or((characters, Number::infinity())),
    };
    let length = Value::unknown(Type::Number)
        .never_null()
        .between(least, most);
    Ok(length.marked_if(value.is_sensitive()))
}

fn matchkeys(call: &Call) -> Outcome {
    if call.elements(0)?.len() != call.elements(1)?.len() {
        return Err(Fault::at(1, "there must be as many keys as values"));
    }
    let lists = Value::tuple([call.value(1).clone(), call.value(2).clone()])
        .convert(&Type::list(Type::Any));
    let lists =
        lists.map_err(|_| Fault::at(2, "the keys and the search set must have the same type"))?;
    let spelled = |list: usize| {
        lists.elements()[list]
            .elements()
            .iter()
            .map(Value::to_string)
    };
    let wanted: std::collections::HashSet<String> = spelled(1).collect();
    let found = call
        .elements(0)?
        .iter()
        .zip(spelled(0))
        .filter(|(_, key)| wanted.contains(key));
    Ok(like(call.value(0), found.map(|(value, _)| value.clone())))
}

fn one(call: &Call) -> Outcome {
    let element = || call.value(0).ty().element().cloned().unwrap_or(Type::Any);
    match call.elements(0)? {
        [] => Ok(Value::null(element())),
        [only] => Ok(only.clone().marked_if(only.contains_sensitive())),
        _ if is_unsettled(call.value(0)) => Ok(Value::unknown(element())),
        _ => Err(Fault::at(
            0,
            "the collection must have no more than one element",
        )),
    }
}

fn reverse(call: &Call) -> Outcome {
    if is_unsettled(call.value(0)) {
        return Ok(Value::UNKNOWN);
    }
    Ok(like(call.value(0), call.elements(0)?.iter().rev().cloned()))
}

fn foreseen_sort(call: &Call) -> Outcome {
    let unsorted = call.value(0);
    Ok(unsorted
        .map_members(|_, _| Value::unknown(Type::String))
        .never_null())
}

fn foreseen_slice(call: &Call) -> Outcome {
    match call.value(0).ty() {
        Type::List(_) => like_first(call),
        _ => by_trial(call, slice),
    }
}

fn slice(call: &Call) -> Outcome {
    let items = ordered(call, 0)?.get(..call.natural(2)?);
    let items = items.ok_or_else(|| call.refuse(2, "the end index is past the end of the list"))?;
    let items = items
        .get(call.natural(1)?..)
        .ok_or_else(|| call.refuse(1, "the start index is past the end index"))?;
    Ok(like(call.value(0), items.to_vec()))
}
