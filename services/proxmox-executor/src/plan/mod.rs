//! Comparing the files with the cluster. Nothing in here writes.

mod claims;
mod creation;
mod existing;
mod preflight;
mod privileges;
mod survey;

pub(crate) use creation::{CreationPlan, Route, unconnected};
pub(crate) use existing::FinishPlan;

use futures::future::join_all;
use underpin_executor::{Comparison, Problem, Session, Subject};

use crate::Cluster;
use survey::Survey;

pub(crate) async fn compare(
    cluster: &Cluster,
    session: &Session,
    subjects: &[Subject],
) -> Result<Vec<Comparison>, Problem> {
    let survey = &Survey { cluster, session };
    let bodies = subjects
        .iter()
        .filter_map(|subject| subject.config.as_ref());
    cluster.spare_ids(bodies.filter_map(|body| cluster.dialect.spec(body).pinned_id()));
    if !session.skip_refresh {
        // A cluster that is down, or a wrong password, is one error instead of one for each VM.
        survey.resources().await?;
    }
    let comparisons = subjects.iter().map(|subject| async move {
        match (&subject.stored, &subject.config) {
            (Some(stored), _) => existing::compare(survey, subject, stored).await,
            (None, Some(body)) => creation::plan(survey, body, None).await,
            (None, None) => Comparison::default(),
        }
    });
    Ok(join_all(comparisons).await)
}
