//! Restarts and replacements in batches, each behind a health check.

use std::collections::BTreeSet;
use std::io::Read;
use std::net::TcpListener;

use underpin_lab::{Effect, GuestStatus, Matcher, Quirks};

use crate::support::{Deployment, Scene, fixture, writes_to};

/// Four running VMs, `web-N` at 127.0.0.N+1, and an empty request log.
fn running() -> Scene {
    let scene = Scene::new(&fixture("rolling"));
    scene.apply("").exits(0);
    scene.lab.clear_requests();
    scene
}

fn id_of(scene: &Scene, index: usize) -> u32 {
    let inventory = scene.inventory();
    inventory.guest(&format!("web-{index}")).0.parse().unwrap()
}

fn ids(scene: &Scene) -> [u32; 4] {
    [0, 1, 2, 3].map(|index| id_of(scene, index))
}

fn cores(scene: &Scene) -> [u64; 4] {
    let guests = scene.lab.snapshot().proxmox.guests;
    ids(scene).map(|id| {
        assert_eq!(guests[&id].status, GuestStatus::Running);
        let cores = guests[&id].config.get("cores");
        cores.map_or(1, |it| it.as_u64().unwrap())
    })
}

fn was_written_to(scene: &Scene, id: u32) -> bool {
    let writes = scene.writes();
    writes
        .iter()
        .any(|it| it.path.contains(&format!("/qemu/{id}/")))
}

/// The most VMs that were down at once: from a shutdown until the VM's agent was asked.
fn most_down(scene: &Scene) -> usize {
    let (mut down, mut most) = (BTreeSet::new(), 0);
    for request in scene.lab.requests() {
        let id = request
            .path
            .split("/qemu/")
            .nth(1)
            .and_then(|it| it.split('/').next());
        if request.path.ends_with("/shutdown") {
            down.insert(id.map(str::to_owned));
        } else if request.path.contains("/agent/") {
            down.remove(&id.map(str::to_owned));
        }
        most = most.max(down.len());
    }
    most
}

fn silence_agent(scene: &Scene, id: u32, lacks_agent: bool) {
    let quirks = Quirks {
        lacks_agent,
        ..Quirks::default()
    };
    scene.lab.set_quirks(id, quirks).unwrap();
}

#[test]
fn a_saved_plan_restarts_in_the_batches_that_it_shows() {
    let scene = running();
    scene
        .plan("-var cores=2 -rolling=3 -health=agent -out=saved")
        .exits(2)
        .says("each must answer through its guest agent within 5m")
        .says("batch 1: proxmox_vm_qemu.web[0], proxmox_vm_qemu.web[1], proxmox_vm_qemu.web[2]\n")
        .says("batch 2: proxmox_vm_qemu.web[3]\n");
    scene
        .run("apply -rolling=1 saved")
        .exits(1)
        .says("`-rolling`");
    scene.run("apply saved").exits(0).says("web[3]: healthy");
    assert_eq!(cores(&scene), [2; 4]);

    let requests = scene.lab.requests();
    let last = format!("/qemu/{}/", id_of(&scene, 3));
    let begun = requests
        .iter()
        .position(|it| it.is_write && it.path.contains(&last));
    let checked = requests[..begun.unwrap()]
        .iter()
        .filter(|it| it.path.contains("/agent/"));
    assert!(checked.count() >= 3 && most_down(&scene) <= 3);
    scene
        .plan("-var cores=2 -rolling=3")
        .exits(0)
        .never_says("batch");
}

#[test]
fn a_failed_gate_rolls_back_every_batch_and_starts_no_other() {
    let scene = running();
    let [first, _, third, last] = ids(&scene);
    silence_agent(&scene, third, true);
    scene
        .apply("-var cores=2 -rolling=1 -health=agent -health-timeout=0s")
        .exits(1)
        .says(&format!("VM {third} is not healthy"))
        .says("Nothing of it is left");
    assert_eq!(cores(&scene), [1; 4]);
    assert!(was_written_to(&scene, first) && !was_written_to(&scene, last));
    scene.plan("").exits(0);
}

#[test]
fn a_paused_gate_is_tried_again_on_resume() {
    let scene = running();
    let second = id_of(&scene, 1);
    silence_agent(&scene, second, true);
    let flags = "-var cores=2 -rolling=1 -health=agent -health-timeout=0s -on-failure=pause";
    scene.apply(flags).exits(3).says("is not healthy");
    assert_eq!(cores(&scene), [2, 2, 1, 1]);
    silence_agent(&scene, second, false);
    scene.run("run resume").exits(0);
    assert_eq!(cores(&scene), [2; 4]);
}

