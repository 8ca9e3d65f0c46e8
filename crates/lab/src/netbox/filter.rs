//! Query filters. As upstream, an unknown filter or an empty value selects everything.

use std::cmp::Ordering;
use std::slice::from_ref;

use regex::RegexBuilder;

use super::call::Call;
use super::custom;
use super::models::TAG;
use super::reply::{FieldErrors, Refusal};
use super::schema::{Field, Kind, Model};
use super::store::{Cell, Link, Record, Store};

pub(super) type Predicate<'a> = Box<dyn Fn(&Record) -> bool + 'a>;

/// The conjunction of a request's filters. Repeating a parameter offers alternatives.
pub(super) fn from_query<'a>(
    store: &'a Store,
    model: &'static Model,
    call: &Call,
) -> Result<Predicate<'a>, Refusal> {
    let mut predicates = Vec::new();
    for (parameter, values) in &call.query {
        let values: Vec<_> = values
            .iter()
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
            .collect();
        if !values.is_empty() {
            let filter = Filter {
                store,
                parameter,
                values: &values,
            };
            predicates.extend(filter.build(model)?);
        }
    }
    Ok(Box::new(move |record| {
        predicates.iter().all(|holds| holds(record))
    }))
}

/// Compares a number of each record, by the lookup at the end of `parameter`.
pub(super) fn numeric<'a>(
    parameter: &str,
    values: &[&str],
    number: impl Fn(&Record) -> Option<i64> + 'a,
) -> Result<Option<Predicate<'a>>, Refusal> {
    let (_, lookup) = split_lookup(parameter);
    let accepts = match lookup {
        "" | "n" => Ordering::is_eq,
        "lt" => Ordering::is_lt,
        "lte" => Ordering::is_le,
        "gt" => Ordering::is_gt,
        "gte" => Ordering::is_ge,
        _ => return Ok(None),
    };
    let bounds: Vec<i64> = values
        .iter()
        .map(|value| value.parse())
        .collect::<Result<_, _>>()
        .map_err(|_| FieldErrors::one(parameter, "Enter a whole number."))?;
    Ok(Some(negated_if(lookup == "n", move |record| {
        number(record).is_some_and(|own| bounds.iter().any(|bound| accepts(own.cmp(bound))))
    })))
}

pub(super) fn split_lookup(parameter: &str) -> (&str, &str) {
    parameter.split_once("__").unwrap_or((parameter, ""))
}

/// Filters by the `target` at the end of a chain of references, under the name `stem`.
pub(super) fn through<'a>(
    store: &'a Store,
    (parameter, values): (&str, &[&str]),
    (stem, target): (&str, &'static Model),
    path: &'static [&'static str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    Filter {
        store,
        parameter,
        values,
    }
    .related(path, stem, target)
}

/// Compares a text of each record by `lookup`.
pub(super) fn textual<'a>(
    lookup: &str,
    values: &[&str],
    text: impl Fn(&Record) -> String + 'a,
) -> Result<Option<Predicate<'a>>, Refusal> {
    let compare: fn(&str, &str) -> bool = match lookup {
        "" | "n" => |own, wanted| own == wanted,
        "ie" | "nie" => |own, wanted| own.to_lowercase() == wanted.to_lowercase(),
        "ic" | "nic" => |own, wanted| own.to_lowercase().contains(&wanted.to_lowercase()),
        "isw" | "nisw" => |own, wanted| own.to_lowercase().starts_with(&wanted.to_lowercase()),
        "iew" | "niew" => |own, wanted| own.to_lowercase().ends_with(&wanted.to_lowercase()),
        "empty" => {
            return Ok(flag(values)
                .map(|wanted| negated_if(!wanted, move |record| text(record).is_empty())));
        }
        "regex" | "iregex" => {
            let pattern = RegexBuilder::new(&values.join("|"))
                .case_insensitive(lookup == "iregex")
                .build()
                .map_err(|_| Refusal::crash("DataError", "invalid regular expression"))?;
            return Ok(Some(Box::new(move |record| {
                pattern.is_match(&text(record))
            })));
        }
        _ => return Ok(None),
    };
    let values: Vec<_> = values.iter().map(ToString::to_string).collect();
    Ok(Some(negated_if(lookup.starts_with('n'), move |record| {
        let own = text(record);
        values.iter().any(|wanted| compare(&own, wanted))
    })))
}

pub(super) fn flag(values: &[&str]) -> Option<bool> {
    match values.last()?.to_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

pub(super) fn negated_if<'a>(negated: bool, holds: impl Fn(&Record) -> bool + 'a) -> Predicate<'a> {
    Box::new(move |record| holds(record) != negated)
}

struct Filter<'a, 'q> {
    store: &'a Store,
    parameter: &'q str,
    values: &'q [&'q str],
}

