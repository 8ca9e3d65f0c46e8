//! Sending spans to a collector, as OTLP over HTTP.

use crate::{metrics::Counter, setting};
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use opentelemetry_sdk::{Resource, error::OTelSdkResult};
use reqwest::Url;
use std::time::Duration;

/// Shorter than OpenTelemetry's default, because a command waits this long for a silent collector.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
const PROTOCOL: &str = "http/protobuf";

static SPANS: Counter<1> = Counter::new("spans", "Spans offered to the collector", ["outcome"]);

/// No variant shows a value, since an endpoint can hold a password.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("the OTLP endpoint is not a URL such as http://collector:4318")]
    Endpoint,
    #[error("OTEL_EXPORTER_OTLP_PROTOCOL must be {PROTOCOL}, which collectors serve on port 4318")]
    Protocol,
    #[error("cannot set up HTTP; check that this machine has CA certificates")]
    Client,
    #[error("check the OTLP endpoint, and unset OTEL_EXPORTER_OTLP_COMPRESSION")]
    Settings,
}

#[derive(Debug)]
pub(crate) struct Exporter(opentelemetry_otlp::SpanExporter);

/// `None` unless an endpoint is named: there is no default one.
pub(crate) fn from_environment() -> Result<Option<Exporter>, Unusable> {
    let is = |name, value| setting(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
    let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
    let Some(endpoint) = endpoint().filter(|_| !is_off) else {
        return Ok(None);
    };
    let endpoint = Url::parse(&endpoint)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or(Unusable::Endpoint)?;
    if otlp_setting("PROTOCOL").is_some_and(|protocol| protocol != PROTOCOL) {
        return Err(Unusable::Protocol);
    }
    let mut client = reqwest::blocking::Client::builder().timeout(timeout());
    if endpoint.scheme() == "http" {
        // Plain HTTP must work on a machine that has no certificates.
        client = client.tls_certs_only([]);
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_http_client(client.build().map_err(|_| Unusable::Client)?)
        .with_endpoint(endpoint)
        .with_timeout(timeout())
        .build()
        .map_err(|_| Unusable::Settings)?;
    SPANS.add(["lost"], 0);
    Ok(Some(Exporter(exporter)))
}

/// For one export, and for the last one as the process ends.
pub(crate) fn timeout() -> Duration {
    let millis = otlp_setting("TIMEOUT").and_then(|millis| millis.parse::<u32>().ok());
    millis.map_or(DEFAULT_TIMEOUT, |millis| {
        Duration::from_millis(millis.into())
    })
}

fn endpoint() -> Option<String> {
    setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(|| {
        let base = setting("OTEL_EXPORTER_OTLP_ENDPOINT")?;
        Some(format!("{}/v1/traces", base.trim_end_matches('/')))
    })
}

fn otlp_setting(name: &str) -> Option<String> {
    setting(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| setting(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len() as u64;
        let result = self.0.export(batch).await;
        SPANS.add([if result.is_ok() { "sent" } else { "lost" }], count);
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
