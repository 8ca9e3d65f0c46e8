//! Named values can build on one another without end, so each is measured before it is kept.

use underpin_values::{Type, Value};

use crate::diagnostic::Outcome;
use crate::limits;
use crate::source::Span;

pub(crate) fn check_size(value: &Value, span: &Span) -> Outcome<()> {
    let mut budget = Budget(limits::VALUE_ELEMENTS);
    if budget.covers(value, 0) {
        return Ok(());
    }
    let summary = match budget {
        Budget(0) => format!(
            "this value has more than {} elements",
            limits::VALUE_ELEMENTS
        ),
        _ => format!(
            "this value is nested more than {} levels deep",
            limits::VALUE_DEPTH
        ),
    };
    Err(span.error(summary).into())
}

struct Budget(usize);

impl Budget {
    fn spend(&mut self, depth: usize) -> bool {
        self.0 = self.0.saturating_sub(1);
        self.0 > 0 && depth <= limits::VALUE_DEPTH
    }

    fn covers(&mut self, value: &Value, depth: usize) -> bool {
        match (value.as_elements(), value.as_entries()) {
            (Some(elements @ [_, ..]), _) => {
                self.spend(depth)
                    && elements
                        .iter()
                        .all(|element| self.covers(element, depth + 1))
            }
            (_, Some(entries)) if !entries.is_empty() => {
                self.spend(depth) && entries.values().all(|entry| self.covers(entry, depth + 1))
            }
            _ => self.covers_type(&value.ty(), depth),
        }
    }

    fn covers_type(&mut self, ty: &Type, depth: usize) -> bool {
        self.spend(depth)
            && (ty.is_primitive()
                || ty
                    .members()
                    .into_iter()
                    .all(|member| self.covers_type(member, depth + 1)))
    }
}
