//! Keeps a view in step with a journal.

use crate::error::{OpenError, Result};
use crate::fold::{self, FoldError, Verdict};
use crate::journal::{Journal, Written};
use crate::keys::RowKey;
use crate::view::{Changes, Draft, Home, Rows, View};
use prost::Message;
use std::{collections::BTreeMap, time::Duration};
use tokio::time::{Instant, sleep};
use underpin_proto::frame::{Entry, entry::Kind as Request};
use underpin_proto::{self as pb, row::Kind};
use underpin_telemetry::metrics::{Counter, Gauge};

/// A snapshot is due once the frames after the last one outweigh both it and this.
pub(crate) const SNAPSHOT_FLOOR_BYTES: usize = 2 << 20;
/// What replaying a frame costs besides its bytes.
const FRAME_COST_BYTES: usize = 1 << 10;
/// A snapshot keeps the receipts of this many entries.
pub(crate) const RECEIPTS_KEPT: u64 = 4096;

/// Outlasts the election of a stream leader, and a server's restart.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(120);
const OUTAGE_PAUSE: Duration = Duration::from_millis(250);

static SNAPSHOT_BYTES: Gauge<0> = Gauge::new(
    "snapshot_bytes",
    "The size of the store's latest snapshot.",
    [],
);
static VIEW_REBUILDS: Counter<0> = Counter::new(
    "view_rebuilds",
    "Views that were lost while the store ran.",
    [],
);

/// A request's verdict, or why it makes no sense.
pub(crate) type Decision = Result<Verdict, String>;

pub(crate) struct Store {
    // Before the journal and its lock, so that it is closed first.
    view: View,
    /// Unset if the view stays in memory.
    home: Option<Home>,
    journal: Box<dyn Journal>,
    /// That of the last frame in the view.
    sequence: u64,
    /// That of the last frame in a view that was lost. The next one must get as far.
    lost_at: u64,
    snapshot_bytes: usize,
    replay_bytes: usize,
    /// Set once the view may differ from the journal. Nothing is answered after that.
    failure: Option<String>,
}

impl Store {
    pub(crate) async fn replay(journal: impl Journal + 'static) -> Result<Self> {
        let mut store = Self {
            journal: Box::new(journal),
            view: View::Memory(BTreeMap::new()),
            home: None,
            sequence: 0,
            lost_at: 0,
            snapshot_bytes: 0,
            replay_bytes: 0,
            failure: None,
        };
        store.catch_up().await?;
        Ok(store)
    }

    /// Gives an empty journal its first snapshot, and with that its key.
    pub(crate) async fn begin(&mut self) -> Result<()> {
        if self.sequence == 0 && self.snapshot().await? == Written::Overtaken {
            self.catch_up().await?;
        }
        Ok(())
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.sequence > 0
    }

    pub(crate) fn place(&self) -> String {
        self.journal.place()
    }

    pub(crate) fn with_view_in(mut self, home: Home) -> Result<Self> {
        VIEW_REBUILDS.add([], 0);
        self.home = Some(home);
        self.house_view()?;
        Ok(self)
    }

    /// Moves the view out of memory, if it has a home.
    fn house_view(&mut self) -> Result<()> {
        if let (View::Memory(_), Some(home)) = (&self.view, &self.home) {
            let mut view = home.empty_view()?;
            view.replace(self.rows()?)?;
            self.view = view;
        }
        Ok(())
    }

    /// The next `catch_up` builds it again from the journal.
    fn drop_view(&mut self) {
        tracing::warn!("the view is lost, and is built again from the journal");
        VIEW_REBUILDS.add([], 1);
        self.view = View::Memory(BTreeMap::new());
        self.lost_at = self.lost_at.max(std::mem::take(&mut self.sequence));
        self.journal.rewind();
    }

    pub(crate) fn rows(&self) -> Result<Vec<pb::Row>> {
        self.view.under(&RowKey::EVERYTHING)
    }

    /// Makes these rows all that the journal holds.
    pub(crate) async fn replace(mut self, rows: Vec<pb::Row>) -> Result<Written> {
        let frame = pb::Frame {
            sequence: self.sequence + 1,
            snapshot: Some(pb::Snapshot { rows }),
            ..Default::default()
        };
        self.journal.write(&frame).await
    }

    /// The view, with all that anyone has written so far. Cancel-safe.
    pub(crate) async fn current(&mut self) -> Result<&View, String> {
        let mut outage = Outage::default();
        loop {
            self.failure.clone().map_or(Ok(()), Err)?;
            match self.catch_up().await {
                Ok(()) => return Ok(&self.view),
                Err(error) => self.weather(error, &mut outage).await?,
            }
        }
    }

    /// Decides requests in order, and writes those that change anything as one frame.
    pub(crate) async fn commit(&mut self, requests: &[Request]) -> Result<Vec<Decision>, String> {
        let mut outage = Outage::default();
        loop {
            self.failure.clone().map_or(Ok(()), Err)?;
            // Should a write that seemed to fail have landed, the next try finds its receipts.
            match self.try_commit(requests).await {
                Ok(Some(decisions)) => return Ok(decisions),
                Ok(None) => {}
                Err(error) => self.weather(error, &mut outage).await?,
            }
        }
    }

