//! The objects that the lab's NetBox holds, as NetBox 4.7 defines them.

use serde_json::json;

use super::ipam;
use super::schema::OnDelete::{Protect, SetNull};
use super::schema::{Choices, Field, Format, Kind, Model, OnDelete, Unique};
use super::store::Record;

/// Every model, after those it refers to: worlds are seeded in this order.
pub(super) static MODELS: &[&Model] = &[
    &TAG,
    &TENANT,
    &SITE,
    &ROLE,
    &VRF,
    &VLAN,
    &PREFIX,
    &IP_ADDRESS,
];

/// What a model has unless it says otherwise.
const NAMED: Model = Model {
    label: "",
    class: "",
    endpoint: "",
    collection: "",
    fields: &[],
    brief: &["name", "slug", "description"],
    display: |record| record.get("name").to_string(),
    natural_key: Some("slug"),
    order: &["name"],
    search: &["name", "slug", "description"],
    unique: &[],
    check: |_, _| Ok(()),
    filter: |_, _, _| Ok(None),
};

pub(super) static TAG: Model = Model {
    label: "extras.tag",
    class: "Tag",
    endpoint: "extras/tags",
    collection: "tags",
    fields: &[
        NAME,
        SLUG,
        formatted("color", 6, Format::Color, Some("9e9e9e")),
        DESCRIPTION,
        WEIGHT,
        unsimulated_list("object_types"),
        Field::new(
            "tagged_items",
            Kind::Computed(|store, tag| json!(store.referrers(tag.link()).count())),
        ),
    ],
    brief: &["name", "slug", "color", "description"],
    order: &["weight", "name"],
    unique: &[
        unique(&["name"], "name", "tag with this name already exists."),
        unique(&["slug"], "slug", "tag with this slug already exists."),
    ],
    ..NAMED
};

static TENANT: Model = Model {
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
        zero("cluster_count"),
        zero("device_count"),
        zero("rack_count"),
        zero("virtualmachine_count"),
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

static SITE: Model = Model {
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
            ("planned", "Planned"),
            ("staging", "Staging"),
            ACTIVE,
            ("decommissioning", "Decommissioning"),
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
        zero("device_count"),
        zero("rack_count"),
        zero("virtualmachine_count"),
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

static ROLE: Model = Model {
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

static VRF: Model = Model {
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

static VLAN: Model = Model {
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

pub(super) static PREFIX: Model = Model {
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
        Field::new(
            "scope",
            Kind::Generic {
                targets: &[&SITE],
                cleared_by_put: true,
            },
        ),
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
    unique: &[],
    check: ipam::check_prefix,
    filter: ipam::prefix_filter,
};

pub(super) static IP_ADDRESS: Model = Model {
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
        Field::new(
            "assigned_object",
            Kind::Generic {
                targets: &[],
                cleared_by_put: false,
            },
        ),
        unsimulated("nat_inside"),
        unsimulated_list("nat_outside"),
    ],
    brief: &["family", "address", "description"],
    display: |address| address.get("address").to_string(),
    natural_key: None,
    order: &["address"],
    search: &["address", "dns_name", "description"],
    unique: &[],
    check: ipam::check_address,
    filter: ipam::address_filter,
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
const ACTIVE: (&str, &str) = ("active", "Active");
const RESERVED: (&str, &str) = ("reserved", "Reserved");
const DEPRECATED: (&str, &str) = ("deprecated", "Deprecated");

const NAME: Field = text("name", 100).required();
const SLUG: Field = formatted("slug", 100, Format::Slug, Some("")).required();
const DESCRIPTION: Field = text("description", 200);
const COMMENTS: Field = text("comments", usize::MAX).unfiltered();
const WEIGHT: Field = integer("weight", 0, 32767, Some(1000));
const OWNER: Field = unsimulated("owner");
const TAGS: Field = Field::new("tags", Kind::Tags);
const CUSTOM_FIELDS: Field = Field::new("custom_fields", Kind::CustomFields);
const FAMILY: Field = Field::new("family", Kind::Computed(ipam::family_choice));

const fn text(name: &'static str, max_chars: usize) -> Field {
    formatted(name, max_chars, Format::Any, Some(""))
}

const fn formatted(
    name: &'static str,
    max_chars: usize,
    format: Format,
    default: Option<&'static str>,
) -> Field {
    Field::new(
        name,
        Kind::Text {
            max_chars,
            format,
            default,
        },
    )
}

const fn integer(name: &'static str, min: i64, max: i64, default: Option<i64>) -> Field {
    Field::new(name, Kind::Integer { min, max, default })
}

const fn boolean(name: &'static str, default: bool) -> Field {
    Field::new(name, Kind::Boolean { default })
}

const fn status(choices: Choices) -> Field {
    Field::new(
        "status",
        Kind::Choice {
            choices,
            default: Some("active"),
        },
    )
}

const fn reference(name: &'static str, target: &'static Model, on_delete: OnDelete) -> Field {
    Field::new(name, Kind::Reference { target, on_delete })
}

const fn count(name: &'static str, model: &'static Model) -> Field {
    Field::new(name, Kind::Count(model))
}

/// The count of a model that the lab does not have.
const fn zero(name: &'static str) -> Field {
    Field::new(name, Kind::Computed(|_, _| serde_json::Value::from(0)))
}

const fn unsimulated(name: &'static str) -> Field {
    Field::new(name, Kind::Unsimulated { list: false })
}

const fn unsimulated_list(name: &'static str) -> Field {
    Field::new(name, Kind::Unsimulated { list: true })
}

const fn unique(
    fields: &'static [&'static str],
    reported_on: &'static str,
    message: &'static str,
) -> Unique {
    Unique {
        fields,
        reported_on,
        message,
    }
}

fn name_with(record: &Record, detail: &str) -> String {
    match record.get(detail).to_string().as_str() {
        "" => record.get("name").to_string(),
        detail => format!("{} ({detail})", record.get("name")),
    }
}
