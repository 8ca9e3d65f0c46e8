//! Tasks and what they leave behind.

use super::*;

#[tokio::test]
async fn a_failed_recompose_keeps_the_share_that_the_world_says() {
    for (share, ending, vms) in [
        ("none", "error", 1),
        ("some", "aborted", 3),
        ("all", "canceled", 4),
    ] {
        let rig =
            Rig::new(json!({ "failed_recompose_keeps": share, "failed_task_status": ending }))
                .await;
        rig.strike_next_write(Effect::FailTask);
        let body = rig.additions(&["a", "b", "c"]).await;
        let task = rig
            .run(&rig.recompose_url().await, "recomposeVAppParams", body)
            .await;
        assert_eq!(
            (
                task.attribute("status"),
                rig.lab.snapshot().vcd.vms().count()
            ),
            (Some(ending), vms)
        );
    }
}

#[tokio::test]
async fn a_recompose_keeps_the_vapps_vms_busy() {
    let rig = Rig::new(json!({})).await;
    let held = rig.strike_next_write(Effect::HoldTask);
    let body = rig.additions(&["a"]).await;
    let (_, task) = rig
        .post(&rig.recompose_url().await, "recomposeVAppParams", body)
        .await;
    let undeploy = rig.href("vm", "db").await + "/action/undeploy";
    let (_, error) = rig
        .post(
            &undeploy,
            "undeployVAppParams",
            element("UndeployVAppParams"),
        )
        .await;
    assert_eq!(error.attribute("minorErrorCode"), Some("BUSY_ENTITY"));
    let id = task.attribute("id").unwrap().replace("urn:vcloud:", "");
    let blocker = format!("VDC_RECOMPOSE_VAPP(com.vmware.vcloud.entity.{id})");
    assert!(error.attribute("message").unwrap().contains(&blocker));

    held.release();
    rig.lab.settled().await;
    rig.run(
        &undeploy,
        "undeployVAppParams",
        element("UndeployVAppParams"),
    )
    .await;
    assert!(!rig.lab.snapshot().vcd.vm("db").unwrap().powered_on);
}

#[tokio::test]
async fn a_running_vm_grows_its_disk_but_not_its_memory() {
    let rig = Rig::new(json!({})).await;
    let href = rig.href("vm", "db").await;
    let url = format!("{href}/action/reconfigureVm");
    let spec = rig
        .get(&href)
        .await
        .1
        .find("VmSpecSection")
        .unwrap()
        .clone();
    let vm = element("Vm")
        .set("name", "db")
        .with(spec.set("Modified", true))
        .into_document("");
    let edited = |from, to| Element::parse(vm.replace(from, to).as_bytes()).unwrap();

    assert_eq!(
        rig.run(&url, "vm", edited("", ""))
            .await
            .attribute("status"),
        Some("error")
    );
    rig.run(&url, "vm", edited(">10240<", ">20480<")).await;
    let mut more_memory = edited(">1024<", ">2048<");
    more_memory.children[0]
        .children
        .retain(|child| child.name != "DiskSection");
    assert_eq!(rig.post(&url, "vm", more_memory).await.0, 400);

    let db = rig.lab.snapshot().vcd.vm("db").unwrap().clone();
    assert_eq!(
        (db.settings.disks[0].size_mb, db.settings.memory_mb),
        (20480, 1024)
    );
    assert_eq!(db.first_boot.unwrap().disks[0].size_mb, 10240);
}

#[tokio::test]
async fn a_replayed_standalone_create_makes_a_second_vm() {
    let rig = Rig::new(json!({})).await;
    let before = rig.lab.snapshot();
    let nic = element("NetworkConnection")
        .set("network", "routed")
        .with(leaf("NetworkConnectionIndex", 0))
        .with(leaf("IsConnected", true))
        .with(leaf("IpAddressAllocationMode", "POOL"));
    let item = element("SourcedVmTemplateItem")
        .with(element("Source").set("href", rig.href("vm", "ubuntu").await))
        .with(
            element("VmTemplateInstantiationParams")
                .with(section("NetworkConnectionSection", "").with(nic)),
        );
    let body = element("InstantiateVmTemplateParams")
        .set("name", "solo")
        .with(item);
    for _ in 0..2 {
        rig.run(
            &rig.vdc("action/instantiateVmTemplate"),
            "instantiateVmTemplateParams",
            body.clone(),
        )
        .await;
    }
    assert_eq!(rig.lab.snapshot().vcd.addresses["routed"].len(), 3);
    for _ in 0..2 {
        rig.send(rig.http.delete(rig.href("vm", "solo").await))
            .await;
        rig.lab.settled().await;
    }
    assert_eq!(rig.lab.snapshot(), before);
}

#[tokio::test]
async fn an_independent_disk_is_deleted_only_once_detached() {
    let rig = Rig::new(json!({})).await;
    let before = rig.lab.snapshot();
    let body =
        element("DiskCreateParams").with(element("Disk").set("name", "data").set("sizeMb", 512));
    let (status, disk) = rig.post(&rig.vdc("disk"), "diskCreateParams", body).await;
    assert!(status == 201 && disk.find("Tasks/Task").is_some());
    rig.lab.settled().await;

    let (href, vm) = (disk.attribute("href").unwrap(), rig.href("vm", "db").await);
    let params = element("DiskAttachOrDetachParams").with(element("Disk").set("href", href));
    for (action, status) in [("attach", 400), ("detach", 202)] {
        rig.run(
            &format!("{vm}/disk/action/{action}"),
            "diskAttachOrDetachParams",
            params.clone(),
        )
        .await;
        assert_eq!(rig.send(rig.http.delete(href)).await.0, status);
    }
    rig.lab.settled().await;
    assert_eq!(rig.lab.snapshot(), before);
}
