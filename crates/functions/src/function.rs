//! What all functions share: arity, conversion, null, unknown and sensitive.

use underpin_values::{Type, Value};

use crate::Context;
use crate::call::{Call, Fault, Outcome};
use crate::limits;

/// Why a call failed. The message holds nothing of a sensitive argument.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    /// The position of the argument at fault, from 0.
    pub argument: Option<usize>,
    pub message: String,
}

/// How much of an argument a function's body looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// All of it: any unknown or mark inside an argument passes to the whole result.
    Deep,
    /// Its outer structure: members may be unknown, and keep their own marks.
    Shallow,
    /// The body deals with unknowns and marks itself.
    Manual,
}

/// A built-in function.
pub struct Function {
    pub(crate) name: &'static str,
    parameters: Vec<Type>,
    required: usize,
    /// The last parameter repeats.
    variadic: bool,
    /// Parameters from this position on accept null.
    nullable_from: usize,
    reach: Reach,
    /// The type of an unknown result.
    returns: Type,
    body: fn(&Call) -> Outcome,
    /// Takes the place of the body when an argument is unknown.
    forecast: Option<fn(&Call) -> Outcome>,
}

impl Function {
    pub(crate) fn new(
        name: &'static str,
        parameters: &[Type],
        returns: Type,
        body: fn(&Call) -> Outcome,
    ) -> Self {
        Function {
            name,
            parameters: parameters.to_vec(),
            required: parameters.len(),
            variadic: false,
            nullable_from: usize::MAX,
            reach: Reach::Deep,
            returns,
            body,
            forecast: None,
        }
    }

    /// One more parameter, which may be left out.
    pub(crate) fn optional(mut self, ty: Type) -> Self {
        self.parameters.push(ty);
        self
    }

    /// Any number of further arguments.
    pub(crate) fn variadic(self, ty: Type) -> Self {
        Function {
            variadic: true,
            ..self.optional(ty)
        }
    }

    pub(crate) fn nullable_from(self, nullable_from: usize) -> Self {
        Function {
            nullable_from,
            ..self
        }
    }

    pub(crate) fn shallow(self) -> Self {
        Function {
            reach: Reach::Shallow,
            ..self
        }
    }

    pub(crate) fn manual(self) -> Self {
        Function {
            reach: Reach::Manual,
            ..self
        }
    }

    pub(crate) fn forecast(self, forecast: fn(&Call) -> Outcome) -> Self {
        Function {
            forecast: Some(forecast),
            ..self
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Converts the arguments to the parameters' types and runs the function.
    pub fn call(&self, arguments: &[Value], context: &Context) -> Result<Value, CallError> {
        self.check_arity(arguments.len())?;
        let converted = arguments
            .iter()
            .enumerate()
            .map(|(position, argument)| self.accept(position, argument));
        let converted: Vec<Value> = converted.collect::<Result<_, _>>()?;
        // Looked for only on failure, so that picking from a large collection stays cheap.
        let holds_secret = || arguments.iter().any(Value::contains_sensitive);
        self.run(converted, context)
            .map_err(|fault: Fault| fault.into_error(holds_secret()))
    }

    fn run(&self, arguments: Vec<Value>, context: &Context) -> Outcome {
        let (sensitive, known, arguments) = match self.reach {
            Reach::Deep => (
                arguments.iter().any(Value::contains_sensitive),
                arguments.iter().all(Value::is_wholly_known),
                arguments.iter().map(Value::deeply_unmarked).collect(),
            ),
            Reach::Shallow => (
                arguments.iter().any(Value::is_sensitive),
                !arguments.iter().any(Value::is_unknown),
                arguments.iter().map(Value::unmarked).collect(),
            ),
            Reach::Manual => (false, true, arguments),
        };
        let body = if known {
            Some(self.body)
        } else {
            self.forecast
        };
        let result = if let Some(body) = body {
            body(&Call {
                name: self.name,
                arguments,
                context,
            })?
        } else {
            Value::unknown(self.returns.clone()).never_null()
        };
        limits::check_result(&result)?;
        Ok(result.marked_if(sensitive))
    }

    fn check_arity(&self, given: usize) -> Result<(), CallError> {
        let (least, most) = (self.required, self.parameters.len());
        if given >= least && (self.variadic || given <= most) {
            return Ok(());
        }
        let (expected, last) = match () {
            () if self.variadic => (format!("at least {least}"), least),
            () if least == most => (least.to_string(), least),
            () => (format!("{least} or {most}"), most),
        };
        let plural = if last == 1 { "" } else { "s" };
        Err(CallError {
            argument: (given > most).then_some(most),
            message: format!(
                "{} takes {expected} argument{plural}, not {given}",
                self.name
            ),
        })
    }

    fn accept(&self, position: usize, argument: &Value) -> Result<Value, CallError> {
        let refuse = |message| CallError {
            argument: Some(position),
            message,
        };
        if argument.is_null() && position < self.nullable_from {
            return Err(refuse("the argument must not be null".to_owned()));
        }
        let ty = self.parameters.get(position).or(self.parameters.last());
        argument
            .convert(ty.unwrap_or(&Type::Any))
            .map_err(|cause| refuse(cause.to_string()))
    }
}
