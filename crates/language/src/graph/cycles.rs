//! Finds items that wait for one another, and names them.

use super::{Layout, Task};
use crate::config::Configuration;
use crate::diagnostic::{Diagnostic, Report};

/// A branch, and an item of its layout.
pub(super) type Vertex = (usize, usize);

const LONGEST_LISTING: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    /// At this depth of the current path.
    Open(usize),
    Done,
}

/// Whether there is a cycle. The search keeps its own stack, because chains can be very long.
pub(super) fn report(
    configuration: &Configuration,
    layouts: &[Layout],
    report: &mut Report,
) -> bool {
    let mut visits: Vec<Vec<Visit>> = layouts
        .iter()
        .map(|layout| vec![Visit::NotYet; layout.items.len()])
        .collect();
    let mut found = false;
    let mut everything: Vec<Vertex> = visits
        .iter()
        .enumerate()
        .flat_map(|(branch, items)| (0..items.len()).map(move |item| (branch, item)))
        .collect();
    everything.reverse();
    let mut path: Vec<(Vertex, Vec<Vertex>)> = Vec::new();
    loop {
        let next = match path.last_mut() {
            Some((_, unexplored)) => unexplored.pop(),
            None => everything.pop(),
        };
        let Some((branch, item)) = next else {
            let Some(((branch, item), _)) = path.pop() else {
                return found;
            };
            visits[branch][item] = Visit::Done;
            continue;
        };
        match visits[branch][item] {
            Visit::NotYet => {
                visits[branch][item] = Visit::Open(path.len());
                path.push((
                    (branch, item),
                    awaited(configuration, layouts, (branch, item)),
                ));
            }
            Visit::Open(depth) => {
                found = true;
                let cycle: Vec<Vertex> = path.drain(depth..).map(|(vertex, _)| vertex).collect();
                cycle
                    .iter()
                    .for_each(|(branch, item)| visits[*branch][*item] = Visit::Done);
                report.push(describe(configuration, layouts, &cycle));
            }
            Visit::Done => {}
        }
    }
}

pub(super) fn awaited(
    configuration: &Configuration,
    layouts: &[Layout],
    (branch, item): Vertex,
) -> Vec<Vertex> {
    let above = |up: usize| {
        (0..up).fold(branch, |branch, _| {
            configuration
                .call_of(branch)
                .map_or(branch, |(caller, _)| caller)
        })
    };
    let mut awaited: Vec<Vertex> = layouts[branch].items[item]
        .needs
        .iter()
        .map(|need| (above(need.up), need.item))
        .collect();
    if let Task::Collect { call, output } = layouts[branch].items[item].task {
        let collectors = &layouts[branch].collectors[call];
        awaited.push((
            configuration.tree[branch].children[call],
            collectors[output.unwrap_or(collectors.len() - 1)].1,
        ));
    }
    awaited
}

fn describe(configuration: &Configuration, layouts: &[Layout], cycle: &[Vertex]) -> Diagnostic {
    let item = |(branch, item): &Vertex| &layouts[*branch].items[*item];
    let name = |vertex: &Vertex| {
        let calls = std::iter::successors(configuration.call_of(vertex.0), |(caller, _)| {
            configuration.call_of(*caller)
        });
        calls.fold(item(vertex).name.clone(), |name, (_, call)| {
            format!("module.{}.{name}", call.name)
        })
    };
    // Outputs and the end of a module are already named by what collects them.
    let named: Vec<&Vertex> = cycle
        .iter()
        .filter(|vertex| !matches!(item(vertex).task, Task::Finish | Task::Output(_)))
        .collect();
    let mut names: Vec<String> = named
        .iter()
        .take(LONGEST_LISTING)
        .map(|vertex| name(vertex))
        .collect();
    if named.len() > LONGEST_LISTING {
        names.push(format!("{} more", named.len() - LONGEST_LISTING));
    }
    let first = names.first().cloned().unwrap_or_default();
    let error = Diagnostic::error(format!("`{first}` depends on itself"))
        .detail(format!("The cycle is {} -> {first}.", names.join(" -> ")));
    match named.first().and_then(|vertex| item(vertex).span.as_ref()) {
        Some(span) => error.at(span),
        None => error,
    }
}
