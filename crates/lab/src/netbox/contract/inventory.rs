//! Clusters, devices and virtual machines with their parts.

use serde_json::{Value, json};

use super::client::{ADDRESSES, Api, url};

const CLUSTERS: &str = "virtualization/clusters/";
const MACHINES: &str = "virtualization/virtual-machines/";
const INTERFACES: &str = "virtualization/interfaces/";
const DISKS: &str = "virtualization/virtual-disks/";
const MACS: &str = "dcim/mac-addresses/";
const DEVICES: &str = "dcim/devices/";
const SERVICES: &str = "ipam/services/";

async fn machine(api: &Api) -> Value {
    let site = api.named("dcim/sites/", "").await;
    api.create(MACHINES, json!({ "name": "web", "site": site["id"] }))
        .await
}

pub(super) async fn machines_are_unique_within_a_cluster(api: Api) {
    let site = api.named("dcim/sites/", "").await;
    let tenant = api.named("tenancy/tenants/", "").await;
    let kind = api.named("virtualization/cluster-types/", "").await;
    let group = api.named("virtualization/cluster-groups/", "").await;
    let grouped = json!({ "name": api.name, "type": kind["id"], "group": group["id"] });
    let cluster = api.create(CLUSTERS, grouped.clone()).await;
    api.post(CLUSTERS, grouped).await.refuses(
        "__all__",
        "Cluster with this Group and Name already exists.",
    );

    api.post(MACHINES, json!({ "name": "web" })).await.refuses(
        "__all__",
        "A virtual machine must be assigned to a site, cluster, or device.",
    );
    let first = api.create(MACHINES, json!({ "name": "web", "cluster": cluster["id"], "vcpus": 2, "local_context_data": { "a": 1 } })).await;
    assert_eq!(
        json!([
            first["vcpus"],
            first["memory"],
            first["site"],
            first["status"]["value"],
            first["config_context"]
        ]),
        json!([2.0, null, null, "active", { "a": 1 }])
    );
    api.post(MACHINES, json!({ "name": "WEB", "cluster": cluster["id"] }))
        .await
        .refuses(
            "__all__",
            "Virtual machine name must be unique per cluster and tenant.",
        );
    api.patch(&first, json!({ "vcpus": 1.125 })).await.refuses(
        "vcpus",
        "Ensure that there are no more than 2 decimal places.",
    );

    let scope = json!({ "scope_type": "dcim.site", "scope_id": site["id"] });
    api.patch(&cluster, scope).await.expect(200);
    assert_eq!(api.reread(&first).await["site"]["id"], site["id"]);
    let second = api
        .create(
            MACHINES,
            json!({ "name": "web", "cluster": cluster["id"], "tenant": tenant["id"] }),
        )
        .await;
    assert_eq!(second["site"]["id"], site["id"]);
    let sited = json!({ "name": api.name, "type": kind["id"], "scope_type": "dcim.site", "scope_id": site["id"] });
    // Upstream leaves this rule to its database, and so answers 500.
    let twin = api.post(CLUSTERS, sited).await;
    assert!(matches!(twin.status, 400 | 500), "{}", twin.body);

    let query = format!(
        "{MACHINES}?cluster_group_id={}&name=Web&tenant_id=null",
        group["id"]
    );
    assert_eq!(api.ids(&query).await, json!([first["id"]]));
    let query = format!(
        "{CLUSTERS}?name={}&site_id={}&group_id={}",
        api.name, site["id"], group["id"]
    );
    assert_eq!(api.ids(&query).await, json!([cluster["id"]]));
    for needed in [&cluster, &kind, &group, &tenant, &site] {
        api.delete(url(needed)).await.expect(409);
    }
}

