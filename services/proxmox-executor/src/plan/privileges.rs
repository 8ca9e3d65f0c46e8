//! The privileges that planned steps take.

use std::collections::BTreeMap;

use itertools::Itertools;
use underpin_executor::Problem;
use underpin_values::Path;

use super::survey::Survey;
use crate::api::{Error, VmId};
use crate::model::{Change, Field, Kind, Live, Spec};

pub(super) struct Needs {
    vm: String,
    /// Set for a VM that is yet to be made: the pool, if any, that it will inherit privileges from.
    future_pool: Option<Option<String>>,
    /// By path and privilege, the first argument that needs it.
    privileges: BTreeMap<(String, &'static str), Path>,
    root_only: Vec<Path>,
}

impl Needs {
    pub(super) fn on_existing_vm(id: VmId) -> Needs {
        Needs {
            vm: format!("/vms/{id}"),
            future_pool: None,
            privileges: BTreeMap::new(),
            root_only: Vec::new(),
        }
    }

    pub(super) fn on_new_vm(id: VmId, pool: Option<&str>) -> Needs {
        let future_pool = Some(pool.map(|pool| format!("/pool/{pool}")));
        Needs {
            future_pool,
            ..Needs::on_existing_vm(id)
        }
    }

    pub(super) fn is_creation(&self) -> bool {
        self.future_pool.is_some()
    }

    pub(super) fn on(&mut self, path: &str, privilege: &'static str, argument: &Path) {
        self.privileges
            .entry((path.to_owned(), privilege))
            .or_insert_with(|| argument.clone());
    }

    pub(super) fn on_this_vm(&mut self, privilege: &'static str, argument: &Path) {
        self.on(&self.vm.clone(), privilege, argument);
    }

    pub(super) fn for_allocating_on(&mut self, storage: &str, argument: &Path) {
        self.on(
            &format!("/storage/{storage}"),
            "Datastore.AllocateSpace",
            argument,
        );
    }

    pub(super) fn for_making(&mut self, change: &Change, live: &Live, spec: &Spec) {
        let (argument, to) = (&change.argument, change.to.text());
        match &change.field {
            Field::Node if to.is_some() || !self.is_creation() => {
                self.on_this_vm("VM.Migrate", argument)
            }
            Field::Pool if !self.is_creation() => {
                self.on_this_vm("VM.Allocate", argument);
                for pool in live.pool.as_deref().into_iter().chain(to) {
                    self.on(&format!("/pool/{pool}"), "Pool.Allocate", argument);
                }
            }
            Field::Node | Field::Pool => {}
            Field::Ha(_) => self.on("/", "Sys.Console", argument),
            Field::CloudInitStorage => {
                self.on_this_vm("VM.Config.CDROM", argument);
                self.on_this_vm("VM.Config.Cloudinit", argument);
                to.into_iter()
                    .for_each(|storage| self.for_allocating_on(storage, argument));
            }
            Field::Storage(slot) | Field::Size(slot) | Field::Format(slot) => {
                self.on_this_vm("VM.Config.Disk", argument);
                let storage = spec.text(&Field::Storage(slot.clone()));
                storage
                    .into_iter()
                    .for_each(|storage| self.for_allocating_on(storage, argument));
            }
            Field::Key(key) | Field::Part(key, _) => match for_key(key, to) {
                Some(privilege) => self.on_this_vm(privilege, argument),
                None => self.root_only.push(argument.clone()),
            },
        }
        if change.field.is_key("startup") {
            self.on("/", "Sys.Modify", argument);
        }
    }

    /// One problem for each path that lacks something.
    pub(super) async fn unmet(&self, survey: &Survey<'_>) -> Result<Vec<Problem>, Error> {
        let mut missing: BTreeMap<String, Vec<(&str, &Path)>> = BTreeMap::new();
        for ((path, privilege), argument) in &self.privileges {
            let is_future = self.is_creation() && *path == self.vm;
            let pool = self
                .future_pool
                .as_ref()
                .and_then(Option::as_ref)
                .filter(|_| is_future);
            let mut granted = false;
            for path in pool.into_iter().chain([path]) {
                granted = granted
                    || survey
                        .privileges(path)
                        .await?
                        .iter()
                        .any(|held| suffices(held, privilege));
            }
            if !granted {
                let shown = pool.map_or(if is_future { "/vms" } else { path }, |pool| pool);
                missing
                    .entry(shown.to_owned())
                    .or_default()
                    .push((privilege, argument));
            }
        }
        let lacks = missing.into_iter().map(|(path, wanted)| {
            let privileges = wanted.iter().map(|(privilege, _)| privilege).join(", ");
            let argument = wanted.first().map(|(_, argument)| Path::clone(argument));
            survey
                .obstacle(format!("applying this needs {privileges} on {path}"))
                .hint("grant that to the user, and to the token if its privileges are separated")
                .at_path(argument.unwrap_or_default())
        });
        let root_only = self
            .root_only
            .iter()
            .filter(|_| !survey.cluster.client.is_root());
        let root_only = root_only.map(|argument| {
            survey
                .obstacle(format!("Proxmox lets only root@pam change `{argument}`"))
                .hint("log in as root@pam with a password, or set it in the template")
                .at_path(argument.clone())
        });
        Ok(lacks.chain(root_only).collect())
    }
}

const CLOUD_INIT_KEYS: &str = "VM.Config.Cloudinit or VM.Config.Network";

fn suffices(held: &str, needed: &str) -> bool {
    needed.split(" or ").contains(&held)
}

/// `None` if only root may set the key.
fn for_key(key: &str, value: Option<&str>) -> Option<&'static str> {
    Some(match (Kind::of(key), key) {
        (Kind::Drive, _) | (_, "boot" | "bootdisk") => "VM.Config.Disk",
        (Kind::Nic, _) => "VM.Config.Network",
        (Kind::CloudInit, _) => CLOUD_INIT_KEYS,
        (Kind::Serial, _) if value.is_some_and(|device| device != "socket") => return None,
        (Kind::Usb, _) if value.is_some_and(|host| host.contains([':', '-'])) => return None,
        (Kind::Pci, _) | (_, "args") => return None,
        (Kind::Serial | Kind::Usb | Kind::Vga, _)
        | (_, "scsihw" | "machine" | "hotplug" | "kvm" | "tablet") => "VM.Config.HWType",
        (_, "cores" | "sockets" | "cpu" | "vcpus" | "numa") => "VM.Config.CPU",
        (_, "memory" | "balloon") => "VM.Config.Memory",
        _ => "VM.Config.Options",
    })
}
