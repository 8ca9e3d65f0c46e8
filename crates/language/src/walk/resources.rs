//! Hands a resource's instances out, and takes their attributes back.

use underpin_values::{Path, Schema, Value};

use super::repetition::{combine, combine_unknown};
use super::schedule::Resources;
use super::scope::ModuleScope;
use super::tasks::{At, within};
use super::{Instance, Progress, Setting};
use crate::address::{InstanceAddress, InstanceKey, ProviderAddress, ResourceAddress};
use crate::body::decode;
use crate::config::Resource;
use crate::eval::Evaluator;
use crate::graph::{Binding, Task};

/// An instance that was handed out.
pub(super) struct Awaited {
    node: usize,
    position: usize,
    /// What was configured from a sensitive value is sensitive when it comes back.
    sensitive: Vec<Path>,
}

/// A resource that waits for its instances.
pub(super) struct Gathering {
    instances: Vec<(Option<InstanceKey>, Value)>,
    outstanding: usize,
    abandoned: bool,
}

impl Progress {
    /// Hands out the instances. The value counts only if there are none to wait for.
    pub(super) fn resource(
        &mut self,
        at: At,
        resource: &Resource,
        upstream: &Resources,
    ) -> Option<Value> {
        let binding = at.item.binding.as_ref()?;
        let schema = schema_of(at.setting, binding, resource)?;
        let repetition = &resource.meta.repetition;
        let resource_address = ResourceAddress::new(
            at.path.clone(),
            resource.mode,
            &resource.type_name.text,
            &resource.name,
        );
        let home = binding
            .provider
            .block
            .map_or(0, |block| self.schedule.above(at.module, block.up));
        let provider = ProviderAddress {
            source: binding.provider.source.clone(),
            alias: binding.provider.alias.clone(),
            module: self.schedule.modules[home].path.clone(),
        };

        let mut instances = Vec::new();
        for member in self.members(at, repetition, &resource.header)? {
            let address = resource_address.instance(member.key.clone());
            let scope = ModuleScope {
                setting: at.setting,
                schedule: &self.schedule,
                module: at.module,
                subject: &address,
            };
            let mut evaluator = Evaluator::new(&scope);
            member.bind(&mut evaluator);
            let config = decode(&mut evaluator, &resource.body, schema, &resource.header).map_err(
                |errors| {
                    let ambiguous = member.key.is_some() || !at.path.is_root();
                    errors.into_iter().for_each(|error| {
                        self.report.push(if ambiguous {
                            within(error, &address, at.setting)
                        } else {
                            error
                        })
                    });
                },
            );
            let (config, lifecycle) = (config.ok()?, binding.lifecycle.clone());
            instances.push(Instance {
                address,
                provider: provider.clone(),
                config,
                depends_on: upstream.clone(),
                lifecycle,
                header: resource.header.clone(),
                body: resource.body.clone(),
            });
        }
        if at.setting.validating {
            return Some(combine_unknown(repetition, schema.implied_type()));
        }
        if !instances.is_empty() {
            self.hand_out(at.node, instances);
        }
        Some(combine(repetition, Vec::new()))
    }

    fn hand_out(&mut self, node: usize, instances: Vec<Instance>) {
        for (position, instance) in instances.iter().enumerate() {
            self.awaited.insert(
                instance.address.clone(),
                Awaited {
                    node,
                    position,
                    sensitive: instance.config.sensitive_paths(),
                },
            );
        }
        let slots = instances
            .iter()
            .map(|instance| (instance.address.key().cloned(), Value::NULL))
            .collect();
        self.gathering.insert(
            node,
            Gathering {
                instances: slots,
                outstanding: instances.len(),
                abandoned: false,
            },
        );
        self.ready.extend(instances);
    }

    /// Takes an instance's outcome, and finishes its resource if that was the last one.
    pub(super) fn settle(
        &mut self,
        setting: Setting,
        address: &InstanceAddress,
        attributes: Option<Value>,
    ) {
        let Some(Awaited {
            node,
            position,
            sensitive,
        }) = self.awaited.remove(address)
        else {
            return;
        };
        let graph = self.schedule.graph.clone();
        let (module, item) = self.schedule.locate(&graph, node);
        let (Task::Resource(resource), Some(binding), Some(gathering)) =
            (item.task, &item.binding, self.gathering.get_mut(&node))
        else {
            return;
        };
        let resource = &setting.configuration.tree[self.schedule.modules[module].branch]
            .module
            .resources[resource];
        match attributes.zip(schema_of(setting, binding, resource)) {
            Some((attributes, schema)) => {
                gathering.instances[position].1 =
                    schema.mark_sensitive(&attributes).marked_at(&sensitive)
            }
            None => gathering.abandoned = true,
        }
        gathering.outstanding -= 1;
        if gathering.outstanding == 0 {
            let complete = self
                .gathering
                .remove(&node)
                .filter(|gathering| !gathering.abandoned);
            let value =
                complete.map(|gathering| combine(&resource.meta.repetition, gathering.instances));
            self.schedule
                .finish(node, value, [address.resource().clone()].into());
        }
    }
}

fn schema_of<'a>(
    setting: Setting<'a>,
    binding: &Binding,
    resource: &Resource,
) -> Option<&'a Schema> {
    setting.schemas.resource(
        &binding.provider.source,
        resource.mode,
        &resource.type_name.text,
    )
}
