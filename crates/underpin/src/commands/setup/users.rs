//! The NATS users: their logins, and the part of the server's configuration that admits them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;
use underpin_bus::{Permissions, Role};

use super::files;
use super::outsiders::Outsider;
use crate::arguments::Service;
use crate::exit::{Context, Failure, Result};

const CLIENTS: &str = "clients";
const PASSWORD_LENGTH: usize = 43;

pub(super) struct User<'a> {
    name: String,
    role: Role<'a>,
    pub(super) folder: PathBuf,
}

pub(super) fn parse_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    if (1..=64).contains(&name.len()) && name.bytes().all(is_plain) {
        return Ok(name.to_owned());
    }
    Err("a name is up to 64 small letters, digits and hyphens")
}

pub(super) fn all<'a>(
    root: &Path,
    services: &[Service],
    executors: &'a [String],
    clients: &[String],
    outsiders: &'a BTreeMap<String, Outsider>,
) -> Result<Vec<User<'a>>> {
    let service = |service: &Service| User {
        name: service.to_string(),
        folder: root.join(service.to_string()),
        role: match service {
            Service::Planner => Role::Planner { executors },
            Service::StateStore => Role::StateStore,
            Service::Gateway => Role::Gateway,
            Service::Ipam => Role::Executor(underpin_ipam::executor().name()),
            Service::ProxmoxExecutor => {
                Role::Executor(underpin_proxmox_executor::executor().name())
            }
            Service::VcdExecutor => Role::Executor(underpin_vcd_executor::executor().name()),
            Service::LocalExecutor => Role::Executor(underpin_local_executor::executor().name()),
            Service::ProviderExecutor => Role::Executor(underpin_proto::PROVIDER_EXECUTOR),
        },
    };
    let client = |name: &String, role| User {
        name: name.clone(),
        folder: root.join(CLIENTS).join(name),
        role,
    };
    let services = services.iter().map(service);
    let clients = clients.iter().map(|name| client(name, Role::Client));
    let outsiders = (outsiders.iter())
        .map(|(name, Outsider { fires, hears })| client(name, Role::Outsider { fires, hears }));
    let users: Vec<_> = services.chain(clients).chain(outsiders).collect();
    if let Some(name) = users.iter().map(|user| &user.name).duplicates().next() {
        let failure = Failure::new(format!("there would be two users named {name}"));
        return Err(
            failure.hint("name each client once, and none after a service, a sender or a listener")
        );
    }
    Ok(users)
}

impl User<'_> {
    /// Clients hold only the public key.
    pub(super) fn key_file(&self) -> Option<PathBuf> {
        self.role.is_service().then(|| self.folder.join("key"))
    }

    /// Makes one if there is none.
    fn password(&self) -> Result<String> {
        let (file, prefix) = (self.folder.join("nats-login"), format!("{}:", self.name));
        let Some(login) = files::read(&file)? else {
            let password = Alphanumeric.sample_string(&mut rand::rng(), PASSWORD_LENGTH);
            files::write(&file, &format!("{prefix}{password}"))?;
            return Ok(password);
        };
        let is_plain = |text: &&str| !text.is_empty() && text.chars().all(char::is_alphanumeric);
        let password = login.strip_prefix(&prefix).filter(is_plain);
        password.map(str::to_owned).ok_or_else(|| {
            Failure::new(format!(
                "{} is not a login of {}",
                file.display(),
                self.name
            ))
            .hint("delete it, and a new one is made")
        })
    }
}

/// Writes the server's list of users, and forgets the logins of clients that are not on it.
pub(super) fn admit_only(root: &Path, users: &[User]) -> Result<()> {
    let entry = |user: &User| {
        let Permissions { subscribe, publish } = user.role.permissions(&user.name);
        let publish = match publish[..] {
            [] => json!({ "deny": ">" }),
            _ => json!(publish),
        };
        let permissions = json!({ "subscribe": subscribe, "publish": publish });
        Ok(json!({ "user": user.name, "password": user.password()?, "permissions": permissions }))
    };
    let entries = users.iter().map(entry).collect::<Result<Vec<_>>>()?;
    let list = json!({ "timeout": 10, "users": entries });
    let text =
        format!("# Written by `underpin setup`, which undoes any edit.\nauthorization: {list:#}");
    files::write(&root.join("nats").join("users.conf"), &text)?;

    for entry in fs::read_dir(root.join(CLIENTS))? {
        let folder = entry?.path();
        let login = folder.join("nats-login");
        if login.exists() && users.iter().all(|user| user.folder != folder) {
            fs::remove_file(&login).context(format!("cannot remove {}", login.display()))?;
        }
    }
    Ok(())
}
