//! The QEMU guest agent.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Instant;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::proxmox::error::{Error, Result, ensure};
use crate::proxmox::guest::{Guest, Process};
use crate::proxmox::options;
use crate::proxmox::router::{Call, Endpoint};

/// Leases come from the range set aside for benchmarks, which no real network uses.
const DHCP_RANGE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);

pub(super) fn endpoints() -> Vec<Endpoint> {
    const READERS: &[&str] = &["VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"];
    vec![
        Endpoint::on_guest("GET", "/agent/network-get-interfaces", interfaces)
            .needs(READERS)
            .needs_in_8(&["VM.Monitor"]),
        Endpoint::on_guest("POST", "/agent/ping", |call| {
            connect(call.guest()?).map(|_| json!({ "result": {} }))
        })
        .needs(READERS)
        .needs_in_8(&["VM.Monitor"]),
    ]
}

fn connect(guest: &Guest) -> Result<&Process> {
    ensure!(guest.has_agent_device(), "No QEMU guest agent configured");
    let process = guest
        .process
        .as_ref()
        .ok_or_else(|| Error::failed(format!("VM {} is not running", guest.vmid)))?;
    ensure!(
        !guest.quirks.lacks_agent && Instant::now() >= process.agent_ready,
        "QEMU guest agent is not running"
    );
    Ok(process)
}

/// Static addresses are those that cloud-init gave the guest when it booted.
fn interfaces(call: &mut Call<'_>) -> Result<Value> {
    let guest = call.guest()?;
    let booted = Guest::new(guest.vmid, &guest.node, connect(guest)?.booted_with.clone());
    let has_cloud_init = booted.drives().any(|(_, drive)| drive.is_cloud_init());
    let loopback = [
        (Ipv4Addr::LOCALHOST.into(), 8),
        (Ipv6Addr::LOCALHOST.into(), 128),
    ];
    let mut interfaces = vec![interface("lo", "00:00:00:00:00:00", loopback)];

    for (key, slot) in guest
        .config
        .keys()
        .filter(|key| options::family(key) == "net")
        .zip(0_u32..)
    {
        let mac = guest
            .properties(key)
            .remove("macaddr")
            .unwrap_or_default()
            .to_lowercase();
        let mut settings = booted.properties(&key.replace("net", "ipconfig"));
        if !has_cloud_init || settings.is_empty() {
            settings = [("ip".into(), "dhcp".into())].into();
        }
        let host = (guest.vmid % 4000) * 32 + slot;
        let fixed = ["ip", "ip6"].map(|family| {
            settings
                .get(family)?
                .parse()
                .ok()
                .map(|net: IpNet| (net.addr(), net.prefix_len()))
        });
        let lease = settings
            .get("ip")
            .filter(|ip| *ip == "dhcp")
            .map(|_| (Ipv4Addr::from_bits(DHCP_RANGE.to_bits() + host).into(), 15));
        let link_local = (
            Ipv6Addr::from_bits((0xfe80 << 112) + u128::from(host)).into(),
            64,
        );
        let addresses = lease
            .into_iter()
            .chain(fixed.into_iter().flatten())
            .chain([link_local]);
        interfaces.push(interface(&key.replace("net", "eth"), &mac, addresses));
    }
    Ok(json!({ "result": interfaces }))
}

fn interface(name: &str, mac: &str, addresses: impl IntoIterator<Item = (IpAddr, u8)>) -> Value {
    let addresses = addresses.into_iter().map(|(address, prefix)| {
        json!({ "ip-address": address, "ip-address-type": if address.is_ipv4() { "ipv4" } else { "ipv6" }, "prefix": prefix })
    });
    json!({ "name": name, "hardware-address": mac, "ip-addresses": Value::from_iter(addresses) })
}
