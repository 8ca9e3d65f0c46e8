//! Finds what one item waits for, and checks every name that it uses.

mod lifecycle;

use underpin_values::Schema;

use super::providers::{self, choose};
use super::{Binding, Layout, Need, Task, expansion_item, is_variable, reads_only, rule_uses};
use crate::address::{Mode, ProviderSource};
use crate::body::{self, Lifecycle, Schemas};
use crate::config::{
    Configuration, Meta, Module, ModuleCall, ProviderBlock, ProviderName, Repetition, Resource,
    Variable,
};
use crate::diagnostic::{Outcome, Report};
use crate::eval::{
    Reference, Target, Use, Uses, check_function, provider_function, undeclared_provider,
};
use crate::source::Span;
use crate::syntax::{Access, AccessKind, Expr, Kind};

pub(super) fn wire(
    configuration: &Configuration,
    schemas: &dyn Schemas,
    layouts: &[Layout],
    branch: usize,
    task: Task,
    report: &mut Report,
) -> (Vec<Need>, Option<Binding>) {
    let mut wiring = Wiring::new(configuration, schemas, layouts, branch, report);
    let module = wiring.module();
    if let Some((caller, call)) = configuration.call_of(branch) {
        wiring.needs.push(Need {
            up: 1,
            item: layouts[caller].names[&expansion_item(&call.name)],
        });
    }
    let mut binding = None;
    match task {
        Task::Variable(position) => wiring.variable(&module.variables[position]),
        Task::Rules(position) => wiring.uses(
            module.variables[position].rules.iter().flat_map(rule_uses),
            &Repetition::Once,
        ),
        Task::Local(position) => wiring.expression(&module.locals[position].value),
        Task::Output(position) => {
            wiring.expression(&module.outputs[position].value);
            wiring.depends_on(&module.outputs[position].depends_on);
            wiring.conditions(&module.outputs[position].preconditions, &Repetition::Once);
        }
        Task::Check(position) => {
            wiring.check = Some(&module.checks[position].name);
            wiring.conditions(&module.checks[position].assertions, &Repetition::Once);
        }
        Task::Import(position) => wiring.import(&module.imports[position]),
        Task::Removal(position) => wiring.removal(&module.removals[position]),
        Task::Provider(position) => wiring.provider(&module.providers[position]),
        Task::Resource(position) => binding = wiring.resource(&module.resources[position]),
        Task::Expand(position) => wiring.call(
            &module.calls[position],
            configuration.tree[branch].children[position],
        ),
        Task::Collect { call, .. } => {
            wiring.need(layouts[branch].names[&expansion_item(&module.calls[call].name)])
        }
        Task::Finish => {
            for (position, item) in layouts[branch].items.iter().enumerate() {
                let is_awaited = match item.task {
                    // A check never holds anything up.
                    Task::Resource(position) => module.resources[position].check.is_none(),
                    task => matches!(task, Task::Output(_) | Task::Collect { output: None, .. }),
                };
                if is_awaited {
                    wiring.need(position);
                }
            }
        }
    }
    wiring.needs.sort_unstable();
    wiring.needs.dedup();
    (wiring.needs, binding)
}

pub(super) struct Wiring<'a> {
    configuration: &'a Configuration,
    schemas: &'a dyn Schemas,
    layouts: &'a [Layout],
    /// Where names are looked up, and how far above the item's own module that is.
    branch: usize,
    up: usize,
    /// What `self` is, where there is one.
    own: Option<&'a Resource>,
    /// The `check` block whose data source can be read here.
    check: Option<&'a str>,
    needs: Vec<Need>,
    report: &'a mut Report,
}

impl<'a> Wiring<'a> {
    pub(super) fn new(
        configuration: &'a Configuration,
        schemas: &'a dyn Schemas,
        layouts: &'a [Layout],
        branch: usize,
        report: &'a mut Report,
    ) -> Self {
        Self {
            configuration,
            schemas,
            layouts,
            branch,
            up: 0,
            own: None,
            check: None,
            needs: Vec::new(),
            report,
        }
    }

