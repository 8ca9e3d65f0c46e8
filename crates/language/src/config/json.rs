//! Reads a `.tf.json` file into the tree that a `.tf` file gives.
//!
//! JSON writes a block and an object alike. The language's own blocks are told apart here, by name.
//! A provider's stay arguments until [`Body::shaped`] meets them with the provider's schema.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use underpin_values::{Schema, Value};

use crate::diagnostic::Report;
use crate::source::Source;
use crate::syntax::json::{self, COMMENT, Json, Node, Strings};
use crate::syntax::{Argument, Block, Body, Expr, Kind, Name};

type Property = (Name, Node);

/// The kinds of body that read their properties differently.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    File,
    Settings,
    /// Arguments whose strings are plain text.
    Constants,
    /// Arguments whose strings are templates.
    Values,
    Variable,
    Output,
    Call,
    Provider,
    Resource,
    /// Within a provider or a resource, where every name is the schema's.
    Nested,
    Dynamic,
    Lifecycle,
    Provisioner,
    Statement,
    Check,
}

impl Place {
    /// If a property of this name is one of the language's blocks: how many labels it has, and its body.
    fn block(self, name: &str) -> Option<(usize, Place)> {
        use Place::*;
        Some(match (self, name) {
            (File, "resource" | "data" | "ephemeral" | "action") | (Check, "data") => (2, Resource),
            (File, "variable") => (1, Variable),
            (File, "output") => (1, Output),
            (File, "module") => (1, Call),
            (File, "provider") => (1, Provider),
            (File, "check") => (1, Check),
            (File, "terraform") => (0, Settings),
            (File, "moved" | "removed" | "import") => (0, Statement),
            (Settings, "backend" | "provider_meta") => (1, Constants),
            (Settings, "required_providers" | "cloud" | "encryption") => (0, Constants),
            (Resource | Call | Statement, "lifecycle") => (0, Lifecycle),
            (Resource | Statement, "provisioner") => (1, Provisioner),
            (Resource | Provider | Nested, "dynamic") => (1, Dynamic),
            (Dynamic, "content") => (0, Nested),
            (File, _)
            | (Variable, "validation")
            | (Output | Lifecycle, "precondition" | "postcondition")
            | (Resource | Provisioner | Statement, "connection")
            | (Check, "assert") => (0, Values),
            _ => return None,
        })
    }

    fn strings(self, name: &str) -> Strings {
        use Place::*;
        match (self, name) {
            (Settings, "experiments")
            | (Variable, "type")
            | (Output | Call | Resource, "depends_on")
            | (Call, "providers")
            | (Resource, "provider")
            | (Dynamic, "iterator")
            | (Lifecycle, "ignore_changes" | "replace_triggered_by")
            | (Provisioner, "when" | "on_failure")
            | (Statement, "from" | "to" | "provider") => Strings::Expressions,
            (Settings | Constants | Variable, _) | (Output, "description") => Strings::Themselves,
            _ => Strings::Templates,
        }
    }

    fn has_schema(self) -> bool {
        matches!(self, Place::Provider | Place::Resource | Place::Nested)
    }
}

/// If that reports an error, the body is incomplete.
pub(super) fn parse_file(source: &Arc<Source>, report: &mut Report) -> Body {
    parse(source, Place::File, report)
}

/// A `.tfvars.json` file.
pub(super) fn parse_values(source: &Arc<Source>, report: &mut Report) -> Body {
    parse(source, Place::Constants, report)
}

fn parse(source: &Arc<Source>, place: Place, report: &mut Report) -> Body {
    let Some(root) = report.ok(json::parse(source)) else {
        return Body::default();
    };
    let objects = expect_objects(&root, report);
    body(objects.into_iter().flat_map(|(_, it)| it), place, report)
}

/// Where a block or a label is due, JSON may have an object, an array of them, or null for none.
/// The error is the first node that is something else.
fn objects(node: &Node) -> Result<Vec<(&Node, &[Property])>, &Node> {
    let nodes = match &node.json {
        Json::Null => &[],
        Json::Array(elements) => elements.as_slice(),
        _ => std::slice::from_ref(node),
    };
    let objects = nodes.iter().map(|node| match &node.json {
        Json::Object(properties) => Ok((node, properties.as_slice())),
        _ => Err(node),
    });
    objects.collect()
}

fn expect_objects<'a>(node: &'a Node, report: &mut Report) -> Vec<(&'a Node, &'a [Property])> {
    let objects = objects(node).map_err(|other| other.span.error("expected a JSON object"));
    report.ok(objects).unwrap_or_default()
}

