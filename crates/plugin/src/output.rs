//! The last of what a provider printed, kept to explain its death.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::io::{AsyncRead, AsyncReadExt};

const MAX_LINES: usize = 30;
const MAX_LINE_BYTES: usize = 400;

#[derive(Clone, Default)]
pub(crate) struct Output(Arc<Mutex<Kept>>);

#[derive(Default)]
struct Kept {
    lines: VecDeque<String>,
    /// A Go program names the cause of a panic first, so from then on the first lines stay.
    panicked: bool,
}

/// Cuts one stream into lines.
pub(crate) struct Stream {
    output: Output,
    line: Vec<u8>,
}

impl Output {
    pub(crate) fn stream(&self) -> Stream {
        Stream {
            output: self.clone(),
            line: Vec::new(),
        }
    }

    /// Reads to the end, since a provider whose pipe is full stands still.
    pub(crate) async fn drain(self, mut pipe: impl AsyncRead + Unpin) {
        let (mut stream, mut buffer) = (self.stream(), vec![0; 16 << 10]);
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            stream.push(&buffer[..length]);
        }
    }

    pub(crate) fn text(&self) -> String {
        self.kept().lines.make_contiguous().join("\n")
    }

    fn keep(&self, line: &[u8]) {
        let line = printable(line);
        if line.is_empty() || is_routine(&line) {
            return;
        }
        let mut kept = self.kept();
        if !kept.panicked && starts_panic(&line) {
            kept.panicked = true;
            kept.lines.clear();
        }
        if kept.lines.len() == MAX_LINES {
            if kept.panicked {
                return;
            }
            kept.lines.pop_front();
        }
        kept.lines.push_back(line);
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stream {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = MAX_LINE_BYTES - self.line.len();
            self.line.extend(piece.iter().take(room));
            if piece.ends_with(b"\n") {
                self.output.keep(&self.line);
                self.line.clear();
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.output.keep(&self.line);
    }
}

fn starts_panic(line: &str) -> bool {
    let (word, _) = line.split_once(": ").unwrap_or_default();
    matches!(word, "panic" | "fatal error") || (word.starts_with("SIG") && !word.contains(' '))
}

/// Providers log every call whether anyone listens or not, at times with the bodies of requests.
fn is_routine(line: &str) -> bool {
    let levels = ["[TRACE]", "[DEBUG]", "[INFO]"];
    line.starts_with("{\"@") || levels.iter().any(|level| line.contains(level))
}

pub(crate) fn printable(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    line.trim_end().replace(char::is_control, " ")
}
