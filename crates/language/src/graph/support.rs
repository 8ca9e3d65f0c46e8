//! Names each provider and type that Underpin lacks, once, where it is first used.

use std::collections::HashSet;

use crate::address::{Mode, ProviderSource};
use crate::body::Schemas;
use crate::config::{Configuration, ProviderName, Resource};
use crate::diagnostic::{Diagnostic, Report};

pub(super) fn report(configuration: &Configuration, schemas: &dyn Schemas, report: &mut Report) {
    let root = configuration.root();
    let modules = || configuration.tree.iter().map(|branch| &*branch.module);
    let (mut types, mut providers) = (HashSet::new(), HashSet::new());
    for module in modules() {
        for resource in &module.resources {
            let source = module.source_of(&resource.provider.local, root);
            let name = &resource.type_name.text;
            if schemas.resource(&source, resource.mode, name).is_none()
                && types.insert((source.clone(), resource.mode, name))
            {
                report.push(unsupported_type(schemas, &source, resource));
                providers.insert(source);
            }
        }
    }
    // A provider's block is blamed only where none of its types was.
    for (position, module) in modules().enumerate() {
        for block in &module.providers {
            let source = module.source_of(&block.name.local, root);
            if configuration.configures(position, block)
                && schemas.provider(&source).is_none()
                && providers.insert(source.clone())
            {
                let mut error =
                    Diagnostic::error(format!("the provider {source} is not supported"));
                error.location = Some(block.location());
                report.push(ask_for_source(error, &source, &block.name));
            }
        }
    }
}

fn unsupported_type(
    schemas: &dyn Schemas,
    source: &ProviderSource,
    resource: &Resource,
) -> Diagnostic {
    let (name, noun) = (&resource.type_name, resource.mode.noun());
    let error = name
        .span
        .error(format!("the {noun} type `{}` is not supported", name.text));
    let has_types = |mode| !schemas.type_names(source, mode).is_empty();
    if !has_types(Mode::Managed) && !has_types(Mode::Data) {
        let error = error.detail(format!("The provider {source} is not supported."));
        return ask_for_source(error, source, &resource.provider);
    }
    let supported = schemas.type_names(source, resource.mode);
    let listing = if supported.is_empty() {
        "none".to_owned()
    } else {
        supported.join(", ")
    };
    error
        .detail(format!(
            "Of the {noun}s of {source}, Underpin supports {listing}."
        ))
        .suggest(&name.text, supported)
}

fn ask_for_source(error: Diagnostic, source: &ProviderSource, name: &ProviderName) -> Diagnostic {
    if *source != ProviderSource::implied_by(&name.local) {
        return error;
    }
    error.hint(format!(
        "if another provider is meant, give the `source` of `{}` in `required_providers`",
        name.local
    ))
}
