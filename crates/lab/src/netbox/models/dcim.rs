//! Devices and what describes them, and MAC addresses.

use serde_json::json;

use super::fields::{
    ACTIVE, COMMENTS, CONFIG_CONTEXT, CUSTOM_FIELDS, DECOMMISSIONING, DESCRIPTION, FAILED,
    LOCAL_CONTEXT, NAME, NAMED, OFFLINE, OWNER, PLANNED, SLUG, STAGED, TAGS, boolean, computed,
    count, formatted, name_with, reference, status, text, unique, unsimulated, zero,
};
use super::{CLUSTER, INTERFACE, SITE, TENANT, VIRTUAL_MACHINE};
use crate::netbox::schema::OnDelete::{Protect, SetNull};
use crate::netbox::schema::{Field, Format, Kind, Model};
use crate::netbox::{hosts, interfaces};

pub(in crate::netbox) static MANUFACTURER: Model = Model {
    label: "dcim.manufacturer",
    class: "Manufacturer",
    endpoint: "dcim/manufacturers",
    collection: "manufacturers",
    fields: &[
        NAME,
        SLUG,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        count("devicetype_count", &DEVICE_TYPE),
        count("platform_count", &PLATFORM),
        zero("moduletype_count"),
        zero("inventoryitem_count"),
    ],
    unique: &[
        unique(
            &["name"],
            "name",
            "manufacturer with this name already exists.",
        ),
        unique(
            &["slug"],
            "slug",
            "manufacturer with this slug already exists.",
        ),
    ],
    ..NAMED
};

pub(in crate::netbox) static PLATFORM: Model = Model {
    label: "dcim.platform",
    class: "Platform",
    endpoint: "dcim/platforms",
    collection: "platforms",
    fields: &[
        NAME,
        SLUG,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        reference("manufacturer", &MANUFACTURER, Protect),
        count("device_count", &DEVICE),
        count("virtualmachine_count", &VIRTUAL_MACHINE),
        computed("_depth", |_, _| json!(0)),
        unsimulated("parent"),
        unsimulated("config_template"),
    ],
    brief: &[
        "name",
        "slug",
        "description",
        "device_count",
        "virtualmachine_count",
        "_depth",
    ],
    unique: &[
        unique(
            &["manufacturer", "name"],
            "__all__",
            "Platform name must be unique.",
        )
        .counting_null(&["manufacturer"]),
        unique(
            &["manufacturer", "slug"],
            "__all__",
            "Platform slug must be unique.",
        )
        .counting_null(&["manufacturer"]),
    ],
    ..NAMED
};

pub(in crate::netbox) static DEVICE_ROLE: Model = Model {
    label: "dcim.devicerole",
    class: "DeviceRole",
    endpoint: "dcim/device-roles",
    collection: "device_roles",
    fields: &[
        NAME,
        SLUG,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        formatted("color", 6, Format::Color, Some("9e9e9e")),
        boolean("vm_role", true),
        count("device_count", &DEVICE),
        count("virtualmachine_count", &VIRTUAL_MACHINE),
        computed("_depth", |_, _| json!(0)),
        unsimulated("parent"),
        unsimulated("config_template"),
    ],
    brief: &[
        "name",
        "slug",
        "description",
        "device_count",
        "virtualmachine_count",
        "_depth",
    ],
    unique: &[
        unique(
            &["name"],
            "__all__",
            "A device role with this name already exists.",
        ),
        unique(
            &["slug"],
            "__all__",
            "A device role with this slug already exists.",
        ),
    ],
    ..NAMED
};

