//! What exists in the target systems, as they tell it. Underpin's own state has no say here.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use underpin_lab::VcdSnapshot;

/// What a server picks anew for each object: MACs, UUIDs, and the VM id in a volume's name.
static CHOSEN_BY_SERVER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)([0-9a-f]{2}:){5}[0-9a-f]{2}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|vm-\d+-|ctime=\d+")
        .unwrap()
});
/// History, not state: a rollback cannot take back a restart.
const BOOT_COUNT: &str = "boots";

/// Objects by collection and id.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inventory(BTreeMap<(String, String), Value>);

impl Inventory {
    /// Adds every collection of one system. A collection is a map by id, or a list.
    pub(super) fn add(&mut self, system: &Value) {
        for (collection, objects) in system.as_object().unwrap() {
            let listed = objects
                .as_array()
                .into_iter()
                .flatten()
                .map(|object| (object.get("id").unwrap_or(object).to_string(), object));
            let mapped = objects.as_object().into_iter().flatten();
            for (id, object) in listed.chain(mapped.map(|(id, object)| (id.clone(), object))) {
                self.0.insert((collection.clone(), id), object.clone());
            }
        }
    }

    /// Adds Cloud Director's objects side by side, so that a new VM leaves its vApp the same.
    pub(super) fn add_vcd(&mut self, vcd: &VcdSnapshot) {
        let (mut vapps, mut vms) = (Vec::new(), Vec::new());
        for (name, vapp) in &vcd.vapps {
            // The server names the hidden vApp of a standalone VM.
            let name = (!vapp.standalone).then_some(name);
            let mut entry = omit(&json!(vapp), &["vms"]);
            entry["name"] = json!(name);
            vapps.push(entry);
            for (vm_name, vm) in &vapp.vms {
                let mut entry = json!(vm);
                entry["name"] = json!(vm_name);
                entry["vapp"] = json!(name);
                vms.push(entry);
            }
        }
        let addresses = vcd.addresses.values().flatten().map(|address| {
            let holder = vcd.vms().find(|(_, vm)| {
                let mut nics = vm.settings.nics.iter();
                nics.any(|nic| json!(nic.ip) == json!(address))
            });
            let holder = holder.map_or("nobody", |(name, _)| name);
            json!({ "address": address, "description": holder })
        });
        self.add(&json!({
            "vcd_vapps": vapps,
            "vcd_vms": vms,
            "vcd_disks": vcd.disks,
            "vcd_addresses": addresses.collect::<Vec<_>>(),
        }));
    }

    /// The objects of a collection, such as `guests` or `addresses`, with their ids.
    pub(crate) fn all(&self, collection: &str) -> Vec<(&str, &Value)> {
        let members = self.0.iter().filter(|((name, _), _)| name == collection);
        members
            .map(|((_, id), object)| (id.as_str(), object))
            .collect()
    }

    /// The one guest of this name, with its id.
    #[track_caller]
    pub(crate) fn guest(&self, name: &str) -> (&str, &Value) {
        let mut guests = self.all("guests");
        guests.retain(|(_, guest)| guest["config"]["name"] == name);
        assert_eq!(guests.len(), 1, "guests named {name} in {self:#?}");
        guests[0]
    }

    /// The one Cloud Director VM of this name.
    #[track_caller]
    pub(crate) fn vcd_vm(&self, name: &str) -> &Value {
        let mut vms = self.all("vcd_vms");
        vms.retain(|(_, vm)| vm["name"] == name);
        assert_eq!(vms.len(), 1, "VMs named {name} in {self:#?}");
        vms[0].1
    }

    /// Only the objects whose ids `earlier` does not have.
    pub(crate) fn added_since(&self, earlier: &Self) -> Self {
        let mut added = self.clone();
        added.0.retain(|key, _| !earlier.0.contains_key(key));
        added
    }

