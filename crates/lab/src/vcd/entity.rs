//! How entities are named on the wire: hrefs, URNs, media types and links.

use uuid::Uuid;

use super::error::{Error, Result};
use super::xml::{Element, element};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Org,
    Vdc,
    Catalog,
    CatalogItem,
    Template,
    TemplateVm,
    Network,
    StorageProfile,
    Policy,
    Vapp,
    Vm,
    Disk,
    Task,
}

impl Kind {
    const ALL: [Self; 13] = [
        Self::Org,
        Self::Vdc,
        Self::Catalog,
        Self::CatalogItem,
        Self::Template,
        Self::TemplateVm,
        Self::Network,
        Self::StorageProfile,
        Self::Policy,
        Self::Vapp,
        Self::Vm,
        Self::Disk,
        Self::Task,
    ];

    /// What precedes the id in an href, the word in a URN, and the word in a media type.
    fn spelling(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Org => ("/api/org/", "org", "org"),
            Self::Vdc => ("/api/vdc/", "vdc", "vdc"),
            Self::Catalog => ("/api/catalog/", "catalog", "catalog"),
            Self::CatalogItem => ("/api/catalogItem/", "catalogitem", "catalogItem"),
            Self::Template => (
                "/api/vAppTemplate/vappTemplate-",
                "vapptemplate",
                "vAppTemplate",
            ),
            Self::TemplateVm => ("/api/vAppTemplate/vm-", "vm", "vm"),
            Self::Network => ("/api/network/", "network", "network"),
            Self::StorageProfile => (
                "/api/vdcStorageProfile/",
                "vdcstorageProfile",
                "vdcStorageProfile",
            ),
            Self::Policy => (
                "/cloudapi/2.0.0/vdcComputePolicies/urn:vcloud:vdcComputePolicy:",
                "vdcComputePolicy",
                "vdcComputePolicy",
            ),
            Self::Vapp => ("/api/vApp/vapp-", "vapp", "vApp"),
            Self::Vm => ("/api/vApp/vm-", "vm", "vm"),
            Self::Disk => ("/api/disk/", "disk", "disk"),
            Self::Task => ("/api/task/", "task", "task"),
        }
    }

    /// Splits a path into the entity that it starts with and what follows.
    pub(super) fn locate(path: &str) -> Option<(Self, Uuid, &str)> {
        Self::ALL.into_iter().find_map(|kind| {
            let rest = path.strip_prefix(kind.spelling().0)?;
            let (id, below) = rest.split_once('/').unwrap_or((rest, ""));
            Some((kind, id.parse().ok()?, below))
        })
    }

    pub(super) fn entity(self, id: Uuid, name: &str) -> Entity {
        Entity {
            kind: self,
            id,
            name: name.to_owned(),
        }
    }

    /// An entity that only a world can create. Its id is the same in every lab.
    pub(super) fn fixed(self, name: &str) -> Entity {
        let root = self.entity(Uuid::NAMESPACE_URL, "");
        root.child(self, name)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Entity {
    pub(super) kind: Kind,
    pub(super) id: Uuid,
    pub(super) name: String,
}

impl Entity {
    /// A fixed entity whose name is unique only within this one.
    pub(super) fn child(&self, kind: Kind, name: &str) -> Self {
        kind.entity(
            Uuid::new_v5(&self.id, format!("{kind:?}/{name}").as_bytes()),
            name,
        )
    }

    pub(super) fn href(&self) -> String {
        format!("{}{}", self.kind.spelling().0, self.id)
    }

    pub(super) fn urn(&self) -> String {
        format!("urn:vcloud:{}:{}", self.kind.spelling().1, self.id)
    }

    pub(super) fn type_word(&self) -> &'static str {
        self.kind.spelling().2
    }

    /// A reference to the entity, which is also how its own document starts.
    pub(super) fn tag(&self, name: &str) -> Element {
        element(name)
            .set("href", self.href())
            .set("id", self.urn())
            .set("name", &self.name)
            .set("type", media_type(self.type_word()))
    }

    pub(super) fn link(&self, rel: &str) -> Element {
        self.tag("Link").set("rel", rel)
    }

    /// A link to a path under the entity's own. Empty parts are left out.
    pub(super) fn link_below(&self, rel: &str, path: &str, type_word: &str) -> Element {
        let slash = if path.is_empty() { "" } else { "/" };
        link(rel, &format!("{}{slash}{path}", self.href()), type_word)
    }
}

pub(super) fn link(rel: &str, href: &str, type_word: &str) -> Element {
    let link = element("Link").set("rel", rel).set("href", href);
    if type_word.is_empty() {
        link
    } else {
        link.set("type", media_type(type_word))
    }
}

pub(super) fn media_type(word: &str) -> String {
    format!("application/vnd.vmware.vcloud.{word}+xml")
}

/// The id that ends an href or a URN.
pub(super) fn id_in(text: &str) -> Option<Uuid> {
    text.get(text.len().checked_sub(uuid::fmt::Hyphenated::LENGTH)?..)?
        .parse()
        .ok()
}

/// The id of the entity that an element refers to.
pub(super) fn referent(reference: &Element) -> Result<Uuid> {
    let href = reference.required_attribute("href")?;
    id_in(href).ok_or_else(|| Error::bad_request(format!("Invalid reference \"{href}\".")))
}

/// Which of the fixed entities called `names` has this id.
pub(super) fn name_of<'a>(
    kind: Kind,
    id: Uuid,
    names: impl IntoIterator<Item = &'a String>,
) -> Result<String> {
    let found = names.into_iter().find(|name| kind.fixed(name).id == id);
    found.cloned().ok_or_else(Error::forbidden)
}
