//! Functions that a provider adds to the language.

use crate::json::parse_type;
use crate::messages::{self, Call, Returned};
use crate::rpc::Method;
use crate::{Diagnostic, Error, Provider, msgpack};
use underpin_values::{Path, Step, Type, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    /// Takes any further arguments.
    pub variadic: Option<Parameter>,
    pub result: Type,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    pub ty: Type,
    pub allows_null: bool,
    pub allows_unknown: bool,
}

impl Signature {
    pub(crate) fn new(message: messages::Function) -> Option<Self> {
        let parameters = message.parameters.into_iter().map(Parameter::new);
        Some(Self {
            parameters: parameters.collect::<Option<_>>()?,
            variadic: match message.variadic {
                Some(variadic) => Some(Parameter::new(variadic)?),
                None => None,
            },
            result: parse_type(&message.result?.type_json)?,
        })
    }

    fn parameters_for(&self, name: &str, count: usize) -> Result<Vec<&Parameter>, Error> {
        let least = self.parameters.len();
        if count < least || (count > least && self.variadic.is_none()) {
            let bound = self.variadic.as_ref().map_or("", |_| "at least ");
            let plural = if least == 1 { "" } else { "s" };
            let summary = format!("`{name}` takes {bound}{least} argument{plural}, not {count}");
            return Err(Error::Unfit(summary));
        }
        let all = self.parameters.iter().chain(self.variadic.iter().cycle());
        Ok(all.take(count).collect())
    }
}

impl Parameter {
    fn new(message: messages::Parameter) -> Option<Self> {
        Some(Self {
            ty: parse_type(&message.type_json)?,
            name: message.name,
            allows_null: message.allows_null,
            allows_unknown: message.allows_unknown,
        })
    }

    fn take(&self, argument: &Value) -> Result<Value, Error> {
        let name = &self.name;
        if argument.is_null() && !self.allows_null {
            return Err(Error::Unfit(format!("`{name}` must not be null")));
        }
        (argument.convert(&self.ty))
            .map_err(|cause| Error::Unfit(format!("invalid value for `{name}`: {cause}")))
    }
}

impl Provider {
    /// The result is sensitive if an argument is, and unknown if it needs one that is.
    /// The path of a refusal is the index of the argument to blame.
    pub async fn call_function(&self, name: &str, arguments: &[Value]) -> Result<Value, Error> {
        let signature = self.schemas.function(name)?;
        let is_secret = arguments.iter().any(Value::contains_sensitive);
        let parameters = signature.parameters_for(name, arguments.len())?;
        let mut request = Call {
            name: name.to_owned(),
            arguments: Vec::new(),
        };
        let mut must_wait = false;
        for (parameter, argument) in parameters.into_iter().zip(arguments) {
            let argument = parameter.take(argument)?;
            must_wait |= !parameter.allows_unknown && !argument.is_wholly_known();
            (request.arguments).push(msgpack::encode(&argument, &parameter.ty)?);
        }
        if must_wait {
            return Ok(Value::unknown(signature.result.clone()).marked_if(is_secret));
        }
        let reply: Returned = self.connection.call(Method::CallFunction, request).await?;
        if let Some(error) = reply.error {
            let blamed = error.argument.and_then(|index| index.try_into().ok());
            let path: Path = blamed.map(Step::Index).into_iter().collect();
            // Functions tend to quote what they could not use.
            let detail = match is_secret {
                true => "the reason is not shown, because an argument is sensitive",
                false => error.text.trim(),
            };
            let error = Diagnostic::error(format!("`{name}` failed"), detail, path);
            return Err(Error::Refused(vec![error]));
        }
        Ok(msgpack::decode(reply.value, &signature.result)?.marked_if(is_secret))
    }
}