    /// The very same objects with the same contents, and no others.
    #[track_caller]
    pub(crate) fn assert_same_as(&self, expected: &Self) {
        assert_same_lines(self.lines(&[BOOT_COUNT]), expected.lines(&[BOOT_COUNT]));
    }

    /// Every object of `earlier` is still exactly as it was, and has not been restarted.
    #[track_caller]
    pub(crate) fn assert_untouched(&self, earlier: &Self) {
        let mut survivors = self.clone();
        survivors.0.retain(|key, _| earlier.0.contains_key(key));
        assert_same_lines(survivors.lines(&[]), earlier.lines(&[]));
    }

    /// The same but for what servers choose. An orphan or a duplicate is a line too many.
    #[track_caller]
    pub(crate) fn assert_like(&self, expected: &Self) {
        assert_same_lines(self.shape(), expected.shape());
    }

    fn lines(&self, without: &[&str]) -> Vec<String> {
        let line = |((collection, id), object): (&(_, _), _)| {
            format!("{collection} {id} {}", omit(object, without))
        };
        self.0.iter().map(line).collect()
    }

    /// An address reads as its description, so each VM must still hold the one meant for it.
    fn shape(&self) -> Vec<String> {
        let allocations: Vec<_> = (self.0.values())
            .filter_map(|object| {
                let cidr = object.get("address").or(object.get("prefix"))?.as_str()?;
                Some((cidr, object["description"].as_str()?))
            })
            .collect();
        let line = |((collection, id), object): (&(String, String), _)| {
            let id = if id.parse::<u64>().is_ok() { "" } else { id };
            let object = omit(object, &["id", BOOT_COUNT]);
            let mut line = format!("{collection} {id} {object}");
            for (cidr, description) in &allocations {
                line = line.replace(cidr, &format!("<{description}>"));
            }
            CHOSEN_BY_SERVER.replace_all(&line, "*").into_owned()
        };
        self.0.iter().map(line).collect()
    }
}

fn omit(object: &Value, fields: &[&str]) -> Value {
    let mut object = object.clone();
    if let Some(members) = object.as_object_mut() {
        members.retain(|name, _| !fields.contains(&name.as_str()));
    }
    object
}

#[track_caller]
fn assert_same_lines(mut surplus: Vec<String>, mut missing: Vec<String>) {
    missing.retain(|line| {
        let twin = surplus.iter().position(|other| other == line);
        twin.map(|position| surplus.remove(position)).is_none()
    });
    assert!(
        surplus.is_empty() && missing.is_empty(),
        "the targets hold\n  {}\nin place of\n  {}",
        surplus.join("\n  "),
        missing.join("\n  "),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A guest that uses `held`, and these addresses, all described alike.
    fn holding(vmid: &str, held: &str, addresses: &[&str]) -> Inventory {
        let addresses: Vec<_> = (addresses.iter().enumerate())
            .map(|(id, address)| json!({ "id": id, "address": address, "description": "web" }))
            .collect();
        let mut inventory = Inventory::default();
        inventory.add(&json!({ "guests": { vmid: { "ip": held } }, "addresses": addresses }));
        inventory
    }

    fn model() -> Inventory {
        holding("101", "192.0.2.2/24", &["192.0.2.2/24"])
    }

    #[test]
    fn other_ids_and_addresses_are_alike() {
        holding("102", "192.0.2.3/24", &["192.0.2.3/24"]).assert_like(&model());
    }

    #[test]
    #[should_panic(expected = "the targets hold")]
    fn a_duplicate_is_noticed() {
        holding("101", "192.0.2.2/24", &["192.0.2.2/24", "192.0.2.3/24"]).assert_like(&model());
    }

    #[test]
    #[should_panic(expected = "the targets hold")]
    fn a_guest_on_an_address_that_is_not_allocated_is_noticed() {
        holding("101", "192.0.2.2/24", &["192.0.2.3/24"]).assert_like(&model());
    }
}
