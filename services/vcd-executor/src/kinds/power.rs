//! Starting and stopping vApps and VMs.

use crate::api::{Editor, Request, Result, Writer, id_of, vm_path};
use crate::xml::Element;

pub(super) fn is_on(entity: &Element) -> bool {
    entity.attribute("status") == "4"
}

pub(super) fn status_text(entity: &Element) -> &'static str {
    match entity.attribute("status") {
        "-1" => "FAILED_CREATION",
        "0" => "UNRESOLVED",
        "1" => "RESOLVED",
        "2" => "DEPLOYED",
        "3" => "SUSPENDED",
        "4" => "POWERED_ON",
        "5" => "WAITING_FOR_INPUT",
        "7" => "UNRECOGNIZED",
        "8" => "POWERED_OFF",
        "9" => "INCONSISTENT_STATE",
        "10" => "MIXED",
        "18" => "VAPP_UNDEPLOYED",
        "19" => "VAPP_PARTIALLY_DEPLOYED",
        "20" => "PARTIALLY_POWERED_OFF",
        "21" => "PARTIALLY_SUSPENDED",
        _ => "UNKNOWN",
    }
}

pub(super) async fn start(editor: &mut Editor<'_>) -> Result<()> {
    editor
        .step(|entity, path| {
            Ok((!is_on(entity)).then(|| Request::action(format!("{path}/power/action/powerOn"))))
        })
        .await
}

/// Powers off and undeploys, which the server refuses for what is not deployed.
pub(super) async fn stop(editor: &mut Editor<'_>) -> Result<()> {
    editor
        .step(|entity, path| {
            let body =
                Element::new("UndeployVAppParams").with_leaf("UndeployPowerAction", "powerOff");
            let request = Request::post(
                format!("{path}/action/undeploy"),
                "undeployVAppParams",
                body,
            );
            Ok(entity.is("deployed").then_some(request))
        })
        .await
}

pub(super) async fn set(editor: &mut Editor<'_>, on: bool) -> Result<()> {
    if on {
        start(editor).await
    } else {
        stop(editor).await
    }
}

pub(super) fn running_vms(vapp: &Element) -> Vec<String> {
    let running = vapp.all("Children/Vm").filter(|vm| is_on(vm));
    running.map(|vm| id_of(vm).to_owned()).collect()
}

/// Leaves exactly these VMs of a vApp running.
pub(super) async fn restore(writer: Writer<'_>, vapp: &Element, running: &[String]) -> Result<()> {
    for vm in vapp.all("Children/Vm") {
        let should_run = running.iter().any(|id| id == id_of(vm));
        if should_run != is_on(vm) {
            set(
                &mut writer.edit("vm", vm_path(id_of(vm))).await?,
                should_run,
            )
            .await?;
        }
    }
    Ok(())
}
