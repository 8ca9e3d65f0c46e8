//! Where credentials and sensitive values may go, and where they may not.

use std::fs;
use std::path::Path;

use async_nats::jetstream;
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prost::Message;
use regex::bytes::RegexSet;
use underpin_bus::streams::JOURNAL_STREAM;
use underpin_lab::Effect;
use underpin_proto::Parcel;
use underpin_seal::Key;

use crate::support::process::{self, Process};
use crate::support::{Deployment, RUNTIME, Scene, example, wait_until, writes_to};
use crate::telemetry::Collector;

const ENDPOINTS: [(&str, &str, &str); 3] = [
    ("proxmox", "pm_api_url", "PM_API_URL"),
    ("netbox", "server_url", "NETBOX_SERVER_URL"),
    ("vcd", "url", "VCD_URL"),
];

fn fleet() -> Scene {
    Scene::new(&example("mixed-fleet"))
        .with("TF_VAR_web_servers", "1")
        .with("TF_VAR_workers", "1")
}

/// Moves the lab's endpoints and credentials from the user to a new deployment.
pub(crate) fn hand_over(mut scene: Scene, more: &[(&str, &str)]) -> (Scene, Deployment) {
    let lab = scene.lab.environment();
    scene.environment.retain(|name, _| !lab.contains_key(name));
    let mut variables: Vec<_> = lab.iter().map(|(name, text)| (&**name, &**text)).collect();
    variables.extend(more);
    let deployment = Deployment::start(&variables);
    (scene.on(&deployment), deployment)
}

#[test]
#[ignore = "needs nats-server"]
fn held_credentials_go_only_to_their_own_endpoint() {
    let (mut scene, _deployment) = hand_over(fleet(), &[("UNDERPIN_EXECUTOR_SLOTS", "1")]);
    let other = fleet();
    let (own, elsewhere) = (scene.lab.environment(), other.lab.environment());
    scene.apply("").exits(0);
    assert_eq!(scene.created().all("guests").len(), 1);
    assert_eq!(scene.created().all("vcd_vms").len(), 1);
    other.lab.clear_requests();

    for (provider, setting, variable) in ENDPOINTS {
        let refusal = format!("`{setting}` names another endpoint than the deployment's");
        let block = |url| format!("provider {provider:?} {{\n  {setting} = {url:?}\n}}\n");
        scene.write("provider.tf", &block(&elsewhere[variable]));
        scene.apply("").exits(1).says(&refusal);

        scene.write("provider.tf", "");
        scene = scene.with(variable, &elsewhere[variable]);
        scene.apply("").exits(1).says(&refusal);
        scene.environment.remove(variable);
    }

    let proxy = &elsewhere["NETBOX_SERVER_URL"];
    let (url, netbox) = (&own["PM_API_URL"], &own["NETBOX_SERVER_URL"]);
    scene.write(
        "provider.tf",
        &format!(
            r#"
            provider "proxmox" {{
              pm_api_url      = "{url}/"
              pm_proxy_server = "{proxy}"
            }}
            provider "netbox" {{
              server_url = "{netbox}"
              headers    = {{ Authorization = "Token wrong" }}
            }}"#
        ),
    );
    let plan = scene.plan("").exits(0);
    let plan = plan
        .says("`pm_proxy_server` is ignored")
        .says("`headers` is ignored");
    assert_eq!(plan.stderr.matches("is not verified").count(), 2, "{plan}");

    scene.write("provider.tf", "provider \"vcd\" {\n  org = \"System\"\n}\n");
    scene.plan("").exits(1).says("`org` names another account");
    assert_eq!(other.lab.requests().len(), 0);

    // Both labs take the same credentials, so the other would accept any that were mixed in.
    scene.write("provider.tf", "");
    for (_, _, variable) in ENDPOINTS {
        scene = scene.with(variable, &elsewhere[variable]);
    }
    for name in [
        "PM_API_TOKEN_ID",
        "PM_TLS_INSECURE",
        "VCD_USER",
        "VCD_ORG",
        "VCD_VDC",
        "VCD_ALLOW_UNVERIFIED_SSL",
    ] {
        scene = scene.with(name, &elsewhere[name]);
    }
    let secrets = ["PM_API_TOKEN_SECRET", "NETBOX_API_TOKEN", "VCD_PASSWORD"];
    for name in secrets {
        scene = scene.with(name, "wrong");
    }
    scene.run("doctor").exits(1).says("3 of");
    let requests = other.lab.requests();
    let accepted = requests.iter().filter(|it| it.status == Some(200));
    assert!(
        accepted.map(|it| &it.path).eq(["/api/versions"]),
        "{requests:?}"
    );

    for name in secrets {
        scene = scene.with(name, &elsewhere[name]);
    }
    scene.with("UNDERPIN_STACK", "elsewhere").apply("").exits(0);
    assert_eq!(other.created().all("guests").len(), 1);
}

