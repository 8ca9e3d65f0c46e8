//! The executor against the lab. What happened is asked of the lab, never of the executor.

mod faults;
mod life;
mod login;
mod real_schema;
mod relabel;

use serde_json::{Value as Json, json};
use underpin_executor::testing::{Harness, Step};
use underpin_executor::{Action, Comparison, FailureKind, Object, Operation, Outcome, Subject};
use underpin_lab::{Effect, Fault, FaultHandle, Lab, Matcher, VcdSnapshot, World};

fn merged(mut base: Json, edits: Json) -> Json {
    let Json::Object(edits) = edits else {
        panic!("edits are an object")
    };
    base.as_object_mut().unwrap().extend(edits);
    base
}

fn nic() -> Json {
    json!({"type": "org", "name": "routed", "ip_allocation_mode": "POOL", "adapter_type": "vmxnet3"})
}

/// A VM as a node pool has it, but for its vApp.
fn node(name: &str, edits: Json) -> Json {
    let base = json!({
        "name": name, "computer_name": name, "catalog_name": "images", "template_name": "ubuntu",
        "cpus": 2, "cpu_cores": 1, "memory": 2048, "network": nic(),
        "guest_properties": {"user-data": "<a> & \"b\"\n"}, "metadata": {"role": "node"},
        "override_template_disk": {"bus_type": "paravirtual", "bus_number": 0, "unit_number": 0, "size_in_mb": 16384, "storage_profile": "fast"},
    });
    merged(base, edits)
}

/// For each type: a body, and edits that change it in place. `home` is a vApp with a VM `db`.
fn samples() -> Vec<(&'static str, Json, Json)> {
    let vm_edits = json!({
        "cpus": 4, "description": "new", "computer_name": "other", "metadata": {"tier": "1"},
        "guest_properties": {"user-data": "changed"}, "cpu_hot_add_enabled": true,
    });
    let range = |start: u8| json!({"start_address": format!("192.0.2.{start}"), "end_address": format!("192.0.2.{}", start + 9)});
    vec![
        (
            "vcd_vapp",
            json!({"name": "a, b; (c) & d", "description": "one", "metadata": {"k": "v"}}),
            json!({"description": "two", "metadata": {"l": "w"}, "lease": {"runtime_lease_in_sec": 7200, "storage_lease_in_sec": 0}}),
        ),
        (
            "vcd_vapp_org_network",
            json!({"vapp_name": "home", "org_network_name": "spare", "reboot_vapp_on_removal": true}),
            json!({"retain_ip_mac_enabled": true}),
        ),
        (
            "vcd_vapp_network",
            json!({"vapp_name": "home", "name": "inner", "gateway": "192.0.2.1", "prefix_length": "24", "static_ip_pool": range(10), "reboot_vapp_on_removal": true}),
            json!({"description": "two", "dns1": "192.0.2.2", "dhcp_pool": range(100)}),
        ),
        (
            "vcd_vapp_vm",
            node("web", json!({"vapp_name": "home"})),
            vm_edits.clone(),
        ),
        ("vcd_vm", node("solo", json!({})), vm_edits),
        (
            "vcd_vm_internal_disk",
            json!({"vapp_name": "home", "vm_name": "db", "bus_type": "ide", "bus_number": 0, "unit_number": 1, "size_in_mb": 1024, "allow_vm_reboot": true}),
            json!({"storage_profile": "fast"}),
        ),
        (
            "vcd_independent_disk",
            json!({"name": "data", "size_in_mb": 1024, "bus_type": "SCSI", "bus_sub_type": "VirtualSCSI"}),
            json!({"description": "two", "storage_profile": "fast", "metadata": {"k": "v"}}),
        ),
    ]
}

struct Bench {
    lab: Lab,
    harness: Harness,
}

impl Bench {
    async fn new() -> Bench {
        Bench::with(json!({})).await
    }

