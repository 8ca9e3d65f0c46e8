//! A provider's address, as folders, registries and the patterns of mirrors spell it.

use std::fmt;
use std::str::FromStr;

use underpin_language::ProviderSource;

use super::Error;

const PUBLIC_HOSTS: [&str; 2] = ["registry.opentofu.org", "registry.terraform.io"];

/// Each part is safe as a segment of a path.
#[derive(Clone, Debug)]
pub struct Name {
    /// `None` stands for both public registries.
    host: Option<String>,
    namespace: String,
    kind: String,
}

impl Name {
    /// The hosts that it may be filed under, the usual one first.
    pub fn hosts(&self) -> Vec<&str> {
        match &self.host {
            Some(host) => vec![host],
            None => PUBLIC_HOSTS.to_vec(),
        }
    }

    /// Such as `hashicorp/tls`.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.kind)
    }

    pub(super) fn kind(&self) -> &str {
        &self.kind
    }

    pub(super) fn matches(&self, pattern: &str) -> Result<bool, Error> {
        let lower = pattern.to_lowercase();
        let (host, namespace, kind) = match lower.split('/').collect::<Vec<_>>()[..] {
            [namespace, kind] => (PUBLIC_HOSTS[0], namespace, kind),
            [host, namespace, kind] => (host, namespace, kind),
            _ => return Err(Error::Invalid(pattern.to_owned(), "pattern of providers")),
        };
        let fits = |wanted: &str, part: &str| wanted == "*" || wanted == part;
        Ok(self.hosts().iter().any(|it| fits(host, it))
            && fits(namespace, &self.namespace)
            && fits(kind, &self.kind))
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || Error::Invalid(text.to_owned(), "provider source");
        let source: ProviderSource = text.parse().map_err(|_| invalid())?;
        let parts: Vec<_> = source.as_str().split('/').collect();
        let (host, namespace, kind) = match parts[..] {
            _ if parts.iter().any(|part| part.starts_with('.')) => return Err(invalid()),
            [namespace, kind] => (None, namespace, kind),
            [host, namespace, kind] => (Some(host), namespace, kind),
            _ => return Err(invalid()),
        };
        Ok(Self {
            host: host.map(str::to_owned),
            namespace: namespace.to_owned(),
            kind: kind.to_owned(),
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.iter().try_for_each(|host| write!(f, "{host}/"))?;
        f.write_str(&self.path())
    }
}
