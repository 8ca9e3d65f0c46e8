//! The function library of the Terraform language.
//!
//! Nothing in here touches a file, a clock or a source of randomness: that goes through a
//! [`Host`]. Functions that evaluate expressions, such as `try` and `templatefile`, belong to
//! the evaluator.

mod call;
mod charset;
mod conversion;
mod crypto;
mod defaults;
mod encoding;
mod file;
mod forecast;
mod format;
mod function;
mod gzip;
mod hash;
mod host;
mod json;
mod limits;
mod mapping;
mod network;
mod numeric;
mod pattern;
mod sequence;
mod set;
#[cfg(test)]
mod tests;
mod text;
mod time;
mod yaml;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub use file::clean_path;
pub use function::{CallError, Function};
pub use host::{Answer, Context, Entry, Host, ProviderFailure, Question};

static LIBRARY: LazyLock<BTreeMap<&'static str, Function>> = LazyLock::new(|| {
    let groups = [
        charset::functions(),
        conversion::functions(),
        crypto::functions(),
        defaults::functions(),
        encoding::functions(),
        file::functions(),
        format::functions(),
        hash::functions(),
        json::functions(),
        mapping::functions(),
        network::functions(),
        numeric::functions(),
        pattern::functions(),
        sequence::functions(),
        set::functions(),
        text::functions(),
        time::functions(),
        yaml::functions(),
    ];
    groups
        .into_iter()
        .flatten()
        .map(|function| (function.name, function))
        .collect()
});

pub fn lookup(name: &str) -> Option<&'static Function> {
    LIBRARY.get(name)
}

/// The name of every function, in alphabetical order.
pub fn names() -> impl Iterator<Item = &'static str> {
    LIBRARY.keys().copied()
}
