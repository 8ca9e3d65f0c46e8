//! Which dialect of a provider the files are written in.
//!
//! The answer depends on the files alone, so that a run reads them as its plan did. State can only
//! object to it.

use std::ops::Range;

use semver::{Prerelease, Version};
use underpin_language::{Configuration, Diagnostic, ProviderRequirement};
use underpin_proto as pb;

use super::{Dialect, Offer, StoredDialect};
use crate::diagnostics;

pub(super) struct Choice<'a> {
    pub(super) offer: &'a Offer,
    /// Says so if the choice is a guess.
    pub(super) caveat: Option<pb::Diagnostic>,
}

struct Candidate<'a> {
    offer: &'a Offer,
    versions: Range<Version>,
    /// Whether the lock file and the constraints admit one of its versions.
    is_allowed: bool,
    /// Forks and private builds number their versions as they please.
    is_fork: bool,
}

/// A build of the provider under a private host name, such as `local/telmate/proxmox`, counts too.
pub(crate) fn speaks_for(dialect: &pb::Dialect, source: &str) -> bool {
    let public = source.split_once('/').map(|(_, rest)| rest);
    let mut sources = dialect.sources.iter();
    sources.any(|known| known == source || Some(known.as_str()) == public)
}

/// Of the dialects that the lock file and the constraints allow, the one that the files fit best.
/// Among equals it is the one that Terraform would install: the newest that has been released.
pub(super) fn pick<'a>(
    configuration: &Configuration,
    requirement: &ProviderRequirement,
    offers: impl Iterator<Item = &'a Offer>,
    stored: Option<&StoredDialect>,
) -> Result<Choice<'a>, pb::Diagnostic> {
    let offered = offers.map(|offer| Candidate::new(offer, requirement));
    let mut offered = offered.collect::<Result<Vec<_>, _>>()?;
    offered.sort_by(|a, b| a.versions.start.cmp(&b.versions.start));
    let mut candidates: Vec<_> = offered
        .iter()
        .rev()
        .filter(|it| it.is_allowed || it.is_fork)
        .collect();
    candidates.sort_by_key(|it| (!it.is_allowed, it.is_prerelease()));
    let Some((&usual, others)) = candidates.split_first() else {
        return Err(unsupported_version(requirement, &offered));
    };

    let mut objections = Vec::new();
    if !others.is_empty() {
        objections = usual.misfits(configuration, requirement)?;
    }
    let (mut chosen, mut fewest) = (usual, objections.len());
    for other in others.iter().filter(|_| !objections.is_empty()) {
        let count = other.misfits(configuration, requirement)?.len();
        if count < fewest {
            (chosen, fewest) = (other, count);
        }
    }

    let is_other_line = |other: &Candidate| other.is_prerelease() != chosen.is_prerelease();
    let earlier = stored.and_then(|stored| candidates.iter().find(|it| stored.is(it.offer)));
    if let Some(earlier) = earlier.filter(|earlier| is_other_line(earlier))
        && (earlier.is_allowed || !chosen.is_allowed)
    {
        return Err(undecided(requirement, earlier, chosen));
    }
    let reason = objections.first().filter(|_| is_other_line(usual));
    Ok(Choice {
        offer: chosen.offer,
        caveat: reason.map(|reason| guessed(requirement, usual, chosen, reason)),
    })
}

impl<'a> Candidate<'a> {
    fn new(offer: &'a Offer, requirement: &ProviderRequirement) -> Result<Self, pb::Diagnostic> {
        let (_, dialect) = offer;
        let bound = |text: &str, unbounded: u64| match text {
            "" => Ok(Version::new(unbounded, 0, 0)),
            text => Version::parse(text)
                .map_err(|error| diagnostics::malformed("a dialect's version", error)),
        };
        let versions =
            bound(&dialect.from_version, 0)?..bound(&dialect.until_version, u32::MAX.into())?;
        let exact = requirement.locked.as_ref().or(requirement.pinned());
        let is_allowed = match exact {
            Some(exact) => reaches(exact, &versions.start) && !reaches(exact, &versions.end),
            None => requirement.allows_any(versions.clone()),
        };
        let original = dialect.sources.first().map(String::as_str);
        Ok(Candidate {
            offer,
            versions,
            is_allowed,
            is_fork: original != Some(requirement.source.as_str()),
        })
    }

    /// Terraform installs such a version only when it is asked to.
    fn is_prerelease(&self) -> bool {
        !self.versions.start.pre.is_empty()
    }

    fn misfits(
        &self,
        configuration: &Configuration,
        requirement: &ProviderRequirement,
    ) -> Result<Vec<Diagnostic>, pb::Diagnostic> {
        let dialect = Dialect::new(self.offer)?;
        Ok(configuration.misfits(&requirement.source, &dialect.settings, &dialect.resources))
    }

    fn describe(&self) -> String {
        let (_, dialect) = self.offer;
        match (&*dialect.from_version, &*dialect.until_version) {
            ("", "") => "any version".to_owned(),
            ("", until) => format!("< {until}"),
            (from, "") => format!(">= {from}"),
            (from, until) => format!(">= {from}, < {until}"),
        }
    }
}

/// Whether a version is at a bound or past it. Unlike in semver's order, a release candidate of
/// 3.0.0 has reached 3.0.0, and `rc10` comes after `rc9`.
fn reaches(version: &Version, bound: &Version) -> bool {
    let candidate = |pre: &Prerelease| {
        let number = pre.trim_start_matches(|c: char| !c.is_ascii_digit());
        number.parse().unwrap_or(u64::MAX)
    };
    let release = |it: &Version| (it.major, it.minor, it.patch);
    let least = if bound.pre.is_empty() {
        0
    } else {
        candidate(&bound.pre)
    };
    (release(version), candidate(&version.pre)) >= (release(bound), least)
}

const PIN: &str = "name the exact `version` in `required_providers`";

fn guessed(
    requirement: &ProviderRequirement,
    usual: &Candidate,
    chosen: &Candidate,
    reason: &Diagnostic,
) -> pb::Diagnostic {
    let (source, chosen, usual) = (&requirement.source, chosen.describe(), usual.describe());
    let place = reason.location.as_ref();
    let place = place.map(|at| format!(" ({}:{})", at.file, at.line));
    let (summary, place) = (&reason.summary, place.unwrap_or_default());
    pb::Diagnostic::warning(format!(
        "the files are read as written for `{source}` {chosen}"
    ))
    .with_detail(format!(
        "Nothing names the version, and in {usual}, {summary}{place}."
    ))
    .with_hint(PIN)
}

fn undecided(
    requirement: &ProviderRequirement,
    earlier: &Candidate,
    chosen: &Candidate,
) -> pb::Diagnostic {
    let (source, earlier, chosen) = (&requirement.source, earlier.describe(), chosen.describe());
    pb::Diagnostic::error(format!(
        "cannot tell which version of `{source}` the files are for"
    ))
    .with_detail(format!(
        "State was made with {earlier}, but the files now read as {chosen}, \
             where the same words can mean something else."
    ))
    .with_hint(PIN)
}

fn unsupported_version(requirement: &ProviderRequirement, offered: &[Candidate]) -> pb::Diagnostic {
    let source = &requirement.source;
    let supported: Vec<_> = offered.iter().map(Candidate::describe).collect();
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
}
