//! Recognising the VM that Terraform's state describes. Its id alone proves nothing: Proxmox gives
//! a freed id to the next VM.

use std::collections::BTreeSet;

use underpin_executor::{Inherited, Problem, Recognition};
use underpin_values::Value;

use super::{find, parse_id};
use crate::api::{Config, Vm};
use crate::locate::Occupant;
use crate::model::{Field, Live, Properties};
use crate::record::{Record, fingerprint, require_fingerprint};
use crate::{Cluster, dialect};

pub(crate) async fn inherit(
    cluster: &Cluster,
    inherited: &Inherited,
) -> Result<Recognition, Problem> {
    let dialect = dialect::named(&inherited.dialect)?;
    let (client, id) = (&cluster.client, parse_id(inherited.id())?);
    let resources = client.resources().await?;
    let found = find(client, &resources, id).await.map_err(|failure| {
        let cause = Problem::from(failure);
        Problem::error(format!("VM {id} is unreachable"))
            .detail(cause.summary)
            .hint(cause.hint)
    });
    let vm = match found? {
        Occupant::Vm(vm) => vm,
        Occupant::Container => return Ok(Recognition::Foreign(format!("{id} is a container"))),
        Occupant::Nobody => return Ok(Recognition::Absent),
    };
    if let Some(evidence) = disproof(inherited, &vm)? {
        return Ok(Recognition::Foreign(evidence));
    }

    let said = dialect.spec(&inherited.declared).for_id(Some(id));
    let ha = if said.speaks_of_ha() {
        client.ha_resource(&vm.place).await?
    } else {
        Config::new()
    };
    let live = Live {
        pool: resources.pool_of(id, said.text(&Field::Pool)),
        ha,
        ..Live::of(vm)
    };
    let mut record = Record::new(&live, require_fingerprint(&live.vm)?, None);
    let known = inherited.raw.get("default_ipv4_address").as_str();
    record.addresses.ipv4 = known.filter(|it| !it.is_empty()).map(str::to_owned);
    let mut object = record.object(dialect, &inherited.declared, &live, &[]);
    // They stay the state's until a plan reads the VM.
    object.attributes = inherited.attributes.clone();
    Ok(Recognition::Found(object))
}

/// What shows that `vm` is another than the state's. An error if the signs disagree.
fn disproof(inherited: &Inherited, vm: &Vm) -> Result<Option<String>, Problem> {
    let (state, id) = (&inherited.raw, vm.place.id);
    let uuids = texts(state.get("smbios"), &["uuid"]);
    if fingerprint(vm).is_some_and(|uuid| !uuids.is_empty() && !uuids.contains(&uuid)) {
        return Ok(Some(format!("VM {id} has another SMBIOS uuid")));
    }
    let macs = ["network", "network_device"]
        .map(|nics| texts(state.get(nics), &["macaddr", "mac_address"]));
    let listed = state.get("mac_addresses").elements().iter();
    let listed = listed.filter_map(|mac| Some(mac.as_str()?.to_lowercase()));
    let macs: BTreeSet<_> = macs.into_iter().flatten().chain(listed).collect();
    let name = vm.get("name").unwrap_or_default();
    // The files may have been given a new name along with the VM.
    let is_named = state.get("name").as_str().unwrap_or_default() == name
        || inherited.config.get("name").as_str() == Some(name);
    match (is_named, macs.is_empty(), macs.is_disjoint(&live_macs(vm))) {
        (true, true, _) | (true, _, false) => Ok(None),
        (true, false, true) => Ok(Some(format!("VM {id} has none of its MAC addresses"))),
        (false, false, true) => Ok(Some(format!("VM {id} is {name:?}, with other MAC addresses"))),
        (false, ..) => Err(Problem::error(format!(
            "VM {id} is named {name:?}, which neither the state nor the files say"
        ))
        .hint("if it was renamed, give the files that name; if it is another VM, use `underpin state rm`")),
    }
}

/// The values under these names in a list of blocks, in lower case.
fn texts(blocks: &Value, names: &[&str]) -> BTreeSet<String> {
    let blocks = blocks.elements().iter();
    let values = blocks.flat_map(|block| names.iter().filter_map(|name| block.get(name).as_str()));
    let given = values.filter(|text| !text.is_empty());
    given.map(str::to_lowercase).collect()
}

fn live_macs(vm: &Vm) -> BTreeSet<String> {
    let settings = vm.current.iter().chain(&vm.next);
    let nics = settings.filter(|(key, _)| key.starts_with("net"));
    nics.filter_map(|(key, text)| Some(Properties::parse(key, text).get("macaddr")?.to_lowercase()))
        .collect()
}
