//! Asking for plans, reading them, and deciding on them.

use axum::extract::{Path, State};
use axum::{Json, http::StatusCode, response::IntoResponse};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{StackPath, markdown};
use crate::http::error::{Error, Result};
use crate::http::views::{Approval, Plan, PlanSummary, Plans, Receipt};
use crate::http::{Api, Caller, extract::JsonBody};
use crate::{Event, Intent, Rules, report, source};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list_plans, ask_for_plan))
        .routes(routes!(show_plan))
        .routes(routes!(report_plan))
        .routes(routes!(approve_plan))
        .routes(routes!(reject_plan))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct PlanPath {
    stack: String,
    plan: u64,
}

/// A stack's plans
#[utoipa::path(get, path = "/v1/stacks/{stack}/plans", security(("token" = ["read"])),
    params(StackPath), responses((status = 200, description = "The plans", body = Plans)))]
async fn list_plans(State(api): State<Api>, Path(path): Path<StackPath>) -> Result<Json<Plans>> {
    let proposals = api.gateway.proposals(&path.stack).await?;
    Ok(Json(Plans::new(&path.stack, &proposals)?))
}

/// Plan the stack's files now, and wait for approval
#[utoipa::path(post, path = "/v1/stacks/{stack}/plans", security(("token" = ["approve"])),
    params(StackPath), responses((status = 202, description = "It will be planned", body = Receipt)))]
async fn ask_for_plan(
    State(api): State<Api>,
    caller: Caller,
    Path(path): Path<StackPath>,
) -> Result<(StatusCode, Json<Receipt>)> {
    if !api.gateway.is_local() {
        source::checkout(&api.gateway, &path.stack).await?;
    }
    let event = Event::new(caller.name(), Intent::Change(Rules::APPROVE));
    let receipt = api.gateway.accept(&path.stack, event).await?;
    Ok((StatusCode::ACCEPTED, Json(receipt.into())))
}

/// A plan, with its changes
#[utoipa::path(get, path = "/v1/stacks/{stack}/plans/{plan}", security(("token" = ["read"])),
    params(PlanPath), responses((status = 200, description = "The plan", body = Plan)))]
async fn show_plan(State(api): State<Api>, Path(path): Path<PlanPath>) -> Result<Json<Plan>> {
    let (proposal, reply) = api.gateway.proposal(&path.stack, path.plan).await?;
    let summary = PlanSummary::new(&path.stack, &proposal)?;
    Ok(Json(Plan::new(summary, reply)?))
}

/// A plan in Markdown
#[utoipa::path(get, path = "/v1/stacks/{stack}/plans/{plan}/report", security(("token" = ["read"])),
    params(PlanPath),
    responses((status = 200, description = "The report", body = String, content_type = "text/markdown")))]
async fn report_plan(
    State(api): State<Api>,
    Path(path): Path<PlanPath>,
) -> Result<impl IntoResponse> {
    let (_, reply) = api.gateway.proposal(&path.stack, path.plan).await?;
    match &reply.plan {
        Some(plan) => Ok(markdown(report::plan(&path.stack, plan))),
        None if reply.diagnostics.is_empty() => {
            let message = format!("plan {} has not been made", path.plan);
            Err(Error::new(StatusCode::CONFLICT, message)
                .hint("its `status` tells whether it will be"))
        }
        None => Ok(markdown(report::failure(&path.stack, &reply.diagnostics))),
    }
}

/// Approve a plan, and start its run
///
/// The answer is 409 if the plan is stale, is decided already, or has another hash.
#[utoipa::path(post, path = "/v1/stacks/{stack}/plans/{plan}/approve", security(("token" = ["approve"])),
    params(PlanPath), request_body = Approval,
    responses((status = 200, description = "The plan, with its run", body = PlanSummary)))]
async fn approve_plan(
    State(api): State<Api>,
    caller: Caller,
    Path(PlanPath { stack, plan }): Path<PlanPath>,
    JsonBody(Approval { hash }): JsonBody<Approval>,
) -> Result<Json<PlanSummary>> {
    let approved = (api.gateway.approve(&stack, plan, &hash, &caller.name())).await?;
    Ok(Json(PlanSummary::new(&stack, &approved)?))
}

/// Reject a plan that awaits approval
#[utoipa::path(post, path = "/v1/stacks/{stack}/plans/{plan}/reject", security(("token" = ["approve"])),
    params(PlanPath), responses((status = 200, description = "The plan", body = PlanSummary)))]
async fn reject_plan(
    State(api): State<Api>,
    caller: Caller,
    Path(PlanPath { stack, plan }): Path<PlanPath>,
) -> Result<Json<PlanSummary>> {
    let rejected = api.gateway.reject(&stack, plan, &caller.name()).await?;
    Ok(Json(PlanSummary::new(&stack, &rejected)?))
}
