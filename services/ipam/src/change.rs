//! Updates and deletes, each with its undo. Both read first, and touch only what proves to be ours.

use crate::api::Api;
use crate::catalog::ADDRESS;
use crate::provider::Netbox;
use crate::record::{Fields, Model, Record};
use crate::resource::{Intent, Resource, stored_id};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use underpin_executor::http::Method;
use underpin_executor::{Done, Failure, Job, Outcome, Problem, Task};

/// A job, all of one type. An error from its methods is the outcome of every task.
pub(crate) struct Batch<'a> {
    pub(crate) netbox: &'a Netbox,
    pub(crate) job: &'a Job,
    pub(crate) resource: &'static Resource,
}

/// The checkpoint of an update.
#[derive(Default, Serialize, Deserialize)]
struct Earlier {
    fields: Fields,
}

pub(crate) type Attempted<T> = Result<T, Failure>;

impl Batch<'_> {
    pub(crate) async fn update(&self) -> Attempted<Vec<Outcome>> {
        let (mut edits, mut checkpoints) = (Vec::new(), Vec::new());
        for (task, record) in self.job.tasks.iter().zip(self.owned().await?) {
            let Some(record) = record else {
                edits.push(Err(self.vanished()));
                continue;
            };
            let config = self
                .resource
                .heeded(self.intent(task), &task.ignored, &record);
            let intent = Intent {
                config: &config,
                ..self.intent(task)
            };
            let wanted = self.resource.wanted(intent, &record.fields);
            // What an earlier attempt recorded is older, and so is what to go back to.
            let earlier = task.saved::<Earlier>()?.unwrap_or_default().fields;
            let fields = record
                .fields
                .named_by(&wanted.unmet_by(&record.fields))
                .and(&earlier);
            checkpoints.push((task, Earlier { fields }));
            edits.push(Ok((record, wanted)));
        }
        self.job.checkpoint(&checkpoints).await?;
        Ok(self.done(self.edit(edits).await?))
    }

    pub(crate) async fn undo_update(&self) -> Attempted<Vec<Outcome>> {
        let tasks = &self.job.tasks;
        let saved: Vec<Option<Earlier>> =
            tasks.iter().map(Task::saved).collect::<Result<_, _>>()?;
        let mut records = vec![None; tasks.len()];
        if saved.iter().any(Option::is_some) {
            self.await_address_writes().await?;
            records = self.owned().await?;
        }
        let edits: Vec<_> = records
            .into_iter()
            .zip(saved)
            .map(|(record, saved)| record.zip(saved))
            .collect();
        let due = edits
            .iter()
            .flatten()
            .map(|(record, earlier)| Ok((record.clone(), earlier.fields.clone())));
        let mut edited = self.edit(due.collect()).await?.into_iter();
        let outcome = |(task, edit): (&Task, &Option<_>)| {
            edit.as_ref().and_then(|_| edited.next()).transpose()?;
            Ok(Done::with(task.stored()?.clone()))
        };
        Ok(tasks.iter().zip(&edits).map(outcome).collect())
    }

    pub(crate) async fn delete(&self) -> Attempted<Vec<Outcome>> {
        let doomed = self
            .owned()
            .await?
            .into_iter()
            .map(Vec::from_iter)
            .collect();
        self.remove(doomed).await
    }

    /// A delete can be taken back only if it did not happen.
    pub(crate) async fn undo_delete(&self) -> Attempted<Vec<Outcome>> {
        self.await_address_writes().await?;
        let outcome = |(task, record): (&Task, Option<Record>)| match record {
            Some(_) => Ok(Done::with(task.stored()?.clone())),
            None => Err(Problem::error(format!(
                "the {} is deleted, which cannot be undone",
                self.resource.model.noun
            ))
            .into()),
        };
        Ok(self
            .job
            .tasks
            .iter()
            .zip(self.owned().await?)
            .map(outcome)
            .collect())
    }

    pub(crate) fn intent<'t>(&'t self, task: &'t Task) -> Intent<'t> {
        Intent {
            config: &task.config,
            stored: task.object.as_ref(),
            default_tags: &self.netbox.default_tags,
        }
    }

    pub(crate) fn vanished(&self) -> Failure {
        let summary = format!(
            "the {} has disappeared from NetBox during this run",
            self.resource.model.noun
        );
        Problem::error(summary).hint("plan again").into()
    }

    pub(crate) fn done(&self, records: Vec<Attempted<Record>>) -> Vec<Outcome> {
        let outcome = |(task, record): (&Task, Attempted<Record>)| {
            let record = record?;
            Ok(Done::with(self.resource.object(self.intent(task), &record))
                .summary(record.title(self.resource.model)))
        };
        self.job.tasks.iter().zip(records).map(outcome).collect()
    }

    /// Deleting the address that cannot exist takes the lock of all address writes.
    pub(crate) async fn await_address_writes(&self) -> Attempted<()> {
        if self.resource.model.path == ADDRESS.path {
            self.netbox
                .api
                .barrier(Method::DELETE, &format!("{}/0", ADDRESS.path))
                .await?;
        }
        Ok(())
    }

    /// Each task's record, if it exists and is still the stored object.
    async fn owned(&self) -> Attempted<Vec<Option<Record>>> {
        let stored: Vec<_> = self
            .job
            .tasks
            .iter()
            .map(Task::stored)
            .collect::<Result<_, _>>()?;
        let ids: Vec<_> = stored
            .iter()
            .copied()
            .map(stored_id)
            .collect::<Result<_, _>>()?;
        let records = self.netbox.api.by_id(self.resource.model, &ids).await?;
        let mut owned = Vec::new();
        for (stored, id) in stored.into_iter().zip(ids) {
            owned.push(match records.get(&id) {
                Some(record) if self.resource.owns(stored, record)? => Some(record.clone()),
                _ => None,
            });
        }
        Ok(owned)
    }

    /// Gives each record its wanted fields, and checks that NetBox kept them.
    pub(crate) async fn edit(
        &self,
        edits: Vec<Attempted<(Record, Fields)>>,
    ) -> Attempted<Vec<Attempted<Record>>> {
        let (api, model) = (&self.netbox.api, self.resource.model);
        let changes = edits
            .iter()
            .flatten()
            .map(|(record, wanted)| (record.id, wanted.unmet_by(&record.fields)));
        let changes: Vec<_> = changes.filter(|(_, changes)| !changes.is_empty()).collect();
        let mut results: BTreeMap<u64, Attempted<Record>> = BTreeMap::new();
        let mut requests: Vec<&[(u64, Fields)]> = changes.chunks(changes.len().max(1)).collect();
        while let Some(request) = requests.pop() {
            self.job.before_write().await?;
            match (api.patch(model, request).await, request) {
                (Ok(records), _) => {
                    results.extend(records.into_iter().map(|record| (record.id, Ok(record))))
                }
                (Err(error), [(id, _)]) if error.is_objection() => {
                    drop(results.insert(*id, Err(error.into())))
                }
                (Err(error), _) if error.is_objection() => requests.extend(request.chunks(1).rev()),
                (Err(error), _) => return Err(error.into()),
            }
        }
        let verify = |edit: Attempted<(Record, Fields)>| {
            let (record, wanted) = edit?;
            let record = results.remove(&record.id).unwrap_or(Ok(record))?;
            match wanted.unmet_by(&record.fields).0.keys().next() {
                None => Ok(record),
                Some(name) => Err(Problem::error(format!("NetBox did not keep `{name}` of {}", record.title(model)))
                    .hint("check that this version of NetBox has the field, and that no custom rule changes it")
                    .into()),
            }
        };
        Ok(edits.into_iter().map(verify).collect())
    }

    /// Deletes each task's records.
    pub(crate) async fn remove(&self, doomed: Vec<Vec<Record>>) -> Attempted<Vec<Outcome>> {
        let model = self.resource.model;
        let ids: Vec<u64> = doomed.iter().flatten().map(|record| record.id).collect();
        let survivors = remove(&self.netbox.api, model, &ids, Some(self.job)).await?;
        let outcome = |records: &Vec<Record>| match records
            .iter()
            .find_map(|record| survivors.get(&record.id))
        {
            Some(failure) => Err(failure.clone()),
            None => Ok(Done::gone().summary(
                records
                    .first()
                    .map(|record| record.title(model))
                    .unwrap_or_default(),
            )),
        };
        Ok(doomed.iter().map(outcome).collect())
    }
}