#[test]
fn a_replacement_whose_port_stays_closed_gives_back_the_old_vms() {
    let scene = running();
    let old = ids(&scene);
    // Only `web-0` listens.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    scene
        .apply(&format!(
            "-var image=trixie -rolling=1 -health=tcp:{port} -health-timeout=0s"
        ))
        .exits(1)
        .says(&format!("127.0.0.1:{port} accepts connections"))
        .says(&format!("127.0.0.2:{port} accepts no connection"));
    assert_eq!((ids(&scene), cores(&scene)), (old, [1; 4]));
    assert_eq!(scene.created().all("guests").len(), 4);
    assert!(was_written_to(&scene, old[1]) && !was_written_to(&scene, old[2]));

    let mut sent = Vec::new();
    listener.accept().unwrap().0.read_to_end(&mut sent).unwrap();
    assert_eq!(sent, b"");
}

#[test]
fn a_run_that_is_killed_at_a_gate_goes_on_in_its_batches() {
    let scene = running();
    let flags = "-var cores=2 -rolling=1 -health=agent";
    let gate = scene.inject(Matcher::any().path("/agent/").unwrap().nth(2), Effect::Hold);
    scene.apply_until(flags, &gate).kill();
    gate.release();
    assert_eq!(cores(&scene), [2, 2, 1, 1]);

    scene.apply(flags).exits(0);
    assert_eq!((cores(&scene), most_down(&scene)), ([2; 4], 1));
    let shutdowns = scene
        .writes()
        .into_iter()
        .filter(|it| it.path.ends_with("/shutdown"));
    assert_eq!(shutdowns.count(), 4);
}

#[test]
fn an_old_vm_is_parked_only_when_its_batch_begins() {
    let scene = running();
    let old = ids(&scene);
    let clone = scene.inject(writes_to("/clone$").nth(2), Effect::HoldBefore);
    let apply = scene.apply_until("-var image=trixie -rolling=2", &clone);
    assert_eq!(
        old.map(|id| was_written_to(&scene, id)),
        [true, true, false, false]
    );
    clone.release();
    apply.finish().exits(0);
    scene.plan("-var image=trixie").exits(0);
}

#[test]
fn a_check_that_cannot_work_is_refused_before_any_write() {
    let scene = running();
    for (flags, words) in [
        ("-rolling=0", "-rolling"),
        ("-health=agent", "-rolling"),
        ("-rolling=1 -health=tcp:0", "as in tcp:22"),
        ("-rolling=1 -health=tcp:localhost:22", "as in tcp:22"),
        ("-rolling=1 -health-timeout=25h", "24h"),
        ("-rolling=1 -destroy", "no use"),
        (
            "-rolling=1 -health=agent -var agent=0",
            "agent, which is not enabled",
        ),
    ] {
        scene.apply(flags).exits(1).says(words);
    }
    assert!(scene.writes().is_empty());
}

#[test]
fn an_unhealthy_successor_is_kept_if_its_predecessor_is_gone() {
    let scene = Scene::new(&fixture("rolling")).with("TF_VAR_pinned", "true");
    scene.apply("").exits(0);
    silence_agent(&scene, 8001, true);
    scene.lab.clear_requests();
    let flags = "-var image=trixie -rolling=1 -health=agent -health-timeout=0s";
    scene.apply(flags).exits(3).says("VM 200 is not healthy");
    assert_eq!(ids(&scene), [200, 201, 202, 203]);
    assert!(was_written_to(&scene, 200) && !was_written_to(&scene, 201));
}

#[test]
#[ignore = "needs nats-server"]
fn real_deployment_keeps_to_its_networks_and_takes_over_at_a_gate() {
    const NETWORKS: &str = "UNDERPIN_PROXMOX_HEALTH_NETWORKS";
    let mut deployment = Deployment::start(&[(NETWORKS, "127.0.0.0/30")]);
    let scene = Scene::new(&fixture("rolling")).on(&deployment);
    let scene = scene.with(NETWORKS, "127.0.0.0/8");
    scene.apply("").exits(0);
    let plan = scene
        .plan("-var cores=2 -rolling=1 -health=tcp:22")
        .exits(1);
    plan.says("may not connect to 127.0.0.4")
        .never_says("connect to 127.0.0.3");

    scene.lab.clear_requests();
    let second = Matcher::any().path("/agent/").unwrap().nth(2);
    let gate = scene.inject(second, Effect::Hold);
    let apply = scene.apply_until("-var cores=2 -rolling=1 -health=agent", &gate);
    deployment.kill("planner");
    deployment.start_missing();
    gate.release();
    apply.finish().exits(0);
    assert_eq!((cores(&scene), most_down(&scene)), ([2; 4], 1));
}
