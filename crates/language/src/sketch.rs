//! What the text alone says about resources: which arguments they are given, and which of their
//! attributes are read.

use std::collections::BTreeSet;

use underpin_values::{NestedBlock, Nesting, Schema, Type};

use crate::address::{Mode, ProviderSource, ResourceAddress};
use crate::config::{Configuration, Module, Resource};
use crate::eval::{Reference, Use, Uses, provider_function};
use crate::syntax::{Access, AccessKind, Body};

impl Configuration {
    /// The resource and data source types of this provider that any block has.
    pub fn types_of(&self, source: &ProviderSource) -> BTreeSet<(Mode, String)> {
        let mut types = BTreeSet::new();
        for module in self.tree.iter().map(|branch| &branch.module) {
            let is_its =
                |it: &&Resource| module.source_of(&it.provider.local, self.root()) == *source;
            let resources = module.resources.iter().filter(is_its);
            types.extend(resources.map(|it| (it.mode, it.type_name.text.clone())));
        }
        types
    }

    /// Whether the text of any module calls one. Template files are not looked into.
    pub fn calls_functions_of(&self, source: &ProviderSource) -> bool {
        self.tree.iter().map(|branch| &branch.module).any(|module| {
            let called = uses(module).filter_map(|used| match used {
                Use::Function(name) => provider_function(name),
                Use::Name { .. } => None,
            });
            let mut sources =
                called.filter_map(|(local, _)| module.required_source(local, self.root()));
            sources.any(|called| called == *source)
        })
    }

    /// A schema that admits whatever the files write in blocks of this type.
    pub fn sketch_type(&self, source: &ProviderSource, mode: Mode, type_name: &str) -> Schema {
        let mut schema = Schema::new();
        for branch in &self.tree {
            for resource in &branch.module.resources {
                if (resource.mode, resource.type_name.text.as_str()) == (mode, type_name)
                    && branch
                        .module
                        .source_of(&resource.provider.local, self.root())
                        == *source
                {
                    admit(&mut schema, &resource.body);
                }
            }
        }
        schema
    }

    /// A schema that admits whatever the files write in this provider's blocks.
    pub fn sketch_provider(&self, source: &ProviderSource) -> Schema {
        let mut schema = Schema::new();
        for branch in &self.tree {
            for block in &branch.module.providers {
                if branch.module.source_of(&block.name.local, self.root()) == *source {
                    admit(&mut schema, &block.body);
                }
            }
        }
        for attribute in schema.attributes.values_mut() {
            attribute.sensitive = true;
        }
        schema
    }

    /// The attributes of a resource that some expression reads. `None` means any: a whole object is
    /// handed on, and may be taken apart anywhere.
    pub fn referenced_attributes(&self, address: &ResourceAddress) -> Option<BTreeSet<String>> {
        let (_, resource) = self.resource(address)?;
        let holds_it =
            |module: &&Module| (module.resources.iter()).any(|each| std::ptr::eq(each, resource));
        let module = self.tree.iter().map(|it| &*it.module).find(holds_it)?;
        let by_name = uses(module).filter_map(|used| match used {
            Use::Name { root, steps, span } => Reference::parse(root, steps, span)
                .ok()
                .filter(|reference| reference.target == resource.target())
                .map(|reference| reference.steps),
            Use::Function(_) => None,
        });
        let as_self = uses_after_creation(resource).filter_map(|used| match used {
            Use::Name {
                root: "self",
                steps,
                ..
            } => Some(steps),
            _ => None,
        });
        by_name.chain(as_self).map(first_attribute).collect()
    }
}

impl Module {
    /// A module may call the functions only of the providers that it requires by name.
    pub(crate) fn required_source(&self, local: &str, root: &Module) -> Option<ProviderSource> {
        (self.required_providers.contains_key(local)).then(|| self.source_of(local, root))
    }
}

fn admit(schema: &mut Schema, body: &Body) {
    for argument in &body.arguments {
        *schema = std::mem::take(schema).optional(&argument.name.text, Type::Any);
    }
    for block in &body.blocks {
        let nested = schema.blocks.entry(block.produces().text.clone());
        let nested = nested.or_insert_with(|| NestedBlock {
            nesting: Nesting::List,
            min: 0,
            max: None,
            schema: Schema::new(),
        });
        let content = block.body.blocks.first().filter(|_| block.is_dynamic());
        admit(&mut nested.schema, &content.unwrap_or(block).body);
    }
}

/// Past the instance's key, if there is one.
fn first_attribute(steps: &[Access]) -> Option<String> {
    steps.iter().find_map(|step| match &step.kind {
        AccessKind::Attribute(name) => Some(name.clone()),
        AccessKind::Splat(within) => first_attribute(within),
        AccessKind::Index(_) => None,
    })
}

/// All that a module evaluates. `depends_on` reads nothing.
fn uses(module: &Module) -> impl Iterator<Item = Use<'_>> {
    let (resources, calls, outputs) = (&module.resources, &module.calls, &module.outputs);
    let arguments = (calls.iter().flat_map(|call| &call.arguments)).chain(&module.locals);
    let metas = (resources.iter().map(|it| &it.meta)).chain(calls.iter().map(|it| &it.meta));
    let conditions = (resources.iter().flat_map(|it| &it.preconditions))
        .chain(outputs.iter().flat_map(|it| &it.preconditions))
        .chain(module.checks.iter().flat_map(|it| &it.assertions));
    let rules = module.variables.iter().flat_map(|it| &it.rules);
    let expressions = (arguments.map(|argument| &argument.value))
        .chain(outputs.iter().map(|output| &output.value))
        .chain(metas.filter_map(|meta| meta.repetition.expression()))
        .chain(conditions.flat_map(|it| [&it.test, &it.message]))
        .chain(rules.flat_map(|it| [&it.condition, &it.message]));
    let bodies =
        (resources.iter().map(|it| &*it.body)).chain(module.providers.iter().map(|it| &it.body));
    (expressions.flat_map(Uses::in_expression))
        .chain(bodies.flat_map(Uses::in_body))
        .chain(resources.iter().flat_map(uses_after_creation))
}

/// The places that have `self`.
fn uses_after_creation(resource: &Resource) -> impl Iterator<Item = Use<'_>> {
    let provisioners = &resource.provisioning.provisioners;
    let connections = (provisioners.iter().map(|it| &it.connection))
        .chain([&resource.provisioning.connection])
        .flatten();
    let bodies = (provisioners.iter().map(|it| &it.body)).chain(connections.map(|it| &it.body));
    let conditions = (resource.postconditions.iter()).flat_map(|it| [&it.test, &it.message]);
    (bodies.flat_map(Uses::in_body)).chain(conditions.flat_map(Uses::in_expression))
}
