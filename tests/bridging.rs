//! Which types go to a provider's own program, and what is said when there is none.

mod real_programs;

use crate::support::{Scene, example};

const TIME: &str = r#"
terraform {
  required_providers {
    time = { source = "hashicorp/time" }
  }
}
"#;

/// Native VMs, with more files beside them.
fn beside_vms(more: &str) -> Scene {
    let scene = Scene::new(&example("web-nodes"));
    scene.write("more.tf", more);
    scene
}

#[test]
fn a_missing_provider_is_one_error_that_names_its_types_and_hides_no_other() {
    let scene = beside_vms(
        r#"provider "tls" {}
           resource "tls_private_key" "a" { algorithm = var.undeclared }
           resource "tls_private_key" "b" {}
           data "tls_public_key" "c" {}
           resource "proxmox_vm_qemuu" "typo" {}
           output "key" { value = tls_private_key.b.anything }"#,
    );
    for command in ["validate", "apply -auto-approve"] {
        let output = (scene.run(command).exits(1))
            .says("`tls_private_key`, `data.tls_public_key`")
            .says("run `underpin init`")
            .says("undeclared")
            .says("did you mean `proxmox_vm_qemu`?");
        assert_eq!(output.stderr.matches("error:").count(), 3, "{output}");
    }
    assert_eq!(scene.writes(), []);
}

#[test]
fn a_provider_that_has_no_bridged_type_need_not_be_installed() {
    let more = r#"provider "aws" { region = "nowhere" }
                  resource "time_static" "now" {}"#;
    let scene = beside_vms(&format!("{TIME}{more}"));
    scene.plan("").exits(2).never_says("ridged");
}

#[test]
fn a_namesake_of_a_native_provider_is_pointed_out() {
    let scene = beside_vms(r#"resource "netbox_tag" "a" { provider = box }"#);
    let required = r#"box = { source = "hashicorp/netbox" }"#;
    scene.write(
        "box.tf",
        &format!("terraform {{\n required_providers {{\n {required}\n }}\n}}"),
    );
    (scene.run("validate").exits(1)).says("written for `e-breuninger/netbox`");
}

#[test]
fn try_does_not_hide_that_a_function_cannot_be_called() {
    let call = r#"output "a" { value = try(provider::time::rfc3339_parse("x"), 1) }"#;
    let scene = beside_vms(call);
    (scene.plan("").exits(1)).says("does not require a provider `time`");
    scene.write("time.tf", TIME);
    scene.plan("").exits(1).says("run `underpin init`");
}
