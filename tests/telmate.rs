//! The spellings of the `telmate/proxmox` provider, and how its versions are told apart.

use serde_json::{Value, json};

use crate::support::{Scene, fixture};

const LATEST: &str = "3.0.2-rc07";
const CLONE: &str = "target_node = \"west\"\nclone = \"bookworm\"";
const NESTED_DISKS: &str = r#"
    disks {
      scsi {
        scsi0 {
          disk {
            storage           = "ceph"
            size              = 4
            discard           = true
            emulatessd        = true
            mbps_r_concurrent = 1.5
          }
        }
      }
      ide {
        ide0 {
          cdrom { iso = "images:iso/rescue.iso" }
        }
        ide3 {
          cloudinit { storage = "ceph" }
        }
      }
    }"#;
const LISTED_DISKS: &str = r#"
    disk {
      slot    = "ide3"
      type    = "cloudinit"
      storage = "ceph"
    }
    disk {
      slot = "ide0"
      type = "cdrom"
      iso  = "images:iso/rescue.iso"
    }
    disk {
      slot              = "scsi0"
      storage           = "ceph"
      size              = "4096M"
      discard           = true
      emulatessd        = true
      mbps_r_concurrent = 1.5
    }"#;

fn scene() -> Scene {
    Scene::new(&fixture("telmate"))
}

/// Writes the VM `web`, for a provider of this source and version constraint.
fn write_for(scene: &Scene, source: &str, version: &str, body: &[&str]) {
    let body = body.join("\n");
    let files = format!(
        r#"terraform {{
             required_providers {{
               proxmox = {{ source = "{source}", version = "{version}" }}
             }}
           }}
           resource "proxmox_vm_qemu" "web" {{
             name = "web"
             {body}
           }}"#
    );
    scene.write("main.tf", &files);
}

fn write(scene: &Scene, version: &str, body: &[&str]) {
    write_for(scene, "Telmate/proxmox", version, body);
}

/// Applies, sees that nothing is left to do, and returns the VM as the lab has it.
#[track_caller]
fn converge(scene: &Scene) -> Value {
    scene.apply("").exits(0);
    scene.plan("").exits(0);
    scene.created().guest("web").1.clone()
}

#[track_caller]
fn assert_options(vm: &Value, key: &str, expected: &[&str]) {
    let text = vm["config"][key].as_str().unwrap_or_default();
    for option in expected {
        assert!(
            text.split(',').any(|it| it == *option),
            "no {option} in {key} of {vm:#}"
        );
    }
}

fn has(vm: &Value, key: &str) -> bool {
    vm["config"].get(key).is_some()
}

#[test]
fn a_clone_keeps_only_what_version_3_declares() {
    let scene = scene();
    let card = "network {\n id = 1\n model = \"virtio\"\n bridge = \"vmbr0\"\n }";
    write(&scene, LATEST, &[CLONE, NESTED_DISKS, card]);
    let vm = converge(&scene);
    let options = [
        "size=4G",
        "discard=on",
        "ssd=1",
        "mbps_rd=1.5",
        "replicate=0",
    ];
    assert_options(&vm, "scsi0", &options);
    assert_options(&vm, "ide0", &["images:iso/rescue.iso", "media=cdrom"]);
    assert_options(&vm, "net1", &["bridge=vmbr0"]);
    assert!(vm["config"]["ide3"].as_str().unwrap().contains("cloudinit"));
    for key in ["scsi1", "ide2", "net0", "serial0"] {
        assert!(!has(&vm, key), "{key} is left in {vm:#}");
    }
    let description = vm["config"]["description"].as_str().unwrap();
    assert_eq!(description.trim(), "Managed by Terraform.");
    assert_eq!(vm["config"]["cpu"], "host");
    assert_eq!(vm["config"]["balloon"], 0);
    assert_eq!(vm["config"]["ciupgrade"], 0);
    assert_eq!(vm["status"], "running");
}

