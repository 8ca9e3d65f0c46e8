use futures::future::join_all;
use underpin_executor::Presence;

use super::*;

#[derive(Clone, Copy, Debug)]
enum Mishap {
    FailedTask,
    LostReply,
    Cut,
}

/// The lab as it is by default, and with the switches that bear on faults turned over.
fn settings() -> [Json; 2] {
    let other = json!({
        "failed_recompose_keeps": "all", "failed_compose_leaves_vapp": false, "failed_update_half_applies": true,
        "failed_task_status": "aborted", "parallel_vm_updates": true, "localised_messages": true,
        "hardware_at_creation": "ignored", "vm_spec_in_children": false, "power_state_status": 409,
        "opaque_standalone_links": true, "product_sections_merge": true,
    });
    [json!({}), other]
}

/// Strikes each write of a step in turn, and checks that the undo leaves the world as it was.
/// Where `resumes` says so, the step is first carried on to its end.
async fn strike_each_write(
    bench: &Bench,
    step: &Step,
    mishap: Mishap,
    resumes: impl Fn(u32) -> bool,
    claim: &str,
) {
    let before = bench.world().await;
    for nth in 1.. {
        let claim = format!(
            "{claim}, {mishap:?} at write {nth}, resumed: {}",
            resumes(nth)
        );
        let mut steps = [step.clone()];
        let when = Matcher::writes().nth(nth);
        let fault = match mishap {
            Mishap::FailedTask => Some(bench.inject(when, Effect::FailTask)),
            Mishap::LostReply => Some(bench.inject(when, Effect::LoseReply)),
            Mishap::Cut => {
                bench.harness.cut_after(nth as usize);
                None
            }
        };
        bench.harness.run_batch(&mut steps).await;
        let struck = fault.map_or(bench.harness.was_cut(), |fault| fault.hits() > 0);
        bench.lab.heal();
        if struck && resumes(nth) {
            let outcome = bench.persist(&mut steps, false).await.remove(0);
            outcome.unwrap_or_else(|failure| panic!("{claim}: {failure}"));
            bench.finish_new_vapp(&steps[0]).await;
            let world = bench.lab.snapshot().vcd;
            assert!(!format!("{world:?}").contains("[underpin:"), "{claim}");
            assert!(world.vms().count() <= before.vms().count() + 1, "{claim}");
        }
        let outcome = bench.persist(&mut steps, true).await.remove(0);
        outcome.unwrap_or_else(|failure| panic!("{claim}: undo: {failure}"));
        assert_eq!(bench.world().await, before, "{claim}");
        if !struck {
            return assert!(nth > 1, "{claim}: nothing was struck");
        }
    }
}

async fn sweep(mishap: Mishap) {
    let cases = itertools::iproduct!(settings().into_iter().zip(0..), samples());
    join_all(cases.map(async |((switches, turn), (kind, body, edits))| {
        // Each write is resumed under one setting, and given up under the other.
        let resumes = |nth: u32| nth % 2 == turn;
        let bench = Bench::with(switches).await;
        let create = bench
            .step(Operation::Create, &bench.subject(kind, None, Some(&body)))
            .await;
        strike_each_write(&bench, &create, mishap, resumes, &format!("create {kind}")).await;
        if kind == "vcd_vm" {
            // Once made, it is changed and parked as any VM is.
            return;
        }
        let made = bench.apply(kind, None, &body).await;
        let update = bench
            .step(
                Operation::Update,
                &bench.subject(kind, Some(&made), Some(&merged(body, edits))),
            )
            .await;
        strike_each_write(&bench, &update, mishap, resumes, &format!("update {kind}")).await;
        if crate::kinds::named(kind).unwrap().can_park() {
            let park = bench
                .step(Operation::Park, &bench.subject(kind, Some(&made), None))
                .await;
            strike_each_write(&bench, &park, mishap, resumes, &format!("park {kind}")).await;
        }
    }))
    .await;
}

#[tokio::test]
async fn any_task_may_fail() {
    sweep(Mishap::FailedTask).await;
}

#[tokio::test]
async fn any_reply_may_be_lost() {
    sweep(Mishap::LostReply).await;
}

#[tokio::test]
async fn the_worker_may_die_after_any_write() {
    sweep(Mishap::Cut).await;
}

