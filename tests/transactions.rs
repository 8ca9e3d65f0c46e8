//! Provisioners, conditions and moves as parts of a run: they commit or roll back with it.

use std::fs;

use underpin_lab::Effect;

use crate::campaigns::fleet;
use crate::support::{Scene, writes_to};

/// Leaves a line in `log`, and stays in mid-command for as long as `hold` exists.
const HELD: &str = "echo held >> log; while [ -e hold ]; do sleep 0.05; done";

fn with_files(text: &str) -> Scene {
    let scene = fleet().with("PATH", &std::env::var("PATH").unwrap());
    scene.write("main.tf", text);
    scene
}

/// `var.size` VMs with these lines in their block, and whatever else.
fn vms(inside: &str, beside: &str) -> Scene {
    with_files(&format!(
        r#"
        terraform {{
          required_providers {{
            proxmox = {{ source = "Telmate/proxmox", version = "~> 2.9" }}
          }}
        }}
        variable "size" {{ default = 1 }}
        variable "image" {{ default = "bookworm" }}
        resource "proxmox_vm_qemu" "web" {{
          count       = var.size
          name        = "web-${{count.index}}"
          target_node = "east"
          clone       = var.image
          {inside}
        }}
        {beside}
        "#
    ))
}

fn data(name: &str, inside: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n{inside}\n}}\n")
}

fn runs(command: &str, settings: &str) -> String {
    format!("provisioner \"local-exec\" {{\ncommand = \"{command}\"\n{settings}\n}}\n")
}

