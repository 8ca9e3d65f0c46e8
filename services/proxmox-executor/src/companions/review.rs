//! What the plans of all companions share.

use std::sync::Arc;

use underpin_executor::{Operation, Problem, Session, Severity, Work};

use crate::Cluster;
use crate::api::{Error, Resources};

#[derive(Clone, Copy)]
pub(super) struct Review<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) session: &'a Session,
}

impl Review<'_> {
    pub(super) async fn resources(self) -> Result<Arc<Resources>, Error> {
        let read = self.cluster.client.resources();
        self.session.once("resources", read).await
    }

    pub(super) fn work(self, operation: Operation) -> Work {
        let at_once = self.cluster.client.connection.parallel;
        Work::new(operation).limited(self.cluster.key("steps"), at_once)
    }

    pub(super) async fn may(self, path: &str, privilege: &str) -> Result<bool, Error> {
        let read = self.cluster.client.privileges(path);
        Ok(self.session.once(path, read).await?.contains(privilege))
    }

    /// The problem, if the login lacks a privilege to write.
    pub(super) async fn lack(self, path: &str, privilege: &str) -> Result<Option<Problem>, Error> {
        let problem = Problem::error(format!("applying this needs {privilege} on {path}"))
            .hint("grant that to the user, and to the token if its privileges are separated");
        Ok((!self.may(path, privilege).await?).then(|| self.obstacle(problem)))
    }

    /// Stops an apply, but not the plan of someone who may only read.
    pub(super) fn obstacle(self, problem: Problem) -> Problem {
        match self.session.for_apply {
            true => problem,
            false => Problem {
                severity: Severity::Warning,
                ..problem
            },
        }
    }
}
