//! Sets.

use std::collections::HashSet;

use itertools::Itertools;
use underpin_values::{Type, Value, View};

use crate::call::{Call, Fault, Outcome};
use crate::forecast::by_trial;
use crate::sequence::is_unsettled;
use crate::{Function, limits};

pub(crate) fn functions() -> Vec<Function> {
    let set = || Type::set(Type::Any);
    vec![
        Function::new("setunion", &[set()], set(), union)
            .variadic(set())
            .shallow()
            .forecast(foreseen),
        Function::new("setintersection", &[set()], set(), |call| {
            filter_first(call, true)
        })
        .variadic(set())
        .forecast(foreseen),
        Function::new("setsubtract", &[set(), set()], set(), |call| {
            filter_first(call, false)
        })
        .forecast(foreseen),
        Function::new("setproduct", &[Type::Any, Type::Any], Type::Any, product)
            .variadic(Type::Any)
            .shallow()
            .forecast(|call| by_trial(call, product)),
    ]
}

/// The element type that all arguments share, and the arguments converted to it.
fn unified(call: &Call) -> Outcome<(Type, Value)> {
    let sets = Value::tuple(call.arguments.clone()).convert(&Type::list(Type::Any));
    let sets = sets.map_err(|_| Fault::new("the elements of all sets must have the same type"))?;
    let element = sets.ty().element().and_then(Type::element).cloned();
    Ok((element.unwrap_or(Type::Any), sets))
}

fn foreseen(call: &Call) -> Outcome {
    Ok(Value::unknown(Type::set(unified(call)?.0)).never_null())
}

fn union(call: &Call) -> Outcome {
    let (element, sets) = unified(call)?;
    Ok(Value::set(
        element,
        sets.members().flat_map(Value::members).cloned(),
    ))
}

/// The elements of the first set that are in all of the others, or in none.
fn filter_first(call: &Call, in_others: bool) -> Outcome {
    let (element, sets) = unified(call)?;
    let mut sets = sets.members();
    let mut kept = sets
        .next()
        .map(Value::elements)
        .unwrap_or_default()
        .to_vec();
    for other in sets {
        // Known, unmarked values of one type are equal exactly when they print alike.
        let other: HashSet<String> = other.members().map(Value::to_string).collect();
        kept.retain(|item| other.contains(&item.to_string()) == in_others);
    }
    Ok(Value::set(element, kept))
}

fn product(call: &Call) -> Outcome {
    if call.arguments.iter().any(is_unsettled) {
        return Ok(Value::UNKNOWN.marked_if(call.arguments.iter().any(Value::contains_sensitive)));
    }
    let lists = call
        .arguments
        .iter()
        .enumerate()
        .map(|(position, argument)| {
            let list = argument.convert(&Type::list(Type::Any));
            list.map_err(|cause| Fault::at(position, "a list or a set is required").detail(cause))
        });
    let lists: Vec<Value> = lists.try_collect()?;
    limits::check_elements(lists.iter().fold(lists.len(), |count, list| {
        count.saturating_mul(list.elements().len())
    }))?;
    let element = Type::tuple(lists.iter().filter_map(|list| list.ty().element().cloned()));
    let rows = lists
        .iter()
        .map(|list| list.elements().iter().cloned())
        .multi_cartesian_product()
        .map(Value::tuple);
    let any_set = call
        .arguments
        .iter()
        .any(|argument| matches!(argument.view(), View::Set(_)));
    Ok(if any_set {
        Value::set(element, rows)
    } else {
        Value::list(element, rows)
    })
}
