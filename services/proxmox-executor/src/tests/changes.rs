use underpin_executor::{Impact, Severity};
use underpin_lab::GuestStatus;
use underpin_values::{Path, Type, Value};

use super::*;

fn labels(comparison: &Comparison) -> Vec<(&str, Impact)> {
    let differences = comparison.differences.iter();
    differences
        .map(|it| (it.argument.as_str(), it.impact))
        .collect()
}

fn loss(comparison: &Comparison, operation: Operation) -> &str {
    &comparison
        .work
        .iter()
        .find(|work| work.operation == operation)
        .unwrap()
        .irreversible
}

#[tokio::test]
async fn a_clone_is_made_as_declared_and_destroyed_without_a_trace() {
    let bench = Bench::with(json!({"resources_lag_ms": 600_000})).await;
    let start = bench.world();
    let body = web(json!({
        "agent": 1, "tags": "Web, eu", "sshkeys": format!("\u{feff}{KEY}\r\n\r\n"), "cipassword": "hunter2hunter2",
        "boot": "order=virtio0;net0", "bootdisk": "virtio0", "startup": "order=2,up=5", "balloon": 512,
        "serial": {"id": 0, "type": "socket"}, "vga": {"type": "serial0", "memory": 0},
        "network": {"model": "virtio", "bridge": "vmbr1", "tag": 5, "macaddr": "repeatable", "queues": -1},
    }));
    let object = bench.apply(None, body.clone()).await;

    let vm = bench.vm(101);
    assert_eq!(
        (&*vm.node, vm.status, vm.pool.as_deref(), vm.boots),
        ("pve2", GuestStatus::Running, Some("shop"), 1)
    );
    assert_eq!(bench.setting(101, "description").trim(), "The shop; a=b+c");
    assert_eq!(
        bench.setting(101, "virtio0"),
        "ceph:base-9000-disk-0/vm-101-disk-0,size=4G"
    );
    assert_eq!(
        bench.setting(101, "net0"),
        "virtio=00:18:59:00:0C:A0,bridge=vmbr1,tag=5"
    );
    assert_eq!(bench.setting(101, "boot"), "order=virtio0;net0");
    assert!(bench.setting(101, "ide2").contains("cloudinit"));
    assert_eq!(object.attributes.get("id").as_str(), Some("pve2/qemu/101"));
    assert_eq!(
        object.attributes.get("ssh_host").as_str(),
        Some("192.0.2.5")
    );

    bench.lab.clear_requests();
    bench.assert_settled(&object, body).await;
    assert_eq!(
        bench.lab.requests().len(),
        2,
        "the listing, and one for the VM"
    );

    let removal = bench.subject(Some(&object), None);
    assert!(
        loss(&bench.harness.plan(&removal).await, Operation::Delete).contains("vm-101-disk-0 (4G)")
    );
    bench.harness.apply(&removal).await.unwrap();
    assert_eq!(bench.world(), start);

    let successor = bench.apply(None, web(json!({}))).await;
    assert_eq!(
        successor.attributes.get("vmid").as_u64(),
        Some(102),
        "no id is used twice"
    );
}

#[tokio::test]
async fn a_full_clone_reaches_another_node_storage_and_bus() {
    let bench = Bench::new().await;
    bench
        .apply(
            None,
            web(json!({"clone": "local-scsi", "full_clone": true})),
        )
        .await;
    assert_eq!(bench.vm(101).node, "pve2");
    assert_eq!(bench.setting(101, "virtio0"), "ceph:vm-101-disk-0,size=4G");
    assert!(bench.setting(101, "boot").starts_with("order=virtio0"));
    assert_eq!(
        bench.setting(101, "unused0") + &bench.setting(101, "scsi0"),
        ""
    );

    let local = merged(disk("3G"), json!({"storage": "thin"}));
    bench
        .apply(
            None,
            web(json!({"name": "db", "full_clone": true, "disk": local, "ipconfig0": null})),
        )
        .await;
    assert_eq!(bench.setting(102, "virtio0"), "thin:vm-102-disk-0,size=3G");
}

#[tokio::test]
async fn a_vm_can_be_made_from_an_image_and_left_stopped() {
    let bench = Bench::new().await;
    bench
        .apply(
            None,
            web(json!({"clone": null, "iso": "local:iso/debian.iso", "oncreate": false})),
        )
        .await;
    assert_eq!(bench.vm(101).status, GuestStatus::Stopped);
    assert!(
        bench
            .setting(101, "ide2")
            .starts_with("local:iso/debian.iso")
    );
    assert!(bench.setting(101, "boot").contains("virtio0"));
}

