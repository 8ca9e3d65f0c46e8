use crate::{Type, Value, View};

impl Value {
    /// The language's `==`: a bool, unknown if unknowns could decide it, and sensitive if
    /// anything in either operand is. Nothing is converted, and all nulls are equal.
    pub fn equals(&self, other: &Value) -> Value {
        equal(self, other)
            .map_or(Value::unknown(Type::Bool).never_null(), Value::from)
            .marked_if(self.contains_sensitive() || other.contains_sensitive())
    }

    /// Whether both are wholly known and hold the same data, whatever their marks and however
    /// their containers are typed: a list can match a tuple, a map an object.
    pub fn same_data(&self, other: &Value) -> bool {
        if let (Some(a), Some(b)) = (self.as_elements(), other.as_elements()) {
            return a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same_data(b));
        }
        if let (Some(a), Some(b)) = (self.as_entries(), other.as_entries()) {
            return a.keys().eq(b.keys())
                && a.values().zip(b.values()).all(|(a, b)| a.same_data(b));
        }
        equal(self, other) == Some(true)
    }
}

fn equal(left: &Value, right: &Value) -> Option<bool> {
    match (left.view(), right.view()) {
        (View::Null, View::Null) => Some(true),
        _ if left.rules_out(right) || right.rules_out(left) => Some(false),
        (View::Unknown, View::Unknown | View::Null) | (View::Null, View::Unknown) => None,
        (View::Null, _) | (_, View::Null) => Some(false),
        (View::Bool(a), View::Bool(b)) => Some(a == b),
        (View::Number(a), View::Number(b)) => Some(a == b),
        (View::String(a), View::String(b)) => Some(a == b),
        _ => equal_with_types(left, right),
    }
}

/// Whether they can be the same type once each `any` is settled.
fn may_coincide(left: &Type, right: &Type) -> bool {
    let (a, b) = (left.members(), right.members());
    if let (Type::Object(left), Type::Object(right)) = (left, right)
        && !left.attributes.keys().eq(right.attributes.keys())
    {
        return false;
    }
    *left == Type::Any
        || *right == Type::Any
        || (left.name() == right.name()
            && a.len() == b.len()
            && a.into_iter().zip(b).all(|(a, b)| may_coincide(a, b)))
}

fn equal_with_types(left: &Value, right: &Value) -> Option<bool> {
    let (left_type, right_type) = (left.ty(), right.ty());
    let known = left.is_wholly_known() && right.is_wholly_known();
    if left_type != right_type {
        let undecided = !known && may_coincide(&left_type, &right_type);
        return (!undecided).then_some(false);
    }
    if left.is_unknown() || right.is_unknown() || (!known && matches!(left_type, Type::Set(_))) {
        return None;
    }
    if left.elements().len() != right.elements().len()
        || !left.entries().keys().eq(right.entries().keys())
    {
        return Some(false);
    }
    let mut verdict = Some(true);
    for (a, b) in left.members().zip(right.members()) {
        match equal(a, b) {
            Some(true) => {}
            Some(false) => return Some(false),
            None => verdict = None,
        }
    }
    verdict
}
