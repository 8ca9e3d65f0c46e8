//! Turns a request body into a valid record, or into upstream's error messages.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::auth::{Action, Token};
use super::models::TAG;
use super::reply::{FieldErrors, plain, python_type};
use super::schema::{Change, Choices, Field, Format, Kind, Model};
use super::store::{Cell, Link, Record, Store};
use super::{custom, interfaces};

const NULL: &str = "This field may not be null.";
const BLANK: &str = "This field may not be blank.";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// POST and PUT. Required fields must be given; most others keep their values.
    Whole,
    /// Like `Whole`, for an item of an allocation, which is validated before any is saved.
    Allocated,
    /// PATCH.
    Partial,
}

/// Writes `body` over `record` and saves it, if the result is valid. Unknown keys are ignored.
pub(super) fn save(
    store: &mut Store,
    token: &Token,
    mut record: Record,
    body: &Value,
    extent: Extent,
) -> Result<Record, FieldErrors> {
    let body = as_object(body)?;
    let reader = Reader { store, token };
    let mut errors = FieldErrors::default();
    for field in record.model.fields {
        match reader.field(field, record.get(field.name), body, extent) {
            Ok(Some(cell)) => {
                record.cells.insert(field.name, cell);
            }
            Ok(None) => {}
            Err(found) => errors.0.extend(found.0),
        }
    }
    if record.model.field("custom_fields").is_some()
        && let Err(found) = custom::check_names(store, record.model, body)
    {
        errors.0.extend(found.0);
    }
    errors.into_result()?;
    (record.model.prepare)(store, &mut record, body)?;
    custom::write(store, &mut record, body, extent)?;
    check_unique(store, &record)?;
    (record.model.check)(store, &record)?;
    let before = store.get(record.link()).cloned();
    let after = store.save(record);
    let change = Change {
        before: before.as_ref(),
        after: &after,
        body,
    };
    (after.model.saved)(store, &change);
    Ok(store.get(after.link()).cloned().unwrap_or(after))
}

pub(super) fn as_object(body: &Value) -> Result<&Map<String, Value>, FieldErrors> {
    body.as_object().ok_or_else(|| {
        let found = python_type(body);
        FieldErrors::one(
            "__all__",
            format!("Invalid data. Expected a dictionary, but got {found}."),
        )
    })
}

/// Numbers may also be written as strings.
pub(super) fn integer(value: &Value) -> Result<i64, String> {
    let text = plain(value);
    let whole = text.trim().strip_suffix(".0").unwrap_or(text.trim());
    whole
        .parse()
        .map_err(|_| "A valid integer is required.".to_owned())
}

pub(super) fn list(value: &Value) -> Result<&[Value], String> {
    value.as_array().map(Vec::as_slice).ok_or_else(|| {
        let found = python_type(value);
        format!("Expected a list of items but got type \"{found}\".")
    })
}

/// An address without a mask stands for that one host.
pub(super) fn parse_net(text: &str) -> Option<IpNet> {
    text.parse()
        .ok()
        .or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

fn check_unique(store: &Store, record: &Record) -> Result<(), FieldErrors> {
    let mut errors = FieldErrors::default();
    for unique in record.model.unique {
        if store
            .all(record.model)
            .any(|other| unique.forbids(record, other))
        {
            errors.add(unique.reported_on, unique.message);
        }
    }
    errors.into_result()
}

struct Reader<'a> {
    store: &'a Store,
    token: &'a Token,
}

