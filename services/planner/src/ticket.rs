//! A ticket carries a plan through the client, which can neither read nor alter it, so that any
//! planner can apply what another one planned.

use prost::Message;
use underpin_proto as pb;
use underpin_seal::Key;

const PURPOSE: &str = "plan ticket";

pub(crate) fn seal(key: &Key, plan: &pb::RunPlan) -> Vec<u8> {
    key.seal(PURPOSE, &plan.encode_to_vec())
}

pub(crate) fn open(key: &Key, ticket: &[u8]) -> Result<pb::RunPlan, pb::Diagnostic> {
    let bytes = key.open(PURPOSE, ticket).ok();
    bytes
        .and_then(|bytes| pb::RunPlan::decode(bytes.as_slice()).ok())
        .ok_or_else(|| {
            pb::Diagnostic::error("the plan cannot be opened")
                .with_detail("It is damaged, or was made with another key.")
                .with_hint("make a new plan")
        })
}
