//! Whether a body has the arguments and blocks that its schema asks for, whatever their values.

use underpin_values::{Nesting, Schema};

use crate::config::{check_labels, refuse_leftovers};
use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::source::Span;
use crate::syntax::{Block, Body, Name};

const META_ARGUMENTS: [&str; 4] = ["count", "for_each", "depends_on", "provider"];
const META_BLOCKS: [&str; 3] = ["lifecycle", "provisioner", "connection"];

/// `owner` names the body in messages, and `header` is blamed for what is missing.
pub(crate) fn check(body: &Body, schema: &Schema, owner: &str, header: &Span, report: &mut Report) {
    let body = &*body.shaped(schema);
    let mut misspelt = Vec::new();
    let mut unknown = |name: &Name, what: &str| {
        let names = schema
            .attributes
            .keys()
            .chain(schema.blocks.keys())
            .map(String::as_str);
        let error = name
            .span
            .error(format!("`{owner}` has no {what} `{}`", name.text));
        let error = error
            .hint("check the spelling; if the provider has it, Underpin does not support it")
            .suggest(
                &name.text,
                names.chain(
                    META_ARGUMENTS
                        .into_iter()
                        .chain(META_BLOCKS)
                        .filter(|meta| *meta != name.text),
                ),
            );
        let meant = schema
            .attributes
            .iter()
            .find(|(candidate, _)| error.suggests(candidate));
        misspelt.extend(meant.map(|(name, _)| name));
        error.conceal_if(meant.is_some_and(|(_, attribute)| attribute.sensitive))
    };
    for name @ Name { text, span } in body.arguments.iter().map(|argument| &argument.name) {
        match schema.attributes.get(text) {
            Some(attribute) if !attribute.required && !attribute.optional => {
                report.push(
                    span.error(format!("`{text}` cannot be set: the provider decides it"))
                        .conceal_if(attribute.sensitive),
                );
            }
            Some(attribute) => {
                if let Some(advice) = &attribute.deprecated {
                    report.push(
                        Diagnostic::warning(format!("`{text}` is deprecated"))
                            .at(span)
                            .hint(advice)
                            .conceal_if(attribute.sensitive),
                    );
                }
            }
            None if schema.blocks.contains_key(text) || META_BLOCKS.contains(&text.as_str()) => {
                report.push(
                    span.error(format!("`{text}` is a block, not an argument"))
                        .hint(format!("write `{text} {{`, without `=`")),
                );
            }
            None => report.push(unknown(name, "argument")),
        }
    }
    for block in &body.blocks {
        let name = block.produces();
        match schema.blocks.get(&name.text) {
            Some(nested) => {
                let content = content(block, nested.nesting == Nesting::Map, report);
                if let Some(content) = report.ok(content) {
                    check(content, &nested.schema, &name.text, &block.header(), report);
                }
            }
            None if block.is_dynamic() && block.labels.len() != 1 => {
                report.ok(check_labels(block, &["BLOCK"]));
            }
            None if block.is_dynamic() && META_BLOCKS.contains(&name.text.as_str()) => {
                report.push(
                    name.span
                        .error(format!("a `{}` block cannot be `dynamic`", name.text)),
                );
            }
            None if schema.attributes.contains_key(&name.text) => {
                report.push(
                    name.span
                        .error(format!("`{}` is an argument, not a block", name.text))
                        .hint(format!("write `{} = `", name.text)),
                );
            }
            None => report.push(unknown(name, "block")),
        }
    }
    for (name, attribute) in &schema.attributes {
        let is_block = |block: &Block| block.produces().text == *name;
        let is_given = body.argument(name).is_some()
            || (schema.blocks.contains_key(name) && body.blocks.iter().any(is_block));
        if attribute.required && !is_given && !misspelt.contains(&name) {
            report.push(header.error(format!("`{owner}` needs the argument `{name}`")));
        }
    }
}

/// The body that the schema applies to.
fn content<'a>(block: &'a Block, has_label: bool, report: &mut Report) -> Outcome<&'a Body> {
    if !block.is_dynamic() {
        check_labels(block, if has_label { &["KEY"] } else { &[] })?;
        return Ok(&block.body);
    }
    check_labels(block, &["BLOCK"])?;
    let mut known = vec!["for_each", "iterator"];
    if has_label {
        known.push("labels");
        if block.body.argument("labels").is_none() {
            let error = block.header().error("this `dynamic` block needs `labels`");
            return Err(error.hint("write `labels = [KEY]`").into());
        }
    }
    let strays = block
        .body
        .arguments
        .iter()
        .filter(|argument| !known.contains(&argument.name.text.as_str()));
    refuse_leftovers(
        &Body {
            arguments: strays.cloned().collect(),
            blocks: Vec::new(),
        },
        "a `dynamic` block",
        &known,
        report,
    );
    if let Some(iterator) = block
        .body
        .argument("iterator")
        .filter(|iterator| iterator.value.keyword().is_none())
    {
        return Err(iterator
            .span()
            .error("`iterator` must be a name, without quotes")
            .into());
    }
    match (
        block.body.argument("for_each"),
        block.body.blocks.as_slice(),
    ) {
        (Some(_), [content]) if content.kind.text == "content" => Ok(&content.body),
        _ => Err(block
            .header()
            .error("a `dynamic` block needs `for_each` and one `content` block")
            .into()),
    }
}
