//! The provider block.

use std::sync::Arc;

use serde::Deserialize;
use underpin_executor::{Dialect, Login, Problem, Settings};
use underpin_values::{Nesting, Schema, Type};
use url::Url;

use crate::Cloud;
use crate::api::{Client, Credentials};

const API_TOKEN_FILE: &str = "api_token_file";
const SERVICE_ACCOUNT_FILE: &str = "service_account_token_file";

pub(crate) fn with_settings(mut dialect: Dialect) -> Dialect {
    let settings = [
        ("url", Type::String, Some("VCD_URL")),
        ("org", Type::String, Some("VCD_ORG")),
        ("vdc", Type::String, Some("VCD_VDC")),
        ("sysorg", Type::String, Some("VCD_SYS_ORG")),
        ("auth_type", Type::String, Some("VCD_AUTH_TYPE")),
        ("user", Type::String, Some("VCD_USER")),
        ("password", Type::String, Some("VCD_PASSWORD")),
        ("token", Type::String, Some("VCD_TOKEN")),
        ("api_token", Type::String, Some("VCD_API_TOKEN")),
        (API_TOKEN_FILE, Type::String, Some("VCD_API_TOKEN_FILE")),
        (
            SERVICE_ACCOUNT_FILE,
            Type::String,
            Some("VCD_SA_TOKEN_FILE"),
        ),
        (
            "allow_unverified_ssl",
            Type::Bool,
            Some("VCD_ALLOW_UNVERIFIED_SSL"),
        ),
        (
            "import_separator",
            Type::String,
            Some("VCD_IMPORT_SEPARATOR"),
        ),
        // These matter only to a kind of login that is refused.
        ("saml_adfs_rpt_id", Type::String, None),
        ("saml_adfs_cookie", Type::String, None),
        // These steer only the provider's own warnings, retries and log.
        ("allow_api_token_file", Type::Bool, None),
        ("allow_service_account_token_file", Type::Bool, None),
        ("max_retry_timeout", Type::Number, None),
        ("logging", Type::Bool, None),
        ("logging_file", Type::String, None),
    ];
    let mut schema = Schema::new();
    for (name, ty, variable) in settings {
        schema = schema.optional(name, ty);
        if let Some(variable) = variable {
            dialect = dialect.variable(name, variable);
        }
    }
    // Always met: metadata that the files never declared is left alone.
    let rule = [
        "resource_type",
        "resource_name",
        "key_regex",
        "value_regex",
        "conflict_action",
    ];
    let rule = rule.into_iter().fold(Schema::new(), |rule, name| {
        rule.optional(name, Type::String)
    });
    schema = schema.block("ignore_metadata_changes", Nesting::Set, rule);
    let secrets = ["password", "token", "api_token", "saml_adfs_cookie"];
    dialect
        .settings(secrets.into_iter().fold(schema, Schema::sensitive))
        .file_setting(API_TOKEN_FILE)
        .file_setting(SERVICE_ACCOUNT_FILE)
        .login(Login {
            endpoint: "url",
            secrets: &[
                "password",
                "token",
                "api_token",
                API_TOKEN_FILE,
                SERVICE_ACCOUNT_FILE,
            ],
            account: &["user", "org", "sysorg"],
            preferences: &["vdc", "import_separator"],
        })
}

pub(crate) fn cloud(settings: &Settings) -> Result<Cloud, Problem> {
    let url = url(settings.require("url")?)?;
    let org = settings.require("org")?;
    let login_org = settings.text("sysorg").unwrap_or(org);
    let insecure = settings.get("allow_unverified_ssl").as_bool() == Some(true);
    Ok(Cloud {
        client: Arc::new(Client::new(
            url,
            login_org,
            credentials(settings)?,
            insecure,
        )?),
        default_org: org.to_owned(),
        default_vdc: settings.text("vdc").map(str::to_owned),
        import_separator: settings.text("import_separator").unwrap_or(".").to_owned(),
    })
}

fn url(text: &str) -> Result<Url, Problem> {
    let is_api = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.path().trim_end_matches('/') == "/api"
    };
    Url::parse(text.trim()).ok().filter(is_api).ok_or_else(|| {
        Problem::error("`url` is not the URL of a Cloud Director API")
            .hint("it looks like https://host/api")
            .at("url")
    })
}

fn credentials(settings: &Settings) -> Result<Credentials, Problem> {
    let token = |name| settings.require(name).map(|token| token.trim().to_owned());
    match settings.text("auth_type").unwrap_or("integrated") {
        "integrated" => {
            let tokens = [SERVICE_ACCOUNT_FILE, API_TOKEN_FILE, "api_token", "token"];
            if let Some(name) = tokens.into_iter().find(|name| settings.text(name).is_some()) {
                return Err(Problem::error(format!("`{name}` is set, but `auth_type` asks for a password"))
                    .hint(format!("set `auth_type = \"{name}\"`, or export VCD_AUTH_TYPE={name}")));
            }
            Ok(Credentials::Password {
                user: settings.require("user")?.to_owned(),
                password: settings.require("password")?.to_owned(),
            })
        }
        "token" => token("token").map(Credentials::Session),
        "api_token" => token("api_token").map(Credentials::ApiToken),
        API_TOKEN_FILE => token_in(settings, API_TOKEN_FILE).map(Credentials::ApiToken),
        SERVICE_ACCOUNT_FILE => token_in(settings, SERVICE_ACCOUNT_FILE).map(Credentials::ServiceAccount),
        other => Err(Problem::error(format!("`auth_type = {other:?}` is not supported"))
            .hint("use integrated, token, api_token, api_token_file or service_account_token_file")
            .at("auth_type")),
    }
}

fn token_in(settings: &Settings, setting: &str) -> Result<String, Problem> {
    #[derive(Deserialize)]
    struct TokenFile {
        refresh_token: String,
    }
    let path = settings.require(setting)?;
    let bytes = settings.file(setting).unwrap_or_default();
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let file = serde_json::from_slice::<TokenFile>(json).map_err(|_| {
        Problem::error(format!("cannot read a token from {path}"))
            .hint("the file must hold a JSON object with a `refresh_token`")
            .at(setting)
    })?;
    Ok(file.refresh_token)
}
