//! Removes what a request of an ended run made after all.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use underpin_bus::Refusal;
use underpin_proto as pb;
use underpin_proto::diagnostic::Severity;

use crate::store::now_millis;
use crate::{Planner, diagnostics};

/// No request is taken to be under way for longer than a day.
pub(crate) const HORIZON_MILLIS: i64 = 24 * 60 * 60 * 1000;
const SWEEPS_AT_ONCE: usize = 8;

/// Sweeps every stack at intervals, since nobody may ever apply it again.
pub(crate) async fn forever(planner: Arc<Planner>, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        if let Err(error) = sweep_all(&planner).await {
            tracing::warn!(%error, "cannot sweep the stacks");
        }
    }
}

async fn sweep_all(planner: &Arc<Planner>) -> Result<(), Refusal> {
    crate::run::drop_void_queues(planner).await?;
    let stacks = planner.store(&pb::StacksRequest::default()).await?.stacks;
    let is_due = |stack: &pb::StackSummary| {
        let absence = stack.latest_move.as_ref().and_then(|it| it.absence());
        stack.tombstones > 0 && absence.is_none()
    };
    for stack in stacks.into_iter().filter(is_due).map(|stack| stack.name) {
        let request = pb::SweepStackRequest {
            stack: stack.clone(),
        };
        let swept = match sweep(Arc::clone(planner), request).await {
            Ok(swept) => swept,
            Err(error) => {
                tracing::warn!(stack, %error, "cannot sweep a stack");
                continue;
            }
        };
        for object in swept.removed {
            tracing::info!(stack, object, "removed what a late request had made");
        }
        for problem in swept.diagnostics {
            tracing::warn!(stack, problem.address, "{}", problem.summary);
        }
    }
    Ok(())
}

/// A tombstone is dropped only by a sweep that began past the horizon and reached its target.
pub(crate) async fn sweep(
    planner: Arc<Planner>,
    request: pb::SweepStackRequest,
) -> Result<pb::SweepStackReply, Refusal> {
    let load = pb::LoadRequest {
        stack: request.stack.clone(),
        brief: true,
    };
    let state = planner.store(&load).await?;
    let mut reply = pb::SweepStackReply::default();
    if !state.open_run.is_empty() {
        return Ok(reply);
    }

    let began = now_millis();
    let mut spent = Vec::new();
    let mut sweeps = stream::iter(state.tombstones)
        .map(|each| sweep_one(&planner, each))
        .buffered(SWEEPS_AT_ONCE);
    while let Some((tombstone, swept)) = sweeps.next().await {
        if !diagnostics::any_error(&swept.diagnostics)
            && began.saturating_sub(tombstone.unix_millis) >= HORIZON_MILLIS
        {
            spent.push(tombstone.marker);
        }
        reply.removed.extend(swept.removed);
        reply.diagnostics.extend(
            swept
                .diagnostics
                .into_iter()
                .map(|each| as_warning(each, &tombstone.address)),
        );
    }
    if !spent.is_empty() {
        let change = pb::StateChange {
            remove_tombstones: spent,
            ..Default::default()
        };
        // If someone else appended first, the next sweep drops them.
        planner
            .amend(
                &request.stack,
                state.revision,
                uuid::Uuid::new_v4().to_string(),
                change,
            )
            .await?;
    }
    reply.diagnostics = diagnostics::condense(reply.diagnostics);
    Ok(reply)
}

async fn sweep_one(planner: &Planner, tombstone: pb::Tombstone) -> (pb::Tombstone, pb::SweepReply) {
    let provider = tombstone.provider.as_ref();
    // That machine is out of reach now, and what ran there ended with its command.
    if provider.is_some_and(|provider| provider.on_submitter) {
        return (tombstone, pb::SweepReply::default());
    }
    let executor = provider.map_or("", |provider| &provider.executor);
    let request = pb::SweepRequest {
        tombstone: Some(tombstone.clone()),
    };
    let reply = planner.ask_executor(executor, &request).await;
    let reply = reply.unwrap_or_else(|problem| pb::SweepReply {
        removed: Vec::new(),
        diagnostics: vec![problem],
    });
    (tombstone, reply)
}

/// A sweep that fails must not stand in the way of an apply.
fn as_warning(mut diagnostic: pb::Diagnostic, address: &str) -> pb::Diagnostic {
    address.clone_into(&mut diagnostic.address);
    if diagnostic.is_error() {
        diagnostic.set_severity(Severity::Warning);
        diagnostic.summary = format!(
            "cannot look for leftovers of an earlier run: {}",
            diagnostic.summary
        );
        diagnostic.hint = "the next apply looks again".to_owned();
    }
    diagnostic
}
