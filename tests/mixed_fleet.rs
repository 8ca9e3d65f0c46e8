//! The example that spans NetBox, Proxmox VE and Cloud Director in one transaction.

use std::collections::BTreeSet;

use serde_json::json;
use underpin_lab::{Effect, Matcher, System};

use crate::support::{Scene, example, writes_to};

const PROXMOX_START: &str = "/status/start$";
const VCD_START: &str = "/(powerOn|deploy)$";

fn mixed_fleet() -> Scene {
    Scene::new(&example("mixed-fleet"))
}

#[test]
fn each_vm_runs_with_an_address_of_its_own_from_the_one_prefix() {
    let scene = mixed_fleet();
    scene.apply("").exits(0);
    let created = scene.created();
    let addresses = created.all("addresses");
    let address_of = |name: &str| {
        let own = addresses.iter().find(|(_, it)| it["description"] == name);
        own.expect(name).1["address"].as_str().unwrap()
    };
    for name in ["web-0", "web-1"] {
        let (_, guest) = created.guest(name);
        assert_eq!(guest["status"], "running");
        let expected = format!("ip={},gw=192.0.2.1", address_of(name));
        assert_eq!(guest["config"]["ipconfig0"], expected);
    }
    for name in ["worker-0", "worker-1"] {
        let vm = created.vcd_vm(name);
        assert_eq!(vm["powered_on"], true);
        let address = address_of(name).strip_suffix("/24");
        assert_eq!(vm["first_boot"]["nics"][0]["ip"], json!(address));
    }
    assert_eq!(addresses.len(), 4);
    assert_eq!(
        BTreeSet::from(["web-0", "web-1", "worker-0", "worker-1"].map(address_of)),
        BTreeSet::from([
            "192.0.2.2/24",
            "192.0.2.3/24",
            "192.0.2.4/24",
            "192.0.2.5/24"
        ]),
    );
    scene.plan("").exits(0);

    scene.run("destroy -auto-approve").exits(0);
    scene.assert_as_it_began();
}

/// Fails the start of a new VM on one side, when the other side has already started one.
fn fail_late(scene: &Scene, flags: &str, side: System) {
    let (failing, other) = match side {
        System::Vcd => (VCD_START, PROXMOX_START),
        _ => (PROXMOX_START, VCD_START),
    };
    let before = scene.inventory();
    let delay = scene.inject(Matcher::writes().system(side).nth(1), Effect::Hold);
    let other_start = scene.inject(writes_to(other).nth(1), Effect::Hold);
    let failure = scene.inject(writes_to(failing).nth(1).for_good(), Effect::FailTask);

    let apply = scene.apply_until(flags, &other_start);
    other_start.release();
    delay.release();
    apply.finish().exits(1);
    assert!(failure.hits() > 0);
    failure.release();
    scene.inventory().assert_same_as(&before);
}

fn roll_back_both(side: System) {
    let scene = mixed_fleet();
    let small = "-var web_servers=1 -var workers=1";
    fail_late(&scene, small, side);
    assert_eq!(scene.run("state list").exits(0).stdout, "");

    scene.apply(small).exits(0);
    fail_late(&scene, "", side);
    scene.plan(small).exits(0);
}

#[test]
fn a_failure_on_proxmox_rolls_back_both() {
    roll_back_both(System::Proxmox);
}

#[test]
fn a_failure_on_cloud_director_rolls_back_both() {
    roll_back_both(System::Vcd);
}
