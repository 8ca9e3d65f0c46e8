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

    /// A block that may be absent and, unless it is `Single`, repeated without limit.
    pub fn block(self, name: &str, nesting: Nesting, schema: Schema) -> Schema {
        self.bounded_block(
            name,
            nesting,
            0,
            (nesting == Nesting::Single).then_some(1),
            schema,
        )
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
            match self.blocks.get(name) {
                Some(block) if block.nesting == Nesting::Single => {
                    block.schema.mark_sensitive(member)
                }
                Some(block) => member.map_members(|_, body| block.schema.mark_sensitive(body)),
                None => {
                    let sensitive = self
                        .attributes
                        .get(name)
                        .is_some_and(|attribute| attribute.sensitive);
                    member.clone().marked_if(sensitive && !member.is_null())
                }
            }
        })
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
        if self.is_tuple() {
            return Type::Any;
        }
        let body = self.schema.implied_type();
        match self.nesting {
            Nesting::Single => body,
            Nesting::List => Type::list(body),
            Nesting::Set => Type::set(body),
        }
    }

    /// The value of this block, given the decoded body of each occurrence.
    pub fn value_of(&self, bodies: impl IntoIterator<Item = Value>) -> Value {
        if self.is_tuple() {
            return Value::tuple(bodies);
        }
        let body = self.schema.implied_type();
        match self.nesting {
            Nesting::Single => bodies
                .into_iter()
                .next()
                .unwrap_or_else(|| Value::null(body)),
            Nesting::List => Value::list(body, bodies),
            Nesting::Set => Value::set(body, bodies),
        }
    }

    /// As in Terraform, blocks that may differ in type make a tuple where others make a list.
    fn is_tuple(&self) -> bool {
        let Schema { attributes, blocks } = &self.schema;
        self.nesting == Nesting::List
            && (attributes.values().any(|it| it.ty.contains_any())
                || blocks.values().any(NestedBlock::is_tuple))
    }
}
