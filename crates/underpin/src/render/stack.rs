//! Stacks as wholes.

use underpin_proto::{self as pb, r#move::Phase};

use super::run::status_name;
use super::{bold, escape, table, time};

pub(crate) fn stacks(stacks: &[pb::StackSummary]) -> String {
    let row = |stack: &pb::StackSummary| {
        let run = stack.latest_run.as_ref();
        [
            escape(&stack.name),
            stack.resources.to_string(),
            status(stack),
            run.map_or(String::new(), |run| time(run.started_unix_millis)),
            run.map_or(String::new(), |run| escape(&run.started_by)),
        ]
    };
    let header = ["STACK", "RESOURCES", "STATUS", "LAST RUN", "BY"];
    table(header, stacks.iter().map(row))
}

pub(crate) fn stack(stack: &pb::StackSummary) -> String {
    let mut text = format!("{}\n", bold(format!("Stack {}", escape(&stack.name))));
    let mut line = |name: &str, value: String| text += &format!("  {name:<11}{}\n", escape(&value));
    line("status:", status(stack));
    line("resources:", stack.resources.to_string());
    line("outputs:", stack.outputs.to_string());
    if let Some(run) = &stack.latest_run {
        let status = status_name(run.status());
        line(
            "last run:",
            format!("{}, {status}, {}", run.id, origin(run)),
        );
    }
    if let Some(step) = &stack.latest_move {
        let direction = match step.phase() {
            Phase::Expected | Phase::Arrived => "from",
            Phase::Declined => "called off; it stayed in",
            Phase::Leaving | Phase::Left => "to",
            Phase::Stayed => "called off; it was to go to",
        };
        let (place, by, at) = (&step.other_place, &step.moved_by, time(step.unix_millis));
        line(
            "last move:",
            format!("{direction} {place}, by {by} at {at}"),
        );
    }
    text
}

pub(crate) fn origin(run: &pb::RunSummary) -> String {
    let at = time(run.started_unix_millis);
    format!("started by {} at {at}", run.started_by)
}

fn status(stack: &pb::StackSummary) -> String {
    let open = (stack.latest_run.as_ref()).filter(|run| run.status().is_open());
    match (stack.latest_move.as_ref().map(pb::Move::phase), open) {
        (Some(Phase::Expected), _) => "moving in",
        (Some(Phase::Leaving), _) => "moving out",
        (Some(Phase::Left | Phase::Declined), _) => "elsewhere",
        (_, Some(run)) => status_name(run.status()),
        (_, None) => "free",
    }
    .to_owned()
}