#[test]
fn following_the_renames_of_the_release_candidates_changes_nothing() {
    let scene = scene();
    let first = r#"
        desc     = "Front door"
        onboot   = true
        startup  = "order=2,up=30"
        vm_state = "running"
        cpu      = "kvm64"
        cores    = 2
        network {
          model  = "virtio"
          bridge = "vmbr0"
        }"#;
    write(&scene, "3.0.1-rc3", &[CLONE, NESTED_DISKS, first]);
    let vm = converge(&scene);
    assert_options(&vm, "startup", &["order=2", "up=30"]);

    let middle = first.replace("cpu  ", "cpu_type");
    let middle = middle.replace("network {", "network {\n id = 0");
    write(&scene, "3.0.1-rc8", &[CLONE, LISTED_DISKS, &middle]);
    scene.plan("").exits(0);

    let last = r#"
        description        = "Front door"
        start_at_node_boot = true
        power_state        = "running"
        startup_shutdown {
          order            = 2
          startup_delay    = 30
          shutdown_timeout = -1
        }
        cpu {
          type  = "kvm64"
          cores = 2
        }
        network {
          id     = 0
          model  = "virtio"
          bridge = "vmbr0"
        }"#;
    write(&scene, "3.0.1-rc10", &[CLONE, LISTED_DISKS, last]);
    scene.plan("").exits(0);
    assert_eq!(converge(&scene), vm);
}

#[test]
fn a_blank_vm_gets_every_kind_of_device() {
    let scene = scene();
    let firmware = r#"
        efidisk { storage = "ceph" }
        tpm_state { storage = "ceph" }"#;
    let rest = r#"
        target_nodes = ["east"]
        vm_state     = "stopped"
        bios         = "ovmf"
        machine      = "q35"
        cpu {
          cores    = 4
          vcores   = 2
          limit    = 3
          units    = 200
          flags {
            aes     = "on"
            pbpe1gb = "off"
          }
        }
        smbios { serial = "ds=nocloud;h=web" }
        serial { id = 1 }"#;
    let nested = r#"
        rng { period = 500 }
        pcis {
          pci2 {
            mapping {
              mapping_id = "gpu"
              pcie       = true
            }
          }
        }
        usbs {
          usb0 {
            spice {}
          }
          usb1 {
            mapping { mapping_id = "key" }
          }
        }"#;
    write(&scene, LATEST, &[firmware, rest, nested]);
    let vm = converge(&scene);
    assert_eq!((&vm["node"], &vm["boots"]), (&json!("east"), &json!(0)));
    assert_options(&vm, "cpu", &["host", "flags=+aes;-pdpe1gb"]);
    assert_options(&vm, "efidisk0", &["efitype=4m"]);
    assert_options(&vm, "tpmstate0", &["version=v2.0"]);
    assert_options(
        &vm,
        "smbios1",
        &["base64=1", "serial=ZHM9bm9jbG91ZDtoPXdlYg=="],
    );
    assert_options(&vm, "rng0", &["period=500"]);
    assert_options(&vm, "hostpci2", &["mapping=gpu", "pcie=1"]);
    assert_options(&vm, "usb1", &["mapping=key"]);
    assert!(vm["config"]["usb0"].as_str().unwrap().contains("spice"));
    assert_eq!(vm["config"]["serial1"], "socket");
    assert_eq!(vm["config"]["vcpus"], 2);
    assert_eq!(vm["config"]["cpuunits"], 200);

    let listed = r#"
        rng { period = 500 }
        pci {
          id         = 2
          mapping_id = "gpu"
          pcie       = true
        }
        usb { id = 0 }
        usb {
          id         = 1
          mapping_id = "key"
        }"#;
    write(&scene, LATEST, &[firmware, rest, listed]);
    scene.plan("").exits(0);
    write(
        &scene,
        LATEST,
        &[
            &firmware
                .replacen('{', "{\nefitype = \"2m\"\n", 1)
                .replacen('}', "\n}", 1),
            rest,
            listed,
        ],
    );
    scene.plan("").exits(2).says("replace");

    write(&scene, LATEST, &[rest]);
    let bare = converge(&scene);
    for key in ["rng0", "hostpci2", "usb0", "usb1"] {
        assert!(!has(&bare, key), "{key} is left in {bare:#}");
    }
    for key in ["efidisk0", "tpmstate0"] {
        assert_eq!(bare["config"][key], vm["config"][key]);
    }
}

#[test]
fn an_ignored_slot_keeps_its_drive() {
    let scene = scene();
    let ignore = |slot| format!("disk {{\n slot = \"{slot}\"\n type = \"ignore\"\n }}");
    let disk = "disk {\n slot = \"scsi0\"\n storage = \"ceph\"\n size = \"2G\"\n }";
    write(
        &scene,
        LATEST,
        &[CLONE, disk, &ignore("scsi1"), &ignore("ide2")],
    );
    let vm = converge(&scene);
    assert!(has(&vm, "scsi1") && has(&vm, "ide2"), "{vm:#}");

    write(
        &scene,
        LATEST,
        &[CLONE, &ignore("scsi0"), &ignore("scsi1"), &ignore("ide2")],
    );
    scene.plan("").exits(0);
}

