//! Hands a resource's instances out, and takes their attributes back.

use std::fmt::Display;

use underpin_values::{Path, Schema, Value};

use super::conditions::{Verdict, judge};
use super::provisioners::Provisioned;
use super::references::trigger;
use super::repetition::{Member, combine, combine_unknown};
use super::schedule::Resources;
use super::scope::{ModuleScope, Overlay};
use super::tasks::{At, within};
use super::{Instance, Progress, Setting, Trigger};
use crate::address::{InstanceAddress, InstanceKey, ProviderAddress, ResourceAddress};
use crate::body::{decode, decode_arguments, evaluate_without_schema};
use crate::config::Resource;
use crate::diagnostic::Diagnostic;
use crate::eval::{Evaluator, Target};
use crate::graph::{Binding, Task};

/// An instance that was handed out.
pub(super) struct Awaited {
    node: usize,
    position: usize,
    member: Member,
    /// What was configured from a sensitive value is sensitive when it comes back.
    sensitive: Vec<Path>,
}

/// A resource that waits for its instances.
pub(super) struct Gathering {
    /// Unknown until they are supplied.
    pub(super) instances: Vec<(Option<InstanceKey>, Value)>,
    outstanding: usize,
    /// An instance failed or is not targeted, so the resource will have no value.
    incomplete: bool,
}

impl Progress {
    /// Hands out the instances. The value counts only if there are none to wait for.
    pub(super) fn resource(
        &mut self,
        at: At,
        resource: &Resource,
        upstream: &Resources,
    ) -> Option<Value> {
        let (type_name, repetition) = (&resource.type_name.text, &resource.meta.repetition);
        let address =
            ResourceAddress::new(at.path.clone(), resource.mode, type_name, &resource.name);
        if !at.reaches(&address) {
            return None;
        }
        let mut members = self.members(at, repetition, &resource.header)?;
        if at.setting.validating {
            return self.rehearse(at, resource, &address.instance(None));
        }
        self.check_not_moved(at, resource.piece(), &members, &resource.header)?;
        let declared = members.len();
        members.retain(|member| at.reaches(&address.instance(member.key.clone())));
        let incomplete = members.len() < declared;

        let binding = at.item.binding.as_ref()?;
        let provider = self.provider_address(at, binding);
        let read_after = self
            .schedule
            .resources_behind(at.module, &binding.read_after);
        let inherits_doubt = self.schedule.is_tentative(at.node);
        let mut instances = Vec::new();
        for member in members {
            let address = address.instance(member.key.clone());
            let (verdict, config, triggers) = self.configure(at, resource, &member, &address)?;
            self.accept(at.node, verdict);
            let instance = Instance {
                provider: provider.clone(),
                config,
                depends_on: upstream.clone(),
                read_after: read_after.clone(),
                lifecycle: binding.lifecycle.clone(),
                triggers,
                import: self.imports.remove(&address),
                awaits_conditions: inherits_doubt || verdict == Verdict::Unknown,
                in_check: resource.check.is_some(),
                header: resource.header.clone(),
                body: resource.body.clone(),
                address,
            };
            instances.push((instance, member));
        }
        if !instances.is_empty() {
            self.hand_out(at.node, resource, instances, incomplete);
        }
        (!incomplete).then(|| combine(repetition, Vec::new()))
    }

    fn provider_address(&self, at: At, binding: &Binding) -> ProviderAddress {
        let home = binding
            .provider
            .block
            .map_or(0, |block| self.schedule.above(at.module, block.up));
        ProviderAddress {
            source: binding.provider.source.clone(),
            alias: binding.provider.alias.clone(),
            module: self.schedule.modules[home].path.clone(),
        }
    }

    /// Evaluates what comes before an instance: its preconditions, arguments and triggers.
    fn configure(
        &mut self,
        at: At,
        resource: &Resource,
        member: &Member,
        address: &InstanceAddress,
    ) -> Option<(Verdict, Value, Vec<Trigger>)> {
        let scope = at.scope(&self.schedule, address);
        let evaluator = &mut Evaluator::new(&scope);
        member.bind(evaluator);
        let (instance, report) = (if_ambiguous(address), &mut self.report);
        let verdict = judge(
            evaluator,
            &resource.preconditions,
            at.setting,
            instance,
            report,
        );
        // A precondition is there to be heard in place of the errors that it foresees.
        if verdict == Verdict::Fails && !at.setting.validating {
            return None;
        }
        let binding = at.item.binding.as_ref();
        let Some(schema) = binding.and_then(|binding| schema_of(at.setting, binding, resource))
        else {
            evaluate_without_schema(evaluator, &resource.body, report);
            return None;
        };
        let mut refuse = |error: Diagnostic| {
            report.push(match instance {
                Some(instance) => within(error, instance, at.setting),
                None => error,
            })
        };
        let config = decode(evaluator, &resource.body, schema, &resource.header)
            .map_err(|errors| errors.into_iter().for_each(&mut refuse));
        let triggers = resource.triggers.iter();
        let triggers = triggers
            .filter_map(|written| trigger(evaluator, &scope, at, written).transpose())
            .collect::<Result<_, _>>()
            .map_err(|error| refuse(*error));
        Some((verdict, config.ok()?, triggers.ok()?))
    }

