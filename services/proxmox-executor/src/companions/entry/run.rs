//! Making and undoing changes to a pool or an HA resource.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use underpin_executor::{Done, Failure, Marker, Object, Operation, Outcome, Problem, Tombstone};
use underpin_values::Value;

use super::{Entry, Record, Register};
use crate::Cluster;
use crate::api::{Client, Error, Listed, Method, Request};
use crate::companions::Step;

const COMMENT_CHARACTERS_MAX: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Creation {
    name: String,
    record: Record,
    /// Whether the guest ran before HA took it over.
    was_running: Option<bool>,
    /// The entry was seen with our marker, which may be gone since.
    is_made: bool,
}

/// The settings that an update changes, as they were.
#[derive(Serialize, Deserialize)]
struct Before(Vec<(String, Option<String>)>);

pub(in crate::companions) async fn perform(step: Step<'_>, register: Register) -> Outcome {
    let editor = Editor {
        step,
        register,
        client: &step.cluster.client,
    };
    match (step.job.operation, step.job.undo) {
        (Operation::Create, false) => editor.create().await,
        (Operation::Create, true) => editor.undo_create().await,
        (Operation::Update, false) => editor.update().await,
        (Operation::Update, true) => editor.undo_update().await,
        (Operation::Delete, false) => editor.delete().await,
        _ => Err(step.unsupported()),
    }
}

pub(in crate::companions) async fn sweep(
    cluster: &Cluster,
    register: Register,
    tombstone: &Tombstone,
) -> Result<Vec<String>, Problem> {
    let (Some(Creation { name, .. }), None) = (tombstone.saved()?, &tombstone.keep) else {
        return Ok(Vec::new());
    };
    let entry = register.look(&cluster.client, &name).await?;
    if !entry.is_some_and(|entry| entry.carries(&tombstone.marker)) {
        return Ok(Vec::new());
    }
    let deletion = register.request(Method::DELETE, &name);
    cluster.client.send::<Json>(&deletion).await?;
    Ok(vec![register.describe(&name)])
}

impl Entry {
    fn carries(&self, marker: &Marker) -> bool {
        self.settings
            .get("comment")
            .is_some_and(|text| marker.is_on(text))
    }
}

struct Editor<'a> {
    step: Step<'a>,
    register: Register,
    client: &'a Client,
}

