//! Watches a run until it ends or halts, and passes interruptions on to it.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use underpin_proto::{self as pb, steer_request::Order};

use crate::exit::{Exit, Failure, Result};
use crate::render::{self, Progress};
use crate::session::Session;
use crate::signals::Signals;
use crate::terminal;

const BAR: &str =
    "{spinner:.cyan} {prefix:.bold} [{bar:20.cyan}] {pos}/{len} {elapsed:.dim}  {wide_msg:.dim}";
const BAR_TICK: Duration = Duration::from_millis(100);

pub(super) struct Follower<'a> {
    session: &'a Session,
    run: &'a str,
    cursor: u64,
    progress: Progress,
}

pub(super) fn new_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

impl<'a> Follower<'a> {
    pub(super) fn new(session: &'a Session, run: &'a str) -> Self {
        Self {
            session,
            run,
            cursor: 0,
            progress: Progress::default(),
        }
    }

    /// Takes in what has happened so far without showing it as news.
    pub(super) async fn catch_up(&mut self) -> Result<()> {
        let past = self.watch().await?;
        self.cursor = past.cursor;
        self.progress.take_in(&past);
        Ok(())
    }

    pub(super) async fn steer(&self, order: Order, run_again: bool) -> Result<()> {
        let request = pb::SteerRequest {
            run_again,
            ..self.request(order)
        };
        let verdict = self.session.call_in_run(self.run, &request).await?;
        terminal::check(verdict.diagnostics)
    }

    /// Steers a run that was `seen` without a planner. Another planner may have taken it further
    /// since, and then a refusal only means that the order came too late.
    pub(super) async fn pick_up(&self, seen: &pb::RunSummary, order: Order) -> Result<()> {
        let refusal = self.send(order).await?.diagnostics;
        if !refusal.is_empty() {
            let now = Self::new(self.session, self.run).watch().await?.run;
            if now.is_some_and(|now| now.status != seen.status) {
                return Ok(());
            }
        }
        terminal::check(refusal)
    }

    pub(super) async fn until_at_rest(
        mut self,
        signals: &mut Signals,
    ) -> Result<(pb::RunSummary, pb::RunReport)> {
        let bar = live_bar()?;
        let mut owes_interrupt = false;
        loop {
            let news = async {
                if owes_interrupt {
                    // It is refused only if the run has ended, which the watch then shows.
                    self.send(Order::Interrupt).await?;
                    owes_interrupt = false;
                }
                self.watch().await
            };
            let news = tokio::select! {
                news = news => news?,
                () = signals.next() => {
                    if signals.received() > 1 {
                        return Err(self.abandoned());
                    }
                    owes_interrupt = true;
                    bar.suspend(|| terminal::tell("\nInterrupted. Waiting for running steps to settle; interrupt again to leave at once.\n"));
                    continue;
                }
            };
            if let Some(rest) = self.take_in(news, &bar)? {
                return Ok(rest);
            }
        }
    }

    /// Only looks on: a signal ends this process, and leaves the run alone.
    pub(super) async fn observe(mut self) -> Result<(pb::RunSummary, pb::RunReport)> {
        let bar = live_bar()?;
        loop {
            let news = self.watch().await?;
            if let Some(rest) = self.take_in(news, &bar)? {
                return Ok(rest);
            }
        }
    }

    /// The run and its report, once it has ended or halted.
    fn take_in(
        &mut self,
        news: pb::WatchReply,
        bar: &ProgressBar,
    ) -> Result<Option<(pb::RunSummary, pb::RunReport)>> {
        self.cursor = news.cursor;
        self.show(&news, bar);
        let mut run = news
            .run
            .ok_or_else(|| Failure::new(format!("there is no run `{}`", self.run)))?;
        Ok(run.report.take().map(|report| (run, report)))
    }

    fn show(&mut self, news: &pb::WatchReply, bar: &ProgressBar) {
        let lines = self.progress.take_in(news).into_iter();
        // The bar already names the steps that are running.
        let text: String = lines
            .filter(|line| bar.is_hidden() || !line.is_start)
            .map(|line| line.text)
            .collect();
        if !text.is_empty() {
            bar.suspend(|| terminal::tell(&text));
        }
        let tally = self.progress.tally();
        bar.set_prefix(tally.phase);
        bar.set_length(tally.total as u64);
        bar.set_position(tally.done as u64);
        bar.set_message(tally.running);
    }

    async fn watch(&self) -> Result<pb::WatchReply> {
        let request = pb::WatchRequest {
            stack: self.session.stack.clone(),
            run: self.run.to_owned(),
            cursor: self.cursor,
            driven_elsewhere: self.session.is_driven_elsewhere(),
        };
        self.session.call_in_run(self.run, &request).await
    }

    async fn send(&self, order: Order) -> Result<pb::Verdict> {
        let request = self.request(order);
        self.session.call_in_run(self.run, &request).await
    }

    fn request(&self, order: Order) -> pb::SteerRequest {
        pb::SteerRequest {
            stack: self.session.stack.clone(),
            run: self.run.to_owned(),
            order: order.into(),
            submitter: self.session.submitter(),
            id: new_id(),
            run_again: false,
        }
    }

    fn abandoned(&self) -> Failure {
        Failure::new(format!("interrupted again; run {} is left open", self.run))
            .hint("a deployment goes on with it (see `underpin run show -follow`); otherwise the next apply picks it up, or `underpin run rollback` undoes it")
            .needing_attention()
    }
}

fn live_bar() -> Result<ProgressBar> {
    if !console::colors_enabled_stderr() {
        return Ok(ProgressBar::hidden());
    }
    let style = ProgressStyle::with_template(BAR)?.progress_chars("=> ");
    let bar = ProgressBar::new(0)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(BAR_TICK);
    Ok(bar)
}

/// The last word on a run: data if it went as asked, and otherwise an error.
pub(super) fn conclude(run: &pb::RunSummary, report: &pb::RunReport, exit: Exit) {
    terminal::tell("\n");
    let outcome = render::outcome(run, report);
    if exit == Exit::Success {
        terminal::diagnose(&report.warnings);
        terminal::print_result(&outcome);
    } else {
        let next_move = render::next_move(report.status(), &report.commands);
        terminal::tell(&(render::causes(report) + &outcome + &next_move));
    }
}
