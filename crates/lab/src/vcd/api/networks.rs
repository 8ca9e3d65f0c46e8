//! A vApp's networks and a VM's NICs. Both are written as whole lists.

use ipnet::Ipv4Net;
use uuid::Uuid;

use crate::vcd::entity::{Kind, name_of, referent};
use crate::vcd::error::{Error, Result, require};
use crate::vcd::estate::{Estate, Vapp};
use crate::vcd::network::{Scope, VappNetwork};
use crate::vcd::task::Job;
use crate::vcd::vm::{VcdNic, VcdVmSettings};
use crate::vcd::xml::Element;
use crate::vcd::{Cloud, VcdWorld};

const NICS_MAX: u32 = 10;
const ADAPTERS: [&str; 8] = [
    "VMXNET3",
    "VMXNET3VRDMA",
    "VMXNET2",
    "VMXNET",
    "E1000",
    "E1000E",
    "VLANCE",
    "SRIOVETHERNETCARD",
];

pub(super) fn delete(cloud: &Cloud, network: Uuid) -> Result<Job> {
    let has_it = |vapp: &&Vapp| vapp.networks.iter().any(|each| each.id == network);
    let vapp = cloud
        .estate
        .vapps
        .iter()
        .find(has_it)
        .ok_or_else(Error::forbidden)?
        .entity();
    cloud.require_idle(&vapp)?;
    let id = vapp.id;
    Ok(Job::new(
        "vdcUpdateVappNetworkSection",
        vapp,
        move |estate| {
            let mut networks = estate.vapp(id)?.networks.clone();
            networks.retain(|each| each.id != network);
            install(estate, id, networks)
        },
    ))
}

pub(super) fn replace_all(estate: &mut Estate, id: Uuid, section: &Element) -> Result<()> {
    let mut networks: Vec<VappNetwork> = Vec::new();
    for config in section.all("NetworkConfig") {
        let name = config.required_attribute("networkName")?;
        require(
            networks.iter().all(|other| other.name != name),
            format!("Network \"{name}\" is listed twice."),
        )?;
        if name != "none" {
            networks.push(read_network(&estate.world, estate.vapp(id)?, name, config)?);
        }
    }
    install(estate, id, networks)
}

fn install(estate: &mut Estate, id: Uuid, networks: Vec<VappNetwork>) -> Result<()> {
    let vapp = estate.vapp(id)?;
    let is_removed = |old: &&VappNetwork| networks.iter().all(|new| new.id != old.id);
    for VappNetwork { name, .. } in vapp.networks.iter().filter(is_removed) {
        if estate.is_deployed(vapp) {
            return Err(Error::with_status(
                409,
                format!(
                    "Network \"{name}\" cannot be removed from a running vApp. Stop the vApp and try again."
                ),
            ));
        }
        let mut nics = vapp.vms.iter().flat_map(|vm| &vm.settings.nics);
        require(
            nics.all(|nic| nic.network != *name),
            format!("Network \"{name}\" is in use by a VM."),
        )?;
    }
    estate.vapp_mut(id)?.networks = networks;
    Ok(())
}

fn read_network(
    world: &VcdWorld,
    vapp: &Vapp,
    name: &str,
    config: &Element,
) -> Result<VappNetwork> {
    let org_networks = || world.networks.iter().map(|network| &network.name);
    let parent = config
        .find("Configuration/ParentNetwork")
        .map(|parent| name_of(Kind::Network, referent(parent)?, org_networks()))
        .transpose()?;
    let scope = match config.find("Configuration/IpScopes/IpScope") {
        Some(scope) if scope.flag("IsInherited")? != Some(true) => Some(read_scope(scope)?),
        _ => None,
    };
    let fence_mode: String = config.required("Configuration/FenceMode")?;
    require(
        matches!(
            (fence_mode.as_str(), &parent, &scope),
            ("bridged", Some(_), None) | ("natRouted", Some(_), _) | ("isolated", None, Some(_))
        ),
        format!(
            "Fence mode \"{fence_mode}\" does not fit the parent and IP scope of network \"{name}\"."
        ),
    )?;
    Ok(VappNetwork {
        id: vapp
            .network(name)
            .map_or_else(Uuid::new_v4, |existing| existing.id),
        name: name.to_owned(),
        description: world.switches.description(config.text_at("Description"))?,
        parent,
        fence_mode,
        retain_addresses: config
            .flag("Configuration/RetainNetInfoAcrossDeployments")?
            .unwrap_or(false),
        scope,
        features: config.find("Configuration/Features").cloned(),
        guest_vlan_allowed: config
            .flag("Configuration/GuestVlanAllowed")?
            .unwrap_or(false),
    })
}