fn log(scene: &Scene) -> Vec<String> {
    let text = fs::read_to_string(scene.path("log")).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

fn stored(scene: &Scene) -> String {
    scene.run("state list").exits(0).stdout
}

/// A run that was killed between two commands that it had finished and not begun.
fn killed_in_mid_command() -> Scene {
    let commands = ["echo first >> log", HELD, "echo last >> log"];
    let scene = vms(&commands.map(|each| runs(each, "")).concat(), "");
    scene.write("hold", "");
    let mut apply = scene.start_apply("");
    apply.wait_for("the command began", || log(&scene).len() == 2);
    apply.kill();
    fs::remove_file(scene.path("hold")).unwrap();
    scene
}

#[test]
fn provisioners_run_in_order_between_their_object_and_its_dependents() {
    let own = runs("echo ${self.name} ${self.vmid} >> log; echo hello", "")
        + &runs("echo second >> log; printf token > made", "");
    let reader = "input = file(proxmox_vm_qemu.web[0].id == \"\" ? \"none\" : \"made\")\n";
    let reader = reader.to_owned() + &runs("echo ${self.output} >> log", "");
    let scene = vms(&own, &data("reader", &reader));
    (scene.plan("").exits(2))
        .says("cannot be undone")
        .says("local-exec");
    assert_eq!(log(&scene), [""; 0]);

    scene.apply("").exits(0).says("| hello");
    let vmid = scene.created().guest("web-0").0.to_owned();
    assert_eq!(log(&scene), [&format!("web-0 {vmid}"), "second", "token"]);
    scene.run("run show").exits(0).says("| hello");
    scene.apply("").exits(0);
    assert_eq!(log(&scene).len(), 3);
}

#[test]
fn a_failed_command_removes_the_vm_and_stays_on_record() {
    let commands = runs("echo fine", "") + &runs("echo broken >&2; exit 7", "");
    let scene = vms(&(commands + &runs("echo never >> log", "")), "");
    let apply = scene.apply("").exits(1);
    for output in [apply, scene.run("run show").exits(0)] {
        output
            .says("| broken")
            .says("`echo fine` (succeeded; its object has since been removed)")
            .says("what its commands did elsewhere is not undone");
    }
    assert_eq!(log(&scene), [""; 0]);
    scene.assert_as_it_began();
}

#[test]
fn no_command_runs_if_unrelated_work_fails() {
    let scene = vms("", &data("hook", &runs("echo ran >> log", "")));
    scene.inject(writes_to("/status/start$"), Effect::FailTask);
    scene.apply("").exits(1).says("Nothing of it is left");
    assert_eq!(log(&scene), [""; 0]);
}

#[test]
fn on_failure_continue_makes_a_failure_a_warning() {
    let commands = runs("exit 1", "on_failure = continue") + &runs("echo next >> log", "");
    let scene = with_files(&data("a", &commands));
    scene.apply("").exits(0).says("warning");
    assert_eq!(log(&scene), ["next"]);
    scene.plan("").exits(0);
}

#[test]
fn a_paused_run_repeats_only_the_failed_command_and_keeping_it_taints() {
    let commands = runs("echo first >> log", "") + &runs("echo try >> log; test -e fixed", "");
    let scene = with_files(&data("a", &commands));
    scene.apply("-on-failure=pause").exits(3);
    scene.run("run resume").exits(3);
    assert_eq!(log(&scene), ["first", "try", "try"]);
    scene.run("run keep").exits(0).says("did not finish");

    scene.write("fixed", "");
    scene.apply("").exits(0).says("1 replaced");
    scene.plan("").exits(0);
}

#[test]
fn a_sensitive_argument_hides_the_command_and_its_output() {
    let command = runs(
        "echo $SECRET | tr a-z A-Z; echo $SECRET > log; exit 1",
        "environment = { SECRET = sensitive(join(\"-\", [\"open\", \"sesame\"])) }",
    );
    let scene = with_files(&data("a", &command));
    let apply = scene.apply("").exits(1);
    assert_eq!(log(&scene), ["open-sesame"]);
    for output in [apply, scene.run("run show").exits(0)] {
        output.never_says("open-sesame").never_says("OPEN-SESAME");
    }
}

#[test]
fn a_command_cut_off_by_a_crash_runs_again_only_when_ordered() {
    let scene = killed_in_mid_command();
    (scene.apply("").exits(3))
        .says("the outcome of local-exec `echo held")
        .says("run resume -rerun");
    scene.apply("").exits(3);
    scene.run("run resume").exits(3).says("run resume -rerun");
    assert_eq!(log(&scene), ["first", "held"]);

    scene.run("run resume -rerun").exits(0);
    assert_eq!(log(&scene), ["first", "held", "held", "last"]);
    assert_eq!(scene.created().all("guests").len(), 1);
    scene.plan("").exits(0);
}

#[test]
fn an_apply_of_other_files_rolls_such_a_run_back_and_stops() {
    let scene = killed_in_mid_command();
    scene.apply("-var size=2").exits(3).says("outcome unknown");
    assert_eq!(log(&scene), ["first", "held"]);
    scene.assert_as_it_began();
}

#[test]
fn destroy_time_commands_run_once_while_the_old_vm_is_untouched() {
    let farewell = format!("echo ${{self.name}} ${{self.clone}} >> log; {HELD}");
    let scene = vms(&runs(&farewell, "when = destroy"), "");
    scene.apply("-var size=2").exits(0);
    assert_eq!(log(&scene), [""; 0]);

    let refusal = scene.inject(writes_to("/qemu/[0-9]+$"), Effect::FailTask);
    scene.apply("").exits(3).says("Still owed");
    refusal.release();
    scene.apply("").exits(0);
    assert_eq!(log(&scene), ["web-1 bookworm", "held"]);

    scene.write("hold", "");
    scene.lab.clear_requests();
    let mut replace = scene.start_apply("-replace=proxmox_vm_qemu.web[0]");
    replace.wait_for("the command began", || log(&scene).len() == 4);
    assert_eq!(scene.writes(), []);
    fs::remove_file(scene.path("hold")).unwrap();
    replace.finish().exits(0);

    scene.run("destroy -auto-approve").exits(0);
    assert_eq!(log(&scene)[2..], ["web-0 bookworm", "held"].repeat(2));
    scene.assert_as_it_began();
}

#[test]
fn a_failed_destroy_time_command_keeps_the_object() {
    let guard = runs("test -e ready", "when = destroy");
    let scene = with_files(&data("a", &guard));
    scene.apply("").exits(0);
    scene.run("destroy -auto-approve").exits(1);

    let drain = runs("echo drained >> log", "when = destroy");
    let removed = format!(
        "removed {{\nfrom = terraform_data.a\nlifecycle {{ destroy = true }}\n{drain}{guard}}}"
    );
    scene.write("main.tf", &removed);
    (scene.apply("").exits(3)).says("its object is still there");
    assert_eq!(stored(&scene), "terraform_data.a\n");

    scene.write("ready", "");
    scene.apply("").exits(0);
    assert_eq!(stored(&scene), "");
}

#[test]
fn a_condition_that_fails_at_apply_rolls_the_run_back() {
    let condition = |kind: &str, object: &str| {
        format!("{kind} {{\ncondition = {object}.id == \"\"\nerror_message = \"No good.\"\n}}")
    };
    let web = "proxmox_vm_qemu.web[0]";
    let lifecycle = |inside| format!("lifecycle {{\n{inside}\n}}\n");
    let hook = runs("echo ran >> log", "");
    let dependent = format!("depends_on = [proxmox_vm_qemu.web]\n{hook}");
    let guarded = lifecycle(condition("precondition", web)) + &hook;
    let output = format!(
        "output \"o\" {{\nvalue = 1\n{}\n}}",
        condition("precondition", web)
    );
    for (inside, beside) in [
        (
            lifecycle(condition("postcondition", "self")),
            data("a", &dependent),
        ),
        (String::new(), data("a", &guarded)),
        (String::new(), output),
    ] {
        let scene = vms(&inside, &beside);
        scene
            .apply("")
            .exits(1)
            .says("No good.")
            .says("rolled back");
        assert_eq!(log(&scene), [""; 0]);
        scene.assert_as_it_began();
    }
}

#[test]
fn a_check_that_fails_at_apply_only_warns() {
    let check = "check \"c\" {\nassert {\ncondition = terraform_data.a.id == \"\"\n\
                 error_message = upper(\"look here\")\n}\n}";
    let scene = with_files(&(data("a", "") + check));
    scene.apply("").exits(0).says("LOOK HERE");
    scene.run("run show").exits(0).says("LOOK HERE");
}

#[test]
fn a_move_is_committed_or_dropped_with_its_run() {
    let scene = with_files(&data("old", "input = 1"));
    scene.apply("").exits(0);
    let moved = "moved {\nfrom = terraform_data.old\nto = terraform_data.new\n}\n";
    let hook = data("hook", &runs("test -e fixed", ""));
    scene.write("main.tf", &(data("new", "input = 2") + moved + &hook));
    scene.apply("").exits(1);
    assert_eq!(stored(&scene), "terraform_data.old\n");

    scene.write("fixed", "");
    scene.apply("").exits(0);
    assert_eq!(stored(&scene), "terraform_data.hook\nterraform_data.new\n");
}
