//! Answers the planner's questions from this machine's disk and environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use underpin_bus::Router;
use underpin_proto::{self as pb, answer, answer::Kind as Answer, question::Kind as Question};

use crate::workspace::Workspace;

const FILE_BYTES_MAX: u64 = 16 << 20;
const VARIABLE_PREFIX: &str = "TF_VAR_";

pub(crate) fn router(workspace: &Workspace) -> Router {
    let workspace = Arc::new(workspace.clone());
    Router::new().on(move |question: pb::Question| {
        let workspace = Arc::clone(&workspace);
        async move {
            let kind =
                tokio::task::spawn_blocking(move || answer(&workspace, question.kind)).await?;
            Ok(pb::Answer { kind: Some(kind) })
        }
    })
}

pub(crate) fn answer(workspace: &Workspace, question: Option<Question>) -> Answer {
    let environment = workspace.environment.iter();
    let answer = match question {
        Some(Question::ReadFile(path)) => read_file(&workspace.root.join(path)).map(Answer::File),
        Some(Question::FindFile(path)) => {
            find_file(&workspace.root.join(path)).map(|()| Answer::Found(true))
        }
        Some(Question::ListDirectory(path)) => list(&workspace.root.join(path)),
        Some(Question::Variables(_)) => variables(
            environment.filter(|(name, _)| name.starts_with(VARIABLE_PREFIX)),
            VARIABLE_PREFIX,
        ),
        Some(Question::Environment(asked)) => variables(
            environment.filter(|(name, _)| asked.names.contains(name)),
            "",
        ),
        Some(Question::HomeDirectory(_)) => match workspace.setting("HOME") {
            Some(home) => path_text(home.as_ref()),
            None => Err(io::Error::other("HOME is not set")),
        },
        Some(Question::WorkingDirectory(_)) => path_text(&workspace.root),
        Some(Question::Impure(_) | Question::Schemas(_) | Question::Function(_)) | None => Err(
            io::Error::other("this release of the command cannot answer the planner; upgrade it"),
        ),
    };
    answer.unwrap_or_else(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Answer::Missing(true),
        _ => Answer::Error(error.to_string()),
    })
}

fn find_file(path: &Path) -> io::Result<()> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(())
}

pub(crate) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    // Asked before opening, since opening a pipe would wait for its writer.
    find_file(path)?;
    let mut bytes = Vec::new();
    File::open(path)?
        .take(FILE_BYTES_MAX + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > FILE_BYTES_MAX {
        let limit = FILE_BYTES_MAX >> 20;
        return Err(io::Error::other(format!(
            "it is larger than the limit of {limit} MiB"
        )));
    }
    Ok(bytes)
}

fn list(path: &Path) -> io::Result<Answer> {
    let mut listing = answer::Directory::default();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        // Broken links and odd names are listed too: if one matters, reading it fails aloud.
        let names = if entry.path().is_dir() {
            &mut listing.directories
        } else {
            &mut listing.files
        };
        names.push(entry.file_name().to_string_lossy().into_owned());
    }
    listing.files.sort();
    listing.directories.sort();
    Ok(Answer::Directory(listing))
}

fn variables<'a>(
    chosen: impl Iterator<Item = (&'a String, &'a OsString)>,
    prefix: &str,
) -> io::Result<Answer> {
    let mut values = BTreeMap::new();
    for (name, value) in chosen {
        let not_text = || io::Error::other(format!("{name} is not valid UTF-8"));
        let value = value.to_str().ok_or_else(not_text)?;
        values.insert(
            name.strip_prefix(prefix).unwrap_or(name).to_owned(),
            value.to_owned(),
        );
    }
    Ok(Answer::Variables(answer::Variables { values }))
}

fn path_text(path: &Path) -> io::Result<Answer> {
    let not_text = || io::Error::other(format!("the path {} is not valid UTF-8", path.display()));
    Ok(Answer::Text(path.to_str().ok_or_else(not_text)?.to_owned()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use pb::question::{Names, Nothing};

    use super::*;

    /// Answers hold secrets, and so have no debug output.
    #[track_caller]
    fn check(answer: Answer, expected: Answer) {
        assert!(answer == expected);
    }

    fn ask(root: &Path, question: Question) -> Answer {
        let environment = [
            ("TF_VAR_size", "3"),
            ("PM_USER", "root"),
            ("OTHER", "private"),
        ];
        let environment = environment
            .map(|(name, value)| (name.to_owned(), value.into()))
            .into();
        answer(
            &Workspace {
                root: root.to_owned(),
                environment,
            },
            Some(question),
        )
    }

    #[test]
    fn only_regular_files_within_the_limit_are_read() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::write(root.join("real"), "text").unwrap();
        symlink("real", root.join("link")).unwrap();
        File::create(root.join("huge"))
            .unwrap()
            .set_len(FILE_BYTES_MAX + 1)
            .unwrap();
        let read = |path: &str| ask(root, Question::ReadFile(path.to_owned()));

        check(read("link"), Answer::File(b"text".to_vec()));
        check(read("real/below"), Answer::Missing(true));
        check(read("."), Answer::Error("it is not a regular file".into()));
        check(
            read("huge"),
            Answer::Error("it is larger than the limit of 16 MiB".into()),
        );

        let find = |path: &str| ask(root, Question::FindFile(path.to_owned()));
        check(find("huge"), Answer::Found(true));
        check(find("gone"), Answer::Missing(true));
        check(find("."), Answer::Error("it is not a regular file".into()));
    }

    #[test]
    fn a_listing_follows_links_and_keeps_broken_ones() {
        let folder = tempfile::tempdir().unwrap();
        symlink(".", folder.path().join("here")).unwrap();
        symlink("gone", folder.path().join("broken.tf")).unwrap();
        let expected = answer::Directory {
            files: vec!["broken.tf".into()],
            directories: vec!["here".into()],
        };
        check(
            ask(folder.path(), Question::ListDirectory(".".into())),
            Answer::Directory(expected),
        );
    }

    #[test]
    fn only_the_variables_asked_for_leave() {
        let only = |name: &str, value: &str| {
            Answer::Variables(answer::Variables {
                values: [(name.into(), value.into())].into(),
            })
        };
        let names = Names {
            names: vec!["PM_USER".into(), "PM_PASS".into()],
        };
        check(
            ask("/".as_ref(), Question::Environment(names)),
            only("PM_USER", "root"),
        );
        check(
            ask("/".as_ref(), Question::Variables(Nothing {})),
            only("size", "3"),
        );
    }
}
