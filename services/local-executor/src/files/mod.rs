//! `local_file` and `local_sensitive_file`, as resources and as data sources.
//!
//! A successor overwrites its predecessor in one rename, so nothing is parked and the path is never
//! empty. A delete removes only the very file that its plan saw.

mod content;
mod disk;
mod overwrite;

pub(crate) use content::dialect;

use crate::blocking;
use disk::Identity;
use overwrite::{NewFolders, Overwrite};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use underpin_executor::{
    Action, Claim, Comparison, Done, Job, Object, Operation, Outcome, Presence, Problem, Query,
    Session, Subject, Target, Task, Tombstone, Work, async_trait,
};
use underpin_values::Value;

#[derive(Clone)]
pub(crate) struct Files {
    root: PathBuf,
    new_folders: Arc<NewFolders>,
}

/// A file that an argument names.
#[derive(Clone)]
struct Named {
    argument: &'static str,
    name: String,
    path: PathBuf,
}

impl Named {
    fn cannot_be(&self, done: &str, cause: impl std::fmt::Display) -> Problem {
        Problem::error(format!("`{}` cannot be {done}: {cause}", self.name)).at(self.argument)
    }

    fn read(&self) -> Result<Vec<u8>, Problem> {
        match disk::read(&self.path) {
            Ok(Some((bytes, _))) => Ok(bytes),
            Ok(None) => Err(self
                .cannot_be("read", "there is no such file")
                .hint("a relative path starts at the root module")),
            Err(error) => Err(self.cannot_be("read", error)),
        }
    }

    fn claim(&self, root: &Path) -> io::Result<Claim> {
        let path = disk::resolve(&self.path)?;
        let path = path.strip_prefix(disk::resolve(root)?).unwrap_or(&path);
        let key = format!("file:{}", path.display());
        Ok(Claim::new(key, format!("the file `{}`", self.name)))
    }
}

/// All of a comparison that needs no disk.
pub(crate) fn plan(subject: &Subject) -> Comparison {
    let mut comparison = content::kind(&subject.type_name)
        .map_or_else(Comparison::refused, |kind| kind.compare(subject));
    if matches!(comparison.action, Action::Create | Action::Replace) {
        comparison.work.push(Work::new(Operation::Create));
    }
    comparison
}

