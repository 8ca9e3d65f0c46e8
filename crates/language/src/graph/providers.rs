//! Which `provider` block, in which module, serves a resource.

use super::{Layout, Need, ProviderChoice, provider_item};
use crate::address::ProviderSource;
use crate::config::{Configuration, Module, ModuleCall, ProviderBlock, ProviderName};
use crate::diagnostic::{Outcome, Report};

fn source_in(configuration: &Configuration, branch: usize, name: &ProviderName) -> ProviderSource {
    configuration.tree[branch]
        .module
        .source_of(&name.local, configuration.root())
}

/// Looks in the module itself, then at what its call passes, then, for a default configuration,
/// at what the caller has.
pub(super) fn choose(
    configuration: &Configuration,
    layouts: &[Layout],
    mut branch: usize,
    wanted: &ProviderName,
) -> Outcome<ProviderChoice> {
    let source = source_in(configuration, branch, wanted);
    let mut alias = &wanted.alias;
    for up in 0.. {
        let fits = |name: &ProviderName| {
            name.alias == *alias && source_in(configuration, branch, name) == source
        };
        let mut blocks = configuration.tree[branch].module.providers.iter();
        if let Some(block) =
            blocks.find(|block| fits(&block.name) && configuration.configures(branch, block))
        {
            let item = layouts[branch].names[&provider_item(&block.name)];
            return Ok(ProviderChoice {
                source,
                alias: alias.clone(),
                block: Some(Need { up, item }),
            });
        }
        let Some((caller, call)) = configuration.call_of(branch) else {
            break;
        };
        match call.providers.iter().find(|(inner, _)| fits(inner)) {
            Some((_, outer)) => alias = &outer.alias,
            None if alias.is_some() => break,
            None => {}
        }
        branch = caller;
    }
    let Some(alias) = alias else {
        return Ok(ProviderChoice {
            source,
            alias: None,
            block: None,
        });
    };
    // A module that is meant to be called can be validated without a caller.
    let mut expected = configuration.root().expected_providers();
    if branch == 0
        && expected.any(|name| {
            name.alias.as_ref() == Some(alias) && source_in(configuration, 0, name) == source
        })
    {
        return Ok(ProviderChoice {
            source,
            alias: Some(alias.clone()),
            block: None,
        });
    }
    let error = wanted
        .span
        .error(format!("there is no provider configuration `{wanted}`"));
    Err(Box::new(match configuration.call_of(branch) {
        Some((_, call)) => error.hint(format!(
            "pass it in `providers` of the module call at {}",
            call.header
        )),
        None => {
            let declared = configuration
                .root()
                .providers
                .iter()
                .map(|block| block.name.to_string());
            error
                .hint(format!("add a provider block with `alias = \"{alias}\"`"))
                .suggest(&wanted.to_string(), declared)
        }
    }))
}

/// One entry of a call's `providers`; each side is a name and the branch that it is read in.
pub(super) fn check_passed(
    configuration: &Configuration,
    layouts: &[Layout],
    (child, inner): (usize, &ProviderName),
    (caller, outer): (usize, &ProviderName),
) -> Outcome<()> {
    let (expected, given) = (
        source_in(configuration, child, inner),
        choose(configuration, layouts, caller, outer)?.source,
    );
    if expected != given {
        return Err(outer
            .span
            .error(format!(
                "the module takes `{inner}` to be {expected}, but `{outer}` is {given}"
            ))
            .into());
    }
    let mut own = configuration.tree[child]
        .module
        .providers
        .iter()
        .filter(|block| !block.is_empty());
    match own.find(|block| block.name.is(inner)) {
        Some(block) => Err(inner
            .span
            .error(format!(
                "`{inner}` cannot be passed, because the module configures it at {}",
                block.name.span
            ))
            .into()),
        None => Ok(()),
    }
}

/// The `configuration_aliases` of a called module that it is not given.
pub(super) fn check_expected(call: &ModuleCall, module: &Module, report: &mut Report) {
    let passed = || call.providers.iter().map(|(inner, _)| inner);
    let own = || module.providers.iter().filter(|block| !block.is_empty());
    for name in module
        .expected_providers()
        .filter(|name| name.alias.is_some())
    {
        if !passed()
            .chain(own().map(|block| &block.name))
            .any(|given| given.is(name))
        {
            let summary = format!("the module needs the provider configuration `{name}`");
            let hint = format!("add `{name} = ...` to `providers`");
            let detail = format!("It asks for it at {}.", name.span);
            report.push(call.header.error(summary).detail(detail).hint(hint));
        }
    }
}

pub(super) fn check_block(
    configuration: &Configuration,
    branch: usize,
    block: &ProviderBlock,
) -> Outcome<()> {
    let source = source_in(configuration, branch, &block.name);
    let mut earlier = configuration.tree[branch]
        .module
        .providers
        .iter()
        .take_while(|other| !std::ptr::eq(*other, block));
    if let Some(first) = earlier.find(|other| {
        other.name.alias == block.name.alias
            && source_in(configuration, branch, &other.name) == source
    }) {
        let error = block.name.span.error(format!(
            "{source} is already configured at {}",
            first.name.span
        ));
        return Err(error.hint("give one of the two an `alias`").into());
    }
    // Removing an instance of such a module would take away the settings needed to destroy it.
    match configuration.repetition_above(branch) {
        Some(repetition) if !block.is_empty() => {
            let error = block
                .name
                .span
                .error("a module with `count` or `for_each` cannot configure a provider");
            Err(error
                .detail(format!("The module is repeated at {}.", repetition.span))
                .hint("move this block to the root module")
                .into())
        }
        _ => Ok(()),
    }
}
