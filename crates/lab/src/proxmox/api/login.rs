//! Tickets, permissions and the version.

use serde_json::{Map, Value, json};

use crate::proxmox::access::Privileges;
use crate::proxmox::error::{Error, Result};
use crate::proxmox::router::{Call, Endpoint, LOGIN_PATH};
use crate::proxmox::schema::{flag, text};

const TOP_LEVEL_PATHS: [&str; 8] = [
    "/",
    "/access",
    "/access/groups",
    "/nodes",
    "/pool",
    "/sdn",
    "/storage",
    "/vms",
];

pub(super) fn endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::new("GET", "/version", version),
        Endpoint::new("GET", "/access/permissions", permissions)
            .takes([text("path"), text("userid")]),
        Endpoint::new("POST", LOGIN_PATH, log_in).takes([
            text("username").max_length(64).required(),
            text("password").required(),
            text("realm").max_length(32),
            text("otp"),
            text("tfa-challenge"),
            flag("new-format"),
            text("path").max_length(64).requires("privs"),
            text("privs").max_length(64).requires("path"),
        ]),
    ]
}

fn version(call: &mut Call<'_>) -> Result<Value> {
    let version = &call.cluster.version;
    let release = version
        .split(['.', '-'])
        .take(2)
        .collect::<Vec<_>>()
        .join(".");
    Ok(json!({ "version": version, "release": release, "repoid": "00000000" }))
}

fn log_in(call: &mut Call<'_>) -> Result<Value> {
    let name = match (call.params.text("username"), call.params.filled("realm")) {
        (name, Some(realm)) if !name.contains('@') => format!("{name}@{realm}"),
        (name, _) => name.to_owned(),
    };
    let session = call
        .cluster
        .accounts
        .log_in(&name, call.params.text("password"))?;
    Ok(json!({
        "username": name,
        "ticket": session.ticket,
        "CSRFPreventionToken": session.csrf_token,
        "clustername": super::inventory::CLUSTER_NAME,
        "cap": {},
    }))
}

fn permissions(call: &mut Call<'_>) -> Result<Value> {
    let accounts = &call.cluster.accounts;
    let subject = match call
        .params
        .filled("userid")
        .filter(|id| *id != call.user.id)
    {
        None => call.user,
        Some(id) => {
            call.require("/access", "Sys.Audit")?;
            let known = accounts
                .tokens
                .get(id)
                .or(accounts.users.get(id).map(|(user, _)| user));
            known.ok_or_else(|| Error::failed(format!("no such user ('{id}')")))?
        }
    };
    if let Some(path) = call.params.filled("path") {
        return Ok(json!({ path: as_numbers(call.cluster.privileges(subject, path)) }));
    }
    let pool_members = call
        .cluster
        .guests
        .values()
        .filter(|guest| guest.pool.is_some())
        .map(|guest| format!("/vms/{}", guest.vmid));
    let granted = subject.acl.iter().map(|grant| grant.path.clone());
    let mut listing = Map::new();
    for path in TOP_LEVEL_PATHS
        .map(str::to_owned)
        .into_iter()
        .chain(granted)
        .chain(pool_members)
    {
        let held = call.cluster.privileges(subject, &path);
        if !held.is_empty() {
            listing.insert(path, as_numbers(held));
        }
    }
    Ok(listing.into())
}

/// The number says whether the privilege propagates, so 0 still means granted.
fn as_numbers(held: Privileges) -> Value {
    held.into_iter()
        .map(|(name, propagates)| (name, u8::from(propagates)))
        .collect()
}
