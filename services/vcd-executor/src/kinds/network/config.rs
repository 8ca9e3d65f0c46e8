//! A `NetworkConfig`, to and from the provider's arguments.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use itertools::Itertools;
use serde_json::{Value as Json, json};
use underpin_values::Value;

use crate::api::{Result, Vdc};
use crate::kinds::Order;
use crate::model::{Fields, plain, text};
use crate::xml::Element;

const CONFIGURATION: &str = "BackwardCompatibilityMode IpScopes ParentNetwork FenceMode \
    RetainNetInfoAcrossDeployments Features SyslogServerSettings RouterInfo \
    AdvancedNetworkingEnabled SubInterface DistributedInterface GuestVlanAllowed";
const SCOPE: &str =
    "IsInherited Gateway Netmask SubnetPrefixLength Dns1 Dns2 DnsSuffix IsEnabled IpRanges";
const DNS: [(&str, &str); 3] = [
    ("dns1", "Dns1"),
    ("dns2", "Dns2"),
    ("dns_suffix", "DnsSuffix"),
];

pub(super) fn shown(vapp: &Element, config: &Element) -> Json {
    let settings = config.at("Configuration");
    let scope = settings.at("IpScopes/IpScope");
    let mask = scope.text_at("Netmask").parse::<IpAddr>().ok();
    let length = mask
        .and_then(|mask| ipnet::ip_mask_to_prefix(mask).ok())
        .map(i64::from);
    let range = |range: &Element| json!({"start_address": range.text_at("StartAddress"), "end_address": range.text_at("EndAddress")});
    let dhcp = |service: &Element| {
        let mut pool = range(service.at("IpRange"));
        pool["enabled"] = service.flag_at("IsEnabled").into();
        pool["default_lease_time"] = service.number_at("DefaultLeaseTime").into();
        pool["max_lease_time"] = service.number_at("MaxLeaseTime").into();
        pool
    };
    let pools = settings
        .all("Features/DhcpService")
        .filter(|service| service.at("IpRange").exists());
    json!({
        "id": format!("urn:vcloud:network:{}", super::id_of(config)),
        "name": config.attribute("networkName"),
        "vapp_name": vapp.attribute("name"),
        "description": config.text_at("Description"),
        "org_network_name": settings.at("ParentNetwork").attribute("name"),
        "is_fenced": settings.text_at("FenceMode") == "natRouted",
        "retain_ip_mac_enabled": settings.flag_at("RetainNetInfoAcrossDeployments"),
        "guest_vlan_allowed": settings.flag_at("GuestVlanAllowed"),
        "gateway": scope.text_at("Gateway"),
        "netmask": scope.text_at("Netmask"),
        "prefix_length": scope.number_at("SubnetPrefixLength").or(length),
        "dns1": scope.text_at("Dns1"),
        "dns2": scope.text_at("Dns2"),
        "dns_suffix": scope.text_at("DnsSuffix"),
        "static_ip_pool": scope.all("IpRanges/IpRange").map(range).collect_vec(),
        "dhcp_pool": pools.map(dhcp).collect_vec(),
    })
}

pub(super) fn attachment(vdc: &Vdc, name: &str, goal: &Fields) -> Result<Element> {
    let settings = Element::new("Configuration")
        .with(parent(vdc, name)?)
        .with_leaf("FenceMode", "bridged");
    edited(
        vdc,
        Element::new("NetworkConfig")
            .having("networkName", name)
            .with(settings),
        goal,
    )
}