impl Files {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self {
            root,
            new_folders: Arc::default(),
        }
    }

    fn named(&self, attributes: &Value, argument: &'static str) -> Named {
        let name = attributes.get(argument).as_str().unwrap_or_default();
        Named {
            argument,
            name: name.to_owned(),
            path: self.root.join(name),
        }
    }

    fn compare_one(&self, mut subject: Subject, refresh: bool) -> Result<Comparison, Problem> {
        let (mut identity, mut drift) = (None, None);
        if let Some(stored) = &subject.stored {
            let file = self.named(&stored.attributes, "filename");
            let unreadable = |error| file.cannot_be("read", error);
            // A delete that is still owed means the file of its first plan, not a successor.
            identity = match stored.private()?.filter(|_| subject.config.is_none()) {
                Some(doomed) => doomed,
                None => disk::identity(&file.path).map_err(unreadable)?,
            };
            if refresh {
                drift = match disk::read(&file.path).map_err(unreadable)? {
                    None => Some(format!("`{}` has been removed", file.name)),
                    Some((bytes, _)) => (stored.attributes.get("id").as_str()
                        != Some(&content::id(&bytes)))
                    .then(|| format!("`{}` has been edited since it was written", file.name)),
                };
            }
        }
        // As in the provider, an edited file is no longer ours: it is overwritten, never deleted.
        subject.stored.take_if(|_| drift.is_some());
        let mut comparison = plan(&subject);
        if let Some(drift) = drift {
            comparison.presence = Presence::Absent;
            comparison.problems.push(Problem::note(drift));
        }
        if let Some(live) = &mut comparison.live {
            *live = Object::new(live.attributes.clone());
            if matches!(comparison.action, Action::Delete | Action::Replace) {
                *live = live.clone().with_private(&identity);
                comparison.work.push(Work::new(Operation::Delete));
            }
        }
        if let Err(problem) = self.claim_path(&mut comparison) {
            comparison.problems.push(problem);
        }
        Ok(comparison)
    }

    /// A file that goes holds no claim: it need not make way.
    fn claim_path(&self, comparison: &mut Comparison) -> Result<(), Problem> {
        let attributes = match (comparison.action, &comparison.live) {
            (Action::None, Some(live)) => &live.attributes,
            _ => &comparison.planned,
        };
        if attributes.get("filename").as_str().is_none() {
            return Ok(());
        }
        let file = self.named(attributes, "filename");
        let unwritable = |error| file.cannot_be("written", error);
        let claim = file.claim(&self.root).map_err(unwritable)?;
        if comparison.action == Action::None {
            comparison.held.push(claim);
        } else {
            disk::read(&file.path).map_err(unwritable)?;
            comparison.wanted.push(claim);
        }
        Ok(())
    }

    async fn create(&self, task: &Task) -> Outcome {
        let kind = content::kind(&task.type_name)?;
        let config = (kind.complete)(&task.config);
        (kind.check)(&config)?;
        let file_mode = content::permission(&config, "file_permission")?;
        let folder_mode = content::permission(&config, "directory_permission")?;
        let (file, source) = (
            self.named(&config, "filename"),
            self.named(&config, "source"),
        );
        let bytes = match content::inline(&config)? {
            Some(bytes) => bytes,
            None => blocking(move || source.read()).await?,
        };
        let unwritable = |error| file.cannot_be("written", error);
        let mut overwrite = match task.saved()? {
            Some(saved) => saved,
            None => {
                let (path, marker) = (file.path.clone(), task.marker.clone());
                let folders = self.new_folders.clone();
                let prepared = blocking(move || Overwrite::prepare(&path, &marker, &folders));
                prepared.await.map_err(unwritable)?
            }
        };
        overwrite.expect(&bytes);
        task.checkpoint(&overwrite).await?;
        task.before_write().await?;
        let written = blocking(move || {
            overwrite.write(&bytes, file_mode, folder_mode)?;
            io::Result::Ok(content::checksums(&bytes))
        });
        let attributes = kind.updated(&written.await.map_err(unwritable)?, &config);
        Ok(Done::with(Object::new(attributes)).summary(file.name))
    }

    async fn undo_create(&self, task: &Task) -> Outcome {
        if let Some(overwrite) = task.saved::<Overwrite>()? {
            task.before_write().await?;
            let name = overwrite.path.display().to_string();
            blocking(move || overwrite.undo())
                .await
                .map_err(|error| Problem::error(format!("`{name}` cannot be put back: {error}")))?;
        }
        Ok(Done::gone())
    }

    async fn delete(&self, task: &Task) -> Outcome {
        let file = self.named(&task.stored()?.attributes, "filename");
        let planned = task.stored()?.private::<Option<Identity>>()?.flatten();
        task.before_write().await?;
        let path = file.path.clone();
        let removal = blocking(move || match disk::identity(&path)? {
            found if found == planned => disk::remove(&path).map(|()| ""),
            Some(_) => Ok("a newer file has its path"),
            None => Ok(""),
        });
        let summary = removal.await.map_err(|it| file.cannot_be("removed", it))?;
        Ok(Done::gone().summary(summary))
    }
}

#[async_trait]
impl Target for Files {
    /// Not the folder: a checkout elsewhere must find its files missing, and write them.
    fn endpoint(&self) -> String {
        "local files".to_owned()
    }

    async fn compare(
        &self,
        session: &Session,
        subjects: &[Subject],
    ) -> Result<Vec<Comparison>, Problem> {
        let (files, subjects, refresh) = (self.clone(), subjects.to_vec(), !session.skip_refresh);
        let compare = move |subject| {
            let compared = files.compare_one(subject, refresh);
            compared.unwrap_or_else(Comparison::unreachable)
        };
        Ok(blocking(move || subjects.into_iter().map(compare).collect()).await)
    }

    async fn read_data(&self, _: &Session, queries: &[Query]) -> Vec<Result<Value, Problem>> {
        let (files, queries) = (self.clone(), queries.to_vec());
        let read = move |query: Query| {
            let bytes = files.named(&query.config, "filename").read()?;
            Ok(content::as_read(query.config.get("filename"), &bytes))
        };
        blocking(move || queries.into_iter().map(read).collect()).await
    }

    async fn import(&self, _: &str, _: &str, _: &Value) -> Result<Object, Problem> {
        Err(Problem::error("a file cannot be imported").hint("an apply overwrites what is there"))
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for task in &job.tasks {
            outcomes.push(match (job.operation, job.undo) {
                (Operation::Create, false) => self.create(task).await,
                (Operation::Create, true) => self.undo_create(task).await,
                (Operation::Delete, false) => self.delete(task).await,
                _ => Err(Problem::error("a file has no such step").into()),
            });
        }
        outcomes
    }

    async fn sweep(&self, _: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }
}
