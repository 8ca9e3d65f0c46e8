//! One argument: what it may hold, and which of NetBox's fields it stands for.

use crate::record::{CUSTOM_FIELD, Fields, Model, Record, Tags, as_text};
use ipnet::IpNet;
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;
use underpin_executor::Problem;
use underpin_values::{Type, Value};

pub(crate) const DESCRIPTION_LIMIT: usize = 200;
const DNS_NAME_LIMIT: usize = 255;
const MEGABYTES_PER_GIGABYTE: f64 = 1000.0;
/// The most that NetBox's counts and sizes can hold.
pub(crate) const SIZE_LIMIT: u64 = i32::MAX as u64;

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) argument: &'static str,
    /// Its name in NetBox.
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) usage: Usage,
    /// NetBox cannot change it, so a change replaces the object.
    pub(crate) is_fixed: bool,
    /// What to write instead, if it is deprecated.
    pub(crate) advice: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    Required,
    Optional,
    /// Optional, and this if it is left out.
    Defaults(&'static str),
    /// Optional, and filled in by NetBox if it is left out.
    Inherited,
    Computed,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// Of at most this many characters.
    Text(usize),
    /// Text that passes the test, which the words describe.
    Pattern(fn(&str) -> bool, &'static str),
    DnsName,
    Mac,
    /// An object, which the files hold as JSON text.
    Document,
    Choice(&'static [&'static str]),
    Flag,
    /// From zero up to this.
    Integer(u64),
    /// From one up to this.
    Positive(u64),
    /// A count of processors, in hundredths.
    Processors,
    /// A size that NetBox holds in megabytes.
    Gigabytes,
    /// A list of one port.
    Port,
    Ports,
    /// A host with its mask.
    Address,
    Network,
    Reference(&'static Model),
    References(&'static Model),
    /// A reference held in `<name>_type` and `<name>_id`, where the type is this.
    Generic(&'static str, &'static Model),
    Tags,
    CustomFields,
    /// The provider accepts it, and sends it nowhere.
    Inert(fn() -> Type),
    /// Only ever read: its type, and how to find it in the object that NetBox returned.
    Derived(fn() -> Type, fn(&Json) -> Value),
}

impl Field {
    /// An optional argument that NetBox knows by the same name.
    pub(crate) const fn new(argument: &'static str, kind: Kind) -> Self {
        Self {
            argument,
            name: argument,
            kind,
            usage: Usage::Optional,
            is_fixed: false,
            advice: None,
        }
    }

    pub(crate) const fn stored_as(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(crate) const fn used(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    pub(crate) const fn fixed(self) -> Self {
        Self {
            is_fixed: true,
            ..self
        }
    }

    pub(crate) const fn deprecated(self, advice: &'static str) -> Self {
        Self {
            advice: Some(advice),
            ..self
        }
    }

    pub(crate) fn ty(&self) -> Type {
        match self.kind {
            Kind::Text(_) | Kind::DnsName | Kind::Choice(_) | Kind::Address | Kind::Network => {
                Type::String
            }
            Kind::Pattern(..) | Kind::Mac | Kind::Document => Type::String,
            Kind::Positive(_) | Kind::Processors | Kind::Gigabytes | Kind::Port => Type::Number,
            Kind::Ports | Kind::References(_) => Type::set(Type::Number),
            Kind::Flag => Type::Bool,
            Kind::Integer(_) | Kind::Reference(_) | Kind::Generic(..) => Type::Number,
            Kind::Tags => Type::set(Type::String),
            Kind::CustomFields => Type::map(Type::String),
            Kind::Derived(ty, _) | Kind::Inert(ty) => ty(),
        }
    }

    pub(crate) fn referenced(&self) -> Option<&'static Model> {
        match self.kind {
            Kind::Reference(model) | Kind::References(model) | Kind::Generic(_, model) => {
                Some(model)
            }
            _ => None,
        }
    }

    /// As in the provider, an empty text or an id of zero is the same as no value.
    pub(crate) fn is_set(&self, value: &Value) -> bool {
        let is_no_id = self.referenced().is_some() && value.as_u64() == Some(0);
        !value.is_null() && value.as_str() != Some("") && !is_no_id
    }

    /// Refuses what NetBox would.
    pub(crate) fn check(&self, value: &Value) -> Result<(), Problem> {
        if !self.is_set(value) && self.usage == Usage::Required {
            return Err(
                Problem::error(format!("`{}` must have a value", self.argument)).at(self.argument),
            );
        }
        if !self.is_set(value) || !value.is_wholly_known() {
            return Ok(());
        }
        let text = value.as_str().unwrap_or_default().trim();
        let is_within = |limit| value.as_u64().is_some_and(|number| number <= limit);
        let is_positive = |value: &Value, limit| {
            value
                .as_u64()
                .is_some_and(|number| (1..=limit).contains(&number))
        };
        let are_positive = |limit| {
            value
                .elements()
                .iter()
                .all(|element| is_positive(element, limit))
        };
        let rule = match self.kind {
            Kind::Pattern(test, words) if !test(text) => format!("be {words}"),
            Kind::Mac if mac(text).is_none() => {
                "be a MAC address, such as 02:00:00:00:00:01".to_owned()
            }
            Kind::Document if document(text).is_none() => {
                "be a JSON object, such as `jsonencode` makes".to_owned()
            }
            Kind::Positive(limit) if !is_positive(value, limit) => {
                format!("be a whole number from 1 to {limit}")
            }
            Kind::Processors if !decimal(value).is_some_and(is_processor_count) => {
                "be from 0.01 to 9999.99, with at most two decimals".to_owned()
            }
            Kind::Gigabytes if megabytes(value).is_none() => {
                format!("be from 0 to {}", SIZE_LIMIT / 1000)
            }
            Kind::Port if !is_positive(value, u16::MAX.into()) => {
                "be a port from 1 to 65535".to_owned()
            }
            Kind::Ports if value.elements().is_empty() || !are_positive(u16::MAX.into()) => {
                "hold one or more ports from 1 to 65535".to_owned()
            }
            Kind::References(_) if !are_positive(i64::MAX as u64) => {
                "hold only NetBox ids".to_owned()
            }
            Kind::Text(limit) if text.chars().count() > limit => {
                format!("hold at most {limit} characters")
            }
            Kind::DnsName if !is_dns_name(text) => {
                format!(
                    "be a DNS name of letters, digits, `-` and `_`, at most {DNS_NAME_LIMIT} long"
                )
            }
            Kind::Choice(choices) if !choices.contains(&text) => {
                format!("be one of {}", choices.join(", "))
            }
            Kind::Integer(limit) if !is_within(limit) => {
                format!("be a whole number from 0 to {limit}")
            }
            Kind::Reference(_) | Kind::Generic(..) if !is_within(i64::MAX as u64) => {
                "be a NetBox id".to_owned()
            }
            Kind::Address | Kind::Network => match text.parse::<IpNet>() {
                Err(_) => "be in CIDR form, with a mask such as /24".to_owned(),
                Ok(net) if net.prefix_len() == 0 => "have a mask longer than /0".to_owned(),
                Ok(net) if matches!(self.kind, Kind::Network) && net != net.trunc() => {
                    format!(
                        "be a network without host bits, here {}",
                        Value::from(net.trunc().to_string()).marked_if(value.is_sensitive())
                    )
                }
                Ok(_) => return Ok(()),
            },
            Kind::Tags
                if value
                    .elements()
                    .iter()
                    .any(|tag| tag.as_str().is_none_or(str::is_empty)) =>
            {
                "hold no null or empty element".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Problem::error(format!("`{}` must {rule}", self.argument))
            .detail(format!("it is {value}"))
            .at(self.argument))
    }

    /// NetBox's fields for a known value, in the form in which NetBox will return them.
    pub(crate) fn encode(&self, value: &Value) -> Fields {
        let mut fields = Fields::default();
        let text = value.as_str().unwrap_or_default().trim();
        let number = value.as_u64().filter(|_| self.is_set(value));
        match (self.kind, self.usage) {
            (_, Usage::Defaults(default)) if !self.is_set(value) => match self.ty() {
                Type::String => fields.set(self.name, default),
                _ => fields.set(self.name, default.parse::<Json>().ok()),
            },
            (Kind::Text(_) | Kind::Pattern(..), _) => fields.set(self.name, text),
            (Kind::Mac, _) => fields.set(self.name, mac(text)),
            (Kind::Document, _) => fields.set(self.name, document(text)),
            (Kind::Processors, _) => fields.set(self.name, decimal(value)),
            (Kind::Gigabytes, _) => fields.set(self.name, megabytes(value)),
            (Kind::Port, _) => fields.set(self.name, Vec::from_iter(number)),
            (Kind::Ports | Kind::References(_), _) => {
                let numbers: BTreeSet<_> =
                    value.elements().iter().filter_map(Value::as_u64).collect();
                fields.set(self.name, json!(numbers));
            }
            (Kind::DnsName, _) => fields.set(self.name, text.to_lowercase()),
            (Kind::Choice(_), _) => {
                fields.set(self.name, Some(text).filter(|text| !text.is_empty()))
            }
            (Kind::Flag, _) => fields.set(self.name, value.as_bool().unwrap_or(false)),
            (Kind::Integer(_) | Kind::Positive(_) | Kind::Reference(_), _) => {
                fields.set(self.name, number)
            }
            (Kind::Address | Kind::Network, _) => {
                fields.set(
                    self.name,
                    text.parse::<IpNet>().ok().map(|net| net.to_string()),
                );
            }
            (Kind::Generic(label, _), _) => {
                fields.set(&format!("{}_type", self.name), number.map(|_| label));
                fields.set(&format!("{}_id", self.name), number);
            }
            (Kind::Tags, _) => fields.set(self.name, json!(tags(value))),
            (Kind::CustomFields, _) => {
                for (name, value) in value.entries() {
                    fields.set(&format!("{CUSTOM_FIELD}{name}"), value.as_str());
                }
            }
            (Kind::Derived(..) | Kind::Inert(_), _) => {}
        }
        fields
    }

    /// The fields that take a value away again.
    pub(crate) fn erase(&self, value: &Value) -> Fields {
        match self.kind {
            Kind::CustomFields => Fields::default().named_by(&self.encode(value)),
            _ => self.encode(&Value::NULL),
        }
    }

    pub(crate) fn decode(&self, fields: &Fields) -> Value {
        let json = fields.get(self.name);
        match self.kind {
            Kind::Text(_) | Kind::DnsName | Kind::Choice(_) | Kind::Address | Kind::Network => {
                as_text(json).into()
            }
            Kind::Flag => json.as_bool().unwrap_or(false).into(),
            Kind::Pattern(..) | Kind::Mac | Kind::Document => as_text(json).into(),
            Kind::Integer(_) | Kind::Positive(_) | Kind::Reference(_) => json.as_u64().into(),
            Kind::Processors => number(json.as_f64()),
            Kind::Gigabytes => number(json.as_f64().map(|size| size / MEGABYTES_PER_GIGABYTE)),
            Kind::Port => json[0].as_u64().filter(|_| json[1].is_null()).into(),
            Kind::Ports | Kind::References(_) => {
                let numbers = json.as_array().into_iter().flatten();
                Value::set(Type::Number, numbers.map(|number| number.as_u64().into()))
            }
            Kind::Generic(label, _) => {
                let id = fields.get(&format!("{}_id", self.name)).as_u64();
                id.filter(|_| fields.text(&format!("{}_type", self.name)) == label)
                    .into()
            }
            Kind::Tags => Value::string_set(fields.tags()),
            Kind::CustomFields => {
                let filled = fields.0.iter().filter(|(_, json)| !json.is_null());
                let custom = filled.filter_map(|(name, json)| {
                    Some((name.strip_prefix(CUSTOM_FIELD)?, as_text(json).into()))
                });
                Value::map(Type::String, custom)
            }
            Kind::Derived(ty, _) | Kind::Inert(ty) => Value::null(ty()),
        }
    }

    pub(crate) fn read(&self, record: &Record) -> Value {
        match self.kind {
            Kind::Derived(_, derive) => derive(&record.raw),
            _ => self.decode(&record.fields),
        }
    }
}

pub(crate) fn tags(value: &Value) -> Tags {
    value
        .elements()
        .iter()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

pub(crate) fn number(number: Option<f64>) -> Value {
    number.map_or(Value::null(Type::Number), |number| {
        Value::from_json(&number.into())
    })
}

fn decimal(value: &Value) -> Option<f64> {
    value.to_json().unwrap_or_default().as_f64()
}

fn is_processor_count(count: f64) -> bool {
    (0.01..10_000.0).contains(&count) && (count * 100.0).round() / 100.0 == count
}

fn megabytes(gigabytes: &Value) -> Option<u64> {
    let size = (decimal(gigabytes)? * MEGABYTES_PER_GIGABYTE).round();
    (0.0..=SIZE_LIMIT as f64)
        .contains(&size)
        .then_some(size as u64)
}

fn document(text: &str) -> Option<Json> {
    text.parse().ok().filter(Json::is_object)
}

/// As NetBox spells it.
fn mac(text: &str) -> Option<String> {
    let octets: Vec<_> = text.split([':', '-']).collect();
    let is_octet = |octet: &&str| octet.len() == 2 && octet.chars().all(|c| c.is_ascii_hexdigit());
    (octets.len() == 6 && octets.iter().all(is_octet)).then(|| octets.join(":").to_uppercase())
}

fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    let mut labels = text.strip_suffix('.').unwrap_or(text).split('.');
    text.len() <= DNS_NAME_LIMIT
        && labels
            .next()
            .is_some_and(|first| first == "*" || is_label(first))
        && labels.all(is_label)
}
