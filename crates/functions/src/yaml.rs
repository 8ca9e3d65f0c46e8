//! YAML.

mod decode;
mod encode;

use underpin_values::Type;

use crate::Function;

pub(crate) fn functions() -> Vec<Function> {
    vec![
        Function::new("yamldecode", &[Type::String], Type::Any, |call| {
            decode::document(call.document(0))
        }),
        Function::new("yamlencode", &[Type::Any], Type::String, |call| {
            encode::document(call.value(0))
        })
        .nullable_from(0),
    ]
}
