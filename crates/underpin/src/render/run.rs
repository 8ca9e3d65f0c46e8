//! What became of a run.

use underpin_proto::run_report::{Command, Item, command::Result as Verdict};
use underpin_proto::{self as pb, Action, Operation, RunStatus};

use super::progress::{quoted, verbs};
use super::{bold, diagnostics, duration, escape, table, time};

/// The warnings, and why it stopped.
pub(crate) fn causes(report: &pb::RunReport) -> String {
    let all = [&report.warnings[..], &report.causes].concat();
    if all.is_empty() {
        String::new()
    } else {
        diagnostics(&all) + "\n"
    }
}

/// What was undone, what is left, and the verdict.
pub(crate) fn outcome(run: &pb::RunSummary, report: &pb::RunReport) -> String {
    // Their output has gone by as progress, and a run that committed has nothing to answer for.
    let listed = match report.status() {
        RunStatus::Committed | RunStatus::CommittedWithOwedWork => String::new(),
        _ => commands(&report.commands, false),
    };
    listed + &verdict(run, report)
}

fn verdict(run: &pb::RunSummary, report: &pb::RunReport) -> String {
    let id = escape(&run.id);
    let left: Vec<_> = (report.left.iter())
        .filter(|item| item.operation() != Operation::Provision)
        .cloned()
        .collect();
    let verdict = match report.status() {
        RunStatus::Committed if run.destroy => {
            format!("{} {}.", bold("Destroy complete:").green(), totals(report))
        }
        RunStatus::Committed => format!("{} {}.", bold("Apply complete:").green(), totals(report)),
        RunStatus::CommittedWithOwedWork => {
            let heading = format!("Run {id} is committed, but its clean-up is not finished:");
            format!("{} {}.", bold(heading).yellow(), totals(report))
        }
        RunStatus::Kept => format!(
            "{} {}.",
            bold(format!("Run {id} is kept as far as it got:")).green(),
            totals(report)
        ),
        RunStatus::RolledBack if !report.commands.is_empty() => format!(
            "{} No object of it is left, but what its commands did elsewhere is not undone.",
            bold(format!("Run {id} was rolled back.")).yellow()
        ),
        RunStatus::PartlyRolledBack if left.is_empty() => format!(
            "{} Its objects are as they were before, but its commands cannot be undone.",
            bold(format!("Run {id} was only partly rolled back.")).red()
        ),
        RunStatus::RolledBack => format!(
            "{} Nothing of it is left.",
            bold(format!("Run {id} was rolled back.")).yellow()
        ),
        RunStatus::PartlyRolledBack => {
            format!(
                "{} What is left is in state.",
                bold(format!("Run {id} was only partly rolled back.")).red()
            )
        }
        RunStatus::Paused => format!(
            "{} Nothing was undone, and it holds the stack.",
            bold(format!("Run {id} is paused.")).yellow()
        ),
        RunStatus::NeedsAttention => {
            format!(
                "{} Its rollback is stuck, and it holds the stack.",
                bold(format!("Run {id} needs attention.")).red()
            )
        }
        status => format!("Run {id} is {}.", status_name(status)),
    };
    // Why an undone step had failed is among the causes already.
    let undone: Vec<_> = report
        .undone
        .iter()
        .map(|item| Item {
            problem: None,
            ..item.clone()
        })
        .collect();
    let sections = [
        section("Undone", &undone, |item| verbs(item.operation(), true).1),
        section("Left standing", &left, operation_name),
        section("Still owed", &report.owed, operation_name),
    ];
    sections.concat() + &verdict + "\n"
}

pub(crate) fn next_move(status: RunStatus, commands: &[Command]) -> String {
    let in_doubt = commands
        .iter()
        .any(|each| each.result() == Verdict::InDoubt);
    let advice = match status {
        RunStatus::Paused if in_doubt => {
            "find out what became of each command whose outcome is unknown, then choose one of\n  \
             underpin run resume -rerun   run it again, and go on\n  \
             underpin run rollback        undo all that can be undone\n  \
             underpin run keep            take it as done, and commit what has succeeded"
        }
        RunStatus::PartlyRolledBack if in_doubt => {
            "find out what became of each command whose outcome is unknown. \
             `underpin plan` shows whether the next apply would run it."
        }
        RunStatus::Committed | RunStatus::Kept => return String::new(),
        RunStatus::RolledBack => "deal with the cause, and apply again.",
        RunStatus::PartlyRolledBack => {
            "deal with the cause; `underpin plan` shows what remains to be done."
        }
        RunStatus::CommittedWithOwedWork => {
            "deal with the cause; the next apply tries the owed work again."
        }
        RunStatus::Paused => {
            "choose one of\n  \
             underpin run resume     try the failed steps again, and go on\n  \
             underpin run rollback   undo everything\n  \
             underpin run keep       commit what has succeeded"
        }
        RunStatus::NeedsAttention => {
            "deal with the cause, then choose one of\n  \
             underpin run resume     try the failed undos again\n  \
             underpin run keep       commit what is left"
        }
        RunStatus::Applying | RunStatus::RollingBack | RunStatus::CleaningUp => {
            "`underpin run show -follow` watches it. If its process has died, the next apply picks it up."
        }
    };
    format!("{} {advice}\n", bold("Next:").cyan())
}

