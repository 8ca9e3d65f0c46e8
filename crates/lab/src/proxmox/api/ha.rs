//! High availability: a requested state that the cluster then brings about by itself.

use serde_json::{Value, json};

use super::power;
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
        flag("failback"),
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
        edit("DELETE", ONE, delete).takes([flag("purge")]),
    ]
}

impl Cluster {
    pub(in crate::proxmox) fn ha_state(&self, vmid: Vmid) -> Option<&str> {
        self.ha_resources
            .get(&vmid)
            .map(|resource| resource.get("state").map_or("started", String::as_str))
    }

    pub(super) fn is_ha_managed(&self, vmid: Vmid) -> bool {
        self.ha_state(vmid).is_some_and(|state| state != "ignored")
    }
}

/// Starts or stops the guest in a task of the cluster's own, if its requested state calls for it.
pub(super) fn enforce(cluster: &mut Cluster, vmid: Vmid) -> Result<()> {
    let Some(guest) = cluster.guests.get(&vmid) else {
        return Ok(());
    };
    let node = guest.node.clone();
    match (cluster.ha_state(vmid), guest.is_running()) {
        (Some("started" | "enabled"), false) => power::start_as_root(cluster, &node, vmid),
        (Some("stopped" | "disabled"), true) => power::stop_as_root(cluster, &node, vmid),
        _ => Ok(()),
    }
}

fn subject(call: &Call<'_>) -> Vmid {
    call.params
        .text("sid")
        .trim_start_matches("vm:")
        .parse()
        .unwrap_or_default()
}

fn row(vmid: Vmid, resource: &Config) -> Value {
    let mut row = json!({ "sid": format!("vm:{vmid}"), "type": "vm" });
    for (name, value) in resource {
        let count = value.parse::<u64>().ok().filter(|_| name != "comment");
        row[name] = count.map_or_else(|| value.as_str().into(), Value::from);
    }
    row
}

fn index(call: &mut Call<'_>) -> Result<Value> {
    let resources = call
        .cluster
        .ha_resources
        .iter()
        .filter(|_| call.params.admits("type", "vm"));
    Ok(resources
        .map(|(vmid, resource)| row(*vmid, resource))
        .collect())
}

fn read(call: &mut Call<'_>) -> Result<Value> {
    let vmid = subject(call);
    let resource = call.cluster.ha_resources.get(&vmid);
    resource
        .map(|resource| row(vmid, resource))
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
    save(call, vmid)
}

fn save(call: &mut Call<'_>, vmid: Vmid) -> Result<Value> {
    let has_groups = call.cluster.version.starts_with(['7', '8']);
    ensure!(
        has_groups || call.params.get("group").is_none(),
        "invalid parameter 'group': ha groups have been migrated to rules"
    );
    let resource = call.cluster.ha_resources.entry(vmid).or_default();
    resource.retain(|name, _| {
        format::split_list(call.params.text("delete")).all(|deleted| deleted != name)
    });
    for Param { name, .. } in settings() {
        resource.extend(call.params.get(&name).map(|value| (name, value.to_owned())));
    }
    enforce(call.cluster, vmid).map(|()| Value::Null)
}

fn delete(call: &mut Call<'_>) -> Result<Value> {
    let vmid = subject(call);
    ensure!(
        call.cluster.ha_resources.remove(&vmid).is_some(),
        "cannot delete service 'vm:{vmid}', not HA managed!"
    );
    Ok(Value::Null)
}
