//! Resource pools. Their edits are not idempotent.

use serde_json::{Value, json};

use super::inventory::guest_row;
use crate::proxmox::access::Requires;
use crate::proxmox::error::{Error, Result, ensure};
use crate::proxmox::format;
use crate::proxmox::guest::Vmid;
use crate::proxmox::router::{Call, Endpoint};
use crate::proxmox::schema::{choice, flag, formatted, list, text};
use crate::proxmox::wire::without_nulls;

pub(super) fn endpoints() -> Vec<Endpoint> {
    let id = || formatted("poolid", format::POOL_ID);
    let member_type = || choice("type", "qemu lxc storage");
    let changes = || {
        [
            text("comment"),
            list("vms", format::VMID),
            list("storage", format::STORAGE_ID),
            flag("delete"),
            flag("allow-move"),
        ]
    };
    let edit = |method, path, handler| {
        Endpoint::new(method, path, handler).needs_on("/pool/{poolid}", &["Pool.Allocate"])
    };
    vec![
        Endpoint::new("GET", "/pools", index).takes([id(), member_type().requires("poolid")]),
        Endpoint::new("GET", "/pools/{poolid}", read)
            .needs_on("/pool/{poolid}", &["Pool.Audit"])
            .takes([member_type()]),
        edit("POST", "/pools", create).takes([id().required(), text("comment")]),
        edit("PUT", "/pools", update)
            .takes([id().required()])
            .takes(changes()),
        edit("PUT", "/pools/{poolid}", update).takes(changes()),
        edit("DELETE", "/pools", delete).takes([id().required()]),
        edit("DELETE", "/pools/{poolid}", delete),
    ]
}

fn index(call: &mut Call<'_>) -> Result<Value> {
    if let Some(pool) = call.params.get("poolid") {
        call.require(&format!("/pool/{pool}"), "Pool.Audit")?;
        return Ok(json!([read(call)?]));
    }
    let visible = call
        .cluster
        .pools
        .iter()
        .filter(|(pool, _)| call.may(&format!("/pool/{pool}"), &["Pool.Audit"]));
    Ok(visible
        .map(|(pool, comment)| without_nulls(json!({ "poolid": pool, "comment": comment })))
        .collect())
}

fn read(call: &mut Call<'_>) -> Result<Value> {
    let pool = call.params.text("poolid");
    let comment = call
        .cluster
        .pools
        .get(pool)
        .ok_or_else(|| Error::failed(format!("pool '{pool}' does not exist")))?;
    let members =
        call.cluster.guests.values().filter(|guest| {
            guest.pool.as_deref() == Some(pool) && call.params.admits("type", "qemu")
        });
    let members: Vec<_> = members
        .map(|guest| guest_row(call.cluster, guest))
        .collect();
    Ok(without_nulls(
        json!({ "poolid": pool, "comment": comment, "members": members }),
    ))
}

fn create(call: &mut Call<'_>) -> Result<Value> {
    let (pools, pool) = (&mut call.cluster.pools, call.params.text("poolid"));
    ensure!(
        !pools.contains_key(pool),
        "create pool failed: pool '{pool}' already exists"
    );
    if let Some((parent, _)) = pool.rsplit_once('/') {
        ensure!(
            pools.contains_key(parent),
            "create pool failed: parent '{parent}' of pool '{pool}' does not exist"
        );
    }
    pools.insert(
        pool.to_owned(),
        call.params.filled("comment").map(str::to_owned),
    );
    Ok(Value::Null)
}

fn update(call: &mut Call<'_>) -> Result<Value> {
    let pool = call.params.text("poolid");
    if call.params.filled("storage").is_some() {
        return Err(Error::new(
            501,
            "storages as pool members are not simulated",
        ));
    }
    ensure!(
        call.cluster.pools.contains_key(pool),
        "update pools failed: pool '{pool}' does not exist"
    );
    let vmids: Vec<Vmid> = format::split_list(call.params.text("vms"))
        .filter_map(|vmid| vmid.parse().ok())
        .collect();
    for vmid in &vmids {
        check_move(call, pool, *vmid).map_err(|error| error.prefixed("update pools failed: "))?;
    }
    for guest in call
        .cluster
        .guests
        .values_mut()
        .filter(|guest| vmids.contains(&guest.vmid))
    {
        guest.pool = (!call.params.flag("delete")).then(|| pool.to_owned());
    }
    if let Some(comment) = call.params.get("comment") {
        call.cluster
            .pools
            .insert(pool.to_owned(), Some(comment.to_owned()));
    }
    Ok(Value::Null)
}

fn check_move(call: &Call<'_>, pool: &str, vmid: Vmid) -> Result<()> {
    call.cluster.authorize(
        call.user,
        &format!("/vms/{vmid}"),
        Requires::Any(&["Permissions.Modify", "VM.Allocate"]),
    )?;
    let guest = call
        .cluster
        .guests
        .get(&vmid)
        .ok_or_else(|| Error::failed(format!("no such VMID '{vmid}'")))?;
    if call.params.flag("delete") {
        ensure!(
            guest.pool.as_deref() == Some(pool),
            "VM {vmid} is not a pool member"
        );
    } else if let Some(current) = &guest.pool {
        ensure!(current != pool, "VM {vmid} is already a pool member");
        ensure!(
            call.params.flag("allow-move"),
            "VM {vmid} belongs already to pool '{current}' and 'allow-move' is not set"
        );
        call.require(&format!("/pool/{current}"), "Pool.Allocate")?;
    }
    Ok(())
}

fn delete(call: &mut Call<'_>) -> Result<Value> {
    let pool = call.params.text("poolid");
    if let Some(member) = call
        .cluster
        .guests
        .values()
        .find(|guest| guest.pool.as_deref() == Some(pool))
    {
        return Err(Error::failed(format!(
            "delete pool failed: pool '{pool}' is not empty (contains VM {})",
            member.vmid
        )));
    }
    ensure!(
        call.cluster.pools.remove(pool).is_some(),
        "delete pool failed: pool '{pool}' does not exist"
    );
    Ok(Value::Null)
}
