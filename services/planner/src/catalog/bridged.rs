//! The types that no native dialect has, and that their provider's own program runs instead.
//!
//! The choice is made type by type. A type stays bridged while state holds a bridged object of it.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use underpin_language::{
    self as language, Configuration, LockFile, Mode, ProviderRequirement, ProviderSource,
};
use underpin_proto as pb;

use super::{Dialect, Dialects, Offer, StoredDialect, speaks_for};
use crate::bundle::{Bundle, Loaded};
use crate::evaluation::Stage;

pub(crate) type Types = BTreeSet<(Mode, String)>;

/// What state, or the plan of a run, has settled about providers.
#[derive(Default)]
pub(crate) struct Precedent {
    /// A native dialect counts once the files no longer name its provider.
    pub(crate) dialects: HashMap<ProviderSource, StoredDialect>,
    pub(crate) bridged: HashMap<ProviderSource, Types>,
    pub(crate) frozen: HashMap<ProviderSource, Types>,
}

/// One provider's program, as far as it could be had.
#[derive(Clone)]
pub(crate) struct Bridge {
    pub(crate) plugin: pb::Plugin,
    /// The provider executor has the program, and not the submitter.
    pub(crate) is_lent: bool,
    /// With only the types in use.
    pub(crate) dialect: Result<Dialect, language::Diagnostic>,
    /// All that it and the native dialects have, for suggestions.
    pub(super) names: Types,
}

/// The providers whose own programs the files need, given the native `dialects` of all executors.
pub fn bridged<'a>(
    configuration: &'a Configuration,
    dialects: &[pb::Dialect],
) -> Vec<&'a ProviderRequirement> {
    let is_needed = |source: &ProviderSource| {
        let native = offered(dialects, source);
        configuration.calls_functions_of(source)
            || !configuration.types_of(source).is_subset(&native)
    };
    let required = configuration.providers().iter();
    required
        .filter(|it| !is_built_in(&it.source) && is_needed(&it.source))
        .collect()
}

fn is_built_in(source: &ProviderSource) -> bool {
    matches!(source.as_str(), "terraform/builtin" | "underpin/builtin")
}

/// The types that any of these dialects has for this provider.
fn offered<'a>(
    dialects: impl IntoIterator<Item = &'a pb::Dialect>,
    source: &ProviderSource,
) -> Types {
    let dialects = dialects.into_iter();
    let its = dialects.filter(|dialect| speaks_for(dialect, source.as_str()));
    its.flat_map(types_of).collect()
}

fn types_of(dialect: &pb::Dialect) -> Types {
    typed(dialect.resources.keys(), dialect.data_sources.keys())
}

fn typed<'a>(
    resources: impl IntoIterator<Item = &'a String>,
    data_sources: impl IntoIterator<Item = &'a String>,
) -> Types {
    let resources = resources
        .into_iter()
        .map(|name| (Mode::Managed, name.clone()));
    let data_sources = data_sources
        .into_iter()
        .map(|name| (Mode::Data, name.clone()));
    resources.chain(data_sources).collect()
}

impl Precedent {
    /// A run bridges what its plan did.
    pub(crate) fn of_plan(bundle: &[pb::Exchange]) -> Self {
        let types = |Loaded { plugin, reply }| {
            let types = types_of(reply.dialect.as_ref()?);
            Some((plugin.source.parse().ok()?, types)).filter(|(_, types)| !types.is_empty())
        };
        Self {
            bridged: bundle
                .iter()
                .filter_map(Loaded::of)
                .filter_map(types)
                .collect(),
            ..Self::default()
        }
    }

    pub(crate) fn with_programs(&self) -> impl Iterator<Item = &ProviderSource> {
        self.bridged.keys().chain(self.frozen.keys())
    }

