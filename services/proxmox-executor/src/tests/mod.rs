//! The executor against the lab. What happened is asked of the lab, never of the executor.

mod changes;
mod faults;
mod ownership;
mod preflight;

use serde_json::{Value as Json, json};
use underpin_executor::testing::{Harness, Step};
use underpin_executor::{
    Action, Comparison, Done, FailureKind, Object, Operation, Outcome, Subject,
};
use underpin_lab::{
    Effect, Fault, FaultHandle, GuestSnapshot, Lab, Matcher, ProxmoxSnapshot, World,
};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA+ me@example.org";

fn merged(mut base: Json, edits: Json) -> Json {
    let Json::Object(edits) = edits else {
        panic!("edits are an object")
    };
    base.as_object_mut().unwrap().extend(edits);
    base
}

/// A linked clone across nodes, with `edits`.
fn web(edits: Json) -> Json {
    let base = json!({
        "name": "web", "desc": "The shop; a=b+c", "target_node": "pve2", "pool": "shop",
        "clone": "debian", "full_clone": false, "cores": 2, "memory": 1024,
        "cloudinit_cdrom_storage": "ceph", "ipconfig0": "ip=192.0.2.5/24,gw=192.0.2.1",
        "disk": disk("4G"), "network": {"model": "virtio", "bridge": "vmbr0"},
    });
    merged(base, edits)
}

fn disk(size: &str) -> Json {
    json!({"type": "virtio", "storage": "ceph", "size": size})
}

struct Bench {
    lab: Lab,
    harness: Harness,
}

impl Bench {
    async fn new() -> Bench {
        Bench::with(json!({})).await
    }

    async fn with(edits: Json) -> Bench {
        let template = |vmid: u32, name: &str, config: Json| {
            let config = merged(json!({"name": name, "template": 1}), config);
            json!({"vmid": vmid, "node": "pve1", "config": config})
        };
        let cluster = json!({
            "nodes": ["pve1", "pve2"], "bridges": ["vmbr0", "vmbr1"], "pools": ["shop", "spare"],
            "storages": [
                {"id": "ceph", "type": "rbd", "shared": true},
                {"id": "thin", "type": "lvmthin"},
                {"id": "local", "type": "dir", "content": ["iso"], "volumes": ["iso/debian.iso"]},
            ],
            "task_ms": 1, "terse_errors": true,
            "guests": [
                {"vmid": 100, "node": "pve2", "status": "running",
                 "config": {"name": "theirs", "virtio0": "ceph:vm-100-disk-0,size=8G"}},
                template(9000, "debian", json!({
                    "virtio0": "ceph:base-9000-disk-0,size=2G", "net0": "virtio=BC:24:11:00:90:00,bridge=vmbr0",
                })),
                template(9001, "local-scsi", json!({"scsi0": "thin:base-9001-disk-0,size=2G", "boot": "order=scsi0"})),
                template(9002, "guarded", json!({"protection": 1, "virtio0": "ceph:base-9002-disk-0,size=2G"})),
                template(9003, "twin", json!({})),
                template(9004, "twin", json!({})),
            ],
        });
        let world = json!({"proxmox": merged(cluster, edits)});
        let lab = Lab::start(World::from_json(&world.to_string()).unwrap())
            .await
            .unwrap();
        let harness = Harness::new(crate::executor(), "telmate-2", json!({}), lab.environment());
        Bench { lab, harness }
    }

    /// Another user of the same cluster, with a store of their own.
    fn other(&self, settings: Json, variables: &[(&str, &str)]) -> Harness {
        let mut environment = self.lab.environment();
        environment.extend(
            variables
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string())),
        );
        Harness::new(crate::executor(), "telmate-2", settings, environment)
    }

    fn subject(&self, stored: Option<&Object>, body: Option<Json>) -> Subject {
        self.harness.subject("proxmox_vm_qemu.web", stored, body)
    }

    async fn plan(&self, stored: Option<&Object>, body: Json) -> Comparison {
        self.harness.plan(&self.subject(stored, Some(body))).await
    }

    /// Applies, and checks that the plan foresaw the result and that the next one is empty.
    async fn apply(&self, stored: Option<&Object>, body: Json) -> Object {
        let subject = self.subject(stored, Some(body.clone()));
        let planned = self.harness.plan(&subject).await.planned;
        let object = self.harness.apply(&subject).await.unwrap().unwrap();
        let blanked =
            planned
                .unknown_paths()
                .iter()
                .fold(object.attributes.clone(), |actual, path| {
                    actual
                        .with_at(path, planned.at(path).unwrap().clone())
                        .unwrap()
                });
        for (name, foreseen) in planned.entries() {
            assert_eq!(
                blanked.get(name).to_string(),
                foreseen.to_string(),
                "{name}"
            );
        }
        let seen = self.assert_settled(&object, body).await;
        if stored.is_none() {
            // Otherwise the next apply would start a run, only to store the difference.
            let record = |object: &Object| object.private::<Json>().unwrap();
            assert_eq!(record(&seen), record(&object));
        }
        object
    }

    async fn assert_settled(&self, object: &Object, body: Json) -> Object {
        let again = self.plan(Some(object), body).await;
        assert_eq!(
            (again.first_error(), &again.differences[..]),
            (None, &[][..])
        );
        assert_eq!(again.action, Action::None);
        let live = again.live.unwrap();
        assert_eq!(live.attributes, object.attributes);
        live
    }

    async fn step(
        &self,
        operation: Operation,
        stored: Option<&Object>,
        body: Option<Json>,
    ) -> Step {
        let subject = self.subject(stored, body);
        let comparison = self.harness.plan(&subject).await;
        assert_eq!(comparison.first_error(), None);
        Step::new(operation, &subject, &comparison)
    }

    /// Tries a step as the planner would: again for as long as that could help.
    async fn persist(&self, step: &mut Step, undo: bool) -> Outcome {
        let mut outcome = Ok(Done::gone());
        for _ in 0..5 {
            outcome = if undo {
                self.harness.undo(step).await
            } else {
                self.harness.run(step).await
            };
            if !outcome
                .as_ref()
                .is_err_and(|failure| failure.kind != FailureKind::Failed)
            {
                break;
            }
        }
        outcome
    }

    fn inject(&self, when: Matcher, effect: Effect) -> FaultHandle {
        self.lab.inject(Fault { when, effect })
    }

    fn world(&self) -> ProxmoxSnapshot {
        self.lab.snapshot().proxmox
    }

    fn vm(&self, id: u32) -> GuestSnapshot {
        self.world().guests[&id].clone()
    }

    fn setting(&self, id: u32, key: &str) -> String {
        match self.vm(id).config.get(key) {
            Some(Json::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => String::new(),
        }
    }
}
