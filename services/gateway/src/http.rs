//! The HTTP API. `docs/api.md` is the manual.
//!
//! The OpenAPI document is derived from the routes, and the guard enforces the roles that the
//! document names. So a route cannot be undocumented, nor open by an oversight.

mod browser;
mod document;
mod error;
mod extract;
mod guard;
mod limits;
mod routes;
mod server;
mod tunnel;
mod views;

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::get;

use crate::Gateway;
pub use crate::tokens::{new_token, one_time_token};
use error::Error;
use guard::{Caller, Guard};
pub use server::{Server, Settings, StartError, Tls};

/// What every handler is given.
#[derive(Clone)]
struct Api {
    gateway: Gateway,
    guard: Arc<Guard>,
}

fn router(gateway: Gateway, settings: &Settings) -> Router {
    let mut operations = routes::for_watching();
    if !gateway.is_local() {
        operations = operations.merge(routes::for_deployments());
    }
    let (operations, document) = document::derive(operations);
    let api = Api {
        guard: Arc::new(Guard::new(&document, settings)),
        gateway,
    };
    let document = format!("{document:#}\n");
    let document = ([(header::CONTENT_TYPE, "application/json")], document);
    operations
        .route_layer(from_fn_with_state(api.clone(), guard::admit))
        .route("/openapi.json", get(async move || document))
        .merge(crate::console::routes())
        .fallback(async || Error::not_found("there is no such route").hint(SEE_DOCUMENT))
        .method_not_allowed_fallback(async || {
            let message = "this route does not take that method";
            Error::new(StatusCode::METHOD_NOT_ALLOWED, message).hint(SEE_DOCUMENT)
        })
        .layer(from_fn(error::in_our_shape))
        .layer(from_fn_with_state(api.guard.site, browser::protect))
        .layer(from_fn(server::observe))
        .with_state(api)
}

const SEE_DOCUMENT: &str = "/openapi.json lists the routes";
