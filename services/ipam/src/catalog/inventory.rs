//! Virtual machines and their parts, ranges and tags.

use super::*;
use crate::field::SIZE_LIMIT;
use ipnet::IpNet;

/// Of a virtual machine, an interface or a disk.
pub(crate) const NAME_LIMIT: usize = 64;
const LONG_NAME_LIMIT: usize = 100;

/// Stands for one field of a virtual machine: see `primary::view`.
const PRIMARY_IP: Model = model(MACHINE.path, "primary IP", "display");

const NAME: Field = Field::new("name", Text(NAME_LIMIT)).used(Required);
const LONG_NAME: Field = Field::new("name", Text(LONG_NAME_LIMIT)).used(Required);
const MACHINE_ID: Field = reference("virtual_machine_id", "virtual_machine", &MACHINE)
    .used(Required)
    .fixed();

const fn resource(
    name: &'static str,
    model: &'static Model,
    uniqueness: Uniqueness,
    fields: &'static [&'static [Field]],
    rules: &'static [Rule],
) -> Resource {
    Resource {
        name,
        model,
        allocation: None,
        origin: &[],
        fields,
        rules,
        uniqueness,
    }
}

pub(super) const RESOURCES: &[Resource] = &[
    resource(
        "netbox_virtual_machine",
        &MACHINE,
        Uniqueness::NameInCluster,
        &[
            &[
                NAME,
                reference("cluster_id", "cluster", &CLUSTER),
                reference("site_id", "site", &SITE).used(Inherited),
                reference("device_id", "device", &DEVICE),
                reference("platform_id", "platform", &PLATFORM),
                reference("role_id", "role", &DEVICE_ROLE),
                Field::new(
                    "status",
                    Choice(&[
                        "offline",
                        "active",
                        "planned",
                        "staged",
                        "failed",
                        "decommissioning",
                    ]),
                )
                .used(Defaults("active")),
                Field::new("vcpus", Kind::Processors),
                Field::new("memory_mb", Integer(SIZE_LIMIT)).stored_as("memory"),
                Field::new("disk_size_gb", Kind::Gigabytes)
                    .stored_as("disk")
                    .used(Inherited),
                Field::new("disk_size_mb", Integer(SIZE_LIMIT))
                    .stored_as("disk")
                    .used(Inherited),
                Field::new("comments", Text(usize::MAX)),
                Field::new("local_context_data", Kind::Document),
                reference("primary_ipv4", "primary_ip4", &ADDRESS).used(Computed),
                reference("primary_ipv6", "primary_ip6", &ADDRESS).used(Computed),
            ],
            COMMON,
        ],
        &[
            Rule::AtLeastOne(&["cluster_id", "site_id"]),
            Rule::AtMostOne(&["disk_size_mb", "disk_size_gb"]),
        ],
    ),
    resource(
        "netbox_interface",
        &VM_INTERFACE,
        Uniqueness::NameInMachine,
        &[&[
            NAME,
            MACHINE_ID,
            DESCRIPTION,
            TAGS,
            Field::new("enabled", Flag).used(Defaults("true")),
            Field::new("mtu", Kind::Positive(65536)),
            Field::new("mode", Choice(&["access", "tagged", "tagged-all"])),
            Field::new("untagged_vlan", Reference(&VLAN)),
            Field::new("tagged_vlans", Kind::References(&VLAN)),
            reference("bridge_interface_id", "bridge", &VM_INTERFACE),
            Field::new("mac_address", Kind::Mac),
            reference("primary_mac_address_id", "primary_mac_address", &MAC).used(Computed),
            Field::new("type", Kind::Inert(|| Type::String)).deprecated("it has no effect"),
        ]],
        &[Rule::Custom(vlans_suit_mode)],
    ),
    resource(
        "netbox_primary_ip",
        &PRIMARY_IP,
        Uniqueness::VersionInMachine,
        &[&[
            MACHINE_ID,
            reference("ip_address_id", "address", &ADDRESS).used(Required),
            Field::new("ip_address_version", Integer(u64::MAX))
                .stored_as("version")
                .used(Defaults("4"))
                .fixed(),
        ]],
        &[Rule::Custom(version_exists)],
    ),
    resource(
        "netbox_virtual_disk",
        &DISK,
        Uniqueness::NameInMachine,
        &[&[
            NAME,
            MACHINE_ID,
            DESCRIPTION,
            TAGS,
            CUSTOM_FIELDS,
            Field::new("size_gb", Kind::Gigabytes).stored_as("size"),
            Field::new("size_mb", Integer(SIZE_LIMIT)).stored_as("size"),
        ]],
        &[Rule::ExactlyOne(&["size_mb", "size_gb"])],
    ),
    resource(
        "netbox_service",
        &SERVICE,
        Uniqueness::None,
        &[&[
            LONG_NAME,
            DESCRIPTION,
            TAGS,
            CUSTOM_FIELDS,
            Field::new("virtual_machine_id", Generic(MACHINE.label, &MACHINE))
                .stored_as("parent_object"),
            Field::new("device_id", Generic("dcim.device", &DEVICE)).stored_as("parent_object"),
            Field::new("protocol", Choice(&["tcp", "udp", "sctp"])).used(Required),
            Field::new("port", Kind::Port)
                .stored_as("ports")
                .deprecated("use `ports`"),
            Field::new("ports", Kind::Ports),
        ]],
        &[
            Rule::ExactlyOne(&["virtual_machine_id", "device_id"]),
            Rule::ExactlyOne(&["ports", "port"]),
        ],
    ),
    resource(
        "netbox_ip_range",
        &RANGE,
        Uniqueness::RangeInVrf,
        &[
            &[
                Field::new("start_address", Kind::Address).used(Required),
                Field::new("end_address", Kind::Address).used(Required),
                Field::new("status", Choice(&["active", "reserved", "deprecated"]))
                    .used(Defaults("active")),
                VRF_ID,
                reference("role_id", "role", &ROLE),
                Field::new("mark_populated", Flag),
                Field::new("mark_utilized", Flag),
                Field::new("size", Integer(SIZE_LIMIT)).used(Computed),
            ],
            COMMON,
        ],
        &[Rule::Custom(ends_match)],
    ),
    resource(
        "netbox_tag",
        &TAG,
        Uniqueness::Name,
        &[&[
            LONG_NAME,
            DESCRIPTION,
            Field::new(
                "slug",
                Kind::Pattern(is_slug, "at most 100 letters, digits, `-` and `_`"),
            )
            .used(Inherited),
            Field::new(
                "color_hex",
                Kind::Pattern(is_color, "six hexadecimal digits in lower case"),
            )
            .stored_as("color")
            .used(Defaults("9e9e9e")),
            Field::new("tags", Kind::Inert(|| Type::set(Type::String))),
        ]],
        &[Rule::Custom(has_slug)],
    ),
];

