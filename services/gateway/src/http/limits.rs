//! Rates, counted by each replica for itself.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

const MINUTE: Duration = Duration::from_secs(60);
/// Past this, all keys are forgotten, so that memory stays bounded.
const KEYS_MAX: usize = 100_000;

/// Lets each key spend a minute's allowance at once, and gives it back evenly.
pub(super) struct Limiter<K> {
    cost: Duration,
    /// When each key will have its whole allowance again.
    repaid_at: Mutex<HashMap<K, Instant>>,
}

impl<K: Hash + Eq> Limiter<K> {
    pub(super) fn per_minute(allowance: NonZeroU32) -> Self {
        Self {
            cost: MINUTE / allowance.get(),
            repaid_at: Mutex::default(),
        }
    }

    /// The error is how long to wait.
    pub(super) fn check(&self, key: &K) -> Result<(), Duration> {
        self.after_spending(self.keys().get(key)).map(drop)
    }

    pub(super) fn spend(&self, key: K) -> Result<(), Duration> {
        let mut keys = self.keys();
        let repaid_at = self.after_spending(keys.get(&key))?;
        if keys.len() >= KEYS_MAX {
            keys.clear();
        }
        keys.insert(key, repaid_at);
        Ok(())
    }

    fn after_spending(&self, repaid_at: Option<&Instant>) -> Result<Instant, Duration> {
        let now = Instant::now();
        let debt = repaid_at.map_or(Duration::ZERO, |&then| then - now) + self.cost;
        if debt <= MINUTE {
            Ok(now + debt)
        } else {
            Err(debt - MINUTE)
        }
    }

    fn keys(&self) -> MutexGuard<'_, HashMap<K, Instant>> {
        lock(&self.repaid_at)
    }
}

/// Those whose latest request had valid credentials.
pub(super) struct Regulars<K>(Mutex<HashSet<K>>);

impl<K: Hash + Eq> Regulars<K> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn contains(&self, key: &K) -> bool {
        lock(&self.0).contains(key)
    }

    pub(super) fn insert(&self, key: K) {
        let mut keys = lock(&self.0);
        if keys.len() >= KEYS_MAX {
            keys.clear();
        }
        keys.insert(key);
    }

    pub(super) fn remove(&self, key: &K) {
        lock(&self.0).remove(key);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_and_the_allowance_comes_back_evenly() {
        let limiter = Limiter::per_minute(NonZeroU32::new(60).unwrap());
        let passing = |key| (0..100).filter(|_| limiter.spend(key).is_ok()).count();
        assert_eq!(passing("one"), 60);
        assert_eq!(limiter.check(&"one"), Err(Duration::from_secs(1)));
        assert_eq!(passing("other"), 60);
        tokio::time::advance(Duration::from_secs(10)).await;
        assert_eq!(passing("one"), 10);
        tokio::time::advance(MINUTE * 10).await;
        assert_eq!(passing("one"), 60);
    }
}
