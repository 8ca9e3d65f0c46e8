//! From the address of a package to its files, by whichever way the address asks for.

use std::os::unix::fs::symlink;
use std::path::Path;

use semver::Version;
use tokio::runtime::Handle;
use underpin_language::{Constraints, Package, RemoteSource};
use url::Url;

use super::archive::Format;
use super::git::Git;
use super::registry::Registry;
use super::web::Web;
use crate::exit::{Failure, Result};
use crate::workspace::Workspace;

/// Servers that each answer with another address to go to.
const REFERRALS_MAX: usize = 5;

pub(super) struct Fetcher<'a> {
    workspace: &'a Workspace,
    git: Git,
    web: Web,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(workspace: &'a Workspace, may_ask: bool, runtime: Handle) -> Self {
        Self {
            workspace,
            git: Git { may_ask },
            web: Web::new(runtime),
        }
    }

    /// Only a registry's packages have versions.
    pub(super) fn choose_version(
        &self,
        package: &Package,
        wanted: &Constraints,
    ) -> Result<Option<Version>> {
        let Package::Registry { host, path } = package else {
            return Ok(None);
        };
        let registry = Registry::discover(&self.web, self.workspace, host, "module")?;
        registry.newest(path, wanted).map(Some)
    }

    /// Creates `target`, and returns the folder within it where the package begins.
    pub(super) fn fetch(
        &self,
        package: &Package,
        version: Option<&Version>,
        target: &Path,
    ) -> Result<String> {
        let (mut package, mut version, mut top) = (package.clone(), version, String::new());
        for _ in 0..=REFERRALS_MAX {
            let referral = match (&package, version.take()) {
                (Package::Registry { host, path }, Some(version)) => {
                    let registry = Registry::discover(&self.web, self.workspace, host, "module")?;
                    Some(registry.location(path, version)?)
                }
                (Package::Registry { .. }, None) => {
                    return Err(Failure::new(
                        "the server refers to a registry, not to files",
                    ));
                }
                (Package::Url { method, url }, _) => self.url(method.as_deref(), url, target)?,
            };
            let Some(next) = referral else {
                return Ok(top);
            };
            (package, top) = (next.package, format!("{}/{top}", next.folder));
        }
        Err(Failure::new(format!(
            "the servers refer to another more than {REFERRALS_MAX} times"
        )))
    }

    /// Fetches the files, unless the server names another address for them.
    fn url(&self, method: Option<&str>, url: &Url, target: &Path) -> Result<Option<RemoteSource>> {
        match (method.unwrap_or(url.scheme()), url.to_file_path()) {
            ("git", _) => self.git.fetch(url, target)?,
            ("http" | "https", _) => return self.download(url, target),
            ("file", Ok(folder)) if folder.is_dir() => symlink(folder, target)?,
            ("file", _) => return Err(Failure::new("there is no folder at that path")),
            (other, _) => {
                let refusal = Failure::new(format!("`{other}` sources are not supported"));
                return Err(refusal.hint(
                    "use git, a registry or an archive over HTTPS; or run `tofu get`, whose result Underpin reads",
                ));
            }
        }
        Ok(None)
    }

    fn download(&self, url: &Url, target: &Path) -> Result<Option<RemoteSource>> {
        if url.query_pairs().any(|(name, _)| name == "checksum") {
            let refusal = Failure::new("`checksum` is not supported");
            return Err(refusal.hint("run `tofu get`, whose result Underpin reads"));
        }
        let mut url = url.clone();
        let Some(format) = Format::take_from(&mut url)? else {
            url.query_pairs_mut().append_pair("terraform-get", "1");
            let referral = self.web.get(&url, None)?.referral()?;
            return referral.map(Some).ok_or_else(|| {
                Failure::new("the URL is not of an archive, and the server names no other").hint(
                    "start a git URL with `git::`, or add `?archive=zip` or `?archive=tar.gz`",
                )
            });
        };
        format.unpack(&self.web.get(&url, None)?.body, target)?;
        Ok(None)
    }
}
