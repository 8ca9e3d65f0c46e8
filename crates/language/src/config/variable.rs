//! `variable` blocks.

use underpin_values::{Type, Value};

use super::blocks::{check_labels, refuse_leftovers, take_flag, take_text};
use super::types;
use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::eval::constant;
use crate::source::Span;
use crate::syntax::{Block, Expr};

/// A module call gives these names a meaning of its own.
const RESERVED: [&str; 8] = [
    "source",
    "version",
    "providers",
    "count",
    "for_each",
    "lifecycle",
    "depends_on",
    "locals",
];

pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) header: Span,
    pub(crate) ty: Option<Type>,
    pub(crate) default: Option<Value>,
    pub(crate) sensitive: bool,
    nullable: bool,
    /// What to tell a caller that still sets it.
    pub(super) deprecated: Option<String>,
    pub(crate) rules: Vec<Rule>,
}

/// A `validation` block.
pub(crate) struct Rule {
    pub(crate) condition: Expr,
    pub(crate) message: Expr,
}

impl Variable {
    pub(super) fn decode(mut block: Block, report: &mut Report) -> Outcome<Self> {
        let (header, name) = (block.header(), block.labels[0].text.clone());
        if RESERVED.contains(&name.as_str()) {
            return Err(header
                .error(format!("a variable cannot be named `{name}`"))
                .hint("module calls reserve that name")
                .into());
        }
        let body = &mut block.body;
        let sensitive = take_flag(body, "sensitive")?.unwrap_or(false);
        let conceal = |error: Box<Diagnostic>| Box::new(error.conceal_if(sensitive));
        take_text(body, "description")?;
        let ty = body
            .take("type")
            .map(|written| types::constraint(&written, report))
            .transpose()
            .map_err(conceal)?;
        let nullable = take_flag(body, "nullable")?.unwrap_or(true);
        let deprecated = take_text(body, "deprecated")?.map(|advice| advice.text);
        let rules = body
            .take_blocks("validation")
            .into_iter()
            .map(|block| Rule::decode(block, report))
            .collect::<Outcome<_>>()?;
        let default = body.take("default");
        // A misspelt `default` still holds the secret.
        let mut leftovers = Report::default();
        refuse_leftovers(
            body,
            "a variable",
            &[
                "type",
                "default",
                "description",
                "sensitive",
                "nullable",
                "deprecated",
                "validation",
            ],
            &mut leftovers,
        );
        for error in leftovers.take() {
            report.push(error.conceal_if(sensitive));
        }
        let mut variable = Self {
            name,
            header,
            ty,
            default: None,
            sensitive,
            nullable,
            deprecated,
            rules,
        };
        if let Some(default) = default {
            variable.default = Some(
                variable
                    .accept(constant(&default).map_err(conceal)?, Some(&default.span))
                    .map_err(conceal)?,
            );
        }
        Ok(variable)
    }

    /// The variable's value, given one that was `written` somewhere.
    pub(crate) fn accept(&self, given: Value, written: Option<&Span>) -> Outcome<Value> {
        let refuse = |why: &dyn std::fmt::Display| {
            let summary = format!("invalid value for the variable `{}`: {why}", self.name);
            Box::new(
                written
                    .unwrap_or(&self.header)
                    .error(summary)
                    .conceal_if(self.sensitive && written.is_some()),
            )
        };
        if given.is_null() && !self.nullable {
            return self
                .default
                .clone()
                .ok_or_else(|| refuse(&"it must not be null"));
        }
        given
            .marked_if(self.sensitive)
            .convert(self.ty.as_ref().unwrap_or(&Type::Any))
            .map_err(|cause| refuse(&cause))
    }

    pub(crate) fn unknown(&self) -> Value {
        Value::unknown(self.ty.clone().unwrap_or(Type::Any)).marked_if(self.sensitive)
    }
}

impl Rule {
    fn decode(mut block: Block, report: &mut Report) -> Outcome<Self> {
        check_labels(&block, &[])?;
        let parts = block
            .body
            .take("condition")
            .zip(block.body.take("error_message"));
        refuse_leftovers(
            &block.body,
            "`validation`",
            &["condition", "error_message"],
            report,
        );
        let (condition, message) = parts.ok_or_else(|| {
            block
                .header()
                .error("`validation` needs a `condition` and an `error_message`")
        })?;
        Ok(Self { condition, message })
    }
}