impl Reader<'_> {
    /// The field's new value, or `None` if the body leaves it alone.
    fn field(
        &self,
        field: &Field,
        current: &Cell,
        body: &Map<String, Value>,
        extent: Extent,
    ) -> Result<Option<Cell>, FieldErrors> {
        let cleared = field.cleared_by_put && extent != Extent::Partial;
        match (&field.kind, body.get(field.name)) {
            (Kind::Generic(targets), _) => {
                let current = current.links().first().filter(|_| !cleared);
                self.generic(field, targets, current, body).map(Some)
            }
            (_, Some(value)) => self
                .value(field, value)
                .map_err(|message| FieldErrors::one(field.name, message)),
            (_, None) if field.required && extent != Extent::Partial => {
                Err(FieldErrors::one(field.name, "This field is required."))
            }
            (_, None) => Ok(cleared.then_some(Cell::Null)),
        }
    }

    fn value(&self, field: &Field, value: &Value) -> Result<Option<Cell>, String> {
        let nullable = !field.required && field.initial() == Some(Cell::Null);
        let cell = match field.kind {
            Kind::Computed(_)
            | Kind::Derived(_)
            | Kind::Alias(_)
            | Kind::Count(_)
            | Kind::Generic(_) => return Ok(None),
            Kind::Unsimulated { .. } if value.is_null() || *value == json!([]) => return Ok(None),
            Kind::Unsimulated { .. } => return Err("The lab does not simulate this field.".into()),
            Kind::Choice { choices, .. } => choice(value, choices, nullable)?,
            _ if value.is_null() && nullable => Cell::Null,
            _ if value.is_null() => return Err(NULL.into()),
            Kind::CustomFields if value.is_object() => return Ok(None),
            Kind::CustomFields => {
                return Err("Invalid data format. Custom field data must be passed as a dictionary mapping field names to their values.".into());
            }
            Kind::Text {
                max_chars, format, ..
            } => Cell::Text(formatted(text(value, field.required, max_chars)?, format)?),
            Kind::Integer { min, max, .. } => Cell::Integer(bounded(integer(value)?, min, max)?),
            Kind::Boolean { .. } => Cell::Boolean(boolean(value)?),
            Kind::Prefix => Cell::Net(prefix(value)?),
            Kind::Address => Cell::Net(net(value, "address")?),
            Kind::Reference { target, .. } => Cell::Link(self.related(target, value)?),
            Kind::Tags => Cell::Links(self.many(&TAG, value)?),
            Kind::References(target) => Cell::Links(self.many(target, value)?),
            Kind::Json { read, .. } => Cell::json(&read(value)?),
        };
        Ok(Some(cell))
    }

    fn many(&self, model: &'static Model, value: &Value) -> Result<Vec<Link>, String> {
        let mut links = list(value)?
            .iter()
            .map(|item| self.related(model, item))
            .collect::<Result<Vec<_>, _>>()?;
        links.sort();
        links.dedup();
        Ok(links)
    }

    /// Finds an object by its id or by attributes. Only the latter needs permission to view it.
    fn related(&self, model: &'static Model, value: &Value) -> Result<Link, String> {
        let Value::Object(attributes) = value else {
            let id = integer(value).map_err(|_| {
                format!("Related objects must be referenced by numeric ID or by dictionary of attributes. Received an unrecognized value: {}", plain(value))
            })?;
            return self
                .store
                .get(Link { model, id })
                .map(Record::link)
                .ok_or_else(|| {
                    format!("Related object not found using the provided numeric ID: {id}")
                });
        };
        if let Some(unknown) = attributes
            .keys()
            .find(|key| *key != "id" && model.field(key).is_none())
        {
            return Err(format!("Cannot resolve keyword '{unknown}' into field."));
        }
        let mut found = self.store.all(model).filter(|record| {
            self.token.may(Action::View, model)
                && attributes
                    .iter()
                    .all(|(key, wanted)| plain(&record.column(key).to_json()) == plain(wanted))
        });
        let shown = value.to_string().replace("\":", "\": ").replace('"', "'");
        match (found.next(), found.next()) {
            (Some(record), None) => Ok(record.link()),
            (Some(_), Some(_)) => Err(format!(
                "Multiple objects match the provided attributes: {shown}"
            )),
            (None, _) => Err(format!(
                "Related object not found using the provided attributes: {shown}"
            )),
        }
    }

    fn generic(
        &self,
        field: &Field,
        targets: &[&'static Model],
        current: Option<&Link>,
        body: &Map<String, Value>,
    ) -> Result<Cell, FieldErrors> {
        let [type_key, id_key] = field.generic_keys();
        let model = match body.get(&type_key) {
            None => current.map(|link| link.model),
            Some(Value::Null) => None,
            Some(label) => Some(
                *targets
                    .iter()
                    .find(|model| label == model.label)
                    .ok_or_else(|| {
                        FieldErrors::one(
                            &type_key,
                            format!("Invalid content type: {}", plain(label)),
                        )
                    })?,
            ),
        };
        let id = match body.get(&id_key) {
            None => current.map(|link| link.id),
            Some(Value::Null) => None,
            Some(id) => Some(integer(id).map_err(|message| FieldErrors::one(&id_key, message))?),
        };
        match (model, id) {
            (None, None) if field.required => {
                let mut errors = FieldErrors::one(&type_key, "This field is required.");
                errors.add(&id_key, "This field is required.");
                Err(errors)
            }
            (None, None) => Ok(Cell::Null),
            (None, Some(_)) => Err(FieldErrors::one(&type_key, "This field cannot be null.")),
            (Some(model), None) => Err(FieldErrors::one(
                "__all__",
                format!("Please select a {}.", model.class.to_lowercase()),
            )),
            (Some(model), Some(id)) => match self.store.get(Link { model, id }) {
                Some(record) => Ok(Cell::Link(record.link())),
                None => Err(FieldErrors::one(
                    &id_key,
                    format!("Related object not found using the provided value: {id}."),
                )),
            },
        }
    }
}

