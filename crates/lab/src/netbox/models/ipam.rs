//! Address space, VLANs and services.

use serde_json::json;

use super::fields::{
    ACTIVE, COMMENTS, CUSTOM_FIELDS, DEPRECATED, DESCRIPTION, FAMILY, NAME, NAMED, OWNER, RESERVED,
    SLUG, TAGS, WEIGHT, boolean, computed, count, formatted, integer, json, name_with, reference,
    status, text, unique, unsimulated, unsimulated_list, zero,
};
use super::{DEVICE, INTERFACE, SITE, TENANT, VIRTUAL_MACHINE};
use crate::netbox::schema::OnDelete::{Protect, SetNull};
use crate::netbox::schema::{Choices, Field, Format, Kind, Model};
use crate::netbox::store::{Cell, Record, Store};
use crate::netbox::{ipam, ranges, services};

pub(in crate::netbox) static ROLE: Model = Model {
    label: "ipam.role",
    class: "Role",
    endpoint: "ipam/roles",
    collection: "roles",
    fields: &[
        NAME,
        SLUG,
        WEIGHT,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        count("prefix_count", &PREFIX),
        count("vlan_count", &VLAN),
        zero("asn_count"),
    ],
    brief: &[
        "name",
        "slug",
        "description",
        "prefix_count",
        "vlan_count",
        "asn_count",
    ],
    order: &["weight", "name"],
    unique: &[
        unique(&["name"], "name", "role with this name already exists."),
        unique(&["slug"], "slug", "role with this slug already exists."),
    ],
    ..NAMED
};

pub(in crate::netbox) static VRF: Model = Model {
    label: "ipam.vrf",
    class: "VRF",
    endpoint: "ipam/vrfs",
    collection: "vrfs",
    fields: &[
        NAME,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        formatted("rd", 21, Format::Any, None),
        reference("tenant", &TENANT, Protect),
        boolean("enforce_unique", true),
        unsimulated_list("import_targets"),
        unsimulated_list("export_targets"),
        count("ipaddress_count", &IP_ADDRESS),
        count("prefix_count", &PREFIX),
    ],
    brief: &["name", "rd", "description", "prefix_count"],
    display: |vrf| name_with(vrf, "rd"),
    natural_key: Some("rd"),
    order: &["name", "rd"],
    search: &["name", "rd", "description"],
    unique: &[unique(
        &["rd"],
        "rd",
        "VRF with this route distinguisher already exists.",
    )],
    ..NAMED
};

pub(in crate::netbox) static VLAN: Model = Model {
    label: "ipam.vlan",
    class: "VLAN",
    endpoint: "ipam/vlans",
    collection: "vlans",
    fields: &[
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        text("name", 64).required(),
        integer("vid", 1, 4094, None).required(),
        status(&[ACTIVE, RESERVED, DEPRECATED]),
        reference("site", &SITE, Protect),
        reference("tenant", &TENANT, Protect),
        reference("role", &ROLE, SetNull),
        unsimulated("group"),
        unsimulated("qinq_role"),
        unsimulated("qinq_svlan"),
        unsimulated("l2vpn_termination"),
        count("prefix_count", &PREFIX),
    ],
    brief: &["vid", "name", "description"],
    display: |vlan| name_with(vlan, "vid"),
    natural_key: None,
    order: &["site", "vid"],
    search: &["name", "description"],
    ..NAMED
};

pub(in crate::netbox) static PREFIX: Model = Model {
    label: "ipam.prefix",
    class: "Prefix",
    endpoint: "ipam/prefixes",
    collection: "prefixes",
    fields: &[
        FAMILY,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        Field::new("prefix", Kind::Prefix).required(),
        status(&[("container", "Container"), ACTIVE, RESERVED, DEPRECATED]),
        reference("vrf", &VRF, Protect),
        reference("tenant", &TENANT, Protect),
        reference("vlan", &VLAN, Protect),
        reference("role", &ROLE, SetNull),
        Field::new("scope", Kind::Generic(&[&SITE])).cleared_by_put(),
        boolean("is_pool", false),
        boolean("mark_utilized", false),
        Field::new(
            "children",
            Kind::Computed(|store, prefix| json!(ipam::children(store, prefix).count())),
        ),
        Field::new(
            "_depth",
            Kind::Computed(|store, prefix| json!(ipam::depth(store, prefix))),
        ),
    ],
    brief: &["family", "prefix", "description", "_depth"],
    display: |prefix| prefix.get("prefix").to_string(),
    natural_key: None,
    order: &["vrf", "prefix"],
    search: &["prefix", "description"],
    check: ipam::check_prefix,
    filter: ipam::prefix_filter,
    ..NAMED
};

