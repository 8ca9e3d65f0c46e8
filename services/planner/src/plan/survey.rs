//! Evaluates the files in waves, and asks the executors about each wave.
//!
//! A wave is all that is ready. It takes one request of each kind for each provider
//! configuration, and these run at once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::future::{join, join_all};
use underpin_language::{
    Instance, InstanceAddress, Location, Mode, ProviderAddress, ResourceAddress, Schemas,
};
use underpin_proto as pb;
use underpin_proto::Action;
use underpin_values::Value;

use super::Problems;
use super::finding::{Finding, Inquiry, Via, location_of};
use super::stored::Stored;
use super::subject::Subject;
use crate::Planner;
use crate::diagnostics::{self, any_error, decode, malformed};
use crate::evaluation::Evaluation;

pub(super) struct Surveyed {
    /// One of each for every instance and old object. Instances follow all that they depend on.
    pub(super) findings: Vec<Finding>,
    pub(super) subjects: Vec<Subject>,
    pub(super) providers: Vec<pb::Provider>,
    pub(super) outputs: pb::Outputs,
    pub(super) bundle: Vec<pb::Exchange>,
}

pub(super) struct Survey<'a> {
    planner: &'a Planner,
    request: &'a pb::PlanRequest,
    session: String,
    evaluation: Evaluation,
    stored: Stored,
    providers: Vec<Configured>,
    provider_indexes: HashMap<ProviderAddress, usize>,
    /// The resources and data sources that the run has work for.
    pending: HashSet<ResourceAddress>,
    /// For each data source, the managed resources that it depends on.
    behind_data: HashMap<ResourceAddress, BTreeSet<String>>,
    findings: Vec<Finding>,
    subjects: Vec<Subject>,
    diagnostics: &'a mut Vec<pb::Diagnostic>,
}

struct Configured {
    provider: pb::Provider,
    is_known: bool,
    /// Of its block, if it has one.
    location: Option<pb::Location>,
}

/// What an executor said about a request as a whole.
#[derive(Default)]
struct Remarks {
    target: String,
    diagnostics: Vec<pb::Diagnostic>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(
        planner: &'a Planner,
        request: &'a pb::PlanRequest,
        evaluation: Evaluation,
        stored: Stored,
        diagnostics: &'a mut Vec<pb::Diagnostic>,
    ) -> Self {
        Self {
            planner,
            request,
            session: uuid::Uuid::new_v4().to_string(),
            evaluation,
            stored,
            providers: Vec::new(),
            provider_indexes: HashMap::new(),
            pending: HashSet::new(),
            behind_data: HashMap::new(),
            findings: Vec::new(),
            subjects: Vec::new(),
            diagnostics,
        }
    }

    /// It goes on after an error as far as it can, so that one plan names all that is wrong.
    pub(super) async fn run(mut self) -> Result<Surveyed, Problems> {
        let mut excused = Vec::new();
        let mut outputs = pb::Outputs::default();
        if !self.request.destroy {
            self.instances().await?;
            outputs = self.evaluation.outputs();
        } else if !self.stored.is_empty() {
            excused = self.recall().await?;
        }
        // After an error, an instance that was never reached would pass for an orphan.
        self.stop_on_error()?;
        self.leavers(excused).await?;
        self.stop_on_error()?;
        Ok(Surveyed {
            findings: self.findings,
            subjects: self.subjects,
            providers: self
                .providers
                .into_iter()
                .map(|each| each.provider)
                .collect(),
            outputs,
            bundle: self.evaluation.take_exchanges(),
        })
    }

    fn stop_on_error(&mut self) -> Result<(), Problems> {
        if any_error(self.diagnostics) {
            Err(std::mem::take(self.diagnostics))
        } else {
            Ok(())
        }
    }

