//! Bodies, within limits of size and time. None is read before the guard has admitted its request.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use futures::TryStreamExt;
use serde::de::DeserializeOwned;

use super::error::{Error, Result};

pub(super) const MIB: usize = 1 << 20;
const TIME_PER_MIB: Duration = Duration::from_secs(5);
const TIME_AT_LEAST: Duration = Duration::from_secs(25);

pub(super) struct Body<const BYTES_MAX: usize>(pub(super) Bytes);

/// Read whatever the `Content-Type` says, so that a plain `curl -d` works.
pub(super) struct JsonBody<T, const BYTES_MAX: usize = MIB>(pub(super) T);

impl<S: Sync, const BYTES_MAX: usize> FromRequest<S> for Body<BYTES_MAX> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let patience = TIME_AT_LEAST + TIME_PER_MIB * (BYTES_MAX / MIB) as u32;
        let too_slow = |_| {
            let message = format!("the body did not arrive within {patience:?}");
            Error::new(StatusCode::REQUEST_TIMEOUT, message).hint("send it again")
        };
        let body = tokio::time::timeout(patience, read(request, BYTES_MAX)).await;
        body.map_err(too_slow)?.map(Self)
    }
}

impl<S: Sync, T: DeserializeOwned, const BYTES_MAX: usize> FromRequest<S>
    for JsonBody<T, BYTES_MAX>
{
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let Body::<BYTES_MAX>(body) = Body::from_request(request, state).await?;
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        serde_json::from_slice(json).map(Self).map_err(|error| {
            Error::invalid(format!(
                "the body is not the JSON that this route takes: {error}"
            ))
            .hint("/openapi.json describes it")
        })
    }
}

async fn read(request: Request, bytes_max: usize) -> Result<Bytes> {
    let too_large = || {
        let message = format!("the body is over the limit of {} MiB", bytes_max / MIB);
        Error::new(StatusCode::PAYLOAD_TOO_LARGE, message).hint("send less")
    };
    let announced = request.headers().get(header::CONTENT_LENGTH);
    let announced = announced.and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if announced.is_some_and(|length| length > bytes_max) {
        return Err(too_large());
    }
    let broken =
        |_| Error::new(StatusCode::BAD_REQUEST, "the body broke off").hint("send it again");
    let mut chunks = request.into_body().into_data_stream();
    let mut body = Vec::new();
    while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
        if body.len() + chunk.len() > bytes_max {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;
    use futures::{Stream, stream};

    use super::*;

    async fn status_for(chunks: impl Stream<Item = Result<Bytes>> + Send + 'static) -> StatusCode {
        let request = Request::new(axum::body::Body::from_stream(chunks));
        let read = Body::<MIB>::from_request(request, &()).await;
        read.map(drop).into_response().status()
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_never_ends_is_refused() {
        let endless = stream::repeat_with(|| Ok(Bytes::from_static(&[0; 4096])));
        assert_eq!(status_for(endless).await, StatusCode::PAYLOAD_TOO_LARGE);
        assert_eq!(
            status_for(stream::pending()).await,
            StatusCode::REQUEST_TIMEOUT
        );
    }
}
