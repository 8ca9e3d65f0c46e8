//! A thousand events at once, and a gateway that dies among them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use reqwest::RequestBuilder;
use serde_json::json;

use super::site::Site;
use crate::support::{RUNTIME, wait_until};

const EVENTS: usize = 1000;
const SENDERS: usize = 32;

/// Each event adds its number to a variable, so one that is lost or taken twice shows in the sum.
#[test]
#[ignore = "needs a NATS server"]
fn a_killed_gateway_loses_no_acknowledged_event() {
    let mut site = Site::start();
    let event = |number: usize| {
        let body = json!({ "amount": number, "label": format!("event-{number}") });
        site.event(0, "add", &number.to_string(), &body)
    };
    let mut events: Vec<_> = (1..=EVENTS).map(event).collect();
    let last = events.pop().unwrap();
    let acknowledged = AtomicUsize::new(0);

    // Nothing is sent again once it has been acknowledged.
    let mut unacknowledged = Mutex::new(events);
    for kill_at in [EVENTS / 3, EVENTS * 2 / 3, EVENTS, EVENTS, EVENTS] {
        // The last rounds are for what a busy gateway has asked to be sent again.
        if acknowledged.load(SeqCst) == EVENTS - 1 {
            break;
        }
        let unsent = std::mem::take(&mut unacknowledged);
        let sender = || {
            while let Some(event) = take(&unsent) {
                if is_acknowledged(&event) {
                    acknowledged.fetch_add(1, SeqCst);
                } else {
                    unacknowledged.lock().unwrap().push(event);
                }
            }
        };
        std::thread::scope(|scope| {
            let senders = [(); SENDERS].map(|()| scope.spawn(sender));
            wait_until("enough events are acknowledged", || {
                acknowledged.load(SeqCst) >= kill_at || senders.iter().all(|it| it.is_finished())
            });
            site.gateway.kill(0);
        });
        eprintln!("killed after {acknowledged:?} acknowledgements");
        site.gateway.restart(0);
    }
    assert_eq!(acknowledged.load(SeqCst), EVENTS - 1);
    assert!(is_acknowledged(&last));
    site.gateway.restart(0);

    site.wait_until_idle();
    let sum: usize = (1..=EVENTS).sum();
    assert_eq!(site.descriptions(), [format!("event-{EVENTS} {sum}")]);
    let runs = site.runs();
    eprintln!("{EVENTS} events made {runs} runs");
    assert!(runs < EVENTS / 10, "the events did not fold: {runs} runs");
    site.scene.assert_nothing_foreign_touched();
}

fn take(events: &Mutex<Vec<RequestBuilder>>) -> Option<RequestBuilder> {
    events.lock().unwrap().pop()
}

fn is_acknowledged(event: &RequestBuilder) -> bool {
    let response = RUNTIME.block_on(async { event.try_clone().unwrap().send().await });
    response.is_ok_and(|response| response.status() == 202)
}
