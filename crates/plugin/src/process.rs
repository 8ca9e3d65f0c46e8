//! A provider's process: its start, its greeting and its end.

use crate::error::{Error, last_output};
use crate::output::{Output, printable};
use crate::rpc::Protocol;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// No secret: it tells a provider that it was not started by hand.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const MAX_GREETING_BYTES: u64 = 4096;
/// How long a process that is on its way out may take to get there.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);
/// Something that left the process group can keep the provider's output open for ever.
const OUTPUT_PATIENCE: Duration = Duration::from_secs(2);

/// Leads the provider's process group, which Ctrl-C in the terminal does not reach, and kills all
/// of it when its input ends. That happens even if this process is killed. Using the terminal
/// would stop the group for good, so that kills it too.
const WATCHDOG: &str =
    "trap 'echo it tried to use the terminal, which a provider cannot >&2; kill -s KILL 0' TTIN TTOU
echo
read line
kill -s KILL 0";

pub(crate) struct Process {
    pub(crate) output: Output,
    /// How it ended, once it has and its output is read.
    status: watch::Receiver<Option<String>>,
    kill: CancellationToken,
}

pub(crate) struct Greeting {
    pub(crate) protocol: Protocol,
    pub(crate) socket: String,
}

impl Process {
    pub(crate) async fn start(
        mut command: Command,
        socket_folder: &Path,
        patience: Duration,
    ) -> Result<(Self, Greeting), Error> {
        command
            .env("TF_PLUGIN_MAGIC_COOKIE", COOKIE)
            .env("PLUGIN_PROTOCOL_VERSIONS", "5,6")
            .env("PLUGIN_UNIX_SOCKET_DIR", socket_folder)
            // Inherited when we run under another plugin, these would change how it listens.
            .env_remove("PLUGIN_CLIENT_CERT")
            .env_remove("PLUGIN_MULTIPLEX_GRPC");
        let program = command.as_std().get_program().display().to_string();
        let failed = |cause: String| Error::Start(format!("`{program}` {cause}"));
        let spawned = Self::spawn(command).await;
        let (process, stdout) =
            spawned.map_err(|error| failed(format!("does not run: {error}")))?;
        match process.greeting(stdout, patience).await {
            Ok(greeting) => Ok((process, greeting)),
            Err(cause) => {
                process.kill().await;
                Err(failed(cause + &last_output(&process.output.text())))
            }
        }
    }

    async fn spawn(mut command: Command) -> io::Result<(Self, ChildStdout)> {
        let (reader, writer) = io::pipe()?;
        let stderr = Receiver::from_owned_fd(reader.into())?;
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(writer.try_clone()?)
            .spawn()?;
        // It prints a line once its traps are set.
        if let Some(ready) = &mut watchdog.stdout {
            ready.read_u8().await?;
        }
        let group = watchdog.id().and_then(|id| i32::try_from(id).ok());
        let mut child = command
            .process_group(group.ok_or(io::ErrorKind::NotFound)?)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(writer)
            .spawn()?;
        let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;

        let (ended, status) = watch::channel(None);
        let (output, kill) = (Output::default(), CancellationToken::new());
        let draining = tokio::spawn(output.clone().drain(stderr));
        let supervising = supervise(child, watchdog, kill.clone());
        tokio::spawn(async move {
            let status = supervising.await;
            let _ = timeout(OUTPUT_PATIENCE, draining).await;
            ended.send_replace(Some(status));
        });
        let process = Self {
            output,
            status,
            kill,
        };
        Ok((process, stdout))
    }

    async fn greeting(&self, stdout: ChildStdout, patience: Duration) -> Result<Greeting, String> {
        let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
        let mut bounded = (&mut stdout).take(MAX_GREETING_BYTES);
        match timeout(patience, bounded.read_until(b'\n', &mut line)).await {
            Err(_) => Err(format!(
                "did not announce itself as a provider within {} s",
                patience.as_secs()
            )),
            Ok(Ok(1..)) => {
                let greeting = Greeting::parse(&printable(&line))?;
                tokio::spawn(self.output.clone().drain(stdout));
                Ok(greeting)
            }
            Ok(_) => {
                let status = self.await_exit().await;
                let status = status.as_deref().unwrap_or("its output was closed");
                Err(format!("ended before it announced itself ({status})"))
            }
        }
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.status.borrow().is_some()
    }

    /// How it ended, if it has or does so shortly.
    pub(crate) async fn await_exit(&self) -> Option<String> {
        let mut status = self.status.clone();
        let ended = timeout(EXIT_PATIENCE, status.wait_for(Option::is_some)).await;
        ended.ok()?.ok()?.clone()
    }

    pub(crate) async fn kill(&self) {
        self.kill.cancel();
        self.await_exit().await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill.cancel();
    }
}

/// Ends with the provider, and takes along whatever that has started.
async fn supervise(mut child: Child, mut watchdog: Child, kill: CancellationToken) -> String {
    kill.run_until_cancelled(child.wait()).await;
    // Waiting closes the watchdog's input.
    let _ = watchdog.wait().await;
    // It may have left the group.
    let _ = child.start_kill();
    match child.wait().await {
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    }
}

impl Greeting {
    fn parse(line: &str) -> Result<Self, String> {
        let fields: Vec<_> = line.split('|').collect();
        let ["1", version, network, socket, ref rest @ ..] = fields[..] else {
            let start: String = line.chars().take(120).collect();
            return Err(format!("is not a Terraform provider: it printed {start:?}"));
        };
        let protocol = match version {
            "5" => Protocol::V5,
            "6" => Protocol::V6,
            _ => {
                return Err(format!(
                    "speaks plugin protocol {version}: use a release of it that speaks 5 or 6"
                ));
            }
        };
        match (network, rest) {
            ("unix", ["grpc"] | ["grpc", "", ..]) => Ok(Self {
                protocol,
                socket: socket.to_owned(),
            }),
            _ => Err("does not offer plain gRPC on a Unix socket".to_owned()),
        }
    }
}
