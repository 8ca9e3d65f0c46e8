//! The companions against the lab. Snippets need an SSH server, and are in the black-box tests.

mod data;
mod entries;
mod faults;
mod images;

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use underpin_executor::testing::{Harness, Step};
use underpin_executor::{
    Action, Comparison, FailureKind, Machine, Object, Operation, Outcome, Subject,
};
use underpin_lab::{Lab, ProxmoxSnapshot, World};

const POOL: &str = "proxmox_virtual_environment_pool";
const HA: &str = "proxmox_virtual_environment_haresource";
const FILE: &str = "proxmox_virtual_environment_file";
const DOWNLOAD: &str = "proxmox_virtual_environment_download_file";
const URL: &str = "https://example.org/images/debian.img?mirror=1";

fn with(mut base: Json, edits: Json) -> Json {
    base.as_object_mut()
        .unwrap()
        .extend(edits.as_object().unwrap().clone());
    base
}

fn download(edits: Json) -> Json {
    let base =
        json!({"node_name": "pve1", "datastore_id": "local", "content_type": "iso", "url": URL});
    with(base, edits)
}

fn upload(name: &str, data: &str) -> Json {
    json!({"node_name": "pve1", "datastore_id": "local", "source_raw": {"file_name": name, "data": data}})
}

struct Bench {
    lab: Lab,
    harness: Harness,
    folder: TempDir,
}

impl Bench {
    async fn new() -> Bench {
        let guest = |vmid: u32, node: &str, status: &str, config: Json| {
            let uuid = format!("uuid=00000000-0000-4000-8000-{vmid:012}");
            json!({"vmid": vmid, "node": node, "status": status, "config": with(json!({"smbios1": uuid}), config)})
        };
        let world = json!({"proxmox": {
            "nodes": ["pve1", "pve2"], "pools": ["theirs"], "task_ms": 1,
            "storages": [
                {"id": "ceph", "type": "rbd", "shared": true},
                {"id": "local", "type": "dir", "content": ["iso", "import", "snippets"],
                 "volumes": ["iso/theirs.iso", "snippets/theirs.yaml"]},
                {"id": "nas", "type": "dir", "shared": true, "content": ["iso"]},
            ],
            "downloads": {URL: "twelve", "https://example.org/new/debian.img": "thirteen"},
            "guests": [
                guest(100, "pve2", "running", json!({"name": "web", "tags": "prod;shop"})),
                guest(101, "pve1", "stopped", json!({"name": "web-old", "tags": "shop"})),
                guest(9000, "pve1", "stopped", json!({"name": "debian", "template": 1})),
            ],
        }});
        let lab = Lab::start(World::from_json(&world.to_string()).unwrap())
            .await
            .unwrap();
        let folder = TempDir::new().unwrap();
        let executor = crate::executor_on(Machine {
            root: folder.path().to_owned(),
            environment: Default::default(),
        });
        let harness = Harness::new(executor, "bpg", json!({}), lab.environment());
        Bench {
            lab,
            harness,
            folder,
        }
    }

    fn subject(&self, kind: &str, stored: Option<&Object>, body: Option<Json>) -> Subject {
        self.harness.subject(&format!("{kind}.this"), stored, body)
    }

    async fn plan(&self, kind: &str, stored: Option<&Object>, body: Json) -> Comparison {
        self.harness
            .plan(&self.subject(kind, stored, Some(body)))
            .await
    }

    /// Applies, and checks that the plan foresaw the result and that the next one is empty.
    async fn apply(&self, kind: &str, stored: Option<&Object>, body: Json) -> Object {
        let subject = self.subject(kind, stored, Some(body.clone()));
        let planned = self.harness.plan(&subject).await.planned;
        let object = self.harness.apply(&subject).await.unwrap().unwrap();
        for (name, foreseen) in planned
            .entries()
            .iter()
            .filter(|(_, it)| it.is_wholly_known())
        {
            assert_eq!(
                object.attributes.get(name).to_string(),
                foreseen.to_string(),
                "{name}"
            );
        }
        self.assert_settled(kind, &object, body).await;
        object
    }

    async fn assert_settled(&self, kind: &str, object: &Object, body: Json) {
        let again = self.plan(kind, Some(object), body).await;
        assert_eq!(
            (again.first_error(), &again.differences[..]),
            (None, &[][..])
        );
        assert_eq!(again.action, Action::None);
    }

    async fn destroy(&self, kind: &str, object: &Object) {
        let subject = self.subject(kind, Some(object), None);
        self.harness.apply(&subject).await.unwrap();
    }

    async fn step(&self, operation: Operation, subject: &Subject) -> Step {
        let comparison = self.harness.plan(subject).await;
        assert_eq!(comparison.first_error(), None);
        Step::new(operation, subject, &comparison)
    }

    /// Tries a step as the planner would: again for as long as that could help.
    async fn persist(&self, step: &mut Step, undo: bool) -> Outcome {
        for _ in 0..4 {
            let outcome = match undo {
                true => self.harness.undo(step).await,
                false => self.harness.run(step).await,
            };
            if !outcome
                .as_ref()
                .is_err_and(|it| it.kind != FailureKind::Failed)
            {
                return outcome;
            }
        }
        panic!("the step never settled")
    }

    /// Without the count of boots, which no undo takes back.
    fn world(&self) -> ProxmoxSnapshot {
        let mut world = self.lab.snapshot().proxmox;
        world.guests.values_mut().for_each(|guest| guest.boots = 0);
        world
    }

    fn text_of(&self, volume: &str) -> Option<String> {
        self.lab
            .file(volume)
            .map(|bytes| String::from_utf8(bytes).unwrap())
    }

    /// Another user of the cluster, with a store of their own and no machine.
    fn stranger(&self, dialect: &str) -> Harness {
        Harness::new(
            crate::executor(),
            dialect,
            json!({}),
            self.lab.environment(),
        )
    }
}

async fn make(harness: &Harness, kind: &str, body: Json) -> Object {
    let subject = harness.subject(&format!("{kind}.other"), None, Some(body));
    harness.apply(&subject).await.unwrap().unwrap()
}

fn complaint(comparison: &Comparison) -> String {
    let clash = comparison.clashes.first().map(|(_, problem)| problem);
    let problem = comparison
        .first_error()
        .or(clash)
        .expect("the plan is refused");
    format!("{problem}; {}", problem.hint)
}
