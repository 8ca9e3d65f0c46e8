//! Updates, pending changes and disks.

use super::*;

#[tokio::test]
async fn values_come_back_normalised() {
    let rig = Rig::new().await;
    let sent = [
        ("tags", "Web db,web"),
        ("description", "two\nlines \n"),
        ("cipassword", "secret"),
        (
            "net0",
            "tag=5,model=virtio,firewall=on,macaddr=02:00:00:00:00:01,bridge=vmbr0",
        ),
        ("virtio1", "iothread=1,file=ssd:0.5,discard=on"),
        ("ide0", "ceph:cloudinit"),
        ("memory", "2048"),
    ];
    rig.configure(STOPPED, &sent).await.data();
    let config = rig.get(&format!("{STOPPED}/config")).await;
    assert_eq!(
        sent.map(|(key, _)| config[key].clone()),
        [
            "db;web",
            "two\nlines",
            "**********",
            "virtio=02:00:00:00:00:01,bridge=vmbr0,firewall=1,tag=5",
            "ssd:vm-101-disk-0,discard=on,iothread=1,size=512M",
            "ceph:vm-101-cloudinit,media=cdrom",
            "2048",
        ]
    );
    let second = rig.configure(STOPPED, &[("ide2", "ceph:cloudinit")]).await;
    second.refused(500, "ide2 - cloud-init drive is already attached at 'ide0'");
}

#[tokio::test]
async fn a_running_guest_takes_some_changes_only_after_a_restart() {
    let rig = Rig::new().await;
    rig.configure(
        RUNNING,
        &[
            ("memory", "2048"),
            ("cores", "2"),
            ("name", "renamed"),
            ("ciuser", "ops"),
        ],
    )
    .await
    .data();
    assert_eq!(
        json!(rig.guest(100).pending),
        json!({ "cores": 2, "memory": "2048" })
    );
    assert_eq!(
        rig.get(&format!("{RUNNING}/config")).await["memory"],
        "2048"
    );
    assert_eq!(
        rig.get(&format!("{RUNNING}/config?current=1")).await["memory"],
        "1024"
    );
    let pending = rig.get(&format!("{RUNNING}/pending")).await;
    assert!(
        pending
            .as_array()
            .unwrap()
            .contains(&json!({ "key": "memory", "value": "1024", "pending": "2048" }))
    );
    assert_eq!(
        rig.get(&format!("{RUNNING}/cloudinit")).await[0],
        json!({ "key": "ciuser", "pending": "ops" })
    );
    rig.send("PUT", &format!("{RUNNING}/cloudinit"), &[])
        .await
        .data();
    assert_eq!(
        rig.get(&format!("{RUNNING}/cloudinit")).await[0],
        json!({ "key": "ciuser", "value": "ops" })
    );

    rig.configure(RUNNING, &[("revert", "cores")]).await.data();
    assert_eq!(rig.power(RUNNING, "reboot").await, "OK");
    let guest = rig.guest(100);
    assert_eq!(
        (
            &guest.config["memory"],
            guest.config.get("cores"),
            guest.boots
        ),
        (&json!("2048"), None, 1)
    );
}

#[tokio::test]
async fn a_failed_hot_plug_is_a_400_after_the_other_keys_took_effect() {
    let rig = Rig::new().await;
    let reply = rig
        .configure(RUNNING, &[("net0", "virtio,bridge=gone"), ("onboot", "1")])
        .await;
    assert_eq!(
        (reply.status, &reply.body["errors"]["net0"]),
        (
            400,
            &json!("hotplug problem - bridge 'gone' does not exist")
        )
    );
    assert_eq!(rig.guest(100).config["onboot"], 1);
    assert!(rig.guest(100).pending.contains_key("net0"));
}

#[tokio::test]
async fn an_error_midway_leaves_earlier_keys_pending() {
    let rig = Rig::new().await;
    assert_eq!(
        rig.configure(STOPPED, &[("cores", "2"), ("scsi1", "ceph:vm-101-disk-9")])
            .await
            .status,
        500
    );
    assert_eq!(json!(rig.guest(101).pending), json!({ "cores": 2 }));
}

