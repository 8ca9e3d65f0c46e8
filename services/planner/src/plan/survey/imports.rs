//! Adopts objects that exist. An import only reads: its object enters state at the commit, so a
//! rollback has nothing to take back, and never removes it.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, stream};
use underpin_language::InstanceAddress;
use underpin_proto as pb;
use underpin_values::Value;

use super::Survey;
use crate::diagnostics::{any_error, decode, malformed};
use crate::plan::Problems;
use crate::plan::asking::IMPORTS_AT_ONCE;
use crate::plan::inquiry::Inquiry;

/// Something that two records share only if they are of one object.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Claims(BTreeSet<String>),
    Id { kind: (String, String), id: String },
}

impl Survey<'_> {
    /// Adopts what the request names, whether or not it matches the files.
    pub(super) async fn import_only(&mut self) -> Result<(), Problems> {
        let recalled = self.recall().await?;
        for address in self.scope.imports.keys() {
            if self.stored.get(address).is_some() {
                self.diagnostics.push(occupied(address));
            } else if (recalled.importing.iter()).all(|each| each.address != *address) {
                if any_error(&recalled.excused) {
                    return Err(recalled.excused);
                }
                self.stop_on_error()?;
                self.diagnostics.push(undeclared(address));
            }
        }
        self.stop_on_error()?;
        let mut wave = Vec::new();
        for instance in recalled.importing {
            if self.is_frozen(&instance) {
                self.keep_frozen(instance);
                continue;
            }
            let id = self.scope.imports.get(&instance.address).cloned();
            let mut inquiry = self.inquiry(instance, None).await?;
            inquiry.finding.imported = id;
            wave.push(inquiry);
        }
        self.import(&mut wave).await;
        wave.iter_mut().for_each(Inquiry::only_observe);
        self.settle(wave).await;
        Ok(())
    }

    /// Gives each inquiry that is to be imported its object.
    pub(super) async fn import(&self, wave: &mut [Inquiry]) {
        let importing = wave.iter_mut().filter(|it| it.finding.imported.is_some());
        let lookups: Vec<_> = importing.map(|each| self.look_up(each)).collect();
        stream::iter(lookups)
            .buffer_unordered(IMPORTS_AT_ONCE)
            .collect()
            .await
    }

    async fn look_up(&self, inquiry: &mut Inquiry) {
        let (Some(instance), Some(id)) = (&inquiry.instance, &inquiry.finding.imported) else {
            return;
        };
        if let Some(problem) = self
            .providers
            .obstacle(&self.evaluation.route(instance), "an import")
        {
            return inquiry.report([problem]);
        }
        let request = pb::ImportRequest {
            r#type: instance.address.type_name().to_owned(),
            id: id.clone(),
            config: Some((&known_part(&instance.config)).into()),
            ..Default::default()
        };
        let provider = inquiry.finding.change.provider;
        match self.providers.import(provider, request).await {
            Ok(reply) => {
                inquiry.report(reply.diagnostics);
                match reply.object {
                    Some(object) => inquiry.adopt(object),
                    None if inquiry.failed() => {}
                    None => {
                        inquiry.report([malformed("the executor's reply", "It has no object.")])
                    }
                }
            }
            Err(problem) => inquiry.report([problem]),
        }
    }

    /// With two records of one object, removing either would take the object from the other.
    pub(super) async fn refuse_twins(&mut self) -> Result<(), Problems> {
        let imported = self.findings.iter().filter(|it| it.imported.is_some());
        let executors: HashSet<String> = imported
            .filter_map(|each| Some(each.change.after.as_ref()?.executor.clone()))
            .collect();
        if executors.is_empty() {
            return Ok(());
        }
        let unplanned = self.observe_unplanned(&executors).await?;
        let unplanned = unplanned.iter().filter_map(|each| {
            let finding = &each.finding;
            // One that could not be asked about is still known by its stored id.
            let stored = finding.stored.as_ref().filter(|_| !finding.vanished);
            let record = (finding.change.before.as_ref()).or(stored.map(|it| &it.resource))?;
            Some((finding, record, &each.subject))
        });
        let planned = (self.findings.iter().zip(&self.subjects))
            .filter_map(|(each, subject)| Some((each, each.change.before.as_ref()?, subject)));
        let (imported, others): (Vec<_>, Vec<_>) =
            (unplanned.chain(planned)).partition(|(each, ..)| each.imported.is_some());
        let mut holders = HashMap::new();
        for (finding, record, subject) in others.into_iter().chain(imported) {
            let twins: Vec<_> = identities(record, &subject.held)
                .filter_map(|identity| holders.insert(identity, &finding.address))
                .collect();
            if let (Some(twin), Some(_)) = (twins.first(), &finding.imported) {
                self.diagnostics.push(finding.about(managed_twice(twin)));
            }
        }
        Ok(())
    }

    /// Looks at the stored objects of these executors that the plan does not cover.
    async fn observe_unplanned(
        &mut self,
        executors: &HashSet<String>,
    ) -> Result<Vec<Inquiry>, Problems> {
        let mut wave = Vec::new();
        for object in self.stored.iter() {
            if executors.contains(&object.resource.executor) {
                let route = object.route();
                let via = self.providers.configure(&self.evaluation, &route);
                let mut inquiry = Inquiry::observing(object.clone(), via.await?);
                inquiry.report(self.providers.obstacle(&route, "an import"));
                wave.push(inquiry);
            }
        }
        self.providers.ask(&mut wave).await;
        Ok(wave)
    }
}

fn identities(record: &pb::Resource, held: &[pb::Claim]) -> impl Iterator<Item = Identity> + use<> {
    let claims: BTreeSet<_> = held.iter().map(|claim| claim.key.clone()).collect();
    // An object without proof of ownership exists only in state, and its id may be any value.
    let object = record.object.as_ref().filter(|it| !it.private.is_empty());
    let id = object.and_then(|object| {
        let attributes = decode(object.attributes.as_ref()).ok()?;
        Some(Identity::Id {
            kind: (object.target.clone(), record.r#type.clone()),
            id: attributes.get("id").as_str()?.to_owned(),
        })
    });
    let claims = (!claims.is_empty()).then_some(Identity::Claims(claims));
    claims.into_iter().chain(id)
}

/// State holds nothing unknown, so an argument that is not known yet counts as not given.
pub(super) fn known_part(config: &Value) -> Value {
    if config.is_unknown() {
        Value::null(config.ty())
    } else if config.is_wholly_known() {
        config.clone()
    } else {
        config.map_members(|_, member| known_part(member))
    }
}

pub(super) fn replaced() -> pb::Diagnostic {
    pb::Diagnostic::warning("the plan would import this object only to replace it")
        .with_hint("make the files match the object, unless it really is to go")
}

fn occupied(address: &InstanceAddress) -> pb::Diagnostic {
    pb::Diagnostic::error(format!("state already holds an object for `{address}`"))
        .with_hint("to adopt another one in its place, first drop it with `underpin state rm`")
}

fn undeclared(address: &InstanceAddress) -> pb::Diagnostic {
    pb::Diagnostic::error(format!("the files do not declare `{address}`"))
        .with_hint("write its `resource` block first; with `count` or `for_each`, give its key")
}

fn managed_twice(twin: &str) -> pb::Diagnostic {
    pb::Diagnostic::error(format!("this object is already managed as `{twin}`"))
        .with_hint("check the id; to give an object another address, use a `moved` block")
}