    fn module(&self) -> &'a Module {
        &self.configuration.tree[self.branch].module
    }

    fn source_of(&self, name: &ProviderName) -> ProviderSource {
        self.module()
            .source_of(&name.local, self.configuration.root())
    }

    fn need(&mut self, item: usize) {
        self.needs.push(Need { up: self.up, item });
    }

    fn variable(&mut self, variable: &Variable) {
        let own_rules = variable
            .rules
            .iter()
            .filter(|rule| reads_only(rule, &variable.name));
        self.uses(
            own_rules
                .flat_map(rule_uses)
                .filter(|used| !is_variable(used, &variable.name)),
            &Repetition::Once,
        );
        let Some((caller, call)) = self.configuration.call_of(self.branch) else {
            return;
        };
        (self.branch, self.up) = (caller, 1);
        match call.argument(&variable.name) {
            Some(value) => self.uses(Uses::in_expression(value), &call.meta.repetition),
            None if variable.default.is_none() => {
                let error = call
                    .header
                    .error(format!("the module needs the argument `{}`", variable.name));
                self.report.push(error.detail(format!(
                    "The variable, declared at {}, has no default.",
                    variable.header
                )));
            }
            None => {}
        }
    }

    fn provider(&mut self, block: &ProviderBlock) {
        self.uses(Uses::in_body(&block.body), &Repetition::Once);
        let source = self.source_of(&block.name);
        if self.configuration.configures(self.branch, block) {
            let (owner, header) = (format!("provider {}", block.name), &block.name.span);
            let schemas = [
                self.schemas.provider(&source),
                self.schemas.bridged_provider(&source),
            ];
            for schema in schemas.into_iter().flatten() {
                body::check(&block.body, schema, &owner, header, self.report);
            }
        }
        self.report.ok(providers::check_block(
            self.configuration,
            self.branch,
            block,
        ));
    }

    fn resource(&mut self, resource: &'a Resource) -> Option<Binding> {
        self.meta(&resource.meta);
        self.uses(Uses::in_body(&resource.body), &resource.meta.repetition);
        self.lifecycle(resource);
        self.await_imports(resource);
        let schema = self.schema_of(resource)?;
        let read_after = match resource.mode {
            Mode::Data => self.read_after(resource),
            Mode::Managed => Vec::new(),
        };
        body::check(
            &resource.body,
            schema,
            &resource.type_name.text,
            &resource.header,
            self.report,
        );
        let lifecycle = Lifecycle::of(resource, schema, self.report).into();
        let provider = self.report.ok(choose(
            self.configuration,
            self.layouts,
            self.branch,
            &resource.provider,
        ))?;
        self.needs.extend(provider.block);
        Some(Binding {
            provider,
            lifecycle,
            read_after,
        })
    }

    fn schema_of(&self, resource: &Resource) -> Option<&'a Schema> {
        let source = self.source_of(&resource.provider);
        self.schemas
            .resource(&source, resource.mode, &resource.type_name.text)
    }

    fn call(&mut self, call: &ModuleCall, child: usize) {
        self.meta(&call.meta);
        let variables = &self.configuration.tree[child].module.variables;
        for name in call.arguments.iter().map(|argument| &argument.name) {
            if self.layouts[child]
                .find(Target::Variable(&name.text))
                .is_none()
            {
                let error = name
                    .span
                    .error(format!("the module has no variable `{}`", name.text));
                let error =
                    error.suggest(&name.text, variables.iter().map(|variable| &variable.name));
                let secret = variables
                    .iter()
                    .any(|variable| variable.sensitive && error.suggests(&variable.name));
                self.report.push(error.conceal_if(secret));
            }
        }
        providers::check_expected(call, &self.configuration.tree[child].module, self.report);
        for (inner, outer) in &call.providers {
            self.report.ok(providers::check_passed(
                self.configuration,
                self.layouts,
                (child, inner),
                (self.branch, outer),
            ));
        }
    }

    fn meta(&mut self, meta: &Meta) {
        meta.repetition
            .expression()
            .into_iter()
            .for_each(|expression| self.expression(expression));
        self.depends_on(&meta.depends_on);
    }

    fn depends_on(&mut self, references: &[Expr]) {
        for expression in references {
            let Kind::Reference(root, steps) = &*expression.kind else {
                continue;
            };
            let item =
                Reference::parse(root, steps, &expression.span).and_then(
                    |reference| match reference.target {
                        Target::Module { name, .. } => {
                            self.resolve(Target::Module { name, output: None }, &expression.span)
                        }
                        target => self.resolve(target, &expression.span),
                    },
                );
            self.report
                .ok(item)
                .flatten()
                .into_iter()
                .for_each(|item| self.need(item));
        }
    }

    pub(super) fn expression(&mut self, expression: &Expr) {
        self.uses(Uses::in_expression(expression), &Repetition::Once);
    }

    fn uses<'u>(&mut self, uses: impl IntoIterator<Item = Use<'u>>, repetition: &Repetition) {
        for used in uses {
            if self.report.is_full() {
                return;
            }
            let outcome = match (used, repetition) {
                (Use::Function(name), _) => match provider_function(name) {
                    Some((local, _)) if !self.module().required_providers.contains_key(local) => {
                        Err(undeclared_provider(local, &name.span).into())
                    }
                    _ => check_function(name),
                },
                (
                    Use::Name {
                        root: "count",
                        steps,
                        span,
                    },
                    Repetition::Count(_),
                ) => has_only(steps, &["index"], "`count`", span),
                (
                    Use::Name {
                        root: "each",
                        steps,
                        span,
                    },
                    Repetition::ForEach(_),
                ) => has_only(steps, &["key", "value"], "`each`", span),
                (Use::Name { root, steps, span }, _) => self.reference(root, steps, span),
            };
            self.report.ok(outcome);
        }
    }

    fn reference(&mut self, root: &str, steps: &[Access], span: &Span) -> Outcome<()> {
        if let ("self", Some(own)) = (root, self.own) {
            return self.check_attribute(own, steps, span);
        }
        let Reference { target, steps } = Reference::parse(root, steps, span)?;
        let Some(item) = self.resolve(target, span)? else {
            return Ok(());
        };
        self.need(item);
        // Checked here because a conditional or `try` would swallow the error.
        match self.layouts[self.branch].items[item].task {
            Task::Resource(position) => {
                let resource = &self.module().resources[position];
                let steps = within_instance(steps, &resource.meta.repetition, target, span)?;
                self.check_attribute(resource, steps, span)
            }
            _ => Ok(()),
        }
    }

    fn check_attribute(&self, resource: &Resource, steps: &[Access], span: &Span) -> Outcome<()> {
        let Some(schema) = self.schema_of(resource) else {
            return Ok(());
        };
        let names = schema.attributes.keys().chain(schema.blocks.keys());
        let names: Vec<&str> = names.map(String::as_str).collect();
        has_only(
            steps,
            &names,
            &format!("`{}`", resource.type_name.text),
            span,
        )
    }

    /// The item that a target names; `None` for those, like `path.module`, that need none.
    fn resolve(&self, target: Target, span: &Span) -> Outcome<Option<usize>> {
        let layout = &self.layouts[self.branch];
        if let Some(item) = layout.find(target) {
            if let Task::Resource(position) = layout.items[item].task
                && let Some(check) = self.module().resources[position].check.as_deref()
                && self.check != Some(check)
            {
                let summary = format!("`{target}` can be read only within the check `{check}`");
                return Err(span.error(summary).into());
            }
            return Ok(Some(item));
        }
        let what = match target {
            Target::Variable(_) => "variable",
            Target::Local(_) => "local value",
            Target::Resource { mode, .. } => mode.noun(),
            Target::Module {
                name,
                output: Some(_),
            } if layout.find(Target::Module { name, output: None }).is_some() => "output",
            Target::Module { .. } => "module",
            _ => return Ok(None),
        };
        let error = span.error(format!("there is no {what} `{target}`"));
        let data_source = format!("data.{target}");
        Err(Box::new(if layout.names.contains_key(&data_source) {
            error.hint(format!("did you mean `{data_source}`?"))
        } else {
            error.suggest(
                &target.to_string(),
                layout.items.iter().map(|item| &item.name),
            )
        }))
    }
}

