//! Evaluates the files again beside a run, to fill in what the plan could not know.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use underpin_language::{Instance, InstanceAddress};
use underpin_proto::{self as pb, record};
use underpin_saga::{Event, Saga};
use underpin_values::Value;

use crate::evaluation::{Evaluation, Stage};
use crate::{Planner, diagnostics::malformed};

type Supply = (String, pb::Value);
type Problems = Vec<pb::Diagnostic>;

/// What came of some supplies.
pub(super) struct Round {
    pub(super) supplied: usize,
    pub(super) events: Vec<Event>,
}

/// The driver's end of the evaluation.
pub(super) struct Evaluator {
    supplies: mpsc::UnboundedSender<Supply>,
    unanswered: usize,
}

struct Deferred {
    change: u32,
    provider_is_unknown: bool,
}

struct Worker {
    evaluation: Evaluation,
    /// Attributes whose instances the evaluation has not reached yet.
    known: HashMap<String, pb::Value>,
    /// Instances that it has reached, and that wait for their steps.
    waiting: HashMap<String, InstanceAddress>,
    deferred: HashMap<String, Deferred>,
}

impl Evaluator {
    pub(super) fn start<Deliver: Fn(Round) + Send + 'static>(
        planner: &Arc<Planner>,
        saga: &Saga,
        submitter: Option<pb::Callback>,
        deliver: Deliver,
    ) -> (Self, impl Future<Output = ()> + use<Deliver>) {
        let (supplies, mut inbox) = mpsc::unbounded_channel();
        let plan = saga.plan();
        let mut known: HashMap<_, _> = plan.settled.clone().into_iter().collect();
        known.extend(
            saga.results()
                .map(|(address, value)| (address.to_owned(), value.clone())),
        );
        let (inputs, deferred) = (
            plan.inputs.clone().unwrap_or_default(),
            deferred_changes(plan),
        );
        let planner = Arc::clone(planner);

        let task = async move {
            let failure = |problems| vec![Event::Failed(problems)];
            let mut worker =
                match Evaluation::open(&planner, &inputs, submitter, Stage::Apply).await {
                    Ok(evaluation) => Worker {
                        evaluation,
                        known,
                        waiting: HashMap::new(),
                        deferred,
                    },
                    Err(problems) => {
                        return deliver(Round {
                            supplied: 1,
                            events: failure(problems),
                        });
                    }
                };
            // The start counts as the first supply.
            let (mut supplied, mut batch) = (1, Vec::new());
            while supplied > 0 {
                let events = worker
                    .advance(std::mem::take(&mut batch))
                    .await
                    .unwrap_or_else(failure);
                deliver(Round { supplied, events });
                supplied = inbox.recv_many(&mut batch, usize::MAX).await;
            }
        };
        (
            Self {
                supplies,
                unanswered: 1,
            },
            task,
        )
    }

    pub(super) fn supply(&mut self, address: String, attributes: pb::Value) {
        if self.supplies.send((address, attributes)).is_ok() {
            self.unanswered += 1;
        }
    }

    pub(super) fn acknowledge(&mut self, round: &Round) {
        self.unanswered -= round.supplied;
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unanswered == 0 || self.supplies.is_closed()
    }
}

impl Worker {
    async fn advance(&mut self, supplies: Vec<Supply>) -> Result<Vec<Event>, Problems> {
        let mut candidates: Vec<String> = supplies
            .iter()
            .map(|(address, _)| address.clone())
            .collect();
        self.known.extend(supplies);
        let mut evaluated = Vec::new();
        loop {
            let supplied = self.pair_up(&candidates)?;
            let reached = self.evaluation.advance(supplied).await?;
            if reached.is_empty() {
                break;
            }
            candidates.clear();
            for instance in reached {
                let address = instance.address.to_string();
                if let Some(deferred) = self.deferred.remove(&address) {
                    evaluated.push(self.fill_in(&instance, deferred).await?);
                }
                self.waiting.insert(address.clone(), instance.address);
                candidates.push(address);
            }
        }

        // The answers go first, so that a later planner arrives at the same arguments.
        let exchanges = self.evaluation.take_exchanges();
        let asked = (!exchanges.is_empty()).then_some(Event::Asked(record::Asked { exchanges }));
        let finished = self.waiting.is_empty() && self.evaluation.is_finished();
        let outputs = finished.then(|| Event::Outputs(self.evaluation.outputs()));
        Ok(asked.into_iter().chain(evaluated).chain(outputs).collect())
    }

    fn pair_up(
        &mut self,
        candidates: &[String],
    ) -> Result<Vec<(InstanceAddress, Value)>, Problems> {
        let mut pairs = Vec::new();
        for address in candidates {
            if self.known.contains_key(address)
                && let Some(instance) = self.waiting.remove(address)
                && let Some(attributes) = self.known.remove(address)
            {
                let attributes = Value::try_from(&attributes).map_err(|error| {
                    vec![malformed(&format!("the attributes of {address}"), error)]
                })?;
                pairs.push((instance, attributes));
            }
        }
        Ok(pairs)
    }

    async fn fill_in(
        &mut self,
        instance: &Instance,
        deferred: Deferred,
    ) -> Result<Event, Problems> {
        let provider = match deferred.provider_is_unknown {
            true => Some(self.evaluation.provider(&instance.provider).await?),
            false => None,
        };
        Ok(Event::Evaluated(Box::new(record::Evaluated {
            change: deferred.change,
            config: Some((&instance.config).into()),
            provider,
        })))
    }
}

fn deferred_changes(plan: &pb::RunPlan) -> HashMap<String, Deferred> {
    let is_unknown = |provider: &pb::Provider| {
        let settings = provider
            .settings
            .as_ref()
            .and_then(|settings| Value::try_from(settings).ok());
        settings.is_some_and(|settings| !settings.is_wholly_known())
    };
    let unknown: Vec<bool> = plan.providers.iter().map(is_unknown).collect();
    (0..)
        .zip(&plan.changes)
        .filter(|(_, change)| change.deferred && change.after.is_some())
        .map(|(index, change)| {
            let provider_is_unknown = unknown.get(change.provider as usize) == Some(&true);
            (
                change.address().to_owned(),
                Deferred {
                    change: index,
                    provider_is_unknown,
                },
            )
        })
        .collect()
}
