//! The questions for a provider's own program: its schemas, and its functions.
//!
//! The submitter has the program. One that hosts none leaves it to the provider executor, which a
//! deployment need not have.

use underpin_bus::{CallError, Peer};
use underpin_functions::ProviderFailure;
use underpin_proto as pb;
use underpin_proto::{answer, question};
use underpin_values::Value;

use super::{Bundle, PATIENCE, misfit};

/// What is known of one provider's program.
#[derive(Clone)]
pub(super) enum Program {
    /// The files require it, and nobody has been asked for it yet.
    Required(pb::Plugin),
    Asked(Box<Loaded>),
}

#[derive(Clone)]
pub(crate) struct Loaded {
    /// Pinned to the version that was found.
    pub(crate) plugin: pb::Plugin,
    pub(crate) reply: pb::SchemasReply,
}

impl Loaded {
    /// `None` for an exchange about anything else.
    pub(crate) fn of(exchange: &pb::Exchange) -> Option<Self> {
        match (
            &exchange.question.as_ref()?.kind,
            &exchange.answer.as_ref()?.kind,
        ) {
            (Some(question::Kind::Schemas(request)), Some(answer::Kind::Schemas(reply))) => {
                Some(Self::new(request.plugin.clone()?, reply.clone()))
            }
            _ => None,
        }
    }

    fn new(mut plugin: pb::Plugin, reply: pb::SchemasReply) -> Self {
        plugin.version.clone_from(&reply.version);
        Self { plugin, reply }
    }
}

impl Bundle {
    /// Lets the files call this provider's functions. Nothing is started until they do.
    pub(crate) fn require(&self, plugin: pb::Plugin) {
        let mut ledger = self.ledger();
        let known = ledger.programs.entry(plugin.source.clone());
        known.or_insert(Program::Required(plugin));
    }

    /// Each provider is asked once, so a run keeps the types and the version of its plan.
    pub(crate) async fn load(
        &self,
        source: &str,
        resources: Vec<String>,
        data_sources: Vec<String>,
    ) -> Result<Loaded, String> {
        let known = self.ledger().programs.get(source).cloned();
        let plugin = match known {
            Some(Program::Asked(loaded)) => return Ok(*loaded),
            Some(Program::Required(plugin)) => plugin,
            None => return Err("the functions of a built-in provider are not supported".to_owned()),
        };
        let request = pb::SchemasRequest {
            plugin: Some(plugin.clone()),
            resources,
            data_sources,
        };
        let answer::Kind::Schemas(reply) = self.answer(question::Kind::Schemas(request)).await?
        else {
            return Err(misfit());
        };
        let loaded = Loaded::new(plugin, reply);
        let asked = Program::Asked(Box::new(loaded.clone()));
        self.ledger().programs.insert(source.to_owned(), asked);
        Ok(loaded)
    }

    pub(super) async fn call_function(
        &self,
        source: &str,
        name: &str,
        arguments: &[Value],
    ) -> Result<Value, ProviderFailure> {
        let unavailable = |cause| ProviderFailure::Unavailable {
            cause,
            hint: String::new(),
        };
        let loaded = self.load(source, Vec::new(), Vec::new()).await;
        let Loaded { plugin, reply } = loaded.map_err(unavailable)?;
        if let Some(problem) = reply.problem {
            let (cause, hint) = (problem.summary, problem.hint);
            return Err(ProviderFailure::Unavailable { cause, hint });
        }
        if !reply.function_names.iter().any(|offered| offered == name) {
            return Err(ProviderFailure::NoSuchFunction(reply.function_names));
        }
        let call = question::Kind::Function(pb::FunctionRequest {
            plugin: Some(plugin),
            name: name.to_owned(),
            arguments: arguments.iter().map(Into::into).collect(),
        });
        let answer::Kind::Function(reply) = self.answer(call).await.map_err(unavailable)? else {
            return Err(unavailable(misfit()));
        };
        match (reply.result, reply.problem) {
            (Some(result), None) => {
                Value::try_from(&result).map_err(|error| unavailable(error.to_string()))
            }
            (_, Some(problem)) => {
                let cause = format!("{} {}", problem.summary, problem.detail);
                Err(ProviderFailure::Refused(cause.trim_end().to_owned()))
            }
            (None, None) => Err(unavailable(misfit())),
        }
    }

    pub(super) async fn find_schemas(
        &self,
        request: &pb::SchemasRequest,
    ) -> Result<pb::SchemasReply, String> {
        match self.call_submitter(request).await {
            Err(CallError::Refused(_)) => {}
            answered => return answered.map_err(|error| self.unanswered(error)),
        }
        // Asked only once, so that a deployment without it does not wait.
        let reply = self.bus.call(&provider_executor(), request).await;
        Ok(pb::SchemasReply {
            is_lent: true,
            ..reply.unwrap_or_else(|error| no_machine(&error))
        })
    }

    /// Asks whoever gave the schemas of this provider.
    pub(crate) async fn call_program<C: pb::Call>(
        &self,
        plugin: Option<&pb::Plugin>,
        request: &C,
    ) -> Result<C::Reply, String> {
        let source = plugin.map_or("", |plugin| &plugin.source);
        let is_lent = matches!(
            self.ledger().programs.get(source),
            Some(Program::Asked(loaded)) if loaded.reply.is_lent
        );
        if !is_lent {
            let reply = self.call_submitter(request).await;
            return reply.map_err(|error| self.unanswered(error));
        }
        let executor = provider_executor();
        let reply = self.bus.call_patiently(&executor, request, PATIENCE).await;
        reply.map_err(|error| format!("The provider executor did not answer: {error}."))
    }
}

fn provider_executor() -> Peer {
    Peer::Executor(pb::PROVIDER_EXECUTOR.to_owned())
}

fn no_machine(cause: &CallError) -> pb::SchemasReply {
    let problem = pb::Diagnostic::error(
        "a provider's own program needs a user's machine, and the deployment does not lend its own",
    )
    .with_detail(format!("The provider executor cannot be used: {cause}."))
    .with_hint(
        "run `underpin` from the folder of the files, \
         or have the operator start `provider-executor` with UNDERPIN_MACHINE_FOLDER",
    );
    pb::SchemasReply {
        problem: Some(problem),
        not_installed: true,
        ..Default::default()
    }
}