pub(super) fn subnet(vdc: &Vdc, order: &Order) -> Result<Element> {
    let (gateway, length) = (order.text("gateway"), order.text("prefix_length"));
    let subnet = gateway.parse::<Ipv4Addr>().ok().zip(length.parse().ok());
    let size = match subnet.and_then(|(gateway, length)| Ipv4Net::new(gateway, length).ok()) {
        Some(subnet) => Element::leaf("Netmask", subnet.netmask()),
        None if length.is_empty() => Element::leaf("Netmask", order.text("netmask")),
        None => Element::leaf("SubnetPrefixLength", length),
    };
    let scope = Element::new("IpScope")
        .with_leaf("IsInherited", false)
        .with_leaf("Gateway", gateway)
        .with(size)
        .with_leaf("IsEnabled", true);
    let settings = Element::new("Configuration")
        .with(Element::new("IpScopes").with(scope))
        .with_leaf("FenceMode", "isolated");
    let config = Element::new("NetworkConfig")
        .having("networkName", order.text("name"))
        .with(settings);
    edited(
        vdc,
        config,
        &order
            .goal
            .clone()
            .with("description", order.marked_description()),
    )
}

pub(super) fn edited(vdc: &Vdc, mut config: Element, due: &Fields) -> Result<Element> {
    let mut settings = config.at("Configuration").clone();
    let mut scope = settings.at("IpScopes/IpScope").clone();
    for (field, element) in DNS {
        match due.text(field) {
            Some(value) if value.is_empty() => scope.remove(element),
            Some(value) => scope.put(SCOPE, Element::leaf(element, value)),
            None => {}
        }
    }
    if due.has("static_ip_pool") {
        let ranges = due.get("static_ip_pool").elements();
        scope.remove("IpRanges");
        if !ranges.is_empty() {
            scope.put(
                SCOPE,
                Element::new("IpRanges").with_all(ranges.iter().map(range)),
            );
        }
    }
    if scope != *settings.at("IpScopes/IpScope") {
        settings.put(CONFIGURATION, Element::new("IpScopes").with(scope));
    }
    if due.has("dhcp_pool") {
        let others = settings
            .at("Features")
            .children
            .iter()
            .filter(|it| it.name != "DhcpService")
            .cloned();
        let pools = due.get("dhcp_pool").elements().iter().map(dhcp);
        let features = Element::new("Features").with_all(pools).with_all(others);
        settings.put(CONFIGURATION, features);
    }
    let mut mode = due
        .get("is_fenced")
        .as_bool()
        .map(|fenced| if fenced { "natRouted" } else { "bridged" });
    if let Some(name) = due.text("org_network_name") {
        settings.remove("ParentNetwork");
        mode = Some(if name.is_empty() {
            "isolated"
        } else {
            "natRouted"
        });
        if !name.is_empty() {
            settings.put(CONFIGURATION, parent(vdc, &name)?);
        }
    }
    if let Some(mode) = mode {
        settings.put(CONFIGURATION, Element::leaf("FenceMode", mode));
    }
    for (field, element) in [
        ("retain_ip_mac_enabled", "RetainNetInfoAcrossDeployments"),
        ("guest_vlan_allowed", "GuestVlanAllowed"),
    ] {
        if let Some(flag) = due.get(field).as_bool() {
            settings.put(CONFIGURATION, Element::leaf(element, flag));
        }
    }
    if let Some(description) = due.text("description") {
        config.put(
            "Link Description",
            Element::leaf("Description", description),
        );
    }
    config.put("Link Description Configuration", settings);
    Ok(config)
}

fn parent(vdc: &Vdc, name: &str) -> Result<Element> {
    Ok(
        Element::reference("ParentNetwork", vdc.network(name)?.attribute("href"))
            .having("name", name),
    )
}

/// A range without an end is one address.
fn range(pool: &Value) -> Element {
    let start = plain(pool.get("start_address"));
    let end = text(pool.get("end_address")).unwrap_or(&start);
    Element::new("IpRange")
        .with_leaf("StartAddress", &start)
        .with_leaf("EndAddress", end)
}

fn dhcp(pool: &Value) -> Element {
    Element::new("DhcpService")
        .with_leaf("IsEnabled", plain(pool.get("enabled")))
        .with_leaf("DefaultLeaseTime", plain(pool.get("default_lease_time")))
        .with_leaf("MaxLeaseTime", plain(pool.get("max_lease_time")))
        .with(range(pool))
}
