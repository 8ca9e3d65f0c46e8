//! The handlers. Each names its role under `security`, and the guard has checked it before they run.

mod plans;
mod runs;
mod session;
mod sources;
mod stacks;
mod tokens;

use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;

use super::Api;

/// All that `underpin ui` has.
pub(super) fn for_watching() -> OpenApiRouter<Api> {
    (session::routes())
        .merge(stacks::routes())
        .merge(plans::routes())
        .merge(runs::routes())
}

pub(super) fn for_deployments() -> OpenApiRouter<Api> {
    (tokens::routes())
        .merge(sources::routes())
        .merge(super::tunnel::routes())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct StackPath {
    stack: String,
}

fn markdown(text: String) -> impl axum::response::IntoResponse {
    let kind = "text/markdown; charset=utf-8";
    ([(axum::http::header::CONTENT_TYPE, kind)], text)
}
