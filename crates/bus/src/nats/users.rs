//! What each kind of NATS user needs to be allowed, and no more.
//!
//! All services hold the same key, so it is these permissions that keep one from acting as another.

use super::queue::CONSUMER;
use super::set_aside;
use super::subjects::{
    self, DEFAULT_INBOXES, EVENTS, INBOXES, JOURNAL, JOURNAL_STREAM, SET_ASIDE, TRIGGERS,
};
use crate::Peer;
use underpin_proto::{self as pb, Call};

/// The users that others reply to must have these names.
const PLANNER: &str = "planner";
const STATE_STORE: &str = "state-store";

#[derive(Debug, Clone, Copy)]
pub enum Role<'a> {
    /// Logs in as `planner`, and queues jobs for these executors.
    Planner {
        executors: &'a [String],
    },
    /// Logs in as `state-store`.
    StateStore,
    Executor(&'a str),
    Gateway,
    /// Calls the planner, and is called back.
    Client,
    /// A program that fires these triggers, and hears these events.
    Outsider {
        fires: &'a [Scope],
        hears: &'a [Scope],
    },
}

/// Some triggers, or some events. `None` stands for all.
#[derive(Debug, Clone)]
pub struct Scope {
    pub stack: Option<String>,
    /// Of the trigger, or of the kind of event.
    pub name: Option<String>,
}

impl Scope {
    fn below(&self, prefix: &str) -> String {
        let token = |name: &Option<String>| {
            name.as_deref()
                .map_or("*".to_owned(), subjects::public_token)
        };
        format!("{prefix}.{}.{}", token(&self.stack), token(&self.name))
    }
}

/// An empty list allows nothing, though NATS would read it as everything.
#[derive(Debug)]
pub struct Permissions {
    pub subscribe: Vec<String>,
    pub publish: Vec<String>,
}

fn inboxes(user: &str) -> String {
    format!("{}.>", subjects::inboxes_of(user))
}

fn every_call(peer: &Peer) -> String {
    format!("{}.*", subjects::calls_to(peer))
}

fn callbacks(user: &str, call: &str) -> String {
    format!("underpin.callback.{}.*.{call}", subjects::token(user))
}

fn stream_api(stream: &str, verbs: &[&str]) -> Vec<String> {
    let subject = |verb| format!("$JS.API.STREAM.{verb}.{stream}");
    verbs.iter().map(subject).collect()
}

impl Role<'_> {
    pub fn is_service(self) -> bool {
        !matches!(self, Self::Client | Self::Outsider { .. })
    }

    pub fn permissions(self, user: &str) -> Permissions {
        let every_inbox = format!("{INBOXES}>");
        let default_inboxes = format!("{DEFAULT_INBOXES}>");
        let (mut subscribe, mut publish) = match self {
            Self::Planner { executors } => {
                let mut publish = vec![
                    every_inbox,
                    every_call(&Peer::StateStore),
                    "underpin.callback.>".to_owned(),
                ];
                publish.extend(stream_api(JOURNAL_STREAM, &["INFO"]));
                publish.extend(stream_api(
                    set_aside::STREAM,
                    &["INFO", "CREATE", "MSG.GET", "PURGE"],
                ));
                publish.extend(executors.iter().flat_map(|name| to_direct(name)));
                (
                    vec![every_call(&Peer::Planner), callbacks(user, "*")],
                    publish,
                )
            }
            Self::StateStore => {
                let mut publish = vec![every_inbox, format!("{JOURNAL}.>")];
                publish.extend(stream_api(
                    JOURNAL_STREAM,
                    &["INFO", "CREATE", "MSG.GET", "PURGE"],
                ));
                (vec![every_call(&Peer::StateStore)], publish)
            }
            Self::Executor(name) => {
                let mut publish = vec![
                    inboxes(user),
                    inboxes(PLANNER),
                    inboxes(STATE_STORE),
                    callbacks(PLANNER, pb::Report::NAME),
                    subjects::call(&Peer::StateStore, pb::GetCellsRequest::NAME),
                    subjects::call(&Peer::StateStore, pb::SwapCellsRequest::NAME),
                ];
                publish.extend(to_work(name));
                (vec![every_call(&Peer::Executor(name.to_owned()))], publish)
            }
            Self::Gateway => (
                vec![callbacks(user, "*"), format!("{TRIGGERS}.>")],
                vec![
                    every_inbox,
                    default_inboxes,
                    every_call(&Peer::Planner),
                    callbacks(user, pb::PingRequest::NAME),
                    subjects::call(&Peer::StateStore, pb::GetGatewayCellsRequest::NAME),
                    subjects::call(&Peer::StateStore, pb::SwapGatewayCellsRequest::NAME),
                    format!("{EVENTS}.*.*"),
                ],
            ),
            Self::Outsider { fires, hears } => {
                let events = hears.iter().map(|scope| scope.below(EVENTS));
                let replies = (!fires.is_empty()).then_some(default_inboxes);
                (
                    events.chain(replies).collect(),
                    fires.iter().map(|scope| scope.below(TRIGGERS)).collect(),
                )
            }
            Self::Client => (
                vec![callbacks(user, "*")],
                vec![inboxes(user), inboxes(PLANNER), every_call(&Peer::Planner)],
            ),
        };
        subscribe.push(inboxes(user));
        if self.is_service() {
            publish.push(format!("{SET_ASIDE}.{}", subjects::token(user)));
        }
        Permissions { subscribe, publish }
    }
}

/// Calling an executor, and creating and filling its queue.
fn to_direct(executor: &str) -> Vec<String> {
    let stream = subjects::job_stream(executor);
    let mut publish = stream_api(&stream, &["INFO", "CREATE"]);
    publish.extend([
        format!("$JS.API.CONSUMER.INFO.{stream}.{CONSUMER}"),
        format!("$JS.API.CONSUMER.CREATE.{stream}.{CONSUMER}.>"),
        format!("{}.>", subjects::jobs_of(executor)),
        every_call(&Peer::Executor(executor.to_owned())),
    ]);
    publish
}

/// Taking jobs, and their parts, from a queue that exists.
fn to_work(executor: &str) -> Vec<String> {
    let stream = subjects::job_stream(executor);
    let mut publish = stream_api(&stream, &["INFO", "MSG.GET", "MSG.DELETE"]);
    publish.extend([
        format!("$JS.API.CONSUMER.INFO.{stream}.{CONSUMER}"),
        format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{CONSUMER}"),
        format!("$JS.ACK.{stream}.{CONSUMER}.>"),
        // Newer servers can put a domain and an account first.
        format!("$JS.ACK.*.*.{stream}.{CONSUMER}.>"),
    ]);
    publish
}
