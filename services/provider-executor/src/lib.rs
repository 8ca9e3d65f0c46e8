//! Runs resource types through unmodified Terraform provider binaries.
//!
//! The plugin protocol has no undo, and names an object only when its create returns. So a
//! rollback is the reverse change, and a create that was cut off may leave a doubt.

mod binary;
mod compare;
mod configured;
mod differences;
pub mod find;
mod identity;
mod ignore;
mod problems;
mod run;
mod snapshot;

use std::sync::Arc;
use underpin_executor::{
    Comparison, Dialect, Executor, LoadError, Machine, Plugin, Problem, Program, Settings, Subject,
    Target, async_trait,
};
use underpin_proto::PROVIDER_EXECUTOR;

/// The dialect of every bridged object. Which binary is meant goes with each request.
const DIALECT: &str = "plugin";

pub fn executor() -> Arc<dyn Executor> {
    Arc::new(Providers)
}

struct Providers;

#[async_trait]
impl Executor for Providers {
    fn name(&self) -> &'static str {
        PROVIDER_EXECUTOR
    }

    fn dialects(&self) -> Vec<Dialect> {
        vec![Dialect::new(DIALECT).needs_machine()]
    }

    async fn connect(&self, _: &Settings) -> Result<Arc<dyn Target>, Problem> {
        Err(unnamed())
    }

    fn plan_unconnected(&self, _: &str, _: &Subject) -> Comparison {
        Comparison::refused(unnamed())
    }

    async fn load(
        &self,
        machine: &Machine,
        plugin: &Plugin,
    ) -> Result<Arc<dyn Program>, LoadError> {
        Ok(Arc::new(binary::Loaded::new(machine, plugin).await?))
    }
}

fn unnamed() -> Problem {
    Problem::error("the request names no provider binary")
        .hint("run the same release of Underpin in every service")
}
