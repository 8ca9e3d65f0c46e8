//! `.terraform.lock.hcl`: the version of each provider, and the checksums of its packages.

use std::collections::BTreeSet;
use std::fmt;

use semver::Version;
use underpin_functions::Host;
use underpin_values::quote;

use super::blocks::{check_labels, take_text, text};
use super::providers::parse_source;
use crate::address::ProviderSource;
use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::source::{Source, Span};
use crate::syntax::{Block, Kind, parse_file};

const HEADING: &str = "# This file is maintained automatically by \"underpin init\".\n\
                       # Manual edits may be lost in future updates.";

/// It displays as the file, in which entries that have not changed stay as they were written.
pub struct LockFile {
    heading: String,
    entries: Vec<Entry>,
}

struct Entry {
    lock: Lock,
    /// With the comments that follow it.
    written: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    /// With its host. Terraform and OpenTofu each have an entry of their own for a public provider.
    pub address: String,
    pub version: Version,
    /// As [`crate::Constraints::canonical`] spells them.
    pub constraints: String,
    pub hashes: BTreeSet<String>,
}

impl LockFile {
    pub const PATH: &str = ".terraform.lock.hcl";

    /// A file that does not exist has no entries.
    pub fn read(host: &dyn Host) -> Result<Self, Vec<Diagnostic>> {
        let mut report = Report::default();
        let (file, _) = Self::parse(host, &mut report);
        match report.errors() {
            0 => Ok(file),
            _ => Err(report.take()),
        }
    }

    /// Also returns where the version of each lock is written.
    pub(super) fn parse(host: &dyn Host, report: &mut Report) -> (Self, Vec<Span>) {
        let source = report.ok(Source::read(host, Self::PATH, false)).flatten();
        let blocks = source.as_ref().map(|source| parse_file(source, report));
        let blocks = blocks.unwrap_or_default().take_blocks("provider");
        let text = source.as_ref().map_or(HEADING, |source| &source.text);
        let mut starts: Vec<_> = blocks.iter().map(|it| it.kind.span.start).collect();
        starts.push(text.len());
        let read = |(block, bounds): (Block, &[usize])| {
            let (lock, span) = report.ok(Lock::decode(block))?;
            let written = text[bounds[0]..bounds[1]].trim_end().to_owned();
            Some((Entry { lock, written }, span))
        };
        let blocks = blocks.into_iter().zip(starts.windows(2));
        let (entries, spans) = blocks.filter_map(read).unzip();
        let heading = text[..starts[0]].trim_end().to_owned();
        (Self { heading, entries }, spans)
    }

    pub fn locks(&self) -> impl Iterator<Item = &Lock> {
        self.entries.iter().map(|entry| &entry.lock)
    }

    /// Adds the lock, or puts it in the place of the one with its address.
    pub fn record(&mut self, lock: Lock) {
        let (entries, written) = (&mut self.entries, lock.to_string());
        match entries
            .iter_mut()
            .find(|it| it.lock.address == lock.address)
        {
            Some(entry) if entry.lock == lock => {}
            Some(entry) => {
                let (_, comments) = entry.written.split_once("\n}").unwrap_or_default();
                let written = written + comments;
                *entry = Entry { lock, written };
            }
            None => {
                let place = entries.partition_point(|it| it.lock.address < lock.address);
                entries.insert(place, Entry { lock, written });
            }
        }
    }
}

impl fmt::Display for LockFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = Some(&*self.heading).filter(|it| !it.is_empty());
        let entries = self.entries.iter().map(|entry| &*entry.written);
        let parts: Vec<&str> = heading.into_iter().chain(entries).collect();
        writeln!(f, "{}", parts.join("\n\n"))
    }
}

impl Lock {
    pub fn is_of(&self, source: &ProviderSource) -> bool {
        self.address.parse().is_ok_and(|own| *source == own)
    }

    fn decode(mut block: Block) -> Outcome<(Self, Span)> {
        check_labels(&block, &["SOURCE"])?;
        parse_source(&block.labels[0])?;
        let written = take_text(&mut block.body, "version")?
            .ok_or_else(|| block.header().error("this lock has no `version`"))?;
        let version = written.text.parse().map_err(|cause| {
            written
                .span
                .error(format!("this is not a version: {cause}"))
        })?;
        let mut hashes = BTreeSet::new();
        if let Some(list) = block.body.take("hashes") {
            let Kind::Tuple(items) = &*list.kind else {
                return Err(list.span.error("`hashes` must be a list").into());
            };
            for item in items {
                hashes.insert(text(item, "hashes")?.text);
            }
        }
        let constraints = take_text(&mut block.body, "constraints")?;
        let lock = Self {
            address: block.labels[0].text.to_lowercase(),
            version,
            constraints: constraints.map(|it| it.text).unwrap_or_default(),
            hashes,
        };
        Ok((lock, written.span))
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "provider {} {{", quote(&self.address))?;
        if self.constraints.is_empty() {
            writeln!(f, "  version = \"{}\"", self.version)?;
        } else {
            writeln!(f, "  version     = \"{}\"", self.version)?;
            writeln!(f, "  constraints = {}", quote(&self.constraints))?;
        }
        writeln!(f, "  hashes = [")?;
        for hash in &self.hashes {
            writeln!(f, "    {},", quote(hash))?;
        }
        write!(f, "  ]\n}}")
    }
}
