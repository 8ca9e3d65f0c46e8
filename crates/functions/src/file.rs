//! Files and paths. Paths use forward slashes, and are resolved by the host.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use globset::GlobBuilder;
use underpin_values::{Type, Value};

use crate::call::{Call, Fault, Outcome, unanswered};
use crate::{Answer, Function, Question};

const MAX_DIRECTORIES: usize = 10_000;

pub(crate) fn functions() -> Vec<Function> {
    let unary = |name, body| Function::new(name, &[Type::String], Type::String, body);
    vec![
        unary("abspath", abspath),
        unary("basename", |call| Ok(basename(call.text(0)).into())),
        unary("dirname", |call| Ok(dirname(call.text(0)).into())),
        unary("pathexpand", |call| {
            with_expanded(call, Type::String, |path| Ok(path.into()))
        }),
        unary("file", |call| read(call, text)),
        unary("filebase64", |call| {
            read(call, |bytes| Ok(BASE64_STANDARD.encode(bytes).into()))
        }),
        Function::new("fileexists", &[Type::String], Type::Bool, fileexists),
        Function::new(
            "fileset",
            &[Type::String, Type::String],
            Type::set(Type::String),
            fileset,
        ),
    ]
}

/// The string that `digest` makes of the file named by the first argument.
pub(crate) fn read(call: &Call, digest: fn(&[u8]) -> Outcome) -> Outcome {
    with_expanded(call, Type::String, |path| {
        match call.ask(Question::ReadFile(path))? {
            Answer::File(Some(bytes)) => digest(&bytes),
            Answer::File(None) => Err(call.refuse(
                0,
                "there is no such file (a relative path starts at the root module)",
            )),
            other => unanswered(&other, Type::String),
        }
    })
}

fn text(bytes: &[u8]) -> Outcome {
    str::from_utf8(bytes)
        .map(Value::from)
        .map_err(|_| Fault::at(0, "the file is not UTF-8 text; read it with filebase64()"))
}

fn fileexists(call: &Call) -> Outcome {
    with_expanded(call, Type::Bool, |path| {
        match call.ask(Question::FindFile(path))? {
            Answer::Found(found) => Ok(found.into()),
            other => unanswered(&other, Type::Bool),
        }
    })
}

/// Runs `then` on the first argument, with a leading `~` replaced by the home directory.
fn with_expanded(call: &Call, returns: Type, then: impl FnOnce(String) -> Outcome) -> Outcome {
    let Some(rest) = call.text(0).strip_prefix('~') else {
        return then(call.text(0).to_owned());
    };
    if !rest.is_empty() && !rest.starts_with('/') {
        return Err(call.refuse(0, "only your own home directory can be expanded: write ~/"));
    }
    match call.ask(Question::HomeDirectory)? {
        Answer::Text(home) => then(clean_path(&(home + rest))),
        other => unanswered(&other, returns),
    }
}

fn abspath(call: &Call) -> Outcome {
    let path = call.text(0);
    if path.starts_with('/') {
        return Ok(clean_path(path).into());
    }
    match call.ask(Question::WorkingDirectory)? {
        Answer::Text(root) => Ok(join(&root, path).into()),
        other => unanswered(&other, Type::String),
    }
}

fn fileset(call: &Call) -> Outcome {
    let pattern = clean_path(call.text(1).trim_start_matches('/'));
    let glob = GlobBuilder::new(&pattern)
        .literal_separator(true)
        .empty_alternates(true)
        .build();
    let glob = glob
        .map_err(|cause| Fault::at(1, "the pattern is not valid").detail(cause))?
        .compile_matcher();
    // Only directories that the pattern can reach are listed.
    let literal = pattern
        .split(['*', '?', '[', '{', '\\'])
        .next()
        .unwrap_or_default();
    let max_depth = if pattern.contains("**") {
        usize::MAX
    } else {
        pattern.matches('/').count()
    };
    let (mut pending, mut listed, mut found) = (vec![dirname(literal)], 0, Vec::new());
    while let Some(directory) = pending.pop() {
        listed += 1;
        if listed > MAX_DIRECTORIES {
            return Err(Fault::at(
                1,
                "the search exceeds the limit of 10,000 directories; narrow the pattern",
            ));
        }
        let entries = match call.ask(Question::ListDirectory(join(call.text(0), &directory)))? {
            Answer::Directory(entries) => entries.unwrap_or_default(),
            other => return unanswered(&other, Type::set(Type::String)),
        };
        for entry in entries {
            let path = join(&directory, &entry.name);
            if entry.is_directory && path.matches('/').count() < max_depth {
                pending.push(path);
            } else if !entry.is_directory && glob.is_match(&path) {
                found.push(path);
            }
        }
    }
    Ok(Value::string_set(found))
}

fn basename(path: &str) -> &str {
    let fallback = if path.is_empty() { "." } else { "/" };
    path.rsplit('/')
        .find(|name| !name.is_empty())
        .unwrap_or(fallback)
}

fn dirname(path: &str) -> String {
    clean_path(path.trim_end_matches(|c| c != '/'))
}

fn join(directory: &str, path: &str) -> String {
    clean_path(&format!("{}/{path}", clean_path(directory)))
}

/// The shortest spelling of `path`, found without looking at any disk. It starts with `..` if it
/// leaves the folder where it began.
pub fn clean_path(path: &str) -> String {
    let absolute = path.starts_with('/');
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." if absolute || names.last().is_some_and(|last| *last != "..") => {
                names.pop();
            }
            _ => names.push(name),
        }
    }
    match names.join("/") {
        joined if absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".to_owned(),
        joined => joined,
    }
}
