//! The vocabulary in which `models` describes NetBox's objects.

use std::cmp::Ordering;
use std::fmt;

use serde_json::{Map, Value};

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
    /// Completes a record from the request's body, before it is checked.
    pub prepare: fn(&Store, &mut Record, &Body) -> Result<(), FieldErrors>,
    /// Brings other records into line with one that was saved.
    pub saved: fn(&mut Store, &Change),
    pub deleted: fn(&mut Store, &Record),
}

pub(super) type Body = Map<String, Value>;

pub(super) struct Change<'a> {
    pub before: Option<&'a Record>,
    pub after: &'a Record,
    pub body: &'a Body,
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

/// Fields whose values no two records may share.
pub(super) struct Unique {
    pub fields: &'static [&'static str],
    pub reported_on: &'static str,
    pub message: &'static str,
    /// Those of `fields` in which two nulls are equal. Elsewhere, as in SQL, a null equals nothing.
    pub null_counts_in: &'static [&'static str],
    /// The rule holds only among records in which this field is null.
    pub only_without: Option<&'static str>,
}

impl Unique {
    pub(super) const fn counting_null(mut self, fields: &'static [&'static str]) -> Self {
        self.null_counts_in = fields;
        self
    }

    pub(super) const fn without(mut self, field: &'static str) -> Self {
        self.only_without = Some(field);
        self
    }

    pub(super) fn forbids(&self, one: &Record, other: &Record) -> bool {
        let shares = |name: &&str| match (one.get(name), other.get(name)) {
            (Cell::Null, Cell::Null) => self.null_counts_in.contains(name),
            (Cell::Text(own), Cell::Text(theirs))
                if one
                    .model
                    .field(name)
                    .is_some_and(|field| field.ignores_case) =>
            {
                own.to_lowercase() == theirs.to_lowercase()
            }
            (own, theirs) => own == theirs,
        };
        let applies = |record: &Record| self.only_without.is_none_or(|name| record.lacks(name));
        one.id != other.id && applies(one) && applies(other) && self.fields.iter().all(shares)
    }
}

pub(super) struct Field {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    pub filterable: bool,
    /// In the exact filter and in uniqueness rules.
    pub ignores_case: bool,
    /// A PUT that leaves the field out sets it to null.
    pub cleared_by_put: bool,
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
    /// Any number of objects of one model.
    References(&'static Model),
    /// A value that `read` validates and normalises. The default is JSON text.
    Json {
        read: fn(&Value) -> Result<Value, String>,
        default: Option<&'static str>,
    },
    /// A reference to one of several models, written as `<name>_type` and `<name>_id`.
    /// The record is deleted with its target.
    Generic(&'static [&'static Model]),
    Tags,
    CustomFields,
    /// Read-only.
    Computed(fn(&Store, &Record) -> Value),
    /// Read-only: other objects, shown nested.
    Derived(fn(&Store, &Record) -> Cell),
    /// Another view of stored fields. The model's hooks do the writing.
    Alias(fn(&Store, &Record) -> Value),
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
    Mac,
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
            ignores_case: false,
            cleared_by_put: false,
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

    pub(super) const fn ignoring_case(mut self) -> Self {
        self.ignores_case = true;
        self
    }

    pub(super) const fn cleared_by_put(mut self) -> Self {
        self.cleared_by_put = true;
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
            Kind::Tags | Kind::References(_) => Cell::Links(Vec::new()),
            Kind::Json { default, .. } => {
                default.map_or(Cell::Null, |text| Cell::Json(text.to_owned()))
            }
            Kind::CustomFields => Cell::Json("{}".to_owned()),
            Kind::Derived(_)
            | Kind::Alias(_)
            | Kind::Computed(_)
            | Kind::Count(_)
            | Kind::Unsimulated { .. } => {
                return None;
            }
        })
    }

    pub(super) fn may_refer_to(&self, model: &Model) -> bool {
        match self.kind {
            Kind::Reference { target, .. } | Kind::References(target) => target == model,
            Kind::Generic(targets) => targets.contains(&model),
            Kind::Tags => *model == TAG,
            _ => false,
        }
    }

    /// What becomes of a record when the object in this field is deleted.
    pub(super) fn on_delete(&self) -> Option<OnDelete> {
        match self.kind {
            Kind::Reference { on_delete, .. } => Some(on_delete),
            Kind::Generic { .. } => Some(OnDelete::Cascade),
            Kind::Tags | Kind::References(_) => Some(OnDelete::SetNull),
            _ => None,
        }
    }

    /// The keys under which a generic reference is written.
    pub(super) fn generic_keys(&self) -> [String; 2] {
        let stem = match self.name {
            "parent" => "parent_object",
            name => name,
        };
        [format!("{stem}_type"), format!("{stem}_id")]
    }

    /// Whether a request body sets this field through `key`.
    pub(super) fn is_written_as(&self, key: &str) -> bool {
        match self.kind {
            Kind::Generic { .. } => self.generic_keys().iter().any(|own| own == key),
            Kind::Computed(_) | Kind::Derived(_) | Kind::Count(_) => false,
            _ => self.name == key,
        }
    }
}
