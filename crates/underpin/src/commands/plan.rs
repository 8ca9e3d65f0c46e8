//! `init`, `validate` and `plan`.

use underpin_proto as pb;

use super::report::Report;
use crate::arguments::Planning;
use crate::exit::{Exit, Failure, Result};
use crate::session::{Purpose, Session};
use crate::workspace::Workspace;
use crate::{render, terminal};

pub(super) async fn init(workspace: &Workspace) -> Result<()> {
    validate(workspace).await?;
    terminal::print(
        "Nothing needs installing: the modules are local, and the providers are built in.\n",
    )
}

pub(super) async fn validate(workspace: &Workspace) -> Result<()> {
    let reply = Session::with(workspace, Purpose::Validate, async |session| {
        session
            .call(&pb::ValidateRequest {
                submitter: session.submitter(),
            })
            .await
    });
    terminal::check(reply.await?.diagnostics)?;
    terminal::print("The configuration is valid.\n")
}

pub(super) async fn plan(
    workspace: &Workspace,
    planning: &Planning,
    destroy: bool,
) -> Result<Exit> {
    let report = Report::open(workspace, planning.report.as_deref())?;
    let plan = Session::with(workspace, Purpose::Read, async |session| {
        show(session, &request(session, planning, destroy)).await
    });
    let plan = plan.await.inspect(|plan| report.plan(plan));
    Ok(if has_changes(&report.close(plan)?) {
        Exit::Changes
    } else {
        Exit::Success
    })
}

pub(super) fn request(session: &Session, planning: &Planning, destroy: bool) -> pb::PlanRequest {
    pb::PlanRequest {
        stack: session.stack.clone(),
        submitter: session.submitter(),
        variables: planning.variables.0.clone(),
        destroy,
        skip_refresh: planning.skips_refresh(),
        for_apply: false,
        new_stack: planning.new_stack,
        ..Default::default()
    }
}

/// Has a plan made, and prints it.
pub(super) async fn show(session: &Session, request: &pb::PlanRequest) -> Result<pb::Plan> {
    let reply = session.call(request).await?;
    terminal::check(reply.diagnostics)?;
    let plan = reply
        .plan
        .ok_or_else(|| Failure::new("the planner sent no plan"))?;
    terminal::print(&render::plan(&plan)?)?;
    Ok(plan)
}

pub(super) fn has_changes(plan: &pb::Plan) -> bool {
    !plan.entries.is_empty() || !plan.outputs.is_empty()
}
