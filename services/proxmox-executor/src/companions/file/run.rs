//! What making, undoing and deleting have in common for snippets and images.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use underpin_executor::{Cell, Done, Failure, Operation, Outcome, Poll, Problem};

use super::spec::{self, Spec};
use super::{Form, Record, Site, image, snippet};
use crate::companions::Step;

/// A distributed storage lists a new file late.
const LISTING_PATIENCE: Duration = Duration::from_secs(10);
const DEFAULT_MODE: &str = "644";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct CreationPlan {
    /// The plan said that a file which is not ours is lost.
    pub(super) overwrites: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Progress {
    Snippet(snippet::Edit),
    Image(image::Transfer),
}

pub(in crate::companions) async fn perform(step: Step<'_>, form: Form) -> Outcome {
    match (step.job.operation, step.job.undo) {
        (Operation::Create, false) => create(step, form).await,
        (Operation::Update, false) => update(step, form).await,
        (Operation::Create | Operation::Update, true) => undo(step).await,
        (Operation::Delete, false) => delete(step).await,
        _ => Err(step.unsupported()),
    }
}

async fn create(step: Step<'_>, form: Form) -> Outcome {
    let Step { cluster, task, .. } = step;
    let spec = Spec::of(form, &task.config)?;
    spec.check_name()?;
    let (Some(node), Some(id), Some(source)) = (&spec.node, &spec.id, &spec.source) else {
        return Err(unknown_arguments());
    };
    let site = Site::find(&cluster.client, node, id.clone()).await?;
    let CreationPlan { overwrites } = task.detail()?.unwrap_or_default();
    let sent = if id.is_snippet() {
        Some(snippet::write(step, &site, source, spec.mode.as_deref(), overwrites).await?)
    } else {
        image::transfer(step, &site, source, spec.patience, overwrites).await?
    };
    let record = Record {
        size: Some(listed_size(step, &site).await?),
        creator: Some(task.marker.to_string()),
        site,
        sent,
    };
    sign(step, &record.site, record.creator.clone()).await?;
    Ok(Done::with(record.object(form, &task.config)).summary(record.site.to_string()))
}

async fn update(step: Step<'_>, form: Form) -> Outcome {
    let stored = step.task.stored()?;
    let body = step
        .task
        .ignored
        .overlay(&step.task.config, &stored.attributes);
    let (spec, mut record) = (Spec::of(form, &body)?, Record::of(stored)?);
    let source = spec.source.as_ref().ok_or_else(unknown_arguments)?;
    let reset = spec::mode(&stored.attributes)?.map(|_| DEFAULT_MODE);
    let mode = spec.mode.as_deref().or(reset);
    record.sent = Some(snippet::write(step, &record.site, source, mode, true).await?);
    record.size = Some(listed_size(step, &record.site).await?);
    Ok(Done::with(record.object(form, &body)).summary(record.site.to_string()))
}

async fn undo(step: Step<'_>) -> Outcome {
    let (summary, site) = match step.task.saved()? {
        None => (String::new(), None),
        Some(Progress::Snippet(edit)) => (snippet::undo(step, &edit).await?, Some(edit.site)),
        Some(Progress::Image(transfer)) => {
            (image::undo(step, &transfer).await?, Some(transfer.site))
        }
    };
    if step.job.operation == Operation::Update {
        return Ok(Done::with(step.task.stored()?.clone()).summary(summary));
    }
    if let Some(site) = site
        && site.signature(step.cluster, step.job.cells()).await?
            == Some(step.task.marker.to_string())
    {
        sign(step, &site, None).await?;
    }
    Ok(Done::gone().summary(summary))
}

async fn delete(step: Step<'_>) -> Outcome {
    let Record {
        site,
        size,
        creator,
        ..
    } = Record::of(step.task.stored()?)?;
    let client = &step.cluster.client;
    let signed = site.signature(step.cluster, step.job.cells()).await?;
    let is_succeeded = creator.is_some() && signed.is_some() && signed != creator;
    match site.size(client).await? {
        None if site.is_hidden(client).await? => {
            let path = format!("/storage/{}", site.id.storage);
            let problem = Problem::error(format!(
                "deleting {site} needs Datastore.Allocate on {path}"
            ));
            return Err(problem.into());
        }
        None => {}
        Some(now) if is_succeeded || size.is_some_and(|then| then != now) => {
            return Ok(Done::gone().summary(not_ours(&site)));
        }
        Some(_) => step.write(&site.id.deletion(&site.node)).await?,
    }
    if signed.is_some() && !is_succeeded {
        sign(step, &site, None).await?;
    }
    Ok(Done::gone().summary(site.to_string()))
}

pub(super) async fn listed_size(step: Step<'_>, site: &Site) -> Result<u64, Failure> {
    let poll = Poll::up_to(LISTING_PATIENCE);
    loop {
        if let Some(size) = site.size(&step.cluster.client).await? {
            return Ok(size);
        }
        if !poll.pause().await {
            let problem = Problem::error(format!(
                "{site} was written, but Proxmox does not list it"
            ))
            .hint("for a snippet, check that the provider's `ssh` block leads to that node");
            return Err(problem.into());
        }
    }
}

async fn sign(step: Step<'_>, site: &Site, marker: Option<String>) -> Result<(), Failure> {
    let cells = step.job.cells();
    let cell = Cell {
        value: marker.map(String::into_bytes),
        ..cells.get(&site.key(step.cluster)).await?
    };
    match cells.swap(vec![cell]).await? {
        true => Ok(()),
        false => Err(Failure::unknown(Problem::error(format!(
            "another run is writing {site}"
        )))),
    }
}

pub(super) fn taken(site: &Site) -> Failure {
    let problem = Problem::error(format!("someone else has written {site}"));
    problem.hint("plan again").into()
}

pub(super) fn not_ours(site: &Site) -> String {
    format!("{site} stays, since someone else has written it")
}

pub(super) fn unknown_arguments() -> Failure {
    Problem::error("the file's place or source is not set").into()
}
