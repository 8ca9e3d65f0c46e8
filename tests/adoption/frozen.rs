//! Imported resources of types that Underpin does not run.

use super::{imported, pull, read};

#[test]
fn creating_editing_or_removing_one_is_an_error() {
    let scene = imported();
    let refused = |flags: &str, complaint: &str| {
        scene.apply(flags).exits(1).says(complaint).says("frozen");
    };
    refused("-var ttl=60", "put `ttl` back");
    refused("-replace=dns_record.front", "cannot be replaced");
    refused("-destroy", "cannot be removed");
    for (addition, complaint) in [
        ("resource \"dns_record\" \"back\" {}", "cannot be created"),
        ("data \"dns_zone\" \"other\" {}", "cannot be read"),
    ] {
        scene.write("more.tf", addition);
        refused("", complaint);
    }
    scene.write("more.tf", "");
    scene.edit("main.tf", |text| text.replace("ttl  = var.ttl", ""));
    refused("", "put `ttl` back");
    scene.edit("main.tf", |text| {
        text.replace("host = ", "port = 1\nhost = ")
    });
    refused("", "put `target`, `ttl` back");
    assert_eq!(scene.writes(), []);

    let ignoring = "lifecycle { ignore_changes = [ttl, target] }\ntarget {";
    scene.edit("main.tf", |text| text.replace("target {", ignoring));
    scene.plan("").exits(0);
}

#[test]
fn one_can_be_read_refreshed_around_and_moved() {
    let scene = imported();
    assert_eq!(scene.run("output weight").exits(0).stdout, "10\n");
    scene.apply("-refresh-only").exits(0);
    scene.edit("main.tf", |text| text.replace("front", "shop"));
    scene.write(
        "more.tf",
        "moved {\n from = dns_record.front\n to = dns_record.shop\n}",
    );
    scene.apply("").exits(0).says("1 to move");
    scene.plan("").exits(0).says("? dns_record.shop");
    scene.plan("-var ttl=60").exits(1);
    let mut came = read(&scene, "old.json")["resources"][1].take();
    came["name"] = "shop".into();
    assert_eq!(pull(&scene)["resources"][1], came);
}
