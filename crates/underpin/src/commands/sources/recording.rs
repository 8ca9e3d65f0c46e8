//! Finds the files that a configuration reads, by noting what the planner asks during a plan.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};

use underpin_bus::Router;
use underpin_proto::{self as pb, answer::Kind as Answer, question::Kind as Question};

use super::Inputs;
use crate::commands::apply::warn_of_unmoved_state;
use crate::exit::{Failure, Result};
use crate::render::{count, escape};
use crate::session::{Patience, Purpose, Session};
use crate::workspace::Workspace;
use crate::{submitter, terminal};

const TRIGGER_FILE: &str = "underpin.hcl";
/// These end the walk of a huge or looping folder. The gateway's own limits are lower.
const INCLUDED_PATHS_MAX: usize = 10_000;
const INCLUDED_BYTES_MAX: usize = 16 << 20;

pub(super) async fn record(
    workspace: &Workspace,
    stack: &str,
    inputs: &Inputs,
    include: &[String],
) -> Result<pb::Inputs> {
    let mut bundle = included(workspace, include)?;
    match submitter::answer(workspace, Some(Question::ReadFile(TRIGGER_FILE.into()))) {
        Answer::Error(cause) => {
            return Err(Failure::new(format!("cannot read {TRIGGER_FILE}: {cause}")));
        }
        answer => bundle.push(exchange(Question::ReadFile(TRIGGER_FILE.into()), answer)),
    }
    let (notes, noted) = mpsc::channel();
    let recorder = recorder(workspace, notes);
    let mut session =
        Session::connect_with(workspace, Purpose::Read, Patience::default(), recorder).await?;
    stack.clone_into(&mut session.stack);
    warn_of_unmoved_state(&session, workspace).await?;
    let request = pb::PlanRequest {
        stack: stack.to_owned(),
        submitter: session.submitter(),
        variables: inputs.variables.0.clone(),
        destroy: false,
        skip_refresh: true,
        for_apply: true,
        new_stack: inputs.new_stack,
        ..Default::default()
    };
    terminal::check(session.call(&request).await?.diagnostics).map_err(|mut failure| {
        failure
            .diagnostics
            .push(pb::Diagnostic::error("nothing was pushed").with_detail(
                "The files must plan as the gateway will plan them: with a first value for every \
             variable, and without the providers' variables of this environment.",
            ));
        failure
    })?;
    bundle.extend(noted.try_iter());
    Ok(pb::Inputs {
        variables: request.variables,
        destroy: false,
        bundle,
        ..Default::default()
    })
}

fn recorder(workspace: &Workspace, notes: mpsc::Sender<pb::Exchange>) -> Router {
    let workspace = Arc::new(workspace.clone());
    Router::new().on(move |question: pb::Question| {
        let (workspace, notes) = (Arc::clone(&workspace), notes.clone());
        let answer = move || match question.kind {
            // The gateway will have no credentials to bring, so this plan gets none either.
            Some(Question::Environment(_)) => Answer::Variables(Default::default()),
            Some(asked) => {
                let answer = submitter::answer(&workspace, Some(asked.clone()));
                let _push_has_ended = notes.send(exchange(asked, answer.clone()));
                answer
            }
            None => submitter::answer(&workspace, None),
        };
        async {
            let kind = Some(tokio::task::spawn_blocking(answer).await?);
            Ok(pb::Answer { kind })
        }
    })
}

/// All below these paths, but for what is hidden.
fn included(workspace: &Workspace, paths: &[String]) -> Result<Vec<pb::Exchange>> {
    let (mut bundle, mut bytes) = (Vec::new(), 0);
    let mut pending = paths.to_vec();
    while let Some(path) = pending.pop() {
        let refuse = |why: &str| Err(Failure::new(format!("cannot include {path}: {why}")));
        let question = match workspace.root.join(&path).is_dir() {
            true => Question::ListDirectory(path.clone()),
            false => Question::ReadFile(path.clone()),
        };
        let answer = submitter::answer(workspace, Some(question.clone()));
        match &answer {
            Answer::Directory(listing) => {
                let names = listing.files.iter().chain(&listing.directories);
                let below = |name| format!("{}/{name}", path.trim_end_matches('/'));
                pending.extend(names.filter(|name| !name.starts_with('.')).map(below));
            }
            Answer::File(content) => bytes += content.len(),
            Answer::Error(cause) => return refuse(cause),
            _ => return refuse("there is no such file or folder"),
        }
        bundle.push(exchange(question, answer));
        if bundle.len() > INCLUDED_PATHS_MAX || bytes > INCLUDED_BYTES_MAX {
            return refuse("`-include` names more than a push can hold");
        }
    }
    Ok(bundle)
}

fn exchange(question: Question, answer: Answer) -> pb::Exchange {
    pb::Exchange {
        question: Some(pb::Question {
            kind: Some(question),
        }),
        answer: Some(pb::Answer { kind: Some(answer) }),
    }
}

/// Names every file and variable, and shows no value.
pub(super) fn describe(inputs: &pb::Inputs) -> String {
    let (mut files, mut variables) = (BTreeSet::new(), BTreeSet::new());
    for pb::Exchange { question, answer } in &inputs.bundle {
        let question = question.as_ref().and_then(|it| it.kind.as_ref());
        match (question, answer.as_ref().and_then(|it| it.kind.as_ref())) {
            (Some(Question::ReadFile(path)), Some(Answer::File(_))) => {
                files.insert(path.trim_start_matches("./"));
            }
            (_, Some(Answer::Variables(given))) => {
                variables.extend(given.values.keys().map(|name| format!("TF_VAR_{name}")));
            }
            _ => {}
        }
    }
    for argument in &inputs.variables {
        if let Some(pb::variable_argument::Kind::Assignment(text)) = &argument.kind {
            variables.extend(text.split_once('=').map(|(name, _)| format!("-var {name}")));
        }
    }
    let totals = [
        count(files.len(), "file"),
        count(variables.len(), "variable"),
    ]
    .join(" and ");
    let names = files
        .into_iter()
        .chain(variables.iter().map(String::as_str));
    let lines: String = names.map(|name| format!("  {}\n", escape(name))).collect();
    format!("Pushed {totals}. Nothing was applied.\n{lines}")
}
