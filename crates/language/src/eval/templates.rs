//! Renders templates: those written in place, and those of `templatefile` and `templatestring`.

use std::sync::Arc;

use underpin_functions::{Answer, Host, Question};
use underpin_values::{Type, Value};

use super::{Evaluator, Scope, Shape, Use, Uses, check_function, require};
use crate::diagnostic::{Diagnostic, Outcome};
use crate::limits;
use crate::source::{Source, Span};
use crate::syntax::{Expr, Part, parse_template};

fn load(host: &dyn Host, path: &str, call: &Span) -> Outcome<Arc<Expr>> {
    let expanded = match path
        .strip_prefix("~/")
        .map(|rest| (rest, host.ask(Question::HomeDirectory)))
    {
        Some((rest, Ok(Answer::Text(home)))) => format!("{home}/{rest}"),
        _ => path.strip_prefix("./").unwrap_or(path).to_owned(),
    };
    let source = Source::read(host, &expanded, false)
        .map_err(|error| error.at(call))?
        .ok_or_else(|| {
            call.error(format!("there is no file `{path}`"))
                .hint("a relative path starts at the root module; `${path.module}/` starts it here")
        })?;
    parse_template(&source).map(Arc::new)
}

impl Evaluator<'_> {
    pub(super) fn template(&mut self, parts: &[Part], span: &Span) -> Outcome<Value> {
        let (mut text, mut shape) = (String::new(), Shape::default());
        let mut known_bytes = 0;
        for part in parts {
            self.write(std::slice::from_ref(part), &mut text, &mut shape, span)?;
            if !shape.unknown {
                known_bytes = text.len();
            }
        }
        let result = match shape.unknown {
            true => Value::unknown(Type::String).starting_with(&text[..known_bytes]),
            false => Value::string(text),
        };
        Ok(result.marked_if(shape.sensitive))
    }

    fn write(
        &mut self,
        parts: &[Part],
        text: &mut String,
        shape: &mut Shape,
        span: &Span,
    ) -> Outcome<()> {
        self.descend(span)?;
        let result = parts
            .iter()
            .try_for_each(|part| self.write_part(part, text, shape, span));
        self.depth -= 1;
        result
    }

    fn write_part(
        &mut self,
        part: &Part,
        text: &mut String,
        shape: &mut Shape,
        span: &Span,
    ) -> Outcome<()> {
        match part {
            Part::Text(literal) => text.push_str(literal),
            Part::Interpolation(expression) => {
                let value =
                    self.evaluate_as(expression, &Type::String, "the value to put in this text")?;
                shape.depends_on(&value);
                text.push_str(value.as_str().unwrap_or_default());
            }
            Part::If {
                condition,
                then,
                otherwise,
            } => {
                let condition = self.evaluate_as(condition, &Type::Bool, "this condition")?;
                shape.depends_on(&condition);
                if let Some(flag) = condition.as_bool() {
                    self.write(if flag { then } else { otherwise }, text, shape, span)?;
                }
            }
            Part::For(head, body) => self.repeat(head, shape, &mut |this, shape| {
                this.write(body, text, shape, span)
            })?,
        }
        if text.len() > limits::STRING_BYTES {
            Err(self.too_long(span))
        } else {
            Ok(())
        }
    }

    fn too_long(&mut self, span: &Span) -> Box<Diagnostic> {
        self.exhaust(span.error(format!(
            "this text is longer than {} MiB",
            limits::STRING_BYTES >> 20
        )))
    }

    /// `templatefile` or `templatestring`.
    pub(super) fn render(
        &mut self,
        scope: &dyn Scope,
        function: &str,
        arguments: &[Value],
        span: &Span,
    ) -> Outcome<Value> {
        let (origin, variables) = template_arguments(function, arguments, span)?;
        let sensitive = origin.is_sensitive() || variables.contains_sensitive();
        let Some(text) = origin.as_str() else {
            return Ok(Value::UNKNOWN.marked_if(sensitive));
        };
        self.count_iterations(1, span)?;
        let from_file = function == "templatefile";
        let template = match from_file {
            true => scope
                .memory()
                .templates
                .get_or_make(text.to_owned(), || load(scope.host(), text, span)),
            false => parse_template(&Source::new(&span.to_string(), text.to_owned(), false))
                .map(Arc::new),
        };
        let result = template.and_then(|template| self.render_with(&template, variables));
        result
            .map(|value| value.marked_if(sensitive))
            .map_err(|error| attributed(*error, from_file, origin.is_sensitive(), span))
    }

    fn render_with(&mut self, template: &Expr, variables: &Value) -> Outcome<Value> {
        if variables.is_unknown() {
            return Ok(Value::UNKNOWN);
        }
        check_template(template, variables)?;
        self.scoped(|this| {
            variables
                .entries()
                .iter()
                .for_each(|(name, value)| this.bind(name, value.clone()));
            this.evaluate(template)
        })
    }
}

fn template_arguments<'a>(
    function: &str,
    arguments: &'a [Value],
    span: &Span,
) -> Outcome<(Value, &'a Value)> {
    let [origin, variables] = arguments else {
        return Err(span
            .error(format!(
                "`{function}` takes two arguments: the template and its variables"
            ))
            .into());
    };
    if !variables.is_unknown() && variables.as_entries().is_none() {
        return Err(span
            .error(format!(
                "the variables of `{function}` must be a map or an object"
            ))
            .into());
    }
    Ok((
        require(origin, &Type::String, "the template", span)?,
        variables,
    ))
}

/// A template sees only its variables, also in the parts that are not rendered this time.
fn check_template(template: &Expr, variables: &Value) -> Outcome<()> {
    Uses::in_expression(template)
        .into_iter()
        .try_for_each(|used| match used {
            Use::Function(name) => check_function(name),
            Use::Name { root, .. } if variables.entries().contains_key(root) => Ok(()),
            Use::Name { root, span, .. } => {
                let error = span
                    .error(format!("the template is given no variable `{root}`"))
                    .hint(format!(
                        "pass it in the second argument, or write `$${{{root}}}` to keep it as text"
                    ));
                Err(error
                    .suggest(
                        root,
                        variables
                            .entries()
                            .keys()
                            .filter(|_| !variables.is_sensitive()),
                    )
                    .into())
            }
        })
}

/// Ties an error in a template to the call that rendered it.
fn attributed(error: Diagnostic, from_file: bool, secret: bool, call: &Span) -> Box<Diagnostic> {
    let elsewhere = error
        .location
        .as_ref()
        .is_some_and(|at| at.file != call.source.name);
    Box::new(if secret {
        call.error("this template cannot be rendered")
            .detail("It is sensitive, so the cause is not shown.")
    } else if !from_file {
        error.at(call)
    } else if elsewhere {
        error.also(&format!("The template is rendered at {call}."))
    } else {
        error
    })
}
