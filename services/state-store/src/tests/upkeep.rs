//! Backups and changes of key, where a crash or a bad copy gets in the way.

use super::*;
use crate::journal::stream::STREAM;
use crate::{back_up, restore, rotate_key};
use underpin_bus::streams::Connection;

#[tokio::test]
async fn a_backup_with_any_byte_changed_or_missing_restores_nothing() {
    let place = Place::folder();
    place.open().await.add([put("a")]).await;
    let (backup, _) = back_up(place.options(Access::Read)).await.unwrap();
    let target = Place {
        key: place.key.clone(),
        ..Place::folder()
    };
    let into_target =
        async |bytes: &[u8]| restore(target.options(Access::Write), bytes, "copy").await;
    for at in 0..backup.len() {
        let mut changed = backup.clone();
        changed[at] ^= 1;
        into_target(&changed).await.unwrap_err();
        into_target(&backup[..at]).await.unwrap_err();
    }
    assert!(!target.path().exists());
    into_target(&backup).await.unwrap();
    assert_eq!(target.open().await.addresses().await, ["a"]);
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn real_rotation_that_died_before_its_purge_is_finished_by_the_next() {
    let mut place = Place::stream();
    place.open().await.add([put("a")]).await;
    let connection = Connection::open(&place.nats.as_ref().unwrap().url())
        .await
        .unwrap();
    let jetstream = &connection.jetstream;
    let first = async || {
        let stream = jetstream.get_stream(STREAM).await.unwrap();
        let sequence = stream.cached_info().state.first_sequence;
        (stream.get_raw_message(sequence).await.unwrap(), stream)
    };
    let (new, old) = (Key::generate(), first().await.0);
    rotate_key(place.options(Access::Write), new.clone())
        .await
        .unwrap();
    let (rotated, stream) = first().await;
    stream.purge().await.unwrap();
    for frame in [old, rotated] {
        let sent = jetstream.publish(frame.subject, frame.payload).await;
        sent.unwrap().await.unwrap();
    }

    let is_wrong_key = |error: &OpenError| matches!(error, OpenError::WrongKey { .. });
    place.assert_refused(is_wrong_key).await;
    rotate_key(place.options(Access::Write), new.clone())
        .await
        .unwrap();
    place.assert_refused(is_wrong_key).await;
    place.key = new;
    assert_eq!(place.open().await.addresses().await, ["a"]);
}
