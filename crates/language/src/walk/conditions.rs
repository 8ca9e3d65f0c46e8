//! Preconditions, postconditions and the assertions of `check` blocks.

use std::fmt::Display;

use underpin_values::Type;

use super::Setting;
use super::tasks::within;
use crate::config::Condition;
use crate::diagnostic::{Diagnostic, Outcome, Report, Severity};
use crate::eval::Evaluator;

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Holds,
    Unknown,
    Fails,
}

/// Reports each condition that fails. One that only warns does not spoil the verdict.
pub(super) fn judge(
    evaluator: &mut Evaluator,
    conditions: &[Condition],
    setting: Setting,
    instance: Option<&dyn Display>,
    report: &mut Report,
) -> Verdict {
    let verdicts = conditions.iter().map(|condition| {
        let problem = match test(evaluator, condition) {
            Ok((Some(true), _)) => return Verdict::Holds,
            // The block may have no instance that these values apply to.
            Ok(_) if setting.validating => return Verdict::Holds,
            Ok((None, _)) => return Verdict::Unknown,
            Ok((Some(false), message)) => failure(condition, &message, setting),
            Err(error) => *error,
        };
        let verdict = if problem.is_error() {
            Verdict::Fails
        } else {
            Verdict::Holds
        };
        report.push(match instance {
            Some(instance) => within(problem, instance, setting),
            None => problem,
        });
        verdict
    });
    verdicts.max().unwrap_or(Verdict::Holds)
}

fn test(evaluator: &mut Evaluator, condition: &Condition) -> Outcome<(Option<bool>, String)> {
    let holds = evaluator.evaluate_as(&condition.test, &Type::Bool, "this condition")?;
    let message = evaluator.evaluate_as(&condition.message, &Type::String, "`error_message`")?;
    let message = match message.as_str() {
        _ if message.is_sensitive() => "its message is sensitive",
        Some(text) => text.trim(),
        None => "its message is not known yet",
    };
    Ok((holds.as_bool(), message.to_owned()))
}

fn failure(condition: &Condition, message: &str, setting: Setting) -> Diagnostic {
    let (noun, only_warns) = match condition.kind {
        "assert" => ("check", true),
        kind => (kind, setting.options.conditions_only_warn),
    };
    Diagnostic {
        severity: if only_warns {
            Severity::Warning
        } else {
            Severity::Error
        },
        ..condition
            .test
            .span
            .error(format!("a {noun} failed: {message}"))
    }
}
