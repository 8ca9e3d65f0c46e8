//! Makes a plan: surveys what is against what the files say, settles who makes way for whom,
//! orders the work, and says it all in a form fit for people. Nothing here writes.

mod adoption;
mod asking;
mod claims;
mod details;
mod finding;
mod frozen;
mod graph;
#[cfg(test)]
mod graph_tests;
mod guard;
mod inquiry;
mod lifecycle;
mod provisioners;
mod rolling;
mod scope;
mod stored;
mod subject;
mod summary;
mod survey;

use std::collections::HashSet;
use std::sync::Arc;

use underpin_bus::Refusal;
use underpin_proto as pb;
use underpin_proto::Action;
use underpin_proto::diagnostic::Severity;

pub(crate) use self::adoption::import_state;
use self::claims::Resolution;
use self::finding::Finding;
pub(crate) use self::frozen::stand_ins;
use self::graph::OutOfTurn;
pub(crate) use self::inquiry::locate;
use self::scope::{Purpose, Scope};
pub(crate) use self::stored::Stored;
use self::survey::{Survey, Surveyed};
use crate::bundle::Bundle;
use crate::diagnostics::{self, any_error};
use crate::evaluation::{Files, Stage};
use crate::{Planner, machine, ticket};

type Problems = Vec<pb::Diagnostic>;

pub(crate) async fn plan(
    planner: Arc<Planner>,
    request: pb::PlanRequest,
) -> Result<pb::PlanReply, Refusal> {
    let state = planner.load(&request.stack).await?;
    let in_flight = in_flight(&planner, &request.stack, &state.open_run).await?;
    let mut planning = Planning {
        planner: &planner,
        request: &request,
        state: &state,
        in_flight,
        diagnostics: Vec::new(),
    };
    let mut plan = match planning.make().await {
        Ok(plan) => Some(plan),
        Err(problems) => {
            planning.diagnostics.extend(problems);
            None
        }
    };
    let partial = plan.take_if(|plan| !plan.unreachable.is_empty());
    Ok(pb::PlanReply {
        diagnostics: diagnostics::condense(planning.diagnostics),
        plan,
        partial,
    })
}

/// The addresses that the open run is changing.
async fn in_flight(planner: &Planner, stack: &str, run: &str) -> Result<HashSet<String>, Refusal> {
    if run.is_empty() {
        return Ok(HashSet::new());
    }
    let request = pb::ReadRunRequest {
        stack: stack.to_owned(),
        run: run.to_owned(),
        ..Default::default()
    };
    let records = planner.store(&request).await?.records;
    let plan = records.into_iter().find_map(|record| match record.event? {
        pb::record::Event::Started(started) => started.plan,
        _ => None,
    });
    Ok(plan
        .iter()
        .flat_map(|plan| &plan.changes)
        .map(|change| change.address().to_owned())
        .collect())
}

struct Planning<'a> {
    planner: &'a Planner,
    request: &'a pb::PlanRequest,
    state: &'a pb::State,
    in_flight: HashSet<String>,
    diagnostics: Vec<pb::Diagnostic>,
}

