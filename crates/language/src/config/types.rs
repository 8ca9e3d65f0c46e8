//! Type constraints, such as `list(object({ size = optional(number, 10) }))`.

use underpin_values::{ObjectType, Type, Value};

use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::eval::constant;
use crate::syntax::{Expr, Kind};

const NAMES: [&str; 9] = [
    "string", "number", "bool", "any", "list", "set", "map", "tuple", "object",
];

pub(crate) fn constraint(expression: &Expr, report: &mut Report) -> Outcome<Type> {
    // Before Terraform 0.12 there were three types, and their names were quoted.
    let quoted = expression.literal().and_then(Value::as_str);
    let (ty, today) = match expression.keyword().or(quoted) {
        Some("string") => (Type::String, "string"),
        // Only as a whole may a collection go without its element type.
        Some("list") => (Type::list(Type::Any), "list(any)"),
        Some("map") => (Type::map(Type::Any), "map(any)"),
        _ => return parse(expression),
    };
    if quoted.is_some() {
        let warning = Diagnostic::warning("a type in quotes is deprecated").at(&expression.span);
        // The line may also hold a sensitive default.
        let warning = warning.hint(format!("write `{today}`, without quotes"));
        report.push(warning.conceal_if(true));
    }
    Ok(ty)
}

fn parse(expression: &Expr) -> Outcome<Type> {
    let (name, arguments) = match &*expression.kind {
        Kind::Call(call) => (call.name.text.as_str(), call.arguments.as_slice()),
        _ => (expression.keyword().unwrap_or_default(), &[][..]),
    };
    let sole = if let [argument] = arguments {
        Some(&*argument.kind)
    } else {
        None
    };
    Ok(match (name, arguments, sole) {
        ("string", [], _) => Type::String,
        ("number", [], _) => Type::Number,
        ("bool", [], _) => Type::Bool,
        ("any", [], _) => Type::Any,
        ("list", [element], _) => Type::list(parse(element)?),
        ("set", [element], _) => Type::set(parse(element)?),
        ("map", [element], _) => Type::map(parse(element)?),
        ("tuple", _, Some(Kind::Tuple(elements))) => {
            Type::tuple(elements.iter().map(parse).collect::<Outcome<Vec<_>>>()?)
        }
        ("object", _, Some(Kind::Object(attributes))) => object(attributes)?,
        _ => {
            let error = expression.span.error("this is not a type").hint(match name {
                "optional" => "`optional(TYPE)` and `optional(TYPE, DEFAULT)` are for the attributes of an object",
                _ => "write, without quotes, `string`, `number`, `bool`, `any`, `list(TYPE)`, `set(TYPE)`, `map(TYPE)`, `tuple([TYPE])` or `object({ NAME = TYPE })`",
            });
            return Err(if NAMES.contains(&name) {
                error
            } else {
                error.suggest(name, NAMES)
            }
            .into());
        }
    })
}

fn object(attributes: &[(Expr, Expr)]) -> Outcome<Type> {
    let mut object = ObjectType::default();
    for (key, expression) in attributes {
        let name = key
            .literal()
            .and_then(Value::as_str)
            .ok_or_else(|| key.span.error("expected an attribute name"))?;
        let ty = match &*expression.kind {
            Kind::Call(call)
                if call.name.text == "optional" && matches!(call.arguments.len(), 1 | 2) =>
            {
                let ty = parse(&call.arguments[0])?;
                let default = call.arguments.get(1).map_or(Ok(Value::NULL), constant)?;
                let default = default.convert(&ty).map_err(|cause| {
                    expression
                        .span
                        .error(format!("the default of `{name}` is not valid: {cause}"))
                })?;
                object.optional.insert(name.to_owned(), default);
                ty
            }
            _ => parse(expression)?,
        };
        if object.attributes.insert(name.to_owned(), ty).is_some() {
            return Err(key
                .span
                .error(format!("the attribute `{name}` is declared twice"))
                .into());
        }
    }
    Ok(object.into())
}
