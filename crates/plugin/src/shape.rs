//! A body as a provider describes it. That is more than a [`Schema`] holds: the members of a
//! nested attribute are computed or sensitive each by itself.

use crate::json::parse_type;
use crate::messages::{self, AttributeIn5, AttributeIn6};
use crate::rpc::Protocol;
use prost::Message;
use std::collections::BTreeMap;
use underpin_values::{Attribute, NestedBlock, Nesting, ObjectType, Path, Schema, Type, Value};

#[derive(Clone, Debug, Default)]
pub(crate) struct Shape(pub(crate) BTreeMap<String, Member>);

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) form: Form,
    pub(crate) flags: Flags,
}

#[derive(Clone, Debug)]
pub(crate) enum Form {
    Plain(Type),
    Nested(Nesting, Shape),
    Block(Nesting, Shape, Bounds),
}

/// A block has none of these.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    pub(crate) required: bool,
    pub(crate) optional: bool,
    pub(crate) computed: bool,
    pub(crate) sensitive: bool,
    pub(crate) write_only: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    min: usize,
    max: Option<usize>,
}

/// From the wire. `None` if a type or a nesting is not one that we know.
impl Shape {
    pub(crate) fn of_body(body: messages::Body, protocol: Protocol) -> Option<Self> {
        let mut shape = Self::of_attributes(&body.attributes, protocol)?;
        for block in body.blocks {
            let inner = Self::of_body(block.body.unwrap_or_default(), protocol)?;
            let bounds = Bounds {
                min: block.min.try_into().ok()?,
                max: block.max.try_into().ok().filter(|max| *max > 0),
            };
            let form = Form::Block(nesting(block.nesting)?, inner, bounds);
            let flags = Flags::default();
            shape.0.insert(block.name, Member { form, flags });
        }
        Some(shape)
    }

    fn of_attributes(attributes: &[Vec<u8>], protocol: Protocol) -> Option<Self> {
        let members = attributes.iter().map(|bytes| {
            let attribute = messages::Attribute::decode(&bytes[..]).ok()?;
            let AttributeIn6 { nested, write_only } = match protocol {
                Protocol::V5 => AttributeIn6 {
                    nested: None,
                    write_only: AttributeIn5::decode(&bytes[..]).ok()?.write_only,
                },
                Protocol::V6 => AttributeIn6::decode(&bytes[..]).ok()?,
            };
            let form = match nested {
                Some(nested) => Form::Nested(
                    nesting(nested.nesting)?,
                    Self::of_attributes(&nested.attributes, protocol)?,
                ),
                None => Form::Plain(parse_type(&attribute.type_json)?),
            };
            let flags = Flags {
                required: attribute.required,
                optional: attribute.optional,
                computed: attribute.computed,
                // What must not even be stored is a secret, whatever the provider says.
                sensitive: attribute.sensitive || write_only,
                write_only,
            };
            Some((attribute.name, Member { form, flags }))
        });
        members.collect::<Option<_>>().map(Self)
    }
}

fn nesting(number: i32) -> Option<Nesting> {
    Some(match number {
        1 => Nesting::Single,
        2 => Nesting::List,
        3 => Nesting::Set,
        4 => Nesting::Map,
        5 => Nesting::Group,
        _ => return None,
    })
}

/// For the language.
impl Shape {
    /// Nothing in it is deprecated: the provider says that when it validates, with its own advice.
    pub(crate) fn schema(&self) -> Schema {
        let mut schema = Schema::new();
        for (name, Member { form, flags }) in &self.0 {
            let block = match form {
                Form::Block(nesting, shape, bounds) => Some(shape.block(*nesting, *bounds)),
                Form::Plain(ty) if flags.required || flags.optional => as_blocks(ty),
                _ => None,
            };
            schema.blocks.extend(block.map(|it| (name.clone(), it)));
            if let Some(ty) = form.constraint() {
                let attribute = Attribute {
                    ty,
                    required: flags.required,
                    optional: flags.optional,
                    computed: flags.computed,
                    sensitive: flags.sensitive,
                    deprecated: None,
                };
                schema.attributes.insert(name.clone(), attribute);
            }
        }
        schema
    }

