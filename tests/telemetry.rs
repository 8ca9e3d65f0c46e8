//! What an operator sees from outside: traces, metrics, logs and readiness.

mod collector;
mod monitor;
mod traces;

pub(crate) use collector::Collector;
