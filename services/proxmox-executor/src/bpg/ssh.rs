//! The provider's `ssh` block: how to reach a node for what the API cannot do.

use std::collections::BTreeMap;

use underpin_executor::{Dialect, Problem, Settings};
use underpin_values::{Nesting, Path, Schema, Type, Value};

use super::provider::{login, with_variable};
use crate::api::Login;

const AGENT_SOCKET: &str = "SSH_AUTH_SOCK";
const SECRETS: [&str; 3] = ["password", "private_key", "socks5_password"];

/// It has no `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub(crate) struct Ssh {
    pub(crate) username: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) private_key: Option<String>,
    pub(crate) agent: bool,
    pub(crate) agent_socket: Option<String>,
    pub(crate) agent_forwarding: bool,
    /// The proxy's address.
    pub(crate) socks5: Option<String>,
    /// A node that `nodes` does not list is found by its name, and not by asking the cluster.
    pub(crate) resolves_by_dns: bool,
    /// The address and port of a node, by its name.
    pub(crate) nodes: BTreeMap<String, (String, u16)>,
}

/// The variable for `ssh.x` fills a setting `ssh_x` that files cannot set. Only top-level settings
/// can be held by a deployed executor, and only they are kept out of messages.
pub(super) fn with_settings(mut dialect: Dialect, mut provider: Schema) -> Dialect {
    let with_variables = [
        ("username", Type::String, "SSH_USERNAME"),
        ("password", Type::String, "SSH_PASSWORD"),
        ("private_key", Type::String, "SSH_PRIVATE_KEY"),
        ("agent", Type::Bool, "SSH_AGENT"),
        ("agent_socket", Type::String, "SSH_AUTH_SOCK"),
        ("agent_forwarding", Type::Bool, "SSH_AGENT_FORWARDING"),
        ("socks5_server", Type::String, "SSH_SOCKS5_SERVER"),
        ("socks5_username", Type::String, "SSH_SOCKS5_USERNAME"),
        ("socks5_password", Type::String, "SSH_SOCKS5_PASSWORD"),
    ];
    let node = Schema::new()
        .required("name", Type::String)
        .required("address", Type::String)
        .optional("port", Type::Number);
    let mut block = Schema::new()
        .optional("node_address_source", Type::String)
        .block("node", Nesting::List, node);
    for (name, ty, variable) in with_variables {
        let fallback = format!("ssh_{name}");
        block = block.optional(name, ty.clone());
        provider = provider.computed(&fallback, ty);
        if SECRETS.contains(&name) {
            block = block.sensitive(name);
            provider = provider.sensitive(&fallback);
        }
        dialect = with_variable(dialect, &fallback, variable);
    }
    dialect
        .other_variable(AGENT_SOCKET)
        .settings(provider.bounded_block("ssh", Nesting::List, 0, Some(1), block))
}

/// The user and password that are left out are those of a password login to the API.
pub(crate) fn ssh(settings: &Settings) -> Result<Ssh, Problem> {
    let block = settings.get("ssh").elements().first().cloned();
    let block = block.unwrap_or_default();
    let path = Path::attribute("ssh").join(0);
    let variable = |name: &str| settings.get(&format!("ssh_{name}"));
    let text = |name: &str| {
        let own = block.get(name).as_str().filter(|text| !text.is_empty());
        let text = own.or(variable(name).as_str());
        text.map(str::to_owned)
    };
    let flag = |name: &str| {
        let own = block.get(name).as_bool();
        own.or(variable(name).as_bool()) == Some(true)
    };
    let (account, password) = match login(settings)? {
        Login::Password { user, password, .. } => {
            (user.split('@').next().map(str::to_owned), Some(password))
        }
        Login::Token { .. } | Login::Ticket { .. } => (None, None),
    };
    let resolves_by_dns = match block.get("node_address_source").as_str() {
        None | Some("" | "api") => false,
        Some("dns") => true,
        Some(_) => {
            let problem = Problem::error("`node_address_source` must be \"api\" or \"dns\"");
            return Err(problem.at_path(path.join("node_address_source")));
        }
    };
    let nodes = block.get("node").elements().iter().enumerate();
    let nodes = nodes.map(|(position, body)| node(body, &path.join("node").join(position)));
    Ok(Ssh {
        username: text("username").or(account),
        password: text("password").or(password),
        private_key: text("private_key"),
        agent: flag("agent"),
        agent_socket: text("agent_socket").or(settings.variable(AGENT_SOCKET).map(str::to_owned)),
        agent_forwarding: flag("agent_forwarding"),
        socks5: text("socks5_server"),
        resolves_by_dns,
        nodes: nodes.collect::<Result<_, _>>()?,
    })
}

fn node(body: &Value, block: &Path) -> Result<(String, (String, u16)), Problem> {
    let text = |name| body.get(name).as_str().unwrap_or_default().to_owned();
    let port = match body.get("port") {
        port if port.is_null() => Some(22),
        port => port.as_u64().and_then(|port| u16::try_from(port).ok()),
    };
    let port = port.filter(|port| *port > 0).ok_or_else(|| {
        Problem::error("`port` must be a whole number from 1 to 65535").at_path(block.join("port"))
    })?;
    Ok((text("name"), (text("address"), port)))
}
