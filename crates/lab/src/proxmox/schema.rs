//! Descriptions of parameters, and the checks that Proxmox derives from them.

use std::collections::BTreeMap;

use super::format::{self, Format};
use super::property;

pub(super) const UNKNOWN: &str =
    "property is not defined in schema and the schema does not allow additional properties";

#[derive(Clone)]
pub(super) enum Kind {
    Boolean,
    Integer,
    Number,
    Text,
    Choice(Vec<String>),
    /// A property string such as `virtio,bridge=vmbr0`.
    Properties(Vec<Param>),
    /// Another name for a property.
    Alias(&'static str),
}

#[derive(Clone)]
pub(super) struct Param {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) required: bool,
    /// In a property string, the value may appear without its name.
    pub(super) bare: bool,
    /// `Some(4)` on `ide` stands for `ide0` to `ide3`.
    pub(super) slots: Option<u32>,
    pub(super) min: Option<i32>,
    pub(super) max: Option<i32>,
    pub(super) max_length: Option<usize>,
    pub(super) requires: Option<&'static str>,
    /// Unknown to version 8.
    pub(super) since_9: bool,
    format: Option<Format>,
    is_list: bool,
}

fn param(name: &str, kind: Kind) -> Param {
    Param {
        name: name.to_owned(),
        kind,
        required: false,
        bare: false,
        slots: None,
        min: None,
        max: None,
        max_length: None,
        requires: None,
        since_9: false,
        format: None,
        is_list: false,
    }
}

pub(super) fn flag(name: &str) -> Param {
    param(name, Kind::Boolean)
}

pub(super) fn integer(name: &str) -> Param {
    param(name, Kind::Integer)
}

pub(super) fn number(name: &str) -> Param {
    param(name, Kind::Number)
}

pub(super) fn text(name: &str) -> Param {
    param(name, Kind::Text)
}

pub(super) fn formatted(name: &str, format: Format) -> Param {
    Param {
        format: Some(format),
        ..text(name)
    }
}

pub(super) fn list(name: &str, item: Format) -> Param {
    Param {
        is_list: true,
        ..formatted(name, item)
    }
}

/// `choices` are separated by spaces.
pub(super) fn choice(name: &str, choices: &str) -> Param {
    param(
        name,
        Kind::Choice(choices.split_whitespace().map(str::to_owned).collect()),
    )
}

pub(super) fn properties(name: &str, fields: impl IntoIterator<Item = Param>) -> Param {
    param(name, Kind::Properties(fields.into_iter().collect()))
}

pub(super) fn alias(name: &str, target: &'static str) -> Param {
    param(name, Kind::Alias(target))
}

pub(super) fn vmid(name: &str) -> Param {
    integer(name).range(100, 999_999_999)
}

pub(super) fn path_param(name: &str) -> Param {
    match name {
        "vmid" => vmid(name),
        "node" => formatted(name, format::NODE),
        "storage" => formatted(name, format::STORAGE_ID),
        "poolid" => formatted(name, format::POOL_ID),
        "sid" => formatted(name, format::HA_RESOURCE),
        _ => text(name),
    }
    .required()
}

impl Param {
    pub(super) fn required(self) -> Self {
        Self {
            required: true,
            ..self
        }
    }

    pub(super) fn bare(self) -> Self {
        Self { bare: true, ..self }
    }

    pub(super) fn since_9(self) -> Self {
        Self {
            since_9: true,
            ..self
        }
    }

    pub(super) fn slots(self, count: u32) -> Self {
        Self {
            slots: Some(count),
            ..self
        }
    }

    pub(super) fn min(self, min: i32) -> Self {
        Self {
            min: Some(min),
            ..self
        }
    }

    pub(super) fn range(self, min: i32, max: i32) -> Self {
        Self {
            max: Some(max),
            ..self.min(min)
        }
    }

    pub(super) fn max_length(self, characters: usize) -> Self {
        Self {
            max_length: Some(characters),
            ..self
        }
    }

    pub(super) fn requires(self, other: &'static str) -> Self {
        Self {
            requires: Some(other),
            ..self
        }
    }

    pub(super) fn is_named(&self, key: &str) -> bool {
        let Some(rest) = key.strip_prefix(&self.name) else {
            return false;
        };
        match self.slots {
            None => rest.is_empty(),
            Some(count) => rest
                .parse()
                .is_ok_and(|slot: u32| slot < count && slot.to_string() == rest),
        }
    }

    pub(super) fn check(&self, value: &str) -> Result<(), String> {
        let mistyped = |kind| Err(format!("type check ('{kind}') failed - got '{value}'"));
        match &self.kind {
            _ if value.contains('\0') && !self.is_list => {
                return Err("type check ('string') failed - got ARRAY".into());
            }
            Kind::Boolean if !matches!(value, "0" | "1") => return mistyped("boolean"),
            Kind::Integer if value.parse::<i64>().is_err() => return mistyped("integer"),
            Kind::Number if !value.parse().is_ok_and(f64::is_finite) => return mistyped("number"),
            Kind::Choice(choices) if !choices.iter().any(|choice| choice == value) => {
                return Err(format!(
                    "value '{value}' does not have a value in the enumeration '{}'",
                    choices.join(", ")
                ));
            }
            Kind::Properties(fields) => {
                property::parse(fields, value)
                    .map_err(|cause| format!("invalid format - {cause}"))?;
            }
            _ => {}
        }
        match self.format {
            Some(format) if self.is_list => {
                format::split_list(value).try_for_each(|item| format.check(item))?
            }
            Some(format) => format.check(value)?,
            None => {}
        }
        if let Some(limit) = self
            .max_length
            .filter(|limit| value.chars().count() > *limit)
        {
            return Err(format!("value may only be {limit} characters long"));
        }
        let amount: f64 = value.parse().unwrap_or_default();
        match (self.min, self.max) {
            (Some(min), _) if amount < min.into() => {
                Err(format!("value must have a minimum value of {min}"))
            }
            (_, Some(max)) if amount > max.into() => {
                Err(format!("value must have a maximum value of {max}"))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn find<'a>(schema: &'a [Param], key: &str) -> Option<&'a Param> {
    schema.iter().find(|param| param.is_named(key))
}

/// Fails with a reason for each bad parameter.
pub(super) fn verify(
    schema: &[Param],
    values: &BTreeMap<String, String>,
) -> Result<(), BTreeMap<String, String>> {
    let mut faults = BTreeMap::new();
    for (key, value) in values {
        let Some(param) = find(schema, key) else {
            faults.insert(key.clone(), UNKNOWN.to_owned());
            continue;
        };
        faults.extend(param.check(value).err().map(|reason| (key.clone(), reason)));
        if let Some(other) = param.requires.filter(|other| !values.contains_key(*other)) {
            faults.insert(
                other.to_owned(),
                format!("missing property - '{key}' requires this property"),
            );
        }
    }
    for param in schema
        .iter()
        .filter(|param| param.required && !values.contains_key(&param.name))
    {
        faults.insert(
            param.name.clone(),
            "property is missing and it is not optional".to_owned(),
        );
    }
    if faults.is_empty() {
        Ok(())
    } else {
        Err(faults)
    }
}