    async fn with(switches: Json) -> Bench {
        let network = |name: &str, net: &str| json!({"name": name, "gateway": format!("{net}.1/24"), "pool": [format!("{net}.10"), format!("{net}.99")]});
        let world = json!({"vcd": {
            "org": "acme", "vdc": "acme-vdc", "task_ms": 0, "switches": switches, "storage_profiles": ["standard", "fast"],
            "networks": [network("routed", "198.51.100"), network("spare", "203.0.113")],
            "templates": [{"catalog": "images", "name": "ubuntu", "cpus": 1, "memory_mb": 1024, "disk_mb": 10240}],
            "sizing_policies": [{"name": "small", "cpus": 2, "cores": 1, "memory_mb": 2048}],
            "vapps": [{"name": "home", "networks": ["routed"], "vms": [{"name": "db", "powered_on": true, "networks": ["routed"]}]}],
            "api_tokens": ["lasting-token"], "service_accounts": ["first-token"],
        }});
        let lab = Lab::start(World::from_json(&world.to_string()).unwrap())
            .await
            .unwrap();
        let harness = Harness::new(crate::executor(), "vcd-3", json!({}), lab.environment());
        Bench { lab, harness }
    }

    fn subject(&self, type_name: &str, stored: Option<&Object>, body: Option<&Json>) -> Subject {
        self.harness
            .subject(&format!("{type_name}.this"), stored, body.cloned())
    }

    async fn plan(&self, type_name: &str, stored: Option<&Object>, body: &Json) -> Comparison {
        self.harness
            .plan(&self.subject(type_name, stored, Some(body)))
            .await
    }

    /// Applies, and checks that the next plan is empty.
    async fn apply(&self, type_name: &str, stored: Option<&Object>, body: &Json) -> Object {
        let applied = self
            .harness
            .apply(&self.subject(type_name, stored, Some(body)))
            .await;
        let object = applied
            .unwrap_or_else(|problem| panic!("{type_name}: {problem}"))
            .unwrap();
        self.assert_settled(type_name, &object, body).await;
        object
    }

    async fn assert_settled(&self, type_name: &str, object: &Object, body: &Json) {
        let again = self.plan(type_name, Some(object), body).await;
        assert_eq!(
            (again.first_error(), &again.differences[..], again.action),
            (None, &[][..], Action::None),
            "{type_name}"
        );
        assert!(
            !format!("{:?}", self.lab.snapshot().vcd).contains("[underpin:"),
            "{type_name}"
        );
    }

    async fn step(&self, operation: Operation, subject: &Subject) -> Step {
        let comparison = self.harness.plan(subject).await;
        assert_eq!(comparison.first_error(), None);
        Step::new(operation, subject, &comparison)
    }

    /// What the planner has done after the commit, if this step made a vApp.
    async fn finish_new_vapp(&self, made: &Step) {
        let is_vapp = |it: &Object| it.attributes.entries().contains_key("vm_names");
        if made.operation == Operation::Create && made.object.as_ref().is_some_and(is_vapp) {
            let mut finish = made.clone();
            finish.operation = Operation::Finish;
            self.harness.run(&mut finish).await.unwrap();
        }
    }

    /// Tries steps as the planner would: again for as long as that could help.
    async fn persist(&self, steps: &mut [Step], undo: bool) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for _ in 0..5 {
            outcomes = if undo {
                self.harness.undo_batch(steps).await
            } else {
                self.harness.run_batch(steps).await
            };
            if !outcomes.iter().any(|it| {
                it.as_ref()
                    .is_err_and(|failure| failure.kind != FailureKind::Failed)
            }) {
                break;
            }
        }
        outcomes
    }

    /// The steps that make a pool's VMs, once its vApp and network are there.
    async fn pool(&self, size: usize) -> Vec<Step> {
        self.apply(
            "vcd_vapp",
            None,
            &json!({"name": "pool", "description": "nodes", "metadata": {"k": "v"}}),
        )
        .await;
        self.apply(
            "vcd_vapp_org_network",
            None,
            &json!({"vapp_name": "pool", "org_network_name": "routed"}),
        )
        .await;
        let mut steps = Vec::new();
        for index in 0..size {
            let body = node(&format!("node-{index}"), json!({"vapp_name": "pool"}));
            steps.push(
                self.step(
                    Operation::Create,
                    &self.subject("vcd_vapp_vm", None, Some(&body)),
                )
                .await,
            );
        }
        steps
    }

    fn inject(&self, when: Matcher, effect: Effect) -> FaultHandle {
        self.lab.inject(Fault { when, effect })
    }

    /// All that exists, but for how often each VM has booted.
    async fn world(&self) -> VcdSnapshot {
        self.lab.settled().await;
        let mut world = self.lab.snapshot().vcd;
        for vm in world
            .vapps
            .values_mut()
            .flat_map(|vapp| vapp.vms.values_mut())
        {
            (vm.boots, vm.first_boot) = (0, None);
        }
        world
    }
}
