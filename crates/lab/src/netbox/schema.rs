//! The vocabulary in which `models` describes NetBox's objects.

use std::cmp::Ordering;
use std::fmt;

use serde_json::Value;

use super::filter::Predicate;
use super::models::TAG;
use super::reply::{FieldErrors, Refusal};
use super::store::{Cell, Record, Store};

/// One kind of object. Validation, rendering, filters and deletion all follow from this.
pub(super) struct Model {
    /// The content type, such as `ipam.prefix`.
    pub label: &'static str,
    /// The class name, which appears in "not found" messages.
    pub class: &'static str,
    /// The path below `/api/`, without the final slash.
    pub endpoint: &'static str,
    /// The key in world files and snapshots.
    pub collection: &'static str,
    pub fields: &'static [Field],
    /// What a nested object shows besides `id`, `url` and `display`.
    pub brief: &'static [&'static str],
    pub display: fn(&Record) -> String,
    /// The field by which other models' filters name this one, as in `?tenant=<slug>`.
    pub natural_key: Option<&'static str>,
    pub order: &'static [&'static str],
    /// The fields that `?q=` looks through.
    pub search: &'static [&'static str],
    pub unique: &'static [Unique],
    /// Rules that involve several fields or other records.
    pub check: fn(&Store, &Record) -> Result<(), FieldErrors>,
    pub filter: ExtraFilter,
}

/// Builds a filter that does not follow from a field, given a parameter and its values.
pub(super) type ExtraFilter =
    for<'a> fn(&'a Store, &str, &[&str]) -> Result<Option<Predicate<'a>>, Refusal>;

impl Model {
    pub(super) fn field(&self, name: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl PartialEq for Model {
    fn eq(&self, other: &Self) -> bool {
        self.label == other.label
    }
}

impl Eq for Model {}

impl PartialOrd for Model {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Model {
    fn cmp(&self, other: &Self) -> Ordering {
        self.label.cmp(other.label)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.label)
    }
}

/// Fields whose values no two records may share. As in SQL, a null equals nothing.
pub(super) struct Unique {
    pub fields: &'static [&'static str],
    pub reported_on: &'static str,
    pub message: &'static str,
}

pub(super) struct Field {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    pub filterable: bool,
}

/// Values and their labels.
pub(super) type Choices = &'static [(&'static str, &'static str)];

pub(super) enum Kind {
    Text {
        max_chars: usize,
        format: Format,
        default: Option<&'static str>,
    },
    Integer {
        min: i64,
        max: i64,
        default: Option<i64>,
    },
    Boolean {
        default: bool,
    },
    /// May be left blank only if it has no default.
    Choice {
        choices: Choices,
        default: Option<&'static str>,
    },
    Prefix,
    Address,
    Reference {
        target: &'static Model,
        on_delete: OnDelete,
    },
    /// A reference to one of several models, written as `<name>_type` and `<name>_id`.
    /// The record is deleted with its target.
    Generic {
        targets: &'static [&'static Model],
        cleared_by_put: bool,
    },
    Tags,
    CustomFields,
    /// Read-only.
    Computed(fn(&Store, &Record) -> Value),
    /// Read-only: how many records of that model refer to this one.
    Count(&'static Model),
    /// Present upstream, always empty here. Setting it is refused rather than forgotten.
    Unsimulated {
        list: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Any,
    Slug,
    DnsName,
    Color,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnDelete {
    Protect,
    SetNull,
    Cascade,
}

impl Field {
    pub(super) const fn new(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            required: false,
            filterable: true,
        }
    }

    pub(super) const fn required(mut self) -> Self {
        self.required = true;
        self
    }

    pub(super) const fn unfiltered(mut self) -> Self {
        self.filterable = false;
        self
    }

    /// What a new record holds, or `None` for a field that is not stored.
    pub(super) fn initial(&self) -> Option<Cell> {
        Some(match self.kind {
            Kind::Text { default, .. } | Kind::Choice { default, .. } => {
                default.map_or(Cell::Null, |text| Cell::Text(text.to_owned()))
            }
            Kind::Integer { default, .. } => default.map_or(Cell::Null, Cell::Integer),
            Kind::Boolean { default } => Cell::Boolean(default),
            Kind::Prefix | Kind::Address | Kind::Reference { .. } | Kind::Generic { .. } => {
                Cell::Null
            }
            Kind::Tags => Cell::Links(Vec::new()),
            Kind::CustomFields | Kind::Computed(_) | Kind::Count(_) | Kind::Unsimulated { .. } => {
                return None;
            }
        })
    }

    pub(super) fn may_refer_to(&self, model: &Model) -> bool {
        match self.kind {
            Kind::Reference { target, .. } => target == model,
            Kind::Generic { targets, .. } => targets.contains(&model),
            Kind::Tags => *model == TAG,
            _ => false,
        }
    }

    /// What becomes of a record when the object in this field is deleted.
    pub(super) fn on_delete(&self) -> Option<OnDelete> {
        match self.kind {
            Kind::Reference { on_delete, .. } => Some(on_delete),
            Kind::Generic { .. } => Some(OnDelete::Cascade),
            Kind::Tags => Some(OnDelete::SetNull),
            _ => None,
        }
    }

    /// The keys under which a generic reference is written.
    pub(super) fn generic_keys(&self) -> [String; 2] {
        [format!("{}_type", self.name), format!("{}_id", self.name)]
    }

    /// Whether a request body sets this field through `key`.
    pub(super) fn is_written_as(&self, key: &str) -> bool {
        match self.kind {
            Kind::Generic { .. } => self.generic_keys().iter().any(|own| own == key),
            Kind::Computed(_) | Kind::Count(_) => false,
            _ => self.name == key,
        }
    }
}
