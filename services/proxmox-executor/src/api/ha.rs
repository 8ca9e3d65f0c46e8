//! HA resources by their own id, such as `vm:104`, and the guests that they stand for.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::{Client, Config, Error, Listed, Method, Request, text};

impl Request {
    pub(crate) fn about_ha(method: Method, sid: &str) -> Request {
        Request::new(method, &["cluster", "ha", "resources", sid])
    }
}

impl Listed {
    /// A request about this guest, be it a VM or a container.
    pub(crate) fn request(&self, method: Method, tail: &[&str]) -> Request {
        let kind = if self.is_container() { "lxc" } else { "qemu" };
        let id = self.place().map(|it| it.id.to_string()).unwrap_or_default();
        Request::new(method, &[&["nodes", &self.node, kind, &id], tail].concat())
    }
}

impl Client {
    pub(crate) async fn ha_settings(&self, sid: &str) -> Result<Option<Config>, Error> {
        match self.scalars(Request::about_ha(Method::GET, sid)).await {
            Err(error) if error.says("no such resource") => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Reads an object, and keeps its scalars as text.
    pub(crate) async fn scalars(&self, request: Request) -> Result<Config, Error> {
        let reply: BTreeMap<String, Json> = self.read(request).await?;
        let scalar = |(key, value)| Some((key, text(&value)?));
        Ok(reply.into_iter().filter_map(scalar).collect())
    }
}
