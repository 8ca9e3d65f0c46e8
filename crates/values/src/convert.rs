//! Conversion of a value to a type constraint.

use std::fmt;

use crate::{Number, ObjectType, Path, Step, Type, Value, View};

/// Why a value does not fit a type. It never holds any part of a sensitive value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConversionError {
    /// Where in the value the misfit is.
    pub path: Path,
    pub message: String,
}

impl fmt::Display for ConversionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "at {}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

type Converted<T> = Result<T, ConversionError>;

fn error(message: impl Into<String>) -> ConversionError {
    ConversionError {
        path: Path::new(),
        message: message.into(),
    }
}

fn mismatch(found: &Type, wanted: &Type) -> ConversionError {
    if found.name() == wanted.name() {
        return error(format!("{wanted} is required, not {found}"));
    }
    error(format!(
        "{} is required, not {}",
        wanted.described(),
        found.described()
    ))
}

impl Value {
    /// This value as one of type `wanted`, by Terraform's rules. Marks stay where they are,
    /// undeclared attributes are dropped, and optional ones that are absent or null get their
    /// defaults.
    pub fn convert(&self, wanted: &Type) -> Result<Value, ConversionError> {
        if *wanted == Type::Any {
            return Ok(self.clone());
        }
        if self.is_sensitive() {
            return match self.unmarked().convert(wanted) {
                Ok(value) => Ok(value.marked()),
                Err(cause) if self.members().next().is_none() => Err(cause),
                // The path would give away the keys of a sensitive map.
                Err(_) => Err(error(format!("the sensitive value does not fit {wanted}"))),
            };
        }
        let result_type = || {
            let found = self.ty();
            converted_type(&found, wanted).ok_or_else(|| mismatch(&found, wanted))
        };
        match (self.view(), wanted) {
            (View::Null, _) => result_type().map(Value::null),
            (View::Unknown, _) => result_type().map(|ty| self.unknown_as(ty)),
            (View::Bool(_), Type::Bool)
            | (View::Number(_), Type::Number)
            | (View::String(_), Type::String) => Ok(self.clone()),
            (View::Bool(flag), Type::String) => Ok(flag.to_string().into()),
            (View::Number(number), Type::String) => Ok(number.to_string().into()),
            (View::String(text), Type::Number) => text
                .parse::<Number>()
                .map(Value::from)
                .map_err(|cause| error(cause.to_string())),
            (View::String("true" | "1"), Type::Bool) => Ok(true.into()),
            (View::String("false" | "0"), Type::Bool) => Ok(false.into()),
            (View::String(_), Type::Bool) => Err(error(
                "a bool is required: write true or false, in lower case",
            )),
            // Unknown elements may turn out equal, so neither order nor length is known yet.
            (View::Set(items), Type::List(_)) if items.len() > 1 && !self.is_wholly_known() => {
                result_type().map(|ty| self.unknown_as(ty))
            }
            (View::List(_) | View::Set(_) | View::Tuple(_), Type::List(element)) => {
                let (element, items) = self.uniform_members(element)?;
                Ok(Value::list(element, items))
            }
            (View::List(_) | View::Set(_) | View::Tuple(_), Type::Set(element)) => {
                let (element, items) = self.uniform_members(element)?;
                Ok(Value::set(element, items))
            }
            (View::Map(entries) | View::Object(entries), Type::Map(element)) => {
                let (element, items) = self.uniform_members(element)?;
                Ok(Value::map(element, entries.keys().zip(items)))
            }
            (View::List(items) | View::Set(items) | View::Tuple(items), Type::Tuple(types)) => {
                if items.len() != types.len() {
                    return Err(error(format!(
                        "a tuple of length {} is required, not {}",
                        types.len(),
                        items.len()
                    )));
                }
                let items = self
                    .steps()
                    .zip(types.iter())
                    .map(|((step, item), ty)| member(step, item, ty));
                items.collect::<Converted<Vec<_>>>().map(Value::tuple)
            }
            (View::Map(_) | View::Object(_), Type::Object(object)) => self.to_object(object),
            _ => Err(mismatch(&self.ty(), wanted)),
        }
    }