    /// Whether the provider's program runs all of its types that are in use. A native dialect then
    /// has no say in its version or its settings.
    pub(super) fn bridges_all(
        &self,
        configuration: &Configuration,
        source: &ProviderSource,
        offers: &[Offer],
    ) -> bool {
        let stored = self.bridged.get(source).cloned().unwrap_or_default();
        let native = &offered(offers.iter().map(|(_, it)| it), source) - &stored;
        let used = &configuration.types_of(source) | &stored;
        let is_native = is_built_in(source) || self.dialects.contains_key(source);
        !is_native && !used.is_empty() && used.is_disjoint(&native)
    }
}

impl Dialects {
    /// Loads the programs that are needed, all at once. Files with only native types need none.
    pub(super) async fn bridge(
        &mut self,
        configuration: &Configuration,
        precedent: &Precedent,
        offers: &[Offer],
        bundle: &Bundle,
    ) -> Result<(), pb::Diagnostic> {
        let required = configuration.providers().iter().map(|it| &it.source);
        let sources: BTreeSet<_> = required
            .chain(precedent.with_programs())
            .filter(|it| !is_built_in(it))
            .collect();
        let mut loads = Vec::new();
        for source in sources {
            let native = offered(offers.iter().map(|(_, it)| it), source);
            let wanted = match bundle.stage {
                Stage::Apply => precedent.bridged.get(source).cloned().unwrap_or_default(),
                _ => self.lacking(configuration, precedent, source, &native),
            };
            if !wanted.is_empty() {
                loads.push(
                    async move { (source, load(bundle, source, &wanted).await, wanted, native) },
                );
            }
        }
        for (source, loaded, wanted, native) in join_all(loads).await {
            bundle.check_complete()?;
            let mut loaded = loaded.map_err(pb::Diagnostic::error)?;
            if configuration.types_of(source).is_disjoint(&wanted) {
                explain_leftovers(&mut loaded.reply, &wanted);
            }
            if let Some(dialect) = self.chosen.get_mut(source) {
                (dialect.resources)
                    .retain(|name, _| !wanted.contains(&(Mode::Managed, name.clone())));
            }
            if precedent.frozen.contains_key(source) && !loaded.reply.not_installed {
                self.complaints
                    .extend(loaded.reply.problem.as_ref().map(still_frozen));
            }
            let bridge = Bridge::new(loaded, native, namesake(source, offers))?;
            self.bridges.insert(source.clone(), bridge);
        }
        Ok(())
    }

    /// `offered` stands for the native dialect if none could be chosen.
    fn lacking(
        &self,
        configuration: &Configuration,
        precedent: &Precedent,
        source: &ProviderSource,
        offered: &Types,
    ) -> Types {
        let mut types = configuration.types_of(source);
        types.extend(precedent.frozen.get(source).into_iter().flatten().cloned());
        types.retain(|each @ (mode, name)| match self.get(source) {
            Some(dialect) => !dialect.types(*mode).contains_key(name),
            None => !offered.contains(each),
        });
        types.extend(precedent.bridged.get(source).into_iter().flatten().cloned());
        types
    }

    pub(crate) fn bridge_of(&self, source: &ProviderSource) -> Option<&Bridge> {
        self.bridges.get(source)
    }

    pub(super) fn bridged(&self, source: &ProviderSource) -> Option<&Dialect> {
        self.bridge_of(source)?.dialect.as_ref().ok()
    }

    /// The dialect that runs this type, unless it is frozen or unsupported.
    pub(crate) fn running(
        &self,
        source: &ProviderSource,
        mode: Mode,
        name: &str,
    ) -> Option<&Dialect> {
        let mut dialects = self.bridged(source).into_iter().chain(self.get(source));
        dialects.find(|dialect| dialect.types(mode).contains_key(name))
    }

    pub(crate) fn is_bridged(&self, source: &ProviderSource, mode: Mode, name: &str) -> bool {
        (self.bridged(source)).is_some_and(|dialect| dialect.types(mode).contains_key(name))
    }
}

