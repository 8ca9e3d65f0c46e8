//! Objects as they are stored: in the provider's own words, so that a later version can upgrade them.

use crate::problems;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use underpin_executor::{Object, PluginState, Problem};
use underpin_plugin::{Error, Provider, State, TypeSchema};

/// An object in a checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    version: u64,
    attributes: String,
    /// In base64.
    private: String,
}

/// One resource type of a configured provider.
#[derive(Clone, Copy)]
pub(crate) struct Kind<'a> {
    pub(crate) name: &'a str,
    pub(crate) schema: &'a TypeSchema,
    pub(crate) provider: &'a Provider,
}

impl Kind<'_> {
    pub(crate) fn object(self, state: &State) -> Result<Object, Problem> {
        let written = PluginState {
            attributes_json: self.json(state)?,
            private: state.private.clone(),
        };
        Ok(Object::new(state.value.clone()).with_plugin_state(&written))
    }

    /// The object in the terms of the running version.
    pub(crate) async fn state(self, object: &Object) -> Result<State, Problem> {
        let written = object.plugin_state()?;
        let upgraded = self.upgrade(object.schema_version, written).await;
        let mut state = upgraded.map_err(problems::one)?;
        state.value = state.value.marked_at(&object.attributes.sensitive_paths());
        Ok(state)
    }

    pub(crate) fn snapshot(self, state: &State) -> Result<Snapshot, Problem> {
        Ok(Snapshot {
            version: self.schema.version(),
            attributes: self.json(state)?,
            private: BASE64_STANDARD.encode(&state.private),
        })
    }

    pub(crate) async fn restore(self, snapshot: Snapshot) -> Result<State, Problem> {
        let private = BASE64_STANDARD.decode(snapshot.private);
        let written = PluginState {
            attributes_json: snapshot.attributes,
            private: private.map_err(|_| Problem::error("the checkpoint is damaged"))?,
        };
        let upgraded = self.upgrade(snapshot.version, written).await;
        upgraded.map_err(problems::one)
    }

    /// `None` only if the provider says that it is gone.
    pub(crate) async fn read(self, state: &State) -> Result<Option<State>, Problem> {
        let answer = self.provider.read(self.name, state).await;
        Ok(answer.map_err(problems::one)?.value)
    }

    async fn upgrade(self, version: u64, written: PluginState) -> Result<State, Error> {
        let json = &written.attributes_json;
        Ok(State {
            value: self.provider.upgrade(self.name, version, json).await?.value,
            private: written.private,
        })
    }

    fn json(self, state: &State) -> Result<String, Problem> {
        self.schema.state_json(&state.value).map_err(problems::one)
    }
}
