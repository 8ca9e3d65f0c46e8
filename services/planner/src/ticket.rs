//! A ticket carries a plan through the client, which can neither read nor alter it, so that any
//! planner can apply what another one planned. A saved plan's details travel the same way.

use prost::Message;
use underpin_proto as pb;
use underpin_seal::Key;

const PURPOSE: &str = "plan ticket";

pub(crate) fn seal(key: &Key, plan: &pb::RunPlan) -> Vec<u8> {
    key.seal(PURPOSE, &plan.encode_to_vec())
}

pub(crate) fn open(key: &Key, ticket: &[u8]) -> Result<pb::RunPlan, pb::Diagnostic> {
    unseal(key, PURPOSE, ticket)
}

pub(crate) fn seal_details(key: &Key, stack: &str, details: &pb::PlanDetails) -> Vec<u8> {
    key.seal(&details_purpose(stack), &details.encode_to_vec())
}

pub(crate) fn open_details(
    key: &Key,
    stack: &str,
    sealed: &[u8],
) -> Result<pb::PlanDetails, pb::Diagnostic> {
    unseal(key, &details_purpose(stack), sealed)
}

/// It names the stack, so that the right to one stack's secrets opens no other's.
fn details_purpose(stack: &str) -> String {
    format!("plan details of {stack}")
}

fn unseal<M: Message + Default>(
    key: &Key,
    purpose: &str,
    sealed: &[u8],
) -> Result<M, pb::Diagnostic> {
    let bytes = key.open(purpose, sealed).ok();
    bytes
        .and_then(|bytes| M::decode(bytes.as_slice()).ok())
        .ok_or_else(|| {
            pb::Diagnostic::error("the plan cannot be opened")
                .with_detail("It is damaged, or was made with another key.")
                .with_hint("make a new plan")
        })
}
