//! Cloud Director's API: sessions, queries, tasks and busy entities.

mod client;
mod error;
mod login;
mod service_account;
mod vdc;
mod writer;

pub(crate) use client::Client;
pub(crate) use error::{Error, Result};
pub(crate) use login::Credentials;
pub(crate) use vdc::{Place, Vdc};
pub(crate) use writer::{Editor, Request, Writer};

use crate::xml::Element;

/// The uuid at the end of an href or a URN.
pub(crate) fn uuid_of(reference: &str) -> &str {
    let last = reference
        .trim_end_matches("/action/reset")
        .rsplit(['/', ':'])
        .next();
    let last = last.unwrap_or_default();
    let prefixes = ["vapp-", "vm-", "vappTemplate-"];
    prefixes
        .iter()
        .find_map(|prefix| last.strip_prefix(prefix))
        .unwrap_or(last)
}

/// The uuid of an entity, a reference or a query's record.
pub(crate) fn id_of(element: &Element) -> &str {
    uuid_of(element.attribute("href"))
}

pub(crate) fn vapp_path(id: &str) -> String {
    format!("vApp/vapp-{id}")
}

pub(crate) fn vm_path(id: &str) -> String {
    format!("vApp/vm-{id}")
}
