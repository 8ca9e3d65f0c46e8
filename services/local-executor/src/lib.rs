//! What needs no infrastructure's API: values that exist only in state, files on the user's
//! machine, and provisioners.

mod files;
mod generated;
mod kind;
mod placeholders;
mod provisioners;
mod random;
mod template;
#[cfg(test)]
mod tests;
mod time;

use std::sync::Arc;
use underpin_executor::{
    Comparison, Dialect, Executor, Problem, Settings, Subject, Target, async_trait,
};

const BATCH_SIZE: u32 = 500;

pub fn executor() -> Arc<dyn Executor> {
    Arc::new(Local)
}

struct Local;

#[async_trait]
impl Executor for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn dialects(&self) -> Vec<Dialect> {
        let others = [
            files::dialect(),
            provisioners::dialect(),
            random::dialect(),
            template::dialect(),
            time::dialect(),
        ];
        placeholders::dialects().into_iter().chain(others).collect()
    }

    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn Target>, Problem> {
        Ok(match settings.dialect() {
            "local" => Arc::new(files::Files::new(settings.machine()?.root.clone())),
            "provisioners" => Arc::new(provisioners::Provisioners(settings.machine()?.clone())),
            "random" | "time" => Arc::new(generated::Generated),
            "template" => Arc::new(template::Templates),
            _ => Arc::new(placeholders::Placeholders),
        })
    }

    fn plan_unconnected(&self, dialect: &str, subject: &Subject) -> Comparison {
        match dialect {
            "local" => files::plan(subject),
            "random" | "time" => generated::compare(subject),
            _ => placeholders::compare(subject),
        }
    }
}

/// Keeps disks and hashing off the threads that renew leases. A panic is passed on to the kit.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}
