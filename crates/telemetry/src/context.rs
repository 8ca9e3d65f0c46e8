//! The trace context that joins spans across processes.

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use std::collections::{BTreeMap, HashMap};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// W3C trace context, by header name.
pub type TraceContext = BTreeMap<String, String>;

/// The context of the current span, to send along with a message. Empty outside any span.
pub fn inject() -> TraceContext {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.into_iter().collect()
}

/// Makes a span that has not been entered yet continue the trace that a message came with.
///
/// A message without one is housekeeping, such as a poll, and its spans are not exported.
pub fn extract(context: &TraceContext, span: &Span) {
    let parent = parse(context.clone().into_iter().collect()).unwrap_or_else(unsampled);
    continue_from(parent, span);
}

/// Makes a span that has not been entered yet continue the trace of whoever started this process.
pub fn extract_from_environment(span: &Span) {
    let header = |name: &str| Some((name.to_lowercase(), crate::setting(name)?));
    let headers = ["TRACEPARENT", "TRACESTATE"].into_iter().filter_map(header);
    if let Some(parent) = parse(headers.collect()) {
        continue_from(parent, span);
    }
}

fn parse(headers: HashMap<String, String>) -> Option<SpanContext> {
    let context = TraceContextPropagator::new().extract_with_context(&Default::default(), &headers);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

fn unsampled() -> SpanContext {
    let ids = RandomIdGenerator::default();
    SpanContext::new(
        ids.new_trace_id(),
        ids.new_span_id(),
        TraceFlags::NOT_SAMPLED,
        true,
        TraceState::NONE,
    )
}

fn continue_from(parent: SpanContext, span: &Span) {
    let context = opentelemetry::Context::new().with_remote_span_context(parent);
    // This fails only when nothing is being traced.
    let _ = span.set_parent(context);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Options, init};
    use tracing::info_span;

    fn trace_span_and_flags(span: &Span) -> [String; 3] {
        let header = span.in_scope(inject)["traceparent"].clone();
        let fields: Vec<&str> = header.split('-').collect();
        [1, 2, 3].map(|index| fields[index].to_owned())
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

        let [caller, handler, stranger] = [caller, handler, stranger]
            .each_ref()
            .map(trace_span_and_flags);
        assert_eq!(handler[0], caller[0]);
        assert_ne!(handler[1], caller[1]);
        assert_ne!(stranger[0], caller[0]);
        assert_eq!([&handler[2], &stranger[2]], ["01", "00"]);
    }
}
