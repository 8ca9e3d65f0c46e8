//! Clusters, and virtual machines with their parts.

use super::fields::{
    ACTIVE, COMMENTS, CONFIG_CONTEXT, CUSTOM_FIELDS, DECOMMISSIONING, DESCRIPTION, FAILED,
    LOCAL_CONTEXT, NAME, NAMED, OFFLINE, OWNER, PLANNED, SLUG, STAGED, TAGS, boolean, choice,
    count, integer, json, reference, status, text, unique, unsimulated, zero,
};
use super::{DEVICE, DEVICE_ROLE, IP_ADDRESS, MAC_ADDRESS, PLATFORM, SITE, TENANT, VLAN, VRF};
use crate::netbox::schema::OnDelete::{Cascade, Protect, SetNull};
use crate::netbox::schema::{Field, Kind, Model};
use crate::netbox::{hosts, interfaces, machines};

pub(in crate::netbox) static CLUSTER_TYPE: Model = Model {
    label: "virtualization.clustertype",
    class: "ClusterType",
    endpoint: "virtualization/cluster-types",
    collection: "cluster_types",
    fields: &[
        NAME,
        SLUG,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        count("cluster_count", &CLUSTER),
    ],
    brief: &["name", "slug", "description", "cluster_count"],
    unique: &[
        unique(
            &["name"],
            "name",
            "cluster type with this name already exists.",
        ),
        unique(
            &["slug"],
            "slug",
            "cluster type with this slug already exists.",
        ),
    ],
    ..NAMED
};

pub(in crate::netbox) static CLUSTER_GROUP: Model = Model {
    label: "virtualization.clustergroup",
    class: "ClusterGroup",
    endpoint: "virtualization/cluster-groups",
    collection: "cluster_groups",
    fields: &[
        NAME,
        SLUG,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        count("cluster_count", &CLUSTER),
    ],
    brief: &["name", "slug", "description", "cluster_count"],
    unique: &[
        unique(
            &["name"],
            "name",
            "cluster group with this name already exists.",
        ),
        unique(
            &["slug"],
            "slug",
            "cluster group with this slug already exists.",
        ),
    ],
    ..NAMED
};

pub(in crate::netbox) static CLUSTER: Model = Model {
    label: "virtualization.cluster",
    class: "Cluster",
    endpoint: "virtualization/clusters",
    collection: "clusters",
    fields: &[
        NAME,
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        reference("type", &CLUSTER_TYPE, Protect).required(),
        reference("group", &CLUSTER_GROUP, Protect).cleared_by_put(),
        reference("tenant", &TENANT, Protect),
        Field::new("scope", Kind::Generic(&[&SITE])).cleared_by_put(),
        status(&[
            PLANNED,
            ("staging", "Staging"),
            ACTIVE,
            DECOMMISSIONING,
            OFFLINE,
        ]),
        count("device_count", &DEVICE),
        count("virtualmachine_count", &VIRTUAL_MACHINE),
    ],
    natural_key: Some("name"),
    search: &["name", "description"],
    brief: &["name", "description", "virtualmachine_count"],
    unique: &[
        unique(
            &["group", "name"],
            "__all__",
            "Cluster with this Group and Name already exists.",
        ),
        unique(
            &["scope", "name"],
            "__all__",
            "Cluster with this Site and Name already exists.",
        ),
    ],
    check: hosts::check_cluster,
    saved: hosts::move_machines,
    ..NAMED
};

