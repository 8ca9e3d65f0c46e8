//! Calls of `provider::NAME::function`, which the host passes on to that provider.

use underpin_functions::ProviderFailure;
use underpin_values::Value;

use super::calls::sentence;
use super::{Evaluator, Scope};
use crate::diagnostic::{Diagnostic, Outcome};
use crate::source::Span;
use crate::syntax::Name;

/// The local name of the provider, and the function's own name.
pub(crate) fn provider_function(name: &Name) -> Option<(&str, &str)> {
    let (local, function) = name.text.strip_prefix("provider::")?.split_once("::")?;
    (!function.contains("::")).then_some((local, function))
}

pub(crate) fn undeclared_provider(local: &str, span: &Span) -> Diagnostic {
    span.error(format!("this module does not require a provider `{local}`"))
        .hint("to call its functions, name it in the module's `required_providers`")
}

impl Evaluator<'_> {
    /// `try` and `can` catch only what the function itself refuses: a value must not depend on
    /// whether a provider is installed.
    pub(super) fn provider_call(
        &mut self,
        scope: &dyn Scope,
        (local, function): (&str, &str),
        arguments: &[Value],
        span: &Span,
    ) -> Outcome<Value> {
        let Some(source) = scope.required_provider(local) else {
            return Err(self.exhaust(undeclared_provider(local, span)));
        };
        let host = scope.host();
        let is_secret = arguments.iter().any(Value::contains_sensitive);
        let result = host.call_provider(source.as_str(), function, arguments);
        let result = result.map_err(|failure| match failure {
            ProviderFailure::Refused(cause) => {
                let error = span.error(format!("the call to `{function}` failed"));
                Box::new(match is_secret {
                    true => error.detail("An argument is sensitive, so the cause is not shown."),
                    false => error.detail(sentence(&cause)),
                })
            }
            ProviderFailure::NoSuchFunction(offered) => {
                let error = span.error(format!("{source} has no function `{function}`"));
                self.exhaust(error.suggest(function, offered))
            }
            ProviderFailure::Unavailable { cause, hint } => {
                let error = span.error(format!("`{function}` of {source} cannot be called"));
                self.exhaust(error.detail(sentence(&cause)).hint(hint))
            }
        });
        result.map(|value| value.marked_if(is_secret))
    }
}
