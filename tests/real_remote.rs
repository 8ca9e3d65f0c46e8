//! The command line through a gateway, as a CI job uses it.

mod calls;
mod runner;

use std::fs;

use underpin_lab::Effect;

use crate::support::{Gateway, Scene, example, writes_to};
use runner::Repository;

const PASSWORD: &str = "correct-horse-battery";

fn deployed() -> (Scene, Gateway) {
    let scene = Scene::new(&example("web-nodes"));
    let gateway = Gateway::start(&scene, &[]);
    (scene.through(&gateway), gateway)
}

fn create_token(scene: &Scene, arguments: &str) -> String {
    let created = scene.run(&format!("token create {arguments}")).exits(0);
    created.stdout.trim().to_owned()
}

#[track_caller]
fn assert_built_once(scene: &Scene) {
    let created = scene.created();
    assert_eq!(created.all("guests").len(), 2);
    assert_eq!(created.all("addresses").len(), 2);
    let writes = scene.writes();
    let clones = writes.iter().filter(|write| write.path.ends_with("/clone"));
    assert_eq!(clones.count(), 2);
    let runs = scene.run("run list").exits(0).says("committed").stdout;
    assert_eq!(runs.lines().count(), 2, "{runs}");
}

#[test]
#[ignore = "needs a NATS server, bash and curl"]
fn the_example_workflow_survives_a_job_that_is_killed() {
    let (scene, gateway) = deployed();
    // Every runner has these files in another place.
    scene.write(
        "paths.tf",
        r#"output "sizes" { value = [length(file("~/key.pub")), length(file("${path.cwd}/main.tf"))] }"#,
    );
    let token = create_token(&scene, "ci -role=admin -stacks=web");
    let repository = Repository::new(&scene, &gateway, &token);

    let job = repository.run("plan", true);
    assert!(job.read("comment").contains("a plan with 4 to add"));
    assert_eq!(job.read("comment"), job.read("summary"));
    assert!(scene.writes().is_empty());

    let clone = scene.inject(writes_to("/clone$"), Effect::HoldTask);
    let (killed, mut apply) = repository.start("apply");
    apply.wait_for("a clone began", || clone.hits() > 0);
    killed.kill();
    assert_ne!(apply.finish().code, Some(0));
    assert_eq!(killed.read("summary"), "");

    let (second, mut apply) = repository.start("apply");
    apply.wait_for_text("is already applying these files");
    clone.release();
    apply.finish().exits(0).says("No changes.");
    let summary = second.read("summary");
    assert!(summary.contains("committed (4 added,"), "{summary}");
    assert!(summary.contains("started by `token ci`"), "{summary}");

    let third = repository.run("apply", true);
    assert_eq!(third.read("summary").matches("###").count(), 1);
    assert!(third.read("summary").contains("no changes"));
    assert_built_once(&scene);
    assert!(!third.path("home/checkout/.underpin").exists());
    assert!(!third.path("home/.config").exists());

    scene.write("broken.tf", "resource {");
    let comment = repository.run("plan", false).read("comment");
    assert!(comment.contains("failed, and started no run"), "{comment}");
    assert!(comment.contains("broken.tf:1"), "{comment}");
}

#[test]
#[ignore = "needs a NATS server"]
fn an_apply_outlives_its_gateway() {
    let (scene, mut gateway) = deployed();
    scene.write("large.txt", &"a".repeat(1 << 20));
    scene.write(
        "large.tf",
        r#"output "hash" { value = filemd5("large.txt") }"#,
    );
    let clone = scene.inject(writes_to("/clone$"), Effect::HoldTask);
    let mut apply = scene.apply_until("", &clone);
    gateway.kill(0);
    apply.wait_for_text("Waiting for a gateway");
    clone.release();
    gateway.restart(0);
    apply.finish().exits(0).says("Apply complete: 4 added");
    assert_built_once(&scene);

    scene.run("doctor").exits(0).says("gateway");
    scene.run("stack show").exits(0).says("committed");
    scene.run("destroy -auto-approve").exits(0);
    scene.run("stack rm web").exits(0);
    scene.assert_as_it_began();

    let mut scene = scene;
    scene.environment.remove("UNDERPIN_CA");
    scene.plan("").exits(1).says("UNDERPIN_CA");
    scene.environment.remove("UNDERPIN_URL");
    scene.environment.remove("UNDERPIN_STACK");
    scene
        .run("stack list")
        .exits(1)
        .says("UNDERPIN_URL is not set");
}

