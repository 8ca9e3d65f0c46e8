//! Resource pools.

use serde::Deserialize;

use super::{Client, Error, Method, Request, VmId};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pool {
    pub(crate) comment: Option<String>,
    pub(crate) members: Vec<Member>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Member {
    pub(crate) id: String,
    pub(crate) node: String,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) storage: String,
    pub(crate) vmid: Option<VmId>,
}

impl Request {
    /// A nested pool fits in no path, and releases before 8.1 know nothing but the path.
    pub(crate) fn about_pool(method: Method, name: &str) -> Request {
        if name.contains('/') {
            Request::new(method, &["pools"]).with("poolid", name)
        } else {
            Request::new(method, &["pools", name])
        }
    }
}

impl Client {
    pub(crate) async fn pool(&self, name: &str) -> Result<Option<Pool>, Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Reply {
            Listed([Pool; 1]),
            Alone(Pool),
        }

        match self.read(Request::about_pool(Method::GET, name)).await {
            Ok(Reply::Listed([pool]) | Reply::Alone(pool)) => Ok(Some(pool)),
            Err(error) if error.says(&format!("pool '{name}' does not exist")) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
