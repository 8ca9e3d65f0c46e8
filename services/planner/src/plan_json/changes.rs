//! What a plan does to each object and output, and what it found changed.

use std::collections::BTreeSet;

use underpin_bus::Refusal;
use underpin_proto::plan::{Entry, Reason};
use underpin_proto::{self as pb, Action};
use underpin_values::Value;

use super::snapshot::{Instance, Object, Outputs};
use super::{decode, flags, without_empty};

/// Each of the three values is null if there is no such object.
pub(super) struct Change<'a> {
    pub(super) instance: Instance,
    entry: &'a Entry,
    item: &'a pb::plan_details::Item,
    stored: Value,
    before: Value,
    after: Value,
}

impl<'a> Change<'a> {
    pub(super) fn new(item: &'a pb::plan_details::Item) -> Result<Self, Refusal> {
        let missing = || Refusal::new("an item of the plan has no address");
        let entry = item.entry.as_ref().ok_or_else(missing)?;
        Ok(Self {
            instance: Instance::new(&entry.address, &item.provider, &item.deposed)?,
            entry,
            item,
            stored: decode(item.stored.as_ref())?,
            before: decode(item.before.as_ref())?,
            after: decode(item.after.as_ref())?,
        })
    }

    /// The formats count a data source that the plan has read as part of the state before it.
    fn is_read_already(&self) -> bool {
        self.instance.is_data() && self.entry.action() == Action::None
    }

    pub(super) fn prior(&self) -> Option<Object> {
        let attributes = match self.is_read_already() {
            true => &self.after,
            false => &self.before,
        };
        (!attributes.is_null()).then(|| self.instance.holding(attributes, &self.item.depends_on))
    }

    pub(super) fn planned(&self) -> Option<Object> {
        let stands = !self.is_read_already() && !self.after.is_null();
        stands.then(|| self.instance.holding(&self.after, &[]))
    }

    pub(super) fn drift(&self) -> Option<Value> {
        let action = match self.before.is_null() {
            _ if self.stored.is_null() || self.stored.same_data(&self.before) => return None,
            true => "delete",
            false => "update",
        };
        let change = transition(&[action], &self.stored, &self.before);
        Some(self.located().with("change", change))
    }

    pub(super) fn json(&self) -> Option<Value> {
        let entry = self.entry;
        let actions: &[_] = match entry.action() {
            _ if entry.forgotten => &["forget"],
            Action::None if self.is_read_already() || self.after.is_null() => return None,
            Action::None => &["no-op"],
            Action::Create => &["create"],
            Action::Update => &["update"],
            Action::Replace if entry.create_before_destroy => &["create", "delete"],
            Action::Replace => &["delete", "create"],
            Action::Delete => &["delete"],
            Action::Read => &["read"],
        };
        let mut change = transition(actions, &self.before, &self.after);
        if !entry.imported.is_empty() {
            let id = Value::from(&entry.imported);
            change = change.with("importing", Value::object([("id", id)]));
        }
        if !self.item.replaced_for.is_empty() {
            let paths = self.item.replaced_for.iter().map(|argument| path(argument));
            change = change.with("replace_paths", Value::tuple(paths));
        }
        let mut json = self.located().with("change", change);
        if entry.reason() != Reason::NoReason {
            json = json.with("action_reason", entry.reason().as_str_name().to_lowercase());
        }
        Some(json)
    }

    fn located(&self) -> Value {
        let optional = without_empty([
            ("module_address", self.instance.module().into()),
            ("deposed", self.instance.deposed().into()),
            ("previous_address", (&self.entry.moved_from).into()),
        ]);
        let identity = self.instance.identity().into_iter();
        identity.fold(optional, |all, (name, value)| all.with(name, value))
    }
}

/// Executors name an argument as text, of which only the first step is sure to be an attribute.
fn path(argument: &str) -> Value {
    Value::string_list(argument.split(['.', '[']).take(1))
}

fn transition(actions: &[&str], before: &Value, after: &Value) -> Value {
    let unknown = match after.is_wholly_known() {
        true => Value::empty_object(),
        false => flags::unknown(after),
    };
    Value::object([
        ("actions", Value::string_list(actions.iter().copied())),
        ("before", flags::known(before)),
        ("after", flags::known(after)),
        ("after_unknown", unknown),
        ("before_sensitive", flags::sensitive(before)),
        ("after_sensitive", flags::sensitive(after)),
    ])
}

pub(super) fn of_outputs(before: &Outputs, after: &Outputs) -> Value {
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let change = |name| (name, of_output(before.get(name), after.get(name)));
    Value::object(names.into_iter().map(change))
}

fn of_output(before: Option<&Value>, after: Option<&Value>) -> Value {
    let is_secret = |value: &Value| value.contains_sensitive();
    let action = match (before, after) {
        (None, _) => "create",
        (_, None) => "delete",
        (Some(old), Some(new)) if old.same_data(new) && is_secret(old) == is_secret(new) => "no-op",
        _ => "update",
    };
    let [before, after] = [before, after].map(|value| value.cloned().unwrap_or_default());
    // What is secret on one side is flagged on both.
    let sensitive = is_secret(&before) || is_secret(&after);
    let change = transition(&[action], &before, &after)
        .with("before_sensitive", sensitive)
        .with("after_sensitive", sensitive);
    if after.is_unknown() {
        change.without("after")
    } else if after.is_wholly_known() {
        change.with("after_unknown", false)
    } else {
        change
    }
}