#[tokio::test]
async fn only_a_change_that_needs_it_restarts_the_vm() {
    let bench = Bench::new().await;
    let object = bench.apply(None, web(json!({}))).await;

    let respelled =
        web(json!({"disk": disk("4096M"), "clone_wait": 15, "ssh_user": "root", "args": ""}));
    assert_eq!(
        bench.plan(Some(&object), respelled).await.action,
        Action::None
    );

    let live = json!({"tags": "a", "pool": "spare", "target_node": "pve1", "hastate": "started",
                      "disk": [disk("4G"), disk("1G")]});
    assert_eq!(
        bench.plan(Some(&object), web(live.clone())).await.impact,
        Impact::Live
    );
    let object = bench.apply(Some(&object), web(live)).await;
    let vm = bench.vm(101);
    assert_eq!(
        (&*vm.node, vm.pool.as_deref(), vm.ha_state.as_deref()),
        ("pve1", Some("spare"), Some("started"))
    );

    let object = bench.apply(Some(&object), web(json!({}))).await;
    assert_eq!(
        bench.setting(101, "tags"),
        "",
        "what is no longer declared returns to its default"
    );
    assert!(
        bench.setting(101, "unused0").contains("vm-101-disk-1"),
        "a removed disk keeps its data"
    );
    let boots = bench.vm(101).boots;

    let bigger = web(json!({"memory": 2048}));
    assert_eq!(
        labels(&bench.plan(Some(&object), bigger.clone()).await),
        [("memory", Impact::Restart)]
    );
    let mut unapproved = bench
        .step(Operation::Update, Some(&object), Some(bigger.clone()))
        .await;
    unapproved.approved = Impact::Live;
    let before = bench.world();
    bench.harness.run(&mut unapproved).await.unwrap_err();
    assert_eq!(bench.world(), before);

    let object = bench.apply(Some(&object), bigger).await;
    assert_eq!(
        (bench.setting(101, "memory").as_str(), bench.vm(101).boots),
        ("2048", boots + 1)
    );

    let object = bench
        .apply(
            Some(&object),
            web(json!({"memory": 4096, "automatic_reboot": false})),
        )
        .await;
    assert_eq!(
        (bench.vm(101).pending.len(), bench.vm(101).boots),
        (1, boots + 1)
    );
    assert_eq!(
        object.attributes.get("reboot_required").as_bool(),
        Some(true)
    );
}

#[tokio::test]
async fn growth_waits_for_the_commit_and_shrinking_is_refused() {
    let bench = Bench::new().await;
    let object = bench.apply(None, web(json!({}))).await;
    let grown = web(json!({"disk": disk("8G")}));
    assert!(
        loss(
            &bench.plan(Some(&object), grown.clone()).await,
            Operation::Finish
        )
        .contains("grows to 8G")
    );
    let mut update = bench
        .step(Operation::Update, Some(&object), Some(grown.clone()))
        .await;
    bench.harness.run(&mut update).await.unwrap();
    assert!(bench.setting(101, "virtio0").ends_with("size=4G"));

    let object = bench.apply(Some(&object), grown).await;
    assert!(bench.setting(101, "virtio0").ends_with("size=8G"));
    let shrunk = bench.plan(Some(&object), web(json!({}))).await;
    assert_eq!(
        shrunk.first_error().unwrap().argument.to_string(),
        "disk[0].size"
    );
}

#[tokio::test]
async fn drift_is_marked_and_a_move_is_only_a_note() {
    let bench = Bench::new().await;
    let object = bench.apply(None, web(json!({}))).await;
    // What someone else does behind the state's back.
    bench
        .apply(
            Some(&object),
            web(json!({"cores": 4, "tags": "theirs", "target_node": "pve1"})),
        )
        .await;

    let mut subject = bench.subject(Some(&object), Some(web(json!({"desc": "new"}))));
    let comparison = bench.harness.plan(&subject).await;
    let drift: Vec<_> = comparison
        .differences
        .iter()
        .map(|it| (&*it.argument, it.drift))
        .collect();
    assert_eq!(drift, [("cores", true), ("desc", false)]);
    assert!(
        comparison
            .problems
            .iter()
            .any(|it| it.severity == Severity::Note && it.summary.contains("moved"))
    );

    subject.ignored.paths = vec![Path::attribute("cores")];
    assert_eq!(
        labels(&bench.harness.plan(&subject).await),
        [("desc", Impact::Live)]
    );

    bench.apply(Some(&object), web(json!({}))).await;
    assert_eq!(
        [
            bench.setting(101, "cores"),
            bench.setting(101, "tags"),
            bench.vm(101).node
        ],
        ["2", "theirs", "pve1"]
    );
}

#[tokio::test]
async fn an_unknown_value_gets_the_worst_label_it_could_cause() {
    let bench = Bench::new().await;
    let object = bench.apply(None, web(json!({}))).await;
    for (argument, impact) in [
        ("desc", Impact::Live),
        ("ipconfig0", Impact::Restart),
        ("clone", Impact::Replace),
    ] {
        let mut subject = bench.subject(Some(&object), Some(web(json!({}))));
        subject.config = subject
            .config
            .map(|body| body.with(argument, Value::unknown(Type::String)));
        let comparison = bench.harness.plan(&subject).await;
        assert_eq!(
            (comparison.first_error(), labels(&comparison)),
            (None, vec![(argument, impact)])
        );
    }
}

#[tokio::test]
async fn a_creation_argument_replaces_the_vm() {
    let bench = Bench::new().await;
    let object = bench.apply(None, web(json!({}))).await;
    let full = web(json!({"full_clone": true}));
    assert_eq!(
        labels(&bench.plan(Some(&object), full.clone()).await),
        [("full_clone", Impact::Replace)]
    );
    bench.apply(Some(&object), full).await;
    assert!(!bench.world().guests.contains_key(&101));
    assert_eq!(bench.setting(102, "name"), "web");
}

#[tokio::test]
async fn a_password_logs_in_once() {
    let mut bench = Bench::new().await;
    let login = json!({"pm_user": "root@pam", "pm_password": "underpin-lab"});
    bench.harness = bench.other(login, &[("PM_API_TOKEN_ID", "")]);
    bench.apply(None, web(json!({"args": "-no-reboot"}))).await;
    assert_eq!(bench.setting(101, "args"), "-no-reboot");
    assert_eq!(
        bench
            .lab
            .requests()
            .iter()
            .filter(|it| it.path.ends_with("/ticket"))
            .count(),
        1
    );

    bench.inject(Matcher::any().nth(1), Effect::Refuse { status: 401 });
    let comparison = bench.plan(None, web(json!({"name": "db"}))).await;
    assert_eq!(
        comparison.first_error(),
        None,
        "an expired ticket is replaced"
    );
}
