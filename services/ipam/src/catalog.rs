//! The supported types: every argument, and the field of NetBox's that it stands for.

mod inventory;
mod lookups;

pub(crate) use inventory::{NAME_LIMIT, slug};
pub(crate) use lookups::LOOKUPS;

use crate::field::Kind::{self, Choice, Derived, Flag, Generic, Integer, Reference, Text};
use crate::field::Usage::{Computed, Defaults, Inherited, Required};
use crate::field::{DESCRIPTION_LIMIT, Field};
use crate::lookup::Lookup;
use crate::record::Model;
use crate::resource::{Allocation, Resource, Rule, Uniqueness};
use serde_json::Value as Json;
use underpin_executor::Problem;
use underpin_values::{Type, Value};

const fn model(path: &'static str, noun: &'static str, key: &'static str) -> Model {
    Model {
        path,
        noun,
        key,
        label: "",
    }
}

const fn labelled(label: &'static str, model: Model) -> Model {
    Model { label, ..model }
}

pub(crate) const ADDRESS: Model = labelled(
    "ipam.ipaddress",
    model("ipam/ip-addresses", "IP address", "address"),
);
pub(crate) const TAG: Model = model("extras/tags", "tag", "name");
pub(crate) const VRF: Model = model("ipam/vrfs", "VRF", "name");
const PREFIX: Model = labelled("ipam.prefix", model("ipam/prefixes", "prefix", "prefix"));
const RANGE: Model = labelled(
    "ipam.iprange",
    model("ipam/ip-ranges", "IP range", "start_address"),
);
const ROLE: Model = model("ipam/roles", "role", "name");
const VLAN: Model = model("ipam/vlans", "VLAN", "name");
const TENANT: Model = model("tenancy/tenants", "tenant", "name");
const SITE: Model = model("dcim/sites", "site", "name");
const SITE_GROUP: Model = model("dcim/site-groups", "site group", "name");
const LOCATION: Model = model("dcim/locations", "location", "name");
const REGION: Model = model("dcim/regions", "region", "name");
const DEVICE_INTERFACE: Model = model("dcim/interfaces", "device interface", "name");
pub(crate) const VM_INTERFACE: Model = model("virtualization/interfaces", "VM interface", "name");
pub(crate) const MACHINE: Model = labelled(
    "virtualization.virtualmachine",
    model("virtualization/virtual-machines", "virtual machine", "name"),
);
pub(crate) const DISK: Model = labelled(
    "virtualization.virtualdisk",
    model("virtualization/virtual-disks", "virtual disk", "name"),
);
pub(crate) const MAC: Model = model("dcim/mac-addresses", "MAC address", "mac_address");
pub(crate) const DEVICE: Model = model("dcim/devices", "device", "name");
pub(crate) const CUSTOM_FIELD: Model = model("extras/custom-fields", "custom field", "name");
const SERVICE: Model = labelled("ipam.service", model("ipam/services", "service", "name"));
const CLUSTER: Model = model("virtualization/clusters", "cluster", "name");
const DEVICE_ROLE: Model = model("dcim/device-roles", "device role", "name");
const PLATFORM: Model = model("dcim/platforms", "platform", "name");

const fn reference(argument: &'static str, name: &'static str, model: &'static Model) -> Field {
    Field::new(argument, Reference(model)).stored_as(name)
}

const DESCRIPTION: Field = Field::new("description", Text(DESCRIPTION_LIMIT));
const TENANT_ID: Field = reference("tenant_id", "tenant", &TENANT);
const TAGS: Field = Field::new("tags", Kind::Tags);
const CUSTOM_FIELDS: Field = Field::new("custom_fields", Kind::CustomFields);
const COMMON: &[Field] = &[DESCRIPTION, TENANT_ID, TAGS, CUSTOM_FIELDS];

const VRF_ID: Field = reference("vrf_id", "vrf", &VRF);

const IP_ADDRESS: Field = Field::new("ip_address", Kind::Address).stored_as("address");
const ADDRESS_STATUS: Field = Field::new(
    "status",
    Choice(&["active", "reserved", "deprecated", "dhcp", "slaac"]),
);
const ADDRESS_FIELDS: &[Field] = &[
    Field::new("dns_name", Kind::DnsName),
    Field::new(
        "role",
        Choice(&[
            "loopback",
            "secondary",
            "anycast",
            "vip",
            "vrrp",
            "hsrp",
            "glbp",
            "carp",
        ]),
    ),
    Field::new("interface_id", Integer(i64::MAX as u64)).stored_as("assigned_object_id"),
    Field::new(
        "object_type",
        Choice(&[
            "virtualization.vminterface",
            "dcim.interface",
            "ipam.fhrpgroup",
        ]),
    )
    .stored_as("assigned_object_type"),
    Field::new(
        "virtual_machine_interface_id",
        Generic("virtualization.vminterface", &VM_INTERFACE),
    )
    .stored_as("assigned_object"),
    Field::new(
        "device_interface_id",
        Generic("dcim.interface", &DEVICE_INTERFACE),
    )
    .stored_as("assigned_object"),
];
const ONE_INTERFACE: Rule = Rule::AtMostOne(&[
    "interface_id",
    "virtual_machine_interface_id",
    "device_interface_id",
]);
const TYPED_INTERFACE: Rule = Rule::Together(&["interface_id", "object_type"]);
const ONE_HOST: Uniqueness = Uniqueness::HostInVrf {
    shared_roles: &["anycast", "vip", "vrrp", "hsrp", "glbp", "carp"],
};