pub(super) async fn devices_host_machines(api: Api) {
    let site = api.named("dcim/sites/", "").await;
    let maker = api.named("dcim/manufacturers/", "").await;
    let role = api.named("dcim/device-roles/", "").await;
    let platform = api.named("dcim/platforms/", "").await;
    let twin = json!({ "name": api.name, "slug": format!("{}-2", api.name) });
    api.post("dcim/platforms/", twin.clone())
        .await
        .refuses("__all__", "Platform name must be unique.");
    api.post("dcim/device-roles/", twin)
        .await
        .refuses("__all__", "A device role with this name already exists.");
    let model = json!({ "manufacturer": maker["id"], "model": "R1", "slug": "r1", "default_platform": platform["id"] });
    let model = api.create("dcim/device-types/", model).await;
    let host = |name| json!({ "name": name, "device_type": model["id"], "role": role["id"], "site": site["id"] });
    let device = api.create(DEVICES, host("pve1")).await;
    assert_eq!(
        json!([
            device["platform"]["id"],
            device["device_type"]["manufacturer"]["id"],
            device["primary_ip4"]
        ]),
        json!([platform["id"], maker["id"], null])
    );
    api.post(DEVICES, host("PVE1"))
        .await
        .refuses("__all__", "Device name must be unique per site and tenant.");
    let query = format!(
        "{DEVICES}?name=Pve1&manufacturer_id={}&role={}",
        maker["id"], api.name
    );
    assert_eq!(api.ids(&query).await, json!([device["id"]]));

    let kind = api.named("virtualization/cluster-types/", "").await;
    let cluster = api
        .create(CLUSTERS, json!({ "name": "pve", "type": kind["id"] }))
        .await;
    let guest = json!({ "name": "web", "device": device["id"], "role": role["id"], "platform": platform["id"] });
    let machine = api.create(MACHINES, guest.clone()).await;
    assert_eq!(machine["site"]["id"], site["id"]);
    api.post(MACHINES, guest).await.refuses(
        "__all__",
        "Virtual machine name must be unique per device and tenant.",
    );
    api.patch(&machine, json!({ "cluster": cluster["id"] }))
        .await
        .refuses(
            "device",
            "The selected device (pve1) is not assigned to this cluster (pve).",
        );
    for needed in [&device, &model, &role, &maker] {
        api.delete(url(needed)).await.expect(409);
    }
    api.delete(url(&platform)).await.expect(204);
    assert_eq!(api.reread(&machine).await["platform"], Value::Null);
}

pub(super) async fn disks_add_up(api: Api) {
    let machine = machine(&api).await;
    let twin = json!({ "name": "web", "site": machine["site"]["id"], "disk": 7 });
    let twin = api.create(MACHINES, twin).await;
    let disk = |name, size| json!({ "virtual_machine": twin["id"], "name": name, "size": size });
    let disks = api
        .create(DISKS, json!([disk("a", 10), disk("b", 20)]))
        .await;
    api.post(DISKS, disk("a", 1)).await.refuses(
        "__all__",
        "Virtual disk with this Virtual machine and Name already exists.",
    );
    let read = api.reread(&twin).await;
    assert_eq!(
        json!([
            read["disk"],
            read["virtual_disk_count"],
            read["last_updated"]
        ]),
        json!([30, 2, twin["last_updated"]])
    );
    api.patch(&twin, json!({ "disk": 7 })).await.refuses(
        "disk",
        "The specified disk size (7) must match the aggregate size of assigned virtual disks (30).",
    );
    for (index, rest) in [(0, json!(20)), (1, Value::Null)] {
        api.delete(url(&disks[index])).await.expect(204);
        assert_eq!(api.reread(&twin).await["disk"], rest);
    }
}

pub(super) async fn interfaces_own_macs_and_vlans(api: Api) {
    let vlan = api
        .create("ipam/vlans/", json!({ "name": api.name, "vid": 7 }))
        .await;
    let machine = machine(&api).await;
    let body = json!({ "virtual_machine": machine["id"], "name": "eth0", "mac_address": "02-00-00-aa-bb-01", "untagged_vlan": vlan["id"] });
    let interface = api.create(INTERFACES, body.clone()).await;
    assert_eq!(
        json!([
            interface["mac_address"],
            interface["untagged_vlan"],
            interface["enabled"]
        ]),
        json!(["02:00:00:AA:BB:01", null, true])
    );
    api.post(INTERFACES, body).await.refuses(
        "__all__",
        "Interface with this Virtual machine and Name already exists.",
    );
    api.patch(&interface, json!({ "mac_address": "x" }))
        .await
        .refuses(
            "mac_address",
            "Enter a valid MAC address (e.g. 00:11:22:33:44:55).",
        );
    let unassigned = json!({ "assigned_object_type": null, "assigned_object_id": null });
    api.patch(&interface["primary_mac_address"], unassigned)
        .await
        .refuses(
            "__all__",
            "Cannot unassign MAC Address while it is designated as the primary MAC for an object",
        );

    let mac = api
        .create(
            MACS,
            on(&interface, json!({ "mac_address": "02:00:00:aa:bb:02" })),
        )
        .await;
    let change =
        json!({ "primary_mac_address": mac["id"], "mode": "tagged", "tagged_vlans": [vlan["id"]] });
    let changed = api.patch(&interface, change).await.expect(200);
    assert_eq!(
        json!([changed["mac_address"], changed["tagged_vlans"][0]["vid"]]),
        json!(["02:00:00:AA:BB:02", 7])
    );
    let cleared = api
        .patch(&interface, json!({ "mac_address": null, "mode": "" }))
        .await
        .expect(200);
    assert_eq!(
        json!([
            cleared["primary_mac_address"],
            cleared["mode"],
            cleared["tagged_vlans"]
        ]),
        json!([null, null, []])
    );
    assert_eq!(
        api.ids(&format!("{MACS}?virtual_machine_id={}", machine["id"]))
            .await,
        json!([interface["primary_mac_address"]["id"], mac["id"]])
    );
    api.delete(url(&interface)).await.expect(204);
    api.get(url(&mac)).await.expect(404);
}

