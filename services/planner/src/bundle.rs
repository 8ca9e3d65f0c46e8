//! The answers that an evaluation depends on. Each question is put once and its answer kept, so
//! that any planner can repeat the evaluation without the submitter.

mod plugins;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prost::Message;
use tokio::runtime::Handle;
use underpin_bus::{Bus, CallError, Peer};
use underpin_functions::{Answer, Entry, Host, ProviderFailure, Question};
use underpin_proto as pb;
use underpin_proto::{answer, question};
use underpin_values::Value;

use crate::evaluation::Stage;
pub(crate) use plugins::Loaded;
use plugins::Program;

const PLAN_TIMESTAMP: &str = "plantimestamp";
/// Enough to ask a busy submitter again, and no long wait for one that has gone.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Bundle {
    bus: Bus,
    submitter: Option<Peer>,
    pub(crate) stage: Stage,
    runtime: Handle,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// By encoded question.
    answers: HashMap<Vec<u8>, pb::Answer>,
    fresh: Vec<pb::Exchange>,
    /// By the provider's source.
    programs: HashMap<String, Program>,
    silence: Option<String>,
    /// The silence is the submitter's choice, and says itself what to do.
    was_refused: bool,
    /// The silence is that of a provider's program.
    lacks_program: bool,
}

impl Bundle {
    pub(crate) fn new(
        bus: &Bus,
        known: &[pb::Exchange],
        submitter: Option<pb::Callback>,
        stage: Stage,
    ) -> Self {
        let answers = known
            .iter()
            .filter_map(|known| {
                Some((
                    known.question.as_ref()?.encode_to_vec(),
                    known.answer.clone()?,
                ))
            })
            .collect();
        let asked = |loaded: Loaded| {
            (
                loaded.plugin.source.clone(),
                Program::Asked(Box::new(loaded)),
            )
        };
        let programs = known.iter().filter_map(Loaded::of).map(asked).collect();
        Self {
            bus: bus.clone(),
            submitter: submitter.map(Peer::Callback),
            stage,
            runtime: Handle::current(),
            ledger: Mutex::new(Ledger {
                answers,
                programs,
                ..Ledger::default()
            }),
        }
    }

    pub(crate) fn take_fresh(&self) -> Vec<pb::Exchange> {
        std::mem::take(&mut self.ledger().fresh)
    }

    /// Fails if a question went unanswered. `try` and `can` swallow such errors, and must not
    /// turn a lost connection into another value.
    pub(crate) fn check_complete(&self) -> Result<(), pb::Diagnostic> {
        let ledger = self.ledger();
        let Some(cause) = &ledger.silence else {
            return Ok(());
        };
        let summary = match ledger.lacks_program {
            true => "a provider's own program cannot be used",
            false => "the files cannot be read",
        };
        let problem = pb::Diagnostic::error(summary).with_detail(cause);
        if ledger.was_refused {
            return Err(problem);
        }
        Err(problem.with_hint("run the command again from the folder that holds the files"))
    }

    pub(crate) fn lacks_program(&self) -> bool {
        self.ledger().lacks_program
    }

    pub(crate) async fn environment(
        &self,
        names: &[String],
    ) -> Result<BTreeMap<String, String>, String> {
        if names.is_empty() {
            return Ok(BTreeMap::new());
        }
        let names = question::Names {
            names: names.to_vec(),
        };
        match self.answer(question::Kind::Environment(names)).await? {
            answer::Kind::Variables(variables) => Ok(variables.values),
            _ => Err(misfit()),
        }
    }

    pub(crate) async fn file(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        match self
            .answer(question::Kind::ReadFile(path.to_owned()))
            .await?
        {
            answer::Kind::File(bytes) => Ok(Some(bytes)),
            answer::Kind::Missing(_) => Ok(None),
            _ => Err(misfit()),
        }
    }

    pub(crate) async fn directory(&self, path: &str) -> Result<Option<answer::Directory>, String> {
        match self
            .answer(question::Kind::ListDirectory(path.to_owned()))
            .await?
        {
            answer::Kind::Directory(directory) => Ok(Some(directory)),
            answer::Kind::Missing(_) => Ok(None),
            _ => Err(misfit()),
        }
    }

    async fn text(&self, question: question::Kind) -> Result<Answer, String> {
        match self.answer(question).await? {
            answer::Kind::Text(text) => Ok(Answer::Text(text)),
            _ => Err(misfit()),
        }
    }