    async fn instances(&mut self) -> Result<(), Problems> {
        let (mut supplied, mut failed) = (Vec::new(), Vec::new());
        loop {
            let (ready, diagnostics) = self
                .evaluation
                .advance_despite_errors(supplied, failed)
                .await?;
            self.diagnostics.extend(diagnostics);
            if ready.is_empty() {
                break;
            }
            let mut wave = Vec::new();
            for instance in ready {
                let stored = self.stored.take(&instance.address);
                wave.push(self.inquiry(instance, stored).await?);
            }
            let remarks = self.ask(&mut wave).await;
            self.diagnostics.extend(remarks);
            (supplied, failed) = (Vec::new(), Vec::new());
            for inquiry in wave {
                match self.conclude(inquiry) {
                    (address, Some(attributes)) => supplied.push((address, attributes)),
                    (address, None) => failed.push(address),
                }
            }
        }
        if !self.evaluation.is_finished() && !any_error(self.diagnostics) {
            let problem = pb::Diagnostic::error("the evaluation of the files ended early");
            return Err(vec![problem.with_hint("this is a bug in Underpin")]);
        }
        Ok(())
    }

    /// Evaluates the files from stored values, because a destroy needs the providers' settings.
    ///
    /// What is not in state or cannot be read is unknown. The errors that follow from that are
    /// returned instead of reported: they matter only if they keep a provider from being configured.
    async fn recall(&mut self) -> Result<Problems, Problems> {
        let mut supplied: Vec<(InstanceAddress, Value)> = Vec::new();
        let mut excused = Vec::new();
        let mut guessing = false;
        loop {
            guessing |= supplied
                .iter()
                .any(|(_, attributes)| !attributes.is_wholly_known());
            let (ready, diagnostics) = self
                .evaluation
                .advance_despite_errors(supplied, Vec::new())
                .await?;
            if guessing {
                &mut excused
            } else {
                &mut *self.diagnostics
            }
            .extend(diagnostics);
            if ready.is_empty() {
                return Ok(excused);
            }
            supplied = Vec::new();
            let mut reads = Vec::new();
            for instance in ready {
                if instance.address.mode() == Mode::Data {
                    reads.push(self.inquiry(instance, None).await?);
                    continue;
                }
                let object = self
                    .stored
                    .get(&instance.address)
                    .and_then(|stored| stored.object.as_ref());
                let attributes = object.map_or(Ok(Value::UNKNOWN), |object| {
                    decode(object.attributes.as_ref())
                });
                supplied.push((
                    instance.address,
                    attributes.map_err(|problem| vec![problem])?,
                ));
            }
            excused.extend(self.ask(&mut reads).await);
            for read in reads {
                let attributes = if read.failed() {
                    Value::UNKNOWN
                } else {
                    read.finding.attributes
                };
                supplied.push((read.address, attributes));
                excused.extend(read.diagnostics);
            }
        }
    }

    /// Plans the deletes of all that no instance took: orphans, and what earlier runs deposed.
    async fn leavers(&mut self, mut excused: Problems) -> Result<(), Problems> {
        let mut wave = Vec::new();
        for object in self.stored.take_rest() {
            let index = self.configure(&object.provider).await?;
            if let Some(problem) = self.providers[index].cannot_delete(&object.provider) {
                self.diagnostics.append(&mut excused);
                self.diagnostics.push(pb::Diagnostic {
                    address: object.address.to_string(),
                    ..problem
                });
            } else {
                wave.push(Inquiry::leaving(object, self.via(index)));
            }
        }
        let remarks = self.ask(&mut wave).await;
        self.diagnostics.extend(remarks);
        for inquiry in wave {
            self.conclude(inquiry);
        }
        Ok(())
    }

    async fn inquiry(
        &mut self,
        instance: Instance,
        stored: Option<pb::Resource>,
    ) -> Result<Inquiry, Problems> {
        let index = self.configure(&instance.provider).await?;
        let dependencies = self.managed_dependencies(&instance);
        let waits = instance
            .depends_on
            .iter()
            .any(|each| self.pending.contains(each));
        let source = instance.provider.source.clone();
        let mut inquiry = Inquiry::declared(instance, stored, self.via(index), dependencies);
        let schema = self.evaluation.files().dialects.resource(
            &source,
            inquiry.address.mode(),
            inquiry.address.type_name(),
        );
        if let (Some(instance), Some(schema)) = (&inquiry.instance, schema) {
            inquiry.finding.arguments = schema.mark_sensitive(&instance.config);
        }
        if inquiry.is_data() && (waits || inquiry.finding.change.deferred) {
            inquiry.defer(schema);
        }
        Ok(inquiry)
    }

