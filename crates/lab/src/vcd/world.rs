//! The `vcd` section of a world. What tenants cannot change is served straight from it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use serde::Deserialize;
use uuid::Uuid;

use super::entity::{Entity, Kind, name_of, referent};
use super::error::{Error, Result, require};
use super::estate::{Disk, Estate, Stage, Vapp};
use super::network::VappNetwork;
use super::switches::Switches;
use super::vm::{Metadata, VcdMetadataValue, VcdNic, VcdVmSettings, Vm};
use super::xml::Element;

pub(super) const DEFAULT_POLICY: &str = "System Default";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VcdWorld {
    pub(super) org: String,
    pub(super) vdc: String,
    pub(super) task_ms: u32,
    pub(super) versions: Vec<String>,
    pub(super) fast_provisioning: bool,
    pub(super) storage_profiles: Vec<String>,
    sizing_policies: Vec<SizingPolicy>,
    pub(super) placement_policies: Vec<String>,
    pub(super) networks: Vec<OrgNetwork>,
    catalogs: Vec<CatalogSeed>,
    pub(super) templates: Vec<Template>,
    vapps: Vec<VappSeed>,
    disks: Vec<DiskSeed>,
    pub(super) api_tokens: Vec<String>,
    pub(super) service_accounts: Vec<String>,
    pub(super) read_only: bool,
    pub(super) switches: Switches,
}

