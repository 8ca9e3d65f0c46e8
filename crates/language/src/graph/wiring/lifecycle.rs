//! Wires what surrounds a resource's arguments: conditions, triggers, provisioners and imports.

use super::Wiring;
use crate::address::{Mode, Pattern};
use crate::body;
use crate::config::{
    Condition, ImportBlock, Provisioning, RemovedBlock, Repetition, Resource, When,
};
use crate::diagnostic::{Outcome, Report};
use crate::eval::{Reference, Target, Use, Uses};
use crate::graph::{Need, Task, block_item, import_item, providers};
use crate::syntax::{AccessKind, Block, Expr, Kind};

impl<'a> Wiring<'a> {
    pub(super) fn conditions(&mut self, conditions: &[Condition], repetition: &Repetition) {
        self.uses(conditions.iter().flat_map(Condition::uses), repetition);
    }

    pub(super) fn lifecycle(&mut self, resource: &'a Resource) {
        let repetition = &resource.meta.repetition;
        self.conditions(&resource.preconditions, repetition);
        for trigger in &resource.triggers {
            let outcome = self.check_trigger(trigger);
            if self.report.ok(outcome).is_some() {
                self.uses(Uses::in_expression(trigger), repetition);
            }
        }
        self.own = Some(resource);
        self.conditions(&resource.postconditions, repetition);
        // A provisioner runs once its instance exists, so it may also call that by its name.
        let itself = self.layouts[self.branch].find(resource.target());
        let before = self.needs.len();
        self.provisioning(&resource.provisioning, repetition);
        let added = self.needs.split_off(before).into_iter();
        self.needs
            .extend(added.filter(|need| Some(need.item) != itself));
        self.own = None;
    }

    fn provisioning(&mut self, provisioning: &Provisioning, repetition: &Repetition) {
        body::check_provisioning(provisioning, self.report);
        self.uses(connection_uses(&provisioning.connection), repetition);
        for block in &provisioning.provisioners {
            let own = || {
                Uses::in_body(&block.body)
                    .into_iter()
                    .chain(connection_uses(&block.connection))
            };
            if block.when == When::Destroy {
                self.check_destroy_uses(own().chain(connection_uses(&provisioning.connection)));
            }
            self.uses(own(), repetition);
        }
    }

