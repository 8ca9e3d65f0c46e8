//! Finding a VM by its id, wherever it has moved.

use underpin_executor::{Failure, Problem};

use crate::api::{Client, Error, Place, Vm};

pub(crate) enum Occupant {
    /// The cluster itself says that the id is free.
    Nobody,
    Container,
    Vm(Vm),
}

/// What has the id of `last_seen`. Not knowing is an error, never [`Occupant::Nobody`].
pub(crate) async fn locate(client: &Client, last_seen: &Place) -> Result<Occupant, Failure> {
    let id = last_seen.id;
    let mut error = match client.vm(last_seen).await {
        Ok(vm) => return Ok(Occupant::Vm(vm)),
        Err(error) if error.status().is_none_or(|status| status == 401) => return Err(error.into()),
        Err(error) => error,
    };
    let resources = client.resources().await?;
    match resources.guests.get(&id) {
        Some(guest) if guest.is_container() => return Ok(Occupant::Container),
        Some(guest) if guest.node != last_seen.node => {
            match client.vm(&Place::new(&guest.node, id)).await {
                Ok(vm) => return Ok(Occupant::Vm(vm)),
                Err(elsewhere) => error = elsewhere,
            }
        }
        _ => {}
    }

    // An identity that is confined to a pool is refused even for an id that nothing has.
    let may_be_gone = error.is_not_on_node()
        || error.status() == Some(403)
        || !resources.nodes.contains_key(&last_seen.node);
    if may_be_gone && client.is_free(id).await? {
        return Ok(Occupant::Nobody);
    }
    if !error.is_not_on_node() {
        return Err(error.into());
    }
    let mut silent: Option<Error> = None;
    for node in resources.nodes.keys() {
        match client.vm(&Place::new(node, id)).await {
            Ok(vm) => return Ok(Occupant::Vm(vm)),
            Err(error) if error.is_not_on_node() => {}
            Err(error) => silent = Some(error),
        }
    }
    let nowhere = Problem::error(format!("VM id {id} is in use, but no node shows the VM"));
    Err(silent.map_or(
        Failure::transient(nowhere.hint("it may be moving; try again")),
        Into::into,
    ))
}
