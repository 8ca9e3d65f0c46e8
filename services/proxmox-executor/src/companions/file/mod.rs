//! Files on a storage. A snippet is written over SSH and edited in place. An image is uploaded or
//! downloaded through the API, and replaced as a whole.
//!
//! A file can carry no marker. It is ours if it was absent before our own write, and stays ours
//! while it has the size that we know and no later step has written its volume id.

mod image;
mod material;
mod plan;
mod run;
mod snippet;
mod spec;

pub(super) use plan::{compare, foresee};
pub(super) use run::perform;

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use underpin_executor::{Cells, Failure, Object, Problem, Recognition};
use underpin_values::{Type, Value};

use super::{Kind, filled, schema};
use crate::Cluster;
use crate::api::{Client, Content, Error, FileId};

/// The two resource types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    File,
    Download,
}

/// Where a file is.
#[derive(Clone, Serialize, Deserialize)]
struct Site {
    node: String,
    id: FileId,
    /// All nodes see this one file.
    is_shared: bool,
}

impl Site {
    async fn find(client: &Client, node: &str, id: FileId) -> Result<Site, Problem> {
        let storages = client.storages(node).await?;
        let storage = storages.iter().find(|it| it.name == id.storage);
        Ok(Site {
            is_shared: storage.ok_or_else(|| no_storage(node, &id))?.shared,
            node: node.to_owned(),
            id,
        })
    }

    /// Names its claim, and the cell that says which step wrote it last.
    fn key(&self, cluster: &Cluster) -> String {
        let node = if self.is_shared { "" } else { &self.node };
        cluster.key(&format!("file/{}/{node}", self.id))
    }

    /// The marker of the last step, of any stack, that created a file here.
    async fn signature(&self, cluster: &Cluster, cells: &Cells) -> Result<Option<String>, Failure> {
        let cell = cells.get(&self.key(cluster)).await?;
        Ok(cell
            .value
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn size_in(&self, listing: &[Content]) -> Option<u64> {
        let id = self.id.to_string();
        listing.iter().find(|it| it.volid == id).map(|it| it.size)
    }

    async fn size(&self, client: &Client) -> Result<Option<u64>, Error> {
        Ok(self.size_in(&client.files_like(&self.node, &self.id).await?))
    }

    /// Whether a listing without it would prove nothing.
    async fn is_hidden(&self, client: &Client) -> Result<bool, Error> {
        let path = format!("/storage/{}", self.id.storage);
        Ok(self.id.is_snippet()
            && !client
                .privileges(&path)
                .await?
                .contains("Datastore.Allocate"))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.id, self.node)
    }
}

fn no_storage(node: &str, id: &FileId) -> Problem {
    Problem::error(format!("{node} shows no storage {:?}", id.storage))
        .hint("check the name, and that the login has Datastore.Audit on it")
        .at("datastore_id")
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    site: Site,
    /// `None` for a snippet that was adopted unseen.
    size: Option<u64>,
    /// What we sent. `None` for a download, and for a file that was adopted.
    sent: Option<Sent>,
    /// The marker of the step that made it. An adopted file takes the signature that a plan finds.
    creator: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Sent {
    sha256: String,
    /// Of a local file, so that a plan need not read a whole image again.
    modified: Option<SystemTime>,
}

impl Record {
    fn of(stored: &Object) -> Result<Record, Problem> {
        stored.private()?.ok_or_else(|| {
            Problem::error("the state has no record of this file")
                .hint("forget it with `underpin state rm`, and import it again")
        })
    }

    fn adopted(site: Site, size: Option<u64>) -> Record {
        Record {
            site,
            size,
            sent: None,
            creator: None,
        }
    }

    fn object(&self, form: Form, body: &Value) -> Object {
        let attributes = attributes(form, body, Some(&self.site.id), self.size.into());
        Object::new(attributes).with_private(self)
    }
}

/// Without an `id`, what follows from it is unknown.
fn attributes(form: Form, body: &Value, id: Option<&FileId>, size: Value) -> Value {
    let part =
        |part: fn(&FileId) -> String| id.map_or(Value::unknown(Type::String), |id| part(id).into());
    let mut all = body.with("id", part(FileId::to_string));
    all = all.with("file_name", part(|id| id.name.clone()));
    if filled(body, "content_type").is_none() {
        all = all.with("content_type", part(|id| id.content.clone()));
    }
    match form {
        Form::Download => all.with("size", size),
        Form::File => all.with("file_size", size),
    }
}

/// `id` is `node/storage:content/name`. The files can supply the node.
pub(super) async fn import(
    cluster: &Cluster,
    form: Form,
    id: &str,
    body: &Value,
) -> Result<Option<Object>, Problem> {
    let (node, volume) = match id.split_once('/').filter(|(node, _)| !node.contains(':')) {
        Some((node, volume)) => (Some(node), volume),
        None => (filled(body, "node_name"), id),
    };
    let (node, volume) = node.zip(FileId::parse(volume)).ok_or_else(|| {
        Problem::error(format!("{id:?} is not the id of a file"))
            .hint("write it as node/storage:content/name, such as pve1/local:iso/debian.iso")
    })?;
    let site = Site::find(&cluster.client, node, volume).await?;
    let Some(size) = site.size(&cluster.client).await? else {
        return match site.is_hidden(&cluster.client).await? {
            true => Err(
                Problem::error(format!("this login cannot see whether {site} exists")).hint(
                    format!("grant Datastore.Allocate on /storage/{}", site.id.storage),
                ),
            ),
            false => Ok(None),
        };
    };
    let mut body = body.clone();
    if body.is_null() {
        body = schema::of_resource(Kind::File(form)).empty_value();
        body = body
            .with("node_name", node)
            .with("datastore_id", &site.id.storage);
    }
    Ok(Some(Record::adopted(site, Some(size)).object(form, &body)))
}

/// A snippet that the login may not see is taken on the state's word.
pub(super) async fn inherit(cluster: &Cluster, attributes: &Value) -> Result<Recognition, Problem> {
    let id = filled(attributes, "id").and_then(FileId::parse);
    let (node, id) = filled(attributes, "node_name").zip(id).ok_or_else(|| {
        Problem::error("the state does not say where this file is")
            .hint("import it as node/storage:content/name")
    })?;
    let site = Site::find(&cluster.client, node, id).await?;
    let size = site.size(&cluster.client).await?;
    if size.is_none() && !site.is_hidden(&cluster.client).await? {
        return Ok(Recognition::Absent);
    }
    if let (Some(now), Some(then)) = (size, attributes.get("size").as_u64())
        && now != then
    {
        return Ok(Recognition::Foreign(format!(
            "{site} has {now} bytes, and not {then}"
        )));
    }
    let object = Object::new(attributes.clone());
    Ok(Recognition::Found(
        object.with_private(&Record::adopted(site, size)),
    ))
}
