//! Which providers a configuration needs: `required_providers`, `provider` blocks and the lock file.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use semver::Version;
use underpin_functions::Host;
use underpin_values::{Value, is_identifier};

use super::blocks::{take_text, text};
use super::locks::{Lock, LockFile};
use super::versions::Constraints;
use super::{Branch, Module};
use crate::address::ProviderSource;
use crate::diagnostic::{Diagnostic, Location, Outcome, Report};
use crate::source::Span;
use crate::syntax::{Argument, Block, Body, Expr, Kind, Name};

/// What all the modules together ask of one provider.
#[derive(Clone, Debug)]
pub struct ProviderRequirement {
    pub source: ProviderSource,
    /// The version in the lock file, unless the constraints rule it out.
    pub locked: Option<Version>,
    pub constraints: Constraints,
    /// Where the provider is first named or used.
    pub location: Location,
    hashes: Vec<String>,
}

impl ProviderRequirement {
    /// Whether the constraints allow this version. The lock file plays no part.
    pub fn allows(&self, version: &Version) -> bool {
        self.constraints.allow(version)
    }

    /// The version that the constraints name exactly.
    pub fn pinned(&self) -> Option<&Version> {
        self.constraints.pinned()
    }

    /// Whether the constraints allow some version in the range.
    pub fn allows_any(&self, range: Range<Version>) -> bool {
        self.constraints.allow_any(&range)
    }

    /// The lock file's checksums for the locked version. If the constraints rule that out, they
    /// are still given, so that such a lock cannot be taken for none.
    pub fn hashes(&self) -> &[String] {
        &self.hashes
    }

    fn heed(&mut self, lock_file: &LockFile, spans: &[Span], report: &mut Report) {
        let locks = lock_file.locks().zip(spans);
        let locks: Vec<_> = locks.filter(|it| it.0.is_of(&self.source)).collect();
        for (Lock { version, .. }, span) in &locks {
            if self.allows(version) {
                self.locked = Some(version.clone());
                continue;
            }
            let summary = format!(
                "{} is locked at {version}, which `{}` rules out",
                self.source, self.constraints
            );
            let warning = Diagnostic::warning(summary).at(span);
            report.push(warning.detail("The constraint is followed."));
        }
        for (lock, _) in locks {
            if self.locked.as_ref().is_none_or(|it| *it == lock.version) {
                self.hashes.extend(lock.hashes.iter().cloned());
            }
        }
    }
}

/// A provider configuration as a module names it: `proxmox` or `proxmox.east`.
pub(crate) struct ProviderName {
    pub(crate) local: String,
    pub(crate) alias: Option<String>,
    pub(crate) span: Span,
}

pub(crate) struct ProviderBlock {
    pub(crate) name: ProviderName,
    constraints: Constraints,
    pub(crate) body: Body,
}

/// An entry of `required_providers`.
pub(crate) struct RequiredProvider {
    pub(super) name: Name,
    source: Option<ProviderSource>,
    constraints: Constraints,
    /// The configurations that a caller must pass.
    pub(crate) aliases: Vec<ProviderName>,
}

impl ProviderName {
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.local == other.local && self.alias == other.alias
    }

    pub(super) fn decode(expression: &Expr) -> Outcome<Self> {
        let name = expression.as_reference().and_then(|reference| {
            let Kind::Reference(local, steps) = *reference.kind else {
                return None;
            };
            let alias = match steps.as_slice() {
                [] => None,
                [step] => Some(step.attribute()?.to_owned()),
                _ => return None,
            };
            Some(Self {
                local,
                alias,
                span: reference.span,
            })
        });
        name.ok_or_else(|| {
            expression
                .span
                .error("expected a provider, such as `proxmox` or `proxmox.east`")
                .into()
        })
    }
}

impl fmt::Display for ProviderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.local)?;
        self.alias
            .iter()
            .try_for_each(|alias| write!(f, ".{alias}"))
    }
}

impl ProviderBlock {
    pub(super) fn decode(mut block: Block) -> Outcome<Self> {
        let span = block.header();
        let body = &mut block.body;
        if let Some(argument) = ["count", "for_each", "depends_on"]
            .into_iter()
            .find_map(|name| body.argument(name))
        {
            return Err(argument
                .name
                .span
                .error(format!(
                    "`{}` is not supported in a provider block",
                    argument.name.text
                ))
                .into());
        }
        let alias = take_text(body, "alias")?;
        if let Some(alias) = alias.as_ref().filter(|alias| !is_identifier(&alias.text)) {
            return Err(alias.span.error("this is not a valid name").into());
        }
        let constraints = take_text(body, "version")?
            .as_ref()
            .map(Constraints::parse)
            .transpose()?
            .unwrap_or_default();
        let name = ProviderName {
            local: block.labels[0].text.clone(),
            alias: alias.map(|alias| alias.text),
            span,
        };
        Ok(Self {
            name,
            constraints,
            body: block.body,
        })
    }