#[test]
#[ignore = "needs nats-server"]
fn an_executor_reads_credentials_from_files_and_needs_their_endpoint() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("token.json");
    fs::write(&file, "\u{feff}{\"refresh_token\": \"held-token\"}\r\n").unwrap();
    let source = example("mixed-fleet");
    let mut world: serde_json::Value =
        serde_json::from_slice(&fs::read(source.join("world.json")).unwrap()).unwrap();
    world["vcd"]["api_tokens"] = serde_json::json!(["held-token"]);
    let scene = Scene::in_world(&source, &world.to_string());
    let token = folder.path().join("netbox");
    fs::write(
        &token,
        format!("{}\r\n", scene.environment["NETBOX_API_TOKEN"]),
    )
    .unwrap();
    let (scene, deployment) = hand_over(
        scene,
        &[
            ("VCD_PASSWORD", ""),
            ("VCD_AUTH_TYPE", "api_token_file"),
            ("VCD_API_TOKEN_FILE", file.to_str().unwrap()),
            ("NETBOX_API_TOKEN", ""),
            ("NETBOX_API_TOKEN_FILE", token.to_str().unwrap()),
        ],
    );
    scene.plan("").exits(2);

    // A path in the files is the submitter's, though it be the same as the executor's.
    fs::remove_file(&file).unwrap();
    scene.write(
        "provider.tf",
        &format!("provider \"vcd\" {{\n  api_token_file = {file:?}\n}}\n"),
    );
    scene
        .plan("")
        .exits(1)
        .says("the file that `api_token_file` names does not exist");

    let mut command = process::underpin();
    command
        .args(["serve", "ipam"])
        .envs(deployment.environment().iter().cloned());
    Process::spawn(command.env_remove("NETBOX_SERVER_URL"), folder.path())
        .finish()
        .exits(1)
        .says("set NETBOX_SERVER_URL");
}

/// Looks for texts as they are, in base64 at any offset, URL-encoded, and as the view writes keys.
struct Search(RegexSet);

impl Search {
    fn new(texts: &[&str]) -> Self {
        let mut forms = Vec::new();
        for text in texts {
            let encoded = utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
            // Encoders differ in which marks they spare, and in what a space becomes.
            let spared = ["%2D", "%2E", "%5F"].into_iter().zip(["-", ".", "_"]);
            let sparing = spared.fold(encoded.clone(), |text, (code, mark)| {
                text.replace(code, mark)
            });
            forms.extend([
                text.to_string(),
                encoded,
                sparing.replace("%20", "+"),
                sparing,
            ]);
            forms.push(text.bytes().map(|byte| char::from(byte + 1)).collect());
            for skipped in 0..3 {
                let rest = &text.as_bytes()[skipped..];
                forms.push(STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]));
            }
        }
        Self(RegexSet::new(forms.iter().map(|form| regex::escape(form))).unwrap())
    }

    fn finds(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.0.is_match(bytes.as_ref())
    }

    /// The files at or below a path that hold any of the texts.
    fn holders(&self, path: &Path) -> Vec<String> {
        match fs::read_dir(path) {
            Ok(entries) => entries
                .flatten()
                .flat_map(|it| self.holders(&it.path()))
                .collect(),
            Err(_) if fs::read(path).is_ok_and(|bytes| self.finds(bytes)) => {
                vec![path.display().to_string()]
            }
            Err(_) => Vec::new(),
        }
    }
}

#[test]
fn the_search_sees_through_encodings() {
    let search = Search::new(&["planted p@ss/word-1"]);
    for prefix in ["", "u:", "me:", "you:"] {
        assert!(search.finds(STANDARD_NO_PAD.encode(format!("{prefix}planted p@ss/word-1!"))));
    }
    assert!(search.finds("password=planted+p%40ss%2Fword-1&next"));
    assert!(!search.finds("planted nothing"));
}

