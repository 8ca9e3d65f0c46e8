//! `doctor`: follows the way of an apply from the bus to the targets, without writing.

use std::time::Duration;

use console::style;
use underpin_bus::{CallError, Peer};
use underpin_proto::{self as pb, Check, Diagnostic};

use crate::arguments::Variables;
use crate::exit::{Exit, Failure, Result};
use crate::render::{self, escape};
use crate::session::{Purpose, STACK, Session};
use crate::workspace::Workspace;
use crate::{keys, terminal};

/// More than all of the planner's checks can take.
const PATIENCE: Duration = Duration::from_secs(120);
/// A busy planner can seem lost once.
const SECOND_CHANCE: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    variables: Variables,
}

pub(super) async fn run(workspace: &Workspace, arguments: Arguments) -> Result<Exit> {
    let is_deployed = workspace.is_deployed();
    // A deployment is checked without a stack.
    let (purpose, first, hint) = if workspace.uses_gateway() {
        (
            Purpose::Validate,
            "gateway",
            "check UNDERPIN_URL and UNDERPIN_TOKEN, and that a gateway and a planner are running",
        )
    } else if is_deployed {
        (
            Purpose::Validate,
            "bus",
            "check that NATS is running, and the UNDERPIN_NATS_* variables",
        )
    } else {
        (
            Purpose::Read,
            "key and state",
            "check UNDERPIN_KEY and UNDERPIN_STATE_DIR",
        )
    };
    let examination = Session::with(workspace, purpose, async |session| {
        let request = pb::CheckupRequest {
            submitter: session.submitter(),
            variables: arguments.variables.0,
            workspace: (workspace.text(STACK)?.map_or("", pb::workspace_of)).to_owned(),
        };
        let reply = session
            .bus()
            .call_patiently(&Peer::Planner, &request, SECOND_CHANCE)
            .await;
        if workspace.uses_gateway() {
            Ok([vec![passed("gateway", String::new())], reply?.checks].concat())
        } else if is_deployed {
            Ok(deployed(reply))
        } else {
            embedded(workspace, reply?)
        }
    });
    let checks = match tokio::time::timeout(PATIENCE, examination).await {
        Ok(Ok(checks)) => checks,
        Ok(Err(mut failure)) => {
            for problem in failure
                .diagnostics
                .iter_mut()
                .filter(|it| it.hint.is_empty())
            {
                problem.hint = hint.to_owned();
            }
            vec![failed(first, failure.diagnostics)]
        }
        Err(_) => {
            let silence = format!("the checks did not end within {} s", PATIENCE.as_secs());
            return Err(Failure::new(silence).hint("read the planner's log"));
        }
    };
    terminal::print(&report(&checks))?;
    Ok(if checks.iter().any(has_failed) {
        Exit::Error
    } else {
        Exit::Success
    })
}

fn embedded(workspace: &Workspace, reply: pb::CheckupReply) -> Result<Vec<Check>> {
    let key = keys::find(workspace)?
        .map_or("none yet; the first apply makes one".to_owned(), |key| {
            key.id()
        });
    let folder = workspace.state_folder().display().to_string();
    let mut checks = vec![passed("key", key), passed("state", folder)];
    // In one process, that the services answer is no news.
    let is_news = |check: &Check| !check.found.is_empty() || !check.diagnostics.is_empty();
    checks.extend(reply.checks.into_iter().filter(is_news));
    Ok(checks)
}

fn deployed(reply: Result<pb::CheckupReply, CallError>) -> Vec<Check> {
    let error = match reply {
        Ok(reply) => return reply.checks,
        Err(error) => error,
    };
    let (subject, hint) = match error {
        CallError::WrongKey { .. } => (
            "key",
            "`underpin key public` prints it, given the deployment's key",
        ),
        CallError::Nobody => (
            "planner",
            "start it with `underpin serve planner`; if it stops again, its log says why",
        ),
        _ => ("planner", "read its log, and that of NATS"),
    };
    let problem = Diagnostic::error(format!("cannot use the planner: {error}")).with_hint(hint);
    vec![passed("bus", String::new()), failed(subject, vec![problem])]
}

fn passed(subject: &str, found: String) -> Check {
    Check {
        subject: subject.to_owned(),
        found,
        diagnostics: Vec::new(),
    }
}

fn failed(subject: &str, diagnostics: Vec<Diagnostic>) -> Check {
    Check {
        diagnostics,
        ..passed(subject, String::new())
    }
}

fn has_failed(check: &Check) -> bool {
    check.diagnostics.iter().any(Diagnostic::is_error)
}

fn report(checks: &[Check]) -> String {
    let mut text = String::new();
    for check in checks {
        let verdict = match has_failed(check) {
            true => style("FAILED").red().bold(),
            false if check.diagnostics.is_empty() => style("ok    ").green(),
            false => style("ok    ").yellow(),
        };
        text += &format!("{verdict}  {}", escape(&check.subject));
        if !check.found.is_empty() {
            text += &format!(": {}", escape(&check.found));
        }
        text += "\n";
        let diagnostics = render::diagnostics(&check.diagnostics);
        for line in diagnostics.lines().filter(|line| !line.is_empty()) {
            text += &format!("        {line}\n");
        }
    }
    text + &match checks.iter().filter(|check| has_failed(check)).count() {
        0 => "\nNothing is wrong.\n".to_owned(),
        failures => format!("\n{failures} of {} checks failed.\n", checks.len()),
    }
}
