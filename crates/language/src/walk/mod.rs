//! Evaluates a configuration in the order of its dependencies, pausing at each resource instance.
//!
//! Each node counts what it still waits for and runs once, when the count reaches zero. So a whole
//! walk costs the same however often it is asked what is ready.

mod instance;
mod repetition;
mod resources;
mod schedule;
mod scope;
mod tasks;
mod validate;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use underpin_functions::Host;
use underpin_values::{Schema, Value};

use crate::address::{InstanceAddress, ModulePath, ProviderAddress};
use crate::body::Schemas;
use crate::config::{Configuration, Variables};
use crate::diagnostic::{Diagnostic, Location, Report};
use crate::eval::Memory;
use crate::graph::{Graph, Task};
use resources::{Awaited, Gathering};
use schedule::Schedule;

pub use instance::Instance;
pub(crate) use tasks::enforce;
pub use validate::validate;

#[derive(Clone, Debug)]
pub struct Output {
    pub value: Value,
    pub sensitive: bool,
}

#[derive(Clone, Debug)]
pub struct ProviderSettings {
    /// Decoded by the provider's schema.
    pub value: Value,
    /// The `provider` block, if there is one.
    pub location: Option<Location>,
}

/// One evaluation of a configuration: take the instances that are [`ready`](Walk::ready),
/// [`supply`](Walk::supply) the attributes of each, and ask again.
pub struct Walk {
    configuration: Arc<Configuration>,
    schemas: Arc<dyn Schemas>,
    host: Arc<dyn Host>,
    memory: Memory,
    progress: Progress,
}

/// What stays the same throughout a walk.
#[derive(Clone, Copy)]
struct Setting<'a> {
    configuration: &'a Configuration,
    schemas: &'a dyn Schemas,
    host: &'a dyn Host,
    memory: &'a Memory,
    /// Every block is evaluated once, with nothing known, and a failure stops nothing.
    validating: bool,
}

struct Progress {
    schedule: Schedule,
    variables: Variables,
    report: Report,
    ready: Vec<Instance>,
    /// Instances that were handed out, and the resources that wait for them, by node.
    awaited: HashMap<InstanceAddress, Awaited>,
    gathering: HashMap<usize, Gathering>,
    providers: HashMap<ProviderAddress, ProviderSettings>,
    instances: usize,
}

impl Walk {
    /// Fails on whatever is wrong regardless of values: undeclared names, unsupported types and
    /// arguments, and cycles.
    pub fn new(
        configuration: Arc<Configuration>,
        schemas: Arc<dyn Schemas>,
        variables: Variables,
        host: Arc<dyn Host>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut report = Report::default();
        let graph = Graph::build(&configuration, &*schemas, &mut report);
        if report.errors() > 0 {
            return Err(report.take());
        }
        let mut progress = Progress::new(graph, variables, report);
        progress.announce_providers(&configuration);
        Ok(Self {
            configuration,
            schemas,
            host,
            memory: Memory::default(),
            progress,
        })
    }

    fn split(&mut self) -> (Setting<'_>, &mut Progress) {
        let setting = Setting {
            configuration: &self.configuration,
            schemas: &*self.schemas,
            host: &*self.host,
            memory: &self.memory,
            validating: false,
        };
        (setting, &mut self.progress)
    }

    /// Evaluates all that can be now, and returns the instances that were not returned before.
    pub fn ready(&mut self) -> Vec<Instance> {
        let (setting, progress) = self.split();
        progress.advance(setting);
        std::mem::take(&mut progress.ready)
    }

    /// Gives an instance its attributes, which may hold unknowns. Only its first outcome counts.
    pub fn supply(&mut self, address: &InstanceAddress, attributes: Value) {
        let (setting, progress) = self.split();
        progress.settle(setting, address, Some(attributes));
    }

    /// The instance failed: what depends on it is never evaluated, and reports nothing.
    pub fn abandon(&mut self, address: &InstanceAddress) {
        let (setting, progress) = self.split();
        progress.settle(setting, address, None);
    }

    /// The settings are evaluated before any instance that uses them is ready, and unknown until
    /// then. Without a block, every setting is null.
    pub fn provider(&self, address: &ProviderAddress) -> ProviderSettings {
        self.progress
            .providers
            .get(address)
            .cloned()
            .unwrap_or_else(|| {
                let value = self
                    .schemas
                    .provider(&address.source)
                    .map_or_else(Value::empty_object, Schema::empty_value);
                ProviderSettings {
                    value,
                    location: None,
                }
            })
    }

    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        self.progress.report.take()
    }

    /// Whether nothing is left to evaluate or to wait for, be it through success or failure.
    pub fn is_finished(&self) -> bool {
        self.progress.schedule.is_finished()
    }

    /// The root module's outputs that are evaluated so far.
    pub fn outputs(&self) -> BTreeMap<String, Output> {
        let schedule = &self.progress.schedule;
        let items = schedule.graph.layouts[0].items.iter().enumerate();
        let outputs = items.filter_map(|(position, item)| {
            let Task::Output(output) = item.task else {
                return None;
            };
            let block = &self.configuration.root().outputs[output];
            Some((
                block.name.clone(),
                Output {
                    value: schedule.value(0, position)?.clone(),
                    sensitive: block.sensitive,
                },
            ))
        });
        outputs.collect()
    }
}

impl Progress {
    fn new(graph: Graph, variables: Variables, report: Report) -> Self {
        Self {
            schedule: Schedule::new(graph),
            variables,
            report,
            ready: Vec::new(),
            awaited: HashMap::new(),
            gathering: HashMap::new(),
            providers: HashMap::new(),
            instances: 0,
        }
    }

    /// Makes the settings of every block unknown, so that none passes for absent before its turn.
    fn announce_providers(&mut self, configuration: &Configuration) {
        let mut paths: Vec<ModulePath> = Vec::new();
        for (position, branch) in configuration.tree.iter().enumerate() {
            let path = configuration
                .call_of(position)
                .map(|(caller, call)| paths[caller].child(&call.name, None))
                .unwrap_or_default();
            for block in branch
                .module
                .providers
                .iter()
                .filter(|block| position == 0 || !block.is_empty())
            {
                let source = branch
                    .module
                    .source_of(&block.name.local, configuration.root());
                let address = ProviderAddress {
                    source,
                    alias: block.name.alias.clone(),
                    module: path.clone(),
                };
                self.providers.insert(
                    address,
                    ProviderSettings {
                        value: Value::UNKNOWN,
                        location: Some(block.location()),
                    },
                );
            }
            paths.push(path);
        }
    }
}
