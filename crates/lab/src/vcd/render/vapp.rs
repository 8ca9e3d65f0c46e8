//! A vApp and its sections.

use super::{
    CREATED, common_links, description_and_tasks, editable, product_section, product_sections, vm,
};
use crate::vcd::Cloud;
use crate::vcd::entity::{Entity, Kind};
use crate::vcd::error::{Error, Result};
use crate::vcd::estate::Vapp;
use crate::vcd::network::{Scope, VappNetwork};
use crate::vcd::xml::{Element, element, leaf, section};

pub(super) fn part(cloud: &Cloud, vapp: &Vapp, path: &str) -> Result<Element> {
    Ok(match path {
        "" => whole(cloud, vapp),
        "networkConfigSection" => networks(cloud, vapp),
        "leaseSettingsSection" => lease(&vapp.entity(), vapp.lease),
        "productSections" => product_sections(&vapp.entity(), properties(vapp)),
        _ => return Err(Error::not_found()),
    })
}

fn whole(cloud: &Cloud, vapp: &Vapp) -> Element {
    let (entity, deployed) = (vapp.entity(), cloud.estate.is_deployed(vapp));
    let any_vm = |powered_on| vapp.vms.iter().any(|vm| vm.powered_on == powered_on);
    let with_spec = cloud.world.switches.vm_spec_in_children;
    // Newest first, because upstream promises no order.
    let listed = vapp
        .vms
        .iter()
        .rev()
        .filter(|vm| cloud.estate.is_listed(vm));
    let children =
        element("Children").with_all(listed.map(|each| vm::whole(cloud, vapp, each, with_spec)));
    entity
        .tag("VApp")
        .set("status", vapp.reported_status() as i32)
        .set("deployed", deployed)
        .with_all(common_links(&entity, deployed, any_vm(false), any_vm(true)))
        .with(entity.link_below("recompose", "action/recomposeVApp", "recomposeVAppParams"))
        .with(cloud.world.vdc_entity().link("up"))
        .with_all(description_and_tasks(cloud, vapp.id, &vapp.description))
        .with(lease(&entity, vapp.lease))
        .with(networks(cloud, vapp))
        .with_all(properties(vapp))
        .with(leaf("DateCreated", CREATED))
        .with(leaf("autoNature", vapp.standalone))
        .with(leaf("InMaintenanceMode", false))
        .with_all((!children.children.is_empty()).then_some(children))
}

fn properties(vapp: &Vapp) -> Option<Element> {
    product_section(&vapp.guest_properties, &vapp.default_properties)
}

pub(super) fn lease(owner: &Entity, (runtime, storage): (u32, u32)) -> Element {
    let path = "leaseSettingsSection";
    editable(
        section("LeaseSettingsSection", "Lease settings section"),
        owner,
        path,
        path,
    )
    .with(leaf("DeploymentLeaseInSeconds", runtime))
    .with(leaf("StorageLeaseInSeconds", storage))
}

fn networks(cloud: &Cloud, vapp: &Vapp) -> Element {
    let config = |network: &VappNetwork| {
        element("NetworkConfig")
            .set("networkName", &network.name)
            .with(network.entity().link_below("repair", "action/reset", ""))
            .with(leaf("Description", &network.description))
            .with(configuration(cloud, network))
            .with(leaf("IsDeployed", cloud.estate.is_deployed(vapp)))
    };
    let path = "networkConfigSection";
    editable(
        section(
            "NetworkConfigSection",
            "The configuration parameters for logical networks",
        ),
        &vapp.entity(),
        path,
        path,
    )
    .with_all(vapp.networks.iter().map(config))
}

pub(super) fn configuration(cloud: &Cloud, network: &VappNetwork) -> Element {
    let scope = network.effective_scope(&cloud.world);
    element("Configuration")
        .with_all(scope.map(|(owner, scope)| ip_scopes(&scope, owner != network.id)))
        .with_all(
            network
                .parent
                .as_ref()
                .map(|name| Kind::Network.fixed(name).tag("ParentNetwork")),
        )
        .with(leaf("FenceMode", &network.fence_mode))
        .with(leaf(
            "RetainNetInfoAcrossDeployments",
            network.retain_addresses,
        ))
        .with_all(network.features.clone())
        .with(leaf("GuestVlanAllowed", network.guest_vlan_allowed))
}

pub(super) fn ip_scopes(scope: &Scope, is_inherited: bool) -> Element {
    let ranges = scope.ranges.iter().map(|(first, last)| {
        element("IpRange")
            .with(leaf("StartAddress", first))
            .with(leaf("EndAddress", last))
    });
    element("IpScopes").with(
        element("IpScope")
            .with(leaf("IsInherited", is_inherited))
            .with(leaf("Gateway", scope.gateway.addr()))
            .with(leaf("Netmask", scope.gateway.netmask()))
            .with(leaf("SubnetPrefixLength", scope.gateway.prefix_len()))
            .with_all(scope.dns.clone())
            .with(leaf("IsEnabled", true))
            .with(element("IpRanges").with_all(ranges)),
    )
}
