//! What the rest of the executor needs from a provider's vocabulary.

use underpin_executor::{Dialect, Problem, Settings};
use underpin_values::Value;

use crate::api::{Connection, Place};
use crate::bpg::Bpg;
use crate::model::{Outlook, Spec};
use crate::telmate::Telmate;

/// Lists the names that a VM may take although another guest has them.
pub(crate) const NAMESAKES: &str = "UNDERPIN_PROXMOX_NAMESAKES";

pub(crate) const ALL: &[&dyn Vocabulary] = &[
    &Telmate::TWO_EARLY,
    &Telmate::TWO,
    &Telmate::THREE_EARLY,
    &Telmate::THREE_MIDDLE,
    &Telmate::THREE,
    &Bpg,
];

/// One provider's way to write a VM, over a range of its versions.
pub(crate) trait Vocabulary: Send + Sync {
    /// Stored with every object, so it never changes.
    fn name(&self) -> &'static str;

    /// The provider block and the VM's type.
    fn describe(&self) -> Dialect;

    /// The resource type of a VM. All others are companions.
    fn vm_type(&self) -> &'static str;

    fn connection(&self, settings: &Settings) -> Result<Connection, Problem>;

    /// The model of a body, and what is wrong with the body.
    fn lower(&self, body: &Value) -> (Spec, Vec<Problem>);

    /// What references to the resource read.
    fn attributes(&self, body: &Value, outlook: &Outlook<'_>) -> Value;

    /// The attributes that hold what the guest agent reports.
    fn address_attributes(&self) -> &'static [&'static str];

    /// A resource that declares nothing.
    fn empty_body(&self) -> Value;

    /// The id by which a user imports a VM.
    fn import_id(&self, place: &Place) -> String;

    /// What to say if a VM must be made and its source is [`crate::model::Source::Unstated`].
    fn no_source(&self) -> Problem {
        Problem::error("nothing says how to make this VM")
    }

    /// The model of a body that was checked before.
    fn spec(&self, body: &Value) -> Spec {
        self.lower(body).0
    }
}

pub(crate) fn named(name: &str) -> Result<&'static dyn Vocabulary, Problem> {
    let found = ALL.iter().find(|dialect| dialect.name() == name);
    found.copied().ok_or_else(|| {
        Problem::error(format!("this release knows no Proxmox dialect {name:?}"))
            .hint("use the release of Underpin that wrote the state, or a later one")
    })
}
