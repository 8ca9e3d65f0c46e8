//! The vocabulary of the `telmate/proxmox` provider before version 3.

mod arguments;
mod attributes;
mod lower;
mod provider;

pub(crate) use provider::{NAMESAKES, connection};

use underpin_executor::Dialect;
use underpin_values::Value;

const VM: &str = "proxmox_vm_qemu";

/// The provider changed a few defaults in 2.9.12, and a new VM gets those of its version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Telmate {
    Early,
    Late,
}

impl Telmate {
    pub(crate) const ALL: [Telmate; 2] = [Telmate::Early, Telmate::Late];

    pub(crate) fn named(name: &str) -> Telmate {
        if name == Telmate::Early.name() {
            Telmate::Early
        } else {
            Telmate::Late
        }
    }

    fn name(self) -> &'static str {
        match self {
            Telmate::Early => "telmate-2-early",
            Telmate::Late => "telmate-2",
        }
    }

    /// A resource that declares nothing.
    pub(crate) fn empty_body(self) -> Value {
        arguments::schema(self).empty_value()
    }

    pub(crate) fn dialect(self) -> Dialect {
        let (from, until) = match self {
            Telmate::Early => ("", "2.9.12"),
            Telmate::Late => ("2.9.12", "3.0.0"),
        };
        provider::with_settings(Dialect::new(self.name()))
            .source("telmate/proxmox")
            .versions(from, until)
            .resource(VM, arguments::schema(self))
    }
}
