//! Shell scripts stand in for providers that never get as far as a call.

use crate::output::Output;
use crate::process::Process;
use crate::rpc::Connection;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(600);

fn script(text: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", text]);
    command
}

async fn refusal(command: Command, patience: Duration) -> String {
    let error = Connection::open(command, patience).await.err().unwrap();
    error.to_string()
}

#[tokio::test]
async fn what_is_no_provider_is_refused_with_the_reason() {
    let cases = [
        ("echo Usage: x; sleep 600", r#"it printed "Usage: x""#),
        ("yes | tr -d '\\n'", "is not a Terraform provider"),
        ("echo '1|4|unix|/x|netrpc'", "speaks plugin protocol 4"),
        ("echo '1|5|unix|/x|grpc|MIIC'", "does not offer plain gRPC"),
        (
            r#"echo "1|6|unix|$PLUGIN_UNIX_SOCKET_DIR/none|grpc|""#,
            "does not listen on",
        ),
        (
            "seq 50000 >&2; printf 'no licence' >&2; exit 3",
            "50000\nno licence",
        ),
        ("kill -s TTIN 0; sleep 600", "tried to use the terminal"),
        ("exit 3", "before it announced itself (exit status: 3)"),
    ];
    for (text, expected) in cases {
        let error = refusal(script(text), PATIENCE).await;
        assert!(error.contains(expected) && error.len() < 500, "{error}");
    }
    let silent = refusal(script("sleep 600"), Duration::ZERO).await;
    assert!(silent.contains("did not announce itself"), "{silent}");
    let absent = refusal(Command::new("/nowhere/provider"), PATIENCE).await;
    assert!(
        absent.contains("`/nowhere/provider` does not run"),
        "{absent}"
    );
}

#[test]
fn the_start_of_a_panic_is_kept_and_logs_are_not() {
    let output = Output::default();
    let mut stream = output.stream();
    stream.push(b"{\"@level\":\"trace\"}\n2026 [DEBUG] hunter2\n\x1b[2Jwarn");
    stream.push(b"ing\r\n");
    assert_eq!(output.text(), " [2Jwarning");
    stream.push(b"panic: nil map\n");
    stream.push(("x".repeat(9000) + "\n").repeat(100).as_bytes());
    assert!(output.text().starts_with("panic: nil map\nxxx"));
    assert!(output.text().len() < 13_000);
}

/// The test runs itself as the engine. A pipe that the provider and its child hold shows their end.
#[tokio::test]
async fn a_provider_dies_with_its_engine_and_not_of_the_engine_s_signals() {
    const PIPE: &str = "UNDERPIN_TEST_PIPE";
    if std::env::var_os(PIPE).is_some() {
        let provider = script(&format!(
            "exec 3>\"${PIPE}\"; trap 'echo interrupted >&3' INT
             sleep 600 & echo '1|5|unix|/x|grpc|'; echo started >&3; wait"
        ));
        let _running = Process::start(provider, Path::new("/"), PATIENCE).await;
        return std::future::pending().await;
    }
    for signal in ["KILL", "INT"] {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        let made = Command::new("mkfifo").arg(&pipe).status().await;
        assert!(made.unwrap().success());
        let mut engine = std::process::Command::new(std::env::current_exe().unwrap())
            .arg("a_provider_dies_with_its_engine")
            .env(PIPE, &pipe)
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        let mut pipe = BufReader::new(std::fs::File::open(pipe).unwrap());
        let mut said = String::new();
        pipe.read_line(&mut said).unwrap();
        let group = engine.id();
        let sent = script(&format!("kill -s {signal} -- -{group}"))
            .status()
            .await;
        assert!(sent.unwrap().success());
        // A test that runs in the background inherits that it ignores interrupts.
        engine.kill().unwrap();
        engine.wait().unwrap();
        pipe.read_to_string(&mut said).unwrap();
        assert_eq!(said, "started\n");
    }
}
