//! Resources, module calls and outputs, with the arguments that the language itself reads taken out.

use std::sync::Arc;

use underpin_values::Type;

use super::providers::ProviderName;
use crate::address::Mode;
use crate::diagnostic::{Outcome, Report};
use crate::eval::{constant, require};
use crate::source::Span;
use crate::syntax::{Argument, Block, Body, Expr, Kind, Name};

/// Valid in Terraform, and refused here by name instead of as a mistake.
const UNSUPPORTED: [&str; 12] = [
    "provisioner",
    "connection",
    "precondition",
    "postcondition",
    "replace_triggered_by",
    "action_trigger",
    "enabled",
    "ephemeral",
    "experiments",
    "provider_meta",
    "encryption",
    "deprecated",
];

pub(crate) enum Repetition {
    Once,
    Count(Expr),
    ForEach(Expr),
}

/// What resources and module calls have in common.
pub(crate) struct Meta {
    pub(crate) repetition: Repetition,
    pub(crate) depends_on: Vec<Expr>,
}

pub(crate) struct Resource {
    pub(crate) mode: Mode,
    pub(crate) type_name: Name,
    pub(crate) name: String,
    pub(crate) header: Span,
    pub(crate) meta: Meta,
    pub(crate) provider: ProviderName,
    pub(crate) ignore_changes: Option<Expr>,
    pub(crate) create_before_destroy: bool,
    pub(crate) prevent_destroy: bool,
    /// What is left for the resource type's schema.
    pub(crate) body: Arc<Body>,
}

pub(crate) struct ModuleCall {
    pub(crate) name: String,
    pub(crate) header: Span,
    pub(crate) source: Name,
    pub(crate) meta: Meta,
    /// The name within the module, and the caller's configuration that it stands for.
    pub(crate) providers: Vec<(ProviderName, ProviderName)>,
    pub(crate) arguments: Vec<Argument>,
}

pub(crate) struct OutputBlock {
    pub(crate) name: String,
    pub(crate) header: Span,
    pub(crate) value: Expr,
    pub(crate) sensitive: bool,
    pub(crate) depends_on: Vec<Expr>,
}

impl Repetition {
    pub(crate) fn expression(&self) -> Option<&Expr> {
        match self {
            Repetition::Once => None,
            Repetition::Count(expression) | Repetition::ForEach(expression) => Some(expression),
        }
    }
}

impl Meta {
    fn take(body: &mut Body) -> Outcome<Self> {
        let repetition = match (body.take("count"), body.take("for_each")) {
            (None, None) => Repetition::Once,
            (Some(count), None) => Repetition::Count(count),
            (None, Some(collection)) => Repetition::ForEach(collection),
            (Some(count), Some(_)) => {
                return Err(count
                    .span
                    .error("a block cannot have both `count` and `for_each`")
                    .into());
            }
        };
        Ok(Self {
            repetition,
            depends_on: take_depends_on(body)?,
        })
    }
}

impl Resource {
    pub(super) fn decode(mode: Mode, mut block: Block, report: &mut Report) -> Outcome<Self> {
        let (header, type_name) = (block.header(), block.labels[0].clone());
        let body = &mut block.body;
        let refused = body.blocks.extract_if(.., |block| {
            matches!(block.produces().text.as_str(), "provisioner" | "connection")
        });
        refuse_leftovers(
            &Body {
                arguments: Vec::new(),
                blocks: refused.collect(),
            },
            "a resource",
            &[],
            report,
        );

        let mut lifecycles = body.take_blocks("lifecycle").into_iter();
        let mut lifecycle = lifecycles
            .next()
            .map(|block| block.body)
            .unwrap_or_default();
        if let Some(second) = lifecycles.next() {
            return Err(second
                .header()
                .error("a resource can have only one `lifecycle` block")
                .into());
        }
        if mode == Mode::Data {
            refuse_leftovers(
                &std::mem::take(&mut lifecycle),
                "the `lifecycle` of a data source",
                &[],
                report,
            );
        }
        let ignore_changes = lifecycle.take("ignore_changes");
        let create_before_destroy =
            take_flag(&mut lifecycle, "create_before_destroy")?.unwrap_or(false);
        let prevent_destroy = take_flag(&mut lifecycle, "prevent_destroy")?.unwrap_or(false);
        refuse_leftovers(
            &lifecycle,
            "`lifecycle`",
            &["ignore_changes", "create_before_destroy", "prevent_destroy"],
            report,
        );

        let provider = match body.take("provider") {
            Some(chosen) => ProviderName::decode(&chosen)?,
            None => {
                let prefix = type_name.text.split('_').next().unwrap_or_default();
                ProviderName {
                    local: prefix.to_owned(),
                    alias: None,
                    span: header.clone(),
                }
            }
        };
        let meta = Meta::take(body)?;
        let name = block.labels[1].text.clone();
        Ok(Self {
            mode,
            type_name,
            name,
            header,
            meta,
            provider,
            ignore_changes,
            create_before_destroy,
            prevent_destroy,
            body: Arc::new(block.body),
        })
    }
}

impl ModuleCall {
    pub(crate) fn argument(&self, name: &str) -> Option<&Expr> {
        self.arguments
            .iter()
            .find(|argument| argument.name.text == name)
            .map(|argument| &argument.value)
    }

