//! Logs on standard error, as text or as JSON.

use crate::{Options, setting};
use opentelemetry::{Context, trace::TraceContextExt};
use std::{fmt, io, panic};
use tracing::{Event, Level, Subscriber, dispatcher};
use tracing_subscriber::filter::{EnvFilter, FilterExt, ParseError, Targets, filter_fn};
use tracing_subscriber::fmt::format::{self, Format, Json, JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent};
use tracing_subscriber::{Layer, registry::LookupSpan};

const FILTER_VARIABLE: &str = "UNDERPIN_LOG";

/// The target of the few events that no filter hides, such as that a service is ready.
pub const NOTICE: &str = "notice";

#[derive(Debug, thiserror::Error)]
#[error("{FILTER_VARIABLE} is not a log filter ({0}); try `debug` or `underpin_planner=debug`")]
pub struct InvalidFilter(ParseError);

pub(crate) fn layer<S>(options: Options<'_>) -> Result<impl Layer<S> + use<S>, InvalidFilter>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let chosen = setting(FILTER_VARIABLE);
    let filter = EnvFilter::try_new(chosen.as_deref().unwrap_or(options.default_filter));
    let filter = filter.map_err(InvalidFilter)?;
    // Below this level, libraries log what they send, credentials included.
    let discreet =
        filter_fn(|site| site.target().starts_with("underpin") || *site.level() <= Level::INFO);
    let notices = Targets::new().with_target(NOTICE, Level::INFO);

    let layer = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(false);
    let layer = if options.json {
        panic::set_hook(Box::new(|panic| tracing::error!(target: NOTICE, "{panic}")));
        let plain = format::json().flatten_event(true).with_current_span(false);
        let service = options.service.to_owned();
        let lines = JsonLine { plain, service };
        layer
            .fmt_fields(JsonFields::new())
            .event_format(lines)
            .boxed()
    } else {
        layer.boxed()
    };
    Ok(layer.with_filter(filter.and(discreet).or(notices)))
}

/// The usual JSON line, with the service's name and the ids that lead to the trace.
struct JsonLine {
    plain: Format<Json>,
    service: String,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for JsonLine {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = String::new();
        self.plain
            .format_event(context, Writer::new(&mut line), event)?;
        let unclosed = line.trim_end().strip_suffix('}').ok_or(fmt::Error)?;
        write!(writer, r#"{unclosed},"service":"{}""#, self.service)?;
        let trace = trace_of(event);
        let span = trace.span();
        let ids = span.span_context();
        if ids.is_valid() {
            let (trace, span) = (ids.trace_id(), ids.span_id());
            write!(writer, r#","trace_id":"{trace}","span_id":"{span}""#)?;
        }
        writeln!(writer, "}}")
    }
}

fn trace_of(event: &Event<'_>) -> Context {
    let of_parent = event.parent().and_then(|parent| {
        dispatcher::get_default(|dispatch| {
            tracing_opentelemetry::get_otel_context(parent, dispatch)
        })
    });
    of_parent.unwrap_or_else(Context::current)
}
