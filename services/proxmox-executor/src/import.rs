//! Adopting a VM that exists already.

mod inherit;

use underpin_executor::{Failure, Object, Problem};
use underpin_values::Value;

use crate::Cluster;
use crate::api::{Client, Config, Place, Resources, VmId};
use crate::locate::{Occupant, locate};
use crate::model::{Field, Live};
use crate::record::{Record, require_fingerprint};
pub(crate) use inherit::inherit;

pub(crate) async fn import(cluster: &Cluster, id: &str, body: &Value) -> Result<Object, Problem> {
    let client = &cluster.client;
    let id = parse_id(id)?;
    let resources = client.resources().await?;
    let vm = match find(client, &resources, id).await? {
        Occupant::Vm(vm) => vm,
        Occupant::Container => {
            return Err(Problem::error(format!("{id} is a container, not a VM")));
        }
        Occupant::Nobody => return Err(Problem::error(format!("there is no VM {id}"))),
    };

    let spec = cluster.dialect.spec(body).for_id(Some(id));
    let ha = if spec.speaks_of_ha() {
        client.ha_resource(&vm.place).await?
    } else {
        Config::new()
    };
    let pool = resources.pool_of(id, spec.text(&Field::Pool));
    let live = Live {
        vm,
        pool,
        ha,
        running: None,
    };
    let mismatch = |what: String| {
        Problem::error(format!(
            "{} is not the VM that the files describe",
            live.vm.place
        ))
        .detail(what)
        .hint("check the id, or make the files match the VM")
    };
    if spec.pinned_id().is_some_and(|pinned| pinned != id) {
        return Err(mismatch("they give it another id".to_owned()).at_path(spec.id.argument));
    }
    for (field, setting) in &spec.settings {
        let identifies = field.is_key("name") || matches!(field, Field::Part(_, "macaddr"));
        let actual = field.read(&live);
        if identifies
            && spec
                .text(field)
                .is_some_and(|it| !field.satisfies(actual.as_deref(), Some(it)))
        {
            let actual = setting.present(actual.as_deref());
            let what = format!("its `{}` is {actual}", setting.argument);
            return Err(mismatch(what).at_path(setting.argument.clone()));
        }
    }

    // `body` lacks what is not known yet, so it cannot say what the VM was made from.
    let mut record = Record::new(&live, require_fingerprint(&live.vm)?, None);
    record.addresses.ipv4 = spec.agent_patience.and(live.static_ipv4());
    let body = if body.is_null() {
        &cluster.dialect.empty_body()
    } else {
        body
    };
    Ok(record.object(cluster.dialect, body, &live, &[]))
}

/// Telmate writes `node/qemu/vmid`, and bpg `node/vmid` or the number. The node may be out of date.
fn parse_id(id: &str) -> Result<VmId, Problem> {
    let number = match id.trim().split('/').collect::<Vec<_>>()[..] {
        [number] | [_, number] | [_, "qemu", number] => number.parse::<VmId>().ok(),
        _ => None,
    };
    number.ok_or_else(|| {
        Problem::error(format!("{id:?} is not the id of a VM"))
            .hint("write it as node/qemu/number, such as pve1/qemu/104, or as the number alone")
    })
}

async fn find(client: &Client, resources: &Resources, id: VmId) -> Result<Occupant, Failure> {
    let listed = resources.guests.get(&id).map(|guest| &guest.node);
    let online = resources.nodes.iter().find(|(_, online)| **online);
    let node = listed.or(online.map(|(node, _)| node));
    locate(client, &Place::new(node.map_or("localhost", |it| it), id)).await
}
