//! Ctrl-C and SIGTERM, which mean the same.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::exit::{Context, Failure, Result};

pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
    received: u32,
}

impl Signals {
    /// From here on, neither signal ends the process by itself.
    pub(crate) fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).context("cannot catch signals");
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
            received: 0,
        })
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
        self.received += 1;
    }

    pub(crate) fn received(&self) -> u32 {
        self.received
    }

    /// Gives up on work that comes before a run, if a signal arrives or has arrived.
    pub(crate) async fn cancel<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.received == 0 {
            tokio::select! {
                biased;
                () = self.next() => {}
                result = work => return result,
            }
        }
        Err(Failure::new("interrupted; no new run was started"))
    }
}
