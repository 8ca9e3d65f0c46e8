//! The sections of a VM's document, from the provider's arguments and back.

use itertools::Itertools;
use serde_json::{Value as Json, json};
use underpin_values::Value;

use super::arguments::{BOOT_OPTIONS, CUSTOMIZATION, HARDWARE, HOT_ADD, IN_VAPP, POLICIES};
use super::disks;
use crate::api::{Request, Result, Vdc, id_of, vm_path};
use crate::kinds::{power, properties};
use crate::model::{Fields, conform, plain, text};
use crate::xml::Element;

const SPEC: &str = "OsType Firmware NumCpus NumCoresPerSocket CpuResourceMhz MemoryResourceMb \
                    MediaSection DiskSection HardwareVersion";
const ALLOCATION: &str = "Configured Reservation Limit SharesLevel Shares";
const GUEST: &str = "Enabled ChangeSid VirtualMachineId JoinDomainEnabled UseOrgSettings DomainName \
    DomainUserName DomainUserPassword MachineObjectOU AdminPasswordEnabled AdminPasswordAuto \
    AdminPassword AdminAutoLogonEnabled AdminAutoLogonCount ResetPasswordRequired \
    CustomizationScript ComputerName";
const NIC: &str = "NetworkConnectionIndex IpAddress IpType SecondaryIpAddress SecondaryIpType \
    ExternalIpAddress IsConnected MACAddress IpAddressAllocationMode \
    SecondaryIpAddressAllocationMode NetworkAdapterType";

pub(super) fn vapp_of(vm: &Element) -> &str {
    vm.all("Link")
        .find(|link| link.attribute("rel") == "up")
        .map_or("", id_of)
}

fn nics(vm: &Element) -> Vec<&Element> {
    let nics = vm.all("NetworkConnectionSection/NetworkConnection");
    nics.sorted_by_key(|nic| nic.number_at("NetworkConnectionIndex"))
        .collect()
}

/// The attributes that the VM's own document holds.
pub(super) fn shown(vdc: &Vdc, vm: &Element) -> Json {
    let table = |section: &str, table: &[(&str, &str)]| -> Json {
        let found = table
            .iter()
            .map(|(name, path)| (*name, vm.at(section).at(path)));
        found
            .filter(|(_, it)| it.exists())
            .map(|(name, it)| (name, it.text.as_str()))
            .collect()
    };
    let primary = vm.number_at("NetworkConnectionSection/PrimaryNetworkConnectionIndex");
    let nic = |nic: &Element| {
        let (kind, name) = match nic.attribute("network") {
            "none" => ("none", ""),
            name if vdc.network(name).is_ok() => ("org", name),
            name => ("vapp", name),
        };
        json!({
            "type": kind,
            "name": name,
            "ip_allocation_mode": nic.text_at("IpAddressAllocationMode"),
            "ip": nic.text_at("IpAddress"),
            "mac": nic.text_at("MACAddress"),
            "adapter_type": nic.text_at("NetworkAdapterType"),
            "connected": nic.flag_at("IsConnected"),
            "is_primary": nic.number_at("NetworkConnectionIndex") == primary,
        })
    };
    let extra = |it: &Element| json!({"key": it.attribute("vmw:key"), "value": it.attribute("vmw:value"), "required": it.is("ovf:required")});
    // The server clears `EnterBIOSSetup` at the next boot, which is no drift.
    let mut boot_options = table("BootOptions", &BOOT_OPTIONS);
    boot_options["enter_bios_setup_on_next_boot"] = Json::Null;
    let mut attributes = json!({
        "id": format!("urn:vcloud:vm:{}", id_of(vm)),
        "href": vm.attribute("href"),
        "name": vm.attribute("name"),
        "vapp_id": format!("urn:vcloud:vapp:{}", vapp_of(vm)),
        "description": vm.text_at("Description"),
        "status": vm.attribute("status"),
        "status_text": power::status_text(vm),
        "power_on": power::is_on(vm),
        "expose_hardware_virtualization": vm.is("nestedHypervisorEnabled"),
        "storage_profile": vm.at("StorageProfile").attribute("name"),
        "computer_name": vm.text_at("GuestCustomizationSection/ComputerName"),
        "customization": [table("GuestCustomizationSection", &CUSTOMIZATION)],
        "boot_options": [boot_options],
        "guest_properties": properties::shown(vm),
        "network": nics(vm).into_iter().map(nic).collect_vec(),
        "disk": disks::attached(vm).map(disks::attachment).collect_vec(),
        "internal_disk": disks::internal(vm).map(disks::shown).collect_vec(),
        "extra_config": vm.all("ovf:VirtualHardwareSection/vmw:ExtraConfig").map(extra).collect_vec(),
    });
    for (name, path) in HARDWARE {
        attributes[name] = vm.at("VmSpecSection").text_at(path).into();
    }
    for (name, element) in HOT_ADD {
        attributes[name] = vm.at("VmCapabilities").flag_at(element).into();
    }
    for (name, element) in POLICIES {
        attributes[name] = policy_id(vm.at("ComputePolicy").at(element)).into();
    }
    attributes
}

