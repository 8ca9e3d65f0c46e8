//! The two types as the files and state see them.

use super::layout::Layout;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use underpin_executor::{Dialect, Object, Problem};
use underpin_values::{Schema, Type, Value};

pub(super) const POOL: &str = "underpin_ip_pool";
pub(super) const ADDRESS: &str = "underpin_ip_address";
const NAME_LENGTH_MAX: usize = 64;

pub(super) fn describe(dialect: Dialect) -> Dialect {
    let named = Schema::new().required("name", Type::String);
    let arguments = (named.clone())
        .required("cidr", Type::String)
        .optional("gateway", Type::String)
        .optional("reserved", Type::list(Type::String));
    let derived = |schema: Schema| {
        schema
            .computed("id", Type::String)
            .computed("prefix_length", Type::Number)
    };
    let lookup = derived(named)
        .computed("cidr", Type::String)
        .computed("gateway", Type::String)
        .computed("reserved", Type::list(Type::String))
        .computed("addresses", Type::map(Type::String));
    // With the whole pool in hand, any replica can plan against one that this plan makes or widens.
    let address = Schema::new()
        .required("pool", arguments.implied_type())
        .optional("description", Type::String)
        .computed("id", Type::String)
        .computed("address", Type::String)
        .computed("cidr", Type::String);
    dialect
        .source("underpin/builtin")
        .resource(POOL, derived(arguments))
        .resource(ADDRESS, address)
        .data_source(POOL, lookup)
}

/// `None` while it is unknown.
pub(super) fn name_of(pool: &Value) -> Result<Option<&str>, Problem> {
    let name = pool.get("name");
    if pool.is_unknown() || name.is_unknown() {
        return Ok(None);
    }
    checked(name.as_str().unwrap_or_default()).map(Some)
}

/// A name is part of its cells' keys, so it must not hold their separator.
pub(super) fn checked(name: &str) -> Result<&str, Problem> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=NAME_LENGTH_MAX).contains(&name.len()) && name.chars().all(is_plain) {
        return Ok(name);
    }
    Err(Problem::error(format!("`{name}` cannot name a pool"))
        .hint(format!(
            "use up to {NAME_LENGTH_MAX} letters, digits, dots, dashes and underscores"
        ))
        .at("name"))
}

/// What the pool records of an address's description. Other stacks can read it.
pub(super) fn label(config: &Value) -> &str {
    match config.get("description") {
        secret if secret.contains_sensitive() => "(sensitive)",
        description => description.as_str().unwrap_or_default(),
    }
}

/// Our proof of owning a pool, or an address in it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Deed {
    pub(super) pool: String,
    /// The marker of the step that made it.
    pub(super) owner: String,
}

impl Deed {
    pub(super) fn of(object: &Object) -> Result<Self, Problem> {
        object.private()?.ok_or_else(|| {
            Problem::error("state does not say which pool this belongs to")
                .hint("forget it with `underpin state rm`")
        })
    }

    pub(super) fn object(&self, attributes: Value) -> Object {
        Object::new(attributes).with_private(self)
    }
}

pub(super) fn pool_attributes(config: &Value, layout: Option<&Layout>) -> Value {
    let length = layout.map(|layout| Value::from(Some(layout.cidr.prefix_len())));
    config.with("id", config.get("name")).with(
        "prefix_length",
        length.unwrap_or(Value::unknown(Type::Number)),
    )
}

/// What is `None` is not known yet.
pub(super) fn address_attributes(config: &Value, held: Option<(&str, IpAddr)>) -> Value {
    let known = |text: Option<String>| text.map_or(Value::unknown(Type::String), Value::from);
    let network = config.get("pool").get("cidr").as_str();
    let network = network.and_then(|text| text.parse::<IpNet>().ok());
    let id = held.map(|(pool, address)| format!("{pool}/{address}"));
    let address = held.map(|(_, address)| address);
    let cidr = (address.zip(network)).map(|(ip, network)| format!("{ip}/{}", network.prefix_len()));
    config
        .with("id", known(id))
        .with("address", known(address.map(|ip| ip.to_string())))
        .with("cidr", known(cidr))
}
