//! Every write of every operation, broken in every way, in turn.

use futures::future::join_all;
use underpin_lab::GuestStatus;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    RefusedForGood,
    TaskFails,
    ReplyLost,
    Killed,
}

impl Mishap {
    fn is_final(self) -> bool {
        matches!(self, Mishap::RefusedForGood | Mishap::TaskFails)
    }

    /// One attempt whose `nth` write meets this mishap. False if it makes fewer writes.
    async fn strikes(self, bench: &Bench, step: &mut Step, undo: bool, nth: u32) -> bool {
        let when = Matcher::writes().nth(nth);
        let fault = match self {
            Mishap::RefusedForGood => {
                Some(bench.inject(when.for_good(), Effect::Refuse { status: 500 }))
            }
            Mishap::TaskFails => Some(bench.inject(when, Effect::FailTask)),
            Mishap::ReplyLost => Some(bench.inject(when, Effect::LoseReply)),
            Mishap::Killed => {
                bench.harness.cut_after(nth as usize);
                None
            }
        };
        let outcome = if undo {
            bench.harness.undo(step).await
        } else {
            bench.harness.run(step).await
        };
        bench.lab.heal();
        let Some(fault) = fault else {
            return bench.harness.was_cut();
        };
        let expected = if self.is_final() {
            FailureKind::Failed
        } else {
            FailureKind::Unknown
        };
        let struck = fault.hits() > 0;
        assert_eq!(
            outcome.err().map(|it| it.kind),
            struck.then_some(expected),
            "{self:?} at write {nth}"
        );
        struck
    }
}

