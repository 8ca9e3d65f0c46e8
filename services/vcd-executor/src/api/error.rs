use underpin_executor::{Failure, FailureKind, Problem, http};

use crate::xml::Element;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A failure, and what the server said if it refused a request. Messages can be localised, so
/// nothing is decided from them.
#[derive(Clone, Debug)]
pub(crate) struct Error {
    failure: Failure,
    status: Option<u16>,
    busy: bool,
}

impl Error {
    pub(crate) fn is_busy(&self) -> bool {
        self.busy
    }

    /// The server found fault with the request or with the entity's state, and did nothing.
    pub(crate) fn is_rejection(&self) -> bool {
        matches!(self.status, Some(400 | 409)) && !self.busy
    }

    /// A missing entity, a missing right and an expired session can all look like this.
    pub(crate) fn is_denial(&self) -> bool {
        matches!(self.status, Some(401 | 403))
    }

    pub(crate) fn may_mean_absent(&self) -> bool {
        matches!(self.status, Some(403 | 404))
    }

    /// Whether a read that failed like this is worth repeating.
    pub(crate) fn may_pass(&self) -> bool {
        self.failure.kind != FailureKind::Failed || self.status == Some(500)
    }

    pub(crate) fn with_kind(mut self, kind: FailureKind) -> Self {
        self.failure.kind = kind;
        self
    }

    /// The same failure, but no longer an answer about the entity that was asked for.
    pub(crate) fn explained(self, summary: impl Into<String>, hint: &str) -> Self {
        let Failure { kind, problem } = self.failure;
        let hint = if self.status.is_some() {
            hint
        } else {
            &problem.hint
        };
        let problem = Problem::error(summary)
            .detail(problem.to_string())
            .hint(hint);
        Failure::new(kind, problem).into()
    }
}

impl From<http::Error> for Error {
    fn from(error: http::Error) -> Self {
        let http::Error::Refused(reply) = &error else {
            return Failure::from(error).into();
        };
        let status = reply.status.as_u16();
        let xml = Element::parse(&reply.body).unwrap_or_default();
        let json: serde_json::Value = reply.json().unwrap_or_default();
        let said = |name: &str| {
            json[name]
                .as_str()
                .unwrap_or(xml.attribute(name))
                .to_owned()
        };
        let mut failure = Failure::from(error);
        failure.problem.detail = said("message");
        if status == 403 {
            failure.problem.hint = "check the rights of the provider's user".to_owned();
        }
        Self {
            failure,
            status: Some(status),
            busy: said("minorErrorCode") == "BUSY_ENTITY",
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            status: None,
            busy: false,
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Failure::from(problem).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.failure.problem
    }
}
