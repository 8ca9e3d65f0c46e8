//! Logs on standard error, and the trace context that joins spans across services.

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use std::collections::{BTreeMap, HashMap};
use std::{env, io};
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{EnvFilter, FilterExt, ParseError, Targets, filter_fn};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt, layer::SubscriberExt, registry::LookupSpan};

const FILTER_VARIABLE: &str = "UNDERPIN_LOG";

/// W3C trace context, by header name.
pub type TraceContext = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    /// The name that this process has in traces.
    pub service: &'a str,
    /// What to log unless `UNDERPIN_LOG` says otherwise, such as `warn`.
    pub default_filter: &'a str,
    /// One JSON object a line, in place of text.
    pub json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{FILTER_VARIABLE} is not a log filter ({0}); try `debug` or `underpin_planner=debug`")]
pub struct InvalidFilter(ParseError);

/// Sets up logs and traces for the process. Only the first call has an effect.
pub fn init(options: Options<'_>) -> Result<(), InvalidFilter> {
    let chosen = env::var(FILTER_VARIABLE)
        .ok()
        .filter(|text| !text.is_empty());
    let filter = EnvFilter::try_new(chosen.as_deref().unwrap_or(options.default_filter));
    let filter = filter.map_err(InvalidFilter)?;
    // Below this level, libraries log what they send, credentials included.
    let discreet =
        filter_fn(|site| site.target().starts_with("underpin") || *site.level() <= Level::INFO);
    let logs = fmt::layer().with_writer(io::stderr).with_ansi(false);
    let logs = if options.json {
        logs.json().boxed()
    } else {
        logs.boxed()
    };
    let _already_set = tracing_subscriber::registry()
        .with(logs.with_filter(filter.and(discreet)))
        .with(traces(options.service))
        .try_init();
    Ok(())
}

/// Our spans are traced whatever is logged, so that a quiet service does not break a trace.
fn traces<S: Subscriber + for<'a> LookupSpan<'a>>(service: &str) -> impl Layer<S> + use<S> {
    let resource = Resource::builder_empty().with_service_name(service.to_owned());
    let provider = SdkTracerProvider::builder()
        .with_resource(resource.build())
        .build();
    tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("underpin"))
        .with_filter(Targets::new().with_target("underpin", Level::INFO))
}

/// The context of the current span, to send along with a message. Empty outside any span.
pub fn inject() -> TraceContext {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.into_iter().collect()
}

/// Makes a span that has not been entered yet continue the trace that a message came with.
pub fn extract(context: &TraceContext, span: &Span) {
    let headers: HashMap<String, String> = context.clone().into_iter().collect();
    // This fails only when nothing is being traced.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracing::info_span;

    fn trace_and_span(span: &Span) -> (String, String) {
        let header = span.in_scope(inject)["traceparent"].clone();
        let fields: Vec<&str> = header.split('-').collect();
        (fields[1].to_owned(), fields[2].to_owned())
    }

    #[test]
    fn a_trace_continues_even_when_nothing_is_logged() {
        init(Options {
            service: "test",
            default_filter: "off",
            json: false,
        })
        .unwrap();
        let (caller, handler, stranger) = (info_span!("a"), info_span!("b"), info_span!("c"));
        extract(&caller.in_scope(inject), &handler);
        extract(
            &[("traceparent".into(), "nonsense".into())].into(),
            &stranger,
        );

        let [caller, handler, stranger] =
            [caller, handler, stranger].each_ref().map(trace_and_span);
        assert_eq!(handler.0, caller.0);
        assert_ne!(handler.1, caller.1);
        assert_ne!(stranger.0, caller.0);
    }
}
