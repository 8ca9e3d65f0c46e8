//! Random values, converted to their own types, to wider ones and to unrelated ones.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use underpin_values::{Type, Value};

use super::for_each_seed;

const KEYS: [&str; 2] = ["a", "b"];

fn draw_type(dice: &mut StdRng, depth: u8) -> Type {
    let kind = dice.random_range(0..if depth == 0 { 3 } else { 8 });
    let mut part = || draw_type(dice, depth - 1);
    match kind {
        0 => Type::Bool,
        1 => Type::Number,
        2 => Type::String,
        3 => Type::list(part()),
        4 => Type::set(part()),
        5 => Type::map(part()),
        6 => Type::tuple([part(), part()]),
        _ => Type::object(KEYS.map(|key| (key, part()))),
    }
}

fn draw(dice: &mut StdRng, ty: &Type) -> Value {
    let (oddity, length) = (dice.random_range(0..12), dice.random_range(0..=2));
    let value = match ty {
        _ if oddity == 0 => Value::null(ty.clone()),
        Type::Any | Type::Bool => dice.random::<bool>().into(),
        Type::Number => dice.random_range(-3..3i64).into(),
        Type::String => Value::string(*["1", "true", "x", ""].choose(dice).unwrap()),
        Type::List(of) => Value::list((**of).clone(), (0..length).map(|_| draw(dice, of))),
        Type::Set(of) => Value::set((**of).clone(), (0..length).map(|_| draw(dice, of))),
        Type::Map(of) => Value::map(
            (**of).clone(),
            KEYS[..length].iter().map(|key| (*key, draw(dice, of))),
        ),
        Type::Tuple(members) => Value::tuple(members.iter().map(|ty| draw(dice, ty))),
        Type::Object(object) => Value::object(
            object
                .attributes
                .iter()
                .map(|(key, ty)| (key, draw(dice, ty))),
        ),
    };
    value.marked_if(oddity == 1)
}

/// A type that every value of `ty` converts to.
fn widen(dice: &mut StdRng, ty: &Type) -> Type {
    match ty {
        Type::List(of) | Type::Set(of) if dice.random() => Type::set(widen(dice, of)),
        Type::List(of) | Type::Set(of) => Type::list(widen(dice, of)),
        Type::Map(of) => Type::map(widen(dice, of)),
        Type::Tuple(members) => Type::tuple(members.iter().map(|ty| widen(dice, ty))),
        Type::Object(object) => Type::object(
            object
                .attributes
                .iter()
                .map(|(key, ty)| (key, widen(dice, ty))),
        ),
        _ if dice.random() => Type::String,
        _ => ty.clone(),
    }
}

#[test]
fn a_value_converts_to_its_own_type_and_to_any_unchanged() {
    for_each_seed(|dice| {
        let ty = draw_type(dice, 3);
        let value = draw(dice, &ty);
        for wanted in [ty, Type::Any] {
            assert_eq!(value.convert(&wanted).unwrap(), value);
        }
    });
}

#[test]
fn widening_succeeds_and_keeps_secrets_and_unknowns() {
    for_each_seed(|dice| {
        let ty = draw_type(dice, 3);
        let (value, wider) = (draw(dice, &ty), widen(dice, &ty));
        let converted = value.convert(&wider).unwrap();
        assert_eq!(converted.ty(), wider);
        assert_eq!(converted.contains_sensitive(), value.contains_sensitive());
        assert_eq!(
            Value::unknown(ty).convert(&wider).unwrap(),
            Value::unknown(wider)
        );
    });
}

#[test]
fn what_converts_has_the_wanted_type_and_converts_no_further() {
    for_each_seed(|dice| {
        let ty = draw_type(dice, 2);
        let value = draw(dice, &ty);
        for wanted in (0..20).map(|_| draw_type(dice, 2)) {
            if let Ok(converted) = value.convert(&wanted) {
                assert_eq!(converted.ty(), wanted);
                assert_eq!(converted.convert(&wanted).unwrap(), converted);
            }
        }
    });
}

#[test]
fn both_sides_convert_to_the_type_that_unifies_them() {
    for_each_seed(|dice| {
        let first = draw_type(dice, 3);
        let types = [widen(dice, &first), first];
        let unified = Type::unify(&types).unwrap();
        for ty in &types {
            assert_eq!(draw(dice, ty).convert(&unified).unwrap().ty(), unified);
        }
    });
}

#[test]
fn json_and_the_type_give_the_value_back() {
    for_each_seed(|dice| {
        let ty = draw_type(dice, 3);
        let value = draw(dice, &ty).deeply_unmarked();
        let json = value.to_json().unwrap();
        assert_eq!(Value::from_json(&json).convert(&ty).unwrap(), value);
    });
}
