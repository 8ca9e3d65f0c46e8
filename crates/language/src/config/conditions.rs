//! `precondition`, `postcondition` and `check` blocks.

use super::blocks::{Resource, check_labels, refuse_leftovers};
use crate::address::Mode;
use crate::diagnostic::{Outcome, Report};
use crate::eval::{Use, Uses};
use crate::source::Span;
use crate::syntax::{Block, Body, Expr};

pub(crate) struct Condition {
    /// `precondition`, `postcondition` or `assert`.
    pub(crate) kind: &'static str,
    pub(crate) test: Expr,
    pub(crate) message: Expr,
}

pub(crate) struct CheckBlock {
    pub(crate) name: String,
    pub(crate) header: Span,
    pub(crate) assertions: Vec<Condition>,
}

impl Condition {
    pub(super) fn take_all(body: &mut Body, kind: &'static str, report: &mut Report) -> Vec<Self> {
        let blocks = body.take_blocks(kind).into_iter();
        blocks
            .filter_map(|block| {
                let outcome = Self::decode(block, kind, report);
                report.ok(outcome)
            })
            .collect()
    }

    fn decode(mut block: Block, kind: &'static str, report: &mut Report) -> Outcome<Self> {
        check_labels(&block, &[])?;
        let known = ["condition", "error_message"];
        let [test, message] = known.map(|name| block.body.take(name));
        refuse_leftovers(&block.body, &format!("`{kind}`"), &known, report);
        let (test, message) = test.zip(message).ok_or_else(|| {
            let summary = format!("`{kind}` needs a `condition` and an `error_message`");
            block.header().error(summary)
        })?;
        let uses = Uses::in_expression(&test);
        if !uses.iter().any(|used| matches!(used, Use::Name { .. })) {
            let summary = "this condition refers to nothing, so it checks nothing";
            return Err(test.span.error(summary).into());
        }
        Ok(Self {
            kind,
            test,
            message,
        })
    }

    pub(crate) fn uses(&self) -> impl Iterator<Item = Use<'_>> {
        [&self.test, &self.message]
            .into_iter()
            .flat_map(Uses::in_expression)
    }
}

impl CheckBlock {
    /// The check, and the data source that it may hold.
    pub(super) fn decode(
        mut block: Block,
        report: &mut Report,
    ) -> Outcome<(Self, Option<Resource>)> {
        let (header, name) = (block.header(), block.labels[0].text.clone());
        let body = &mut block.body;
        let asserts = body.blocks.iter().any(|block| block.kind.text == "assert");
        let assertions = Condition::take_all(body, "assert", report);
        let mut sources = body.take_blocks("data").into_iter();
        refuse_leftovers(body, "a `check` block", &["assert", "data"], report);
        let data = sources.next().map(|block| scoped(block, &name, report));
        if let Some(second) = sources.next() {
            let summary = "a `check` block can hold only one data source";
            report.push(second.header().error(summary));
        }
        if !asserts {
            report.push(header.error("a `check` block needs an `assert` block"));
        }
        let check = Self {
            name,
            header,
            assertions,
        };
        Ok((check, data.transpose()?))
    }
}

fn scoped(block: Block, check: &str, report: &mut Report) -> Outcome<Resource> {
    check_labels(&block, &["TYPE", "NAME"])?;
    let mut data = Resource::decode(Mode::Data, block, report)?;
    if let Some(repetition) = data.meta.repetition.expression() {
        let summary = "a data source in a `check` block has exactly one instance";
        return Err(repetition.span.error(summary).into());
    }
    data.check = Some(check.to_owned());
    Ok(data)
}