#[test]
#[ignore = "needs a NATS server"]
fn a_token_may_do_only_what_its_role_and_stacks_allow() {
    let (scene, gateway) = deployed();
    scene.write(
        "secret.tf",
        &format!("output \"password\" {{\n  value = \"{PASSWORD}\"\n  sensitive = true\n}}\n"),
    );
    let [reader, approver, sender, neighbour] = [
        "reader -role=read",
        "approver -role=approve",
        "sender -role=trigger",
        "neighbour -role=admin -stacks=other",
    ]
    .map(|arguments| create_token(&scene, arguments));
    let start = scene.inject(writes_to("/status/start$"), Effect::FailTask);
    scene.apply("-on-failure=pause").exits(3);
    start.release();
    let writes = scene.writes().len();

    let for_admins = [
        "plan",
        "apply -auto-approve",
        "destroy -auto-approve",
        "state rm a.b",
        "stack push",
    ];
    let mut scene = scene;
    for token in [&reader, &approver, &sender, &neighbour] {
        scene = scene.with("UNDERPIN_TOKEN", token);
        for command in for_admins {
            scene.run(command).exits(1).says("token");
        }
        scene.run("token create more -role=admin").exits(1);
    }
    scene
        .run("show")
        .exits(1)
        .says("is not for the stack `web`");
    scene
        .run("run list")
        .exits(1)
        .says("is not for the stack `web`");
    scene.run("stack list").exits(0).never_says("web");
    scene.run("plan -stack=other -var servers=0").exits(0);

    let scene = scene.with("UNDERPIN_TOKEN", &reader);
    scene.run("run show").exits(0).says("paused");
    scene
        .run("run rollback")
        .exits(3)
        .says("needs the role approve");
    scene.run("doctor").exits(1).says("needs the role admin");
    assert_eq!(scene.writes().len(), writes);

    let scene = scene.with("UNDERPIN_TOKEN", &approver);
    scene.run("run resume").exits(0);
    scene
        .run("stack rm web")
        .exits(1)
        .says("needs the role admin");
    scene
        .run("output -json addresses")
        .exits(0)
        .says("192.0.2.");
    scene.run("show").exits(0).never_says(PASSWORD);
    for command in ["output password", "output -json"] {
        (scene.run(command).exits(1).never_says(PASSWORD)).says("may not see sensitive values");
    }

    let mut scene = scene.with("UNDERPIN_TOKEN_FILE", "token");
    scene.environment.remove("UNDERPIN_TOKEN");
    scene.write("token", &format!("\u{feff}{}\r\n", gateway.admin_token));
    scene.run("output -raw password").exits(0).says(PASSWORD);
    scene
        .run("token list")
        .exits(0)
        .says("neighbour")
        .never_says(&reader);
    scene
        .run("stack move -to=folder")
        .exits(1)
        .says("does not work through a gateway");
    assert_built_once(&scene);
}

#[test]
#[ignore = "needs a NATS server"]
fn a_revoked_token_loses_the_tunnel_that_it_has_open() {
    let (scene, gateway) = deployed();
    let token = create_token(&scene, "ci -role=admin");
    let scene = scene.with("UNDERPIN_TOKEN", &token);
    let mut apply = scene.start("apply -report=report.md");
    apply.wait_for_text("Only `yes` approves");

    let scene = scene.with("UNDERPIN_TOKEN", &gateway.admin_token);
    scene.run("token revoke ci").exits(0);
    apply.type_line("yes");
    assert_ne!(apply.finish().says("revoked").code, Some(0));
    // A refusal does not prove that no earlier try of the same request got through.
    let report = fs::read_to_string(scene.path("report.md")).unwrap();
    assert!(report.contains("is not known"), "{report}");
    scene.run("run list").exits(0).says("no run yet");
    assert!(scene.writes().is_empty());
}

#[test]
#[ignore = "needs a NATS server"]
fn a_push_sends_what_the_files_read_and_names_it() {
    let (scene, _gateway) = deployed();
    fs::create_dir(scene.path("roles")).unwrap();
    for name in ["motd.txt", "unread.txt", "roles/db.txt", "roles/.hidden"] {
        scene.write(name, "text");
    }
    scene.write("motd.tf", r#"output "motd" { value = file("motd.txt") }"#);
    scene.write(
        "underpin.hcl",
        "trigger \"go\" {\n  source = \"smoke\"\n}\n",
    );
    scene.run("stack push").exits(1).says("underpin.hcl:2");

    scene.edit("underpin.hcl", |text| text.replace("smoke", "http"));
    (scene
        .run("stack push -include roles -var memory=3072")
        .exits(0))
    .says("Pushed 6 files and 1 variable")
    .says("motd.txt")
    .says("roles/db.txt")
    .says("-var memory")
    .says("go: source http, policy approve")
    .never_says("3072");
    assert!(scene.writes().is_empty());

    let mut set = scene.start("stack secret go -set");
    set.type_line(PASSWORD);
    set.finish().exits(0);
    assert_eq!(scene.secret("go"), PASSWORD);

    scene.run("stack list").exits(0).says("web");
    scene.run("stack rm web").exits(0);
    scene.run("stack secret go").exits(1);
}
