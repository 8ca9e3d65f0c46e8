//! Reading world files.

use super::*;

#[test]
fn a_mistake_in_a_world_is_named() {
    let guest = |config| json!({ "proxmox": { "nodes": ["a"], "guests": [{ "vmid": 100, "node": "a", "config": config }] } });
    for (world, complaint) in [
        (json!({ "proxmox": { "node": [] } }), "unknown field `node`"),
        (
            json!({ "proxmox": { "guests": [{ "vmid": 100, "node": "a" }] } }),
            "guest 100: node `a` is not in `nodes`",
        ),
        (guest(json!({ "ram": 1 })), "no configuration key `ram`"),
        (
            guest(json!({ "scsi0": "ceph:vm-100-disk-0" })),
            "storage 'ceph' does not exist",
        ),
        (
            json!({ "faults": [{ "when": { "path": "(" }, "effect": "hold" }] }),
            "unclosed group",
        ),
    ] {
        let error = World::from_json(&world.to_string())
            .unwrap_err()
            .to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn an_empty_world_saved_on_windows_is_an_empty_lab() {
    let lab = Lab::start(World::from_json("\u{feff}{\r\n}").unwrap())
        .await
        .unwrap();
    assert!(lab.snapshot().proxmox.guests.is_empty());
}

#[tokio::test]
async fn the_manuals_examples_are_valid_worlds() {
    let manual = include_str!("../../../../../docs/lab.md");
    let examples: Vec<_> = manual
        .split("```json")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        Lab::start(World::from_json(example).unwrap())
            .await
            .unwrap();
    }
}
