//! Commands, which may be neither undone nor repeated.

use super::*;
use pb::run_report::command::Result as Verdict;

const SET_UP: [&str; 3] = [
    "vm Create",
    "vm Provision after vm.Create",
    "dns Create after vm.Provision",
];

/// A run whose provisioner is with a worker.
fn provisioning(lines: &[&str]) -> (Run, pb::Task) {
    let mut run = Run::new(plan(lines), pb::OnFailure::Rollback, &[]);
    run.work_once();
    run.decide();
    let task = run.queue.pop_front().unwrap().tasks.remove(0);
    run.trace.clear();
    (run, task)
}

fn in_mid_command(lines: &[&str]) -> (Run, pb::Task) {
    let (mut run, task) = provisioning(lines);
    run.saga.handle(Event::Checkpoint {
        step: task.step,
        attempt: task.attempt,
        checkpoint: b"started".into(),
    });
    run.decide();
    (run, task)
}

fn in_doubt() -> Run {
    let (mut run, _) = in_mid_command(&SET_UP);
    run.crash();
    run.finish();
    run
}

fn answer(task: &pb::Task, kind: Kind, output: &str) -> Event {
    Event::Outcome {
        step: task.step,
        attempt: task.attempt,
        outcome: Box::new(pb::Outcome {
            kind: kind.into(),
            output: output.into(),
            ..pb::Outcome::default()
        }),
    }
}

fn tainted(run: &Run) -> Vec<&str> {
    let stored = run.state_changes().flat_map(|change| &change.put);
    let tainted = stored.filter(|resource| resource.tainted);
    tainted.map(pb::Resource::address).collect()
}

#[test]
fn every_way_of_losing_a_started_command_pauses_the_run() {
    let losses: [fn(&mut Run, &pb::Task); 5] = [
        |run, _| run.crash(),
        |run, task| run.saga.handle(answer(task, Kind::Unknown, "")),
        |run, task| run.saga.handle(answer(task, Kind::Transient, "")),
        |run, &pb::Task { step, attempt, .. }| run.saga.handle(Event::Silence { step, attempt }),
        |run, &pb::Task { step, attempt, .. }| {
            run.saga.handle(Event::Unattended {
                step,
                attempt,
                problem: Box::default(),
            });
        },
    ];
    for lose in losses {
        for provisioner in [SET_UP[1], "vm Provision after vm.Create continues"] {
            let (mut run, task) = in_mid_command(&[SET_UP[0], provisioner]);
            lose(&mut run, &task);
            run.finish();
            run.crash();
            assert_eq!(run.saga.obey(Order::Resume), Err(Refusal::InDoubt));
            run.finish();
            assert_eq!((run.status(), run.trace.len()), (RunStatus::Paused, 0));
            let cause = &run.report().causes[0].summary;
            assert_eq!(cause, "the outcome of `on Create` is unknown");
            assert!(Saga::replay(&run.journal).unwrap().agrees_with(&run.saga));
        }
    }
}

#[test]
fn a_command_that_never_started_is_simply_tried_again() {
    let (mut run, _) = provisioning(&SET_UP);
    run.crash();
    run.finish();
    assert_eq!(run.trace, ["vm.Provision", "dns.Create"]);
    assert_eq!(run.status(), RunStatus::Committed);
}

#[test]
fn an_order_to_run_it_again_holds_for_one_start() {
    let mut run = in_doubt();
    run.saga.run_again().unwrap();
    run.decide();
    let task = run.queue.pop_front().unwrap().tasks.remove(0);
    assert_eq!(task.checkpoint, b"");
    run.saga.handle(answer(&task, Kind::InDoubt, ""));
    run.finish();
    assert_eq!(run.saga.obey(Order::Resume), Err(Refusal::InDoubt));
}

#[test]
fn a_rollback_needs_attention_only_if_nobody_has_seen_the_doubt() {
    let mut seen = in_doubt();
    seen.order(Order::RollBack);
    assert_eq!(seen.status(), RunStatus::RolledBack);

    let (mut unseen, _) = in_mid_command(&SET_UP);
    unseen.crash();
    unseen.order(Order::RollBack);
    assert_eq!(unseen.trace, ["undo vm.Create"]);
    assert_eq!(unseen.status(), RunStatus::PartlyRolledBack);
    let command = &unseen.report().commands[0];
    assert_eq!(command.result(), Verdict::InDoubt);
    assert!(command.object_removed);
}

#[test]
fn what_stays_without_its_provisioning_is_tainted_unless_an_operator_vouches_for_it() {
    let replacement = ["vm Delete", "vm Create after vm.Delete", SET_UP[1]];
    let failed = Run::of(&replacement, &[("vm.Provision", Kind::Failed)]);
    assert_eq!(failed.status(), RunStatus::PartlyRolledBack);
    assert_eq!(tainted(&failed), ["vm"]);

    let mut vouched = in_doubt();
    vouched.order(Order::Keep);
    assert_eq!(vouched.state(), ["vm=Create"]);
    assert_eq!(tainted(&vouched), [""; 0]);
}

#[test]
fn a_reboot_that_the_files_expect_is_only_a_warning() {
    let lines = [SET_UP[0], "vm Provision after vm.Create continues"];
    let (mut run, task) = in_mid_command(&lines);
    run.saga.handle(answer(&task, Kind::InDoubt, ""));
    run.finish();
    assert_eq!((run.status(), run.trace.len()), (RunStatus::Committed, 0));
    assert_eq!(run.report().warnings.len(), 1);
}

#[test]
fn a_report_keeps_the_end_of_long_output() {
    let (mut run, task) = in_mid_command(&SET_UP);
    let output = "ä".repeat(100_000) + "done";
    run.saga.handle(answer(&task, Kind::Done, &output));
    run.finish();
    let kept = &run.report().commands[0].output;
    assert!(kept.starts_with("[...]ä") && kept.ends_with("ädone"));
    assert!(kept.len() <= 16 * 1024);
}