impl Default for VcdWorld {
    fn default() -> Self {
        Self {
            org: "lab".to_owned(),
            vdc: "lab-vdc".to_owned(),
            task_ms: 20,
            versions: ["36.0", "37.0", "37.1"].map(str::to_owned).into(),
            fast_provisioning: false,
            storage_profiles: vec!["*".to_owned()],
            sizing_policies: Vec::new(),
            placement_policies: Vec::new(),
            networks: Vec::new(),
            catalogs: Vec::new(),
            templates: Vec::new(),
            vapps: Vec::new(),
            disks: Vec::new(),
            api_tokens: Vec::new(),
            service_accounts: Vec::new(),
            read_only: false,
            switches: Switches::default(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SizingPolicy {
    pub(super) name: String,
    pub(super) cpus: Option<u32>,
    pub(super) cores: Option<u32>,
    pub(super) memory_mb: Option<u64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OrgNetwork {
    pub(super) name: String,
    pub(super) gateway: Ipv4Net,
    pub(super) pool: Option<(Ipv4Addr, Ipv4Addr)>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct CatalogSeed {
    name: String,
    org: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Catalog<'a> {
    pub(super) org: &'a str,
    pub(super) name: &'a str,
}

impl Catalog<'_> {
    pub(super) fn entity(&self) -> Entity {
        Kind::Org.fixed(self.org).child(Kind::Catalog, self.name)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Template {
    catalog: String,
    catalog_org: Option<String>,
    name: String,
    cpus: Option<u32>,
    memory_mb: Option<u64>,
    disk_mb: Option<u64>,
    #[serde(default)]
    vms: Vec<String>,
    #[serde(default)]
    hot_add: bool,
    #[serde(default)]
    guest_properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VappSeed {
    name: String,
    description: String,
    standalone: bool,
    networks: Vec<String>,
    metadata: BTreeMap<String, String>,
    vms: Vec<VmSeed>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VmSeed {
    name: String,
    description: String,
    cpus: Option<u32>,
    memory_mb: Option<u64>,
    disk_mb: Option<u64>,
    powered_on: bool,
    networks: Vec<String>,
    metadata: BTreeMap<String, String>,
    guest_properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct DiskSeed {
    name: String,
    size_mb: u64,
}

impl VcdWorld {
    pub(crate) fn check(&self) -> std::result::Result<(), String> {
        self.build().map(drop)
    }

    pub(super) fn build(&self) -> std::result::Result<Estate, String> {
        self.populate()
            .map_err(|error| format!("vcd: {}", error.message))
    }

    fn populate(&self) -> Result<Estate> {
        self.switches.check()?;
        require(
            !self.storage_profiles.is_empty(),
            "`storage_profiles` needs at least one name",
        )?;
        for OrgNetwork {
            name,
            gateway,
            pool,
        } in &self.networks
        {
            require(
                pool.is_none_or(|(first, last)| {
                    first <= last && gateway.contains(&first) && gateway.contains(&last)
                }),
                format!("network `{name}`: `pool` must be a first and a last address in {gateway}"),
            )?;
        }
        let mut estate = Estate::new(Arc::new(self.clone()));
        for seed in &self.vapps {
            self.plant(seed, &mut estate).map_err(|error| {
                Error::bad_request(format!("vApp `{}`: {}", seed.name, error.message))
            })?;
        }
        for DiskSeed { name, size_mb } in &self.disks {
            estate
                .disks
                .push(Disk::new(name, *size_mb, self.default_storage_profile()));
        }
        Ok(estate)
    }

    fn plant(&self, seed: &VappSeed, estate: &mut Estate) -> Result<()> {
        estate.check_vapp_name(&seed.name)?;
        let mut vapp = Vapp::new(&seed.name, seed.standalone);
        vapp.stage = Stage::Ready;
        vapp.description.clone_from(&seed.description);
        vapp.metadata = plain_metadata(&seed.metadata);
        for name in &seed.networks {
            require(
                self.network(name).is_some(),
                format!("`{name}` is not in the world's `networks`"),
            )?;
            vapp.networks.push(VappNetwork::bridged_to(name));
        }
        let vapp_id = vapp.id;
        estate.vapps.push(vapp);
        for seed in &seed.vms {
            let mut settings = self.settings(&seed.name, seed.cpus, seed.memory_mb, seed.disk_mb);
            settings.description.clone_from(&seed.description);
            settings.metadata = plain_metadata(&seed.metadata);
            settings.guest_properties.clone_from(&seed.guest_properties);
            settings.nics = (0..)
                .zip(&seed.networks)
                .map(|(index, network)| VcdNic::new(index, network, "POOL"))
                .collect();
            let vm = Vm {
                stage: Stage::Ready,
                ..Vm::new(&seed.name, settings)
            };
            let id = estate.add_vm(vapp_id, vm)?;
            estate.connect(id)?;
            if seed.powered_on {
                estate.power_on(id)?;
            }
        }
        Ok(())
    }

    fn settings(
        &self,
        name: &str,
        cpus: Option<u32>,
        memory_mb: Option<u64>,
        disk_mb: Option<u64>,
    ) -> VcdVmSettings {
        let blank = VcdVmSettings::blank(name, self.default_storage_profile());
        VcdVmSettings {
            cpus: cpus.unwrap_or(blank.cpus),
            memory_mb: memory_mb.unwrap_or(blank.memory_mb),
            ..blank
        }
        .with_boot_disk(disk_mb.unwrap_or(10240))
    }

    pub(super) fn org_entity(&self) -> Entity {
        Kind::Org.fixed(&self.org)
    }

    pub(super) fn vdc_entity(&self) -> Entity {
        Kind::Vdc.fixed(&self.vdc)
    }

    pub(super) fn network(&self, name: &str) -> Option<&OrgNetwork> {
        self.networks.iter().find(|network| network.name == name)
    }

    pub(super) fn default_storage_profile(&self) -> &str {
        self.storage_profiles.first().map_or("", String::as_str)
    }

    /// The profile that an element's `StorageProfile` child refers to.
    pub(super) fn storage_profile_in(&self, parent: &Element) -> Result<Option<String>> {
        let name = |reference| {
            name_of(
                Kind::StorageProfile,
                referent(reference)?,
                &self.storage_profiles,
            )
        };
        parent.find("StorageProfile").map(name).transpose()
    }

    pub(super) fn sizing_policies(&self) -> impl Iterator<Item = SizingPolicy> {
        let default = SizingPolicy {
            name: DEFAULT_POLICY.to_owned(),
            ..SizingPolicy::default()
        };
        [default]
            .into_iter()
            .chain(self.sizing_policies.iter().cloned())
    }

    pub(super) fn catalogs(&self) -> BTreeSet<Catalog<'_>> {
        let listed = self.catalogs.iter().map(|seed| Catalog {
            org: seed.org.as_ref().unwrap_or(&self.org),
            name: &seed.name,
        });
        listed
            .chain(self.templates.iter().map(|template| template.catalog(self)))
            .collect()
    }

    pub(super) fn template(&self, id: Uuid) -> Result<&Template> {
        let found = self
            .templates
            .iter()
            .find(|template| template.entity(self).id == id);
        found.ok_or_else(Error::forbidden)
    }

    pub(super) fn template_vm(&self, id: Uuid) -> Option<Vm> {
        let mut vms = self
            .templates
            .iter()
            .flat_map(|template| template.vms(self));
        vms.find(|vm| vm.id == id)
    }
}

impl Template {
    pub(super) fn catalog<'a>(&'a self, world: &'a VcdWorld) -> Catalog<'a> {
        Catalog {
            org: self.catalog_org.as_ref().unwrap_or(&world.org),
            name: &self.catalog,
        }
    }

    pub(super) fn entity(&self, world: &VcdWorld) -> Entity {
        self.catalog(world)
            .entity()
            .child(Kind::Template, &self.name)
    }

    pub(super) fn item(&self, world: &VcdWorld) -> Entity {
        self.catalog(world)
            .entity()
            .child(Kind::CatalogItem, &self.name)
    }

    pub(super) fn vms(&self, world: &VcdWorld) -> Vec<Vm> {
        let names = if self.vms.is_empty() {
            std::slice::from_ref(&self.name)
        } else {
            &self.vms
        };
        let vm = |name: &String| {
            let settings = VcdVmSettings {
                cpu_hot_add: self.hot_add,
                memory_hot_add: self.hot_add,
                nics: vec![VcdNic::new(0, "none", "NONE")],
                guest_properties: self.guest_properties.clone(),
                ..world.settings(name, self.cpus, self.memory_mb, self.disk_mb)
            };
            Vm {
                id: self.entity(world).child(Kind::TemplateVm, name).id,
                stage: Stage::Ready,
                default_properties: self.guest_properties.keys().cloned().collect(),
                ..Vm::new(name, settings)
            }
        };
        names.iter().map(vm).collect()
    }
}

fn plain_metadata(entries: &BTreeMap<String, String>) -> Metadata {
    let entry = |(key, value): (&String, &String)| (key.clone(), VcdMetadataValue::text(value));
    entries.iter().map(entry).collect()
}
