//! Markdown reports, for a pull-request comment or the summary of a CI job.
//!
//! Invariant: what a run did is told only from its own report, and never from its plan.

mod markdown;

use underpin_proto::{self as pb, Action, Impact, Operation, RunStatus, plan::Entry};
use underpin_values::Value;

use crate::stored::Totals;
use markdown::{Page, code, fenced};
use pb::run_report::{Command, Item, command};

/// A longer plan names its changes without their arguments, so that more of them fit.
const DETAILED_ENTRIES_MAX: usize = 40;

/// A plan that has not been applied.
pub fn plan(stack: &str, plan: &pb::Plan) -> String {
    let mut page = Page::default();
    if plan.entries.is_empty() && plan.outputs.is_empty() {
        page.paragraph(&format!("### {}: no changes", code(stack)));
        page.paragraph(&format!(
            "Resources that match the files: {}.",
            plan.unchanged
        ));
    } else {
        let actions = plan.entries.iter().map(Entry::action);
        let mut totals = totals(actions, ["to add", "to change", "to replace", "to destroy"]);
        let all = Totals::of(plan);
        let in_state = [
            (all.moved, "move"),
            (all.imported, "import"),
            (all.forgotten, "forget"),
        ];
        for (count, verb) in in_state.into_iter().filter(|(count, _)| *count > 0) {
            totals += &format!(", {count} to {verb}");
        }
        page.paragraph(&format!("### {}: a plan with {totals}", code(stack)));
        page.paragraph("This is only a plan. It has changed nothing.");
    }
    if !plan.open_run.is_empty() {
        let run = code(&plan.open_run);
        page.paragraph(&format!(
            "Run {run} is open, so this plan may be out of date."
        ));
    }
    planned_changes(&mut page, plan);
    page.finish()
}

/// A command or an event that failed before it started a run.
pub fn failure(stack: &str, problems: &[pb::Diagnostic]) -> String {
    let mut page = Page::default();
    page.paragraph(&format!("### {}: failed, and started no run", code(stack)));
    page.list("Why", problems.iter().map(problem));
    page.finish()
}

/// A run that its client lost sight of.
pub fn unknown_outcome(stack: &str, run: &str, problems: &[pb::Diagnostic]) -> String {
    let (mut page, run) = (Page::default(), code(run));
    page.paragraph(&format!(
        "### {}: the outcome of run {run} is not known",
        code(stack)
    ));
    page.paragraph("It may still be making changes. `underpin run show` tells what became of it.");
    page.list("Why", problems.iter().map(problem));
    page.finish()
}

/// What became of a run, with its plan folded away below.
pub fn run(run: &pb::RunSummary, plan: Option<&pb::Plan>) -> String {
    let nothing = pb::RunReport::default();
    let report = run.report.as_ref().unwrap_or(&nothing);
    let (verdict, meaning) = verdict(run.status(), report);
    let mut heading = format!("### {}: {verdict}", code(&run.stack));
    if !report.committed.is_empty() {
        let actions = report.committed.iter().map(Item::action);
        let totals = totals(actions, ["added", "changed", "replaced", "destroyed"]);
        heading += &format!(" ({totals})");
    }
    let mut page = Page::default();
    page.paragraph(&heading);
    page.paragraph(meaning);
    page.paragraph(&origin(run));
    // What an operator must act on comes first, and so is the last to run out of room.
    page.list("Left standing", report.left.iter().map(step));
    page.list("Still owed", report.owed.iter().map(step));
    page.list("Why", report.causes.iter().map(problem));
    page.list("Warnings", report.warnings.iter().map(problem));
    page.list("Commands that ran", report.commands.iter().map(ran));
    page.list("Undone", report.undone.iter().map(undone));
    page.list("Committed", report.committed.iter().map(committed));
    if let Some(plan) = plan {
        page.paragraph("<details><summary>What was planned</summary>");
        planned_changes(&mut page, plan);
        page.paragraph("</details>");
    }
    page.finish()
}

