//! The arguments of provisioners and their connections.

use std::sync::LazyLock;

use underpin_values::{Schema, Type, Value};

use super::{check, decode};
use crate::config::{ProvisionerBlock, Provisioning};
use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::eval::Evaluator;
use crate::source::Span;

const ONLY_FOR_WINRM: &str = "remove it: only WinRM reads it";

static CONNECTION: LazyLock<Schema> = LazyLock::new(|| {
    let texts = [
        "type",
        "host",
        "user",
        "timeout",
        "script_path",
        "certificate",
        "agent_identity",
        "host_key",
        "target_platform",
        "bastion_host",
        "bastion_host_key",
        "bastion_user",
        "bastion_certificate",
        "proxy_scheme",
        "proxy_host",
        "proxy_user_name",
    ];
    let secrets = [
        "password",
        "private_key",
        "bastion_password",
        "bastion_private_key",
        "proxy_user_password",
    ];
    let mut schema = Schema::new().optional("agent", Type::Bool);
    for name in texts {
        schema = schema.optional(name, Type::String);
    }
    for name in secrets {
        schema = schema.optional(name, Type::String).sensitive(name);
    }
    for name in ["port", "bastion_port", "proxy_port"] {
        schema = schema.optional(name, Type::Number);
    }
    for name in ["https", "insecure", "use_ntlm"] {
        schema = schema
            .optional(name, Type::Bool)
            .deprecated(name, ONLY_FOR_WINRM);
    }
    schema
        .optional("cacert", Type::String)
        .deprecated("cacert", ONLY_FOR_WINRM)
});

/// The schema, and the arguments of which exactly one must be set.
fn arguments_of(kind: &str) -> (Schema, &'static [&'static str]) {
    let (schema, strings) = (Schema::new(), || Type::list(Type::String));
    match kind {
        "local-exec" => (
            schema
                .required("command", Type::String)
                .optional("working_dir", Type::String)
                .optional("interpreter", strings())
                .optional("environment", Type::map(Type::String))
                .optional("quiet", Type::Bool),
            &["command"],
        ),
        "remote-exec" => (
            schema
                .optional("inline", strings())
                .optional("script", Type::String)
                .optional("scripts", strings()),
            &["inline", "script", "scripts"],
        ),
        _ => (
            schema
                .optional("source", Type::String)
                .optional("content", Type::String)
                .required("destination", Type::String),
            &["source", "content"],
        ),
    }
}

/// Checks the names of all arguments, and evaluates none.
pub(crate) fn check_provisioning(provisioning: &Provisioning, report: &mut Report) {
    for block in &provisioning.provisioners {
        let (schema, _) = arguments_of(block.kind);
        check(&block.body, &schema, block.kind, &block.header, report);
        // It may never run, if the resource exists or has no instances.
        if block.is_remote() && provisioning.connection_of(block).argument("host").is_none() {
            let warning = Diagnostic::warning("this provisioner will fail: it has no host");
            report.push(warning.at(&block.header).hint(SET_HOST));
        }
    }
    let own = provisioning
        .provisioners
        .iter()
        .flat_map(|block| &block.connection);
    for block in own.chain(&provisioning.connection) {
        check(
            &block.body,
            &CONNECTION,
            "connection",
            &block.header(),
            report,
        );
    }
}

const SET_HOST: &str = "set `host` in a `connection` block";

pub(crate) fn check_protocol(protocol: &Value, span: &Span) -> Outcome<()> {
    let error = match protocol.as_str() {
        None | Some("" | "ssh") => return Ok(()),
        Some("winrm") => span
            .error("WinRM connections are not supported")
            .hint("run OpenSSH on the machine, and set `type = \"ssh\"`"),
        Some(_) => span.error("the `type` of a connection must be \"ssh\""),
    };
    // A block on one line shares it with its password.
    Err(error
        .conceal_if(span.location().source.contains('{'))
        .into())
}

/// The provisioner's own arguments.
pub(crate) fn decode_arguments(
    evaluator: &mut Evaluator,
    block: &ProvisionerBlock,
) -> Result<Value, Vec<Diagnostic>> {
    let (schema, alternatives) = arguments_of(block.kind);
    let value = decode(evaluator, &block.body, &schema, &block.header)?;
    let set = alternatives.iter().map(|name| value.get(name));
    let set: Vec<&Value> = set.filter(|value| !value.is_null()).collect();
    if set.is_empty() || set.iter().filter(|value| !value.is_unknown()).count() > 1 {
        let names = alternatives.join("`, `");
        let summary = format!("`{}` needs exactly one of `{names}`", block.kind);
        return Err(vec![block.header.error(summary)]);
    }
    Ok(value)
}

/// All that a provisioner needs in order to run now: its arguments and its `connection`.
pub(crate) fn decode_provisioner(
    evaluator: &mut Evaluator,
    provisioning: &Provisioning,
    block: &ProvisionerBlock,
) -> Result<Value, Vec<Diagnostic>> {
    let arguments = decode_arguments(evaluator, block)?;
    let mut connection = Value::null(CONNECTION.implied_type());
    if block.is_remote() {
        let body = provisioning.connection_of(block);
        connection = decode(evaluator, &body, &CONNECTION, &block.header)?;
        if let Some(protocol) = body.argument("type") {
            check_protocol(connection.get("type"), &protocol.value.span)
                .map_err(|error| vec![*error])?;
        }
        let host = connection.get("host");
        if host.is_null() || host.as_str() == Some("") {
            return Err(vec![match body.argument("host") {
                Some(host) => host.value.span.error("the connection's `host` is empty"),
                None => block
                    .header
                    .error("this provisioner has no host")
                    .hint(SET_HOST),
            }]);
        }
    }
    let value = arguments.with("connection", connection);
    match value.unknown_paths().first() {
        Some(path) => {
            let name = path
                .first()
                .and_then(|step| step.name())
                .unwrap_or_default();
            let summary = format!("`{name}` is not known when this provisioner is to run");
            Err(vec![block.header.error(summary)])
        }
        None => Ok(value),
    }
}
