//! One argument: what it may hold, and which of NetBox's fields it stands for.

use crate::record::{CUSTOM_FIELD, Fields, Model, Record, Tags, as_text};
use ipnet::IpNet;
use serde_json::{Value as Json, json};
use underpin_executor::Problem;
use underpin_values::{Type, Value};

pub(crate) const DESCRIPTION_LIMIT: usize = 200;
const DNS_NAME_LIMIT: usize = 255;

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) argument: &'static str,
    /// Its name in NetBox.
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    Required,
    Optional,
    /// Optional, and this text if it is left out.
    Defaults(&'static str),
    /// Optional, and taken from the parent if it is left out.
    Inherited,
    Computed,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// Of at most this many characters.
    Text(usize),
    DnsName,
    Choice(&'static [&'static str]),
    Flag,
    /// From zero up to this.
    Integer(u64),
    /// A host with its mask.
    Address,
    Network,
    Reference(&'static Model),
    /// A reference held in `<name>_type` and `<name>_id`, where the type is this.
    Generic(&'static str, &'static Model),
    Tags,
    CustomFields,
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
        }
    }

    pub(crate) const fn stored_as(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(crate) const fn used(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    pub(crate) fn ty(&self) -> Type {
        match self.kind {
            Kind::Text(_) | Kind::DnsName | Kind::Choice(_) | Kind::Address | Kind::Network => {
                Type::String
            }
            Kind::Flag => Type::Bool,
            Kind::Integer(_) | Kind::Reference(_) | Kind::Generic(..) => Type::Number,
            Kind::Tags => Type::set(Type::String),
            Kind::CustomFields => Type::map(Type::String),
            Kind::Derived(ty, _) => ty(),
        }
    }

    pub(crate) fn referenced(&self) -> Option<&'static Model> {
        match self.kind {
            Kind::Reference(model) | Kind::Generic(_, model) => Some(model),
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
        let rule = match self.kind {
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
            _ if value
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
            (_, Usage::Defaults(default)) if text.is_empty() => fields.set(self.name, default),
            (Kind::Text(_), _) => fields.set(self.name, text),
            (Kind::DnsName, _) => fields.set(self.name, text.to_lowercase()),
            (Kind::Choice(_), _) => {
                fields.set(self.name, Some(text).filter(|text| !text.is_empty()))
            }
            (Kind::Flag, _) => fields.set(self.name, value.as_bool().unwrap_or(false)),
            (Kind::Integer(_) | Kind::Reference(_), _) => fields.set(self.name, number),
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
            (Kind::Derived(..), _) => {}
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
            Kind::Integer(_) | Kind::Reference(_) => json.as_u64().into(),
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
            Kind::Derived(ty, _) => Value::null(ty()),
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
