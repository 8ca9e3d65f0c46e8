//! The rules that keep a moving stack in one place.

use super::*;
use pb::r#move::Phase;

const USED_IDS: &str = "proxmox/lab/used-ids";
const TOKEN: &str = "vcd/service-account/a";

impl Opened {
    async fn enter(
        &self,
        phase: Phase,
        luggage: Option<pb::Luggage>,
    ) -> Result<pb::MoveReply, CallError> {
        self.try_call(step(phase, luggage)).await
    }

    async fn is_usable(&self) -> bool {
        let request = append(self.revision().await, "", [change(Default::default())]);
        self.try_call(request).await.is_ok()
    }
}

fn step(phase: Phase, luggage: Option<pb::Luggage>) -> pb::MoveRequest {
    let step = pb::Move {
        id: "move".into(),
        phase: phase.into(),
        ..Default::default()
    };
    pb::MoveRequest {
        stack: STACK.into(),
        step: Some(step),
        luggage,
        with_credentials: true,
    }
}

#[tokio::test]
async fn a_move_is_decided_once_and_survives_restarts() {
    for (verdict, other) in [
        (Phase::Arrived, Phase::Declined),
        (Phase::Declined, Phase::Arrived),
    ] {
        let (from, to) = (Place::folder(), Place::folder());
        let (source, destination) = (from.open().await, to.open().await);
        source.add([started("one"), put("a"), ended("one")]).await;
        let cells = [(USED_IDS, 0, Some("[[100,101]]")), (TOKEN, 0, Some("live"))];
        assert!(source.swap("", &cells).await);
        assert!(
            destination
                .swap("", &[(USED_IDS, 0, Some("[[200,200]]"))])
                .await
        );

        let unexpected = Some(pb::Luggage::default());
        destination
            .enter(Phase::Arrived, unexpected)
            .await
            .unwrap_err();
        destination.enter(Phase::Expected, None).await.unwrap();
        source.enter(Phase::Leaving, None).await.unwrap();
        source.stop().await;
        destination.stop().await;

        let (source, destination) = (from.open().await, to.open().await);
        assert!(!source.is_usable().await && !destination.is_usable().await);
        assert_eq!(source.cell(TOKEN).await.value, None);
        let luggage = source.enter(Phase::Leaving, None).await.unwrap().luggage;
        for _ in 0..2 {
            destination.enter(verdict, luggage.clone()).await.unwrap();
            destination.enter(other, luggage.clone()).await.unwrap_err();
        }
        let (last, owner, loser, used) = match verdict {
            Phase::Arrived => (Phase::Left, &destination, &source, "[[100,101],[200,200]]"),
            _ => (Phase::Stayed, &source, &destination, "[[100,101]]"),
        };
        source.enter(last, None).await.unwrap();
        source.enter(Phase::Leaving, None).await.unwrap_err();

        assert!(owner.is_usable().await && !loser.is_usable().await);
        assert_eq!(owner.addresses().await, ["a"]);
        assert_eq!(owner.runs(false).await[0].id, "one");
        assert_eq!(owner.cell(TOKEN).await.value(), b"live");
        assert_eq!(owner.cell(USED_IDS).await.value(), used.as_bytes());
        assert_eq!(loser.cell(TOKEN).await.value, None);
    }
}

#[tokio::test]
async fn credentials_leave_only_with_a_holder_of_the_key() {
    let place = Place::folder();
    let store = place.open().await;
    assert!(store.swap("", &[(TOKEN, 0, Some("live"))]).await);
    let buried = pb::StateChange {
        put_tombstones: vec![Default::default()],
        ..Default::default()
    };
    store.add([change(buried)]).await;
    let leave = pb::MoveRequest {
        with_credentials: false,
        ..step(Phase::Leaving, None)
    };
    let refusal = store.try_call(leave.clone()).await.unwrap_err();
    assert!(refusal.to_string().contains("late request"), "{refusal}");

    let swept = pb::StateChange {
        remove_tombstones: vec![String::new()],
        ..Default::default()
    };
    store.add([change(swept)]).await;
    assert_eq!(store.call(leave).await.luggage.unwrap().cells, []);
    assert_eq!(store.cell(TOKEN).await.value(), b"live");
}

#[tokio::test]
async fn no_old_plan_or_append_fits_a_new_stack_of_a_removed_ones_name() {
    let place = Place::folder();
    let store = place.open().await;
    store.add([put("a"), remove("a")]).await;
    store
        .call(pb::RemoveStackRequest {
            stack: STACK.into(),
        })
        .await;
    assert_eq!(store.call(pb::StacksRequest::default()).await.stacks, []);
    assert!(store.load().await.state_revision > 2);
    assert!(!store.call(append(2, "late", [put("b")])).await.accepted);
    store.add([put("c")]).await;
    assert_eq!(
        store.call(pb::StacksRequest::default()).await.stacks[0].resources,
        1
    );
}

#[tokio::test]
async fn the_gateways_cells_are_its_own_and_end_with_their_stack() {
    let place = Place::folder();
    let store = place.open().await;
    let key = |rest: &str| format!("gateway/stacks/source/{STACK}{rest}");
    let (ours, below, neighbour) = (key(""), key("/file"), key("-2"));
    let fill = async |keys: &[&String]| {
        let cells: Vec<_> = keys
            .iter()
            .map(|key| (key.as_str(), 0, Some("x")))
            .collect();
        let request = swap("", &cells);
        store.try_call(request.clone()).await.unwrap_err();
        let request = Some(request);
        let reply = store.call(pb::SwapGatewayCellsRequest { request }).await;
        assert!(reply.accepted);
    };
    let all = pb::GetCellsRequest {
        prefix: Some(String::new()),
        ..Default::default()
    };
    let left = async || {
        let request = Some(all.clone());
        let cells = store
            .call(pb::GetGatewayCellsRequest { request })
            .await
            .cells;
        cells.into_iter().map(|cell| cell.key).collect::<Vec<_>>()
    };

    fill(&[&ours, &below, &neighbour]).await;
    assert_eq!(store.call(all.clone()).await.cells, []);
    let by_name = pb::GetCellsRequest {
        keys: vec![ours.clone()],
        ..Default::default()
    };
    store.try_call(by_name).await.unwrap_err();

    let stack = STACK.into();
    store.call(pb::RemoveStackRequest { stack }).await;
    assert_eq!(left().await, [neighbour.as_str()]);

    fill(&[&ours]).await;
    store.add([started("one"), put("a"), ended("one")]).await;
    store.enter(Phase::Leaving, None).await.unwrap();
    assert_eq!(left().await.len(), 2, "the stack may yet stay");
    store.enter(Phase::Left, None).await.unwrap();
    assert_eq!(left().await, [neighbour.as_str()]);
}
