//! Credentials of an executor's own, and when a submitter's files get to use them.
//!
//! Invariant: they are used whole or not at all. With them, the endpoint and the way there are the
//! executor's too, and of the submitter's settings only the dialect's `preferences` count.

use crate::cells::NoStore;
use crate::contract::Equipped;
use crate::secrets::Secrets;
use crate::service::Provider;
use crate::{Cells, Dialect, Executor, Problem, Settings};
use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, sync::Arc};
use underpin_values::Value;
use url::Url;

/// The part that a provider's settings play in a login. Any setting that is not named here is
/// taken to affect where credentials go, as a proxy or a CA does.
#[derive(Clone, Copy, Debug)]
pub struct Login {
    pub endpoint: &'static str,
    /// Whoever sets one of these brings credentials of their own.
    pub secrets: &'static [&'static str],
    /// Who logs in.
    pub account: &'static [&'static str],
    /// What a submitter may choose while using the executor's credentials.
    pub preferences: &'static [&'static str],
}

/// The settings in an executor's own environment. They include an endpoint.
pub(crate) struct Held {
    login: Login,
    settings: Settings,
}

/// The variables that an executor's providers read.
pub fn provider_variables(executor: &dyn Executor) -> BTreeSet<String> {
    let fallbacks = executor
        .dialects()
        .into_iter()
        .flat_map(|dialect| dialect.fallbacks);
    fallbacks.map(|(_, variable)| variable).collect()
}

/// The same executor, holding what these [`provider_variables`] say, and the files that they name.
pub async fn with_credentials(
    executor: Arc<dyn Executor>,
    environment: &BTreeMap<String, String>,
) -> Result<Arc<dyn Executor>, Problem> {
    let mut dialects = executor.dialects();
    for dialect in &mut dialects {
        let Some(held) = Held::read(dialect, environment)? else {
            continue;
        };
        if held.has_credentials() {
            // This sends nothing, and finds a mistake before any user meets it.
            let connected = executor.connect(&held.settings).await;
            let secrets = Secrets::of_settings(&held.settings.values);
            connected.map_err(|problem| secrets.scrubbed(problem))?;
        }
        dialect.held = Some(Arc::new(held));
    }
    Ok(Arc::new(Equipped { executor, dialects }))
}

impl Held {
    fn read(
        dialect: &Dialect,
        environment: &BTreeMap<String, String>,
    ) -> Result<Option<Self>, Problem> {
        let Some(login) = dialect.login else {
            return Ok(None);
        };
        let mut provider = Provider::empty(dialect);
        for (setting, name) in &dialect.fallbacks {
            let Some(text) = environment.get(name) else {
                continue;
            };
            if dialect.file_settings.contains(setting) {
                let contents = std::fs::read(text).map_err(|error| {
                    Problem::error(format!("cannot read the file that {name} names: {error}"))
                })?;
                provider.files.insert(setting.clone(), contents);
            }
            provider.environment.insert(name.clone(), text.clone());
        }
        let settings = Settings::submitted(dialect, &provider, &Cells(Arc::new(NoStore)))?;
        let held = Self { login, settings };
        if held.settings.text(login.endpoint).is_some() {
            Ok(Some(held))
        } else if held.has_credentials() {
            let name = dialect.variable_of(login.endpoint).unwrap_or_default();
            Err(
                Problem::error("there is no endpoint beside the credentials")
                    .hint(format!("set {name} to the one place where they may go")),
            )
        } else {
            Ok(None)
        }
    }

    pub(crate) fn has_credentials(&self) -> bool {
        self.login.has_secret_in(&self.settings)
    }

    /// What a submitter's settings come to at this executor.
    pub(crate) fn complete(
        &self,
        dialect: &Dialect,
        mut submitted: Settings,
    ) -> Result<Settings, Problem> {
        if self.has_credentials() && !self.login.has_secret_in(&submitted) {
            self.admit(dialect, &submitted)?;
            return Ok(self.lend(dialect, submitted));
        }
        let endpoint = self.login.endpoint;
        if submitted.text(endpoint).is_none() {
            let own = self.settings.get(endpoint).clone();
            submitted.values = submitted.values.with(endpoint, own);
        }
        Ok(submitted)
    }

    /// Refuses settings that mean another system or account, rather than act in the wrong one.
    fn admit(&self, dialect: &Dialect, submitted: &Settings) -> Result<(), Problem> {
        let endpoint = self.login.endpoint;
        let own = self.settings.text(endpoint).and_then(normal);
        let place = own.as_ref().map(public).unwrap_or_default();
        let refuse = |setting: &str, noun: &str| {
            Problem::error(format!(
                "`{setting}` names another {noun} than the deployment's, and comes without credentials"
            ))
            .detail(format!(
                "The deployment's credentials are for one account at {place}, and go nowhere else."
            ))
            .hint(format!(
                "give the provider credentials of your own, or leave {} unset",
                dialect.spellings(setting)
            ))
            .at(setting)
        };
        if let Some(named) = submitted.text(endpoint)
            && normal(named) != own
        {
            return Err(refuse(endpoint, "endpoint"));
        }
        for setting in self.login.account {
            let own = self.settings.text(setting).unwrap_or_default();
            if let Some(named) = submitted.text(setting)
                && !named.trim().eq_ignore_ascii_case(own.trim())
            {
                return Err(refuse(setting, "account"));
            }
        }
        Ok(())
    }

    fn lend(&self, dialect: &Dialect, mut settings: Settings) -> Settings {
        let submitted = std::mem::replace(&mut settings.values, self.settings.values.clone());
        settings.files = BTreeMap::clone(&self.settings.files);
        for (setting, value) in submitted.entries() {
            let (name, own) = (setting.as_str(), self.settings.get(setting));
            let is_default = own.is_null() && value.as_bool() == Some(false);
            if is_unset(value) || is_default || value.same_data(own) {
                continue;
            }
            if self.login.preferences.contains(&name) {
                settings.values = settings.values.with(name, value.clone());
            } else if dialect.variable_of(name).is_some()
                && name != self.login.endpoint
                && !self.login.account.contains(&name)
            {
                let warning = Problem::warning(format!("`{name}` is ignored"))
                    .detail("The deployment's credentials travel only as its operator has set up.")
                    .hint(format!(
                        "leave {} unset, or give the provider credentials of your own",
                        dialect.spellings(name)
                    ));
                settings.warnings.push(warning.at(name));
            }
        }
        settings.is_lent = true;
        settings
    }
}

impl Login {
    fn has_secret_in(&self, settings: &Settings) -> bool {
        let is_set = |secret: &&str| settings.text(secret).is_some();
        self.secrets.iter().any(is_set)
    }
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Held").finish_non_exhaustive()
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null()
        || value.as_str() == Some("")
        || value.as_entries().is_some_and(BTreeMap::is_empty)
}

/// Equal for spellings of one endpoint. Only the executor's own spelling is ever used.
fn normal(text: &str) -> Option<Url> {
    let scheme = if text.contains("://") { "" } else { "https://" };
    let mut url = Url::parse(&format!("{scheme}{}", text.trim())).ok()?;
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&path);
    Some(url)
}

fn public(url: &Url) -> String {
    let path = url.path().trim_end_matches('/');
    format!("{}{path}", url.origin().ascii_serialization())
}

#[cfg(test)]
mod tests;