#[tokio::test]
async fn a_delete_that_was_cut_short_is_finished() {
    join_all(samples().into_iter().map(async |(kind, body, _)| {
        let bench = Bench::new().await;
        let before = bench.world().await;
        let made = bench.apply(kind, None, &body).await;
        let mut delete = bench
            .step(Operation::Delete, &bench.subject(kind, Some(&made), None))
            .await;
        for writes in [1, 2, 2] {
            bench.harness.cut_after(writes);
            bench.harness.run(&mut delete).await.ok();
        }
        bench.harness.run(&mut delete).await.unwrap();
        assert_eq!(bench.world().await, before, "{kind}");
    }))
    .await;
}

#[tokio::test]
async fn a_recompose_that_fails_halfway_is_undone_or_completed() {
    for (keeps, resumes) in itertools::iproduct!(["none", "some", "all"], [false, true]) {
        let bench =
            Bench::with(json!({"failed_recompose_keeps": keeps, "failed_task_status": "canceled"}))
                .await;
        let mut steps = bench.pool(3).await;
        bench.inject(Matcher::writes().nth(1), Effect::FailTask);
        for outcome in bench.harness.run_batch(&mut steps).await {
            assert_eq!(outcome.unwrap_err().kind, FailureKind::Failed);
        }
        assert!(
            bench
                .persist(&mut steps, !resumes)
                .await
                .iter()
                .all(Result::is_ok)
        );
        let boots: Vec<_> = bench.lab.snapshot().vcd.vapps["pool"]
            .vms
            .values()
            .map(|vm| vm.boots)
            .collect();
        assert_eq!(
            boots,
            if resumes { vec![1; 3] } else { Vec::new() },
            "{keeps}"
        );
    }
}

#[tokio::test]
async fn a_create_that_lands_after_its_replay_is_swept() {
    let bench = Bench::new().await;
    let mut step = bench
        .step(
            Operation::Create,
            &bench.subject("vcd_vm", None, Some(&node("solo", json!({})))),
        )
        .await;
    bench.inject(Matcher::writes().nth(1), Effect::DropRequest);
    assert_eq!(
        bench.harness.run(&mut step).await.unwrap_err().kind,
        FailureKind::Unknown
    );
    let mut late = step.clone();
    let kept = bench.harness.run(&mut step).await.unwrap().object.unwrap();
    let settled = bench.world().await;

    bench.harness.cut_after(1);
    bench.harness.run(&mut late).await.unwrap_err();
    assert_eq!(bench.world().await.vms().count(), 3);
    assert_eq!(
        bench.harness.sweep(&step, Some(&kept)).await.unwrap().len(),
        1
    );
    assert_eq!(bench.world().await, settled);
}

#[tokio::test]
async fn a_namesake_that_appears_after_the_plan_is_left_alone() {
    for (kind, body, _) in samples() {
        let bench = Bench::new().await;
        let mut step = bench
            .step(Operation::Create, &bench.subject(kind, None, Some(&body)))
            .await;
        bench.apply(kind, None, &body).await;
        let theirs = bench.world().await;
        bench.harness.run(&mut step).await.ok();
        bench.harness.undo(&mut step).await.unwrap();
        assert_eq!(bench.harness.sweep(&step, None).await.unwrap(), [""; 0]);
        assert_eq!(bench.world().await, theirs, "{kind}");
    }
}

#[tokio::test]
async fn a_403_alone_does_not_mean_gone() {
    let bench = Bench::new().await;
    let body = json!({"name": "home"});
    let vapp = bench
        .harness
        .import("vcd_vapp", "acme.acme-vdc.home", body.clone())
        .await
        .unwrap();
    bench.inject(
        Matcher::any().path("/vApp/").unwrap(),
        Effect::Refuse { status: 403 },
    );
    assert_eq!(
        bench.plan("vcd_vapp", Some(&vapp), &body).await.presence,
        Presence::Unreachable
    );
}

#[tokio::test]
async fn a_vapp_that_holds_someone_elses_vm_is_not_deleted() {
    let bench = Bench::new().await;
    let before = bench.world().await;
    let vapp = bench
        .harness
        .import("vcd_vapp", "acme.acme-vdc.home", json!({"name": "home"}))
        .await
        .unwrap();
    let problem = bench
        .harness
        .apply(&bench.subject("vcd_vapp", Some(&vapp), None))
        .await
        .unwrap_err();
    assert_eq!(problem.summary, r#"the vApp "home" still holds VMs: "db""#);
    assert_eq!(bench.world().await, before);
}
