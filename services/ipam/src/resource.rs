//! A resource type: how its arguments, NetBox's fields and the stored object relate. No I/O.

use crate::catalog::{TAG, slug};
use crate::field::{self, Field, Kind, Usage};
use crate::record::{Fields, Identity, Model, Record, Tags};
use crate::{machine, primary};
use serde::{Deserialize, Serialize};
use serde_json::json;
use underpin_executor::{Ignored, Object, Problem};
use underpin_values::{Schema, Type, Value};

pub(crate) struct Resource {
    pub(crate) name: &'static str,
    pub(crate) model: &'static Model,
    /// `None` if the files name the object themselves.
    pub(crate) allocation: Option<Allocation>,
    /// The arguments of the allocation. NetBox does not keep them, and changing one replaces.
    pub(crate) origin: &'static [Field],
    pub(crate) fields: &'static [&'static [Field]],
    pub(crate) rules: &'static [Rule],
    pub(crate) uniqueness: Uniqueness,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Allocation {
    Address,
    Prefix,
}

/// What NetBox allows only one object to have.
#[derive(Clone, Copy)]
pub(crate) enum Uniqueness {
    HostInVrf {
        shared_roles: &'static [&'static str],
    },
    NetworkInVrf,
    /// No two may overlap.
    RangeInVrf,
    /// A name, in any case, for each cluster and tenant.
    NameInCluster,
    NameInMachine,
    Name,
    /// A virtual machine has one for each IP version.
    VersionInMachine,
    None,
}

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    ExactlyOne(&'static [&'static str]),
    AtMostOne(&'static [&'static str]),
    AtLeastOne(&'static [&'static str]),
    Together(&'static [&'static str]),
    /// Says what is wrong with a body, if anything.
    Custom(fn(&Value) -> Option<Problem>),
}

/// What an allocation draws from.
#[derive(Clone, Copy)]
pub(crate) struct Pool {
    pub(crate) argument: &'static str,
    pub(crate) model: &'static Model,
    pub(crate) id: u64,
    pub(crate) allocation: Allocation,
}

impl Pool {
    pub(crate) fn path(&self) -> String {
        let action = match self.allocation {
            Allocation::Address => "available-ips",
            Allocation::Prefix => "available-prefixes",
        };
        format!("{}/{}/{action}", self.model.path, self.id)
    }
}

/// The private part of a stored object.
#[derive(Serialize, Deserialize)]
struct Private {
    identity: Identity,
    /// The tags that came from the provider block, and go when they leave it.
    default_tags: Tags,
}

/// The files now, and what is stored of their last commit.
#[derive(Clone, Copy)]
pub(crate) struct Intent<'a> {
    pub(crate) config: &'a Value,
    pub(crate) stored: Option<&'a Object>,
    pub(crate) default_tags: &'a Tags,
}

impl Intent<'_> {
    /// The default tags of now and of earlier runs.
    fn all_default_tags(&self) -> Tags {
        let private = self
            .stored
            .and_then(|stored| stored.private::<Private>().ok()?);
        let mut tags = private
            .map(|private| private.default_tags)
            .unwrap_or_default();
        tags.extend(self.default_tags.iter().cloned());
        tags
    }
}

