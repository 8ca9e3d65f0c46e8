//! What the clock starts: scheduled triggers, and looks at followed branches.

mod cron;

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use underpin_values::Value;

pub(crate) use cron::Cron;

use crate::source::{self, Checkout};
use crate::stored::{Schedule, Source};
use crate::{Error, Gateway, Result, git, now_millis, stack_key};

const TICK: Duration = Duration::from_secs(1);
/// A time just before the files came may not have been looked at yet. Earlier ones are not theirs.
const OVERLAP_MILLIS: i64 = 60_000;

/// The latest look at a stack's branch.
struct Poll {
    started: Instant,
    task: AbortOnDropHandle<()>,
}

/// Runs until it is dropped, on every replica.
pub(crate) async fn run(gateway: Gateway) {
    let mut polls = HashMap::new();
    let mut complaints = HashMap::new();
    loop {
        sleep(TICK).await;
        let sources = match source::all(&gateway).await {
            Ok(sources) => sources,
            Err(error) => {
                tracing::warn!(%error, "cannot read the schedules");
                continue;
            }
        };
        polls.retain(|stack, _| sources.iter().any(|source| source.stack == *stack));
        for source in sources {
            poll(&gateway, &source, &mut polls);
            let stack = source.stack.clone();
            let Err(error) = fire_due(&gateway, source, now_millis()).await else {
                complaints.remove(&stack);
                continue;
            };
            if complaints.insert(stack.clone(), error.to_string()) != Some(error.to_string()) {
                tracing::warn!(stack, %error, "cannot start a scheduled trigger");
            }
        }
    }
}

fn poll(gateway: &Gateway, source: &Source, polls: &mut HashMap<String, Poll>) {
    let Some(git) = &source.git else { return };
    let pause = Duration::from_secs(git.poll_seconds.into());
    let is_due = |last: &Poll| {
        last.task.is_finished() && (source.is_news || last.started.elapsed() >= pause)
    };
    if polls.get(&source.stack).is_none_or(is_due) {
        let (gateway, stack) = (gateway.clone(), source.stack.clone());
        let known = source.problem.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            if let Err(error) = git::catch_up(&gateway, &stack).await
                && known.is_empty()
            {
                tracing::warn!(stack, %error, "cannot follow the branch");
            }
        }));
        let started = Instant::now();
        polls.insert(source.stack.clone(), Poll { started, task });
    }
}

/// Fires each trigger once for all the times that have passed since it last did.
///
/// The first of those times is the delivery id, so replicas and repeats after a crash agree on it.
async fn fire_due(gateway: &Gateway, source: Source, now: i64) -> Result<()> {
    let (key, pushed) = (
        stack_key("schedule", &source.stack),
        source.updated_unix_millis,
    );
    let Some(checkout) = Checkout::of(gateway, source).await? else {
        return Ok(());
    };
    let triggers = checkout.triggers().iter();
    let timed: Vec<_> = (triggers.filter_map(|it| Some((it, it.cron.as_ref()?)))).collect();
    if timed.is_empty() {
        return Ok(());
    }
    let cell = gateway.records().get::<Schedule>(&key).await?;
    let (before, mut after) = (cell.value.clone().unwrap_or_default(), Schedule::default());
    for (trigger, cron) in timed {
        let mut last = (before.fired_unix_millis.get(&trigger.name)).map_or(pushed, |last| *last);
        let since = Timestamp::from_millisecond(last.max(pushed - OVERLAP_MILLIS));
        let due = since.ok().and_then(|since| cron.next_after(since));
        if let Some(due) = due.filter(|due| due.as_millisecond() <= now) {
            let time = due.to_string();
            let payload = Value::from_json(&json!({ "time": time }));
            let event = checkout.event(trigger, "schedule", Some(time), payload);
            match gateway.accept(&checkout.record().stack, event).await {
                Ok(_) => {}
                Err(error @ Error::Invalid(_)) => {
                    let (stack, trigger) = (&checkout.record().stack, &trigger.name);
                    tracing::warn!(stack, trigger, %error, "a scheduled event is refused");
                }
                Err(error) => return Err(error),
            }
            last = now;
        }
        after.fired_unix_millis.insert(trigger.name.clone(), last);
    }
    if after != before {
        gateway.records().swap(vec![cell.put(&after)]).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::tests::{idle_gateway, pushed};

    /// Looks at the clock, and returns how many events there have been and the time of the last.
    async fn look(gateway: &Gateway, cron: &str, pushed_at: &str, now: &str) -> (u64, String) {
        let trigger = format!(
            r#"trigger "daily" {{
                source    = "schedule"
                cron      = "{cron}"
                time_zone = "Europe/Berlin"
                variables = {{ note = event.time }}
            }}"#
        );
        let millis = |time| {
            let time: Timestamp = format!("2026-07-{time}Z").parse().unwrap();
            time.as_millisecond()
        };
        let mut source = pushed(gateway, &trigger).await.record().clone();
        source.updated_unix_millis = millis(pushed_at);
        fire_due(gateway, source, millis(now)).await.unwrap();
        let queued = gateway.inbox("web").await.unwrap().open.remove(0);
        let time = Value::try_from(&queued.values["note"]).unwrap();
        (queued.events, time.as_str().unwrap().to_owned())
    }

    #[tokio::test]
    async fn missed_times_fire_once_and_a_changed_line_has_missed_none() {
        let gateway = idle_gateway();
        for (cron, pushed_at, now, events, time) in [
            ("0 3 * * *", "01T12:00", "09T12:00", 1, "02T01:00"),
            ("0 3 * * *", "01T12:00", "10T00:59", 1, "02T01:00"),
            ("0 3 * * *", "01T12:00", "10T01:00", 2, "10T01:00"),
            ("0 5 * * *", "10T12:00", "10T12:01", 2, "10T01:00"),
            ("0 5 * * *", "10T12:00", "11T03:00", 3, "11T03:00"),
        ] {
            let expected = (events, format!("2026-07-{time}:00Z"));
            assert_eq!(look(&gateway, cron, pushed_at, now).await, expected);
        }
    }
}
