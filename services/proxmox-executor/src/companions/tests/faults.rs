//! Every request of every step is broken in every way. The step then finishes, or is undone.

use underpin_lab::{Effect, Fault, Matcher};

use super::*;

#[derive(Clone, Debug)]
enum Mishap {
    Crash,
    Request(Effect),
}

async fn sweep(kind: &str, before: Option<Json>, after: Option<Json>) {
    let operation = match (&before, &after) {
        (None, _) => Operation::Create,
        (_, None) => Operation::Delete,
        _ => Operation::Update,
    };
    let stage = async || {
        let bench = Bench::new().await;
        let stored = match &before {
            Some(body) => Some(make(&bench.harness, kind, body.clone()).await),
            None => None,
        };
        let subject = bench.subject(kind, stored.as_ref(), after.clone());
        let step = bench.step(operation, &subject).await;
        (bench, step)
    };
    let (bench, mut step) = stage().await;
    let start = bench.world();
    bench.lab.clear_requests();
    bench.harness.run(&mut step).await.unwrap();
    let writes = bench.lab.requests().iter().filter(|it| it.is_write).count();
    bench.lab.settled().await;
    let goal = bench.world();
    assert_ne!(start, goal);

    let effects = [
        Effect::LoseReply,
        Effect::DropRequest,
        Effect::TimeOutForwarding,
        Effect::FailTask,
    ];
    let mishaps = effects
        .map(Mishap::Request)
        .into_iter()
        .chain([Mishap::Crash]);
    for mishap in mishaps {
        for is_undone in [false, true] {
            if is_undone && operation == Operation::Delete {
                continue;
            }
            for nth in 1..=writes {
                let (bench, mut step) = stage().await;
                let fault = match &mishap {
                    Mishap::Crash => {
                        bench.harness.cut_after(nth);
                        None
                    }
                    Mishap::Request(effect) => {
                        let when = Matcher::writes().nth(nth as u32);
                        Some(bench.lab.inject(Fault {
                            when,
                            effect: *effect,
                        }))
                    }
                };
                let _ = bench.harness.run(&mut step).await;
                let case = format!("{mishap:?} at write {nth}, undone: {is_undone}");
                assert!(
                    fault.map_or(bench.harness.was_cut(), |fault| fault.hits() == 1),
                    "{case}"
                );
                let done = bench.persist(&mut step, is_undone).await.expect(&case);
                bench.lab.settled().await;
                assert_eq!(
                    &bench.world(),
                    if is_undone { &start } else { &goal },
                    "{case}"
                );
                if let (false, Some(body)) = (is_undone, &after) {
                    bench
                        .assert_settled(kind, &done.object.unwrap(), body.clone())
                        .await;
                }
            }
        }
    }
}

fn pool(comment: &str) -> Option<Json> {
    Some(json!({"pool_id": "shop", "comment": comment}))
}

#[tokio::test]
async fn a_pool_survives_every_fault() {
    sweep(POOL, None, pool("ours")).await;
    sweep(POOL, pool("ours"), pool("")).await;
    sweep(POOL, pool("ours"), None).await;
}

#[tokio::test]
async fn an_ha_resource_survives_every_fault() {
    let ha = |edits| Some(with(json!({"resource_id": "vm:101"}), edits));
    sweep(HA, None, ha(json!({}))).await;
    sweep(
        HA,
        ha(json!({"max_restart": 3})),
        ha(json!({"state": "stopped", "comment": "off"})),
    )
    .await;
    sweep(HA, ha(json!({})), None).await;
}

#[tokio::test]
async fn a_download_survives_every_fault() {
    sweep(DOWNLOAD, None, Some(download(json!({})))).await;
    sweep(DOWNLOAD, Some(download(json!({}))), None).await;
}

#[tokio::test]
async fn an_upload_survives_every_fault() {
    sweep(FILE, None, Some(upload("seed.iso", "data"))).await;
}

#[tokio::test]
async fn a_pool_that_lands_after_its_rollback_is_swept() {
    let bench = Bench::new().await;
    let start = bench.world();
    let mut step = bench
        .step(Operation::Create, &bench.subject(POOL, None, pool("ours")))
        .await;
    let when = Matcher::writes().nth(1);
    bench.lab.inject(Fault {
        when,
        effect: Effect::LoseReply,
    });
    bench.harness.run(&mut step).await.unwrap_err();
    assert_eq!(
        bench.harness.sweep(&step, None).await.unwrap(),
        ["the pool \"shop\""]
    );
    assert_eq!(bench.world(), start);

    make(&bench.stranger("bpg"), POOL, pool("theirs").unwrap()).await;
    assert!(bench.harness.sweep(&step, None).await.unwrap().is_empty());
    bench.harness.undo(&mut step).await.unwrap();
    assert_eq!(bench.world().pool_comments["shop"], "theirs");
}
