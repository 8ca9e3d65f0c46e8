//! What must be evaluated in each module, and what each of those things waits for.
//!
//! The graph is built once from the text and the schemas. Every instance of a module gets a copy of
//! its branch's items, so an edge within a module never joins two instances of it.

mod cycles;
mod providers;
mod support;
mod targets;
mod wiring;

use std::collections::HashMap;
use std::sync::Arc;

use crate::address::{Pattern, Piece, ProviderSource};
use crate::body::{Lifecycle, Schemas};
use crate::config::{Configuration, Module, Rule};
use crate::diagnostic::Report;
use crate::eval::{Reference, Target, Use, Uses};
use crate::moves::{self, Statement};
use crate::source::Span;
use crate::syntax::Expr;
use cycles::Vertex;

pub(crate) struct Graph {
    /// One for each branch of the configuration's tree.
    pub(crate) layouts: Vec<Layout>,
    pub(crate) has_cycle: bool,
}

#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) items: Vec<Item>,
    names: HashMap<String, usize>,
    /// For each module call, the items that collect from its instances, each with the item that it
    /// awaits in all of them.
    pub(crate) collectors: Vec<Vec<(usize, usize)>>,
}

pub(crate) struct Item {
    /// As a reference spells it, if it can be referred to.
    pub(crate) name: String,
    pub(crate) task: Task,
    pub(crate) needs: Vec<Need>,
    /// An error was reported, and evaluating the item would only repeat it.
    pub(crate) broken: bool,
    /// Present for every resource that is supported and not broken.
    pub(crate) binding: Option<Binding>,
    /// The `moved` blocks that take this resource or call, or instances of it, elsewhere.
    pub(crate) vacated_by: Vec<Statement>,
    pub(crate) reach: Reach,
    span: Option<Span>,
}

/// In which instances a walk evaluates an item.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Nothing,
    Targets,
    Everything,
}

/// The numbers are positions in the module's lists.
#[derive(Clone, Copy)]
pub(crate) enum Task {
    Variable(usize),
    /// Those of a variable's rules that read other values, which may in turn read the variable.
    Rules(usize),
    Local(usize),
    Output(usize),
    Provider(usize),
    Resource(usize),
    Check(usize),
    Import(usize),
    /// A `removed` block, which is only checked.
    Removal(usize),
    /// Makes the instances of a module call.
    Expand(usize),
    /// The value of a module call, with all its outputs or just one.
    Collect {
        call: usize,
        output: Option<usize>,
    },
    /// Done when everything in the module is.
    Finish,
}

/// An item of the same module instance, or of the one that many levels `up`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Need {
    pub(crate) up: usize,
    pub(crate) item: usize,
}

pub(crate) struct Binding {
    pub(crate) provider: ProviderChoice,
    pub(crate) lifecycle: Arc<Lifecycle>,
    /// Those of a data source's needs whose changes it must not be read before.
    pub(crate) read_after: Vec<Need>,
}

pub(crate) struct ProviderChoice {
    pub(crate) source: ProviderSource,
    pub(crate) alias: Option<String>,
    /// `None` for a default configuration that no block describes.
    pub(crate) block: Option<Need>,
}

const FINISH: &str = "(everything)";

impl Graph {
    pub(crate) fn build(
        configuration: &Configuration,
        schemas: &dyn Schemas,
        report: &mut Report,
    ) -> Self {
        support::report(configuration, schemas, report);
        let mut layouts: Vec<Layout> = configuration
            .tree
            .iter()
            .map(|branch| Layout::declare(&branch.module))
            .collect();
        for (position, branch) in configuration.tree.iter().enumerate() {
            for (call, child) in branch.children.iter().enumerate() {
                let collectors = collectors(&mut layouts, position, *child, call, configuration);
                layouts[position].collectors.push(collectors);
            }
        }
        for branch in 0..layouts.len() {
            for item in 0..layouts[branch].items.len() {
                let errors_before = report.errors();
                let (needs, binding) = wiring::wire(
                    configuration,
                    schemas,
                    &layouts,
                    branch,
                    layouts[branch].items[item].task,
                    report,
                );
                let item = &mut layouts[branch].items[item];
                (item.needs, item.binding, item.broken) = (
                    needs,
                    binding,
                    report.errors() > errors_before || report.is_full(),
                );
            }
        }
        let has_cycle = cycles::report(configuration, &layouts, report);
        let mut graph = Self { layouts, has_cycle };
        for statement in moves::statements(configuration, report) {
            if let Some((branch, item)) = graph.find(configuration, &statement.from) {
                graph.layouts[branch].items[item].vacated_by.push(statement);
            }
        }
        graph
    }

    /// The resource that a pattern names, or what makes the instances of its module.
    fn find(&self, configuration: &Configuration, pattern: &Pattern) -> Option<Vertex> {
        let branch = configuration.branch_holding(0, pattern)?;
        Some((branch, block_item(&self.layouts[branch], pattern)?))
    }

    /// Checks an expression as if it stood in the root module.
    pub(crate) fn check_names(
        &self,
        configuration: &Configuration,
        schemas: &dyn Schemas,
        expression: &Expr,
        report: &mut Report,
    ) {
        wiring::Wiring::new(configuration, schemas, &self.layouts, 0, report)
            .expression(expression);
    }

