//! Refusals, and the failures of tasks.

use serde_json::json;

use super::entity::media_type;
use super::xml::{Element, element};
use crate::simulator::Response;

pub(super) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub(super) struct Error {
    pub(super) status: u16,
    pub(super) code: String,
    pub(super) message: String,
    /// Whether only the task finds this out, so that the request itself is accepted.
    pub(super) is_late: bool,
}

impl Error {
    pub(super) fn with_status(status: u16, message: impl Into<String>) -> Self {
        let code = match status {
            400 => "BAD_REQUEST",
            401 => "UNAUTHORIZED",
            403 => "ACCESS_TO_RESOURCE_IS_FORBIDDEN",
            404 => "RESOURCE_NOT_FOUND",
            405 => "METHOD_NOT_ALLOWED",
            406 => "NOT_ACCEPTABLE",
            409 => "CONFLICT",
            415 => "UNSUPPORTED_MEDIA_TYPE",
            503 => "SERVICE_UNAVAILABLE",
            _ => "INTERNAL_SERVER_ERROR",
        };
        Self {
            status,
            code: code.to_owned(),
            message: message.into(),
            is_late: false,
        }
    }

    pub(super) fn bad_request(message: impl Into<String>) -> Self {
        Self::with_status(400, message)
    }

    /// The one answer for a missing entity and for a missing right.
    pub(super) fn forbidden() -> Self {
        Self::with_status(
            403,
            "Either you need some or all of the following rights to perform the operation, \
             or the target entity is invalid.",
        )
    }

    pub(super) fn not_found() -> Self {
        Self::with_status(404, "Resource not found")
    }

    pub(super) fn coded(self, code: &str) -> Self {
        Self {
            code: code.to_owned(),
            ..self
        }
    }

    pub(super) fn late(self) -> Self {
        Self {
            is_late: true,
            ..self
        }
    }

    pub(super) fn to_element(&self) -> Element {
        element("Error")
            .set("majorErrorCode", self.status)
            .set("message", &self.message)
            .set("minorErrorCode", &self.code)
    }

    pub(super) fn into_xml_response(self) -> Response {
        if self.status == 401 {
            return Response::empty(401);
        }
        Response {
            body: self.to_element().into_document("").into(),
            ..Response::empty(self.status)
        }
        .with_header("content-type", media_type("error"))
    }

    pub(super) fn into_json_response(self) -> Response {
        let body =
            json!({ "minorErrorCode": self.code, "message": self.message, "stackTrace": null });
        Response::json(self.status, &body)
    }
}

/// A 400 unless `condition` holds.
pub(super) fn require(condition: bool, message: impl Into<String>) -> Result<()> {
    if condition {
        Ok(())
    } else {
        Err(Error::bad_request(message))
    }
}