#[tokio::test]
async fn a_digest_makes_an_allocation_safe_to_replay() {
    let rig = Rig::new().await;
    let digest = rig.get(&format!("{STOPPED}/config")).await["digest"].clone();
    let guarded = [("scsi1", "ceph:1"), ("digest", digest.as_str().unwrap())];
    assert_eq!(
        rig.run("POST", &format!("{STOPPED}/config"), &guarded)
            .await,
        "OK"
    );
    rig.configure(STOPPED, &guarded)
        .await
        .refused(500, "checksum mismatch (file change by other user?)");

    rig.configure(STOPPED, &guarded[..1]).await.data();
    let config = rig.guest(101).config;
    assert_eq!(
        [&config["scsi1"], &config["unused0"]],
        ["ceph:vm-101-disk-2,size=1G", "ceph:vm-101-disk-1"]
    );
}

#[tokio::test]
async fn detaching_a_disk_is_reversible_and_unlinking_it_is_not() {
    let rig = Rig::new().await;
    let before = rig.lab.snapshot();
    rig.configure(STOPPED, &[("delete", "scsi0")]).await.data();
    assert_eq!(rig.guest(101).config["unused0"], "ceph:vm-101-disk-0");
    rig.configure(STOPPED, &[("scsi0", "ceph:vm-101-disk-0,size=99G")])
        .await
        .data();
    assert_eq!(rig.lab.snapshot(), before);

    rig.send(
        "PUT",
        &format!("{STOPPED}/unlink"),
        &[("idlist", "scsi0"), ("force", "1")],
    )
    .await
    .data();
    assert_eq!(
        rig.get("/nodes/a/storage/ceph/content?vmid=101").await,
        json!([])
    );
    assert_eq!(json!(rig.guest(101).config), json!({ "name": "down" }));
}

#[tokio::test]
async fn an_unused_alias_of_the_live_disk_cannot_be_deleted() {
    let alias = "ceph:base-9000-disk-0/vm-101-disk-0";
    let rig = Rig::with(|world| world["guests"][2]["config"]["unused0"] = alias.into()).await;
    let reply = rig.configure(STOPPED, &[("delete", "unused0")]).await;
    reply.refused(
        500,
        &format!("unable to delete '{alias}' - volume is still in use (snapshot?)"),
    );
}

#[tokio::test]
async fn the_boot_order_follows_the_devices() {
    let rig = Rig::new().await;
    rig.configure(STOPPED, &[("boot", "order=net0")])
        .await
        .refused(500, "invalid bootorder: device 'net0' does not exist'");
    rig.configure(STOPPED, &[("boot", "order=scsi0;net0"), ("net0", "virtio")])
        .await
        .data();
    rig.configure(STOPPED, &[("delete", "net0"), ("cdrom", "none")])
        .await
        .data();
    assert_eq!(rig.guest(101).config["boot"], "order=scsi0;ide2");
}

#[tokio::test]
async fn disks_grow_and_move_but_never_shrink() {
    let rig = Rig::new().await;
    for (size, exit) in [
        ("8G", "OK"),
        ("+512M", "OK"),
        ("8G", "shrinking disks is not supported"),
    ] {
        assert_eq!(
            rig.run(
                "PUT",
                &format!("{STOPPED}/resize"),
                &[("disk", "scsi0"), ("size", size)]
            )
            .await,
            exit
        );
    }
    assert_eq!(
        rig.run(
            "POST",
            &format!("{STOPPED}/move_disk"),
            &[("disk", "scsi0"), ("storage", "ssd")]
        )
        .await,
        "OK"
    );
    let config = rig.guest(101).config;
    assert_eq!(
        [&config["scsi0"], &config["unused0"]],
        ["ssd:vm-101-disk-0,size=8704M", "ceph:vm-101-disk-0"]
    );
}
