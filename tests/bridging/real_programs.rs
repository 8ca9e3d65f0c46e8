//! With the real `time` and `tls` providers: beside native types, in a deployment, and on import.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use underpin_lab::Effect;

use super::{TIME, beside_vms};
use crate::real_machine::plan_unattended;
use crate::support::{Deployment, Gateway, Scene, answer, setting, wait_until, writes_to};

const CLI_CONFIG: &str = "TF_CLI_CONFIG_FILE";
const STACK: &str = "/v1/stacks/web";

/// One provider with a native and a bridged type, and a call whose argument only the run knows.
const BOTH: &str = r#"
    resource "time_static" "start" {
      rfc3339    = "2020-02-28T00:00:00Z"
      depends_on = [proxmox_vm_qemu.web]
    }
    resource "time_offset" "later" {
      base_rfc3339 = time_static.start.rfc3339
      offset_days  = 2
    }
    output "month" { value = provider::time::rfc3339_parse(time_offset.later.rfc3339).month_name }"#;

fn mirror() -> String {
    let path = setting("UNDERPIN_TEST_PROVIDERS");
    format!("provider_installation {{\n  filesystem_mirror {{ path = {path:?} }}\n}}\n")
}

fn installed(scene: Scene) -> Scene {
    scene.write("mirror.tfrc", &mirror());
    scene.with(CLI_CONFIG, "mirror.tfrc")
}

fn with_both() -> Scene {
    beside_vms(&format!("{TIME}{BOTH}"))
}

fn pull(scene: &Scene) -> Value {
    serde_json::from_str(&scene.run("state pull").exits(0).stdout).unwrap()
}

#[test]
#[ignore = "needs provider binaries"]
fn one_provider_is_native_and_bridged_at_once_and_its_objects_outlive_its_name() {
    let scene = installed(with_both());
    let applied = (scene.apply("").exits(0))
        .says("time_static.start will be created\n")
        .says("time_offset.later will be created  [bridged")
        .says("month = \"March\"");
    assert_eq!(applied.stdout.matches("weaker promise").count(), 1);
    scene.plan("").exits(0).never_says("weaker promise");

    scene.write("more.tf", "");
    fs::rename(scene.path("mirror.tfrc"), scene.path("away")).unwrap();
    scene.write("mirror.tfrc", "");
    scene
        .plan("")
        .exits(1)
        .says("`hashicorp/time` is not installed")
        .says("state still holds a `time_offset`");
    fs::rename(scene.path("away"), scene.path("mirror.tfrc")).unwrap();
    scene.apply("").exits(0).says("2 destroyed");
}

