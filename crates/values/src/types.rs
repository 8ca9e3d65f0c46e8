use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::Value;

/// The type of a value, or a constraint on one.
#[derive(Clone, PartialEq, Eq)]
pub enum Type {
    /// `any` in a constraint; in a value, the type of a bare `null` or of an unknown of any type.
    Any,
    Bool,
    Number,
    String,
    List(Arc<Type>),
    Set(Arc<Type>),
    Map(Arc<Type>),
    Tuple(Arc<[Type]>),
    Object(Arc<ObjectType>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ObjectType {
    pub attributes: BTreeMap<String, Type>,
    /// The attributes that may be left out, each with its default (null for none).
    /// Only constraints have these: the type of a value never does.
    pub optional: BTreeMap<String, Value>,
}

impl From<ObjectType> for Type {
    fn from(object: ObjectType) -> Self {
        Type::Object(Arc::new(object))
    }
}

impl Type {
    pub fn list(element: Type) -> Type {
        Type::List(Arc::new(element))
    }

    pub fn set(element: Type) -> Type {
        Type::Set(Arc::new(element))
    }

    pub fn map(element: Type) -> Type {
        Type::Map(Arc::new(element))
    }

    pub fn tuple(elements: impl IntoIterator<Item = Type>) -> Type {
        Type::Tuple(elements.into_iter().collect())
    }

    pub fn object<K: Into<String>>(attributes: impl IntoIterator<Item = (K, Type)>) -> Type {
        let attributes = attributes
            .into_iter()
            .map(|(name, ty)| (name.into(), ty))
            .collect();
        ObjectType {
            attributes,
            optional: BTreeMap::new(),
        }
        .into()
    }

    pub fn is_primitive(&self) -> bool {
        matches!(self, Type::Bool | Type::Number | Type::String)
    }

    /// A list, set or tuple.
    pub fn is_sequence(&self) -> bool {
        matches!(self, Type::List(_) | Type::Set(_) | Type::Tuple(_))
    }

    /// A map or object.
    pub fn is_mapping(&self) -> bool {
        matches!(self, Type::Map(_) | Type::Object(_))
    }

    /// The element type of a list, set or map.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => Some(element),
            _ => None,
        }
    }

    /// The type of one attribute of an object.
    pub fn attribute(&self, name: &str) -> Option<&Type> {
        match self {
            Type::Object(object) => object.attributes.get(name),
            _ => None,
        }
    }

    /// The types directly inside this one.
    pub fn members(&self) -> Vec<&Type> {
        match self {
            Type::Tuple(elements) => elements.iter().collect(),
            Type::Object(object) => object.attributes.values().collect(),
            _ => self.element().into_iter().collect(),
        }
    }

    pub fn contains_any(&self) -> bool {
        *self == Type::Any || self.members().into_iter().any(Type::contains_any)
    }

    /// The type that values have once they meet this constraint.
    pub fn without_optional(&self) -> Type {
        match self {
            Type::List(element) => Type::list(element.without_optional()),
            Type::Set(element) => Type::set(element.without_optional()),
            Type::Map(element) => Type::map(element.without_optional()),
            Type::Tuple(elements) => Type::tuple(elements.iter().map(Type::without_optional)),
            Type::Object(object) => Type::object(
                object
                    .attributes
                    .iter()
                    .map(|(name, ty)| (name, ty.without_optional())),
            ),
            _ => self.clone(),
        }
    }

    /// The kind in one word, such as "list".
    pub fn name(&self) -> &'static str {
        match self {
            Type::Any => "any",
            Type::Bool => "bool",
            Type::Number => "number",
            Type::String => "string",
            Type::List(_) => "list",
            Type::Set(_) => "set",
            Type::Map(_) => "map",
            Type::Tuple(_) => "tuple",
            Type::Object(_) => "object",
        }
    }

    /// The kind with its article, for use in a sentence.
    pub fn described(&self) -> String {
        match self {
            Type::Any => "a value of any type".to_owned(),
            Type::Object(_) => "an object".to_owned(),
            _ => format!("a {}", self.name()),
        }
    }

    /// The one type that all of `types` convert to, if there is one. `Any` yields to the others.
    pub fn unify<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
        Type::unify_all(types.into_iter().collect())
    }

    fn unify_all(mut types: Vec<&Type>) -> Option<Type> {
        types.retain(|ty| **ty != Type::Any);
        types.dedup();
        let all = |test: fn(&Type) -> bool| types.iter().all(|ty| test(ty));
        let members = || Type::unify_all(types.iter().flat_map(|ty| ty.members()).collect());
        match types[..] {
            [] => Some(Type::Any),
            [only] => Some(only.clone()),
            _ if all(Type::is_primitive) => types.contains(&&Type::String).then_some(Type::String),
            _ if all(Type::is_mapping) => match shared_attributes(&types) {
                Some(names) => names
                    .into_iter()
                    .map(|name| {
                        Some((
                            name,
                            Type::unify_all(
                                types.iter().filter_map(|ty| ty.attribute(name)).collect(),
                            )?,
                        ))
                    })
                    .collect::<Option<Vec<_>>>()
                    .map(Type::object),
                None => members().map(Type::map),
            },
            _ if all(Type::is_sequence) => match tuples_of_one_length(&types) {
                Some(tuples) => (0..tuples[0].len())
                    .map(|index| {
                        Type::unify_all(tuples.iter().map(|tuple| &tuple[index]).collect())
                    })
                    .collect::<Option<Vec<_>>>()
                    .map(Type::tuple),
                None if all(|ty| !matches!(ty, Type::List(_)))
                    && !all(|ty| matches!(ty, Type::Tuple(_))) =>
                {
                    members().map(Type::set)
                }
                None => members().map(Type::list),
            },
            _ => None,
        }
    }
}

/// The attribute names, if all are objects that have the same ones.
fn shared_attributes<'a>(types: &[&'a Type]) -> Option<BTreeSet<&'a String>> {
    let mut names = types.iter().map(|ty| match ty {
        Type::Object(object) => Some(object.attributes.keys().collect::<BTreeSet<_>>()),
        _ => None,
    });
    let first = names.next()??;
    names
        .all(|other| other.as_ref() == Some(&first))
        .then_some(first)
}

fn tuples_of_one_length<'a>(types: &[&'a Type]) -> Option<Vec<&'a [Type]>> {
    let tuples = types.iter().map(|ty| match ty {
        Type::Tuple(elements) => Some(&elements[..]),
        _ => None,
    });
    let tuples: Vec<_> = tuples.collect::<Option<_>>()?;
    tuples
        .windows(2)
        .all(|pair| pair[0].len() == pair[1].len())
        .then_some(tuples)
}
