//! Who is asking, and what they may do.

use std::collections::BTreeMap;

use serde::Deserialize;
use uuid::Uuid;

use super::cluster::Cluster;
use super::error::{Error, Result};
use super::wire::percent_decode;
use crate::simulator::Request;

pub(super) const LAB_TOKEN: &str = "lab@pve!underpin";
/// The secret of every token in the lab. It protects nothing.
pub(super) const TOKEN_SECRET: &str = "1ab01ab0-0000-4000-8000-1ab01ab01ab0";
pub(super) const ROOT: &str = "root@pam";
pub(super) const ROOT_PASSWORD: &str = "underpin-lab";

const PRIVILEGES: &str = "Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit \
    Group.Allocate Mapping.Audit Mapping.Modify Mapping.Use Permissions.Modify Pool.Allocate Pool.Audit \
    Realm.Allocate Realm.AllocateUser SDN.Allocate SDN.Audit SDN.Use Sys.AccessNetwork Sys.Audit Sys.Console \
    Sys.Incoming Sys.Modify Sys.PowerMgmt Sys.Syslog User.Modify VM.Allocate VM.Audit VM.Backup VM.Clone \
    VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory \
    VM.Config.Network VM.Config.Options VM.Console VM.GuestAgent.Audit VM.GuestAgent.FileRead \
    VM.GuestAgent.FileSystemMgmt VM.GuestAgent.FileWrite VM.GuestAgent.Unrestricted VM.Migrate VM.Monitor VM.PowerMgmt \
    VM.Replicate VM.Snapshot VM.Snapshot.Rollback";

/// Each privilege held, and whether it propagates.
pub(super) type Privileges = BTreeMap<&'static str, bool>;

#[derive(Clone, Copy, Debug, Deserialize)]
enum Role {
    Administrator,
    NoAccess,
    #[serde(rename = "PVEAuditor")]
    Auditor,
    #[serde(rename = "PVEVMAdmin")]
    VmAdmin,
    #[serde(rename = "PVEDatastoreUser")]
    DatastoreUser,
    #[serde(rename = "PVEDatastoreAdmin")]
    DatastoreAdmin,
    #[serde(rename = "PVEMappingUser")]
    MappingUser,
    #[serde(rename = "PVEPoolAdmin")]
    PoolAdmin,
    #[serde(rename = "PVESDNUser")]
    SdnUser,
}

impl Role {
    fn includes(self, privilege: &str) -> bool {
        match self {
            Self::Administrator => true,
            Self::NoAccess => false,
            Self::Auditor => privilege.ends_with(".Audit"),
            Self::VmAdmin => privilege.starts_with("VM."),
            Self::DatastoreUser => {
                matches!(privilege, "Datastore.AllocateSpace" | "Datastore.Audit")
            }
            Self::DatastoreAdmin => privilege.starts_with("Datastore."),
            Self::MappingUser => matches!(privilege, "Mapping.Audit" | "Mapping.Use"),
            Self::PoolAdmin => privilege.starts_with("Pool."),
            Self::SdnUser => matches!(privilege, "SDN.Audit" | "SDN.Use"),
        }
    }
}

/// One line of an access control list. It applies to its path and everything below.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Grant {
    pub(super) path: String,
    #[serde(default)]
    roles: Vec<Role>,
    #[serde(default)]
    privileges: Vec<String>,
    #[serde(default)]
    except: Vec<String>,
    propagate: Option<bool>,
}

impl Grant {
    pub(super) fn unknown_privilege(&self) -> Option<&String> {
        let mut named = self.privileges.iter().chain(&self.except);
        named.find(|name| !PRIVILEGES.split_whitespace().any(|known| known == *name))
    }

    fn covers(&self, path: &str) -> bool {
        let below = path
            .strip_prefix(self.path.trim_end_matches('/'))
            .is_some_and(|rest| rest.starts_with('/'));
        self.path == path || (below && self.propagates())
    }

    fn propagates(&self) -> bool {
        self.propagate.unwrap_or(true)
    }

    fn held(&self) -> impl Iterator<Item = (&'static str, bool)> {
        PRIVILEGES
            .split_whitespace()
            .filter(|name| {
                self.roles.iter().any(|role| role.includes(name))
                    || self.privileges.iter().any(|own| own == name)
            })
            .filter(|name| !self.except.iter().any(|excepted| excepted == name))
            .map(|name| (name, self.propagates()))
    }
}

/// A user or an API token. The default is nobody, who may do nothing.
#[derive(Clone, Default)]
pub(super) struct Identity {
    pub(super) id: String,
    pub(super) acl: Vec<Grant>,
}

