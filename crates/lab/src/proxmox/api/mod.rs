//! The endpoints. Each module declares its own next to their handlers.

mod agent;
mod clone;
mod config;
mod create;
mod destroy;
mod disks;
mod edit;
mod ha;
mod inventory;
mod login;
mod migrate;
mod nodes;
mod pools;
mod power;
mod tasks;

pub(super) use ha::state as ha_state;

use super::router::Endpoint;

pub(super) fn endpoints() -> Vec<Endpoint> {
    let modules = [
        agent::endpoints,
        clone::endpoints,
        config::endpoints,
        create::endpoints,
        destroy::endpoints,
        disks::endpoints,
        ha::endpoints,
        inventory::endpoints,
        login::endpoints,
        migrate::endpoints,
        nodes::endpoints,
        pools::endpoints,
        power::endpoints,
        tasks::endpoints,
    ];
    modules
        .into_iter()
        .flat_map(|endpoints| endpoints())
        .collect()
}
