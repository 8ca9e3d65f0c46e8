//! Where a module comes from: the `source` of a call, in all its spellings.

use std::fmt;
use std::str::FromStr;

use underpin_functions::clean_path;
use url::Url;

/// The public registries, which serve the same modules. A source that names no host means the first.
const PUBLIC_REGISTRIES: [&str; 2] = ["registry.opentofu.org", "registry.terraform.io"];
const FORGES: [&str; 2] = ["github.com", "bitbucket.org"];

/// A folder of a package that `underpin init` fetches. It may hold a password, so it has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct RemoteSource {
    pub package: Package,
    /// What follows `//`. Empty for the top of the package, and never above it.
    pub folder: String,
}

/// It displays without credentials or query.
#[derive(Clone, PartialEq, Eq)]
pub enum Package {
    /// The `path` is `NAMESPACE/NAME/SYSTEM`.
    Registry { host: String, path: String },
    /// The `method` is what precedes `::`, such as `git`.
    Url { method: Option<String>, url: Url },
}

pub(super) fn is_local(source: &str) -> bool {
    let starts = ["./", "../", ".\\", "..\\"];
    starts.iter().any(|start| source.starts_with(start)) || matches!(source, "." | "..")
}

impl FromStr for RemoteSource {
    type Err = &'static str;

    fn from_str(source: &str) -> Result<Self, Self::Err> {
        let (method, rest) = match source.split_once("::") {
            Some((method, rest)) if is_word(method, "") => (Some(method), rest),
            _ => (None, source),
        };
        let (place, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let after_scheme = place.find("://").map_or(0, |scheme| scheme + 3);
        let (place, folder) = match place[after_scheme..].split_once("//") {
            Some((before, folder)) => (&place[..after_scheme + before.len()], folder),
            None => (place, ""),
        };
        let bare = method.is_none() && query.is_empty();
        if let Some(package) = registry(place).filter(|_| bare) {
            return Self::new(package, folder);
        }
        let (mut method, mut folder) = (method, folder.to_owned());
        let address = match place.splitn(4, '/').collect::<Vec<_>>().as_slice() {
            _ if after_scheme > 0 => place.to_owned(),
            ["", _, ..] => format!("file://{place}"),
            [forge, owner, name, inside @ ..] if FORGES.contains(forge) => {
                method.get_or_insert("git");
                folder = format!("./{}/{folder}", inside.concat());
                let name = name.strip_suffix(".git").unwrap_or(name);
                format!("https://{forge}/{owner}/{name}.git")
            }
            _ => {
                let (login, path) = place
                    .split_once(':')
                    .filter(|(login, _)| login.contains('@') && !login.contains('/'))
                    .ok_or("it is not a local path, a registry address or a URL")?;
                method.get_or_insert("git");
                format!("ssh://{login}/{}", path.trim_start_matches('/'))
            }
        };
        let mut url =
            Url::parse(&format!("{address}{query}")).map_err(|_| "its URL is not valid")?;
        // Terraform respells the query of this shorthand alone.
        if after_scheme == 0 && url.scheme() == "ssh" {
            sort_query(&mut url);
        }
        let method = method.map(str::to_owned);
        Self::new(Package::Url { method, url }, &folder)
    }
}

impl RemoteSource {
    fn new(package: Package, folder: &str) -> Result<Self, &'static str> {
        let folder = match clean_path(&format!("./{folder}")) {
            top if top == "." => String::new(),
            above if above.split('/').next() == Some("..") => {
                return Err("the folder after `//` is outside the package");
            }
            folder => folder,
        };
        Ok(Self { package, folder })
    }

    /// As Terraform records it, with any credentials.
    pub(super) fn canonical(&self) -> String {
        let folder = match self.folder.as_str() {
            "" => String::new(),
            folder => format!("//{folder}"),
        };
        match &self.package {
            Package::Registry { host, path } => format!("{host}/{path}{folder}"),
            Package::Url { method, url } => {
                let (place, query) = url[..].split_at(url[..url::Position::AfterPath].len());
                let method = method.as_ref().map(|method| format!("{method}::"));
                format!("{}{place}{folder}{query}", method.unwrap_or_default())
            }
        }
    }

    /// Whether the two mean the same files, although Terraform or OpenTofu may have respelt one.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.normalised() == other.normalised()
    }

    fn normalised(&self) -> Self {
        let mut source = self.clone();
        match &mut source.package {
            Package::Registry { host, .. } if PUBLIC_REGISTRIES.contains(&host.as_str()) => {
                host.clear()
            }
            Package::Registry { .. } => {}
            Package::Url { url, .. } => sort_query(url),
        }
        source
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Package::Registry { host, path } => write!(f, "{host}/{path}"),
            Package::Url { url, .. } => {
                let place = &url[url::Position::BeforeHost..url::Position::AfterPath];
                write!(f, "{}://{place}", url.scheme())
            }
        }
    }
}

fn sort_query(url: &mut Url) {
    let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
    pairs.sort();
    if !pairs.is_empty() {
        url.query_pairs_mut().clear().extend_pairs(pairs);
    }
}

fn registry(place: &str) -> Option<Package> {
    let (host, path) = match place.matches('/').count() {
        2 => (PUBLIC_REGISTRIES[0], place),
        3 => place.split_once('/')?,
        _ => return None,
    };
    let host = host.to_lowercase();
    let is_host = host.contains('.') && is_word(&host, ".-:") && !FORGES.contains(&host.as_str());
    (is_host && path.split('/').all(|part| is_word(part, "-_"))).then(|| Package::Registry {
        host: host.trim_end_matches(":443").to_owned(),
        path: path.to_owned(),
    })
}

/// Letters and digits, and after the first of them also these `signs`.
fn is_word(text: &str, signs: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && (text.chars()).all(|each| each.is_ascii_alphanumeric() || signs.contains(each))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_are_recorded_as_terraform_records_them() {
        let cases = "\
            acme/vm/lab                         registry.opentofu.org/acme/vm/lab
            Reg.Example:8443/acme/vm/lab//a/./b reg.example:8443/acme/vm/lab//a/b
            github.com/acme/vm?ref=v1           git::https://github.com/acme/vm.git?ref=v1
            github.com/acme/vm.git//sub?ref=v1  git::https://github.com/acme/vm.git//sub?ref=v1
            github.com/acme/vm/sub              git::https://github.com/acme/vm.git//sub
            git@host.example:acme/vm.git//sub   git::ssh://git@host.example/acme/vm.git//sub
            git::ops@host.example:vm?ref=a/b    git::ssh://ops@host.example/vm?ref=a%2Fb
            git::/srv/vm.git//sub               git::file:///srv/vm.git//sub
            https://host.example/vm//*?archive=zip https://host.example/vm//*?archive=zip";
        for (written, recorded) in cases.lines().filter_map(|it| it.trim().split_once(' ')) {
            let source: RemoteSource = written.parse().unwrap();
            assert_eq!(source.canonical(), recorded.trim());
            assert!(source.is_same_as(&recorded.trim().parse().unwrap()));
        }
    }

    #[test]
    fn what_is_no_source_is_refused() {
        let refused =
            "modules/vm a/b/c?ref=1 a/b/c//../x git::--upload-pack=x git::ssh://git@h:a/b";
        for written in refused.split(' ').chain([""]) {
            assert!(written.parse::<RemoteSource>().is_err(), "{written}");
        }
    }
}
