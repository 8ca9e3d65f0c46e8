//! The values of the root module's variables, from every place that can set one.

use std::collections::BTreeMap;

use underpin_functions::{Answer, Host, Question};
use underpin_values::{Type, Value};

use super::folder::file_names;
use super::{Configuration, Variable, json};
use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::eval::constant;
use crate::source::{Source, Span, as_saved_plainly};
use crate::syntax::{Argument, parse_expression, parse_file};

/// A `-var` or a `-var-file`. It has no `Debug`, because it does not know what is secret.
#[derive(Clone, PartialEq, Eq)]
pub enum VariableArgument {
    /// The name, and the text after `=`.
    Assignment(String, String),
    File(String),
}

/// A value of the right type for each variable of the root module.
#[derive(Clone, Debug)]
pub struct Variables {
    /// Each with the place where a file sets it.
    pub(crate) values: BTreeMap<String, (Value, Option<Span>)>,
    warnings: Vec<Diagnostic>,
}

impl Variables {
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Every variable by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values
            .iter()
            .map(|(name, (value, _))| (name.as_str(), value))
    }
}

enum Given {
    /// From the environment or the command line, as `origin` says.
    Text { text: String, origin: String },
    /// Not evaluated yet: as in Terraform, only the value that wins has to be valid.
    InFile(Argument),
}

impl Configuration {
    /// Later sources win: defaults, `TF_VAR_*`, `terraform.tfvars`, `terraform.tfvars.json`,
    /// `*.auto.tfvars` and `*.auto.tfvars.json` by name, and then `arguments` in order.
    pub fn variables(
        &self,
        host: &dyn Host,
        arguments: &[VariableArgument],
    ) -> Result<Variables, Vec<Diagnostic>> {
        self.read_variables(host, arguments, settle)
    }

    /// As [`Self::variables`], but one that has no value is unknown.
    pub fn variables_or_unknown(
        &self,
        host: &dyn Host,
        arguments: &[VariableArgument],
    ) -> Result<Variables, Vec<Diagnostic>> {
        self.read_variables(host, arguments, |variable, given| match given {
            None if variable.default.is_none() => Ok((variable.unknown(), None)),
            given => settle(variable, given),
        })
    }

    fn read_variables(
        &self,
        host: &dyn Host,
        arguments: &[VariableArgument],
        settle: impl Fn(&Variable, Option<Given>) -> Outcome<(Value, Option<Span>)>,
    ) -> Result<Variables, Vec<Diagnostic>> {
        let declared = self
            .root()
            .variables
            .iter()
            .map(|variable| (variable.name.as_str(), variable))
            .collect();
        let mut inputs = Inputs {
            host,
            declared,
            given: BTreeMap::new(),
            report: Report::default(),
        };
        if let Err(why) = inputs.gather(arguments) {
            inputs
                .report
                .push(Diagnostic::error("cannot read the values of variables").detail(why));
        }
        let Inputs {
            declared,
            mut given,
            mut report,
            ..
        } = inputs;
        if report.errors() > 0 {
            return Err(report.take());
        }
        let values = declared
            .into_iter()
            .filter_map(|(name, variable)| {
                Some((
                    name.to_owned(),
                    report.ok(settle(variable, given.remove(name)))?,
                ))
            })
            .collect();
        if report.errors() > 0 {
            Err(report.take())
        } else {
            Ok(Variables {
                values,
                warnings: report.take(),
            })
        }
    }

    pub fn unknown_variables(&self) -> Variables {
        let values = self
            .root()
            .variables
            .iter()
            .map(|variable| (variable.name.clone(), (variable.unknown(), None)));
        Variables {
            values: values.collect(),
            warnings: Vec::new(),
        }
    }
}

fn settle(variable: &Variable, given: Option<Given>) -> Outcome<(Value, Option<Span>)> {
    let name = &variable.name;
    match given {
        Some(Given::InFile(argument)) => {
            let span = match variable.sensitive || argument.name.span.source.is_json() {
                true => argument.span(),
                false => argument.span().quotable(),
            };
            let value = constant(&argument.value).map_err(|error| match variable.sensitive {
                true => span
                    .error(format!("the value of `{name}` is not a constant"))
                    .hint("write text in double quotes, and `${` as `$${`"),
                false => error.at(&span),
            })?;
            Ok((variable.accept(value, Some(&span))?, Some(span)))
        }
        Some(Given::Text { text, origin }) => {
            let value = if variable.ty.as_ref().is_none_or(Type::is_primitive) {
                Ok(Value::string(text))
            } else {
                evaluate(variable, &text, &origin)
            };
            let value = value.and_then(|value| variable.accept(value, None));
            Ok((
                value.map_err(|error| error.also(&format!("The value comes from {origin}.")))?,
                None,
            ))
        }
        None => variable
            .default
            .clone()
            .map(|default| (default, None))
            .ok_or_else(|| {
                let error = variable
                    .header
                    .error(format!("the variable `{name}` has no value"));
                error
                    .hint(format!(
                        "set it with -var {name}=VALUE, with TF_VAR_{name}, or in terraform.tfvars"
                    ))
                    .into()
            }),
    }
}

