//! The provider registry protocol, version 1. Signatures are not verified: what a registry says
//! over HTTPS is believed.

use std::collections::BTreeMap;

use itertools::Itertools;
use semver::Version;
use serde::Deserialize;
use underpin_provider_executor::find::{Name, platform, sha256};

use super::registry::{Registry, versions_in};
use super::web::Web;
use crate::exit::{Context, Failure, Result};
use crate::workspace::Workspace;

const ARCHIVE_BYTES_MAX: usize = 512 << 20;

/// What one registry has of one provider.
pub(super) struct Releases<'a> {
    web: &'a Web,
    registry: Registry<'a>,
    path: String,
    /// Each with the registry's own spelling. Empty if it does not know the provider.
    pub(super) versions: BTreeMap<Version, String>,
}

pub(super) struct Download {
    pub(super) archive: Vec<u8>,
    /// The `zh:` checksums of the version's archives for all platforms.
    pub(super) hashes: Vec<String>,
}

#[derive(Deserialize)]
struct Build {
    protocols: Option<Vec<String>>,
    download_url: String,
    shasum: String,
    shasums_url: String,
}

impl<'a> Releases<'a> {
    pub(super) fn list(
        web: &'a Web,
        workspace: &Workspace,
        host: &str,
        name: &Name,
    ) -> Result<Self> {
        let (registry, path) = (
            Registry::discover(web, workspace, host, "provider")?,
            name.path(),
        );
        let page = registry.find(&format!("{path}/versions"))?;
        let versions = page.map(|page| versions_in(&page.json()["versions"]));
        Ok(Self {
            web,
            registry,
            path,
            versions: versions.transpose()?.unwrap_or_default(),
        })
    }

    pub(super) fn download(&self, version: &Version) -> Result<Download> {
        let spelt = self.versions.get(version).cloned();
        let spelt = spelt.unwrap_or_else(|| version.to_string());
        let platform = platform();
        let path = format!(
            "{}/{spelt}/download/{}",
            self.path,
            platform.replace('_', "/")
        );
        let page = self.registry.find(&path)?.ok_or_else(|| {
            Failure::new(format!("version {version} is not built for {platform}"))
                .hint("choose another with `version` in `required_providers`")
        })?;
        let unusable = "the registry's answer cannot be used";
        let build: Build = serde_json::from_slice(&page.body).context(unusable)?;
        build.check_protocols()?;
        let locate = |address: &str| match page.url.join(address).context(unusable)? {
            url if url.scheme() == "https" => Ok(url),
            _ => Err(Failure::new("the registry offers it without HTTPS")),
        };

        let sums = self.web.get(&locate(&build.shasums_url)?, None)?.body;
        let sums = String::from_utf8_lossy(&sums).to_lowercase();
        let sums = sums.lines().filter_map(|it| it.split_whitespace().next());
        let is_sum = |it: &&str| it.len() == 64 && it.bytes().all(|it| it.is_ascii_hexdigit());
        let sums = sums.filter(is_sum).collect_vec();
        let archive_url = locate(&build.download_url)?;
        let archive = self.web.download(&archive_url, ARCHIVE_BYTES_MAX)?;
        let sum = sha256(&archive[..])?;
        if !sum.eq_ignore_ascii_case(&build.shasum) || !sums.contains(&&*sum) {
            let refusal = Failure::new("the download does not have the registry's SHA-256 sum");
            return Err(refusal.hint("try again; if it stays so, tell the provider's publisher"));
        }
        let hashes = sums.iter().map(|sum| format!("zh:{sum}")).collect();
        Ok(Download { archive, hashes })
    }
}

impl Build {
    fn check_protocols(&self) -> Result<()> {
        let offered = self.protocols.as_deref().unwrap_or_default();
        let is_spoken = |protocol: &String| matches!(protocol.split('.').next(), Some("5" | "6"));
        if offered.is_empty() || offered.iter().any(is_spoken) {
            return Ok(());
        }
        let refusal = format!(
            "it speaks plugin protocol {}, not 5 or 6",
            offered.join(", ")
        );
        Err(Failure::new(refusal).hint("choose another `version` in `required_providers`"))
    }
}