impl Resource {
    pub(crate) fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.fields.iter().copied().flatten()
    }

    pub(crate) fn writable(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.fields().filter(|field| field.usage != Usage::Computed)
    }

    pub(crate) fn key_field(&self) -> Option<&'static Field> {
        self.fields().find(|field| field.name == self.model.key)
    }

    pub(crate) fn schema(&self) -> Schema {
        let mut base = Schema::new().computed("id", Type::String);
        if self.fields().any(|field| field.argument == "tags") {
            base = base.computed("tags_all", Type::set(Type::String));
        }
        let schema =
            self.origin
                .iter()
                .chain(self.fields())
                .fold(base, |schema, field| match field.usage {
                    Usage::Required => schema.required(field.argument, field.ty()),
                    Usage::Optional => schema.optional(field.argument, field.ty()),
                    Usage::Defaults(_) | Usage::Inherited => {
                        schema.optional_computed(field.argument, field.ty())
                    }
                    Usage::Computed => schema.computed(field.argument, field.ty()),
                });
        let deprecated = self
            .fields()
            .filter_map(|field| Some((field.argument, field.advice?)));
        deprecated.fold(schema, |schema, (argument, advice)| {
            schema.deprecated(argument, advice)
        })
    }

    pub(crate) fn takes_tags(&self) -> bool {
        self.fields().any(|field| matches!(field.kind, Kind::Tags))
    }

    /// Whether it is a field of a virtual machine, and no record of its own.
    pub(crate) fn is_primary_ip(&self) -> bool {
        matches!(self.uniqueness, Uniqueness::VersionInMachine)
    }

    /// What a record shows of the object with these arguments. `None` if the object is not there.
    pub(crate) fn view(&self, arguments: &Value, record: &Record) -> Option<Record> {
        match self.is_primary_ip() {
            true => primary::view(arguments, record),
            false => Some(record.clone()),
        }
    }

    pub(crate) fn check(&self, config: &Value) -> Vec<Problem> {
        check(
            &self
                .origin
                .iter()
                .chain(self.writable())
                .collect::<Vec<_>>(),
            self.rules,
            config,
        )
    }

    pub(crate) fn pool(&self, config: &Value) -> Option<Pool> {
        self.origin.iter().find_map(|field| {
            Some(Pool {
                argument: field.argument,
                model: field.referenced()?,
                id: config.get(field.argument).as_u64().filter(|&id| id != 0)?,
                allocation: self.allocation?,
            })
        })
    }

    /// The fields that the files ask for, as far as they are known.
    ///
    /// An argument that was never declared asks for nothing; one that was removed, for its default.
    pub(crate) fn wanted(&self, intent: Intent<'_>, live: &Fields) -> Fields {
        let declared = intent
            .stored
            .map_or(Value::NULL, |stored| stored.declared.clone());
        let (mut erased, mut set) = (Fields::default(), Fields::default());
        for field in self.writable() {
            let (before, now) = (
                declared.get(field.argument),
                intent.config.get(field.argument),
            );
            if !now.is_wholly_known() {
                continue;
            }
            let is_default = intent.stored.is_none() && matches!(field.usage, Usage::Defaults(_));
            if field.is_set(now) || is_default {
                set = set.and(&field.encode(now));
            }
            // What was inherited is no longer known, so such an argument stays as it is.
            if field.is_set(before) && field.usage != Usage::Inherited {
                erased = erased.and(&field.erase(before));
            }
        }
        let mut wanted = erased.and(&set);
        machine::adjust(&mut wanted, live);
        if self.model.path == TAG.path
            && intent.stored.is_none()
            && intent.config.get("slug").is_wholly_known()
            && wanted.text("slug").is_empty()
            && !wanted.text("name").is_empty()
        {
            wanted.set("slug", slug(wanted.text("name")));
        }
        if !self.takes_tags() {
            return wanted;
        }
        let own = match wanted.0.contains_key("tags") {
            true => wanted.tags(),
            false => &live.tags() - &intent.all_default_tags(),
        };
        wanted.set("tags", json!(&own | intent.default_tags));
        wanted
    }

    /// The configuration to compare and to update to, given what `ignore_changes` names.
    pub(crate) fn heeded(&self, intent: Intent<'_>, ignored: &Ignored, record: &Record) -> Value {
        // Every live value must show here, also those that the files do not mention.
        let bare = Intent {
            config: &Value::NULL,
            ..intent
        };
        ignored.overlay(intent.config, &self.attributes(bare, &record.fields))
    }

    /// The attributes of an object with these fields, spelt as in the files wherever they agree.
    pub(crate) fn attributes(&self, intent: Intent<'_>, fields: &Fields) -> Value {
        let mut attributes = self.schema().empty_value();
        if self.takes_tags() {
            attributes = attributes.with("tags_all", Value::string_set(fields.tags()));
        }
        for field in self.fields() {
            let declared = intent.config.get(field.argument);
            let agrees = field.is_set(declared)
                && declared.is_wholly_known()
                && field.encode(declared).unmet_by(fields).is_empty();
            let value = match field.kind {
                Kind::Tags => {
                    let implied = &intent.all_default_tags() - &field::tags(declared);
                    Value::string_set(&fields.tags() - &implied)
                }
                _ if agrees => declared.clone(),
                _ => field.decode(fields),
            };
            attributes = attributes.with(field.argument, value);
        }
        for field in self.origin {
            let stored = intent
                .stored
                .map(|stored| stored.attributes.get(field.argument));
            // An imported object takes the files' word for where it came from.
            let declared = Some(intent.config.get(field.argument));
            let value = if self.knows_origin(intent.stored) {
                stored
            } else {
                declared
            };
            let known = value.filter(|value| !value.is_unknown() && !value.is_null());
            attributes = attributes.with(
                field.argument,
                known.cloned().unwrap_or(Value::null(field.ty())),
            );
        }
        attributes
    }

    pub(crate) fn knows_origin(&self, stored: Option<&Object>) -> bool {
        stored.is_some_and(|stored| self.pool(&stored.attributes).is_some())
    }

    pub(crate) fn object(&self, intent: Intent<'_>, record: &Record) -> Object {
        let mut attributes = self
            .attributes(intent, &record.fields)
            .with("id", record.id.to_string());
        for field in self.fields().filter(|field| field.usage == Usage::Computed) {
            attributes = attributes.with(field.argument, field.read(record));
        }
        Object::new(attributes).with_private(&Private {
            identity: record.identity(),
            default_tags: &intent.all_default_tags() & &record.fields.tags(),
        })
    }

    /// The record that a stored object describes, for a plan that reads nothing.
    pub(crate) fn recall(&self, stored: &Object) -> Result<Record, Problem> {
        let mut fields = Fields::default();
        for field in self.fields() {
            let value = stored.attributes.get(field.argument);
            let encoded = field.encode(value);
            // Arguments can share a field, which one that is not set must not erase.
            fields = if field.is_set(value) {
                fields.and(&encoded)
            } else {
                encoded.and(&fields)
            };
        }
        fields.set(
            "tags",
            json!(&fields.tags() | &field::tags(stored.attributes.get("tags_all"))),
        );
        Ok(Record {
            id: stored_id(stored)?,
            fields,
            raw: json!({}),
        })
    }

    /// Whether the record under a stored object's id is still that object.
    pub(crate) fn owns(&self, stored: &Object, record: &Record) -> Result<bool, Problem> {
        Ok(match stored.private::<Private>()? {
            Some(private) => private.identity == record.identity(),
            // Terraform's state holds no fingerprint.
            None if self.is_primary_ip() => true,
            None => {
                self.recall(stored)?.fields.get(self.model.key) == record.fields.get(self.model.key)
            }
        })
    }

    /// Whether it may be doubled by another that says the same.
    pub(crate) fn is_shared(&self, fields: &Fields) -> bool {
        matches!(self.uniqueness, Uniqueness::HostInVrf { shared_roles } if shared_roles.contains(&fields.text("role")))
    }
}

