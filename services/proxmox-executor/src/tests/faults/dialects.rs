//! The sweeps for what only Telmate 3 and bpg can ask for.

use super::*;

/// Each node has a storage that the other lacks.
fn cluster() -> Json {
    let template = |vmid: u32, config: Json| json!({"vmid": vmid, "node": "pve1", "config": merged(json!({"template": 1}), config)});
    json!({
        "storages": [
            {"id": "ceph", "type": "rbd", "shared": true},
            {"id": "left", "type": "lvmthin", "nodes": ["pve1"]},
            {"id": "right", "type": "lvmthin", "nodes": ["pve2"]},
            {"id": "local", "type": "dir", "content": ["iso", "import"],
             "volumes": ["iso/debian.iso", "import/debian.qcow2"]},
        ],
        "guests": [
            {"vmid": 100, "node": "pve2", "status": "running", "config": {"name": "theirs"}},
            template(9000, json!({
                "name": "guarded", "protection": 1, "boot": "order=scsi0",
                "scsi0": "left:base-9000-disk-0,size=2G", "scsi1": "left:base-9000-disk-1,size=1G",
                "ide0": "left:vm-9000-cloudinit,media=cdrom", "ide3": "local:iso/debian.iso,media=cdrom",
            })),
        ],
    })
}

fn bpg_disk(interface: &str, size: u32) -> Json {
    json!({"interface": interface, "datastore_id": "ceph", "size": size})
}

fn imported(interface: &str) -> Json {
    merged(
        bpg_disk(interface, 20),
        json!({"import_from": "local:import/debian.qcow2"}),
    )
}

fn bpg(operation: Operation, from: Json, to: Json) -> Case {
    let base = json!({
        "name": "web", "node_name": "pve1", "migrate": true, "boot_order": ["scsi0"],
        "disk": [bpg_disk("scsi0", 4), bpg_disk("scsi1", 1)],
        "initialization": {"datastore_id": "ceph", "interface": "ide2"},
    });
    let from = merged(base, from);
    Case {
        dialect: "bpg",
        cluster: cluster(),
        is_brief: true,
        operation,
        to: Some(merged(from.clone(), to)),
        from: (operation != Operation::Create).then_some(from),
    }
}

#[track_caller]
fn assert_power(bench: &Bench, status: GuestStatus, boots: u32) {
    let vm = bench.vm(101);
    assert_eq!((vm.status, vm.boots, vm.pending.len()), (status, boots, 0));
}

#[tokio::test]
async fn a_protected_template_is_stripped_on_its_way_to_another_node() {
    let slot = |kind: &str, settings: Json| json!({kind: settings});
    let body = json!({
        "name": "web", "target_node": "pve2", "clone_id": 9000, "protection": true,
        "smbios": {"uuid": "5b0f710f-4a1c-4d5e-9a53-0c6d3e1f7a22"},
        "disks": {
            "scsi": {"scsi0": slot("disk", json!({"storage": "right", "size": "4G"})),
                     "scsi1": slot("disk", json!({"storage": "right", "size": "1G"}))},
            "ide": {"ide2": slot("cloudinit", json!({"storage": "right"}))},
        },
    });
    let case = Case {
        dialect: "telmate-3",
        cluster: cluster(),
        is_brief: true,
        ..Case::of_web(Operation::Create, Some(body))
    };
    case.survives_every_mishap(|bench| {
        assert_power(bench, GuestStatus::Running, 1);
        let settings = ["protection", "ide0", "ide3"].map(|key| bench.setting(101, key));
        assert_eq!(settings, ["1", "", ""]);
        assert!(bench.setting(101, "smbios1").contains("5b0f710f"));
        let volumes = volumes(bench);
        assert!(volumes.len() == 3 && volumes.iter().all(|it| it.starts_with("right:")));
    })
    .await;
}

#[tokio::test]
async fn a_template_is_made_from_an_image() {
    let body = json!({
        "template": true, "smbios": {"family": "rack"}, "bios": "ovmf", "disk": imported("scsi0"),
        "efi_disk": {"datastore_id": "ceph"}, "tpm_state": {"datastore_id": "ceph"},
        "cdrom": {"file_id": "local:iso/debian.iso"},
    });
    let case = bpg(Operation::Create, body, json!({}));
    case.survives_every_mishap(|bench| {
        assert_power(bench, GuestStatus::Stopped, 0);
        assert_eq!(bench.setting(101, "template"), "1");
        assert!(bench.setting(101, "scsi0").contains("size=20G"));
        assert_eq!(volumes(bench).len(), 4);
    })
    .await;
}

