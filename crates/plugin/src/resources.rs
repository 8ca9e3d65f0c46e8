//! The life of one object: upgrade, read, plan, apply, delete and import.

use crate::changes::{changes_at, unknowns_as_null};
use crate::messages::{self, Change, Found, Import, Imported, Read, Refreshed, Stored, Upgrade};
use crate::rpc::Method;
use crate::{Answer, Diagnostic, Error, Provider, Reply, TypeSchema};
use std::fmt;
use underpin_values::{Path, Value};

/// An object as a provider describes it.
#[derive(Clone, PartialEq, Eq)]
pub struct State {
    pub value: Value,
    /// The provider's own notes, which it must get back with the value.
    pub private: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Planned {
    pub state: State,
    /// The changes that cannot be made in place. If there are any, plan again without the prior.
    pub replace: Vec<Path>,
    /// The provider is built on the older SDK, whose plans and results need not agree with the
    /// configuration or with each other.
    pub legacy: bool,
}

/// The provider's own account of an apply, which may be one of failure.
#[derive(Clone, Debug)]
pub struct Applied {
    /// What exists now. A create that failed may have made something all the same.
    pub state: Option<State>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Applied {
    pub fn failed(&self) -> bool {
        self.diagnostics.iter().any(|it| it.is_error)
    }
}

/// Nothing says what in the private data is secret.
impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("State").field("value", &self.value)).finish_non_exhaustive()
    }
}

impl Provider {
    /// Stored attributes, as [`TypeSchema::state_json`] writes them, in today's schema.
    pub async fn upgrade(&self, kind: &str, version: u64, json: &str) -> Answer<Value> {
        let schema = self.schemas.resource(kind)?;
        if version > schema.version() {
            return Err(Error::Unfit(format!(
                "this `{kind}` was stored by a newer release of the provider (schema version \
                 {version}, not {}): use that release or a later one",
                schema.version()
            )));
        }
        let json = json.to_owned();
        let request = Upgrade {
            kind: kind.to_owned(),
            version,
            stored: Some(Stored { json }),
        };
        let found: Found = self.connection.call(Method::Upgrade, request).await?;
        let reply = Reply::unless_refused(found.diagnostics)?;
        let value = unknowns_as_null(&schema.decode(found.value)?);
        if value.is_null() {
            return Err(Error::Broken(format!("it upgraded a `{kind}` to nothing")));
        }
        Ok(reply.with(schema.mark_sensitive(&value)))
    }

    /// The object as it is now. `None` if it is gone.
    pub async fn read(&self, kind: &str, state: &State) -> Answer<Option<State>> {
        let schema = self.schemas.resource(kind)?;
        let request = Read {
            kind: kind.to_owned(),
            value: schema.encode(&schema.typed(&state.value)?)?,
            private: state.private.clone(),
        };
        let read: Refreshed = self.connection.call(Method::Read, request).await?;
        let reply = Reply::unless_refused(read.diagnostics)?;
        let value = schema.decode(read.value)?;
        Ok(reply.with(existing(schema, &value, read.private, &state.value)))
    }

    /// The object with this id. Where there is none, some providers answer `None` and some refuse.
    pub async fn import(&self, kind: &str, id: &str) -> Answer<Option<State>> {
        let schema = self.schemas.resource(kind)?;
        let request = Import {
            kind: kind.to_owned(),
            id: id.to_owned(),
        };
        let imported: Imported = self.connection.call(Method::Import, request).await?;
        let reply = Reply::unless_refused(imported.diagnostics)?;
        let Some(stub) = imported.stubs.into_iter().find(|it| it.kind == kind) else {
            return Ok(reply.with(None));
        };
        let value = schema.decode(stub.value)?;
        match existing(schema, &value, stub.private, &Value::NULL) {
            Some(stub) => Ok(self.read(kind, &stub).await?.after(reply)),
            None => Ok(reply.with(None)),
        }
    }