/// The slug that the provider gives a name.
pub(crate) fn slug(name: &str) -> String {
    let words = name.split(|c: char| c == '-' || c.is_ascii_whitespace());
    let words =
        words.map(|word| word.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', ""));
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-")
        .to_lowercase()
}

fn is_slug(text: &str) -> bool {
    text.len() <= LONG_NAME_LIMIT
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || c == '-' || c == '_')
}

fn is_color(text: &str) -> bool {
    text.len() == 6 && text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
}

fn has_slug(tag: &Value) -> Option<Problem> {
    (tag.get("slug").is_null() && slug(tag.get("name").as_str()?).is_empty()).then(|| {
        Problem::error("no slug can be made of this name")
            .hint("set `slug`")
            .at("name")
    })
}

fn version_exists(primary: &Value) -> Option<Problem> {
    let version = primary.get("ip_address_version").as_u64()?;
    (version != 4 && version != 6)
        .then(|| Problem::error("`ip_address_version` must be 4 or 6").at("ip_address_version"))
}

/// NetBox would drop such VLANs without a word.
fn vlans_suit_mode(interface: &Value) -> Option<Problem> {
    let mode = Some(interface.get("mode")).filter(|mode| !mode.is_unknown())?;
    let mode = mode.as_str().unwrap_or_default();
    if mode != "tagged" && !interface.get("tagged_vlans").elements().is_empty() {
        return Some(Problem::error("`tagged_vlans` needs `mode = \"tagged\"`").at("tagged_vlans"));
    }
    (mode.is_empty() && interface.get("untagged_vlan").as_u64()? != 0).then(|| {
        Problem::error("`untagged_vlan` needs a `mode`")
            .hint("add `mode = \"access\"`")
            .at("untagged_vlan")
    })
}

fn ends_match(range: &Value) -> Option<Problem> {
    let end = |argument| range.get(argument).as_str()?.trim().parse::<IpNet>().ok();
    let (start, end) = (end("start_address")?, end("end_address")?);
    let rule = if (start.prefix_len(), start.max_prefix_len())
        != (end.prefix_len(), end.max_prefix_len())
    {
        "have the IP version and the mask of"
    } else if end.addr() <= start.addr() {
        "come after"
    } else {
        return None;
    };
    Some(Problem::error(format!("`end_address` must {rule} `start_address`")).at("end_address"))
}
