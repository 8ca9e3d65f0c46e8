//! The `node-pool` acceptance case, unchanged, however the lab's Cloud Director is set to behave.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use underpin_lab::{LoggedRequest, VcdWorld};

use crate::support::{Deployment, Scene, shared};

const CASE: &str = "cases/node-pool";
const VAPP: &str = "tenant1-workers-pool";
const TOKEN: &str = "first-secret-token";

fn node_name(index: usize) -> String {
    format!("{VAPP}-node-{index:02}")
}

#[track_caller]
fn apply(scene: &Scene, flags: &str) {
    let command = format!("-chdir=pool apply -auto-approve {flags}");
    scene.run(&command).exits(0);
}

#[track_caller]
fn assert_plan_is_empty(scene: &Scene, flags: &str) {
    let command = format!("-chdir=pool plan -detailed-exitcode {flags}");
    scene.run(&command).exits(0).says("No changes.");
}

/// Returns the user data, still encoded.
#[track_caller]
fn assert_booted_ready(scene: &Scene, name: &str, vm: &Value) -> String {
    let boot = &vm["first_boot"];
    assert_eq!(boot, &vm["settings"], "{name} changed after its boot");
    let (nic, disk) = (&boot["nics"][0], &boot["disks"][0]);
    let seen = json!({
        "vapp": vm["vapp"],
        "power": [vm["powered_on"], vm["boots"]],
        "hardware": [boot["cpus"], boot["cores"], boot["memory_mb"]],
        "disk": [disk["size_mb"], disk["storage_profile"]],
        "nic": [nic["network"], nic["mode"], nic["adapter"], nic["connected"]],
        "names": [boot["customization"]["ComputerName"], boot["guest_properties"]["hostname"]],
        "provisioner": boot["metadata"]["provisioner"]["value"],
    });
    let expected = json!({
        "vapp": VAPP,
        "power": [true, 1],
        "hardware": [2, 1, 4096],
        "disk": [16384, "fast"],
        "nic": ["routed", "POOL", "VMXNET3", true],
        "names": [name, name],
        "provisioner": "yaki",
    });
    assert_eq!(seen, expected);

    let encoded = boot["guest_properties"]["user-data"].as_str().unwrap();
    let user_data = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
    let key = fs::read_to_string(scene.path("pool/ops.pub")).unwrap();
    for part in [&format!("hostname: {name}\n"), key.trim(), TOKEN] {
        assert!(user_data.contains(part), "{part} is not in {user_data}");
    }
    encoded.to_owned()
}

#[track_caller]
fn assert_pool_of(scene: &Scene, size: usize) {
    let created = scene.created();
    let [(_, vapp)] = created.all("vcd_vapps")[..] else {
        panic!("not one vApp in {created:#?}");
    };
    assert_eq!(vapp["name"], VAPP);
    assert_eq!(
        vapp["description"],
        "vApp for tenant1 cluster and workers node pool"
    );
    assert_eq!(vapp["metadata"]["provisioner"]["value"], "yaki");
    assert_eq!(vapp["networks"]["routed"]["parent"], "routed");
    assert_eq!(created.all("vcd_vms").len(), size);
    assert_eq!(created.all("vcd_addresses").len(), size);

    let mut secrets = vec![TOKEN.to_owned()];
    for name in (0..size).map(node_name) {
        secrets.push(assert_booted_ready(scene, &name, created.vcd_vm(&name)));
    }
    for file in scene.files() {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        let is_clean = !secrets.iter().any(|secret| text.contains(secret));
        assert!(
            is_clean || file.ends_with("inputs.tf"),
            "{file:?} holds the token"
        );
    }
}

fn tasks_max(size: usize) -> usize {
    4 + 4 * size
}

#[track_caller]
fn assert_frugal(scene: &Scene, size: usize) {
    let tasks = scene.lab.vcd_task_count();
    assert!(tasks <= tasks_max(size), "{tasks} tasks for {size} VMs");
    let adds_vms = |write: &&LoggedRequest| {
        write.status == Some(202) && write.body.to_string().contains("SourcedItem")
    };
    assert_eq!(scene.writes().iter().filter(adds_vms).count(), 1);
}

/// Every row, one after the other on one stack. `after_create` sees the first pool of three.
fn life_cycle(scene: &Scene, after_create: impl Fn()) {
    apply(scene, "");
    assert_pool_of(scene, 3);
    after_create();
    assert_plan_is_empty(scene, "-var runcmd=other");

    let three = scene.inventory();
    apply(scene, "-var pool_size=5");
    assert_pool_of(scene, 5);
    let five = scene.inventory();
    apply(scene, "-var pool_size=2");
    assert_pool_of(scene, 2);
    let two = scene.inventory();
    for name in (0..3).map(node_name) {
        assert_eq!(five.vcd_vm(&name), three.vcd_vm(&name));
    }
    three.assert_untouched(&two);

    scene.run("-chdir=pool destroy -auto-approve").exits(0);
    scene.assert_as_it_began();
}

#[test]
#[ignore = "needs the acceptance cases"]
fn embedded() {
    let scene = Scene::new(&shared(CASE));
    life_cycle(&scene, || {
        assert_frugal(&scene, 3);
        assert_plan_is_empty(&scene, "");
        let nodes = scene.run("-chdir=pool output -json nodes").exits(0);
        let nodes: Value = serde_json::from_str(&nodes.stdout).unwrap();
        let created = scene.created();
        for name in (0..3).map(node_name) {
            let address = &created.vcd_vm(&name)["settings"]["nics"][0]["ip"];
            assert!(address.is_string());
            assert_eq!(&nodes[&name], address);
        }
    });
}

#[test]
#[ignore = "needs nats-server and the acceptance cases"]
fn deployed() {
    let deployment = Deployment::start(&[]);
    let scene = Scene::new(&shared(CASE)).on(&deployment);
    life_cycle(&scene, || assert_frugal(&scene, 3));
    assert!(!scene.path("pool/.underpin").exists());
    assert_eq!(deployment.times_logged(TOKEN), 0);
}

#[test]
#[ignore = "needs the acceptance cases"]
fn small_and_large_pools_stay_within_their_tasks() {
    for size in [1, 2, 10] {
        let scene = Scene::new(&shared(CASE));
        apply(&scene, &format!("-var pool_size={size}"));
        assert_pool_of(&scene, size);
        assert_frugal(&scene, size);
    }
}

#[test]
#[ignore = "needs the acceptance cases"]
fn a_pool_is_created_with_each_switch_flipped_alone() {
    for switches in VcdWorld::switch_settings() {
        eprintln!("under {switches}");
        let scene = Scene::with_vcd_switches(&shared(CASE), &switches);
        apply(&scene, "");
        assert_pool_of(&scene, 3);
        if switches.get("sourced_items_max").is_some() {
            // Such a server leaves no choice but several recomposes.
            assert!(scene.lab.vcd_task_count() <= tasks_max(3));
        } else {
            assert_frugal(&scene, 3);
        }
    }
}

/// A switch with several settings takes the next one in each round.
#[test]
#[ignore = "needs the acceptance cases"]
fn every_row_holds_with_all_switches_flipped_at_once() {
    let mut untried = VcdWorld::switch_settings();
    while !untried.is_empty() {
        let mut switches = json!({});
        untried.retain(|setting| {
            let (name, value) = setting.as_object().unwrap().iter().next().unwrap();
            let must_wait = switches.get(name).is_some();
            if !must_wait {
                switches[name] = value.clone();
            }
            must_wait
        });
        eprintln!("under {switches}");
        life_cycle(&Scene::with_vcd_switches(&shared(CASE), &switches), || {});
    }
}
