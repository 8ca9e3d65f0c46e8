//! The layout of subjects. Each service has its own, so that its NATS user can be limited to them.
//!
//! ```text
//! underpin.call.planner.<call>
//! underpin.call.state-store.<call>
//! underpin.call.executor.<name>.<call>
//! underpin.callback.<user>.<id>.<call>
//! underpin.set-aside.<user>        in the stream UNDERPIN_SET_ASIDE
//! underpin.job.<name>.queue        in the stream UNDERPIN_JOBS_<name>
//! underpin.job.<name>.part.<id>
//! underpin.trigger.<stack>.<trigger>
//! underpin.event.<stack>.<kind>
//! _INBOX_underpin.<user>.>
//! ```

use crate::Peer;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub(super) const JOURNAL: &str = "underpin.journal";
pub const JOURNAL_STREAM: &str = "UNDERPIN_JOURNAL";
pub(super) const SET_ASIDE: &str = "underpin.set-aside";
pub(super) const INBOXES: &str = "_INBOX_underpin.";
/// What NATS clients use unless they are told otherwise.
pub(super) const DEFAULT_INBOXES: &str = "_INBOX.";
pub(super) const TRIGGERS: &str = "underpin.trigger";
pub(super) const EVENTS: &str = "underpin.event";
pub(super) const NO_USER: &str = "anonymous";

/// Any text as one token, with no dot, space or wildcard. Different texts give different tokens.
pub(super) fn token(text: &str) -> String {
    if text.is_empty() {
        return "_".to_owned();
    }
    text.bytes()
        .map(|byte| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' => char::from(byte).to_string(),
            _ => format!("_{byte:02x}"),
        })
        .collect()
}

/// The same for the subjects that people write, where `_` is too common to be escaped.
pub(super) fn public_token(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(name, ESCAPED).to_string()
}

/// A stack and its trigger. Each name has one spelling, or a permission could be dodged with another.
pub(super) fn trigger_named_by(subject: &str) -> Option<(String, String)> {
    let name = |token: &str| {
        let name = percent_decode_str(token).decode_utf8().ok()?;
        (public_token(&name) == token).then(|| name.into_owned())
    };
    let tokens = subject.strip_prefix(TRIGGERS)?.strip_prefix('.')?;
    let (stack, trigger) = tokens.split_once('.')?;
    Some((name(stack)?, name(trigger)?))
}

pub(super) fn calls_to(peer: &Peer) -> String {
    match peer {
        Peer::Planner => "underpin.call.planner".to_owned(),
        Peer::StateStore => "underpin.call.state-store".to_owned(),
        Peer::Executor(name) => format!("underpin.call.executor.{}", token(name)),
        Peer::Callback(callback) => {
            let (user, id) = callback.id.rsplit_once('.').unwrap_or(("", &callback.id));
            format!("underpin.callback.{}.{}", token(user), token(id))
        }
    }
}

/// Each kind of call has its own, so that a user can be allowed some and not others.
pub(super) fn call(peer: &Peer, name: &str) -> String {
    format!("{}.{}", calls_to(peer), token(name))
}

pub(super) fn job_stream(executor: &str) -> String {
    format!("UNDERPIN_JOBS_{}", token(executor))
}

pub(super) fn jobs_of(executor: &str) -> String {
    format!("underpin.job.{}", token(executor))
}

pub(super) fn inboxes_of(user: &str) -> String {
    format!("{INBOXES}{}", token(user))
}

/// A subject that a message names is used only if it is an inbox. Otherwise a client could have a
/// service publish where the client itself may not.
pub(super) fn is_inbox(subject: &str) -> bool {
    subject.starts_with(INBOXES) && is_plain(subject)
}

pub(super) fn is_public_inbox(subject: &str) -> bool {
    is_inbox(subject) || (subject.starts_with(DEFAULT_INBOXES) && is_plain(subject))
}

fn is_plain(subject: &str) -> bool {
    subject.len() < 1024 && subject.bytes().all(|byte| byte.is_ascii_graphic())
}
