//! A `connection` block, with Terraform's defaults.

use super::{Transcript, text};
use jiff::SignedDuration;
use std::path::{Path, PathBuf};
use std::time::Duration;
use underpin_executor::{Machine, Problem};
use underpin_ssh::{Agent, Connection, Error, Server, Shell};
use underpin_values::Value;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) async fn open(
    machine: &Machine,
    block: &Value,
    transcript: &mut Transcript,
) -> Result<Connection, Problem> {
    if text(block, "proxy_host").is_some() {
        return Err(Problem::error("`proxy_host` is not supported").hint("use a `bastion_host`"));
    }
    let server = server(machine, block)?;
    let bastion = bastion(block, &server)?;
    let patience = timeout(block, transcript);
    let opened = Connection::open(&server, bastion.as_ref(), patience).await;
    opened.map_err(|error| match error {
        Error::NotStarted(cause) => {
            Problem::error(format!("no connection within {patience:?}: {cause}"))
                .hint("check the `connection` block, or raise its `timeout`")
        }
        Error::HostKey { .. } => Problem::error(error.to_string()).hint(
            "find out why before you change `host_key` or `bastion_host_key`: \
             this may be another machine",
        ),
        other => Problem::error(other.to_string()),
    })
}

pub(super) fn shell(block: &Value) -> Result<Shell, Problem> {
    match text(block, "target_platform") {
        None | Some("unix") => Ok(Shell::Posix),
        Some("windows") => Ok(Shell::Windows),
        Some(_) => Err(Problem::error(
            "`target_platform` must be \"unix\" or \"windows\"",
        )),
    }
}

fn server(machine: &Machine, block: &Value) -> Result<Server, Problem> {
    let owned = |name| text(block, name).map(str::to_owned);
    let no_host = || {
        Problem::error("the connection's `host` is empty")
            .hint("if it is a VM's address, check that the VM reports one")
    };
    Ok(Server {
        host: owned("host").ok_or_else(no_host)?,
        port: port(block, "port")?.unwrap_or(22),
        user: text(block, "user").unwrap_or("root").to_owned(),
        host_key: owned("host_key"),
        private_key: owned("private_key"),
        certificate: owned("certificate"),
        password: owned("password"),
        agent: agent(machine, block)?,
        shell: shell(block)?,
    })
}

/// What is not set is as for the server, except the host key.
fn bastion(block: &Value, server: &Server) -> Result<Option<Server>, Problem> {
    let owned = |name| text(block, name).map(str::to_owned);
    let Some(host) = owned("bastion_host") else {
        return Ok(None);
    };
    let server = server.clone();
    let (private_key, certificate) = match owned("bastion_private_key") {
        None => (server.private_key, server.certificate),
        own => (own, None),
    };
    Ok(Some(Server {
        host,
        port: port(block, "bastion_port")?.unwrap_or(server.port),
        user: owned("bastion_user").unwrap_or(server.user),
        host_key: owned("bastion_host_key"),
        private_key,
        certificate: owned("bastion_certificate").or(certificate),
        password: owned("bastion_password").or(server.password),
        agent: server.agent.map(|agent| Agent {
            forward: false,
            ..agent
        }),
        shell: Shell::Posix,
    }))
}

fn agent(machine: &Machine, block: &Value) -> Result<Option<Agent>, Problem> {
    let socket = machine.environment.get("SSH_AUTH_SOCK");
    match (
        block.get("agent").as_bool(),
        socket.filter(|it| !it.is_empty()),
    ) {
        (Some(false), _) | (None, None) => Ok(None),
        (Some(true), None) => Err(
            Problem::error("`agent` is true, but SSH_AUTH_SOCK is not set")
                .hint("start `ssh-agent`, or remove `agent`"),
        ),
        (_, Some(socket)) => Ok(Some(Agent {
            socket: machine.root.join(socket),
            preferred: text(block, "agent_identity").map(|path| local_path(machine, path)),
            forward: true,
        })),
    }
}

fn port(block: &Value, name: &str) -> Result<Option<u16>, Problem> {
    let Some(number) = block.get(name).as_number() else {
        return Ok(None);
    };
    match number.to_u64().and_then(|port| u16::try_from(port).ok()) {
        Some(0) => Ok(None),
        Some(port) => Ok(Some(port)),
        None => Err(Problem::error(format!("`{name}` must be from 1 to 65535"))),
    }
}

/// Terraform takes the default for one that it cannot read, so files with `timeout = 60` work.
fn timeout(block: &Value, transcript: &mut Transcript) -> Duration {
    let Some(text) = text(block, "timeout") else {
        return DEFAULT_TIMEOUT;
    };
    let parsed = text.parse::<SignedDuration>().ok();
    parsed.and_then(|it| it.try_into().ok()).unwrap_or_else(|| {
        transcript.push(b"(`timeout` is not a duration such as \"90s\", so it is 5 minutes)\n");
        DEFAULT_TIMEOUT
    })
}

/// From the root module, or with `~/` from the user's home.
pub(super) fn local_path(machine: &Machine, path: &str) -> PathBuf {
    match path.strip_prefix("~/").zip(machine.environment.get("HOME")) {
        Some((rest, home)) => Path::new(home).join(rest),
        None => machine.root.join(path),
    }
}
