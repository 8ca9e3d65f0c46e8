//! Behaviours on which upstream's documents and clients are silent, or disagree.

use serde::Deserialize;
use serde_json::{Value, json};

use super::VcdWorld;
use super::error::{Error, Result, require};

/// Each is explained in `docs/lab-vcd.md`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Switches {
    pub(super) failed_recompose_keeps: Share,
    pub(super) failed_compose_leaves_vapp: bool,
    pub(super) failed_update_half_applies: bool,
    pub(super) failed_task_status: Ending,
    pub(super) expired_session_status: u16,
    pub(super) session_requests_max: Option<u32>,
    pub(super) session_idle_ms: Option<u64>,
    pub(super) token_expires_in: u64,
    pub(super) parallel_vm_updates: bool,
    pub(super) busy_names_task: bool,
    pub(super) localised_messages: bool,
    pub(super) vm_spec_at_creation: Support,
    pub(super) product_section_at_creation: Support,
    pub(super) hardware_at_creation: Support,
    pub(super) reconfigure_item: Support,
    pub(super) combined_reconfigure: bool,
    pub(super) unchanged_disk_section_fails: bool,
    pub(super) vm_spec_in_children: bool,
    pub(super) new_vms_listed_at_once: bool,
    pub(super) product_sections_merge: bool,
    pub(super) keeps_local_id: bool,
    pub(super) description_max: usize,
    pub(super) sourced_items_max: Option<usize>,
    pub(super) vapp_names_elsewhere: Vec<String>,
    pub(super) vapp_stays_deployed: bool,
    pub(super) duplicate_vm_code: String,
    pub(super) power_state_status: u16,
    pub(super) power_state_code: String,
    pub(super) internal_error_code: String,
    pub(super) force_delete: bool,
    pub(super) compose_flags_default: bool,
    pub(super) unresolved_ms: u32,
    pub(super) opaque_standalone_links: bool,
}

impl Default for Switches {
    fn default() -> Self {
        Self {
            failed_recompose_keeps: Share::Some,
            failed_compose_leaves_vapp: true,
            failed_update_half_applies: false,
            failed_task_status: Ending::Error,
            expired_session_status: 401,
            session_requests_max: None,
            session_idle_ms: None,
            token_expires_in: 30 * 24 * 3600,
            parallel_vm_updates: false,
            busy_names_task: true,
            localised_messages: false,
            vm_spec_at_creation: Support::Ignored,
            product_section_at_creation: Support::Ignored,
            hardware_at_creation: Support::Applied,
            reconfigure_item: Support::Applied,
            combined_reconfigure: true,
            unchanged_disk_section_fails: true,
            vm_spec_in_children: true,
            new_vms_listed_at_once: true,
            product_sections_merge: false,
            keeps_local_id: true,
            description_max: 256,
            sourced_items_max: None,
            vapp_names_elsewhere: Vec::new(),
            vapp_stays_deployed: false,
            duplicate_vm_code: "DUPLICATE_NAME".to_owned(),
            power_state_status: 400,
            power_state_code: "BAD_REQUEST".to_owned(),
            internal_error_code: "INTERNAL_SERVER_ERROR".to_owned(),
            force_delete: true,
            compose_flags_default: true,
            unresolved_ms: 0,
            opaque_standalone_links: false,
        }
    }
}

impl Switches {
    pub(super) fn check(&self) -> Result<()> {
        require(
            matches!(self.expired_session_status, 401 | 403),
            "`expired_session_status` must be 401 or 403",
        )?;
        require(
            matches!(self.power_state_status, 400 | 409),
            "`power_state_status` must be 400 or 409",
        )
    }

    /// Refuses unless the entity's power state `fits` the request.
    pub(super) fn require_power_state(&self, fits: bool, message: impl Into<String>) -> Result<()> {
        if fits {
            return Ok(());
        }
        Err(Error::with_status(self.power_state_status, message).coded(&self.power_state_code))
    }

    /// The description that a request sets. Leaving it out clears it.
    pub(super) fn description(&self, given: Option<&str>) -> Result<String> {
        let (given, limit) = (given.unwrap_or_default(), self.description_max);
        require(
            given.chars().count() <= limit,
            format!(
                "validation error on field 'description': length must be between 0 and {limit}"
            ),
        )?;
        Ok(given.to_owned())
    }

    /// How much of an update is in place after its task has failed.
    pub(super) fn failed_update_keeps(&self) -> Share {
        if self.failed_update_half_applies {
            Share::Some
        } else {
            Share::None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Share {
    None,
    Some,
    All,
}

impl Share {
    pub(super) fn of(self, count: usize) -> usize {
        match self {
            Self::None => 0,
            Self::Some => count.div_ceil(2),
            Self::All => count,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    Error,
    Aborted,
    Canceled,
}

/// What becomes of an element that the schema allows.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Support {
    Applied,
    Ignored,
    Refused,
}

impl Support {
    pub(super) fn applies(self, name: &str) -> Result<bool> {
        match self {
            Self::Applied => Ok(true),
            Self::Ignored => Ok(false),
            Self::Refused => Err(Error::bad_request(format!(
                "{name} is not supported in this request."
            ))),
        }
    }
}

impl VcdWorld {
    /// Settings other than the defaults, each as a `switches` object of one key.
    ///
    /// A client has to be right under every one of them.
    pub fn switch_settings() -> Vec<Value> {
        vec![
            json!({ "failed_recompose_keeps": "none" }),
            json!({ "failed_recompose_keeps": "all" }),
            json!({ "failed_compose_leaves_vapp": false }),
            json!({ "failed_update_half_applies": true }),
            json!({ "failed_task_status": "aborted" }),
            json!({ "failed_task_status": "canceled" }),
            json!({ "expired_session_status": 403 }),
            json!({ "session_requests_max": 25 }),
            json!({ "parallel_vm_updates": true }),
            json!({ "busy_names_task": false }),
            json!({ "localised_messages": true }),
            json!({ "vm_spec_at_creation": "applied" }),
            json!({ "vm_spec_at_creation": "refused" }),
            json!({ "product_section_at_creation": "applied" }),
            json!({ "product_section_at_creation": "refused" }),
            json!({ "hardware_at_creation": "ignored" }),
            json!({ "hardware_at_creation": "refused" }),
            json!({ "reconfigure_item": "ignored" }),
            json!({ "reconfigure_item": "refused" }),
            json!({ "combined_reconfigure": false }),
            json!({ "unchanged_disk_section_fails": false }),
            json!({ "vm_spec_in_children": false }),
            json!({ "new_vms_listed_at_once": false }),
            json!({ "product_sections_merge": true }),
            json!({ "keeps_local_id": false }),
            json!({ "sourced_items_max": 2 }),
            json!({ "vapp_stays_deployed": true }),
            json!({ "duplicate_vm_code": "BAD_REQUEST" }),
            json!({ "power_state_status": 409 }),
            json!({ "power_state_code": "INVALID_STATE" }),
            json!({ "internal_error_code": "UNKNOWN" }),
            json!({ "force_delete": false }),
            json!({ "compose_flags_default": false }),
            json!({ "unresolved_ms": 100 }),
            json!({ "opaque_standalone_links": true }),
        ]
    }
}