    pub(crate) fn location(&self) -> Location {
        let header = self.name.span.location();
        // A block on one line shares it with its settings, which may be credentials.
        if header.source.contains('=') {
            header.without_source()
        } else {
            header
        }
    }

    /// In a called module, such a block only announces that the caller provides the configuration.
    pub(crate) fn is_empty(&self) -> bool {
        self.body.arguments.is_empty() && self.body.blocks.is_empty()
    }
}

impl RequiredProvider {
    pub(super) fn decode(entry: &Argument) -> Outcome<Self> {
        let mut required = Self {
            name: entry.name.clone(),
            source: None,
            aliases: Vec::new(),
            constraints: Constraints::default(),
        };
        let Kind::Object(settings) = &*entry.value.kind else {
            required.constraints = Constraints::parse(&text(&entry.value, "version")?)?;
            return Ok(required);
        };
        for (key, value) in settings {
            match (
                key.literal().and_then(Value::as_str).unwrap_or_default(),
                &*value.kind,
            ) {
                ("source", _) => required.source = Some(parse_source(&text(value, "source")?)?),
                ("version", _) => {
                    required.constraints = Constraints::parse(&text(value, "version")?)?
                }
                ("configuration_aliases", Kind::Tuple(aliases)) => {
                    for written in aliases {
                        let (alias, local) = (ProviderName::decode(written)?, &entry.name.text);
                        if alias.local != *local {
                            let summary = format!("this alias must start with `{local}`");
                            return Err(written.span.error(summary).into());
                        }
                        required.aliases.push(alias);
                    }
                }
                (other, _) => {
                    let error = key
                        .span
                        .error("expected `source`, `version` or a list of `configuration_aliases`");
                    return Err(error.suggest(other, ["source", "version"]).into());
                }
            }
        }
        Ok(required)
    }
}

pub(super) fn parse_source(written: &Name) -> Outcome<ProviderSource> {
    written
        .text
        .parse::<ProviderSource>()
        .map_err(|cause| written.span.error(cause.to_string()).into())
}

impl Module {
    /// Its `configuration_aliases`.
    pub(crate) fn expected_providers(&self) -> impl Iterator<Item = &ProviderName> {
        self.required_providers
            .values()
            .flat_map(|entry| &entry.aliases)
    }

    /// The provider that a local name stands for in this module.
    pub(crate) fn source_of(&self, local_name: &str, root: &Module) -> ProviderSource {
        let declared = [self, root]
            .into_iter()
            .find_map(|module| module.required_providers.get(local_name)?.source.clone());
        declared.unwrap_or_else(|| ProviderSource::implied_by(local_name))
    }
}

pub(super) fn requirements(
    tree: &[Branch],
    host: &dyn Host,
    report: &mut Report,
) -> Vec<ProviderRequirement> {
    let mut requirements = BTreeMap::new();
    let unconstrained = Constraints::default();
    for Branch { module, .. } in tree {
        let entries = module
            .required_providers
            .values()
            .map(|entry| (&entry.name.text, &entry.name.span, &entry.constraints));
        let blocks = module
            .providers
            .iter()
            .map(|block| (&block.name.local, &block.name.span, &block.constraints));
        let uses = module.resources.iter().map(|resource| {
            (
                &resource.provider.local,
                &resource.provider.span,
                &unconstrained,
            )
        });
        for (local_name, span, constraints) in entries.chain(blocks).chain(uses) {
            let source = module.source_of(local_name, &tree[0].module);
            let first = || ProviderRequirement {
                source: source.clone(),
                locked: None,
                constraints: Constraints::default(),
                location: span.location(),
                hashes: Vec::new(),
            };
            requirements
                .entry(source.clone())
                .or_insert_with(first)
                .constraints
                .extend(constraints);
        }
    }
    let mut requirements: Vec<_> = requirements.into_values().collect();
    let (lock_file, spans) = LockFile::parse(host, report);
    for requirement in &mut requirements {
        requirement.heed(&lock_file, &spans, report);
    }
    requirements
}