fn policy_id(reference: &Element) -> String {
    match id_of(reference) {
        "" => String::new(),
        id => format!("urn:vcloud:vdcComputePolicy:{id}"),
    }
}

/// The part of a goal that the VM falls short of.
pub(super) fn due(vdc: &Vdc, vm: &Element, goal: &Fields) -> Fields {
    let live = conform(&IN_VAPP, &Value::from_json(&shown(vdc, vm)));
    let enters_setup = vm.flag_at("BootOptions/EnterBIOSSetup");
    let live = Fields::of(&IN_VAPP, &live).with("name", vm.attribute("name"));
    goal.unmet_by(&live.with("boot_options.enter_bios_setup_on_next_boot", enters_setup))
}

/// A `reconfigureVm`, which resets the name and description unless it repeats them.
pub(super) fn request(vm: &Element, due: &Fields, parts: Vec<Element>) -> Request {
    let body = Element::new("Vm")
        .having(
            "name",
            due.text("name").as_deref().unwrap_or(vm.attribute("name")),
        )
        .with_leaf(
            "Description",
            due.text("description")
                .as_deref()
                .unwrap_or(vm.text_at("Description")),
        );
    let mut body = body.with_all(parts);
    // Without its policies, the VM may fall back to the VDC's default.
    if !body.at("ComputePolicy").exists() && vm.at("ComputePolicy").exists() {
        let policies = POLICIES
            .iter()
            .map(|(_, element)| vm.at("ComputePolicy").at(element));
        let policies =
            Element::new("ComputePolicy").with_all(policies.filter(|it| it.exists()).cloned());
        let position = body
            .children
            .iter()
            .position(|part| part.name == "BootOptions");
        body.children
            .insert(position.unwrap_or(body.children.len()), policies);
    }
    Request::post(
        format!("{}/action/reconfigureVm", vm_path(id_of(vm))),
        "vm",
        body,
    )
}

/// One request for all that is due and can go together, with these disks if they are to change.
pub(super) fn everything(
    vdc: &Vdc,
    vm: &Element,
    due: &Fields,
    disks: Option<Vec<Element>>,
) -> Result<Option<Request>> {
    let touches = |table: &[(&str, &str)]| table.iter().any(|(field, _)| due.has(field));
    let mut parts = Vec::new();
    if touches(&HARDWARE) || disks.is_some() {
        parts.push(spec(vm, due, disks));
    }
    parts.extend(
        due.has("network")
            .then(|| connections(vm, due.get("network").elements())),
    );
    parts.extend(customization(vm, due));
    parts.extend(capabilities(vm, due));
    parts.extend(
        due.text("storage_profile")
            .map(|name| vdc.storage_reference(&name))
            .transpose()?,
    );
    parts.extend(policies(vdc, vm, due));
    let boot = due
        .within("boot_options")
        .only(|_, wanted| !wanted.is_null());
    parts.extend((!boot.is_empty()).then(|| merged(vm, "BootOptions", &BOOT_OPTIONS, &boot)));
    let is_needed = !parts.is_empty() || due.has("name") || due.has("description");
    Ok(is_needed.then(|| request(vm, due, parts)))
}

pub(super) fn spec(vm: &Element, due: &Fields, disks: Option<Vec<Element>>) -> Element {
    let mut spec = vm.at("VmSpecSection").clone().having("Modified", true);
    spec.remove("MediaSection");
    spec.remove("DiskSection");
    for (field, path) in HARDWARE {
        let Some(value) = due.text(field).filter(|value| !value.is_empty()) else {
            continue;
        };
        let element = match path.split_once('/') {
            None => Element::leaf(path, value),
            Some((resource, member)) => {
                let mut allocation = Element::new(resource).with_leaf("Configured", 0);
                if spec.at(resource).exists() {
                    allocation = spec.at(resource).clone();
                }
                allocation.put(ALLOCATION, Element::leaf(member, value));
                allocation
            }
        };
        spec.put(SPEC, element);
    }
    if let Some(disks) = disks {
        spec.put(SPEC, Element::new("DiskSection").with_all(disks));
    }
    spec
}

