//! An object that Terraform made, as its state file has it.

use crate::Object;
use underpin_values::{Nesting, Schema, Type, Value};

#[derive(Clone, Debug)]
pub struct Inherited {
    /// After a `moved` block, it may be another of this executor's than the target speaks.
    pub dialect: String,
    pub type_name: String,
    /// The provider's, at the time.
    pub schema_version: u64,
    /// The attributes as the file has them.
    pub raw: Value,
    /// Those of them that the schema has. One that does not fit its type is null.
    pub attributes: Value,
    /// Those of them that the files declare: the baseline of the first plan.
    pub declared: Value,
    /// What the files say. Null if they do not declare it. May hold unknown values.
    pub config: Value,
    pub(crate) private: Vec<u8>,
}

/// Whether the object that a state file describes is still there.
#[derive(Clone, Debug)]
pub enum Recognition {
    Found(Object),
    /// The target itself said that it is gone.
    Absent,
    /// Something else has its id. The text says how that shows.
    Foreign(String),
}

impl Inherited {
    pub(crate) fn new(
        dialect: &str,
        type_name: &str,
        schema: &Schema,
        schema_version: u64,
        raw: Value,
        config: Value,
    ) -> Self {
        let attributes = fitted(schema, &raw);
        Self {
            dialect: dialect.to_owned(),
            type_name: type_name.to_owned(),
            schema_version,
            declared: declared_part(schema, &attributes, &config),
            attributes,
            raw,
            config,
            private: Vec::new(),
        }
    }

    /// The `id` attribute.
    pub fn id(&self) -> &str {
        self.raw.get("id").as_str().unwrap_or_default()
    }

    /// For a provider binary: the object in the file's own words, not yet upgraded.
    pub fn as_written(&self) -> Object {
        Object {
            schema_version: self.schema_version,
            private: self.private.clone(),
            ..Object::new(self.raw.clone())
        }
    }

    /// For a type whose attributes are all that there is to know of it.
    pub fn as_it_is(&self) -> Recognition {
        Recognition::Found(Object::new(self.attributes.clone()))
    }
}

fn fitted(schema: &Schema, raw: &Value) -> Value {
    let attributes = (schema.attributes.iter())
        .map(|(name, attribute)| (name, fitted_value(raw.get(name), &attribute.ty)));
    let blocks = schema.blocks.iter().map(|(name, block)| {
        let written = raw.get(name);
        let fit = |body| fitted(&block.schema, body);
        let value = if block.nesting == Nesting::Map {
            let bodies = written.entries().iter();
            block.value_by_label(bodies.map(|(label, body)| (label.clone(), fit(body))))
        } else {
            block.value_of(bodies(written).map(fit))
        };
        (name, value.marked_if(written.is_sensitive()))
    });
    Value::object(attributes.chain(blocks))
}

fn fitted_value(value: &Value, ty: &Type) -> Value {
    // Providers have changed their flags between numbers and bools.
    let respelt = match (ty, value.as_i64(), value.as_bool()) {
        (Type::Bool, Some(number), _) => Value::from(number != 0),
        (Type::Number, _, Some(flag)) => Value::from(u64::from(flag)),
        _ => value.clone(),
    };
    let converted = respelt.convert(ty);
    let converted = converted.unwrap_or_else(|_| Value::null(ty.without_optional()));
    converted.marked_if(value.is_sensitive())
}

/// A state file has a block as a list, even if there can be only one.
fn bodies(blocks: &Value) -> impl Iterator<Item = &Value> {
    let single = blocks.as_entries().map(|_| blocks);
    single.into_iter().chain(blocks.elements())
}

fn declared_part(schema: &Schema, stored: &Value, config: &Value) -> Value {
    let attributes = schema.attributes.iter().map(|(name, attribute)| {
        let (own, stored) = (config.get(name), stored.get(name));
        let value = if own.is_null() {
            Value::null(attribute.ty.without_optional())
        } else {
            stored.clone().marked_if(own.contains_sensitive())
        };
        (name, value)
    });
    let blocks = schema.blocks.iter().map(|(name, block)| {
        let own: Vec<_> = bodies(config.get(name)).collect();
        let all = stored.get(name);
        let stored: Vec<_> = bodies(all).collect();
        let part = |stored: &Value, own: &Value| declared_part(&block.schema, stored, own);
        let parts: Vec<_> = match block.nesting {
            Nesting::Map => {
                let parts = config
                    .get(name)
                    .entries()
                    .iter()
                    .filter_map(|(label, own)| {
                        Some((label.clone(), part(all.entries().get(label)?, own)))
                    });
                return (name, block.value_by_label(parts));
            }
            Nesting::Single | Nesting::Group | Nesting::List => (stored.iter().zip(&own))
                .map(|(stored, own)| part(stored, own))
                .collect(),
            // Members of a set have no position, so only those that the files spell out are paired.
            Nesting::Set => (own.iter())
                .filter_map(|own| {
                    let mut parts = stored.iter().map(|stored| part(stored, own));
                    parts.find(|part| part.same_data(own))
                })
                .collect(),
        };
        (name, block.value_of(parts))
    });
    Value::object(attributes.chain(blocks))
}
