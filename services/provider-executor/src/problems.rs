//! What a provider says, as problems that are fit to show.

use underpin_executor::{Failure, FailureKind, Machine, Problem};
use underpin_plugin::{Diagnostic, Error, TypeSchema};
use underpin_values::Value;

/// A provider reads variables that no schema describes, so their names are all there is to go by.
const SECRET_NAMES: [&str; 6] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSPHRASE",
    "_KEY",
    "APIKEY",
];

pub(crate) fn each(diagnostics: Vec<Diagnostic>) -> Vec<Problem> {
    let problem = |diagnostic: Diagnostic| {
        let problem = match diagnostic.is_error {
            true => Problem::error(diagnostic.summary),
            false => Problem::warning(diagnostic.summary),
        };
        problem.detail(diagnostic.detail).at_path(diagnostic.path)
    };
    diagnostics.into_iter().map(problem).collect()
}

pub(crate) fn all(error: Error) -> Vec<Problem> {
    match error {
        Error::Refused(diagnostics) => each(diagnostics),
        other => {
            let text = other.to_string();
            let (summary, detail) = text.split_once('\n').unwrap_or((&text, ""));
            vec![Problem::error(summary).detail(detail)]
        }
    }
}

/// The first error, with all else that was said in its detail.
pub(crate) fn one(error: Error) -> Problem {
    let mut problems = all(error);
    problems.sort_by_key(|problem| !problem.is_error());
    let merge = |first: Problem, next: Problem| {
        let detail = format!("{}\n{next}", first.detail);
        first.detail(detail.trim_start())
    };
    let merged = problems.into_iter().reduce(merge);
    merged.unwrap_or_else(|| Problem::error("the provider failed, and gave no reason"))
}

/// None is retried: providers do that themselves.
pub(crate) fn failure(error: Error) -> Failure {
    let kind = match error.is_in_doubt() {
        true => FailureKind::InDoubt,
        false => FailureKind::Failed,
    };
    Failure::new(kind, one(error))
}

/// Values whose sensitive parts a provider has seen, and so may repeat.
#[derive(Clone)]
pub(crate) struct Secrets(Vec<Value>);

impl Secrets {
    pub(crate) fn of_machine(machine: &Machine) -> Self {
        let is_secret = |name: &str| {
            let name = name.to_uppercase();
            SECRET_NAMES.iter().any(|part| name.contains(part))
        };
        let secret = (machine.environment.iter()).filter(|(name, _)| is_secret(name));
        let texts = secret.map(|(_, text)| Value::string(text.to_string_lossy()).marked());
        Self(texts.collect())
    }

    /// These, and what is marked in the blocks or sensitive by their schema.
    pub(crate) fn and<'a>(
        &self,
        schema: Option<&TypeSchema>,
        blocks: impl IntoIterator<Item = &'a Value>,
    ) -> Self {
        let mark =
            |block: &Value| schema.map_or_else(|| block.clone(), |it| it.mark_sensitive(block));
        let blocks = blocks.into_iter().map(mark);
        Self(self.0.iter().cloned().chain(blocks).collect())
    }

    pub(crate) fn scrub_failure(&self, failure: Failure) -> Failure {
        Failure::new(failure.kind, self.scrub(failure.problem))
    }

    pub(crate) fn scrub(&self, problem: Problem) -> Problem {
        let quoted = self.0.iter().map(escaped);
        problem.without_secrets_of(&Value::tuple(self.0.iter().cloned().chain(quoted)))
    }
}

/// Providers mostly print a value in quotes, which changes the text to look for.
fn escaped(value: &Value) -> Value {
    let Some(text) = value.as_str() else {
        return Value::tuple(value.members().map(escaped));
    };
    let text = text.replace('\\', r"\\").replace('"', "\\\"");
    Value::string(text).marked_if(value.is_sensitive())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_removed_whether_quoted_or_from_the_environment() {
        let variables = [("KUBE_TOKEN", "t0ken"), ("HOME", "/home/ada")];
        let machine = Machine {
            root: ".".into(),
            environment: variables
                .map(|(name, text)| (name.into(), text.into()))
                .into(),
        };
        let block = Value::object([("password", Value::string(r#"a"b\c"#).marked())]);
        let secrets = Secrets::of_machine(&machine).and(None, [&block]);
        let said = Problem::error(r#"t0ken in /home/ada: a"b\c, "a\"b\\c""#);
        assert_eq!(
            secrets.scrub(said).summary,
            r#"(sensitive value) in /home/ada: (sensitive value), "(sensitive value)""#
        );
    }
}
