//! What a world fixes: the organization, its VDC, catalogs and networks.

use uuid::Uuid;

use super::{CREATED, vapp, vm};
use crate::vcd::api::standalone_paths;
use crate::vcd::entity::{Kind, link, media_type, name_of};
use crate::vcd::session::{LOGIN_PATH, Role};
use crate::vcd::world::{Catalog, DEFAULT_POLICY, Template};
use crate::vcd::xml::{Element, element, leaf};
use crate::vcd::{Cloud, VcdWorld};

pub(in crate::vcd) fn versions(world: &VcdWorld, origin: &str) -> Element {
    let info = |version| {
        element("VersionInfo")
            .set("deprecated", false)
            .with(leaf("Version", version))
            .with(leaf("LoginUrl", format!("{origin}{LOGIN_PATH}")))
            .with(leaf(
                "ProviderLoginUrl",
                format!("{origin}{LOGIN_PATH}/provider"),
            ))
    };
    element("SupportedVersions")
        .set("xmlns", "http://www.vmware.com/vcloud/versions")
        .with_all(world.versions.iter().map(info))
}

pub(in crate::vcd) fn session(world: &VcdWorld, role: Role) -> Element {
    let (user, org) = role.account(world);
    element("Session")
        .set("user", user)
        .set("org", org)
        .set("href", "/api/session")
        .set("type", media_type("session"))
        .with(link("down", "/api/org/", "orgList"))
        .with(link("down", "/api/query", "query.queryList"))
        .with(link("remove", "/api/session", ""))
        .with(world.org_entity().link("down"))
}

pub(in crate::vcd) fn org_list(world: &VcdWorld) -> Element {
    element("OrgList")
        .set("type", media_type("orgList"))
        .with(world.org_entity().tag("Org"))
}

pub(super) fn document(cloud: &Cloud, kind: Kind, id: Uuid) -> Option<Element> {
    let world = &*cloud.world;
    match kind {
        Kind::Org => (id == world.org_entity().id).then(|| org(world)),
        Kind::Vdc => (id == world.vdc_entity().id).then(|| vdc(cloud)),
        Kind::Catalog => world
            .catalogs()
            .into_iter()
            .find(|each| each.entity().id == id)
            .map(|found| catalog(world, found)),
        Kind::CatalogItem => {
            let template = world
                .templates
                .iter()
                .find(|each| each.item(world).id == id)?;
            Some(
                template
                    .item(world)
                    .tag("CatalogItem")
                    .with(template.entity(world).tag("Entity")),
            )
        }
        Kind::Template => Some(template(cloud, world.template(id).ok()?)),
        Kind::TemplateVm => Some(vm::in_template(
            cloud,
            &world.template_vm(id)?,
            "VAppTemplate",
        )),
        Kind::Network => network(cloud, id),
        Kind::StorageProfile => storage_profile(world, id),
        _ => None,
    }
}

/// Since API 33 an organization links to queries, not to each VDC and catalog.
fn org(world: &VcdWorld) -> Element {
    let query = |name| {
        link(
            "down",
            &format!("/api/query?type={name}&format=records"),
            "query.records",
        )
    };
    world
        .org_entity()
        .tag("Org")
        .with(query("orgVdc"))
        .with(query("catalog"))
        .with(leaf("FullName", &world.org))
}

fn vdc(cloud: &Cloud) -> Element {
    let (world, estate) = (&cloud.world, &cloud.estate);
    let (entity, [from_template, empty]) = (world.vdc_entity(), standalone_paths(world));
    let additions = [
        ("action/composeVApp", "composeVAppParams"),
        (
            "action/instantiateVAppTemplate",
            "instantiateVAppTemplateParams",
        ),
        (from_template, "instantiateVmTemplateParams"),
        (empty, "CreateVmParams"),
        ("disk", "diskCreateParams"),
    ];
    let vapps = estate.vapps.iter().map(|vapp| vapp.entity());
    let resources = vapps.chain(estate.disks.iter().map(|disk| disk.entity()));
    let profiles = world
        .storage_profiles
        .iter()
        .map(|name| Kind::StorageProfile.fixed(name).tag("VdcStorageProfile"));
    entity
        .tag("Vdc")
        .set("status", 1)
        .with(world.org_entity().link("up"))
        .with_all(additions.map(|(path, type_word)| entity.link_below("add", path, type_word)))
        .with(leaf("AllocationModel", "Flex"))
        .with(
            element("ResourceEntities").with_all(resources.map(|each| each.tag("ResourceEntity"))),
        )
        .with(
            element("AvailableNetworks").with_all(
                world
                    .networks
                    .iter()
                    .map(|each| each.entity().tag("Network")),
            ),
        )
        .with(leaf("NicQuota", 0))
        .with(leaf("NetworkQuota", 1000))
        .with(leaf("VmQuota", 0))
        .with(leaf("IsEnabled", true))
        .with(element("VdcStorageProfiles").with_all(profiles))
        .with(
            Kind::Policy
                .fixed(DEFAULT_POLICY)
                .tag("DefaultComputePolicy"),
        )
}

fn catalog(world: &VcdWorld, catalog: Catalog) -> Element {
    let templates = world
        .templates
        .iter()
        .filter(|each| each.catalog(world) == catalog);
    catalog
        .entity()
        .tag("Catalog")
        .with(Kind::Org.fixed(catalog.org).link("up"))
        .with(leaf("Description", ""))
        .with(
            element("CatalogItems")
                .with_all(templates.map(|each| each.item(world).tag("CatalogItem"))),
        )
        .with(leaf("IsPublished", false))
        .with(leaf("DateCreated", CREATED))
        .with(leaf("VersionNumber", 1))
}

fn template(cloud: &Cloud, template: &Template) -> Element {
    let (entity, vms) = (template.entity(&cloud.world), template.vms(&cloud.world));
    entity
        .tag("VAppTemplate")
        .set("status", 8)
        .with(template.item(&cloud.world).link("catalogItem"))
        .with(leaf("Description", ""))
        .with(
            element("Children").with_all(vms.iter().map(|each| vm::in_template(cloud, each, "Vm"))),
        )
        .with(vapp::lease(&entity, (0, 0)))
        .with(leaf("DateCreated", CREATED))
}

fn network(cloud: &Cloud, id: Uuid) -> Option<Element> {
    if let Some(network) = cloud
        .world
        .networks
        .iter()
        .find(|each| each.entity().id == id)
    {
        let configuration = element("Configuration")
            .with(vapp::ip_scopes(&network.scope(), false))
            .with(leaf("FenceMode", "natRouted"));
        return Some(network.entity().tag("OrgVdcNetwork").with(configuration));
    }
    let network = cloud
        .estate
        .vapps
        .iter()
        .flat_map(|vapp| &vapp.networks)
        .find(|each| each.id == id)?;
    Some(
        network
            .entity()
            .tag("VAppNetwork")
            .with(leaf("Description", &network.description))
            .with(vapp::configuration(cloud, network)),
    )
}

fn storage_profile(world: &VcdWorld, id: Uuid) -> Option<Element> {
    let name = name_of(Kind::StorageProfile, id, &world.storage_profiles).ok()?;
    let document = Kind::StorageProfile
        .fixed(&name)
        .tag("VdcStorageProfile")
        .with(leaf("Enabled", true))
        .with(leaf("Units", "MB"))
        .with(leaf("Limit", 0))
        .with(leaf("Default", name == world.default_storage_profile()));
    Some(document)
}
