//! Addresses, prefixes and virtual machines in NetBox, in the vocabulary of the provider `e-breuninger/netbox`.
//!
//! `catalog` holds the tables of types and arguments that the other modules work from.
//! `pool` stands apart: it hands out addresses without NetBox.

mod api;
mod catalog;
mod change;
mod checkup;
mod claims;
mod compare;
mod create;
mod custom;
mod devices;
mod field;
mod lookup;
mod machine;
mod pool;
mod preflight;
mod primary;
mod provider;
mod record;
mod resource;

#[cfg(test)]
mod tests;

use std::sync::Arc;
use underpin_executor::Executor;

pub fn executor() -> Arc<dyn Executor> {
    Arc::new(pool::WithPools(provider::Ipam))
}