    /// Refuses to run a root module that leaves an aliased provider for a caller to configure.
    pub(crate) fn require_provider_blocks(&self, report: &mut Report) {
        for item in self.layouts.iter().flat_map(|layout| &layout.items) {
            if let (Some(Binding { provider, .. }), Some(header)) = (&item.binding, &item.span)
                && let (Some(alias), None) = (&provider.alias, provider.block)
            {
                let error = header.error(format!("no provider block has `alias = \"{alias}\"`"));
                report.push(error.hint("add one, or call this module from another that passes it"));
            }
        }
    }
}

/// The item of the last block in a pattern.
fn block_item(layout: &Layout, pattern: &Pattern) -> Option<usize> {
    match pattern.blocks().next_back()? {
        Piece::Call(name) => layout.names.get(&expansion_item(name)).copied(),
        Piece::Resource(mode, type_name, name) => layout.find(Target::Resource {
            mode: *mode,
            type_name,
            name,
        }),
        Piece::Key(_) | Piece::AnyKey => None,
    }
}

/// Adds to a caller's layout the items through which it reads a module.
fn collectors(
    layouts: &mut [Layout],
    caller: usize,
    child: usize,
    call: usize,
    configuration: &Configuration,
) -> Vec<(usize, usize)> {
    let block = &configuration.tree[caller].module.calls[call];
    let outputs = configuration.tree[child].module.outputs.iter().enumerate();
    let parts = outputs
        .map(|(position, output)| (Some(position), Some(output.name.as_str())))
        .chain([(None, None)]);
    parts
        .map(|(output, name)| {
            let awaited = name.map_or(layouts[child].names[FINISH], |name| {
                layouts[child].output(name)
            });
            let target = Target::Module {
                name: &block.name,
                output: name,
            };
            (
                layouts[caller].add(target, Task::Collect { call, output }, Some(&block.header)),
                awaited,
            )
        })
        .collect()
}

impl Layout {
    fn declare(module: &Module) -> Self {
        let mut layout = Self::default();
        for (position, variable) in module.variables.iter().enumerate() {
            layout.add(
                Target::Variable(&variable.name),
                Task::Variable(position),
                Some(&variable.header),
            );
            if variable
                .rules
                .iter()
                .any(|rule| !reads_only(rule, &variable.name))
            {
                layout.add(
                    format_args!("(validation of var.{})", variable.name),
                    Task::Rules(position),
                    Some(&variable.header),
                );
            }
        }
        for (position, local) in module.locals.iter().enumerate() {
            layout.add(
                Target::Local(&local.name.text),
                Task::Local(position),
                Some(&local.name.span),
            );
        }
        for (position, block) in module.providers.iter().enumerate() {
            layout.add(
                provider_item(&block.name),
                Task::Provider(position),
                Some(&block.name.span),
            );
        }
        for (position, resource) in module.resources.iter().enumerate() {
            layout.add(
                resource.target(),
                Task::Resource(position),
                Some(&resource.header),
            );
        }
        for (position, check) in module.checks.iter().enumerate() {
            let name = format_args!("check[{}]", check.name);
            layout.add(name, Task::Check(position), Some(&check.header));
        }
        for (position, import) in module.imports.iter().enumerate() {
            layout.add(
                import_item(position),
                Task::Import(position),
                Some(&import.header),
            );
        }
        for (position, removed) in module.removals.iter().enumerate() {
            let name = format_args!("removed[{position}]");
            layout.add(name, Task::Removal(position), Some(&removed.header));
        }
        for (position, call) in module.calls.iter().enumerate() {
            layout.add(
                expansion_item(&call.name),
                Task::Expand(position),
                Some(&call.header),
            );
        }
        for (position, output) in module.outputs.iter().enumerate() {
            layout.add(
                output_item(&output.name),
                Task::Output(position),
                Some(&output.header),
            );
        }
        layout.add(FINISH, Task::Finish, None);
        layout
    }

    fn add(&mut self, name: impl ToString, task: Task, span: Option<&Span>) -> usize {
        let (name, position) = (name.to_string(), self.items.len());
        self.names.insert(name.clone(), position);
        self.items.push(Item {
            name,
            task,
            needs: Vec::new(),
            broken: false,
            binding: None,
            vacated_by: Vec::new(),
            reach: Reach::Everything,
            span: span.cloned(),
        });
        position
    }

    pub(crate) fn find(&self, target: Target) -> Option<usize> {
        self.names.get(&target.to_string()).copied()
    }

    /// The item of an output that the module declares.
    pub(crate) fn output(&self, name: &str) -> usize {
        self.names[&output_item(name)]
    }
}

// These names are such that no reference spells them.

fn output_item(name: &str) -> String {
    format!("output[{name}]")
}

fn provider_item(name: impl std::fmt::Display) -> String {
    format!("provider[{name}]")
}

fn import_item(position: usize) -> String {
    format!("import[{position}]")
}

fn expansion_item(call: &str) -> String {
    format!("module.{call} (its instances)")
}

fn rule_uses(rule: &Rule) -> impl Iterator<Item = Use<'_>> {
    Uses::in_expression(&rule.condition)
        .into_iter()
        .chain(Uses::in_expression(&rule.message))
}

fn is_variable(used: &Use, variable: &str) -> bool {
    let Use::Name { root, steps, span } = used else {
        return false;
    };
    matches!(Reference::parse(root, steps, span), Ok(Reference { target: Target::Variable(name), .. }) if name == variable)
}

/// Whether a rule reads nothing but its own variable, so that it can run before anything else does.
pub(crate) fn reads_only(rule: &Rule, variable: &str) -> bool {
    rule_uses(rule).all(|used| matches!(used, Use::Function(_)) || is_variable(&used, variable))
}
