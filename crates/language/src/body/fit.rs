//! How well files fit a schema, for telling which version of a provider they are written for.

use std::collections::BTreeMap;

use underpin_values::Schema;

use crate::address::{Mode, ProviderSource};
use crate::body::{Lifecycle, check};
use crate::config::Configuration;
use crate::diagnostic::{Diagnostic, Report, Severity};
use crate::syntax::Body;

impl Configuration {
    /// What these schemas of a provider would refuse in the files, whatever the variables hold.
    /// Resource types without a schema are passed over.
    pub fn misfits(
        &self,
        source: &ProviderSource,
        settings: &Schema,
        resources: &BTreeMap<String, Schema>,
    ) -> Vec<Diagnostic> {
        let mut report = Report::default();
        for module in self.tree.iter().map(|branch| &branch.module) {
            let is_its = |local: &str| module.source_of(local, &self.tree[0].module) == *source;
            for block in module.providers.iter().filter(|it| is_its(&it.name.local)) {
                let name = &block.name;
                check(&block.body, settings, &name.local, &name.span, &mut report);
            }
            for resource in &module.resources {
                let (type_name, body) = (&resource.type_name.text, &resource.body);
                if let Some(schema) = resources.get(type_name)
                    && resource.mode == Mode::Managed
                    && is_its(&resource.provider.local)
                {
                    check(body, schema, type_name, &resource.header, &mut report);
                    check_literals(body, schema, &mut report);
                    Lifecycle::of(resource, schema, &mut report);
                }
            }
        }
        let mut found = report.take();
        found.retain(|it| it.severity == Severity::Error);
        found
    }
}

fn check_literals(body: &Body, schema: &Schema, report: &mut Report) {
    let body = &*body.shaped(schema);
    for argument in &body.arguments {
        let name = &argument.name;
        if let Some(attribute) = schema.attributes.get(&name.text)
            && let Some(value) = argument.value.literal()
            && value.convert(&attribute.ty).is_err()
        {
            let summary = format!("`{}` cannot hold this value", name.text);
            report.push(name.span.error(summary).conceal_if(attribute.sensitive));
        }
    }
    for block in &body.blocks {
        let content = match block.body.blocks.first() {
            Some(content) if block.is_dynamic() => content,
            _ => block,
        };
        if let Some(nested) = schema.blocks.get(&block.produces().text) {
            check_literals(&content.body, &nested.schema, report);
        }
    }
}