pub(in crate::netbox) static DEVICE_TYPE: Model = Model {
    label: "dcim.devicetype",
    class: "DeviceType",
    endpoint: "dcim/device-types",
    collection: "device_types",
    fields: &[
        text("model", 100).required(),
        SLUG,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        reference("manufacturer", &MANUFACTURER, Protect).required(),
        reference("default_platform", &PLATFORM, SetNull),
        text("part_number", 50),
        count("device_count", &DEVICE),
        unsimulated("subdevice_role"),
        unsimulated("airflow"),
        unsimulated("weight"),
        unsimulated("weight_unit"),
    ],
    brief: &[
        "manufacturer",
        "model",
        "slug",
        "description",
        "device_count",
    ],
    display: |kind| kind.get("model").to_string(),
    order: &["manufacturer", "model"],
    search: &["model", "part_number", "description"],
    unique: &[
        unique(
            &["manufacturer", "model"],
            "__all__",
            "Device type with this Manufacturer and Model already exists.",
        ),
        unique(
            &["manufacturer", "slug"],
            "__all__",
            "Device type with this Manufacturer and Slug already exists.",
        ),
    ],
    ..NAMED
};

pub(in crate::netbox) static DEVICE: Model = Model {
    label: "dcim.device",
    class: "Device",
    endpoint: "dcim/devices",
    collection: "devices",
    fields: &[
        formatted("name", 64, Format::Any, None).ignoring_case(),
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        LOCAL_CONTEXT,
        CONFIG_CONTEXT,
        reference("device_type", &DEVICE_TYPE, Protect).required(),
        reference("role", &DEVICE_ROLE, Protect).required(),
        reference("site", &SITE, Protect).required(),
        reference("tenant", &TENANT, Protect).cleared_by_put(),
        reference("platform", &PLATFORM, SetNull),
        reference("cluster", &CLUSTER, SetNull),
        text("serial", 50).ignoring_case(),
        formatted("asset_tag", 50, Format::Any, None),
        status(&[
            OFFLINE,
            ACTIVE,
            PLANNED,
            STAGED,
            FAILED,
            ("inventory", "Inventory"),
            DECOMMISSIONING,
        ]),
        unsimulated("location"),
        unsimulated("rack"),
        unsimulated("position"),
        unsimulated("face"),
        unsimulated("latitude"),
        unsimulated("longitude"),
        unsimulated("parent_device"),
        unsimulated("airflow"),
        unsimulated("primary_ip"),
        unsimulated("primary_ip4"),
        unsimulated("primary_ip6"),
        unsimulated("oob_ip"),
        unsimulated("virtual_chassis"),
        unsimulated("vc_position"),
        unsimulated("vc_priority"),
        unsimulated("config_template"),
        zero("interface_count"),
    ],
    natural_key: Some("name"),
    search: &["name", "description"],
    brief: &["name", "description"],
    display: |device| name_with(device, "asset_tag"),
    unique: &[
        unique(
            &["asset_tag"],
            "asset_tag",
            "device with this asset tag already exists.",
        ),
        unique(
            &["name", "site", "tenant"],
            "__all__",
            "Device name must be unique per site and tenant.",
        )
        .counting_null(&["tenant"]),
    ],
    prepare: hosts::prepare_device,
    check: hosts::check_device,
    filter: hosts::device_filter,
    ..NAMED
};

pub(in crate::netbox) static MAC_ADDRESS: Model = Model {
    label: "dcim.macaddress",
    class: "MACAddress",
    endpoint: "dcim/mac-addresses",
    collection: "mac_addresses",
    fields: &[
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        formatted("mac_address", usize::MAX, Format::Mac, None)
            .required()
            .ignoring_case(),
        Field::new("assigned_object", Kind::Generic(&[&INTERFACE])),
        computed("is_primary", |store, mac| {
            json!(interfaces::is_primary(store, mac))
        }),
    ],
    brief: &["mac_address", "description"],
    display: |mac| mac.get("mac_address").to_string(),
    natural_key: Some("mac_address"),
    order: &["mac_address"],
    search: &["mac_address", "description"],
    check: interfaces::check_mac,
    filter: interfaces::mac_filter,
    ..NAMED
};
