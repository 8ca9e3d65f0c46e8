//! Which modules are installed where. The file is Terraform's, so either tool can write it.

use std::collections::BTreeMap;

use semver::Version;
use serde::{Deserialize, Serialize};
use underpin_functions::Host;

use super::sources::{Package, RemoteSource};
use super::{Constraints, join};
use crate::diagnostic::{Diagnostic, Location};
use crate::source::Source;

/// A call of a module that is not local.
pub struct RemoteCall {
    /// The names of the calls from the root module to this one, joined by dots.
    pub key: String,
    pub source: RemoteSource,
    /// Empty unless the source is a registry's.
    pub versions: Constraints,
    /// Of the `source`.
    pub location: Location,
}

#[derive(Default)]
pub struct Manifest(BTreeMap<String, Record>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct File {
    modules: Vec<Record>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Record {
    key: String,
    source: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    version: String,
    dir: String,
}

impl Manifest {
    /// Relative to the root module's folder, like every path in it.
    pub const PATH: &str = ".terraform/modules/modules.json";

    /// It is empty if there is no such file.
    pub fn read(host: &dyn Host) -> Result<Self, Box<Diagnostic>> {
        let Some(source) = Source::read(host, Self::PATH, true)? else {
            return Ok(Self::default());
        };
        let file: File = serde_json::from_str(&source.text).map_err(|_| {
            Diagnostic::error(format!("`{}` is damaged", Self::PATH)).hint(RUN_INIT)
        })?;
        let records = file.modules.into_iter();
        Ok(Self(records.map(|it| (it.key.clone(), it)).collect()))
    }

    pub fn to_json(&self) -> String {
        let modules = self.0.values().cloned().collect();
        serde_json::json!(File { modules }).to_string()
    }

    /// The module's folder, if what was installed there is what the call asks for.
    pub fn folder_of(&self, call: &RemoteCall) -> Result<String, Box<Diagnostic>> {
        let record = self.0.get(&call.key);
        let record = record.ok_or_else(|| call.needs_init("is not installed"))?;
        let installed = record.source.parse::<RemoteSource>();
        if !installed.is_ok_and(|installed| installed.is_same_as(&call.source)) {
            return Err(call.needs_init("was installed from another source"));
        }
        if matches!(call.source.package, Package::Registry { .. }) {
            let version = record.version.parse::<Version>();
            if !version.is_ok_and(|version| call.versions.allow(&version)) {
                let (version, wanted) = (&record.version, &call.versions);
                let problem = format!("is installed at {version}, which `{wanted}` rules out");
                return Err(call.needs_init(&problem));
            }
        }
        Ok(join(".", &record.dir))
    }

    pub fn record(&mut self, call: &RemoteCall, version: Option<&Version>, folder: &str) {
        let record = Record {
            key: call.key.clone(),
            source: call.source.canonical(),
            version: version.map(Version::to_string).unwrap_or_default(),
            dir: folder.to_owned(),
        };
        self.0.insert(call.key.clone(), record);
    }

    pub fn forget(&mut self, call: &RemoteCall) {
        self.0.remove(&call.key);
    }
}

const RUN_INIT: &str = "run `underpin init`";

impl RemoteCall {
    /// The folder that `underpin init` puts the whole package in.
    pub fn package_folder(&self) -> String {
        format!(".terraform/modules/{}", self.key)
    }

    pub(super) fn needs_init(&self, problem: &str) -> Box<Diagnostic> {
        let mut error = Diagnostic::error(format!("the module `{}` {problem}", self.key));
        error.location = Some(self.location.clone());
        error.hint(RUN_INIT).into()
    }
}
