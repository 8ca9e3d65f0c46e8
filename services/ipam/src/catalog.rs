//! The supported types: every argument, and the field of NetBox's that it stands for.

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
    Model { path, noun, key }
}

pub(crate) const ADDRESS: Model = model("ipam/ip-addresses", "IP address", "address");
pub(crate) const TAG: Model = model("extras/tags", "tag", "name");
pub(crate) const VRF: Model = model("ipam/vrfs", "VRF", "name");
const PREFIX: Model = model("ipam/prefixes", "prefix", "prefix");
const RANGE: Model = model("ipam/ip-ranges", "IP range", "display");
const ROLE: Model = model("ipam/roles", "role", "name");
const VLAN: Model = model("ipam/vlans", "VLAN", "name");
const TENANT: Model = model("tenancy/tenants", "tenant", "name");
const SITE: Model = model("dcim/sites", "site", "name");
const SITE_GROUP: Model = model("dcim/site-groups", "site group", "name");
const LOCATION: Model = model("dcim/locations", "location", "name");
const REGION: Model = model("dcim/regions", "region", "name");
const DEVICE_INTERFACE: Model = model("dcim/interfaces", "device interface", "name");
const VM_INTERFACE: Model = model("virtualization/interfaces", "VM interface", "name");

const fn reference(argument: &'static str, name: &'static str, model: &'static Model) -> Field {
    Field::new(argument, Reference(model)).stored_as(name)
}

const COMMON: &[Field] = &[
    Field::new("description", Text(DESCRIPTION_LIMIT)),
    reference("tenant_id", "tenant", &TENANT),
    Field::new("tags", Kind::Tags),
    Field::new("custom_fields", Kind::CustomFields),
];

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
    Field::new("site_id", Generic("dcim.site", &SITE)).stored_as("scope"),
    Field::new("site_group_id", Generic("dcim.sitegroup", &SITE_GROUP)).stored_as("scope"),
    Field::new("location_id", Generic("dcim.location", &LOCATION)).stored_as("scope"),
    Field::new("region_id", Generic("dcim.region", &REGION)).stored_as("scope"),
];
const ONE_SCOPE: Rule = Rule::AtMostOne(&["site_id", "site_group_id", "location_id", "region_id"]);

pub(crate) const RESOURCES: &[Resource] = &[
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
            COMMON,
        ],
        rules: &[ONE_SCOPE],
        uniqueness: Uniqueness::NetworkInVrf,
    },
];

pub(crate) const LOOKUPS: &[Lookup] = &[Lookup {
    name: "netbox_prefix",
    model: &PREFIX,
    fields: &[
        &[
            Field::new("id", Integer(i64::MAX as u64)),
            NETWORK,
            Field::new("cidr", Kind::Network).stored_as("prefix"),
            Field::new("status", Text(50)),
            VRF_ID,
            Field::new("family", Integer(6)),
            Field::new(
                "vlan_vid",
                Derived(
                    || Type::Number,
                    |prefix| prefix["vlan"]["vid"].as_u64().into(),
                ),
            ),
            Field::new("tag", Text(100)),
            Field::new("tag__n", Text(100)),
        ],
        PREFIX_PLACE,
        COMMON,
    ],
    filters: &[
        ("prefix", "prefix"),
        ("cidr", "prefix"),
        ("description", "description"),
        ("family", "family"),
        ("status", "status"),
        ("vrf_id", "vrf_id"),
        ("vlan_id", "vlan_id"),
        ("vlan_vid", "vlan_vid"),
        ("tenant_id", "tenant_id"),
        ("site_id", "site_id"),
        ("role_id", "role_id"),
        ("tag", "tag"),
        ("tag__n", "tag__n"),
        ("custom_fields", "cf_"),
    ],
    deprecated: &[("cidr", "use `prefix`")],
    rules: &[Rule::AtMostOne(&["prefix", "cidr"])],
}];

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

pub(crate) fn resource(name: &str) -> Result<&'static Resource, Problem> {
    RESOURCES
        .iter()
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
