//! Waiting for a stack that someone else holds: `-lock-timeout`.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::exit::{Failure, Result};
use crate::render::escape;
use crate::terminal;

const PAUSE: Duration = Duration::from_millis(500);

/// One allowance for all the waits of a command. By default there is none.
#[derive(Default)]
pub(crate) struct Patience {
    allowed: Duration,
    since: Option<Instant>,
    last_told: String,
}

impl Patience {
    pub(crate) fn of(allowed: Duration) -> Self {
        Self {
            allowed,
            ..Self::default()
        }
    }

    /// Pauses before another try, or gives up with `busy`, which says who holds the stack.
    pub(crate) async fn wait(&mut self, busy: Failure) -> Result<()> {
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        let left = self.allowed.saturating_sub(waited);
        if left.is_zero() {
            return Err(busy);
        }
        if let Some(why) = busy.diagnostics.last() {
            let news = format!("Waiting, because {}. {}", why.summary, why.detail);
            if news != self.last_told {
                terminal::tell(&format!("{}\n", escape(news.trim_end())));
                self.last_told = news;
            }
        }
        sleep(left.min(PAUSE)).await;
        Ok(())
    }
}
