//! Writing a snippet, which the API cannot do.
//!
//! It is written in place, because `tee` is all that the provider's usual `sudo` rules allow. So a
//! write that was cut off leaves the beginning of what was sent, and that still counts as ours.

use serde::{Deserialize, Serialize};
use underpin_executor::{Failure, Problem};

use super::material::Material;
use super::run::{Progress, not_ours, taken, unknown_arguments};
use super::spec::{SNIPPET_BYTES_MAX, Source, check_snippet_size};
use super::{Sent, Site};
use crate::companions::{Step, shell::Shell};

/// Comes before the answer, since a login script may print something first.
const SIGN: &str = "underpin-snippet:";
/// Takes the path, the sign and the most bytes to print.
const READ: &str = r#"if [ -e "$1" ]; then echo "$2$(stat -L -c %a "$1")" && head -c "$3" "$1"; else echo "$2"; fi"#;
/// Takes the path and a mode, which may be empty.
const WRITE: &str = r#"mkdir -p "${1%/*}" 2>/dev/null; if [ -w "$1" ] || { [ ! -e "$1" ] && [ -w "${1%/*}" ]; }; then as=; else as="sudo -n"; fi; if [ -n "$2" ]; then umask 077; fi; $as tee "$1" >/dev/null && { [ -z "$2" ] || $as chmod "$2" "$1"; }"#;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Edit {
    pub(super) site: Site,
    path: String,
    before: Option<Version>,
    after: Version,
    sent: Sent,
}

#[derive(Clone, Serialize, Deserialize)]
struct Version {
    #[serde(with = "encoded")]
    bytes: Vec<u8>,
    mode: Option<String>,
}

impl Version {
    fn meets(&self, wanted: &Version) -> bool {
        self.bytes == wanted.bytes && (wanted.mode.is_none() || self.mode == wanted.mode)
    }
}

impl Edit {
    /// Whether our writes, forwards or back, can have left this.
    fn explains(&self, now: &Version) -> bool {
        let mut versions = self.before.iter().chain([&self.after]);
        versions.any(|version| version.bytes.starts_with(&now.bytes))
    }
}

pub(super) async fn write(
    step: Step<'_>,
    site: &Site,
    source: &Source,
    mode: Option<&str>,
    may_exist: bool,
) -> Result<Sent, Failure> {
    let Step { cluster, task, .. } = step;
    let shell = Shell::open(cluster, &site.node).await?;
    let edit = match task.saved()? {
        Some(Progress::Snippet(edit)) => {
            let now = read(&shell, &edit.path).await?;
            if now.is_some_and(|now| !edit.explains(&now)) {
                return Err(taken(site));
            }
            edit
        }
        _ => {
            let edit = prepare(step, &shell, site, source, mode).await?;
            if edit.before.is_some() && !may_exist {
                return Err(taken(site));
            }
            task.checkpoint(&Progress::Snippet(edit.clone())).await?;
            edit
        }
    };
    put(step, &shell, &edit.path, &edit.after).await?;
    Ok(edit.sent)
}

async fn prepare(
    step: Step<'_>,
    shell: &Shell,
    site: &Site,
    source: &Source,
    mode: Option<&str>,
) -> Result<Edit, Failure> {
    let client = &step.cluster.client;
    let material = Material::of(source, &step.cluster.access).await?;
    let material = material.ok_or_else(unknown_arguments)?;
    let folder = client.folder_of(&site.id.storage).await?;
    let folder = folder
        .filter(|folder| folder.starts_with('/'))
        .ok_or_else(|| {
            Problem::error(format!("the storage {:?} is not a folder", site.id.storage))
        })?;
    let path = format!("{folder}/snippets/{}", site.id.name);
    let before = read(shell, &path).await?;
    if before.is_none() && site.size(client).await?.is_some() {
        let problem = Problem::error(format!("Proxmox lists {site}, but the SSH user sees no {path}"))
            .hint("check that the provider's `ssh` block leads to that node, and that its user may read there");
        return Err(problem.into());
    }
    Ok(Edit {
        site: site.clone(),
        path,
        before,
        after: Version {
            bytes: material.snippet().await?,
            mode: mode.map(str::to_owned),
        },
        sent: material.digest().await?,
    })
}

/// Puts back what was there. Returns what to tell the user.
pub(super) async fn undo(step: Step<'_>, edit: &Edit) -> Result<String, Failure> {
    let site = &edit.site;
    let shell = Shell::open(step.cluster, &site.node).await?;
    match (read(&shell, &edit.path).await?, &edit.before) {
        (None, _) => {}
        (Some(now), _) if !edit.explains(&now) => return Ok(not_ours(site)),
        (Some(now), Some(before)) if now.meets(before) => {}
        (Some(now), Some(before)) => {
            // A user who may not run `chmod` has not changed the mode either.
            let mode = before.mode.clone().filter(|_| now.mode != before.mode);
            let before = Version {
                bytes: before.bytes.clone(),
                mode,
            };
            put(step, &shell, &edit.path, &before).await?;
        }
        (Some(_), None) if site.size(&step.cluster.client).await?.is_some() => {
            step.write(&site.id.deletion(&site.node)).await?;
        }
        // SSH led to another host than the node.
        (Some(_), None) => {
            step.task.before_write().await?;
            shell.run(r#"rm -f "$1""#, &[&edit.path], &[]).await?;
        }
    }
    Ok(site.to_string())
}

async fn read(shell: &Shell, path: &str) -> Result<Option<Version>, Failure> {
    let most = (SNIPPET_BYTES_MAX + 1).to_string();
    let printed = shell.run(READ, &[path, SIGN, &most], &[]).await?;
    let garbled = || Problem::error(format!("the node's answer about {path} is garbled"));
    let start = printed
        .windows(SIGN.len())
        .position(|it| it == SIGN.as_bytes());
    let answer = &printed[start.ok_or_else(garbled)? + SIGN.len()..];
    let end = answer
        .iter()
        .position(|byte| *byte == b'\n')
        .ok_or_else(garbled)?;
    let (mode, bytes) = (&answer[..end], &answer[end + 1..]);
    check_snippet_size(bytes.len() as u64).map_err(|problem| {
        problem
            .detail(format!("{path} has more."))
            .hint("move it away")
    })?;
    Ok((!mode.is_empty()).then(|| Version {
        bytes: bytes.to_vec(),
        mode: Some(String::from_utf8_lossy(mode).into_owned()),
    }))
}

async fn put(step: Step<'_>, shell: &Shell, path: &str, version: &Version) -> Result<(), Failure> {
    let mode = version.mode.as_deref().unwrap_or_default();
    step.task.before_write().await?;
    shell
        .run(WRITE, &[path, mode], &version.bytes)
        .await
        .map(drop)
}

mod encoded {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD
            .decode(String::deserialize(input)?)
            .map_err(D::Error::custom)
    }
}
