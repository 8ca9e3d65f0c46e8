//! The console in headless Chromium. `real_console/browse.py` is the person at the browser.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use underpin_lab::Effect;

use crate::support::{Gateway, Process, Scene, example, setting, writes_to};
use crate::ui::open_console;

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b> &amp;";
const TRIGGERS: &str = r#"
trigger "scale" {
  source    = "http"
  variables = { servers = event.servers, memory = event.memory }
}
"#;
/// VM ids are given out from 100.
const THIRD_SERVER: &str = "/qemu/102";

fn browse(scene: &Scene, arguments: &[&str]) -> Process {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/real_console/browse.py");
    // A user namespace lets the script make a network for the browser.
    let mut python = Command::new("unshare");
    python.args(["--map-root-user", &setting("UNDERPIN_TEST_PYTHON"), "-B"]);
    Process::spawn(python.arg(script).args(arguments), &scene.path(".."))
}

/// Acts while the browser waits.
#[track_caller]
fn on_cue(browser: &mut Process, cue: &str, act: impl FnOnce()) {
    browser.wait_for_text(&format!("cue: {cue}"));
    act();
    browser.type_line("");
}

#[test]
#[ignore = "needs nats-server, Python and Chromium"]
fn an_operator_logs_in_approves_a_plan_and_watches_its_rollback() {
    let scene = Scene::new(&example("web-nodes"));
    let described = format!("desc = \"{MARKUP}\"\n  os_type");
    scene.edit("main.tf", |text| text.replace("os_type", &described));
    scene.write("underpin.hcl", TRIGGERS);
    let mut gateway = Gateway::start_plain(&scene, &[]);
    let scene = scene.through(&gateway);
    scene.apply("").exits(0);
    scene.run("stack push").exits(0);
    let (before, writes) = (scene.inventory(), scene.writes().len());
    let start = writes_to(&format!("{THIRD_SERVER}/status/start$"));
    scene.inject(start, Effect::FailTask);
    let removal = scene.inject(writes_to(&format!("{THIRD_SERVER}$")), Effect::HoldTask);

    let (reader, approver) = (
        gateway.token("guest", "read"),
        gateway.token("on-call", "approve"),
    );
    let url = gateway.url();
    let mut browser = browse(&scene, &["deployed", &url, &reader, &approver, MARKUP]);
    on_cue(&mut browser, "send an event", || {
        let event = json!({ "servers": 3, "memory": 2048 });
        gateway.post("/v1/stacks/web/triggers/scale", &event);
    });
    on_cue(&mut browser, "check that nothing has run", || {
        let plans = gateway.get("/v1/stacks/web/plans");
        assert_eq!(plans["plans"][0]["status"], "awaiting_approval");
        assert_eq!(scene.writes().len(), writes);
    });
    browser.wait_for("the third server is being removed", || removal.hits() > 0);
    on_cue(&mut browser, "let the undo finish", || removal.release());
    on_cue(&mut browser, "kill the gateway", || gateway.kill(0));
    on_cue(&mut browser, "start the gateway", || gateway.restart(0));
    browser.finish().exits(0);
    scene.inventory().assert_same_as(&before);
}

#[test]
#[ignore = "needs Python and Chromium"]
fn a_folder_is_planned_applied_and_steered_from_its_console() {
    const GROW: &str = "-var servers=3 -lock-timeout=10m";
    let scene = Scene::new(&example("web-nodes"));
    let (_ui, link) = open_console(&scene, "");
    let mut browser = browse(&scene, &["local", &link]);
    let mut applied = None;
    on_cue(&mut browser, "pause a run", || {
        assert_eq!(scene.created().all("guests").len(), 2);
        applied = Some(scene.inventory());
        let start = scene.inject(writes_to("/status/start$"), Effect::FailTask);
        scene.apply(&format!("{GROW} -on-failure=pause")).exits(3);
        start.release();
    });
    on_cue(&mut browser, "kill an apply", || {
        let start = scene.inject(writes_to("/status/start$"), Effect::Hold);
        scene.apply_until(GROW, &start).kill();
        start.release();
    });
    browser.finish().exits(0);
    scene.inventory().assert_same_as(&applied.unwrap());
}
