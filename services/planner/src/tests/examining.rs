use std::sync::Mutex;

use underpin_bus::{Bus, Peer, Router};
use underpin_proto::{self as pb, RunStatus};
use underpin_seal::Key;

use crate::Options;

/// Examines a run whose planner does not answer. It is applying when first read, and `then` after.
async fn examine(then: RunStatus) -> Option<RunStatus> {
    let bus = Bus::in_process();
    let (status, holder) = (Mutex::new(RunStatus::Applying), bus.new_callback());
    let store = Router::new()
        .on(async |_: pb::LoadRequest| {
            Ok(pb::State {
                open_run: "run".to_owned(),
                ..Default::default()
            })
        })
        .on(move |_: pb::ReadRunRequest| {
            let summary = pb::RunSummary {
                status: std::mem::replace(&mut *status.lock().unwrap(), then).into(),
                planner: Some(holder.clone()),
                ..Default::default()
            };
            std::future::ready(Ok(pb::ReadRunReply {
                summary: Some(summary),
                ..Default::default()
            }))
        });
    let _store = bus.serve(&Peer::StateStore, store).await.unwrap();
    let options = Options::embedded(Key::generate(), Vec::new());
    let _planner = crate::serve(&bus, options).await.unwrap();

    let request = pb::ExamineRequest::default();
    let found = bus.call(&Peer::Planner, &request).await.unwrap();
    assert!(!found.alive);
    found.run.map(|run| run.status())
}

#[tokio::test]
async fn a_run_that_comes_to_rest_while_it_is_examined_is_not_taken_for_dead() {
    assert_eq!(examine(RunStatus::Committed).await, None);
    for status in [RunStatus::Paused, RunStatus::Applying] {
        assert_eq!(examine(status).await, Some(status));
    }
}
