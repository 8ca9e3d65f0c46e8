//! Packages from git. It is the user's own git, with the user's keys, helpers and URL rewrites.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use url::Url;

use crate::exit::{Failure, Result};

const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];
/// A git hook that runs `init` has these set, and they would aim git at the user's repository.
const OF_ANOTHER_REPOSITORY: [&str; 5] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
];

pub(super) struct Git {
    pub(super) may_ask: bool,
}

/// What a source's query asks for.
#[derive(Default)]
struct Options {
    reference: Option<String>,
    depth: Option<u32>,
}

impl Git {
    /// Creates `target`, with the submodules and without the history.
    pub(super) fn fetch(&self, source: &Url, target: &Path) -> Result<()> {
        if !SCHEMES.contains(&source.scheme()) {
            let refusal = Failure::new(format!("git cannot be used over `{}`", source.scheme()));
            return Err(refusal.hint(format!("use one of {}", SCHEMES.join(", "))));
        }
        let Options { reference, depth } = Options::of(source)?;
        let mut url = source.clone();
        url.set_query(None);
        fs::create_dir(target)?;
        let git = |arguments: &[&str]| self.run(arguments, target, &url);
        match depth.map(|depth| format!("--depth={depth}")) {
            // Unlike a shallow clone, a shallow fetch can also name a commit.
            Some(depth) => {
                let reference = reference.as_deref().unwrap_or("HEAD");
                git(&["init", "--quiet"])?;
                git(&["remote", "add", "--", "origin", url.as_str()])?;
                git(&["fetch", "--quiet", &depth, "--", "origin", reference])?;
                git(&["checkout", "--quiet", "FETCH_HEAD", "--"])?;
            }
            None => {
                git(&["clone", "--quiet", "--", url.as_str(), "."])?;
                if let Some(reference) = &reference {
                    git(&["checkout", "--quiet", reference, "--"]).map_err(|failure| {
                        failure.hint("`ref` must be a branch, a tag or a commit of the repository")
                    })?;
                }
            }
        }
        git(&["submodule", "--quiet", "update", "--init", "--recursive"])?;
        Ok(fs::remove_dir_all(target.join(".git"))?)
    }

    fn run(&self, arguments: &[&str], folder: &Path, url: &Url) -> Result<()> {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(folder);
        for name in OF_ANOTHER_REPOSITORY {
            command.env_remove(name);
        }
        if !self.may_ask {
            command.env("GIT_TERMINAL_PROMPT", "0");
        }
        let output = command.stdin(Stdio::null()).output().map_err(|cause| {
            Failure::new(format!("cannot run git: {cause}")).hint("install git, and put it in PATH")
        })?;
        if output.status.success() {
            return Ok(());
        }
        let complaint = without_login(String::from_utf8_lossy(&output.stderr).trim(), url);
        Err(Failure::new(format!("`git {}` failed", arguments[0])).detail(complaint))
    }
}

impl Options {
    fn of(source: &Url) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in source.query_pairs() {
            match &*name {
                "ref" if value.is_empty() => {}
                // No name of a ref is like this, and git would read an option or a mapping.
                "ref" if value.starts_with(['-', '+']) || value.contains(':') => {
                    return Err(Failure::new("`ref` is not a branch, a tag or a commit"));
                }
                "ref" => options.reference = Some(value.into_owned()),
                "depth" => {
                    let invalid = |_| Failure::new("`depth` must be a whole number");
                    options.depth = Some(value.parse().map_err(invalid)?).filter(|it| *it > 0);
                }
                _ => {
                    let refusal = format!("`{name}` is not supported in a git source");
                    let hint = "there are `ref` and `depth`; give a key to ssh-agent or in GIT_SSH_COMMAND";
                    return Err(Failure::new(refusal).hint(hint));
                }
            }
        }
        Ok(options)
    }
}

/// Over HTTP, a user's name without a password is a token.
fn without_login(text: &str, url: &Url) -> String {
    let token = Some(url.username()).filter(|_| url.scheme().starts_with("http"));
    match url.password().or(token).filter(|it| !it.is_empty()) {
        Some(secret) => text.replace(secret, "(hidden)"),
        None => text.to_owned(),
    }
}
