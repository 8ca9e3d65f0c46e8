//! Events scale the `node-pool` case on a compose project that is already up.

use std::fs;

use serde_json::json;

use super::{Compose, deploy_folder};
use crate::support::gateway::trusting;
use crate::support::{Scene, answer, send, setting, shared, signed, wait_until};

const TRIGGERS: &str = r#"
trigger "signed" {
  source    = "http"
  variables = { pool_size = event.size }
  policy    = "apply"
}
trigger "over_nats" {
  source    = "nats"
  variables = { pool_size = event.size }
  policy    = "apply"
}"#;

pub(super) fn scale_the_node_pool(compose: Compose) {
    let compose = with_the_pools_world(compose);
    let url = format!("https://{}", compose.address("gateway", 8443));
    assert!(url.starts_with("https://127.0.0.1:"));
    compose.run(r#"compose cp setup:/var/lib/underpin/secrets/gateway/admin-token "$SCRATCH""#);
    let token = fs::read_to_string(compose.path("admin-token")).unwrap();
    let authority = compose.path("clients/client/ca.pem");
    let client = trusting(&authority);

    let pool_of_three = |stack: &str, pool: &str| {
        let mut scene = Scene::new(&shared("cases/node-pool"));
        scene.environment.retain(|name, _| name == "HOME");
        let scene = (scene.with("UNDERPIN_URL", &url))
            .with("UNDERPIN_TOKEN", token.trim())
            .with("UNDERPIN_CA", authority.to_str().unwrap())
            .with("UNDERPIN_STACK", stack);
        scene.write("pool/underpin.hcl", TRIGGERS);
        for command in ["apply -auto-approve", "stack push"] {
            let command = format!("-chdir=pool {command} -var pool_name={pool}");
            scene.run(&command).exits(0);
        }
        assert_nodes(&compose, pool, 3);
        scene
    };

    let secret = pool_of_three("workers", "workers").secret("signed");
    let request = client.post(format!("{url}/v1/stacks/workers/triggers/signed"));
    let (status, body) = answer(signed(request, &secret, "one", r#"{"size": 5}"#));
    assert_eq!(status, 202, "{body}");
    let mut runs = json!(null);
    wait_until("the event's run has ended", || {
        let request = client.get(format!("{url}/v1/stacks/workers/runs"));
        runs = send(request.bearer_auth(token.trim()))["runs"].take();
        runs[1].is_object() && runs[0]["ended"].is_string()
    });
    assert_eq!(runs[0]["status"], "committed");
    assert_nodes(&compose, "workers", 5);

    pool_of_three("batch.eu", "batch");
    let compose = (compose.with("PYTHON", &setting("UNDERPIN_TEST_PYTHON")))
        .with("PYTHONDONTWRITEBYTECODE", "1");
    let nats = compose.address("nats", 4222);
    let fired = compose.run(&format!(
        r#""$PYTHON" -m grpc_tools.protoc -I ../proto --python_out="$SCRATCH" underpin/v1/events.proto
        PYTHONPATH=$SCRATCH "$PYTHON" ../tests/real_compose/fire.py \
            tls://{nats} "$SCRATCH/clients/events" batch.eu over_nats '{{"size": 5}}'"#
    ));
    let words: Vec<_> = fired.stdout.split_whitespace().collect();
    assert_eq!(
        words,
        ["ACCEPTED", "DUPLICATE", "COMMITTED", "2"],
        "{fired}"
    );
    assert_nodes(&compose, "batch", 5);
    compose.run("compose logs nats").never_says("Violation");
}

/// Starts the lab again with the case's world, and a second gateway.
fn with_the_pools_world(compose: Compose) -> Compose {
    let login = fs::read_to_string(deploy_folder().join("lab/vcd-executor.env")).unwrap();
    let login = login
        .replace("=lab\n", "=acme\n")
        .replace("=lab-vdc", "=acme-vdc");
    fs::write(compose.path("vcd-executor.env"), login).unwrap();
    let (credentials, world) = (compose.path(""), shared("cases/node-pool/world.json"));
    let compose = (compose.with("UNDERPIN_CREDENTIALS", credentials.to_str().unwrap()))
        .with("UNDERPIN_LAB_WORLD", world.to_str().unwrap());
    compose.run("compose up --wait --no-deps --scale gateway=2 lab vcd-executor gateway");
    compose
}

#[track_caller]
fn assert_nodes(compose: &Compose, pool: &str, size: usize) {
    let (lab, prefix) = (compose.lab(), format!("tenant1-{pool}-pool-node-"));
    let nodes = lab.vcd.vms().filter(|(name, _)| name.starts_with(&prefix));
    let nodes: Vec<_> = nodes
        .map(|(name, vm)| (name.to_owned(), vm.powered_on))
        .collect();
    let expected = (0..size).map(|index| (format!("{prefix}{index:02}"), true));
    assert_eq!(nodes, expected.collect::<Vec<_>>());
}
