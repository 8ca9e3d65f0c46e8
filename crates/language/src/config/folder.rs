//! Which files of a folder make up a module, and in what order.

use underpin_functions::{Answer, Host, Question};

use super::json;
use crate::diagnostic::{Diagnostic, Report};
use crate::source::Source;
use crate::syntax::{Body, parse_file};

/// Each ending, and the one that takes its place where a file of the same stem has that.
const ENDINGS: [(&str, Option<&str>); 4] = [
    (".tf", Some(".tofu")),
    (".tf.json", Some(".tofu.json")),
    (".tofu", None),
    (".tofu.json", None),
];

pub(super) struct File {
    pub(super) name: String,
    pub(super) is_override: bool,
}

/// The names of all the files in a folder, in order.
pub(super) fn file_names(host: &dyn Host, directory: &str) -> Result<Vec<String>, String> {
    let Answer::Directory(Some(entries)) =
        host.ask(Question::ListDirectory(directory.to_owned()))?
    else {
        return Ok(Vec::new());
    };
    let files = entries.into_iter().filter(|entry| !entry.is_directory);
    let mut names: Vec<String> = files.map(|entry| entry.name).collect();
    names.sort();
    Ok(names)
}

/// In order of name, but with the overrides last. Hidden files are what editors leave behind.
pub(super) fn configuration_files(host: &dyn Host, directory: &str) -> Result<Vec<File>, String> {
    let names = file_names(host, directory)?;
    let classify = |name: &String| {
        let (stem, rival) = ENDINGS
            .iter()
            .find_map(|(ending, rival)| Some((name.strip_suffix(ending)?, rival)))?;
        let exists = |ending| names.binary_search(&format!("{stem}{ending}")).is_ok();
        (!name.starts_with('.') && !rival.is_some_and(exists)).then(|| File {
            name: name.clone(),
            is_override: stem == "override" || stem.ends_with("_override"),
        })
    };
    let mut files: Vec<File> = names.iter().filter_map(classify).collect();
    files.sort_by_key(|file| file.is_override);
    Ok(files)
}

pub(super) fn read(host: &dyn Host, path: &str, report: &mut Report) -> Body {
    let missing = || {
        Diagnostic::error(format!("cannot read `{path}`"))
            .hint("if it is a link, check that its target exists")
            .into()
    };
    // JSON may be all one line, secrets included, so none of it is ever quoted.
    let source = Source::read(host, path, path.ends_with(".json"));
    match report.ok(source.and_then(|source| source.ok_or_else(missing))) {
        Some(source) if source.is_json() => json::parse_file(&source, report),
        Some(source) => parse_file(&source, report),
        None => Body::default(),
    }
}