impl<'a> Filter<'a, '_> {
    fn build(&self, model: &'static Model) -> Result<Option<Predicate<'a>>, Refusal> {
        if let Some(predicate) = (model.filter)(self.store, self.parameter, self.values)? {
            return Ok(Some(predicate));
        }
        if self.parameter.starts_with("cf_") {
            return custom::filter(self.store, model, self.parameter, self.values);
        }
        if self.parameter == "q" {
            let wanted = self.last().to_lowercase();
            return Ok(Some(Box::new(move |record| {
                let mut texts = model
                    .search
                    .iter()
                    .map(|field| record.get(field).to_string());
                texts.any(|text| text.to_lowercase().contains(&wanted))
            })));
        }
        if split_lookup(self.parameter).0 == "id" {
            return numeric(self.parameter, self.values, |record| Some(record.id));
        }
        for field in model.fields.iter().filter(|field| field.filterable) {
            if let Some(predicate) = self.on_field(field)? {
                return Ok(Some(predicate));
            }
        }
        Ok(None)
    }

    fn on_field(&self, field: &'static Field) -> Result<Option<Predicate<'a>>, Refusal> {
        let (name, lookup) = split_lookup(self.parameter);
        match field.kind {
            Kind::Reference { target, .. } => {
                self.related(from_ref(&field.name), field.name, target)
            }
            Kind::Tags => self.related(&["tags"], "tag", &TAG),
            Kind::Generic(targets) => self.generic(field, targets),
            _ if name != field.name => Ok(None),
            Kind::Text { .. } => self.text(field),
            Kind::Choice { choices, .. } => {
                let known = |value: &str| choices.iter().any(|(choice, _)| *choice == value);
                match self.values.iter().find(|value| !known(value)) {
                    Some(value) if matches!(lookup, "" | "n") => Err(self.not_a_choice(value)),
                    _ => self.text(field),
                }
            }
            Kind::Integer { .. } => numeric(self.parameter, self.values, |record| {
                record.get(field.name).to_json().as_i64()
            }),
            Kind::Boolean { .. } if lookup.is_empty() => Ok(flag(self.values).map(|wanted| {
                negated_if(!wanted, |record| {
                    *record.get(field.name) == Cell::Boolean(true)
                })
            })),
            _ => Ok(None),
        }
    }

    fn text(&self, field: &'static Field) -> Result<Option<Predicate<'a>>, Refusal> {
        let lookup = match split_lookup(self.parameter).1 {
            "" if field.ignores_case => "ie",
            lookup => lookup,
        };
        textual(lookup, self.values, |record| {
            record.get(field.name).to_string()
        })
    }

    /// `<stem>_id=<id>` and `<stem>=<natural key>`. The object must exist, unless it is `null`.
    fn related(
        &self,
        path: &'static [&'static str],
        stem: &str,
        target: &'static Model,
    ) -> Result<Option<Predicate<'a>>, Refusal> {
        let (name, lookup) = split_lookup(self.parameter);
        let key = match (name.strip_prefix(stem), target.natural_key, lookup) {
            (Some("_id"), _, "" | "n") => "id",
            (Some(""), Some(key), "" | "n") => key,
            _ => return Ok(None),
        };
        let mut wanted: Vec<Option<Link>> = Vec::new();
        for &value in self.values {
            let known = wanted.len();
            let named = self
                .store
                .all(target)
                .filter(|record| record.column(key).to_string() == value);
            wanted.extend(named.map(|record| Some(record.link())));
            wanted.extend((value == "null").then_some(None));
            if wanted.len() == known {
                return Err(self.not_a_choice(value));
            }
        }
        // Tags are the one filter whose repeats must all hold.
        let needs_all = *target == TAG && lookup.is_empty();
        let store = self.store;
        Ok(Some(negated_if(lookup == "n", move |record| {
            let links = store.reach(record, path).links();
            let has = |wanted: &Option<Link>| {
                wanted.map_or(links.is_empty(), |link| links.contains(&link))
            };
            if needs_all {
                wanted.iter().all(has)
            } else {
                wanted.iter().any(has)
            }
        })))
    }

    /// `scope_type` and `scope_id`, and a pair such as `site` and `site_id` for each target.
    fn generic(
        &self,
        field: &'static Field,
        targets: &[&'static Model],
    ) -> Result<Option<Predicate<'a>>, Refusal> {
        let [type_key, id_key] = field.generic_keys();
        let link = |record: &Record| record.get(field.name).links().first().copied();
        if self.parameter == type_key {
            let labels: Vec<_> = self.values.iter().map(ToString::to_string).collect();
            return Ok(Some(Box::new(move |record| {
                link(record)
                    .is_some_and(|link| labels.iter().any(|label| label == link.model.label))
            })));
        }
        if split_lookup(self.parameter).0 == id_key {
            return numeric(self.parameter, self.values, move |record| {
                Some(link(record)?.id)
            });
        }
        targets
            .iter()
            .find_map(|target| {
                self.related(from_ref(&field.name), &target.class.to_lowercase(), target)
                    .transpose()
            })
            .transpose()
    }

    fn last(&self) -> &str {
        self.values.last().copied().unwrap_or_default()
    }

    fn not_a_choice(&self, value: &str) -> Refusal {
        let message =
            format!("Select a valid choice. {value} is not one of the available choices.");
        FieldErrors::one(self.parameter, message).into()
    }
}
