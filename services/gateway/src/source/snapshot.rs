//! Answers from a snapshot. It tells a file that does not exist from one that it knows nothing of.

use underpin_functions::clean_path;
use underpin_language::{self as language, Entry, Host};
use underpin_proto::{answer, answer::Kind as Answer, question, question::Kind as Question};

use crate::stored::Snapshot;

pub(crate) const BYTES_MAX: usize = 8 << 20;
const NO_MODULES: &str = "The gateway fetches no remote modules. Run `underpin init`, and then \
    push the stack, or commit `.terraform/modules` to the branch that it follows.";

impl Snapshot {
    /// The error says what is not known here, and what to do about that.
    pub(crate) fn answer(&self, question: Option<Question>) -> Result<Answer, String> {
        let variables = |values| Answer::Variables(answer::Variables { values });
        let text = |text: &Option<String>, what: &str| {
            let unknown = || format!("A stack that events run has no {what}. Use relative paths.");
            text.clone().map(Answer::Text).ok_or_else(unknown)
        };
        match question {
            Some(Question::ReadFile(path)) => match self.files.get(&self.locate(&path)) {
                Some(bytes) => Ok(Answer::File(bytes.clone())),
                None => self.no_file(&path),
            },
            Some(Question::FindFile(path)) if self.is_file(&self.locate(&path)) => {
                Ok(Answer::Found(true))
            }
            Some(Question::FindFile(path)) => self.no_file(&path),
            Some(Question::ListDirectory(path)) => {
                let place = self.locate(&path);
                match self.listings.get(&place) {
                    Some(listing) => Ok(Answer::Directory(answer::Directory {
                        files: listing.files.clone(),
                        directories: listing.directories.clone(),
                    })),
                    None if self.is_file(&place) || self.is_unlisted(&place) => {
                        Ok(Answer::Missing(true))
                    }
                    None => Err(self.not_here(&path)),
                }
            }
            Some(Question::Variables(_)) => Ok(variables(self.tf_var.clone())),
            // The executors hold the providers' credentials.
            Some(Question::Environment(_)) => Ok(variables(Default::default())),
            Some(Question::HomeDirectory(_)) => text(&self.home_directory, "home directory"),
            Some(Question::WorkingDirectory(_)) => {
                text(&self.working_directory, "working directory")
            }
            Some(Question::Impure(_) | Question::Schemas(_) | Question::Function(_)) | None => {
                Err("This release of the gateway cannot answer the planner. Upgrade it.".to_owned())
            }
        }
    }

    /// The one spelling of a path that the snapshot uses.
    pub(crate) fn locate(&self, path: &str) -> String {
        match &self.working_directory {
            Some(root) if !path.starts_with('/') => clean_path(&format!("{root}/{path}")),
            _ => clean_path(path),
        }
    }

    /// Enters a place in the listing of its folder, and that in the one above. Then [`Self::tidy`].
    pub(crate) fn list(&mut self, mut place: &str, mut is_directory: bool) {
        while let Some((folder, name)) = split(place) {
            let was_listed = self.listings.contains_key(folder);
            let listing = self.listings.entry(folder.to_owned()).or_default();
            match is_directory {
                true => listing.directories.push(name.to_owned()),
                false => listing.files.push(name.to_owned()),
            }
            if was_listed {
                return;
            }
            (place, is_directory) = (folder, true);
        }
    }

    pub(crate) fn tidy(&mut self) {
        for listing in self.listings.values_mut() {
            for names in [&mut listing.files, &mut listing.directories] {
                names.sort();
                names.dedup();
            }
        }
    }

    fn is_file(&self, place: &str) -> bool {
        let listed = || {
            let (folder, name) = split(place)?;
            Some(has(&self.listings.get(folder)?.files, name))
        };
        self.files.contains_key(place)
            || self.exists.get(place) == Some(&true)
            || listed() == Some(true)
    }

    /// Whether the nearest listing above a place shows that nothing is there.
    fn is_unlisted(&self, place: &str) -> bool {
        let mut steps = std::iter::successors(split(place), |(folder, _)| split(folder));
        let nearest = steps.find_map(|(folder, name)| Some((self.listings.get(folder)?, name)));
        nearest.is_some_and(|(it, name)| !has(&it.files, name) && !has(&it.directories, name))
    }

    fn no_file(&self, path: &str) -> Result<Answer, String> {
        let place = self.locate(path);
        // Only a remote module makes the planner ask for it, and `init` is no advice here.
        if path == language::Manifest::PATH && !self.is_file(&place) {
            Err(NO_MODULES.to_owned())
        } else if self.exists.get(&place) == Some(&false) || self.is_unlisted(&place) {
            Ok(Answer::Missing(true))
        } else if self.listings.contains_key(&place) {
            Ok(Answer::Error("it is not a regular file".to_owned()))
        } else {
            Err(self.not_here(path))
        }
    }

    fn not_here(&self, path: &str) -> String {
        if self.from_git {
            format!(
                "`{path}` was not taken from the repository: it is outside it or in a submodule, \
                 a link that leads out of it, or past the limit of {} MiB in all. \
                 Commit it beside the stack.",
                BYTES_MAX >> 20
            )
        } else {
            format!("`{path}` was not pushed. Name it with `underpin stack push -include PATH`.")
        }
    }
}

impl Host for Snapshot {
    fn ask(&self, question: language::Question) -> Result<language::Answer, String> {
        use language::{Answer as Told, Question as Asked};
        let wants_listing = matches!(question, Asked::ListDirectory(_));
        let question = match question {
            Asked::ReadFile(path) => Question::ReadFile(path),
            Asked::ListDirectory(path) => Question::ListDirectory(path),
            Asked::Variables => Question::Variables(question::Nothing {}),
            _ => return Err("Only the planner evaluates the files.".to_owned()),
        };
        let entry = |is_directory| move |name| Entry { name, is_directory };
        Ok(match self.answer(Some(question))? {
            Answer::File(bytes) => Told::File(Some(bytes.into())),
            Answer::Directory(answer::Directory { files, directories }) => {
                let folders = directories.into_iter().map(entry(true));
                let entries = folders.chain(files.into_iter().map(entry(false)));
                Told::Directory(Some(entries.collect()))
            }
            Answer::Variables(variables) => Told::Variables(variables.values),
            Answer::Error(problem) => return Err(problem),
            _ if wants_listing => Told::Directory(None),
            _ => Told::File(None),
        })
    }
}

fn has(sorted: &[String], name: &str) -> bool {
    sorted.binary_search_by(|it| it.as_str().cmp(name)).is_ok()
}

/// The folder and the name of a clean path, if it has a name.
fn split(place: &str) -> Option<(&str, &str)> {
    let (folder, name) = place.rsplit_once('/').unwrap_or((".", place));
    let folder = if folder.is_empty() { "/" } else { folder };
    (!["", ".", ".."].contains(&name)).then_some((folder, name))
}
