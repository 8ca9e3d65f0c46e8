use crate::held::{Held, Login};
use crate::secrets::Secrets;
use crate::{Machine, Object, Problem};
use std::{collections::BTreeMap, sync::Arc};
use underpin_values::{Schema, Value};

/// One provider's vocabulary, over a range of its versions.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    pub(crate) name: String,
    pub(crate) sources: Vec<String>,
    pub(crate) from_version: String,
    pub(crate) until_version: String,
    pub(crate) settings: Schema,
    /// Pairs of setting and variable, the preferred variable first.
    pub(crate) fallbacks: Vec<(String, String)>,
    pub(crate) other_variables: Vec<String>,
    pub(crate) file_settings: Vec<String>,
    pub(crate) login: Option<Login>,
    pub(crate) held: Option<Arc<Held>>,
    pub(crate) needs_machine: bool,
    /// It is a provider binary's.
    pub(crate) is_plugin: bool,
    pub(crate) machine: Option<Arc<Machine>>,
    pub(crate) resources: BTreeMap<String, Schema>,
    pub(crate) schema_versions: BTreeMap<String, u64>,
    pub(crate) data_sources: BTreeMap<String, Schema>,
}

impl Dialect {
    /// `name` is stored with every object, so it must never change.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// A provider source in lower case, such as `telmate/proxmox`.
    pub fn source(mut self, source: &str) -> Self {
        self.sources.push(source.to_owned());
        self
    }

    /// From one version up to but not including another. Empty means unbounded.
    pub fn versions(mut self, from: &str, until: &str) -> Self {
        self.from_version = from.to_owned();
        self.until_version = until.to_owned();
        self
    }

    /// The provider block. A setting that a variable can supply must be optional here.
    pub fn settings(mut self, schema: Schema) -> Self {
        self.settings = schema;
        self
    }

    /// Takes `setting` from this environment variable when the files leave it out.
    pub fn variable(mut self, setting: &str, variable: &str) -> Self {
        self.fallbacks
            .push((setting.to_owned(), variable.to_owned()));
        self
    }

    /// Asks for a variable that stands for no top-level setting. See [`crate::Settings::variable`].
    pub fn other_variable(mut self, variable: &str) -> Self {
        self.other_variables.push(variable.to_owned());
        self
    }

    /// Says that `setting` names a file of the submitter's. See [`crate::Settings::file`].
    pub fn file_setting(mut self, setting: &str) -> Self {
        self.file_settings.push(setting.to_owned());
        self
    }

    /// Lets a deployed executor hold credentials for this provider, and `doctor` check them.
    pub fn login(mut self, login: Login) -> Self {
        self.login = Some(login);
        self
    }

    /// Says that its types use a user's disk, programs or network. See [`crate::Settings::machine`].
    pub fn needs_machine(mut self) -> Self {
        self.needs_machine = true;
        self
    }

    pub fn resource(mut self, type_name: &str, schema: Schema) -> Self {
        self.resources.insert(type_name.to_owned(), schema);
        self
    }

    /// The version that objects of this type are stamped with, if it is not zero.
    pub fn schema_version(mut self, type_name: &str, version: u64) -> Self {
        self.schema_versions.insert(type_name.to_owned(), version);
        self
    }

    pub fn data_source(mut self, type_name: &str, schema: Schema) -> Self {
        self.data_sources.insert(type_name.to_owned(), schema);
        self
    }
}

impl Dialect {
    pub(crate) fn variable_of(&self, setting: &str) -> Option<&str> {
        let found = self.fallbacks.iter().find(|(name, _)| name == setting);
        found.map(|(_, variable)| variable.as_str())
    }

    /// The ways to give a setting, for people.
    pub(crate) fn spellings(&self, setting: &str) -> String {
        match self.variable_of(setting) {
            Some(variable) => format!("`{setting}` and {variable}"),
            None => format!("`{setting}`"),
        }
    }

    fn version_of(&self, type_name: &str) -> u64 {
        self.schema_versions.get(type_name).copied().unwrap_or(0)
    }

    /// Refuses what only a later release would understand.
    pub(crate) fn admit(&self, type_name: &str, stored: Option<&Object>) -> Result<(), Problem> {
        let (release, of) = match self.is_plugin {
            true => ("version of the provider", ""),
            false => ("release", " of Underpin"),
        };
        let summary = if !self.resources.contains_key(type_name) {
            format!("this {release} does not support `{type_name}`")
        } else if stored.is_some_and(|object| object.schema_version > self.version_of(type_name)) {
            format!("a `{type_name}` was stored by a later {release}")
        } else {
            return Ok(());
        };
        Err(Problem::error(summary).hint(format!(
            "use the {release}{of} that wrote the state, or a later one"
        )))
    }

    /// Marks what the schema or `declared` holds to be sensitive.
    pub(crate) fn mark(&self, type_name: &str, attributes: &Value, declared: &Value) -> Value {
        let marked = Secrets::default().and(declared).mark(attributes);
        match self.resources.get(type_name) {
            Some(schema) => schema.mark_sensitive(&marked),
            None => marked,
        }
    }

    pub(crate) fn stamp(&self, object: &mut Object, type_name: &str, declared: &Value) {
        object.attributes = self.mark(type_name, &object.attributes, declared);
        object.declared = declared.clone();
        object.schema_version = self.version_of(type_name);
    }
}
