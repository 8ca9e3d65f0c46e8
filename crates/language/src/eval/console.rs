//! What only the console understands.

use crate::source::Source;
use crate::syntax::{Kind, parse_expression};

/// The text of `EXPRESSION`, if the whole line is `type(EXPRESSION)`. A type is no value, so
/// nothing else can be done with it.
pub fn type_query(line: &str) -> Option<String> {
    let expression = parse_expression(&Source::new("console", line.to_owned(), false)).ok()?;
    let Kind::Call(call) = &*expression.kind else {
        return None;
    };
    match call.arguments.as_slice() {
        [argument] if super::calls::plain(&call.name) == "type" && !call.spread => {
            Some(argument.span.text().to_owned())
        }
        _ => None,
    }
}