    fn managed_dependencies(&mut self, instance: &Instance) -> Vec<String> {
        let mut managed = BTreeSet::new();
        for dependency in instance.depends_on.iter() {
            match self.behind_data.get(dependency) {
                Some(behind) => managed.extend(behind.iter().cloned()),
                None => managed.extend([dependency.to_string()]),
            }
        }
        if instance.address.mode() == Mode::Data {
            let resource = instance.address.resource().clone();
            self.behind_data
                .entry(resource)
                .or_default()
                .extend(managed.iter().cloned());
        }
        managed.into_iter().collect()
    }

    async fn configure(&mut self, address: &ProviderAddress) -> Result<usize, Problems> {
        if let Some(index) = self.provider_indexes.get(address) {
            return Ok(*index);
        }
        let settings = self.evaluation.provider_settings(address);
        self.providers.push(Configured {
            provider: self.evaluation.provider(address).await?,
            is_known: settings.value.is_wholly_known(),
            location: settings
                .location
                .map(|location| location_of(&location, &settings.value)),
        });
        self.provider_indexes
            .insert(address.clone(), self.providers.len() - 1);
        Ok(self.providers.len() - 1)
    }

    fn via(&self, index: usize) -> Via<'_> {
        let Configured {
            provider, is_known, ..
        } = &self.providers[index];
        Via {
            index: index as u32,
            provider,
            is_known: *is_known,
        }
    }

    /// Returns what was said about whole providers.
    async fn ask(&mut self, wave: &mut [Inquiry]) -> Vec<pb::Diagnostic> {
        let mut batches: BTreeMap<usize, Vec<&mut Inquiry>> = BTreeMap::new();
        for inquiry in wave
            .iter_mut()
            .filter(|each| each.subject.action != Action::Read)
        {
            batches
                .entry(inquiry.finding.change.provider as usize)
                .or_default()
                .push(inquiry);
        }
        let survey = &*self;
        let mut requests = Vec::new();
        for (index, batch) in batches {
            let (data, managed) = batch.into_iter().partition(|each| each.is_data());
            let provider = &survey.providers[index].provider;
            requests.push(async move {
                (
                    index,
                    join(
                        survey.read(provider, data),
                        survey.compare(provider, managed),
                    )
                    .await,
                )
            });
        }
        let mut diagnostics = Vec::new();
        for (index, (read, compared)) in join_all(requests).await {
            let Configured {
                provider, location, ..
            } = &mut self.providers[index];
            for remarks in [read, compared] {
                if !remarks.target.is_empty() {
                    provider.target = remarks.target;
                }
                let locate = |each| pb::Diagnostic {
                    location: location.clone(),
                    ..each
                };
                diagnostics.extend(remarks.diagnostics.into_iter().map(locate));
            }
        }
        diagnostics
    }

    async fn compare(&self, provider: &pb::Provider, batch: Vec<&mut Inquiry>) -> Remarks {
        if batch.is_empty() {
            return Remarks::default();
        }
        let request = pb::CompareRequest {
            provider: Some(provider.clone()),
            session: self.session.clone(),
            items: batch.iter().map(|each| each.to_compare()).collect(),
            skip_refresh: self.request.skip_refresh,
            for_apply: self.request.for_apply,
        };
        let reply = self
            .planner
            .ask_executor(&provider.executor, &request)
            .await;
        let reply = reply.map(|reply| {
            (
                Remarks {
                    target: reply.target,
                    diagnostics: reply.diagnostics,
                },
                reply.comparisons,
            )
        });
        hand_out(reply, batch, Inquiry::compared)
    }

    async fn read(&self, provider: &pb::Provider, batch: Vec<&mut Inquiry>) -> Remarks {
        if batch.is_empty() {
            return Remarks::default();
        }
        let request = pb::ReadDataRequest {
            provider: Some(provider.clone()),
            session: self.session.clone(),
            items: batch.iter().map(|each| each.to_read()).collect(),
        };
        let reply = self
            .planner
            .ask_executor(&provider.executor, &request)
            .await;
        let reply = reply.map(|reply| {
            (
                Remarks {
                    target: reply.target,
                    diagnostics: reply.diagnostics,
                },
                reply.items,
            )
        });
        hand_out(reply, batch, Inquiry::read)
    }

    /// Files an answered inquiry. Returns its attributes, unless it failed.
    fn conclude(&mut self, mut inquiry: Inquiry) -> (InstanceAddress, Option<Value>) {
        let resource = inquiry.address.resource().clone();
        // The deletion of what is deposed was approved and committed earlier.
        if inquiry.subject.is_removed()
            && !inquiry
                .finding
                .stored
                .as_ref()
                .is_some_and(pb::Resource::is_deposed)
        {
            let protection = self
                .evaluation
                .files()
                .configuration
                .prevents_destroy(&resource);
            inquiry
                .report(protection.map(|block| destroy_prevented(&block, inquiry.subject.action)));
        }
        let attributes = (!inquiry.failed()).then(|| inquiry.finding.attributes.clone());
        if inquiry.subject.action != Action::None {
            self.pending.insert(resource);
        }
        self.diagnostics.extend(inquiry.diagnostics);
        self.findings.push(inquiry.finding);
        self.subjects.push(inquiry.subject);
        (inquiry.address, attributes)
    }
}

