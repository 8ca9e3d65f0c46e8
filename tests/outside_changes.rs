//! What happens to a stack between runs, behind Underpin's back.

use underpin_lab::{Matcher, System};

use crate::campaigns::{REFUSE, fleet};
use crate::support::Scene;

const ONE: &str = "-var size=1";
const VM: &str = "/nodes/east/qemu/101";

fn one_node() -> Scene {
    let scene = fleet();
    scene.apply(ONE).exits(0);
    assert_eq!(scene.created().guest("web-0").0, "101");
    scene.lab.clear_requests();
    scene
}

fn remove_by_hand(scene: &Scene) {
    scene.by_hand("POST", &format!("{VM}/status/stop"), &[]);
    scene.by_hand("DELETE", VM, &[]);
}

#[track_caller]
fn assert_not_taken_for_absent(scene: &Scene) {
    let state = scene.run("show").exits(0).stdout;
    scene.plan(ONE).exits(1);
    scene.apply(ONE).exits(1);
    scene.apply("-destroy").exits(1);
    assert_eq!(scene.writes(), []);
    assert_eq!(scene.run("show").exits(0).stdout, state);
}

#[test]
fn a_vm_on_an_offline_node_is_not_absent() {
    let scene = one_node();
    assert!(scene.lab.set_node_online("east", false));
    assert_not_taken_for_absent(&scene);
    scene.lab.set_node_online("east", true);
    scene.plan(ONE).exits(0);
}

#[test]
fn what_may_not_be_read_is_not_absent() {
    let scene = one_node();
    for reads in [
        Matcher::any().system(System::Proxmox),
        Matcher::any().path("/ip-addresses/").unwrap(),
    ] {
        let refusal = scene.inject(reads, REFUSE);
        assert_not_taken_for_absent(&scene);
        refusal.release();
    }
    scene.plan(ONE).exits(0);
}

#[test]
fn drift_is_shown_and_corrected() {
    let scene = one_node();
    let declared = scene.inventory();
    scene.by_hand(
        "PUT",
        &format!("{VM}/config"),
        &[("description", "Scribbled")],
    );
    scene.plan("-var size=1 -refresh=false").exits(0);
    scene.plan(ONE).exits(2).says("Scribbled").says("drift");
    scene.apply(ONE).exits(0);
    scene.inventory().assert_untouched(&declared);
}

#[test]
fn a_vm_that_was_moved_or_given_undeclared_settings_is_no_change() {
    let scene = one_node();
    scene.by_hand("PUT", &format!("{VM}/config"), &[("keyboard", "de")]);
    scene.by_hand(
        "POST",
        &format!("{VM}/migrate"),
        &[("target", "west"), ("online", "1")],
    );
    scene.plan(ONE).exits(0).says("west");
    scene.apply("-destroy").exits(0);
    scene.assert_as_it_began();
}

#[test]
fn a_vm_removed_by_hand_is_made_again_on_its_address() {
    let scene = one_node();
    let declared = scene.inventory();
    remove_by_hand(&scene);
    scene.apply(ONE).exits(0);
    scene.inventory().assert_like(&declared);
}

#[test]
fn a_stranger_who_got_the_id_and_name_of_our_vm_is_left_alone() {
    let scene = one_node();
    remove_by_hand(&scene);
    let stranger = [("newid", "101"), ("name", "web-0"), ("target", "east")];
    scene.by_hand("POST", "/nodes/west/qemu/8000/clone", &stranger);
    let before = scene.created();
    scene.lab.clear_requests();

    scene
        .apply("-var size=1 -var memory=2048")
        .exits(1)
        .says("web-0");
    scene.apply("-destroy").exits(0);
    assert!(
        scene
            .writes()
            .iter()
            .all(|write| write.system == System::Netbox)
    );
    assert_eq!(scene.created().all("guests"), before.all("guests"));
    assert_eq!(scene.created().all("addresses"), []);
}