pub(crate) fn run(run: &pb::RunSummary) -> String {
    let mut text = format!("{}\n", bold(format!("Run {}", escape(&run.id))));
    text += &format!("  status:  {}\n", status_name(run.status()));
    text += &format!(
        "  started: {} by {}\n",
        time(run.started_unix_millis),
        escape(&run.started_by)
    );
    if !run.approved_by.is_empty() && run.approved_by != run.started_by {
        text += &format!("           and approved by {}\n", escape(&run.approved_by));
    }
    if !run.status().is_open() {
        text += &format!(
            "  took:    {}\n",
            duration(
                run.ended_unix_millis
                    .saturating_sub(run.started_unix_millis)
            )
        );
    }
    text += &format!("  changes: {}\n\n", run.changes);
    if let Some(report) = &run.report {
        text += &causes(report);
        text += &section("Committed", &report.committed, |item| match item.action() {
            Action::Replace => "replaced",
            _ => verbs(item.operation(), false).1,
        });
        text += &commands(&report.commands, true);
        text += &verdict(run, report);
    }
    if run.status().is_open() {
        let commands = run
            .report
            .as_ref()
            .map_or(&[][..], |report| &report.commands);
        text += &next_move(run.status(), commands);
    }
    text
}

pub(crate) fn runs(runs: &[pb::RunSummary]) -> String {
    let header = ["RUN", "STARTED", "COMMAND", "CHANGES", "STATUS", "BY"];
    let row = |run: &pb::RunSummary| {
        [
            escape(&run.id),
            time(run.started_unix_millis),
            if run.destroy { "destroy" } else { "apply" }.to_owned(),
            run.changes.to_string(),
            status_name(run.status()).to_owned(),
            escape(&run.started_by),
        ]
    };
    table(header, runs.iter().map(row))
}

fn section(title: &str, items: &[Item], word: fn(&Item) -> &'static str) -> String {
    if items.is_empty() {
        return String::new();
    }
    let mut text = format!("{}\n", bold(format!("{title}:")));
    for item in items {
        text += &format!("  {}: {}", escape(&item.address), word(item));
        if !item.summary.is_empty() {
            text += &format!(" ({})", escape(&item.summary));
        }
        if let Some(problem) = &item.problem {
            text += &format!("\n    {}", escape(&problem.summary));
        }
        text += "\n";
    }
    text + "\n"
}

fn commands(commands: &[Command], with_output: bool) -> String {
    if commands.is_empty() {
        return String::new();
    }
    let mut text = format!("{}\n", bold("Commands that ran:"));
    for command in commands {
        let result = match command.result() {
            Verdict::Succeeded => "succeeded",
            Verdict::Failed => "failed",
            Verdict::InDoubt => "outcome unknown",
        };
        let fate = match (command.on_destroy, command.object_removed) {
            (false, false) => "",
            (false, true) => "; its object has since been removed",
            (true, false) => "; at destroy time, and its object is still there",
            (true, true) => "; at destroy time",
        };
        let (address, description) = (escape(&command.address), escape(&command.description));
        text += &format!("  {address}: {description} ({result}{fate})");
        if with_output {
            text += &quoted(&command.output);
        }
        text += "\n";
    }
    text + "\n"
}

fn totals(report: &pb::RunReport) -> String {
    let [added, changed, replaced, destroyed] = [
        Action::Create,
        Action::Update,
        Action::Replace,
        Action::Delete,
    ]
    .map(|action| {
        report
            .committed
            .iter()
            .filter(|item| item.action() == action)
            .count()
    });
    let replaced = if replaced > 0 {
        format!("{replaced} replaced, ")
    } else {
        String::new()
    };
    format!("{added} added, {changed} changed, {replaced}{destroyed} destroyed")
}

fn operation_name(item: &Item) -> &'static str {
    match item.operation() {
        Operation::Create => "creation",
        Operation::Update => "update",
        Operation::Park => "parking",
        Operation::Provision => "provisioner",
        Operation::Check => "health check",
        Operation::Finish => "last part of the change",
        Operation::Delete => "deletion",
        Operation::Read | Operation::Barrier => "reading",
    }
}

pub(super) fn status_name(status: RunStatus) -> &'static str {
    match status {
        RunStatus::Applying => "applying",
        RunStatus::Paused => "paused",
        RunStatus::RollingBack => "rolling back",
        RunStatus::CleaningUp => "cleaning up",
        RunStatus::NeedsAttention => "needs attention",
        RunStatus::Committed => "committed",
        RunStatus::CommittedWithOwedWork => "committed, work owed",
        RunStatus::RolledBack => "rolled back",
        RunStatus::PartlyRolledBack => "partly rolled back",
        RunStatus::Kept => "kept",
    }
}
