//! Listings with all their columns, for data sources.

use serde::Deserialize;

use super::{Client, Error, Request, VmId, flag};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct VmRow {
    pub(crate) vmid: VmId,
    pub(crate) node: String,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) tags: String,
    pub(crate) status: String,
    #[serde(deserialize_with = "flag")]
    pub(crate) template: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeRow {
    pub(crate) node: String,
    pub(crate) status: String,
    pub(crate) maxcpu: u64,
    pub(crate) cpu: f64,
    pub(crate) maxmem: u64,
    pub(crate) mem: u64,
    pub(crate) ssl_fingerprint: String,
    pub(crate) level: String,
    pub(crate) uptime: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct StorageRow {
    pub(crate) storage: String,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) content: String,
    #[serde(deserialize_with = "flag")]
    pub(crate) active: bool,
    #[serde(deserialize_with = "flag")]
    pub(crate) enabled: bool,
    #[serde(deserialize_with = "flag")]
    pub(crate) shared: bool,
    pub(crate) avail: u64,
    pub(crate) total: u64,
    pub(crate) used: u64,
}

impl Client {
    /// By name.
    pub(crate) async fn node_rows(&self) -> Result<Vec<NodeRow>, Error> {
        let mut nodes: Vec<NodeRow> = self.read(Request::get(&["nodes"])).await?;
        nodes.sort_by(|a, b| a.node.cmp(&b.node));
        Ok(nodes)
    }

    /// By id. For a node that is offline, the cluster says what it remembers.
    pub(crate) async fn vm_rows(&self, node: &NodeRow) -> Result<Vec<VmRow>, Error> {
        let mut vms: Vec<VmRow>;
        if node.status == "offline" {
            let request = Request::get(&["cluster", "resources"]).with("type", "vm");
            vms = self.read(request).await?;
            vms.retain(|vm| vm.node == node.node && vm.kind == "qemu");
        } else {
            vms = self
                .read(Request::get(&["nodes", &node.node, "qemu"]))
                .await?;
            for vm in &mut vms {
                vm.node.clone_from(&node.node);
            }
        }
        vms.sort_by_key(|vm| vm.vmid);
        Ok(vms)
    }

    /// By name. With a `target`, only those that both nodes share.
    pub(crate) async fn storage_rows(
        &self,
        node: &str,
        target: Option<&str>,
    ) -> Result<Vec<StorageRow>, Error> {
        let request = Request::get(&["nodes", node, "storage"]).with_some("target", target);
        let mut storages: Vec<StorageRow> = self.read(request).await?;
        storages.sort_by(|a, b| a.storage.cmp(&b.storage));
        Ok(storages)
    }

    /// The address of a node's interface that has a gateway, or else of any.
    pub(crate) async fn node_address(&self, node: &str) -> Result<Option<String>, Error> {
        #[derive(Deserialize)]
        struct Card {
            address: Option<String>,
            gateway: Option<String>,
            address6: Option<String>,
            gateway6: Option<String>,
        }

        let cards: Vec<Card> = self.read(Request::get(&["nodes", node, "network"])).await?;
        let routed = cards
            .iter()
            .find_map(|it| it.gateway.as_ref().and(it.address.as_ref()));
        let routed6 = cards
            .iter()
            .find_map(|it| it.gateway6.as_ref().and(it.address6.as_ref()));
        let any = cards.iter().find_map(|it| it.address.as_ref());
        let address = routed.or(routed6).or(any);
        Ok(address
            .and_then(|it| it.split('/').next())
            .map(str::to_owned))
    }
}
