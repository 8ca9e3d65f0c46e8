//! What only a stream has: several writers, and an operator who can remove messages.

use super::*;
use crate::journal::stream::STREAM;
use async_nats::jetstream::stream::Stream;
use futures::future::join_all;
use underpin_bus::streams::Connection;

async fn stream(place: &Place) -> Stream {
    let connection = Connection::open(&place.nats.as_ref().unwrap().url())
        .await
        .unwrap();
    connection.jetstream.get_stream(STREAM).await.unwrap()
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn racing_replicas_lose_no_write_and_take_none_twice() {
    const EACH: usize = 12;
    let place = Place::stream();
    let replicas = join_all([(); 3].map(|()| place.open())).await;
    // Each frame needs parts, and together they pass the size at which a snapshot is due.
    let ballast = &vec![7; crate::store::SNAPSHOT_FLOOR_BYTES / 24];
    let replicas = &replicas;
    join_all((0..replicas.len()).map(|writer| async move {
        let mut written = 0;
        while written < EACH {
            let name = format!("{writer}-{written}");
            let records = [put_holding("ballast", ballast.clone()), put(&name)];
            let request = append(replicas[writer].revision().await, &name, records);
            let twin = &replicas[(writer + 1) % replicas.len()];
            let (reply, copy) =
                tokio::join!(replicas[writer].call(request.clone()), twin.call(request));
            assert_eq!(reply.accepted, copy.accepted);
            written += usize::from(reply.accepted);
        }
    }))
    .await;

    let state = place.open().await.load().await;
    assert_eq!(
        (state.resources.len(), state.revision),
        (3 * EACH + 1, 6 * EACH as u64)
    );
    for replica in replicas {
        assert!(replica.load().await == state);
    }
    assert!(stream(&place).await.cached_info().state.first_sequence > 1);
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn a_removed_message_is_damage() {
    // The first snapshot, a frame, a part of the last frame, that frame, and everything.
    let losses: [fn(u64) -> Option<u64>; 5] = [
        |_| Some(1),
        |_| Some(2),
        |last| Some(last - 1),
        Some,
        |_| None,
    ];
    for loss in losses {
        let place = Place::stream();
        let store = place.open().await;
        store.add([put("a")]).await;
        store
            .add([put_holding("b", vec![7; nats_server::MAX_PAYLOAD])])
            .await;
        let stream = stream(&place).await;
        match loss(stream.cached_info().state.last_sequence) {
            Some(sequence) => assert!(stream.delete_message(sequence).await.unwrap()),
            None => assert!(stream.purge().await.unwrap().success),
        }
        place.assert_refused(is_damage).await;
    }
}
