//! Feeds arbitrary input to the parsers that Underpin has of its own.
//!
//! A finding is a panic, a stack overflow, a hang, runaway memory, or a broken round trip.

mod configuration;
mod notations;
#[cfg(test)]
mod properties;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
}

const fn target(name: &'static str, run: fn(&[u8])) -> Target {
    Target { name, run }
}

pub const TARGETS: &[Target] = &[
    target("file", configuration::file),
    target("json", configuration::json),
    target("expression", configuration::expression),
    target("template", configuration::template),
    target("versions", configuration::versions),
    target("address", notations::address),
    target("format", notations::format),
    target("time", notations::time),
    target("network", notations::network),
    target("number", notations::number),
    target("pattern", notations::pattern),
    target("yaml", notations::yaml),
    target("property", notations::property),
    target("cron", notations::cron),
];