impl Identity {
    pub(super) fn administrator(id: &str) -> Self {
        let roles = vec![Role::Administrator];
        let grant = Grant {
            path: "/".into(),
            roles,
            privileges: Vec::new(),
            except: Vec::new(),
            propagate: None,
        };
        Self {
            id: id.to_owned(),
            acl: vec![grant],
        }
    }

    /// A token of root's is not root.
    pub(super) fn is_root(&self) -> bool {
        self.id == ROOT
    }

    /// The grants on the deepest path replace those above it.
    fn granted(&self, path: &str) -> Privileges {
        let covering = || self.acl.iter().filter(|grant| grant.covers(path));
        let deepest = covering().map(|grant| grant.path.len()).max();
        covering()
            .filter(|grant| Some(grant.path.len()) == deepest)
            .flat_map(Grant::held)
            .collect()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Requires<'a> {
    Any(&'a [&'a str]),
    All(&'a [&'a str]),
}

impl Cluster {
    /// What is granted on the path, and for a VM also on its pool.
    pub(super) fn privileges(&self, user: &Identity, path: &str) -> Privileges {
        let pool = path
            .strip_prefix("/vms/")
            .and_then(|vmid| self.guests.get(&vmid.parse().ok()?)?.pool.as_ref());
        let through_pool = pool
            .map(|pool| user.granted(&format!("/pool/{pool}")))
            .unwrap_or_default();
        through_pool
            .into_keys()
            .map(|name| (name, false))
            .chain(user.granted(path))
            .filter(|(name, _)| match self.is_before_9() {
                true => !name.starts_with("VM.GuestAgent.") && *name != "VM.Replicate",
                false => *name != "VM.Monitor",
            })
            .collect()
    }

    pub(super) fn authorize(
        &self,
        user: &Identity,
        path: &str,
        requires: Requires<'_>,
    ) -> Result<()> {
        let held = self.privileges(user, path);
        let lacks = |name: &&str| !held.contains_key(name);
        let missing = match requires {
            Requires::Any(names) => names.iter().all(lacks).then(|| names.join("|")),
            Requires::All(names) => names.iter().copied().find(lacks).map(str::to_owned),
        };
        missing.map_or(Ok(()), |missing| {
            Err(Error::forbidden(format!("{path}, {missing}")))
        })
    }
}

pub(super) struct Session {
    pub(super) ticket: String,
    pub(super) csrf_token: String,
    user: Identity,
}

#[derive(Default)]
pub(super) struct Accounts {
    pub(super) tokens: BTreeMap<String, Identity>,
    /// Each with its password.
    pub(super) users: BTreeMap<String, (Identity, String)>,
    sessions: Vec<Session>,
}

impl Accounts {
    /// A ticket that is still valid does as a password.
    pub(super) fn log_in(&mut self, name: &str, password: &str) -> Result<&Session> {
        let renews = self
            .sessions
            .iter()
            .any(|session| session.ticket == password && session.user.id == name);
        let account = self
            .users
            .get(name)
            .filter(|(_, expected)| renews || expected == password);
        let (user, _) = account.ok_or_else(|| Error::new(401, "authentication failure"))?;
        let issued = jiff::Timestamp::now().as_second();
        Ok(self.sessions.push_mut(Session {
            ticket: format!("PVE:{name}:{issued:08X}::{}+/==", Uuid::new_v4().simple()),
            csrf_token: format!("{issued:08X}:{}", Uuid::new_v4().simple()),
            user: user.clone(),
        }))
    }

    pub(super) fn authenticate(&self, request: &Request) -> Result<Identity> {
        let refused = |message| Error::new(401, message);
        let mut cookies = request.header("cookie").unwrap_or_default().split(';');
        if let Some(ticket) = cookies
            .find_map(|cookie| cookie.trim().strip_prefix("PVEAuthCookie="))
            .map(percent_decode)
        {
            let session = self
                .sessions
                .iter()
                .find(|session| session.ticket == ticket);
            let session =
                session.ok_or_else(|| refused("permission denied - invalid PVE ticket"))?;
            if request.method != "GET"
                && request.header("csrfpreventiontoken") != Some(&session.csrf_token)
            {
                return Err(refused("Permission denied - invalid csrf token"));
            }
            return Ok(session.user.clone());
        }
        let token = request
            .header("authorization")
            .and_then(|value| value.strip_prefix("PVEAPIToken")?.strip_prefix(['=', ' ']));
        let token = percent_decode(token.ok_or_else(|| refused("No ticket"))?);
        let id = token
            .strip_suffix(TOKEN_SECRET)
            .and_then(|rest| rest.strip_suffix('='));
        id.and_then(|id| self.tokens.get(id))
            .cloned()
            .ok_or_else(|| refused("Authentication failed!"))
    }
}
