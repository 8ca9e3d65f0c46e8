//! Turns a body that passed `check` into an object with every name of its schema.

use underpin_values::{Attribute, NestedBlock, Nesting, Schema, Type, Value};

use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::eval::{Evaluator, members};
use crate::source::Span;
use crate::syntax::{Argument, Block, Body};

pub(crate) fn decode(
    evaluator: &mut Evaluator,
    body: &Body,
    schema: &Schema,
    header: &Span,
) -> Result<Value, Vec<Diagnostic>> {
    let mut errors = Vec::new();
    let value = object(evaluator, body, schema, header, &mut errors);
    if errors.is_empty() {
        Ok(value)
    } else {
        Err(errors)
    }
}

/// Finds the mistakes in the expressions of a body whose type is not supported.
pub(crate) fn evaluate_without_schema(evaluator: &mut Evaluator, body: &Body, report: &mut Report) {
    for written in &body.arguments {
        // Nothing says which of these arguments are secrets.
        let outcome = evaluator.evaluate(&written.value);
        report.ok(outcome.map_err(|error| error.conceal_if(!written.value.is_reference())));
    }
    for block in &body.blocks {
        if !block.is_dynamic() {
            evaluate_without_schema(evaluator, &block.body, report);
            continue;
        }
        if let Some(for_each) = block.body.argument("for_each") {
            let collection = evaluator.evaluate(&for_each.value);
            report.ok(collection.and_then(|value| members(&value, &for_each.value.span)));
        }
        evaluator.scoped(|evaluator| {
            evaluator.bind(block.iterator(), Value::UNKNOWN);
            for content in &block.body.blocks {
                evaluate_without_schema(evaluator, &content.body, report);
            }
        });
    }
}

fn object(
    evaluator: &mut Evaluator,
    body: &Body,
    schema: &Schema,
    header: &Span,
    errors: &mut Vec<Diagnostic>,
) -> Value {
    let body = &*body.shaped(schema);
    let mut entries = Vec::with_capacity(schema.attributes.len() + schema.blocks.len());
    for (name, attribute) in &schema.attributes {
        let Some(written) = body.argument(name) else {
            entries.push((name, Value::null(attribute.ty.clone())));
            continue;
        };
        match argument(evaluator, written, attribute) {
            Ok(value) => entries.push((name, value)),
            Err(error) => {
                errors.push(error.conceal_if(attribute.sensitive && !written.value.is_reference()))
            }
        }
    }
    for (name, nested) in &schema.blocks {
        // A name that is an attribute too may be written either way, and is null if left out.
        let attribute = schema.attributes.get(name);
        if attribute.is_some() {
            let Some(block) = body.blocks.iter().find(|it| it.produces().text == *name) else {
                continue;
            };
            if body.argument(name).is_some() {
                let error = format!("`{name}` is given both as an argument and as a block");
                errors.push(block.header().error(error).hint("keep one of the two"));
            }
        }
        match blocks(evaluator, body, name, nested, header, errors) {
            // Generating no blocks leaves it out. Only `= []` says that there must be none.
            Ok(value) if attribute.is_some() && value.as_elements() == Some(&[]) => {}
            Ok(value) => {
                entries.retain(|(other, _)| *other != name);
                entries.push((
                    name,
                    value.marked_if(attribute.is_some_and(|it| it.sensitive)),
                ));
            }
            Err(error) => errors.push(*error),
        }
    }
    Value::object(entries)
}

fn argument(
    evaluator: &mut Evaluator,
    written: &Argument,
    attribute: &Attribute,
) -> Outcome<Value> {
    let name = &written.name.text;
    let value = evaluator.evaluate(&written.value)?;
    if value.is_null() && attribute.required {
        return Err(written
            .value
            .span
            .error(format!("`{name}` is required, but this value is null"))
            .into());
    }
    let secret = attribute.sensitive && !value.is_null();
    value
        .marked_if(secret)
        .convert(&attribute.ty)
        .map_err(|cause| {
            written
                .value
                .span
                .error(format!("invalid value for `{name}`: {cause}"))
                .into()
        })
}

