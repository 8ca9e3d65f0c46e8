//! The provider block.

use std::ops::RangeInclusive;
use std::time::Duration;

use underpin_executor::{Dialect, Problem, Settings};
use underpin_values::{Schema, Type};
use url::Url;

use super::ssh;
use crate::api::{Connection, Login, VmId};

const TASK_TIMEOUT: Duration = Duration::from_secs(1800);

pub(super) fn with_settings(mut dialect: Dialect) -> Dialect {
    let with_variables = [
        ("endpoint", Type::String, "ENDPOINT"),
        ("api_token", Type::String, "API_TOKEN"),
        ("username", Type::String, "USERNAME"),
        ("password", Type::String, "PASSWORD"),
        ("otp", Type::String, "OTP"),
        ("auth_ticket", Type::String, "AUTH_TICKET"),
        (
            "csrf_prevention_token",
            Type::String,
            "CSRF_PREVENTION_TOKEN",
        ),
        ("insecure", Type::Bool, "INSECURE"),
        ("min_tls", Type::String, "MIN_TLS"),
    ];
    let mut schema = Schema::new()
        .optional("random_vm_ids", Type::Bool)
        .optional("random_vm_id_start", Type::Number)
        .optional("random_vm_id_end", Type::Number)
        // Where the provider stages an upload. Ours are not staged.
        .optional("tmp_dir", Type::String);
    for (name, ty, variable) in with_variables {
        schema = schema.optional(name, ty);
        dialect = with_variable(dialect, name, variable);
    }
    let secrets = [
        "api_token",
        "password",
        "otp",
        "auth_ticket",
        "csrf_prevention_token",
    ];
    let schema = secrets.into_iter().fold(schema, Schema::sensitive);
    ssh::with_settings(dialect, schema).login(underpin_executor::Login {
        endpoint: "endpoint",
        secrets: &["api_token", "password", "auth_ticket"],
        account: &["username"],
        preferences: &["random_vm_ids", "random_vm_id_start", "random_vm_id_end"],
    })
}

pub(super) fn with_variable(dialect: Dialect, setting: &str, variable: &str) -> Dialect {
    dialect
        .variable(setting, &format!("PROXMOX_VE_{variable}"))
        .variable(setting, &format!("PM_VE_{variable}"))
}

pub(crate) fn connection(settings: &Settings) -> Result<Connection, Problem> {
    let url = url(settings.require("endpoint")?)?;
    Ok(Connection {
        insecure: settings.get("insecure").as_bool().unwrap_or(false),
        task_timeout: TASK_TIMEOUT,
        needs_tls_1_3: needs_tls_1_3(settings)?,
        random_ids: random_ids(settings)?,
        ..Connection::new(url, login(settings)?)
    })
}

/// The provider discards the endpoint's path, so one that ends in `/api2/json` works too.
fn url(text: &str) -> Result<Url, Problem> {
    let endpoint = Url::parse(text.trim()).ok();
    let endpoint = endpoint.filter(|url| url.scheme() == "https");
    let api = endpoint.and_then(|url| url.join("/api2/json").ok());
    api.ok_or_else(|| {
        Problem::error("`endpoint` is not the HTTPS address of a Proxmox node")
            .hint("it looks like https://host:8006/")
            .at("endpoint")
    })
}

/// A token goes before a ticket, and a ticket before a password.
pub(super) fn login(settings: &Settings) -> Result<Login, Problem> {
    let misspelt = |setting: &str, form: &str| {
        Problem::error(format!("`{setting}` must have the form {form}")).at(setting)
    };
    if let Some(token) = settings.text("api_token") {
        let parts = token.trim().rsplit_once('=');
        let (id, secret) = parts
            .filter(|(id, secret)| id.contains('@') && id.contains('!') && !secret.is_empty())
            .ok_or_else(|| misspelt("api_token", "user@realm!name=secret"))?;
        return Ok(Login::Token {
            id: id.to_owned(),
            secret: secret.to_owned(),
        });
    }
    if let Some(ticket) = settings.text("auth_ticket") {
        return Ok(Login::Ticket {
            ticket: ticket.trim().to_owned(),
            csrf_token: settings.require("csrf_prevention_token")?.trim().to_owned(),
        });
    }
    match settings.text("username") {
        Some(user) if !user.contains('@') => Err(misspelt("username", "user@realm")),
        Some(user) => Ok(Login::Password {
            user: user.to_owned(),
            password: settings.require("password")?.to_owned(),
            otp: settings.text("otp").map(str::to_owned),
        }),
        None => Err(
            Problem::error("the Proxmox provider has no credentials").hint(
                "export PROXMOX_VE_API_TOKEN, or PROXMOX_VE_USERNAME and PROXMOX_VE_PASSWORD, \
                 or set them in the provider block",
            ),
        ),
    }
}

fn needs_tls_1_3(settings: &Settings) -> Result<bool, Problem> {
    match settings.text("min_tls").map(str::trim) {
        None | Some("1.3") => Ok(true),
        Some("1.0" | "1.1" | "1.2") => Ok(false),
        Some(_) => Err(Problem::error("`min_tls` must be 1.0, 1.1, 1.2 or 1.3").at("min_tls")),
    }
}

fn random_ids(settings: &Settings) -> Result<Option<RangeInclusive<VmId>>, Problem> {
    if settings.get("random_vm_ids").as_bool() != Some(true) {
        return Ok(None);
    }
    let bound = |name: &str, default, least: VmId| {
        let value = settings.get(name);
        let id = if value.is_null() {
            Some(default)
        } else {
            value.as_u64().and_then(|id| VmId::try_from(id).ok())
        };
        id.filter(|id| (least..=999_999_999).contains(id))
            .ok_or_else(|| {
                let rule = format!("`{name}` must be a whole number from {least} to 999999999");
                Problem::error(rule).at(name)
            })
    };
    let first = bound("random_vm_id_start", 10_000, 100)?;
    Ok(Some(first..=bound("random_vm_id_end", 99_999, first)?))
}