fn verdict(status: RunStatus, report: &pb::RunReport) -> (&'static str, &'static str) {
    match status {
        RunStatus::Committed => ("committed", "Every change was made."),
        RunStatus::CommittedWithOwedWork => (
            "committed, but work is still owed",
            "The clean-up is not finished. The next apply tries it again.",
        ),
        RunStatus::Kept => (
            "kept as far as it got",
            "The run did not finish, and an operator committed what had succeeded.",
        ),
        RunStatus::RolledBack if !report.commands.is_empty() => (
            "failed and rolled back",
            "Nothing was committed, but what its commands did was not undone.",
        ),
        RunStatus::RolledBack => (
            "failed and rolled back",
            "Nothing was committed, and nothing of the run is left.",
        ),
        RunStatus::PartlyRolledBack => (
            "failed and only partly rolled back",
            "What is left is in state. `underpin plan` shows what remains to be done.",
        ),
        RunStatus::Paused => (
            "failed and paused",
            "Nothing was committed or undone. The run holds the stack until \
             `underpin run resume`, `rollback` or `keep`.",
        ),
        RunStatus::NeedsAttention => (
            "failed, and needs attention",
            "The rollback is stuck. The run holds the stack until `underpin run resume` or `keep`.",
        ),
        RunStatus::Applying => ("still applying", "Nothing is committed yet."),
        RunStatus::RollingBack => ("still rolling back", "Nothing was committed."),
        RunStatus::CleaningUp => (
            "still cleaning up",
            "The run has committed, and is deleting and finishing what it put off until then.",
        ),
    }
}

fn origin(run: &pb::RunSummary) -> String {
    let mut text = format!(
        "Run {}, started by {}",
        code(&run.id),
        code(&run.started_by)
    );
    if let Ok(time) = jiff::Timestamp::from_millisecond(run.started_unix_millis) {
        text += &format!(" at {}", time.strftime("%F %T UTC"));
    }
    if !run.approved_by.is_empty() && run.approved_by != run.started_by {
        text += &format!(" and approved by {}", code(&run.approved_by));
    }
    text + "."
}

fn totals(actions: impl Iterator<Item = Action> + Clone, words: [&str; 4]) -> String {
    let kinds = [
        Action::Create,
        Action::Update,
        Action::Replace,
        Action::Delete,
    ];
    let count = |kind| actions.clone().filter(|action| *action == kind).count();
    let parts = kinds.into_iter().zip(words);
    let parts = parts.map(|(kind, word)| format!("{} {word}", count(kind)));
    parts.collect::<Vec<_>>().join(", ")
}

/// Without the lines of the file, in which a secret may be written.
fn problem(problem: &pb::Diagnostic) -> String {
    let mut text = problem.severity().as_str_name().to_lowercase();
    if !problem.address.is_empty() {
        text += &format!(" with {}", code(&problem.address));
    }
    if let Some(at) = &problem.location {
        text += &format!(" at {}", code(&format!("{}:{}", at.file, at.line)));
    }
    let mut lines = vec![problem.summary.clone(), problem.detail.clone()];
    if !problem.hint.is_empty() {
        lines.push(format!("hint: {}", problem.hint));
    }
    lines.retain(|line| !line.is_empty());
    format!("{text}\n{}", fenced("text", &lines.join("\n")))
}

fn item(item: &Item, fate: &str) -> String {
    let mut text = format!("{}: {fate}", code(&item.address));
    if !item.summary.is_empty() {
        text += &format!(" ({})", code(&item.summary));
    }
    text
}

fn step(step: &Item) -> String {
    let operation = match step.operation() {
        Operation::Create => "its creation",
        Operation::Update => "its update",
        Operation::Park => "its parking",
        Operation::Finish => "the last part of its change",
        Operation::Provision => "its provisioner",
        Operation::Check => "its health check",
        Operation::Delete => "its deletion",
        Operation::Read | Operation::Barrier => "its reading",
    };
    match &step.problem {
        Some(problem) => format!(
            "{}, because of {}",
            item(step, operation),
            code(&problem.summary)
        ),
        None => item(step, operation),
    }
}

/// Without what it printed, which nobody has checked for secrets, and a report gets published.
fn ran(command: &Command) -> String {
    let result = match command.result() {
        command::Result::Succeeded => "succeeded",
        command::Result::Failed => "failed",
        command::Result::InDoubt => "**was cut off, and its outcome is not known**",
    };
    let (address, what) = (code(&command.address), code(&command.description));
    let removed = if command.object_removed {
        "; its object is gone"
    } else {
        ""
    };
    format!("{address}: {what} {result}{removed}")
}

