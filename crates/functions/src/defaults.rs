//! `defaults`, which Terraform had from 0.15 to 1.2 as part of an experiment.

use underpin_values::{Path, Step, Type, Value, View};

use crate::Function;
use crate::call::{Call, Fault, Outcome};

pub(crate) fn functions() -> Vec<Function> {
    let parameters = [Type::Any, Type::Any];
    let function = Function::new("defaults", &parameters, Type::Any, defaults);
    vec![function.nullable_from(0).manual()]
}

fn defaults(call: &Call) -> Outcome {
    let (input, fallback) = (call.value(0), call.value(1));
    if input.ty().is_primitive() {
        return Err(call.wrong_type(0, "an object or a collection is required"));
    }
    check(&input.ty(), &fallback.ty(), &Path::new())?;
    Ok(filled(input, fallback))
}

/// One default serves all elements of a collection.
fn innermost(ty: &Type) -> &Type {
    ty.element().map_or(ty, innermost)
}

fn check(wanted: &Type, given: &Type, path: &Path) -> Outcome<()> {
    let misfit = |message, path: &Path| {
        let fault = Fault::at(1, message);
        Err(if path.is_empty() {
            fault
        } else {
            fault.detail(path)
        })
    };
    match (innermost(wanted), given) {
        (Type::Any, _) | (_, Type::Any) => Ok(()),
        (Type::Object(wanted), Type::Object(given)) => {
            given.attributes.iter().try_for_each(|(name, given)| {
                let path = path.join(Step::Attribute(name.clone()));
                match wanted.attributes.get(name) {
                    Some(wanted) => check(wanted, given, &path),
                    None => misfit("the value has no attribute for this default", &path),
                }
            })
        }
        (Type::Tuple(wanted), Type::Tuple(given)) if wanted.len() == given.len() => {
            let mut pairs = wanted.iter().zip(given.iter()).enumerate();
            pairs.try_for_each(|(index, (wanted, given))| check(wanted, given, &path.join(index)))
        }
        (Type::String, _) if given.is_primitive() => Ok(()),
        (wanted, _) if wanted == given => Ok(()),
        _ => misfit("a default does not have the type of its value", path),
    }
}

fn filled(input: &Value, fallback: &Value) -> Value {
    let ty = input.ty();
    match (input.view(), &ty) {
        (View::Unknown, _) => input.clone().marked_if(fallback.contains_sensitive()),
        (View::Null, Type::Map(element)) => Value::map::<&str>(Type::clone(element), []),
        (View::Null, Type::List(element)) => Value::list(Type::clone(element), []),
        (View::Null, Type::Set(element)) => Value::set(Type::clone(element), []),
        (View::Null, Type::Object(_) | Type::Tuple(_)) => input.clone(),
        (View::Null, _) => fallback.convert(&ty).unwrap_or_else(|_| input.clone()),
        (_, Type::Object(_) | Type::Tuple(_)) if fallback.is_null() => input.clone(),
        (_, Type::Object(_) | Type::Tuple(_)) => input.map_members(|step, member| {
            let given = match &step {
                Step::Index(index) => fallback.elements().get(*index),
                Step::Attribute(name) | Step::Key(name) => Some(fallback.get(name)),
            };
            given.map_or_else(
                || Value::unknown(member.ty()),
                |given| filled(member, given),
            )
        }),
        _ => input.map_members(|_, member| filled(member, fallback)),
    }
    .marked_if(input.is_sensitive())
}
