//! The provider block.

use std::time::Duration;

use itertools::Itertools;
use underpin_executor::{Dialect, Problem, Settings};
use underpin_values::{Schema, Type};
use url::Url;

use super::Telmate;
use crate::api::{Connection, Login};
use crate::dialect::NAMESAKES;

pub(super) fn with_settings(mut dialect: Dialect, telmate: Telmate) -> Dialect {
    let settings = [
        ("pm_api_url", Type::String, Some("PM_API_URL")),
        ("pm_api_token_id", Type::String, Some("PM_API_TOKEN_ID")),
        (
            "pm_api_token_secret",
            Type::String,
            Some("PM_API_TOKEN_SECRET"),
        ),
        ("pm_user", Type::String, Some("PM_USER")),
        ("pm_password", Type::String, Some("PM_PASS")),
        ("pm_otp", Type::String, Some("PM_OTP")),
        ("pm_tls_insecure", Type::Bool, Some("PM_TLS_INSECURE")),
        ("pm_timeout", Type::Number, Some("PM_TIMEOUT")),
        ("pm_parallel", Type::Number, None),
        ("pm_http_headers", Type::String, Some("PM_HTTP_HEADERS")),
        ("pm_proxy_server", Type::String, Some("PM_PROXY")),
        // These steer only the provider's own log and parser.
        ("pm_debug", Type::Bool, None),
        ("pm_log_enable", Type::Bool, None),
        ("pm_log_file", Type::String, None),
        ("pm_log_levels", Type::map(Type::String), None),
        ("pm_dangerously_ignore_unknown_attributes", Type::Bool, None),
    ];
    let mut schema = Schema::new();
    for (name, ty, variable) in settings {
        schema = schema.optional(name, ty);
        if let Some(variable) = variable {
            dialect = dialect.variable(name, variable);
        }
    }
    if let Telmate::Three(_) = telmate {
        // A plan always checks the privileges that its own steps need, and no others.
        schema = schema
            .optional("pm_minimum_permission_check", Type::Bool)
            .optional("pm_minimum_permission_list", Type::list(Type::String));
    }
    let secrets = [
        "pm_api_token_secret",
        "pm_password",
        "pm_otp",
        "pm_http_headers",
        "pm_proxy_server",
    ];
    dialect
        .settings(secrets.into_iter().fold(schema, Schema::sensitive))
        .other_variable(NAMESAKES)
        .login(underpin_executor::Login {
            endpoint: "pm_api_url",
            secrets: &["pm_api_token_secret", "pm_password"],
            account: &["pm_api_token_id", "pm_user"],
            preferences: &["pm_timeout", "pm_parallel"],
        })
}

pub(crate) fn connection(settings: &Settings) -> Result<Connection, Problem> {
    let url = url(settings.require("pm_api_url")?)?;
    let login = login(settings)?;
    Ok(Connection {
        insecure: settings.get("pm_tls_insecure").as_bool().unwrap_or(false),
        proxy: settings.text("pm_proxy_server").map(str::to_owned),
        headers: headers(settings.text("pm_http_headers"))?,
        task_timeout: Duration::from_secs(positive(settings, "pm_timeout", 1200)?.into()),
        parallel: positive(settings, "pm_parallel", 4)?,
        ..Connection::new(url, login)
    })
}

fn url(text: &str) -> Result<Url, Problem> {
    let is_api = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.path().trim_end_matches('/').ends_with("/api2/json")
    };
    Url::parse(text.trim()).ok().filter(is_api).ok_or_else(|| {
        Problem::error("`pm_api_url` is not the URL of a Proxmox API")
            .hint("it looks like https://host:8006/api2/json")
            .at("pm_api_url")
    })
}

fn login(settings: &Settings) -> Result<Login, Problem> {
    let misspelt = |setting: &str, form: &str| {
        Problem::error(format!("`{setting}` must have the form {form}")).at(setting)
    };
    let complete = |a, b| settings.text(a).and(settings.text(b)).is_some();
    let has_password = complete("pm_user", "pm_password");
    match (settings.text("pm_api_token_id"), settings.text("pm_user")) {
        (Some(id), _) if complete("pm_api_token_id", "pm_api_token_secret") || !has_password => {
            if !id.contains('@') || !id.contains('!') {
                return Err(misspelt("pm_api_token_id", "user@realm!name"));
            }
            let secret = settings.require("pm_api_token_secret")?.trim().to_owned();
            Ok(Login::Token {
                id: id.trim().to_owned(),
                secret,
            })
        }
        (_, Some(user)) if !user.contains('@') => Err(misspelt("pm_user", "user@realm")),
        (_, Some(user)) => Ok(Login::Password {
            user: user.to_owned(),
            password: settings.require("pm_password")?.to_owned(),
            otp: settings.text("pm_otp").map(str::to_owned),
        }),
        (_, None) => Err(
            Problem::error("the Proxmox provider has no credentials").hint(
                "export PM_API_TOKEN_ID and PM_API_TOKEN_SECRET, or PM_USER and PM_PASS, \
             or set them in the provider block",
            ),
        ),
    }
}

fn headers(list: Option<&str>) -> Result<Vec<(String, String)>, Problem> {
    let items = list.into_iter().flat_map(|list| list.split(','));
    let items = items.map(|item| item.trim().to_owned()).collect_vec();
    if !items.len().is_multiple_of(2) {
        let problem = Problem::error("`pm_http_headers` must have the form name,value,name,value");
        return Err(problem.at("pm_http_headers"));
    }
    Ok(items.into_iter().tuples().collect())
}

fn positive(settings: &Settings, name: &str, default: u32) -> Result<u32, Problem> {
    let value = settings.get(name);
    if value.is_null() {
        return Ok(default);
    }
    let number = value.as_u64().and_then(|number| u32::try_from(number).ok());
    number.filter(|number| *number > 0).ok_or_else(|| {
        Problem::error(format!("`{name}` must be a whole number of at least 1")).at(name)
    })
}
