//! Who is calling, and the console's login.

use axum::http::{StatusCode, header::SET_COOKIE};
use axum::response::{AppendHeaders, IntoResponse};
use axum::{Json, extract::State};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::http::error::{Error, Result};
use crate::http::{Api, Caller, views::Me};
use crate::tokens::{self, SESSION_SECONDS};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(show_caller))
        .routes(routes!(log_in, log_out))
}

/// The caller's own token
#[utoipa::path(get, path = "/v1/me", security(("token" = [])),
    responses((status = 200, description = "The token", body = Me)))]
async fn show_caller(State(api): State<Api>, caller: Caller) -> Json<Me> {
    me(&api, &caller, None)
}

/// Log in to the console
///
/// Sets a cookie that stands for the token for 12 hours.
#[utoipa::path(post, path = "/v1/session", security(("token" = [])),
    responses((status = 200, description = "The token", body = Me)))]
async fn log_in(State(api): State<Api>, caller: Caller) -> Result<impl IntoResponse> {
    if caller.is_session() {
        return Err(Error::forbidden("a session cannot prolong itself").hint("send the token"));
    }
    let session = tokens::log_in(&api.gateway, &caller.credential).await?;
    // A cookie would also go to every other port of localhost, whoever listens there.
    let (cookie, session) = if api.gateway.is_local() {
        (None, Some(session))
    } else {
        let cookie = api.guard.site.cookie(&session, SESSION_SECONDS);
        (Some((SET_COOKIE, cookie)), None)
    };
    Ok((AppendHeaders(cookie), me(&api, &caller, session)))
}

/// End this session
#[utoipa::path(delete, path = "/v1/session", security(("token" = [])),
    responses((status = 204, description = "Ended")))]
async fn log_out(State(api): State<Api>, caller: Caller) -> Result<impl IntoResponse> {
    tokens::log_out(&api.gateway, &caller.credential).await?;
    let cookie = [(SET_COOKIE, api.guard.site.cookie("", 0))];
    Ok((StatusCode::NO_CONTENT, cookie))
}

fn me(api: &Api, caller: &Caller, session: Option<String>) -> Json<Me> {
    Json(Me {
        token: (&*caller.token).into(),
        local: api.gateway.is_local(),
        session,
    })
}