fn undone(step: &Item) -> String {
    let fate = match step.operation() {
        Operation::Create => "removed",
        Operation::Update => "restored",
        Operation::Park => "unparked",
        _ => "undone",
    };
    item(step, fate)
}

fn committed(change: &Item) -> String {
    let fate = match change.action() {
        Action::Create => "created",
        Action::Update | Action::None => "updated",
        Action::Replace => "replaced",
        Action::Delete => "destroyed",
        Action::Read => "read",
    };
    item(change, fate)
}

fn planned_changes(page: &mut Page, plan: &pb::Plan) {
    let loses = |entry: &&Entry| {
        matches!(entry.action(), Action::Replace | Action::Delete)
            || entry.forgotten
            || !entry.cannot_be_undone.is_empty()
    };
    let entry = |each| entry(each, plan.entries.len() <= DETAILED_ENTRIES_MAX);
    // In a list of their own, so that a long plan cannot hide them.
    let (losses, others): (Vec<_>, Vec<_>) = plan.entries.iter().partition(loses);
    page.list(
        "Planned to destroy, replace or change for good",
        losses.into_iter().map(entry),
    );
    page.list("Planned to add or change", others.into_iter().map(entry));
    let output = |output| fenced("diff", &difference(output));
    page.list("Planned outputs", plan.outputs.iter().map(output));
    page.list(
        "Unchecked, because frozen",
        plan.unchecked.iter().map(|it| code(it)),
    );
    if let Some(promise) = plan.weaker_promise() {
        page.paragraph(promise);
    }
}

fn entry(entry: &Entry, in_detail: bool) -> String {
    let action = match (entry.action(), entry.impact()) {
        (Action::Create, _) => "create",
        (Action::Update, Impact::Restart) => "update, with a restart",
        (Action::Update, _) => "update",
        (Action::None, _) if entry.forgotten => "forget, and leave its object alone",
        (Action::None, _) if entry.vanished => "drop from state, since its object is gone",
        (Action::None, _) => "change state only",
        (Action::Replace, _) => "replace",
        (Action::Delete, _) => "destroy",
        (Action::Read, _) => "read during the run",
    };
    let mut text = format!("{}: {action}", code(&entry.address));
    if entry.owed {
        text += ", owed by an earlier run";
    }
    if !entry.moved_from.is_empty() {
        text += &format!("; moved from {}", code(&entry.moved_from));
    }
    if !entry.imported.is_empty() {
        text += &format!("; imported from {}", code(&entry.imported));
    }
    if !entry.provisioners.is_empty() {
        text += &format!("; runs {}", code(&entry.provisioners.join(", ")));
    }
    if !entry.bridged.is_empty() {
        text += &format!("; bridged to {}", code(&entry.bridged));
    }
    if entry.on_submitter {
        text += "; uses the machine that applies it";
    }
    for loss in &entry.cannot_be_undone {
        text += &format!("; **cannot be undone:** {}", code(loss));
    }
    for loss in &entry.after_commit {
        text += &format!("; after the commit: {}", code(loss));
    }
    if in_detail && !entry.differences.is_empty() {
        let lines: String = entry.differences.iter().map(difference).collect();
        text += &format!("\n{}", fenced("diff", &lines));
    }
    text
}

fn difference(difference: &pb::Difference) -> String {
    let name = &difference.argument;
    let (sign, change) = match (literal(&difference.before), literal(&difference.after)) {
        (None, Some(after)) => ('+', after),
        (Some(before), None) => ('-', before),
        (Some(before), Some(after)) => ('!', format!("{before} -> {after}")),
        (None, None) => ('!', "null".to_owned()),
    };
    let forces = sign == '!' && difference.impact() == Impact::Replace;
    let forces = if forces { "  # forces replacement" } else { "" };
    let drift = if difference.drift { "  # drift" } else { "" };
    format!("{sign} {name} = {change}{forces}{drift}\n")
}

/// On one line, and with what is sensitive hidden. `None` if there is no value on this side.
fn literal(value: &Option<pb::Value>) -> Option<String> {
    match Value::try_from(value.as_ref()?) {
        Ok(value) if value.is_null() && !value.is_sensitive() => None,
        Ok(value) => Some(value.to_string()),
        Err(_) => Some("(a value that this release cannot read)".to_owned()),
    }
}
