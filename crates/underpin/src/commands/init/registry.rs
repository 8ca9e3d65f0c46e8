//! Finding a registry and logging in to it, and version 1 of the module registry protocol.

use std::collections::BTreeMap;

use itertools::Itertools;
use semver::Version;
use serde_json::Value;
use underpin_language::{Constraints, RemoteSource};
use url::Url;

use super::web::{Page, Web};
use crate::exit::{Context, Failure, Result};
use crate::submitter;
use crate::workspace::Workspace;

/// Where `terraform login` and `tofu login` keep tokens, below the home folder.
const LOGINS: &str = ".terraform.d/credentials.tfrc.json";

pub(super) struct Registry<'a> {
    web: &'a Web,
    token: Option<String>,
    /// Ends in a slash.
    base: Url,
}

impl<'a> Registry<'a> {
    /// `kind` is `module` or `provider`.
    pub(super) fn discover(
        web: &'a Web,
        workspace: &Workspace,
        host: &str,
        kind: &str,
    ) -> Result<Self> {
        let token = token_in_environment(workspace, host).or_else(|| login(workspace, host));
        let url = Url::parse(&format!("https://{host}/.well-known/terraform.json"));
        let page = web.get(&url.context("the host is not valid")?, token.as_deref())?;
        let base = page.json()[format!("{kind}s.v1")]
            .as_str()
            .and_then(|base| {
                page.url
                    .join(&format!("{}/", base.trim_end_matches('/')))
                    .ok()
            })
            .ok_or_else(|| Failure::new(format!("{host} is not a {kind} registry")))?;
        Ok(Self { web, token, base })
    }

    pub(super) fn newest(&self, path: &str, wanted: &Constraints) -> Result<Version> {
        let versions = self.versions(path)?;
        wanted.newest(versions.keys()).cloned().ok_or_else(|| {
            let latest = versions.keys().rev().take(5).join(", ");
            let refusal = Failure::new(match wanted.is_empty() {
                true => "the registry has no release of it".to_owned(),
                false => format!("the registry has no version that fits `{wanted}`"),
            });
            match latest.is_empty() {
                true => refusal,
                false => refusal
                    .detail(format!("The newest are {latest}."))
                    .hint("change `version`; a pre-release must be named exactly"),
            }
        })
    }

    pub(super) fn location(&self, path: &str, version: &Version) -> Result<RemoteSource> {
        let spelt = self.versions(path)?.remove(version);
        let spelt = spelt.unwrap_or_else(|| version.to_string());
        let referral = self.get(&format!("{path}/{spelt}/download"))?.referral()?;
        referral.ok_or_else(|| Failure::new("the registry does not say where the files are"))
    }

    fn versions(&self, path: &str) -> Result<BTreeMap<Version, String>> {
        let answer = self.get(&format!("{path}/versions"))?.json();
        versions_in(&answer["modules"][0]["versions"])
    }

    fn get(&self, path: &str) -> Result<Page> {
        self.web.get(&self.base.join(path)?, self.token.as_deref())
    }

    pub(super) fn find(&self, path: &str) -> Result<Option<Page>> {
        self.web.find(&self.base.join(path)?, self.token.as_deref())
    }
}

/// Each with the registry's own spelling, which may start with a `v`.
pub(super) fn versions_in(list: &Value) -> Result<BTreeMap<Version, String>> {
    let listed = list.as_array();
    let listed = listed.ok_or_else(|| Failure::new("the registry sent no list of versions"))?;
    let version = |entry: &Value| {
        let spelt = entry["version"].as_str()?;
        let version = spelt.strip_prefix('v').unwrap_or(spelt).parse().ok()?;
        Some((version, spelt.to_owned()))
    };
    Ok(listed.iter().filter_map(version).collect())
}

/// In the name, `_` stands for a dot and `__` for a hyphen. A shell cannot put a port in it.
fn token_in_environment(workspace: &Workspace, host: &str) -> Option<String> {
    let without_port = host.split(':').next().unwrap_or(host);
    [host, without_port].into_iter().find_map(|host| {
        let is_for_host = |name: &&String| {
            let written = name.strip_prefix("TF_TOKEN_");
            let meant = written.map(|it| it.replace("__", "-").replace('_', "."));
            meant.is_some_and(|meant| meant.eq_ignore_ascii_case(host))
        };
        let name = workspace.environment.keys().find(is_for_host)?;
        Some(workspace.setting(name)?.to_str()?.trim().to_owned())
    })
}

fn login(workspace: &Workspace, host: &str) -> Option<String> {
    let file = workspace.root.join(workspace.setting("HOME")?).join(LOGINS);
    let logins: Value = serde_json::from_slice(&submitter::read_file(&file).ok()?).ok()?;
    Some(logins["credentials"][host]["token"].as_str()?.to_owned())
}