    async fn answer(&self, kind: question::Kind) -> Result<answer::Kind, String> {
        let question = pb::Question { kind: Some(kind) };
        let key = question.encode_to_vec();
        let known = self.ledger().answers.get(&key).cloned();
        let answer = match known {
            Some(answer) => answer,
            None => {
                let answer = self.find_out(&question).await;
                let mut ledger = self.ledger();
                let answer = answer.inspect_err(|cause| ledger.silence = Some(cause.clone()))?;
                ledger.answers.insert(key, answer.clone());
                ledger.fresh.push(pb::Exchange {
                    question: Some(question),
                    answer: Some(answer.clone()),
                });
                answer
            }
        };
        match answer.kind {
            Some(answer::Kind::Error(problem)) => Err(problem),
            kind => kind.ok_or_else(misfit),
        }
    }

    async fn find_out(&self, question: &pb::Question) -> Result<pb::Answer, String> {
        if let Some(question::Kind::Impure(call)) = &question.kind {
            return Ok(pb::Answer {
                kind: Some(impure(call)),
            });
        }
        if let Some(cause) = self.ledger().silence.clone() {
            return Err(cause);
        }
        let kind = match &question.kind {
            Some(question::Kind::Schemas(request)) => {
                self.find_schemas(request).await.map(answer::Kind::Schemas)
            }
            Some(question::Kind::Function(call)) => self
                .call_program(call.plugin.as_ref(), call)
                .await
                .map(answer::Kind::Function),
            _ => {
                let answer = self.call_submitter(question).await;
                return answer.map_err(|error| self.unanswered(error));
            }
        };
        self.ledger().lacks_program |= kind.is_err();
        Ok(pb::Answer { kind: Some(kind?) })
    }

    async fn call_submitter<C: pb::Call>(&self, request: &C) -> Result<C::Reply, CallError> {
        let submitter = self.submitter.as_ref().ok_or(CallError::Nobody)?;
        self.bus.call_patiently(submitter, request, PATIENCE).await
    }

    fn unanswered(&self, error: CallError) -> String {
        match error {
            _ if self.submitter.is_none() => {
                "Whoever submitted the files is no longer there to ask.".to_owned()
            }
            CallError::Refused(why) => {
                self.ledger().was_refused = true;
                why
            }
            error => format!("Whoever submitted the files did not answer: {error}."),
        }
    }

    async fn translate(&self, question: Question) -> Result<Answer, String> {
        let nothing = question::Nothing {};
        match question {
            Question::ReadFile(path) => Ok(Answer::File(self.file(&path).await?.map(Into::into))),
            Question::FindFile(path) => match self.answer(question::Kind::FindFile(path)).await? {
                answer::Kind::Found(_) => Ok(Answer::Found(true)),
                answer::Kind::Missing(_) => Ok(Answer::Found(false)),
                _ => Err(misfit()),
            },
            Question::ListDirectory(path) => {
                Ok(Answer::Directory(self.directory(&path).await?.map(entries)))
            }
            Question::Variables => match self.answer(question::Kind::Variables(nothing)).await? {
                answer::Kind::Variables(variables) => Ok(Answer::Variables(variables.values)),
                _ => Err(misfit()),
            },
            Question::HomeDirectory => self.text(question::Kind::HomeDirectory(nothing)).await,
            Question::WorkingDirectory => {
                self.text(question::Kind::WorkingDirectory(nothing)).await
            }
            Question::Impure { function, .. } if function == PLAN_TIMESTAMP => {
                self.text(question::Kind::Impure(function)).await
            }
            Question::Impure {
                function,
                call_site,
            } => match self.stage {
                Stage::Plan => Ok(Answer::Unknown),
                Stage::Apply | Stage::Console => {
                    self.text(question::Kind::Impure(format!("{function}@{call_site}")))
                        .await
                }
            },
        }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Call this only from a blocking thread.
impl Host for Bundle {
    fn ask(&self, question: Question) -> Result<Answer, String> {
        self.runtime.block_on(self.translate(question))
    }

    fn call_provider(
        &self,
        source: &str,
        function: &str,
        arguments: &[Value],
    ) -> Result<Value, ProviderFailure> {
        (self.runtime).block_on(self.call_function(source, function, arguments))
    }
}

fn impure(call: &str) -> answer::Kind {
    match call.split_once('@').map_or(call, |(function, _)| function) {
        "uuid" => answer::Kind::Text(uuid::Uuid::new_v4().to_string()),
        "timestamp" | PLAN_TIMESTAMP => {
            answer::Kind::Text(format!("{:.0}", jiff::Timestamp::now()))
        }
        other => answer::Kind::Error(format!("the planner cannot evaluate `{other}`")),
    }
}

fn entries(directory: answer::Directory) -> Vec<Entry> {
    let entry = |is_directory| move |name| Entry { name, is_directory };
    let files = directory.files.into_iter().map(entry(false));
    let mut entries: Vec<_> = files
        .chain(directory.directories.into_iter().map(entry(true)))
        .collect();
    entries.sort();
    entries
}

fn misfit() -> String {
    "the submitter's answer does not fit the question".to_owned()
}