/// Text from the environment or the command line, for a variable whose type calls for an expression.
fn evaluate(variable: &Variable, text: &str, origin: &str) -> Outcome<Value> {
    let source = Source::new(origin, as_saved_plainly(text.trim_end()), true);
    let value = parse_expression(&source).and_then(|expression| constant(&expression));
    value.map_err(|error| {
        let why = match variable.sensitive {
            true => "it is not a constant expression",
            false => &error.summary,
        };
        let summary = format!("invalid value for the variable `{}`: {why}", variable.name);
        let hint = r#"write it as in a .tf file, such as ["a", "b"], and quote it for the shell"#;
        variable.header.error(summary).hint(hint).into()
    })
}

struct Inputs<'a> {
    host: &'a dyn Host,
    declared: BTreeMap<&'a str, &'a Variable>,
    given: BTreeMap<String, Given>,
    report: Report,
}

impl Inputs<'_> {
    fn gather(&mut self, arguments: &[VariableArgument]) -> Result<(), String> {
        if let Answer::Variables(environment) = self.host.ask(Question::Variables)? {
            for (name, text) in environment {
                let name = name.strip_prefix("TF_VAR_").unwrap_or(&name);
                self.given.insert(
                    name.to_owned(),
                    Given::Text {
                        text,
                        origin: format!("TF_VAR_{name}"),
                    },
                );
            }
        }
        let names = file_names(self.host, ".")?;
        let standard = names
            .iter()
            .filter(|name| matches!(name.as_str(), "terraform.tfvars" | "terraform.tfvars.json"));
        let automatic = names
            .iter()
            .filter(|name| name.ends_with(".auto.tfvars") || name.ends_with(".auto.tfvars.json"));
        let files: Vec<_> = standard
            .chain(automatic)
            .cloned()
            .map(VariableArgument::File)
            .collect();
        for argument in files.iter().chain(arguments) {
            let outcome = match argument {
                VariableArgument::File(path) => self.file(path),
                VariableArgument::Assignment(name, text) => self.assignment(name, text),
            };
            self.report.ok(outcome);
        }
        Ok(())
    }

    fn assignment(&mut self, name: &str, text: &str) -> Outcome<()> {
        if !self.declared.contains_key(name) {
            let error = Diagnostic::error(format!(
                "-var sets `{name}`, but the root module declares no such variable"
            ));
            return Err(error.suggest(name, self.declared.keys()).into());
        }
        self.given.insert(
            name.to_owned(),
            Given::Text {
                text: text.to_owned(),
                origin: "-var".to_owned(),
            },
        );
        Ok(())
    }

    fn file(&mut self, path: &str) -> Outcome<()> {
        // In a broken file nobody can tell whose value a line holds, and JSON may be all one line.
        let confidential =
            path.ends_with(".json") || self.declared.values().any(|variable| variable.sensitive);
        let source = Source::read(self.host, path, confidential)?
            .ok_or_else(|| Diagnostic::error(format!("there is no variable file `{path}`")))?;
        let body = match source.is_json() {
            true => json::parse_values(&source, &mut self.report),
            false => parse_file(&source, &mut self.report),
        };
        if let Some(block) = body.blocks.first() {
            return Err(block
                .header()
                .error("a variable file cannot hold blocks")
                .hint("write `name = value`")
                .into());
        }
        for argument in body.arguments {
            let name = argument.name.text.clone();
            if self.declared.contains_key(name.as_str()) {
                self.given.insert(name, Given::InFile(argument));
            } else {
                let warning = Diagnostic::warning(format!(
                    "the root module declares no variable `{name}`, so this value is not used"
                ));
                let warning = warning.at(&argument.span());
                self.report
                    .push(warning.suggest(&name, self.declared.keys()));
            }
        }
        Ok(())
    }
}