    /// What else it might read may be gone, or no longer written, by the time that it runs.
    fn check_destroy_uses<'u>(&mut self, uses: impl Iterator<Item = Use<'u>>) {
        for used in uses {
            let Use::Name { root, steps, span } = used else {
                continue;
            };
            match (root, steps.first().and_then(|step| step.attribute())) {
                ("self" | "path" | "terraform" | "tofu", _)
                | ("count", Some("index"))
                | ("each", Some("key")) => {}
                _ => self.report.push(
                    span.error("a destroy-time provisioner and its connection cannot read this")
                        .detail("They can read `self`, `count.index`, `each.key`, `path` and `terraform`.")
                        .hint("keep the value in the resource, such as in `triggers`, and read it through `self`"),
                ),
            }
        }
    }

    fn check_trigger(&self, trigger: &Expr) -> Outcome<()> {
        let refuse = |summary: &str, hint: &str| Err(trigger.span.error(summary).hint(hint).into());
        let Kind::Reference(root, steps) = &*trigger.kind else {
            return Ok(());
        };
        let Reference { target, steps } = Reference::parse(root, steps, &trigger.span)?;
        let Target::Resource {
            mode: Mode::Managed,
            ..
        } = target
        else {
            return refuse(
                "only a resource can trigger a replacement",
                "put the value in the `input` of a `terraform_data`, and name that",
            );
        };
        let is_key = |used: &Use| {
            matches!(used, Use::Name { root, steps: [step], .. }
                if matches!((*root, step.attribute()), ("count", Some("index")) | ("each", Some("key"))))
        };
        let has_splat = steps
            .iter()
            .any(|step| matches!(step.kind, AccessKind::Splat(_)));
        if has_splat || !Uses::in_expression(trigger)[1..].iter().all(is_key) {
            return refuse(
                "this does not name one resource, instance or attribute",
                "an index can use only constants, `count.index` and `each.key`",
            );
        }
        Ok(())
    }

    /// The `import` blocks that name this resource, all of which are in the root module.
    pub(super) fn await_imports(&mut self, resource: &Resource) {
        let imports = &self.configuration.root().imports;
        if imports.is_empty() {
            return;
        }
        let module = self.configuration.pattern_of(self.branch);
        let (up, own) = (module.blocks().count(), module.then(&[resource.piece()]));
        for (position, _) in imports
            .iter()
            .enumerate()
            .filter(|(_, import)| own.covers(&import.block))
        {
            let item = self.layouts[0].names[&import_item(position)];
            self.needs.push(Need { up, item });
        }
    }

    pub(super) fn import(&mut self, import: &ImportBlock) {
        if self.branch != 0 {
            let error = import
                .header
                .error("an `import` block must be in the root module");
            let hint = "move it there, and start `to` with `module.NAME`";
            return self.report.push(error.hint(hint));
        }
        if let Some(collection) = import.repetition.expression() {
            self.expression(collection);
        }
        // The first name in `to` is the address itself.
        let keys = Uses::in_expression(&import.to).into_iter().skip(1);
        self.uses(
            keys.chain(Uses::in_expression(&import.id)),
            &import.repetition,
        );
        let outcome = self.check_import_target(import);
        self.report.ok(outcome);
    }

    fn check_import_target(&self, import: &ImportBlock) -> Outcome<()> {
        let Some((branch, resource)) = self.resource_at(&import.block) else {
            let summary = format!("there is no resource `{}` to import into", import.block);
            let error = import
                .to
                .span
                .error(summary)
                .hint("write its `resource` block");
            let names = self.layouts[0].items.iter().map(|item| &item.name);
            return Err(error.suggest(&import.block.to_string(), names).into());
        };
        let Some(written) = &import.provider else {
            return Ok(());
        };
        let choose =
            |branch, name| providers::choose(self.configuration, self.layouts, branch, name);
        let (asked, used) = (choose(0, written)?, choose(branch, &resource.provider)?);
        if (asked.source, asked.alias) != (used.source, used.alias) {
            let summary = format!("`{}` does not use the provider `{written}`", import.block);
            let hint = "remove this argument: the resource's own provider imports it";
            return Err(written.span.error(summary).hint(hint).into());
        }
        Ok(())
    }

    fn resource_at(&self, block: &Pattern) -> Option<(usize, &'a Resource)> {
        let branch = self.configuration.branch_holding(self.branch, block)?;
        let layout = &self.layouts[branch];
        match layout.items[block_item(layout, block)?].task {
            Task::Resource(position) => Some((
                branch,
                &self.configuration.tree[branch].module.resources[position],
            )),
            _ => None,
        }
    }

    pub(super) fn removal(&mut self, removed: &RemovedBlock) {
        let holder = self
            .configuration
            .branch_holding(self.branch, &removed.from);
        let declared = holder.zip(removed.from.blocks().next_back());
        if let Some((_, header)) =
            declared.and_then(|(branch, block)| self.configuration.tree[branch].module.block(block))
        {
            let summary = format!(
                "`{}` is removed, but still declared at {header}",
                removed.from
            );
            let hint = "delete one of the two blocks";
            self.report.push(removed.header.error(summary).hint(hint));
        }
        let Provisioning {
            provisioners,
            connection,
        } = &removed.provisioning;
        body::check_provisioning(&removed.provisioning, self.report);
        let uses = || {
            let own = provisioners.iter().flat_map(|block| {
                Uses::in_body(&block.body)
                    .into_iter()
                    .chain(connection_uses(&block.connection))
            });
            own.chain(connection_uses(connection))
        };
        self.check_destroy_uses(uses());
        // Nothing says any more what `self`, `count` and `each` hold.
        let checkable = |used: &Use| {
            matches!(
                used,
                Use::Function(_)
                    | Use::Name {
                        root: "path" | "terraform" | "tofu",
                        ..
                    }
            )
        };
        self.uses(uses().filter(checkable), &Repetition::Once);
    }

    /// What a data source is read after: the resources that it names itself, and the `depends_on`
    /// of its block and of the calls that lead to it.
    pub(super) fn read_after(&self, data: &Resource) -> Vec<Need> {
        if !(data.preconditions.is_empty() && data.postconditions.is_empty()) {
            return self.needs.clone();
        }
        let is_managed = |need: &&Need| {
            need.up == 0
                && matches!(self.layouts[self.branch].items[need.item].task,
                    Task::Resource(position) if self.module().resources[position].mode == Mode::Managed)
        };
        // Mistakes in these lists are reported where they are written.
        let mut explicit = Wiring {
            needs: self.needs.iter().filter(is_managed).copied().collect(),
            report: &mut Report::default(),
            ..*self
        };
        explicit.depends_on(&data.meta.depends_on);
        while let Some((caller, call)) = self.configuration.call_of(explicit.branch) {
            (explicit.branch, explicit.up) = (caller, explicit.up + 1);
            explicit.depends_on(&call.meta.depends_on);
        }
        explicit.needs
    }
}

fn connection_uses(connection: &Option<Block>) -> impl Iterator<Item = Use<'_>> {
    connection
        .iter()
        .flat_map(|block| Uses::in_body(&block.body))
}