fn body<'a>(
    properties: impl IntoIterator<Item = &'a Property>,
    place: Place,
    report: &mut Report,
) -> Body {
    let properties = properties.into_iter();
    let properties: Vec<_> = properties.filter(|it| it.0.text != COMMENT).collect();
    let mut times: HashMap<&str, usize> = HashMap::new();
    for (name, _) in &properties {
        *times.entry(&name.text).or_default() += 1;
    }
    let mut body = Body::default();
    for (name, node) in properties {
        let is_repeated = times[name.text.as_str()] > 1 && objects(node).is_ok();
        let nested = place.has_schema() && (is_repeated || must_be_block(node));
        let block = place.block(&name.text);
        if let Some((labels, inner)) = block.or(nested.then_some((0, Place::Nested))) {
            let head = Block {
                kind: name.clone(),
                labels: Vec::new(),
                body: Body::default(),
            };
            blocks(&head, labels, node, inner, &mut body.blocks, report);
        } else if let Some(value) = report.ok(node.expression(place.strings(&name.text))) {
            let name = name.clone();
            body.arguments.push(Argument { name, value });
        }
    }
    let names = body.arguments.iter().map(|argument| &argument.name);
    report.ok(json::refuse_repeats(names));
    body
}

/// Adds the blocks that begin as `head` does, and take this many more `labels` from `node`.
fn blocks(
    head: &Block,
    labels: usize,
    node: &Node,
    place: Place,
    found: &mut Vec<Block>,
    report: &mut Report,
) {
    for (object, properties) in expect_objects(node, report) {
        if labels == 0 {
            let mut block = head.clone();
            block.body = body(properties, place, report);
            if block.labels.is_empty() && matches!(node.json, Json::Array(_)) {
                block.kind.span = object.span.clone();
            }
            found.push(block);
            continue;
        }
        for (label, inner) in properties {
            let mut head = head.clone();
            // The kind is written once for many blocks, so a block's place is its last label.
            head.kind.span = label.span.clone();
            head.labels.push(label.clone());
            blocks(&head, labels - 1, inner, place, found, report);
        }
    }
}

/// Whether this holds what no value does: a repeated property, or a `dynamic` block. The latter
/// cannot wait for the schema, as its iterator would be taken for a reference to a resource.
fn must_be_block(node: &Node) -> bool {
    objects(node).unwrap_or_default().iter().any(|(_, within)| {
        let is_dynamic = |(name, node): &Property| name.text == "dynamic" && generates(node);
        json::refuse_repeats(within.iter().map(|(name, _)| name)).is_err()
            || within
                .iter()
                .any(|it| is_dynamic(it) || must_be_block(&it.1))
    })
}

fn generates(dynamic: &Node) -> bool {
    let labels = properties(dynamic);
    let mut arguments = labels.flat_map(|(_, body)| properties(body));
    arguments.any(|(name, _)| name.text == "for_each")
}

fn properties(node: &Node) -> impl Iterator<Item = &Property> {
    let objects = objects(node).unwrap_or_default();
    objects.into_iter().flat_map(|(_, properties)| properties)
}

impl Body {
    /// With those arguments from JSON that the schema has as blocks turned into blocks.
    /// Their own bodies are not shaped yet.
    pub(crate) fn shaped(&self, schema: &Schema) -> Cow<'_, Body> {
        let may_be_blocks = |Argument { name, .. }: &Argument| {
            name.span.source.is_json() && schema.blocks.contains_key(&name.text)
        };
        if !self.arguments.iter().any(may_be_blocks) {
            return Cow::Borrowed(self);
        }
        let mut body = Body {
            arguments: Vec::new(),
            blocks: self.blocks.clone(),
        };
        for argument in &self.arguments {
            match may_be_blocks(argument).then(|| as_blocks(argument)) {
                // For an attribute that may be written as blocks, empty is not the same as unset.
                Some(Some(blocks))
                    if !blocks.is_empty()
                        || !schema.attributes.contains_key(&argument.name.text) =>
                {
                    body.blocks.extend(blocks)
                }
                _ => body.arguments.push(argument.clone()),
            }
        }
        // Blocks of one name, written out or `dynamic`, are all from one file, and keep its order.
        body.blocks.sort_by_key(|block| block.kind.span.start);
        Cow::Owned(body)
    }
}

fn as_blocks(Argument { name, value }: &Argument) -> Option<Vec<Block>> {
    let block = |object: &Expr| {
        let Kind::Object(entries) = &*object.kind else {
            return None;
        };
        let mut body = Body::default();
        for (key, value) in entries {
            let text = key.literal().and_then(Value::as_str)?.to_owned();
            let (span, value) = (key.span.clone(), value.clone());
            if text != COMMENT {
                let name = Name { text, span };
                body.arguments.push(Argument { name, value });
            }
        }
        let (text, span) = (name.text.clone(), object.span.clone());
        Some(Block {
            kind: Name { text, span },
            labels: Vec::new(),
            body,
        })
    };
    match &*value.kind {
        Kind::Literal(null) if null.is_null() => Some(Vec::new()),
        Kind::Tuple(objects) => objects.iter().map(block).collect(),
        _ => Some(vec![block(value)?]),
    }
}
