//! `terraform` blocks.

use super::Module;
use super::blocks::{check_labels, refuse_leftovers, take_text};
use super::module::declared_twice;
use super::providers::RequiredProvider;
use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::syntax::{Block, Body, Expr, Kind, Name};

const SETTINGS: [&str; 7] = [
    "required_version",
    "required_providers",
    "backend",
    "cloud",
    "experiments",
    "provider_meta",
    "encryption",
];

/// Blocks that configure what Underpin does not have, and why each can be passed over.
const WITHOUT_EFFECT: [(&str, &str); 2] = [
    ("provider_meta", "No built-in provider reads it."),
    (
        "encryption",
        "The state is Underpin's own, with its own key.",
    ),
];

const OPTIONAL_ATTRIBUTES: &str = "module_variable_optional_attrs";
/// Experiments that have since become part of the language.
const EXPERIMENTS: [&str; 3] = [
    OPTIONAL_ATTRIBUTES,
    "variable_validation",
    "config_driven_move",
];

impl Module {
    pub(super) fn settings(&mut self, mut body: Body, overriding: bool, report: &mut Report) {
        // It constrains the version of Terraform, which says nothing about ours.
        report.ok(take_text(&mut body, "required_version"));
        for block in body.take_blocks("required_providers") {
            self.require_providers(block, overriding, report);
        }
        for block in [body.take_blocks("backend"), body.take_blocks("cloud")].concat() {
            report.ok(self.set_backend(&block, overriding));
        }
        if let Some(list) = body.take("experiments") {
            let outcome = self.experiments(&list, report);
            report.ok(outcome);
        }
        for (kind, why) in WITHOUT_EFFECT {
            for block in body.take_blocks(kind) {
                let warning = Diagnostic::warning(format!("`{kind}` has no effect"));
                // A passphrase may be on the same line.
                report.push(warning.at(&block.header()).detail(why).conceal_if(true));
            }
        }
        refuse_leftovers(&body, "a `terraform` block", &SETTINGS, report);
    }

    fn require_providers(&mut self, mut block: Block, overriding: bool, report: &mut Report) {
        report.ok(check_labels(&block, &[]));
        for entry in std::mem::take(&mut block.body.arguments) {
            let Some(required) = report.ok(RequiredProvider::decode(&entry)) else {
                continue;
            };
            let name = entry.name.text.clone();
            if let (Some(first), false) =
                (self.required_providers.insert(name, required), overriding)
            {
                report.push(declared_twice(&entry.name, &first.name));
            }
        }
        refuse_leftovers(&block.body, "`required_providers`", &[], report);
    }

    fn set_backend(&mut self, block: &Block, overriding: bool) -> Outcome<()> {
        let is_cloud = block.kind.text == "cloud";
        check_labels(block, if is_cloud { &[] } else { &["TYPE"] })?;
        let name = Name {
            text: block.labels.first().unwrap_or(&block.kind).text.clone(),
            span: block.header(),
        };
        match self.backend.replace(name) {
            Some(first) if !overriding => {
                let error = block.header().error("a module can have only one backend");
                let other = format!("Another is at {}.", first.span);
                Err(error.detail(other).into())
            }
            _ => Ok(()),
        }
    }

    fn experiments(&mut self, list: &Expr, report: &mut Report) -> Outcome<()> {
        let malformed = |at: &Expr| at.span.error("`experiments` must be a list of names");
        let Kind::Tuple(entries) = &*list.kind else {
            return Err(malformed(list).into());
        };
        for entry in entries {
            let name = entry.keyword().ok_or_else(|| malformed(entry))?;
            if !EXPERIMENTS.contains(&name) {
                let summary = format!("the experiment `{name}` is not supported");
                return Err(entry.span.error(summary).suggest(name, EXPERIMENTS).into());
            }
            self.has_defaults_function |= name == OPTIONAL_ATTRIBUTES;
            let warning = Diagnostic::warning(format!("the experiment `{name}` has ended"));
            report.push(warning.at(&entry.span).hint(match name {
                OPTIONAL_ATTRIBUTES => {
                    "it still works here; to leave it, replace `defaults()` by `optional(TYPE, DEFAULT)`"
                }
                _ => "remove it: the feature is always on",
            }));
        }
        Ok(())
    }
}