pub(in crate::netbox) static VIRTUAL_MACHINE: Model = Model {
    label: "virtualization.virtualmachine",
    class: "VirtualMachine",
    endpoint: "virtualization/virtual-machines",
    collection: "virtual_machines",
    fields: &[
        text("name", 64).required().ignoring_case(),
        DESCRIPTION,
        COMMENTS,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        LOCAL_CONTEXT,
        CONFIG_CONTEXT,
        status(&[
            OFFLINE,
            ACTIVE,
            PLANNED,
            STAGED,
            FAILED,
            DECOMMISSIONING,
            ("paused", "Paused"),
        ]),
        choice(
            "start_on_boot",
            &[("on", "On"), ("off", "Off"), ("laststate", "Last State")],
            Some("off"),
        ),
        reference("site", &SITE, Protect).cleared_by_put(),
        reference("cluster", &CLUSTER, Protect).cleared_by_put(),
        reference("device", &DEVICE, Protect).cleared_by_put(),
        reference("tenant", &TENANT, Protect).cleared_by_put(),
        reference("role", &DEVICE_ROLE, Protect),
        reference("platform", &PLATFORM, SetNull),
        reference("primary_ip4", &IP_ADDRESS, SetNull),
        reference("primary_ip6", &IP_ADDRESS, SetNull),
        Field::new("primary_ip", Kind::Derived(machines::primary_ip)),
        json("vcpus", machines::read_vcpus, None),
        integer("memory", 0, MAX_MEGABYTES, None),
        integer("disk", 0, MAX_MEGABYTES, None),
        text("serial", 50),
        count("interface_count", &INTERFACE),
        count("virtual_disk_count", &VIRTUAL_DISK),
        unsimulated("virtual_machine_type"),
        unsimulated("config_template"),
    ],
    natural_key: Some("name"),
    search: &["name", "description"],
    brief: &["name", "description"],
    unique: &[
        unique(
            &["name", "cluster", "tenant"],
            "__all__",
            "Virtual machine name must be unique per cluster and tenant.",
        )
        .counting_null(&["tenant"]),
        unique(
            &["name", "device", "tenant"],
            "__all__",
            "Virtual machine name must be unique per device and tenant.",
        )
        .counting_null(&["tenant"])
        .without("cluster"),
    ],
    prepare: machines::prepare,
    check: machines::check,
    filter: machines::filter,
    ..NAMED
};

pub(in crate::netbox) static INTERFACE: Model = Model {
    label: "virtualization.vminterface",
    class: "VMInterface",
    endpoint: "virtualization/interfaces",
    collection: "interfaces",
    fields: &[
        text("name", 64).required(),
        DESCRIPTION,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        reference("virtual_machine", &VIRTUAL_MACHINE, Cascade).required(),
        boolean("enabled", true),
        integer("mtu", 1, 65536, None),
        choice(
            "mode",
            &[
                ("access", "Access"),
                ("tagged", "Tagged"),
                ("tagged-all", "Tagged (All)"),
                ("q-in-q", "Q-in-Q (802.1ad)"),
            ],
            None,
        ),
        reference("bridge", &INTERFACE, SetNull),
        reference("untagged_vlan", &VLAN, SetNull),
        Field::new("tagged_vlans", Kind::References(&VLAN)),
        reference("vrf", &VRF, SetNull),
        reference("primary_mac_address", &MAC_ADDRESS, SetNull),
        Field::new("mac_address", Kind::Alias(interfaces::mac_address)),
        Field::new("mac_addresses", Kind::Derived(interfaces::mac_addresses)),
        count("count_ipaddresses", &IP_ADDRESS),
        zero("count_fhrp_groups"),
        unsimulated("parent"),
        unsimulated("qinq_svlan"),
        unsimulated("vlan_translation_policy"),
        unsimulated("l2vpn_termination"),
    ],
    natural_key: Some("name"),
    search: &["name", "description"],
    brief: &["virtual_machine", "name", "description"],
    order: &["virtual_machine", "name"],
    unique: &[unique(
        &["virtual_machine", "name"],
        "__all__",
        "Interface with this Virtual machine and Name already exists.",
    )],
    prepare: interfaces::prepare,
    check: interfaces::check,
    saved: interfaces::adopt_mac,
    filter: interfaces::filter,
    ..NAMED
};

pub(in crate::netbox) static VIRTUAL_DISK: Model = Model {
    label: "virtualization.virtualdisk",
    class: "VirtualDisk",
    endpoint: "virtualization/virtual-disks",
    collection: "virtual_disks",
    fields: &[
        text("name", 64).required(),
        DESCRIPTION,
        OWNER,
        TAGS,
        CUSTOM_FIELDS,
        reference("virtual_machine", &VIRTUAL_MACHINE, Cascade).required(),
        integer("size", 0, MAX_MEGABYTES, None).required(),
    ],
    natural_key: Some("name"),
    search: &["name", "description"],
    brief: &["virtual_machine", "name", "description", "size"],
    order: &["virtual_machine", "name"],
    unique: &[unique(
        &["virtual_machine", "name"],
        "__all__",
        "Virtual disk with this Virtual machine and Name already exists.",
    )],
    saved: |store, change| machines::add_up_disks(store, change.after),
    deleted: machines::add_up_disks,
    ..NAMED
};

const MAX_MEGABYTES: i64 = 2_147_483_647;
