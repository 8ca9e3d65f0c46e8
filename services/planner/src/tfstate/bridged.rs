//! A bridged object's entry in a state file, which is its provider's own to read and write.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use serde_json::Value as Json;
use underpin_proto as pb;

use crate::diagnostics::malformed;

/// The `private` of the object that this entry of `resources` describes.
pub(crate) fn plugin_state(entry: &str) -> Result<Vec<u8>, pb::Diagnostic> {
    let damaged = |flaw| malformed("what state keeps of Terraform's", flaw);
    let entry: Json = serde_json::from_str(entry).map_err(|_| damaged("It is not JSON."))?;
    let instance = &entry["instances"][0];
    let private = BASE64_STANDARD.decode(instance["private"].as_str().unwrap_or_default());
    let state = pb::PluginState {
        attributes_json: instance["attributes"].to_string(),
        private: private.map_err(|_| damaged("Its `private` is not Base64."))?,
    };
    Ok(state.encode_to_vec())
}

/// The three parts belong together, so none is kept from an imported entry.
pub(super) fn restate(instance: &mut Json, object: &pb::Object) -> Result<(), pb::Diagnostic> {
    let damaged = |flaw| malformed("a bridged object in state", flaw);
    let state = pb::PluginState::decode(&*object.private);
    let state = state.map_err(|_| damaged("Its record is damaged."))?;
    instance["schema_version"] = object.schema_version.into();
    instance["attributes"] = serde_json::from_str(&state.attributes_json)
        .map_err(|_| damaged("Its attributes are not JSON."))?;
    let private = (!state.private.is_empty()).then(|| BASE64_STANDARD.encode(&state.private));
    super::write::set(instance, "private", private);
    Ok(())
}