impl Planning<'_> {
    async fn make(&mut self) -> Result<pb::Plan, Problems> {
        let scope = Scope::of(self.request)?;
        let mut inputs = self.inputs(&scope);
        let mut surveyed = self.survey(&scope, &mut inputs).await?;
        self.diagnostics.append(&mut surveyed.unreachable);
        lifecycle::spread_create_before_destroy(&mut surveyed.subjects);
        self.provision(&mut surveyed).await?;
        let resolution = claims::resolve(&surveyed.subjects);
        self.report(claim_diagnostics(
            &resolution,
            &surveyed.findings,
            &self.in_flight,
        ))?;
        let rolling = self.request.options.as_ref().and_then(|it| it.rolling);
        if let Some(rolling) = &rolling {
            let warnings = rolling::deal(rolling, &surveyed.findings, &mut surveyed.subjects);
            self.diagnostics.extend(warnings);
        }
        let steps = graph::steps(&surveyed.subjects, &resolution)
            .map_err(|OutOfTurn(index)| vec![rolling::out_of_turn(&surveyed.findings[index])])?;

        let stored_outputs = self.state.outputs.clone().unwrap_or_default();
        let mut plan = summary::summarise(&surveyed, &steps, &stored_outputs)
            .map_err(|problem| vec![problem])?;
        for entry in &mut plan.entries {
            entry.in_flight = self.in_flight.contains(&entry.address);
        }
        plan.rolling = rolling;
        plan.open_run.clone_from(&self.state.open_run);
        plan.hash = summary::hash(
            &self.request.stack,
            self.state.state_revision,
            &surveyed.providers,
            &plan,
        );

        if !plan.unreachable.is_empty() {
            return Ok(plan);
        }

        let key = &self.planner.options.key;
        if self.request.save {
            let details = details::of(&surveyed, &stored_outputs, &scope);
            plan.details = ticket::seal_details(key, &self.request.stack, &details);
        }
        let run_plan = self.run_plan(surveyed, steps, inputs, &plan.hash);
        let refreshes = run_plan
            .refresh
            .as_ref()
            .is_some_and(|each| !each.put.is_empty() || !each.remove.is_empty());
        let stores = refreshes || !plan.entries.is_empty() || !plan.outputs.is_empty();
        // Even a saved plan that does nothing can go stale, and only its ticket can tell.
        if plan.open_run.is_empty() && (stores || self.request.save) {
            plan.ticket = ticket::seal(key, &run_plan);
        }
        Ok(plan)
    }

    async fn provision(&self, surveyed: &mut Surveyed) -> Result<(), Problems> {
        provisioners::attach(surveyed, &Arc::clone(&surveyed.configuration));
        let mut findings = surveyed.findings.iter();
        let first = findings.find_map(|each| Some((each, each.change.provisioners.first()?)));
        let (Some((finding, provisioner)), Some(runner)) = (first, surveyed.providers.last_mut())
        else {
            return Ok(());
        };
        let placed = self.planner.place(runner, self.request.submitter.as_ref());
        placed.await.map_err(|problem| {
            vec![finding.about(pb::Diagnostic {
                location: provisioner.location.clone(),
                ..problem
            })]
        })
    }

    /// They are still without the answers of the submitter.
    fn inputs(&self, scope: &Scope) -> pb::Inputs {
        let kept = self.state.outputs.clone().filter(|_| scope.is_narrowed());
        pb::Inputs {
            variables: self.request.variables.clone(),
            destroy: self.request.destroy,
            bundle: Vec::new(),
            options: self.request.options.clone(),
            workspace: pb::workspace_of(&self.request.stack).to_owned(),
            kept_outputs: kept.unwrap_or_default().values,
            frozen: Vec::new(),
        }
    }

    async fn survey(
        &mut self,
        scope: &Scope,
        inputs: &mut pb::Inputs,
    ) -> Result<Surveyed, Problems> {
        let mut stored = Stored::index(self.state).map_err(|problem| vec![problem])?;
        let bundle = Bundle::new(
            &self.planner.bus,
            &[],
            self.request.submitter.clone(),
            Stage::Plan,
        );
        let mut files = Files::load(self.planner, bundle, &stored.precedent()).await?;
        stored.thaw(&files.dialects);
        inputs.frozen = stand_ins(&files, &stored);
        files.freeze(&inputs.frozen)?;
        self.report(files.validate().await)?;
        if scope.purpose != Purpose::Import {
            let lost = guard::lost_state(&files, self.request, self.state).await;
            self.report(lost.into_iter().collect())?;
        }
        self.report(stored.follow_moves(&files.configuration))?;
        self.report(scope.split_moves(&stored).into_iter().collect())?;
        let (evaluation, warnings) = files.evaluate_with(inputs).await?;
        self.report(warnings)?;
        let outputs = self.state.outputs.clone().unwrap_or_default();
        let survey = Survey::new(
            self.planner,
            self.request,
            scope,
            evaluation,
            stored,
            &mut self.diagnostics,
        );
        survey.run(outputs).await
    }

    fn report(&mut self, diagnostics: Vec<pb::Diagnostic>) -> Result<(), Problems> {
        if any_error(&diagnostics) {
            return Err(diagnostics);
        }
        self.diagnostics.extend(diagnostics);
        Ok(())
    }

    fn run_plan(
        &self,
        surveyed: Surveyed,
        steps: Vec<pb::Step>,
        inputs: pb::Inputs,
        hash: &str,
    ) -> pb::RunPlan {
        let unknown =
            |value| diagnostics::decode(Some(value)).is_ok_and(|value| !value.is_wholly_known());
        let evaluates = surveyed.awaits_apply
            || surveyed.outputs.values.values().any(unknown)
            || surveyed.findings.iter().any(Finding::is_evaluated_in_run);
        let mut refresh = pb::StateChange {
            outputs: Some(surveyed.outputs),
            ..surveyed.renames
        };
        let mut plan = pb::RunPlan {
            stack: self.request.stack.clone(),
            hash: hash.to_owned(),
            state_revision: self.state.state_revision,
            inputs: Some(pb::Inputs {
                bundle: surveyed.bundle,
                ..inputs
            }),
            providers: surveyed.providers,
            steps,
            evaluates,
            ..Default::default()
        };
        for finding in surveyed.findings {
            finding.refresh(&mut refresh);
            if finding.change.action() != Action::None {
                plan.changes.push(finding.change);
            } else if evaluates && finding.change.after.is_some() {
                plan.settled
                    .insert(finding.address, (&finding.attributes).into());
            }
        }
        plan.refresh = Some(refresh);
        machine::limit(&mut plan);
        plan
    }
}

/// What the open run has made is not in state yet, and so looks like someone else's.
fn claim_diagnostics(
    resolution: &Resolution,
    findings: &[Finding],
    in_flight: &HashSet<String>,
) -> Vec<pb::Diagnostic> {
    let clashes = resolution.clashes.iter().map(|(index, clash)| {
        let finding = &findings[*index];
        if in_flight.contains(&finding.address) {
            let clash = clash
                .clone()
                .with_hint("it is probably the open run's; plan again once that has ended");
            finding.about(diagnostics::with_severity(Severity::Note, clash))
        } else {
            finding.about(clash.clone())
        }
    });
    let others = resolution
        .diagnostics
        .iter()
        .map(|(index, each)| findings[*index].about(each.clone()));
    others.chain(clashes).collect()
}
