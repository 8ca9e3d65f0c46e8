//! Moving a stack between a state folder and a deployment.

use std::fs;

use underpin_bus::{Bus, Identity, Peer};
use underpin_proto::{self as pb, r#move::Phase};
use underpin_seal::Key;
use underpin_state_store::{self as store, Access, Backend};

use super::pool;
use crate::campaigns::fleet;
use crate::support::process::Output;
use crate::support::{Deployment, RUNTIME, Scene, fixture};

/// Runs a command in a shell that knows nothing of the deployment.
fn locally(scene: &mut Scene, command: &str) -> Output {
    let environment = scene.environment.clone();
    (scene.environment).retain(|name, _| name != "UNDERPIN_NATS_URL" && name != "UNDERPIN_STACK");
    let output = scene.run(command);
    scene.environment = environment;
    output
}

#[test]
#[ignore = "needs nats-server"]
fn a_stack_goes_there_and_back_with_its_pool_its_history_and_its_used_ids() {
    let deployment = Deployment::start(&[]);
    let mut scene = fleet().on(&deployment);
    scene.write(
        "pool.tf",
        &fs::read_to_string(fixture("pool/main.tf"))
            .unwrap()
            .replace("output \"addresses\"", "output \"pooled\""),
    );
    scene
        .run("stack move -to=deployment")
        .exits(1)
        .says("nothing to move");
    locally(&mut scene, "apply -auto-approve -var size=1").exits(0);
    locally(&mut scene, "apply -auto-approve -var size=0").exits(0);
    let history = locally(&mut scene, "run list").stdout;

    (scene.run("apply -input=false").exits(1)).says("`underpin stack move -to=deployment` first");
    scene.run("stack move -to=deployment").exits(0);
    for command in [
        "plan",
        "apply -auto-approve",
        "output",
        "state list",
        "run list",
    ] {
        (locally(&mut scene, command).exits(1))
            .says("moved it to the stack `stack-0` of the deployment at");
    }
    scene.plan("-var size=0").exits(0);
    assert_eq!(scene.run("run list").stdout, history);
    scene
        .apply("-var size=1 -var hosts=4")
        .exits(0)
        .says("192.0.2.6/29")
        .never_says("knows nothing of");
    assert_eq!(scene.created().guest("web-0").0, "102");

    let scene = &mut scene.with("UNDERPIN_BUS_DELIVER_TWICE", "1");
    scene.run("stack move -to=folder").exits(0);
    scene.apply("").exits(1).says("moved it to the folder");
    scene.run("stack list").exits(0).says("elsewhere");
    locally(scene, "plan -detailed-exitcode -var size=1 -var hosts=4").exits(0);
    locally(scene, "destroy -auto-approve").exits(0);
    scene.assert_as_it_began();
}

#[test]
#[ignore = "needs nats-server"]
fn a_move_that_would_clash_or_split_a_pool_leaves_the_stack_where_it_was() {
    let deployment = Deployment::start(&[]);
    let (owner, guest) = (pool().on(&deployment), pool().on(&deployment));
    owner.apply("").exits(0);
    guest.write(
        "main.tf",
        r#"data "underpin_ip_pool" "servers" { name = "servers" }
           resource "underpin_ip_address" "guest" { pool = data.underpin_ip_pool.servers }"#,
    );
    guest.apply("").exits(0);
    for (scene, why) in [
        (&owner, "does not hold"),
        (&guest, "another stack declares"),
    ] {
        scene.run("stack move -to=folder").exits(1).says(why);
        scene.plan("").exits(0);
    }

    let mut rival = pool().on(&deployment);
    locally(&mut rival, "apply -auto-approve").exits(0);
    (rival
        .run("stack move -to=deployment -stack=stack-0")
        .exits(1))
    .says("is not empty");
    (rival.run("stack move -to=deployment").exits(1)).says("already is a pool named `servers`");
    locally(&mut rival, "plan -detailed-exitcode").exits(0);
    rival.apply("").exits(1).says("it stayed in the folder");
    owner.plan("").exits(0);
}

/// Does what `stack move -to=deployment` does, and dies after this many of its four writes.
fn begin_a_move(scene: &Scene, writes: usize) {
    let variable = |name: &str| scene.environment[name].as_str();
    RUNTIME.block_on(async {
        let public = underpin_seal::PublicKey::parse(variable("UNDERPIN_PUBLIC_KEY"));
        let deployed = Bus::connect(
            variable("UNDERPIN_NATS_URL"),
            Identity::Client(public.unwrap()),
        );
        let (deployed, local) = (deployed.await.unwrap(), Bus::in_process());
        let path = scene.path(".underpin").canonicalize().unwrap();
        let folder = format!("the folder {}", path.display());
        let options = store::Options {
            key: Key::parse(variable("UNDERPIN_KEY")).unwrap(),
            backend: Backend::Folder {
                path,
                access: Access::Write,
            },
        };
        let running = store::serve(&local, options).await.unwrap();
        let mut luggage = None;
        for &phase in &[Phase::Expected, Phase::Leaving, Phase::Arrived][..writes] {
            let (bus, peer, stack, other) = match phase {
                Phase::Leaving => (&local, Peer::StateStore, "default", "the deployment"),
                _ => (
                    &deployed,
                    Peer::Planner,
                    variable("UNDERPIN_STACK"),
                    &*folder,
                ),
            };
            let step = pb::Move {
                id: "interrupted".into(),
                phase: phase.into(),
                other_place: other.into(),
                ..Default::default()
            };
            let request = pb::MoveRequest {
                stack: stack.into(),
                step: Some(step),
                luggage,
                with_credentials: false,
            };
            luggage = bus.call(&peer, &request).await.unwrap().luggage;
        }
        running.stop().await;
    });
}

fn half_moved(deployment: &Deployment, writes: usize) -> Scene {
    let mut scene = pool()
        .on(deployment)
        .with("UNDERPIN_KEY", &Key::generate().expose());
    let name = format!("= \"{}\"", scene.environment["UNDERPIN_STACK"]);
    scene.edit("main.tf", |text| text.replace("= \"servers\"", &name));
    locally(&mut scene, "apply -auto-approve").exits(0);
    begin_a_move(&scene, writes);
    scene
}

#[test]
#[ignore = "needs nats-server"]
fn an_interrupted_move_is_never_usable_twice_and_is_finished_by_running_it_again() {
    let deployment = Deployment::start(&[]);
    for (writes, local, deployed) in [(1, 0, 1), (2, 1, 1), (3, 1, 0)] {
        let mut scene = half_moved(&deployment, writes);
        locally(&mut scene, "apply -auto-approve").exits(local);
        scene.apply("").exits(deployed);
        if writes > 1 {
            (scene.run("stack move -to=deployment -stack=other").exits(3)).says("unfinished");
        }
        scene.run("stack move -to=deployment").exits(0);
        scene.plan("").exits(0);
        locally(&mut scene, "plan").exits(1).says("moved it to");
    }

    let mut scene = half_moved(&deployment, 2);
    drop(deployment);
    locally(&mut scene, "stack reclaim").exits(1);
    locally(&mut scene, "stack reclaim -force").exits(0);
    locally(&mut scene, "plan -detailed-exitcode").exits(0);
}
