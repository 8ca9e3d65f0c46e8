//! A resource instance whose configuration is evaluated.

use std::fmt;
use std::sync::Arc;

use underpin_values::{Path, Step, Value, View};

use crate::address::{InstanceAddress, InstanceKey, ProviderAddress, ResourceAddress};
use crate::body::Lifecycle;
use crate::diagnostic::Location;
use crate::source::Span;
use crate::syntax::{Block, Body};

#[derive(Clone)]
pub struct Instance {
    pub address: InstanceAddress,
    pub provider: ProviderAddress,
    /// Decoded by the type's schema.
    pub config: Value,
    /// The nearest resources and data sources that this one waits for, in order. One that has no
    /// instances is replaced by what it waits for.
    pub depends_on: Arc<[ResourceAddress]>,
    /// For a data source, those of `depends_on` whose pending changes put its reading off.
    pub read_after: Arc<[ResourceAddress]>,
    pub lifecycle: Arc<Lifecycle>,
    pub triggers: Vec<Trigger>,
    pub import: Option<Import>,
    /// A precondition of its own, or a condition of what it depends on, is not known yet. It must
    /// not be changed until a later walk hands it out.
    pub awaits_conditions: bool,
    /// It is the data source of a `check` block, and failing to read it is only worth a warning.
    pub in_check: bool,
    pub(super) header: Span,
    pub(super) body: Arc<Body>,
}

/// An entry of `replace_triggered_by`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trigger {
    pub resource: ResourceAddress,
    /// Without one, every instance counts.
    pub key: Option<InstanceKey>,
    /// Empty for the whole object.
    pub path: Path,
    pub location: Location,
}

/// What an `import` block says of one instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    pub id: String,
    pub location: Location,
}

impl Trigger {
    pub fn watches(&self, address: &InstanceAddress) -> bool {
        *address.resource() == self.resource
            && (self.key.is_none() || self.key.as_ref() == address.key())
    }
}

impl Instance {
    /// Where the argument or nested block at `path` is written, or else the nearest block around it.
    pub fn locate(&self, path: &Path) -> Location {
        let (mut body, mut header, mut value) = (&*self.body, self.header.clone(), &self.config);
        let mut steps = path.iter().peekable();
        while let Some(name) = steps.next().and_then(Step::name) {
            value = value.get(name);
            if let Some(argument) = body.argument(name) {
                let location = argument.span().location();
                let spelt_out = value.contains_sensitive() && !argument.value.is_reference();
                return if spelt_out {
                    location.without_source()
                } else {
                    location
                };
            }
            let blocks: Vec<&Block> = body
                .blocks
                .iter()
                .filter(|block| block.produces().text == name)
                .collect();
            let index = match steps.next_if(|step| matches!(step, Step::Index(_))) {
                Some(Step::Index(index)) => *index,
                _ => 0,
            };
            // Sets are sorted and dynamic blocks expand, and then an index says nothing about the text.
            let in_written_order = !matches!(value.view(), View::Set(_))
                && !blocks.iter().take(index).any(|block| block.is_dynamic());
            let block = match blocks.as_slice() {
                [only] => only,
                _ if in_written_order && index < blocks.len() => blocks[index],
                _ => {
                    return blocks
                        .first()
                        .map_or(header, |block| block.header())
                        .location();
                }
            };
            header = block.header();
            body = block
                .body
                .blocks
                .first()
                .filter(|_| block.is_dynamic())
                .map_or(&block.body, |content| &content.body);
            value = value.elements().get(index).unwrap_or(value);
        }
        header.location()
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance")
            .field("address", &self.address)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