    fn block(&self, nesting: Nesting, Bounds { min, max }: Bounds) -> NestedBlock {
        let schema = self.schema();
        NestedBlock {
            nesting,
            min,
            max,
            schema,
        }
    }
}

impl Form {
    /// The type that an argument must have. `None` for a block.
    fn constraint(&self) -> Option<Type> {
        let (nesting, shape) = match self {
            Form::Plain(ty) => return Some(ty.clone()),
            Form::Nested(nesting, shape) => (nesting, shape),
            Form::Block(..) => return None,
        };
        let mut object = ObjectType::default();
        for (name, member) in &shape.0 {
            (object.attributes).insert(name.clone(), member.form.constraint()?);
            if !member.flags.required {
                object.optional.insert(name.clone(), Value::NULL);
            }
        }
        Some(match nesting {
            Nesting::Single | Nesting::Group => object.into(),
            Nesting::List => Type::list(object.into()),
            Nesting::Set => Type::set(object.into()),
            Nesting::Map => Type::map(object.into()),
        })
    }

    pub(crate) fn inner(&self) -> Option<(Nesting, &Shape)> {
        match self {
            Form::Plain(_) => None,
            Form::Nested(nesting, shape) | Form::Block(nesting, shape, _) => {
                Some((*nesting, shape))
            }
        }
    }
}

/// A list or set of objects may also be written as blocks, in which every argument is optional.
/// Providers on the older SDK rely on that.
fn as_blocks(ty: &Type) -> Option<NestedBlock> {
    let nesting = match ty {
        Type::List(_) => Nesting::List,
        Type::Set(_) => Nesting::Set,
        _ => return None,
    };
    let Type::Object(object) = ty.element().filter(|it| !it.contains_any())? else {
        return None;
    };
    let flags = Flags {
        optional: true,
        ..Flags::default()
    };
    let members = object.attributes.iter().map(|(name, ty)| {
        let form = Form::Plain(ty.clone());
        (name.clone(), Member { form, flags })
    });
    Some(Shape(members.collect()).block(nesting, Bounds::default()))
}

/// Over values.
impl Shape {
    /// Where in `body`, at any depth, an attribute with such flags is not null.
    pub(crate) fn find(&self, body: &Value, test: fn(Flags) -> bool) -> Vec<Path> {
        let mut found = Vec::new();
        for (name, member) in &self.0 {
            let Some(value) = body.entries().get(name).filter(|it| !it.is_null()) else {
                continue;
            };
            if !matches!(member.form, Form::Block(..)) && test(member.flags) {
                found.push(Path::attribute(name));
            } else if let Some((nesting, shape)) = member.form.inner() {
                for (place, body) in bodies(nesting, Path::attribute(name), value) {
                    let inside = shape.find(body, test).into_iter();
                    found.extend(inside.map(|path| Path([&place[..], &path[..]].concat())));
                }
            }
        }
        found
    }

    /// `body` with absent blocks as a decoded body has them. The older SDK leaves them null.
    pub(crate) fn with_empty_blocks(&self, body: &Value) -> Value {
        body.map_members(|step, value| {
            let member = step.name().and_then(|name| self.0.get(name));
            let Some(Form::Block(nesting, shape, bounds)) = member.map(|it| &it.form) else {
                return value.clone();
            };
            match nesting {
                _ if value.is_null() => shape.block(*nesting, *bounds).value_of([]),
                Nesting::Single | Nesting::Group => shape.with_empty_blocks(value),
                _ => value.map_members(|_, body| shape.with_empty_blocks(body)),
            }
        })
    }
}

fn bodies(nesting: Nesting, place: Path, value: &Value) -> Vec<(Path, &Value)> {
    match nesting {
        Nesting::Single | Nesting::Group => vec![(place, value)],
        _ => (value.steps().map(|(step, body)| (place.join(step), body))).collect(),
    }
}
