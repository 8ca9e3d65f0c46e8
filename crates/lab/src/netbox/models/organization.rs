//! Tenants and sites.

use super::fields::{
    ACTIVE, COMMENTS, CUSTOM_FIELDS, DECOMMISSIONING, DESCRIPTION, NAME, NAMED, OWNER, PLANNED,
    SLUG, TAGS, count, reference, status, text, unique, unsimulated, unsimulated_list, zero,
};
use super::{CLUSTER, DEVICE, IP_ADDRESS, PREFIX, VIRTUAL_MACHINE, VLAN, VRF};
use crate::netbox::schema::Model;
use crate::netbox::schema::OnDelete::Protect;

pub(in crate::netbox) static TENANT: Model = Model {
    label: "tenancy.tenant",
    class: "Tenant",
    endpoint: "tenancy/tenants",
    collection: "tenants",
    fields: &[
        NAME,
        SLUG,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        unsimulated("group"),
        count("ipaddress_count", &IP_ADDRESS),
        count("prefix_count", &PREFIX),
        count("site_count", &SITE),
        count("vlan_count", &VLAN),
        count("vrf_count", &VRF),
        zero("circuit_count"),
        count("cluster_count", &CLUSTER),
        count("device_count", &DEVICE),
        zero("rack_count"),
        count("virtualmachine_count", &VIRTUAL_MACHINE),
    ],
    unique: &[
        unique(
            &["name"],
            "__all__",
            "Tenant name must be unique per group.",
        ),
        unique(
            &["slug"],
            "__all__",
            "Tenant slug must be unique per group.",
        ),
    ],
    ..NAMED
};

pub(in crate::netbox) static SITE: Model = Model {
    label: "dcim.site",
    class: "Site",
    endpoint: "dcim/sites",
    collection: "sites",
    fields: &[
        NAME,
        SLUG,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        status(&[
            PLANNED,
            ("staging", "Staging"),
            ACTIVE,
            DECOMMISSIONING,
            ("retired", "Retired"),
        ]),
        reference("tenant", &TENANT, Protect),
        text("facility", 50),
        text("physical_address", 200).unfiltered(),
        text("shipping_address", 200).unfiltered(),
        unsimulated("region"),
        unsimulated("group"),
        unsimulated("time_zone"),
        unsimulated("latitude"),
        unsimulated("longitude"),
        unsimulated_list("asns"),
        count("prefix_count", &PREFIX),
        count("vlan_count", &VLAN),
        zero("circuit_count"),
        count("device_count", &DEVICE),
        zero("rack_count"),
        count("virtualmachine_count", &VIRTUAL_MACHINE),
    ],
    search: &[
        "name",
        "facility",
        "description",
        "physical_address",
        "comments",
    ],
    unique: &[
        unique(&["name"], "name", "site with this name already exists."),
        unique(&["slug"], "slug", "site with this slug already exists."),
    ],
    ..NAMED
};
