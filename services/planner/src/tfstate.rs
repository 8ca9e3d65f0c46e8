//! Terraform's state file, version 4.
//!
//! Whatever is read is also kept as it came, so that an export loses no field that we do not know.

mod bridged;
mod read;
mod values;
mod write;

use std::sync::Arc;

use underpin_bus::Refusal;
use underpin_proto as pb;

pub(crate) use self::bridged::plugin_state;
pub(crate) use self::read::read;
use crate::Planner;

const VERSION: u64 = 4;

pub(crate) async fn pull(
    planner: Arc<Planner>,
    request: pb::PullStateRequest,
) -> Result<pb::PullStateReply, Refusal> {
    let state = planner.load(&request.stack).await?;
    let runs = planner.runs(&request.stack).await?;
    let first_run = runs.last().map_or("", |run| &run.id);
    let mut diagnostics = caveats(&state);
    let json = write::write(&state, first_run).unwrap_or_else(|problem| {
        diagnostics.push(problem);
        String::new()
    });
    Ok(pb::PullStateReply { json, diagnostics })
}

/// What Terraform will not learn from the file, or cannot run.
fn caveats(state: &pb::State) -> Vec<pb::Diagnostic> {
    let open_run = (!state.open_run.is_empty()).then(|| {
        pb::Diagnostic::warning(format!("run {} holds the stack", state.open_run))
            .with_detail("What it has done since the last commit is not in this state.")
            .with_hint("pull again once it has ended")
    });
    let of_resources = state.resources.iter().filter_map(|resource| {
        let summary = if resource.provider.contains("/underpin/builtin\"") {
            "Terraform has no provider for this type".to_owned()
        } else if !resource.owed.is_empty() && !resource.is_deposed() {
            format!("work is still owed: {}", resource.owed)
        } else {
            return None;
        };
        Some(pb::Diagnostic {
            address: resource.address().to_owned(),
            ..pb::Diagnostic::warning(summary)
        })
    });
    open_run.into_iter().chain(of_resources).collect()
}

/// A resource's address as `dependencies` has it: without the keys of its modules.
fn without_keys(address: &str) -> String {
    let (mut depth, mut quoted, mut escaped) = (0_u32, false, false);
    let is_kept = |character: &char| {
        match character {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            '[' if !quoted => depth += 1,
            ']' if !quoted => depth = depth.saturating_sub(1),
            _ => return depth == 0,
        }
        false
    };
    address.chars().filter(is_kept).collect()
}
