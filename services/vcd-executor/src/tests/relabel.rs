//! Which step takes the marker off a new vApp.

use super::*;

async fn create_vapp(bench: &Bench) -> Step {
    let body = json!({"name": "pool", "description": "nodes"});
    let subject = bench.subject("vcd_vapp", None, Some(&body));
    bench.step(Operation::Create, &subject).await
}

async fn add_vm(bench: &Bench) {
    let body = node("node", json!({"vapp_name": "pool", "network": []}));
    let subject = bench.subject("vcd_vapp_vm", None, Some(&body));
    bench.harness.apply(&subject).await.unwrap();
}

async fn description(bench: &Bench) -> String {
    bench.world().await.vapps["pool"].description.clone()
}

async fn notes(bench: &Bench) -> usize {
    bench.harness.cells().under("vcd/").await.unwrap().len()
}

#[tokio::test]
async fn the_recompose_of_its_vms_does() {
    let bench = Bench::new().await;
    let mut create = create_vapp(&bench).await;
    let made = bench.harness.run(&mut create).await.unwrap().object;
    assert_eq!(
        made.unwrap().attributes.get("description").as_str(),
        Some("nodes")
    );
    let read = bench
        .harness
        .read("vcd_vapp", json!({"name": "pool"}))
        .await;
    assert_eq!(read.unwrap().get("description").as_str(), Some("nodes"));

    add_vm(&bench).await;
    assert_eq!(description(&bench).await, "nodes");
    let tasks = bench.lab.vcd_task_count();
    bench.finish_new_vapp(&create).await;
    assert_eq!(
        (bench.lab.vcd_task_count(), notes(&bench).await),
        (tasks, 0)
    );
}

#[tokio::test]
async fn without_vms_the_last_step_does() {
    let bench = Bench::new().await;
    let mut create = create_vapp(&bench).await;
    bench.harness.run(&mut create).await.unwrap();
    assert!(create.marker.is_on(&description(&bench).await));
    bench.finish_new_vapp(&create).await;
    assert_eq!(
        (&*description(&bench).await, notes(&bench).await),
        ("nodes", 0)
    );
}

#[tokio::test]
async fn none_does_while_the_marker_is_the_only_proof() {
    let bench = Bench::new().await;
    let mut create = create_vapp(&bench).await;
    bench.inject(Matcher::writes().nth(1), Effect::LoseReply);
    bench.harness.run(&mut create).await.unwrap_err();
    add_vm(&bench).await;
    assert!(create.marker.is_on(&description(&bench).await));
}

#[tokio::test]
async fn an_undone_create_leaves_no_note() {
    let bench = Bench::new().await;
    let mut create = create_vapp(&bench).await;
    bench.harness.run(&mut create).await.unwrap();
    assert_eq!(notes(&bench).await, 1);
    bench.harness.undo(&mut create).await.unwrap();
    assert_eq!(notes(&bench).await, 0);
}
