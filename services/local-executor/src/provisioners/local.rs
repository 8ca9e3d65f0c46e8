//! `local-exec`.

use super::{Transcript, begin, in_doubt, text};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use underpin_executor::{Failure, Machine, Problem, Task};
use underpin_values::Value;

const SHELL: &str = "/bin/sh";

/// Leads the command's process group, and kills all of it if its input ends without a line. That
/// happens when the job is dropped, and also when this process is killed. The group is in the
/// background, where using the terminal would stop it for good, so that kills it too.
const WATCHDOG: &str = "trap 'echo terminal; kill -s KILL 0' TTIN TTOU
echo
read line || kill -s KILL 0";

pub(super) async fn execute(
    machine: &Machine,
    task: &Task,
    transcript: &mut Transcript,
) -> Result<(), Failure> {
    let command = command(machine, &task.config)?;
    let program = command.as_std().get_program().display().to_string();
    let unstarted = |error| Problem::error(format!("`{program}` cannot be started: {error}"));
    let watchdog = Watchdog::start().await.map_err(unstarted)?;
    begin(task).await?;
    let (child, output) = watchdog.spawn(command).map_err(unstarted)?;
    let status = follow(child, output, transcript).await;
    let status = status.map_err(|error| in_doubt(format!("the command was lost: {error}")))?;
    let problem = match (watchdog.dismiss().await, status.code()) {
        (Verdict::UsedTerminal, _) => Problem::error("the command tried to use the terminal")
            .hint("make it run without asking, as `sudo -n` and `ssh -o BatchMode=yes` do"),
        (_, Some(0)) => return Ok(()),
        (_, Some(code)) => Problem::error(format!("the command exited with status {code}")),
        (_, None) => {
            let signal = status.signal().unwrap_or_default();
            Problem::error(format!("the command was ended by signal {signal}"))
        }
    };
    Err(problem.into())
}

fn command(machine: &Machine, config: &Value) -> Result<Command, Problem> {
    let script = text(config, "command").ok_or_else(|| Problem::error("`command` is empty"))?;
    let folder = machine
        .root
        .join(text(config, "working_dir").unwrap_or("."));
    if !folder.is_dir() {
        let summary = format!("there is no folder `{}` to run in", folder.display());
        return Err(Problem::error(summary).at("working_dir"));
    }
    let interpreter = config.get("interpreter").elements().iter();
    let interpreter: Vec<_> = interpreter.filter_map(Value::as_str).collect();
    let (program, options) = interpreter.split_first().unwrap_or((&SHELL, &["-c"]));
    let mut command = match program.contains('/') {
        true => Command::new(folder.join(program)),
        false => Command::new(program),
    };
    command.args(options).arg(script).current_dir(folder);
    command.env_clear().envs(&machine.environment);
    for (name, value) in config.get("environment").entries() {
        if name.is_empty() || name.contains('=') {
            let problem = Problem::error("a name in `environment` is empty or holds `=`");
            return Err(problem.at("environment"));
        }
        command.envs(value.as_str().map(|value| (name, value)));
    }
    Ok(command)
}

/// As in Terraform, this also waits for background processes that keep the output open.
async fn follow(
    mut child: Child,
    mut output: Receiver,
    transcript: &mut Transcript,
) -> io::Result<ExitStatus> {
    let mut buffer = vec![0; 8 << 10];
    while let length @ 1.. = output.read(&mut buffer).await? {
        transcript.push(&buffer[..length]);
    }
    child.wait().await
}

struct Watchdog(Child);

enum Verdict {
    Quiet,
    UsedTerminal,
}

impl Watchdog {
    /// Returns once its traps are set.
    async fn start() -> io::Result<Self> {
        let mut command = Command::new(SHELL);
        command.args(["-c", WATCHDOG]).env_clear().process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).spawn()?;
        if let Some(output) = &mut child.stdout {
            output.read_u8().await?;
        }
        Ok(Self(child))
    }

    /// Both streams share one pipe, which keeps their order.
    fn spawn(&self, mut command: Command) -> io::Result<(Child, Receiver)> {
        let group = self.0.id().and_then(|id| i32::try_from(id).ok());
        command.process_group(group.ok_or(io::ErrorKind::NotFound)?);
        let (reader, writer) = io::pipe()?;
        let output = Receiver::from_owned_fd(reader.into())?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?);
        Ok((command.stderr(writer).spawn()?, output))
    }

    /// What the command left running in the background lives on.
    async fn dismiss(mut self) -> Verdict {
        if let Some(input) = &mut self.0.stdin {
            // It is gone already if the group was killed.
            let _ = input.write_all(b"\n").await;
        }
        match self.0.wait_with_output().await {
            Ok(output) if !output.stdout.is_empty() => Verdict::UsedTerminal,
            _ => Verdict::Quiet,
        }
    }
}
