//! The stand-in dialects of frozen resources, which no executor offers.

use underpin_language::{Mode, ProviderSource};
use underpin_proto as pb;

use super::{Dialect, Dialects};
use crate::diagnostics::malformed;

impl Dialects {
    pub(crate) fn with_frozen(&self, stand_ins: &[pb::Dialect]) -> Result<Self, pb::Diagnostic> {
        let mut dialects = self.clone();
        for stand_in in stand_ins {
            let name = stand_in.sources.concat();
            let source = (name.parse()).map_err(|error| malformed("a frozen provider", error))?;
            let dialect = Dialect::new(&(String::new(), stand_in.clone()))?;
            dialects.frozen.insert(source, dialect);
        }
        Ok(dialects)
    }

    pub(crate) fn is_frozen(&self, source: &ProviderSource, mode: Mode, type_name: &str) -> bool {
        let stand_in = self.frozen.get(source);
        stand_in.is_some_and(|dialect| dialect.types(mode).contains_key(type_name))
    }
}
