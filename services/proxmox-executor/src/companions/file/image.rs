//! Getting an image onto a storage, by upload or by the node's own download.
//!
//! After any doubt the node's task list decides: the file is ours only if a task of our login
//! that began after the checkpoint succeeded.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use underpin_executor::{Failure, Poll, Problem};

use super::material::Material;
use super::run::{Progress, listed_size, not_ours, taken, unknown_arguments};
use super::spec::Source;
use super::{Sent, Site};
use crate::api::{Error, Request, Upid, Upload};
use crate::companions::Step;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Transfer {
    pub(super) site: Site,
    is_upload: bool,
    /// The tasks that cannot be this step's.
    earlier: Vec<String>,
    /// A file that was not ours gives way.
    overwrites: bool,
    /// Known beforehand for an upload, and afterwards for a download.
    size: Option<u64>,
    is_done: bool,
    patience: Duration,
}

impl Transfer {
    async fn tasks(&self, step: Step<'_>) -> Result<Vec<String>, Error> {
        // Only a download's task names its file.
        let kind = if self.is_upload {
            "imgcopy"
        } else {
            "download"
        };
        let mut tasks = step.cluster.client.own_tasks(&self.site.node, kind).await?;
        tasks.retain(|task| {
            let is_about_it = self.is_upload || task.split(':').nth(6) == Some(&self.site.id.name);
            is_about_it && !self.earlier.contains(task)
        });
        Ok(tasks)
    }

    /// Waits for what earlier attempts started, and tells whether there is a file and it is ours.
    async fn settle(&self, step: Step<'_>) -> Result<Option<bool>, Failure> {
        let mut has_succeeded = self.is_done;
        if !self.is_done {
            for task in self.tasks(step).await? {
                match self.await_task(step, &task.into()).await {
                    Ok(()) => has_succeeded = true,
                    Err(Error::TaskFailed { .. }) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        let size = self.site.size(&step.cluster.client).await?;
        Ok(size.map(|size| has_succeeded && self.size.is_none_or(|own| own == size)))
    }

    /// A large image may take longer than the provider's other tasks.
    async fn await_task(&self, step: Step<'_>, reply: &serde_json::Value) -> Result<(), Error> {
        let Some(task) = Upid::of(reply) else {
            return Ok(());
        };
        let poll = Poll::up_to(self.patience);
        loop {
            match step.cluster.client.await_task(&task).await {
                Err(Error::TaskOverdue { .. }) if poll.pause().await => {}
                ending => return ending.map(drop),
            }
        }
    }
}

pub(super) async fn transfer(
    step: Step<'_>,
    site: &Site,
    source: &Source,
    patience: Duration,
    may_overwrite: bool,
) -> Result<Option<Sent>, Failure> {
    let Step { cluster, task, .. } = step;
    let (request, upload) = request(step, site, source, patience).await?;
    let (mut transfer, found) = match task.saved()? {
        Some(Progress::Image(transfer)) => {
            let found = transfer.settle(step).await?;
            (transfer, found)
        }
        _ => {
            let exists = site.size(&cluster.client).await?.is_some();
            let mut transfer = Transfer {
                site: site.clone(),
                is_upload: upload.is_some(),
                earlier: Vec::new(),
                overwrites: exists && may_overwrite,
                size: upload.as_ref().map(|(bytes, _)| *bytes),
                is_done: false,
                patience,
            };
            transfer.earlier = transfer.tasks(step).await?;
            task.checkpoint(&Progress::Image(transfer.clone())).await?;
            (transfer, exists.then_some(false))
        }
    };
    if found == Some(false) && !transfer.overwrites {
        return Err(taken(site));
    }
    // An old file of the same size may be what another upload's success vouches for.
    if found != Some(true) || (transfer.overwrites && transfer.is_upload && !transfer.is_done) {
        if found.is_some() && !transfer.is_upload {
            step.write(&site.id.deletion(&site.node)).await?;
        }
        task.before_write().await?;
        let reply = cluster.client.send(&request).await?;
        transfer.await_task(step, &reply).await.map_err(failure)?;
    }
    (transfer.size, transfer.is_done) = (Some(listed_size(step, site).await?), true);
    task.checkpoint(&Progress::Image(transfer)).await?;
    Ok(upload.map(|(_, sent)| sent))
}

/// Here a checksum that does not match is no lost race.
fn failure(error: Error) -> Failure {
    match error {
        Error::TaskFailed { .. } => Problem::from(error)
            .hint("check the source and its checksum, and the storage's free space")
            .into(),
        _ => error.into(),
    }
}

/// With the size and digest of an upload.
async fn request(
    step: Step<'_>,
    site: &Site,
    source: &Source,
    patience: Duration,
) -> Result<(Request, Option<(u64, Sent)>), Failure> {
    if let Source::Url(download) = source {
        let (algorithm, sum) = download.checksum.clone().unzip();
        let request = (site.id.download(&site.node, &download.url))
            .with("verify-certificates", u8::from(download.verify))
            .with_some("checksum-algorithm", algorithm)
            .with_some("checksum", sum)
            .with_some("compression", download.compression.as_ref());
        return Ok((request, None));
    }
    let material = Material::of(source, &step.cluster.access).await?;
    let material = material.ok_or_else(unknown_arguments)?;
    let (bytes, sent) = (material.bytes, material.digest().await?);
    let upload = Upload {
        payload: material.payload,
        bytes,
        sha256: sent.sha256.clone(),
        patience,
    };
    Ok((site.id.upload(&site.node, upload), Some((bytes, sent))))
}

/// Returns what to tell the user.
pub(super) async fn undo(step: Step<'_>, transfer: &Transfer) -> Result<String, Failure> {
    let site = &transfer.site;
    match transfer.settle(step).await? {
        None => {}
        Some(false) => return Ok(not_ours(site)),
        Some(true) if transfer.overwrites => {
            return Ok(format!(
                "{site} stays, since the file that it overwrote is gone"
            ));
        }
        Some(true) => step.write(&site.id.deletion(&site.node)).await?,
    }
    Ok(site.to_string())
}
