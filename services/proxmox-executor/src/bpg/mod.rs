//! The vocabulary of the `bpg/proxmox` provider.
//!
//! It is one dialect for all releases: no spelling of an old one has another meaning in a new one.

mod argument;
mod attributes;
mod lower;
mod particulars;
mod provider;
mod ssh;
mod vm;

pub(crate) use ssh::{Ssh, ssh};

use underpin_executor::{Dialect, Problem, Settings};
use underpin_values::{Type, Value};

use crate::api::{Connection, Place};
use crate::dialect::{NAMESAKES, Vocabulary};
use crate::model::{Outlook, Spec};

const VM: &str = "proxmox_virtual_environment_vm";

pub(crate) struct Bpg;

impl Vocabulary for Bpg {
    fn name(&self) -> &'static str {
        "bpg"
    }

    fn describe(&self) -> Dialect {
        provider::with_settings(Dialect::new(self.name()))
            .source("bpg/proxmox")
            .other_variable(NAMESAKES)
            .resource(VM, vm::schema())
    }

    fn vm_type(&self) -> &'static str {
        VM
    }

    fn connection(&self, settings: &Settings) -> Result<Connection, Problem> {
        provider::connection(settings)
    }

    fn lower(&self, body: &Value) -> (Spec, Vec<Problem>) {
        lower::lower(body)
    }

    fn attributes(&self, body: &Value, outlook: &Outlook<'_>) -> Value {
        attributes::attributes(body, outlook)
    }

    fn address_attributes(&self) -> &'static [&'static str] {
        &[
            "ipv4_addresses",
            "ipv6_addresses",
            "mac_addresses",
            "network_interface_names",
        ]
    }

    /// An empty list of cards would say that there are to be none.
    fn empty_body(&self) -> Value {
        let cards = Value::null(Type::list(vm::CARD.schema().implied_type()));
        vm::schema().empty_value().with(vm::CARD.name, cards)
    }

    fn import_id(&self, place: &Place) -> String {
        format!("{}/{}", place.node, place.id)
    }
}
