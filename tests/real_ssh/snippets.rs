//! Snippets, on a lab storage whose folder the SSH server writes to.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use underpin_executor::Operation;
use underpin_executor::testing::{Harness, Step};
use underpin_lab::{Effect, Matcher};

use super::sshd::Sshd;
use super::{key, with_agent};
use crate::companions;
use crate::support::{RUNTIME, Scene};

const FILE: &str = "proxmox_virtual_environment_file";
const VM: &str = r#"
resource "proxmox_virtual_environment_vm" "web" {
  name      = "web"
  node_name = "pve1"
  initialization { user_data_file_id = proxmox_virtual_environment_file.user.id }
}
"#;

fn scene(server: &Sshd, login: &str, resources: &str) -> Scene {
    let provider = format!(
        r#"provider "proxmox" {{
          ssh {{
            username = "guest"
            {login}
            node {{
              name    = "pve1"
              address = "127.0.0.1"
              port    = {}
            }}
          }}
        }}
        "#,
        server.port
    );
    companions::scene(&(provider + resources), Some(&server.path("home")))
}

fn snippet(name: &str, more: &str) -> String {
    format!(
        r#"resource "{FILE}" "user" {{
          node_name    = "pve1"
          datastore_id = "local"
          content_type = "snippets"
          {more}
          source_raw {{
            file_name = {name:?}
            data      = "first\r\n"
          }}
        }}
        "#
    )
}