/// The steps that go into one instance of a resource.
fn within_instance<'s>(
    steps: &'s [Access],
    repetition: &Repetition,
    target: Target,
    span: &Span,
) -> Outcome<&'s [Access]> {
    Ok(match (steps.first().map(|step| &step.kind), repetition) {
        (Some(AccessKind::Attribute(name)), Repetition::Count(_)) => {
            let error = span.error(format!(
                "`{target}` has `count`, so it is a list of instances"
            ));
            return Err(error
                .hint(format!(
                    "write `{target}[0].{name}` for one, or `{target}[*].{name}` for all"
                ))
                .into());
        }
        (
            Some(AccessKind::Splat(inner)),
            Repetition::Count(_) | Repetition::Once | Repetition::Enabled(_),
        ) => inner,
        (Some(AccessKind::Splat(_)), Repetition::ForEach(_)) => &[],
        (None, _) | (_, Repetition::Once | Repetition::Enabled(_)) => steps,
        _ => &steps[1..],
    })
}

fn has_only(steps: &[Access], names: &[&str], owner: &str, span: &Span) -> Outcome<()> {
    match steps.first().and_then(Access::attribute) {
        Some(name) if !names.contains(&name) => Err(span
            .error(format!("{owner} has no attribute `{name}`"))
            .suggest(name, names)
            .into()),
        _ => Ok(()),
    }
}