pub(in crate::netbox) static IP_ADDRESS: Model = Model {
    label: "ipam.ipaddress",
    class: "IPAddress",
    endpoint: "ipam/ip-addresses",
    collection: "addresses",
    fields: &[
        FAMILY,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        Field::new("address", Kind::Address).required(),
        status(&[
            ACTIVE,
            RESERVED,
            DEPRECATED,
            ("dhcp", "DHCP"),
            ("slaac", "SLAAC"),
        ]),
        Field::new(
            "role",
            Kind::Choice {
                choices: ADDRESS_ROLES,
                default: None,
            },
        ),
        reference("vrf", &VRF, Protect),
        reference("tenant", &TENANT, Protect),
        formatted("dns_name", 255, Format::DnsName, Some("")),
        Field::new("assigned_object", Kind::Generic(&[&INTERFACE])),
        reference("nat_inside", &IP_ADDRESS, SetNull),
        Field::new("nat_outside", Kind::Derived(nat_outside)),
    ],
    brief: &["family", "address", "description"],
    display: |address| address.get("address").to_string(),
    natural_key: None,
    order: &["address"],
    search: &["address", "dns_name", "description"],
    check: ipam::check_address,
    filter: ipam::address_filter,
    ..NAMED
};

pub(in crate::netbox) static IP_RANGE: Model = Model {
    label: "ipam.iprange",
    class: "IPRange",
    endpoint: "ipam/ip-ranges",
    collection: "ranges",
    fields: &[
        FAMILY,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        Field::new("start_address", Kind::Address).required(),
        Field::new("end_address", Kind::Address).required(),
        computed("size", |_, range| json!(ranges::size(range))),
        status(&[ACTIVE, RESERVED, DEPRECATED]),
        reference("vrf", &VRF, Protect),
        reference("tenant", &TENANT, Protect),
        reference("role", &ROLE, SetNull),
        boolean("mark_populated", false),
        boolean("mark_utilized", false),
    ],
    brief: &["family", "start_address", "end_address", "description"],
    display: ranges::name,
    natural_key: None,
    order: &["vrf", "start_address"],
    search: &["start_address", "end_address", "description"],
    check: ranges::check,
    filter: ranges::filter,
    ..NAMED
};

pub(in crate::netbox) static SERVICE: Model = Model {
    label: "ipam.service",
    class: "Service",
    endpoint: "ipam/services",
    collection: "services",
    fields: &[
        NAME,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        Field::new("parent", Kind::Generic(&[&DEVICE, &VIRTUAL_MACHINE])).required(),
        json("port_mappings", services::read_mappings, Some("[]")),
        Field::new("protocol", Kind::Alias(services::protocol)),
        Field::new("ports", Kind::Alias(services::ports)),
        Field::new("ipaddresses", Kind::References(&IP_ADDRESS)),
    ],
    natural_key: Some("name"),
    search: &["name", "description"],
    brief: &["name", "port_mappings", "description"],
    prepare: services::prepare,
    filter: services::filter,
    ..NAMED
};

const ADDRESS_ROLES: Choices = &[
    ("loopback", "Loopback"),
    ("secondary", "Secondary"),
    ("anycast", "Anycast"),
    ("vip", "VIP"),
    ("vrrp", "VRRP"),
    ("hsrp", "HSRP"),
    ("glbp", "GLBP"),
    ("carp", "CARP"),
];

fn nat_outside(store: &Store, inside: &Record) -> Cell {
    let referrers = store.referrers(inside.link());
    let outside = referrers.filter(|(other, _)| other.model == inside.model);
    Cell::Links(outside.map(|(other, _)| other.link()).collect())
}