#[test]
fn a_name_in_brackets_is_ignored_in_the_only_block() {
    let scene = scene();
    let lifecycle = r#"lifecycle { ignore_changes = [cpu["cores"]] }"#;
    write(&scene, LATEST, &[CLONE, "cpu { cores = 2 }", lifecycle]);
    scene.apply("").exits(0);
    write(&scene, LATEST, &[CLONE, "cpu { cores = 4 }", lifecycle]);
    scene.plan("").exits(0);
}

#[test]
fn references_read_the_providers_shapes() {
    let scene = scene();
    let body = r#"
        target_node = "west"
        clone_id    = 8000
        full_clone  = false
        agent       = 1
        ipconfig0   = "ip=192.0.2.7/24,ip6=2001:db8::7/64"
        network {
          id     = 0
          model  = "virtio"
          bridge = "vmbr0"
        }"#;
    write(&scene, LATEST, &[body, NESTED_DISKS]);
    scene.write(
        "outputs.tf",
        r#"locals { vm = proxmox_vm_qemu.web }
           output "read" {
             value = [
               local.vm.id, local.vm.current_node, local.vm.linked_vmid, local.vm.vm_state,
               local.vm.default_ipv4_address, local.vm.default_ipv6_address, local.vm.ssh_host,
               local.vm.disks[0].scsi[0].scsi0[0].disk[0].linked_disk_id,
               local.vm.automatic_reboot, "uuid=${local.vm.smbios[0].uuid}",
             ]
           }"#,
    );
    let vm = converge(&scene);
    let read = scene.run("output -json read").exits(0).stdout;
    let id = format!("west/qemu/{}", scene.created().guest("web").0);
    let (ipv4, uuid) = ("192.0.2.7", &vm["config"]["smbios1"]);
    assert_eq!(
        serde_json::from_str::<Value>(&read).unwrap(),
        json!([
            id,
            "west",
            8000,
            "running",
            ipv4,
            "2001:db8::7",
            ipv4,
            0,
            true,
            uuid
        ])
    );
}

#[test]
fn a_pulled_state_is_imported_without_a_difference() {
    let scene = scene();
    let rest = "cpu { cores = 2 }\nvm_state = \"running\"\nnetwork { model = \"virtio\" }";
    write(&scene, LATEST, &[CLONE, NESTED_DISKS, rest]);
    scene.apply("").exits(0);
    let pulled = scene.run("state pull").exits(0).stdout;
    let state: Value = serde_json::from_str(&pulled).unwrap();
    let vm = &state["resources"][0]["instances"][0]["attributes"];
    assert_eq!(vm["full_clone"], true, "the provider would replace the VM");
    assert_eq!(vm["disks"][0]["sata"], json!([]));
    assert_eq!(
        vm["disks"][0]["scsi"][0]["scsi0"][0]["disk"][0]["format"],
        "raw"
    );

    scene.write("pulled.json", &pulled);
    let elsewhere = scene.path("elsewhere");
    let scene = scene.with("UNDERPIN_STATE_DIR", elsewhere.to_str().unwrap());
    scene.run("state import pulled.json").exits(0);
    scene.plan("").exits(0);
}

#[test]
fn power_is_managed_unless_the_vm_is_only_started() {
    let scene = scene();
    let power = |state| {
        write(
            &scene,
            LATEST,
            &[CLONE, NESTED_DISKS, &format!("vm_state = \"{state}\"")],
        );
        converge(&scene)["status"].clone()
    };
    assert_eq!(power("started"), "running");
    let id = scene.created().guest("web").0.to_owned();
    scene.by_hand("POST", &format!("/nodes/west/qemu/{id}/status/stop"), &[]);
    scene.plan("").exits(0);
    assert_eq!(power("running"), "running");
    assert_eq!(power("stopped"), "stopped");
}

