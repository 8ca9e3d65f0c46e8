//! The schema is made from tables of these, so no argument is accepted without a role.

use underpin_values::{Nesting, Schema, Type, Value};

#[derive(Clone)]
pub(crate) struct Argument {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    /// What a new object gets if this is left out, and an old one if it is removed.
    pub(crate) default: Value,
    pub(super) shape: Shape,
    pub(super) required: bool,
    pub(super) computed: bool,
    pub(super) sensitive: bool,
    pub(super) ignores_case: bool,
    pub(super) rule: Rule,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Compared with the live object, and changed in place.
    Setting,
    /// A setting that the server may not show. It is then taken to be as last written.
    Unread,
    /// A size that can only grow, and so has no undo.
    Growing,
    /// Read from the live object; another value takes a replacement.
    Identity,
    /// Matters only at creation; another value takes a replacement.
    Origin,
    /// Steers how we work, and is never a change.
    Local,
    /// Only read.
    Result,
    Unsupported,
}

#[derive(Clone)]
pub(super) enum Shape {
    Plain(Type),
    /// A block that appears at most once.
    One(Vec<Argument>),
    Many(Nesting, Vec<Argument>),
}

#[derive(Clone, Copy)]
pub(super) enum Rule {
    Any,
    /// Words with spaces between them.
    OneOf(&'static str),
    AtLeast(i64),
    Address,
}

impl Argument {
    fn new(name: &'static str, shape: Shape) -> Self {
        Self {
            name,
            shape,
            role: Role::Setting,
            default: Value::NULL,
            required: false,
            computed: false,
            sensitive: false,
            ignores_case: false,
            rule: Rule::Any,
        }
    }

    pub(crate) fn of(name: &'static str, ty: Type) -> Self {
        Self::new(name, Shape::Plain(ty))
    }

    pub(crate) fn text(name: &'static str) -> Self {
        Self::of(name, Type::String)
    }

    pub(crate) fn choice(name: &'static str, words: &'static str) -> Self {
        Self {
            rule: Rule::OneOf(words),
            ..Self::text(name)
        }
    }

    pub(crate) fn address(name: &'static str) -> Self {
        Self {
            rule: Rule::Address,
            ..Self::text(name)
        }
    }

    pub(crate) fn number(name: &'static str) -> Self {
        Self::of(name, Type::Number).at_least(0)
    }

    pub(crate) fn flag(name: &'static str) -> Self {
        Self::of(name, Type::Bool)
    }

    pub(crate) fn map(name: &'static str) -> Self {
        Self::of(name, Type::map(Type::String))
    }

    pub(crate) fn names(name: &'static str) -> Self {
        Self::of(name, Type::list(Type::String))
    }

    pub(crate) fn block(name: &'static str, members: impl Into<Vec<Self>>) -> Self {
        Self::new(name, Shape::One(members.into())).computed()
    }

    pub(crate) fn list(name: &'static str, members: impl Into<Vec<Self>>) -> Self {
        Self::new(name, Shape::Many(Nesting::List, members.into()))
    }

    pub(crate) fn set(name: &'static str, members: impl Into<Vec<Self>>) -> Self {
        Self::new(name, Shape::Many(Nesting::Set, members.into()))
    }

    pub(crate) fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub(crate) fn result(self) -> Self {
        self.role(Role::Result).computed()
    }

    pub(crate) fn identity(self) -> Self {
        self.role(Role::Identity)
    }

    pub(crate) fn required(self) -> Self {
        Self {
            required: true,
            ..self
        }
    }

    /// Left out, it is the server's choice.
    pub(crate) fn computed(self) -> Self {
        Self {
            computed: true,
            required: false,
            ..self
        }
    }

    pub(crate) fn secret(self) -> Self {
        Self {
            sensitive: true,
            ..self.role(Role::Unread)
        }
    }

    pub(crate) fn any_case(self) -> Self {
        Self {
            ignores_case: true,
            ..self
        }
    }

    pub(crate) fn at_least(self, least: i64) -> Self {
        Self {
            rule: Rule::AtLeast(least),
            ..self
        }
    }

    pub(crate) fn or(self, default: impl Into<Value>) -> Self {
        Self {
            default: default.into(),
            ..self
        }
    }

    pub(super) fn members(&self) -> &[Argument] {
        match &self.shape {
            Shape::Plain(_) => &[],
            Shape::One(members) | Shape::Many(_, members) => members,
        }
    }

    pub(super) fn ty(&self) -> Type {
        let body = || Type::object(self.members().iter().map(|it| (it.name, it.ty())));
        match &self.shape {
            Shape::Plain(ty) => ty.clone(),
            Shape::Many(Nesting::Set, _) => Type::set(body()),
            _ => Type::list(body()),
        }
    }

    /// Whether the files give it a value.
    pub(crate) fn is_set(&self, value: &Value) -> bool {
        let is_empty = value.as_elements().is_some_and(<[Value]>::is_empty);
        !(value.is_null() || is_empty || value.as_str() == Some(""))
    }
}

pub(crate) fn schema(arguments: &[Argument]) -> Schema {
    arguments.iter().fold(Schema::new(), |body, argument| {
        let (name, ty) = (argument.name, argument.ty());
        let body = match &argument.shape {
            _ if argument.role == Role::Result => body.computed(name, ty),
            Shape::One(members) => {
                body.bounded_block(name, Nesting::List, 0, Some(1), schema(members))
            }
            Shape::Many(nesting, members) => body.block(name, *nesting, schema(members)),
            Shape::Plain(_) if argument.required => body.required(name, ty),
            Shape::Plain(_) if argument.computed => body.optional_computed(name, ty),
            Shape::Plain(_) => body.optional(name, ty),
        };
        if argument.sensitive {
            body.sensitive(name)
        } else {
            body
        }
    })
}

/// A resource's arguments as those of its data source: `inputs` as they are, the rest results.
pub(crate) fn as_results(arguments: &[Argument], inputs: &[&str]) -> Vec<Argument> {
    let convert = |argument: &Argument| match argument.role {
        _ if inputs.contains(&argument.name) => Some(argument.clone()),
        Role::Origin | Role::Local => None,
        _ => Some(argument.clone().result()),
    };
    arguments.iter().filter_map(convert).collect()
}
