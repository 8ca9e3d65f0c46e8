//! Prefixes carved out of new prefixes, down to host routes with one address each.

use serde_json::json;
use underpin_lab::Effect;

use crate::campaigns::{CREATE, REFUSE};
use crate::support::campaign::Campaign;
use crate::support::{Scene, fixture};

fn nested() -> Scene {
    Scene::new(&fixture("nested"))
}

fn created(scene: &Scene, collection: &str, field: &str) -> Vec<String> {
    let inventory = scene.created();
    let objects = inventory.all(collection).into_iter();
    let mut values: Vec<_> = objects
        .map(|(_, each)| each[field].as_str().unwrap().to_owned())
        .collect();
    values.sort();
    values
}

#[test]
fn they_are_created_retagged_and_destroyed() {
    let scene = nested();
    scene.apply("").exits(0);
    let hosts = [
        "198.51.100.4/32",
        "198.51.100.5/32",
        "2001:db8:7700:1::/128",
        "2001:db8:7700:1::1/128",
    ];
    assert_eq!(created(&scene, "addresses", "address"), hosts);
    let mut prefixes = [&hosts[..], &["2001:db8:7700:1::/64", "2001:db8:7700::/56"]].concat();
    prefixes.sort_unstable();
    assert_eq!(created(&scene, "prefixes", "prefix"), prefixes);
    scene.plan("").exits(0);

    scene.write("terraform.tfvars", r#"tags = ["Second Life", "relay"]"#);
    scene.apply("").exits(0);
    let inventory = scene.created();
    for (_, object) in [inventory.all("prefixes"), inventory.all("addresses")].concat() {
        assert_eq!(object["tags"], json!([1, 2]), "{object}");
    }
    assert_eq!(created(&scene, "addresses", "address"), hosts);
    scene.plan("").exits(0);

    scene.run("destroy -auto-approve").exits(0);
    scene.assert_as_it_began();
}

#[test]
fn each_write_is_refused() {
    Campaign::new(&nested, CREATE).fail_each_and_roll_back(REFUSE);
}

#[test]
fn each_reply_is_lost() {
    Campaign::new(&nested, CREATE).lose_each_reply();
}

#[test]
fn killed_after_each_write() {
    Campaign::new(&nested, CREATE).kill_at_each();
}

#[test]
fn a_killed_create_is_rolled_back_by_destroy() {
    Campaign::new(&nested, CREATE)
        .every(2)
        .sweep(Effect::Hold, |trial| {
            trial.kill_at_fault(trial.scene.start_apply(""));
            trial.scene.run("destroy -auto-approve").exits(0);
            trial.scene.assert_as_it_began();
        });
}
