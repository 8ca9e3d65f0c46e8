//! Bounds on results. A function whose result can far outgrow its input checks before it builds.

use underpin_values::Value;

use crate::call::{Fault, Outcome};

pub(crate) const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_ELEMENTS: usize = 1_000_000;

pub(crate) fn check_text(bytes: usize) -> Outcome<()> {
    if bytes > MAX_TEXT_BYTES {
        return Err(Fault::new(
            "the result would exceed the limit of 16 MiB of text",
        ));
    }
    Ok(())
}

pub(crate) fn check_elements(count: usize) -> Outcome<()> {
    if count > MAX_ELEMENTS {
        return Err(Fault::new(
            "the result would exceed the limit of 1,000,000 elements",
        ));
    }
    Ok(())
}

pub(crate) fn check_result(result: &Value) -> Outcome<()> {
    check_text(result.as_str().map_or(0, str::len))?;
    check_elements(result.elements().len() + result.entries().len())
}

/// For a value about to be written out as text. Its parts may be shared, and so cost little
/// until then.
pub(crate) fn check_spelled(value: &Value) -> Outcome<()> {
    let (mut pending, mut bytes) = (vec![value], 0);
    while let Some(value) = pending.pop() {
        let keys: usize = value.entries().keys().map(String::len).sum();
        bytes += 1 + keys + value.as_str().map_or(0, str::len);
        check_text(bytes)?;
        pending.extend(value.members());
    }
    Ok(())
}
