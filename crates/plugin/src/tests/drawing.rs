//! Types, shapes and values drawn from a seed.

use crate::shape::{Bounds, Flags, Form, Member, Shape};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use underpin_values::{Nesting, Number, Type, Value};

const NAMES: [&str; 3] = ["a", "b", "c"];
const NUMBERS: [&str; 8] = [
    "0",
    "-129",
    "0.1",
    "18446744073709551615",
    "-9223372036854775809",
    "123456789012345678901234567890.5",
    "1e400",
    "1e-30",
];

pub(super) struct Draw {
    rng: StdRng,
    pub(super) unknowns: bool,
}

impl Draw {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            rng: StdRng::seed_from_u64(seed),
            unknowns: false,
        }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    /// Collections hold no `any`, since their elements would have to agree on a type.
    pub(super) fn ty(&mut self, depth: usize, open: bool) -> Type {
        match self.below(if depth == 0 { 4 } else { 10 }) {
            0 => Type::Bool,
            1 => Type::Number,
            2 if open => Type::Any,
            2 | 3 => Type::String,
            4 => Type::list(self.ty(depth - 1, false)),
            5 => Type::set(self.ty(depth - 1, false)),
            6 => Type::map(self.ty(depth - 1, false)),
            7 => Type::tuple([self.ty(depth - 1, open), self.ty(depth - 1, open)]),
            _ => Type::object(NAMES.map(|name| (name, self.ty(depth - 1, open)))),
        }
    }

    pub(super) fn value(&mut self, ty: &Type) -> Value {
        match self.below(8) {
            0 => return Value::null(ty.clone()),
            1 if self.unknowns => return Value::unknown(ty.clone()),
            _ => {}
        }
        let mut several = |ty| Vec::from_iter((0..self.below(4)).map(|_| self.value(ty)));
        match ty {
            Type::List(it) => Value::list(Type::clone(it), several(it)),
            Type::Set(it) => Value::set(Type::clone(it), several(it)),
            Type::Map(it) => Value::map(Type::clone(it), NAMES.into_iter().zip(several(it))),
            Type::Tuple(types) => Value::tuple(types.iter().map(|ty| self.value(ty))),
            Type::Object(it) => Value::object(
                it.attributes
                    .iter()
                    .map(|(name, ty)| (name, self.value(ty))),
            ),
            Type::Any => {
                let ty = self.ty(2, false);
                self.value(&ty)
            }
            Type::Bool => (self.below(2) == 0).into(),
            Type::Number => NUMBERS[self.below(8)].parse::<Number>().unwrap().into(),
            Type::String => ["", "7", "Zürich\n\"\0"][self.below(3)].into(),
        }
    }

    /// Every body has a required `key` and a computed `id`.
    pub(super) fn shape(&mut self, depth: usize, blocks: bool) -> Shape {
        let mut shape = Shape::default();
        for name in NAMES {
            let nestings = [Nesting::Single, Nesting::List, Nesting::Set, Nesting::Map];
            let nesting = nestings[self.below(4)];
            let mut flags = Flags::default();
            let form = match self.below(if depth == 0 { 1 } else { 3 }) {
                0 => Form::Plain(self.ty(1, false)),
                1 if blocks => Form::Block(nesting, self.shape(depth - 1, true), Bounds::default()),
                _ => Form::Nested(nesting, self.shape(depth - 1, false)),
            };
            flags.optional = !matches!(form, Form::Block(..));
            shape.0.insert(name.to_owned(), Member { form, flags });
        }
        shape
            .0
            .insert("key".to_owned(), text(|it| it.required = true));
        shape
            .0
            .insert("id".to_owned(), text(|it| it.computed = true));
        shape
    }
}

pub(super) fn text(set: fn(&mut Flags)) -> Member {
    let mut flags = Flags::default();
    set(&mut flags);
    let form = Form::Plain(Type::String);
    Member { form, flags }
}
