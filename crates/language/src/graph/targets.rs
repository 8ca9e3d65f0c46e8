//! Which items a walk needs when it is limited to some targets.

use std::collections::HashSet;

use super::cycles::{Vertex, awaited};
use super::{Graph, Reach, Task};
use crate::address::{Mode, ResourceAddress, Selector};
use crate::config::Configuration;

impl Graph {
    /// Whether a target depends on the resource, and so brings all its instances along.
    pub(crate) fn reaches_all_of(
        &self,
        configuration: &Configuration,
        address: &ResourceAddress,
    ) -> bool {
        self.find(configuration, &address.into())
            .is_some_and(|(branch, item)| {
                self.layouts[branch].items[item].reach == Reach::Everything
            })
    }

    pub(crate) fn limit_to(&mut self, configuration: &Configuration, targets: &[Selector]) {
        let vertices: Vec<Vertex> = (self.layouts.iter().enumerate())
            .flat_map(|(branch, layout)| (0..layout.items.len()).map(move |item| (branch, item)))
            .collect();
        for (branch, item) in &vertices {
            self.layouts[*branch].items[*item].reach = Reach::Nothing;
        }
        for Selector(target) in targets {
            let branches = 0..self.layouts.len();
            let named: HashSet<Vertex> = match target.mode() {
                Some(_) => self.find(configuration, target).into_iter().collect(),
                None => {
                    let inside = |branch: &usize| {
                        let module = configuration.pattern_of(*branch);
                        target.with_any_keys().covers(&module)
                    };
                    let inside: HashSet<usize> = branches.filter(inside).collect();
                    let all = vertices.iter().copied();
                    all.filter(|(branch, _)| inside.contains(branch)).collect()
                }
            };
            // What is needed from outside the target is needed whole, even if it leads back in.
            let outside = named
                .iter()
                .flat_map(|vertex| self.needs(configuration, *vertex));
            let outside = outside.filter(|vertex| !named.contains(vertex)).collect();
            self.raise(self.closure(configuration, outside), Reach::Everything);
            self.raise(named, Reach::Targets);
        }
        for vertex @ (branch, item) in vertices {
            let task = self.layouts[branch].items[item].task;
            let is_provider = matches!(task, Task::Provider(_));
            if is_provider
                || matches!(task, Task::Check(_))
                || (branch == 0 && matches!(task, Task::Output(_)))
            {
                self.keep_if_it_adds_nothing(configuration, vertex, is_provider);
            }
        }
    }

    /// An output or a check goes along if it reads targeted resources and no others. A provider
    /// may be needed to delete a target that is no longer written, so it may read data sources too.
    fn keep_if_it_adds_nothing(
        &mut self,
        configuration: &Configuration,
        vertex: Vertex,
        is_provider: bool,
    ) {
        let needed = self.closure(configuration, vec![vertex]);
        let reach = |(branch, item): &Vertex| self.layouts[*branch].items[*item].reach;
        let counts = |(branch, item): &&Vertex| match self.layouts[*branch].items[*item].task {
            Task::Resource(position) => {
                let resource = &configuration.tree[*branch].module.resources[position];
                resource.check.is_none() && (resource.mode == Mode::Managed || !is_provider)
            }
            _ => false,
        };
        let resources: Vec<Reach> = needed.iter().filter(counts).map(reach).collect();
        if !resources.contains(&Reach::Nothing) && (is_provider || !resources.is_empty()) {
            let added = needed
                .into_iter()
                .filter(|each| reach(each) == Reach::Nothing);
            self.raise(added.collect(), Reach::Everything);
        }
    }

    fn raise(&mut self, vertices: HashSet<Vertex>, reach: Reach) {
        for (branch, item) in vertices {
            let item = &mut self.layouts[branch].items[item];
            item.reach = item.reach.max(reach);
        }
    }

    fn closure(&self, configuration: &Configuration, mut pending: Vec<Vertex>) -> HashSet<Vertex> {
        let mut found = HashSet::new();
        while let Some(vertex) = pending.pop() {
            if found.insert(vertex) {
                pending.extend(self.needs(configuration, vertex));
            }
        }
        found
    }

    fn needs(&self, configuration: &Configuration, vertex @ (branch, item): Vertex) -> Vec<Vertex> {
        let mut needs = awaited(configuration, &self.layouts, vertex);
        // A variable is never used without its rules, which directly follow it.
        let next = self.layouts[branch].items.get(item + 1);
        if next.is_some_and(|next| matches!(next.task, Task::Rules(_))) {
            needs.push((branch, item + 1));
        }
        needs
    }
}
