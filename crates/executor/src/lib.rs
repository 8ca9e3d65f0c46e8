//! What an executor implements, and everything that executors share.
//!
//! An [`Executor`] describes its dialects and connects to [`Target`]s. The kit serves it on the
//! bus: it holds leases, keeps secrets out of its messages, stamps its objects, and keeps it to
//! the endpoint and the impact that a plan was approved for.

mod calls;
mod cells;
mod checkup;
mod comparison;
mod connection;
mod contract;
mod dialect;
mod health;
mod held;
mod hosting;
pub mod http;
mod inherited;
mod lease;
mod machine;
mod marker;
mod object;
mod plugin;
mod poll;
mod problem;
mod secrets;
mod service;
mod session;
mod settings;
mod task;
pub mod testing;
mod wire;
mod worker;

#[cfg(test)]
mod tests;

pub use async_trait::async_trait;
pub use calls::describe;
pub use cells::{Cell, Cells};
pub use comparison::{Claim, Comparison, Difference, Ignored, Limit, Referenced, Subject, Work};
pub use contract::{Executor, Moved, Query, Target, Tombstone};
pub use dialect::Dialect;
pub use health::{HealthCheck, Probe};
pub use held::{Login, provider_variables, with_credentials};
pub use hosting::Host;
pub use inherited::{Inherited, Recognition};
pub use machine::{Machine, with_machine};
pub use marker::Marker;
pub use object::Object;
pub use plugin::{LoadError, Program};
pub use poll::Poll;
pub use problem::{Failure, FailureKind, Problem, Severity};
pub use session::Session;
pub use settings::Settings;
pub use task::{Done, Job, Outcome, Task};
pub use underpin_proto::{Action, Impact, Operation, Plugin, PluginState, comparison::Presence};
pub use worker::{Options, Running, serve};
