//! Subjects in as text, steps out as text.
//!
//! A subject is its action, its address, and words: `needs=R` and `needed=R` are dependencies in
//! the files and in state; `holds=K`, `wants=K`, `taken=K` and `takes=K` are claims, a clash and a
//! cascade. Parking frees a claim whose key starts with `name`, and a key ending in `*` is partial.
//! Each `provisions` is a creation-time provisioner, and each `takes_leave` a destroy-time one.
//! `batch=N` puts it in a batch, with a health check.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use underpin_proto as pb;
use underpin_proto::{Action, Operation};

use super::subject::Subject;
use super::{claims, graph};

fn subject(line: &str) -> Subject {
    let mut words = line.split_whitespace();
    let (action, operations): (_, &[_]) = match words.next().unwrap() {
        "keep" => (Action::None, &[]),
        "create" => (Action::Create, &[Operation::Create]),
        "update" => (Action::Update, &[Operation::Update]),
        "replace" => (Action::Replace, &[Operation::Create, Operation::Delete]),
        "delete" => (Action::Delete, &[Operation::Delete]),
        other => panic!("no such action: {other}"),
    };
    let work = |operation: Operation| pb::Work {
        operation: operation.into(),
        ..Default::default()
    };
    let claim = |key: &str| pb::Claim {
        key: key.trim_end_matches('*').to_owned(),
        description: key.to_owned(),
        freed_by_parking: key.starts_with("name"),
        partial: key.ends_with('*'),
        ..Default::default()
    };
    let address = words.next().unwrap();
    let mut subject = Subject {
        address: address.to_owned(),
        resource: address.split('[').next().unwrap().to_owned(),
        action,
        offered: operations.iter().copied().map(work).collect(),
        ..Subject::default()
    };
    for word in words {
        match word.split_once('=').unwrap_or((word, "")) {
            ("needs", resource) => subject.depends_on.push(resource.to_owned()),
            ("needed", resource) => subject.depended_on.push(resource.to_owned()),
            ("holds", key) => subject.held.push(claim(key)),
            ("wants", key) => subject.wanted.push(claim(key)),
            ("takes", key) => subject.cascades_to.push(key.to_owned()),
            ("taken", key) => subject.clashes.push(pb::Clash {
                claim_key: key.to_owned(),
                diagnostic: None,
            }),
            ("batch", number) => {
                subject.batch = number.parse().ok();
                subject.offered.push(work(Operation::Check));
            }
            ("parkable", _) => subject.offered.push(work(Operation::Park)),
            ("grows", when) => subject.offered.push(pb::Work {
                before_commit: when == "early",
                ..work(Operation::Finish)
            }),
            ("create_before_destroy", _) => subject.create_before_destroy = true,
            ("provisions" | "takes_leave", _) => subject.provisioners.push(pb::Provisioner {
                on_destroy: word == "takes_leave",
                ..Default::default()
            }),
            _ => panic!("no such word: {word}"),
        }
    }
    subject
}

fn order(text: &str) -> String {
    let subjects: Vec<_> = text.trim().lines().map(subject).collect();
    let resolution = claims::resolve(&subjects);
    let problems = resolution.diagnostics.iter().chain(&resolution.clashes);
    let errors = problems.filter(|(_, problem)| problem.is_error());
    let mut lines: Vec<_> = errors
        .map(|(index, error)| format!("{}: {}", subjects[*index].address, error.summary))
        .collect();
    if !lines.is_empty() {
        return lines.join("\n");
    }
    let changes: Vec<_> = subjects
        .iter()
        .filter(|each| each.action != Action::None)
        .collect();
    let steps = match graph::steps(&subjects, &resolution) {
        Ok(steps) => steps,
        Err(graph::OutOfTurn(index)) => return format!("{}: out of turn", subjects[index].address),
    };
    for (index, step) in steps.iter().enumerate() {
        let is_earlier =
            |other: &u32| (*other as usize) < index && steps[*other as usize].phase == step.phase;
        assert!(step.after.iter().all(is_earlier));
        if step.phase() == pb::step::Phase::CleanUp && !lines.iter().any(|line| line == "commit") {
            lines.push("commit".to_owned());
        }
        let address = step.change.map_or(String::new(), |change| {
            format!(" {}", changes[change as usize].address)
        });
        let after = if step.after.is_empty() {
            String::new()
        } else {
            format!(" after {:?}", step.after)
        };
        lines.push(match step.only_delays {
            true => format!("{index} Delay{after}"),
            false => format!("{index} {:?}{address}{after}", step.operation()),
        });
    }
    lines.join("\n")
}

