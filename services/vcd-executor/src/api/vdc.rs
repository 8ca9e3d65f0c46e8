//! A virtual data center, and finding things in it.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use underpin_executor::{Problem, Session};

use super::{Client, Result, id_of, uuid_of};
use crate::xml::Element;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) org: String,
    pub(crate) vdc: String,
}

pub(crate) struct Vdc {
    pub(crate) client: Arc<Client>,
    pub(crate) place: Place,
    /// As it was when this was opened.
    pub(crate) document: Element,
}

impl Vdc {
    pub(crate) async fn open(client: &Arc<Client>, place: &Place) -> Result<Vdc> {
        let Place { org, vdc } = place;
        let records = client
            .query("orgVdc", &[("name", vdc), ("orgName", org)])
            .await?;
        let record = records.first().ok_or_else(|| {
            Problem::error(format!(
                "the organization {org:?} shows no VDC named {vdc:?}"
            ))
            .hint("check `org` and `vdc`, and that the provider's user may see them")
        })?;
        Ok(Vdc {
            document: client.get(&format!("vdc/{}", id_of(record))).await?,
            client: client.clone(),
            place: place.clone(),
        })
    }

    /// Opens it once for a whole plan.
    pub(crate) async fn shared(
        client: &Arc<Client>,
        session: &Session,
        place: &Place,
    ) -> Result<Arc<Vdc>> {
        session
            .once(&format!("{place:?}"), Vdc::open(client, place))
            .await
    }

    pub(crate) fn path(&self) -> String {
        format!("vdc/{}", id_of(&self.document))
    }

    /// The records of a type in this VDC now: all, or those of one name.
    pub(crate) async fn records(
        &self,
        record_type: &str,
        name: Option<&str>,
    ) -> Result<Vec<Element>> {
        let mut filter = vec![("vdc", self.document.attribute("href"))];
        filter.extend(name.map(|name| ("name", name)));
        let mut records = self.client.query(record_type, &filter).await?;
        records.retain(|record| !record.is("isVAppTemplate"));
        Ok(records)
    }

    /// An entity, or `None` if it is gone: a 403 means that only if the VDC no longer lists it.
    pub(crate) async fn entity(&self, record_type: &str, path: &str) -> Result<Option<Element>> {
        let error = match self.client.get(path).await {
            Err(error) if error.may_mean_absent() => error,
            answer => return answer.map(Some),
        };
        let records = self.records(record_type, None).await?;
        match records.iter().find(|record| id_of(record) == uuid_of(path)) {
            None => Ok(None),
            Some(record) => Err(error.explained(
                format!("{:?} exists, but cannot be read", record.attribute("name")),
                "check the rights of the provider's user",
            )),
        }
    }

    pub(crate) fn storage_profile(&self, name: &str) -> std::result::Result<&Element, Problem> {
        self.offered(
            "VdcStorageProfiles/VdcStorageProfile",
            "storage profile",
            name,
        )
    }

    /// The `StorageProfile` of a request.
    pub(crate) fn storage_reference(&self, name: &str) -> Result<Element> {
        let href = self.storage_profile(name)?.attribute("href");
        Ok(Element::reference("StorageProfile", href))
    }

    pub(crate) fn network(&self, name: &str) -> std::result::Result<&Element, Problem> {
        self.offered("AvailableNetworks/Network", "network", name)
    }

    fn offered(
        &self,
        path: &str,
        noun: &str,
        name: &str,
    ) -> std::result::Result<&Element, Problem> {
        let mut offers = self.document.all(path);
        offers
            .find(|offer| offer.attribute("name") == name)
            .ok_or_else(|| {
                let names = self.document.all(path).map(|offer| offer.attribute("name"));
                Problem::error(format!(
                    "the VDC {:?} has no {noun} named {name:?}",
                    self.place.vdc
                ))
                .hint(format!("it has: {}", names.sorted().join(", ")))
            })
    }
}