#[tokio::test]
async fn the_boot_disk_and_the_cloud_init_drive_change_under_a_running_vm() {
    let edits = json!({
        "disk": [imported("sata0"), bpg_disk("scsi1", 1)], "boot_order": ["sata0"],
        "initialization": {"datastore_id": "ceph", "interface": "ide0"},
    });
    let case = bpg(Operation::Update, json!({}), edits);
    case.survives_every_mishap(|bench| {
        assert_power(bench, GuestStatus::Running, 2);
        assert!(bench.setting(101, "sata0").contains("size=20G"));
        assert!(bench.setting(101, "ide0").contains("cloudinit"));
        assert_eq!(bench.setting(101, "unused0"), "ceph:vm-101-disk-0");
    })
    .await;
}

#[tokio::test]
async fn a_protected_vm_gets_a_disk_and_another_node() {
    let disks = [
        bpg_disk("scsi0", 4),
        bpg_disk("scsi1", 1),
        bpg_disk("scsi2", 2),
    ];
    let edits = json!({"node_name": "pve2", "disk": disks});
    let case = bpg(Operation::Update, json!({"protection": true}), edits);
    case.survives_every_mishap(|bench| {
        assert_power(bench, GuestStatus::Running, 1);
        assert_eq!((&*bench.vm(101).node, volumes(bench).len()), ("pve2", 4));
    })
    .await;
}

#[tokio::test]
async fn power_changes_along_with_settings() {
    let edits = |started: bool| json!({"started": started, "cpu": {"cores": 2}});
    let stop = bpg(Operation::Update, json!({}), edits(false));
    stop.survives_every_mishap(|bench| assert_power(bench, GuestStatus::Stopped, 1))
        .await;
    let start = bpg(Operation::Update, json!({"started": false}), edits(true));
    start
        .survives_every_mishap(|bench| assert_power(bench, GuestStatus::Running, 1))
        .await;
}

#[tokio::test]
async fn ha_stops_a_vm_without_a_restart() {
    let case = Case {
        from: Some(web(json!({"hastate": "started"}))),
        is_brief: true,
        ..Case::of_web(
            Operation::Update,
            Some(web(json!({"hastate": "disabled", "cores": 4}))),
        )
    };
    case.survives_every_mishap(|bench| assert_power(bench, GuestStatus::Stopped, 1))
        .await;
}

#[tokio::test]
async fn after_the_commit_one_disk_moves_and_one_is_freed() {
    let moved = merged(bpg_disk("scsi0", 8), json!({"datastore_id": "left"}));
    let case = bpg(
        Operation::Finish,
        json!({}),
        json!({"disk": moved, "protection": true}),
    );
    case.survives_every_mishap(|bench| {
        assert_eq!(
            volumes(bench),
            ["ceph:vm-101-cloudinit", "left:vm-101-disk-0"]
        );
        assert_eq!(bench.setting(101, "protection"), "1");
    })
    .await;
}

#[tokio::test]
async fn a_migration_that_renames_volumes_is_undone_with_the_right_ones() {
    let on = |storage: &str, interface: &str, size: u32| {
        merged(bpg_disk(interface, size), json!({"datastore_id": storage}))
    };
    let from = json!({"disk": [on("left", "scsi0", 4), on("left", "scsi1", 1)]});
    let to = json!({"node_name": "pve2", "disk": on("right", "scsi0", 4)});
    let case = bpg(Operation::Update, from, to);
    case.survives_every_mishap(|bench| {
        assert_eq!(bench.vm(101).node, "pve2");
        assert!(bench.setting(101, "unused0").starts_with("right:"));
    })
    .await;
}

#[tokio::test]
async fn root_imports_an_image_from_among_the_isos_by_its_path() {
    let disk = merged(
        bpg_disk("virtio0", 20),
        json!({"file_id": "local:iso/debian.iso"}),
    );
    let case = bpg(
        Operation::Create,
        json!({"disk": disk, "boot_order": null}),
        json!({}),
    );
    let bench = Bench::with(cluster()).await;
    let mut environment = bench.lab.environment();
    environment.remove("PROXMOX_VE_API_TOKEN");
    let login = json!({"username": "root@pam", "password": "underpin-lab"});
    let root = Harness::new(crate::executor(), "bpg", login, environment);
    let subject = root.subject("proxmox_virtual_environment_vm.web", None, case.to);
    root.apply(&subject).await.unwrap();
    assert!(bench.setting(101, "virtio0").contains("size=20G"));
    assert!(bench.setting(101, "boot").starts_with("order=virtio0"));
}
