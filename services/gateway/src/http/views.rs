//! The JSON that the API speaks. It is kept apart from the stored records, so that each can grow.
//!
//! Invariant: a value only ever leaves as its display text, which hides what is sensitive.

mod plans;
mod resources;
mod runs;
mod stacks;
mod tokens;

use std::collections::BTreeMap;

use serde::Serialize;
use underpin_proto::{self as pb, Malformed};
use underpin_values::Value;
use utoipa::ToSchema;

pub(super) use plans::{Approval, Plan, PlanSummary, Plans, Receipt};
pub(super) use resources::Resources;
pub(super) use runs::{Run, Runs, Timeline};
pub(super) use stacks::{Secret, Stack, Stacks};
pub(super) use tokens::{CreatedToken, Me, NewToken, Tokens};

/// Declares an enum with the variants of a message's, which JSON spells in snake case.
macro_rules! words {
    ($name:ident for $source:ty: $($variant:ident),+) => {
        #[derive(serde::Serialize, utoipa::ToSchema)]
        #[serde(rename_all = "snake_case")]
        enum $name {
            $($variant),+
        }

        impl From<$source> for $name {
            fn from(source: $source) -> Self {
                match source {
                    $(<$source>::$variant => Self::$variant),+
                }
            }
        }
    };
}
use words;

words!(Severity for pb::diagnostic::Severity: Error, Warning, Note);
words!(Action for pb::Action: None, Create, Update, Replace, Delete, Read);
words!(RunStatus for pb::RunStatus: Applying, Paused, RollingBack, CleaningUp, NeedsAttention,
    Committed, CommittedWithOwedWork, RolledBack, PartlyRolledBack, Kept);

/// It names a place in the files, but does not quote it: the line might hold a secret.
#[derive(Serialize, ToSchema)]
pub(super) struct Diagnostic {
    severity: Severity,
    summary: String,
    detail: Option<String>,
    hint: Option<String>,
    address: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

impl From<&pb::Diagnostic> for Diagnostic {
    fn from(diagnostic: &pb::Diagnostic) -> Self {
        let location = diagnostic.location.as_ref();
        Self {
            severity: diagnostic.severity().into(),
            summary: diagnostic.summary.clone(),
            detail: text(&diagnostic.detail),
            hint: text(&diagnostic.hint),
            address: text(&diagnostic.address),
            file: location.map(|place| place.file.clone()),
            line: location.map(|place| place.line),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
struct Time(String);

fn time(unix_millis: i64) -> Time {
    let time = jiff::Timestamp::from_millisecond(unix_millis).unwrap_or_default();
    Time(format!("{time:.3}"))
}

/// Messages leave text empty where JSON has null.
pub(super) fn text(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

pub(super) fn all<'a, T, V: From<&'a T>>(items: &'a [T]) -> Vec<V> {
    items.iter().map(V::from).collect()
}

fn literals(values: &BTreeMap<String, pb::Value>) -> Result<BTreeMap<String, String>, Malformed> {
    let entry = |(name, value): (&String, _)| Ok((name.clone(), literal(&Value::try_from(value)?)));
    values.iter().map(entry).collect()
}

/// As the files would spell it. A long one gets a line for each member.
fn literal(value: &Value) -> String {
    const INLINE_BYTES_MAX: usize = 60;
    let inline = value.to_string();
    if inline.len() > INLINE_BYTES_MAX {
        format!("{value:#}")
    } else {
        inline
    }
}

fn is_set(value: &Value) -> bool {
    value.is_sensitive() || !value.is_null()
}
