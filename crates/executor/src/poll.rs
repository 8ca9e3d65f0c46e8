use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Paces a wait: it looks often at first, and then in proportion to the time already spent.
///
/// ```ignore
/// let poll = Poll::up_to(timeout);
/// while !finished().await? {
///     if !poll.pause().await {
///         return Err(timed_out());
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Poll {
    started: Instant,
    limit: Duration,
}

impl Poll {
    const SHORTEST: Duration = Duration::from_millis(20);
    const LONGEST: Duration = Duration::from_secs(2);

    pub fn up_to(limit: Duration) -> Self {
        Self {
            started: Instant::now(),
            limit,
        }
    }

    /// Waits until the next look is due. False, at once, if the time is up.
    pub async fn pause(&self) -> bool {
        let spent = self.started.elapsed();
        let Some(left) = self.limit.checked_sub(spent) else {
            return false;
        };
        sleep((spent / 8).clamp(Self::SHORTEST, Self::LONGEST).min(left)).await;
        !left.is_zero()
    }
}
