//! The data sources that find one object.

use super::*;

const ID: Field = Field::new(
    "id",
    Derived(|| Type::String, |object| object["id"].to_string().into()),
);
const NAME: Field = text("name");
const SLUG: Field = text("slug");
const TAG_FILTERS: &[Field] = &[text("tag"), text("tag__n")];
const BY_NAME: &[(&str, &str)] = &[("name", "name")];

const fn text(argument: &'static str) -> Field {
    Field::new(argument, Text(usize::MAX))
}

const fn number(argument: &'static str, name: &'static str) -> Field {
    Field::new(argument, Integer(i64::MAX as u64)).stored_as(name)
}

const fn lookup(
    name: &'static str,
    model: &'static Model,
    fields: &'static [&'static [Field]],
    filters: &'static [(&'static str, &'static str)],
) -> Lookup {
    Lookup {
        name,
        model,
        fields,
        filters,
        deprecated: &[],
        rules: &[],
    }
}

pub(crate) const LOOKUPS: &[Lookup] = &[
    Lookup {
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
            ],
            PREFIX_PLACE,
            SCOPE,
            COMMON,
            TAG_FILTERS,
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
    },
    lookup(
        "netbox_ip_range",
        &RANGE,
        &[
            &[
                number("id", "id"),
                Field::new("contains", Kind::Address),
                text("start_address"),
                text("end_address"),
                text("status"),
                Field::new("family", Integer(6)),
                reference("role_id", "role", &ROLE),
                VRF_ID,
                TENANT_ID,
                DESCRIPTION,
                TAGS,
            ],
            TAG_FILTERS,
        ],
        &[
            ("contains", "contains"),
            ("description", "description"),
            ("family", "family"),
            ("status", "status"),
            ("vrf_id", "vrf_id"),
            ("tenant_id", "tenant_id"),
            ("role_id", "role_id"),
            ("tag", "tag"),
            ("tag__n", "tag__n"),
        ],
    ),
    lookup(
        "netbox_cluster",
        &CLUSTER,
        &[
            &[
                ID,
                NAME,
                number("cluster_id", "id"),
                number("cluster_type_id", "type"),
                number("cluster_group_id", "group"),
                text("scope_type"),
                number("scope_id", "scope_id"),
                text("comments"),
                DESCRIPTION,
                TAGS,
                CUSTOM_FIELDS,
            ],
            SCOPE,
        ],
        &[
            ("name", "name"),
            ("id", "id"),
            ("site_id", "site_id"),
            ("cluster_group_id", "group_id"),
        ],
    ),
    lookup(
        "netbox_tenant",
        &TENANT,
        &[&[ID, NAME, SLUG, DESCRIPTION, number("group_id", "group")]],
        &[
            ("name", "name"),
            ("slug", "slug"),
            ("description", "description"),
        ],
    ),
    lookup(
        "netbox_site",
        &SITE,
        &[&[
            ID,
            NAME,
            SLUG,
            DESCRIPTION,
            TENANT_ID,
            number("site_id", "id"),
            number("group_id", "group"),
            number("region_id", "region"),
            Field::new(
                "asn_ids",
                Kind::References(&model("ipam/asns", "ASN", "display")),
            )
            .stored_as("asns"),
            text("facility"),
            text("comments"),
            text("physical_address"),
            text("status"),
            text("time_zone"),
        ]],
        &[
            ("name", "name"),
            ("slug", "slug"),
            ("id", "id"),
            ("facility", "facility"),
        ],
    ),
    lookup(
        "netbox_device_role",
        &DEVICE_ROLE,
        &[&[
            ID,
            NAME.used(Required),
            SLUG,
            TAGS,
            text("color_hex").stored_as("color"),
        ]],
        BY_NAME,
    ),
    lookup(
        "netbox_ipam_role",
        &ROLE,
        &[&[
            ID,
            NAME.used(Required),
            SLUG,
            DESCRIPTION,
            number("weight", "weight"),
        ]],
        BY_NAME,
    ),
    lookup(
        "netbox_platform",
        &PLATFORM,
        &[&[
            ID,
            NAME.used(Required),
            SLUG,
            number("manufacturer_id", "manufacturer"),
        ]],
        &[("name", "name"), ("manufacturer_id", "manufacturer_id")],
    ),
    lookup(
        "netbox_vrf",
        &VRF,
        &[&[ID, NAME.used(Required), TENANT_ID]],
        &[("name", "name"), ("tenant_id", "tenant_id")],
    ),
    lookup(
        "netbox_vlan",
        &VLAN,
        &[&[
            ID,
            NAME,
            DESCRIPTION,
            CUSTOM_FIELDS,
            text("status"),
            Field::new("vid", Kind::Positive(4094)),
            number("group_id", "group"),
            number("site", "site"),
            reference("role", "role", &ROLE),
            reference("tenant", "tenant", &TENANT),
        ]],
        &[
            ("name", "name"),
            ("vid", "vid"),
            ("group_id", "group_id"),
            ("role", "role_id"),
            ("tenant", "tenant_id"),
            ("custom_fields", "cf_"),
        ],
    ),
    lookup(
        "netbox_tag",
        &TAG,
        &[&[ID, NAME.used(Required), SLUG, DESCRIPTION]],
        &[("name", "name"), ("description", "description")],
    ),
];
