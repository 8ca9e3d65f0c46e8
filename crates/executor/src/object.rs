use crate::{PluginState, Problem};
use prost::Message;
use serde::{Serialize, de::DeserializeOwned};
use underpin_values::Value;

/// Something that exists in a target, and our proof of owning it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object {
    /// What references to the resource read.
    pub attributes: Value,
    /// What the files said when it was last committed. The kit sets it.
    pub declared: Value,
    /// The version that it was stored with. The kit sets it.
    pub schema_version: u64,
    pub(crate) private: Vec<u8>,
    pub(crate) target: String,
}

impl Object {
    pub fn new(attributes: Value) -> Self {
        Self {
            attributes,
            ..Self::default()
        }
    }

    /// Adds what only the executor reads, such as a fingerprint. Later releases must read it too.
    pub fn with_private(mut self, private: &impl Serialize) -> Self {
        self.private = encode(private);
        self
    }

    /// `None` for an object that has none, such as one from Terraform's state.
    pub fn private<T: DeserializeOwned>(&self) -> Result<Option<T>, Problem> {
        decode(&self.private, "stored object")
    }

    /// In place of other private data: what a provider binary wrote, for an export to repeat.
    pub fn with_plugin_state(mut self, state: &PluginState) -> Self {
        self.private = state.encode_to_vec();
        self
    }

    pub fn plugin_state(&self) -> Result<PluginState, Problem> {
        let state = PluginState::decode(self.private.as_slice()).ok();
        let state = state.filter(|state| !state.attributes_json.is_empty());
        state.ok_or_else(|| unreadable("stored object"))
    }
}

pub(crate) fn encode(notes: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(notes).expect("an executor's notes are plain data")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<Option<T>, Problem> {
    if bytes.is_empty() {
        return Ok(None);
    }
    // The parser's message could quote a secret.
    serde_json::from_slice(bytes)
        .map(Some)
        .map_err(|_| unreadable(what))
}

fn unreadable(what: &str) -> Problem {
    Problem::error(format!("this release cannot read the {what}"))
        .hint("use the release of Underpin that wrote it, or a later one")
}