/// What must be as it was. A restart that was undone has still happened.
fn standing(bench: &Bench) -> ProxmoxSnapshot {
    let mut world = bench.world();
    world.guests.values_mut().for_each(|guest| guest.boots = 0);
    world
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Course {
    /// The step meets the mishap, and is tried again.
    Resumed,
    /// The step meets the mishap, and is undone.
    Undone,
    /// The step succeeds, and its undo meets the mishap.
    UndoResumed,
}

impl Course {
    /// A step that has failed for good is undone, not tried again.
    fn mishaps(self) -> Vec<Mishap> {
        let mut mishaps = vec![Mishap::ReplyLost, Mishap::Killed];
        if self == Course::Undone {
            mishaps.extend([Mishap::RefusedForGood, Mishap::TaskFails]);
        }
        mishaps
    }
}

/// A cluster with the VM, if any, that `operation` works on.
async fn prepare(operation: Operation) -> (Bench, Option<Object>) {
    let bench = Bench::new().await;
    let body = (operation != Operation::Create).then(|| web(json!({"onboot": true})));
    let stored = bench
        .harness
        .apply(&bench.subject(None, body))
        .await
        .unwrap();
    (bench, stored)
}

/// Runs `operation` through every mishap at every write. `body` is what it is to bring about.
async fn campaign(operation: Operation, body: Option<Json>, course: Course, done: fn(&Bench)) {
    let body = &body;
    let through = |mishap: Mishap| async move {
        let (mut bench, mut stored) = prepare(operation).await;
        for nth in 1.. {
            let start = standing(&bench);
            let mut step = bench.step(operation, stored.as_ref(), body.clone()).await;
            let undo = course == Course::UndoResumed;
            if undo {
                bench.harness.run(&mut step).await.unwrap();
            }
            if !mishap.strikes(&bench, &mut step, undo, nth).await {
                return assert!(nth > 1, "{mishap:?} never struck");
            }
            let outcome = bench.persist(&mut step, course != Course::Resumed).await;
            let object = outcome
                .unwrap_or_else(|failure| panic!("{mishap:?} at write {nth}: {failure}"))
                .object;
            bench.lab.settled().await;
            if course != Course::Resumed {
                assert_eq!(standing(&bench), start, "{mishap:?} at write {nth}");
                continue;
            }
            done(&bench);
            assert_eq!(bench.vm(100), start.guests[&100]);
            if let Some((object, body)) = object.zip(body.clone()) {
                bench.assert_settled(&object, body).await;
            }
            (bench, stored) = prepare(operation).await;
        }
    };
    join_all(course.mishaps().into_iter().map(through)).await;
}

fn created(bench: &Bench) {
    let world = bench.world();
    assert_eq!(
        world
            .guests
            .keys()
            .filter(|id| (101..9000).contains(*id))
            .count(),
        1
    );
    assert_eq!(
        world
            .volumes
            .iter()
            .filter(|volume| volume.id.contains("vm-101"))
            .count(),
        2
    );
    assert_eq!(
        (bench.vm(101).status, bench.vm(101).boots),
        (GuestStatus::Running, 1)
    );
}

fn edited() -> Option<Json> {
    Some(web(
        json!({"memory": 2048, "pool": "spare", "ciuser": "ops", "disk": [disk("4G"), disk("1G")]}),
    ))
}

fn updated(bench: &Bench) {
    let vm = bench.vm(101);
    assert_eq!(
        (vm.status, vm.boots, vm.pending.len()),
        (GuestStatus::Running, 2, 0)
    );
    assert_eq!(bench.setting(101, "memory"), "2048");
    assert_eq!(
        bench
            .world()
            .volumes
            .iter()
            .filter(|volume| volume.id.contains("vm-101"))
            .count(),
        3
    );
}

fn parked(bench: &Bench) {
    assert_eq!(bench.vm(101).status, GuestStatus::Stopped);
    assert_eq!(
        [bench.setting(101, "name"), bench.setting(101, "onboot")],
        ["web-parked", ""]
    );
}

const COURSES: [Course; 3] = [Course::Resumed, Course::Undone, Course::UndoResumed];

#[tokio::test]
async fn a_create_survives_every_mishap() {
    let body = web(json!({"clone": "guarded"}));
    join_all(
        COURSES.map(|course| campaign(Operation::Create, Some(body.clone()), course, created)),
    )
    .await;
}

#[tokio::test]
async fn an_update_survives_every_mishap() {
    join_all(COURSES.map(|course| campaign(Operation::Update, edited(), course, updated))).await;
}

#[tokio::test]
async fn a_parking_survives_every_mishap() {
    join_all(COURSES.map(|course| campaign(Operation::Park, None, course, parked))).await;
}

#[tokio::test]
async fn growing_and_deleting_survive_every_mishap() {
    let grown = web(json!({"onboot": true, "disk": disk("8G")}));
    campaign(Operation::Finish, Some(grown), Course::Resumed, |bench| {
        assert!(bench.setting(101, "virtio0").ends_with("size=8G"));
    })
    .await;
    campaign(Operation::Delete, None, Course::Resumed, |bench| {
        assert!(!bench.world().guests.contains_key(&101));
        assert!(
            !bench
                .world()
                .volumes
                .iter()
                .any(|volume| volume.id.contains("vm-101"))
        );
    })
    .await;
}

#[tokio::test]
async fn every_kind_of_update_is_undone() {
    let base = json!({"boot": "order=virtio0;net0", "cipassword": "first-secret", "disk": [disk("4G"), disk("1G")]});
    let edits = [
        json!({"target_node": "pve1", "pool": null, "hastate": "started"}),
        json!({"disk": disk("4G"), "network": [], "boot": "order=virtio0"}),
        json!({"disk": [merged(disk("4G"), json!({"type": "scsi"})), disk("1G")], "boot": "order=scsi0"}),
        json!({"cloudinit_cdrom_storage": "thin", "cipassword": "second-secret", "desc": null}),
        json!({"memory": 4096, "automatic_reboot": false}),
    ];
    let undone = async |edit: Json| {
        let bench = Bench::new().await;
        let object = bench.apply(None, web(base.clone())).await;
        let start = standing(&bench);
        let body = web(merged(base.clone(), edit.clone()));
        let mut step = bench
            .step(Operation::Update, Some(&object), Some(body.clone()))
            .await;
        let changed = bench.harness.run(&mut step).await.unwrap().object.unwrap();
        assert_ne!(standing(&bench), start, "{edit}");
        bench.assert_settled(&changed, body).await;
        bench.harness.undo(&mut step).await.unwrap();
        assert_eq!(standing(&bench), start, "{edit}");
    };
    join_all(edits.map(undone)).await;
}
