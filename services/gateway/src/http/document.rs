//! The OpenAPI document, and what it demands of a caller.

use std::collections::HashMap;

use axum::Router;
use axum::http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use super::{Api, error::ErrorReply};
use crate::tokens::Role;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Underpin",
        description = "Stacks, their plans and their runs. An operation's `security` names the role that it needs."
    ),
    components(schemas(ErrorReply))
)]
struct Frame;

/// What an operation's `security` says.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// `None` if any token does.
    pub(super) role: Option<Role>,
    /// Without a token, the handler checks a signature.
    pub(super) takes_signature: bool,
}

pub(super) fn derive(routes: OpenApiRouter<Api>) -> (Router<Api>, Value) {
    let framed = OpenApiRouter::with_openapi(Frame::openapi());
    let (router, document) = framed.merge(routes).split_for_parts();
    let mut document = json!(document);
    document["components"]["securitySchemes"] = json!({
        "token": { "type": "http", "scheme": "bearer" }
    });
    let refusal = json!({
        "description": "The cause, and the next move.",
        "content": {
            "application/json": { "schema": { "$ref": "#/components/schemas/ErrorReply" } }
        }
    });
    for operation in members_mut(&mut document["paths"]).flat_map(members_mut) {
        operation["responses"]["4XX"] = refusal.clone();
        operation["responses"]["503"] = refusal.clone();
    }
    (router, document)
}

/// By method and route. An operation that does not ask for a token is left out, and so admits nobody.
pub(super) fn demands(document: &Value) -> HashMap<(Method, String), Demand> {
    let demand = |operation: &Value| {
        let choices = operation["security"].as_array()?;
        let roles = choices.iter().find_map(|choice| choice.get("token"))?;
        Some(Demand {
            role: Option::deserialize(&roles[0]).ok()?,
            takes_signature: choices.contains(&json!({})),
        })
    };
    let operations = members(&document["paths"]).flat_map(|(route, methods)| {
        members(methods).filter_map(move |(method, operation)| {
            let method = method.to_uppercase().parse().ok()?;
            Some(((method, route.clone()), demand(operation)?))
        })
    });
    operations.collect()
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn members_mut(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let members = object.as_object_mut().into_iter().flatten();
    members.map(|(_, member)| member)
}
