//! Which executor speaks for each provider, and in which dialect.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use semver::Version;
use underpin_bus::{Bus, Peer};
use underpin_language::{Mode, ProviderRequirement, ProviderSource, Schemas};
use underpin_proto as pb;
use underpin_values::Schema;

use crate::{Options, diagnostics};

/// Executors are asked afresh for each evaluation, so that one can be upgraded on its own.
pub(crate) struct Catalog {
    bus: Bus,
    executors: Vec<String>,
    patience: Duration,
}

/// The dialect that stored objects of a provider were made in. It counts once the files no
/// longer name that provider.
pub(crate) struct StoredDialect {
    pub(crate) executor: String,
    pub(crate) dialect: String,
}

pub(crate) struct Dialect {
    pub(crate) executor: String,
    pub(crate) name: String,
    pub(crate) variables: Vec<String>,
    pub(crate) file_settings: Vec<pb::dialect::FileSetting>,
    pub(crate) needs_machine: bool,
    settings: Schema,
    resources: BTreeMap<String, Schema>,
    data_sources: BTreeMap<String, Schema>,
}

/// The dialect of each provider of one configuration.
pub(crate) struct Dialects {
    chosen: HashMap<ProviderSource, Dialect>,
    /// About providers and versions that no executor offers. The files can be checked all the same.
    pub(crate) complaints: Vec<pb::Diagnostic>,
}

/// A dialect, and the executor that described it.
type Offer = (String, pb::Dialect);

impl Catalog {
    pub(crate) fn new(bus: &Bus, options: &Options) -> Self {
        Self {
            bus: bus.clone(),
            executors: options.executors.clone(),
            patience: options.patience,
        }
    }

    pub(crate) async fn choose(
        &self,
        required: &[ProviderRequirement],
        stored: &HashMap<ProviderSource, StoredDialect>,
    ) -> Result<Dialects, Vec<pb::Diagnostic>> {
        let sources = required
            .iter()
            .map(|each| &each.source)
            .chain(stored.keys());
        let sources: Vec<String> = sources.map(ToString::to_string).collect();
        let offers = self.offers(&sources).await?;

        let mut choices = HashMap::new();
        let mut problems = Vec::new();
        for (source, stored) in stored {
            if required.iter().all(|each| each.source != *source) {
                match pick_stored(source, stored, &offers) {
                    Ok(offer) => drop(choices.insert(source, offer)),
                    Err(problem) => problems.push(problem),
                }
            }
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        let mut complaints = Vec::new();
        for requirement in required {
            match pick(requirement, &offers) {
                Ok(offer) => drop(choices.insert(&requirement.source, offer)),
                Err(complaint) => {
                    complaints.push(diagnostics::at(Some(&requirement.location), complaint))
                }
            }
        }
        let dialects = choices
            .into_iter()
            .map(|(source, offer)| Ok((source.clone(), Dialect::new(offer)?)));
        let chosen = dialects.collect::<Result<_, _>>();
        Ok(Dialects {
            chosen: chosen.map_err(|problem| vec![problem])?,
            complaints,
        })
    }

    /// Listens only until every source is spoken for, so an absent executor delays no one else.
    async fn offers(&self, sources: &[String]) -> Result<Vec<Offer>, Vec<pb::Diagnostic>> {
        let mut replies = FuturesUnordered::new();
        for executor in &self.executors {
            replies.push(async move {
                let peer = Peer::Executor(executor.clone());
                (
                    executor,
                    self.bus
                        .call_patiently(&peer, &pb::DescribeRequest {}, self.patience)
                        .await,
                )
            });
        }
        let mut offers: Vec<Offer> = Vec::new();
        let mut silent = Vec::new();
        while !sources.iter().all(|source| {
            offers
                .iter()
                .any(|(_, dialect)| dialect.sources.contains(source))
        }) {
            match replies.next().await {
                Some((executor, Ok(reply))) => {
                    offers.extend(
                        reply
                            .dialects
                            .into_iter()
                            .map(|dialect| (executor.clone(), dialect)),
                    );
                }
                Some((executor, Err(error))) => {
                    silent.push(diagnostics::no_answer(executor, &error))
                }
                None if silent.is_empty() => break,
                // The missing provider may be theirs, so it must not be called unsupported.
                None => return Err(silent),
            }
        }
        Ok(offers)
    }
}

/// The dialect of the locked version, or else the newest that the constraints allow.
fn pick<'a>(
    requirement: &ProviderRequirement,
    offers: &'a [Offer],
) -> Result<&'a Offer, pb::Diagnostic> {
    let source = requirement.source.to_string();
    let mut candidates = Vec::new();
    for offer in offers
        .iter()
        .filter(|(_, dialect)| dialect.sources.contains(&source))
    {
        candidates.push((versions(&offer.1)?, offer));
    }
    if candidates.is_empty() {
        return Err(unsupported_provider(&source, offers));
    }
    candidates.sort_by(|(a, _), (b, _)| a.start.cmp(&b.start));
    let fitting = candidates
        .iter()
        .rfind(|(range, _)| match &requirement.locked {
            // A release candidate of 3.0.0 speaks the dialect of 3, though it sorts before it.
            Some(locked) => range.contains(&Version::new(locked.major, locked.minor, locked.patch)),
            None => requirement.allows_any(range.clone()),
        });
    fitting.map(|(_, offer)| *offer).ok_or_else(|| {
        let supported: Vec<_> = candidates
            .iter()
            .map(|(_, (_, dialect))| describe_versions(dialect))
            .collect();
        let (summary, hint) = match &requirement.locked {
            Some(locked) => (
                format!("version {locked} of provider `{source}` is not supported"),
                "lock a supported version in .terraform.lock.hcl",
            ),
            None => (
                format!("no supported version of provider `{source}` meets the constraints"),
                "allow a supported version in `required_providers`",
            ),
        };
        pb::Diagnostic::error(summary)
            .with_detail(format!("Supported: {}.", supported.join("; ")))
            .with_hint(hint)
    })
}