/// Tells the bundle which program each provider means. Call this only from a blocking thread.
pub(crate) fn name_programs(
    configuration: &Configuration,
    stored: &[ProviderSource],
    bundle: &Bundle,
) {
    for required in configuration
        .providers()
        .iter()
        .filter(|it| !is_built_in(&it.source))
    {
        bundle.require(pb::Plugin {
            source: required.source.to_string(),
            constraints: required.constraints.to_string(),
            version: (required.locked.as_ref().map(ToString::to_string)).unwrap_or_default(),
            hashes: required.hashes().to_vec(),
        });
    }
    // The lock file also binds a provider that only state still names.
    for source in stored {
        let file = LockFile::read(bundle).ok();
        let locks = || {
            file.iter()
                .flat_map(LockFile::locks)
                .filter(|it| it.is_of(source))
        };
        let version = locks().map(|it| &it.version).max();
        let of_version = locks().filter(|it| Some(&it.version) == version);
        bundle.require(pb::Plugin {
            source: source.to_string(),
            constraints: String::new(),
            version: version.map(ToString::to_string).unwrap_or_default(),
            hashes: of_version.flat_map(|it| it.hashes.clone()).collect(),
        });
    }
}

async fn load(bundle: &Bundle, source: &ProviderSource, types: &Types) -> Result<Loaded, String> {
    let names = |wanted| {
        let types = types.iter().filter(|(mode, _)| *mode == wanted);
        types.map(|(_, name)| name.clone()).collect()
    };
    (bundle.load(source.as_str(), names(Mode::Managed), names(Mode::Data))).await
}

/// A native provider of the same name, if this one is not native itself.
pub(super) fn namesake<'a>(source: &ProviderSource, offers: &'a [Offer]) -> Option<&'a str> {
    if offers.iter().any(|(_, it)| speaks_for(it, source.as_str())) {
        return None;
    }
    let name = source.as_str().rsplit('/').next();
    let known = offers.iter().filter_map(|(_, it)| it.sources.first());
    let alike = known.filter(|known| known.rsplit('/').next() == name);
    alike.min().map(String::as_str)
}

/// `init` reads no state, and so does not install what only state needs.
fn explain_leftovers(reply: &mut pb::SchemasReply, stored: &Types) {
    if let (Some(problem), Some((_, name))) = (&mut reply.problem, stored.first())
        && reply.not_installed
        && !reply.is_lent
    {
        problem.hint = format!(
            "state still holds a `{name}`: put its block back while you run `underpin init`"
        );
    }
}

fn still_frozen(problem: &pb::Diagnostic) -> pb::Diagnostic {
    pb::Diagnostic::warning(format!(
        "imported resources stay frozen: {}",
        problem.summary
    ))
    .with_detail(&problem.detail)
    .with_hint(&problem.hint)
}

impl Bridge {
    fn new(
        loaded: Loaded,
        mut names: Types,
        namesake: Option<&str>,
    ) -> Result<Self, pb::Diagnostic> {
        let Loaded { plugin, reply } = loaded;
        names.extend(typed(&reply.resource_names, &reply.data_source_names));
        let dialect = match (reply.problem, reply.dialect) {
            (Some(problem), _) => Err(obstacle(problem, namesake)),
            (None, dialect) => {
                let offer = (
                    pb::PROVIDER_EXECUTOR.to_owned(),
                    dialect.unwrap_or_default(),
                );
                let mut dialect = Dialect::new(&offer)?;
                // The environment may supply it, and only the program can tell.
                for setting in dialect.settings.attributes.values_mut() {
                    setting.optional |= std::mem::take(&mut setting.required);
                }
                Ok(dialect)
            }
        };
        Ok(Self {
            plugin,
            is_lent: reply.is_lent,
            dialect,
            names,
        })
    }
}

fn obstacle(problem: pb::Diagnostic, namesake: Option<&str>) -> language::Diagnostic {
    language::Diagnostic {
        severity: language::Severity::Error,
        summary: problem.summary,
        detail: problem.detail,
        hint: match namesake {
            Some(namesake) => format!("{}; otherwise {}", super::name_it(namesake), problem.hint),
            None => problem.hint,
        },
        location: None,
    }
}
