//! Version constraints, such as `>= 2.9, < 3`.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use semver::Version;

use crate::diagnostic::Outcome;
use crate::syntax::Name;

/// Conditions that a version must all meet. They display as written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints(Vec<Constraint>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Constraint {
    written: String,
    operator: &'static str,
    version: Version,
    /// Whether the version has all three numbers, which decides how far `~>` reaches.
    has_patch: bool,
}

impl Constraints {
    pub(super) fn parse(written: &Name) -> Outcome<Self> {
        written.text.parse().map_err(|problem: &str| {
            let hint = "write one such as \"2.9.14\", \"~> 2.9\" or \">= 2.9, < 3\"";
            written.span.error(problem).hint(hint).into()
        })
    }

    /// In the one spelling and order that Terraform accepts in a lock file.
    pub fn canonical(&self) -> String {
        let order = [">", ">=", "=", "", "~>", "<=", "<", "!="];
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort_by_key(|it| {
            let rank = order.iter().position(|operator| *operator == it.operator);
            (&it.version, rank, it.operator == "~>" && !it.has_patch)
        });
        let mut spelt: Vec<_> = sorted.into_iter().map(Constraint::canonical).collect();
        spelt.dedup();
        spelt.join(", ")
    }

    pub(super) fn extend(&mut self, more: &Self) {
        for constraint in &more.0 {
            if !self.0.contains(constraint) {
                self.0.push(constraint.clone());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The newest of these that may be installed. A pre-release must be named exactly.
    pub fn newest<'a>(&self, versions: impl Iterator<Item = &'a Version>) -> Option<&'a Version> {
        let is_named = |version: &Version| {
            let mut exact = self.0.iter().filter(|it| matches!(it.operator, "=" | ""));
            exact.any(|constraint| constraint.allows(version))
        };
        versions
            .filter(|version| self.allow(version) && (version.pre.is_empty() || is_named(version)))
            .max()
    }

    /// The one version that is asked for, if the other constraints admit it.
    pub(super) fn pinned(&self) -> Option<&Version> {
        let exact = self.0.iter().find(|it| matches!(it.operator, "=" | ""))?;
        Some(&exact.version).filter(|version| self.allow(version))
    }

    pub(super) fn allow(&self, version: &Version) -> bool {
        self.0.iter().all(|constraint| constraint.allows(version))
    }

    pub(super) fn allow_any(&self, range: &Range<Version>) -> bool {
        // The lowest version that fits is at, or just after, one of the bounds.
        let bounds = self
            .0
            .iter()
            .map(|constraint| &constraint.version)
            .chain([&range.start]);
        let next = |bound: &Version| {
            Version::new(
                bound.major,
                bound.minor,
                bound.patch.saturating_add(u64::from(bound.pre.is_empty())),
            )
        };
        bounds
            .flat_map(|bound| [bound.clone(), next(bound)])
            .any(|version| range.contains(&version) && self.allow(&version))
    }
}

impl FromStr for Constraints {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split(',').map(str::trim).filter(|it| !it.is_empty());
        let constraints = parts.map(Constraint::parse).collect::<Option<_>>();
        constraints
            .map(Self)
            .ok_or("this is not a version constraint")
    }
}

impl Constraint {
    fn parse(written: &str) -> Option<Self> {
        let operator = ["~>", ">=", "<=", "!=", ">", "<", "=", ""]
            .into_iter()
            .find(|operator| written.starts_with(operator))?;
        let version = written[operator.len()..]
            .trim_start()
            .trim_start_matches('v');
        let (numbers, suffix) = version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
        let missing = 2usize.checked_sub(numbers.matches('.').count())?;
        let version = format!("{numbers}{}{suffix}", ".0".repeat(missing))
            .parse()
            .ok()?;
        Some(Self {
            written: written.to_owned(),
            operator,
            version,
            has_patch: missing == 0,
        })
    }

    fn canonical(&self) -> String {
        let version = &self.version;
        match self.operator {
            "=" | "" => version.to_string(),
            "~>" if !self.has_patch => format!("~> {}.{}", version.major, version.minor),
            operator => format!("{operator} {version}"),
        }
    }

    fn allows(&self, version: &Version) -> bool {
        let order = version.cmp_precedence(&self.version);
        match self.operator {
            "~>" => {
                order.is_ge()
                    && version.major == self.version.major
                    && (!self.has_patch || version.minor == self.version.minor)
            }
            ">=" => order.is_ge(),
            "<=" => order.is_le(),
            "!=" => order.is_ne(),
            ">" => order.is_gt(),
            "<" => order.is_lt(),
            _ => order.is_eq(),
        }
    }
}

impl fmt::Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written: Vec<&str> = self
            .0
            .iter()
            .map(|constraint| constraint.written.as_str())
            .collect();
        f.write_str(&written.join(", "))
    }
}
