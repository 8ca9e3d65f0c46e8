//! What is certain about a value that is not known yet.
//!
//! This lets `count = "vm-${id}" != "" ? 1 : 0` be planned. It stays within one evaluation: `==`
//! on values ignores it, and no message carries it.

use std::sync::Arc;

use crate::value::Data;
use crate::{Number, Type, Value, View};

/// Characters that nothing after them can change.
const DELIMITERS: &str = "-_:;/\\,.(){}[]|?!~ \t@#$%^&*+\"'";

#[derive(Clone, Default)]
struct Facts {
    not_null: bool,
    prefix: String,
    /// Of a number, or of a collection's length. Both ends are included.
    bounds: Option<(Number, Number)>,
}

#[derive(Clone)]
pub(crate) struct Outlook(Option<Arc<Facts>>);

impl Outlook {
    pub(crate) const OPEN: Outlook = Outlook(None);
}

impl PartialEq for Outlook {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Outlook {}

/// Promises. They do nothing to a known value, or to an unknown of unknown type.
impl Value {
    /// This unknown, which will not be null.
    #[must_use]
    pub fn never_null(self) -> Value {
        self.promising(|facts| facts.not_null = true)
    }

    /// This unknown string, which will begin with `text` and so not be null.
    #[must_use]
    pub fn starting_with(self, text: &str) -> Value {
        let text = Value::string(text);
        let mut prefix = text.as_str().unwrap_or_default().to_owned();
        // An accent that follows would merge with the last letter.
        if !prefix.ends_with(|last| DELIMITERS.contains(last)) {
            while prefix.pop().is_some_and(|last| !last.is_ascii()) {}
        }
        self.promising(|facts| facts.prefix = prefix).never_null()
    }

    /// This unknown number, or collection by its length, which will be from `least` to `most`.
    #[must_use]
    pub fn between(self, least: Number, most: Number) -> Value {
        if least == most && self.is_unknown() && self.is_never_null() && self.ty() == Type::Number {
            return Value::from(least).marked_if(self.is_sensitive());
        }
        self.promising(|facts| facts.bounds = Some((least, most)))
    }

    fn promising(mut self, promise: impl FnOnce(&mut Facts)) -> Value {
        match &mut self.data {
            Data::Unknown(Type::Any, _) => {}
            Data::Unknown(_, outlook) => promise(Arc::make_mut(outlook.0.get_or_insert_default())),
            _ => {}
        }
        self
    }

    /// What becomes of this unknown, or of this set of unknowns, in a conversion to `ty`.
    pub(crate) fn unknown_as(&self, ty: Type) -> Value {
        if self.ty() == ty {
            return self.clone();
        }
        let (is_set, keeps_length) = (matches!(ty, Type::Set(_)), ty.element().is_some());
        let mut converted = Value::unknown(ty);
        if self.is_never_null() {
            converted = converted.never_null();
        }
        match self.bounds() {
            Some((least, most)) if is_set => converted.between(least.min(1.into()), most),
            Some((least, most)) if keeps_length => converted.between(least, most),
            _ => converted,
        }
    }
}

/// What is certain, whether or not the value is known.
impl Value {
    pub fn is_never_null(&self) -> bool {
        match self.view() {
            View::Null => false,
            View::Unknown => self.facts().is_some_and(|facts| facts.not_null),
            _ => true,
        }
    }

    /// What a string begins with.
    pub fn prefix(&self) -> &str {
        let promised = self.facts().map(|facts| facts.prefix.as_str());
        promised.or(self.as_str()).unwrap_or_default()
    }

    /// The least and the most that a number, or the length of a collection, can be.
    pub fn bounds(&self) -> Option<(Number, Number)> {
        let exactly = |length: usize| Some((length.into(), length.into()));
        match self.view() {
            View::Number(number) => Some((number.clone(), number.clone())),
            // Unknown elements may turn out equal.
            View::Set(items) if !self.is_wholly_known() => Some((1.into(), items.len().into())),
            View::List(items) | View::Set(items) | View::Tuple(items) => exactly(items.len()),
            View::Map(entries) | View::Object(entries) => exactly(entries.len()),
            View::Unknown => match self.ty() {
                ty @ (Type::Tuple(_) | Type::Object(_)) => exactly(ty.members().len()),
                _ => self.facts()?.bounds.clone(),
            },
            _ => None,
        }
    }

    /// Whether this is an unknown that cannot turn out to be `other`.
    pub(crate) fn rules_out(&self, other: &Value) -> bool {
        let Some(facts) = self.facts() else {
            return false;
        };
        match (other.view(), &facts.bounds, other.bounds()) {
            (View::Null, ..) => facts.not_null,
            (View::Unknown, ..) => false,
            (View::String(text), ..) => !text.starts_with(&facts.prefix),
            (_, Some((least, most)), Some((low, high))) => high < *least || low > *most,
            _ => false,
        }
    }

    fn facts(&self) -> Option<&Facts> {
        match &self.data {
            Data::Unknown(_, outlook) => outlook.0.as_deref(),
            _ => None,
        }
    }
}
