//! Metrics for Prometheus, each declared as a `static` beside the code that moves it.
//!
//! `N` is the number of labels. Their values are `&'static str`, so that there are only so many
//! series and none holds a user's text. A metric appears once it is first used.

use prometheus_client::metrics::{counter, family::Family, gauge, histogram};
use prometheus_client::registry::{Metric, Registry};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{array, time::Duration};

/// The media type of what [`render`] returns.
pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// From a write to the journal up to the clone of a large disk.
const BUCKET_SECONDS: [f64; 10] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 300.0, 1800.0];

type Labels<const N: usize> = [&'static str; N];
type Series<M, const N: usize> = Family<[(&'static str, &'static str); N], M>;

/// Every metric of this process.
pub fn render() -> String {
    let mut text = String::new();
    let _strings_take_anything = prometheus_client::encoding::text::encode(&mut text, &registry());
    text
}

/// Shown as `underpin_NAME_total`.
pub struct Counter<const N: usize>(Declared<counter::Counter, N>);

impl<const N: usize> Counter<N> {
    pub const fn new(name: &'static str, help: &'static str, labels: Labels<N>) -> Self {
        Self(Declared::new(name, help, labels, Default::default))
    }

    /// Adding zero shows a series before its first event, which an alert would otherwise miss.
    pub fn add(&self, labels: Labels<N>, amount: u64) {
        self.0.series(labels).inc_by(amount);
    }
}

/// Shown as `underpin_NAME`.
pub struct Gauge<const N: usize>(Declared<gauge::Gauge, N>);

impl<const N: usize> Gauge<N> {
    pub const fn new(name: &'static str, help: &'static str, labels: Labels<N>) -> Self {
        Self(Declared::new(name, help, labels, Default::default))
    }

    pub fn set(&self, labels: Labels<N>, value: usize) {
        self.0
            .series(labels)
            .set(value.try_into().unwrap_or(i64::MAX));
    }

    /// Raises the gauge by one, until the result is dropped.
    pub fn hold(&self, labels: Labels<N>) -> Held {
        let gauge = self.0.series(labels);
        gauge.inc();
        Held(gauge)
    }
}

#[must_use = "the gauge falls again when this is dropped"]
pub struct Held(gauge::Gauge);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// Durations. The name ends in `_seconds`, and `underpin_NAME_count` counts the events.
pub struct Histogram<const N: usize>(Declared<histogram::Histogram, N>);

impl<const N: usize> Histogram<N> {
    pub const fn new(name: &'static str, help: &'static str, labels: Labels<N>) -> Self {
        Self(Declared::new(name, help, labels, || {
            histogram::Histogram::new(BUCKET_SECONDS)
        }))
    }

    pub fn observe(&self, labels: Labels<N>, duration: Duration) {
        self.0.series(labels).observe(duration.as_secs_f64());
    }
}

struct Declared<M, const N: usize> {
    name: &'static str,
    help: &'static str,
    labels: Labels<N>,
    new_series: fn() -> M,
    family: OnceLock<Series<M, N>>,
}

impl<M: Clone, const N: usize> Declared<M, N>
where
    Series<M, N>: Metric,
{
    const fn new(
        name: &'static str,
        help: &'static str,
        labels: Labels<N>,
        new_series: fn() -> M,
    ) -> Self {
        Self {
            name,
            help,
            labels,
            new_series,
            family: OnceLock::new(),
        }
    }

    fn series(&self, values: Labels<N>) -> M {
        let family = self.family.get_or_init(|| {
            let family = Family::new_with_constructor(self.new_series);
            // The registry adds a full stop of its own.
            registry().register(self.name, self.help.trim_end_matches('.'), family.clone());
            family
        });
        family.get_or_create_owned(&array::from_fn(|index| (self.labels[index], values[index])))
    }
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: LazyLock<Mutex<Registry>> =
        LazyLock::new(|| Mutex::new(Registry::with_prefix("underpin")));
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_shows_what_was_recorded() {
        static RUNS: Counter<1> = Counter::new("runs", "Runs.", ["outcome"]);
        static BUSY: Gauge<0> = Gauge::new("busy", "Busy.", []);
        static WAITS: Histogram<1> = Histogram::new("wait_seconds", "Waits.", ["for"]);
        RUNS.add(["kept"], 2);
        let _held = BUSY.hold([]);
        drop(BUSY.hold([]));
        WAITS.observe(["lock"], Duration::from_secs(2));

        let text = render();
        for line in [
            "# HELP underpin_runs Runs.",
            r#"underpin_runs_total{outcome="kept"} 2"#,
            "underpin_busy 1",
            r#"underpin_wait_seconds_bucket{le="1.0",for="lock"} 0"#,
            r#"underpin_wait_seconds_bucket{le="2.5",for="lock"} 1"#,
        ] {
            assert!(text.lines().any(|each| each == line), "{line}\n{text}");
        }
    }
}