#[test]
fn order_passes_through_unchanged_resources() {
    assert_snapshot!(order("
        create ip[0]
        create ip[1]
        keep link needs=ip
        create vm[0] needs=link
        update vm[1] needs=link grows"), @"
    0 Create ip[0]
    1 Create ip[1]
    2 Barrier after [0, 1]
    3 Create vm[0] after [2]
    4 Update vm[1] after [2]
    commit
    5 Finish vm[1]
    ");
}

#[test]
fn deletes_follow_the_commit_in_reverse_stored_order() {
    assert_snapshot!(order("
        keep link needed=ip
        delete ip
        delete vm[0] needed=link parkable
        delete vm[1] needed=link parkable"), @"
    commit
    0 Delete vm[0]
    1 Delete vm[1]
    2 Barrier after [0, 1]
    3 Delete ip after [2]
    ");
}

#[test]
fn a_cycle_in_stored_dependencies_still_deletes_everything() {
    assert_snapshot!(order("delete a needed=b \n delete b needed=a"), @"
    commit
    0 Delete b
    1 Delete a after [0]
    ");
}

#[test]
fn a_replacement_parks_only_once_its_successor_could_start() {
    assert_snapshot!(order("
        create ip
        replace vm needs=ip parkable holds=name1 wants=name1 taken=name1
        replace twin parkable holds=name2 wants=name2 create_before_destroy"), @"
    0 Create ip
    1 Park vm after [0]
    2 Create vm after [0, 1]
    3 Create twin
    commit
    4 Delete vm
    5 Delete twin
    ");
}

#[test]
fn an_orphan_is_parked_only_for_what_it_holds() {
    assert_snapshot!(order("
        create new wants=name1 taken=name1
        delete old parkable holds=name1 holds=id1
        delete other parkable holds=name2"), @"
    0 Park old
    1 Create new after [0]
    commit
    2 Delete old
    3 Delete other
    ");
}

#[test]
fn what_parking_cannot_free_is_deleted_first_but_after_all_that_can_be_undone() {
    assert_snapshot!(order("
        replace ip holds=ip1 wants=ip1
        replace vm needs=ip needed=ip parkable holds=name1 wants=name1
        create unrelated
        keep link needed=ip
        delete distant needed=link"), @"
    0 Create unrelated
    1 Delay after [0]
    2 Delete vm after [1]
    3 Delete ip after [1, 2]
    4 Create ip after [3]
    5 Create vm after [2, 4]
    commit
    6 Delete distant
    ");
}

#[test]
fn a_claim_that_is_not_known_yet_may_be_any_of_its_kind() {
    assert_snapshot!(order("
        create new[0] wants=ip*
        create new[1] wants=ip*
        keep stays holds=ip1
        delete old[0] holds=ip2
        delete old[1] holds=ip3
        delete other holds=mac1"), @"
    0 Delete old[0]
    1 Delete old[1]
    2 Barrier after [0, 1]
    3 Create new[0] after [2]
    4 Create new[1] after [2]
    commit
    5 Delete other
    ");
}

#[test]
fn objects_that_swap_names_make_no_cycle() {
    assert_snapshot!(order("
        replace a parkable holds=name1 wants=name2
        replace b needs=a parkable holds=name2 wants=name1"), @"
    0 Park a
    1 Park b
    2 Create a after [0, 1]
    3 Create b after [0, 1, 2]
    commit
    4 Delete a
    5 Delete b
    ");
}

#[test]
fn growth_that_cannot_wait_for_the_commit_waits_for_everything_else() {
    assert_snapshot!(order("update vm grows=early \n create app needs=vm \n create unrelated"), @"
    0 Create unrelated
    1 Delay after [0]
    2 Update vm
    3 Finish vm after [1, 2]
    4 Create app after [3]
    ");
}

#[test]
fn a_cascade_orders_deletes_and_never_reaches_a_successor() {
    assert_snapshot!(order("delete box takes=slot1 \n delete item holds=slot1"), @"
    commit
    0 Delete item
    1 Delete box after [0]
    ");
    assert_snapshot!(order("create item wants=slot1 \n delete box takes=slot1"), @"
    0 Delete box
    1 Create item after [0]
    ");
}

#[test]
fn conflicts_are_errors() {
    assert_snapshot!(order("
        keep a holds=id1 wants=id1
        create b wants=id1 taken=id1
        create c wants=id2
        create d wants=id2
        create e wants=id3 taken=id3
        replace f holds=id4 wants=id4 parkable create_before_destroy
        delete g takes=id1"), @"
    d: id2 is wanted twice
    f: `create_before_destroy` cannot be honoured
    g: deleting `g` would also delete `a`
    b: id1 is held by `a`
    e: `id3` is taken
    ");
}

#[test]
fn edges_stay_linear_and_long_chains_need_no_stack() {
    let count = 5000;
    let ips = (0..count).map(|n| format!("replace ip[{n}] holds=ip{n} wants=ip*"));
    let vms = (0..count)
        .map(|n| format!("replace vm[{n}] needs=ip needed=ip parkable holds=name{n} wants=name*"));
    let chain = (0..count).map(|n| format!("delete link{} needed=link{n}", n + 1));
    let subjects: Vec<_> = ips
        .chain(vms)
        .chain(chain)
        .map(|line| subject(&line))
        .collect();
    let steps = graph::steps(&subjects, &claims::resolve(&subjects)).unwrap();
    assert_eq!(
        steps.iter().filter(|step| step.change.is_some()).count(),
        5 * count
    );
    assert!(steps.iter().map(|step| step.after.len()).sum::<usize>() < 4 * steps.len());
}

#[test]
fn provisioners_wait_for_all_work_that_can_do_without_them() {
    assert_snapshot!(order("
        create vm[0] provisions provisions
        create vm[1] provisions
        create dns needs=vm
        create other"), @"
    0 Create vm[0]
    1 Create vm[1]
    2 Create other
    3 Delay after [0, 1, 2]
    4 Provision vm[0] after [0, 3]
    5 Provision vm[0] after [4]
    6 Provision vm[1] after [1, 3]
    7 Barrier after [5, 6]
    8 Create dns after [7]
    ");
}

#[test]
fn an_old_object_is_parked_after_its_own_farewell_and_those_of_its_dependents() {
    assert_snapshot!(order("
        create other
        replace vm parkable takes_leave
        keep link needs=vm needed=vm
        delete drain needed=link takes_leave"), @"
    0 Create other
    1 Delay after [0]
    2 Provision drain after [1]
    3 Provision vm after [1, 2]
    4 Park vm after [3]
    5 Create vm after [3, 4]
    commit
    6 Delete drain
    7 Delete vm after [6]
    ");
}

#[test]
fn farewells_come_last_before_the_commit_unless_a_successor_waits() {
    assert_snapshot!(order("
        replace hook takes_leave provisions
        delete vm takes_leave"), @"
    0 Provision hook
    1 Create hook after [0]
    2 Delay after [0, 1]
    3 Provision hook after [1, 2]
    4 Delay after [2, 3]
    5 Provision vm after [4]
    commit
    6 Delete hook
    7 Delete vm
    ");
}

/// Four resources in a chain of dependencies, each with any of these fates.
#[test]
fn no_object_is_touched_before_the_farewells_that_may_need_it() {
    let fates = [
        "keep @",
        "delete @ takes_leave",
        "replace @ parkable",
        "replace @ parkable takes_leave provisions",
        "replace @ holds=id@ wants=id@",
        "replace @ holds=id@ wants=id@ takes_leave provisions",
    ];
    for mix in 0..fates.len().pow(4) {
        let link = |place: u32| {
            let fate = fates[mix / fates.len().pow(place) % fates.len()];
            let mut link = subject(&fate.replace('@', &place.to_string()));
            link.depended_on
                .extend(place.checked_sub(1).map(|it| it.to_string()));
            if link.action != Action::Delete {
                link.depends_on = (0..place).map(|it| it.to_string()).collect();
            }
            link
        };
        let subjects: Vec<_> = (0..4).map(link).collect();
        let changed = subjects.iter().filter(|each| each.action != Action::None);
        let changed: Vec<_> = changed.collect();
        let steps = graph::steps(&subjects, &claims::resolve(&subjects)).unwrap();
        let is_farewell = |step: &pb::Step| {
            step.operation() == Operation::Provision
                && changed[step.change() as usize].provisioners[step.provisioner as usize]
                    .on_destroy
        };
        let provisioning = steps
            .iter()
            .filter(|it| it.operation() == Operation::Provision);
        let written = changed.iter().map(|each| each.provisioners.len());
        assert_eq!(provisioning.count(), written.sum::<usize>(), "mix {mix}");

        // For each step, the changes whose farewells precede it.
        let mut bidden: Vec<BTreeSet<u32>> = Vec::new();
        for step in steps
            .iter()
            .filter(|it| it.phase() == pb::step::Phase::Apply)
        {
            let earlier = step.after.iter().flat_map(|&it| &bidden[it as usize]);
            let mut before: BTreeSet<u32> = earlier.copied().collect();
            before.extend(step.change.filter(|_| is_farewell(step)));
            if let Some(change) = step.change {
                let dependents = (change..).zip(&changed[change as usize..]);
                for (other, _) in dependents.filter(|(_, it)| it.provisioners(true).count() > 0) {
                    assert!(before.contains(&other), "mix {mix}: {step:?}");
                }
            }
            bidden.push(before);
        }
    }
}

#[test]
fn a_batch_waits_for_the_provisioners_and_checks_of_the_last() {
    assert_snapshot!(order("
        replace vm[0] parkable provisions batch=0
        replace vm[1] parkable provisions batch=1"), @"
    0 Park vm[0]
    1 Create vm[0] after [0]
    2 Delay after [0, 1]
    3 Provision vm[0] after [1, 2]
    4 Check vm[0] after [3]
    5 Delay after [4]
    6 Park vm[1] after [5]
    7 Create vm[1] after [5, 6]
    8 Delay after [2, 3, 4, 5, 6, 7]
    9 Provision vm[1] after [5, 7, 8]
    10 Check vm[1] after [5, 9]
    commit
    11 Delete vm[0]
    12 Delete vm[1]
    ");
}

#[test]
fn an_old_object_never_gives_way_before_its_batch() {
    assert_snapshot!(order("
        replace vm[0] parkable holds=name0 wants=name1 batch=0
        replace vm[1] parkable holds=name1 wants=name0 batch=1"), @"vm[1]: out of turn");
}
