use underpin_executor::Presence;

use super::*;

fn clones() -> Matcher {
    Matcher::writes().path("/clone$").unwrap().nth(1)
}

/// Someone else's VM, made at `id` with a store of their own.
async fn intrude(bench: &Bench, id: u32) {
    let body = web(json!({"name": "intruder", "vmid": id, "ipconfig0": null}));
    bench
        .other(json!({}), &[])
        .apply(&bench.subject(None, Some(body)))
        .await
        .unwrap();
}

#[tokio::test]
async fn an_id_that_someone_takes_meanwhile_is_left_to_them() {
    for undo in [false, true] {
        let bench = Bench::new().await;
        let mut step = bench
            .step(Operation::Create, None, Some(web(json!({}))))
            .await;
        bench.inject(clones(), Effect::DropRequest);
        bench.harness.run(&mut step).await.unwrap_err();
        intrude(&bench, 101).await;
        let theirs = bench.vm(101);

        bench.persist(&mut step, undo).await.unwrap();
        assert_eq!(bench.vm(101), theirs);
        assert_eq!(bench.world().guests.contains_key(&102), !undo);
    }
}

#[tokio::test]
async fn a_race_for_an_id_is_lost_gracefully() {
    let bench = Bench::new().await;
    let mut step = bench
        .step(Operation::Create, None, Some(web(json!({}))))
        .await;
    let held = bench.inject(clones(), Effect::HoldBefore);
    let (outcome, ()) = tokio::join!(bench.harness.run(&mut step), async {
        held.reached().await;
        intrude(&bench, 101).await;
        held.release();
    });
    outcome.unwrap();
    assert_eq!(
        [bench.setting(101, "name"), bench.setting(102, "name")],
        ["intruder", "web"]
    );
}

#[tokio::test]
async fn a_clone_that_lands_after_its_rollback_is_swept() {
    let bench = Bench::new().await;
    let start = bench.world();
    let mut step = bench
        .step(Operation::Create, None, Some(web(json!({}))))
        .await;
    // Leaves the checkpoint that the abandoned attempt below then starts from.
    bench.inject(clones(), Effect::DropRequest);
    bench.harness.run(&mut step).await.unwrap_err();
    let held = bench.inject(clones(), Effect::HoldBefore);
    tokio::select! {
        _ = bench.harness.run(&mut step) => panic!("the clone is held"),
        () = held.reached() => {}
    }
    bench.harness.undo(&mut step).await.unwrap();
    held.release();
    bench.lab.settled().await;

    assert_eq!(
        bench.harness.sweep(&step, None).await.unwrap(),
        ["VM 101 on pve2"]
    );
    assert_eq!(bench.world(), start);
}

#[tokio::test]
async fn a_sweep_spares_the_vm_that_was_kept() {
    let bench = Bench::new().await;
    let mut step = bench
        .step(Operation::Create, None, Some(web(json!({"desc": null}))))
        .await;
    let kept = bench.harness.run(&mut step).await.unwrap().object;
    assert_eq!(bench.setting(101, "description"), "");
    assert!(
        bench
            .harness
            .sweep(&step, kept.as_ref())
            .await
            .unwrap()
            .is_empty()
    );
    assert_eq!(bench.setting(101, "name"), "web");
}

#[tokio::test]
async fn a_stranger_at_our_id_is_never_touched() {
    let bench = Bench::new().await;
    let object = bench.apply(None, web(json!({}))).await;
    let mut update = bench
        .step(
            Operation::Update,
            Some(&object),
            Some(web(json!({"cores": 4}))),
        )
        .await;
    let mut delete = bench.step(Operation::Delete, Some(&object), None).await;
    bench.harness.run(&mut delete.clone()).await.unwrap();
    assert_eq!(
        bench.plan(Some(&object), web(json!({}))).await.presence,
        Presence::Absent
    );

    intrude(&bench, 101).await;
    let world = bench.world();
    let comparison = bench.plan(Some(&object), web(json!({}))).await;
    assert_eq!(
        (comparison.presence, comparison.action),
        (Presence::Foreign, Action::Create)
    );
    bench.harness.run(&mut update).await.unwrap_err();
    bench.harness.run(&mut delete).await.unwrap();
    assert_eq!(bench.world(), world);
}

#[tokio::test]
async fn a_vm_that_cannot_be_read_is_not_absent() {
    let bench = Bench::new().await;
    let object = bench.apply(None, web(json!({}))).await;
    let mut delete = bench.step(Operation::Delete, Some(&object), None).await;
    let mut is_unreachable = async || {
        assert_eq!(
            bench.plan(Some(&object), web(json!({}))).await.presence,
            Presence::Unreachable
        );
        bench.harness.run(&mut delete).await.unwrap_err();
    };
    bench.lab.set_node_online("pve2", false);
    is_unreachable().await;
    bench.lab.set_node_online("pve2", true);
    bench.inject(
        Matcher::any().path("/qemu/101").unwrap(),
        Effect::Refuse { status: 403 },
    );
    is_unreachable().await;
}

#[tokio::test]
async fn an_import_finds_the_vm_by_its_number_and_takes_its_origin_as_met() {
    let bench = Bench::new().await;
    bench.apply(None, web(json!({}))).await;
    let import = |id, body| bench.harness.import("proxmox_vm_qemu", id, body);
    let body = web(json!({"clone": "long-gone", "full_clone": true}));
    let object = import("pve1/qemu/101", body.clone()).await.unwrap();
    bench.assert_settled(&object, body).await;

    let other_name = import("101", web(json!({"name": "db"}))).await.unwrap_err();
    assert_eq!(other_name.argument.to_string(), "name");
    assert_eq!(
        import("555", web(json!({}))).await.unwrap_err().summary,
        "there is no VM 555"
    );
}

#[tokio::test]
async fn an_id_that_another_vm_pins_is_spared() {
    let bench = Bench::new().await;
    let mut step = bench
        .step(Operation::Create, None, Some(web(json!({}))))
        .await;
    bench
        .plan(None, web(json!({"name": "db", "vmid": 101})))
        .await;
    assert_eq!(
        bench.harness.run(&mut step).await.unwrap().summary,
        "VM 102 on pve2"
    );
}