    /// Waits if the error may pass, and otherwise gives the text to refuse with.
    async fn weather(&mut self, error: OpenError, outage: &mut Outage) -> Result<(), String> {
        match error {
            OpenError::Unavailable(_) if outage.is_young() => {
                sleep(OUTAGE_PAUSE).await;
                return Ok(());
            }
            OpenError::View(_) if !outage.has_lost_view => {
                outage.has_lost_view = true;
                self.drop_view();
                return Ok(());
            }
            OpenError::Unavailable(_) | OpenError::ReadOnly => {}
            _ => self.failure = Some(error.to_string()),
        }
        Err(error.to_string())
    }

    /// `None` if another replica wrote first.
    async fn try_commit(&mut self, requests: &[Request]) -> Result<Option<Vec<Decision>>> {
        self.catch_up().await?;
        let (decisions, entries, changes) = self.decide(requests)?;
        if entries.is_empty() {
            return Ok(Some(decisions));
        }
        // The snapshot goes first, or the small frames of other replicas would always beat it.
        let due = self.replay_bytes > self.snapshot_bytes.max(SNAPSHOT_FLOOR_BYTES);
        if due && self.snapshot().await? == Written::Overtaken {
            return Ok(None);
        }
        let written = self
            .write(
                pb::Frame {
                    entries,
                    ..Default::default()
                },
                changes,
            )
            .await?;
        Ok((written == Written::Durably).then_some(decisions))
    }

    fn decide(&self, requests: &[Request]) -> Result<(Vec<Decision>, Vec<Entry>, Changes)> {
        let mut draft = Draft::over(&self.view);
        let (mut decisions, mut entries) = (Vec::new(), Vec::new());
        for request in requests {
            decisions.push(match fold::decide(&draft, request) {
                Ok((verdict, changes)) => {
                    if !changes.is_empty() {
                        entries.push(Entry {
                            kind: Some(request.clone()),
                        });
                        draft.changes.extend(changes);
                    }
                    Ok(verdict)
                }
                Err(FoldError::Invalid(why)) => Err(why),
                Err(FoldError::Store(away @ OpenError::Elsewhere { .. })) => Err(away.to_string()),
                Err(FoldError::Store(error)) => return Err(error),
            });
        }
        Ok((decisions, entries, draft.changes))
    }

    pub(crate) async fn snapshot(&mut self) -> Result<Written> {
        let forgotten = self.view.entries()?.saturating_sub(RECEIPTS_KEPT);
        let (mut rows, mut dropped) = (Vec::new(), Changes::new());
        for row in self.view.scan(&RowKey::EVERYTHING) {
            let row = row?;
            match &row.kind {
                Some(Kind::Receipt(receipt)) if receipt.entry <= forgotten => {
                    dropped.extend(RowKey::of(&row).map(|at| (at, None)));
                }
                _ => rows.push(row),
            }
        }
        let snapshot = Some(pb::Snapshot { rows });
        self.write(
            pb::Frame {
                snapshot,
                ..Default::default()
            },
            dropped,
        )
        .await
    }

    async fn write(&mut self, mut frame: pb::Frame, changes: Changes) -> Result<Written> {
        frame.sequence = self.sequence + 1;
        let written = self.journal.write(&frame).await?;
        if written == Written::Durably {
            self.advance(&frame);
            self.view.apply(changes)?;
        }
        Ok(written)
    }

    pub(crate) async fn catch_up(&mut self) -> Result<()> {
        if self.view.is_deleted() {
            self.drop_view();
        }
        while let Some(frame) = self.journal.next().await? {
            self.replay_frame(frame)?;
        }
        if self.sequence < self.lost_at {
            return Err(self.damaged(format!("it no longer reaches frame {}", self.lost_at)));
        }
        self.house_view()
    }

    fn replay_frame(&mut self, frame: pb::Frame) -> Result<()> {
        let (last, sequence) = (self.sequence, frame.sequence);
        let follows = match frame.snapshot {
            Some(_) => sequence > last,
            None => last > 0 && sequence == last + 1,
        };
        if !follows {
            return Err(self.damaged(format!("frame {sequence} cannot follow frame {last}")));
        }
        self.advance(&frame);
        if let Some(snapshot) = frame.snapshot {
            if snapshot.rows.iter().any(|row| RowKey::of(row).is_none()) {
                return Err(self.damaged(format!("snapshot {sequence} has a row of no known kind")));
            }
            self.view.replace(snapshot.rows)?;
        }
        let count = frame.entries.len();
        let requests: Vec<_> = frame
            .entries
            .into_iter()
            .filter_map(|entry| entry.kind)
            .collect();
        let (_, accepted, changes) = self.decide(&requests)?;
        if accepted.len() != count {
            return Err(self.damaged(format!(
                "frame {sequence} does not fit the frames before it"
            )));
        }
        self.view.apply(changes)
    }

    fn advance(&mut self, frame: &pb::Frame) {
        self.sequence = frame.sequence;
        if frame.snapshot.is_some() {
            (self.snapshot_bytes, self.replay_bytes) = (frame.encoded_len(), 0);
            SNAPSHOT_BYTES.set([], self.snapshot_bytes);
        } else {
            self.replay_bytes += frame.encoded_len() + FRAME_COST_BYTES;
        }
    }

    fn damaged(&self, problem: String) -> OpenError {
        OpenError::Damaged {
            place: self.journal.place(),
            problem,
        }
    }
}

#[derive(Default)]
struct Outage {
    since: Option<Instant>,
    has_lost_view: bool,
}

impl Outage {
    fn is_young(&mut self) -> bool {
        self.since.get_or_insert_with(Instant::now).elapsed() < OUTAGE_PATIENCE
    }
}
