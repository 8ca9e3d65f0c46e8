//! Content that we send ourselves: text in the files, or a file on the user's machine.

use std::{fmt::Display, future::ready, io, time::SystemTime};

use futures::TryStreamExt;
use sha2::{Digest, Sha256};
use underpin_executor::Problem;

use super::Sent;
use super::spec::{Source, check_snippet_size};
use crate::api::Payload;
use crate::companions::Access;

pub(super) struct Material {
    pub(super) payload: Payload,
    pub(super) bytes: u64,
    pub(super) modified: Option<SystemTime>,
    expected: Option<String>,
}

impl Material {
    /// `None` for a URL.
    pub(super) async fn of(source: &Source, access: &Access) -> Result<Option<Material>, Problem> {
        Ok(Some(match source {
            Source::Url(_) => return Ok(None),
            Source::Raw(bytes) => Material {
                payload: Payload::Memory(bytes.clone().into()),
                bytes: bytes.len() as u64,
                modified: None,
                expected: None,
            },
            Source::Local { path, sha256 } => {
                let place = access.local(path)?;
                let unreadable = |cause: &dyn Display| {
                    Problem::error(format!("cannot read {path:?}: {cause}"))
                        .hint("a path starts in the root module's folder")
                };
                let metadata = tokio::fs::metadata(&place)
                    .await
                    .map_err(|cause| unreadable(&cause))?;
                if !metadata.is_file() {
                    return Err(unreadable(&"it is not a file"));
                }
                Material {
                    payload: Payload::Disk(place),
                    bytes: metadata.len(),
                    modified: metadata.modified().ok(),
                    expected: sha256.clone(),
                }
            }
        }))
    }

    /// Reads it all, and holds it against the declared checksum.
    pub(super) async fn digest(&self) -> Result<Sent, Problem> {
        let absorb = |sum: Sha256, chunk| ready(Ok(sum.chain_update(chunk)));
        let sum = self.payload.chunks().try_fold(Sha256::new(), absorb).await;
        let sha256 = hex::encode(sum.map_err(unreadable)?.finalize());
        if let Some(expected) = self.expected.as_ref().filter(|it| **it != sha256) {
            return Err(Problem::error(format!(
                "the source has the SHA-256 sum {sha256}, and not {expected}"
            ))
            .hint("check the file, or correct `checksum`"));
        }
        Ok(Sent {
            sha256,
            modified: self.modified,
        })
    }

    pub(super) async fn snippet(&self) -> Result<Vec<u8>, Problem> {
        check_snippet_size(self.bytes)?;
        let chunks = self.payload.chunks().map_ok(Vec::from);
        chunks.try_concat().await.map_err(unreadable)
    }
}

fn unreadable(cause: io::Error) -> Problem {
    Problem::error(format!("cannot read the source file: {cause}"))
}
