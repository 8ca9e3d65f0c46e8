//! `remote-exec` and `file`.

use super::connection::{self, local_path};
use super::{Transcript, begin, in_doubt, text};
use std::time::Duration;
use underpin_executor::{Failure, Machine, Problem, Task};
use underpin_ssh::{Connection, Error, Exit, Shell, Upload};
use underpin_values::Value;

/// The script may have told the server to shut down.
const WIPE_PATIENCE: Duration = Duration::from_secs(15);

pub(super) async fn execute(
    machine: &Machine,
    task: &Task,
    transcript: &mut Transcript,
) -> Result<(), Failure> {
    let block = task.config.get("connection");
    let shell = connection::shell(block)?;
    let scripts = scripts(machine, &task.config).await?;
    let connection = connection::open(machine, block, transcript).await?;
    for script in scripts {
        let path = script_path(block, shell);
        let command = shell.quote_path(&path).map_err(failure)?;
        send_script(&connection, &path, runnable(script, shell)).await?;
        begin(task).await?;
        let exit = connection
            .run(&command, |bytes| transcript.push(bytes))
            .await;
        // It may hold secrets.
        let wipe = send_script(&connection, &path, Vec::new());
        if !matches!(tokio::time::timeout(WIPE_PATIENCE, wipe).await, Ok(Ok(()))) {
            transcript.push(format!("\n(the script is left in {path})\n").as_bytes());
        }
        let summary = match exit.map_err(failure)? {
            Exit::Status(0) => continue,
            Exit::Status(code) => format!("the script exited with status {code}"),
            Exit::Signal(name) => format!("the script was ended by signal {name}"),
        };
        return Err(Problem::error(summary).into());
    }
    Ok(())
}

pub(super) async fn upload(
    machine: &Machine,
    task: &Task,
    transcript: &mut Transcript,
) -> Result<(), Failure> {
    let config = &task.config;
    let destination =
        text(config, "destination").ok_or_else(|| Problem::error("`destination` is empty"))?;
    let upload = match (config.get("content").as_str(), text(config, "source")) {
        // The name is Terraform's, for a destination that turns out to be a folder.
        (Some(content), _) => Upload::bytes("tf-file-content", content.into()),
        (_, Some(source)) if source.ends_with('/') => {
            Upload::contents(&local_path(machine, source)).await
        }
        (_, Some(source)) => Upload::path(&local_path(machine, source)).await,
        (None, None) => return Err(Problem::error("`source` is empty").into()),
    };
    let upload = upload.map_err(failure)?;
    let connection = connection::open(machine, config.get("connection"), transcript).await?;
    begin(task).await?;
    let sent = connection.upload(&upload, destination).await;
    sent.map_err(|error| unwritable(destination, &error))
}

/// All are read before the first one runs.
async fn scripts(machine: &Machine, config: &Value) -> Result<Vec<Vec<u8>>, Problem> {
    if let Some(lines) = config.get("inline").as_elements() {
        let lines: Option<Vec<_>> = lines.iter().map(Value::as_str).collect();
        let lines = lines.ok_or_else(|| Problem::error("`inline` holds a null").at("inline"))?;
        return Ok(vec![format!("{}\n", lines.join("\n")).into_bytes()]);
    }
    let one = std::slice::from_ref(config.get("script"));
    let mut scripts = Vec::new();
    for path in config.get("scripts").as_elements().unwrap_or(one) {
        let path = path.as_str().unwrap_or_default();
        let unreadable = |why| Problem::error(format!("the script `{path}` cannot be read: {why}"));
        let script = tokio::fs::read(local_path(machine, path)).await;
        scripts.push(script.map_err(unreadable)?);
    }
    Ok(scripts)
}

/// A script that was saved on Windows runs as a clean one would. In any other, a carriage return
/// is meant, and may be part of a binary payload.
fn runnable(script: Vec<u8>, shell: Shell) -> Vec<u8> {
    if shell == Shell::Windows {
        return script;
    }
    let script = script.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&script);
    let is_crlf = |text: &&str| text.split('\n').next().is_some_and(|it| it.ends_with('\r'));
    let script = match str::from_utf8(script).ok().filter(is_crlf) {
        Some(text) => text.replace("\r\n", "\n").into_bytes(),
        None => script.to_vec(),
    };
    match script.starts_with(b"#!") {
        true => script,
        false => [b"#!/bin/sh\n", &script[..]].concat(),
    }
}

/// The defaults are Terraform's, which `sudo` rules and the like may name.
fn script_path(block: &Value, shell: Shell) -> String {
    let default = match shell {
        Shell::Posix => "/tmp/terraform_%RAND%.sh",
        Shell::Windows => "C:/windows/temp/terraform_%RAND%.cmd",
    };
    let pattern = text(block, "script_path").unwrap_or(default);
    pattern.replace("%RAND%", &(rand::random::<u32>() >> 1).to_string())
}

async fn send_script(connection: &Connection, path: &str, script: Vec<u8>) -> Result<(), Failure> {
    let upload = Upload::script("script", script).map_err(failure)?;
    let sent = connection.upload(&upload, path).await;
    sent.map_err(|error| unwritable(path, &error))
}

fn unwritable(path: &str, error: &Error) -> Failure {
    Problem::error(format!("`{path}` cannot be written on the server: {error}")).into()
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Lost => in_doubt(error.to_string()),
        known => Problem::error(known.to_string()).into(),
    }
}