    /// The members converted to `element`, with any `any` in it resolved to one type for all.
    fn uniform_members(&self, element: &Type) -> Converted<(Type, Vec<Value>)> {
        let items: Vec<Value> = self
            .steps()
            .map(|(step, item)| member(step, item, element))
            .collect::<Converted<_>>()?;
        if !element.contains_any() {
            return Ok((element.without_optional(), items));
        }
        if items.is_empty() {
            let found = self.ty();
            let resolved = found
                .element()
                .and_then(|found| converted_type(found, element));
            return Ok((
                resolved.unwrap_or_else(|| element.without_optional()),
                items,
            ));
        }
        let types: Vec<Type> = items.iter().map(Value::ty).collect();
        let unified =
            Type::unify(&types).ok_or_else(|| error("all elements must have the same type"))?;
        if types.iter().all(|ty| *ty == unified) {
            return Ok((unified, items));
        }
        let items = self
            .steps()
            .zip(&items)
            .map(|((step, _), item)| member(step, item, &unified));
        let items = items.collect::<Converted<_>>()?;
        Ok((unified, items))
    }

    fn to_object(&self, object: &ObjectType) -> Converted<Value> {
        let attributes = object.attributes.iter().map(|(name, ty)| {
            let value = match (self.entries().get(name), object.optional.get(name)) {
                (Some(given), Some(default)) if given.is_null() && !default.is_null() => {
                    default.clone().marked_if(given.is_sensitive())
                }
                (Some(value), _) | (None, Some(value)) => value.clone(),
                (None, None) => return Err(error(format!("the attribute {name:?} is required"))),
            };
            Ok((name, member(Step::Attribute(name.clone()), &value, ty)?))
        });
        attributes.collect::<Converted<Vec<_>>>().map(Value::object)
    }
}

fn member(step: Step, value: &Value, wanted: &Type) -> Converted<Value> {
    value.convert(wanted).map_err(|mut cause| {
        cause.path.insert(0, step);
        cause
    })
}

/// The type that a value of type `found` has after conversion, if any such value can convert.
fn converted_type(found: &Type, wanted: &Type) -> Option<Type> {
    let element = |wanted: &Type| {
        let members: Vec<Type> = found
            .members()
            .into_iter()
            .map(|ty| converted_type(ty, wanted))
            .collect::<Option<_>>()?;
        if members.is_empty() {
            Some(wanted.without_optional())
        } else {
            Type::unify(&members)
        }
    };
    match (found, wanted) {
        (_, Type::Any) => Some(found.clone()),
        (Type::Any, _) => Some(wanted.without_optional()),
        (Type::Bool, Type::Number) | (Type::Number, Type::Bool) => None,
        _ if found.is_primitive() && wanted.is_primitive() => Some(wanted.clone()),
        (_, Type::List(wanted)) if found.is_sequence() => element(wanted).map(Type::list),
        (_, Type::Set(wanted)) if found.is_sequence() => element(wanted).map(Type::set),
        (_, Type::Map(wanted)) if found.is_mapping() => element(wanted).map(Type::map),
        (Type::Tuple(found), Type::Tuple(wanted)) if found.len() == wanted.len() => {
            let types = found
                .iter()
                .zip(wanted.iter())
                .map(|(found, wanted)| converted_type(found, wanted));
            types.collect::<Option<Vec<_>>>().map(Type::tuple)
        }
        (Type::List(found) | Type::Set(found), Type::Tuple(wanted)) => wanted
            .iter()
            .map(|wanted| converted_type(found, wanted))
            .collect::<Option<Vec<_>>>()
            .map(Type::tuple),
        (_, Type::Object(object)) if found.is_mapping() => {
            let attributes = object.attributes.iter().map(|(name, wanted)| {
                let absent = || {
                    object
                        .optional
                        .contains_key(name)
                        .then(|| wanted.without_optional())
                };
                let ty = match found {
                    Type::Map(element) => converted_type(element, wanted).or_else(absent),
                    _ => found
                        .attribute(name)
                        .map_or_else(absent, |found| converted_type(found, wanted)),
                };
                Some((name, ty?))
            });
            attributes.collect::<Option<Vec<_>>>().map(Type::object)
        }
        _ => None,
    }
}