    pub(super) fn decode(mut block: Block, report: &mut Report) -> Outcome<Self> {
        let header = block.header();
        let body = &mut block.body;
        let source = take_text(body, "source")?
            .ok_or_else(|| header.error("this module call has no `source`"))?;
        if !["./", "../", ".\\", "..\\"]
            .iter()
            .any(|prefix| source.text.starts_with(prefix))
        {
            let error = source.span.error("remote modules are not supported");
            // A URL may carry a password or a token.
            let error = error.conceal_if(source.text.contains(['@', '?']));
            return Err(error
                .hint("copy the module into a folder, and start `source` with `./` or `../`")
                .into());
        }
        if let Some(version) = body.take("version") {
            return Err(version
                .span
                .error("a local module has no `version`")
                .hint("remove this argument")
                .into());
        }
        let mut providers = Vec::new();
        if let Some(map) = body.take("providers") {
            let Kind::Object(entries) = &*map.kind else {
                return Err(map
                    .span
                    .error("`providers` must be written as a map")
                    .hint("such as `{ proxmox = proxmox.east }`")
                    .into());
            };
            for (inner, outer) in entries {
                providers.push((ProviderName::decode(inner)?, ProviderName::decode(outer)?));
            }
        }
        let meta = Meta::take(body)?;
        let arguments = std::mem::take(&mut body.arguments);
        refuse_leftovers(body, "a module call", &[], report);
        Ok(Self {
            name: block.labels[0].text.clone(),
            header,
            source,
            meta,
            providers,
            arguments,
        })
    }
}

impl OutputBlock {
    pub(super) fn decode(mut block: Block, report: &mut Report) -> Outcome<Self> {
        let header = block.header();
        let body = &mut block.body;
        take_text(body, "description")?;
        let (value, sensitive, depends_on) = (
            body.take("value"),
            take_flag(body, "sensitive")?,
            take_depends_on(body)?,
        );
        refuse_leftovers(
            body,
            "an output",
            &["value", "description", "sensitive", "depends_on"],
            report,
        );
        let value = value.ok_or_else(|| header.error("this output has no `value`"))?;
        Ok(Self {
            name: block.labels[0].text.clone(),
            header,
            value,
            sensitive: sensitive.unwrap_or(false),
            depends_on,
        })
    }
}

pub(crate) fn check_labels(block: &Block, labels: &[&str]) -> Outcome<()> {
    if block.labels.len() == labels.len() {
        return Ok(());
    }
    let form: String = labels.iter().map(|label| format!(" \"{label}\"")).collect();
    let error = block.header().error(format!(
        "this `{}` block has the wrong number of labels",
        block.kind.text
    ));
    Err(error
        .hint(format!("write `{}{form} {{`", block.kind.text))
        .into())
}

/// Reports everything in a body from which all that is `known` was taken.
pub(crate) fn refuse_leftovers(body: &Body, place: &str, known: &[&str], report: &mut Report) {
    let arguments = body
        .arguments
        .iter()
        .map(|argument| (&argument.name, "argument"));
    for (Name { text, span }, what) in
        arguments.chain(body.blocks.iter().map(|block| (block.produces(), "block")))
    {
        report.push(if UNSUPPORTED.contains(&text.as_str()) {
            span.error(format!("`{text}` is not supported"))
        } else if known.contains(&text.as_str()) {
            span.error(format!(
                "`{text}` cannot be written as {}",
                if what == "block" {
                    "a block"
                } else {
                    "an argument"
                }
            ))
        } else {
            span.error(format!("{place} has no {what} `{text}`"))
                .suggest(text, known)
        });
    }
}

pub(super) fn take_flag(body: &mut Body, name: &str) -> Outcome<Option<bool>> {
    let Some(expression) = body.take(name) else {
        return Ok(None);
    };
    Ok(require(
        &constant(&expression)?,
        &Type::Bool,
        &format!("`{name}`"),
        &expression.span,
    )?
    .as_bool())
}

pub(super) fn take_text(body: &mut Body, name: &str) -> Outcome<Option<Name>> {
    body.take(name)
        .map(|expression| text(&expression, name))
        .transpose()
}

pub(super) fn text(expression: &Expr, name: &str) -> Outcome<Name> {
    let value = require(
        &constant(expression)?,
        &Type::String,
        &format!("`{name}`"),
        &expression.span,
    )?;
    Ok(Name {
        text: value.as_str().unwrap_or_default().to_owned(),
        span: expression.span.clone(),
    })
}

fn take_depends_on(body: &mut Body) -> Outcome<Vec<Expr>> {
    let Some(list) = body.take("depends_on") else {
        return Ok(Vec::new());
    };
    let refuse = |span: &Span| {
        span.error("`depends_on` must be a list of references")
            .hint("such as `[netbox_prefix.lan, module.network]`")
    };
    let Kind::Tuple(elements) = *list.kind else {
        return Err(refuse(&list.span).into());
    };
    elements
        .iter()
        .map(|element| {
            element
                .as_reference()
                .ok_or_else(|| refuse(&element.span).into())
        })
        .collect()
}
