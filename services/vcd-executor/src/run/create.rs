//! Making objects, and taking back what a create left.
//!
//! The order is: journal the intent, send the request with the marker, journal the id, and only
//! then replace the marker with the declared description.

use serde::{Deserialize, Serialize};
use underpin_executor::{Done, Failure, Job, Marker, Problem, Task, Tombstone};
use underpin_values::Value;

use super::{side_by_side, verify};
use crate::Cloud;
use crate::api::{Place, Result, Vdc, Writer};
use crate::kinds::{self, Candidate, Handle, Kind, Order};
use crate::model::{Fields, Role};
use crate::record::Record;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Intent {
    pub(super) place: Place,
    parent: String,
    /// The arguments that name the object, and those that steer its removal.
    arguments: Fields,
    made: Option<Handle>,
}

impl Intent {
    fn arguments(&self) -> Value {
        Value::object(self.arguments.0.clone())
    }

    /// What bears the marker. Where none fits, the name was free when the intent was journalled.
    async fn traces(
        &self,
        kind: &dyn Kind,
        writer: Writer<'_>,
        marker: &Marker,
    ) -> Result<Vec<Candidate>> {
        let mut found = kind
            .candidates(writer, &self.parent, &self.arguments())
            .await?;
        found.retain(|it| !kind.takes_marker() || marker.is_on(&it.description));
        Ok(found)
    }
}

pub(super) async fn create(
    kind: &dyn Kind,
    writer: Writer<'_>,
    job: &Job,
    tasks: &[&Task],
) -> Result<Vec<Result<Done>>> {
    let mut intents = intents(kind, writer.vdc, job, tasks).await?;
    let mut orders = Vec::new();
    for (task, (intent, is_retry)) in tasks.iter().zip(&mut intents) {
        if *is_retry && intent.made.is_none() {
            intent.made = adopt(kind, writer, intent, &task.marker).await?;
        }
        if intent.made.is_none() {
            orders.push(Order::new(task, kind));
        }
    }
    if let Some((intent, _)) = intents.iter().find(|(intent, _)| intent.made.is_none()) {
        kind.launch(writer, &intent.parent, &orders).await?;
    }
    let mut handles = Vec::new();
    for (task, (intent, _)) in tasks.iter().zip(&mut intents) {
        if intent.made.is_none() {
            intent.made = adopt(kind, writer, intent, &task.marker).await?;
        }
        let missing = || {
            Failure::unknown(Problem::error(format!(
                "the new {} cannot be found",
                kind.noun()
            )))
        };
        handles.push(intent.made.clone().ok_or_else(missing)?);
    }
    let progress: Vec<_> = tasks
        .iter()
        .copied()
        .zip(intents.into_iter().map(|(intent, _)| intent))
        .collect();
    job.checkpoint(&progress).await?;

    let made: Vec<_> = handles
        .into_iter()
        .zip(tasks.iter().map(|task| Order::new(task, kind)))
        .collect();
    let mut steps = Vec::new();
    for (handle, order) in &made {
        steps.push(kind.prepare(writer, handle, order));
    }
    let prepared = side_by_side(steps).await;
    let ready = made
        .iter()
        .zip(&prepared)
        .filter(|(_, prepared)| prepared.is_ok());
    let ready: Vec<_> = ready.map(|((handle, order), _)| (handle, order)).collect();
    kind.start_together(writer, &ready).await?;

    let mut steps = Vec::new();
    for ((handle, order), prepared, task) in itertools::izip!(&made, prepared, tasks) {
        steps.push(async move {
            prepared?;
            kind.start(writer, handle, order).await?;
            let record = Record::new(writer.vdc, handle.clone());
            let attributes = record.reread(kind, writer.vdc, &order.config).await?;
            let attributes = kind.as_unmarked(writer.vdc, handle, attributes).await?;
            verify(kind, &order.goal, &attributes)?;
            Ok(Done::with(record.object(kind, &attributes, &task.config))
                .summary(kind.describe(&attributes)))
        });
    }
    Ok(side_by_side(steps).await)
}

/// Each task's journalled intent, and whether an earlier attempt made it.
async fn intents(
    kind: &dyn Kind,
    vdc: &Vdc,
    job: &Job,
    tasks: &[&Task],
) -> Result<Vec<(Intent, bool)>> {
    let (mut intents, mut new) = (Vec::<(Intent, bool)>::new(), Vec::new());
    for &task in tasks {
        if let Some(intent) = task.saved()? {
            intents.push((intent, true));
            continue;
        }
        let config = task.config.deeply_unmarked();
        let parent = match intents.first() {
            Some((sibling, _)) => sibling.parent.clone(),
            None => kind.parent(vdc, &config).await?,
        };
        if !kind.takes_marker() && !kind.lookup(vdc, &config).await?.is_empty() {
            return Err(kinds::taken(kind, &config).into());
        }
        let kept = kind
            .arguments()
            .iter()
            .filter(|it| matches!(it.role, Role::Identity | Role::Local));
        let intent = Intent {
            place: vdc.place.clone(),
            parent,
            arguments: Fields(
                kept.map(|it| (it.name.to_owned(), config.get(it.name).clone()))
                    .collect(),
            ),
            made: None,
        };
        new.push((task, intent.clone()));
        intents.push((intent, false));
    }
    job.checkpoint(&new).await?;
    Ok(intents)
}

/// Keeps one sound object of those that this create's requests made, and removes the others.
async fn adopt(
    kind: &dyn Kind,
    writer: Writer<'_>,
    intent: &Intent,
    marker: &Marker,
) -> Result<Option<Handle>> {
    let mut kept = None;
    for trace in intent.traces(kind, writer, marker).await? {
        if trace.is_sound && kept.is_none() {
            kept = Some(trace.handle);
        } else {
            kind.remove(writer, &trace.handle, &intent.arguments())
                .await?;
        }
    }
    Ok(kept)
}

pub(super) async fn undo(kind: &dyn Kind, writer: Writer<'_>, task: &Task) -> Result<Done> {
    let Some(intent) = task.saved::<Intent>()? else {
        return Ok(Done::gone());
    };
    if let Some(handle) = &intent.made {
        kind.remove(writer, handle, &intent.arguments()).await?;
    }
    if intent.made.is_none() || kind.takes_marker() {
        for trace in intent.traces(kind, writer, &task.marker).await? {
            kind.remove(writer, &trace.handle, &intent.arguments())
                .await?;
        }
    }
    Ok(Done::gone())
}

/// Long after the run, only a marker is proof enough.
pub(crate) async fn sweep(cloud: &Cloud, tombstone: &Tombstone) -> Result<Vec<String>> {
    let kind = kinds::named(&tombstone.type_name)?;
    let Some(intent) = tombstone.saved::<Intent>()?.filter(|_| kind.takes_marker()) else {
        return Ok(Vec::new());
    };
    let kept = tombstone
        .keep
        .as_ref()
        .map(|object| Record::of(cloud, object))
        .transpose()?;
    let writer = Writer {
        vdc: &Vdc::open(&cloud.client, &intent.place).await?,
        task: None,
    };
    // No plan announced a restart.
    let arguments = intent.arguments().without("reboot_vapp_on_removal");
    let mut removed = Vec::new();
    for trace in intent.traces(kind, writer, &tombstone.marker).await? {
        if kept
            .as_ref()
            .is_none_or(|kept| kept.handle.id != trace.handle.id)
        {
            kind.remove(writer, &trace.handle, &arguments).await?;
            removed.push(kind.describe(&arguments));
        }
    }
    Ok(removed)
}
