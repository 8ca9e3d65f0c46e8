//! When a webhook's events are sent, and when they are given up. No I/O and no clock.

use underpin_proto::StackEvent;

use crate::stored::Backlog;

const EVENTS_MAX: usize = 100;
const FIRST_PAUSE_MILLIS: i64 = 1000;
const LONGEST_PAUSE_MILLIS: i64 = 5 * 60 * 1000;
const LIFETIME_MILLIS: i64 = 24 * 60 * 60 * 1000;
/// The receiver may object to this event alone, which must not hold up the others for a day.
const ATTEMPTS_IF_REFUSED: u32 = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    Taken,
    /// The receiver is there, and said no.
    Refused,
    Failed,
}

impl Backlog {
    pub(super) fn new(stack: &str, webhook: &str) -> Self {
        Self {
            stack: stack.to_owned(),
            webhook: webhook.to_owned(),
            ..Self::default()
        }
    }

    /// Returns the event that had to make room. That is never the first, which may be on its way.
    pub(super) fn push(&mut self, event: StackEvent) -> Option<StackEvent> {
        self.events.push(event);
        (self.events.len() > EVENTS_MAX).then(|| self.events.remove(1))
    }

    /// Keeps other replicas away until then, and returns the event to send.
    pub(super) fn claim(&mut self, now: i64, until: i64) -> Option<StackEvent> {
        let event = self.events.first().filter(|_| self.is_due(now))?.clone();
        self.attempts = self.attempts.saturating_add(1);
        self.due_unix_millis = until;
        Some(event)
    }

    pub(super) fn is_due(&self, now: i64) -> bool {
        self.due_unix_millis <= now
    }

    /// True if the event is given up.
    pub(super) fn settle(&mut self, event: &StackEvent, attempt: Attempt, now: i64) -> bool {
        if self.events.first() != Some(event) {
            return false;
        }
        let is_given_up = match attempt {
            Attempt::Taken => false,
            Attempt::Refused if self.attempts >= ATTEMPTS_IF_REFUSED => true,
            Attempt::Refused | Attempt::Failed => now - event.unix_millis >= LIFETIME_MILLIS,
        };
        if attempt == Attempt::Taken || is_given_up {
            self.events.remove(0);
            (self.attempts, self.due_unix_millis) = (0, 0);
        } else {
            let pause = FIRST_PAUSE_MILLIS << self.attempts.saturating_sub(1).min(20);
            self.due_unix_millis = now + pause.min(LONGEST_PAUSE_MILLIS);
        }
        is_given_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backlog_of(count: usize) -> Backlog {
        let mut backlog = Backlog::new("web", "chat");
        for number in 0..count {
            backlog.push(StackEvent {
                id: number.to_string(),
                ..Default::default()
            });
        }
        backlog
    }

    /// The seconds at which the first event is tried, until it is given up.
    fn schedule(attempt: Attempt) -> Vec<i64> {
        let (mut backlog, mut seconds) = (backlog_of(2), Vec::new());
        while backlog.events.len() == 2 {
            let now = backlog.due_unix_millis;
            let event = backlog.claim(now, now + 1).unwrap();
            assert_eq!(backlog.claim(now, now + 1), None);
            seconds.push(now / 1000);
            let is_given_up = backlog.settle(&event, attempt, now);
            assert_eq!(is_given_up, backlog.events.len() == 1);
        }
        seconds
    }

    #[test]
    fn an_event_is_tried_for_a_day_unless_it_is_refused() {
        let refused = schedule(Attempt::Refused);
        assert_eq!(refused, [0, 1, 3, 7, 15, 31, 63, 127, 255, 511]);
        let failed = schedule(Attempt::Failed);
        assert_eq!(failed[9..12], [511, 811, 1111]);
        assert_eq!(failed.last().unwrap() / 3600, 24);
    }

    #[test]
    fn a_full_backlog_keeps_the_newest_and_the_one_on_its_way() {
        let backlog = backlog_of(150);
        let ids: Vec<_> = backlog.events.iter().map(|event| &event.id).collect();
        assert_eq!(ids.len(), 100);
        assert_eq!([ids[0], ids[1], ids[99]], ["0", "51", "149"]);
    }

    #[test]
    fn a_replica_that_was_taken_over_removes_no_other_event() {
        let mut backlog = backlog_of(2);
        let (slow, second) = (backlog.claim(0, 5).unwrap(), backlog.claim(5, 9).unwrap());
        backlog.settle(&second, Attempt::Taken, 6);
        backlog.settle(&slow, Attempt::Taken, 7);
        assert_eq!(backlog.events.len(), 1);
    }
}
