//! A type's arguments, and the flat form in which files and live objects are compared.

mod argument;
mod attributes;
mod check;
mod fields;

pub(crate) use argument::{Argument, Role, as_results, schema};
pub(crate) use attributes::{conform, foresee, remember};
pub(crate) use check::check;
pub(crate) use fields::{Fields, argument_of, meets, spelling};

use underpin_values::Value;

/// Known text. As in the provider, `""` is as good as left out.
pub(crate) fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Text, a number or a bool as the API writes it. Anything else is empty.
pub(crate) fn plain(value: &Value) -> String {
    let scalar = (value.as_str().map(str::to_owned))
        .or_else(|| value.as_number().map(ToString::to_string))
        .or_else(|| value.as_bool().map(|flag| flag.to_string()));
    scalar.unwrap_or_default()
}

/// The other side of a pair in a table of names.
pub(crate) fn translate<'a>(table: &[(&'a str, &'a str)], word: &str) -> &'a str {
    let pair = |&(ours, theirs): &(&'a str, &'a str)| {
        let matches = |side: &str| side.eq_ignore_ascii_case(word);
        (matches(theirs).then_some(ours)).or(matches(ours).then_some(theirs))
    };
    table.iter().find_map(pair).unwrap_or_default()
}
