//! Stacks that people share: their names, who holds them, and following their runs.

mod real_moves;

use rustix::process::Signal;
use underpin_lab::{Effect, FaultHandle};

use crate::campaigns::fleet;
use crate::support::{Deployment, Process, Scene, fixture, writes_to};

pub(crate) fn pool() -> Scene {
    Scene::new(&fixture("pool"))
}

/// An apply of one node, which waits for its clone.
pub(crate) fn busy(scene: &Scene) -> (Process, FaultHandle) {
    let clone = scene.inject(writes_to("/clone$"), Effect::HoldTask);
    (scene.apply_until("-var size=1", &clone), clone)
}

fn open_run(scene: &Scene) -> String {
    let list = scene.run("run list").exits(0).stdout;
    let newest = list.lines().nth(1).unwrap();
    newest.split(' ').next().unwrap().to_owned()
}

fn following(scene: &Scene) -> Process {
    let mut follower = scene.start("run show -follow");
    follower.wait_for_text("Following run");
    follower
}

#[test]
fn a_name_is_checked_and_never_opens_empty_local_state() {
    let scene = pool();
    for name in ["Prod", "a/b", ".a", "é", &"a".repeat(64)] {
        let flag = format!("-stack={name}");
        scene.apply(&flag).exits(1).says("cannot name a stack");
    }
    scene
        .apply("-stack=prod")
        .exits(1)
        .says("UNDERPIN_NATS_URL is not set");
    assert!(!scene.path(".underpin").exists());
    scene.apply("").exits(0);
    scene.apply("-stack prod").exits(1).says("no stack `prod`");
    scene
        .run("stack list")
        .exits(0)
        .says("default  4          free");
    let scene = scene.with("UNDERPIN_STACK", "Prod");
    scene.plan("").exits(1).says("cannot name a stack");
    scene.plan("-stack=default").exits(0);
}

fn a_second_apply_is_told_who_holds_the_stack_and_can_wait(scene: &Scene) {
    let (first, clone) = busy(scene);
    let run = open_run(scene);
    for flags in ["", "-lock-timeout=1s"] {
        (scene.apply(flags).exits(1).says(&run))
            .says("started by ada at 20")
            .says("-lock-timeout");
    }
    scene.run("stack list").exits(0).says("applying");

    let [mut impatient, mut second] = [(); 2].map(|()| scene.start_apply("-lock-timeout=10m"));
    second.wait_for_text(&run);
    impatient.wait_for_text(&run);
    impatient.signal(Signal::INT);
    impatient.finish().exits(1).says("no new run was started");
    clone.release();
    first.finish().exits(0);
    second.finish().exits(0).says("Waiting, because");
    assert_eq!(scene.created().all("guests").len(), 2);
    scene.plan("").exits(0);
}

#[test]
fn a_second_apply_waits_for_local_state() {
    let scene = fleet().with("USER", "ada");
    scene
        .apply("-lock-timeout=-5m")
        .exits(1)
        .says("30s, 5m or 1h30m");
    a_second_apply_is_told_who_holds_the_stack_and_can_wait(&scene);
}

#[test]
fn an_apply_that_may_wait_plans_again_when_another_overtakes_it() {
    let scene = pool();
    let mut slow = scene.start("apply -lock-timeout=10m -var hosts=2");
    slow.wait_for_text("Only `yes`");
    scene.apply("-var hosts=1").exits(0);
    slow.type_line("yes");
    slow.type_line("yes");
    let output = slow.finish().exits(0).says("1 added");
    assert_eq!(output.stderr.matches("Only `yes`").count(), 2);
}

#[test]
fn a_local_run_is_followed_from_another_process_until_it_ends_or_dies() {
    let scene = fleet();
    let (apply, clone) = busy(&scene);
    let follower = following(&scene);
    apply.kill();
    follower.finish().exits(3).says("nothing drives run");

    let mut apply = scene.start_apply("-var size=1");
    apply.wait_for_text("Picking up run");
    let follower = following(&scene);
    // This takes longer than a follower waits before it asks whether the run is alive.
    scene.apply("-lock-timeout=3s").exits(1);
    clone.release();
    follower.finish().exits(0).says("Apply complete");
    apply.finish().exits(0);
}

#[test]
#[ignore = "needs nats-server"]
fn real_deployed_run_outlives_its_client_and_holds_its_stack() {
    let deployment = Deployment::start(&[]);
    let scene = fleet().on(&deployment);
    let (apply, clone) = busy(&scene);
    apply.kill();
    let (leaver, follower) = (following(&scene), following(&scene));
    // Not SIGINT, which a background job inherits as ignored.
    leaver.signal(Signal::TERM);
    leaver.finish();
    scene
        .run("stack rm stack-0")
        .exits(1)
        .says("holds the stack");
    clone.release();
    follower.finish().exits(0).says("Apply complete");
    scene.plan("-var size=1").exits(0);

    scene.inject(writes_to("/clone$"), Effect::FailTask);
    scene.apply("-on-failure=pause").exits(3);
    scene.run("run show -follow").exits(3).says("run resume");
    scene.run("run rollback").exits(0);
    scene
        .run("run show --follow")
        .exits(1)
        .says("was rolled back");

    let scene = fleet().on(&deployment).with("USER", "ada");
    a_second_apply_is_told_who_holds_the_stack_and_can_wait(&scene);
}

#[test]
#[ignore = "needs nats-server"]
fn real_stacks_are_listed_shown_and_removed_only_when_empty() {
    let deployment = Deployment::start(&[]);
    let mut scene = pool().on(&deployment);
    scene.environment.remove("UNDERPIN_STACK");
    scene.apply("").exits(1).says("-stack");
    assert_eq!(scene.run("stack list").exits(0).stdout, "");
    scene.apply("-stack=web").exits(0);
    scene
        .run("stack list")
        .exits(0)
        .says("web    4          free");
    scene.run("stack show web").exits(0).says("resources: 4");
    scene.run("stack rm web").exits(1).says("holds 4 resources");
    scene.run("-stack web destroy -auto-approve").exits(0);
    scene.run("stack rm web").exits(0);
    for command in ["stack rm web", "stack show web"] {
        scene.run(command).exits(1).says("no stack `web`");
    }
    scene.apply("-stack=web").exits(0);
    assert_eq!(scene.run("run list -stack=web").stdout.lines().count(), 2);
}