/// A NIC keeps its MAC, and its address for as long as its network and mode stay.
pub(super) fn connections(vm: &Element, wanted: &[Value]) -> Element {
    let existing = nics(vm);
    let index_of = |position: usize| {
        let last = existing
            .last()
            .and_then(|nic| nic.number_at("NetworkConnectionIndex"))
            .unwrap_or(-1);
        match existing.get(position) {
            Some(nic) => nic.number_at("NetworkConnectionIndex").unwrap_or_default(),
            None => last + 1 + (position - existing.len()) as i64,
        }
    };
    let connection = |(position, wanted): (usize, &Value)| {
        let (network, mode) = (
            text(wanted.get("name")).unwrap_or("none"),
            plain(wanted.get("ip_allocation_mode")),
        );
        let mut nic = existing
            .get(position)
            .map_or_else(|| Element::new("NetworkConnection"), |nic| (*nic).clone());
        if nic.attribute("network") != network || nic.text_at("IpAddressAllocationMode") != mode {
            nic.remove("IpAddress");
            nic.remove("ExternalIpAddress");
        }
        let leaves = [
            ("NetworkConnectionIndex", index_of(position).to_string()),
            ("IpAddress", plain(wanted.get("ip"))),
            (
                "IsConnected",
                (wanted.get("connected").as_bool() == Some(true)).to_string(),
            ),
            ("MACAddress", plain(wanted.get("mac"))),
            ("IpAddressAllocationMode", mode),
            (
                "NetworkAdapterType",
                plain(wanted.get("adapter_type")).to_uppercase(),
            ),
        ];
        for (name, value) in leaves.into_iter().filter(|(_, value)| !value.is_empty()) {
            nic.put(NIC, Element::leaf(name, value));
        }
        nic.having("network", network)
    };
    let current = vm.number_at("NetworkConnectionSection/PrimaryNetworkConnectionIndex");
    let primary = (wanted
        .iter()
        .position(|nic| nic.get("is_primary").as_bool() == Some(true)))
    .or_else(|| (0..wanted.len()).find(|position| Some(index_of(*position)) == current));
    let primary = Element::leaf(
        "PrimaryNetworkConnectionIndex",
        index_of(primary.unwrap_or(0)),
    );
    Element::section("NetworkConnectionSection")
        .with_all((!wanted.is_empty()).then_some(primary))
        .with_all(wanted.iter().enumerate().map(connection))
}

pub(super) fn customization(vm: &Element, due: &Fields) -> Option<Element> {
    let members = due.within("customization");
    if members.is_empty() && !due.has("computer_name") {
        return None;
    }
    let settings = vm.at("GuestCustomizationSection").children.iter();
    let settings = settings.filter(|it| GUEST.split_whitespace().any(|name| name == it.name));
    let mut section = Element::section("GuestCustomizationSection").with_all(settings.cloned());
    let values = CUSTOMIZATION
        .iter()
        .map(|(name, element)| (*element, members.text(name)));
    let logs_on = members
        .get("number_of_auto_logons")
        .as_i64()
        .map(|count| (count > 0).to_string());
    for (element, value) in values.chain([
        ("ComputerName", due.text("computer_name")),
        ("AdminAutoLogonEnabled", logs_on),
    ]) {
        match value {
            Some(value) if value.is_empty() => section.remove(element),
            Some(value) => section.put(GUEST, Element::leaf(element, value)),
            None => {}
        }
    }
    Some(section)
}

pub(super) fn capabilities(vm: &Element, due: &Fields) -> Option<Element> {
    HOT_ADD
        .iter()
        .any(|(field, _)| due.has(field))
        .then(|| merged(vm, "VmCapabilities", &HOT_ADD, due))
}

pub(super) fn policies(vdc: &Vdc, vm: &Element, due: &Fields) -> Option<Element> {
    let policy = |(field, element): (&str, &str)| {
        let id = due
            .text(field)
            .unwrap_or_else(|| policy_id(vm.at("ComputePolicy").at(element)));
        let href = format!(
            "{}/cloudapi/2.0.0/vdcComputePolicies/{id}",
            vdc.client.endpoint()
        );
        (!id.is_empty()).then(|| Element::reference(element, &href).having("id", id))
    };
    let is_due = POLICIES.iter().any(|(field, _)| due.has(field));
    is_due.then(|| Element::new("ComputePolicy").with_all(POLICIES.into_iter().filter_map(policy)))
}

/// A flat element with the values that are due, and the VM's own for the rest.
fn merged(vm: &Element, name: &str, table: &[(&str, &str)], due: &Fields) -> Element {
    let leaf = |(field, element): &(&str, &str)| {
        let value = due
            .text(field)
            .unwrap_or_else(|| vm.at(name).text_at(element).to_owned());
        (!value.is_empty()).then(|| Element::leaf(element, value))
    };
    Element::new(name).with_all(table.iter().filter_map(leaf))
}
