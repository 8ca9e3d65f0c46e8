//! The requests that an executor answers.

use crate::Problem;
use crate::checkup::check_targets;
use crate::service::{Planning, Service};
use crate::wire::{self, diagnostics};
use std::sync::Arc;
use underpin_bus::Router;
use underpin_proto as pb;

pub(crate) fn router(service: &Arc<Service>) -> Router {
    /// A handler whose problem goes into its reply's diagnostics.
    macro_rules! answer {
        ($handler:ident, $reply:ident) => {{
            let service = service.clone();
            move |request| {
                let service = service.clone();
                async move {
                    let reply = $handler(&service, request).await;
                    Ok(reply.unwrap_or_else(|problem| pb::$reply {
                        diagnostics: diagnostics([problem], ""),
                        ..Default::default()
                    }))
                }
            }
        }};
    }
    let description = pb::DescribeReply {
        dialects: service
            .dialects
            .iter()
            .map(|dialect| wire::dialect(dialect))
            .collect(),
    };
    let checked = service.clone();
    Router::new()
        .on(move |request: pb::CheckTargetsRequest| {
            let service = checked.clone();
            async move { Ok(check_targets(&service, request).await?) }
        })
        .on(move |_: pb::DescribeRequest| std::future::ready(Ok(description.clone())))
        .on::<pb::CompareRequest, _, _>(answer!(compare, CompareReply))
        .on::<pb::ReadDataRequest, _, _>(answer!(read_data, ReadDataReply))
        .on::<pb::ImportRequest, _, _>(answer!(import, ImportReply))
        .on::<pb::SweepRequest, _, _>(answer!(sweep, SweepReply))
}

async fn compare(
    service: &Service,
    request: pb::CompareRequest,
) -> Result<pb::CompareReply, Problem> {
    let subjects: Vec<_> = request
        .items
        .iter()
        .map(wire::subject)
        .collect::<Result<_, _>>()?;
    let planning = Planning {
        session: &request.session,
        skip_refresh: request.skip_refresh,
        for_apply: request.for_apply,
    };
    let compared = service
        .compare(&wire::provider(&request.provider)?, planning, &subjects)
        .await?;
    let pairs = compared.comparisons.into_iter().zip(&subjects);
    Ok(pb::CompareReply {
        target: compared.target,
        comparisons: pairs
            .map(|(comparison, subject)| wire::comparison(comparison, &subject.address))
            .collect(),
        diagnostics: diagnostics(compared.warnings, ""),
    })
}

async fn read_data(
    service: &Service,
    request: pb::ReadDataRequest,
) -> Result<pb::ReadDataReply, Problem> {
    let queries: Vec<_> = request
        .items
        .iter()
        .map(wire::query)
        .collect::<Result<_, _>>()?;
    let connection = service.connect(&wire::provider(&request.provider)?).await?;
    let session = connection.session(Planning {
        session: &request.session,
        ..Planning::default()
    });
    let answers = connection.read_data(&session, &queries).await;
    let items =
        answers
            .into_iter()
            .zip(&queries)
            .map(|(answer, query)| pb::read_data_reply::Item {
                attributes: answer.as_ref().ok().map(Into::into),
                diagnostics: diagnostics(answer.err(), &query.address),
            });
    Ok(pb::ReadDataReply {
        target: connection.endpoint.clone(),
        items: items.collect(),
        diagnostics: diagnostics(connection.warnings(&session), ""),
    })
}

async fn import(service: &Service, request: pb::ImportRequest) -> Result<pb::ImportReply, Problem> {
    let config = wire::value(&request.config)?;
    let connection = service.connect(&wire::provider(&request.provider)?).await?;
    let object = connection
        .import(&request.r#type, &request.id, &config)
        .await?;
    Ok(pb::ImportReply {
        object: Some(object.into()),
        diagnostics: Vec::new(),
    })
}

async fn sweep(service: &Service, request: pb::SweepRequest) -> Result<pb::SweepReply, Problem> {
    let tombstone = request.tombstone.unwrap_or_default();
    let connection = service
        .connect(&wire::provider(&tombstone.provider)?)
        .await?;
    Ok(pb::SweepReply {
        removed: connection.sweep(&wire::tombstone(&tombstone)?).await?,
        diagnostics: Vec::new(),
    })
}