fn on(interface: &Value, mut body: Value) -> Value {
    body["assigned_object_type"] = json!("virtualization.vminterface");
    body["assigned_object_id"] = interface["id"].clone();
    body
}

pub(super) async fn primary_addresses_belong_to_their_machine(api: Api) {
    let machine = machine(&api).await;
    let part = json!({ "virtual_machine": machine["id"], "name": "first", "size": 1 });
    let interface = api.create(INTERFACES, part.clone()).await;
    let disk = api.create(DISKS, part).await;
    let network = api.in_vrf(on(&interface, json!({ "address": "192.0.2.0/24" })));
    api.post(ADDRESSES, network).await.refuses(
        "__all__",
        "192.0.2.0 is a network ID, which may not be assigned to an interface.",
    );
    let address = api
        .add(ADDRESSES, json!({ "address": "192.0.2.1/24" }))
        .await;
    let primary = json!({ "primary_ip4": address["id"] });
    api.patch(&machine, primary.clone()).await.refuses(
        "primary_ip4",
        "The specified IP address (192.0.2.1/24) is not assigned to this VM.",
    );
    let assigned = api
        .patch(&address, on(&interface, json!({})))
        .await
        .expect(200);
    assert_eq!(
        assigned["assigned_object"]["virtual_machine"]["id"],
        machine["id"]
    );
    api.patch(&machine, json!({ "primary_ip6": address["id"] }))
        .await
        .refuses(
            "primary_ip6",
            "Must be an IPv6 address. (192.0.2.1/24 is an IPv4 address.)",
        );
    assert_eq!(
        api.patch(&machine, primary).await.expect(200)["primary_ip"]["address"],
        "192.0.2.1/24"
    );
    let unassigned = json!({ "assigned_object_type": null, "assigned_object_id": null });
    api.patch(&address, unassigned).await.refuses(
        "__all__",
        "Cannot reassign IP address while it is designated as the primary IP for the parent object",
    );
    api.delete(url(&address)).await.expect(204);
    assert_eq!(api.reread(&machine).await["primary_ip4"], Value::Null);

    let other = api
        .add(
            ADDRESSES,
            on(&interface, json!({ "address": "2001:db8::1/64" })),
        )
        .await;
    api.patch(&machine, json!({ "primary_ip6": other["id"] }))
        .await
        .expect(200);
    let query = format!(
        "virtual_machine_id={}&vminterface_id={}",
        machine["id"], interface["id"]
    );
    assert_eq!(api.find(ADDRESSES, &query).await, ["2001:db8::1/64"]);
    api.delete(url(&machine)).await.expect(204);
    for part in [&interface, &disk, &other] {
        api.get(url(part)).await.expect(404);
    }
}

pub(super) async fn services_have_two_spellings(api: Api) {
    let machine = machine(&api).await;
    let body = json!({ "name": "web", "parent_object_type": "virtualization.virtualmachine", "parent_object_id": machine["id"], "protocol": "tcp", "ports": [443, 80] });
    let ports = |service: &Value| {
        json!([
            service["port_mappings"],
            service["protocol"]["value"],
            service["ports"]
        ])
    };
    let service = api.create(SERVICES, body.clone()).await;
    assert_eq!(
        ports(&service),
        json!([["tcp/443", "tcp/80"], "tcp", [80, 443]])
    );
    assert_eq!(service["parent"]["id"], machine["id"]);
    let twin = api.create(SERVICES, body).await;
    api.patch(&twin, json!({ "ports": [1, 1] }))
        .await
        .refuses("ports", "Duplicate port mapping: tcp/1");
    let udp = api
        .patch(&twin, json!({ "protocol": "udp" }))
        .await
        .expect(200);
    assert_eq!(
        ports(&udp),
        json!([["udp/80", "udp/443"], "udp", [80, 443]])
    );
    let mixed = api
        .patch(&twin, json!({ "port_mappings": ["TCP/53", "udp/53"] }))
        .await
        .expect(200);
    assert_eq!(ports(&mixed), json!([["tcp/53", "udp/53"], null, null]));
    let query = format!("{SERVICES}?virtual_machine_id={}&port=80", machine["id"]);
    assert_eq!(api.ids(&query).await, json!([service["id"]]));
    api.delete(url(&machine)).await.expect(204);
    api.get(url(&service)).await.expect(404);
}
