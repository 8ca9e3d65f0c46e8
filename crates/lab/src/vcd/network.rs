//! vApp networks, and the addresses that NICs take from them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use uuid::Uuid;

use super::VcdWorld;
use super::entity::{Entity, Kind};
use super::error::{Error, Result, require};
use super::estate::{Estate, Vapp};
use super::vm::VcdNic;
use super::world::OrgNetwork;
use super::xml::{Element, parse};

#[derive(Clone)]
pub(super) struct VappNetwork {
    pub(super) id: Uuid,
    pub(super) name: String,
    pub(super) description: String,
    pub(super) parent: Option<String>,
    pub(super) fence_mode: String,
    pub(super) retain_addresses: bool,
    /// `None` inherits the parent's.
    pub(super) scope: Option<Scope>,
    /// DHCP, NAT and firewall settings, which are stored and have no effect.
    pub(super) features: Option<Element>,
    pub(super) guest_vlan_allowed: bool,
}

#[derive(Clone)]
pub(super) struct Scope {
    pub(super) gateway: Ipv4Net,
    pub(super) ranges: Vec<(Ipv4Addr, Ipv4Addr)>,
    pub(super) dns: Vec<Element>,
}

impl VappNetwork {
    pub(super) fn bridged_to(name: &str) -> Self {
        Self {
            id: Uuid::new_v4(),
            name: name.to_owned(),
            description: String::new(),
            parent: Some(name.to_owned()),
            fence_mode: "bridged".to_owned(),
            retain_addresses: false,
            scope: None,
            features: None,
            guest_vlan_allowed: false,
        }
    }

    pub(super) fn entity(&self) -> Entity {
        Kind::Network.entity(self.id, &self.name)
    }

    /// The scope in force, and the id of the network that owns it.
    pub(super) fn effective_scope(&self, world: &VcdWorld) -> Option<(Uuid, Scope)> {
        if let Some(scope) = &self.scope {
            return Some((self.id, scope.clone()));
        }
        let parent = world.network(self.parent.as_ref()?)?;
        Some((parent.entity().id, parent.scope()))
    }
}

impl OrgNetwork {
    pub(super) fn entity(&self) -> Entity {
        Kind::Network.fixed(&self.name)
    }

    pub(super) fn scope(&self) -> Scope {
        Scope {
            gateway: self.gateway,
            ranges: self.pool.into_iter().collect(),
            dns: Vec::new(),
        }
    }
}

impl Vapp {
    pub(super) fn network(&self, name: &str) -> Option<&VappNetwork> {
        self.networks.iter().find(|network| network.name == name)
    }
}

impl Estate {
    /// The addresses that NICs hold in the scope of the network `owner`.
    pub(super) fn used_addresses(&self, owner: Uuid) -> BTreeSet<Ipv4Addr> {
        let address = |vapp: &Vapp, nic: &VcdNic| {
            let (id, _) = vapp.network(&nic.network)?.effective_scope(&self.world)?;
            nic.ip.as_ref().filter(|_| id == owner)?.parse().ok()
        };
        self.vms()
            .flat_map(|(vapp, vm)| {
                vm.settings
                    .nics
                    .iter()
                    .filter_map(move |nic| address(vapp, nic))
            })
            .collect()
    }

    /// Checks a VM's NICs against its vApp's networks, and gives them the addresses they lack.
    pub(super) fn connect(&mut self, vm: Uuid) -> Result<()> {
        let vapp = self.vm(vm)?.0.id;
        let mut nics = std::mem::take(&mut self.vm_mut(vm)?.settings.nics);
        // Addresses that are already chosen go first, lest the pool hand them out.
        nics.sort_by_key(|nic| nic.ip.is_none());
        for mut nic in nics {
            self.bridge_if_standalone(vapp, &nic.network)?;
            nic.ip = self
                .address_for(self.vapp(vapp)?, &nic)?
                .map(|ip| ip.to_string());
            if nic.mac.is_empty() {
                self.macs_issued += 1;
                let [_, high, middle, low] = self.macs_issued.to_be_bytes();
                nic.mac = format!("00:50:56:{high:02x}:{middle:02x}:{low:02x}");
            }
            self.vm_mut(vm)?.settings.nics.push(nic);
        }
        self.vm_mut(vm)?.settings.nics.sort_by_key(|nic| nic.index);
        Ok(())
    }

    /// A standalone VM names org networks directly, and its hidden vApp follows.
    fn bridge_if_standalone(&mut self, vapp: Uuid, name: &str) -> Result<()> {
        let is_org_network = self.world.network(name).is_some();
        let vapp = self.vapp_mut(vapp)?;
        if vapp.standalone && is_org_network && vapp.network(name).is_none() {
            vapp.networks.push(VappNetwork::bridged_to(name));
        }
        Ok(())
    }

    fn address_for(&self, vapp: &Vapp, nic: &VcdNic) -> Result<Option<Ipv4Addr>> {
        let name = &nic.network;
        if name == "none" {
            require(
                nic.mode == "NONE",
                "A NIC without a network must have allocation mode NONE.",
            )?;
            return Ok(None);
        }
        let scope = vapp
            .network(name)
            .and_then(|network| network.effective_scope(&self.world));
        let (owner, scope) = scope.ok_or_else(|| {
            Error::bad_request(format!(
                "The VCD entity network \"{name}\" specified for the VM does not exist."
            ))
        })?;
        let used = self.used_addresses(owner);
        let is_free = |ip: &Ipv4Addr| !used.contains(ip) && *ip != scope.gateway.addr();
        match (nic.mode.as_str(), &nic.ip) {
            ("MANUAL" | "POOL", Some(text)) => {
                let ip = parse(text, "IpAddress")?;
                require(
                    scope.gateway.contains(&ip),
                    format!("IP address {ip} is not in the subnet of network \"{name}\"."),
                )?;
                require(
                    is_free(&ip),
                    format!("The following IP/MAC addresses have already been used: {ip}."),
                )
                .map_err(Error::late)?;
                Ok(Some(ip))
            }
            ("MANUAL", None) => Err(Error::bad_request(
                "Allocation mode MANUAL needs an IP address.",
            )),
            ("POOL", None) => {
                let mut pool = scope.ranges.iter().flat_map(|&(first, last)| first..=last);
                pool.find(is_free).map(Some).ok_or_else(|| {
                    Error::bad_request(format!(
                        "There are insufficient IP addresses in the pool of network \"{name}\"."
                    ))
                    .late()
                })
            }
            _ => Ok(None),
        }
    }
}
