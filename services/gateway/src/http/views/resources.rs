//! A stack's state, with what an operator first asks of a VM or an address.

use std::collections::BTreeMap;
use std::net::IpAddr;

use itertools::Itertools;
use serde::Serialize;
use underpin_proto::{self as pb, Malformed};
use underpin_values::Value;
use utoipa::ToSchema;

use super::{is_set, literal, literals, text};

#[derive(Serialize, ToSchema)]
pub(crate) struct Resources {
    resources: Vec<Resource>,
    outputs: BTreeMap<String, String>,
}

/// As the latest run saw it. A field whose value is sensitive is null.
#[derive(Serialize, ToSchema)]
struct Resource {
    address: String,
    r#type: String,
    kind: ResourceKind,
    name: Option<String>,
    /// A node, or a virtual data centre and vApp.
    place: Option<String>,
    /// Null for Proxmox VE, where power is not in state.
    power: Option<Power>,
    cpus: Option<u64>,
    memory_mb: Option<u64>,
    addresses: Vec<String>,
    description: Option<String>,
    /// It awaits deletion.
    deposed: bool,
    /// Work that an earlier run could not finish.
    owed: Option<String>,
    /// Those that are set, as the files would spell them.
    attributes: BTreeMap<String, String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ResourceKind {
    Vm,
    Address,
    Other,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Power {
    On,
    Off,
}

impl Resources {
    pub(crate) fn new(state: &pb::ShowReply) -> Result<Self, Malformed> {
        Ok(Self {
            resources: state.resources.iter().map(Resource::new).try_collect()?,
            outputs: literals(&state.outputs)?,
        })
    }
}

impl Resource {
    fn new(item: &pb::show_reply::Item) -> Result<Self, Malformed> {
        let object = item.attributes.as_ref().map(Value::try_from).transpose()?;
        let object = object.unwrap_or_default();
        let words = |name| plain(object.get(name)).and_then(text);
        let number = |name| {
            let value = Some(object.get(name)).filter(|value| !value.is_sensitive());
            value?.as_u64().filter(|&number| number > 0)
        };
        let set = object.entries().iter().filter(|(_, value)| is_set(value));
        let common = Self {
            address: item.address.clone(),
            r#type: item.r#type.clone(),
            kind: ResourceKind::Other,
            name: words("name"),
            place: None,
            power: None,
            cpus: None,
            memory_mb: None,
            addresses: Vec::new(),
            description: words("description"),
            deposed: item.deposed,
            owed: text(&item.owed),
            attributes: (set.map(|(name, value)| (name.clone(), literal(&pruned(value)))))
                .collect(),
        };
        Ok(match item.r#type.as_str() {
            "proxmox_vm_qemu" => Self {
                kind: ResourceKind::Vm,
                place: words("target_node"),
                cpus: number("vcpus")
                    .or_else(|| number("cores")?.checked_mul(number("sockets").unwrap_or(1))),
                memory_mb: number("memory"),
                addresses: proxmox_addresses(&object),
                description: words("desc"),
                ..common
            },
            "vcd_vm" | "vcd_vapp_vm" => Self {
                kind: ResourceKind::Vm,
                place: text(
                    &["vdc", "vapp_name"]
                        .into_iter()
                        .filter_map(words)
                        .join(" / "),
                ),
                power: match plain(object.get("status_text")) {
                    Some("POWERED_ON") => Some(Power::On),
                    Some("POWERED_OFF") => Some(Power::Off),
                    _ => None,
                },
                cpus: number("cpus"),
                memory_mb: number("memory"),
                addresses: (object.get("network").members())
                    .filter_map(|card| text(plain(card.get("ip"))?))
                    .collect(),
                ..common
            },
            "netbox_ip_address" | "netbox_available_ip_address" | "underpin_ip_address" => Self {
                kind: ResourceKind::Address,
                name: words("dns_name"),
                addresses: words("ip_address").or(words("cidr")).into_iter().collect(),
                ..common
            },
            _ => common,
        })
    }
}

fn plain(value: &Value) -> Option<&str> {
    value.as_str().filter(|_| !value.is_sensitive())
}

/// What cloud-init was given, and what the guest reports.
fn proxmox_addresses(vm: &Value) -> Vec<String> {
    let cards = vm.entries().iter();
    let given = (cards.filter(|(name, _)| name.starts_with("ipconfig")))
        .flat_map(|(_, settings)| plain(settings).unwrap_or_default().split(','))
        .filter_map(|setting| setting.strip_prefix("ip=").or(setting.strip_prefix("ip6=")));
    (given.chain(plain(vm.get("default_ipv4_address"))))
        .filter_map(|address| address.split('/').next()?.parse::<IpAddr>().ok())
        .unique()
        .map(|address| address.to_string())
        .collect()
}

/// Nested blocks are mostly arguments that were left out.
fn pruned(value: &Value) -> Value {
    if value.is_sensitive() {
        return value.clone();
    }
    let unset = value.entries().iter().filter(|(_, each)| !is_set(each));
    let members = value.map_members(|_, member| pruned(member));
    unset.fold(members, |all, (name, _)| all.without(name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(r#type: &str, attributes: &Value) -> serde_json::Value {
        let item = pb::show_reply::Item {
            r#type: r#type.to_owned(),
            attributes: Some(attributes.into()),
            ..Default::default()
        };
        json!(Resource::new(&item).unwrap())
    }

    #[test]
    fn a_proxmox_vm_shows_its_own_addresses_and_nothing_sensitive() {
        let vm = Value::from_json(&json!({
            "cores": 2, "sockets": 2, "vcpus": 0, "default_ipv4_address": "192.0.2.5",
            "ipconfig0": "gw=192.0.2.1,ip=192.0.2.5/24,ip6=2001:db8::5/64", "ipconfig1": "ip=dhcp",
        }));
        let vm = shown(
            "proxmox_vm_qemu",
            &vm.with("desc", Value::string("hush").marked()),
        );
        assert_eq!(vm["addresses"], json!(["192.0.2.5", "2001:db8::5"]));
        assert_eq!(vm["cpus"], 4);
        assert!(!vm.to_string().contains("hush"), "{vm}");
    }

    #[test]
    fn a_cloud_director_vm_shows_its_place_and_power() {
        let vm = Value::from_json(&json!({
            "vdc": "east", "vapp_name": "shop", "status_text": "POWERED_OFF",
            "network": [{"ip": "192.0.2.7"}, {"ip": ""}],
        }));
        let vm = shown("vcd_vapp_vm", &vm);
        assert_eq!([&vm["place"], &vm["power"]], ["east / shop", "off"]);
        assert_eq!(vm["addresses"], json!(["192.0.2.7"]));
    }
}
