//! High availability: what is asked of the HA manager, and what it reports.

use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use super::migrate::migrate_as_root;
use crate::proxmox::cluster::Cluster;
use crate::proxmox::error::{Error, Result, ensure};
use crate::proxmox::format;
use crate::proxmox::guest::{Config, Vmid};
use crate::proxmox::router::{Call, Endpoint};
use crate::proxmox::schema::{self, Param, choice, flag, formatted, integer, list, text};

const ALL: &str = "/cluster/ha/resources";
const ONE: &str = "/cluster/ha/resources/{sid}";

pub(in crate::proxmox) fn state() -> Param {
    choice("state", "started stopped enabled disabled ignored")
}

fn settings() -> [Param; 6] {
    [
        state(),
        text("comment").max_length(4096),
        formatted("group", format::CONFIG_ID),
        flag("failback").since_9(),
        integer("max_relocate").min(0),
        integer("max_restart").min(0),
    ]
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let view = |path, handler| Endpoint::new("GET", path, handler).needs_on("/", &["Sys.Audit"]);
    let edit = |method, path, handler| {
        Endpoint::new(method, path, handler).needs_on("/", &["Sys.Console"])
    };
    vec![
        view(ALL, index).takes([choice("type", "ct vm")]),
        view(ONE, read),
        edit("POST", ALL, create)
            .takes(settings())
            .takes([schema::path_param("sid"), choice("type", "ct vm")]),
        edit("PUT", ONE, update).takes(settings()).takes([
            list("delete", format::CONFIG_ID).max_length(4096),
            text("digest").max_length(64),
        ]),
        edit("DELETE", ONE, delete).takes([flag("purge").since_9()]),
        edit("POST", "/cluster/ha/resources/{sid}/migrate", migrate)
            .takes([schema::path_param("node")]),
        view("/cluster/ha/groups", groups),
        view("/cluster/ha/rules", rules),
        view("/cluster/ha/status/current", status),
    ]
}

fn subject(call: &Call<'_>) -> Vmid {
    call.params
        .text("sid")
        .trim_start_matches("vm:")
        .parse()
        .unwrap_or_default()
}

fn row(cluster: &Cluster, vmid: Vmid, resource: &Config) -> Value {
    let mut row = json!({ "sid": format!("vm:{vmid}"), "type": "vm", "digest": digest(cluster) });
    for (name, value) in resource
        .iter()
        .filter(|(name, _)| cluster.is_before_9() || *name != "group")
    {
        let count = value.parse::<u64>().ok().filter(|_| name != "comment");
        row[name] = count.map_or_else(|| value.as_str().into(), Value::from);
    }
    row
}

fn digest(cluster: &Cluster) -> String {
    hex::encode(Sha1::digest(format!("{:?}", cluster.ha_resources)))
}

fn index(call: &mut Call<'_>) -> Result<Value> {
    let resources = call
        .cluster
        .ha_resources
        .iter()
        .filter(|_| call.params.admits("type", "vm"));
    Ok(resources
        .map(|(vmid, resource)| row(call.cluster, *vmid, resource))
        .collect())
}

fn read(call: &mut Call<'_>) -> Result<Value> {
    let vmid = subject(call);
    let resource = call.cluster.ha_resources.get(&vmid);
    resource
        .map(|resource| row(call.cluster, vmid, resource))
        .ok_or_else(|| Error::failed(format!("no such resource 'vm:{vmid}'")))
}

fn create(call: &mut Call<'_>) -> Result<Value> {
    let vmid = subject(call);
    ensure!(
        call.cluster.guests.contains_key(&vmid),
        "resource 'vm:{vmid}' does not exist in cluster"
    );
    ensure!(
        call.cluster.ha_state(vmid).is_none(),
        "create resource failed: resource ID 'vm:{vmid}' already defined"
    );
    save(call, vmid)
}

fn update(call: &mut Call<'_>) -> Result<Value> {
    let vmid = subject(call);
    ensure!(
        call.cluster.ha_state(vmid).is_some(),
        "update resource failed: no such resource 'vm:{vmid}'"
    );
    if let Some(group) = call
        .params
        .filled("group")
        .filter(|_| call.cluster.is_before_9())
    {
        ensure!(
            call.cluster.ha_groups.contains_key(group),
            "HA group '{group}' does not exist"
        );
    }
    ensure!(
        call.params
            .filled("digest")
            .is_none_or(|given| given == digest(call.cluster)),
        "update resource failed: detected modified configuration - file changed by other user? Try again."
    );
    save(call, vmid)
}