impl Editor<'_> {
    async fn create(&self) -> Outcome {
        let (register, task) = (self.register, self.step.task);
        let name = register.name_in(&task.config);
        let settings = register.initial(self.step.cluster.dialect.name(), &task.config);
        let comment = settings.get("comment").cloned();
        let saved = task.saved::<Creation>()?;
        let is_retry = saved.is_some();
        let mut creation = match saved {
            Some(creation) => creation,
            None => Creation {
                name: name.to_owned(),
                record: register.recognise(self.client, name).await?,
                was_running: self.guest(name).await?.map(|(_, runs)| runs),
                is_made: false,
            },
        };
        match register.look(self.client, name).await? {
            Some(entry) if creation.is_made || entry.carries(&task.marker) => {}
            Some(_) => {
                let summary = format!("someone else has made {}", register.describe(name));
                return Err(Problem::error(summary).hint("plan again").into());
            }
            None => {
                creation.is_made = false;
                task.checkpoint(&creation).await?;
                let request = match register {
                    Register::Ha => Request::new(Method::POST, &["cluster", "ha", "resources"])
                        .with("sid", name),
                    _ => Request::new(Method::POST, &["pools"]).with("poolid", name),
                };
                let marked = task.marker.append_within(
                    comment.as_deref().unwrap_or_default(),
                    COMMENT_CHARACTERS_MAX,
                );
                let request = request.with_all(settings.clone()).with("comment", marked);
                let sent = self.step.write(&request).await;
                sent.map_err(|failure| {
                    match is_retry && failure.problem.summary.contains("already") {
                        // An earlier request of ours may have landed just now.
                        true => Failure::unknown(failure.problem),
                        false => failure,
                    }
                })?;
            }
        }
        creation.is_made = true;
        task.checkpoint(&creation).await?;
        self.set(name, &[("comment".to_owned(), comment)]).await?;
        let entry = Entry {
            settings,
            ..Entry::default()
        };
        let attributes = register.attributes(&name.into(), &task.config, &entry);
        let object = Object::new(attributes).with_private(&creation.record);
        Ok(Done::with(object).summary(register.describe(name)))
    }

    async fn undo_create(&self) -> Outcome {
        let task = self.step.task;
        let Some(mut creation) = task.saved::<Creation>()? else {
            return Ok(Done::gone());
        };
        let name = &creation.name.clone();
        if creation
            .record
            .contradicts(&self.register.recognise(self.client, name).await?)
        {
            return Ok(Done::gone());
        }
        if let Some(entry) = self.register.look(self.client, name).await? {
            if !creation.is_made && !entry.carries(&task.marker) {
                return Ok(Done::gone());
            }
            creation.is_made = true;
            task.checkpoint(&creation).await?;
            self.step
                .write(&self.register.request(Method::DELETE, name))
                .await?;
        }
        // HA starts or stops its guest, and leaves it so.
        if let Some(was_running) = creation.was_running.filter(|_| creation.is_made)
            && let Some((guest, runs)) = self.guest(name).await?
            && runs != was_running
        {
            let request = match was_running {
                true => guest.request(Method::POST, &["status", "start"]),
                false => guest
                    .request(Method::POST, &["status", "shutdown"])
                    .with("forceStop", 1),
            };
            self.step.write(&request).await?;
        }
        Ok(Done::gone().summary(self.register.describe(name)))
    }

    async fn update(&self) -> Outcome {
        let (register, task) = (self.register, self.step.task);
        let stored = task.stored()?;
        let name = register.name_in(&stored.attributes);
        let mut entry = self.ours(stored).await?.ok_or_else(|| {
            Problem::error(format!("{} has disappeared", register.describe(name)))
                .hint("plan again")
        })?;
        let body = task.ignored.overlay(
            &task.config,
            &register.attributes(&name.into(), &Value::NULL, &entry),
        );
        let edits = register.edits(&body, &stored.declared, &entry.settings);
        let edits = edits
            .into_iter()
            .map(|(setting, text)| (setting.to_owned(), text))
            .collect_vec();
        let Before(mut before) = task.saved()?.unwrap_or(Before(Vec::new()));
        for (setting, text) in &edits {
            let old = entry.settings.remove(setting);
            entry
                .settings
                .extend(text.clone().map(|text| (setting.clone(), text)));
            if before.iter().all(|(known, _)| known != setting) {
                before.push((setting.clone(), old));
            }
        }
        task.checkpoint(&Before(before)).await?;
        self.set(name, &edits).await?;
        let mut object = stored.clone();
        object.attributes = register.attributes(&name.into(), &body, &entry);
        if register == Register::Pools {
            object.attributes = object
                .attributes
                .with("members", stored.attributes.get("members"));
        }
        Ok(Done::with(object).summary(register.describe(name)))
    }

    async fn undo_update(&self) -> Outcome {
        let stored = self.step.task.stored()?;
        if let Some(Before(mut before)) = self.step.task.saved()?
            && let Some(entry) = self.ours(stored).await?
        {
            before.retain(|(setting, text)| entry.settings.get(setting) != text.as_ref());
            self.set(self.register.name_in(&stored.attributes), &before)
                .await?;
        }
        Ok(Done::with(stored.clone()))
    }

    async fn delete(&self) -> Outcome {
        let stored = self.step.task.stored()?;
        let name = self.register.name_in(&stored.attributes);
        if self.ours(stored).await?.is_some() {
            self.step
                .write(&self.register.request(Method::DELETE, name))
                .await?;
        }
        Ok(Done::gone().summary(self.register.describe(name)))
    }

    async fn ours(&self, stored: &Object) -> Result<Option<Entry>, Failure> {
        let name = self.register.name_in(&stored.attributes);
        let seen = self.register.recognise(self.client, name).await?;
        if Record::of(stored)?.contradicts(&seen) {
            return Ok(None);
        }
        Ok(self.register.look(self.client, name).await?)
    }

    async fn set(&self, name: &str, edits: &[(String, Option<String>)]) -> Result<(), Failure> {
        if edits.is_empty() {
            return Ok(());
        }
        let (mut request, mut removed) = (self.register.request(Method::PUT, name), Vec::new());
        for (setting, text) in edits {
            match text {
                None if self.register == Register::Ha => removed.push(setting.as_str()),
                text => request = request.with(setting, text.as_deref().unwrap_or_default()),
            }
        }
        let removed = (!removed.is_empty()).then(|| removed.join(","));
        self.step.write(&request.with_some("delete", removed)).await
    }

    /// An HA resource's guest, and whether it runs.
    async fn guest(&self, name: &str) -> Result<Option<(Listed, bool)>, Error> {
        if self.register != Register::Ha {
            return Ok(None);
        }
        let resources = self.client.resources().await?;
        let Some(guest) = self.register.guest(&resources, name) else {
            return Ok(None);
        };
        let status = self
            .client
            .scalars(guest.request(Method::GET, &["status", "current"]))
            .await?;
        let runs = status
            .get("status")
            .is_some_and(|status| status != "stopped");
        Ok(Some((guest.clone(), runs)))
    }
}
