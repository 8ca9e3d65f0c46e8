//! Runs `git` in an empty bare repository, within limits. Nothing is ever checked out.

use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::stored::source::Git;
use crate::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(60);
const DOWNLOAD_BYTES_MAX: u64 = 128 << 20;
const OUTPUT_BYTES_MAX: u64 = 16 << 20;
/// All that git sees of the gateway's environment.
const PASSED_ON: [&str; 6] = [
    "PATH",
    "GIT_SSL_CAINFO",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
];

pub(super) struct Scratch<'a> {
    git: &'a Git,
    folder: TempDir,
}

/// Ends git and its helpers, unless it has ended by itself.
struct Group(Child);

impl<'a> Scratch<'a> {
    pub(super) async fn new(git: &'a Git) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(|error| {
            Error::Unavailable(format!("the gateway needs a temporary folder: {error}"))
        })?;
        let scratch = Self { git, folder };
        let arguments = ["init", "--quiet", "--bare", "--template="];
        scratch.run(&arguments, "").await?;
        Ok(scratch)
    }

    /// Returns what git printed. `Invalid` means that the repository is past a limit.
    pub(super) async fn run(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        let failed = |cause: &str| {
            Error::Unavailable(format!("cannot read {}: {}", self.git.url, cause.trim()))
        };
        let child = self.spawn(arguments, input).map_err(|error| {
            failed(&format!(
                "the gateway cannot run `git`; install it: {error}"
            ))
        })?;
        let mut group = Group(child);
        let (stdout, stderr) = (group.0.stdout.take(), group.0.stderr.take());
        let finish = async {
            let (output, complaint) = tokio::try_join!(read(stdout), read(stderr))?;
            let complaint = String::from_utf8_lossy(&complaint);
            match group.0.wait().await {
                Ok(status) if status.success() => Ok(output),
                Ok(_) => Err(failed(&explain(complaint.lines().last().unwrap_or("")))),
                Err(error) => Err(failed(&error.to_string())),
            }
        };
        tokio::select! {
            outcome = finish => outcome,
            () = self.overflow() => Err(Error::invalid(format!(
                "one commit of the repository is larger than the limit of {} MiB",
                DOWNLOAD_BYTES_MAX >> 20
            ))),
            () = sleep(PATIENCE) => Err(failed("it took more than a minute")),
        }
    }

    fn spawn(&self, arguments: &[&str], input: &str) -> io::Result<Child> {
        let root = self.folder.path();
        fs::write(root.join("input"), input)?;
        let mut settings = vec![
            // The token is for this address alone.
            ("http.followRedirects", "false".to_owned()),
            // One pack and no loose objects, so that its size can be watched.
            ("fetch.unpackLimit", "1".to_owned()),
            ("maintenance.auto", "false".to_owned()),
        ];
        if !self.git.token.is_empty() {
            let user = if self.git.token.contains(':') {
                ""
            } else {
                "git:"
            };
            let login = BASE64_STANDARD.encode(format!("{user}{}", self.git.token));
            settings.push(("http.extraHeader", format!("Authorization: Basic {login}")));
        }
        let mut command = Command::new("git");
        let passed = (PASSED_ON.iter()).filter_map(|name| Some((name, env::var_os(name)?)));
        command.env_clear().envs(passed).envs([
            ("GIT_DIR", "."),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ALLOW_PROTOCOL", "https:http"),
        ]);
        // Not in the arguments, which every user of the machine can see.
        command.env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (position, (key, value)) in settings.into_iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{position}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{position}"), value);
        }
        command.args(arguments).current_dir(root).process_group(0);
        command.stdin(fs::File::open(root.join("input"))?);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    }

    async fn overflow(&self) {
        let downloaded = || -> u64 {
            let packs = fs::read_dir(self.folder.path().join("objects/pack"));
            let packs = packs.into_iter().flatten().flatten();
            packs.flat_map(|it| it.metadata()).map(|it| it.len()).sum()
        };
        while downloaded() <= DOWNLOAD_BYTES_MAX {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let running = self
            .0
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let Some(leader) = running {
            let _gone_already = kill_process_group(leader, Signal::KILL);
        }
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let read = pipe.take(OUTPUT_BYTES_MAX).read_to_end(&mut bytes).await;
        read.map_err(|error| Error::Unavailable(format!("cannot hear from git: {error}")))?;
    }
    if bytes.len() as u64 == OUTPUT_BYTES_MAX {
        return Err(Error::invalid("the repository holds too many files"));
    }
    Ok(bytes)
}

fn explain(complaint: &str) -> String {
    if complaint.contains("could not read Username") || complaint.contains("Authentication fail") {
        "it needs a token that may read it; set UNDERPIN_GIT_TOKEN for `stack follow`".to_owned()
    } else if complaint.contains("returned error: 30") {
        "it redirects; give the URL that it has moved to, or the one that ends in `.git`".to_owned()
    } else {
        format!("{:.300}", complaint.trim_start_matches("fatal: "))
    }
}
