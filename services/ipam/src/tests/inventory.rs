use super::estate::{Estate, MACHINES, merged};
use super::*;
use underpin_values::Value;

const MACHINE: &str = "netbox_virtual_machine.this";
const INTERFACE: &str = "netbox_interface.this";
const PRIMARY: &str = "netbox_primary_ip.this";
const RANGE: &str = "netbox_ip_range.this";
const TAG: &str = "netbox_tag.this";

on_both! {
    a_machine_lives_with_typed_custom_fields,
    an_interface_lives_with_its_vlans_and_mac,
    a_primary_ip_lives,
    a_disk_lives_and_overrules_its_machine,
    a_service_lives,
    a_range_lives,
    a_tag_lives,
    addresses_come_from_ranges_and_keep_their_references,
    a_delete_names_what_it_takes_along,
    the_plan_refuses_a_wrong_inventory,
    what_an_inventory_refers_to_is_found,
}

async fn a_machine_lives_with_typed_custom_fields(site: &Site) {
    let estate = Estate::new(site).await;
    let tenant = estate.add("tenancy/tenants", json!({})).await;
    let other = format!("{}_2", estate.name);
    let elsewhere = estate
        .add("dcim/sites", json!({"name": other, "slug": other}))
        .await;
    let cluster = json!({"name": other, "type": estate.cluster_type, "scope_type": "dcim.site", "scope_id": elsewhere});
    let cluster = estate.add("virtualization/clusters", cluster).await;
    let label = "virtualization.virtualmachine";
    let (count, flag, note) = (
        estate.custom_field("integer", label).await,
        estate.custom_field("boolean", label).await,
        estate.custom_field("text", label).await,
    );
    let filter = format!("cluster_id={}&cluster_id={cluster}", estate.cluster);
    estate.clean_up_later(MACHINES, filter.clone());
    let first = json!({"name": "Web", "cluster_id": estate.cluster, "vcpus": 2, "memory_mb": 2048, "disk_size_mb": 512,
        "status": "planned", "comments": "one\ntwo\n", "tags": [site.tag], "custom_fields": {&count: "5", &note: "5"}});
    let second = json!({"name": "db", "cluster_id": cluster, "tenant_id": tenant, "vcpus": 0.5, "disk_size_gb": 20,
        "local_context_data": r#"{ "id": 1 }"#, "custom_fields": {&flag: "true", &note: "6"}});
    let shown = json!({"site/id": elsewhere, "vcpus": 0.5, "memory": null, "disk": 20_000, "status/value": "active",
        "local_context_data": {"id": 1}, "tags": [], "custom_fields": {&count: null, &flag: true, &note: "6"}});
    estate
        .live(
            "netbox_virtual_machine",
            &[(MACHINES, filter)],
            [first, second],
            shown,
        )
        .await;
}

async fn an_interface_lives_with_its_vlans_and_mac(site: &Site) {
    let estate = Estate::new(site).await;
    let vlans = [
        estate.add("ipam/vlans", json!({"vid": 20})).await,
        estate.add("ipam/vlans", json!({"vid": 10})).await,
    ];
    let machine = estate.machine("web").await;
    let watched = ["virtualization/interfaces", "dcim/mac-addresses"]
        .map(|table| (table, format!("virtual_machine_id={machine}")));
    let bare = json!({"name": "eth0", "virtual_machine_id": machine});
    let first = merged(
        &bare,
        json!({"mac_address": "bc:24:11:00:00:0a", "mode": "tagged", "tagged_vlans": vlans, "enabled": false, "type": "virtual"}),
    );
    let second = merged(
        &bare,
        json!({"mac_address": "bc:24:11:00:00:0b", "mode": "access", "untagged_vlan": vlans[0], "mtu": 9000}),
    );
    let shown = json!({"mac_address": "BC:24:11:00:00:0B", "untagged_vlan/vid": 20, "tagged_vlans": [], "enabled": true});
    estate
        .live("netbox_interface", &watched, [first, second.clone()], shown)
        .await;

    let made = site.apply(INTERFACE, None, second.clone()).await;
    let plain = site.apply(INTERFACE, Some(&made), bare.clone()).await;
    let mut step = site
        .step(Operation::Update, INTERFACE, Some(&plain), Some(second))
        .await;
    site.kit.run(&mut step).await.unwrap();
    site.kit.undo(&mut step).await.unwrap();
    assert_eq!(site.list(watched[1].0, &watched[1].1).await.len(), 0);
    let moved = merged(
        &bare,
        json!({"virtual_machine_id": estate.machine("db").await}),
    );
    assert_eq!(
        site.plan(INTERFACE, Some(&plain), moved).await.action,
        Action::Replace
    );
}

async fn assigned(site: &Site, interface: u64, address: &str) -> u64 {
    let body = json!({"address": address, "vrf": site.vrf, "assigned_object_type": "virtualization.vminterface", "assigned_object_id": interface});
    site.add("ipam/ip-addresses/", body).await
}

async fn a_primary_ip_lives(site: &Site) {
    let estate = Estate::new(site).await;
    let machine = estate.machine("web").await;
    let interface = estate.interface(machine).await;
    let body = async |address| json!({"virtual_machine_id": machine, "ip_address_id": assigned(site, interface, address).await});
    let bodies = [body("192.0.2.1/24").await, body("192.0.2.2/24").await];
    let v6 = body("2001:db8::1/64").await;
    let refusal = site.plan(PRIMARY, None, v6.clone()).await;
    assert_eq!(
        refusal.first_error().unwrap().summary,
        "IP address 2001:db8::1/64 is not IPv4"
    );
    site.apply(PRIMARY, None, merged(&v6, json!({"ip_address_version": 6})))
        .await;
    let shown =
        json!({"primary_ip4/address": "192.0.2.2/24", "primary_ip6/address": "2001:db8::1/64"});
    estate
        .live(
            "netbox_primary_ip",
            &[(MACHINES, format!("id={machine}"))],
            bodies,
            shown,
        )
        .await;
}

async fn a_disk_lives_and_overrules_its_machine(site: &Site) {
    let estate = Estate::new(site).await;
    let machine = estate.machine("web").await;
    let watched = [
        (
            "virtualization/virtual-disks",
            format!("virtual_machine_id={machine}"),
        ),
        (MACHINES, format!("id={machine}")),
    ];
    let first = json!({"name": "root", "virtual_machine_id": machine, "size_mb": 4096, "description": "system"});
    let second = json!({"name": "data", "virtual_machine_id": machine, "size_gb": 8});
    estate
        .live(
            "netbox_virtual_disk",
            &watched,
            [first.clone(), second],
            json!({"size": 8000, "description": ""}),
        )
        .await;

    site.apply("netbox_virtual_disk.this", None, first).await;
    let body = json!({"name": "web", "cluster_id": estate.cluster, "disk_size_gb": 7});
    let owner = site
        .kit
        .import("netbox_virtual_machine", &machine.to_string(), body.clone())
        .await
        .unwrap();
    let plan = site.plan(MACHINE, Some(&owner), body).await;
    assert_eq!(plan.action, Action::None);
    assert!(plan.problems[0].summary.contains("has no effect"));
}

async fn a_service_lives(site: &Site) {
    let estate = Estate::new(site).await;
    let (web, db) = (estate.machine("web").await, estate.machine("db").await);
    let first = json!({"name": "ssh", "virtual_machine_id": web, "protocol": "tcp", "port": 22});
    let second =
        json!({"name": "http", "virtual_machine_id": db, "protocol": "tcp", "ports": [443, 80]});
    let watched = [(
        "ipam/services",
        format!("virtual_machine_id={web}&virtual_machine_id={db}"),
    )];
    estate
        .live(
            "netbox_service",
            &watched,
            [first, second],
            json!({"ports": [80, 443], "parent_object_id": db}),
        )
        .await;
}

fn range(site: &Site, start: u8, end: u8) -> Json {
    json!({"start_address": format!("192.0.2.{start}/24"), "end_address": format!("192.0.2.{end}/24"), "vrf_id": site.vrf})
}

async fn a_range_lives(site: &Site) {
    let bodies = [
        range(site, 10, 19),
        merged(
            &range(site, 15, 40),
            json!({"status": "reserved", "mark_utilized": true}),
        ),
    ];
    let watched = [("ipam/ip-ranges", format!("vrf_id={}", site.vrf))];
    Estate::new(site)
        .await
        .live(
            "netbox_ip_range",
            &watched,
            bodies,
            json!({"size": 26, "mark_utilized": true}),
        )
        .await;
}

async fn a_tag_lives(site: &Site) {
    let estate = Estate::new(site).await;
    let slug = format!("rd-{}", estate.name);
    let watched = [("extras/tags", format!("slug={slug}"))];
    estate.clean_up_later(watched[0].0, watched[0].1.clone());
    let first = json!({"name": format!("R&D - {}", estate.name), "color_hex": "00ff00"});
    let second = json!({"name": estate.name, "slug": slug, "description": "renamed"});
    estate
        .live(
            "netbox_tag",
            &watched,
            [first, second],
            json!({"name": estate.name, "color": "9e9e9e"}),
        )
        .await;
}

async fn addresses_come_from_ranges_and_keep_their_references(site: &Site) {
    let estate = Estate::new(site).await;
    let tenant = estate.add("tenancy/tenants", json!({})).await;
    let vlan = estate.add("ipam/vlans", json!({"vid": 30})).await;
    let weight = estate.custom_field("decimal", "ipam.ipaddress").await;
    let interfaces = [
        estate.interface(estate.machine("web").await).await,
        estate.interface(estate.machine("db").await).await,
    ];
    let prefix = json!({"prefix": "192.0.2.0/24", "status": "active", "vrf_id": site.vrf});
    let placed = merged(
        &prefix,
        json!({"site_id": estate.place, "tenant_id": tenant, "vlan_id": vlan}),
    );
    let made = site.apply(PREFIX, None, placed).await;
    let references = async || {
        let live = &site.all("prefixes").await[0];
        json!([live["scope_id"], live["tenant"]["id"], live["vlan"]["id"]])
    };
    assert_eq!(references().await, json!([estate.place, tenant, vlan]));
    site.apply(PREFIX, Some(&made), prefix).await;
    assert_eq!(references().await, json!([null, null, null]));

    let pool = site.apply(RANGE, None, range(site, 10, 11)).await;
    let bare = json!({"ip_range_id": text(&pool, "id")});
    let first = merged(
        &bare,
        json!({"virtual_machine_interface_id": interfaces[0], "custom_fields": {&weight: "1.50"}}),
    );
    let second = merged(
        &bare,
        json!({"interface_id": interfaces[1], "object_type": "virtualization.vminterface", "tenant_id": tenant}),
    );
    let shown = json!({"assigned_object_id": interfaces[1], "custom_fields": {&weight: null}});
    let watched = [("ipam/ip-addresses", format!("vrf_id={}", site.vrf))];
    estate
        .live(
            "netbox_available_ip_address",
            &watched,
            [first, second],
            shown,
        )
        .await;

    let inside = site.apply(ALLOCATED, None, bare.clone()).await;
    assert_eq!(text(&inside, "ip_address"), "192.0.2.10/24");
    let outside = json!({"ip_address": "192.0.2.11/24", "status": "active", "vrf_id": site.vrf, "nat_inside_address_id": text(&inside, "id")});
    site.apply(EXPLICIT, None, outside).await;
    let seen = site
        .kit
        .import("netbox_ip_address", text(&inside, "id"), json!({}))
        .await
        .unwrap();
    assert_eq!(
        seen.attributes.get("nat_outside_addresses").elements()[0].get("ip_address"),
        &Value::from("192.0.2.11/24")
    );
    let full = site.plan(ALLOCATED, None, bare).await;
    assert_eq!(
        full.first_error().unwrap().summary,
        "IP range 192.0.2.10/24 is exhausted"
    );
}

async fn a_delete_names_what_it_takes_along(site: &Site) {
    let estate = Estate::new(site).await;
    let (machine, other) = (estate.machine("web").await, estate.machine("db").await);
    let (interface, spare) = (
        estate.interface(machine).await,
        estate.interface(other).await,
    );
    let owner = site
        .kit
        .import("netbox_virtual_machine", &machine.to_string(), json!({}))
        .await
        .unwrap();
    let taken = site
        .kit
        .plan(&site.kit.subject(MACHINE, Some(&owner), None))
        .await
        .cascades_to;
    let address = json!({"ip_address": "192.0.2.1/24", "status": "active", "vrf_id": site.vrf, "virtual_machine_interface_id": interface});
    let is_taken = |plan: Comparison| plan.held.iter().any(|claim| taken.contains(&claim.key));
    let mut parts = Vec::new();
    for (part, body) in [
        (EXPLICIT, address.clone()),
        (
            INTERFACE,
            json!({"name": "eth1", "virtual_machine_id": machine}),
        ),
        (
            "netbox_virtual_disk.this",
            json!({"name": "root", "virtual_machine_id": machine, "size_mb": 1}),
        ),
        (
            "netbox_service.this",
            json!({"name": "dns", "virtual_machine_id": machine, "protocol": "udp", "ports": [53]}),
        ),
    ] {
        let made = site.apply(part, None, body.clone()).await;
        assert!(is_taken(site.plan(part, Some(&made), body).await), "{part}");
        parts.push((
            site.step(Operation::Delete, part, Some(&made), None).await,
            made,
        ));
    }
    let moved = merged(&address, json!({"virtual_machine_interface_id": spare}));
    assert!(!is_taken(
        site.plan(EXPLICIT, Some(&parts[0].1), moved).await
    ));

    site.kit
        .apply(&site.kit.subject(MACHINE, Some(&owner), None))
        .await
        .unwrap();
    assert_eq!(site.contents().await.len(), 0);
    for (mut delete, _) in parts {
        site.kit.run(&mut delete).await.unwrap();
    }
}

async fn the_plan_refuses_a_wrong_inventory(site: &Site) {
    let estate = Estate::new(site).await;
    let count = estate
        .custom_field("integer", "virtualization.virtualmachine")
        .await;
    let machine = estate.machine("web").await;
    estate.interface(machine).await;
    site.apply(RANGE, None, range(site, 10, 19)).await;
    let vm = |changes| {
        (
            MACHINE,
            merged(
                &json!({"name": "db", "cluster_id": estate.cluster}),
                changes,
            ),
        )
    };
    let nic = |changes| {
        (
            INTERFACE,
            merged(
                &json!({"name": "eth1", "virtual_machine_id": machine}),
                changes,
            ),
        )
    };
    for ((address, body), expected) in [
        (
            vm(json!({"name": "WEB"})),
            "virtual machine web is already in NetBox",
        ),
        (vm(json!({"cluster_id": null})), "set at least one of"),
        (
            vm(json!({"role_id": 2_000_000_000})),
            "no device role with id",
        ),
        (vm(json!({"vcpus": 1.005})), "two decimals"),
        (
            vm(json!({"disk_size_gb": 1, "disk_size_mb": 1000})),
            "at most one of",
        ),
        (vm(json!({"local_context_data": "[]"})), "a JSON object"),
        (
            vm(json!({"custom_fields": {&count: "many"}})),
            "must be a whole number",
        ),
        (
            vm(json!({"custom_fields": {"undefined": "x"}})),
            "no custom field `undefined`",
        ),
        (nic(json!({"name": "eth0"})), "already in NetBox"),
        (nic(json!({"mac_address": "bc:24"})), "a MAC address"),
        (nic(json!({"untagged_vlan": 1})), "needs a `mode`"),
        (
            nic(json!({"mode": "tagged", "tagged_vlans": [2_000_000_000]})),
            "no VLAN with id",
        ),
        (
            (
                "netbox_service.this",
                json!({"name": "x", "virtual_machine_id": machine, "protocol": "tcp", "ports": [0]}),
            ),
            "from 1 to 65535",
        ),
        ((RANGE, range(site, 5, 10)), "overlaps"),
        ((RANGE, range(site, 30, 20)), "must come after"),
        (
            (
                RANGE,
                merged(
                    &range(site, 20, 30),
                    json!({"custom_fields": {&count: "1"}}),
                ),
            ),
            "for this IP range",
        ),
        ((TAG, json!({"name": site.tag})), "already in NetBox"),
        (
            (
                TAG,
                json!({"name": estate.name, "slug": site.tag.trim_start_matches("R&D ")}),
            ),
            "has the same slug",
        ),
        ((TAG, json!({"name": "€"})), "no slug can be made"),
    ] {
        let plan = site.plan(address, None, body.clone()).await;
        let problems = plan
            .problems
            .iter()
            .chain(plan.clashes.iter().map(|(_, problem)| problem));
        let said: String = problems.map(ToString::to_string).collect();
        assert!(said.contains(expected), "{body}: {said}");
    }
}

async fn what_an_inventory_refers_to_is_found(site: &Site) {
    let estate = Estate::new(site).await;
    let named = json!({"name": estate.name});
    let role = estate.add("dcim/device-roles", json!({})).await;
    let pool = site.apply(RANGE, None, range(site, 10, 19)).await;
    site.apply(RANGE, None, range(site, 20, 29)).await;
    for (type_name, body, id) in [
        (
            "netbox_cluster",
            json!({"site_id": estate.place}),
            estate.cluster,
        ),
        ("netbox_site", json!({"slug": estate.name}), estate.place),
        ("netbox_device_role", named.clone(), role),
        (
            "netbox_tenant",
            named.clone(),
            estate.add("tenancy/tenants", json!({})).await,
        ),
        (
            "netbox_ipam_role",
            named.clone(),
            estate.add("ipam/roles", json!({})).await,
        ),
        (
            "netbox_platform",
            named.clone(),
            estate.add("dcim/platforms", json!({})).await,
        ),
        (
            "netbox_vrf",
            named.clone(),
            estate.add("ipam/vrfs", json!({})).await,
        ),
        (
            "netbox_tag",
            named.clone(),
            estate.add("extras/tags", json!({})).await,
        ),
        (
            "netbox_vlan",
            json!({"name": estate.name, "vid": 40}),
            estate.add("ipam/vlans", json!({"vid": 40})).await,
        ),
        (
            "netbox_ip_range",
            json!({"contains": "192.0.2.19/32", "vrf_id": site.vrf}),
            text(&pool, "id").parse().unwrap(),
        ),
    ] {
        let found = site.kit.read(type_name, body).await.unwrap();
        assert_eq!(
            found.get("id").to_string().trim_matches('"'),
            id.to_string(),
            "{type_name}"
        );
    }

    let maker = estate.add("dcim/manufacturers", json!({})).await;
    let model = estate
        .add(
            "dcim/device-types",
            json!({"manufacturer": maker, "model": estate.name}),
        )
        .await;
    for name in ["pve2", "switch", "pve1"] {
        estate
            .add(
                "dcim/devices",
                json!({"name": name, "site": estate.place, "role": role, "device_type": model}),
            )
            .await;
    }
    let here = json!({"name": "site_id", "value": estate.place.to_string()});
    let found = site
        .kit
        .read(
            "netbox_devices",
            json!({"filter": here, "name_regex": "^pve"}),
        )
        .await
        .unwrap();
    let devices = found.get("devices").elements().iter();
    let devices: Vec<_> = devices
        .map(|device| {
            (
                device.get("name").as_str(),
                device.get("manufacturer_id").as_u64(),
            )
        })
        .collect();
    assert_eq!(
        devices,
        [(Some("pve1"), Some(maker)), (Some("pve2"), Some(maker))]
    );
    for body in [
        json!({"filter": {"name": "name", "value": ""}}),
        json!({"filter": {"name": "colour", "value": "red"}}),
        json!({"name_regex": "("}),
    ] {
        site.kit.read("netbox_devices", body).await.unwrap_err();
    }
}
