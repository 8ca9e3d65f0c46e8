//! Logs on standard error, traces that span the services, and metrics.
//!
//! `docs/telemetry.md` is the manual.

mod context;
mod export;
mod logs;
pub mod metrics;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use std::{env, sync::OnceLock};
use tracing::Level;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt};

pub use context::{TraceContext, extract, extract_from_environment, inject};
pub use logs::{InvalidFilter, NOTICE};

/// Set if spans are exported.
static EXPORTING: OnceLock<SdkTracerProvider> = OnceLock::new();

#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    /// The name that this process has in traces and JSON logs.
    pub service: &'a str,
    /// What to log unless `UNDERPIN_LOG` says otherwise, such as `warn`.
    pub default_filter: &'a str,
    /// One JSON object a line, in place of text.
    pub json: bool,
}

/// Sets up logs and traces for the process. Only the first call has an effect.
pub fn init(options: Options<'_>) -> Result<(), InvalidFilter> {
    let logs = logs::layer(options)?;
    let resource = Resource::builder()
        .with_service_name(format!("underpin-{}", options.service))
        .with_attribute(opentelemetry::KeyValue::new(
            "service.version",
            env!("CARGO_PKG_VERSION"),
        ));
    let provider = SdkTracerProvider::builder().with_resource(resource.build());
    let (provider, problem) = match export::from_environment() {
        Ok(Some(exporter)) => {
            let provider = EXPORTING.get_or_init(|| provider.with_batch_exporter(exporter).build());
            (provider.clone(), None)
        }
        unwanted => (provider.build(), unwanted.err()),
    };
    // Our spans are traced whatever is logged, so that a quiet service does not break a trace.
    let traces = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("underpin"))
        .with_location(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        .with_filter(Targets::new().with_target("underpin", Level::INFO));
    let _already_set = tracing_subscriber::registry()
        .with(logs)
        .with(traces)
        .try_init();
    if let Some(problem) = problem {
        tracing::warn!(target: NOTICE, "no traces are exported: {problem}");
    }
    Ok(())
}

pub fn is_exporting() -> bool {
    EXPORTING.get().is_some()
}

/// Sends the spans that have ended, and waits only briefly for the collector. For a process's end.
pub fn flush() {
    if let Some(provider) = EXPORTING.get() {
        let _collector_is_away = provider.shutdown_with_timeout(export::timeout());
    }
}

/// An empty variable counts as unset.
fn setting(name: &str) -> Option<String> {
    let value = env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
