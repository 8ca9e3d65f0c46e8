//! Type conversion, and the sensitive mark.

use underpin_values::{Type, Value};

use crate::Function;
use crate::call::{Call, Fault, Outcome};

pub(crate) fn functions() -> Vec<Function> {
    let unary = |name, body| {
        Function::new(name, &[Type::Any], Type::Any, body)
            .nullable_from(0)
            .manual()
    };
    vec![
        unary("tobool", |call| convert(call, Type::Bool)),
        unary("tonumber", |call| convert(call, Type::Number)),
        unary("tostring", |call| convert(call, Type::String)),
        unary("tolist", |call| convert(call, Type::list(Type::Any))),
        unary("toset", |call| convert(call, Type::set(Type::Any))),
        unary("tomap", |call| convert(call, Type::map(Type::Any))),
        unary("sensitive", |call| Ok(call.value(0).marked())),
        unary("nonsensitive", |call| Ok(call.value(0).unmarked())),
        unary("issensitive", issensitive),
        // No value is ephemeral here, so none has to become null.
        unary("ephemeralasnull", |call| Ok(call.value(0).clone())),
    ]
}

fn convert(call: &Call, ty: Type) -> Outcome {
    let value = call.value(0);
    value.convert(&ty).map_err(|cause| {
        Fault::at(0, "the value cannot be converted").detail(format!("{cause} (given {value})"))
    })
}

fn issensitive(call: &Call) -> Outcome {
    let value = call.value(0);
    // What an unknown turns into may yet be sensitive.
    if value.is_unknown() {
        return Ok(Value::unknown(Type::Bool).never_null());
    }
    Ok(value.is_sensitive().into())
}