#[test]
#[ignore = "needs nats-server"]
fn planted_secrets_are_found_nowhere() {
    const PASSWORDS: [&str; 2] = ["first p@ss/word+planted", "second p@ss/word+planted"];
    const HEADER: &str = "planted-in-a-header";
    const CONTROL: &str = "planted-in-the-open";
    let collector = Collector::start();
    let mut variables = collector.variables();
    variables.push(("UNDERPIN_LOG", "trace"));
    let (mut scene, mut deployment) = hand_over(fleet(), &variables);
    for (name, text) in variables {
        scene = scene.with(name, text);
    }
    scene.write(
        "secret.tf",
        r#"
        variable "password" { sensitive = true }
        output "password" {
          value     = var.password
          sensitive = true
        }"#,
    );
    scene.edit("proxmox.tf", |text| {
        text.replace("os_type ", "cipassword = var.password\n  os_type ")
    });
    scene.edit("vcd.tf", |text| {
        let password = "auto_generate_password = false\n    admin_password = var.password";
        text.replace("enabled = true", &format!("enabled = true\n    {password}"))
    });
    let lab = scene.lab.environment();

    // First with the deployment's credentials, and then with the submitter's.
    let mut scene = scene
        .with("UNDERPIN_STACK", CONTROL)
        .with("TF_VAR_password", PASSWORDS[0]);
    scene.apply("").exits(0);
    let credentials =
        ["PM_API_TOKEN_SECRET", "NETBOX_API_TOKEN", "VCD_PASSWORD"].map(|name| &*lab[name]);
    let journal = unsealed_journal(&deployment);
    assert!(Search::new(&PASSWORDS).finds(&journal));
    assert!(
        !Search::new(&credentials).finds(&journal),
        "held credentials are in the journal"
    );
    scene.environment.extend(lab.clone());
    let scene = scene
        .with("TF_VAR_password", PASSWORDS[1])
        .with("PM_HTTP_HEADERS", &format!("X-Gate,{HEADER}"));
    scene
        .plan("")
        .exits(2)
        .says("cipassword")
        .says("admin_password");
    let failure = scene.inject(writes_to("/config$").nth(1), Effect::Refuse { status: 400 });
    scene.run("apply -auto-approve").exits(1);
    assert_eq!(failure.hits(), 1);
    for command in [
        "show",
        "output",
        "run show",
        "doctor",
        "destroy -auto-approve",
    ] {
        scene.run(command).exits(0);
    }
    collector.wait_for_whole_trace("apply");
    collector.wait_for_whole_trace("destroy");

    // Each place that is searched can show a text that is not secret.
    let (control, user) = (Search::new(&[CONTROL]), scene.path(".."));
    let address = Search::new(&["proxmox_vm_qemu.web[0]"]);
    publish_unsealed(&deployment, CONTROL);
    // The view reaches the disk, and the last spans the collector, when the services stop.
    let logs = deployment.stop();
    assert!(
        !control
            .holders(&deployment.folder().join("view"))
            .is_empty()
    );
    assert!(address.finds(logs.concat()));
    wait_until("NATS has written the control", || {
        !control
            .holders(&deployment.folder().join("jetstream"))
            .is_empty()
    });
    assert!(control.finds(collector.raw()));
    assert!(!address.holders(&user).is_empty());

    let key = deployment.variable("UNDERPIN_KEY");
    let secrets = Search::new(&[&PASSWORDS[..], &credentials, &[HEADER, key]].concat());
    assert_eq!(secrets.holders(&user), [""; 0]);
    assert!(!secrets.finds(collector.raw()), "a secret is in the traces");
    let holders = secrets.holders(deployment.folder());
    let is_key_generate =
        |file: &String| fs::read_to_string(file).is_ok_and(|text| text.trim() == key);
    assert!(
        holders.len() == 1 && is_key_generate(&holders[0]),
        "{holders:?}"
    );
}

fn jetstream(deployment: &Deployment) -> jetstream::Context {
    let url = deployment.variable("UNDERPIN_NATS_URL");
    RUNTIME.block_on(async { jetstream::new(async_nats::connect(url).await.unwrap()) })
}

/// All frames of a short journal, as someone with the key would read them.
fn unsealed_journal(deployment: &Deployment) -> Vec<u8> {
    let key = Key::parse(deployment.variable("UNDERPIN_KEY")).unwrap();
    let jetstream = jetstream(deployment);
    RUNTIME.block_on(async {
        let stream = jetstream.get_stream(JOURNAL_STREAM).await.unwrap();
        let mut frames = Vec::new();
        for sequence in 1..=stream.cached_info().state.last_sequence {
            let message = stream.get_raw_message(sequence).await.unwrap();
            let parcel = Parcel::decode(message.payload).unwrap();
            frames.extend(key.open("journal frame", &parcel.whole).unwrap());
        }
        frames
    })
}

fn publish_unsealed(deployment: &Deployment, text: &'static str) {
    let jetstream = jetstream(deployment);
    RUNTIME.block_on(async {
        jetstream.create_stream("control").await.unwrap();
        let sent = jetstream.publish("control", text.into()).await;
        sent.unwrap().await.unwrap();
    });
}
