use underpin_proto as pb;

use super::model::value;
use super::world::{World, messages};
use crate::store::now_millis;
use crate::sweep::HORIZON_MILLIS;

const MAIN: &str = r#"
resource "model_thing" "a" {
  count = 2
  name  = "a${count.index}"
  note  = sensitive("secret")
}
resource "model_thing" "ab" { name = "ab" }
"#;

#[tokio::test]
async fn show_reveals_secrets_only_when_asked() {
    let world = World::with(MAIN).await;
    let note = async |reveal| {
        let reply = world
            .call(pb::ShowRequest {
                reveal,
                ..Default::default()
            })
            .await;
        value(&reply.resources[0].attributes)
            .get("note")
            .as_str()
            .map(str::to_owned)
    };
    assert_eq!(note(false).await, None);
    assert_eq!(note(true).await.as_deref(), Some("secret"));
}

#[tokio::test]
async fn forget_drops_exactly_what_is_named_or_nothing() {
    let world = World::with(MAIN).await;
    let forget = async |addresses: &[&str]| {
        let addresses = addresses.iter().map(ToString::to_string).collect();
        let reply = world
            .call(pb::ForgetRequest {
                addresses,
                ..Default::default()
            })
            .await;
        assert_eq!(reply.forgotten.is_empty(), !reply.diagnostics.is_empty());
        world.outside().state.resources.len()
    };
    assert_eq!(forget(&["model_thing"]).await, 3);
    assert_eq!(forget(&["model_thing.a", "model_thing.z"]).await, 3);
    assert_eq!(forget(&["model_thing.a"]).await, 1);
    world.outside().state.open_run = "run-1".to_owned();
    assert_eq!(forget(&["model_thing.ab"]).await, 1);
    assert_eq!(world.outside().model.things.len(), 3);
}

#[tokio::test]
async fn a_tombstone_lasts_until_it_is_swept_past_the_horizon() {
    let world = World::new().await;
    let tombstone = |marker: &str, age| pb::Tombstone {
        marker: marker.to_owned(),
        provider: Some(pb::Provider {
            executor: "model".to_owned(),
            ..Default::default()
        }),
        unix_millis: now_millis() - age,
        ..Default::default()
    };
    world.outside().state.tombstones =
        vec![tombstone("old", 2 * HORIZON_MILLIS), tombstone("young", 0)];
    world.plant("young");
    let markers = || {
        Vec::from_iter(
            world
                .outside()
                .state
                .tombstones
                .iter()
                .map(|each| each.marker.clone()),
        )
    };

    world.outside().model.offline = true;
    let reply = world.call(pb::SweepStackRequest::default()).await;
    assert_eq!(
        messages(&reply.diagnostics),
        ["Warning: cannot look for leftovers of an earlier run: no route"]
    );
    assert_eq!(markers(), ["old", "young"]);

    world.outside().model.offline = false;
    assert_eq!(
        world.call(pb::SweepStackRequest::default()).await.removed,
        ["young"]
    );
    assert_eq!(markers(), ["young"]);
}