    /// Evaluates the whole block with nothing known, but for its connections: they may well read a
    /// key file that is only there for whoever creates the resource.
    fn rehearse(
        &mut self,
        at: At,
        resource: &Resource,
        address: &InstanceAddress,
    ) -> Option<Value> {
        let member = Member::any(&resource.meta.repetition);
        let configured = self.configure(at, resource, &member, address);
        let binding = at.item.binding.as_ref();
        if let (Some((_, config, triggers)), Some(binding)) = (configured, binding) {
            self.ready.push(Instance {
                address: address.clone(),
                provider: self.provider_address(at, binding),
                config,
                depends_on: [].into(),
                read_after: [].into(),
                lifecycle: binding.lifecycle.clone(),
                triggers,
                import: None,
                awaits_conditions: false,
                in_check: resource.check.is_some(),
                header: resource.header.clone(),
                body: resource.body.clone(),
            });
        }
        let schema = binding.and_then(|binding| schema_of(at.setting, binding, resource));
        let value =
            schema.map(|schema| combine_unknown(&resource.meta.repetition, schema.implied_type()));

        let itself = |target: Target| (target == resource.target()).then_some(Value::UNKNOWN);
        let scope = Overlay::new(at.scope(&self.schedule, address), &itself);
        let evaluator = &mut Evaluator::new(&scope);
        member.bind(evaluator);
        let own = schema.map_or(Value::UNKNOWN, |schema| {
            Value::unknown(schema.implied_type())
        });
        evaluator.bind("self", own);
        judge(
            evaluator,
            &resource.postconditions,
            at.setting,
            None,
            &mut self.report,
        );
        for block in &resource.provisioning.provisioners {
            let errors = decode_arguments(evaluator, block)
                .err()
                .into_iter()
                .flatten();
            errors.for_each(|error| self.report.push(error));
        }
        value
    }

    fn hand_out(
        &mut self,
        node: usize,
        resource: &Resource,
        instances: Vec<(Instance, Member)>,
        incomplete: bool,
    ) {
        let slots = instances
            .iter()
            .map(|(_, member)| (member.key.clone(), Value::UNKNOWN));
        let gathering = Gathering {
            instances: slots.collect(),
            outstanding: instances.len(),
            incomplete,
        };
        self.gathering.insert(node, gathering);
        for (position, (instance, member)) in instances.into_iter().enumerate() {
            let sensitive = instance.config.sensitive_paths();
            if !resource.provisioning.provisioners.is_empty() {
                let provisioned = Provisioned {
                    node,
                    member: member.clone(),
                    sensitive: sensitive.clone(),
                };
                self.provisioned
                    .insert(instance.address.clone(), provisioned);
            }
            let awaited = Awaited {
                node,
                position,
                member,
                sensitive,
            };
            self.awaited.insert(instance.address.clone(), awaited);
            self.ready.push(instance);
        }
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
            member,
            sensitive,
        }) = self.awaited.remove(address)
        else {
            return;
        };
        let graph = self.schedule.graph.clone();
        let (module, item) = self.schedule.locate(&graph, node);
        let (Task::Resource(resource), Some(binding)) = (item.task, &item.binding) else {
            return;
        };
        let resource = &setting.configuration.tree[self.schedule.modules[module].branch]
            .module
            .resources[resource];
        let attributes = attributes
            .zip(schema_of(setting, binding, resource))
            .map(|(attributes, schema)| schema.mark_sensitive(&attributes).marked_at(&sensitive))
            .filter(|attributes| {
                let scope = ModuleScope {
                    setting,
                    schedule: &self.schedule,
                    module,
                    subject: address,
                };
                let evaluator = &mut Evaluator::new(&scope);
                member.bind(evaluator);
                evaluator.bind("self", attributes.clone());
                let (conditions, instance) = (&resource.postconditions, if_ambiguous(address));
                let verdict = judge(evaluator, conditions, setting, instance, &mut self.report);
                self.accept(node, verdict)
            });
        let Some(gathering) = self.gathering.get_mut(&node) else {
            return;
        };
        match attributes {
            Some(attributes) => gathering.instances[position].1 = attributes,
            None => {
                gathering.incomplete = true;
                self.has_gaps |= resource.check.is_none();
            }
        }
        gathering.outstanding -= 1;
        if gathering.outstanding == 0 {
            let complete = self
                .gathering
                .remove(&node)
                .filter(|gathering| !gathering.incomplete);
            let value =
                complete.map(|gathering| combine(&resource.meta.repetition, gathering.instances));
            self.schedule
                .finish(node, value, [address.resource().clone()].into());
        }
    }
}

/// The address, if a line of its block does not say which instance is meant.
fn if_ambiguous(address: &InstanceAddress) -> Option<&dyn Display> {
    (address.key().is_some() || !address.resource().module().is_root()).then_some(address)
}

pub(super) fn schema_of<'a>(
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
