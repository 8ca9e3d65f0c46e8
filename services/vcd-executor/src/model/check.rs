//! What is wrong with a block, as far as it shows without a server.

use std::net::IpAddr;

use underpin_executor::Problem;
use underpin_values::{Path, Value};

use super::argument::{Argument, Role, Rule};
use super::plain;
use crate::xml::can_carry;

pub(crate) fn check(arguments: &[Argument], body: &Value, at: &Path) -> Vec<Problem> {
    let mut problems = Vec::new();
    for argument in arguments {
        let (name, value) = (argument.name, body.get(argument.name));
        let path = at.join(name);
        if let Some(fault) = fault(argument, value) {
            let mut problem = Problem::error(format!("`{name}` {fault}")).at_path(path.clone());
            if argument.role == Role::Unsupported {
                problem = problem.hint("remove it; docs/vcd.md lists what is supported");
            }
            problems.push(problem);
        } else if !argument.members().is_empty() {
            for (index, block) in value.elements().iter().enumerate() {
                problems.extend(check(argument.members(), block, &path.join(index)));
            }
        }
    }
    problems
}

fn fault(argument: &Argument, value: &Value) -> Option<String> {
    if !argument.is_set(value) {
        return argument.required.then(|| "must not be empty".to_owned());
    }
    if argument.role == Role::Unsupported {
        return Some("is not supported".to_owned());
    }
    if value.is_unknown() {
        return None;
    }
    let text = plain(value);
    let entries_fit = value
        .entries()
        .iter()
        .all(|(key, entry)| can_carry(key) && can_carry(&plain(entry)));
    if !can_carry(&text) || !entries_fit {
        return Some("holds a control character, which XML cannot carry".to_owned());
    }
    let is_word =
        |word: &str| word == text || argument.ignores_case && word.eq_ignore_ascii_case(&text);
    match argument.rule {
        Rule::OneOf(words) if !words.split(' ').any(is_word) => {
            Some(format!("must be one of {}", words.replace(' ', ", ")))
        }
        Rule::AtLeast(least) if !text.parse().is_ok_and(|number: i64| number >= least) => {
            Some(format!("must be a whole number of at least {least}"))
        }
        Rule::Address if text.parse::<IpAddr>().is_err() => {
            Some("must be an IP address".to_owned())
        }
        _ => None,
    }
}