fn read_scope(scope: &Element) -> Result<Scope> {
    let address = scope.required("Gateway")?;
    let gateway = match scope.value("SubnetPrefixLength")? {
        Some(length) => Ipv4Net::new(address, length),
        None => Ipv4Net::with_netmask(address, scope.required("Netmask")?),
    };
    let gateway = gateway.map_err(|_| Error::bad_request("Invalid netmask."))?;
    let mut ranges = Vec::new();
    for range in scope
        .all("IpRanges")
        .flat_map(|ranges| ranges.all("IpRange"))
    {
        let (first, last) = (
            range.required("StartAddress")?,
            range.required("EndAddress")?,
        );
        require(
            first <= last && gateway.contains(&first) && gateway.contains(&last),
            "An IP range lies outside the subnet.",
        )?;
        ranges.push((first, last));
    }
    let dns = scope
        .children
        .iter()
        .filter(|child| child.name.starts_with("Dns"))
        .cloned()
        .collect();
    Ok(Scope {
        gateway,
        ranges,
        dns,
    })
}

pub(super) fn replace_nics(settings: &mut VcdVmSettings, section: &Element) -> Result<()> {
    let mut nics: Vec<VcdNic> = Vec::new();
    for connection in section.all("NetworkConnection") {
        let nic = read_nic(&settings.nics, connection)?;
        require(
            nic.index < NICS_MAX && nics.iter().all(|other| other.index != nic.index),
            format!("Invalid network connection index {}.", nic.index),
        )?;
        nics.push(nic);
    }
    let lowest = nics.iter().map(|nic| nic.index).min();
    let primary = section
        .value("PrimaryNetworkConnectionIndex")?
        .or(lowest)
        .unwrap_or(0);
    require(
        nics.is_empty() || nics.iter().any(|nic| nic.index == primary),
        "The primary NIC does not exist.",
    )?;
    (settings.nics, settings.primary_nic) = (nics, primary);
    Ok(())
}

fn read_nic(existing: &[VcdNic], connection: &Element) -> Result<VcdNic> {
    let mode: String = connection.required("IpAddressAllocationMode")?;
    require(
        matches!(mode.as_str(), "POOL" | "DHCP" | "MANUAL" | "NONE"),
        format!("Invalid IP allocation mode \"{mode}\"."),
    )?;
    let mut nic = VcdNic::new(
        connection.required("NetworkConnectionIndex")?,
        connection.required_attribute("network")?,
        &mode,
    );
    let old = existing.iter().find(|old| old.index == nic.index);
    let given = |name| connection.text_at(name).filter(|text| !text.is_empty());
    nic.connected = connection.flag("IsConnected")? == Some(true);
    nic.ip = match mode.as_str() {
        "MANUAL" => given("IpAddress").map(str::to_owned),
        "POOL" => old
            .filter(|old| old.network == nic.network && old.mode == mode)
            .and_then(|old| old.ip.clone()),
        _ => None,
    };
    nic.mac = given("MACAddress")
        .or(old.map(|old| old.mac.as_str()))
        .unwrap_or_default()
        .to_lowercase();
    if let Some(adapter) = given("NetworkAdapterType").or(old.map(|old| old.adapter.as_str())) {
        nic.adapter = adapter.to_uppercase();
    }
    require(
        ADAPTERS.contains(&nic.adapter.as_str()),
        format!("Invalid network adapter type \"{}\".", nic.adapter),
    )?;
    // A NIC without a MAC address belongs to a VM that is still being created.
    require(
        old.is_none_or(|old| old.mac.is_empty() || old.adapter == nic.adapter),
        "Cannot change the network adapter type of an existing NIC.",
    )?;
    Ok(nic)
}
