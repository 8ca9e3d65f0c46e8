use std::collections::BTreeMap;

use crate::{Type, Value};

/// What the body of a block may hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    pub attributes: BTreeMap<String, Attribute>,
    pub blocks: BTreeMap<String, NestedBlock>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribute {
    pub ty: Type,
    pub required: bool,
    pub optional: bool,
    /// The provider supplies the value when the configuration does not.
    pub computed: bool,
    pub sensitive: bool,
    /// What to tell someone who still sets it.
    pub deprecated: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NestedBlock {
    pub nesting: Nesting,
    pub min: usize,
    pub max: Option<usize>,
    pub schema: Schema,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    Single,
    List,
    Set,
    /// At most one, like `Single`, but an absent block counts as an empty one.
    Group,
    /// Each block has a label, which is its key.
    Map,
}

impl Nesting {
    /// Whether the value is one body, and not a collection of bodies.
    pub fn is_one(self) -> bool {
        matches!(self, Nesting::Single | Nesting::Group)
    }
}

/// Builders. Those that amend an earlier entry panic if there is none: a schema is code.
impl Schema {
    pub fn new() -> Schema {
        Schema::default()
    }

    pub fn required(self, name: &str, ty: Type) -> Schema {
        self.attribute(
            name,
            Attribute {
                required: true,
                ..Attribute::of(ty)
            },
        )
    }

    pub fn optional(self, name: &str, ty: Type) -> Schema {
        self.attribute(
            name,
            Attribute {
                optional: true,
                ..Attribute::of(ty)
            },
        )
    }

    pub fn computed(self, name: &str, ty: Type) -> Schema {
        self.attribute(
            name,
            Attribute {
                computed: true,
                ..Attribute::of(ty)
            },
        )
    }

    pub fn optional_computed(self, name: &str, ty: Type) -> Schema {
        self.attribute(
            name,
            Attribute {
                optional: true,
                computed: true,
                ..Attribute::of(ty)
            },
        )
    }

    pub fn attribute(mut self, name: &str, attribute: Attribute) -> Schema {
        self.attributes.insert(name.to_owned(), attribute);
        self
    }

    /// Makes an attribute that was already added sensitive.
    pub fn sensitive(mut self, name: &str) -> Schema {
        self.added(name).sensitive = true;
        self
    }

    /// Deprecates an attribute that was already added.
    pub fn deprecated(mut self, name: &str, advice: &str) -> Schema {
        self.added(name).deprecated = Some(advice.to_owned());
        self
    }

    /// A block that may be absent and, unless it [is one](Nesting::is_one), repeated without limit.
    pub fn block(self, name: &str, nesting: Nesting, schema: Schema) -> Schema {
        self.bounded_block(name, nesting, 0, nesting.is_one().then_some(1), schema)
    }

    pub fn bounded_block(
        mut self,
        name: &str,
        nesting: Nesting,
        min: usize,
        max: Option<usize>,
        schema: Schema,
    ) -> Schema {
        self.blocks.insert(
            name.to_owned(),
            NestedBlock {
                nesting,
                min,
                max,
                schema,
            },
        );
        self
    }

    fn added(&mut self, name: &str) -> &mut Attribute {
        self.attributes
            .get_mut(name)
            .unwrap_or_else(|| panic!("the schema has no attribute {name:?} to amend"))
    }
}

impl Schema {
    /// The object type of a decoded body.
    pub fn implied_type(&self) -> Type {
        let attributes = self
            .attributes
            .iter()
            .map(|(name, attribute)| (name, attribute.ty.without_optional()));
        Type::object(
            attributes.chain(
                self.blocks
                    .iter()
                    .map(|(name, block)| (name, block.implied_type())),
            ),
        )
    }

    /// What an empty body decodes to: every attribute null and no nested block.
    pub fn empty_value(&self) -> Value {
        let attributes = self
            .attributes
            .iter()
            .map(|(name, attribute)| (name, Value::null(attribute.ty.clone())));
        Value::object(
            attributes.chain(
                self.blocks
                    .iter()
                    .map(|(name, block)| (name, block.value_of([]))),
            ),
        )
    }

    /// `body` with a mark on every sensitive attribute that is not null, at any depth.
    pub fn mark_sensitive(&self, body: &Value) -> Value {
        body.map_members(|step, member| {
            let name = step.name().unwrap_or_default();
            let sensitive = self.attributes.get(name).is_some_and(|it| it.sensitive);
            match self.blocks.get(name) {
                Some(block) if block.nesting.is_one() => block.schema.mark_sensitive(member),
                Some(block) => member.map_members(|_, body| block.schema.mark_sensitive(body)),
                None => member.clone(),
            }
            .marked_if(sensitive && !member.is_null())
        })
    }

    fn contains_any(&self) -> bool {
        self.attributes.values().any(|it| it.ty.contains_any())
            || self.blocks.values().any(|it| it.schema.contains_any())
    }
}

impl Attribute {
    fn of(ty: Type) -> Attribute {
        Attribute {
            ty,
            required: false,
            optional: false,
            computed: false,
            sensitive: false,
            deprecated: None,
        }
    }
}

impl NestedBlock {
    pub fn implied_type(&self) -> Type {
        if self.is_untyped() {
            return Type::Any;
        }
        let body = self.schema.implied_type();
        match self.nesting {
            Nesting::Single | Nesting::Group => body,
            Nesting::List => Type::list(body),
            Nesting::Set => Type::set(body),
            Nesting::Map => Type::map(body),
        }
    }

    /// The value of this block, given the decoded body of each occurrence. Blocks that have
    /// labels need [`value_by_label`](Self::value_by_label), or are labelled by their position.
    pub fn value_of(&self, bodies: impl IntoIterator<Item = Value>) -> Value {
        let mut bodies = bodies.into_iter();
        let body = || self.schema.implied_type();
        match self.nesting {
            Nesting::Single => bodies.next().unwrap_or_else(|| Value::null(body())),
            Nesting::Group => bodies.next().unwrap_or_else(|| self.schema.empty_value()),
            Nesting::List if self.is_untyped() => Value::tuple(bodies),
            Nesting::List => Value::list(body(), bodies),
            Nesting::Set => Value::set(body(), bodies),
            Nesting::Map => self.value_by_label((0..).map(|it: usize| it.to_string()).zip(bodies)),
        }
    }

    /// The value of a [`Nesting::Map`] block.
    pub fn value_by_label(&self, bodies: impl IntoIterator<Item = (String, Value)>) -> Value {
        if self.is_untyped() {
            Value::object(bodies)
        } else {
            Value::map(self.schema.implied_type(), bodies)
        }
    }

    /// As in Terraform, blocks that may differ in type make a tuple or an object where others
    /// make a list or a map.
    fn is_untyped(&self) -> bool {
        matches!(self.nesting, Nesting::List | Nesting::Map) && self.schema.contains_any()
    }
}