fn text(value: &Value, required: bool, max_chars: usize) -> Result<String, String> {
    if !value.is_string() && !value.is_number() {
        return Err("Not a valid string.".into());
    }
    let text = plain(value).trim().to_owned();
    if required && text.is_empty() {
        Err(BLANK.into())
    } else if text.chars().count() > max_chars {
        Err(format!(
            "Ensure this field has no more than {max_chars} characters."
        ))
    } else if text.contains('\0') {
        Err("Null characters are not allowed.".into())
    } else {
        Ok(text)
    }
}

fn formatted(text: String, format: Format) -> Result<String, String> {
    let in_word = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    let is_label =
        |label: &str| !label.is_empty() && label.is_ascii() && label.chars().all(in_word);
    let is_dns_name = || {
        let mut labels = text.strip_suffix('.').unwrap_or(&text).split('.');
        labels
            .next()
            .is_some_and(|first| first == "*" || is_label(first))
            && labels.all(is_label)
    };
    let is_color = || text.len() == 6 && text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
    match format {
        Format::Slug if !text.chars().all(in_word) => {
            Err("Enter a valid \"slug\" consisting of letters, numbers, underscores or hyphens.".into())
        }
        Format::Color if !is_color() => Err("Enter a valid hexadecimal RGB color code.".into()),
        Format::DnsName if !text.is_empty() && !is_dns_name() => {
            Err("Only alphanumeric characters, asterisks, hyphens, periods, and underscores are allowed in DNS names".into())
        }
        Format::Mac => interfaces::parse_mac(&text).ok_or_else(|| format!("Invalid MAC address format: {text}")),
        Format::DnsName => Ok(text.to_lowercase()),
        _ => Ok(text),
    }
}

pub(super) fn bounded(number: i64, min: i64, max: i64) -> Result<i64, String> {
    if number < min {
        Err(format!(
            "Ensure this value is greater than or equal to {min}."
        ))
    } else if number > max {
        Err(format!("Ensure this value is less than or equal to {max}."))
    } else {
        Ok(number)
    }
}

fn boolean(value: &Value) -> Result<bool, String> {
    match plain(value).to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err("Must be a valid boolean.".into()),
    }
}

fn choice(value: &Value, choices: Choices, nullable: bool) -> Result<Cell, String> {
    if value.is_null() || value == "" {
        if nullable {
            Ok(Cell::Null)
        } else {
            Err(BLANK.into())
        }
    } else if value.is_object() || value.is_array() {
        Err(
            r#"Value must be passed directly (e.g. "foo": 123); do not use a dictionary or list."#
                .into(),
        )
    } else if choices.iter().any(|(choice, _)| value == choice) {
        Ok(Cell::Text(plain(value)))
    } else {
        Err(format!("{} is not a valid choice.", plain(value)))
    }
}

fn net(value: &Value, noun: &str) -> Result<IpNet, String> {
    let text = text(value, true, usize::MAX)?;
    parse_net(&text).ok_or_else(|| format!("Invalid IP {noun} format: {text}"))
}

fn prefix(value: &Value) -> Result<IpNet, String> {
    let net = net(value, "prefix")?;
    if net == net.trunc() {
        Ok(net)
    } else {
        Err(format!(
            "{net} is not a valid prefix. Did you mean {}?",
            net.trunc()
        ))
    }
}
