//! The committed Dockerfile and compose file, on stand-ins for their base images.

mod events;
mod fixture;
mod stand_ins;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use underpin_seal::Key;

use crate::support::example;
pub(crate) use fixture::{Compose, deploy_folder};

const SERVICES: &str =
    "gateway planner state-store ipam proxmox-executor vcd-executor local-executor";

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
#[ignore = "needs Docker, UNDERPIN_TEST_COMPOSE, UNDERPIN_TEST_NATS_SERVER, Python and the acceptance cases"]
fn scaled_services_apply_two_hundred_vms_and_events_scale_the_node_pool() {
    let (compose, files) = (Compose::new(), example("mixed-fleet"));
    compose.up("--build --scale proxmox-executor=4 --scale planner=2 --scale state-store=2");
    let healthy = compose.run("compose ps --format {{.Service}}:{{.Health}}");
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
    compose.run(&format!("compose stop {SERVICES}"));
    let codes = compose.run("compose ps --all --format {{.ExitCode}}");
    assert!(codes.stdout.lines().all(|code| code == "0"), "{codes}");
    compose.run(&format!(
        "compose up --wait --force-recreate setup nats {SERVICES}"
    ));
    let plan = format!("plan -detailed-exitcode {size}");
    compose.client("nats", &files, &plan).exits(0);
    assert_eq!(fleet(&compose), built);

    events::scale_the_node_pool(compose);
}

/// The commands are those of `docs/operations.md`.
#[test]
#[ignore = "needs Docker, UNDERPIN_TEST_COMPOSE and UNDERPIN_TEST_NATS_SERVER"]
fn a_stack_outlives_a_new_key_a_restore_into_a_cluster_and_one_of_its_servers() {
    let (compose, files) = (Compose::new(), example("mixed-fleet"));
    compose.up("--build");
    compose
        .client("nats", &files, "apply -auto-approve")
        .exits(0);
    let built = fleet(&compose);

    let compose = compose.with("NEW", &Key::generate().expose());
    compose.run(&format!(
        r#"compose stop {SERVICES}
        UNDERPIN_NEW_KEY=$NEW compose run --rm -e UNDERPIN_NEW_KEY state-store key rotate
        UNDERPIN_KEY=$NEW compose run --rm -e UNDERPIN_KEY setup -replace-key
        compose run --rm -T state-store store backup - > "$SCRATCH/backup"
        compose rm --stop --force setup nats {SERVICES}
        docker volume rm $(docker volume ls --quiet --filter "label=com.docker.compose.project=$COMPOSE_PROJECT_NAME")"#
    ));

    let compose = compose
        .with("COMPOSE_PROFILES", "lab,cluster")
        .with("UNDERPIN_CLUSTER", "yes");
    compose.run(
        r#"UNDERPIN_KEY=$NEW compose run --rm -e UNDERPIN_KEY setup
        compose run --rm -T state-store store restore - < "$SCRATCH/backup""#,
    );
    compose.up("");
    compose
        .client("nats", &files, "plan -detailed-exitcode")
        .exits(0);
    let grow = |size| format!("apply -auto-approve -var web_servers={size} -var workers={size}");
    compose.client("nats", &files, &grow(3)).exits(0);

    compose.run("compose kill nats");
    compose.client("nats-2", &files, &grow(4)).exits(0);
    let grown = fleet(&compose);
    assert!(grown.keys().eq(&names(4, 4)));
    assert!(built.iter().all(|(name, address)| grown[name] == *address));
}
