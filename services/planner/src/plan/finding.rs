//! What a plan has found out about one instance or old object.

use underpin_language::InstanceAddress;
use underpin_proto as pb;
use underpin_proto::Action;
use underpin_proto::plan::Reason;
use underpin_values::Value;

use super::stored::StoredObject;
use crate::diagnostics::decode;

pub(super) struct Finding {
    pub(super) instance: InstanceAddress,
    /// The same, as text.
    pub(super) address: String,
    /// Its action may be none.
    pub(super) change: pb::Change,
    /// Before the comparison, any reason is one to replace it.
    pub(super) reason: Reason,
    pub(super) stored: Option<StoredObject>,
    /// The id by which its object is adopted.
    pub(super) imported: Option<String>,
    pub(super) forgotten: bool,
    /// It was only observed, and its object is gone.
    pub(super) vanished: bool,
    pub(super) is_frozen: bool,
    /// Its target could not say how its stored object is.
    pub(super) is_unreachable: bool,
    /// It was only observed, and its differences are how it has changed.
    drifted: bool,
    pub(super) differences: Vec<pb::Difference>,
    /// What the files say, with every secret marked. Null for an object that is to go.
    pub(super) arguments: Value,
    /// What references to it read.
    pub(super) attributes: Value,
}

impl Finding {
    pub(super) fn new(
        instance: InstanceAddress,
        stored: Option<StoredObject>,
        provider: u32,
    ) -> Self {
        Self {
            address: instance.to_string(),
            instance,
            change: pb::Change {
                provider,
                ..Default::default()
            },
            reason: Reason::NoReason,
            stored,
            imported: None,
            forgotten: false,
            vanished: false,
            is_frozen: false,
            is_unreachable: false,
            drifted: false,
            differences: Vec::new(),
            arguments: Value::NULL,
            attributes: Value::UNKNOWN,
        }
    }

    /// Adds the address, and the block's location unless there is a better one.
    pub(super) fn about(&self, mut diagnostic: pb::Diagnostic) -> pb::Diagnostic {
        diagnostic.address.clone_from(&self.address);
        diagnostic.location = diagnostic.location.or_else(|| self.change.location.clone());
        diagnostic
    }

    /// Its object as it is now.
    pub(super) fn live(&self) -> Option<&pb::Object> {
        self.change.before.as_ref()?.object.as_ref()
    }

    pub(super) fn live_attributes(&self) -> Value {
        let attributes = self.live().and_then(|object| object.attributes.as_ref());
        decode(attributes).unwrap_or(Value::UNKNOWN)
    }

    pub(super) fn moved_from(&self) -> Option<&InstanceAddress> {
        self.stored.as_ref()?.moved_from.as_ref()
    }

    /// Whether it takes no step, and yet is worth an entry in the plan.
    pub(super) fn changes_only_state(&self) -> bool {
        let is_moved = self.change.moved_from.is_some();
        let is_adopted = self.imported.is_some();
        self.change.action() == Action::None
            && (is_moved || is_adopted || self.forgotten || self.vanished || self.drifted)
    }

    pub(super) fn is_unchanged(&self) -> bool {
        self.change.action() == Action::None
            && self.change.before.is_some()
            && !self.changes_only_state()
            && !self.is_frozen
    }

    pub(super) fn is_evaluated_in_run(&self) -> bool {
        let change = &self.change;
        change.deferred && change.action() != Action::None
            || change.provisioners.iter().any(|each| !each.on_destroy)
    }

    /// Lists the attributes that are no longer as state has them.
    pub(super) fn note_drift(&mut self) {
        let stored = self.stored.as_ref().and_then(StoredObject::attributes);
        let Some(Ok(stored)) = stored.map(Value::try_from) else {
            return;
        };
        let changed = (self.attributes.entries().iter())
            .filter(|(name, now)| !stored.get(name).same_data(now));
        let difference = |(name, now): (&String, &Value)| pb::Difference {
            argument: name.clone(),
            before: Some(stored.get(name).into()),
            after: Some(now.into()),
            drift: true,
            ..Default::default()
        };
        self.differences = changed.map(difference).collect();
        self.drifted = !self.differences.is_empty();
    }

    /// Adds what the commit must store for it although no step does.
    pub(super) fn refresh(&self, refresh: &mut pb::StateChange) {
        let (stored, change) = (self.stored.as_ref(), &self.change);
        let former_key = stored.and_then(StoredObject::former_key);
        let Some(before) = &change.before else {
            // It has vanished or is forgotten. A create at the same address takes its place.
            let key = stored.and_then(|stored| stored.resource.key.clone());
            let key = key.filter(|_| change.action() == Action::None);
            return refresh.remove.extend(former_key.or(key));
        };
        let (Action::None, Some(after)) = (change.action(), &change.after) else {
            return;
        };
        let mut object = before.object.clone().unwrap_or_default();
        // Ignored arguments can be unknown, and state holds nothing unknown.
        if decode(change.config.as_ref()).is_ok_and(|config| config.is_wholly_known()) {
            object.declared.clone_from(&change.config);
        } else if let Some(stored) = stored.and_then(|it| it.resource.object.as_ref()) {
            object.declared.clone_from(&stored.declared);
        }
        let refreshed = pb::Resource {
            object: Some(object),
            ..after.clone()
        };
        if stored.is_none_or(|stored| stored.is_renamed || stored.resource != refreshed) {
            refresh.remove.extend(former_key);
            refresh.put.push(refreshed);
        }
    }
}