#[test]
fn files_that_name_no_version_keep_their_meaning() {
    let scene = scene();
    write(&scene, "", &[CLONE]);
    let vm = converge(&scene);
    for key in ["scsi0", "scsi1", "ide2", "net0", "net1", "serial0"] {
        assert!(has(&vm, key), "{key} is gone from {vm:#}");
    }

    write(&scene, ">= 2.9", &[CLONE, "vm_state = \"running\""]);
    scene
        .apply("")
        .exits(1)
        .says("cannot tell which version")
        .says("required_providers");

    write(&scene, LATEST, &[CLONE, "vm_state = \"running\""]);
    assert_eq!(converge(&scene), vm);
}

#[test]
fn syntax_decides_where_the_lock_and_the_constraints_do_not() {
    let scene = scene();
    let guess = "read as written for `telmate/proxmox` >= 3.0.";
    for body in [
        NESTED_DISKS,
        LISTED_DISKS,
        "cpu {}",
        "cpu = \"host\"\nprotection = true",
    ] {
        write(&scene, ">= 2.9", &[CLONE, body]);
        scene.run("validate").exits(0).says(guess);
    }
    let lock = |version| {
        let lock = format!("provider \"telmate/proxmox\" {{\n version = \"{version}\"\n }}");
        scene.write(".terraform.lock.hcl", &lock);
        scene.run("validate")
    };
    lock("3.0.1-rc8").exits(0).never_says(guess);
    lock("3.0.1-rc10").exits(1).says("`cpu` is a block");
    lock("2.9.14").exits(1).says("no argument `protection`");
}

#[test]
fn what_version_3_cannot_mean_is_refused_before_any_write() {
    let scene = scene();
    let second = "disk {\n slot = \"ide0\"\n type = \"cdrom\"\n }";
    let old = "disk {\n slot = 0\n type = \"scsi\"\n }";
    for (body, complaint) in [
        (
            [NESTED_DISKS, LISTED_DISKS],
            "`disk` conflicts with `disks`",
        ),
        ([LISTED_DISKS, second], "is a second drive in ide0"),
        ([old, ""], "the bus is in `slot`"),
        (
            ["desc = \"a\"", "description = \"b\""],
            "`desc` conflicts with `description`",
        ),
        (
            ["cores = 2", "cpu { cores = 4 }"],
            "`cores` conflicts with `cpu[0].cores`",
        ),
        (["pci { id = 0 }", "clone_id = 8000"], "names no device"),
        (["vm_state = \"paused\"", ""], "`vm_state`"),
    ] {
        write(&scene, LATEST, &[CLONE, body[0], body[1]]);
        scene.apply("").exits(1).says(complaint);
    }
    assert_eq!(scene.writes(), []);
}

#[test]
fn the_oldest_spellings_run_from_a_private_build() {
    let scene = scene();
    let single = r#"
        ciuser  = "admin"
        storage = "ceph"
        disk_gb = 6
        nic     = "e1000"
        bridge  = "vmbr1"
        vlan    = 20"#;
    write_for(&scene, "local/telmate/proxmox", "0.0.1", &[CLONE, single]);
    let vm = converge(&scene);
    assert_options(&vm, "scsi0", &["size=6G"]);
    assert_options(&vm, "net0", &["bridge=vmbr1", "tag=20"]);

    let numbered = r#"
        ciuser = "admin"
        disk {
          id      = 3
          type    = "virtio"
          storage = "ceph"
          size    = 5
        }
        disk {
          id           = 0
          type         = "scsi"
          storage      = "ceph"
          storage_type = "rbd"
          size         = 6
          iothread     = false
        }
        network {
          id     = 0
          model  = "e1000"
          bridge = "vmbr1"
          tag    = 20
          queues = -1
          rate   = -1
        }"#;
    write_for(&scene, "local/telmate/proxmox", "0.0.1", &[CLONE, numbered]);
    let grown = converge(&scene);
    assert_options(&grown, "virtio3", &["size=5G"]);
    for key in ["scsi0", "net0"] {
        assert_eq!(grown["config"][key], vm["config"][key]);
    }
}

#[test]
fn version_2_attaches_a_volume_that_exists() {
    let scene = scene();
    let drive = r#"
        disk {
          type    = "ide"
          media   = "cdrom"
          volume  = "images:iso/rescue.iso"
          storage = "images"
          size    = "1G"
        }"#;
    write(&scene, "2.9.14", &[CLONE, drive]);
    let vm = converge(&scene);
    assert_options(&vm, "ide0", &["images:iso/rescue.iso", "media=cdrom"]);
    assert!(has(&vm, "scsi0"), "{vm:#}");
}
