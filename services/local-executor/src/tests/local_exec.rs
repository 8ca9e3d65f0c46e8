use super::harness_in;
use serde_json::{Value as Json, json};
use std::fs;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use underpin_executor::testing::Step;
use underpin_executor::{Comparison, FailureKind, Operation, Subject, Work};
use underpin_values::Value;

fn step(config: Json) -> Step {
    let subject = Subject {
        type_name: "provisioner.local-exec".to_owned(),
        config: Some(Value::from_json(&config)),
        ..Subject::default()
    };
    let plan = Comparison {
        work: vec![Work::new(Operation::Provision)],
        ..Comparison::default()
    };
    Step::new(Operation::Provision, &subject, &plan)
}

#[tokio::test]
async fn a_command_gets_its_interpreter_folder_and_environment() {
    let root = TempDir::new().unwrap();
    fs::create_dir(root.path().join("sub")).unwrap();
    let mut step = step(json!({
        "interpreter": ["sh", "-ec"],
        "working_dir": "sub",
        "environment": {"NAME": "it's $(me)"},
        "command": r#"echo "$NAME"; echo "${PWD##*/}" >&2; printf '\033[31mred\r\n'; (exit 7); echo no"#,
    }));
    let kit = harness_in(root.path(), "provisioners");
    let failure = kit.run(&mut step).await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Failed);
    assert_eq!(failure.to_string(), "the command exited with status 7");
    assert_eq!(step.output, "it's $(me)\nsub\nred");
}

#[tokio::test]
async fn output_is_bounded_and_withheld_if_an_argument_is_sensitive() {
    let root = TempDir::new().unwrap();
    let kit = harness_in(root.path(), "provisioners");
    let mut long = step(json!({"command": "seq 100000 199999"}));
    kit.run(&mut long).await.unwrap();
    assert!(
        long.output
            .starts_with("(earlier output is left out)\n197660\n")
    );
    assert!(long.output.ends_with("\n199999"));

    let mut secret = step(json!({}));
    secret.config = secret
        .config
        .with("command", Value::from("echo hunter2").marked());
    kit.run(&mut secret).await.unwrap();
    assert_eq!(secret.output, "");
}

#[tokio::test]
async fn a_command_whose_outcome_was_lost_is_not_run_again() {
    let root = TempDir::new().unwrap();
    let kit = harness_in(root.path(), "provisioners");
    let mut step = step(json!({"command": "echo ran >> log"}));
    kit.cut_after(1);
    kit.run(&mut step).await.unwrap_err();
    let failure = kit.run(&mut step).await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::InDoubt);
    assert_eq!(fs::read(root.path().join("log")).unwrap(), b"ran\n");
}

#[tokio::test]
async fn a_dropped_job_takes_its_processes_with_it() {
    let root = TempDir::new().unwrap();
    let fifo = root.path().join("fifo");
    let made = std::process::Command::new("mkfifo").arg(&fifo).status();
    assert!(made.unwrap().success());
    let kit = harness_in(root.path(), "provisioners");
    let mut step = step(json!({"command": "(sleep 120; echo survived) > fifo & wait"}));
    let mut pipe = tokio::select! {
        outcome = kit.run(&mut step) => panic!("it ended: {outcome:?}"),
        pipe = tokio::fs::File::open(&fifo) => pipe.unwrap(),
    };
    let mut heard = String::new();
    pipe.read_to_string(&mut heard).await.unwrap();
    assert_eq!(heard, "");
}
