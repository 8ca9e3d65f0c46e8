//! `underpin ui`, used through the calls that its page makes.

use reqwest::RequestBuilder;
use rustix::process::Signal;
use serde_json::{Value, json};
use underpin_lab::Effect;

use crate::real_machine::{AFTER_THE_VMS, traces};
use crate::support::{Process, Scene, answer, example, http_client, send, wait_until, writes_to};

/// The process, and the link that it prints.
pub(crate) fn open_console(scene: &Scene, flags: &str) -> (Process, String) {
    let mut ui = scene.start(&format!("ui {flags}"));
    let log = ui.log();
    ui.wait_for("it printed a link", || log.read().stdout.ends_with('\n'));
    (ui, log.read().stdout.trim().to_owned())
}

fn log_in(link: &str) -> RequestBuilder {
    let (url, token) = link.split_once("/#login=").unwrap();
    let request = http_client().post(format!("{url}/v1/session"));
    request.bearer_auth(token)
}

struct Console {
    stack: String,
    session: String,
}

impl Console {
    fn at(link: &str) -> Self {
        let (url, _) = link.split_once("/#").unwrap();
        Self {
            stack: format!("{url}/v1/stacks/default"),
            session: send(log_in(link))["session"].as_str().unwrap().to_owned(),
        }
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = http_client().request(method.parse().unwrap(), self.stack.clone() + path);
        request.bearer_auth(&self.session)
    }

    fn get(&self, path: &str) -> Value {
        send(self.request("GET", path))
    }

    /// Has the folder planned, and returns the request that approves that plan.
    fn plan(&self) -> RequestBuilder {
        let path = format!("/plans/{}", send(self.request("POST", "/plans"))["plan"]);
        wait_until("the plan is made", || {
            !["queued", "planning"].contains(&self.get(&path)["status"].as_str().unwrap())
        });
        let plan = self.get(&path);
        assert_eq!(plan["status"], "awaiting_approval", "{plan}");
        let approval = self.request("POST", &format!("{path}/approve"));
        approval.json(&json!({ "hash": plan["hash"] }))
    }

    fn latest_run(&self) -> Value {
        self.get("")["latest_run"].take()
    }

    fn wait_for_run(&self, status: &str) {
        wait_until(status, || self.latest_run()["status"] == status);
    }
}

fn web_nodes() -> Scene {
    Scene::new(&example("web-nodes")).with("USER", "operator")
}

fn servers(scene: &Scene) -> usize {
    scene.created().all("guests").len()
}

#[test]
fn the_link_works_once_and_looking_leaves_no_state() {
    let scene = web_nodes();
    let (ui, link) = open_console(&scene, "");
    assert!(link.starts_with("http://127.0.0.1:"), "{link}");
    let console = Console::at(&link);
    assert_eq!(answer(log_in(&link)).0, 401);
    assert_eq!(answer(http_client().get(&console.stack)).0, 401);
    drop(console.plan());
    ui.signal(Signal::INT);
    ui.finish().exits(0);
    assert!(!scene.path(".underpin").exists());
    scene.assert_as_it_began();
}

#[test]
fn the_console_and_a_terminal_take_turns_with_the_state() {
    let scene = web_nodes();
    let (_ui, link) = open_console(&scene, "-var servers=1");
    let console = Console::at(&link);
    let outdated = console.plan();

    let clone = scene.inject(writes_to("/clone$"), Effect::HoldTask);
    let apply = scene.apply_until("", &clone);
    let run = console.latest_run();
    assert_eq!(run["status"], "applying");
    let timeline = console.get(&format!("/runs/{}/timeline", run["id"].as_str().unwrap()));
    assert_eq!(timeline["events"][0]["kind"], "step_started");
    let (status, refusal) = answer(outdated);
    assert_eq!(status, 409, "{refusal}");
    clone.release();
    apply.finish().exits(0);
    assert_eq!(servers(&scene), 2);

    send(console.plan());
    console.wait_for_run("committed");
    assert_eq!(servers(&scene), 1);
    let approver = console.latest_run()["approved_by"].to_string();
    assert!(approver.contains("operator"), "{approver}");
    scene.apply("-lock-timeout=10m").exits(0);
    assert_eq!(console.get("")["resources"], 4);
}

#[test]
fn files_are_written_and_commands_run_only_once_a_plan_is_approved() {
    let scene = web_nodes().with("WHO", "console");
    scene.write("machine.tf", AFTER_THE_VMS);
    let (_ui, link) = open_console(&scene, "");
    let console = Console::at(&link);
    let approval = console.plan();
    assert_eq!(traces(&scene.path("")), ["", ""]);
    send(approval);
    console.wait_for_run("committed");
    assert_eq!(traces(&scene.path("")), ["built", "console\n"]);
}

#[test]
fn closing_the_console_waits_for_its_run() {
    let scene = web_nodes();
    let (mut ui, link) = open_console(&scene, "");
    let clone = scene.inject(writes_to("/clone$"), Effect::HoldTask);
    send(Console::at(&link).plan());
    ui.signal(Signal::INT);
    ui.wait_for_text("Waiting for the run to end");
    clone.release();
    ui.finish().exits(0);
    scene.plan("").exits(0);
}

#[test]
fn the_run_of_a_killed_apply_is_rolled_back_from_the_console() {
    let scene = web_nodes();
    let (_ui, link) = open_console(&scene, "");
    let console = Console::at(&link);
    let start = scene.inject(writes_to("/status/start$"), Effect::Hold);
    scene.apply_until("-var servers=1", &start).kill();
    start.release();

    let run = format!("/runs/{}", console.latest_run()["id"].as_str().unwrap());
    let cursor = console.get(&format!("{run}/timeline"))["cursor"].take();
    let (_, refusal) = answer(console.request("GET", &format!("{run}/timeline?cursor={cursor}")));
    // The page knows such a run by these words.
    assert!(refusal.contains("nothing drives run"), "{refusal}");
    send(console.request("POST", &format!("{run}/rollback")));
    console.wait_for_run("rolled_back");
    scene.assert_as_it_began();
}

#[test]
fn a_client_of_a_deployment_is_sent_to_its_gateway() {
    let scene = web_nodes().with("UNDERPIN_TOKEN", "any");
    scene.run("ui").exits(1).says("open the gateway's URL");
}
