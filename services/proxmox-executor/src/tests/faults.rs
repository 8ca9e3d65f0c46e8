//! Every write of every operation, broken in every way, in turn.

mod dialects;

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

/// One operation on one VM, which `from` describes before and `to` after.
#[derive(Clone)]
struct Case {
    dialect: &'static str,
    /// Edits to the usual cluster.
    cluster: Json,
    operation: Operation,
    from: Option<Json>,
    to: Option<Json>,
    /// Leaves out lost replies and refusals, which lead to the states that the other mishaps do.
    is_brief: bool,
}

impl Case {
    fn of_web(operation: Operation, to: Option<Json>) -> Case {
        Case {
            dialect: "telmate-2",
            cluster: json!({}),
            operation,
            from: (operation != Operation::Create).then(|| web(json!({"onboot": true}))),
            to,
            is_brief: false,
        }
    }

    fn subject(&self, bench: &Bench, stored: Option<&Object>, body: &Option<Json>) -> Subject {
        let address = match self.dialect {
            "bpg" => "proxmox_virtual_environment_vm.web",
            _ => "proxmox_vm_qemu.web",
        };
        bench.harness.subject(address, stored, body.clone())
    }

    /// A cluster with the VM, if any, that the operation works on.
    async fn prepare(&self) -> (Bench, Option<Object>) {
        let mut bench = Bench::with(self.cluster.clone()).await;
        let environment = bench.lab.environment();
        bench.harness = Harness::new(crate::executor(), self.dialect, json!({}), environment);
        let creation = self.subject(&bench, None, &self.from);
        let stored = bench.harness.apply(&creation).await.unwrap();
        (bench, stored)
    }

    async fn step(&self, bench: &Bench, stored: Option<&Object>) -> Step {
        let subject = self.subject(bench, stored, &self.to);
        let comparison = bench.harness.plan(&subject).await;
        assert_eq!(comparison.first_error(), None);
        let mut step = Step::new(self.operation, &subject, &comparison);
        if self.operation == Operation::Finish {
            let mut update = Step::new(Operation::Update, &subject, &comparison);
            step.object = bench.harness.run(&mut update).await.unwrap().object;
        }
        step
    }

    /// Runs the operation through every mishap at every write. `done` judges its success.
    async fn campaign(&self, course: Course, done: fn(&Bench)) {
        let through = |mishap: Mishap| async move {
            let (mut bench, mut stored) = self.prepare().await;
            for nth in 1.. {
                let mut step = self.step(&bench, stored.as_ref()).await;
                let start = standing(&bench);
                let at = format!("{course:?} after {mishap:?} at write {nth}");
                let undo = course == Course::UndoResumed;
                if undo {
                    bench.harness.run(&mut step).await.unwrap();
                }
                if !mishap.strikes(&bench, &mut step, undo, nth).await {
                    return assert!(nth > 1, "{mishap:?} never struck");
                }
                let outcome = bench.persist(&mut step, course != Course::Resumed).await;
                let done_with = outcome.unwrap_or_else(|failure| panic!("{at}: {failure}"));
                bench.lab.settled().await;
                if course != Course::Resumed {
                    assert_eq!(standing(&bench), start, "{at}");
                    continue;
                }
                done(&bench);
                assert_eq!(bench.vm(100), start.guests[&100]);
                if let Some(object) = done_with.object.filter(|_| self.to.is_some()) {
                    let again = self.subject(&bench, Some(&object), &self.to);
                    let again = bench.harness.plan(&again).await;
                    assert_eq!(
                        (again.first_error(), &again.differences[..]),
                        (None, &[][..]),
                        "{at}"
                    );
                    assert_eq!(again.live.unwrap().attributes, object.attributes, "{at}");
                }
                (bench, stored) = self.prepare().await;
            }
        };
        let mut mishaps = course.mishaps();
        mishaps.retain(|it| !self.is_brief || matches!(it, Mishap::Killed | Mishap::TaskFails));
        join_all(mishaps.into_iter().map(through)).await;
    }

    async fn survives_every_mishap(&self, done: fn(&Bench)) {
        let courses = match self.operation {
            Operation::Finish | Operation::Delete => vec![Course::Resumed],
            _ => vec![Course::Resumed, Course::Undone, Course::UndoResumed],
        };
        join_all(courses.into_iter().map(|it| self.campaign(it, done))).await;
    }
}

/// The volumes of the VM under test.
fn volumes(bench: &Bench) -> Vec<String> {
    let ids = bench.world().volumes.into_iter().map(|volume| volume.id);
    ids.filter(|id| id.contains("-101-")).collect()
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
    assert_eq!(volumes(bench).len(), 2);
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
    assert_eq!(volumes(bench).len(), 3);
}

fn parked(bench: &Bench) {
    assert_eq!(bench.vm(101).status, GuestStatus::Stopped);
    assert_eq!(
        [bench.setting(101, "name"), bench.setting(101, "onboot")],
        ["web-parked", ""]
    );
}

#[tokio::test]
async fn a_create_survives_every_mishap() {
    let case = Case::of_web(Operation::Create, Some(web(json!({"clone": "guarded"}))));
    case.survives_every_mishap(created).await;
}

#[tokio::test]
async fn an_update_survives_every_mishap() {
    Case::of_web(Operation::Update, edited())
        .survives_every_mishap(updated)
        .await;
}

#[tokio::test]
async fn a_parking_survives_every_mishap() {
    Case::of_web(Operation::Park, None)
        .survives_every_mishap(parked)
        .await;
}

#[tokio::test]
async fn growing_and_deleting_survive_every_mishap() {
    let grown = web(json!({"onboot": true, "disk": disk("8G")}));
    let has_grown = |bench: &Bench| assert!(bench.setting(101, "virtio0").ends_with("size=8G"));
    Case::of_web(Operation::Finish, Some(grown))
        .survives_every_mishap(has_grown)
        .await;
    let is_gone = |bench: &Bench| {
        assert!(!bench.world().guests.contains_key(&101));
        assert_eq!(volumes(bench), [""; 0]);
    };
    Case::of_web(Operation::Delete, None)
        .survives_every_mishap(is_gone)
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
