//! What a function's body works with.

use std::collections::BTreeMap;
use std::fmt::Display;

use underpin_values::{Number, NumberError, Type, Value};

use crate::{Answer, CallError, Context, Question};

pub(crate) type Outcome<T = Value> = Result<T, Fault>;

/// A failure inside a function. The message is fixed text; whatever comes from the arguments
/// goes in the detail, which is withheld when any of them is sensitive.
pub(crate) struct Fault {
    argument: Option<usize>,
    message: &'static str,
    detail: Option<String>,
}

impl Fault {
    pub(crate) fn new(message: &'static str) -> Fault {
        Fault {
            argument: None,
            message,
            detail: None,
        }
    }

    pub(crate) fn at(argument: usize, message: &'static str) -> Fault {
        Fault {
            argument: Some(argument),
            ..Fault::new(message)
        }
    }

    pub(crate) fn detail(self, detail: impl Display) -> Fault {
        Fault {
            detail: Some(detail.to_string()),
            ..self
        }
    }

    pub(crate) fn into_error(self, holds_secret: bool) -> CallError {
        const MAX_DETAIL_CHARS: usize = 400;
        let message = match self.detail {
            None => self.message.to_owned(),
            Some(_) if holds_secret => {
                format!("{} (no details, as an argument is sensitive)", self.message)
            }
            Some(detail) => format!("{}: {detail:.MAX_DETAIL_CHARS$}", self.message),
        };
        CallError {
            argument: self.argument,
            message,
        }
    }
}

impl From<NumberError> for Fault {
    fn from(cause: NumberError) -> Fault {
        Fault::new("the result is not a usable number").detail(cause)
    }
}

/// The converted arguments of one call.
pub(crate) struct Call<'a> {
    pub(crate) name: &'static str,
    pub(crate) arguments: Vec<Value>,
    pub(crate) context: &'a Context<'a>,
}

impl Call<'_> {
    /// The argument at `position`; null if it was left out.
    pub(crate) fn value(&self, position: usize) -> &Value {
        static ABSENT: Value = Value::NULL;
        self.arguments.get(position).unwrap_or(&ABSENT)
    }

    /// The argument for a string parameter.
    pub(crate) fn text(&self, position: usize) -> &str {
        self.value(position).as_str().unwrap_or_default()
    }

    /// A string argument to be parsed, without the byte order mark that editors may save.
    pub(crate) fn document(&self, position: usize) -> &str {
        self.text(position).trim_start_matches('\u{feff}')
    }

    /// The argument for a parameter that is a list of strings.
    pub(crate) fn texts(&self, position: usize) -> Outcome<Vec<&str>> {
        let texts = self.value(position).elements().iter().map(Value::as_str);
        texts.collect::<Option<_>>().ok_or(Fault::at(
            position,
            "the list must not hold null; compact() removes it",
        ))
    }

    pub(crate) fn number(&self, position: usize) -> Outcome<&Number> {
        self.value(position)
            .as_number()
            .ok_or_else(|| self.wrong_type(position, "a number is required"))
    }

    pub(crate) fn integer(&self, position: usize) -> Outcome<i64> {
        self.value(position)
            .as_i64()
            .ok_or_else(|| self.refuse(position, "a whole number of at most 18 digits is required"))
    }

    pub(crate) fn natural(&self, position: usize) -> Outcome<usize> {
        usize::try_from(self.integer(position)?)
            .map_err(|_| self.refuse(position, "the number must not be negative"))
    }

    /// The elements of a list, set or tuple.
    pub(crate) fn elements(&self, position: usize) -> Outcome<&[Value]> {
        self.value(position)
            .as_elements()
            .ok_or_else(|| self.wrong_type(position, "a list, set or tuple is required"))
    }

    pub(crate) fn entries(&self, position: usize) -> Outcome<&BTreeMap<String, Value>> {
        self.value(position)
            .as_entries()
            .ok_or_else(|| self.wrong_type(position, "a map or an object is required"))
    }

    /// A fault that shows the argument.
    pub(crate) fn refuse(&self, position: usize, message: &'static str) -> Fault {
        Fault::at(position, message).detail(self.value(position))
    }

    pub(crate) fn wrong_type(&self, position: usize, message: &'static str) -> Fault {
        Fault::at(position, message)
            .detail(format!("this is {}", self.value(position).ty().described()))
    }

    pub(crate) fn ask(&self, question: Question) -> Outcome<Answer> {
        self.context
            .host
            .ask(question)
            .map_err(|cause| Fault::new("the function could not get its input").detail(cause))
    }

    /// The host's result for a function that reads the clock or draws a random number.
    pub(crate) fn impure(&self) -> Outcome {
        let question = Question::Impure {
            function: self.name.to_owned(),
            call_site: self.context.call_site.to_owned(),
        };
        match self.ask(question)? {
            Answer::Text(text) => Ok(text.into()),
            other => unanswered(&other, Type::String),
        }
    }
}

/// The result of a call whose question did not get the kind of answer it asked for.
pub(crate) fn unanswered(answer: &Answer, returns: Type) -> Outcome {
    match answer {
        Answer::Unknown => Ok(Value::unknown(returns).never_null()),
        _ => Err(Fault::new(
            "the function was given the wrong kind of input, which is a bug in Underpin",
        )),
    }
}
