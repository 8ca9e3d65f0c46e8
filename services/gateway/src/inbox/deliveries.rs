//! The ids of events that were accepted, kept for as long as a sender may repeat them.

use std::cmp::Reverse;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::records::{Stored, stack_key};
use crate::stored::SeenEvent;
use crate::{Event, Gateway, Result, now_millis};

/// GitHub offers to redeliver for three days.
const KEPT_MILLIS: i64 = 3 * 24 * 60 * 60 * 1000;
const KEPT_MAX: usize = 10_000;
const INTERVAL: Duration = Duration::from_secs(600);

fn prefix(stack: &str) -> String {
    format!("{}/", stack_key("delivery", stack))
}

/// Hashed, since the sender chooses the id and keys are not sealed.
pub(super) fn key(stack: &str, event: &Event) -> Option<String> {
    let name = format!("{:?}{}", event.trigger, event.delivery.as_ref()?);
    Some(prefix(stack) + &hex::encode(&Sha256::digest(name)[..16]))
}

pub(crate) async fn expire_forever(gateway: Gateway) {
    loop {
        if let Err(error) = expire(&gateway, now_millis()).await {
            tracing::warn!(%error, "cannot drop the ids of old events");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

pub(super) async fn expire(gateway: &Gateway, now: i64) -> Result<()> {
    let time = |seen: &Stored<SeenEvent>| seen.value.map_or(0, |seen| seen.unix_millis);
    for (stack, _) in gateway.inboxes().await? {
        let mut all = gateway.records().under(&prefix(&stack)).await?;
        all.sort_by_key(|seen| Reverse(time(seen)));
        let fresh = all.partition_point(|seen| time(seen) > now - KEPT_MILLIS);
        let expired = &all[fresh.min(KEPT_MAX)..];
        if !expired.is_empty() {
            // If this loses a race, another replica has done the same.
            let writes = expired.iter().map(Stored::delete).collect();
            gateway.records().swap(writes).await?;
        }
    }
    Ok(())
}
