//! A virtual machine recorded in NetBox with all its parts, and with a tag and a range of its own.

use serde_json::{Value, json};
use underpin_lab::Effect;

use crate::campaigns::{CREATE, REFUSE};
use crate::support::campaign::Campaign;
use crate::support::{Scene, fixture, writes_to};

fn inventory() -> Scene {
    Scene::new(&fixture("inventory"))
}

/// Gives a resource another label, so that a new object must take the place of the old one.
fn relabel(scene: &Scene, type_name: &str, label: &str) {
    scene.edit("main.tf", |text| {
        text.replace(
            &format!(r#""{type_name}" "{label}""#),
            &format!(r#""{type_name}" "next""#),
        )
        .replace(
            &format!("{type_name}.{label}"),
            &format!("{type_name}.next"),
        )
    });
}

#[track_caller]
fn the_only(scene: &Scene, collection: &str) -> Value {
    let created = scene.created();
    let objects = created.all(collection);
    assert_eq!(objects.len(), 1, "{collection}: {objects:?}");
    objects[0].1.clone()
}

/// Each part exists once and belongs to the one machine, and the state agrees.
#[track_caller]
fn assert_whole(scene: &Scene) {
    let only = |collection| the_only(scene, collection);
    let (machine, interface, address) = (
        only("virtual_machines"),
        only("interfaces"),
        only("addresses"),
    );
    assert_eq!(machine["name"], "mail");
    assert_eq!(machine["disk"], 20_000);
    assert_eq!(machine["custom_fields"]["backup_days"], 14);
    assert_eq!(machine["tags"], json!([only("tags")["id"]]));
    assert_eq!(machine["primary_ip4"], address["id"]);
    assert_eq!(address["address"], "192.0.2.10/24");
    assert_eq!(address["assigned_object_id"], interface["id"]);
    assert_eq!(
        interface["primary_mac_address"],
        only("mac_addresses")["id"]
    );
    assert_eq!(interface["virtual_machine"], machine["id"]);
    assert_eq!(only("virtual_disks")["virtual_machine"], machine["id"]);
    assert_eq!(only("services")["parent_object_id"], machine["id"]);
    scene.plan("").exits(0);
}

#[test]
fn it_is_created_replaced_retagged_and_destroyed() {
    let scene = inventory();
    scene.apply("").exits(0);
    assert_whole(&scene);

    let ids = || ["virtual_machines", "addresses"].map(|name| the_only(&scene, name)["id"].clone());
    let [machine, address] = ids();
    relabel(&scene, "netbox_virtual_machine", "mail");
    scene.apply("").exits(0);
    assert_whole(&scene);
    assert_ne!(ids()[0], machine);
    assert_eq!(ids()[1], address);

    relabel(&scene, "netbox_tag", "role");
    relabel(&scene, "netbox_primary_ip", "mail");
    scene.apply("").exits(0);
    assert_whole(&scene);

    scene.write("terraform.tfvars", r#"tag = "Outbound""#);
    scene.apply("").exits(0);
    assert_eq!(the_only(&scene, "tags")["name"], "Outbound");
    assert_whole(&scene);

    scene.run("destroy -auto-approve").exits(0);
    scene.assert_as_it_began();
}

#[test]
fn a_tag_may_be_named_outright_by_what_depends_on_it() {
    let scene = inventory();
    scene.edit("main.tf", |text| {
        text.replace(
            "[netbox_tag.role.name]",
            "[var.tag]\n  depends_on = [netbox_tag.role]",
        )
    });
    scene.apply("").exits(0);
    assert_whole(&scene);
}

#[test]
fn writes_are_refused() {
    Campaign::new(&inventory, CREATE)
        .every(3)
        .fail_each_and_roll_back(REFUSE);
}

#[test]
fn it_is_killed_after_writes() {
    Campaign::new(&inventory, CREATE)
        .every(3)
        .sweep(Effect::Hold, |trial| {
            trial.kill_at_fault(trial.scene.start_apply(""));
            trial.scene.apply("").exits(0);
            assert_whole(&trial.scene);
        });
}

#[test]
fn a_replacement_that_fails_midway_brings_the_old_machine_back() {
    let scene = inventory();
    scene.apply("").exits(0);
    let before = scene.inventory();
    let when = writes_to("/services/$").nth(1);
    let fault = scene.inject(when, REFUSE);
    relabel(&scene, "netbox_virtual_machine", "mail");
    scene.apply("").exits(1);
    assert_eq!(fault.hits(), 1);
    scene.inventory().assert_same_as(&before);
    scene.write("main.tf", include_str!("fixtures/inventory/main.tf"));
    assert_whole(&scene);
}