impl Configured {
    fn cannot_delete(&self, address: &ProviderAddress) -> Option<pb::Diagnostic> {
        let problem = if !self.is_known {
            pb::Diagnostic::error(format!(
                "the settings of {address} are not known yet, but a delete needs them"
            ))
            .with_hint("base them on values that are known before the run")
        } else if self.location.is_none() && (address.alias.is_some() || !address.module.is_root())
        {
            // The environment's defaults would lead to some other target.
            pb::Diagnostic::error(format!(
                "the files no longer configure {address}, but a delete needs it"
            ))
            .with_hint("put its `provider` block back until its objects are gone")
        } else {
            return None;
        };
        Some(pb::Diagnostic {
            location: self.location.clone(),
            ..problem
        })
    }
}

/// Gives each inquiry its answer, or marks them all as unanswered.
fn hand_out<A>(
    reply: Result<(Remarks, Vec<A>), pb::Diagnostic>,
    batch: Vec<&mut Inquiry>,
    take: fn(&mut Inquiry, A),
) -> Remarks {
    let failure = |problem| {
        (
            Remarks {
                target: String::new(),
                diagnostics: vec![problem],
            },
            Vec::new(),
        )
    };
    let (mut remarks, answers) = reply.unwrap_or_else(failure);
    if answers.len() != batch.len() && !any_error(&remarks.diagnostics) {
        let flaw = format!(
            "It has {} answers to {} questions.",
            answers.len(),
            batch.len()
        );
        remarks
            .diagnostics
            .push(malformed("the executor's reply", flaw));
    }
    if any_error(&remarks.diagnostics) {
        batch
            .into_iter()
            .for_each(|inquiry| inquiry.unanswered = true);
    } else {
        batch
            .into_iter()
            .zip(answers)
            .for_each(|(inquiry, answer)| take(inquiry, answer));
    }
    remarks
}

fn destroy_prevented(block: &Location, action: Action) -> pb::Diagnostic {
    let fate = if action == Action::Replace {
        "replace"
    } else {
        "delete"
    };
    let problem = pb::Diagnostic::error(format!(
        "the plan would {fate} an object that has `prevent_destroy`"
    ))
    .with_hint("change the files so that it stays, or remove `prevent_destroy`");
    diagnostics::at(Some(block), problem)
}
