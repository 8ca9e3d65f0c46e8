//! Addresses and prefixes in NetBox, in the vocabulary of the provider `e-breuninger/netbox`.
//!
//! `catalog` holds the tables of types and arguments that the other modules work from.

mod api;
mod catalog;
mod change;
mod compare;
mod create;
mod field;
mod lookup;
mod preflight;
mod provider;
mod record;
mod resource;

#[cfg(test)]
mod tests;

use std::sync::Arc;
use underpin_executor::Executor;

pub fn executor() -> Arc<dyn Executor> {
    Arc::new(provider::Ipam)
}