pub(crate) fn stored_id(stored: &Object) -> Result<u64, Problem> {
    let id = stored
        .attributes
        .get("id")
        .as_str()
        .and_then(|id| id.parse().ok());
    id.ok_or_else(|| {
        Problem::error("the stored object has no NetBox id")
            .hint("forget it with `underpin state rm`, and import it again")
    })
}

/// Everything that is wrong with a body, as far as it is known.
pub(crate) fn check(fields: &[&Field], rules: &[Rule], config: &Value) -> Vec<Problem> {
    let broken = |rule: &Rule| {
        let names = match *rule {
            Rule::ExactlyOne(names)
            | Rule::AtMostOne(names)
            | Rule::AtLeastOne(names)
            | Rule::Together(names) => names,
            Rule::Custom(check) => return check(config),
        };
        let members = fields
            .iter()
            .filter(|field| names.contains(&field.argument));
        let set: Vec<_> = members
            .filter(|field| field.is_set(config.get(field.argument)))
            .collect();
        // An unknown value may yet turn out null.
        let surely = set
            .iter()
            .filter(|field| !config.get(field.argument).is_unknown())
            .count();
        let demand = match rule {
            Rule::ExactlyOne(_) if surely > 1 || set.is_empty() => "exactly one",
            Rule::AtMostOne(_) if surely > 1 => "at most one",
            Rule::AtLeastOne(_) if set.is_empty() => "at least one",
            Rule::Together(_) if surely > 0 && set.len() < names.len() => "all or none",
            _ => return None,
        };
        let problem = Problem::error(format!("set {demand} of `{}`", names.join("`, `")));
        Some(
            set.iter()
                .fold(problem, |problem, field| problem.at(field.argument)),
        )
    };
    let invalid = fields
        .iter()
        .filter_map(|field| field.check(config.get(field.argument)).err());
    invalid.chain(rules.iter().filter_map(broken)).collect()
}
