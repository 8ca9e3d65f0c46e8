//! The bodies of resources and provider blocks, read by the schemas that executors describe.

mod check;
mod decode;
mod fit;
mod lifecycle;
mod provisioners;

use underpin_values::Schema;

use crate::address::{Mode, ProviderSource};
use crate::diagnostic::Diagnostic;

pub(crate) use check::check;
pub(crate) use decode::{decode, evaluate_without_schema};
pub use lifecycle::{Ignore, Lifecycle};
pub(crate) use provisioners::{
    check_protocol, check_provisioning, decode_arguments, decode_provisioner,
};

/// What the providers accept. `None` means that the provider or type is not supported.
pub trait Schemas: Send + Sync {
    fn provider(&self, source: &ProviderSource) -> Option<&Schema>;
    fn resource(&self, source: &ProviderSource, mode: Mode, type_name: &str) -> Option<&Schema>;
    fn type_names(&self, source: &ProviderSource, mode: Mode) -> Vec<&str>;

    /// A second reading of the provider's blocks, where its own program runs some of its types.
    fn bridged_provider(&self, _source: &ProviderSource) -> Option<&Schema> {
        None
    }

    fn lack(&self, _source: &ProviderSource) -> Lack<'_> {
        Lack::Unsupported
    }
}

/// Why some type of a provider has no schema.
#[derive(Clone, Copy, Debug)]
pub enum Lack<'a> {
    Unsupported,
    /// The provider's own program was asked.
    NoSuchType,
    /// That program could not be asked.
    Unavailable(&'a Diagnostic),
}
