//! The two layouts of a folder of providers, both below `HOST/NAMESPACE/TYPE`: unpacked in
//! `VERSION/PLATFORM/`, and packed as `terraform-provider-TYPE_VERSION_PLATFORM.zip`.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use semver::Version;

use super::{Error, Name, folder_checksum};

/// One version of a provider, built for this platform.
#[derive(Clone, Debug)]
pub struct Package {
    /// The host that it is filed under.
    pub host: String,
    pub version: Version,
    pub path: PathBuf,
    pub is_packed: bool,
}

/// As Go names it, such as `linux_amd64`.
pub fn platform() -> String {
    let system = if OS == "macos" { "darwin" } else { OS };
    let processor = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{system}_{processor}")
}

impl Package {
    /// A folder that does not exist has none.
    pub fn all_in(folder: &Path, name: &Name) -> Result<Vec<Self>, Error> {
        let (mut packages, platform) = (Vec::new(), platform());
        let prefix = format!("terraform-provider-{}_", name.kind());
        let suffix = format!("_{platform}.zip");
        for host in name.hosts() {
            let shelf = folder.join(host).join(name.path());
            for entry in names_in(&shelf)? {
                let packed = entry.strip_prefix(&prefix);
                let packed = packed.and_then(|rest| rest.strip_suffix(&suffix));
                let path = match packed {
                    Some(_) => shelf.join(&entry),
                    None => shelf.join(&entry).join(&platform),
                };
                if let Ok(version) = packed.unwrap_or(&entry).parse()
                    && path.exists()
                {
                    packages.push(Self {
                        host: host.to_owned(),
                        version,
                        path,
                        is_packed: packed.is_some(),
                    });
                }
            }
        }
        Ok(packages)
    }

    /// The program among the files in `folder`.
    pub fn program_in(folder: &Path, name: &Name) -> Result<PathBuf, Error> {
        let prefix = format!("terraform-provider-{}", name.kind());
        let is_program = |file: &String| {
            let rest = file.strip_prefix(&prefix);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
                && folder.join(file).is_file()
        };
        let program = names_in(folder)?.into_iter().find(is_program);
        let program = program.ok_or_else(|| Error::NoProgram(name.kind().to_owned()))?;
        Ok(folder.join(program))
    }

    pub(super) fn verified_program(
        &self,
        name: &Name,
        hashes: &[String],
    ) -> Result<PathBuf, Error> {
        if self.is_packed {
            return Err(Error::Packed(self.path.clone()));
        }
        if !hashes.is_empty() && !hashes.contains(&folder_checksum(&self.path)?) {
            return Err(Error::Mismatch(self.path.clone()));
        }
        Self::program_in(&self.path, name)
    }
}

/// Sorted, which puts a version's folder before its archive.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<Result<Vec<_>, _>>),
    };
    let entries = entries.map_err(Error::reading(folder))?.into_iter();
    let mut names: Vec<_> = entries
        .flat_map(|it| it.file_name().into_string())
        .collect();
    names.sort();
    Ok(names)
}
