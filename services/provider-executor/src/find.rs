//! Finds a provider's program on a machine, in the places where Terraform and OpenTofu keep them.
//!
//! Invariants: nothing here writes or downloads, and no program is returned whose package
//! contradicts the lock file's checksums.

mod checksum;
mod name;
mod package;
mod settings;
mod tfrc;

use std::io;
use std::path::{Path, PathBuf};

use semver::Version;
use underpin_executor::Machine;
use underpin_language::Constraints;

pub use checksum::{folder_checksum, sha256};
pub use name::Name;
pub use package::{Package, platform};
pub use settings::{Method, Settings};

/// Where `init` installs providers, below the root module.
pub const INSTALLED: &str = ".terraform/providers";

/// What the files and the lock file ask of a provider.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wanted {
    pub source: String,
    /// Empty if any version will do.
    pub constraints: String,
    pub locked: Option<Version>,
    /// The lock file's. Without `locked`, they are of a version that the constraints rule out.
    pub hashes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub binary: PathBuf,
    pub version: Version,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the provider `{name}` is not installed{wanted}")]
    Missing { name: Name, wanted: String },
    #[error("the provider is still packed, in {0}")]
    Packed(PathBuf),
    #[error("the provider in {0} matches none of the checksums in .terraform.lock.hcl")]
    Mismatch(PathBuf),
    #[error("the provider `{0}` is locked at a version that the constraints rule out")]
    StaleLock(Name),
    #[error("the package has no program named terraform-provider-{0}")]
    NoProgram(String),
    #[error("`dev_overrides` in {file} replaces the provider `{name}`, which is not supported")]
    Overridden { name: Name, file: PathBuf },
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("`{0}` is not a valid {1}")]
    Invalid(String, &'static str),
}

impl Error {
    pub fn hint(&self) -> Option<&str> {
        match self {
            Self::Missing { .. } | Self::Packed(_) | Self::NoProgram(_) => {
                Some("run `underpin init`")
            }
            Self::Mismatch(_) => Some("run `underpin init` to install the locked package again"),
            Self::StaleLock(_) => Some("run `underpin init -upgrade`"),
            Self::Overridden { .. } => Some("remove it, and put the build in a filesystem mirror"),
            Self::Unreadable(..) | Self::Invalid(..) => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing { .. } | Self::Packed(_))
    }

    fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Unreadable(path.to_owned(), cause)
    }
}

/// Looks in what `init` installed, then in the mirrors, then in the plugin cache.
///
/// Blocks, and reads the whole package if the lock file has checksums.
pub fn find(machine: &Machine, wanted: &Wanted) -> Result<Found, Error> {
    let name: Name = wanted.source.parse()?;
    let invalid = |_| Error::Invalid(wanted.constraints.clone(), "version constraint");
    let constraints: Constraints = wanted.constraints.parse().map_err(invalid)?;
    if wanted.locked.is_none() && !wanted.hashes.is_empty() {
        return Err(Error::StaleLock(name));
    }
    let settings = Settings::read(machine)?;
    let methods = settings.methods(&name)?;
    let installed = machine.root.join(INSTALLED);
    let places = [
        vec![installed.as_path()],
        methods.iter().filter_map(Method::folder).collect(),
        settings.cache().into_iter().collect(),
    ];

    let mut refusal = None;
    for folders in places {
        let mut packages = Vec::new();
        for folder in folders {
            packages.extend(Package::all_in(folder, &name)?);
        }
        let newest = constraints.newest(packages.iter().map(|it| &it.version));
        let chosen = wanted.locked.as_ref().or(newest);
        for package in packages.iter().filter(|it| Some(&it.version) == chosen) {
            match package.verified_program(&name, &wanted.hashes) {
                Ok(binary) => {
                    let version = package.version.clone();
                    return Ok(Found { binary, version });
                }
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
    }
    let wanted = match &wanted.locked {
        Some(locked) => format!(" at {locked}, the version in .terraform.lock.hcl"),
        None if constraints.is_empty() => String::new(),
        None => format!(" at a version that fits `{constraints}`"),
    };
    Err(refusal.unwrap_or(Error::Missing { name, wanted }))
}

#[cfg(test)]
mod tests;