const NETWORK: Field = Field::new("prefix", Kind::Network);
const PREFIX_STATUS: Field = Field::new(
    "status",
    Choice(&["active", "container", "reserved", "deprecated"]),
);
const PREFIX_FLAGS: &[Field] = &[
    Field::new("is_pool", Flag),
    Field::new("mark_utilized", Flag),
];
const PREFIX_PLACE: &[Field] = &[
    reference("vlan_id", "vlan", &VLAN),
    reference("role_id", "role", &ROLE),
];
const SCOPE: &[Field] = &[
    Field::new("site_id", Generic("dcim.site", &SITE)).stored_as("scope"),
    Field::new("site_group_id", Generic("dcim.sitegroup", &SITE_GROUP)).stored_as("scope"),
    Field::new("location_id", Generic("dcim.location", &LOCATION)).stored_as("scope"),
    Field::new("region_id", Generic("dcim.region", &REGION)).stored_as("scope"),
];
const ONE_SCOPE: Rule = Rule::AtMostOne(&["site_id", "site_group_id", "location_id", "region_id"]);

const RESOURCES: &[Resource] = &[
    Resource {
        name: "netbox_available_ip_address",
        model: &ADDRESS,
        allocation: Some(Allocation::Address),
        origin: &[
            Field::new("prefix_id", Reference(&PREFIX)),
            Field::new("ip_range_id", Reference(&RANGE)),
        ],
        fields: &[
            &[
                IP_ADDRESS.used(Computed),
                ADDRESS_STATUS.used(Defaults("active")),
                VRF_ID.used(Inherited),
            ],
            ADDRESS_FIELDS,
            COMMON,
        ],
        rules: &[
            Rule::ExactlyOne(&["prefix_id", "ip_range_id"]),
            ONE_INTERFACE,
            TYPED_INTERFACE,
        ],
        uniqueness: ONE_HOST,
    },
    Resource {
        name: "netbox_ip_address",
        model: &ADDRESS,
        allocation: None,
        origin: &[],
        fields: &[
            &[
                IP_ADDRESS.used(Required),
                ADDRESS_STATUS.used(Required),
                VRF_ID,
                reference("nat_inside_address_id", "nat_inside", &ADDRESS),
                Field::new(
                    "nat_outside_addresses",
                    Derived(|| Type::list(nat_address()), nat_outside),
                )
                .used(Computed),
            ],
            ADDRESS_FIELDS,
            COMMON,
        ],
        rules: &[ONE_INTERFACE, TYPED_INTERFACE],
        uniqueness: ONE_HOST,
    },
    Resource {
        name: "netbox_available_prefix",
        model: &PREFIX,
        allocation: Some(Allocation::Prefix),
        origin: &[
            Field::new("parent_prefix_id", Reference(&PREFIX)).used(Required),
            Field::new("prefix_length", Integer(128)).used(Required),
        ],
        fields: &[
            &[
                NETWORK.used(Computed),
                PREFIX_STATUS.used(Required),
                VRF_ID.used(Inherited),
            ],
            PREFIX_FLAGS,
            PREFIX_PLACE,
            SCOPE,
            COMMON,
        ],
        rules: &[ONE_SCOPE],
        uniqueness: Uniqueness::NetworkInVrf,
    },
    Resource {
        name: "netbox_prefix",
        model: &PREFIX,
        allocation: None,
        origin: &[],
        fields: &[
            &[NETWORK.used(Required), PREFIX_STATUS.used(Required), VRF_ID],
            PREFIX_FLAGS,
            PREFIX_PLACE,
            SCOPE,
            COMMON,
        ],
        rules: &[ONE_SCOPE],
        uniqueness: Uniqueness::NetworkInVrf,
    },
];

fn nat_address() -> Type {
    Type::object([
        ("id", Type::Number),
        ("ip_address", Type::String),
        ("address_family", Type::Number),
    ])
}

fn nat_outside(address: &Json) -> Value {
    let addresses = address["nat_outside"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|outside| {
            let family = &outside["family"];
            Value::object([
                ("id", outside["id"].as_u64().into()),
                ("ip_address", outside["address"].as_str().into()),
                (
                    "address_family",
                    family.get("value").unwrap_or(family).as_u64().into(),
                ),
            ])
        });
    Value::list(nat_address(), addresses)
}

/// The fields that NetBox may change by itself when this one changes.
pub(crate) fn followers(name: &str) -> &'static [&'static str] {
    match name {
        "cluster" | "device" => &["site"],
        "disk" => &["disk"],
        "mode" => &["untagged_vlan", "tagged_vlans"],
        "mac_address" => &["primary_mac_address"],
        "start_address" | "end_address" => &["size"],
        _ => &[],
    }
}

pub(crate) fn resources() -> impl Iterator<Item = &'static Resource> {
    RESOURCES.iter().chain(inventory::RESOURCES)
}

pub(crate) fn resource(name: &str) -> Result<&'static Resource, Problem> {
    resources()
        .find(|resource| resource.name == name)
        .ok_or_else(|| unsupported(name))
}

pub(crate) fn lookup(name: &str) -> Result<&'static Lookup, Problem> {
    LOOKUPS
        .iter()
        .find(|lookup| lookup.name == name)
        .ok_or_else(|| unsupported(name))
}

fn unsupported(name: &str) -> Problem {
    Problem::error(format!("this release does not support `{name}`"))
}