fn save(call: &mut Call<'_>, vmid: Vmid) -> Result<Value> {
    ensure!(
        call.cluster.is_before_9() || call.params.get("group").is_none(),
        "invalid parameter 'group': ha groups have been migrated to rules"
    );
    let resource = call.cluster.ha_resources.entry(vmid).or_default();
    resource.retain(|name, _| {
        format::split_list(call.params.text("delete")).all(|deleted| deleted != name)
    });
    for Param { name, .. } in settings() {
        resource.extend(call.params.get(&name).map(|value| (name, value.to_owned())));
    }
    call.cluster.enforce_ha(vmid).map(|()| Value::Null)
}

fn delete(call: &mut Call<'_>) -> Result<Value> {
    let vmid = subject(call);
    ensure!(
        call.cluster.ha_resources.remove(&vmid).is_some(),
        "cannot delete service 'vm:{vmid}', not HA managed!"
    );
    Ok(Value::Null)
}

/// Only files a request.
fn migrate(call: &mut Call<'_>) -> Result<Value> {
    let (vmid, target) = (subject(call), call.params.text("node"));
    ensure!(
        call.cluster.is_ha_managed(vmid),
        "resource 'vm:{vmid}' is not HA managed"
    );
    let node = call.cluster.holder(vmid).cloned();
    if let Some(node) = node.filter(|node| node != target && call.cluster.is_online(target)) {
        migrate_as_root(call.cluster, &node, vmid, target)?;
    }
    Ok(match call.cluster.is_before_9() {
        true => Value::Null,
        false => json!({ "sid": format!("vm:{vmid}"), "requested-node": target }),
    })
}

fn groups(call: &mut Call<'_>) -> Result<Value> {
    ensure!(
        call.cluster.is_before_9(),
        "cannot index groups: ha groups have been migrated to rules"
    );
    let rows = call.cluster.ha_groups.iter().map(|(name, group)| {
        let (restricted, nofailback) = (u8::from(group.restricted), u8::from(group.nofailback));
        json!({ "group": name, "type": "group", "nodes": group.nodes, "restricted": restricted, "nofailback": nofailback })
    });
    Ok(rows.collect())
}

/// The upgrade to version 9 made a rule of each group that had members.
fn rules(call: &mut Call<'_>) -> Result<Value> {
    if call.cluster.is_before_9() {
        return Err(Error::new(
            501,
            "Method 'GET /cluster/ha/rules' not implemented",
        ));
    }
    let rows = call.cluster.ha_groups.iter().filter_map(|(name, group)| {
        let members: Vec<_> = (call.cluster.ha_resources.iter())
            .filter(|(_, resource)| resource.get("group") == Some(name))
            .map(|(vmid, _)| format!("vm:{vmid}"))
            .collect();
        let rule = json!({
            "rule": format!("ha-group-{name}"),
            "type": "node-affinity",
            "nodes": group.nodes,
            "resources": members.join(","),
            "strict": u8::from(group.restricted),
        });
        (!members.is_empty()).then_some(rule)
    });
    Ok(rows.collect())
}

fn status(call: &mut Call<'_>) -> Result<Value> {
    let cluster = &*call.cluster;
    let services = cluster.guests.values().filter_map(|guest| {
        let (sid, requested) = (format!("vm:{}", guest.vmid), cluster.ha_state(guest.vmid)?);
        let state = match (requested, guest.is_running()) {
            ("ignored", _) => "ignored",
            _ if !cluster.is_online(&guest.node) => "fence",
            _ if guest.get("lock") == Some("migrate") => "migrate",
            ("started" | "enabled", true) => "started",
            ("started" | "enabled", false) => "starting",
            (_, true) => "stopping",
            (state, false) => state,
        };
        Some(json!({
            "id": format!("service:{sid}"),
            "type": "service",
            "status": format!("{sid} ({}, {state})", guest.node),
            "sid": sid,
            "node": guest.node,
            "state": state,
            "request_state": requested,
        }))
    });
    let quorum = json!({ "id": "quorum", "type": "quorum", "quorate": 1, "status": "OK" });
    Ok([quorum].into_iter().chain(services).collect())
}