/// All the blocks of one name, written out or generated.
fn blocks(
    evaluator: &mut Evaluator,
    body: &Body,
    name: &str,
    nested: &NestedBlock,
    header: &Span,
    errors: &mut Vec<Diagnostic>,
) -> Outcome<Value> {
    let errors_before = errors.len();
    let mut bodies = Vec::new();
    let mut labels = Vec::new();
    let mut known = true;
    let mut last = None;
    for block in body
        .blocks
        .iter()
        .filter(|block| block.produces().text == name)
    {
        if block.is_dynamic() {
            known &= generate(
                evaluator,
                block,
                &nested.schema,
                &mut bodies,
                &mut labels,
                errors,
            )?;
        } else {
            labels.extend(block.labels.first().map(|it| Value::from(&it.text)));
            bodies.push(object(
                evaluator,
                &block.body,
                &nested.schema,
                &block.header(),
                errors,
            ));
        }
        last = Some(block);
    }
    if !known || labels.iter().any(Value::is_unknown) || errors.len() > errors_before {
        return Ok(Value::unknown(nested.implied_type()));
    }
    let most = if nested.nesting.is_one() {
        Some(1)
    } else {
        nested.max
    };
    if let (Some(most), Some(last)) = (most.filter(|most| bodies.len() > *most), last) {
        return Err(last
            .header()
            .error(format!(
                "there are too many `{name}` blocks: at most {most} can be given"
            ))
            .into());
    }
    if bodies.len() < nested.min {
        return Err(header
            .error(format!(
                "there are too few `{name}` blocks: at least {} must be given",
                nested.min
            ))
            .into());
    }
    if nested.nesting != Nesting::Map {
        return Ok(nested.value_of(bodies));
    }
    let count = bodies.len();
    let labels = labels.iter().filter_map(Value::as_str).map(str::to_owned);
    let value = nested.value_by_label(labels.zip(bodies));
    match last.filter(|_| value.entries().len() < count) {
        Some(last) => {
            let error = format!("two `{name}` blocks have the same label");
            Err(last.header().error(error).into())
        }
        None => Ok(value),
    }
}

/// The one label that a `dynamic` block's `labels` gives.
fn label(evaluator: &mut Evaluator, labels: &Argument) -> Outcome<Value> {
    let value = evaluator.evaluate(&labels.value)?;
    match value.convert(&Type::tuple([Type::String])) {
        Ok(value) if value.is_unknown() => Ok(Value::UNKNOWN),
        Ok(value) if !value.contains_sensitive() && value.members().any(|it| !it.is_null()) => {
            Ok(value.elements()[0].clone())
        }
        _ => {
            let error = "`labels` must be a list of one string that is not sensitive";
            Err(labels.value.span.error(error).into())
        }
    }
}

/// Adds the bodies that a `dynamic` block generates. False if their number is not known yet.
fn generate(
    evaluator: &mut Evaluator,
    block: &Block,
    schema: &Schema,
    bodies: &mut Vec<Value>,
    labels: &mut Vec<Value>,
    errors: &mut Vec<Diagnostic>,
) -> Outcome<bool> {
    let (Some(for_each), Some(content)) =
        (block.body.argument("for_each"), block.body.blocks.first())
    else {
        return Ok(true);
    };
    let members = members(&evaluator.evaluate(&for_each.value)?, &for_each.value.span)?;
    let known = members.is_some();
    // One round with an unknown element still finds the mistakes in the content.
    let members = members.unwrap_or_else(|| vec![(Value::UNKNOWN, Value::UNKNOWN)]);
    evaluator.count_iterations(members.len(), &for_each.value.span)?;
    let errors_before = errors.len();
    for (key, value) in members {
        bodies.push(evaluator.scoped(|evaluator| {
            evaluator.bind(
                block.iterator(),
                Value::object([("key", key), ("value", value)]),
            );
            match block.body.argument("labels").map(|it| label(evaluator, it)) {
                Some(Ok(label)) => labels.push(label),
                Some(Err(error)) => errors.push(*error),
                None => {}
            }
            object(evaluator, &content.body, schema, &block.header(), errors)
        }));
        if errors.len() > errors_before {
            break;
        }
    }
    Ok(known)
}