    /// What `config` would make of `prior`, or would create.
    pub async fn plan(&self, kind: &str, prior: Option<&State>, config: &Value) -> Answer<Planned> {
        let schema = self.schemas.resource(kind)?;
        let before = schema.typed(prior.map_or(&Value::NULL, |it| &it.value))?;
        let wanted = schema.typed(config)?;
        let request = Change {
            kind: kind.to_owned(),
            prior: schema.encode(&before)?,
            next: schema.encode(&schema.shape.propose(&before, &wanted))?,
            config: schema.encode(&wanted)?,
            private: prior.map(|it| it.private.clone()).unwrap_or_default(),
        };
        let planned: messages::Planned = self.connection.call(Method::Plan, request).await?;
        let reply = Reply::unless_refused(planned.diagnostics)?;
        let after = schema.decode(planned.value)?;
        if after.is_null() != wanted.is_null() {
            let summary = format!("its plan disagrees on whether the `{kind}` is to exist");
            return Err(Error::Broken(summary));
        }
        // A provider names what would force a replacement, whether it changes or not.
        let mut replace: Vec<_> = planned.replace.into_iter().map(Path::from).collect();
        replace.retain(|path| prior.is_some() && changes_at(path, &before, &after));
        replace.sort();
        replace.dedup();
        let state = State {
            value: schema.marked_like(&after, config),
            private: planned.private,
        };
        Ok(reply.with(Planned {
            state,
            replace,
            legacy: planned.legacy,
        }))
    }

    /// Creates or updates. `planned` must come from a plan of `config` in which all was known.
    ///
    /// It is not safe to repeat: after an error that [is in doubt](Error::is_in_doubt), an object
    /// may exist that nothing names.
    pub async fn apply(
        &self,
        kind: &str,
        prior: Option<&State>,
        planned: &State,
        config: &Value,
    ) -> Result<Applied, Error> {
        let schema = self.schemas.resource(kind)?;
        let encode = |body: &Value| schema.encode(&schema.typed(body)?);
        let request = Change {
            kind: kind.to_owned(),
            prior: encode(prior.map_or(&Value::NULL, |it| &it.value))?,
            next: encode(&planned.value)?,
            config: encode(config)?,
            private: planned.private.clone(),
        };
        let reply: messages::Applied = self.connection.call(Method::Apply, request).await?;
        let value = schema.decode(reply.value)?;
        // An object that survives its delete keeps the marks that it had.
        let marked = prior.filter(|_| planned.value.is_null()).unwrap_or(planned);
        let mut applied = Applied {
            state: existing(schema, &value, reply.private, &marked.value),
            diagnostics: reply.diagnostics.into_iter().map(Into::into).collect(),
        };
        if applied.failed() {
            // No object along with an error says nothing of the one that there was.
            applied.state = applied.state.or_else(|| prior.cloned());
        } else {
            applied.diagnostics.extend(faults(&planned.value, &value));
        }
        Ok(applied)
    }

    pub async fn delete(&self, kind: &str, prior: &State) -> Result<Applied, Error> {
        let mut nothing = State {
            value: Value::NULL,
            private: prior.private.clone(),
        };
        let mut warnings = Vec::new();
        if self.plans_deletes {
            let reply = self.plan(kind, Some(prior), &Value::NULL).await?;
            (nothing, warnings) = (reply.value.state, reply.warnings);
        }
        let mut applied = (self.apply(kind, Some(prior), &nothing, &Value::NULL)).await?;
        applied.diagnostics.splice(..0, warnings);
        Ok(applied)
    }
}

fn existing(schema: &TypeSchema, value: &Value, private: Vec<u8>, input: &Value) -> Option<State> {
    let value = unknowns_as_null(value);
    (!value.is_null()).then(|| State {
        value: schema.marked_like(&value, input),
        private,
    })
}

/// What is wrong with a result that the provider calls a success.
fn faults(planned: &Value, result: &Value) -> Vec<Diagnostic> {
    let fault =
        |summary: String, path| Diagnostic::error(summary, "this is a fault in the provider", path);
    let summary = match (planned.is_null(), result.is_null()) {
        (true, false) => "the provider reported a delete, but also that the object is still there",
        (false, true) => "the provider reported success, but no object",
        _ => {
            let paths = result.unknown_paths().into_iter();
            return paths
                .map(|path| fault(format!("the provider left `{path}` unknown"), path))
                .collect();
        }
    };
    vec![fault(summary.to_owned(), Path::new())]
}
