//! A saved plan was only warned of the write privileges that it lacks, since its apply may bring
//! other credentials. This asks again with those.

use std::collections::BTreeMap;

use underpin_proto as pb;
use underpin_proto::Action;

use super::Runs;
use crate::diagnostics::{any_error, condense};

impl Runs {
    /// What stands in the way of writing alone. All else is for the steps to find.
    pub(super) async fn unmet_privileges(
        &self,
        plan: &pb::RunPlan,
        fresh: &BTreeMap<String, String>,
    ) -> Vec<pb::Diagnostic> {
        let mut unmet = Vec::new();
        for (index, provider) in (0..).zip(&plan.providers) {
            let is_written =
                |change: &&pb::Change| change.provider == index && change.action() != Action::Read;
            let changes: Vec<_> = plan.changes.iter().filter(is_written).collect();
            if changes.is_empty() || provider.needs_machine {
                continue;
            }
            let mut provider = provider.clone();
            for (name, value) in &mut provider.environment {
                if let Some(fresh) = fresh.get(name) {
                    value.clone_from(fresh);
                }
            }
            let mut errors = self.compare_again(&provider, &changes, true).await;
            if any_error(&errors) {
                let regardless = self.compare_again(&provider, &changes, false).await;
                errors.retain(|each| each.is_error() && !regardless.contains(each));
                unmet.append(&mut errors);
            }
        }
        condense(unmet)
    }

    async fn compare_again(
        &self,
        provider: &pb::Provider,
        changes: &[&pb::Change],
        for_apply: bool,
    ) -> Vec<pb::Diagnostic> {
        let request = pb::CompareRequest {
            provider: Some(provider.clone()),
            items: changes.iter().map(|change| item(change)).collect(),
            for_apply,
            ..Default::default()
        };
        let reply = match (self.planner.ask_executor(&provider.executor, &request)).await {
            Ok(reply) => reply,
            Err(silence) => return vec![silence],
        };
        let mut found = reply.diagnostics;
        for (change, comparison) in changes.iter().zip(reply.comparisons) {
            let locate = |each| pb::Diagnostic {
                address: change.address().to_owned(),
                location: change.location.clone(),
                ..each
            };
            found.extend(comparison.diagnostics.into_iter().map(locate));
        }
        found
    }
}

fn item(change: &pb::Change) -> pb::compare_request::Item {
    pb::compare_request::Item {
        address: change.address().to_owned(),
        r#type: (change.resource().map(|it| it.r#type.clone())).unwrap_or_default(),
        stored: change.before.as_ref().and_then(|it| it.object.clone()),
        config: change.config.clone(),
        ignored: change.ignored.clone(),
        referenced: change.referenced.clone(),
        force_replace: change.action() == Action::Replace,
        ..Default::default()
    }
}
