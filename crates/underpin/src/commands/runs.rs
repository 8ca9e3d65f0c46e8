//! `run list`, `show`, `resume`, `rollback` and `keep`.

use underpin_proto::run_report::command::Result as Verdict;
use underpin_proto::{self as pb, RunStatus, steer_request::Order};

use super::follow::{Follower, conclude};
use crate::exit::{Exit, Failure, Result};
use crate::session::{Purpose, Session};
use crate::signals::Signals;
use crate::workspace::Workspace;
use crate::{render, terminal};

const SEE_LIST: &str = "`underpin run list` shows the runs of this stack";

pub(super) async fn list(workspace: &Workspace) -> Result<()> {
    let runs = Session::with(workspace, Purpose::Read, async |session| {
        history(session).await
    })
    .await?;
    if runs.is_empty() {
        terminal::tell("There has been no run yet.\n");
        return Ok(());
    }
    terminal::print(&render::runs(&runs))
}

pub(super) async fn show(workspace: &Workspace, id: Option<String>, markdown: bool) -> Result<()> {
    let runs = Session::with(workspace, Purpose::Read, async |session| {
        history(session).await
    })
    .await?;
    let run = named_or_latest(&runs, id)?;
    terminal::print(&if markdown {
        underpin_gateway::report::run(run, None)
    } else {
        render::run(run)
    })
}

pub(super) async fn follow(workspace: &Workspace, id: Option<String>) -> Result<Exit> {
    Session::with(workspace, Purpose::Read, async |session| {
        let runs = history(session).await?;
        let run = named_or_latest(&runs, id)?;
        let heading = format!("Following run {}, {}.", run.id, render::origin(run));
        terminal::tell(&format!("{}\n", render::escape(&heading)));
        let (run, report) = Follower::new(session, &run.id).observe().await?;
        let exit = Exit::after_apply(&report);
        conclude(&run, &report, exit);
        Ok(exit)
    })
    .await
}

pub(super) async fn steer(workspace: &Workspace, id: Option<String>, order: Order) -> Result<Exit> {
    give(workspace, id, order, false).await
}

pub(super) async fn resume(workspace: &Workspace, id: Option<String>, rerun: bool) -> Result<Exit> {
    give(workspace, id, Order::Resume, rerun).await
}

async fn give(
    workspace: &Workspace,
    id: Option<String>,
    order: Order,
    rerun: bool,
) -> Result<Exit> {
    Session::with(workspace, Purpose::Amend, async |session| {
        let runs = history(session).await?;
        let run = match id {
            Some(id) => named(&runs, &id)?,
            None => open(&runs).ok_or_else(|| Failure::new("no run is open").hint(SEE_LIST))?,
        };
        if let Some(report) = &run.report
            && (order, rerun, report.status()) == (Order::Resume, false, RunStatus::Paused)
            && (report.commands.iter()).any(|command| command.result() == Verdict::InDoubt)
        {
            conclude(run, report, Exit::Attention);
            return Ok(Exit::Attention);
        }
        let mut follower = Follower::new(session, &run.id);
        follower.catch_up().await?;
        let mut signals = Signals::catch()?;
        follower.steer(order, rerun).await?;
        let was_undoing = matches!(
            run.status(),
            RunStatus::RollingBack | RunStatus::NeedsAttention
        );
        let (run, report) = follower.until_at_rest(&mut signals).await?;
        let exit = match report.status() {
            RunStatus::RolledBack if order == Order::RollBack || was_undoing => Exit::Success,
            _ => Exit::after_apply(&report),
        };
        conclude(&run, &report, exit);
        Ok(exit)
    })
    .await
}

async fn history(session: &Session) -> Result<Vec<pb::RunSummary>> {
    Ok(session
        .call(&pb::HistoryRequest {
            stack: session.stack.clone(),
        })
        .await?
        .runs)
}

fn open(runs: &[pb::RunSummary]) -> Option<&pb::RunSummary> {
    runs.iter().find(|run| run.status().is_open())
}

fn named_or_latest(runs: &[pb::RunSummary], id: Option<String>) -> Result<&pb::RunSummary> {
    match id {
        Some(id) => named(runs, &id),
        None => (runs.first()).ok_or_else(|| Failure::new("there has been no run yet")),
    }
}

fn named<'a>(runs: &'a [pb::RunSummary], id: &str) -> Result<&'a pb::RunSummary> {
    let unknown = || Failure::new(format!("there is no run `{id}`")).hint(SEE_LIST);
    runs.iter().find(|run| run.id == id).ok_or_else(unknown)
}