/// Deletes records, and says why any of them is still there.
pub(crate) async fn remove(
    api: &Api,
    model: &Model,
    ids: &[u64],
    job: Option<&Job>,
) -> Attempted<BTreeMap<u64, Failure>> {
    let mut objections = BTreeMap::new();
    let mut requests: Vec<&[u64]> = ids.chunks(ids.len().max(1)).collect();
    while let Some(request) = requests.pop() {
        if let Some(job) = job {
            job.before_write().await?;
        }
        match (api.delete(model, request).await, request) {
            (Ok(()), _) => {}
            (Err(error), [id]) if error.is_objection() => {
                drop(objections.insert(*id, error.failure))
            }
            // One record that is gone or protected fails the whole list.
            (Err(error), _) if error.is_objection() => requests.extend(request.chunks(1).rev()),
            (Err(error), _) => return Err(error.into()),
        }
    }
    // Older versions report success for records that the token may not delete.
    let survivors = api
        .by_id(model, ids)
        .await?
        .into_iter()
        .map(|(id, record)| {
            let kept = Problem::error(format!("NetBox did not delete {}", record.title(model)));
            (
                id,
                objections
                    .remove(&id)
                    .unwrap_or(kept.hint("check the token's delete permission").into()),
            )
        });
    Ok(survivors.collect())
}
