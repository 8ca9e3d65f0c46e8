//! The one shape of every error.

use std::time::Duration;

use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Json, body};
use serde::Serialize;
use underpin_proto as pb;
use utoipa::ToSchema;

use super::views::{self, Diagnostic};

/// For trouble whose end is not known.
const RETRY_AFTER: Duration = Duration::from_secs(5);
const REJECTION_BYTES_MAX: usize = 4096;

pub(super) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Error {
    status: StatusCode,
    message: String,
    hint: Option<String>,
    diagnostics: Vec<pb::Diagnostic>,
    retry_after: Option<Duration>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ErrorReply {
    error: Problem,
}

#[derive(Serialize, ToSchema)]
struct Problem {
    /// One word for the status, such as `forbidden`.
    code: &'static str,
    /// The cause.
    message: String,
    /// The next move.
    hint: Option<String>,
    diagnostics: Vec<Diagnostic>,
}

impl Error {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let may_pass = [
            StatusCode::TOO_MANY_REQUESTS,
            StatusCode::SERVICE_UNAVAILABLE,
        ];
        Self {
            status,
            message: message.into(),
            hint: None,
            diagnostics: Vec::new(),
            retry_after: may_pass.contains(&status).then_some(RETRY_AFTER),
        }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub(super) fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub(super) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(super) fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(super) fn too_many(message: impl Into<String>, wait: Duration) -> Self {
        Self {
            retry_after: Some(wait),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, message)
        }
        .hint("try again after the seconds in Retry-After")
    }

    /// The first error among them gives the cause and the next move.
    pub(super) fn diagnosed(status: StatusCode, diagnostics: Vec<pb::Diagnostic>) -> Self {
        let first = diagnostics.iter().find(|each| each.is_error());
        let first = first.cloned().unwrap_or_default();
        Self {
            hint: views::text(&first.hint),
            diagnostics,
            ..Self::new(status, first.summary)
        }
    }

    pub(super) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub(super) fn is_unauthorized(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED
    }

    fn code(&self) -> &'static str {
        match self.status.as_u16() {
            401 => "unauthorized",
            403 => "forbidden",
            404 => "not_found",
            405 => "method_not_allowed",
            408 => "too_slow",
            409 => "conflict",
            413 => "too_large",
            429 => "too_many_requests",
            503 => "unavailable",
            500.. => "internal",
            _ => "invalid",
        }
    }
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        match error {
            crate::Error::NotFound(cause) => Self::not_found(cause),
            crate::Error::Invalid(problems) => {
                Self::diagnosed(StatusCode::UNPROCESSABLE_ENTITY, problems)
            }
            crate::Error::Conflict(cause) => Self::new(StatusCode::CONFLICT, cause),
            crate::Error::TooMany(cause) => Self::too_many(cause, RETRY_AFTER),
            crate::Error::Unavailable(cause) => Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
                .hint("try again; if it lasts, check that the services are running"),
        }
    }
}

impl From<pb::Malformed> for Error {
    fn from(error: pb::Malformed) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
            .hint("run the same release of every service")
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            tracing::warn!(cause = self.message, "a request failed");
        }
        let error = Problem {
            code: self.code(),
            message: self.message,
            hint: self.hint,
            diagnostics: views::all(&self.diagnostics),
        };
        let mut response = (self.status, Json(ErrorReply { error })).into_response();
        let headers = response.headers_mut();
        if let Some(wait) = self.retry_after {
            headers.insert(header::RETRY_AFTER, (wait.as_secs() + 1).into());
        }
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// axum's extractors refuse in plain text.
pub(super) async fn in_our_shape(request: Request, next: Next) -> Response {
    let response = next.run(request).await;
    let status = response.status();
    let kind = response.headers().get(header::CONTENT_TYPE);
    if !status.is_client_error() || kind.is_some_and(|kind| kind == "application/json") {
        return response;
    }
    let text = body::to_bytes(response.into_body(), REJECTION_BYTES_MAX).await;
    let text = views::text(&String::from_utf8_lossy(&text.unwrap_or_default()));
    Error::new(status, text.unwrap_or_else(|| status.to_string()))
        .hint(super::SEE_DOCUMENT)
        .into_response()
}