#[test]
#[ignore = "needs provider binaries"]
fn validate_asks_the_provider_and_try_catches_only_what_a_function_refuses() {
    let scene = installed(beside_vms(TIME));
    let check = |text: &str, code| {
        scene.write("case.tf", text);
        scene.run("validate").exits(code)
    };
    check(
        r#"resource "tls_private_key" "a" { algorithm = "ROT13" }"#,
        1,
    )
    .says("case.tf:1");
    check(r#"resource "tls_private_kye" "a" {}"#, 1).says("did you mean `tls_private_key`?");
    let output = |value: &str| format!("output \"a\" {{\n value = {value}\n}}");
    check(&output(r#"try(provider::time::rfc3339_parse("x"), 1)"#), 0);
    check(&output(r#"try(provider::time::rfc3339_pars("x"), 1)"#), 1).says("`rfc3339_parse`?");
    let secret = r#"provider::time::rfc3339_parse(sensitive(lower("HUNTER2")))"#;
    check(&output(secret), 1).never_says("hunter2");
}

#[test]
#[ignore = "needs provider binaries"]
fn frozen_resources_thaw_without_a_change_once_their_provider_is_installed() {
    let files = r#"resource "tls_private_key" "key" { algorithm = "ED25519" }
                   data "tls_public_key" "key" { private_key_pem = tls_private_key.key.private_key_pem }"#;
    let origin = installed(beside_vms(files));
    origin.apply("-var servers=0").exits(0);
    let mut state = pull(&origin);
    let key = state["resources"][0].clone();
    let pem = &key["instances"][0]["attributes"]["private_key_pem"];
    state["resources"].as_array_mut().unwrap().push(json!({
        "mode": "data", "type": "tls_public_key", "name": "key", "provider": key["provider"],
        "instances": [{ "attributes": { "private_key_pem": pem } }],
    }));

    let scene = beside_vms(files).with("TF_VAR_servers", "0");
    scene.write("old.json", &state.to_string());
    scene.run("state import old.json").exits(0).says("2 frozen");
    scene.plan("").exits(0).says("? tls_private_key.key");

    let scene = installed(scene);
    (scene.plan("").exits(0).says("1 resource matches")).never_says("frozen");
    scene.apply("").exits(0);
    assert_eq!(pull(&scene)["resources"], json!([key]));
    scene.apply("-destroy").exits(0).says("1 destroyed");
}

#[test]
#[ignore = "needs provider binaries and a NATS server"]
fn another_planner_finishes_a_bridged_run_on_the_submitters_machine() {
    let mut deployment = Deployment::start(&[]);
    let scene = installed(with_both()).on(&deployment);
    let clone = scene.inject(writes_to("/clone$"), Effect::HoldTask);
    let apply = scene.apply_until("", &clone);
    deployment.kill("planner");
    deployment.start_missing();
    clone.release();
    apply.finish().exits(0).says("month = \"March\"");
    scene.plan("").exits(0);
}

#[test]
#[ignore = "needs provider binaries and a NATS server"]
fn a_run_pauses_for_a_function_whose_machine_has_gone() {
    let deployment = Deployment::start(&[]);
    let files = r#"resource "time_static" "start" { depends_on = [proxmox_vm_qemu.web] }
                   output "is_utc" {
                     value = provider::time::rfc3339_parse(time_static.start.rfc3339).unix == time_static.start.unix
                   }"#;
    let scene = installed(beside_vms(&format!("{TIME}{files}"))).on(&deployment);
    let clone = scene.inject(writes_to("/clone$"), Effect::HoldTask);
    scene.apply_until("", &clone).kill();
    clone.release();
    wait_until("the pause", || scene.run("run list").contains("paused"));
    scene.run("run resume").exits(0);
    scene.run("output is_utc").exits(0).says("true");
}

#[test]
#[ignore = "needs provider binaries and a NATS server"]
fn an_unattended_run_is_refused_without_the_provider_executor() {
    let scene = with_both();
    let unlimited = ("UNDERPIN_GATEWAY_REQUESTS_PER_MINUTE", "1000000");
    let mut gateway = Gateway::start(&scene, &[unlimited]);
    let scene = installed(scene.through(&gateway));
    let as_admin = |gateway: &Gateway, method, plan: &Value, tail| {
        let request = gateway.request(method, &format!("{STACK}/plans/{}/{tail}", plan["id"]));
        request.bearer_auth(&gateway.admin_token)
    };
    scene.run("stack push").exits(0);
    let refused = plan_unattended(&gateway);
    assert_eq!(refused["status"], "failed", "{refused}");
    let said = refused["diagnostics"].to_string();
    assert!(
        said.contains("time_offset") && said.contains("provider-executor"),
        "{said}"
    );
    assert_eq!(scene.writes(), []);

    let lent = TempDir::new().unwrap();
    let config = lent.path().join("mirror.tfrc");
    fs::write(&config, mirror()).unwrap();
    let deployment = &mut gateway.deployment;
    deployment.set_variable("UNDERPIN_MACHINE_FOLDER", lent.path().to_str().unwrap());
    deployment.set_variable(CLI_CONFIG, config.to_str().unwrap());
    deployment.start_replica("provider-executor");
    deployment.start_missing();

    let plan = plan_unattended(&gateway);
    let mut changes = plan["changes"].as_array().unwrap().iter();
    let later = changes
        .find(|it| it["address"] == "time_offset.later")
        .unwrap();
    assert_eq!(later["bridged"], "hashicorp/time");
    assert_eq!(later["on_submitter"], false);
    let (_, report) = answer(as_admin(&gateway, "GET", &plan, "report"));
    assert!(
        report.contains(plan["weaker_promise"].as_str().unwrap()),
        "{report}"
    );
    let approval = as_admin(&gateway, "POST", &plan, "approve");
    assert_eq!(
        answer(approval.json(&json!({ "hash": plan["hash"] }))).0,
        200
    );
    wait_until("the commit", || scene.run("run list").contains("committed"));
    scene.run("output month").exits(0).says("March");
    scene.plan("").exits(0);
}

#[test]
#[ignore = "needs a NATS server"]
fn the_gateway_lists_frozen_resources_as_unchecked() {
    let scene = Scene::new(&crate::support::fixture("inherited"));
    let gateway = Gateway::start(
        &scene,
        &[("UNDERPIN_GATEWAY_REQUESTS_PER_MINUTE", "1000000")],
    );
    let scene = scene.through(&gateway);
    scene.run("state import old.json").exits(0);
    scene.run("stack push").exits(0);
    let plan = plan_unattended(&gateway);
    assert!(
        plan["unchecked"]
            .as_array()
            .unwrap()
            .contains(&json!("dns_record.front")),
        "{plan}"
    );
    let report = gateway.request("GET", &format!("{STACK}/plans/{}/report", plan["id"]));
    let (_, report) = answer(report.bearer_auth(&gateway.admin_token));
    assert!(report.contains("- `dns_record.front`"), "{report}");
}
