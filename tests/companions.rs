//! Pools, files, HA resources and data sources, beside the VMs that use them.

use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use underpin_lab::{Effect, Matcher};

use crate::support::Scene;

const PROVIDER: &str = r#"terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
"#;

const STACK: &str = r#"
data "proxmox_virtual_environment_nodes" "all" {}

resource "proxmox_virtual_environment_pool" "shop" {
  pool_id = "shop"
  comment = "first"
}

resource "proxmox_virtual_environment_download_file" "debian" {
  node_name    = data.proxmox_virtual_environment_nodes.all.names[0]
  datastore_id = "local"
  content_type = "import"
  url          = "https://example.org/debian.qcow2"
}

resource "proxmox_virtual_environment_file" "seed" {
  node_name    = "pve1"
  datastore_id = "local"
  source_file { path = "seed.iso" }
}

resource "proxmox_virtual_environment_vm" "web" {
  name      = "web"
  node_name = "pve1"
  pool_id   = proxmox_virtual_environment_pool.shop.pool_id
  cdrom { file_id = proxmox_virtual_environment_file.seed.id }
  disk {
    interface   = "scsi0"
    import_from = proxmox_virtual_environment_download_file.debian.id
    size        = 8
  }
}

resource "proxmox_virtual_environment_haresource" "web" {
  resource_id = "vm:${proxmox_virtual_environment_vm.web.vm_id}"
}
"#;

/// With a `folder`, the storage `local` keeps its files there.
pub(crate) fn scene(main: &str, folder: Option<&Path>) -> Scene {
    let source = TempDir::new().unwrap();
    fs::write(source.path().join("main.tf"), format!("{PROVIDER}{main}")).unwrap();
    let mut local = json!({"id": "local", "type": "dir", "content": ["iso", "import", "snippets"]});
    match folder {
        Some(folder) => local["path"] = json!(folder),
        None => local["volumes"] = json!(["snippets/user.yaml", "iso/old.iso"]),
    }
    let world = json!({"proxmox": {
        "nodes": ["pve1"], "task_ms": 1, "pools": ["old"],
        "storages": [local, {"id": "local-lvm", "type": "lvmthin"}],
        "downloads": {"https://example.org/debian.qcow2": "a disk"},
        "tokens": [{"id": "audit@pve!ci", "acl": [{"path": "/", "roles": ["PVEAuditor"]}]}],
    }});
    let scene = Scene::in_world(source.path(), &world.to_string());
    scene.write("seed.iso", "a seed");
    scene
}

#[test]
fn a_vm_and_all_that_it_uses_come_and_go_in_one_run() {
    let scene = scene(STACK, None);
    let start = scene.lab.snapshot().proxmox;
    let last = Matcher::writes().path("/cluster/ha/resources$").unwrap();
    scene.inject(last.nth(1), Effect::Refuse { status: 500 });
    scene.apply("").exits(1).says("/cluster/ha/resources");
    assert_eq!(scene.lab.snapshot().proxmox, start);

    scene.apply("").exits(0);
    let made = scene.lab.snapshot().proxmox;
    let web = made.guests.values().next().unwrap();
    assert_eq!(
        (web.pool.as_deref(), web.ha_state.as_deref()),
        (Some("shop"), Some("started"))
    );
    assert_eq!(made.pool_comments["shop"], "first");
    assert_eq!(scene.lab.file("local:iso/seed.iso").unwrap(), b"a seed");
    scene.plan("").exits(0);

    scene.run("destroy -auto-approve").exits(0);
    assert_eq!(scene.lab.snapshot().proxmox, start);
}

#[test]
fn a_terraform_state_is_adopted_with_a_token_that_may_only_look() {
    let main = r#"
      resource "proxmox_virtual_environment_pool" "old" { pool_id = "old" }
      resource "proxmox_virtual_environment_file" "user" {
        node_name    = "pve1"
        datastore_id = "local"
        source_raw {
          file_name = "user.yaml"
          data      = "first"
        }
      }
      resource "proxmox_virtual_environment_download_file" "old" {
        node_name    = "pve1"
        datastore_id = "local"
        content_type = "iso"
        url          = "https://example.org/latest"
      }"#;
    let scene = scene(main, None);
    let token = format!(
        "audit@pve!ci={}",
        scene.lab.environment()["PM_API_TOKEN_SECRET"]
    );
    let scene = scene.with("PROXMOX_VE_API_TOKEN", &token);
    let resource = |kind: &str, name: &str, attributes| {
        json!({
            "mode": "managed", "type": format!("proxmox_virtual_environment_{kind}"), "name": name,
            "provider": "provider[\"registry.terraform.io/bpg/proxmox\"]",
            "instances": [{"schema_version": 0, "attributes": attributes}],
        })
    };
    let resources = [
        resource(
            "pool",
            "old",
            json!({"id": "old", "pool_id": "old", "comment": "", "members": []}),
        ),
        resource(
            "file",
            "user",
            json!({
                "id": "local:snippets/user.yaml", "node_name": "pve1", "datastore_id": "local",
                "content_type": "snippets", "file_name": "user.yaml", "overwrite": true, "timeout_upload": 1800,
                "source_file": [], "source_raw": [{"data": "first", "file_name": "user.yaml", "resize": 0}],
            }),
        ),
        resource(
            "download_file",
            "old",
            json!({
                "id": "local:iso/old.iso", "node_name": "pve1", "datastore_id": "local", "content_type": "iso",
                "file_name": "old.iso", "url": "https://example.org/latest", "overwrite": true, "verify": true,
            }),
        ),
    ];
    let state =
        json!({"version": 4, "serial": 1, "lineage": "a", "outputs": {}, "resources": resources});
    scene.write("old.json", &state.to_string());
    scene.run("state import old.json").exits(0);
    scene.plan("").exits(0).says("is not checked");

    scene.edit("main.tf", |text| text.replace("first", "other"));
    scene.plan("").exits(2).says("source_raw[0].data");
    assert!(scene.writes().is_empty());
}