#[test]
#[ignore = "needs sshd"]
fn an_edit_replaces_nothing_and_a_rollback_restores_it() {
    let server = Sshd::start("");
    let scene = scene(&server, &key(&server), &(snippet("user.yaml", "") + VM));
    let text = || server.read("home/snippets/user.yaml");
    scene.apply("").exits(0);
    assert_eq!(text(), "first\r\n");
    let (guests, connections) = (scene.lab.snapshot().proxmox.guests, server.connections());

    // The content is not even known in the plan.
    scene.write(
        "more.tf",
        r#"resource "terraform_data" "text" { input = "second" }"#,
    );
    scene.edit("main.tf", |it| {
        it.replace(r#""first\r\n""#, "terraform_data.text.output")
    });
    scene.write(
        "last.tf",
        &format!("resource \"proxmox_virtual_environment_pool\" \"last\" {{\npool_id = \"last\"\ndepends_on = [{FILE}.user]\n}}"),
    );
    scene
        .plan("")
        .exits(2)
        .never_says("proxmox_virtual_environment_vm.web");
    assert_eq!(server.connections(), connections);
    let fault = scene.inject(
        Matcher::writes().path("/pools").unwrap().nth(1),
        Effect::Refuse { status: 500 },
    );
    scene.apply("").exits(1);
    assert_eq!((fault.hits(), text()), (1, "first\r\n".to_owned()));

    scene.apply("").exits(0);
    assert_eq!(text(), "second");
    fs::write(server.path("home/snippets/user.yaml"), "edited by hand").unwrap();
    scene.apply("").exits(0).says("drift");
    assert_eq!(text(), "second");
    fs::remove_file(server.path("home/snippets/user.yaml")).unwrap();
    scene.apply("").exits(0);
    assert_eq!(text(), "second");
    assert_eq!(scene.lab.snapshot().proxmox.guests, guests);

    scene.plan("").exits(0);
    scene.run("destroy -auto-approve").exits(0);
    assert!(!server.path("home/snippets/user.yaml").exists());
}

#[test]
#[ignore = "needs sshd"]
fn a_name_stays_text_and_the_users_agent_logs_in() {
    let server = Sshd::start("");
    let _agent = server.agent(&["key"]);
    let name = "-it's $(touch ran) `touch ran`; é?#.sh";
    let scene = with_agent(
        scene(
            &server,
            "agent = true",
            &snippet(name, "file_mode = \"0750\""),
        ),
        &server,
    );
    let path = server.path("home/snippets").join(name);
    let mode = || fs::metadata(&path).unwrap().permissions().mode() & 0o777;
    scene.apply("").exits(0);
    assert_eq!(
        (fs::read(&path).unwrap(), mode()),
        (b"first\r\n".to_vec(), 0o750)
    );
    assert!(!server.path("home/ran").exists());
    scene.edit("main.tf", |text| text.replace("file_mode = \"0750\"", ""));
    scene.apply("").exits(0);
    assert_eq!(mode(), 0o644);
    scene.run("destroy -auto-approve").exits(0);
    assert!(!path.exists());
}

#[test]
#[ignore = "needs sshd"]
fn a_foreign_snippet_and_a_changed_host_key_stop_the_run() {
    let server = Sshd::start("");
    let scene = scene(&server, &key(&server), &snippet("user.yaml", "# switch"));
    let path = server.path("home/snippets/user.yaml");
    fs::create_dir(path.parent().unwrap()).unwrap();
    fs::write(&path, "theirs").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
    scene.apply("").exits(1).says("exists already");

    scene.edit("main.tf", |text| {
        text.replace("# switch", "overwrite = true")
    });
    scene
        .plan("")
        .exits(2)
        .says("cannot be undone")
        .says("is overwritten");
    let know = |key: &str| {
        fs::create_dir_all(scene.path("../home/.ssh")).unwrap();
        let line = format!("[127.0.0.1]:{} {}", server.port, server.read(key));
        scene.write("../home/.ssh/known_hosts", &line);
    };
    know("key.pub");
    scene.apply("").exits(1).says("another host key");
    assert_eq!(server.read("home/snippets/user.yaml"), "theirs");
    know("host.pub");
    scene.apply("").exits(0);
    assert_eq!(server.read("home/snippets/user.yaml"), "first\r\n");
}

/// After a crash the file is whole, cut short, or someone else's by now.
#[test]
#[ignore = "needs sshd"]
fn a_write_that_was_cut_off_is_finished_or_undone() {
    let server = Sshd::start("");
    let scene = scene(&server, "", "");
    let node = json!({"name": "pve1", "address": "127.0.0.1", "port": server.port});
    let ssh =
        json!({"ssh": {"username": "guest", "private_key": server.read("key"), "node": node}});
    let executor = underpin_proxmox_executor::executor();
    let harness = Harness::new(executor, "bpg", ssh, scene.lab.environment());
    let cases = [
        (None, None, false, Some("new")),
        (None, Some("ne"), true, None),
        (None, Some("theirs"), true, Some("theirs")),
        (Some("old"), Some(""), false, Some("new")),
        (Some("old"), Some("theirs"), false, Some("theirs")),
        (Some("old"), None, true, Some("old")),
        (Some("old"), Some("n"), true, Some("old")),
    ];
    RUNTIME.block_on(async {
        for (number, (before, left, is_undone, expected)) in cases.into_iter().enumerate() {
            let name = format!("{number}.yaml");
            let path = server.path("home/snippets").join(&name);
            let subject = |stored, data: &str| {
                let source = json!({"file_name": name, "data": data});
                let body =
                    json!({"node_name": "pve1", "datastore_id": "local", "source_raw": source});
                harness.subject(&format!("{FILE}.user"), stored, Some(body))
            };
            let (stored, operation) = match before {
                Some(text) => (
                    harness.apply(&subject(None, text)).await.unwrap(),
                    Operation::Update,
                ),
                None => (None, Operation::Create),
            };
            let subject = subject(stored.as_ref(), "new");
            let mut step = Step::new(operation, &subject, &harness.plan(&subject).await);
            harness.cut_after(1);
            harness.run(&mut step).await.unwrap_err();
            assert_eq!(fs::read_to_string(&path).unwrap(), "new");
            left.inspect(|text| fs::write(&path, text).unwrap());
            if is_undone {
                harness.undo(&mut step).await.unwrap();
            } else {
                assert_eq!(
                    harness.run(&mut step).await.is_ok(),
                    expected == Some("new")
                );
            }
            assert_eq!(
                fs::read_to_string(&path).ok().as_deref(),
                expected,
                "case {number}"
            );
        }
    });
}
