//! A stack's stored files, and the triggers that they declare.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{StackPath, stacks};
use crate::http::error::{Error, Result};
use crate::http::extract::{Body, JsonBody, MIB};
use crate::http::views::{Receipt, Secret, Stack};
use crate::http::{Api, Caller};
use crate::{senders, source::Push};

const PUSH_BYTES_MAX: usize = 16 * MIB;
/// A forge's push event lists the files of each commit.
const EVENT_BYTES_MAX: usize = 2 * MIB;

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(set_source, remove_source))
        .routes(routes!(forget_variables))
        .routes(routes!(show_secret, set_secret))
        .routes(routes!(send_event))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct SecretPath {
    stack: String,
    /// That of a trigger or a webhook.
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct TriggerPath {
    stack: String,
    trigger: String,
}

/// Push a stack's files, or make it follow a git branch
#[utoipa::path(put, path = "/v1/stacks/{stack}/source", security(("token" = ["admin"])),
    params(StackPath),
    request_body(content = Push, example = json!({ "files": { "main.tf": "bG9jYWxzIHt9Cg==" } })),
    responses((status = 200, description = "The stack", body = Stack)))]
async fn set_source(
    State(api): State<Api>,
    caller: Caller,
    Path(path): Path<StackPath>,
    JsonBody(push): JsonBody<Push, PUSH_BYTES_MAX>,
) -> Result<Json<Stack>> {
    api.gateway.push(&path.stack, push, &caller.name()).await?;
    Ok(Json(stacks::find(&api.gateway, &path.stack).await?))
}

/// Drop a stack's files and triggers, and keep its state
#[utoipa::path(delete, path = "/v1/stacks/{stack}/source", security(("token" = ["admin"])),
    params(StackPath), responses((status = 204, description = "Dropped")))]
async fn remove_source(State(api): State<Api>, Path(path): Path<StackPath>) -> Result<StatusCode> {
    api.gateway.remove_source(&path.stack).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Forget the variables that events have set
#[utoipa::path(delete, path = "/v1/stacks/{stack}/variables", security(("token" = ["admin"])),
    params(StackPath), responses((status = 204, description = "The next plan uses the files' values")))]
async fn forget_variables(
    State(api): State<Api>,
    Path(path): Path<StackPath>,
) -> Result<StatusCode> {
    api.gateway.forget_values(&path.stack).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The signing secret of a trigger or a webhook
#[utoipa::path(get, path = "/v1/stacks/{stack}/secrets/{name}", security(("token" = ["admin"])),
    params(SecretPath), responses((status = 200, description = "The secret", body = Secret)))]
async fn show_secret(State(api): State<Api>, Path(path): Path<SecretPath>) -> Result<Json<Secret>> {
    let secret = api.gateway.secret(&path.stack, &path.name).await?;
    Ok(Json(Secret { secret }))
}

/// Replace a signing secret
#[utoipa::path(put, path = "/v1/stacks/{stack}/secrets/{name}", security(("token" = ["admin"])),
    params(SecretPath), request_body = Secret, responses((status = 204, description = "Replaced")))]
async fn set_secret(
    State(api): State<Api>,
    Path(SecretPath { stack, name }): Path<SecretPath>,
    JsonBody(Secret { secret }): JsonBody<Secret>,
) -> Result<StatusCode> {
    api.gateway.set_secret(&stack, &name, &secret).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send an event to a trigger
///
/// It needs the sender's signature. For an `http` trigger, a token does too.
#[utoipa::path(post, path = "/v1/stacks/{stack}/triggers/{trigger}", security(("token" = ["trigger"]), ()),
    params(
        TriggerPath,
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "An event that repeats it starts nothing"),
    ),
    request_body(content = Object, description = "What the trigger's expressions see as `event`"),
    responses((status = 202, description = "The event is stored", body = Receipt)))]
async fn send_event(
    State(api): State<Api>,
    caller: Result<Caller>,
    Path(TriggerPath { stack, trigger }): Path<TriggerPath>,
    headers: HeaderMap,
    Body(body): Body<EVENT_BYTES_MAX>,
) -> Result<(StatusCode, Json<Receipt>)> {
    let caller = caller.ok().map(|caller| caller.name());
    let delivery = (api.gateway).deliver(&stack, &trigger, &headers, &body, caller.as_deref());
    let receipt = delivery.await?.ok_or_else(|| {
        Error::unauthorized(senders::UNSIGNED)
            .hint("`underpin stack secret NAME` prints the trigger's secret")
    })?;
    Ok((StatusCode::ACCEPTED, Json(receipt.into())))
}
