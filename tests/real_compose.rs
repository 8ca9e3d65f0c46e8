//! The committed Dockerfile and compose file, on stand-ins for their base images.

mod fixture;
mod stand_ins;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::example;
pub(crate) use fixture::{Compose, deploy_folder};

/// The address of each running VM on either hypervisor, by name. NetBox must agree, and hold no other.
fn fleet(compose: &Compose) -> BTreeMap<String, String> {
    let lab = compose.lab();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut vms = Vec::new();
    for guest in json!(lab.proxmox)["guests"].as_object().unwrap().values() {
        if guest["config"]["name"] != "debian-cloud" {
            assert_eq!(guest["status"], "running");
            let address = text(&guest["config"]["ipconfig0"]).replace(",gw=192.0.2.1", "");
            vms.push((text(&guest["config"]["name"]), address.replace("ip=", "")));
        }
    }
    for (name, vm) in lab.vcd.vms() {
        let vm = json!(vm);
        assert_eq!(vm["powered_on"], true);
        let address = text(&vm["first_boot"]["nics"][0]["ip"]);
        vms.push((name.to_owned(), format!("{address}/24")));
    }
    let netbox = json!(lab.netbox);
    let mut allocated: Vec<_> = (netbox["addresses"].as_array().unwrap().iter())
        .filter(|address| address["description"] != "gateway")
        .map(|address| (text(&address["description"]), text(&address["address"])))
        .collect();
    vms.sort();
    allocated.sort();
    assert_eq!(vms, allocated);
    let fleet: BTreeMap<_, _> = vms.into_iter().collect();
    assert_eq!(
        fleet.values().collect::<BTreeSet<_>>().len(),
        allocated.len()
    );
    fleet
}

fn names(web_servers: usize, workers: usize) -> BTreeSet<String> {
    let web = (0..web_servers).map(|index| format!("web-{index}"));
    web.chain((0..workers).map(|index| format!("worker-{index}")))
        .collect()
}

#[test]
#[ignore = "needs Docker, UNDERPIN_TEST_COMPOSE and UNDERPIN_TEST_NATS_SERVER"]
fn scaled_services_apply_two_hundred_vms() {
    let (compose, files) = (Compose::new(), example("mixed-fleet"));
    compose.up("--scale proxmox-executor=4 --scale planner=2 --scale state-store=2");
    let healthy = compose.run("ps --format {{.Service}}:{{.Health}}").exits(0);
    for (service, replicas) in [("proxmox-executor", 4), ("planner", 2), ("state-store", 2)] {
        let line = format!("{service}:healthy");
        assert_eq!(healthy.stdout.matches(&line).count(), replicas, "{healthy}");
    }
    assert!(compose.address("nats", 4222).starts_with("127.0.0.1:"));

    // The client has no provider's variables: the executors hold them.
    let size = "-var web_servers=100 -var workers=100";
    let apply = format!("apply -auto-approve {size}");
    compose.client("nats", &files, &apply).exits(0);
    let built = fleet(&compose);
    assert!(built.keys().eq(&names(100, 100)));

    // An upgrade replaces every container but the lab's. Secrets and state are in the volumes.
    let services = "planner state-store ipam proxmox-executor vcd-executor local-executor";
    compose.run(&format!("stop {services}")).exits(0);
    let codes = compose.run("ps --all --format {{.ExitCode}}").exits(0);
    assert!(codes.stdout.lines().all(|code| code == "0"), "{codes}");
    compose
        .run(&format!("up --wait --force-recreate setup nats {services}"))
        .exits(0);
    let plan = format!("plan -detailed-exitcode {size}");
    compose.client("nats", &files, &plan).exits(0);
    assert_eq!(fleet(&compose), built);
}

#[test]
#[ignore = "needs Docker, UNDERPIN_TEST_COMPOSE and UNDERPIN_TEST_NATS_SERVER"]
fn a_cluster_goes_on_without_one_server() {
    let compose = Compose::new()
        .with("COMPOSE_PROFILES", "lab,cluster")
        .with("UNDERPIN_CLUSTER", "yes");
    let files = example("mixed-fleet");
    compose.up("");
    compose
        .client("nats", &files, "apply -auto-approve")
        .exits(0);

    compose.run("kill nats").exits(0);
    let grow = "apply -auto-approve -var web_servers=3 -var workers=3";
    compose.client("nats-2", &files, grow).exits(0);
    assert!(fleet(&compose).keys().eq(&names(3, 3)));
}