fn pick_stored<'a>(
    source: &ProviderSource,
    stored: &StoredDialect,
    offers: &'a [Offer],
) -> Result<&'a Offer, pb::Diagnostic> {
    let is_it = |(executor, dialect): &&Offer| {
        *executor == stored.executor && dialect.name == stored.dialect
    };
    offers.iter().find(is_it).ok_or_else(|| {
        pb::Diagnostic::error(format!(
            "state holds objects of provider `{source}`, which no executor offers"
        ))
        .with_hint(format!(
            "run the `{}` executor, or drop them with `underpin state rm`",
            stored.executor
        ))
    })
}

fn versions(dialect: &pb::Dialect) -> Result<std::ops::Range<Version>, pb::Diagnostic> {
    let bound = |text: &str, unbounded: u64| match text {
        "" => Ok(Version::new(unbounded, 0, 0)),
        text => Version::parse(text)
            .map_err(|error| diagnostics::malformed("a dialect's version", error)),
    };
    Ok(bound(&dialect.from_version, 0)?..bound(&dialect.until_version, u32::MAX.into())?)
}

fn describe_versions(dialect: &pb::Dialect) -> String {
    match (
        dialect.from_version.as_str(),
        dialect.until_version.as_str(),
    ) {
        ("", "") => "any version".to_owned(),
        ("", until) => format!("< {until}"),
        (from, "") => format!(">= {from}"),
        (from, until) => format!(">= {from}, < {until}"),
    }
}

/// Only a warning: each use of the provider is an error of its own, and files may name one in vain.
fn unsupported_provider(source: &str, offers: &[Offer]) -> pb::Diagnostic {
    let mut known: Vec<&str> = offers
        .iter()
        .flat_map(|(_, dialect)| &dialect.sources)
        .map(String::as_str)
        .collect();
    known.sort_unstable();
    known.dedup();
    let name = source.rsplit('/').next();
    let hint = match known.iter().find(|known| known.rsplit('/').next() == name) {
        Some(namesake) => format!(
            "if the files are written for `{namesake}`, name that source in `required_providers`"
        ),
        None => "move what uses it to a configuration of its own, and run that with Terraform"
            .to_owned(),
    };
    pb::Diagnostic::warning(format!("provider `{source}` is not supported"))
        .with_detail(format!("Supported: {}.", known.join(", ")))
        .with_hint(hint)
}

impl Dialect {
    fn new((executor, dialect): &Offer) -> Result<Self, pb::Diagnostic> {
        let schema = |schema: &pb::Schema| {
            Schema::try_from(schema)
                .map_err(|error| diagnostics::malformed("an executor's schema", error))
        };
        let schemas = |types: &BTreeMap<String, pb::Schema>| {
            let types = types
                .iter()
                .map(|(name, each)| Ok((name.clone(), schema(each)?)));
            types.collect::<Result<_, pb::Diagnostic>>()
        };
        Ok(Self {
            executor: executor.clone(),
            name: dialect.name.clone(),
            variables: dialect.variables.clone(),
            file_settings: dialect.file_settings.clone(),
            needs_machine: dialect.needs_machine,
            settings: dialect
                .settings
                .as_ref()
                .map(schema)
                .transpose()?
                .unwrap_or_default(),
            resources: schemas(&dialect.resources)?,
            data_sources: schemas(&dialect.data_sources)?,
        })
    }

    fn types(&self, mode: Mode) -> &BTreeMap<String, Schema> {
        match mode {
            Mode::Managed => &self.resources,
            Mode::Data => &self.data_sources,
        }
    }
}

impl Dialects {
    pub(crate) fn get(&self, source: &ProviderSource) -> Option<&Dialect> {
        self.chosen.get(source)
    }
}

impl Schemas for Dialects {
    fn provider(&self, source: &ProviderSource) -> Option<&Schema> {
        Some(&self.get(source)?.settings)
    }

    fn resource(&self, source: &ProviderSource, mode: Mode, type_name: &str) -> Option<&Schema> {
        self.get(source)?.types(mode).get(type_name)
    }

    fn type_names(&self, source: &ProviderSource, mode: Mode) -> Vec<&str> {
        let types = self
            .get(source)
            .into_iter()
            .flat_map(|dialect| dialect.types(mode).keys());
        types.map(String::as_str).collect()
    }
}
